"""Networks from TFLite files, in float or in int8, read with no TensorFlow."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from netlathe.gen.importers.kept_states import heads_with_states, named_states, report_kept
from netlathe.gen.importers.pruning import needed_for
from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.selection import Wanted, chosen_outputs
from netlathe.gen.importers.tflite.file import CONVERT_AGAIN, Operator, Subgraph, read
from netlathe.gen.importers.tflite.shapes import SHAPES
from netlathe.gen.importers.tflite.trace import Trace, first_unsupported
from netlathe.gen.importers.tracing.forms import Forms, Value
from netlathe.gen.importers.tracing.functions import greater
from netlathe.gen.importers.tracing.outputs import model_of
from netlathe.gen.importers.tracing.sample import Sample, on_a_sample
from netlathe.reference.models.base import Model

# What offsets and numbers that make no sense raise.
_FAULTS = (struct.error, ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


def load(path: Path, outputs: Wanted = None) -> Model:
    try:
        with np.errstate(all="ignore"):
            return _imported(read(path), outputs)
    except Refusal as refusal:
        raise refusal.in_file(str(path)) from None
    except OSError as error:
        raise Refusal(f"it cannot be read ({error.strerror})", "Check its permissions.").in_file(
            str(path)
        ) from error
    except _FAULTS as error:
        raise Refusal(f"the file is cut short or damaged ({error})", CONVERT_AGAIN).in_file(
            str(path)
        ) from error


def _imported(graph: Subgraph, wanted: Wanted) -> Model:
    states, updates = map(sorted, named_states(graph.inputs, graph.outputs))
    results = chosen_outputs([name for name in graph.outputs if name not in updates] or updates[:1], wanted)
    outputs = {name: graph.outputs[name] for name in (*results, *updates)}
    operators = needed_for(graph.operators, outputs.values(), lambda each: (each.inputs, each.outputs))
    if refusal := first_unsupported(operators):
        raise refusal
    batch = _batch(graph)
    shapes = {name: (1, *t.shape[1:]) if batch > 1 else t.shape or (1,) for name, t in graph.inputs.items()}
    kept = {name: shapes.pop(name) for name in states}
    made = [*graph.inputs.values(), *(tensor for operator in operators for tensor in operator.outputs)]
    int8 = any(tensor.is_coded for tensor in made)

    def outputs_of(inputs: dict[str, Forms]) -> dict[str, Value]:
        trace = Trace({tensor: inputs[name] for name, tensor in graph.inputs.items()}, batch)
        for operator in operators:
            try:
                trace.run(operator)
            except Refusal as refusal:
                raise refusal.at(operator.place) from None
            except _FAULTS as error:
                raise Refusal(f"it is damaged ({error})", CONVERT_AGAIN, operator.place) from error
        return {name: trace.numbers(tensor) for name, tensor in outputs.items()}

    def run(sample: Sample) -> Model:
        heads = heads_with_states(sample, kept, updates, results, outputs_of)
        if int8 and heads.scores.size == 1 and not heads.labels and _ends_in_sigmoid(operators):
            # Should the user call it a classifier, the class is 1 above one half, and not above zero.
            heads = replace(heads, decides=greater(heads.scores, np.asarray(0.5)))
        return model_of(sample, heads, quantised=int8, int8=int8)

    model = on_a_sample(shapes, run)
    report_kept(states)
    return model


def _batch(graph: Subgraph) -> int:
    """The first size of the inputs, where they agree on it and have other axes."""
    firsts = {tensor.shape[0] if len(tensor.shape) > 1 else 1 for tensor in graph.inputs.values()}
    return max(firsts.pop(), 1) if len(firsts) == 1 else 1


def _ends_in_sigmoid(operators: list[Operator]) -> bool:
    kinds = [each.kind for each in operators if each.kind not in (*SHAPES, "QUANTIZE", "DEQUANTIZE")]
    return kinds[-1:] == ["LOGISTIC"]
