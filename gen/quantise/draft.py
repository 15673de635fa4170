"""An integer program under construction, evaluated on the calibration rows as it grows."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from netlathe.gen.judge.tensors import some_of
from netlathe.gen.quantise.grid import groups_in
from netlathe.gen.quantise.simplify import without_unused_lanes
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes, Floats, cache_blocks, to_codes
from netlathe.reference.ports import Field, Port, Span
from netlathe.reference.program import INPUT, Program
from netlathe.reference.streams import Recurrence, StreamOperation
from netlathe.reference.threads import in_threads

_CELLS_WORTH_BLOCKS, _FEWEST_COLUMNS = 1 << 19, 256


@dataclass(frozen=True, eq=False)
class Value:
    """A vector of the program, whose lanes stand for `code * scale + offset`."""

    name: str
    spans: ops.Spans
    codes: Codes  # [row and step, lane]
    scale: Floats
    offset: Floats
    node: str = ""  # the value of the float graph that it stands for, if any
    taps: int = 0  # of each channel, if it is a window

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def real(self) -> Floats:
        return self.codes.astype(np.float64) * self.scale + self.offset

    @property
    def bits(self) -> Floats:
        return np.array([(span.high - span.low).bit_length() for span in self.spans], dtype=np.float64)

    def at_sites(self, count: int) -> "Value":
        """With the codes of only so many steps, the same ones that a study of the float model keeps."""
        return (
            self
            if count >= len(self.codes)
            else replace(self, codes=self.codes[some_of(len(self.codes), count)])
        )

    def groups(self, weights: Floats) -> int:
        """Those of a convolution with these weights [input, output]."""
        return groups_in(weights, len(self) // self.taps) if self.taps else 1

    def meaning(self, scale: Floats | float, offset: Floats | float = 0.0) -> "Value":
        """The same codes, standing for other numbers."""
        zeros = np.zeros(len(self))
        return replace(self, scale=zeros + scale, offset=zeros + offset)


def integers(values: Any) -> Any:
    """Whole numbers, in an array or nested lists, as the nested tuples that a program holds."""
    if isinstance(values, np.ndarray) and values.ndim:
        if values.ndim > 1:
            return tuple(map(integers, values))
        return tuple(to_codes(values).tolist() if values.dtype.kind == "f" else map(int, values.tolist()))
    return tuple(map(integers, values)) if isinstance(values, list | tuple) else int(values)


def _in_blocks(kernel: ops.Kernel, arrays: Sequence[Codes]) -> Codes:
    """The result of a kernel that takes each column alone."""
    columns = arrays[0].shape[1]
    if sum(array.size for array in arrays) < _CELLS_WORTH_BLOCKS:
        return kernel(*arrays)
    first = kernel(*(array[:, :1] for array in arrays))
    result: Codes = np.empty((len(first), columns), first.dtype)

    def fill(some: slice) -> None:
        result[:, some] = kernel(*(array[:, some] for array in arrays))

    in_threads(fill, cache_blocks(columns, max(map(len, [first, *arrays])), times=2, least=_FEWEST_COLUMNS))
    return result


class Draft:
    def __init__(self, fields: Iterable[Field], rows: Floats) -> None:
        """Start from input fields, and calibration rows [row, field] in the user's units."""
        self.port = Port.of(fields)
        self.layer = "inputs"  # of the operations added from now on
        self.operations: list[Any] = []
        self._names = {INPUT}
        self._loop: tuple[int, Value] | None = None  # where an open loop starts, and its state
        self._read: dict[str, Value] = {}  # by that loop
        scale, offset = np.array([(field.scale, field.offset) for field in self.port.fields]).T
        spans = tuple(field.span for field in self.port.fields)
        self.input = Value(INPUT, spans, self.port.encoder()(rows), scale, offset)

    def branch(self) -> "Draft":
        """A copy, to which operations can be added without changing this one."""
        other = copy.copy(self)
        other.operations, other._names, other._read = [*self.operations], {*self._names}, {**self._read}
        return other

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "'"
        self._names.add(name)
        return name

    def add(self, kind: type[ops.Operation], name: str, /, *sources: Value, **settings: Any) -> Value:
        """Append an operation. Its result has scale 1 and offset 0 until `meaning` says otherwise."""
        name = self._unused(name)
        operation = kind(name=name, layer=self.layer, sources=tuple(s.name for s in sources), **settings)
        self.operations.append(operation)
        self._read |= {source.name: source for source in sources if self._loop}
        spans = [source.spans for source in sources]
        kernel, arrays = operation.bind(spans), [source.codes.T for source in sources]
        across_steps = isinstance(operation, ops.Delay | StreamOperation)
        codes = (kernel(*arrays) if across_steps else _in_blocks(kernel, arrays)).T
        return Value(name, operation.reach(spans), codes, np.ones(codes.shape[1]), np.zeros(codes.shape[1]))

    def affine(self, name: str, source: Value, weights: Any, bias: Any, **settings: Any) -> Value:
        if source.taps and (groups := source.groups(np.asarray(weights).T)) > 1:
            blocks = np.reshape(weights, (groups, len(bias) // groups, groups, -1)).diagonal(axis1=0, axis2=2)
            rows = integers(np.moveaxis(blocks, -1, 0).reshape(len(bias), -1))
            return self.add(ops.BlockAffine, name, source, weights=rows, bias=integers(bias), groups=groups)
        return self.add(ops.Affine, name, source, weights=integers(weights), bias=integers(bias), **settings)

    def gather(self, name: str, *sources: Value, lanes: Sequence[int] | None = None) -> Value:
        """The given lanes of the sources laid end to end, or all of them."""
        picked = list(range(sum(map(len, sources))) if lanes is None else lanes)
        result = self.add(ops.Gather, name, *sources, lanes=integers(picked))
        scale, offset = np.concatenate([[s.scale, s.offset] for s in sources], axis=1)
        return result.meaning(scale[picked], offset[picked])

    def requantise(
        self, name: str, source: Value, shifts: Any, limits: Sequence[Span] | None = None
    ) -> Value:
        """Drop low bits and saturate. Each new code stands for the middle of those that it replaces."""
        shifts = integers(np.broadcast_to(shifts, len(source)))
        if limits is None:
            limits = [Span(s.low >> k, s.high >> k) for s, k in zip(source.spans, shifts, strict=True)]
        result = self.add(ops.Requantise, name, source, shifts=shifts, limits=tuple(limits))
        step = np.ldexp(source.scale, shifts)
        return result.meaning(step, source.offset + (step - source.scale) / 2)

    def open_loop(self, name: str, limits: ops.Spans, codes: Codes) -> Value:
        """A state, with the codes that it is expected to have. What is added until `close_loop` runs once a step."""
        state = Value(self._unused(name), limits, codes, np.ones(len(limits)), np.zeros(len(limits)))
        self._loop = len(self.operations), state
        return state

    def close_loop(
        self,
        clock: Value,
        update: Value,
        results: Sequence[Value],
        initial: Sequence[int],
        restart: int | None,
        run_length: int | None = None,
    ) -> list[Value]:
        """The results as the loop really gives them, with the errors that build up in it. `clock` has its steps.

        The calibration rows may be runs of `run_length`, at which the core itself does not restart.
        """
        assert self._loop
        (start, state), joined = self._loop, self.gather("loop results", *results)
        needed, body = {update.name, joined.name}, []
        for operation in reversed(self.operations[start:]):
            if operation.name in needed:
                needed.update(operation.sources)
                body.append(operation)
        outside = needed - {state.name, *(operation.name for operation in body)}
        sources = [value for name, value in self._read.items() if name in outside] or [clock]
        del self.operations[start:]
        self._loop, self._read = None, {}
        loop = {"state": state.name, "update": update.name, "result": joined.name, "limits": state.spans}
        given = self.add(
            Recurrence,
            self.layer,
            *sources,
            body=tuple(body[::-1]),
            initial=tuple(initial),
            restart=restart or run_length,
            **loop,
        ).meaning(joined.scale, joined.offset)
        self.operations[-1] = structs.replace(self.operations[-1], restart=restart)
        ends = np.cumsum([0, *map(len, results)]).tolist()
        parts = zip(results, map(range, ends, ends[1:]), strict=True)
        return (
            [given]
            if len(results) == 1
            else [self.gather(value.name, given, lanes=at) for value, at in parts]
        )

    def finish(self, outputs: Sequence[tuple[Value, Sequence[Field]]], keep_inputs: bool) -> Program:
        """The program whose output fields carry these values. Unless kept, an unused input loses its field."""
        values = [value for value, _ in outputs]
        result = values[0] if len(values) == 1 else self.gather("result", *values)
        port = Port.of(field for _, fields in outputs for field in fields)
        return without_unused_lanes(
            Program(self.port, tuple(self.operations), result.name, port), keep_inputs
        )
