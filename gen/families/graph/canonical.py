"""Rewriting a graph, with the same answers, into the form that is cheapest to build."""

from functools import partial, singledispatch

import numpy as np
from msgspec.structs import replace

from netlathe.gen.graph.folding import Rewriter, folded
from netlathe.gen.options import Options
from netlathe.gen.quantise.grid import find_grid, is_diagonal
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.graph import AnyNode, Graph, ancestry
from netlathe.reference.models.nodes import (
    Apply,
    Gather,
    Join,
    Linear,
    Normalise,
    Reduce,
    Scale,
    Softmax,
    Threshold,
)
from netlathe.reference.models.stream_nodes import Reshape, Window

_MOST_CLASSES_COMPARED = 64  # the search for a common part grows as their square
_PAST_THE_LEVEL = 1.25  # by more than any rounding of the term
_MOST_LANES_MERGED = 128  # rounding a layer takes time as the cube of its inputs


@singledispatch
def expand(node: AnyNode, graph: Rewriter, options: Options) -> str:
    """The rule of a node that is built as simpler ones. It adds them, and returns the name of their result."""
    return graph.put(node)


@expand.register
def _normalise(node: Normalise, graph: Rewriter, options: Options) -> str:
    (x,), name = node.sources, node.name
    before = graph.sole(x)
    if (
        node.centred
        and isinstance(before, Linear)
        and before.groups == 1
        and not (graph.graph.is_quantised or options.reloadable)
    ):
        # Weights that sum to zero centre their results for nothing.
        weights = before.weights - before.weights.mean(axis=1, keepdims=True)
        graph.put(replace(before, weights=weights, bias=before.bias - before.bias.mean()))
    elif node.centred:
        x = graph.add(Join, f"{name} centred", x, _mean(graph, f"{name} mean", x), kind="subtract")
    squares = graph.add(Apply, f"{name} squares", x, activation=Activation("square"))
    variance = graph.scale(f"{name} padded", _mean(graph, f"{name} variance", squares), 1.0, node.epsilon)
    gain = graph.add(Apply, f"{name} gain", variance, activation=Activation("rsqrt"))
    return graph.put(Join(name=name, sources=(x, gain), kind="multiply"))


def _mean(graph: Rewriter, name: str, x: str) -> str:
    return _reduce(Reduce(name=graph.fresh(name), sources=(x,), kind="mean"), graph, Options())


@expand.register
def _reduce(node: Reduce, graph: Rewriter, options: Options) -> str:
    if node.kind != "mean":
        return graph.put(node)
    share = node.groups / graph.width(node.sources[0])
    return graph.scale(f"{node.name} scaled", graph.put(replace(node, kind="sum")), share)


@expand.register
def _linear(node: Linear, graph: Rewriter, options: Options) -> str:
    if is_diagonal(node.weights) and node.groups == 1 and not options.reloadable:
        gain = np.diagonal(node.weights)
        return graph.put(Scale(name=node.name, sources=node.sources, gain=gain, offset=node.bias))
    return graph.put(node)


@expand.register
def _apply(node: Apply, graph: Rewriter, options: Options) -> str:
    """Where nothing may be rounded, arithmetic takes the place of the tables that it can."""
    (x,), name, function = node.sources, node.name, node.activation
    if options.tolerance or function.kind not in ("square", "abs", "leaky_relu"):
        return graph.put(node)
    if function.kind == "square":
        return graph.put(Join(name=name, sources=(x, x), kind="multiply"))
    above = graph.add(Apply, f"{name} above", x, activation=Activation("relu"))
    below = graph.add(Apply, f"{name} below", x, activation=Activation("clip", high=0.0))
    below = graph.scale(f"{name} slope", below, -1.0 if function.kind == "abs" else function.leak)
    return graph.put(Join(name=name, sources=(above, below), kind="add"))


def _is_dense(graph: Rewriter, node: AnyNode | None) -> bool:
    """Whether it is a linear map that reads no window."""
    before = graph.made.get(node.sources[0]) if node else None
    return isinstance(node, Linear) and node.groups == 1 and not isinstance(before, Window | Reshape)


def _merged_sum(graph: Rewriter, node: Join) -> str:
    """A sum that has a linear map on either side is one linear map, whose adders and rounding it then shares."""
    maps = [each if _is_dense(graph, each) else None for each in map(graph.sole, node.sources)]
    lanes, linear = graph.width(node.sources[0]), [each for each in maps if isinstance(each, Linear)]
    if not linear or lanes != graph.width(node.sources[1]) or lanes > _MOST_LANES_MERGED:
        return graph.put(node)
    weights: dict[str, np.ndarray] = {}
    bias = np.zeros(lanes)
    for source, before, sign in zip(node.sources, maps, (1, 1 if node.kind == "add" else -1), strict=True):
        if isinstance(before, Linear):
            source, bias = before.sources[0], bias + sign * before.bias
        part = before.weights if isinstance(before, Linear) else np.eye(lanes)
        weights[source] = weights.get(source, 0) + sign * part
    stacked = np.vstack(list(weights.values()))
    both = graph.add(Gather, f"{node.name} terms", *weights, lanes=tuple(range(len(stacked))))
    del graph.made[linear[0].name]  # so that it comes after its new source
    return graph.put(replace(linear[0], sources=(both,), weights=stacked, bias=bias))


def _scaled_later(graph: Rewriter, node: Linear) -> str:
    """A factor common to all the inputs of a narrowing map takes fewer multipliers after it."""
    product, (inputs, outputs) = graph.sole(node.sources[0]), node.weights.shape
    if not isinstance(product, Join) or product.kind != "multiply" or outputs >= inputs or node.groups > 1:
        return graph.put(node)
    factor, x = sorted(product.sources, key=graph.width)
    if graph.width(factor) > 1:
        return graph.put(node)
    sums = graph.put(replace(node, sources=(x,), bias=np.zeros(outputs)))
    scaled = graph.add(Join, f"{product.name} product", sums, factor, kind="multiply")
    return graph.scale(f"{node.name} bias", scaled, 1.0, node.bias)


def _capped_terms(graph: Rewriter, node: Threshold) -> str:
    """In a sum of magnitudes that is only compared with a level, a term need not grow far past that level."""
    total, level = graph.sole(node.sources[0]), float(node.levels.max())
    if isinstance(total, Scale) and (total.gain > 0).all():
        level = float(((node.levels - total.offset) / total.gain).max())
        total = graph.sole(total.sources[0])
    terms = (
        graph.sole(total.sources[0]) if isinstance(total, Reduce) and total.kind in ("sum", "max") else None
    )
    if (
        isinstance(terms, Apply)
        and terms.activation in (Activation("square"), Activation("abs"))
        and level > 0
    ):
        graph.put(replace(terms, activation=replace(terms.activation, high=_PAST_THE_LEVEL * level)))
    return graph.put(node)


def _cheapen(graph: Rewriter, node: AnyNode, options: Options) -> str:
    # An array would spend a whole matrix of weights on the plain side of a sum.
    if isinstance(node, Join) and node.kind in ("add", "subtract") and options.counts_digits:
        return _merged_sum(graph, node)
    if isinstance(node, Threshold):
        return _capped_terms(graph, node)
    return _scaled_later(graph, node) if isinstance(node, Linear) else graph.put(node)


def _without_common_part(graph: Rewriter, node: AnyNode, logits: str | None) -> str:
    """Only differences between logits matter, so each input's weight for one class can be made zero."""
    if not isinstance(node, Linear) or not 1 < len(node.bias) <= _MOST_CLASSES_COMPARED:
        return graph.put(node)
    weights, readers = node.weights, graph.readers[node.name]
    ranked = all(
        isinstance(reader, Softmax) or (reader is None and node.name == logits) for reader in readers
    )
    if not ranked or node.groups > 1 or (graph.graph.is_quantised and find_grid(weights) is not None):
        return graph.put(node)
    scale = np.abs(weights).mean() / 8 or 1.0
    digits = np.log1p(np.abs(weights[:, :, None] - weights[:, None, :]) / scale).sum(axis=2)
    common = weights[np.arange(len(weights)), digits.argmin(axis=1)]
    return graph.put(replace(node, weights=weights - common[:, None]))


def ending_at_outputs(graph: Graph, options: Options) -> Graph:
    """Without scores, a classifier ends at its logits."""
    logits = graph.logits_name if graph.labels else None
    result = logits if logits and not options.scores else graph.result
    nodes = ancestry(graph.nodes, [result, logits or result])
    return replace(graph, nodes=tuple(nodes), result=result, decides=logits)


def canonical(graph: Graph, options: Options) -> Graph:
    """A reloadable graph keeps each of its linear maps."""
    graph = ending_at_outputs(graph, options)
    graph = Rewriter(graph).run(lambda made, node: expand(node, made, options))
    if not options.reloadable:
        graph = folded(graph)
        if options.tolerance and not graph.is_quantised:
            graph = folded(Rewriter(graph).run(partial(_cheapen, options=options)))
    unseen = graph.labels and not (options.scores and graph.logits_name == graph.result)
    return Rewriter(graph).run(partial(_without_common_part, logits=graph.logits_name if unseen else None))
