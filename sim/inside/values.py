"""Every value of the reference, not only its result."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes
from netlathe.reference.program import INPUT, Program
from netlathe.reference.streams import Recurrence

_CODES_PER_CHUNK = 1 << 21
Values = dict[str, Codes]  # as [lane, sample and step]


class Reference:
    """A program with the bodies of its recurrences laid open."""

    def __init__(self, program: Program) -> None:
        self.program, self.spans, self.lengths = program, dict(program.spans), dict(program.lengths)
        self.operations: list[ops.Operation] = []
        for op in program.operations:
            if isinstance(op, Recurrence):
                inner = op.inner_spans([program.spans[source] for source in op.sources])
                self.lengths |= dict.fromkeys(_inner_names(op), program.lengths[op.name])
                self.spans |= inner
                self.operations += op.body
            self.operations.append(op)
        # Of one sample.
        self.size = sum(len(spans) * self.lengths[name] for name, spans in self.spans.items())

    def _opened(self, op: ops.Operation) -> ops.Operation:
        """A recurrence that returns all its inner values, end to end."""
        if not isinstance(op, Recurrence):
            return op
        names = _inner_names(op)
        lanes = tuple(range(sum(len(self.spans[name]) for name in names)))
        whole = ops.Gather(name="\0whole", layer=op.layer, sources=tuple(names), lanes=lanes)
        return replace(op, body=(*op.body, whole), result=whole.name)

    def run(self, codes: Codes) -> Iterator[tuple[int, Values]]:
        """For samples in a row from reset, some at a time: the number of the first, and their values."""
        operations = self.program.operations
        kernels = [self._opened(op).bind([self.spans[source] for source in op.sources]) for op in operations]
        chunk = max(_CODES_PER_CHUNK // self.size, 1)
        for start in range(0, len(codes), chunk):
            values = {INPUT: codes[start : start + chunk].reshape(-1, len(self.spans[INPUT])).T}
            for op, kernel in zip(operations, kernels, strict=True):
                values[op.name] = kernel(*(values[source] for source in op.sources))
                if isinstance(op, Recurrence):
                    names = _inner_names(op)
                    ends = list(accumulate(len(self.spans[name]) for name in names))
                    values |= zip(names, np.split(values[op.name], ends[:-1]), strict=True)
                    values[op.name] = values[op.result]
            yield start, values


def _inner_names(loop: Recurrence) -> list[str]:
    return [loop.state, *(op.name for op in loop.body)]
