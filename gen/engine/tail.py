"""From the last pass to the output port, by the folded schedule's machinery: an arg-max, a softmax, or only packing."""

from dataclasses import dataclass

import numpy as np

from netlathe.gen.engine.layout import Layout
from netlathe.gen.folded.array import MacArray
from netlathe.gen.folded.lanes import Held, Machine, Passing, Stream, Vector, plain_offset
from netlathe.gen.folded.program import build_program
from netlathe.gen.folded.result import Result, send_result
from netlathe.gen.folded.weights import Layout as MatrixLayout
from netlathe.gen.netlist.nodes import ZERO, Wire
from netlathe.gen.wiring import Beats
from netlathe.reference.ports import hull


@dataclass(frozen=True)
class Tail:
    """The machine's timetable is the tail's alone. It runs once for each step, whose first lanes come at time 1."""

    lanes: list[Wire]  # these signals have no driver yet
    offset: int
    valid: Wire
    result: Result
    values: dict[str, Vector]


def build_tail(machine: Machine, layout: Layout, beats: Beats) -> Tail:
    plan, shape, clocks = layout.plan, layout.shape, layout.clocks[-1]
    work, span = plan.passes[-1], hull(plan.spans[plan.passes[-1].name])
    machine.begin("result", "ports")
    offset, valid = plain_offset(span), machine.signal("valid", 1)
    wires = [machine.signal("lane", (1 << (span.high - offset).bit_length()) - 1) for _ in range(shape.lanes)]
    times = np.add.outer(np.cumsum(clocks) - clocks[0] + 1, np.arange(shape.drain)).ravel().tolist()
    streams = [Stream(wire, offset, valid, times) for wire in wires]
    inputs: dict[str, Vector] = {
        name: [Held(ZERO, span.low) for span in plan.tail.spans[name]]
        for op in plan.tail.operations
        for name in op.sources
    }
    inputs[work.name] = [Passing(streams[c % shape.lanes], c // shape.lanes) for c in range(work.channels)]

    jobs = list(plan.tail.jobs.values())
    array = MacArray(machine, MatrixLayout.of(jobs, 1, machine.device)) if jobs else None
    values = build_program(machine, plan.tail, array, inputs)
    if array:
        array.connect()
    machine.begin("result", "ports")
    program = plan.program
    result = send_result(machine, program.output, beats, values[program.result], plan.spans[program.result])
    machine.timetable.occupy(result.claimed, result.complete + beats.result)
    # Steps follow each other at the array's pace. A lone one has the timetable to itself.
    machine.timetable.occupy(1, int(clocks.sum()) if work.positions > 1 else result.complete)
    return Tail(wires, offset, valid, result, values)
