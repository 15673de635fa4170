"""The quantiser keeps its promise on rows that it has not seen, for ordinary networks and awkward ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import mlp, normal_rows, random_layers, rms_percent
from programs import build

from netlathe.gen.digits import digit_counts
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.options import Options
from netlathe.gen.quantise.dense import rounded_sums
from netlathe.gen.quantise.draft import Draft
from netlathe.gen.quantise.rounding import Goal, nearest_digits
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.ports import Field, parse_format
from netlathe.sim.check import check_vhdl

ROWS, FRESH = normal_rows(1500, 4), normal_rows(20_000, 4, seed=2)
ACTIVATIONS = [
    *map(Activation, ("linear", "relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu")),
    Activation("leaky_relu", leak=0.2),
    Activation("leaky_relu", leak=-1.0),
    Activation("clip", low=0.0, high=1.0),
    Activation("clip", low=-0.5),
    Activation("clip", high=0.3),
]


def error_of(model, program, rows=FRESH):
    classes, values = answers(model, program, rows)
    return (
        100 * np.mean(classes != model.classes(rows))
        if model.labels
        else rms_percent(values, model.scores(rows))
    )


def weights_of(program):
    return [np.array(op.weights, dtype=object) for op in program.operations if isinstance(op, ops.Affine)]


@pytest.mark.parametrize("kind", ACTIVATIONS, ids=str)
def test_each_activation_meets_the_tolerance_in_vhdl(kind, tmp_path):
    model = mlp(random_layers([4, 6, 2], kind, kind))
    program = quantise(model, ROWS, Options()).program
    errors = answers(model, program, FRESH)[1] - model.scores(FRESH)
    assert 0.1 < (100 * np.sqrt((errors**2).mean(axis=0)) / np.ptp(model.scores(ROWS), axis=0)).max() <= 0.5
    check_vhdl(build(program, tmp_path))


@settings(max_examples=25)
@given(
    hidden=st.lists(st.integers(1, 8), max_size=2),
    kind=st.sampled_from(ACTIVATIONS),
    classes=st.sampled_from([0, 2, 4]),
    tolerance=st.sampled_from([0.2, 1.0, 5.0]),
    inputs=st.sampled_from(["raw", "coded"]),
    pricing=st.sampled_from(["digits", "bits"]),
    seed=st.integers(0, 99),
)
def test_the_tolerance_holds_on_new_rows(hidden, kind, classes, tolerance, inputs, pricing, seed):
    model = mlp(random_layers([4, *hidden, classes if classes > 2 else 1], kind, seed=seed), classes)
    program = quantise(model, ROWS, Options(tolerance=tolerance, inputs=inputs, pricing=pricing)).program
    if model.labels:
        assert error_of(model, program) <= tolerance
    else:
        found, wanted = answers(model, program, FRESH)[1], model.scores(FRESH)
        assert np.sqrt(np.mean((found - wanted) ** 2)) <= tolerance / 100 * (np.ptp(wanted) or 1)


def awkward_networks():
    def changed(name, change, rows=ROWS, fresh=FRESH):
        layers = random_layers([4, 6, 3])
        change(layers)
        return pytest.param(layers, rows, fresh, id=name)

    def assign(layer, part, place, value):
        return lambda layers: layers[layer][part].__setitem__(place, value)

    def undo(scale, offset):
        def change(layers):
            layers[0][0][:] /= scale[:, None]
            layers[0][1][:] -= offset @ layers[0][0]

        return change

    scale, offset = np.array([0.001, 4000, 1e-12, 1e12]), np.array([0.99, 9000, 0, 0])
    flat = np.array([1, 0, 1, 1])
    yield changed("unlike columns", undo(scale, offset), ROWS * scale + offset, FRESH * scale + offset)
    yield changed("constant column", lambda _: None, ROWS * flat + 7.3, FRESH * flat + 7.3)
    yield changed("dead neuron", assign(0, 1, 2, -100))
    yield changed("tiny weight", assign(0, 0, (1, 1), 1e-9))
    yield changed("huge weight", assign(0, 0, (1, 1), 1e9))
    yield changed("huge last weight", assign(1, 0, (1, 1), 1e9))
    yield changed("huge bias", assign(1, 1, 0, 1e9))
    yield changed("whole numbers", undo(np.full(4, 3.0), np.zeros(4)), np.rint(ROWS * 3), np.rint(FRESH * 3))


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize(("layers", "rows", "fresh"), list(awkward_networks()))
def test_awkward_numbers_still_meet_the_tolerance(layers, rows, fresh, classes, tmp_path):
    model = mlp(layers, classes)
    program = quantise(model, rows, Options()).program
    assert error_of(model, program, fresh) <= 0.5
    check_vhdl(build(program, tmp_path))


@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("classes", [0, 3])
def test_a_layer_of_zeros_gives_the_constant_answer(layer, classes, tmp_path):
    layers = random_layers([4, 6, 3])
    layers[layer][0][:] = 0
    model = mlp(layers, classes)
    program = quantise(model, ROWS, Options(inputs="coded")).program
    found, values = answers(model, program, FRESH[:5])
    if classes:
        assert (found == model.classes(FRESH[:5])).all()
    else:
        assert values == pytest.approx(model.scores(FRESH[:5]), rel=0.005)
    check_vhdl(build(program, tmp_path))


@pytest.mark.parametrize("tolerance", [0, 0.5])
def test_of_two_logits_that_are_always_equal_the_first_wins(tolerance):
    model = mlp([([[1, 3, 3], [2, -1, -1], [0, 1, 1], [1, 0, 0]], [0, 1, 1], "linear")], 3)
    rows = np.rint(ROWS * 4)
    found, _ = answers(model, quantise(model, rows, Options(tolerance=tolerance)).program, rows)
    assert set(found) == {0, 1}


def test_tanh_far_into_saturation():
    model = mlp([(w * 12, b, kind) for w, b, kind in random_layers([4, 5, 1], "tanh")])
    assert np.abs(model.layers[0].sums(FRESH)).max() > 36
    assert error_of(model, quantise(model, ROWS, Options()).program) <= 0.5


def test_five_rows_are_filled_out_and_said_to_be():
    model = mlp(random_layers([4, 6, 1]))
    done = quantise(model, ROWS[:5], Options())
    assert done.fidelity.jittered_rows == done.fidelity.rows - 2
    assert error_of(model, done.program, ROWS[:5]) <= 0.5


def test_a_class_that_no_row_has_is_still_given():
    model = mlp([([[1, -1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]], [0, 0, -7.0], "linear")], 3)
    assert 2 not in model.classes(ROWS)
    rare = np.array([[0.1, 2.6, 2.6, 2.6]])
    assert answers(model, quantise(model, ROWS, Options()).program, rare)[0] == model.classes(rare) == [2]


@pytest.mark.parametrize("inputs", ["raw", "coded"])
def test_inputs_far_outside_the_range_clamp_and_never_wrap(inputs):
    model = mlp([(np.ones((4, 3)), np.zeros(3), "relu"), (np.ones((3, 1)), [0], "linear")])
    program = quantise(model, ROWS, Options(inputs=inputs)).program
    rising = np.outer([-1e30, *np.linspace(-300, 300, 2001), 1e30], np.ones(4))
    assert (np.diff(answers(model, program, rising)[1][:, 0]) >= 0).all()


def test_raw_fields_are_whole_bytes_of_plain_binary_with_headroom():
    rows = np.column_stack([np.rint(ROWS[:, 0] * 20 + 100), ROWS[:, 1] * 1e-3 + 1, ROWS[:, 2:] * 4000])
    layers = random_layers([4, 5, 1])
    layers[0][0][:] /= rows.std(axis=0)[:, None]
    layers[0][1][:] -= rows.mean(axis=0) @ layers[0][0]
    layers[0][0][3] = 0
    raw, coded = (
        quantise(mlp(layers), rows, Options(inputs=mode)).program.input for mode in ("raw", "coded")
    )
    assert raw.fields[0].scale == 1
    for field, values in zip(raw.fields, rows.T, strict=True):
        assert (field.bits % 8, field.offset, np.log2(field.scale) % 1) == (0, 0, 0)
        assert not field.clamps(
            np.array([values.min(), values.max()]) + np.ptp(values) / 4 * np.array([-1, 1])
        ).any()
    assert coded.names == ["x0", "x1", "x2"]


@pytest.mark.parametrize(("tail", "last", "outputs"), [("softmax", "linear", 3), ("none", "sigmoid", 1)])
def test_probabilities_stay_within_0_and_1_for_logits_of_100(tail, last, outputs, tmp_path):
    model = mlp([(w * 50, b, last) for w, b, _ in random_layers([4, outputs])], max(outputs, 2), tail)
    assert np.abs(model.logits(FRESH)).max() > 100
    program = quantise(model, ROWS, Options(scores=True)).program
    scores = answers(model, program, np.concatenate([FRESH, FRESH * 100]))[1]
    assert (scores.min(), scores.max()) == (0, 1)
    assert rms_percent(scores[: len(FRESH)], model.scores(FRESH)) <= 0.5
    check_vhdl(build(program, tmp_path))


@pytest.mark.parametrize(
    ("tail", "last"), [("log_softmax", "linear"), ("none", "linear"), ("softmax", "relu")]
)
def test_other_scores_meet_the_tolerance(tail, last, tmp_path):
    model = mlp(random_layers([4, 5, 3], last=last), 3, tail)
    program = quantise(model, ROWS, Options(scores=True)).program
    assert rms_percent(answers(model, program, FRESH)[1], model.scores(FRESH)) <= 0.5
    assert error_of(model, program) <= 0.5
    check_vhdl(build(program, tmp_path))


def test_dictated_formats_are_kept_and_outputs_saturate():
    model = mlp(random_layers([4, 6, 1]))
    adc, dac = parse_format("u12,0.002,-4"), parse_format("u8,0.003,-0.4")
    options = Options(input_formats={"x1": adc}, output_formats={"y0": dac})
    program = quantise(model, ROWS, options).program
    assert (str(program.input.fields[1]), str(program.output.fields[0])) == (str(adc), str(dac))
    wanted = model.scores(FRESH)
    assert dac.clamps(wanted).any()
    errors = answers(model, program, FRESH)[1] - wanted.clip(-0.4, -0.4 + 255 * 0.003)
    assert np.sqrt(np.mean(errors**2)) <= 0.005 * np.ptp(wanted)


@pytest.mark.parametrize("kind", ["relu", "tanh"])
def test_fixed_widths_are_kept_and_their_error_is_reported(kind):
    model = mlp(random_layers([4, 8, 2], kind))
    coarse, fine = (quantise(model, ROWS, Options(weight_bits=b, activation_bits=b + 1)) for b in (3, 7))
    assert all(weights.min() >= -4 and weights.max() <= 3 for weights in weights_of(coarse.program))
    assert all(span.high - span.low < 16 for span in coarse.program.spans["fc1"])
    assert coarse.fidelity.tolerance_percent is None
    assert coarse.fidelity.rms_percent > 4 * fine.fidelity.rms_percent
    assert coarse.fidelity.rms_percent == pytest.approx(error_of(model, coarse.program), rel=0.35)


def test_a_looser_tolerance_spends_fewer_digits():
    model = mlp(random_layers([4, 16, 8, 2]))
    programs = [quantise(model, ROWS, Options(tolerance=t)).program for t in (0.05, 0.5, 3)]
    digits = [sum(digit_counts(weights).sum() for weights in weights_of(p)) for p in programs]
    assert digits[0] > 1.3 * digits[1] > 1.3**2 * digits[2]


def test_an_error_is_fed_into_the_weights_of_a_correlated_input():
    rows = np.column_stack([ROWS[:, 0], ROWS[:, 0] + 1e-3 * ROWS[:, 1]])
    draft = Draft([Field.of(name, parse_format("s8,0.03125")) for name in "ab"], rows)
    weights = np.array([[0.37], [0.63]])
    goal = Goal(weights, rows @ weights, np.full((len(rows), 1), 1 / len(rows)))
    sums = rounded_sums(draft.input, goal, 1e-3, Options(), None)
    assert np.count_nonzero(sums.integers) == 1
    assert sums.integers.sum() * sums.units[0] == pytest.approx(0.03125, rel=0.03)


@given(st.floats(-1000, 1000), st.floats(0.01, 1e5))
def test_digit_rounding_finds_the_cheapest_integer(target, price):
    value, digits = nearest_digits(np.array([target]), np.ones(1), np.array(price))
    others = np.arange(-2048, 2049)
    least = ((others - target) ** 2 + price * digit_counts(others)).min()
    assert (value[0] - target) ** 2 + price * digits[0] == pytest.approx(least)


def test_a_tolerance_of_0_is_exact_for_whole_numbers_and_refused_otherwise(tmp_path):
    rng = np.random.default_rng(0)
    layers = [(rng.integers(-9, 9, (4, 5)) / 4, rng.integers(-9, 9, 5), "relu")]
    model = mlp([*layers, (rng.integers(-9, 9, (5, 2)), [0.5, 3], Activation("clip", low=-40.0, high=90.0))])
    rows = np.rint(ROWS * 10)
    program = quantise(model, rows, Options(tolerance=0)).program
    assert (answers(model, program, rows * 2)[1] == model.scores(rows * 2)).all()
    check_vhdl(build(program, tmp_path))
    with pytest.raises(CheckError, match='values of "x0" are not whole'):
        quantise(model, ROWS, Options(tolerance=0))
    with pytest.raises(CheckError, match='layer "fc1" are not whole'):
        quantise(mlp(random_layers([4, 1])), rows, Options(tolerance=0))


def test_a_tolerance_that_the_formats_forbid_is_refused():
    options = Options(input_formats={f"x{i}": parse_format("s3") for i in range(4)})
    with pytest.raises(CheckError, match=r"0\.5% cannot be met with the formats given"):
        quantise(mlp(random_layers([4, 6, 1])), ROWS, options)


@pytest.mark.parametrize("logits", [1, 4])
@pytest.mark.parametrize("pricing", ["digits", "bits"])
def test_rows_that_tie_every_class_get_the_first(logits, pricing):
    """Without biases, the logits are all zero wherever every hidden neuron is off."""
    rows, fresh = normal_rows(2000, 16), normal_rows(20_000, 16, seed=2)
    for seed in range(3):
        layers = [(w, 0 * b, kind) for w, b, kind in random_layers([16, 3, logits], seed=seed)]
        model = mlp(layers, max(logits, 2))
        program = quantise(model, rows, Options(pricing=pricing)).program
        well_off = fresh[(fresh @ layers[0][0] < -0.1).all(axis=1)]
        assert len(well_off) > 500 and not answers(model, program, well_off)[0].any()
        # A tie that is left to luck is mended only by the finest widths, which err far less than they may.
        assert 0.05 < error_of(model, program, fresh) <= 0.5


def test_an_input_that_showed_only_rounding_noise_keeps_its_weight():
    """As a neuron does that the rows never turn on. A new row may, and it would then swamp the sum."""
    generator = np.random.default_rng(0)
    rows = np.column_stack([generator.integers(256, size=(2000, 3)), np.arange(2000) == 0]).astype(float)
    x = Draft([Field.of(f"x{n}", parse_format("u16")) for n in range(4)], rows).input
    weights = np.array([[0.7], [-0.4], [0.2], [0.5]])
    sums = rows @ weights + 3 * rows[:, 3:]  # with an earlier layer's error in the one row
    rounded = rounded_sums(x, Goal(weights, sums, np.ones((2000, 1))), 1e-9, Options(weight_bits=16), None)
    assert (rounded.integers * rounded.units)[:, 0] == pytest.approx(weights[:, 0], abs=0.01)


@pytest.mark.parametrize("active", [5, 200])
def test_an_input_that_is_active_only_on_rows_of_little_weight_keeps_its_weight(active):
    """As a neuron does that only the end of an input's range turns on."""
    generator = np.random.default_rng(0)
    light = np.arange(8000) < active
    rows = np.column_stack([generator.integers(256, size=(8000, 2)), 200 * light]).astype(float)
    x = Draft([Field.of(f"x{n}", parse_format("u8")) for n in range(3)], rows).input
    weights = np.array([[0.7], [-0.4], [0.5]])
    goal = Goal(weights, rows @ weights, np.where(light, 1e-9, 1)[:, None])
    rounded = rounded_sums(x, goal, 1e-9, Options(weight_bits=16), None)
    assert (rounded.integers * rounded.units)[:, 0] == pytest.approx(weights[:, 0], abs=0.01)
