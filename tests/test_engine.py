"""The single engine: one array that runs a streamed program's layers in turn."""

import os
import random

import numpy as np
import pytest
from engines import LayeredProgram, engine_of, random_shape
from msgspec import structs
from programs import Layers, build, codes_for

from netlathe.flow.synthesis import run_yosys
from netlathe.flow.verilog import convert
from netlathe.gen.budget import Budget
from netlathe.gen.choose_streamed import choose_streamed
from netlathe.gen.devices import DEVICES
from netlathe.gen.engine.layout import allocate
from netlathe.gen.engine.plan import EnginePlan, obstacle
from netlathe.gen.engine.sharing import share
from netlathe.gen.quantise.draft import integers
from netlathe.gen.schedule import Schedule
from netlathe.reference import operations as ops
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.ports import Span
from netlathe.sim.check import check_verilog, check_vhdl

FIRST = int(os.environ.get("NETLATHE_SEED", "0"))
COUNT = int(os.environ.get("NETLATHE_COUNT", "11"))
IN_VERILOG_EVERY = 8


class Int8Layers(Layers):
    """With the widths and the rescaling of an int8 model."""

    def weights(self, rows, columns):
        return np.random.default_rng(self.count).integers(-127, 128, (rows, columns))

    def rescaled(self, sums):
        gains = np.random.default_rng(self.count).integers(200, 500, len(sums))
        scaled = self.draft.affine("scaled", sums, np.diag(gains), gains // 2)
        return self.draft.requantise("codes", scaled, 15 + self.count % 2, [Span(-128, 127)] * len(sums))

    def conv(self, x, outputs, extent, padded=True):
        taps = self.window(x, extent, padded=padded)
        return self.rescaled(self.draft.affine("sums", taps, self.weights(outputs, len(taps)), [9] * outputs))

    def depthwise(self, x):
        taps = self.window(x, 3, padded=True)
        weights = integers(self.weights(len(x), len(taps) // len(x)))
        return self.rescaled(
            self.add(ops.BlockAffine, taps, weights=weights, bias=(5,) * len(x), groups=len(x))
        )

    def classify(self, x):
        mean = self.draft.requantise(
            "mean", self.pool(x, "add", np.array(self.size)), 4, [Span(-128, 127)] * len(x)
        )
        return self.program(self.add(ops.ArgBest, self.dense(mean, 5)))


def residual_network(blocks=2, channels=4):
    net = Int8Layers((4, 4), 2)
    x = net.conv(net.input, channels, 3)
    for _ in range(blocks):
        inner = net.conv(net.conv(x, channels, 3), channels, 3)
        total = net.add(ops.Elementwise, x, inner, kind="add")
        x = net.draft.requantise("joined", total, 1, [Span(-128, 127)] * channels)
    return net.classify(x)


def separable_network(size=(12, 5), channels=32):
    net = Int8Layers(size, 1)
    x = net.conv(net.input, channels, 3)
    for _ in range(2):
        x = net.conv(net.depthwise(x), channels, 1)
    return net.classify(x)


def core_of(program, schedule, device="xc7"):
    return schedule(program, DEVICES[device], DEVICES[device].folded_mhz)


def chosen(program, device="xc7", dsp=None, bram=None, lut=None, **wanted):
    return choose_streamed(program, Schedule(**wanted), Budget(DEVICES[device], lut, dsp, bram), None)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_single_engine_equals_the_reference(seed, tmp_path):
    rng, program = random.Random(seed), LayeredProgram(seed).program()
    schedule = engine_of(*random_shape(rng), rng.choice([None, None, 8, 24]), rng.random() < 0.5)
    device = rng.choice(["xc7", "ecp5", "ice40", "ice40-hx8k"])
    folder = build(program, tmp_path, device, rng.choice([30, 150]), schedule)

    codes = codes_for(program, rng, 4)
    check_vhdl(folder, codes, seed)
    if seed % IN_VERILOG_EVERY == 3:
        check_verilog(folder, convert(folder), codes[:2], seed)


@pytest.mark.parametrize("shape", [(6, 1, 2), (4, 2, 1), (3, 3, 3)])
def test_depthwise_layers_on_any_shape_of_array(shape, tmp_path):
    program = separable_network((3, 3), 7)
    check_vhdl(
        build(program, tmp_path, "xc7", 150, engine_of(*shape)), codes_for(program, random.Random(0), 3)
    )


def test_two_int8_products_share_a_dsp_block_and_yosys_agrees(tmp_path):
    schedule = engine_of(4, 2, spare_dsps=False)
    folder = build(residual_network(1), tmp_path / "core", "xc7", 150, schedule)
    estimate, found = folder.design.estimate, run_yosys(convert(folder), "dut", DEVICES["xc7"], tmp_path)
    assert (folder.design.multipliers, estimate.dsp) == (8, 4)
    assert (found.dsp, found.bram) == (estimate.dsp, estimate.bram)
    assert estimate.lut == pytest.approx(found.lut, rel=0.15)
    assert core_of(residual_network(1), schedule, "ecp5").estimate.dsp == 8


@pytest.mark.parametrize("blocks", [1, 4])
def test_a_deeper_network_takes_no_more_ram_and_no_more_units(blocks):
    plan = EnginePlan.of(residual_network(blocks))
    # Each residual sum is part of the pass before it.
    assert len(plan.passes) == 2 * blocks + 3
    assert allocate(plan, 4)[1] == {True: 16, False: 3 * 16}
    assert len(share(plan)[0]) == 4


def test_sums_are_requantised_before_they_are_stored_for_a_max_pool():
    net = Layers((6, 6), 1)
    pooled = net.pool(net.dense(net.window(net.input, 3), 4), "max", 2)
    program = net.program(net.draft.requantise("codes", pooled, 3, [Span(0, 15)] * 4))
    assert {each.bits for each in EnginePlan.of(program).maps.values()} == {4}


def test_the_next_sample_loads_while_the_later_layers_run():
    net = Layers((200,), 1)
    program = net.program(net.dense(net.flatten(net.conv(net.conv(net.input, 2, 3), 2, 3)), 2))
    core = core_of(program, engine_of(2))
    work = 198 * 3 + 196 * 6 + 196 * 2
    assert work < core.interval_cycles < work + 100


def test_a_long_last_layer_leaves_the_clock_alone():
    net = Layers((40, 40), 2)
    core = core_of(
        net.program(net.add(ops.ArgBest, net.dense(net.flatten(net.input), 9))), engine_of(2), "ice40"
    )
    assert core.estimate.clock_mhz >= 30


def test_a_separable_network_keeps_the_multipliers_of_a_small_part_busy():
    core = chosen(separable_network(), "ecp5-25k", arch="folded")
    products = 12 * 5 * 32 * (9 + 2 * (9 + 32))
    assert core.multipliers >= 16
    assert products >= 0.75 * core.multipliers * core.interval_cycles


def test_each_limit_sizes_the_array():
    program = residual_network(1, 8)
    free = chosen(program, "ecp5-25k", arch="folded")
    assert chosen(program, "ecp5-25k", multipliers=4).multipliers == 4 < free.multipliers
    assert 0 < chosen(program, "ecp5-25k", dsp=3, arch="folded").estimate.dsp <= 3
    bare = chosen(program, "ecp5-25k", dsp=0, bram=0, arch="folded").estimate
    assert (bare.dsp, bare.bram) == (0, 0)
    slower = chosen(program, "ecp5-25k", interval=3 * free.interval_cycles, arch="folded")
    assert free.interval_cycles < slower.interval_cycles <= 3 * free.interval_cycles
    assert slower.price < free.price


def test_the_engine_is_taken_where_a_stage_a_layer_is_too_large():
    core = chosen(separable_network(), "ice40-up5k")
    assert core.arch == "folded"
    assert not Budget(DEVICES["ice40-up5k"]).excess(core.estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multipliers": 16}, r"needs \d+ DSP blocks, and ice40-up5k has 8\.\nUse --multipliers \d"),
        ({"arch": "folded", "interval": 100}, r"takes a sample every [\d,]+ clocks\.\nUse --interval \d+"),
        ({"arch": "folded", "bram": 1}, r"block RAMs, and --max-brams is 1\.\nUse --max-brams \d+"),
    ],
)
def test_a_refusal_gives_the_fix(options, message):
    with pytest.raises(CheckError, match=message):
        chosen(separable_network(), "ice40-up5k", **options)


def test_what_one_array_cannot_run_is_named():
    net = Layers((8,), 3)
    program = net.program(net.conv(net.add(ops.ArgBest, net.input), 2, 3))
    assert 'the layer "layer 1" follows' in obstacle(program)
    with pytest.raises(InputError, match="--hop"):
        chosen(structs.replace(separable_network(), hop=2), multipliers=4)


def test_an_unknown_operation_is_an_error():
    class Mystery(ops.Select, frozen=True, kw_only=True):
        pass

    net = Layers((8,), 3)
    x = net.conv(net.input, 2, 3)
    with pytest.raises(TypeError, match="no hardware for Mystery"):
        EnginePlan.of(net.program(net.add(Mystery, x, x, x)))
