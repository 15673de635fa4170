"""Making a graph smaller, with the same answers: affine maps are merged, and what nothing reads is dropped."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from netlathe.gen.quantise.grid import find_grid, mixes_on_a_grid
from netlathe.reference.errors import InputError
from netlathe.reference.models.graph import AnyNode, Graph, ancestry, unused_name
from netlathe.reference.models.nodes import INPUT, Apply, Gather, Linear, Scale, Shape, Threshold
from netlathe.reference.models.stream_nodes import Window


class Rewriter:
    """One pass over a graph. A rule `put`s the nodes that replace one, and returns the name of their result."""

    def __init__(self, graph: Graph) -> None:
        self.ends = [graph.result, *filter(None, [graph.decides])]
        self.graph = replace(graph, nodes=tuple(ancestry(graph.nodes, self.ends)))
        self.made: dict[str, AnyNode] = {}
        self.shapes: dict[str, Shape] = {INPUT: replace(graph, nodes=()).shapes()[INPUT]}
        self.readers: defaultdict[str, list[AnyNode | None]] = defaultdict(list)  # None is the output port
        self._taken = {INPUT, *(node.name.casefold() for node in self.graph.nodes)}
        for node in self.graph.nodes:
            for source in node.sources:
                self.readers[source].append(node)
        for name in self.ends:
            self.readers[name].append(None)

    def width(self, name: str) -> int:
        return self.shapes[name][-1]

    def put(self, node: AnyNode) -> str:
        self.shapes[node.name] = node.shape(*(self.shapes[source] for source in node.sources))
        self.made[node.name] = node
        return node.name

    def fresh(self, name: str) -> str:
        return unused_name(name, self._taken)

    def add(self, node_type: type[AnyNode], name: str, /, *sources: str, **settings: Any) -> str:
        return self.put(node_type(name=self.fresh(name), sources=sources, **settings))

    def scale(self, name: str, x: str, gain: ArrayLike, offset: ArrayLike = 0.0) -> str:
        zeros = np.zeros(self.width(x))
        return self.add(Scale, name, x, gain=zeros + np.asarray(gain), offset=zeros + np.asarray(offset))

    def sole(self, name: str) -> AnyNode | None:
        """The node of this name, if just one other reads it."""
        return self.made.get(name) if len(self.readers[name]) == 1 else None

    def run(self, rule: Callable[["Rewriter", AnyNode], str]) -> Graph:
        names = {INPUT: INPUT}
        for node in self.graph.nodes:
            name = names[node.name] = rule(
                self, replace(node, sources=tuple(map(names.__getitem__, node.sources)))
            )
            if name != node.name:
                self.readers[name] = [
                    *(r for r in self.readers[name] if r is not node),
                    *self.readers[node.name],
                ]
        result, decides = names[self.ends[0]], names[self.ends[-1]]
        nodes = tuple(ancestry(list(self.made.values()), [result, decides]))
        return replace(self.graph, nodes=nodes, result=result, decides=None if decides == result else decides)


def _scale(graph: Rewriter, node: Scale) -> str:
    if (node.gain == 1).all() and not node.offset.any():
        return node.sources[0]
    match before := graph.sole(node.sources[0]):
        case Linear():
            bias = before.bias * node.gain + node.offset
            return graph.put(replace(before, weights=before.weights * node.gain, bias=bias))
        case Scale():
            offset = before.offset * node.gain + node.offset
            return graph.put(replace(before, gain=before.gain * node.gain, offset=offset))
    return graph.put(node)


def _only_reorders(graph: Rewriter, node: Gather) -> bool:
    return len(node.sources) == 1 and sorted(node.lanes) == list(range(graph.width(node.sources[0])))


def _window(graph: Rewriter, node: Window) -> str:
    """Zeros that were added beforehand become the window's own padding."""
    before = graph.made.get(node.sources[0])
    if (
        isinstance(before, Window)
        and before.taps == max(before.stride) == 1
        and before.fill == node.fill == "zero"
    ):
        padding = np.array([before.padding, node.padding])
        if padding.min() >= 0:
            node = replace(
                node, sources=before.sources, padding=tuple(map(tuple, padding.sum(axis=0).tolist()))
            )
    return graph.put(node)


def _linear(graph: Rewriter, node: Linear) -> str:
    """Weights that lie on a grid are never moved off it."""
    before = graph.made.get(node.sources[0])
    if node.groups > 1:
        return graph.put(node)
    if isinstance(before, Gather) and _only_reorders(graph, before):
        return graph.put(
            replace(node, sources=before.sources, weights=node.weights[np.argsort(before.lanes)])
        )
    if isinstance(before, Scale):
        weights, bias = before.gain[:, None] * node.weights, before.offset @ node.weights + node.bias
    elif isinstance(before, Linear) and graph.sole(before.name) and before.groups == 1:
        # A linear bottleneck is cheaper as the two layers that it was trained as.
        if len(before.weights) * len(node.bias) > before.weights.size + node.weights.size:
            return graph.put(node)
        weights, bias = before.weights @ node.weights, before.bias @ node.weights + node.bias
    else:
        return graph.put(node)
    if graph.graph.is_quantised and mixes_on_a_grid(node.weights) and find_grid(weights) is None:
        return graph.put(node)
    return graph.put(replace(node, sources=before.sources, weights=weights, bias=bias))


def origins(graph: Rewriter, node: Gather) -> list[tuple[str, int]]:
    """The value and lane that each of the node's lanes comes from, looking through other gathers."""
    lanes: list[tuple[str, int]] = []
    for source in node.sources:
        before = graph.made.get(source)
        lanes += (
            origins(graph, before)
            if isinstance(before, Gather)
            else [(source, n) for n in range(graph.width(source))]
        )
    return [lanes[lane] for lane in node.lanes]


def _picking(graph: Rewriter, source: str, lanes: list[int]) -> str | None:
    """Some lanes of a value that nothing else needs, computed alone."""
    before, readers = graph.made.get(source), graph.readers[source]
    if len(set(lanes)) < len(lanes) or before is None:
        return None
    if len(readers) > 1:
        picks = [r.lanes for r in readers if isinstance(r, Gather) and len(r.sources) == 1]
        if len(picks) < len(readers) or len(set().union(*picks)) < sum(map(len, picks)):
            return None
        before = replace(before, name=graph.fresh(source))
    match before:
        case Linear(groups=1):
            return graph.put(replace(before, weights=before.weights[:, lanes], bias=before.bias[lanes]))
        case Scale():
            before = replace(before, gain=before.gain[lanes], offset=before.offset[lanes])
        case Apply():
            before = replace(before, activation=before.activation.of_lanes(lanes))
        case Threshold():
            before = replace(before, levels=before.levels[lanes])
        case _:
            return None
    picked = graph.put(Gather(name=graph.fresh("picked"), sources=before.sources, lanes=tuple(lanes)))
    graph.made.pop(before.name, None)  # so that it comes after its new source
    return graph.put(replace(before, sources=(picked,)))


def _gather(graph: Rewriter, node: Gather) -> str:
    found = origins(graph, node)
    sources = tuple(dict.fromkeys(source for source, _ in found))
    starts = dict(zip(sources, np.cumsum([0, *map(graph.width, sources)]).tolist(), strict=False))
    lanes = [starts[source] + lane for source, lane in found]
    if len(sources) == 1:
        if lanes == list(range(graph.width(sources[0]))):
            return sources[0]
        if sources == node.sources and (alone := _picking(graph, sources[0], lanes)):
            return alone
    return graph.put(replace(node, sources=sources, lanes=tuple(lanes)))


def _fold(graph: Rewriter, node: AnyNode) -> str:
    match node:
        case Scale():
            return _scale(graph, node)
        case Linear():
            return _linear(graph, node)
        case Gather():
            return _gather(graph, node)
        case Window():
            return _window(graph, node)
    return graph.put(node)


def folded(graph: Graph) -> Graph:
    while True:
        before = [(node.name, node.sources) for node in graph.nodes]
        graph = Rewriter(graph).run(_fold)
        if [(node.name, node.sources) for node in graph.nodes] == before:
            return graph


def with_outputs(graph: Graph, outputs: Sequence[int]) -> Graph:
    """The graph that gives only these outputs, counted from 0. A classifier's class is unchanged."""
    name, stream = Rewriter(graph).fresh("outputs"), graph.output_stream
    if stream:  # its outputs are counted by channel
        shape = tuple(
            len(outputs) if axis == stream.channel_axis else n for axis, n in enumerate(stream.shape)
        )
        stream = replace(stream, shape=shape)
        picked = Gather(name=name, sources=(graph.result,), lanes=tuple(outputs))
        names = tuple(f"y{outputs[int(number)]}" for number in stream.names(""))
        return folded(
            replace(graph, nodes=(*graph.nodes, picked), result=name, outputs=names, output_stream=stream)
        )
    return folded(
        replace(
            graph,
            nodes=(*graph.nodes, Gather(name=name, sources=(graph.result,), lanes=tuple(outputs))),
            result=name,
            decides=(graph.decides or graph.result) if graph.labels else None,
            outputs=tuple(graph.outputs[n] for n in outputs),
            targets=tuple(graph.targets[n] for n in outputs)
            if len(graph.targets) == len(graph.outputs) and not graph.labels
            else graph.targets,
            forecasts=tuple(graph.forecasts[n] for n in outputs) if graph.forecasts else (),
            memory=None,
        )
    )


def with_scaled_inputs(graph: Graph, gain: np.ndarray, offset: np.ndarray) -> Graph:
    """The graph that first takes its features to `features * gain + offset`."""
    name = Rewriter(graph).fresh("scaling")
    if stream := graph.input_stream:
        by_step = stream.by_position(np.stack([gain, offset]))
        if np.ptp(by_step, axis=1).any():
            raise InputError(
                "--input-scale and --input-offset differ between the positions of one channel.\n"
                "Give one number for all the inputs, or one for each channel."
            )
        gain, offset = by_step[:, 0]
    nodes = [replace(n, sources=tuple(name if s == INPUT else s for s in n.sources)) for n in graph.nodes]
    first = Scale(name=name, sources=(INPUT,), gain=gain, offset=offset)
    return folded(
        replace(graph, nodes=(first, *nodes), result=name if graph.result == INPUT else graph.result)
    )
