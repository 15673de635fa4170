"""`--max-drop` and `--min-accuracy` on models with windows or state."""

import random

import numpy as np
import pytest
from autograd import make_vjp
from graphs import STREAMED, Streamed, filter_with_state, recurrent, separable_residual, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from networks import normal_rows
from programs import Layers, build, codes_for, streamed_at

import netlathe
from netlathe.gen.budget import Budget
from netlathe.gen.devices import DEVICES
from netlathe.gen.graph import cells, streams
from netlathe.gen.judge.accuracy import compare, hardware_answers, target_ranges
from netlathe.gen.judge.class_drop import ClassDrop
from netlathe.gen.judge.expected import copies_within_class
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.options import Options
from netlathe.gen.schedule import Schedule
from netlathe.learn.shrink import shrink
from netlathe.learn.shrink.convolutional import CONVOLUTIONAL, search, trainer
from netlathe.learn.shrink.convolutional.starts import first_network, new_outlines, own_outline
from netlathe.learn.shrink.convolutional.traced import Traced
from netlathe.learn.shrink.convolutional.trainer import Trainer
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.narrowed import NARROWED
from netlathe.learn.shrink.narrowed.channels import FIXED, channels_of, mixing, without
from netlathe.learn.shrink.plain import PLAIN
from netlathe.learn.shrink.streaming import Streaming
from netlathe.reference import operations as ops
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.stream_nodes import Stream
from netlathe.reference.streams import Recurrence
from netlathe.sim.check import check_vhdl

XC7 = DEVICES["xc7"]


@pytest.fixture(autouse=True)
def little_work(monkeypatch, few_rows):
    monkeypatch.setattr(trainer, "_FEWEST_ROWS_A_ROUND", 4000)
    monkeypatch.setattr(trainer, "_FEWEST_STEPS", 5)
    monkeypatch.setattr(search, "_STEP", (0.6, 1.0))
    monkeypatch.setattr(search, "_MISSES_TO_STOP", 0)
    monkeypatch.setattr(search, "_HARDENINGS", 3)
    monkeypatch.setattr(search, "_CREEPS", 1)
    monkeypatch.setattr("netlathe.sim.check._CLOCKS", 1500)


def answered(model, count, seed):
    """Rows with the model's own answers, and a level in each that all its positions share."""
    generator = np.random.default_rng(seed)
    rows = 0.5 * generator.normal(size=(count, len(model.columns))) + generator.normal(size=(count, 1))
    return Dataset(rows, model.classes(rows) if model.labels else model.scores(rows), "rows")


def chain(seed, labels=0):
    """Two convolutions with random geometry and pooling, and then a dense layer."""
    generator = np.random.default_rng(seed)
    size = [(14,), (7, 8)][seed % 2]
    net = Streamed(Stream((2, *size), 0), seed)
    padding = [tuple(generator.integers(3, size=2)) for _ in size]
    x = net.conv(net.input, 3, 3, str(generator.choice(["relu", "tanh"])), padding=padding)
    x = streams.pool(net, str(generator.choice(["max", "mean"])), x, 2, int(generator.integers(1, 3)))
    x = net.conv(x, 4, 2, stride=int(generator.integers(1, 3)))
    kind = str(generator.choice(["max", "mean", "flat"]))
    x = streams.flatten(net, x, False) if kind == "flat" else streams.global_pool(net, kind, x)
    return net.model(net.dense(x, 1 if labels == 2 else labels or 2), labels=tuple("abc"[:labels]))


def detector():
    """Whether the first of two channels peaks above the second."""
    net = Streamed(Stream((2, 12), 0), 0)
    kernel = np.ones((3, 1, 1)) * np.repeat(np.eye(2), 4, axis=1) / 3
    sums = streams.convolve(net, net.input, kernel + 0.01 * net.rng.normal(size=kernel.shape))
    peaks = streams.global_pool(net, "max", sums)
    return net.model(net.linear(peaks, np.repeat([[3.0], [-3.0]], 4, axis=0)), labels=("no", "yes"))


def two_levels(count, seed):
    generator = np.random.default_rng(seed)
    rows = (generator.normal(size=(count, 2, 1)) + 0.3 * generator.normal(size=(count, 2, 12))).reshape(
        count, -1
    )
    return Dataset(rows, detector().classes(rows + 0.3 * generator.normal(size=rows.shape)), "rows")


def trainer_for(model, **options):
    data = answered(model, 200, 0)
    return Trainer(Job(model, data, data.rows, Options(**options), 150), 100, 0.05)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 2, 3]), st.sampled_from(["raw", "coded"]), st.booleans())
def test_the_program_answers_as_its_student(seed, labels, inputs, scores):
    model = chain(seed, labels)
    made, rows = trainer_for(model, inputs=inputs, scores=scores), answered(model, 150, 1).rows
    network = made.harden(made.slim(first_network(own_outline(model), model, made.examples), 0.7))
    found = hardware_answers(model, made.lowering(network), rows)
    wanted = made.answers(network, made.examples.standardised(rows))
    # Single precision may put a rare input or sum on the other side of a step.
    close = found == wanted if labels else np.abs(found - wanted) <= network.grain * made.examples.units
    assert close.mean() > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_the_slopes_are_those_of_the_sums(seed):
    model = chain(seed)
    made = trainer_for(model)
    network = first_network(own_outline(model), model, made.examples)
    for index, source in enumerate(network.sources):
        network = network.with_bits(index, source.bits + 14)
    samples = made.examples.batch(30)[0]
    traced, generator = Traced(network, samples), np.random.default_rng(seed)
    back, sums = make_vjp(traced)(traced.values, samples)
    mix = generator.normal(size=sums.shape).astype(np.float32)
    for places in (traced.gains, traced.shifts, *(at for layer in traced.places for at in layer[1:])):
        slopes, move = back(mix), np.zeros_like(traced.values)
        move[places] = 1e-3 * np.sign(slopes[places]) * generator.random(len(move[places]))
        ahead, behind = ((mix * traced(traced.values + way * move, samples)).sum() for way in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx(slopes @ move, rel=0.2)  # some sums cross a bend


def test_a_chain_starts_from_its_own_layers_and_any_other_model_from_new_ones():
    model = small_cnn()
    made, rows = trainer_for(model), answered(model, 300, 1).rows
    network = first_network(own_outline(model), model, made.examples)
    assert np.mean(made.answers(network, made.examples.standardised(rows)) == model.classes(rows)) > 0.9
    assert own_outline(separable_residual()) is own_outline(recurrent("gru")) is None
    for size in [(1,), (2,), (301,), (1, 9), (40, 33)]:
        assert [set(outline[-1].positions) for outline in new_outlines(size, 3)] == [{1}, {1}]


def test_a_stream_shrinks_within_its_budget_and_is_sized_by_its_own_core(tmp_path, monkeypatch):
    monkeypatch.setattr("netlathe.learn.shrink.plain._TOLERANCES_IF_LARGE", ())
    model, tables = detector(), [two_levels(1500, seed) for seed in range(3)]
    data, validation = ((table.rows, np.array(model.labels)[table.targets]) for table in tables[:2])
    options = {"data": data, "interval": 48, "inputs": "coded", "max_dsps": 0}
    folder = netlathe.generate(model, validation=validation, max_drop=4, output=tmp_path / "a", **options)
    design = folder.design
    assert design.refit.kind == "convolutional" and design.interval_cycles <= 48
    assert [point.lut for point in design.refit.front if point.chosen] == [design.estimate.lut]
    assert compare(model, folder.program, tables[2], np.ones(1))[0] <= 4
    assert netlathe.verify(folder, data=tables[2].rows[:20]).vectors["data rows"] == 20


def test_a_recurrence_teaches_a_convolutional_network_and_the_bytes_repeat():
    model = recurrent("gru")
    data, validation, fresh = (answered(model, 600, seed) for seed in range(3))
    first, second = (
        shrink(model, data, validation, Options(), 8, None, 150, students=[CONVOLUTIONAL], max_seconds=90)
        for _ in range(2)
    )
    assert first.quantised.program == second.quantised.program
    assert compare(model, first.quantised.program, fresh, target_ranges(model, data))[0] <= 8


@pytest.mark.parametrize("name", [name for name in STREAMED if name not in ("decoder", "filter_with_state")])
def test_removing_channels_that_nothing_reads_changes_no_answer(name):
    model = STREAMED[name]()
    channels, rows = channels_of(model), normal_rows(50, len(model.columns))
    removed = np.array([channels[node.name][-1] for node in mixing(model)[:-1]])
    removed = removed[removed != FIXED][:1]

    def deaf(node):
        if node not in mixing(model):
            return node
        return replace(node, weights=node.weights * ~np.isin(channels[node.sources[0]], removed)[:, None])

    model = replace(model, nodes=tuple(map(deaf, model.nodes)))
    narrow = without(model, channels, removed, rows)
    assert narrow.size < model.size
    np.testing.assert_allclose(narrow.scores(rows), model.scores(rows), atol=1e-9)


def oversized(kind):
    """A cell of eight units, of which two matter."""
    net = Streamed(Stream((8, 2), 1), 3)
    weights = np.r_[2.0, -1.5, [0.02] * 6][:, None]
    gates = net.gates(net.input, 8, 4 if kind == "lstm" else 3)
    gates = [gate._replace(recurrent=gate.recurrent * np.abs(weights) / 2) for gate in gates]
    hidden = (
        cells.lstm(net, net.input, gates)[0] if kind == "lstm" else cells.gru(net, net.input, gates, True)
    )
    return net.model(net.linear(streams.at_step(net, hidden), weights))


@pytest.mark.parametrize(("kind", "state"), [("gru", 8), ("lstm", 16)])
def test_a_recurrence_keeps_its_kind_with_a_smaller_state(kind, state, tmp_path, monkeypatch):
    monkeypatch.setattr("netlathe.learn.shrink.narrowed.trainer._MOST_STEPS", 25)
    monkeypatch.setattr("netlathe.learn.shrink.plain._TOLERANCES_IF_LARGE", ())
    model = oversized(kind)
    data, validation, fresh = (answered(model, 600, seed) for seed in range(3))
    tables = {"data": (data.rows, data.targets), "validation": (validation.rows, validation.targets)}
    folder = netlathe.generate(model, **tables, max_drop=3, same_kind=True, output=tmp_path)
    (loop,) = (op for op in folder.program.operations if isinstance(op, Recurrence))
    assert folder.design.refit.kind == "narrowed network" and len(loop.initial) <= state / 2
    assert compare(folder.model, folder.program, fresh, target_ranges(model, data))[0] <= 3
    assert netlathe.verify(folder, data=fresh.rows[:10], vectors=0).vectors["data rows"] == 10


def test_a_network_whose_result_is_a_stream_is_narrowed_too(monkeypatch):
    monkeypatch.setattr("netlathe.learn.shrink.narrowed.trainer._MOST_STEPS", 60)
    net = Streamed(Stream((2, 10), 0))
    kernel = np.tile(net.rng.normal(size=(3, 2, 2)), 6) + 0.02 * net.rng.normal(size=(3, 2, 12))
    hidden = net.activate(streams.convolve(net, net.input, kernel, padding=[(1, 1)]), Activation("relu"))
    smooth = net.conv(hidden, 2, 1, "linear")
    model = net.model(net.join("add", net.input, smooth), output_stream=Stream((2, 10), 0))
    data, validation, fresh = (answered(model, 400, seed) for seed in range(3))
    shrunk = shrink(model, data, validation, Options(), 2, None, 150, students=[NARROWED])
    sums = next(
        op
        for op in shrunk.quantised.program.operations
        if isinstance(op, ops.Affine) and len(op.weights[0]) == 6
    )
    assert len(sums.bias) <= 3
    assert compare(model, shrunk.quantised.program, fresh, target_ranges(model, data))[0] <= 2


def test_a_rate_that_no_core_can_meet_is_refused_as_such():
    data, streaming = two_levels(300, 0), Streaming(Schedule(interval=5), Budget(XC7))
    with pytest.raises(CheckError, match="--interval 5"):
        shrink(detector(), data, None, Options(), 10, None, 150, students=[PLAIN], streaming=streaming)


def test_a_lasting_state_keeps_its_drop_by_a_tolerance_that_implies_it(tmp_path):
    model = filter_with_state(2)
    table, fresh = answered(model, 900, 0), answered(model, 900, 1)
    core = netlathe.generate(model, data=(table.rows, table.targets), max_drop=2, output=tmp_path / "a")
    assert core.design.refit.candidates == 1 and core.design.fidelity.tolerance_percent <= 2.5
    before, after = (
        np.sqrt(np.mean((given - fresh.targets) ** 2))
        for given in (model.scores(fresh.rows), answers(core.model, core.program, fresh.rows)[1])
    )
    assert after - before <= 0.02 * np.ptp(table.targets)


def test_the_judge_makes_few_streams_and_only_moves_them(monkeypatch):
    model, data = detector(), two_levels(400, 0)
    copies = copies_within_class(model, data.rows, data.rows, 0.4, np.random.default_rng(0))
    moved, given = copies.reshape(-1, 2, 12), data.rows.reshape(-1, 2, 12)
    earlier, later = moved[..., :-1] == given[..., 1:], moved[..., 1:] == given[..., :-1]
    assert (earlier.all(axis=(1, 2)) ^ later.all(axis=(1, 2))).all()
    monkeypatch.setattr("netlathe.gen.judge.tensors._FITTED_VALUES", 800 * model.size)
    assert len(ClassDrop(model, data, data, 1, 0).rows) <= 400 + 2 * 800 + 2


@pytest.mark.parametrize("steps", [6, 13, 70])
def test_a_deep_table_of_weights_gives_the_same_answers(steps, tmp_path):
    net = Layers((steps,), 3)
    program = net.program(net.dense(net.flatten(net.input), 2))
    folder = build(program, tmp_path, schedule=streamed_at(6, None, "running"))
    assert any("leaf" in path.read_text() for path in (tmp_path / "rtl").iterdir()) == (steps > 6)
    check_vhdl(folder, codes_for(program, random.Random(0), 4))
