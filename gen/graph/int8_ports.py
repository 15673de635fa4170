"""The int8 formats at the two ends of a network that runs in integers, which its ports keep."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from netlathe.gen.options import Options
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import AnyNode, Graph, ancestry
from netlathe.reference.models.int8 import Lookup, Rescale
from netlathe.reference.models.nodes import INPUT, Gather, Join, Linear, Quantiser, Reduce, Scale
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Unpack, Window
from netlathe.reference.ports import Format

_BITS = 8


@dataclass(frozen=True)
class _Lane:
    """`gain * x + offset`, where x is a lane of the input or of a node that is not affine."""

    source: str
    index: int
    gain: float = 1.0
    offset: float = 0.0

    def scaled(self, gain: float, offset: float) -> "_Lane":
        return replace(self, gain=self.gain * float(gain), offset=self.offset * float(gain) + float(offset))


def _lanes(graph: Graph) -> dict[str, list[_Lane]]:
    shapes = graph.shapes()

    def own(name: str) -> list[_Lane]:
        return [_Lane(name, index) for index in range(shapes[name][-1])]

    def step(node: AnyNode, *sources: list[_Lane]) -> list[_Lane]:
        lanes = [lane for source in sources for lane in source]
        match node:
            case Gather():
                return [lanes[index] for index in node.lanes]
            case Scale():
                return list(map(_Lane.scaled, lanes, node.gain, node.offset))
            case Reshape() | Repeat() | Feedback():
                return sources[0]
            case Window():
                return [lane for lane in lanes for _ in range(node.taps)]
            case Reduce(kind="max") if len(set(lanes)) == node.groups:  # pooling
                return lanes[:: len(lanes) // node.groups]
            case Linear(groups=1) if (np.count_nonzero(node.weights, axis=0) == 1).all():
                picked = [lanes[index] for index in (node.weights != 0).argmax(axis=0)]
                return list(map(_Lane.scaled, picked, node.weights.sum(axis=0), node.bias))
        return own(node.name)

    found = {INPUT: own(INPUT)}
    for node in graph.nodes:
        found[node.name] = step(node, *(found[source] for source in node.sources))
    return found


def _field_names(model: Graph) -> tuple[list[str], list[str]]:
    """Of the input and of the output. The values of a stream share their channel's name."""
    return list(dict.fromkeys(column.name for column in model.columns)), list(dict.fromkeys(model.outputs))


def _is_signed(node: AnyNode | None) -> bool | None:
    """Whether the node gives int8 or uint8 codes. None if it gives neither."""
    if isinstance(node, Rescale | Lookup):
        return node.signed
    if isinstance(node, Quantiser) and node.activation.low is not None and node.activation.high is not None:
        low, high = node.activation.low, node.activation.high
        return True if -128 <= low <= high <= 127 else False if 0 <= low <= high <= 255 else None
    return None


def _format(signed: bool, scale: float, offset: float) -> Format:
    """Folding leaves errors in the last digits of the model's single-precision scale and its zero point."""
    single = float(np.float32(scale))
    scale = single if np.isclose(single, scale, rtol=1e-13, atol=0) else scale
    codes = round(offset / scale)
    offset = codes * scale if np.isclose(codes * scale, offset, rtol=1e-13, atol=0) else offset
    return Format(bits=_BITS, signed=signed, scale=scale, offset=offset + 0.0)


def port_formats(model: Model) -> tuple[dict[str, Format], dict[str, Format]]:
    """The formats of those inputs and outputs that have one, by name."""
    if not (isinstance(model, Graph) and model.int8 and model.is_plain):
        return {}, {}
    lanes, nodes = _lanes(model), {node.name: node for node in model.nodes}
    wanted: defaultdict[int, set[Format]] = defaultdict(set)
    for node in model.nodes:
        signed = _is_signed(node)
        if isinstance(node, Quantiser) and signed is not None:
            middle = {"floor": 0.5, "ceil": -0.5}.get(node.activation.rounding, 0.0)  # of what gives code 0
            for lane in lanes[node.sources[0]]:
                if lane.source == INPUT and lane.gain > 0:
                    wanted[lane.index].add(_format(signed, 1 / lane.gain, (middle - lane.offset) / lane.gain))
    input_names, output_names = _field_names(model)
    inputs = {input_names[index]: number for index, (number, *others) in sorted(wanted.items()) if not others}
    outputs = {
        name: _format(signed, lane.gain, lane.offset)
        for name, lane in zip(output_names, lanes[model.result], strict=True)
        if lane.gain > 0 and (signed := _is_signed(nodes.get(lane.source))) is not None
    }
    return inputs, outputs


def needs_no_rounding(model: Model, options: Options) -> bool:
    """Whether all that is to be built runs in integers, so that there are no widths to choose."""
    inputs, outputs = port_formats(model)
    if not (isinstance(model, Graph) and len(inputs) == len(_field_names(model)[0])) or options.fixes_a_width:
        return False
    ends = [model.logits_name] if model.labels else []
    if options.builds_scores(model):
        if len(outputs) < len(set(model.outputs)) or outputs != options.output_formats:
            return False
        ends.append(model.result)
    lanes = _lanes(model)

    def is_integral(node: AnyNode) -> bool:
        from_input = {lane.source == INPUT for source in node.sources for lane in lanes[source]}
        match node:
            case Gather() | Scale() | Reshape() | Window() | Repeat() | Unpack() | State() | Feedback():
                return True
            case Reduce():
                return from_input == {False} and node.kind != "mean"
            case Quantiser():
                return from_input == {True}
            case Linear():
                return from_input == {False} and not (node.weights % 1).any()
        return from_input == {False} and (node.whole or (isinstance(node, Join) and node.kind == "add"))

    return all(map(is_integral, ancestry(model.nodes, ends)))
