"""The estimator and the delay model, against arithmetic, Yosys and nextpnr."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import build, draft_of, finish, random_program

import netlathe
from netlathe.flow.synthesis import synthesise
from netlathe.gen.devices import DEVICES
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.netlist.chains import Chains, fixed
from netlathe.gen.netlist.logic import Logic
from netlathe.gen.parallel import schedule_parallel
from netlathe.reference import operations as ops
from netlathe.reference.curves import Curve
from netlathe.reference.ports import Span
from netlathe.sim.check import check_vhdl

FAMILIES = ["xc7", "ecp5", "ice40"]


def value(bit, levels):
    nets, table = bit
    return table >> sum(levels[net] << place for place, net in enumerate(nets)) & 1


@given(
    st.lists(st.tuples(st.integers(0, 255), st.lists(st.integers(0, 99), min_size=3, max_size=3))),
    st.integers(0, 31),
)
def test_merged_gates_keep_their_function(gates, inputs):
    logic = Logic(6)
    bits = [logic.cell("wire") for _ in range(5)]
    levels = [inputs >> net & 1 for net in range(5)]
    for table, picks in gates:
        operands = [bits[pick % len(bits)] for pick in picks]
        bits.append(logic.gate(table, *operands))
        assert (
            value(bits[-1], levels) == table >> sum(value(b, levels) << n for n, b in enumerate(operands)) & 1
        )


@given(st.sampled_from(FAMILIES), st.integers(0, 15), st.lists(st.integers(0, 255), min_size=9, max_size=16))
def test_small_tables_and_comparators_are_one_lut_a_bit(family, limit, words):
    chains = Chains(DEVICES[family])
    address = [chains.cell("wire") for _ in range(4)]
    word, passes = chains.table(address, words), chains.at_least(address, fixed(limit, 4))
    for code, expected in enumerate(words):
        levels = [code >> net & 1 for net in range(4)]
        assert sum(value(bit, levels) << place for place, bit in enumerate(word)) == expected
        assert value(passes, levels) == (code >= limit)


@pytest.mark.parametrize("seed", range(12))
def test_any_program_has_an_estimate_that_adds_up(seed):
    for schedule in (schedule_parallel, schedule_folded):
        core = schedule(random_program(seed), DEVICES[FAMILIES[seed % 3]], 100)
        layers = core.estimate.layers
        assert sum(layer.cycles for layer in layers) == core.latency_cycles
        assert min(min(layer.lut, layer.ff) for layer in layers) >= 0


def classifier(hidden=5, classes=6):
    generator, draft = np.random.default_rng(0), draft_of(*[(0, 15)] * 6)
    draft.layer = "hidden"
    sums = draft.affine("sums", draft.input, generator.integers(-3, 4, (hidden, 6)), [3] * hidden)
    codes = draft.requantise("codes", sums, 2, [Span(0, 15)] * hidden)
    curve = Curve(first=0, knots=tuple(round(31 * np.tanh(code / 6)) for code in range(16)))
    words = draft.add(ops.Table, "words", codes, curves=(curve,), which=(0,) * hidden)
    draft.layer = "output"
    logits = draft.affine("logits", words, generator.integers(-3, 4, (classes, hidden)), [0] * classes)
    return finish(draft, draft.add(ops.ArgBest, "class", logits))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folded_core_agrees_with_yosys(family, tmp_path):
    folder = build(classifier(), tmp_path, family, 30, lambda *given: schedule_folded(*given, 2))
    counted, estimate = synthesise(folder), folder.design.estimate
    assert (estimate.dsp, estimate.bram) == (counted.dsp, counted.bram)
    assert estimate.lut == pytest.approx(counted.lut, rel=0.15, abs=30)


def test_a_large_table_is_counted_in_block_ram(tmp_path):
    draft, knots = draft_of((0, 255)), np.random.default_rng(0).integers(0, 256, 256)
    words = draft.add(
        ops.Table, "t", draft.input, curves=(Curve(first=0, knots=tuple(knots.tolist())),), which=(0,)
    )
    folder = build(finish(draft, draft.affine("y", words, [[3]], [0])), tmp_path, "ice40", 30)
    counted, estimate = synthesise(folder), folder.design.estimate
    assert estimate.bram == counted.bram == 1
    assert estimate.lut == pytest.approx(counted.lut, abs=10)


@pytest.mark.parametrize("lanes", [3, 4, 5, 10, 13, 27])
def test_the_first_best_wins_at_any_size(lanes, tmp_path):
    draft = draft_of(*[(-16, 15)] * lanes)
    program = finish(
        draft, *(draft.add(ops.ArgBest, kind, draft.input, kind=kind) for kind in ("max", "min"))
    )
    # So that every place wins, and ties are common.
    odds = np.array([1, lanes / 2, lanes / 2, 1]) / (lanes + 2)
    codes = np.random.default_rng(lanes).choice([-16, -1, 0, 15], (1000, lanes), p=odds)
    assert set(program.run(codes)[:, 0]) == set(range(lanes))
    for family in ("xc7", "ecp5"):
        check_vhdl(build(program, tmp_path / family, family), codes)


def test_a_shared_stages_registers_count_towards_the_layer_whose_entity_holds_them(tmp_path):
    folder = build(classifier(), tmp_path, mhz=10)
    _, first, *later = folder.design.estimate.layers
    assert first.lut and not first.ff and later[-1].ff


def test_layers_share_a_stage_where_that_saves_a_clock(tmp_path):
    folder = build(classifier(), tmp_path, mhz=10)
    assert [(layer.name, layer.cycles) for layer in folder.design.estimate.layers] == [
        ("ports", 1),
        ("hidden", 1),
        ("output", 0),
    ]
    assert all(layer.lut for layer in folder.design.estimate.layers)
    check_vhdl(folder)


def test_a_core_reaches_the_clock_that_it_was_pipelined_for(tmp_path):
    report = netlathe.report(build(classifier(3, 4), tmp_path, "ecp5-25k"), pnr=True)
    placed = report.placement
    assert 150 <= placed.clock_mhz < 1.3 * report.design.estimate.clock_mhz
    assert placed.latency_ns == pytest.approx(
        1000 * report.design.latency_cycles / placed.clock_mhz, abs=0.05
    )
    assert report.as_dict()["placement"]["lut"] == placed.cells["TRELLIS_COMB"].used
    assert f"{placed.clock_mhz:.1f}" in str(report) and "reaches its 150 MHz" in str(report)
