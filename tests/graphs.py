"""Float graphs with joins: random ones, and the usual shapes."""

from functools import partial

import numpy as np

from netlathe.gen.graph import cells, streams
from netlathe.gen.graph.builder import Builder
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.stream_nodes import Stream

CURVES = ["relu", "relu", "tanh", "sigmoid", "elu", "selu", "softplus", "softsign", "mish", "hard_swish",
          "hard_sigmoid", "abs", "square", "gelu", "leaky_relu"]  # fmt: skip


class Net(Builder):
    """A builder that draws its own weights."""

    def __init__(self, features, seed=0):
        super().__init__(features)
        self.rng = np.random.default_rng(seed)

    def dense(self, x, lanes, kind="linear", **settings):
        weights = self.rng.normal(size=(self.width(x), lanes)) / self.width(x) ** 0.5
        sums = self.linear(x, weights, self.rng.normal(size=lanes) * 0.3)
        return self.activate(sums, Activation(kind, **settings))

    def model(self, *heads, **fields):
        columns = tuple(Column(name=f"x{n}") for n in range(self.width(self.input)))
        outputs = tuple(f"y{n}" for n in range(sum(map(self.width, heads))))
        return self.finish(heads, columns=columns, named=False, outputs=outputs, **fields)

    def curved(self, x, lanes):
        kind = str(self.rng.choice(CURVES))
        leak = {"elu": 1.0, "leaky_relu": tuple(self.rng.uniform(-0.2, 0.5, lanes).tolist())}.get(kind, 0.0)
        return self.dense(x, lanes, kind, leak=leak)

    def grown(self, x, earlier):
        """One more random stage, which reads `x` and perhaps an earlier value."""
        rng, lanes = self.rng, self.width(x)
        other = str(rng.choice(earlier))
        match int(rng.integers(7)):
            case 0:
                return self.join(str(rng.choice(["add", "subtract"])), x, self.dense(other, lanes))
            case 1:
                return self.join(
                    str(rng.choice(["add", "subtract", "minimum", "maximum"])), x, self.curved(other, lanes)
                )
            case 2:
                return self.join("multiply", x, self.dense(other, int(rng.choice([1, lanes])), "sigmoid"))
            case 3:
                return self.gather([x, other], rng.permutation(lanes + self.width(other))[:5])
            case 4:
                return self.gather([x, self.reduce(str(rng.choice(["sum", "mean", "min", "max"])), other)])
            case 5:
                wide = self.normalise(self.dense(x, 5), 0.1, centred=bool(rng.integers(2)))
                return self.scale(wide, rng.uniform(0.5, 2, 5), rng.normal(size=5))
        return self.curved(x, int(rng.integers(2, 5)))


def random_graph(seed, features=4):
    """A classifier, or a regression with up to three heads."""
    net = Net(features, seed)
    values = [net.input, net.curved(net.input, 3)]
    for _ in range(net.rng.integers(1, 4)):
        values.append(net.grown(values[-1], values))
    last = values[-1]
    if net.rng.random() < 0.25:
        return net.model(net.softmax(net.dense(net.gather([last, net.input]), 3)), labels=("a", "b", "c"))
    heads = [
        net.dense(last, 2),
        net.dense(last, 1, "tanh"),
        net.softmax(net.dense(last, 2)),
        net.reduce("sum", last),
    ]
    return net.model(*(heads[n] for n in net.rng.permutation(4)[: net.rng.integers(1, 4)]))


def residual(net):
    h = net.dense(net.input, 8, "relu")
    return net.model(net.dense(net.join("add", h, net.dense(h, 8, "relu")), 3))


def residual_stream(net):
    h = net.dense(net.input, 8, "relu")
    h = net.activate(net.join("add", h, net.dense(net.dense(h, 8, "relu"), 8)), Activation("relu"))
    return net.model(net.dense(h, 3))


def gated(net):
    return net.model(
        net.dense(net.join("multiply", net.dense(net.input, 8), net.dense(net.input, 8, "sigmoid")), 3)
    )


def normalised(net):
    h = net.normalise(net.dense(net.input, 8), 1e-5)
    return net.model(net.dense(net.scale(h, net.rng.uniform(0.5, 2, 8), net.rng.normal(size=8)), 3))


def prelu(net):
    return net.model(
        net.dense(net.dense(net.input, 8, "leaky_relu", leak=tuple(np.linspace(-0.1, 0.4, 8).tolist())), 3)
    )


def own_error(net, kind="square"):
    rebuilt = net.dense(net.dense(net.input, 4, "relu"), net.width(net.input))
    return net.reduce("mean", net.activate(net.join("subtract", rebuilt, net.input), Activation(kind)))


def autoencoder(net):
    return net.model(own_error(net))


def detector(net):
    return net.model(net.threshold(own_error(net), 2.5), labels=("ok", "fault"))


def actor_critic(net):
    h = net.dense(net.input, 8, "relu")
    return net.model(net.scale(net.dense(h, 1, "tanh"), 2.5), net.dense(h, 1))


SHAPES = [residual, residual_stream, gated, normalised, prelu, autoencoder, detector, actor_critic]


class Streamed(Net):
    """A builder of streamed graphs, which draws its own weights."""

    def conv(self, x, filters, extent, kind="relu", groups=1, **window):
        members = self.width(x) // groups
        shape = (*np.broadcast_to(extent, len(self.positions(x))), members, filters)
        kernel = self.rng.normal(size=shape) * (2 / np.prod(shape[:-1])) ** 0.5
        sums = streams.convolve(self, x, kernel, self.rng.normal(size=filters) * 0.2, **window)
        return self.activate(sums, Activation(kind))

    def gates(self, x, units, count):
        def drawn(*shape):
            return self.rng.normal(size=shape) / shape[0] ** 0.5

        return [
            cells.Gate(drawn(self.width(x), units), drawn(units, units), drawn(units), None, drawn(units))
            for _ in range(count)
        ]

    def cell(self, kind, x, units):
        if kind == "lstm":
            return cells.lstm(self, x, self.gates(x, units, 4))[0]
        if kind == "rnn":
            return cells.simple_rnn(self, x, self.gates(x, units, 1)[0])
        return cells.gru(self, x, self.gates(x, units, 3), reset_after=kind == "gru")


def small_cnn(seed=0):
    net = Streamed(Stream((2, 7, 6), 0), seed)
    x = net.conv(net.scale(net.input, [2, 0.5], [0.3, -1]), 4, 3, padding=[(1, 1), (1, 1)])
    x = streams.pool(net, "max", x, 2, 2, [(0, 1), (0, 0)])
    return net.model(net.softmax(net.dense(streams.flatten(net, x, False), 3)), labels=("a", "b", "c"))


def separable_residual(seed=0):
    net = Streamed(Stream((12, 2), 1), seed)
    x = net.conv(net.input, 4, 3, stride=2)
    inner = net.conv(net.conv(x, 8, 2, "linear", groups=4, dilation=2, padding=[(2, 0)]), 4, 1, "linear")
    x = net.activate(net.join("add", x, inner), Activation("relu"))
    return net.model(net.dense(streams.global_pool(net, "mean", x), 2))


def denoiser(seed=0):
    net = Streamed(Stream((8,)), seed)
    x = streams.pool(net, "mean", net.conv(net.input, 3, 3, "tanh", padding=[(1, 1)]), 3, 2, [(1, 1)])
    excited = net.join("multiply", x, net.dense(streams.global_pool(net, "max", x), 3, "sigmoid"))
    x = net.conv(streams.pad(net, streams.upsample(net, excited, 2), [(1, 1)]), 2, 3, "linear")
    return net.model(x, output_stream=Stream((2, 8), 0))


def decoder(seed=0):
    net = Streamed(3, seed)
    x = streams.unflatten(net, net.dense(net.input, 8, "relu"), [4], False)
    return net.model(net.conv(x, 1, 2, "linear"))


def recurrent(kind, seed=0):
    net = Streamed(Stream((10, 2), 1), seed)
    return net.model(net.dense(streams.at_step(net, net.cell(kind, net.input, 4)), 2))


def stacked(seed=0):
    net = Streamed(Stream((6, 2), 1), seed)
    return net.model(net.dense(net.cell("gru", net.cell("lstm", net.input, 3), 3), 1))


def filter_with_state(seed=1):
    net = Streamed(2, seed)
    state = net.state(net.input, [0.5, 0, 0])
    update = net.join("add", net.scale(state, 0.9), net.dense(net.gather([net.input, state]), 3, "tanh"))
    net.feed_back(state, update)
    return net.model(net.dense(state, 1))


def random_stream(seed):
    """A few random layers on a sequence or an image, and then a class, some numbers or a stream."""
    rng = np.random.default_rng(seed)
    size, channels = [(16,), (7, 6)][rng.integers(2)], int(rng.integers(1, 4))
    net = Streamed(
        Stream((channels, *size), 0) if rng.integers(2) else Stream((*size, channels), len(size)), seed
    )
    x = net.scale(net.input, rng.uniform(-2, 2, channels), rng.normal(size=channels))
    same = [(1, 1)] * len(size)
    for _ in range(rng.integers(1, 4)):
        kind, lanes = str(rng.choice(["relu", "relu", "tanh", "linear", "hard_swish"])), net.width(x)
        match int(rng.integers(7)):
            case 0:
                x = net.conv(x, 2 * lanes, 3, kind, groups=lanes, padding=same)
            case 1:
                x = net.join("add", x, net.conv(x, lanes, 2, kind, dilation=2, padding=same))
            case 2:
                x = streams.pool(
                    net, str(rng.choice(["max", "mean"])), x, 3, 2, same, counts_padding=rng.random() < 0.5
                )
            case 3:
                x = net.gather([net.conv(x, 2, 1, kind), streams.pool(net, "max", x, 3, 1, same)])
            case 4 if len(size) == 1:
                x = net.cell(str(rng.choice(CELLS)), x, 3)
            case _:
                x = net.conv(x, 4, 3, kind, stride=int(rng.integers(1, 3)), padding=same)
    match int(rng.integers(4)):
        case 0:
            return net.model(
                net.dense(streams.flatten(net, x, rng.random() < 0.5), 3), labels=("a", "b", "c")
            )
        case 1:
            return net.model(net.dense(streams.global_pool(net, str(rng.choice(["max", "mean"])), x), 2))
        case 2:
            return net.model(streams.global_pool(net, "mean", net.conv(x, 2, 1, "linear")))
    return net.model(streams.upsample(net, x, 2) if rng.random() < 0.3 else x)


CELLS = ["rnn", "gru", "gru, reset first", "lstm"]
STREAMED = {
    each.__name__: each
    for each in (small_cnn, separable_residual, denoiser, decoder, stacked, filter_with_state)
}
STREAMED |= {kind: partial(recurrent, kind) for kind in CELLS}
