"""Whether the parts of a saved file, each of the right type, fit together. A fault raises one of `FAULTS`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from netlathe.reference.checks import is_inside, require
from netlathe.reference.design import Design
from netlathe.reference.models import AnyModel
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import MAX_VALUES, Graph, streams_of
from netlathe.reference.models.kohonen import Kohonen
from netlathe.reference.models.oscillator import Oscillator
from netlathe.reference.models.rbf import Rbf
from netlathe.reference.models.stream_nodes import Stream
from netlathe.reference.names import quoted
from netlathe.reference.operations import Affine, Spans
from netlathe.reference.ports import Port
from netlathe.reference.program import Program

FAULTS = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, MemoryError)
MAX_FIELD_BITS = 4096

_IDENTIFIER = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*")
_MISFIT = "its arrays do not fit each other, its columns and its outputs"


def _require_distinct(what: str, names: Sequence[str]) -> None:
    require(names, f"it has no {what}")
    require(len(set(names)) == len(names), f"two {what} have one name")


def _check_column(column: Column, model: Model, examples: np.ndarray) -> None:
    name = f"the column {quoted(column.name)}"
    require(not column.bounds or column.bounds[0] <= column.bounds[1], f"{name} has its bounds reversed")
    require(
        not column.drifts or (model.window > 1 and not column.categories), f"{name} is no series of numbers"
    )
    if column.categories:
        _require_distinct(f"categories in {name}", column.categories)
        codes = [*examples, column.typical or 0, *(column.bounds or ())]
        require(np.isin(codes, range(len(column.categories))).all(), f"{name} has a value with no category")


def _fields(names: Sequence[str], stream: Stream | None) -> Sequence[str]:
    """The values of a stream share the names of their channels."""
    if stream is None:
        return names
    require(math.prod(stream.shape) == len(names), "a stream's shape does not fit its values")
    by_step = stream.by_position(np.array([names]))[0]
    require((by_step == by_step[0]).all(), "a channel has several names")
    return list(by_step[0])


def _check_frame(model: Model) -> None:
    names, (fed, given) = [column.name for column in model.columns], streams_of(model)
    _require_distinct("columns", _fields(names, fed))
    _require_distinct("outputs", _fields(model.outputs, given))
    examples = np.zeros((1, len(model.columns))) if model.examples is None else model.examples
    require(examples.shape[1:] == (len(model.columns),), "its examples do not fit its columns")
    for column, values in zip(model.columns, examples.T, strict=True):
        _check_column(column, model, values)
    model.check_summary()
    require(len(model.forecasts) in (0, len(model.outputs)), "its forecasts do not fit its outputs")
    if model.scaling:
        fits = model.scaling.offset.shape == model.scaling.scale.shape == (model.feature_count,)
        require(fits, "its scaling does not fit its columns")


def check_model(model: AnyModel) -> None:
    _check_frame(model)
    require(not isinstance(model, Graph) or model.size <= MAX_VALUES, "a sample gives too many values")
    count = model.shapes()[model.logits_name][-1] if isinstance(model, Graph) else len(model.outputs)
    if not isinstance(model, Kohonen | Oscillator) and not (isinstance(model, Rbf) and model.votes):
        # One logit may part two classes.
        require(len(model.labels) in (0, count, max(count, 2)), "its labels do not fit its outputs")
    # More rows than one, so that an array with a stray dimension cannot pass by broadcasting.
    rows = np.zeros((2, len(model.columns)))
    try:
        with np.errstate(all="ignore"):
            fits = model.scores(rows).shape == (len(rows), len(model.outputs))
    except FAULTS:
        fits = False
    require(fits, _MISFIT)


def _check_port(port: Port) -> None:
    require(bool(port.fields), "a port has no fields")
    require(all(field.bits <= MAX_FIELD_BITS for field in port.fields), "a field is too wide")
    end = 0
    for field in sorted(port.fields, key=lambda field: field.lsb):
        require(field.lsb >= end, f"the field {quoted(field.name)} overlaps another")
        end = field.lsb + field.bits
    require(end <= port.bits, "a field lies outside its port")
    require(port.bits <= MAX_FIELD_BITS * len(port.fields), "a port is too wide")


def _check_affine(operation: Affine, source: Spans) -> None:
    fits = all(len(row) == len(source) for row in operation.weights)
    fits &= len(operation.weights) == len(operation.bias)
    if (held := operation.loadable) and (held.input_scales or held.sum_scales or held.sum_offsets):
        fits &= len(held.input_scales) == len(source)
        fits &= len(held.sum_scales) == len(held.sum_offsets) == len(operation.bias)
    if held:
        fits &= all(held.weights.clamp(weight) == weight for row in operation.weights for weight in row)
        fits &= all(held.bias.low <= bias <= held.bias.high for bias in operation.bias)
    require(fits, f"the arrays of {quoted(operation.name)} do not fit each other")


def check_program(program: Program) -> None:
    _check_port(program.input)
    _check_port(program.output)
    spans = program.spans  # working out the ranges checks that the operations fit together
    for operation in program.operations:
        if isinstance(operation, Affine):
            _check_affine(operation, spans[operation.sources[0]])


def check_design(design: Design) -> None:
    # These names go into VHDL, tool scripts and paths.
    require(bool(_IDENTIFIER.fullmatch(design.top)), '"top" is not a VHDL name')
    require(
        bool(design.files) and all(map(is_inside, design.files)), '"files" must be paths within the folder'
    )
    require(design.multipliers or not design.weight_port, "it has a weight port and no multipliers")
    _check_port(design.input)
    _check_port(design.output)
