"""Running a subgraph's operators on a symbolic sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from netlathe.gen.importers.refusal import (
    BIDIRECTIONAL,
    SEE_THE_KERAS_LIST,
    THREE_AXES,
    TRANSPOSED,
    Refusal,
    unsupported,
)
from netlathe.gen.importers.tflite.file import Operator, Tensor
from netlathe.gen.importers.tflite.floats import ELEMENTWISE, FLOATS, RANKING
from netlathe.gen.importers.tflite.integers import INTEGERS, all_codes, decoded, encoded, looked_up
from netlathe.gen.importers.tflite.shapes import SHAPES
from netlathe.gen.importers.tflite.step import Step
from netlathe.gen.importers.tracing.forms import Choice, Constant, Forms, check_forms
from netlathe.reference.models.int8 import nearest

_IN_FLOAT = "Pass the float model with --data, and netlathe will choose the integers."
_FROM_KERAS = "Pass the Keras model itself, with --data."
_REFUSED = {
    "BIDIRECTIONAL": BIDIRECTIONAL,
    "REVERSE": (
        "it reverses the steps, as a bidirectional layer does",
        "Train a layer that runs forwards only.",
    ),
    "WHILE": ("it is a loop, as a GRU or a simple RNN is converted", _FROM_KERAS),
    "VAR": ("it keeps a state in a variable", _FROM_KERAS),
    "SPACE_TO_BATCH": ("it is a dilated convolution that the converter left in pieces", _FROM_KERAS),
    "TRANSPOSE_CONV": TRANSPOSED,
    "BILINEAR": ("it is bilinear upsampling", 'Train the model with interpolation="nearest".'),
    "3D": THREE_AXES,
}


def _check_known(operator: Operator) -> None:
    kind = operator.kind
    if kind.startswith("custom"):
        raise Refusal("it is no built-in operator", "Convert the model with TFLITE_BUILTINS alone.")
    if not (kind in SHAPES or kind in FLOATS or kind in ("QUANTIZE", "DEQUANTIZE")):
        raise unsupported(kind, _REFUSED, (f"the operator {kind} is not supported", SEE_THE_KERAS_LIST))
    if any(tensor.type == "int16" for tensor in operator.outputs):
        raise Refusal(
            "it has 16-bit activations, and netlathe keeps LiteRT's arithmetic for 8 bits only", _IN_FLOAT
        )


def first_unsupported(operators: list[Operator]) -> Refusal | None:
    """A known cause is named first, since it brings other operators with it."""
    refusals = []
    for operator in operators:
        try:
            _check_known(operator)
        except Refusal as refusal:
            refusals.append(refusal.at(operator.place))
    return min(refusals, key=lambda refusal: refusal.fix == SEE_THE_KERAS_LIST, default=None)


class Trace:
    def __init__(self, inputs: dict[Tensor, Forms], batch: int) -> None:
        self.batch = batch
        self.values: dict[Tensor, Any] = {
            tensor: encoded(x, tensor) if tensor.is_coded else x for tensor, x in inputs.items()
        }
        # Float tensors that are one function of an int8 tensor: that tensor, and the result for each of its codes.
        self._tables: dict[Tensor, tuple[Tensor, Constant]] = {}

    def value(self, tensor: Tensor) -> Any:
        """Codes, if the tensor is int8."""
        if tensor in self.values:
            return self.values[tensor]
        if tensor.is_variable:
            return np.zeros(())
        if not tensor.content.size and 0 not in tensor.shape:
            raise ValueError(f'"{tensor.name}" is read before it is made')
        return tensor.stored.astype(np.float64) if tensor.is_coded else tensor.real

    def numbers(self, tensor: Tensor) -> Any:
        """In the model's own units."""
        if tensor not in self.values and tensor.content.size:
            return tensor.real
        value = self.value(tensor)
        if isinstance(value, Choice) or not tensor.is_coded:
            return value
        return decoded(value, tensor) if isinstance(value, Forms) else (value - tensor.zero) * tensor.scale

    def run(self, operator: Operator) -> None:
        step = Step(operator, [tensor and self.value(tensor) for tensor in operator.inputs], self.batch)
        results = self._results(step)
        for tensor, result in zip(
            operator.outputs, results if isinstance(results, list) else [results], strict=True
        ):
            if isinstance(result, Forms):
                check_forms(result)
            self.values[tensor] = result

    def _results(self, step: Step) -> Any:
        kind, inputs = step.operator.kind, step.operator.inputs
        if isinstance(step.values[0], Choice):
            if kind not in ("CAST", "RESHAPE", "EXPAND_DIMS", "SQUEEZE"):
                raise Refusal("it follows an arg-max, which must come last", "End the model at the arg-max.")
            return step.values[0]
        if kind in SHAPES:
            return SHAPES[kind](step)
        traced = [(t, x) for t, x in zip(inputs, step.values, strict=True) if t and isinstance(x, Forms)]
        on_codes = any(tensor.is_coded for tensor, _ in traced)
        # The shares of a softmax are left unrounded, so nothing that follows can have LiteRT's codes.
        on_shares = on_codes and any(stage.tail != "none" for _, x in traced for stage in x.stages)
        if (
            on_codes
            and kind != "DEQUANTIZE"
            and kind not in RANKING
            and not (on_shares and kind == "QUANTIZE")
        ):
            return self._on_codes(step, on_shares)
        step = replace(step, values=[tensor and self.numbers(tensor) for tensor in inputs])
        if kind in ("QUANTIZE", "DEQUANTIZE"):
            result = step.values[0]
        elif traced and step.result.type.startswith(("int", "uint")) and kind not in (*RANKING, "CAST"):
            raise Refusal(
                f"it computes in {step.result.type}",
                "Cast the input to float32 first, and convert the model again.",
            )
        else:
            result = FLOATS[kind](step)
        if not step.result.is_coded or isinstance(result, Choice):
            self._tabulate(step)
            return result
        if on_codes:
            return result.scaled(np.asarray(step.result.scale), np.divide).plus(np.asarray(step.result.zero))
        return self._quantised(step, result)

    def _on_codes(self, step: Step, on_shares: bool) -> Any:
        kind, operands = step.operator.kind, filter(None, step.operator.inputs)
        if on_shares:
            raise Refusal("it follows an int8 softmax, which must come last", _IN_FLOAT)
        if kind not in INTEGERS:
            raise Refusal(f"{kind} is supported in float, but not in int8", _IN_FLOAT)
        if not (step.result.is_coded or step.result.type == "bool") or any(
            t.type.startswith("float") for t in operands
        ):
            raise ValueError("it mixes codes with numbers")
        return INTEGERS[kind](step)

    def _tabulate(self, step: Step) -> None:
        """The converter runs a function that has no int8 kernel in float, between DEQUANTIZE and QUANTIZE."""
        kind, first = step.operator.kind, step.tensor(0)
        if kind == "DEQUANTIZE" and first.is_coded and isinstance(step.values[0], Forms):
            if not any(stage.tail != "none" for stage in step.values[0].stages):
                self._tables[step.result] = first, all_codes(first).astype(np.float32) * first.scale
            return
        operands = list(zip(filter(None, step.operator.inputs), step.values, strict=False))
        origins = {self._tables[tensor][0] for tensor, _ in operands if tensor in self._tables}
        uniform = all(t in self._tables or (isinstance(x, np.ndarray) and x.size == 1) for t, x in operands)
        if kind in ELEMENTWISE and len(origins) == 1 and uniform:
            values = [
                self._tables[t][1].astype(np.float64) if t in self._tables else x.reshape(())
                for t, x in operands
            ]
            self._tables[step.result] = (
                origins.pop(),
                ELEMENTWISE[kind](replace(step, values=values)).astype(np.float32),
            )

    def _quantised(self, step: Step, x: Any) -> Any:
        result = step.result
        if isinstance(x, np.ndarray):
            return np.clip(nearest(x.astype(np.float32) / result.scale) + result.zero, *result.span) * 1.0
        if step.tensor(0) not in self._tables:
            return encoded(x, result)
        origin, table = self._tables[step.tensor(0)]
        codes = nearest(np.nan_to_num(table) / result.scale)
        return looked_up(self.values[origin].reshaped(x.shape), origin, codes, result, "table")
