"""Whether `--tolerance` holds on fresh samples, over seeded convolutional and recurrent networks and awkward signals."""

import tempfile
from collections.abc import Iterable

import numpy as np
from scipy.signal import lfilter

import netlathe
from bench._common import header, row
from bench.promises import TAILS, needed_tolerances, summarise
from netlathe.gen.graph import cells, streams
from netlathe.gen.graph.builder import Builder
from netlathe.gen.options import DEFAULT_TOLERANCE
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.stream_nodes import Stream

NETWORKS = 60
_FRESH = 40_000
SIGNALS = ("normal", "uniform", "lognormal", "Student's t", "shared scale")
_ACTIVATIONS = [Activation("relu")] * 3 + [Activation("leaky_relu", leak=0.1)]
_ACTIVATIONS += [Activation("tanh"), Activation("gelu"), Activation("hard_swish")]


def _network(random: np.random.Generator, steps: int, channels: int, classifies: bool) -> Graph:
    def weights(*shape: int) -> Floats:
        return np.asarray(random.normal(size=shape) / np.prod(shape[:-1]) ** 0.5)

    net = Builder(Stream((steps, channels), 1))
    x = net.input
    for _ in range(random.integers(1, 3)):
        filters = int(random.integers(3, 8))
        x = streams.convolve(net, x, 1.4 * weights(3, net.width(x), filters), random.normal(size=filters) / 5)
        x = net.activate(x, _ACTIVATIONS[random.integers(len(_ACTIVATIONS))])
        if random.random() < 0.5:
            x = streams.pool(net, "max" if random.random() < 0.5 else "mean", x, 2, 2)
    match int(random.integers(4)):
        case 0:
            x = streams.flatten(net, x, False)
        case 1:
            gates = [
                cells.Gate(weights(net.width(x), 4), weights(4, 4), weights(4), None, weights(4))
                for _ in "rzn"
            ]
            x = streams.at_step(net, cells.gru(net, x, gates, reset_after=True))
        case way:
            x = streams.global_pool(net, "max" if way == 2 else "mean", x)
    return net.finish(
        [net.linear(x, weights(net.width(x), 2))],
        columns=tuple(Column(name=f"x{n}") for n in range(steps * channels)),
        named=False,
        outputs=("a", "b"),
        labels=("a", "b") * classifies,
    )


def study(seed: int) -> float:
    """The worst promise's figure over its limit."""
    random, signal = np.random.default_rng(seed), SIGNALS[seed % len(SIGNALS)]
    steps, channels = int(random.choice([24, 64])), int(random.integers(1, 4))
    count, memory = int(random.choice([100, 400, 2000])), float(random.choice([0, 0.8]))

    def draw(count: int) -> Floats:
        noise = TAILS[signal](random, (count, steps * channels)).reshape(count, steps, channels)
        return np.asarray(lfilter([1 - memory / 2], [1, -memory], noise, axis=1).reshape(count, -1))

    given, classifies = draw(count), random.random() < 0.25
    model = _network(random, steps, channels, classifies)
    while classifies and np.bincount(model.classes(given), minlength=2).min() < count / 10:
        model = _network(random, steps, channels, classifies)
    with tempfile.TemporaryDirectory() as folder:
        try:
            core = netlathe.generate(model, data=given, seed=seed, output=folder)
        except CheckError as error:
            row(seed, signal, count, "", "", f"refused: {str(error).splitlines()[0]}")
            return np.inf
        needed = needed_tolerances(model, core, given, draw(_FRESH))
    worst = max(needed, key=needed.__getitem__)
    row(seed, signal, count, core.design.estimate.lut, f"{needed[worst] / DEFAULT_TOLERANCE:.2f}", worst)
    return needed[worst] / DEFAULT_TOLERANCE


def run(seeds: Iterable[int] = range(NETWORKS)) -> None:
    header("Seed", "Signal", "Samples", "LUTs", "Of the limit", "Set by")
    summarise(map(study, seeds))
