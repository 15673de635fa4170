"""What layers do to traced values, whichever framework they come from."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from netlathe.gen.graph.builder import Builder
from netlathe.gen.importers.limits import MAX_NODES
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing.forms import Constant, Forms, Stage, by_position, joined
from netlathe.gen.importers.tracing.probabilities import are_probabilities
from netlathe.gen.importers.tracing.streamed import Streamed
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.nodes import JoinKind

_log = logging.getLogger(__name__)
Tensor = Forms | Constant
_NO_LIMIT = float(np.finfo(np.float32).max)  # how old exporters leave a side of a clip open
_MOST_FACTORS = 8  # of a whole power; a greater one goes through a logarithm


def one_number(values: Constant | float, what: str) -> float:
    distinct = np.unique(values)
    if np.isnan(distinct).any():
        raise Refusal(f"its {what} is nan", "Train or export the model again.")
    if distinct.size != 1:
        raise Refusal(f"its {what} differs between neurons", f"Train the model with one {what} a layer.")
    return float(distinct[0])


def clip_between(low: Constant | float = -math.inf, high: Constant | float = math.inf) -> Activation:
    top = one_number(high, "limit")
    bottom = min(one_number(low, "limit"), top)
    limits = (bottom if bottom > -_NO_LIMIT else None, top if top < _NO_LIMIT else None)
    if limits == (None, None):
        return Activation()
    return Activation("relu") if limits == (0, None) else Activation("clip", low=limits[0], high=limits[1])


@by_position
def activate(activation: Activation, values: Forms) -> Forms:
    """Two functions in a row become one where the graph has that one."""
    kind = activation.kind
    if kind == "linear" or (kind == "abs" and are_probabilities(values)):
        return values
    if kind == "hard_sigmoid":
        return activate(clip_between(0, 1), values.scaled(np.asarray(6.0), np.divide).plus(np.asarray(0.5)))
    if (stage := values.whole_stage()) is None:
        return values.activated(activation)
    if (kind, stage.tail) in (("log", "softmax"), ("exp", "log_softmax")):
        return softmax_of(stage.argument(values.shape), "log_softmax" if kind == "log" else "softmax")
    if before := stage.activation:
        inner = stage.argument(values.shape)
        if {kind, before.kind} <= {"relu", "clip"}:
            return activate(clip_between(*activation(before(np.array([-math.inf, math.inf])))), inner)
        if (kind, before.kind) == ("reciprocal", "sqrt"):
            return inner.activated(Activation("rsqrt"))
        if (kind, before.kind) == ("log", "sigmoid"):
            return negated(negated(inner).activated(Activation("softplus")))
        if (kind, before.kind) == ("square", "abs"):
            return inner.activated(activation)
    return values.activated(activation)


def prelu(values: Forms, slopes: Constant | float) -> Forms:
    """A ReLU with a slope below zero: one for all the elements, or one for each."""
    return _sloped(values, np.asarray(slopes, dtype=np.float64))


@by_position
def _sloped(values: Forms, slopes: Constant) -> Forms:
    each = np.broadcast_to(slopes, values.shape).ravel()
    if np.ptp(each):
        return values.activated(Activation("leaky_relu", tuple(each.tolist())))
    return activate(Activation("leaky_relu", float(each[0])) if each[0] else Activation("relu"), values)


def negated(values: Forms) -> Forms:
    return values.scaled(np.asarray(-1.0))


@by_position
def subtracted(left: Tensor, right: Tensor) -> Forms:
    if not isinstance(right, Forms):
        return _traced(left).plus(-right.astype(np.float64))
    if isinstance(left, Forms) and right.size == 1 < left.size:
        mean = summed(left, range(len(left.shape)), mean=True)
        return replace(left.plus(negated(right)), uncentred=left if right.equals(mean) else None)
    return negated(right).plus(left)


def _traced(values: Tensor) -> Forms:
    assert isinstance(values, Forms), "callers work out for themselves what is wholly constant"
    return values


def _ordered(left: Tensor, right: Tensor) -> tuple[Forms, Tensor]:
    """The operands of a commutative function, with a traced one first."""
    return (left, right) if isinstance(left, Forms) else (_traced(right), left)


def _join(kind: JoinKind, left: Forms, right: Forms) -> Forms:
    shape = np.broadcast_shapes(left.shape, right.shape)
    left, right = (each if each.size == 1 else _spread(each, shape) for each in (left, right))
    return left.through(lambda builder, a, b: builder.join(kind, a, b), right, shape=shape)


def _spread(values: Forms, shape: tuple[int, ...]) -> Forms:
    """Broadcast, with each sum added up once however often it is repeated."""
    if values.size < math.prod(shape):
        values.held()
    return values.broadcast(shape)


@by_position
def multiplied(left: Tensor, right: Tensor) -> Forms:
    values, factors = _ordered(left, right)
    if not isinstance(factors, Forms):
        return values.scaled(factors)
    if values.shape == factors.shape and values.equals(factors):
        return activate(Activation("square"), values)
    return (
        _as_normalised(values, factors)
        or _as_normalised(factors, values)
        or _join("multiply", values, factors)
    )


def combined(kind: JoinKind, left: Forms, right: Forms, name: str = "") -> Forms:
    """As a cell's equations ask for it. The tracer names values itself."""
    functions: dict[JoinKind, Callable[[Forms, Forms], Forms]] = {
        "subtract": subtracted,
        "multiply": multiplied,
    }
    return left.plus(right) if kind == "add" else functions[kind](left, right)


@by_position
def divided(left: Tensor, right: Tensor) -> Forms:
    if not isinstance(right, Forms):
        return _traced(left).scaled(right, np.divide)
    if (lanes := right.lanewise()) and not np.ptp(lanes[1]) + np.ptp(lanes[2]) + np.ptp(right.offset):
        shape, right = right.shape, right.moved(lambda places: places.ravel()[:1])  # one value, repeated
        left = left.broadcast(shape) if isinstance(left, Forms) else left * np.ones(shape)
    return multiplied(left, activate(Activation("reciprocal"), right))


@by_position
def raised(base: Tensor, exponent: Tensor) -> Forms:
    if isinstance(exponent, Forms):
        logarithm = activate(Activation("log"), base) if isinstance(base, Forms) else np.asarray(np.log(base))
        return activate(Activation("exp"), multiplied(exponent, logarithm))
    values, power = _traced(base).broadcast(exponent.shape), one_number(exponent, "exponent")
    if power < 0:
        return activate(Activation("reciprocal"), raised(values, np.asarray(-power)))
    if power == 0.5:
        return activate(Activation("sqrt"), values)
    if power == 0:
        return values.scaled(np.asarray(0.0)).plus(np.asarray(1.0))
    if power % 1:
        return activate(Activation("exp"), activate(Activation("log"), values).scaled(np.asarray(power)))
    if power > _MOST_FACTORS:
        raise Refusal(f"its exponent is {power:g}", f"Use whole powers up to {_MOST_FACTORS}.")
    if power == 1:
        return values
    even = activate(Activation("square"), raised(values, np.asarray(power // 2)))
    return multiplied(even, values) if power % 2 else even


@by_position
def _bounded(kind: Literal["minimum", "maximum"], left: Tensor, right: Tensor) -> Forms:
    values, limit = _ordered(left, right)
    if isinstance(limit, Forms):
        return _join(kind, values, limit)
    side = "low" if kind == "maximum" else "high"
    if np.unique(limit).size == 1:
        return activate(clip_between(**{side: limit}), values.broadcast(limit.shape))
    return activate(clip_between(**{side: 0.0}), subtracted(values, limit)).plus(limit)


def maximum(left: Tensor, right: Tensor) -> Forms:
    return _bounded("maximum", left, right)


def minimum(left: Tensor, right: Tensor) -> Forms:
    return _bounded("minimum", left, right)


@by_position
def greater(left: Tensor, right: Tensor, inclusive: bool = False) -> Forms:
    """1 where the first is above the second, or equal to it if `inclusive`; otherwise 0."""
    if isinstance(right, Forms):
        left, right = subtracted(left, right), np.zeros(())
    values = _traced(left).broadcast(right.shape)
    levels = np.broadcast_to(right, values.shape).astype(np.float64).ravel()

    def add(builder: Builder, x: str) -> str:
        return builder.threshold(x, levels, inclusive)

    return Stage(values.size, (values.held(),), add, is_flag=True).outputs(values.shape)


def _grouped(values: Forms, axes: Sequence[int]) -> Forms:
    """[group, member], where the members of a group differ only along these axes."""
    count = math.prod(values.shape[axis] for axis in axes)
    return values.moved(lambda places: np.moveaxis(places, axes, range(-len(axes), 0)).reshape(-1, count))


def _reduced_shape(values: Forms, axes: Sequence[int], keepdims: bool) -> tuple[int, ...]:
    return np.broadcast_to(False, values.shape).any(tuple(axes), keepdims=keepdims).shape


def summed(values: Forms, axes: Sequence[int], keepdims: bool = True, mean: bool = False) -> Forms:
    groups, shape = _grouped(values, axes), _reduced_shape(values, axes, keepdims)
    count = groups.shape[1]
    if isinstance(groups, Streamed) and (pooled := groups.pooled("mean" if mean else "sum")):
        return pooled.reshaped(shape)
    sums = groups.times(np.ones((count, 1))).reshaped(shape)
    return sums.scaled(np.asarray(count), np.divide) if mean else sums


def extreme(kind: Literal["min", "max"], values: Forms, axes: Sequence[int], keepdims: bool = True) -> Forms:
    groups, shape = _grouped(values, axes), _reduced_shape(values, axes, keepdims)

    def of_rows(rows: Forms) -> Forms:
        return rows.through(
            lambda builder, x: builder.reduce(kind, x, rows.shape[0]), shape=(rows.shape[0], 1)
        )

    if not isinstance(groups, Streamed):
        return of_rows(groups).reshaped(shape)
    sign = np.asarray(1.0 if kind == "max" else -1.0)
    turned = groups.scaled(sign)
    pooled = turned.pooled("max") if isinstance(turned, Streamed) else None
    return (pooled.scaled(sign) if pooled else groups.by_rows(of_rows)).reshaped(shape)


def norm(values: Forms, axes: Sequence[int], order: int, keepdims: bool = True) -> Forms:
    """The L1 or the L2 norm."""
    total = summed(activate(Activation("abs" if order == 1 else "square"), values), axes, keepdims)
    return total if order == 1 else activate(Activation("sqrt"), total)


def unit_length(values: Forms, kind: str) -> Forms:
    """Divided by their "l1", "l2" or "max" norm along the last axis."""
    axes = [len(values.shape) - 1]
    if kind == "max":
        length = extreme("max", activate(Activation("abs"), values), axes)
    else:
        length = norm(values, axes, int(kind[1]))
    return divided(values, length)


def along(values: Forms, axes: Sequence[int], function: Callable[[Forms], Forms]) -> Forms:
    """Apply a function of a whole vector to each group of elements that differ only along these axes."""
    count = math.prod(values.shape[axis] for axis in axes)
    if count == values.size:
        return function(values.flat())
    places = np.moveaxis(np.arange(values.size).reshape(values.shape), axes, range(-len(axes), 0))
    back = _taking(np.argsort(places.ravel()).reshape(values.shape))
    if isinstance(rows := _grouped(values, axes), Streamed):
        return rows.by_rows(lambda lanes: along(lanes, [1], function)).moved(back)
    if values.size // count > MAX_NODES:
        raise Refusal(f"it acts on more than the limit of {MAX_NODES:,} groups", "Use a smaller model.")
    values.held()
    return joined([function(values.moved(_taking(each))) for each in places.reshape(-1, count)]).moved(back)


def _taking(places: Constant) -> Callable[[Constant], Constant]:
    return lambda elements: elements.ravel()[places]


def batch_normalised(
    values: Forms, gain: Constant, bias: Constant, mean: Constant, spread: Constant, variance: str
) -> Forms:
    """`spread` is the tensor named `variance`, plus epsilon."""
    if (spread <= 0).any():
        raise Refusal(
            f'the variance "{variance}" plus epsilon is not positive',
            "Train the model again with a positive epsilon.",
        )
    return values.plus(-mean).scaled(gain / np.sqrt(spread)).plus(bias)


def layer_normalised(values: Forms, axes: Sequence[int], epsilon: float, centred: bool = True) -> Forms:
    """With no gain or offset. If not `centred`, this is RMS normalisation."""
    if not epsilon >= 0:
        raise Refusal(f"its epsilon is {epsilon}", "Train the model again with a positive epsilon.")
    return along(values, axes, lambda x: x.through(lambda builder, x: builder.normalise(x, epsilon, centred)))


def l2_normalised(values: Forms, axes: Sequence[int], least_norm: float) -> Forms:
    """Divided by their length, as one node."""
    count = math.prod(values.shape[axis] for axis in axes)
    return layer_normalised(values, axes, least_norm**2 / count, False).scaled(np.asarray(count**-0.5))


def _as_normalised(values: Forms, factor: Forms) -> Forms | None:
    """The product as one node, if it is `values / sqrt(k * sum(values ** 2) + epsilon)`."""
    root = factor.whole_stage()
    if not (root and root.width == 1 < values.size and root.activation == Activation("rsqrt")):
        return None
    spread = root.argument((1,))
    weights, (squares, *others) = spread.terms.data, spread.stages
    if (
        others
        or squares.activation != Activation("square")
        or not len(weights) == squares.width == values.size
    ):
        return None
    if np.ptp(weights) or weights[0] <= 0 or spread.offset[0] < 0:
        return None
    if not squares.argument(values.shape).equals(values):
        return None
    share = weights[0] * values.size  # 1 for a mean
    source = (values.uncentred or values).reshaped(values.shape)
    axes, epsilon = range(len(values.shape)), spread.offset[0] / share
    normalised = layer_normalised(source, axes, epsilon, values.uncentred is not None).broadcast(factor.shape)
    return normalised if math.isclose(share, 1) else normalised.scaled(np.asarray(share**-0.5))


def check_covers(scores: Forms, sizes: tuple[int, ...]) -> None:
    if not math.prod(sizes) == scores.size > 1:
        raise Refusal(
            f"it compares {math.prod(sizes)} of a sample's {scores.size} values at a time",
            "Apply it along the axis of the classes, which must be two or more.",
        )


def softmax_of(logits: Forms, tail: Literal["softmax", "log_softmax"]) -> Forms:
    """Over all the elements."""
    logits = logits.flat()
    if (stage := logits.whole_stage()) and stage.tail == "log_softmax":  # which only shifts the logits
        logits = stage.argument(logits.shape)

    def add(builder: Builder, x: str) -> str:
        return builder.softmax(x, tail == "log_softmax", tail)

    return Stage(logits.size, (logits.held(),), add, tail=tail).outputs(logits.shape)


def softmax_along(logits: Forms, axes: Sequence[int], logarithm: bool = False) -> Forms:
    if all(logits.shape[axis] == 1 for axis in axes):
        check_covers(logits, (1,))
    return along(logits, axes, lambda group: softmax_of(group, "log_softmax" if logarithm else "softmax"))


def leave_out_imputer(replaced: float) -> None:
    if not math.isnan(replaced):
        raise Refusal(
            f"it replaces the value {replaced}", "Replace it before the model; export without the imputer."
        )
    _log.warning("The model's imputer is left out, since a port cannot carry NaN. Fill gaps before the core.")
