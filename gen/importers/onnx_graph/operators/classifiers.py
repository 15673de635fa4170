"""Classifiers' tails, and scikit-learn's linear models."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from netlathe.gen.importers.layer_names import layer_name
from netlathe.gen.importers.onnx_graph.operators.call import Call, operator
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing.forms import Choice, Forms, Value
from netlathe.gen.importers.tracing.functions import (
    activate,
    check_covers,
    softmax_along,
    softmax_of,
    unit_length,
)
from netlathe.gen.importers.tracing.probabilities import are_probabilities, class_labels
from netlathe.reference.models.activations import Activation


def own_labels(call: Call, count: int) -> tuple[str, ...]:
    names = ("classlabels_strings", "classlabels_ints", "classlabels_int64s")
    return class_labels(next(filter(None, map(call.attribute, names)), []), count)


def relabelled(choice: Choice, table: ArrayLike) -> Choice:
    """Look the chosen index up in a table of labels."""
    return Choice(
        choice.scores, class_labels(np.ravel(table)[list(map(int, choice.labels))], len(choice.labels))
    )


def softmax_on_axis(call: Call, logits: Forms, opset: int, logarithm: bool = False) -> Forms:
    rank = len(logits.shape)
    axis = range(rank)[call.attribute("axis", min(1, rank - 1) if opset < 13 else -1)]
    axes = call.axes(logits, range(axis, rank) if opset < 13 else [axis])
    return softmax_along(logits, axes, logarithm)


@operator("Softmax", "LogSoftmax")
def softmax(call: Call) -> Value:
    return softmax_on_axis(call, call.traced(0), call.opset, call.node.operator == "LogSoftmax")


@operator("ArgMax")
def arg_max(call: Call) -> Value:
    scores = call.traced(0)
    (axis,) = call.axes(scores, [call.attribute("axis", 0)])
    check_covers(scores, (scores.shape[axis],))
    if call.attribute("select_last_index"):
        raise Refusal(
            "it gives a tie to the last class, and the core to the first", "Set select_last_index to 0."
        )
    return Choice(scores, class_labels(range(scores.size), scores.size))


@operator("ZipMap")
def zip_map(call: Call) -> Value:
    scores = call.traced(0)
    return replace(scores, labels=own_labels(call, scores.size))


@operator("Normalizer")
def normalizer(call: Call) -> Value:
    values, norm = call.traced(0), call.attribute("norm", b"MAX").decode()
    if norm == "L1" and are_probabilities(values):
        return values
    if norm not in ("L1", "L2"):  # runtimes disagree on the sign of the greatest value
        raise Refusal(f"the norm {norm} is not supported", "Pass the fitted pipeline itself, from Python.")
    return unit_length(values, norm.lower())


def _linear_model(call: Call) -> Forms:
    rows = call.traced(0).moved(np.atleast_2d)
    weights = np.reshape(call.node.attributes["coefficients"], (-1, rows.shape[-1])).T
    return rows.times(weights, layer_name(call.node.name, "")).plus(
        np.array(call.attribute("intercepts") or 0.0)
    )


def post_transform(call: Call, sums: Forms) -> Forms:
    match call.attribute("post_transform", b"NONE").decode():
        case "NONE":
            return sums
        case "LOGISTIC":
            return activate(Activation("sigmoid"), sums)
        case "SOFTMAX":
            return softmax_of(sums, "softmax")
        case other:
            raise Refusal(f"the post_transform {other} is not supported")


@operator("LinearRegressor")
def linear_regressor(call: Call) -> Value:
    if call.attribute("post_transform", b"NONE") != b"NONE":
        raise Refusal("a regressor's post_transform is not supported")
    return _linear_model(call)


@operator("LinearClassifier")
def linear_classifier(call: Call) -> list[Value]:
    sums = _linear_model(call)
    if sums.size == 1:
        sums = sums.scaled(np.array([-1.0, 1.0]))
    scores = post_transform(call, sums)
    return [Choice(scores, own_labels(call, scores.size)), scores]
