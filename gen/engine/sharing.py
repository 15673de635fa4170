"""Datapath merging: the lane-wise operations of all passes, bound to one set of units.

Most passes end alike, in a gain and a rounding, and differ only in their constants. Each operation goes to the unit
of its kind that it enlarges least, or else to a new one.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from netlathe.gen import prices
from netlathe.gen.engine.plan import EnginePlan, Pass
from netlathe.reference import operations as ops
from netlathe.reference.ports import hull


@dataclass(eq=False)
class Unit:
    kind: Hashable
    work: dict[Pass, ops.Operation] = field(default_factory=dict)
    operands: dict[Pass, list["Origin"]] = field(default_factory=dict)
    size: tuple[int, int] = 0, 0  # the bits of its widest operand, and the LUTs that each of those takes

    def upstream(self) -> set["Unit"]:
        found, pending = set(), [self]
        while pending:
            if (unit := pending.pop()) not in found:
                found.add(unit)
                pending += [
                    o.port for each in unit.operands.values() for o in each if isinstance(o.port, Unit)
                ]
        return found


class Origin(NamedTuple):
    """Where a pass finds a value. The port is a unit, a kind of head, a side operand's number, or none for constants."""

    port: Unit | str | int | None
    name: str


def _size(op: ops.Operation, spans: Mapping[str, ops.Spans]) -> tuple[int, int]:
    narrow, *_, wide = sorted([hull(spans[source]).bits for source in op.sources] * 2)
    if isinstance(op, ops.Affine):
        return wide, max(abs(row[lane]) for lane, row in enumerate(op.weights)).bit_length()
    return wide, narrow if isinstance(op, ops.Elementwise) and op.kind == "multiply" else 2


def _growth(unit: Unit, size: tuple[int, int], operands: list[Origin]) -> int:
    """Roughly in LUTs, with a multiplexer's input for each operand that comes from a new place."""
    (bits, each), known = map(max, unit.size, size), unit.operands.values()
    new = sum(all(other[place].port != own.port for other in known) for place, own in enumerate(operands))
    return bits * each - unit.size[0] * unit.size[1] + (new * size[0] if known else prices.SWEEP)


def share(plan: EnginePlan) -> tuple[list[Unit], dict[Pass, Origin]]:
    """The units, each after those that feed it, and where each pass finds its result."""
    units: list[Unit] = []
    results = {}
    for work in sorted(plan.passes, key=lambda work: -len(work.operations)):
        origins = {name: Origin(index, name) for index, name in enumerate(work.sides)}
        if work.head:
            origins[work.head.name] = Origin(work.head.kind, work.head.name)
        for op in work.operations:
            operands = [origins.get(source, Origin(None, source)) for source in op.sources]
            if (
                isinstance(op, ops.Requantise)
                and not any(op.shifts)
                and plan.spans[op.name] == plan.spans[op.sources[0]]
            ):
                origins[op.name] = operands[0]
                continue
            kind, size = (type(op), getattr(op, "kind", "")), _size(op, plan.spans)
            before = {unit for o in operands if isinstance(o.port, Unit) for unit in o.port.upstream()}
            free = [
                unit for unit in units if unit.kind == kind and work not in unit.work and unit not in before
            ]
            unit = min([*free, Unit(kind)], key=lambda unit: _growth(unit, size, operands))
            units += [unit] * (not unit.work)
            unit.work[work], unit.operands[work] = op, operands
            unit.size = max(unit.size[0], size[0]), max(unit.size[1], size[1])
            origins[op.name] = Origin(unit, op.name)
        results[work] = origins.get(work.name, Origin(None, work.name))
    return sorted(units, key=lambda unit: len(unit.upstream())), results
