"""`--max-latency` and the estimate of placed cells against nextpnr, on designs that were not used to tune them."""

import re
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench._common import header, random_network, row
from bench.estimates import Options, clusters, surface
from netlathe.api.generate import generate
from netlathe.api.report import report
from netlathe.api.train import train
from netlathe.gen.graph import streams
from netlathe.gen.graph.builder import Builder
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.stream_nodes import Stream

SEED = 303  # the margin and the count of cells were set on seeds below 10
DEVICE = "ecp5-25k"
_CODED: Options = {"inputs": "coded", "tolerance": 3}
_BYTES: Options = {"weight_bits": 6, "activation_bits": 6, "input_range": (-2.0, 2.0), "inputs": "coded"}


def _convolutional(generator: np.random.Generator, steps: int, filters: int) -> Graph:
    net = Builder(Stream((steps, 1), 1))
    x = streams.convolve(net, net.input, generator.normal(size=(3, 1, filters)), np.zeros(filters))
    x = streams.global_pool(net, "max", net.activate(x, Activation("relu")))
    y = net.linear(x, generator.normal(size=(filters, 1)), np.zeros(1))
    return net.finish([y], columns=(Column(name="x"),), named=False, outputs=("y",))


def designs(seed: int) -> Iterator[tuple[str, Any, Options, float]]:
    """Names, models, the options of `generate`, and the limit as a multiple of the least that is offered."""
    generator = np.random.default_rng(seed)

    def some(least: int, most: int) -> int:
        return int(generator.integers(least, most + 1))

    def trained(family: str, data: Any, options: Options, **settings: Any) -> tuple[Any, Options]:
        model = train(family, data, target="y", hold_back=0, seed=seed, **settings).model
        return model, {"data": data, "target": "y", "seed": seed} | options

    def classes() -> Any:
        return clusters(generator, some(3, 5), some(3, 4))

    yield "mlp, ReLU", *trained("mlp", classes(), _CODED, hidden=[some(6, 9)]), 1
    yield "mlp, tanh", *trained("mlp", surface(generator, 2), _CODED, hidden=[some(3, 4)]), 1.3
    yield "mlp, fixed widths", random_network([some(4, 5), some(4, 5), 3], seed), _BYTES, 1.1
    yield "mlp, at 100 MHz", random_network([3, some(4, 5), 2], seed), _BYTES | {"clock": 100}, 1.2
    wide = random_network([some(8, 10), some(14, 18), 3], seed)
    yield "mlp, wide", wide, _BYTES | {"arch": "folded"}, 2.5
    yield "kohonen", *trained("kohonen", classes(), _CODED, map=f"2x{some(2, 3)}"), 30
    yield "logical", *trained("logical", classes(), {}, bins=some(3, 4)), 1
    refit: Options = {"max_drop": 4, "inputs": "coded", "max_seconds": 6}
    yield (
        "mlp, refitted",
        *trained("mlp", clusters(generator, 6, 5), refit | {"max_latency": 40}, hidden=[8]),
        1,
    )
    conv = _convolutional(generator, some(20, 28), some(2, 3))
    yield "convolutional, streamed", conv, _BYTES, 1
    yield "convolutional, one array", conv, _BYTES | {"arch": "folded"}, 1.3
    # Larger cores, whose wires are longer.
    yield "mlp, 400 weights", random_network([some(11, 13), some(19, 22), 6], seed), _BYTES, 1
    yield "mlp, raw inputs", *trained("mlp", clusters(generator, 12, 6), {}, hidden=[some(20, 24)]), 1.5
    yield (
        "mlp, 4,000 weights",
        random_network([16, 64, some(30, 34), 32, 5], seed),
        _BYTES | {"arch": "folded"},
        1.2,
    )
    yield "rbf", *trained("rbf", surface(generator, 3), {}, centres=some(8, 10)), 2
    yield "mamdani", *trained("mamdani", surface(generator, 2), {}, max_rules=some(6, 9), epochs=20), 1.2


def least_latency(model: Any, folder: str, options: Options) -> int:
    """What a refusal offers."""
    try:
        generate(model, output=folder, max_latency=1, **options)
    except CheckError as refusal:
        if offer := re.search(r"Use --max-latency (\d+)", str(refusal)):
            return int(offer[1])
        raise
    raise AssertionError("no core takes a nanosecond")


def run(seed: int = SEED) -> None:
    timing = "Limit ns", "Clocks", "MHz chosen", "MHz routed", "Routed ns", "Holds"
    header("Design", "Schedule", *timing, "LUTs", "Cells", "Cells placed", "Error %")
    for name, model, given, slack in designs(seed):
        options: Options = {**given, "device": DEVICE}
        with tempfile.TemporaryDirectory() as folder:
            if "max_latency" not in options:
                options["max_latency"] = round(slack * least_latency(model, folder, options))
            found = report(generate(model, output=folder, **options), pnr=True)
        design, placed, limit = found.design, found.placement, options["max_latency"]
        assert placed and design.estimate.cells
        # A core cannot be said to run faster than its constraint, or than routing allows.
        taken = design.latency_ns(min(design.target_mhz, placed.clock_mhz))
        clocks = design.latency_cycles, f"{design.target_mhz:g}", placed.clock_mhz
        verdict = f"{taken:.1f}", "yes" if taken <= limit else "no"
        cells = design.estimate.lut, design.estimate.cells, placed.lut
        row(name, design.arch, limit, *clocks, *verdict, *cells, f"{100 * (cells[1] / cells[2] - 1):+.1f}")
