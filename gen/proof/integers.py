"""The rules that bound each operation of an integer program."""

import numpy as np

from netlathe.gen.proof import arithmetic as ar
from netlathe.gen.proof.arithmetic import Network, column
from netlathe.gen.proof.curves import Listed
from netlathe.gen.proof.tape import Unprovable, Value
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.names import quoted
from netlathe.reference.ports import Span
from netlathe.reference.program import INPUT, Program

_MOST_LISTED = 1 << 24  # results of a program's tables, which take about 60 bytes each
_EXACT, _WIDEST_SUM = 1 << 53, 80


class TooWide(Unprovable):
    """A coarser program might not be."""


class IntegerRules:
    def __init__(self, program: Program) -> None:
        self.program, self._listed = program, 0
        operations = program.operations
        # A sum's bounds allow for their own rounding, but a limit or a code must be a float exactly.
        self._inexact = {
            name for name, spans in program.spans.items() if max(span.magnitude for span in spans) >= _EXACT
        }
        if self._inexact - {op.name for op in operations if isinstance(op, ops.Affine)} or any(
            span.bits > _WIDEST_SUM for name in self._inexact for span in program.spans[name]
        ):
            raise TooWide(f"its core would hold numbers of over 53 bits, or sums of over {_WIDEST_SUM}")
        self._matrices = {
            op.name: np.array(op.weights, np.float64) for op in operations if isinstance(op, ops.Affine)
        }
        read = {
            program.result,
            *(name for op in operations if type(op) is not ops.Table for name in op.sources),
        }
        # An address saturates where its function is nearly level, so the table takes over its limits.
        self._addresses = {op.name for op in operations if isinstance(op, ops.Requantise)} - read
        self._tables = {op.name: self._table(op) for op in operations if type(op) is ops.Table}

    def _table(self, op: ops.Table) -> Listed:
        spans = self.program.spans[op.sources[0]]
        lanes = [
            (n, Span(*map(span.clamp, op.curves[n].domain))) for n, span in zip(op.which, spans, strict=True)
        ]
        self._listed += sum(high - low + 1 for _, (low, high) in set(lanes))
        if self._listed > _MOST_LISTED:
            raise TooWide(f"its tables would have over {_MOST_LISTED:,} codes")
        results: dict[tuple[int, Span], Floats] = {
            (n, span): op.curves[n](np.arange(span.low, span.high + 1)).astype(np.float64)
            for n, span in set(lanes)
        }
        return Listed([span.low for _, span in lanes], [results[lane] for lane in lanes])

    def _requantised(self, op: ops.Requantise, x: Value, network: Network) -> Value:
        if any(op.shifts):
            gain = np.exp2(-column(op.shifts))
            x = ar.floored(x, gain, 1 - gain)
        if op.name in self._addresses:
            return x
        low, high = zip(*self.program.spans[op.name], strict=True)
        return network.clip(x, low, high)

    def _divided(self, op: ops.Divide, n: Value, d: Value, network: Network) -> Value:
        """Past the top it saturates, so a ratio that may be infinite is as good as one that reaches the top."""
        top = (1 << op.bits) - 1
        ratio = ar.quotient(n, d, np.where(d.high > 0, 0.0, top), top)
        return network.clip(ar.floored(ratio, 1.0, 1.0), None, top)

    def _value(self, op: ops.Operation, sources: list[Value], network: Network) -> Value:
        x = sources[0]
        match op:
            case ops.Gather():
                return ar.gathered(sources, op.lanes)
            case ops.Affine() if not op.loadable:
                return ar.mapped(x, self._matrices[op.name], column(op.bias))
            case ops.Requantise():
                return self._requantised(op, x, network)
            case ops.Table() if op.name in self._tables:
                return network.apply(self._tables[op.name], x)
            case ops.Elementwise(kind="at_least"):
                return ar.above(ar.summed(x, sources[1], -1.0).whole(), -0.5, False)
            case ops.Elementwise(kind="equal"):
                return ar.equal(ar.summed(x, sources[1], -1.0), 0.0)
            case ops.Elementwise():
                return network.join(op.kind, *sources)
            case ops.Select():
                x, a, b = ar.alike(*sources)
                return ar.chosen(x.tape.tighten(x).low > 0, a, x.high < 1, b)
            case ops.Reduce():
                return network.reduce(op.kind, x, op.groups)
            case ops.Divide():
                return self._divided(op, x, sources[1], network)
            case ops.ArgBest():
                return ar.ranging(ar.gathered([x], [0]), 0, len(x) - 1)
        raise Unprovable(
            f"there is no rule for the {type(op).__name__} operation {quoted(op.name)} of its core"
        )

    def __call__(self, codes: Value, network: Network) -> Value:
        """The output codes."""
        values = {INPUT: codes}
        for op in self.program.operations:
            value = values[op.name] = self._value(op, [values[name] for name in op.sources], network).whole()
            if op.name not in self._addresses and op.name not in self._inexact:
                value.narrow(*map(column, zip(*self.program.spans[op.name], strict=True)))
        return values[self.program.result]
