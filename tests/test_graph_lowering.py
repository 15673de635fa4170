"""Graphs with joins keep the tolerance on fresh rows, equal their VHDL under both schedules, and come out small."""

from itertools import product

import graphs
import numpy as np
import pytest
from graphs import Net, random_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import normal_rows
from programs import build

import netlathe
from netlathe.gen.families.graph import GraphLowering, lower_from
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.judge.fidelity import answers, input_codes
from netlathe.gen.judge.follows import with_follows
from netlathe.gen.judge.rows import calibration
from netlathe.gen.options import Options
from netlathe.gen.parallel import schedule_parallel
from netlathe.gen.quantise.draft import Draft
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference.models.activations import Activation
from netlathe.reference.ports import Field, Format
from netlathe.sim.check import check_vhdl

ROWS, FRESH = normal_rows(2000, 4), normal_rows(20_000, 4, seed=2)
EVERY_ROW = np.array(list(product(range(-8, 8), repeat=3)), dtype=float)
FOUR_BITS = {f"x{n}": Format(bits=4, signed=True) for n in range(3)}


def error_percent(model, program, rows=ROWS, fresh=FRESH):
    classes, scores = answers(model, program, fresh)
    errors = [np.mean(classes != model.classes(fresh))] if model.labels else []
    if scores.size:
        rms = np.sqrt(((scores - model.scores(fresh)) ** 2).mean(axis=0))
        errors += list(rms / np.maximum(np.ptp(model.scores(rows), axis=0), 1e-9))
    return 100 * max(errors)


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from(["digits", "bits"]))
def test_a_random_graph_keeps_the_tolerance_and_equals_both_schedules(tmp_path_factory, seed, pricing):
    model, folder = random_graph(seed), tmp_path_factory.mktemp("cores")
    program = quantise(model, ROWS, Options(tolerance=1, pricing=pricing)).program
    assert error_percent(model, program) <= 1
    for schedule in (schedule_parallel, schedule_folded):
        core = build(program, folder / schedule.__name__, "xc7", 100, schedule)
        check_vhdl(core, input_codes(model, program, FRESH[:20] * 2))


@pytest.mark.parametrize("shape", graphs.SHAPES)
def test_the_usual_shapes_keep_the_default_tolerance(shape):
    model = shape(Net(4))
    assert error_percent(model, quantise(model, ROWS, Options()).program) <= 0.5


def test_a_score_may_stand_beside_its_flag():
    net = Net(4)
    error = graphs.own_error(net)
    model = net.model(error, labels=("ok", "fault"), decides=net.threshold(error, 2.5))
    program = quantise(model, ROWS, Options(scores=True)).program
    assert list(program.output.names) == ["class", "y0"]
    assert error_percent(model, program) <= 0.5


def test_each_integer_value_knows_the_float_value_that_it_stands_for():
    model = graphs.gated(Net(4))
    lowering = GraphLowering(model, calibration(ROWS, Options(), model), Options())
    walk = lowering.walk(1e-3)
    for name in ("input", "layer1", "sigmoid", "multiply"):
        value, exact = walk.codes(name), lowering.study.values[name]
        assert value.node == name
        assert np.median(np.abs(value.real - exact)) < 0.02 * exact.std()


@pytest.mark.parametrize("kind", ["add", "subtract", "multiply", "minimum", "maximum"])
def test_joins_of_short_numbers_are_exact_at_tolerance_0(kind):
    net = Net(3)
    a = net.activate(
        net.linear(net.input, [[1, -0.5], [3, 2], [0, 0.25]], [0.5, -3]), Activation("leaky_relu", 0.25)
    )
    b = net.activate(net.linear(net.input, [[2], [-1], [1]], 0.125), Activation("abs"))
    joined = net.join(kind, a, b)
    total = net.reduce("mean", net.activate(joined, Activation("square")))
    model = net.model(joined, total, net.reduce("max", a), net.threshold(b, 1.125, inclusive=True))
    program = quantise(model, EVERY_ROW, Options(tolerance=0, input_formats=FOUR_BITS)).program
    assert (answers(model, program, EVERY_ROW)[1] == model.scores(EVERY_ROW)).all()


def test_what_must_be_rounded_is_refused_at_tolerance_0():
    net = Net(3)
    with pytest.raises(netlathe.CheckError, match="tolerance of 0 cannot be met: the numbers in"):
        quantise(net.model(net.reduce("mean", net.input)), EVERY_ROW, Options(tolerance=0))


def test_a_quantised_residual_block_is_bit_exact_at_any_tolerance():
    net, steps = Net(3), Activation("steps", low=-8.0, high=7.0)
    x = net.scale(net.activate(net.input, steps), 0.75)
    inner = net.activate(net.linear(x, net.rng.integers(-3, 4, (3, 3)) * 0.31, 0.2), steps)
    summed = net.activate(net.scale(net.join("add", x, net.scale(inner, 0.5)), 0.9), steps)
    model = net.model(net.linear(summed, [[1], [-2], [3]]))
    program = quantise(model, EVERY_ROW, Options(tolerance=5)).program
    assert (answers(model, program, EVERY_ROW)[1] == model.scores(EVERY_ROW)).all()


def test_a_quantiser_that_drops_bits_costs_one_requantisation():
    net, bits = Net(3), np.array([2.0, 3.0])
    sums = net.linear(net.input, [[0.25, -0.125], [0.0625, 0.5], [0, 0.125]], [0.25, 0.5])
    unit = net.scale(net.activate(sums, Activation("clip", low=0.0, high=0.999)), np.exp2(bits))
    model = net.model(net.activate(unit, Activation("steps", low=0.0, high=7.0, rounding="floor")))
    draft = Draft([Field.of(*each) for each in FOUR_BITS.items()], EVERY_ROW)
    program = draft.finish(lower_from(draft, draft.input, model, Options(), np.ones(2)), True)
    product, narrowing = program.operations[:2]
    assert (product.weights, product.bias) == (((4, 1, 0), (-1, 4, 1)), (4, 4))
    assert (narrowing.shifts, narrowing.limits) == ((2, 0), ((0, 3), (0, 7)))
    assert (answers(model, program, EVERY_ROW)[1] == model.scores(EVERY_ROW)).all()


def operations(model, **options):
    program = quantise(model, ROWS, Options(**options)).program
    return program, program.operations


def test_a_residual_sum_needs_no_constant_products():
    _, steps = operations(graphs.residual(Net(4)))
    gains = [
        abs(w)
        for op in steps
        if op.layer == "add" and isinstance(op, ops.Affine)
        for row in op.weights
        for w in row
    ]
    assert any(op.layer == "add" for op in steps)
    assert all(gain.bit_count() <= 1 for gain in gains)


def test_layer_normalisation_multiplies_after_a_narrower_layer():
    program, steps = operations(graphs.normalised(Net(4)))
    (product,) = (op for op in steps if isinstance(op, ops.Elementwise) and op.kind == "multiply")
    assert len(program.spans[product.name]) == 3
    assert not any(isinstance(op, ops.Elementwise) and op.kind == "subtract" for op in steps)


def test_inputs_are_rounded_so_that_zero_stays_zero_and_the_core_follows_no_further_than_it_reads():
    model = graphs.prelu(Net(4))
    program = with_follows(quantise(model, ROWS, Options()).program, model, ROWS, Options())
    (narrowing,) = (op for op in program.operations if op.name == "x")
    dropping = np.array(narrowing.shifts) > 1
    assert dropping.any() and not program.run(np.outer([-1, 0, 1], dropping), "x").any()
    ends = program.input.encode(np.array([field.follows for field in program.input.fields]).T)
    unsaturated = program.run(ends, narrowing.sources[0]) >> np.array(narrowing.shifts)
    assert np.abs(program.run(ends, "x") - unsaturated).max() <= 1


def test_a_residual_network_reloads(tmp_path):
    first, second = (graphs.residual(Net(4, seed)) for seed in (0, 1))
    core = netlathe.generate(first, data=ROWS, output=tmp_path / "core", reloadable=True, multipliers=2)
    loaded = netlathe.image(core, second, data=ROWS, output=tmp_path / "new")
    assert error_percent(second, loaded.program) <= 0.5
    check_vhdl(loaded, loaded.vectors[:10])
    with pytest.raises(netlathe.InputError, match=r"the core was built for .* join"):
        netlathe.image(core, graphs.prelu(Net(4)), data=ROWS, output=tmp_path / "other")
