"""Keras's activation functions, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netlathe.gen.importers.tracing import functions as fn
from netlathe.gen.importers.tracing.forms import Forms
from netlathe.reference.models.activations import Activation

_SHRINK = np.asarray(0.5)  # the default threshold of hard_shrink and soft_shrink
PLAIN = {
    "linear": Activation(),
    "relu": Activation("relu"),
    "relu6": fn.clip_between(0, 6),
    "hard_tanh": fn.clip_between(-1, 1),
    "leaky_relu": Activation("leaky_relu", 0.2),
    "sigmoid": Activation("sigmoid"),
    "tanh": Activation("tanh"),
    "gelu": Activation("gelu"),
    "silu": Activation("silu"),
    "swish": Activation("silu"),
    "elu": Activation("elu", 1.0),
    "celu": Activation("elu", 1.0),
    "selu": Activation("selu"),
    "softplus": Activation("softplus"),
    "softsign": Activation("softsign"),
    "mish": Activation("mish"),
    "hard_silu": Activation("hard_swish"),
    "hard_swish": Activation("hard_swish"),
    "exponential": Activation("exp"),
}


def _apply(name: Any, x: Forms) -> Forms:
    return fn.activate(Activation(name), x)


def hard_sigmoid(x: Forms, slope: float) -> Forms:
    return fn.activate(fn.clip_between(0, 1), x.scaled(np.asarray(slope)).plus(np.asarray(0.5)))


def relu(x: Forms, top: float | None = None, leak: float = 0.0, threshold: float = 0.0) -> Forms:
    """With a threshold, it jumps there from 0 to the threshold itself."""
    level = np.asarray(float(threshold))
    bent = fn.prelu(x.plus(-level), leak)
    bent = bent.plus(fn.greater(x, level).scaled(level)) if threshold else bent
    return fn.activate(fn.clip_between(high=np.inf if top is None else top), bent)


def softmax(x: Forms, axes: Any = -1, logarithm: bool = False) -> Forms:
    return fn.softmax_along(x, [axis % len(x.shape) for axis in np.ravel(axes).tolist()], logarithm)


def _squareplus(x: Forms) -> Forms:
    return x.plus(_apply("sqrt", _apply("square", x).plus(np.asarray(4.0)))).scaled(np.asarray(0.5))


def _sparse_plus(x: Forms) -> Forms:
    return _apply("square", hard_sigmoid(x, 0.5)).plus(_apply("relu", x.plus(np.asarray(-1.0))))


COMPOSED: dict[str, Callable[[Forms], Forms]] = {
    "softmax": softmax,
    "log_softmax": lambda x: softmax(x, logarithm=True),
    "log_sigmoid": lambda x: _apply("log", _apply("sigmoid", x)),
    "sparse_sigmoid": lambda x: hard_sigmoid(x, 0.5),
    "tanh_shrink": lambda x: fn.subtracted(x, _apply("tanh", x)),
    "soft_shrink": lambda x: fn.subtracted(x, fn.activate(fn.clip_between(-_SHRINK, _SHRINK), x)),
    "hard_shrink": lambda x: fn.multiplied(x, fn.greater(_apply("abs", x), _SHRINK)),
    "squareplus": _squareplus,
    "sparse_plus": _sparse_plus,
}
