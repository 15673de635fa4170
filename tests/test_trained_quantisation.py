"""Networks that were trained with quantisers keep their answers in hardware."""

from itertools import product
from typing import get_args

import numpy as np
import onnx
import pytest
from framework_rows import RECORDED, enlarged_digits, recorded, seeded_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import netlathe
from netlathe.gen.digits import digit_counts
from netlathe.gen.families import lowering_for
from netlathe.gen.families.graph.ramps import ramp_sets
from netlathe.gen.importers import load_model, with_input_scaling
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.rows import calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.grid import find_grid
from netlathe.gen.search import quantise
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.activations import Activation, Rounding
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Dense, Graph
from netlathe.reference.operations import Affine, Elementwise, Table
from netlathe.reference.ports import Format
from netlathe.sim.check import check_vhdl

MODES = ["round", "ceil", "floor", "up", "down", "half_up", "half_down"]
EVERY_ROW = np.array(list(product(range(-8, 8), repeat=3)), dtype=float)
FOUR_BITS = {f"x{n}": Format(bits=4, signed=True) for n in range(3)}


def network(layers, classify=False):
    inputs, outputs = len(layers[0].weights), len(layers[-1].bias)
    return Graph.of_layers(
        columns=tuple(Column(name=f"x{n}") for n in range(inputs)),
        named=False,
        outputs=tuple(f"y{n}" for n in range(outputs)),
        labels=tuple(map(str, range(max(outputs, 2)))) if classify else (),
        layers=tuple(layers),
        quantised=True,
    )


def random_block(random, inputs, name):
    """Integer weights, a gain for each neuron that is binary (so that sums tie) or real, and any steps."""
    width, levels = random.integers(1, 6), int(random.choice([1, 2, 3, 7, 40, 255]))
    binary = random.random() < 0.5
    gains = np.exp2(random.integers(-4, 2, width)) if binary else random.lognormal(-1.5, 1, width)
    weights = random.integers(-4, 5, (inputs, width)) * gains * random.choice([-1, 1, 1, 0], width)
    bias = np.rint(random.normal(0, 8, width)) / 4 if binary else random.normal(0, 2, width)
    low = -int(random.integers(levels + 1))
    steps = Activation("steps", low=low, high=low + levels, rounding=str(random.choice(get_args(Rounding))))
    if random.random() < 0.7:
        return [Dense(name, weights, bias, steps)]
    curve = Activation(str(random.choice(["tanh", "relu", "sigmoid"])))
    scaling = np.diag(random.normal(0, levels, width))
    return [Dense(name, weights, bias, curve), Dense(f"{name}q", scaling, random.normal(size=width), steps)]


def lowered(model, rows, **settings):
    options = Options(**settings)
    return lowering_for(model, calibration(rows, options, model), options)(0.005)


def exact(model):
    """The program for the model behind a 4-bit quantiser, calibrated on only a few rows."""
    quantiser = Dense("in", np.eye(3), np.zeros(3), Activation("steps", low=-8, high=7))
    whole = network([quantiser, *model.layers], bool(model.labels))
    return lowered(whole, EVERY_ROW[::97], input_formats=FOUR_BITS)


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_steps_are_exact_for_every_input(seed):
    random = np.random.default_rng(seed)
    first = random_block(random, 3, "a")
    model = network([*first, *random_block(random, len(first[0].bias), "b")])
    assert (answers(model, exact(model), EVERY_ROW)[1] == model.scores(EVERY_ROW)).all()


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 5))
def test_classes_are_exact_for_every_input_with_ties_to_the_first(seed, classes):
    random = np.random.default_rng(seed)
    integers, tenths = random.integers(-2, 3, (3, classes)), random.choice([0, 0, 10, -20, 3, 5], classes)
    gain = random.choice([-1, 1]) * random.lognormal()
    model = network([Dense("a", integers * gain, tenths / 10 * gain)], classify=True)
    logits = (EVERY_ROW @ integers * 10 + tenths) * np.sign(gain)
    expected = logits.argmax(axis=1) if classes > 1 else logits[:, 0] > 0
    assert (model.classes(EVERY_ROW) == expected).all()
    assert (answers(model, exact(model), EVERY_ROW)[0] == expected).all()


@given(st.integers(300, 10**15), st.integers(-(10**10), 10**10), st.integers(2, 300))
def test_even_steps_need_one_ramp(spacing, start, count):
    thresholds = (start + spacing * np.arange(count)) // 1000
    codes = np.union1d(thresholds, thresholds - 1).tolist()
    (ramp,) = next(ramp_sets(thresholds, 0))
    climbed = np.clip([ramp.gain * code + ramp.constant >> ramp.shift for code in codes], 0, count)
    assert (climbed == np.searchsorted(thresholds, codes, side="right")).all()


@pytest.mark.parametrize("rounding", get_args(Rounding))
def test_binary_steps_cost_shifts_and_at_most_one_adder(rounding):
    steps = Activation("steps", low=-32, high=31, rounding=rounding)
    program = exact(network([Dense("a", np.array([[37.0], [-50], [21]]) / 16, np.array([0.25]), steps)]))
    layer = [op for op in program.operations if op.layer == "a"]
    assert not any(isinstance(op, Table | Elementwise) for op in layer)
    sums, *others = [op.weights for op in layer if isinstance(op, Affine)]
    assert sums == ((37, -50, 21),) and all(digit_counts(np.array(gains)).sum() <= 2 for gains in others)


def test_grid_is_found_only_where_there_is_one():
    random = np.random.default_rng(0)
    integers = random.integers(-2000, 2000, (30, 8))
    assert (find_grid(integers * random.lognormal(0, 5, 8))[0] == integers).all()
    assert find_grid(random.normal(size=(30, 8)).astype(np.float32).astype(float)) is None


def test_slope_is_straight_through_between_the_ends():
    steps = Activation("steps", low=0, high=3)
    assert steps.slope(np.array([-0.6, -0.4, 1.0, 1.5, 3.4, 3.6])).tolist() == [0, 1, 1, 1, 1, 0]
    sign = Activation("steps", low=-1, high=0, rounding="floor")
    assert sign.slope(np.array([-2.1, -0.9, 0.9, 1.1])).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("inputs", ["raw", "coded"])
@pytest.mark.parametrize("name", [*(f"qonnx_{mode}.onnx" for mode in MODES), "qkeras_curves.h5"])
def test_numbers_equal_the_frameworks(name, inputs):
    model, rows = load_model(RECORDED / name), seeded_rows(6)
    expected = recorded(name.partition(".")[0])
    assert (model.scores(rows) == expected).all()
    assert (answers(model, quantise(model, rows, Options(inputs=inputs)).program, rows)[1] == expected).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("qonnx_mixed.onnx", {"inputs": "coded"}),
        ("qkeras_binary.h5", {}),
        ("qkeras_fixed.h5", {"tolerance": 0}),
    ],
)
def test_core_gives_the_frameworks_classes(tmp_path, name, options):
    rows, expected = seeded_rows(6), recorded(name.partition(".")[0]).argmax(axis=1)
    design = netlathe.generate(
        RECORDED / name, data=rows, task="classify", output=tmp_path / "core", **options
    )
    assert len(set(expected)) > 1
    assert netlathe.predict(design, rows)["class"].tolist() == list(expected)
    check_vhdl(design)


def trained_integers(program, layer):
    """Whether the neurons that are built have the layer's integers, but for a power of two on each input."""
    (sums,) = (op for op in program.operations if op.name == f"{layer.name} sum")
    ours, theirs = np.array(sums.weights, dtype=float), find_grid(layer.weights)[0].T
    ours, theirs = ({tuple(row) for row in np.frexp(np.abs(each))[0]} for each in (ours, theirs))
    return ours <= theirs and len(ours) > len(theirs) / 2


@pytest.mark.parametrize("options", [{}, {"inputs": "coded", "scores": True}, {"pricing": "bits"}])
def test_parts_left_in_float_are_priced_around_the_trained_weights(options):
    model, rows = load_model(RECORDED / "qkeras_float_ends.keras"), seeded_rows(6, 23_000)
    program = quantise(model, rows[:3000], Options(**options)).program
    assert np.mean(answers(model, program, rows[3000:])[0] != model.classes(rows[3000:])) <= 0.005
    assert all(trained_integers(program, layer) for layer in model.layers if layer.name.startswith("q_dense"))


@pytest.mark.parametrize("inputs", ["raw", "coded"])
@pytest.mark.parametrize("kind", ["relu", "clip", "tanh", "gelu", "steps"])
@pytest.mark.parametrize("float_layer", [None, 0, 1])
def test_any_mixture_of_float_and_quantised_meets_the_tolerance(kind, float_layer, inputs):
    random, rows = np.random.default_rng(3), seeded_rows(4, 22_000) * 0.77
    weights = [random.integers(-7, 8, shape) * 0.11 for shape in ((4, 6), (6, 2))]
    if float_layer is not None:
        weights[float_layer] += random.normal(0, 0.1, weights[float_layer].shape)
    limits = {"low": -3, "high": 4} if kind in ("clip", "steps") else {}
    hidden = Dense("a", weights[0], random.normal(size=6), Activation(kind, **limits))
    ending = Activation("sigmoid" if kind == "tanh" else "linear")
    model = network([hidden, Dense("b", weights[1], random.normal(size=2), ending)])
    program, expected = (
        quantise(model, rows[:2000], Options(inputs=inputs)).program,
        model.scores(rows[2000:]),
    )
    errors = (answers(model, program, rows[2000:])[1] - expected) / np.ptp(expected, axis=0)
    assert np.sqrt(np.mean(errors**2, axis=0)).max() <= 0.005
    assert all(trained_integers(program, layer) for n, layer in enumerate(model.layers) if n != float_layer)


def test_input_scale_is_kept_out_of_the_grid():
    layer = Dense("a", np.array([[3.0, 1], [-5, 2], [7, -3]]), np.zeros(2))
    scaled = with_input_scaling(network([layer]), [0.31, 1.7, np.pi], 1)
    np.testing.assert_allclose(
        scaled.scores(EVERY_ROW), layer.sums((EVERY_ROW - 1) * [0.31, 1.7, np.pi]), atol=1e-12
    )
    assert trained_integers(quantise(scaled, EVERY_ROW, Options()).program, layer)


def test_what_cannot_be_kept_is_refused():
    model, rows = load_model(RECORDED / "qkeras_fixed.h5"), seeded_rows(6)
    with pytest.raises(InputError, match='"q_dense" was trained with 4 bits'):
        quantise(model, rows, Options(weight_bits=3))
    with pytest.raises(InputError, match='"q_activation" was trained with 6 bits'):
        quantise(model, rows, Options(activation_bits=5))
    with pytest.raises(CheckError, match="A tolerance of 0 cannot be met"):
        quantise(load_model(RECORDED / "qkeras_float_ends.keras"), rows, Options(tolerance=0))
    proto = onnx.load(RECORDED / "qonnx_round.onnx")
    next(each for each in proto.graph.node[0].attribute if each.name == "rounding_mode").s = b"STOCHASTIC"
    with pytest.raises(InputError, match="the rounding mode STOCHASTIC is not supported"):
        load_model(proto)


def test_brevitas_sample_keeps_its_classes(shared):
    model, expected = load_model(shared / "samples/qonnx/TFC_2W2A.onnx"), recorded("TFC_2W2A")
    rows, _ = enlarged_digits(shared / "samples/tables/digits.csv")
    np.testing.assert_allclose(model.scores(rows), expected, atol=1e-5)
    model = network(model.layers, classify=True)
    assert (model.classes(rows) == expected.argmax(axis=1)).all()
    assert (answers(model, lowered(model, rows[:1000]), rows)[0] == expected.argmax(axis=1)).all()
