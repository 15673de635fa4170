"""What `--tolerance` promises, on awkward tables and against fresh rows."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from networks import mlp, normal_rows, random_layers, table

import netlathe
from netlathe.flow.summary import summary
from netlathe.gen.balancing import balanced
from netlathe.gen.devices import DEVICES
from netlathe.gen.families import lowering_for
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.rows import calibration
from netlathe.gen.judge.strays import ordinary_ends
from netlathe.gen.judge.tails import Tails
from netlathe.gen.judge.tensors import systematic_sample
from netlathe.gen.judge.verdict import Judge
from netlathe.gen.options import Options
from netlathe.gen.quantise.importance import with_margins
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference.ports import parse_format
from netlathe.reference.program import Program

REGRESSION = mlp(random_layers([4, 8, 1], seed=2))
CLASSIFIER = mlp(random_layers([4, 8, 3], seed=4), 3)
FRESH = 60_000


def errors(model, program, fresh, ordinary):
    """In percent of the range over the ordinary rows."""
    return (
        100
        * (answers(model, program, fresh)[1] - model.scores(fresh))
        / np.ptp(model.scores(ordinary), axis=0)
    )


def rms(values):
    return np.sqrt(np.mean(values**2, axis=0)).max()


def differing(model, program, fresh):
    return 100 * np.mean(answers(model, program, fresh)[0] != model.classes(fresh))


def worst_class(model, program, fresh):
    """The most that a class loses or gains, in percent of its decisions."""
    wanted, got = model.classes(fresh), answers(model, program, fresh)[0].astype(int)
    changes = [np.bincount(labels[wanted != got], minlength=len(model.labels)) for labels in (wanted, got)]
    return 100 * np.max(changes / np.bincount(wanted))


def with_moved_bias(program, share):
    """The program with its first sum moved by a share of its span."""
    op = next(op for op in program.operations if isinstance(op, ops.Affine))
    span = program.spans[op.name][0]
    moved = replace(op, bias=(op.bias[0] + int(share * (span.high - span.low)), *op.bias[1:]))
    operations = tuple(moved if each is op else each for each in program.operations)
    return Program(program.input, operations, program.result, program.output)


def detector(share, draw):
    weights = np.array([[0.83], [-0.41], [0.29], [0.11]])
    return mlp([(weights, [-np.quantile(draw(400_000) @ weights, 1 - share)], "linear")], ["ok", "fault"])


@pytest.mark.parametrize(("share", "count"), [(0.003, 8000), (0.02, 1500), (0.002, 3000)])
@pytest.mark.parametrize("law", ["standard_normal", "random"])
def test_a_rare_class_keeps_its_decisions(share, count, law):
    random = getattr(np.random.default_rng(0), law)
    model = detector(share, lambda rows: random((rows, 4)))
    program = quantise(model, random((count, 4)), Options()).program
    assert worst_class(model, program, random((600_000, 4))) <= 5


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_rare_class_in_a_corner_keeps_its_decisions(seed):
    random = np.random.default_rng(seed).random
    model = detector(0.003, lambda rows: random((rows, 4)))
    program = quantise(model, random((8000, 4)), Options()).program
    assert worst_class(model, program, random((600_000, 4))) <= 5


def test_the_judge_sees_a_class_vanish_though_few_decisions_differ():
    rows = normal_rows(8000, 4)
    model, options = detector(0.003, lambda count: normal_rows(count, 4, 2)), Options()
    never = with_moved_bias(quantise(model, rows, options).program, -1)
    verdict = Judge(model, calibration(rows, options, model), options)(never)
    assert verdict.fidelity.differing_percent < 0.5 < 5 < verdict.bound
    assert "lose" in verdict.cause and '"fault"' in verdict.cause


def with_rare_classes(shares, fresh):
    first, (weights, bias, kind) = random_layers([4, 8, 4], seed=1)
    for label, share in zip((2, 3), shares, strict=True):
        logits = mlp([first, (weights, bias, kind)]).scores(fresh)
        bias[label] += np.quantile(logits[:, :2].max(axis=1) - logits[:, label], share)
    return mlp([first, (weights, bias, kind)], 4)


@pytest.mark.parametrize(
    ("shares", "tolerance"), [((0.015, 0.015), 2), ((0.015, 0.001), 0.5), ((0.03, 0.001), 3)]
)
def test_several_rare_classes_keep_theirs(shares, tolerance):
    fresh, rows = normal_rows(1_000_000, 4, 3), normal_rows(6000, 4)
    model = with_rare_classes(shares, fresh)
    assert np.bincount(model.classes(rows), minlength=4).min() > 0
    program = quantise(model, rows, Options(tolerance=tolerance)).program
    assert worst_class(model, program, fresh) <= 10 * tolerance
    assert differing(model, program, fresh) <= tolerance


@pytest.mark.parametrize("bits", [6, 7, 8])
def test_balancing_a_rare_class_adds_no_saturation(bits):
    rows, options = normal_rows(6000, 4), Options(weight_bits=bits, activation_bits=bits)
    model = with_rare_classes((0.015, 0.015), rows)
    judge = Judge(model, calibration(rows, options, model), options)
    plain = lowering_for(model, judge.rows, options)(1e-4)
    moved = balanced(plain, judge)
    assert moved.operations != plain.operations
    logits = moved.operations[-2]
    assert moved.spans[logits.name] == moved.spans[logits.sources[0]]


def test_a_class_of_a_few_rows_is_judged_on_many_beside_a_commoner_one():
    rows = normal_rows(6000, 4)
    model = with_rare_classes((0.03, 0.001), normal_rows(200_000, 4, 3))
    judge = Judge(model, calibration(rows, Options(), model), Options())
    own = judge.classes[judge.like.rows] == 3
    assert np.count_nonzero(model.classes(rows) == 3) < 10
    assert len(np.unique(judge.like.origins[own])) > 50 and own.sum() > 500


def test_the_edge_of_a_class_of_few_rows_weighs_more_in_the_fit():
    gradients = np.array([[1.0, -1, 0, 0], [1, 0, -1, 0], [1, 0, 0, -1]])
    weights = (with_margins(gradients, np.array([1e9, 1e9, 12, 0])) ** 2).max(axis=1)
    assert weights == pytest.approx([1, 2, 1])


@given(st.lists(st.floats(0, 2), min_size=1, max_size=50))
def test_a_systematic_sample_has_the_expected_size_and_every_certain_place(chances):
    chances = np.array(chances)
    kept, used = systematic_sample(chances)
    assert abs(len(kept) - chances.clip(0, 1).sum()) <= 0.5 + 1e-9 and (used > 0).all()
    assert set(np.flatnonzero(chances >= 1)) <= set(kept)


@pytest.mark.parametrize(("stray", "cells"), [(-9999, 1), (-9999, 60), (3.1e7, 2)])
@pytest.mark.parametrize("model", [REGRESSION, CLASSIFIER], ids=["numbers", "classes"])
def test_stray_cells_are_named_and_change_nothing(model, stray, cells, tmp_path, caplog):
    rows, wild = normal_rows(600, 4), normal_rows(cells, 4, 2)
    wild[:, 1] = stray
    clean = netlathe.generate(model, data=rows, output=tmp_path / "clean")
    assert "stray" not in caplog.text
    logged = netlathe.generate(model, data=np.vstack([rows[:7], wild, rows[7:]]), output=tmp_path / "logged")
    assert f'{stray:.10g} in row 8 of "x1"' in caplog.text and f"{cells} stray cell" in caplog.text
    assert logged.program == clean.program


@pytest.mark.parametrize("bursts", [[], [0.4], [0.4, 1.0], [-0.4, 1.0]])
@pytest.mark.parametrize("mark", [-9999, 65535])
def test_a_mark_is_a_stray_in_a_column_that_is_mostly_zero(bursts, mark):
    ordinary = np.array([*[0.0] * 48, *bursts])
    assert ordinary_ends(np.append(ordinary, mark)) == (ordinary.min(), ordinary.max())


@pytest.mark.parametrize("burst", [-1, 3, 5000])
def test_a_lone_burst_among_zeros_is_no_stray(burst):
    assert ordinary_ends(np.array([*[0.0] * 48, burst])) == (min(burst, 0), max(burst, 0))


def test_a_column_that_is_zero_in_a_short_table_is_followed_when_it_bursts():
    rows, fresh = normal_rows(50, 4), normal_rows(50_000, 4, 2)
    rows[:, 0], fresh[:, 0] = 0, 3 * np.abs(fresh[:, 0]) * (np.arange(len(fresh)) % 25 == 0)
    program = quantise(REGRESSION, rows, Options()).program
    errors = answers(REGRESSION, program, fresh)[1] - REGRESSION.scores(fresh)
    assert rms(100 * errors / np.ptp(REGRESSION.scores(rows), axis=0)) <= 0.5


def test_a_stray_in_a_series_is_a_gap(tmp_path):
    level = 20 + np.sin(np.arange(900) / 7) + normal_rows(900, 1)[:, 0] / 10
    model = netlathe.train("mlp", {"level": level[:400]}, target="level", window=3, hidden=0).model
    core = netlathe.generate(
        model, data={"level": np.where(np.arange(400) == 99, -9999, level[:400])}, output=tmp_path
    )
    error = answers(model, core.program, level[400:, None])[1] - model.scores(level[400:, None])
    assert rms(error) <= 0.005 * np.ptp(np.diff(level[:400]))


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.sampled_from([30, 300, 3000]))
def test_a_tail_or_a_state_is_no_stray(seed, count):
    random = np.random.default_rng(seed)
    at_rest = np.where(np.arange(count) < 3, 0, random.normal(230, 2, count))
    flag = 1.0 * (np.arange(count) == 5)
    for values in (random.normal(size=count), random.exponential(size=10 * count), at_rest, flag):
        assert ordinary_ends(values) == (values.min(), values.max())


def test_far_rows_that_are_the_alarms_are_kept(tmp_path, caplog):
    rows = normal_rows(1000, 4)
    rows[:3, 0] = 60, 71, 85
    model = mlp([([[1], [0.2], [0], [0]], [-30], "linear")], ["ok", "fault"])
    core = netlathe.generate(model, data=rows, output=tmp_path)
    assert "stray" not in caplog.text and differing(model, core.program, rows) == 0


@pytest.mark.parametrize(
    ("law", "level"), [("standard_normal", 3.72), ("standard_exponential", 9.21), ("random", 1)]
)
def test_a_fitted_tail_errs_outwards_but_not_wildly(law, level):
    passed = Tails.of(getattr(np.random.default_rng(0), law)((2000, 50))).passed_with(1e-4)[1]
    assert np.mean(passed >= level) >= 0.9 and np.median(passed) < 1.6 * level


AWKWARD = {
    "heavy tails": (lambda random, count: random.lognormal(0, 1.2, (count, 4)), 500),
    "two heavy tails": (lambda random, count: random.standard_t(4, (count, 4)), 400),
    "a sparse column": (
        lambda random, count: np.column_stack(
            [(random.random(count) < 0.02) * random.exponential(10, count), random.normal(size=(count, 3))]
        ),
        300,
    ),
    "counts": (lambda random, count: 1.0 * random.geometric(0.2, (count, 4)), 200),
}


@pytest.mark.parametrize("pricing", ["digits", "bits"])
@pytest.mark.parametrize("kind", AWKWARD)
def test_numbers_hold_whatever_the_tails(kind, pricing):
    (draw, count), random = AWKWARD[kind], np.random.default_rng(1)
    rows = draw(random, count)
    found = errors(
        REGRESSION, quantise(REGRESSION, rows, Options(pricing=pricing)).program, draw(random, FRESH), rows
    )
    assert rms(found) <= 0.5 and abs(found.mean()) <= 0.125


def test_repeats_count_once():
    rows = normal_rows(40, 4)
    once, often = (quantise(CLASSIFIER, rows.repeat(n, axis=0), Options()) for n in (1, 100))
    assert (
        once.fidelity.rows - once.fidelity.jittered_rows
        == often.fidelity.rows - often.fidelity.jittered_rows
        == 20
    )
    assert differing(CLASSIFIER, often.program, normal_rows(FRESH, 4, 2)) <= 0.5


def test_repeats_with_a_little_noise_count_once_too():
    rows = normal_rows(30, 4).repeat(100, axis=0) + 0.003 * normal_rows(3000, 4, 5)
    done = quantise(CLASSIFIER, rows, Options())
    assert done.fidelity.rows - done.fidelity.jittered_rows < 40
    assert differing(CLASSIFIER, done.program, np.vstack([rows, normal_rows(FRESH, 4, 2)])) <= 0.5
    dense = calibration(normal_rows(3000, 1), Options(), mlp(random_layers([1, 3, 1])))
    assert len(dense.groups["real"].rows) == 1500


def test_a_format_vastly_wider_than_the_rows_is_still_met(tmp_path):
    rows, fresh = (np.rint(4 * normal_rows(count, 4, count)) for count in (500, FRESH))
    core = netlathe.generate(REGRESSION, data=rows, input_format="s32", output=tmp_path)
    assert rms(errors(REGRESSION, core.program, fresh, rows)) <= 0.5


def test_a_row_that_is_most_of_the_table_is_answered_rightly():
    rows = normal_rows(3000, 4)
    logits = np.sort(CLASSIFIER.scores(rows), axis=1)
    idle = rows[np.argsort(logits[:, -1] - logits[:, -2])[:5]]  # the hardest that there are
    program = quantise(CLASSIFIER, np.vstack([rows, idle.repeat(900, axis=0)]), Options(tolerance=2)).program
    assert differing(CLASSIFIER, program, idle) == 0


def test_made_up_rows_lie_on_the_port_s_grid(tmp_path):
    rows, number = np.random.default_rng(0).integers(-8, 8, (300, 4)) * 0.3, "s4,0.3"
    options = Options(input_formats={f"x{n}": parse_format(number) for n in range(4)})
    assert set(np.round(calibration(rows, options, CLASSIFIER).check.ravel() / 0.3, 9)) == set(range(-8, 8))
    # Off that grid, the port's own rounding would change several percent of the decisions.
    core = netlathe.generate(CLASSIFIER, data=rows, input_format=number, output=tmp_path)
    every = np.stack(np.meshgrid(*[np.arange(-8, 8) * 0.3] * 4), axis=-1).reshape(-1, 4)
    assert differing(CLASSIFIER, core.program, every) <= 0.5


def test_what_cannot_be_met_is_refused_alike_at_every_seed():
    coarse, said = {f"x{n}": parse_format("s4,0.5") for n in range(4)}, set()
    for seed in range(3):
        with pytest.raises(netlathe.CheckError, match="cannot be met with the formats given") as refusal:
            quantise(REGRESSION, normal_rows(200, 4), Options(input_formats=coarse, seed=seed))
        said.add(str(refusal.value))
    assert len(said) == 1


def test_a_controller_whose_outputs_have_heavy_tails_is_met(shared, tmp_path):
    field = shared / "samples" / "field"
    model, rows = field / "controller_5_20.onnx", field / "controller_5_20_rows.npy"
    assert netlathe.generate(model, data=rows, output=tmp_path).design.fidelity.rms_percent <= 0.5


@pytest.mark.parametrize(
    "declared",
    [
        {"input_format": "s12,0.001953125"},
        {"input_range": "-4:4"},
        {"input_range": (-4, 4), "inputs": "coded"},
    ],
)
@pytest.mark.parametrize("arch", ["parallel", "folded"])
def test_a_declared_range_is_followed_whole_and_so_is_the_set_point(declared, arch, tmp_path):
    logs = normal_rows(2000, 4) / 8
    logs = np.rint(logs * 512) / 512
    core = netlathe.generate(REGRESSION, data=logs, arch=arch, output=tmp_path, **declared)
    assert np.array([field.follows for field in core.design.input.fields]) == pytest.approx(
        np.tile([-4, 4], (4, 1)), abs=0.002
    )
    across = np.random.default_rng(2).integers(-2048, 2048, (FRESH, 4)) / 512
    assert rms(errors(REGRESSION, core.program, across, across)) <= 0.5
    assert rms(errors(REGRESSION, core.program, np.rint(normal_rows(FRESH, 4, 2) * 64) / 512, logs)) <= 0.5
    assert rms(errors(REGRESSION, core.program, np.zeros((1, 4)), logs)) <= 0.5


def test_a_classifier_follows_a_declared_range_too(tmp_path):
    core = netlathe.generate(CLASSIFIER, data=normal_rows(500, 4) / 2, input_range="-20:20", output=tmp_path)
    assert differing(CLASSIFIER, core.program, np.random.default_rng(2).uniform(-20, 20, (FRESH, 4))) <= 0.5


def test_a_range_narrows_a_format_and_is_stated_everywhere(tmp_path, cli):
    rows = np.rint(normal_rows(500, 4).clip(-3, 3) * 256) / 256
    given = {"data": rows, "input_format": "s16,0.00390625"}
    whole = netlathe.generate(REGRESSION, output=tmp_path / "whole", **given)
    core = netlathe.generate(
        REGRESSION, input_range=["-4:4", "X2=-3.5:7.25"], output=tmp_path / "core", **given
    )
    assert core.design.estimate.lut < 0.85 * whole.design.estimate.lut
    fields = json.loads((core.path / "design.json").read_text())["input"]["fields"]
    assert [field["follows"] for field in fields] == [[-4, 4], [-4, 4], [-3.5, 7.25], [-4, 4]]
    said = cli("report", core.path, "--html").stdout
    for text in (said, *((core.path / name).read_text() for name in ("datasheet.md", "datasheet.html"))):
        assert "Follows" in text and "-3.5 to 7.25" in text
    like = netlathe.generate(REGRESSION, data=rows, ports_like=core, output=tmp_path / "like")
    assert like.design.input.fields[2].follows == (-3.5, 7.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_range": "3:1"}, "is not a range"),
        ({"input_range": "0:inf"}, "is not a range"),
        ({"input_range": "x9=0:1"}, 'names "x9"'),
        ({"input_range": ["x0=0:1", "x0=0:2"]}, "two ranges"),
        ({"input_range": "-9:9", "input_format": "s4"}, "holds only -8 to 7"),
    ],
)
def test_a_bad_range_is_refused(options, message, tmp_path):
    with pytest.raises(netlathe.InputError, match=message):
        netlathe.generate(REGRESSION, data=normal_rows(50, 4), output=tmp_path, **options)


def test_every_input_is_followed_to_the_ends_that_are_stated(tmp_path):
    core, fresh = (
        netlathe.generate(REGRESSION, data=normal_rows(1000, 4), output=tmp_path),
        normal_rows(8000, 4, 2),
    )
    follows, row = np.array([field.follows for field in core.design.input.fields]), np.arange(8000)
    assert (
        np.abs(follows) >= np.abs([normal_rows(1000, 4).min(axis=0), normal_rows(1000, 4).max(axis=0)]).T
    ).all()
    fresh[row, row % 4] = follows[row % 4, row // 4 % 2]
    assert rms(errors(REGRESSION, core.program, fresh, fresh)) <= 0.75


def test_predict_counts_what_is_outside_or_off_the_grid(tmp_path, caplog):
    random = np.random.default_rng(0)
    rows = np.column_stack([np.ones(300), random.integers(0, 10, 300), random.normal(size=(300, 2))])
    core = netlathe.generate(REGRESSION, data=rows, output=tmp_path)
    assert netlathe.predict(core, rows).uncalibrated == 0 and "found" not in caplog.text
    found = netlathe.predict(core, [[2, 3, 0.123, 0], [1, 1.5, 0, 0], [1, 3, 1e6, 0], [1, 3, 0, 0]])
    assert (found.clamped, found.uncalibrated) == (1, 2)
    assert "2 is outside 1 to 1" in caplog.text and "1.5 is between steps of 1" in caplog.text


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (
            mlp(random_layers([4, 5, 1], "tanh")),
            {"input_offset": -5000},
            "float model answers .*--input-scale",
        ),
        (mlp([([[1, 0]] * 4, [0, 900], "linear")], ["a", "b"]), {}, 'float model answers "b" on every row'),
        (
            REGRESSION,
            {"activation_bits": 8, "output_format": "u8,1,1000"},
            "core would be a constant: it answers 1000",
        ),
    ],
)
def test_a_constant_core_is_refused_with_the_likely_cause(model, options, message, tmp_path):
    with pytest.raises(netlathe.CheckError, match=f"(?s){message}"):
        netlathe.generate(model, data=normal_rows(200, 4), output=tmp_path / "core", **options)
    assert not (tmp_path / "core").exists()


def test_a_regression_near_chance_is_refused_but_not_for_one_stray_target(tmp_path):
    rows = normal_rows(300, 4)
    right = REGRESSION.scores(rows)[:, 0]
    with pytest.raises(netlathe.CheckError, match=r"(?s)near chance.*leave out --target"):
        netlathe.generate(REGRESSION, data=table(rows, y=right[::-1]), target="y", output=tmp_path)
    assert netlathe.generate(
        REGRESSION, data=table(rows, y=np.append(-9999, right[1:])), target="y", output=tmp_path
    )


def test_a_detector_that_prefers_false_alarms_is_not_near_chance(tmp_path):
    rows = normal_rows(3000, 4)
    eager, right = (detector(share, lambda _: rows) for share in (0.05, 0.01))
    labels = np.array(right.labels)[right.classes(rows)]
    core = netlathe.generate(eager, data=table(rows, y=labels), target="y", output=tmp_path)
    assert core.design.score.float_model == pytest.approx(96)  # where always "ok" gets 99


def test_a_clock_that_cannot_be_met_is_a_missed_budget(tmp_path, cli):
    core = netlathe.generate(REGRESSION, data=normal_rows(50, 4), output=tmp_path / "core")
    words = "generate", core.path / "float-model.json", "--input-range", "-3:3", "-o", tmp_path / "fast"
    result = cli(*words, "--clock", 1500)
    assert (
        result.exit_code == 1 and "--clock 1500 cannot be met" in result.stderr and " ns" not in result.stdout
    )
    assert not (tmp_path / "fast").exists()
    offered = result.stderr.split("Use --clock ")[1].split()[0]
    assert cli(*words, "--clock", offered).exit_code == 0


def test_a_default_clock_gives_way_to_what_the_core_reaches(tmp_path, monkeypatch):
    monkeypatch.setitem(DEVICES, "xc7", dataclasses.replace(DEVICES["xc7"], default_mhz=1500))
    design = netlathe.generate(REGRESSION, data=normal_rows(50, 4), output=tmp_path).design
    assert design.target_mhz == int(design.estimate.clock_mhz) < 1500
    assert f"({1000 * design.latency_cycles / design.target_mhz:.1f} ns)" in summary(design)
    # An older design, or one that was routed and came out slower, is quoted at the rate that it reaches.
    reached = design.estimate.clock_mhz
    assert f"ns at {reached:g} MHz" in summary(replace(design, target_mhz=1500))
    assert f"({10.0 * design.latency_cycles:.1f} ns at 100 MHz)" in summary(design, measured_mhz=100)


def test_a_column_that_is_idle_in_a_few_rows_is_followed_as_far_as_the_model_saw_it(tmp_path):
    generator = np.random.default_rng(0)

    def draw(count, bursts):
        burst = (generator.random(count) < bursts) * generator.uniform(0, 6, count)
        return {"burst": burst, "level": generator.normal(size=count)}

    rows, fresh = draw(600, 0.1), draw(20_000, 0.04)
    model = netlathe.train("rbf", rows | {"y": rows["burst"] + rows["level"]}, target="y", centres=8).model
    core = netlathe.generate(model, data=draw(50, 0), output=tmp_path)
    wanted, given = (netlathe.predict(each, fresh)["y"] for each in (model, core))
    assert core.design.input.fields[0].follows[1] >= rows["burst"].max()
    assert 100 * np.sqrt(np.mean((given - wanted) ** 2)) / np.ptp(wanted[fresh["burst"] == 0]) <= 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_burst_that_no_row_shows_may_outweigh_all_the_other_columns(sign, tmp_path):
    from sklearn.linear_model import LinearRegression

    rows, fresh = np.split(np.random.default_rng(0).normal(size=(20_040, 3)), [40])
    model = LinearRegression().fit(rows, rows @ [2, 1, 1])
    rows[:, 0], fresh[:, 0] = 0, sign * (fresh[:, 0] > 1.75) * np.random.default_rng(1).exponential(3, 20_000)
    (given,) = netlathe.predict(netlathe.generate(model, data=rows, output=tmp_path), fresh).values()
    assert 100 * np.sqrt(np.mean((given - model.predict(fresh)) ** 2)) / np.ptp(model.predict(rows)) <= 0.5


def test_repeats_of_a_whole_number_s_extreme_do_not_close_its_tail(tmp_path):
    from sklearn.linear_model import LinearRegression

    rows = np.rint(8 * np.random.default_rng(0).standard_t(4, (500, 3)))
    model = LinearRegression().fit(rows, rows @ [1, 2, 3])
    once, often = (
        [field.follows for field in netlathe.generate(model, data=data, output=tmp_path).design.input.fields]
        for data in (rows, rows.repeat(20, axis=0))
    )
    assert once == often and all(high > most for (_, high), most in zip(often, rows.max(axis=0), strict=True))


def test_fixed_widths_are_tried_before_a_tolerance_is_refused(monkeypatch, tmp_path):
    from sklearn.linear_model import LinearRegression

    from netlathe.gen import search

    lowering_for = search.lowering_for

    def coarse_when_priced(model, rows, options):
        lower = lowering_for(model, rows, options)
        return lower if options.fixes_a_width else lambda noise: lower(0.1)

    monkeypatch.setattr(search, "lowering_for", coarse_when_priced)
    rows, fresh = np.random.default_rng(0).normal(size=(2, 2000, 3))
    model = LinearRegression().fit(rows, rows @ [1.3, -2.1, 0.7])
    (given,) = netlathe.predict(netlathe.generate(model, data=rows, output=tmp_path), fresh).values()
    assert 100 * np.sqrt(np.mean((given - model.predict(fresh)) ** 2)) / np.ptp(model.predict(rows)) <= 0.5


def test_a_mean_error_on_the_real_rows_is_not_hidden_by_their_copies():
    rows = normal_rows(400, 4)
    program = quantise(REGRESSION, rows, Options(tolerance=0.05)).program
    judge = Judge(REGRESSION, calibration(rows, Options(), REGRESSION), Options())
    assert judge(program).bound < 0.1
    judge.scores[judge.real.rows] += 0.003 * judge.ranges
    verdict = judge(program)
    assert verdict.fidelity.mean_percent == pytest.approx(0.3, abs=0.02)
    assert verdict.bound > 1 and "mean error" in verdict.cause
