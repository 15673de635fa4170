"""How a program narrows its input fields, before it computes anything from them."""

from typing import NamedTuple

import numpy as np

from netlathe.reference import operations as ops
from netlathe.reference.ports import Span
from netlathe.reference.program import INPUT, Program


class Narrowing(NamedTuple):
    """`code + added >> shift`, saturated."""

    added: int
    shift: int
    limits: Span

    @property
    def unsaturated(self) -> Span:
        low, high = self.limits
        return Span((low << self.shift) - self.added, (high + 1 << self.shift) - 1 - self.added)


class Narrowings(NamedTuple):
    by_field: list[list[Narrowing | None]]  # for each of its readers; None for one that does something else
    copies: dict[str, list[tuple[int, int] | None]]  # by value and lane: the field, and what was added to it


def _only_adds(op: ops.Operation) -> bool:
    if not isinstance(op, ops.Affine) or op.loadable or len(op.weights) != len(op.weights[0]):
        return False
    return np.array_equal(op.weights, np.eye(len(op.bias)))


def narrowings_of(program: Program) -> Narrowings:
    fields = range(len(program.input.fields))
    found = Narrowings([[] for _ in fields], {INPUT: [(field, 0) for field in fields]})
    for op in program.operations:
        if found.copies.keys().isdisjoint(op.sources):
            continue
        read = [n for name in op.sources for n in found.copies.get(name, [None] * len(program.spans[name]))]
        if isinstance(op, ops.Gather):
            found.copies[op.name] = [read[lane] for lane in op.lanes]
        elif isinstance(op, ops.Affine) and _only_adds(op):
            found.copies[op.name] = [n and (n[0], n[1] + b) for n, b in zip(read, op.bias, strict=True)]
        elif (
            isinstance(op, ops.Requantise)
            and program.spans[op.name] == program.spans[op.sources[0]]
            and not any(op.shifts)
        ):
            found.copies[op.name] = read
        else:
            for lane, copy in enumerate(read):
                if copy:
                    narrows = isinstance(op, ops.Requantise) and Narrowing(
                        copy[1], op.shifts[lane], op.limits[lane]
                    )
                    found.by_field[copy[0]].append(narrows or None)
    for field, _ in filter(None, found.copies.get(program.result, ())):
        found.by_field[field].append(None)
    return found
