"""`--tolerance` on models whose state lasts from row to row, judged on fresh sequences."""

import numpy as np
import pytest
from graphs import Streamed, filter_with_state
from scipy.signal import lfilter

import netlathe
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.runs import in_runs, run_length
from netlathe.gen.options import Options
from netlathe.gen.search import quantise
from netlathe.reference.streams import Recurrence


def low_pass(kept):
    net = Streamed(1)
    state = net.state(net.input, [0])
    update = net.join("add", net.scale(state, kept), net.scale(net.input, 1 - kept or 0.01))
    return net.model(net.feed_back(state, update))


def errors_by_run(model, program, rows, runs):
    """Percent RMS, for fresh runs [run, row, column]."""
    restarted, fed = in_runs(model, runs.shape[1]), runs.reshape(-1, runs.shape[2])
    errors = (answers(restarted, program, fed)[1] - restarted.scores(fed)) / np.ptp(model.scores(rows))
    return 100 * np.sqrt((errors**2).reshape(len(runs), -1).mean(axis=1))


def test_runs_side_by_side_equal_runs_from_reset():
    model, runs = filter_with_state(1), np.random.default_rng(0).normal(size=(3, 40, 2))
    program = quantise(model, runs.reshape(-1, 2), Options()).program
    assert [op.restart for op in program.operations if isinstance(op, Recurrence)] == [None]
    restarted, fed = in_runs(model, 40), runs.reshape(-1, 2)
    np.testing.assert_allclose(restarted.scores(fed), np.concatenate([model.scores(run) for run in runs]))
    alone = np.concatenate([answers(model, program, run)[1] for run in runs])
    assert (answers(restarted, program, fed)[1] == alone).all()


# Seed 0 has a second attractor that its rows never reach, and seeds 6 and 10 start near the edge between two.
@pytest.mark.parametrize("seed", [0, 1, 2, 6, 10])
def test_a_filter_with_a_curve_in_its_loop_keeps_the_tolerance(seed):
    model, random = filter_with_state(seed), np.random.default_rng(seed)
    rows = random.normal(size=(900, 2))
    errors = errors_by_run(
        model, quantise(model, rows, Options()).program, rows, random.normal(size=(600, 500, 2))
    )
    assert np.sqrt(np.mean(errors**2)) <= 0.5 and np.mean(errors > 0.5) <= 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_signal_goes_further_than_its_few_swings_show(seed):
    signals = lfilter([0.1], [1, -0.99], np.random.default_rng(seed).normal(size=(41, 2000, 1)), axis=1)
    model, rows = low_pass(0.9), signals[0, :900]
    errors = errors_by_run(model, quantise(model, rows, Options()).program, rows, signals[1:])
    assert np.sqrt(np.mean(errors**2)) <= 0.5


def test_a_level_that_is_held_does_not_saturate_the_state(tmp_path):
    core = netlathe.generate(low_pass(0.99), input_range="-1:1", output=tmp_path)
    settled = answers(low_pass(0.99), core.program, np.full((1500, 1), 0.95))[1][-1, 0]
    assert settled == pytest.approx(0.95, abs=0.01)


def test_a_run_outlasts_the_memory_or_the_user_is_told(caplog):
    rows = np.random.default_rng(0).normal(size=(5000, 1))
    assert [run_length(low_pass(kept), rows) for kept in (0.9, 0.99, 1)] == [
        (512, True),
        (2048, True),
        (5000, False),
    ]
    quantise(low_pass(1), rows[:1500], Options())
    assert "The tolerance is kept for 1,500 rows from reset" in caplog.text
