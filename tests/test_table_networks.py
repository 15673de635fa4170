"""The student made of look-up tables: its arithmetic, its hardware and its search."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import build, draft_of
from scipy.ndimage import gaussian_filter
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import netlathe
from netlathe.flow.verilog import convert
from netlathe.gen.devices import DEVICES
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.importers import load_model
from netlathe.gen.judge.fidelity import answers, input_codes
from netlathe.gen.options import Options
from netlathe.gen.parallel import schedule_parallel
from netlathe.gen.quantise import lanes
from netlathe.gen.quantise.outputs import class_output
from netlathe.learn.shrink.images import find_image
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.ports import Ports
from netlathe.learn.shrink.tables import kernels
from netlathe.learn.shrink.tables.batch import Batch
from netlathe.learn.shrink.tables.descent import Descent
from netlathe.learn.shrink.tables.examples import Examples, Recipe
from netlathe.learn.shrink.tables.lowering import lower
from netlathe.learn.shrink.tables.signals import Signals
from netlathe.learn.shrink.tables.trainer import Trainer
from netlathe.reference import operations as ops
from netlathe.reference.dataset import Dataset
from netlathe.reference.ports import parse_format
from netlathe.sim import tools
from netlathe.sim.check import check_vhdl


def clusters(classes, count, seed):
    """Columns of every sort: centred, far from zero, heavy-tailed, whole, constant and a flag."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=count)
    rows = 1.6 * np.random.default_rng(classes).normal(size=(classes, 7))[labels] + generator.normal(
        size=(count, 7)
    )
    rows[:, 1] = 1000 + 3 * rows[:, 1]
    rows[:, 2] = np.exp(rows[:, 2] / 2)
    rows[:, 3] = np.rint(2 * rows[:, 3])
    rows[:, 4] = 7
    rows[:, 5] = rows[:, 5] > 0
    return rows, labels


def fitted(rows, labels):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)


def trained(classes, luts, device="xc7", sweeps=8, bits=4, **options):
    rows, labels = clusters(classes, 1000, 0)
    options = Options(device=DEVICES[device], **options)
    job = Job(load_model(fitted(rows, labels)), Dataset(rows, labels, "rows"), rows, options, 150)
    trainer = Trainer(
        Examples(job), Signals.of(job, Ports(job), bits), Recipe(bits), np.random.default_rng(0)
    )
    trainer.train(luts, sweeps)
    return job, trainer


def test_the_examples_of_a_table_with_equally_near_rows_do_not_depend_on_the_number_of_threads():
    rows = np.random.default_rng(0).permuted(np.tile([[0.0], [1.0]], (600, 24)), axis=0)
    labels = rows[:, 0].astype(int)
    job = Job(load_model(fitted(rows, labels)), Dataset(rows, labels, "rows"), rows, Options(), 150)
    made = []
    for threads in (1, 2):
        with threadpool_limits(threads, "openmp"):
            signals = Signals.of(job, Ports(job), 2)
            made.append(Examples(job).make(signals, Recipe(2), 2000, np.random.default_rng(0))[0])
    assert np.array_equal(*made)


@given(st.integers(0, 2**32), st.integers(1, 1200), st.integers(1, 900))
@settings(max_examples=25)
def test_the_tally_counts_every_signal_in_every_cell(seed, signals, count):
    generator = np.random.default_rng(seed)
    values = generator.integers(2, size=(301, 64 * kernels.words_for(signals)), dtype=np.uint8)
    values[-1] = 0
    cell, gains = (
        generator.integers(4, size=300, dtype=np.uint8),
        generator.normal(size=300).astype(np.float32),
    )
    drawn = generator.integers(300, size=count, dtype=np.uint32)
    counts, totals = np.ones((16, values.shape[1]), np.int16), np.ones(16, np.int16)
    kernels.tally(
        np.packbits(values, axis=1, bitorder="little").view(np.uint64), cell, gains, drawn, counts, totals
    )
    signs = np.eye(16)[cell[drawn]].T * np.sign(gains[drawn])
    assert np.array_equal(counts[:, kernels.tally_places(signals)], signs @ values[drawn, :signals])
    assert np.array_equal(totals, signs.sum(axis=1))


@pytest.mark.parametrize("size", [0, 1e-35, 1e-9, 1])
def test_examples_are_drawn_in_proportion_to_their_gains_however_small(size):
    gains = (size * np.resize([1, 0, -3], 3000)).astype(np.float32)
    drawn, unit = kernels.sample(gains, 8000, 0.5)
    wanted = np.abs(gains) / unit
    assert np.abs(np.bincount(drawn, minlength=3000) - wanted).max() <= 1.01
    assert len(drawn) == pytest.approx(8000 * (size > 1e-20), abs=1)


def test_gains_are_the_change_in_the_loss_and_the_batch_follows_every_move():
    _, trainer = trained(4, 130, "ecp5", sweeps=20)
    network, generator = trainer.network, np.random.default_rng(1)
    assert network.levels.max() == 3
    codes, targets = trainer.examples.make(trainer.signals, trainer.recipe, 2000, generator)
    batch = Batch(network, codes, targets, 10**9, 0.8, generator)
    ties = np.sign(targets.argmax(axis=0) - np.arange(4)[:, None]) / 2

    def losses():
        return -(targets * log_softmax(0.8 * (network.votes(codes) + ties), axis=0)).sum(axis=0)

    before = losses().mean()
    Descent(network, generator).sweep(batch, 0.0, 2000)
    assert losses().mean() < before
    fresh = Batch(network, codes, targets, 10**9, 0.8, generator)
    for node in network.nodes:
        assert np.array_equal(batch.cell(node), fresh.cell(node))
        if node < network.first_voter:
            assert not ((batch.bits ^ fresh.bits)[:, node >> 6] >> np.uint64(node & 63) & 1).any()
        gains, table, both = batch.gains(network.cone(node)[0]), network.tables[node], []
        for network.tables[node] in (0, 2**64 - 1):
            both.append(losses())
        network.tables[node] = table
        assert np.allclose(2000 * gains, both[0] - both[1], atol=0.01, rtol=0.02)


@pytest.mark.parametrize(
    ("classes", "luts", "device", "options"),
    [
        (2, 40, "xc7", {"inputs": "coded"}),
        (2, 60, "ecp5", {}),
        (3, 25, "xc7", {"bits": 1}),
        (5, 60, "xc7", {"bits": 6}),
        (5, 150, "xc7", {"input_formats": {"x0": parse_format("u12,0.004,-8")}, "inputs": "coded"}),
        (7, 150, "ice40", {"bits": 2}),
    ],
)
def test_the_core_gives_the_networks_classes_far_outside_the_data_too(
    classes, luts, device, options, tmp_path
):
    job, trainer = trained(classes, luts, device, **options)
    program, rows = lower(trainer.network), clusters(classes, 600, 1)[0]
    rows[300:] += np.rint(3 * np.random.default_rng(2).normal(size=(300, 7)))
    codes = input_codes(job.model, program, rows)
    for field, values in zip(program.input.fields, program.input.decode(codes).T, strict=True):
        rows[:, int(field.name[1:])] = values
    wanted = trainer.network.votes(trainer.signals.codes(rows)).argmax(axis=0)
    assert len(set(wanted)) == classes
    assert np.array_equal(answers(job.model, program, rows)[0], wanted)
    check_vhdl(build(program, tmp_path / "parallel", device), codes)
    if classes == 5:
        check_vhdl(build(program, tmp_path / "folded", device, schedule=schedule_folded), codes[:40])


def test_a_network_on_many_inputs_is_one_level_deeper(tmp_path, monkeypatch):
    monkeypatch.setattr("netlathe.learn.shrink.tables.trainer._MANY_INPUTS", 3)
    job, trainer = trained(4, 130, sweeps=20, inputs="coded")
    program, rows = lower(trainer.network), clusters(4, 300, 1)[0]
    assert trainer.network.levels.max() == 3
    wanted = trainer.network.votes(trainer.signals.codes(rows)).argmax(axis=0)
    assert np.array_equal(answers(job.model, program, rows)[0], wanted)
    check_vhdl(build(program, tmp_path), input_codes(job.model, program, rows))


def test_a_network_that_changes_size_keeps_its_books():
    _, trainer = trained(3, 150)
    for luts in (40, 90):
        trainer.train(luts, 20)
        network = trainer.network
        reads = np.bincount(network.wires[network.nodes].ravel(), minlength=len(network.readers))
        assert np.array_equal(reads[1 : network.first_voter], network.readers[1 : network.first_voter])
        estimate = schedule_parallel(lower(network), DEVICES["xc7"], 150).estimate
        assert 0.7 * luts < estimate.lut - estimate.layers[0].lut < 1.3 * luts


@pytest.mark.parametrize("device", ["xc7", "ecp5", "ice40"])
@pytest.mark.parametrize(
    ("classes", "votes", "kind"), [(10, 3, "max"), (13, 1, "max"), (4, 7, "min"), (3, 20, "max")]
)
def test_counts_and_their_winner(classes, votes, kind, device, tmp_path):
    draft = draft_of(*[(0, 1)] * (classes * votes))
    counts = lanes.reduce(draft, "count", draft.input, "add", np.arange(classes * votes).reshape(classes, -1))
    best = class_output(draft.add(ops.ArgBest, "best", counts, kind=kind), list(map(str, range(classes))))
    generator = np.random.default_rng(0)
    codes = (generator.random((400, classes * votes)) < generator.random((400, 1)) ** 2).astype(int)
    check_vhdl(build(draft.finish([best], True), tmp_path, device), np.vstack([codes, 1 - codes]))


@pytest.mark.parametrize("shape", [(12, 12, 1), (8, 20, 1), (10, 10, 3)])
def test_an_image_is_found_from_its_rows(shape):
    generator = np.random.default_rng(0)
    pictures = gaussian_filter(generator.normal(size=(400, *shape)), (0, 1, 1, 0))
    image = find_image(rows := pictures.reshape(400, -1))
    assert np.array_equal(image.pixels, np.arange(rows.shape[1]).reshape(shape).transpose(2, 0, 1))
    warped = rows.copy()
    image.warp(warped, 1.0, generator)
    assert 0.8 < np.corrcoef(rows.ravel(), warped.ravel())[0, 1] < 0.999
    assert find_image(rows[:, generator.permutation(rows.shape[1])]) is None


def table(classes, count, seed):
    rows, labels = clusters(classes, count, seed)
    return {f"x{n}": column for n, column in enumerate(rows.T)} | {"label": labels}


def test_tables_win_and_keep_the_drop_on_fresh_rows(short_search, tmp_path):
    model, (fresh, labels) = fitted(*clusters(4, 3000, 0)), clusters(4, 30_000, 2)
    given = {"data": table(4, 3000, 0), "validation": table(4, 3000, 1), "target": "label", "max_drop": 3}
    core, again = (netlathe.generate(model, **given, inputs="coded", output=tmp_path / n) for n in "ab")
    own_kind = netlathe.generate(model, **given, inputs="coded", same_kind=True, output=tmp_path / "c").design
    assert core.design.refit.kind == "table network" != own_kind.refit.kind
    assert core.design.estimate.lut < own_kind.estimate.lut
    right = np.asarray(netlathe.predict(core, fresh)["class"]).astype(int) == labels
    assert 100 * (model.score(fresh, labels) - right.mean()) <= 3
    assert (core.path / "program.json").read_bytes() == (again.path / "program.json").read_bytes()


@pytest.mark.parametrize("device", ["ecp5", "ice40"])
def test_on_four_input_luts_yosys_keeps_each_table_in_one(device, short_search, tmp_path):
    given = {"data": table(4, 3000, 0), "validation": table(4, 3000, 1), "target": "label", "max_drop": 3}
    model = fitted(*clusters(4, 3000, 0))
    core = netlathe.generate(model, **given, inputs="coded", device=device, output=tmp_path)
    counted = netlathe.report(core, synth=True).synthesis
    assert core.design.refit.kind == "table network"
    assert all(cell.startswith(("LUT4", "CCU2C", "TRELLIS", "SB_")) for cell in counted.cells)
    tables = sum(path.read_text().count(":= kept_lut4(") for path in core.sources)
    verilog = convert(core)
    assert verilog.count("_kept (") == tables > 0
    if shutil.which("verilator"):
        (tmp_path / "core.v").write_text(verilog)
        tools.run(["verilator", "--lint-only", "core.v"], tmp_path, "Verilator objects")
    assert core.design.estimate.lut == pytest.approx(counted.lut, abs=2)
