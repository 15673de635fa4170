"""Every command on models with windows or state."""

import ctypes
import json

import numpy as np
import pytest
from bridged import Wire, build
from graphs import STREAMED, Streamed
from msgspec.structs import replace
from programs import Layers, streamed_at
from test_exports import run_readme
from test_hosts import WRAPPERS, compiled, doubles
from test_streamed import sensor_network

import netlathe
from netlathe.flow.exports.c import c_header
from netlathe.gen.graph import streams
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.stream_nodes import Stream
from netlathe.reference.operations import Table
from netlathe.reference.pins import bridge_pins
from netlathe.reference.ports import Port
from netlathe.sim.bridges.check import check_bridge
from netlathe.sim.lockstep import lockstep
from netlathe.sim.words import field_code, output_words
from netlathe.uart import Client


@pytest.fixture(autouse=True)
def little_work(monkeypatch, few_rows):
    monkeypatch.setattr("netlathe.sim.check._CLOCKS", 3000)


def rows_for(model, count=300):
    return np.random.default_rng(0).normal(size=(count, len(model.columns)))


def generate(model, path, **options):
    return netlathe.generate(model, data=rows_for(model), output=path, tolerance=2, **options)


def sensor_model():
    net = Streamed(Stream((2, 16), 0), 0)
    x = streams.pool(net, "max", net.conv(net.input, 3, 3), 2, 2)
    return net.model(net.dense(streams.global_pool(net, "mean", net.conv(x, 3, 2)), 1))


@pytest.mark.parametrize("name", ["denoiser", "decoder", "filter_with_state"])
def test_a_model_generates_verifies_predicts_and_reports(name, tmp_path):
    model = STREAMED[name]()
    folder, rows = generate(model, tmp_path), rows_for(model, 40)
    assert folder.design.arch == "streamed"
    assert netlathe.verify(folder, data=rows).vectors["data rows"] == 40
    hardware, exact = netlathe.predict(folder, rows), netlathe.predict(model, rows)
    assert list(hardware) == list(exact) and len(exact) == len(model.outputs)
    found, wanted = (np.array(list(each.values())) for each in (hardware, exact))
    assert np.sqrt(np.mean((found - wanted) ** 2)) < 0.04 * np.ptp(wanted)
    netlathe.report(folder, html=True, data=rows)
    for sheet in ("datasheet.md", "datasheet.html"):
        assert ("A step of a result" in (tmp_path / sheet).read_text()) == bool(folder.design.output.shape)


def test_a_hop_answers_a_signal_as_it_would_its_windows(tmp_path):
    model = sensor_model()
    folder = generate(model, tmp_path / "first", hop=6, stream_bits=8)
    design = json.loads((folder.path / "design.json").read_text())
    assert (design["input"]["shape"], design["input"]["channel_axis"], design["hop"]) == ([2, 16], 0, 6)
    assert "shape" not in design["output"]
    signal = np.random.default_rng(1).normal(size=(50, 2))
    windows = np.array([signal[start : start + 16].T for start in range(0, 35, 6)])
    assert np.array_equal(netlathe.predict(folder, signal)["y0"], netlathe.predict(folder, windows)["y0"])
    assert netlathe.verify(folder, data=signal).vectors["data rows"] == 6
    netlathe.export(folder, "testbench")
    status, printed = run_readme(folder.path / "testbench")
    assert status == 0 and "PASS" in printed
    with pytest.raises(InputError, match="has 9 steps, and the first result needs 16"):
        netlathe.predict(folder, signal[:9])
    again = generate(model, tmp_path / "second", ports_like=folder).design
    assert (again.sample.bits, again.hop, again.input.shape) == (folder.design.sample.bits, 6, (2, 16))


def test_rates_and_sizes_that_cannot_be_had_say_what_can(tmp_path):
    with pytest.raises(CheckError, match=r"a sample comes in 16 beats.\nUse --interval 16"):
        generate(sensor_model(), tmp_path, interval=15)
    with pytest.raises(CheckError, match="--max-luts is 20"):
        generate(sensor_model(), tmp_path, interval=16, max_luts=20)
    with pytest.raises(InputError, match="--hop is for a 1-D convolutional network"):
        generate(STREAMED["filter_with_state"](), tmp_path, hop=2)
    with pytest.raises(InputError, match="--reloadable is for dense networks"):
        generate(sensor_model(), tmp_path, reloadable=True)


def test_an_array_that_is_chosen_for_the_user_shares_one_table_among_a_layers_neurons(tmp_path):
    net = Streamed(Stream((2, 24), 0), 0)
    x = net.conv(net.conv(net.input, 8, 3, "tanh"), 6, 3, "tanh")
    model = net.model(net.dense(streams.global_pool(net, "mean", x), 1))
    settings = {"data": rows_for(model), "interval": 6000}
    asked = netlathe.generate(model, output=tmp_path / "asked", arch="folded", **settings).design
    chosen = netlathe.generate(model, output=tmp_path / "chosen", **settings)
    assert chosen.design.arch == "folded" and chosen.design.estimate == asked.estimate
    assert [len(op.curves) for op in chosen.program.operations if isinstance(op, Table)] == [1, 1]
    netlathe.verify(chosen, vectors=2)


def test_a_small_recurrence_shares_its_tables_before_it_takes_more_of_a_part(tmp_path):
    net = Streamed(Stream((10, 2), 1), 0)
    model = net.model(net.dense(streams.at_step(net, net.cell("rnn", net.input, 20)), 2))
    design = netlathe.generate(model, data=rows_for(model), output=tmp_path, device="ice40-up5k").design
    assert design.estimate.cells <= 0.7 * 5280


def test_a_recurrence_meets_its_interval_by_a_slower_clock_unless_one_is_given(tmp_path):
    model = STREAMED["gru"]()
    design = generate(model, tmp_path, interval=50).design
    assert design.interval_cycles <= 50 and design.target_mhz < 150
    with pytest.raises(CheckError, match=r"at 150 MHz, its recurrence takes \d+ clocks.*\n.*a lower --clock"):
        generate(model, tmp_path, interval=50, clock=150)


@pytest.mark.parametrize(("bus", "hop", "stream_bits"), [("axi-lite", None, 24), ("uart", 3, None)])
def test_a_bridge_carries_whole_samples_or_hops(bus, hop, stream_bits, tmp_path):
    net = Layers((5,), 2)
    program = replace(sensor_network(12), hop=hop) if hop else net.program(net.conv(net.input, 2, 3))
    folder = build(program, tmp_path, bus, streamed_at(2, stream_bits))
    bridge = folder.design.bridge
    assert "samples" in check_bridge(folder, bridge)
    if bus == "uart":
        with lockstep(folder, bridge.top, bridge_pins(bridge)) as edge:
            assert np.array_equal(Client(folder, Wire(edge)).run(folder.vectors[:2]), folder.expected[:2])


def test_the_c_header_takes_values_in_the_models_order(tmp_path):
    design = build(sensor_network(12), tmp_path, None, streamed_at(1, 24)).design
    port = Port.of(design.input.fields, (3, 2, 2), 1)
    design = replace(design, input=port, output=port)
    host, row = compiled(tmp_path, c_header(design) + WRAPPERS), np.arange(-6.0, 6.0)[None]
    sample, values = ctypes.create_string_buffer(design.sample.bits // 8), doubles([0] * 12)
    host.pack(doubles(row[0]), sample)
    packed = [field_code(field, int.from_bytes(sample.raw, "little")) for field in design.sample.fields]
    assert packed == port.encode(row)[0].tolist() != row[0].tolist()
    host.unpack(output_words(design.result, port.encode(row))[0].to_bytes(len(sample), "little"), values)
    assert list(values) == row[0].tolist()
