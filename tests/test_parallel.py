"""The parallel schedule's VHDL against the reference, and what it spends."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import build, draft_of, finish

from netlathe.flow.synthesis import synthesise
from netlathe.flow.verilog import checked_verilog, convert
from netlathe.gen.devices import DEVICES
from netlathe.gen.digits import digit_counts, signed_digits
from netlathe.gen.floors import floors_of
from netlathe.gen.narrowings import narrowings_of
from netlathe.gen.netlist import sampling
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.subexpressions import Block, share_subexpressions
from netlathe.gen.parallel import schedule_parallel
from netlathe.reference import operations as ops
from netlathe.reference.curves import Curve
from netlathe.reference.ports import Span
from netlathe.sim.check import check_verilog, check_vhdl


def matrix_program(weights, span=(-128, 127)):
    draft = draft_of(*[span] * len(weights[0]))
    return finish(draft, draft.affine("product", draft.input, weights, [0] * len(weights)))


def luts(weights, span=(0, 255)):
    return schedule_parallel(matrix_program(weights, span), DEVICES["xc7"], 150).estimate.layers[1].lut


@settings(max_examples=20)
@given(data=st.data(), inputs=st.integers(1, 9), outputs=st.integers(1, 6), bits=st.integers(1, 12))
def test_any_matrix_is_bit_exact(data, inputs, outputs, bits, tmp_path_factory):
    row = st.lists(st.integers(-(1 << bits), 1 << bits), min_size=inputs, max_size=inputs)
    weights = data.draw(st.lists(row, min_size=outputs, max_size=outputs))
    span = data.draw(st.sampled_from([(0, 1), (0, 15), (-4, 3), (-128, 127)]))
    assert check_vhdl(build(matrix_program(weights, span), tmp_path_factory.mktemp("core"))).total


def narrow_neurons(spans, weights, shift, limits):
    draft = draft_of(*spans)
    sums = draft.affine("sum", draft.input, weights, np.arange(len(weights)) - 1)
    return finish(draft, draft.requantise("clipped", sums, shift, [limits] * len(weights)))


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), device=st.sampled_from(["xc7", "ice40"]))
def test_neurons_that_read_few_bits_are_exact_for_every_input(seed, device, tmp_path_factory):
    rng = random.Random(seed)
    spans = [rng.choice([(0, 1), (-1, 0), (0, 3), (-2, 1)]) for _ in range(rng.randint(2, 4))]
    weights = [[rng.randint(-40, 40) for _ in spans] for _ in range(3)]
    program = narrow_neurons(spans, weights, rng.randint(0, 3), Span(rng.randint(-3, 0), rng.randint(1, 7)))
    codes = np.array(list(itertools.product(*(range(low, high + 1) for low, high in spans))))
    assert check_vhdl(build(program, tmp_path_factory.mktemp("core"), device), codes).total == len(codes)


def test_kernels_on_six_binary_pixels_take_a_lut_for_each_bit_of_their_results():
    kernels = [[23, -11, 45, 7, -29, 13], [23, -11, -19, 7, 37, 13]]
    program = narrow_neurons([(0, 1)] * 6, kernels, 3, Span(0, 7))
    assert schedule_parallel(program, DEVICES["xc7"], 150).estimate.layers[1].lut == 6


@pytest.mark.parametrize("bits", [20, 40])
def test_sums_wider_than_32_and_64_bits(bits, tmp_path):
    rng = random.Random(bits)
    weights = [[rng.randint(-(1 << bits), 1 << bits) for _ in range(3)] for _ in range(2)]
    program = matrix_program(weights, (-(1 << bits), 0))
    assert program.output.fields[0].bits > 2 * bits - 2
    codes = np.array([[-(1 << bits), 5, 77]], dtype=object)
    assert program.run(codes).tolist() == (codes @ np.array(weights, dtype=object).T).tolist()
    folder = build(program, tmp_path)
    check_vhdl(folder)
    assert "module dut" in checked_verilog(folder)


def test_the_lowest_index_wins_every_tie(tmp_path):
    draft = draft_of(*[(-2, 1)] * 5)
    best = [draft.add(ops.ArgBest, kind, draft.input, kind=kind) for kind in ("max", "min")]
    program, codes = finish(draft, *best), np.array(list(itertools.product(range(-2, 2), repeat=5)))
    assert program.run(codes).tolist() == [
        [row.index(max(row)), row.index(min(row))] for row in codes.tolist()
    ]
    check_vhdl(build(program, tmp_path), codes)


@given(st.integers(-(1 << 70), 1 << 70))
def test_signed_digits_sum_to_the_value_and_are_fewest(value):
    digits = signed_digits(value)
    assert sum((-1 if negative else 1) << shift for shift, negative in digits) == value
    # The non-adjacent form, which is minimal, has a digit wherever n and 3n differ.
    assert len(digits) == (abs(value) ^ 3 * abs(value)).bit_count()
    assert abs(value) >> 62 or digit_counts(np.array([value])) == [len(digits)]


@given(st.integers(0, 10**6), st.integers(1, 100), st.integers(1, 100), st.integers(2, 40))
def test_the_reference_multiplies_numbers_of_any_width_exactly(seed, weight_bits, input_bits, inputs):
    draw = random.Random(seed)

    def numbers(bits, *shape):
        some = [
            draw.choice([-1 << bits, draw.randrange(-1 << bits, 1 << bits)]) for _ in range(np.prod(shape))
        ]
        return np.array(some, dtype=object).reshape(shape)

    weights, x = numbers(weight_bits, 3, inputs), numbers(input_bits, inputs, 5)
    op = ops.Affine(name="y", layer="", sources=("x",), weights=tuple(map(tuple, weights)), bias=(0, 0, 0))
    kernel = op.bind([(Span(-1 << input_bits, 1 << input_bits),) * inputs])
    assert kernel(x).tolist() == (weights @ x).tolist()


def test_outputs_share_their_common_subexpressions():
    assert luts([[1, 1, 1, 0, 0], [1, 1, 0, 1, 0], [2, 2, 0, 0, 1]]) <= 4 * 8 + 1


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 9), st.integers(1, 20), st.integers(1, 24))
def test_the_compiled_search_shares_the_same_adders(seed, outputs, inputs, weight_bits, input_bits):
    generator = np.random.default_rng(seed)
    weights = generator.integers(-(1 << weight_bits), 1 << weight_bits, (outputs, inputs)).tolist()
    netlist = Netlist(DEVICES["xc7"])
    wires = [netlist.source("x", high) for high in generator.integers(1, 1 << input_bits, inputs).tolist()]
    plain, compiled = (share_subexpressions(netlist, [Block(wires, weights)], how) for how in (False, True))
    assert plain == compiled


@pytest.mark.parametrize("family", ["xc7", "ecp5", "ice40"])
def test_a_sample_of_the_neurons_estimates_a_large_core(family, monkeypatch):
    generator, draft = np.random.default_rng(0), draft_of(*[(-128, 127)] * 24)
    draft.layer = "first"
    sums = draft.affine("sums", draft.input, generator.integers(-31, 32, (48, 24)), [0] * 48)
    hidden = draft.requantise("hidden", sums, 6, [Span(0, 127)] * 48)
    draft.layer = "second"
    program = finish(draft, draft.affine("y", hidden, generator.integers(-31, 32, (12, 48)), [0] * 12))
    whole = schedule_parallel(program, DEVICES[family], 100).estimate
    monkeypatch.setattr(sampling, "_MOST_MAPPED_WHOLE", 0)
    monkeypatch.setattr(sampling, "_SAMPLED", 300)
    sampled = schedule_parallel(program, DEVICES[family], 100).estimate
    assert sampled != whole
    for own, exact in zip(sampled.layers, whole.layers, strict=True):
        assert (own.lut, own.ff) == pytest.approx((exact.lut, exact.ff), rel=0.08)


def test_an_output_like_another_is_built_on_it():
    row = np.random.default_rng(0).integers(-127, 128, 24)
    other = -row
    other[3] += 1
    assert luts([row, other]) < 1.15 * luts([row])


def test_a_faster_clock_takes_more_stages_and_meets_it():
    program = matrix_program(np.random.default_rng(0).integers(-127, 128, (6, 16)))
    slow, fast = (schedule_parallel(program, DEVICES["ecp5"], mhz) for mhz in (50, 250))
    assert slow.latency_cycles < fast.latency_cycles
    assert slow.estimate.clock_mhz >= 50
    assert fast.estimate.clock_mhz >= 250


def test_yosys_keeps_the_adders_apart_and_agrees_with_the_estimate(tmp_path):
    weights = np.random.default_rng(0).integers(-31, 32, (6, 8))
    folder = build(matrix_program(weights), tmp_path)
    counted = synthesise(folder)
    assert counted.dsp == 0
    assert counted.lut == pytest.approx(folder.design.estimate.lut, rel=0.06)
    # Unshared, each signed digit would cost its input's eight bits.
    assert counted.lut < 8 * digit_counts(weights).sum()


@pytest.mark.parametrize(
    ("words", "bits", "zeros"), [(8, 8, 4), (64, 1, 40), (32, 3, 22), (64, 2, 50), (64, 2, 40)]
)
def test_a_table_that_is_zero_but_for_its_end_survives_conversion(words, bits, zeros, tmp_path):
    knots = (0,) * zeros + tuple((1 << bits) - 1 - n % 2 for n in range(words - zeros))
    draft = draft_of((0, words - 1))
    table = draft.add(ops.Table, "table", draft.input, curves=(Curve(first=0, knots=knots),), which=(0,))
    folder = build(finish(draft, table), tmp_path)
    assert check_verilog(folder, convert(folder), np.arange(words)[:, None]).total == words


def clamps(span, lows, added=0):
    draft = draft_of(*[span] * len(lows))
    moved = draft.affine("moved", draft.input, np.eye(len(lows)), [added] * len(lows))
    return finish(draft, draft.requantise("narrow", moved, 2, [Span(low, low + 15) for low in lows]))


@pytest.mark.parametrize(("span", "lows"), [((-128, 127), [-16, 0]), ((0, 255), [16, 32])])
def test_the_input_register_saturates_from_below_and_spares_the_clamp_its_luts(span, lows, tmp_path):
    folder = build(clamps(span, lows), tmp_path)
    assert folder.sources[-1].read_text().count("no lower than") == 2
    assert folder.design.estimate.layers[1].lut <= 4
    check_vhdl(folder)
    assert "module dut" in checked_verilog(folder)


@settings(max_examples=15)
@given(st.sampled_from([(-128, 127), (0, 255)]), st.integers(-5, 7), st.integers(-9, 9))
def test_a_floor_changes_no_result(span, eighths, added):
    program = clamps(span, [8 * eighths], added)
    codes = np.arange(span[0], span[1] + 1)[:, None]
    for floor in floors_of(program, narrowings_of(program), DEVICES["xc7"]).values():
        assert (program.run(np.maximum(codes, floor.code)) == program.run(codes)).all()


def test_a_field_that_is_also_read_whole_has_no_floor():
    draft = draft_of((-128, 127))
    program = finish(draft, draft.requantise("narrow", draft.input, 2, [Span(0, 15)]), draft.input)
    assert not floors_of(program, narrowings_of(program), DEVICES["xc7"])
