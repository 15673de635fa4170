"""The integer program, which alone defines the hardware's answers, and its evaluator."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.operations import AnyOperation, Delay, Spans
from netlathe.reference.ports import Port
from netlathe.reference.streams import Count, Recurrence, StreamOperation
from netlathe.reference.threads import in_threads

INPUT = "input"
_CODES_PER_CHUNK = 1 << 18  # keeps the widest value in the processor's cache
# Below these, calling NumPy takes longer than the arithmetic. A recurrence has few lanes.
_COLUMNS_PER_CALL, _COLUMNS_PER_STEP = 256, 1024


class Program(Struct, frozen=True, dict=True, omit_defaults=True):
    """Operations in order. The vector "input" has a lane for each input field, `result` for each output field."""

    input: Port
    operations: tuple[AnyOperation | StreamOperation, ...]
    result: str
    output: Port
    # For a signal with no end, the steps from the start of one sample to the start of the next, which may overlap it.
    hop: Count | None = None

    @cached_property
    def spans(self) -> dict[str, Spans]:
        """The range of every lane of every value, over all codes that the input port can carry."""
        spans = {INPUT: tuple(field.span for field in self.input.fields)}
        for operation in self.operations:
            if operation.name in spans:
                raise ValueError(f'two values are named "{operation.name}"')
            spans[operation.name] = operation.reach([spans[source] for source in operation.sources])
        for field, span in zip(self.output.fields, spans[self.result], strict=True):
            if span.low < field.span.low or span.high > field.span.high:
                raise ValueError(f'the field "{field.name}" cannot hold {span.low} to {span.high}')
        return spans

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The steps of every value in one sample."""
        lengths = {INPUT: self.input.steps}
        for operation in self.operations:
            lengths[operation.name] = operation.length([lengths[source] for source in operation.sources])
        if lengths[self.result] != self.output.steps:
            raise ValueError(f"the result has {lengths[self.result]} steps, and its port {self.output.steps}")
        return lengths

    @property
    def streamed(self) -> bool:
        """Whether a sample has several steps, or state feeds back."""
        return self.input.steps > 1 or any(isinstance(op, StreamOperation) for op in self.operations)

    def run(self, codes: Codes, value: str | None = None, run_length: int | None = None) -> Codes:
        """Evaluate a sequence of samples from reset: input codes [sample, step and field] to output codes likewise.

        `value` names an inner value to return in place of the result. There is a reset every `run_length` samples.
        """
        return self._run(len(codes), codes.__getitem__, value or self.result, run_length)

    def run_on_values(self, values: Floats, run_length: int | None = None) -> Codes:
        """`run`, on the codes that the input port gives these values, which are never all held at once."""
        encode = self.input.encoder()
        return self._run(len(values), lambda rows: encode(values[rows]), self.result, run_length)

    def _run(
        self, samples: int, codes_of: Callable[[slice], Codes], value: str, run_length: int | None
    ) -> Codes:
        operations = [op.in_runs(run_length) if isinstance(op, Recurrence) else op for op in self.operations]
        kernels = [op.bind([self.spans[source] for source in op.sources]) for op in operations]
        last_reader = {source: op.name for op in self.operations for source in op.sources} | {value: ""}
        wide = any(span.magnitude >= 1 << 63 for span in self.spans[value])
        lanes, steps, chunk = (
            len(self.spans[value]),
            self.lengths[value],
            self._samples_per_chunk(run_length or 1),
        )
        results = np.empty((lanes, samples * steps), dtype=object if wide else np.int64)

        def evaluate(start: int) -> None:
            values = {INPUT: codes_of(slice(start, start + chunk)).reshape(-1, len(self.input.fields)).T}
            for operation, kernel in zip(self.operations, kernels, strict=True):
                values[operation.name] = kernel(*(values[source] for source in operation.sources))
                for source in set(operation.sources):
                    if last_reader[source] == operation.name:
                        del values[source]
            results[:, start * steps : (start + chunk) * steps] = values[value]

        has_state = any(isinstance(op, Delay | Recurrence) for op in operations)
        list((map if has_state else in_threads)(evaluate, range(0, samples, chunk)))
        return results.T.reshape(samples, steps * lanes)

    def _samples_per_chunk(self, run_length: int) -> int:
        largest = run_length * max(len(spans) * self.lengths[name] for name, spans in self.spans.items())
        # A recurrence takes one step of each sample at a time.
        recurs = any(isinstance(op, Recurrence) for op in self.operations)
        least = _COLUMNS_PER_STEP if recurs else _COLUMNS_PER_CALL // min(max(self.lengths.values()), 32)
        return run_length * max(_CODES_PER_CHUNK // largest, min(least, 64 * _CODES_PER_CHUNK // largest), 1)
