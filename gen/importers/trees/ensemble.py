"""A tree ensemble as a step of a traced model, so that scalers before it and a link after it fold in."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from netlathe.gen.importers.refusal import Refusal, check_finite, check_size
from netlathe.gen.importers.tracing.forms import Forms, Stage
from netlathe.gen.importers.tracing.functions import softmax_of
from netlathe.reference.arrays import Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Model
from netlathe.reference.models.trees import LEAF, MAX_TREE_NODES, Link, Nodes, Trees

SMALLER = "Train fewer or shallower trees."
_FARTHEST = float(np.finfo(np.float32).max)  # for a split that only sets missing values apart


def refuse_categories() -> Refusal:
    return Refusal(
        "it splits on sets of categories, which is not supported",
        "Train it on the categories as plain numbers or as one-hot columns, with no column marked as categorical.",
    )


def check_count(nodes: int, outputs: int) -> None:
    if nodes > MAX_TREE_NODES:
        raise Refusal(f"it has {nodes:,} nodes, and the limit is {MAX_TREE_NODES:,}", SMALLER)
    check_size(nodes * outputs)


def in_single_precision(thresholds: ArrayLike, inclusive: ArrayLike = True) -> Floats:
    """Where `float32(x) <= threshold` turns false as x rises; or `<`, if not `inclusive`."""
    limits = np.clip(np.asarray(thresholds, dtype=np.float64), -_FARTHEST / 2, _FARTHEST / 2)
    last = limits.astype(np.float32)
    last = np.where(
        np.where(inclusive, last > limits, last >= limits), np.nextafter(last, np.float32(-np.inf)), last
    )
    return np.asarray((last.astype(np.float64) + np.nextafter(last, np.float32(np.inf))) / 2)


def one_tree(
    features: ArrayLike, thresholds: ArrayLike, below: ArrayLike, above: ArrayLike, values: Floats
) -> Nodes:
    """Its root is node 0."""
    tested, first, second = (np.asarray(each, dtype=np.intp) for each in (features, below, above))
    if not len(tested) == np.size(thresholds) == len(first) == len(second) == len(values):
        raise ValueError("a tree's arrays differ in length")
    if any(((each < 0) | (each >= len(tested)))[tested != LEAF].any() for each in (first, second)):
        raise ValueError("a split lacks a branch")
    limits = np.clip(np.asarray(thresholds, dtype=np.float64), -_FARTHEST, _FARTHEST)
    return Nodes(tested, limits, first, second, values, np.zeros(1, np.intp))


def for_output(values: ArrayLike, output: int, outputs: int) -> Floats:
    """[node, output], for a tree that adds to one."""
    return np.asarray(np.outer(np.asarray(values, dtype=np.float64), np.eye(1, outputs, output)))


def together(trees: Sequence[Nodes]) -> Nodes:
    if not trees:
        raise Refusal("it has no trees", "Train it for at least one round.")
    starts = np.cumsum([0, *(len(tree.features) for tree in trees)])

    def joined(field: str, is_index: bool = False) -> np.ndarray:
        return np.concatenate(
            [getattr(t, field) + start * is_index for t, start in zip(trees, starts, strict=False)]
        )

    branches = joined("below", True), joined("above", True)
    return Nodes(joined("features"), joined("thresholds"), *branches, joined("values"), joined("roots", True))


def tree_sums(nodes: Nodes, fed: Forms) -> Forms:
    """[1, output]"""
    check_count(*nodes.values.shape)
    check_finite("a leaf", nodes.values)
    check_finite("a threshold", nodes.thresholds[nodes.features != LEAF])
    if nodes.features.min() < LEAF or nodes.features.max() >= fed.size:
        raise ValueError(f"a split reads a feature that is not among the {fed.size}")
    if (found := fed.picked_inputs()) is None:
        raise Refusal(
            "its inputs mix several columns, or pass through an activation",
            "Put only scalers and feature selection before the trees.",
        )
    family, outputs = partial(_model, nodes.fed_by(*found, fed.offset.ravel())), nodes.values.shape[1]
    return Stage(outputs, (fed.held(),), family=family).outputs((1, outputs))


def linked(sums: Forms, link: Link) -> Forms:
    if link == "sigmoid" or link == "exp":
        return sums.activated(Activation(link))
    return softmax_of(sums, "softmax") if link == "softmax" else sums


def _link_and_sums(scores: Forms) -> tuple[Link, Forms]:
    link: Link = "none"
    if stage := scores.whole_stage():
        kind = stage.activation.kind if stage.activation else stage.tail
        if kind == "sigmoid" or kind == "exp" or kind == "softmax":
            link, scores = kind, stage.argument(scores.shape)
    if len(scores.stages) > 1 or not scores.stages[0].family:
        raise Refusal(
            "more follows its trees than a rescaling, a sigmoid, an exponential or a softmax",
            "End the model at the trees' label, probabilities or value.",
        )
    return link, scores


def _model(nodes: Nodes, frame: Model, scores: Forms) -> Trees:
    link, sums = _link_and_sums(scores)
    nodes, bias, outputs = (
        replace(nodes, values=nodes.values @ sums.terms.T),
        sums.offset.flatten(),
        frame.outputs,
    )
    totals = nodes.values[nodes.features == LEAF].sum(axis=1)
    adds_up_to_one = np.allclose(totals, totals[0]) and np.isclose(
        totals[0] * len(nodes.roots) + bias.sum(), 1
    )
    if link == "none" and len(frame.labels) == len(bias) and adds_up_to_one:
        link, kept = "shares", slice(len(bias) == 2, None)  # of two, the second is enough
        # Made whole again, so that single precision breaks no tie.
        votes = nodes.values[:, kept] * len(nodes.roots)
        votes = np.where(np.isclose(votes, np.rint(votes), rtol=0, atol=1e-6), np.rint(votes), votes)
        nodes, bias = replace(nodes, values=votes / len(nodes.roots)), bias[kept]
        outputs = tuple(f"p_{label}" for label in frame.labels[kept])
    try:
        packed = nodes.packed()
    except (ValueError, IndexError) as error:
        raise Refusal(str(error), f"{SMALLER} If the file is damaged, save it again.") from error
    return Trees(
        columns=frame.columns,
        named=frame.named,
        outputs=outputs,
        labels=frame.labels,
        bias=bias,
        link=link,
        **packed,
    )
