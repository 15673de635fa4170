"""Convolutional and recurrent graphs keep the tolerance on fresh rows, and quantised ones stay exact."""

from itertools import pairwise

import numpy as np
import pytest
from graphs import STREAMED, Streamed, random_stream, small_cnn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from networks import normal_rows

from netlathe.gen.graph import streams
from netlathe.gen.judge.fidelity import answers, output_ranges
from netlathe.gen.judge.follows import with_follows
from netlathe.gen.judge.rows import calibration
from netlathe.gen.options import Options
from netlathe.gen.search import quantise
from netlathe.reference import operations as ops
from netlathe.reference import saved
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.stream_nodes import Stream
from netlathe.reference.ports import Format
from netlathe.reference.streams import Recurrence, Window


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    for name, count in (("FIT_ROWS", 1000), ("CHECK_ROWS", 3000)):
        monkeypatch.setattr(f"netlathe.gen.judge.population.{name}", count)


def error_percent(model, program, rows):
    """On fresh rows."""
    fresh = normal_rows(4000, len(model.columns), seed=2)
    classes, scores = answers(model, program, fresh)
    if model.labels:
        return 100 * np.mean(classes != model.classes(fresh))
    return (
        100 * (np.sqrt(((scores - model.scores(fresh)) ** 2).mean(axis=0)) / output_ranges(model, rows)).max()
    )


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.sampled_from(["raw", "coded"]))
def test_a_random_stream_keeps_the_tolerance(seed, inputs):
    model = random_stream(seed)
    rows = normal_rows(1000, len(model.columns))
    assert error_percent(model, quantise(model, rows, Options(tolerance=2, inputs=inputs)).program, rows) <= 2


@pytest.mark.parametrize("name", STREAMED)
def test_the_tolerance_holds_on_fresh_rows(name, tmp_path):
    model = STREAMED[name]()
    rows = normal_rows(1500, len(model.columns))
    (tmp_path / "p.json").write_bytes(saved.encode(quantise(model, rows, Options(tolerance=1)).program))
    program = saved.load_program(tmp_path / "p.json")
    assert 0.1 < error_percent(model, program, rows) <= 1
    # The hardware adds a window up step by step only if its reader comes straight after it.
    for window, reader in pairwise(program.operations):
        if isinstance(window, Window) and window.taps > 1:
            assert reader.sources == (window.name,) and isinstance(
                reader, ops.Affine | ops.BlockAffine | ops.Reduce
            )


def test_a_numeric_output_follows_a_louder_signal_where_bits_are_free():
    net = Streamed(Stream((64,)))
    model = net.model(streams.pool(net, "mean", net.conv(net.input, 3, 5, "relu"), 60, 60))
    rows, loud = normal_rows(300, 64), 2.2 * np.sign(normal_rows(500, 64, seed=2))
    program = quantise(model, rows, Options(weight_bits=16, activation_bits=16)).program
    wanted = model.scores(loud)
    assert np.mean(wanted > model.scores(rows).max(axis=0)) > 0.9
    assert np.abs(answers(model, program, loud)[1] - wanted).max() < 0.001 * wanted.max()


def test_a_stream_has_a_field_for_each_channel():
    model, rows = small_cnn(), normal_rows(500, 84) * np.repeat([1, 100], 42)
    options = Options(tolerance=3, input_formats={"x0": Format(bits=12, signed=True, scale=2.0**-8)})
    port = with_follows(quantise(model, rows, options).program, model, rows, options).input
    assert (port.names, port.shape, port.channel_axis) == (["x0", "x1"], (2, 7, 6), 0)
    assert port.fields[0].bits == 12
    assert port.fields[1].follows[1] > 300


@pytest.mark.parametrize("pricing", ["digits", "bits"])
def test_a_streamed_classifier_follows_the_whole_range_of_its_rows(pricing):
    model, rows = small_cnn(), np.random.default_rng(0).standard_t(6, (500, 84))
    options = Options(tolerance=3, pricing=pricing)
    port = with_follows(quantise(model, rows, options).program, model, rows, options).input
    for field, values in zip(port.fields, np.split(rows, 2, axis=1), strict=True):
        assert field.follows[0] <= values.min() and values.max() <= field.follows[1]


def test_a_depthwise_kernel_is_stored_once_and_without_its_zeros():
    model = STREAMED["separable_residual"]()
    program = quantise(model, normal_rows(500, 24), Options(tolerance=3)).program
    (kernel,) = (op for op in program.operations if isinstance(op, ops.BlockAffine))
    assert (kernel.groups, np.shape(kernel.weights)) == (4, (8, 2))


def test_a_channel_that_never_fires_is_not_built():
    net = Streamed(Stream((10,)))
    sums = streams.convolve(net, net.input, net.rng.normal(size=(3, 1, 3)), [0, -100, 0])
    x = streams.pool(net, "max", net.activate(sums, Activation("relu")), 2, 2)
    model = net.model(net.conv(x, 1, 3, "linear", padding=[(1, 1)]))
    rows = normal_rows(500, 10)
    program = quantise(model, rows, Options()).program
    assert [len(program.spans[op.sources[0]]) for op in program.operations if isinstance(op, Window)] == [
        1,
        2,
        2,
    ]
    assert np.abs(answers(model, program, rows)[1] - model.scores(rows)).mean() < 0.005 * np.ptp(
        model.scores(rows)
    )


def test_a_state_saturates_where_the_model_would_run_away():
    net = Streamed(Stream((50,)))
    total = net.state(net.input, [0])
    model = net.model(streams.at_step(net, net.feed_back(total, net.join("add", total, net.input))))
    program = quantise(model, normal_rows(500, 50), Options()).program
    _, found = answers(model, program, np.full((3, 50), [[3.0], [4.0], [-4.0]]))
    assert any(isinstance(op, Recurrence) for op in program.operations)
    assert found[0] == found[1] > 20 and found[2] < -20


@pytest.mark.parametrize("tolerance", [0, 5])
def test_a_binary_convolution_with_zero_padding_is_exact(tolerance):
    net, sign = Streamed(Stream((5, 4, 2), 2)), Activation("steps", low=-1.0, high=0.0, rounding="floor")
    x = net.activate(net.input, Activation("steps", low=-4.0, high=3.0))
    for groups in (1, 2):
        kernel = net.rng.choice([-1, 1], (3, 3, net.width(x) // groups, 4))
        x = net.scale(streams.convolve(net, x, kernel, padding=[(1, 1), (1, 1)]), [0.3, -0.7, 1.1, 0.2], 0.05)
        x = net.scale(net.activate(x, sign), 2, 1)
    x = streams.flatten(net, streams.pool(net, "max", x, 2, 2, [(0, 1), (0, 0)]), False)
    model = net.model(net.linear(x, net.rng.integers(-2, 3, (24, 3))))
    rows = np.rint(normal_rows(600, 40) * 2)
    program = quantise(model, rows[:300], Options(tolerance=tolerance)).program
    assert (answers(model, program, rows)[1] == model.scores(rows)).all()


def test_a_quantised_recurrence_is_exact():
    net, steps = Streamed(Stream((6, 2), 1)), Activation("steps", low=-8.0, high=7.0)
    x = net.activate(net.input, steps)
    h = net.state(x, [1, 0, -2])
    sums = net.linear(net.gather([x, h]), net.rng.integers(-3, 4, (5, 3)) * 0.23, 0.1)
    model, rows = net.model(net.feed_back(h, net.activate(sums, steps))), np.rint(normal_rows(400, 12) * 3)
    program = quantise(model, rows[:200], Options(tolerance=0)).program
    assert (answers(model, program, rows)[1] == model.scores(rows)).all()


@pytest.mark.parametrize("kind", ["relu", "hard_swish"])
def test_a_numeric_output_keeps_the_tolerance_on_a_log_normal_signal(kind):
    net = Streamed(Stream((48, 2), 1))
    model = net.model(net.dense(streams.global_pool(net, "max", net.conv(net.input, 4, 3, kind)), 1))
    rows, fresh = np.exp(normal_rows(400, 96)), np.exp(normal_rows(20_000, 96, seed=2))
    assert fresh.max() > 2 * rows.max()
    errors = answers(model, quantise(model, rows, Options()).program, fresh)[1] - model.scores(fresh)
    assert 100 * np.sqrt((errors**2).mean()) / output_ranges(model, rows)[0] <= 0.5


def test_the_zero_input_is_judged_where_only_the_channel_as_a_whole_comes_near_it():
    net = Streamed(Stream((48,)))
    model = net.model(net.dense(streams.global_pool(net, "max", net.conv(net.input, 4, 3, "relu")), 1))
    rows, zero = 4 + normal_rows(200, 48), np.zeros((1, 48))
    rows[0, 0] = 0
    error = answers(model, quantise(model, rows, Options()).program, zero)[1] - model.scores(zero)
    assert 100 * abs(error.item()) / output_ranges(model, rows)[0] <= 0.5


def test_a_stream_with_many_rows_is_still_fitted_on_some_noisy_copies(monkeypatch):
    """It is judged mostly on those, and they reach further than the real ones."""
    monkeypatch.setattr("netlathe.gen.judge.population.CHECK_ROWS", 6000)
    rows = normal_rows(4000, 84)
    fit = calibration(rows, Options(tolerance=3), small_cnn()).fit
    assert 0.2 < np.mean(~np.isin(fit, rows).any(axis=1)) < 0.3
