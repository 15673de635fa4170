"""A hardened network as a float graph whose quantisers do all its rounding, so that the walker builds it exactly."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from netlathe.gen import prices
from netlathe.gen.graph.builder import Builder
from netlathe.gen.options import Options
from netlathe.gen.quantise.activations import clip_limits
from netlathe.gen.quantise.curves import MAX_INPUT_BITS
from netlathe.gen.quantise.outputs import OutputFormats
from netlathe.gen.quantise.rounding import nearest_digits
from netlathe.gen.quantise.windows import balanced_step
from netlathe.learn.shrink.shift_add.batches import Amounts, Batches
from netlathe.learn.shrink.shift_add.curvature import Curvature
from netlathe.learn.shrink.shift_add.network import TOP
from netlathe.learn.shrink.shift_add.source import Source
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Gather, Linear
from netlathe.reference.operations import AnyOperation

_SCORE_STEP, _LEAST_SCORE_BITS = 2.0**-7, 4  # of a classifier's scores, and below the point of their logits
# The curvature says nothing of large changes: a class that never wins has none, until its bias is dropped.
_LARGEST_BIAS_ERROR = 0.25
_LEAST_WEIGHT = 2.0**-18  # of the largest into one sum; the walker finds no finer grid, and none would matter
_ADDRESS_HEADROOM = 0.25  # of an output's table, beyond the sums seen, which span about 1


@dataclass(frozen=True)
class _Layers:
    """Every value between layers is a whole number: a unit's code."""

    builder: Builder
    price: float

    def floor(self, x: str, name: str, top: int | None = None) -> str:
        steps = Activation("steps", low=None if top is None else 0, high=top, rounding="floor")
        return self.builder.activate(x, steps, name)

    def sums(
        self, codes: str, seen: Curvature, kept: Codes, added: Floats | float = 0.0, in_steps: bool = True
    ) -> str:
        """A layer's sums plus `added`, of which `kept` bits below the point will be used.

        `in_steps`, they count in the lowest of those bits, so that a quantiser can follow them directly.
        """
        builder, layer, taps = self.builder, seen.layer, seen.layer.taps
        read = builder.gather([codes], taps.source.tolist(), f"{layer.name} reads")
        dropped = layer.widest(len(seen.units))[taps.source] - taps.bits
        read = builder.scale(read, np.exp2(-dropped), name=f"{layer.name} top bits")
        read = self.floor(read, f"{layer.name} taps")
        weights = np.zeros((len(taps.source), len(layer.bias)))
        np.add.at(weights, (taps.of_edge, layer.target), np.ldexp(np.float64(layer.weight), -layer.bits))
        fraction = np.array(kept)
        np.maximum.at(fraction, layer.target, layer.bits - np.frexp(layer.weight)[1] + 1)
        # The terms are whole numbers, so rounding the bias down changes nothing. Fewer digits may, and save LUTs.
        exact = np.floor(np.ldexp(np.float64(layer.bias) + added, fraction))
        curvature = np.maximum(
            seen.importance.sum(axis=1, dtype=np.float64), self.price / _LARGEST_BIAS_ERROR**2
        )
        bias, _ = nearest_digits(exact, np.ldexp(curvature, -2 * fraction), np.array(self.price / 2))
        up = kept * in_steps
        grain = np.exp2(np.floor(np.log2(_LEAST_WEIGHT * np.abs(weights).max(axis=0) + 1e-300)))
        return builder.linear(
            read, np.ldexp(np.rint(weights / grain) * grain, up), np.ldexp(bias, up - fraction), layer.name
        )

    def hidden(self, codes: str, seen: Curvature, bits: Codes) -> str:
        name, sums = seen.layer.name, self.sums(codes, seen, bits, in_steps=False)
        clipped = self.builder.activate(sums, Activation("clip", low=0.0, high=float(TOP)))
        return self.floor(self.builder.scale(clipped, np.exp2(bits), name=f"{name} steps"), f"{name} codes")

    def _bits_worth_keeping(self, sensitivity: Floats) -> Codes:
        steps = balanced_step(sensitivity, self.price * prices.OUTPUT_BIT)
        return np.asarray(np.clip(-np.rint(np.log2(steps)), -8, 24), int)

    def logits(self, codes: str, seen: Curvature, gain: float, numeric: bool) -> str:
        bits = int(self._bits_worth_keeping(seen.importance.sum(axis=1).mean()))
        kept = np.full(len(seen.layer.bias), max(bits, _LEAST_SCORE_BITS) if numeric else bits)
        whole, steps = (
            self.floor(self.sums(codes, seen, kept), "logit steps"),
            np.ldexp(gain, -kept),
        )
        return self.builder.scale(whole, steps, steps / 2, "logits")

    def amounts(
        self, codes: str, seen: Curvature, batches: Amounts, names: tuple[str, ...], options: Options
    ) -> tuple[str, Floats]:
        """A regression's last sums in the user's units, and the steps of its outputs."""
        kept, units = self._bits_worth_keeping(seen.importance.sum(axis=1)), batches.units
        if clip_limits(batches.activation) is not None:
            formats = OutputFormats(names, np.ldexp(units, -kept), options)
            kept = np.rint(np.log2(units / formats.steps)).astype(int)
            sums = self.sums(codes, seen, kept, (formats.steps / 2 - formats.origins) / units)
            whole = self.floor(sums, "output steps")
            return self.builder.scale(whole, formats.steps, formats.origins, "outputs"), formats.steps
        reached, steps = seen.layer.sums(seen.taps).astype(np.float64), np.ldexp(units, -kept)
        lows = np.floor(np.ldexp(reached.min(axis=1) - _ADDRESS_HEADROOM, kept))
        top = int((np.ldexp(reached.max(axis=1) + _ADDRESS_HEADROOM, kept) - lows).max())
        sums, top = self.sums(codes, seen, kept, np.ldexp(-lows, -kept)), min(top, (1 << MAX_INPUT_BITS) - 1)
        address = self.floor(sums, "address", top)
        return self.builder.scale(address, steps, steps * (lows + 0.5), "outputs"), steps / 4


def as_graph(
    seen: list[Curvature],
    sharpness: float,
    price: float,
    batches: Batches,
    source: Source,
    model: Model,
    options: Options,
) -> tuple[Graph, Floats]:
    """The graph, which reads the codes of the network's inputs, and the steps of its numeric outputs."""
    builder = Builder(len(seen[0].units))
    layers, x = _Layers(builder, price), builder.input
    for view, following in pairwise(seen):
        x = layers.hidden(x, view, following.layer.widest(len(view.layer.bias)))
    if isinstance(batches, Amounts):
        x, steps = layers.amounts(x, seen[-1], batches, model.outputs, options)
    else:
        x = layers.logits(x, seen[-1], batches.units[0] * sharpness, options.builds_scores(model))
        steps = np.full(builder.width(x), _SCORE_STEP)
    x = builder.activate(x, source.ending, "scores")
    x = x if source.tail == "none" else builder.softmax(x, source.tail == "log_softmax", "scores")
    columns = tuple(Column(name=f"x{n}") for n in range(len(seen[0].units)))
    fields: dict[str, Any] = {
        "columns": columns,
        "named": False,
        "outputs": model.outputs,
        "labels": model.labels,
    }
    return Graph(nodes=tuple(builder.nodes.values()), result=x, quantised=True, **fields), steps


def in_layers(operations: list[AnyOperation], graph: Graph) -> list[AnyOperation]:
    """The quantisers' operations put in the layer that they serve. As layers of their own, they would add clocks."""
    names = (node.name for node in graph.nodes if isinstance(node, Linear))
    owners, layer = {}, ""
    for node in graph.nodes:
        layer = next(names) if isinstance(node, Gather) else layer
        owners[node.name] = "scores" if node.name.startswith("scores") else layer
    return [replace(op, layer=owners.get(op.name) or owners.get(op.layer, op.layer)) for op in operations]
