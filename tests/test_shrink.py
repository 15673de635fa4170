"""`--max-drop`: smaller cores, within the budget, and honest about the rows behind each figure."""

import numpy as np
import pytest
from graphs import Net, residual
from msgspec.structs import replace
from networks import mlp, normal_rows, random_layers, wasteful
from programs import build

from netlathe.gen.devices import DEVICES
from netlathe.gen.judge.accuracy import compare, hardware_answers, target_ranges
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.options import Options
from netlathe.gen.parallel import schedule_parallel
from netlathe.gen.search import quantise
from netlathe.learn.shrink import shrink
from netlathe.learn.shrink.front import Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.parts import parts_for_new_rows
from netlathe.learn.shrink.plain import PLAIN
from netlathe.learn.shrink.shift_add import SHIFT_ADD
from netlathe.learn.shrink.shift_add.source import source_of
from netlathe.learn.shrink.shift_add.trainer import Trainer
from netlathe.learn.shrink.student import Student
from netlathe.reference import saved
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.base import Column
from netlathe.reference.models.rbf import Rbf
from netlathe.reference.ports import parse_format
from netlathe.sim.check import check_vhdl

pytestmark = pytest.mark.usefixtures("short_search")


def labelled(model, count, seed, rows=None):
    """Rows whose targets are the model's own answers on a noisy copy of them."""
    rows = normal_rows(count, len(model.columns), seed) if rows is None else rows
    seen = model.features(rows) + 0.15 * normal_rows(len(rows), len(model.layout), seed + 100)
    plain = model.on_features()
    return Dataset(rows, plain.classes(seen) if model.labels else plain.scores(seen), "rows")


def luts(program):
    return schedule_parallel(program, DEVICES["xc7"], 150).estimate.lut


def run(model, data, validation=None, max_drop=2.0, max_luts=None, students=(SHIFT_ADD, PLAIN), **options):
    return shrink(model, data, validation, Options(**options), max_drop, max_luts, 150, students=students)


def trainer_for(job, faithful):
    return Trainer(job, source_of(job), faithful)


CLASSIFIER = wasteful(mlp(random_layers([5, 4, 3], seed=3), 3, "softmax"))
TRAIN, VALIDATION = labelled(CLASSIFIER, 3000, 1), labelled(CLASSIFIER, 1500, 2)


@pytest.mark.parametrize("inputs", ["raw", "coded"])
def test_a_classifier_shrinks_within_its_budget_in_vhdl(inputs, tmp_path):
    done = run(CLASSIFIER, TRAIN, VALIDATION, inputs=inputs)
    found, _ = answers(CLASSIFIER, done.quantised.program, VALIDATION.rows)
    accuracy, before = (
        100 * np.mean(c == VALIDATION.targets) for c in (found, CLASSIFIER.classes(VALIDATION.rows))
    )
    assert before - accuracy <= 2
    assert (done.score.hardware, done.refit.drop) == pytest.approx((accuracy, before - accuracy))
    assert "selected on these rows" in done.score.described
    assert (
        luts(done.quantised.program)
        < luts(quantise(CLASSIFIER, TRAIN.rows, Options(tolerance=2, inputs=inputs)).program) / 1.5
    )
    assert [point.lut for point in done.refit.front if point.chosen] == [luts(done.quantised.program)]
    assert done.refit.removal.weights[0] == 5 * 16 + 16 * 3 > done.refit.removal.weights[1]
    check_vhdl(build(done.quantised.program, tmp_path))


def test_held_back_rows_leave_a_margin_and_the_same_seed_gives_the_same_bytes():
    first, again = (run(CLASSIFIER, TRAIN, max_drop=4) for _ in range(2))
    assert saved.encode(first.quantised.program) == saved.encode(again.quantised.program)
    assert first.refit.margin > 0
    assert (first.refit.selection_rows, first.score.rows) == (750, 450)
    assert "untouched" in first.score.described


def test_no_student_is_given_the_rows_that_judge_it():
    taught = []
    spy = Student("spy", lambda job: True, lambda job, front: taught.append(job.features))
    for validation in (VALIDATION, None):
        shrink(CLASSIFIER, TRAIN, validation, Options(), 8, None, 150, students=(spy, PLAIN))
    assert np.array_equal(taught[0], TRAIN.rows)
    assert np.array_equal(taught[1], parts_for_new_rows(CLASSIFIER, TRAIN, None, 0).training.rows)


@pytest.mark.parametrize(("hidden", "last"), [("tanh", "linear"), ("gelu", "sigmoid")])
def test_a_deep_regression_shrinks_within_its_budget(hidden, last, tmp_path):
    model = mlp(random_layers([4, 12, 8, 2], hidden, last), 0)
    data, validation = labelled(model, 2000, 1), labelled(model, 1000, 2)
    adc, dac = parse_format("u10,0.01,-5"), parse_format("s12,0.003,0.1")
    done = run(
        model, data, validation, 1.5, None, [SHIFT_ADD], input_formats={"x0": adc}, output_formats={"y1": dac}
    )
    found, wanted = answers(model, done.quantised.program, validation.rows)[1], model.scores(validation.rows)
    rms = [np.sqrt(((values - validation.targets) ** 2).mean(axis=0)) for values in (found, wanted)]
    assert (100 * (rms[0] - rms[1]) / np.ptp(data.targets, axis=0)).max() <= 1.5
    assert done.refit.removal
    assert (str(done.quantised.program.input.fields[0]), str(done.quantised.program.output.fields[1])) == (
        str(adc),
        str(dac),
    )
    check_vhdl(build(done.quantised.program, tmp_path))


@pytest.mark.parametrize("inputs", ["raw", "coded"])
def test_the_program_answers_as_its_student_with_categories_and_counts(inputs, tmp_path):
    columns = (Column(name="kind", categories=("a", "b", "c")), Column(name="count"), Column(name="size"))
    model = replace(mlp(random_layers([5, 10, 1], last="sigmoid"), 2), columns=columns)
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(3, size=2000), rng.integers(-2, 3, 2000), rng.normal(size=2000)])
    trainer = trainer_for(
        Job(model, labelled(model, 0, 1, rows), rows, Options(inputs=inputs, scores=True), 150), True
    )
    checkpoint = trainer.polish(trainer.harden(trainer.slim(trainer.start(trainer.shapes()[0]), 0.7)))
    assert all((np.log2(np.abs(layer.weight)) % 1 == 0).all() for layer in checkpoint.network.layers)
    program = trainer.lower(checkpoint)
    classes, scores = answers(model, program, rows)
    assert 0.05 < classes.mean() < 0.95
    assert np.mean(classes != trainer.answers(checkpoint.network, rows)) < 0.02
    assert np.abs(scores - model.scores(rows)).mean() < 0.15
    check_vhdl(build(program, tmp_path))


def test_a_rare_class_may_not_vanish_inside_the_budget():
    model = mlp([([[1.0], [0.2]], [-2.5], "sigmoid")], 2)
    rows = normal_rows(8000, 2)
    data = Dataset(rows, model.classes(rows), "rows")
    assert 0 < data.targets.mean() < 0.01
    program, fresh = (
        run(model, data, inputs="coded").quantised.program,
        normal_rows(10**5, 2, 1),
    )
    wanted, found = model.classes(fresh) == 1, answers(model, program, fresh)[0] == 1
    assert found[wanted].mean() >= 0.9 and wanted[found].mean() >= 0.9


def test_a_class_that_never_wins_does_not_start_to():
    *hidden, (weights, bias, kind) = random_layers([5, 8, 3], seed=3)
    model = mlp([*hidden, (weights, bias - [0, 0, 40], kind)], 3)
    data = labelled(model, 2000, 1)
    trainer = trainer_for(Job(model, data, data.rows, Options(), 150), False)
    program = trainer.lower(trainer.harden(trainer.slim(trainer.start(trainer.shapes()[0]), 0.8)))
    assert np.mean(answers(model, program, data.rows)[0] == model.classes(data.rows)) > 0.9


@pytest.mark.parametrize(("last", "labels"), [("linear", 3), ("linear", 0), ("sigmoid", 0)])
def test_a_vanishing_weight_does_not_stop_a_network_being_built(last, labels):
    model = mlp(random_layers([5, 6, 3], last=last), labels)
    data = labelled(model, 1000, 1)
    trainer = trainer_for(Job(model, data, data.rows, Options(), 150), False)
    checkpoint = trainer.harden(trainer.start(trainer.shapes()[0]))
    for layer in checkpoint.network.layers:
        layer.weight[:2] = 2.0**-14, 2.0**-30
    found = hardware_answers(model, trainer.lower(checkpoint), data.rows)
    wanted = trainer.answers(checkpoint.network, data.rows)
    assert np.abs(found - wanted).mean() < 0.1 * wanted.std()


def test_a_lut_budget_buys_accuracy_or_is_refused():
    smallest = run(CLASSIFIER, TRAIN, VALIDATION, 8, inputs="coded")
    budget = 3 * luts(smallest.quantised.program)
    roomy = run(CLASSIFIER, TRAIN, VALIDATION, 8, budget, inputs="coded")
    assert luts(roomy.quantised.program) <= budget
    assert roomy.refit.drop < smallest.refit.drop
    with pytest.raises(CheckError, match="fits 5 LUTs"):
        run(CLASSIFIER, TRAIN, VALIDATION, 8, 5)


def test_the_plain_design_is_kept_where_too_few_rows_vouch_for_another():
    few = Dataset(TRAIN.rows[:120], CLASSIFIER.classes(TRAIN.rows[:120]), "rows")
    done = run(CLASSIFIER, few, max_drop=0.5)
    assert done.refit.removal is None
    assert done.quantised.fidelity.differing_percent <= 0.5


def test_labels_and_enough_rows_are_asked_for():
    with pytest.raises(InputError, match="Add --data and --target"):
        run(CLASSIFIER, Dataset(TRAIN.rows, None, "rows"))
    with pytest.raises(InputError, match="has 5 rows, too few"):
        run(CLASSIFIER, TRAIN.take(slice(5)))


def drop_on_fresh_rows(model, done, data):
    return compare(model, done.quantised.program, labelled(model, 20_000, 9), target_ranges(model, data))[0]


def radial(labels):
    generator = np.random.default_rng(0)
    shape = {"centres": generator.normal(size=(30, 5)), "widths": np.full(30, 2.5)}
    frame = {name: getattr(CLASSIFIER, name) for name in ("columns", "named", "outputs")}
    return Rbf(**frame, **shape, weights=generator.normal(size=(30, 3)), bias=np.zeros(3), labels=labels)


@pytest.mark.parametrize(
    "model",
    [radial(CLASSIFIER.labels), radial(()), residual(Net(4, 0))],
    ids=["rbf", "rbf values", "residual"],
)
def test_a_model_that_is_no_chain_teaches_a_fresh_network(model, tmp_path):
    data = labelled(model, 3000, 1)
    done = run(model, data, labelled(model, 1500, 2), 4, students=[SHIFT_ADD])
    assert done.refit.kind == "shift-add"
    assert drop_on_fresh_rows(model, done, data) <= 4
    check_vhdl(build(done.quantised.program, tmp_path))


def test_min_accuracy_is_reached_on_the_validation_rows_or_refused():
    limit = 100 * np.mean(CLASSIFIER.classes(VALIDATION.rows) == VALIDATION.targets) - 3
    done = shrink(CLASSIFIER, TRAIN, VALIDATION, Options(), None, None, 150, limit, [SHIFT_ADD])
    found, _ = answers(CLASSIFIER, done.quantised.program, VALIDATION.rows)
    assert limit <= 100 * np.mean(found == VALIDATION.targets) < limit + 2
    assert (done.refit.margin, done.refit.min_accuracy) == (0, limit)
    assert all(("right" in point.reason) and point.description for point in done.refit.front)
    with pytest.raises(CheckError, match=r"No design keeps --min-accuracy 100\. The nearest gets \d"):
        shrink(CLASSIFIER, TRAIN, VALIDATION, Options(), None, None, 150, 100, [SHIFT_ADD])
    with pytest.raises(InputError, match="Add --validation"):
        shrink(CLASSIFIER, TRAIN, None, Options(), None, None, 150, 90)
    with pytest.raises(InputError, match="is for a classifier"):
        shrink(radial(()), TRAIN, VALIDATION, Options(), None, None, 150, 90)


def test_same_kind_and_max_seconds_reach_the_students():
    efforts = []
    other = Student("other", lambda job: True, lambda job, front: efforts.append(front.effort))
    for limits in ({"same_kind": True}, {"max_seconds": 30}):
        shrink(CLASSIFIER, TRAIN, VALIDATION, Options(), 20, None, 150, students=[other, PLAIN], **limits)
    assert efforts == [0.5]


def test_a_search_that_has_no_time_still_keeps_the_budget():
    done = shrink(
        CLASSIFIER, TRAIN, VALIDATION, Options(), 2, None, 150, None, [SHIFT_ADD, PLAIN], max_seconds=0
    )
    assert (done.refit.kind, done.refit.candidates) == ("plain", 1)
    assert drop_on_fresh_rows(CLASSIFIER, done, TRAIN) <= 2


def test_shift_add_gives_up_on_a_size_that_it_cannot_reach(monkeypatch):
    monkeypatch.setattr(Front, "luts_to_beat", 8)
    with pytest.raises(CheckError, match=r"No design keeps --max-drop 2\.\n"):
        run(CLASSIFIER, TRAIN, VALIDATION, students=[SHIFT_ADD])


@pytest.mark.parametrize(("forecast", "searches"), [(600, 1), (100, 0), (450, 0)])
def test_a_student_waits_for_a_forecast_that_it_cannot_beat(forecast, searches):
    """It needs 500 LUTs. No other design is made, so in the end it is asked again."""
    front, done = Front(None, DEVICES["xc7"], 150, postponed=[(lambda: None, forecast)]), []
    front.contend(lambda luts: luts >= 500, lambda: done.append("search"))
    assert len(done) == searches
    for resume, _ in front.postponed:
        resume()
    assert done == ["search"]
