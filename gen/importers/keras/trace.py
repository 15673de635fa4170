"""Running a model's layers on a symbolic sample."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from netlathe.gen.importers.keras.inputs import acts_on_steps
from netlathe.gen.importers.keras.layers import IDLE, LAYERS, MERGES, RESHAPERS, apply
from netlathe.gen.importers.keras.operations import OPERATIONS, Arguments, mixes_the_batch
from netlathe.gen.importers.keras.recurrent import RECURRENT, recur
from netlathe.gen.importers.keras.structure import (
    MODELS,
    OPERATION,
    SAVE_AGAIN,
    WRAPPERS,
    Call,
    KerasLayer,
    Port,
    leaves,
    plain,
)
from netlathe.gen.importers.keras.weights import Store
from netlathe.gen.importers.keras.windows import WINDOWS
from netlathe.gen.importers.keras.wiring import Wiring, layers_in
from netlathe.gen.importers.limits import MAX_NODES
from netlathe.gen.importers.refusal import (
    ATTENTION,
    BIDIRECTIONAL,
    SEE_THE_KERAS_LIST,
    THREE_AXES,
    TRANSPOSED,
    Refusal,
    unsupported,
)
from netlathe.gen.importers.tracing.forms import Forms, check_forms, concatenated

# What plain data of the wrong shape or type raises.
_FAULTS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)
_REFUSED = {
    "Bidirectional": BIDIRECTIONAL,
    "Attention": ATTENTION,
    "Transpose": TRANSPOSED,
    "ConvLSTM": ("it is a convolutional LSTM", "Use convolutions, followed by an LSTM."),
    "3D": THREE_AXES,
    "Quantize": (
        "it is a wrapper of quantisation-aware training",
        "Convert the model to an int8 .tflite file, and pass that.",
    ),
    "Embedding": ("it is an embedding", "Give the categories to a Dense layer as one-hot columns."),
}
_MOVES = ("Concatenate", *RESHAPERS, *IDLE, *(OPERATION + name for name in "getitem reshape split".split()))


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise refusal.at(place) from None
    except _FAULTS as error:
        found = (
            f"the setting {error} is missing" if isinstance(error, KeyError) else f"it is damaged ({error})"
        )
        raise Refusal(found, SAVE_AGAIN, place) from error


def check_supported(layer: KerasLayer) -> None:
    kind = layer.kind
    if kind == "Lambda" or layer.custom:
        fix = "Replace it with built-in layers, or apply keras.ops functions to the tensors themselves."
        raise Refusal("it is made of Python code, which netlathe never runs", fix)
    if kind in (*LAYERS, *MERGES, *OPERATIONS, *WINDOWS, *RECURRENT, *MODELS, *WRAPPERS):
        return
    what = "function" if kind.startswith(OPERATION) else "layer"
    raise unsupported(kind, _REFUSED, (f"the {what} {kind} is not supported", SEE_THE_KERAS_LIST))


def _substituted(tree: Any, value: Any) -> Any:
    if isinstance(tree, list):
        return [_substituted(item, value) for item in tree]
    if isinstance(tree, dict):
        return {key: _substituted(item, value) for key, item in tree.items()}
    return value(tree) if isinstance(tree, Port) else tree


class Trace:
    def __init__(self, store: Store, integers: Sequence[Forms]) -> None:
        self._store, self._calls = store, 0
        self._integers = set(integers)  # tensors of an integer type, whose arithmetic wraps and truncates

    def model(
        self, model: KerasLayer, inputs: list[Forms], outputs: Sequence[str] | None = None
    ) -> list[Forms]:
        if not model.outputs:
            for layer in model.inner:
                inputs = inputs if layer.kind == "InputLayer" else self._layer(layer, Call([inputs], {}))
            return inputs
        wiring = Wiring(model)
        values = dict(zip(wiring.inputs, inputs, strict=True))
        wanted = [wiring.outputs[name] for name in outputs or wiring.outputs]
        for port, layer, call in wiring.calls(wanted):
            given = _substituted([call.positional, call.named], lambda saved: values[wiring.port(saved)])
            for index, result in enumerate(self._layer(layer, Call(*given))):
                values[Port(port.layer, port.call, index)] = result
        return [values[port] for port in wanted]

    def _layer(self, layer: KerasLayer, call: Call) -> list[Forms]:
        with at(layer.place):
            self._calls += 1
            if self._calls > MAX_NODES:
                raise Refusal(f"the model calls its layers over {MAX_NODES:,} times", "Use a smaller model.")
            if call.named.get("training"):
                raise Refusal("it is called with training=True", "Build the model without that, and save it.")
            if any(isinstance(leaf, Forms) for leaf in leaves(call.named.get("mask"))):
                raise Refusal("it is called with a mask", "Build the model without that, and save it.")
            inputs = [leaf for leaf in leaves([call.positional, call.named]) if isinstance(leaf, Forms)]
            results = self._results(layer, call, inputs)
            for result in results:
                check_forms(result)
                if result.shape[:1] != (1,):
                    raise mixes_the_batch()
            if layer.kind in _MOVES and self._integers.intersection(inputs):
                self._integers.update(results)
            return results

    def _results(self, layer: KerasLayer, call: Call, inputs: list[Forms]) -> list[Forms]:
        if layer.kind in MODELS:
            return self.model(layer, inputs)
        if layer.kind == "TimeDistributed":
            return [self._each_step(layer.inner[0], *inputs)]
        if layer.kind in WRAPPERS:
            return self._layer(layer.inner[0], call)
        if layer.kind in RECURRENT:
            return recur(layer, self._store, *inputs)
        if layer.kind in WINDOWS:
            return [WINDOWS[layer.kind](layer, self._store, *inputs)]
        if layer.kind not in OPERATIONS:
            if len(inputs) < len(list(leaves(call.positional[:1]))):
                raise Refusal(
                    "one of its inputs is a constant", "Apply a keras.ops function, or use Rescaling."
                )
            return [apply(layer, self._store, inputs)]
        arguments = Arguments(call.positional, plain(layer.config) | call.named)
        if layer.kind == OPERATION + "cast":
            return [_cast(arguments.x, str(arguments.get("dtype")))]
        if layer.kind not in _MOVES and self._integers.intersection(inputs):
            raise Refusal(
                "it computes in an integer type", 'Cast the input first, with ops.cast(x, "float32").'
            )
        return list(leaves(OPERATIONS[layer.kind](arguments)))

    def _each_step(self, layer: KerasLayer, values: Forms) -> Forms:
        inner = [layer, *layers_in(layer)]
        if any(each.kind in WINDOWS or each.kind in RECURRENT for each in inner):
            raise Refusal(
                "it slides or recurs within each step", "Use a Conv2D whose kernel covers one step."
            )
        if all(acts_on_steps(each, 0) for each in inner):  # with a rank of 0, only the axis -1 is the last
            return self._layer(layer, Call([values], {}))[0]
        steps = [values.moved(lambda places, at=at: places[:, at]) for at in range(values.shape[1])]  # type: ignore[misc]
        results = [self._layer(layer, Call([step], {}))[0] for step in steps]
        return concatenated([result.reshaped((1, *result.shape)) for result in results], 1)


def _cast(values: Forms, kind: str) -> Forms:
    stage = values.whole_stage()
    if "float" not in kind and not (stage and stage.is_flag):
        raise Refusal(f"it cuts numbers down to {kind}", "Build the model without that cast, and save it.")
    return values.reshaped(values.shape)  # a new tensor, which is of no integer type
