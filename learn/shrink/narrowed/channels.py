"""Removing whole channels from a float graph, with all the lanes that are coupled to them (as in DepGraph)."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.graph import AnyNode, Graph
from netlathe.reference.models.nodes import INPUT, Apply, Gather, Join, Linear, Reduce, Scale
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Window

FIXED = 0  # the channel of every lane that must stay
_RIDGE, _SITES_A_LANE = 1e-3, 4  # with fewer sites, a removed lane is replaced by its mean alone


def mixing(graph: Graph) -> list[Linear]:
    """The linear maps that can lose an input or an output by itself."""
    return [node for node in graph.nodes if isinstance(node, Linear) and node.groups == 1]


def _couplings(node: AnyNode, lanes: Mapping[str, Codes]) -> Iterator[tuple[Codes, Codes]]:
    """Pairs of lanes, of which neither can go without the other."""
    own, sources = lanes[node.name], [lanes[name] for name in node.sources]
    match node:
        case State() | Linear(groups=1):
            return
        case Linear() | Reduce():
            firsts = own[:: len(own) // node.groups]
            yield from ((each, firsts.repeat(len(each) // node.groups)) for each in (own, sources[0]))
        case Gather():
            yield own, np.concatenate(sources)[list(node.lanes)]
        case Window():
            yield own, sources[0].repeat(node.taps)
        case Apply() | Scale() | Join() | Reshape() | Repeat() | Feedback():
            yield from ((own, each) if len(each) == len(own) else (each, FIXED * each) for each in sources)
        case _:
            yield from ((each, FIXED * each) for each in (own, *sources))


def channels_of(graph: Graph) -> dict[str, Codes]:
    """For each lane of each value, the number of its channel. A recurrent unit, with its gates, is one channel."""
    widths = {name: shape[-1] for name, shape in graph.shapes().items()}
    ends = 1 + np.cumsum(list(widths.values()))
    lanes = {
        name: np.arange(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)
    }
    pairs = [pair for node in graph.nodes for pair in _couplings(node, lanes)]
    pairs += [(lanes[name], FIXED * lanes[name]) for name in (INPUT, graph.result, graph.logits_name)]
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    coupled = sparse.coo_array((np.ones(len(first)), (first, second)), (ends[-1], ends[-1]))
    numbers = connected_components(coupled, directed=False)[1]
    return {name: numbers[each] for name, each in lanes.items()}


def products(graph: Graph, channels: Mapping[str, Codes]) -> Floats:
    """For each channel, the products in a sample that give it or read it."""
    shapes, found = graph.shapes(), np.zeros(1 + max(each.max() for each in channels.values()))
    for node in (node for node in graph.nodes if isinstance(node, Linear)):
        count = node.weights.size * math.prod(shapes[node.name][:-1])
        for name in (node.name, *node.sources):
            np.add.at(found, channels[name], count / len(channels[name]))
    return found


def _refitted(node: Linear, seen: Floats, kept: Codes) -> tuple[Floats, Floats]:
    """Weights and biases with which the inputs that are kept stand in for the others, by least squares."""
    mean, weights = seen.mean(axis=0), node.weights[kept]
    if not kept.all() and len(seen) >= _SITES_A_LANE * kept.sum():
        left, lost = (seen - mean)[:, kept], (seen - mean)[:, ~kept] @ node.weights[~kept]
        normal = left.T @ left
        weights = weights + np.linalg.solve(
            normal + np.diag(_RIDGE * normal.diagonal() + 1e-30), left.T @ lost
        )
    return weights, node.bias + mean @ node.weights - mean[kept] @ weights


def _narrowed(node: AnyNode, kept: Mapping[str, Codes], seen: Mapping[str, Floats]) -> AnyNode:
    own = kept[node.name]
    match node:
        case Linear(groups=1):
            weights, bias = _refitted(node, seen[node.sources[0]], kept[node.sources[0]])
            return replace(node, weights=weights[:, own], bias=bias[own])
        case Linear():
            groups = int(own[:: len(own) // node.groups].sum())
            return replace(node, weights=node.weights[:, own], bias=node.bias[own], groups=groups)
        case Reduce():
            return replace(node, groups=int(own.sum()))
        case Gather():
            places = np.concatenate([kept[name] for name in node.sources]).cumsum() - 1
            return replace(node, lanes=tuple(places[list(node.lanes)][own].tolist()))
        case Scale():
            return replace(node, gain=node.gain[own], offset=node.offset[own])
        case Apply():
            return replace(node, activation=node.activation.of_lanes(np.flatnonzero(own)))
        case State():
            return replace(node, initial=node.initial[own])
    return node


def without(graph: Graph, channels: Mapping[str, Codes], removed: Codes, rows: Floats) -> Graph:
    """Every value must keep a lane. The linear maps are refitted on these rows."""
    kept = {name: ~np.isin(each, removed) for name, each in channels.items()}
    values = graph.values(rows, wanted=[node.sources[0] for node in mixing(graph)])
    seen = {name: each.reshape(-1, each.shape[-1]) for name, each in values.items()}
    return replace(graph, nodes=tuple(_narrowed(node, kept, seen) for node in graph.nodes), memory=None)
