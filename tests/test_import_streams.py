"""Convolutional and recurrent graphs, against onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx_graphs import Graph, assert_agrees, imported, onnxruntime_session, run_onnxruntime

from netlathe.gen.importers import import_model, load_model, with_input_scaling
from netlathe.reference.errors import InputError
from netlathe.reference.models.stream_nodes import State, Stream, Unpack, Window

CHANNELS = 4
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def convolution(g, x, rank, draw, same=False):
    taps, groups = [draw(st.integers(1, 3)) for _ in range(rank)], draw(st.sampled_from([1, 2, CHANNELS]))
    options = {"auto_pad": draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER"]))}
    if not same:
        gaps = [draw(st.integers(1, 2)) for _ in taps]
        before = [draw(st.integers(0, (n - 1) * gap)) for n, gap in zip(taps, gaps, strict=True)]
        after = [(n - 1) * gap - each for n, gap, each in zip(taps, gaps, before, strict=True)]
        options = draw(st.sampled_from([options, {"dilations": gaps, "pads": before + after}]))
        options["strides"] = [draw(st.integers(1, 2)) for _ in taps]
    return g.Conv(
        x, g.normal(CHANNELS, CHANNELS // groups, *taps) / 2, g.normal(CHANNELS), group=groups, **options
    )


def pooling(g, x, rank, draw):
    kind = draw(st.sampled_from(["MaxPool", "AveragePool"]))
    options = {
        "kernel_shape": [3] * rank,
        "strides": [draw(st.integers(1, 2))] * rank,
        "pads": [1] * 2 * rank,
    }
    options |= {"count_include_pad": draw(st.integers(0, 1))} if kind == "AveragePool" else {}
    return getattr(g, kind)(x, ceil_mode=draw(st.integers(0, 1)), **options)


def cell(g, x, kind, *state, inputs=CHANNELS, **options):
    """[step, batch, channel] in and out, and then the last states."""
    sums = GATES[kind] * CHANNELS
    weights = [g.normal(1, sums, inputs) / 2, g.normal(1, sums, CHANNELS) / 2, g.normal(1, 2 * sums) / 2]
    every, *last = getattr(g, kind)(
        x, *weights, "", *state, hidden_size=CHANNELS, results=2 + (kind == "LSTM"), **options
    )
    return g.Squeeze(every, [1]), *last


def recurrence(g, x, rank, draw):
    if rank > 1:
        return x
    kind = draw(st.sampled_from(list(GATES)))
    options = {"linear_before_reset": draw(st.integers(0, 1))} if kind == "GRU" else {}
    return g.Transpose(cell(g, g.Transpose(x, perm=[2, 0, 1]), kind, **options)[0], perm=[1, 2, 0])


def channels_last(g, x, rank, function):
    y = function(g.Transpose(x, perm=[0, *range(2, rank + 2), 1]))
    return g.Transpose(y, perm=[0, rank + 1, *range(1, rank + 1)])


def excited(g, x, rank, draw):
    gate = g.Sigmoid(g.dense(g.Flatten(g.GlobalAveragePool(x))))
    return g.Mul(x, g.Reshape(gate, [-1, CHANNELS, *[1] * rank]))


def shuffled(g, x, rank, draw):
    first, second = g.Split(x, [1, 3], axis=1, results=2)
    return g.Concat(g.Tanh(second), first, axis=1)


# Each keeps the number of channels.
LAYERS = {
    "convolution": convolution,
    "pooling": pooling,
    "recurrence": recurrence,
    "excitation": excited,
    "shuffle": shuffled,
    "residual": lambda g, x, rank, draw: g.Relu(g.Add(x, convolution(g, x, rank, draw, same=True))),
    "silu": lambda g, x, rank, draw: g.Mul(x, g.Sigmoid(x)),
    "prelu": lambda g, x, rank, draw: g.PRelu(x, g.normal(CHANNELS, *[1] * rank)),
    "batch norm": lambda g, x, rank, draw: g.BatchNormalization(x, *g.normal(3, CHANNELS), np.ones(CHANNELS)),
    "dense": lambda g, x, rank, draw: channels_last(g, x, rank, lambda y: g.MatMul(y, g.normal(4, 4))),
    "layer norm": lambda g, x, rank, draw: channels_last(
        g, x, rank, lambda y: g.LayerNormalization(y, g.normal(4), epsilon=0.1)
    ),
    "pad": lambda g, x, rank, draw: g.Pad(
        x, [0, 0, *[2] * rank, 0, 0, *[1] * rank], draw(st.sampled_from([0.0, 1.5]))
    ),
    "every other": lambda g, x, rank, draw: g.Slice(x, [0], [99], [2], [2]),
    "upsample": lambda g, x, rank, draw: g.Resize(x, "", [1.0, 1.0, 2.0, 1.0][: rank + 2]),
}
ENDS = {
    "every position": lambda g, x, rank: x,
    "flat": lambda g, x, rank: g.Tanh(g.Flatten(x)),
    "mean": lambda g, x, rank: g.Softmax(g.dense(g.ReduceMean(x, list(range(2, rank + 2)), keepdims=0))),
    "least": lambda g, x, rank: g.ReduceMin(x, [2], keepdims=0),
    "last": lambda g, x, rank: g.Gather(x, -1, axis=2),
}


@settings(max_examples=80)
@given(st.integers(1, 2), st.booleans(), st.lists(st.sampled_from(list(LAYERS)), max_size=4), st.data())
def test_any_streamed_graph_agrees_with_onnxruntime(rank, last, layers, data):
    sizes = (7, 5)[:rank]
    g = Graph(("N", *sizes, CHANNELS) if last else ("N", CHANNELS, *sizes), opset=19, seed=len(layers))
    x = g.Transpose("x", perm=[0, rank + 1, *range(1, rank + 1)]) if last else "x"
    layers.insert(data.draw(st.integers(0, min(len(layers), 1))), "residual")
    for layer in layers:
        x = LAYERS[layer](g, x, rank, data.draw)
    model = imported(g.model(ENDS[data.draw(st.sampled_from(list(ENDS)))](g, x, rank)))
    assert model.input_stream == (Stream((*sizes, CHANNELS), rank) if last else Stream((CHANNELS, *sizes), 0))
    assert not any(isinstance(node, Unpack) for node in model.nodes)


@pytest.mark.parametrize(
    ("shape", "reshaped", "stream"),
    [
        (("N", 36), [-1, 1, 6, 6], Stream((36,))),
        (("N", 6, 6), [-1, 1, 6, 6], Stream((6, 6))),
        ((1, 1, 6, 6), [1, 1, 6, 6], Stream((1, 6, 6), 0)),
        (("N", 72), [-1, 2, 6, 6], Stream((2, 6, 6), 0)),
    ],
)
def test_the_input_is_streamed_as_the_first_window_needs(shape, reshaped, stream):
    g = Graph(shape)
    x = g.Conv(g.Reshape(g.Div("x", 255.0), reshaped), g.normal(3, reshaped[1], 3, 3))
    model = imported(g.model(g.dense(g.Flatten(g.Relu(x)), 48, 2)))
    assert (model.input_stream, model.dense_weights) == (stream, 27 * reshaped[1] + 96)
    assert [type(node) for node in model.nodes].count(Window) == 2  # the kernel's, and one to flatten


def test_scales_and_outputs_count_channels():
    g = Graph(("N", 2, 6))
    proto, rows = g.model(g.Conv("x", g.normal(3, 2, 3))), g.normal(5, 12)
    found = import_model(proto, "y2")
    expected = run_onnxruntime(proto, (rows - 1) * np.repeat([2, 3], 6))[0][:, 8:]
    np.testing.assert_allclose(with_input_scaling(found.model, [2, 3], 1).scores(rows), expected, atol=1e-4)
    found.check(rows, [2, 3], 1)


def test_qonnx_convolutions_equal_their_int8_spelling():
    def build(quantised):
        g = Graph(("N", 2, 5, 5))
        scales = np.array([1 / 32, 1 / 64, 3 / 64])
        x = g.Conv(
            quantised(g, "x", np.array(1 / 16)), quantised(g, g.normal(3, 2, 3, 3), scales), pads=[1] * 4
        )
        return g.model(
            g.MaxPool(quantised(g, g.Relu(x), np.array(1 / 4)), kernel_shape=[2, 2], strides=[2, 2])
        )

    def qonnx(g, x, scale):
        return g.Quant(x, scale.reshape(-1, 1, 1, 1), 0.0, 8.0, domain="qonnx.custom_op.general", signed=1)

    def int8(g, x, scale):
        grid = scale, np.zeros(scale.shape, np.int8)
        return g.DequantizeLinear(g.QuantizeLinear(x, *grid, axis=0), *grid, axis=0)

    model, rows = load_model(build(qonnx)), np.random.default_rng(0).normal(size=(20, 50))
    assert model.is_quantised
    assert np.array_equal(model.scores(rows), run_onnxruntime(build(int8), rows)[0])


def test_a_decoder_makes_its_own_positions():
    g = Graph()
    x = g.Reshape(g.Relu(g.dense("x", 4, 12)), [-1, 2, 6])
    model = imported(g.model(g.Conv(g.Pad(x, [0, 0, 1, 0, 0, 1], mode="reflect"), g.normal(3, 2, 3))))
    assert (model.input_stream, model.output_stream) == (None, Stream((3, 6), 0))


def test_steps_first_and_hard_sigmoids():
    g = Graph((9, 1, CHANNELS))
    options = {"activations": ["HardSigmoid", "Tanh"], "activation_alpha": [0.2], "activation_beta": [0.5]}
    proto = g.model(cell(g, cell(g, "x", "GRU", g.normal(1, 1, CHANNELS), **options)[0], "LSTM")[2])
    found, rows = import_model(proto), g.normal(5, 9 * CHANNELS)
    session = onnxruntime_session(proto)
    expected = [session.run(None, {"x": row.reshape(9, 1, -1).astype(np.float32)})[0].ravel() for row in rows]
    np.testing.assert_allclose(found.model.scores(rows), expected, atol=1e-5)
    assert found.model.input_stream == Stream((9, CHANNELS), 1)
    found.check(rows)


@pytest.mark.parametrize("exporter", ["dynamo", "script", "opset13"])
def test_what_pytorch_exports(exporter):
    model = imported(onnx.load(Path(__file__).with_name("recorded") / f"torch_sequences_{exporter}.onnx"))
    kinds = [type(node) for node in model.nodes]
    assert (model.input_stream, kinds.count(State), kinds.count(Unpack)) == (Stream((5, 3)), 4, 0)


def own_state(kind):
    """A graph of one step, and the names of its states."""
    g = Graph(
        (1, 1, CHANNELS), inputs=["x", "a", "b"][: 2 + (kind == "LSTM")] if kind in GATES else ["x", "state"]
    )
    if kind in GATES:
        every, *updates = cell(g, "x", kind, *(each.name for each in g.inputs[1:]))
        return g.model(g.MatMul(every, g.normal(4, 2)), *updates)
    update = g.Tanh(g.Add(g.MatMul("state", g.normal(4, 4) / 2), "x"))
    g.nodes.append(helper.make_node("Identity", [update], ["new_state"]))
    return g.model(g.MatMul(g.Sub(update, "state"), g.normal(4, 2)), "new_state")


@pytest.mark.parametrize("kind", [*GATES, "by hand"])
def test_a_graph_that_passes_its_state_keeps_it(kind):
    proto, rows = own_state(kind), np.random.default_rng(0).normal(size=(12, CHANNELS))
    session, expected = onnxruntime_session(proto), []
    state = {each.name: np.zeros((1, 1, CHANNELS), np.float32) for each in proto.graph.input[1:]}
    for row in rows:
        y, *updates = session.run(None, {"x": row.reshape(1, 1, -1).astype(np.float32), **state})
        state = dict(zip(state, updates, strict=True))
        expected.append(y.ravel())
    found = import_model(proto)
    assert found.model.is_stateful
    np.testing.assert_allclose(found.model.scores(rows), expected, atol=1e-5)
    np.testing.assert_allclose(found.original.run(rows).scores, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "build", "message"),
    [
        ((5, 1, 4), lambda g: cell(g, "x", "GRU", direction="bidirectional")[0], "a bidirectional layer"),
        ((5, 1, 4), lambda g: cell(g, "x", "GRU", g.Slice("x", [0], [1], [0]))[0], "first state comes from"),
        (("N", 4, "T"), lambda g: g.Conv("x", g.normal(4, 4, 3)), "its length is not stated"),
        (("N", 1, 4, 4, 4), lambda g: g.Conv("x", g.normal(1, 1, 2, 2, 2)), "three axes"),
        (("N", 4, 6), lambda g: g.ConvTranspose("x", g.normal(4, 4, 3)), "a transposed convolution"),
        (("N", 4, 6), lambda g: g.Resize("x", "", [1.0, 1.0, 2.0], mode="linear"), "it interpolates"),
        (("N", 4, 6), lambda g: g.Resize("x", "", [1.0, 1.0, 1.5]), "it resizes by"),
        (("N", 4, 6), lambda g: g.MatMul(g.Transpose("x", perm=[0, 2, 1]), "x"), "as in attention"),
        (
            (1, 1, 100, 100),
            lambda g: g.Conv("x", g.normal(1, 1, 50, 70), pads=[20] * 4),
            "the limit is 8,388,608",
        ),
    ],
)
def test_refusal(shape, build, message):
    g = Graph(shape)
    with pytest.raises(InputError, match=message):
        load_model(g.model(build(g)))


@pytest.mark.parametrize(
    "sample",
    [
        "samples/onnx/conv1d_small_keras",
        "samples/field/conv2d_small_mp_keras",
        *(f"tasks/{task}/model" for task in ("har-cnn", "har-gru", "mnist-cnn")),
    ],
)
def test_sample_agrees_with_onnxruntime(shared, sample):
    found = import_model(path := shared / f"{sample}.onnx")
    rows = np.random.default_rng(0).uniform(0, 255 if "mnist" in sample else 1, (6, len(found.model.columns)))
    assert_agrees(found.model, onnx.load(path), rows)
    np.testing.assert_allclose(
        found.original.run(rows).scores, run_onnxruntime(onnx.load(path), rows)[0], atol=1e-3
    )
    assert found.model.input_stream
