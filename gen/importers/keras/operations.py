"""Functions that were applied to a model's tensors: `keras.ops` in Keras 3, and TensorFlow's own in Keras 2.

The file names each one, and nothing is imported by that name. A kind here is that name in lower case, with no
underscores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from netlathe.gen.importers.keras import activations
from netlathe.gen.importers.keras.structure import OPERATION, Json
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing import functions as fn
from netlathe.gen.importers.tracing.elementwise import elementwise
from netlathe.gen.importers.tracing.forms import Constant, Forms, concatenated
from netlathe.reference.models.activations import Activation


def mixes_the_batch() -> Refusal:
    return Refusal(
        "it mixes the samples of a batch, and a core sees one at a time",
        "Apply it within a sample, with axis=-1, and give both sides of a sum or a product the same axes.",
    )


def within_sample(axes: Any, rank: int) -> list[int]:
    found = list(range(rank)) if axes is None else sorted({range(rank)[a] for a in np.ravel(axes).tolist()})
    if 0 in found:
        raise mixes_the_batch()
    return found


@dataclass(frozen=True)
class Arguments:
    positional: list[Any]
    named: Json  # with the operation's settings

    def get(self, names: str, default: Any = None) -> Any:
        """The first that is given of an argument's names in the two versions."""
        return next((self.named[name] for name in names.split() if self.named.get(name) is not None), default)

    @property
    def x(self) -> Any:
        return self.positional[0] if self.positional else self.get("x x1")

    @property
    def sides(self) -> tuple[Any, Any]:
        other = self.positional[1] if len(self.positional) > 1 else self.get("y x2 b")
        return _operand(self.x), _operand(other)

    def axes(self, default: Any = None) -> list[int]:
        return within_sample(self.get("axis", default), len(self.x.shape))


def _operand(given: Any) -> Any:
    if given is None:
        raise ValueError("an operand is missing")
    return given if isinstance(given, Forms) else np.asarray(given, dtype=np.float64)


Operation = Callable[[Arguments], Any]


def _broadcasting(function: str, *operands: Any) -> Any:
    rank = max(len(each.shape) for each in operands)
    if any(isinstance(each, Forms) and len(each.shape) < rank for each in operands):
        raise mixes_the_batch()
    return elementwise(function, *operands)


def _binary(function: str) -> Operation:
    return lambda call: _broadcasting(function, *call.sides)


def _where(call: Arguments) -> Any:
    choices = call.positional[1:] or [call.get("x x1"), call.get("y x2")]
    return _broadcasting("where", *map(_operand, (call.x, *choices)))


def _function(activation: Callable[[Arguments], Activation]) -> Operation:
    return lambda call: elementwise(activation(call), call.x)


def _fixed(activation: Activation) -> Operation:
    return _function(lambda _: activation)


def _keeps(call: Arguments) -> bool:
    if call.get("initial") is not None:
        raise Refusal(
            "a reduction with an initial value is not supported", "Follow it with maximum or minimum."
        )
    return bool(call.get("keepdims"))


def _norm(call: Arguments) -> Forms:
    order, axes = call.get("ord", 2), call.axes()
    if order == 1 and len(axes) == 1:
        return fn.norm(call.x, axes, 1, _keeps(call))
    if order not in ("euclidean", "fro") and call.get("ord") is not None and (order != 2 or len(axes) > 1):
        raise Refusal(f"the norm of order {order} is not supported", "Use the order 1 or 2, along one axis.")
    return fn.norm(call.x, axes, 2, _keeps(call))


def _clip(call: Arguments) -> Forms:
    low, high = call.get("x_min clip_value_min", -np.inf), call.get("x_max clip_value_max", np.inf)
    return fn.minimum(fn.maximum(call.x, _operand(low)), _operand(high))


def _moving(move: Callable[[Arguments, Constant], Constant]) -> Operation:
    return lambda call: call.x.moved(lambda places: move(call, places))


def _item(call: Arguments, places: Constant) -> Constant:
    key = call.positional[1] if len(call.positional) > 1 else call.named["slice_spec"]
    key = tuple(key) if isinstance(key, list) else (key,)
    # A batch of two shows what becomes of that axis.
    picked = np.stack([places[0], places[0] + places.size])[key]
    if picked.shape[:1] != (2,) or (picked[1] != picked[0] + places.size).any():
        raise mixes_the_batch()
    return np.asarray(picked[:1])


def _reshape(call: Arguments, places: Constant) -> Constant:
    return places.reshape(call.get("newshape shape"))


def _transpose(call: Arguments, places: Constant) -> Constant:
    order = call.get("axes perm", [-1])
    if order[0] != 0:
        raise mixes_the_batch()
    return places.transpose(order)


def _squeeze(call: Arguments, places: Constant) -> Constant:
    units = [axis for axis, size in enumerate(places.shape) if axis and size == 1]
    return places.squeeze(tuple(call.axes(units)))


def _expand(call: Arguments, places: Constant) -> Constant:
    axis = call.get("axis")
    return np.expand_dims(places, within_sample(axis, places.ndim + np.size(axis)))


def _joined(parts: list[Any], axis: Any) -> Forms:
    (axis,) = within_sample(axis, len(parts[0].shape))
    return concatenated(parts, axis)


def _stack(call: Arguments) -> Forms:
    axis = call.get("axis", 0)
    return _joined([part.moved(lambda places: np.expand_dims(places, axis)) for part in call.x], axis)


def _split(call: Arguments) -> list[Forms]:
    x, (axis,), cuts = call.x, call.axes(0), call.get("indices_or_sections num_or_size_splits")
    if isinstance(cuts, list) and "num_or_size_splits" in call.named:
        cuts = np.cumsum([x.shape[axis] - sum(cuts) - 1 if size == -1 else size for size in cuts])[
            :-1
        ].tolist()
    if np.max(cuts) > x.shape[axis]:
        raise ValueError("it splits its input into more than it holds")
    pieces = np.split(np.arange(x.size).reshape(x.shape), cuts, axis)
    return [x.moved(lambda _, piece=piece: piece) for piece in pieces]


def _matmul(call: Arguments) -> Forms:
    x, weights = call.sides
    if isinstance(weights, Forms) or weights.ndim != 2 or call.get("transpose_a adjoint_a"):
        raise Refusal("it is no product of the sample and a constant matrix", "Use a Dense or a Dot layer.")
    return x.times(weights.T if call.get("transpose_b") or call.get("adjoint_b") else weights)  # type: ignore[no-any-return]


def _celu(call: Arguments) -> Forms:
    alpha = _operand(call.get("alpha", 1.0))
    return fn.activate(Activation("elu", 1.0), call.x.scaled(alpha, np.divide)).scaled(alpha)


_BY_NAME = "relu6 hard_tanh sigmoid tanh silu swish selu softplus softsign mish hard_silu hard_swish".split()
_OF_TWO = "add subtract multiply divide power maximum minimum greater greater_equal less less_equal".split()
_MATHEMATICAL: list[Any] = "exp log abs square sqrt rsqrt reciprocal erf sin cos".split()
_ELEMENTWISE: dict[str, Operation] = {
    **{name.replace("_", ""): _fixed(activations.PLAIN[name]) for name in _BY_NAME},
    **{name: _fixed(Activation(name)) for name in _MATHEMATICAL},
    "absolute": _fixed(Activation("abs")),
    "relu": lambda call: activations.relu(
        call.x, call.get("max_value"), call.get("negative_slope", 0), call.get("threshold", 0)
    ),
    "leakyrelu": lambda call: fn.prelu(call.x, call.get("negative_slope alpha", 0.2)),
    "elu": _function(lambda call: Activation("elu", float(call.get("alpha", 1.0)))),
    "celu": _celu,
    "gelu": _function(lambda call: Activation("gelu_tanh" if call.get("approximate") else "gelu")),
    "hardsigmoid": _fixed(Activation("hard_sigmoid")),
    "logsigmoid": lambda call: activations.COMPOSED["log_sigmoid"](call.x),
    "negative": lambda call: elementwise("negative", call.x),
    "sign": lambda call: elementwise("sign", call.x),
    **dict.fromkeys(("clip", "clipbyvalue"), _clip),
    **{name.replace("_", ""): _binary(name) for name in _OF_TWO},
    **dict.fromkeys(("truedivide", "truediv", "realdiv"), _binary("divide")),
    "addv2": _binary("add"),
    "pow": _binary("power"),
    "logicaland": _binary("and"),
    "logicalor": _binary("or"),
    "logicalnot": lambda call: elementwise("not", call.x),
    "squareddifference": lambda call: elementwise(Activation("square"), _binary("subtract")(call)),
    "where": _where,
    **dict.fromkeys(("identity", "stopgradient", "converttotensor", "cast"), lambda call: call.x),
}
_OTHERS: dict[str, Operation] = {
    **dict.fromkeys(("sum", "reducesum"), lambda call: fn.summed(call.x, call.axes(), _keeps(call))),
    **dict.fromkeys(("mean", "reducemean"), lambda call: fn.summed(call.x, call.axes(), _keeps(call), True)),
    **dict.fromkeys(
        ("max", "amax", "reducemax"), lambda call: fn.extreme("max", call.x, call.axes(), _keeps(call))
    ),
    **dict.fromkeys(
        ("min", "amin", "reducemin"), lambda call: fn.extreme("min", call.x, call.axes(), _keeps(call))
    ),
    "norm": _norm,
    "softmax": lambda call: activations.softmax(call.x, call.axes(-1)),
    "logsoftmax": lambda call: activations.softmax(call.x, call.axes(-1), logarithm=True),
    "matmul": _matmul,
    "getitem": _moving(_item),
    "reshape": _moving(_reshape),
    "transpose": _moving(_transpose),
    "squeeze": _moving(_squeeze),
    "expanddims": _moving(_expand),
    **dict.fromkeys(("concatenate", "concat"), lambda call: _joined(call.x, call.get("axis", 0))),
    "stack": _stack,
    "split": _split,
}
OPERATIONS = {OPERATION + name: operation for name, operation in (_ELEMENTWISE | _OTHERS).items()}
ELEMENTWISE = {OPERATION + name for name in _ELEMENTWISE}
