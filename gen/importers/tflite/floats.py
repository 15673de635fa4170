"""Operators on floating-point numbers."""

from functools import partial, reduce
from typing import Any

import numpy as np

from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tflite.lstm import LSTM, float_lstm
from netlathe.gen.importers.tflite.products import PRODUCTS, windows_of
from netlathe.gen.importers.tflite.step import CLIPS, COMPARISONS, Rule, Step
from netlathe.gen.importers.tracing import functions as fn
from netlathe.gen.importers.tracing.elementwise import elementwise
from netlathe.gen.importers.tracing.forms import Choice, Forms
from netlathe.gen.importers.tracing.sliding import pooled
from netlathe.reference.models.activations import Activation

_LEAST_NORM = 1e-6  # by which L2_NORMALIZATION divides
_ACTIVATIONS = {
    **{kind: fn.clip_between(*limits) for kind, limits in CLIPS.items()},
    "LOGISTIC": Activation("sigmoid"),
    "TANH": Activation("tanh"),
    "ELU": Activation("elu", 1.0),
    "HARD_SWISH": Activation("hard_swish"),
    "EXP": Activation("exp"),
    "LOG": Activation("log"),
    "ABS": Activation("abs"),
    "SQUARE": Activation("square"),
    "SQRT": Activation("sqrt"),
    "RSQRT": Activation("rsqrt"),
    "SIN": Activation("sin"),
    "COS": Activation("cos"),
}
_FUNCTIONS = {
    "NEG": "negative",
    "POW": "power",
    "SELECT": "where",
    "SELECT_V2": "where",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "LOGICAL_NOT": "not",
}


def _fused(step: Step, x: Any) -> Any:
    limits = fn.clip_between(*step.fused_limits)
    return x if limits.kind == "linear" else elementwise(limits, x)


def _applying(function: str | Activation) -> Rule:
    return lambda step: elementwise(function, *step.values)


def _fusing(function: str) -> Rule:
    return lambda step: _fused(step, elementwise(function, *step.values))


def _product(step: Step) -> Any:
    sums = PRODUCTS[step.operator.kind](step, step.values[0], step.constant(1))
    sums = sums.plus(step.constant(2).ravel()) if step.has(2) else sums
    return sums if step.operator.kind == "BATCH_MATMUL" else _fused(step, sums)


def _reduction(step: Step) -> Forms:
    x, axes, keep, kind = (
        step.values[0],
        step.axes(1),
        step.operator.option("KeepDims", False),
        step.operator.kind,
    )
    if kind in ("MEAN", "SUM"):
        return fn.summed(x, axes, keep, kind == "MEAN")
    return fn.extreme("max" if kind == "REDUCE_MAX" else "min", x, axes, keep)


def _unit_length(step: Step) -> Any:
    x = step.values[0]
    return _fused(step, fn.l2_normalised(x, [len(x.shape) - 1], _LEAST_NORM))


def _softmax(step: Step) -> Forms:
    x, logarithm = step.values[0], step.operator.kind == "LOG_SOFTMAX"
    logits = x if logarithm else x.scaled(np.asarray(step.operator.option("Beta", 1.0)))
    return fn.softmax_along(logits, [len(x.shape) - 1], logarithm)


def _arg_max(step: Step) -> Choice:
    x = step.values[0]
    fn.check_covers(x, tuple(x.shape[axis] for axis in step.axes(1)))
    return Choice(x if step.operator.kind == "ARG_MAX" else fn.negated(x), tuple(map(str, range(x.size))))


def _cast(step: Step) -> Any:
    x, before, after = step.values[0], step.tensor(0).type, step.result.type
    if isinstance(x, np.ndarray):
        return x.astype(np.float64 if after.startswith("float") else after)
    if isinstance(x, Forms) and before != "bool" and not after.startswith("float"):
        raise Refusal(f"it cuts numbers down to {after}", "Convert the model without that cast.")
    return x


ELEMENTWISE: dict[str, Rule] = {
    **{kind: _applying(function) for kind, function in (_ACTIVATIONS | _FUNCTIONS).items()},
    **{kind: _applying(kind.lower()) for kind in (*COMPARISONS, "MAXIMUM", "MINIMUM", "SIGN")},
    "GELU": lambda step: elementwise(
        Activation("gelu_tanh" if step.operator.option("Approximate") else "gelu"), *step.values
    ),
    "LEAKY_RELU": lambda step: elementwise(
        Activation("leaky_relu", step.operator.option("Alpha", 0.0)), *step.values
    ),
    "ADD": _fusing("add"),
    "SUB": _fusing("subtract"),
    "MUL": _fusing("multiply"),
    "DIV": _fusing("divide"),
    "ADD_N": lambda step: reduce(partial(elementwise, "add"), step.values),
    "SQUARED_DIFFERENCE": lambda step: elementwise(
        Activation("square"), elementwise("subtract", *step.values)
    ),
    "CAST": _cast,
}
# These rank a sample's values, and are the same whether they are given numbers or int8 codes.
RANKING: dict[str, Rule] = {
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": _softmax,
    "ARG_MAX": _arg_max,
    "ARG_MIN": _arg_max,
}
FLOATS: dict[str, Rule] = {
    **ELEMENTWISE,
    **RANKING,
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _reduction),
    "MAX_POOL_2D": lambda step: _fused(step, pooled("max", step.values[0], windows_of(step.operator))),
    "AVERAGE_POOL_2D": lambda step: _fused(step, pooled("mean", step.values[0], windows_of(step.operator))),
    LSTM: float_lstm,
    "PRELU": lambda step: fn.prelu(step.values[0], step.constant(1)),
    "L2_NORMALIZATION": _unit_length,
}
