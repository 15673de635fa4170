"""Streamed cores, on programs made by hand: their answers, their rates, their buffers and their cost."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from programs import Layers, build, codes_for, streamed_at

from netlathe.flow.synthesis import synthesise
from netlathe.gen.budget import Budget
from netlathe.gen.devices import DEVICES
from netlathe.gen.netlist import arithmetic
from netlathe.gen.netlist.logic import table_of
from netlathe.gen.streamed import schedule, timing
from netlathe.gen.streamed.schedule import Streamings
from netlathe.gen.streamed.settling import settle
from netlathe.gen.streamed.ticks import ticks_of
from netlathe.reference import operations as ops
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.ports import Span
from netlathe.reference.streams import Recurrence, Window
from netlathe.sim.check import check_vhdl


def image_classifier(side=14):
    net = Layers((side, side), 1)
    x = net.pool(net.conv(net.input, 4, 3), "max", 2)
    x = net.pool(net.conv(x, 6, 3), "max", 2)
    return net.program(net.add(ops.ArgBest, net.dense(net.flatten(x), 4)))


def sensor_network(steps=40):
    net = Layers((steps,), 2)
    x = net.conv(net.pool(net.conv(net.input, 4, 5), "max", 2), 4, 3)
    return net.program(net.dense(net.pool(x, "add", net.size[0]), 2))


def residual_network():
    net = Layers((6, 8), 2)
    inner = net.conv(net.conv(net.input, 2, 3, padded=True), 2, 3, padded=True)
    return net.program(net.add(ops.Elementwise, net.input, inner, kind="add"))


def checked(program, path, schedule, device="xc7", count=10):
    folder = build(program, path, device, 150, schedule)
    check_vhdl(folder, codes_for(program, random.Random(0), count))
    return folder.design


def test_a_kernel_on_a_binary_image_is_made_of_tables_in_which_a_wrong_bit_is_caught(tmp_path, monkeypatch):
    net = Layers((5, 5), 1)
    pixels = net.draft.requantise("binary", net.input, 3, [Span(-1, 0)])
    sums = net.draft.affine("sums", net.window(pixels, 2), [[23, -11, 45, 7], [-29, 13, 9, -38]], [30, 20])
    program = net.program(net.draft.requantise("codes", sums, 3, [Span(0, 3)] * 2))
    checked(program, tmp_path / "right", streamed_at())
    monkeypatch.setattr(arithmetic, "table_of", lambda *given: table_of(*given) ^ 1 << 5)
    with pytest.raises(CheckError):
        checked(program, tmp_path / "wrong", streamed_at())


def test_a_limit_that_only_the_ports_would_pass_gets_a_smaller_core():
    def cells(luts):
        budget = Budget(DEVICES["ecp5-25k"], lut=luts)
        return Streamings(image_classifier(), budget, 30).within(4000).estimate.cells

    assert cells((cheapest := cells(5000)) - 1) < cheapest


def plan_of(program, slowness=1, **limits):
    planner = Streamings(program, Budget(DEVICES["xc7"], **limits), 150).planner
    return settle(planner, planner.within(planner.least_interval() * slowness)).plan


@given(st.data())
@settings(max_examples=40)
def test_a_window_reads_what_its_definition_says(data):
    def pair(values):
        return tuple(data.draw(values) for _ in range(2))

    size, extent, stride, dilation = (pair(st.integers(*ends)) for ends in [(5, 7), (1, 2), (1, 3), (1, 2)])
    padding = tuple(pair(st.integers(-1, 2)) for _ in range(2))
    shape = {"size": size, "extent": extent, "stride": stride, "dilation": dilation, "padding": padding}
    window = Window(name="w", layer="", sources=("x",), fill=(-1, -2), **shape)
    maps = np.arange(2 * 3 * size[0] * size[1]).reshape(2, 3, *size)
    found = window.bind([(Span(0, 999),) * 2])(maps.reshape(2, -1)).reshape(2, *extent, 3, *window.positions)
    for channel, a, b, sample, i, j in np.ndindex(found.shape):
        row, column = (
            p * stride[n] + t * dilation[n] - padding[n][0] for n, (p, t) in enumerate([(i, a), (j, b)])
        )
        inside = 0 <= row < size[0] and 0 <= column < size[1]
        assert found[channel, a, b, sample, i, j] == (
            maps[channel, sample, row, column] if inside else -1 - channel
        )


@pytest.mark.parametrize(
    ("restart", "expected"), [(3, [[8, 15, 22], [-6, -13, -20]]), (None, [[8, 15, 22], [8, 1, -6]])]
)
def test_state_saturates_and_restarts_only_if_told(restart, expected, tmp_path):
    net = Layers((3,), 1)
    total = ops.Elementwise(name="total", layer="", sources=("input", "state"), kind="add")
    loop = {
        "state": "state",
        "update": "total",
        "result": "total",
        "initial": (1,),
        "limits": (Span(-15, 15),),
    }
    program = net.program(net.add(Recurrence, net.input, body=(total,), restart=restart, **loop))
    assert program.run(np.array([[7] * 3, [-7] * 3])).tolist() == expected
    checked(program, tmp_path, streamed_at())


def test_an_unpadded_network_takes_a_step_on_every_clock(tmp_path):
    design = checked(image_classifier(), tmp_path, streamed_at())
    assert design.interval_cycles == design.input.steps == 196


def test_a_padded_network_rests_only_to_finish_its_last_row(tmp_path):
    assert checked(residual_network(), tmp_path, streamed_at()).interval_cycles == 6 * 8 + 8 + 1


@pytest.mark.parametrize(
    ("method", "slowness"), [("unrolled", 1), ("digit-serial", 2), ("folded", 16), ("running", 3)]
)
def test_each_method_gives_the_same_answers(method, slowness, tmp_path):
    checked(image_classifier(10), tmp_path, streamed_at(slowness, None, method), count=4)
    described = {"digit-serial": "digits", "running": "accumulated"}.get(method, method)
    assert any(described in path.read_text().splitlines()[0] for path in (tmp_path / "rtl").glob("dut_s*"))


def test_a_slower_stream_takes_less_logic():
    net = Layers((20,), 8)
    program = net.program(net.conv(net.input, 8, 5))
    fast, slower, slowest = (plan_of(program, slowness, dsp=0, bram=0).cost for slowness in (1, 4, 400))
    assert slower.lut < 0.6 * fast.lut and slowest.lut < 0.6 * slower.lut
    assert (slowest.dsp, slowest.bram) == (0, 0)


def test_a_skip_path_is_no_deeper_than_it_must_be(tmp_path, monkeypatch):
    def one_less(planner, plan):
        settled = settle(planner, plan)
        *others, join = settled.plan.stages
        depths = [depth - (depth > 3) for depth in join.depths]
        assert depths != list(join.depths)
        return settled._replace(plan=replace(settled.plan, stages=[*others, replace(join, depths=depths)]))

    # A RAM is otherwise rounded up where that is free.
    monkeypatch.setattr("netlathe.gen.streamed.buffers._rounded_up", lambda places: places)
    checked(residual_network(), tmp_path / "exact", streamed_at())
    monkeypatch.setattr(schedule, "settle", one_less)
    with pytest.raises(CheckError):
        checked(residual_network(), tmp_path / "short", streamed_at())


@pytest.mark.parametrize("most_times", [1 << 22, 1], ids=["every case", "bounded together"])
def test_no_pauses_fill_a_queue_past_its_depth(most_times, monkeypatch):
    monkeypatch.setattr(timing, "_MOST_TIMES", most_times)
    net = Layers((9, 12), 1)
    inner = net.conv(net.conv(net.input, 4, 3, padded=True), 1, 3, padded=True)
    planner = Streamings(
        net.program(net.add(ops.Elementwise, net.input, inner, kind="add")), Budget(DEVICES["xc7"]), 150
    ).planner
    plan, rng = settle(planner, planner.within(500)).plan, np.random.default_rng(0)
    steady = plan.pacing.times(5)
    pauses = rng.geometric(0.02, (200, steady.size)) * (rng.random((200, steady.size)) < 0.02)
    for source in steady + pauses.cumsum(axis=1):
        times = {None: source[None]}
        for placed in plan.stages:
            stage = placed.built.stage
            times[stage], depths = timing.run(
                placed.timing, [times[f] for f in planner.chain.feeders(stage)], 1
            )
            assert all(depth <= most for depth, most in zip(depths, placed.depths, strict=True))


@pytest.mark.parametrize("hop", [1, 3, 8, 40])
def test_a_hop_answers_each_window_and_computes_nothing_twice(hop, tmp_path):
    program = structs.replace(sensor_network(), hop=hop)
    assert checked(program, tmp_path, streamed_at(), count=30).interval_cycles == hop
    first = plan_of(program).stages[0].built.stage
    assert first.steps == hop and ticks_of(first.head).takes.all()


def test_a_hop_is_refused_where_windows_would_differ():
    net = Layers((12,), 1)
    padded = net.program(net.pool(net.conv(net.input, 2, 3, padded=True), "max", 12))
    for program, hop, reason in [
        (padded, 4, 'layer "layer 1" is padded'),
        (image_classifier(), 4, "has a 2-D window"),
        (residual_network(), 4, "keeps its positions"),
        (sensor_network(), 41, "Use --hop 40 or less"),
    ]:
        with pytest.raises(InputError, match=reason):
            plan_of(structs.replace(program, hop=hop))


def test_a_channel_that_nothing_reads_costs_nothing():
    def cost(unread):
        net = Layers((8, 20), 1)
        x = net.conv(net.input, 2 + unread, 3)
        weights = [[1, -2, 1] * 6 + [0] * 9 * unread]
        return plan_of(net.program(net.draft.affine("y", net.window(x, 3), weights, [0]))).cost

    assert cost(5) == cost(0)


def test_the_estimate_is_near_yosys(tmp_path):
    folder = build(image_classifier(10), tmp_path, "xc7", 30, streamed_at())
    counted, estimate = synthesise(folder), folder.design.estimate
    assert (estimate.dsp, estimate.bram) == (counted.dsp, counted.bram)
    assert estimate.lut == pytest.approx(counted.lut, rel=0.12)
    assert sum(layer.cycles for layer in estimate.layers) == folder.design.latency_cycles
