"""Each operation of the integer program, on the unit that suits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from netlathe.gen import prices
from netlathe.gen.folded import loops
from netlathe.gen.folded.array import MacArray
from netlathe.gen.folded.lanes import Held, Machine, Vector
from netlathe.gen.folded.lanewise import is_scaling, lane_by_lane
from netlathe.gen.folded.rewriting import restated
from netlathe.gen.folded.weights import Job
from netlathe.gen.netlist.nodes import ZERO, cone
from netlathe.gen.netlist.operations import build_operation
from netlathe.gen.netlist.sums import Sum, add_up
from netlathe.gen.rtl.costs import logic_luts
from netlathe.reference import operations as ops
from netlathe.reference.ports import hull, is_constant
from netlathe.reference.program import Program

_UNROLLED_LANES = 64


@dataclass(frozen=True)
class Plan:
    """A program in the form that is folded, whatever the number of multipliers."""

    program: Program
    operations: Sequence[ops.Operation]
    spans: Mapping[str, ops.Spans]
    jobs: Mapping[str, Job]

    @classmethod
    def of(cls, program: Program) -> "Plan":
        return cls.of_part(program, program.operations, program.spans, [program.result])

    @classmethod
    def of_part(
        cls,
        program: Program,
        part: Sequence[ops.Operation],
        known: Mapping[str, ops.Spans],
        results: Sequence[str],
    ) -> "Plan":
        """For some of the program's operations, given the ranges of what they read and make."""
        spans = dict(known)
        steps = [step for op in part for step in restated(op)]
        for op in steps:
            if op.name not in spans:
                spans[op.name] = op.reach([spans[source] for source in op.sources])
        needed, operations = set(results), []
        for op in reversed(steps):
            if op.name in needed:
                operations.append(op)
                needed.update(() if is_constant(spans[op.name]) else op.sources)
        jobs = {
            op.name: Job(op, hull(spans[op.sources[0]]), hull(spans[op.name]))
            for op in reversed(operations)
            if isinstance(op, ops.Affine) and not is_constant(spans[op.name]) and not is_scaling(op)
        }
        return cls(program, operations[::-1], spans, jobs)

    @property
    def most_units(self) -> int:
        """More multipliers than this would never be used."""
        return max((len(job.op.bias) for job in self.jobs.values()), default=0)


def _unrolled(
    machine: Machine,
    op: ops.Operation,
    sources: Sequence[Vector],
    before: Sequence[ops.Spans],
    after: ops.Spans,
) -> Vector | None:
    """The operation as the parallel schedule builds it, where its sources are at hand and that is smaller."""
    held = [[lane for lane in source if isinstance(lane, Held)] for source in sources]
    lanes = max(len(after), *map(len, sources))
    if lanes > _UNROLLED_LANES or list(map(len, held)) != list(map(len, sources)):
        return None
    numbers = [
        [lane.number.within(span) for lane, span in zip(vector, spans, strict=True)]
        for vector, spans in zip(held, before, strict=True)
    ]
    results = zip(build_operation(machine.netlist, op, numbers), after, strict=True)
    outputs = [add_up(machine.netlist, number.within(span)) for number, span in results]
    luts, swept = logic_luts(cone(wire for wire, _ in outputs), machine.device), prices.SWEEP
    if isinstance(op, ops.Requantise):
        # Unrolled, shifts and limits are constants. In a sweep, any that differ need a shifter or comparators.
        swept += (
            prices.SWEPT_VARYING_BIT
            * hull(before[0]).bits
            * sum(len(set(s)) > 1 for s in (op.shifts, op.limits))
        )
    return machine.follow(outputs, list(chain(*held))) if luts - luts / lanes <= swept else None


def _truth_tables(machine: Machine, op: ops.Lookup, lanes: Vector, spans: ops.Spans) -> Vector:
    """Unrolled, from registers: a table is one LUT, which is less than the multiplexers that sharing it would take."""
    held = {lane: machine.hold(lanes[lane]) for lane, _ in sorted(chain(*op.taps))}
    numbers = [held[n].number.within(span) if n in held else Sum.fixed(0) for n, span in enumerate(spans)]
    outputs = [add_up(machine.netlist, bit) for bit in build_operation(machine.netlist, op, [numbers])]
    return machine.follow(outputs, list(held.values()) or [Held(ZERO, 0)])


def _build(
    machine: Machine,
    op: ops.Operation,
    sources: Sequence[Vector],
    before: Sequence[ops.Spans],
    after: ops.Spans,
) -> Vector:
    unrolled = partial(_unrolled, machine, op, sources, before, after)
    match op:
        case ops.Gather():
            joined = list(chain(*sources))
            return [joined[lane] for lane in op.lanes]
        case ops.Iterate():
            return loops.iteration(machine, op, sources[0], before[0])
        case ops.Divide():
            return loops.division(machine, op, sources, before)
        case ops.Delay():
            return loops.delay_line(machine, op, sources[0], before[0])
        case ops.Lookup():
            return _truth_tables(machine, op, list(chain(*sources)), tuple(chain(*before)))
        case ops.Requantise() if before[0] == after and not any(op.shifts):
            return sources[0]
        case ops.Reduce():
            return unrolled() or loops.reduction(machine, op, sources[0], before[0], after)
        case ops.ArgBest():
            return unrolled() or loops.best_index(machine, op, sources[0], before[0])
        case ops.Affine() | ops.Requantise() | ops.Table() | ops.Elementwise() | ops.Select():
            return unrolled() or lane_by_lane(machine, op, sources, before, after)
    raise TypeError(f"the folded schedule has no hardware for {type(op).__name__}")


def build_program(
    machine: Machine, plan: Plan, array: MacArray | None, inputs: Mapping[str, Vector]
) -> dict[str, Vector]:
    values = dict(inputs)
    for op in plan.operations:
        machine.begin(op.name, op.layer)
        after = plan.spans[op.name]
        machine.section.computes.append((op, after))
        if is_constant(after):
            values[op.name] = [Held(ZERO, span.low) for span in after]
        elif array and op.name in plan.jobs:
            values[op.name] = array.run(plan.jobs[op.name], values[op.sources[0]])
        else:
            sources, before = zip(*((values[name], plan.spans[name]) for name in op.sources), strict=True)
            values[op.name] = _build(machine, op, sources, before, after)
    return values
