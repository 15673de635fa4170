"""What a core occupies once it is placed, its block RAM under Vivado, and narrow streams as a way to fit."""

import logging
import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from programs import build, draft_of, finish
from test_choosing import FIXED, SMALL, dense
from test_estimates import classifier

import netlathe
from netlathe.flow.place import place
from netlathe.gen.devices import DEVICES
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.memories import array_cost, memory_cost, memory_price, part_depths
from netlathe.gen.rtl.costs import logic_luts
from netlathe.sim.check import check_vhdl

XC7 = DEVICES["xc7"]


@pytest.mark.parametrize("device", ["ecp5-25k", "ice40-up5k"])
def test_placed_cells_agree_with_nextpnr(device, tmp_path):
    folder = build(classifier(3, 4), tmp_path, device, 30)
    estimate, placed = folder.design.estimate, place(folder)
    assert estimate.cells == pytest.approx(placed.lut - placed.wrapper_bits, rel=0.1)
    assert estimate.cells > 1.15 * estimate.lut


def test_a_limit_on_luts_counts_placed_cells(tmp_path):
    options = FIXED | {"output": tmp_path / "core", "device": "ecp5", "arch": "parallel"}
    estimate = netlathe.generate(SMALL, **options).design.estimate
    with pytest.raises(netlathe.CheckError, match=f"needs {estimate.cells:,} logic cells"):
        netlathe.generate(SMALL, max_luts=estimate.lut, **options)
    assert netlathe.generate(SMALL, max_luts=estimate.cells, **options).design.estimate == estimate


def test_the_example_of_ug906():
    memory = 40 * 1024, 36, True, XC7
    assert (array_cost(*memory).bram, memory_cost(*memory).bram) == (2 * 72, 2 * 40)
    assert part_depths(*memory) == [32 * 1024, 8 * 1024]


@given(st.integers(2, 200_000), st.integers(1, 36), st.booleans())
@example(81_921, 1, True)
def test_parts_cover_the_memory_and_save_blocks(depth, bits, writable):
    depths, cost = part_depths(depth, bits, writable, XC7), memory_cost(depth, bits, writable, XC7)
    assert depth <= sum(depths) <= depth + 1
    assert depths == sorted(depths, reverse=True) and all(each.bit_count() == 1 for each in depths[:-1])
    assert cost.bram == sum(array_cost(each, bits, writable, XC7).bram for each in depths)
    assert cost.bram <= array_cost(depth, bits, writable, XC7).bram
    assert part_depths(depth, bits, writable, DEVICES["ecp5"]) == [depth]


@pytest.mark.parametrize("mhz", [50, 150])
def test_a_split_rom_gives_the_same_answers(mhz, tmp_path):
    rng, draft = np.random.default_rng(0), draft_of(*[(0, 15)] * 65)
    program = finish(draft, draft.affine("y", draft.input, rng.integers(-30000, 30000, (40, 65)), [0] * 40))
    folder = build(program, tmp_path, "xc7", mhz, schedule_folded)
    assert "_chosen" in (tmp_path / "rtl/dut.vhd").read_text()
    check_vhdl(folder, rng.integers(0, 16, (3, 65)))


@pytest.mark.parametrize("device", ["xc7", "ecp5", "ice40"])
@pytest.mark.parametrize("depth", [100, 200, 400])
def test_a_rom_in_logic_is_priced_as_it_is_estimated(depth, device):
    netlist, words = Netlist(DEVICES[device]), np.random.default_rng(0).integers(4, size=depth).tolist()
    rom = netlist.rom(netlist.source("address", depth - 1), words)
    luts = logic_luts([rom.node], netlist.device)
    assert memory_price(depth, 2, False, netlist.device) == pytest.approx(luts, rel=0.25)


def test_shallow_weights_take_a_block_ram_unless_it_is_denied(tmp_path):
    model, options = dense([16, 32, 8]), FIXED | {"multipliers": 1, "device": "xc7"}
    free = netlathe.generate(model, output=tmp_path / "free", **options)
    denied = netlathe.generate(model, output=tmp_path / "denied", max_brams=0, **options)
    assert (free.design.estimate.bram, denied.design.estimate.bram) == (1, 0)
    assert free.design.estimate.lut < denied.design.estimate.lut / 2
    netlathe.verify(free, vectors=3)


def test_a_split_ram_can_be_reloaded(tmp_path):
    options = {"weight_bits": 16, "activation_bits": 6, "multipliers": 1, "reloadable": True}
    folder = netlathe.generate(dense([64, 40]), output=tmp_path, name="dut", **options)
    assert "_chosen" in (tmp_path / "rtl/dut.vhd").read_text()
    netlathe.verify(folder, vectors=3)


@pytest.mark.parametrize("more", [{"multipliers": 16}, {"arch": "parallel"}])
def test_a_narrow_stream_is_offered_where_it_makes_the_core_fit(more, tmp_path):
    model = dense([160, 2, 160], classify=False)
    options = FIXED | {"output": tmp_path / "core", "device": "ice40-up5k"}
    with pytest.raises(netlathe.CheckError) as refusal:
        netlathe.generate(model, **options | more)
    advice = re.search(r"^Use ((?:--\S+ \w+ ?)+)", str(refusal.value), re.MULTILINE)[1].split()
    fix = {
        name[2:].replace("-", "_"): int(value) if value.isdigit() else value
        for name, value in zip(advice[::2], advice[1::2], strict=True)
    }
    assert netlathe.generate(model, **options | more | fix).design.stream_bits == 32


def test_a_narrow_stream_is_mentioned_where_it_saves_most_flip_flops(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "netlathe"):
        netlathe.generate(dense([160, 2, 160], classify=False), output=tmp_path, multipliers=2, **FIXED)
    assert "With --stream-bits 32, the core would take" in caplog.text
