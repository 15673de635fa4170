"""A stage's operations on the folded machine, which shares a few multipliers among all its weights."""

from collections.abc import Mapping, Sequence

from netlathe.gen.folded.array import MacArray
from netlathe.gen.folded.lanes import Held, Passing, Sweep, Vector
from netlathe.gen.folded.program import Plan, build_program
from netlathe.gen.folded.timetable import EARLIEST
from netlathe.gen.folded.watching import watch_values
from netlathe.gen.folded.weights import Layout, ram_worth
from netlathe.gen.netlist.nodes import ZERO, Wire
from netlathe.gen.netlist.sums import Sum, low_bits, weighted
from netlathe.gen.streamed.circuit import StageCircuit
from netlathe.gen.streamed.heads import Coded, Step
from netlathe.gen.streamed.stages import Lane, Stage
from netlathe.reference import operations as ops
from netlathe.reference.ports import hull

_LANES_WORTH_A_SWEEP = 3  # counted; about where an adder for each costs more than a sweep
_LANES_WORTH_A_RAM = 12  # counted; about where a multiplexer costs more than a RAM and its counters


def _picked_once(
    circuit: StageCircuit, stage: Stage, plan: Plan, inputs: Mapping[str, Sequence[Held]]
) -> Mapping[str, Vector]:
    """Where several operations read the operands, one multiplexer makes a stream of them, which each then keeps in RAM."""
    picked, readers = set(inputs), 0
    for op in plan.operations:
        if not picked.isdisjoint(op.sources):
            picked |= {op.name} if isinstance(op, ops.Gather) else set()
            readers += not isinstance(op, ops.Gather)
    lanes = [
        (name, n) for name in inputs for n, lane in enumerate(inputs[name]) if lane.wire.constant is None
    ]
    if (
        readers < 2
        or len(lanes) < _LANES_WORTH_A_RAM
        or (circuit.device.family == "ice40" and not circuit.block_rams)
    ):
        return inputs
    circuit.begin("operands", circuit.section.layer)
    sweep = Sweep(
        circuit, [[inputs[name][n] for name, n in lanes]], [hull(stage.spans[name][n] for name, n in lanes)]
    )
    passing = dict(zip(lanes, sweep.stream(sweep.operands[0]).lanes, strict=True))
    return {
        name: [passing.get((name, n), lane) for n, lane in enumerate(held)] for name, held in inputs.items()
    }


def _held_results(
    circuit: StageCircuit, stage: Stage, values: Mapping[str, Vector], results: Sequence[Lane]
) -> list[Held]:
    """In registers, in their codings. Lanes that pass by are recoded on the way, by one adder for all."""
    wanted = [(values[name][n], stage.coding((name, n))) for name, n in results]
    spans = {key: stage.spans[name][n] for key, (name, n) in zip(wanted, results, strict=True)}
    lanes = {key: key[0] for key in spans}
    passing = sorted((key for key in spans if isinstance(key[0], Passing)), key=lambda key: key[0].ready)
    if len(passing) > _LANES_WORTH_A_SWEEP:
        sweep = Sweep(circuit, [[lane for lane, _ in passing]], [hull(spans[key] for key in passing)])
        offsets = sweep.constant([-coding.offset for _, coding in passing])
        recoded = weighted(circuit.netlist, [(sweep.operands[0], 1), (offsets, 1)])
        wire = low_bits(circuit.netlist, recoded, max(coding.bits for _, coding in passing))
        for key, lane in zip(passing, sweep.stream(Sum.of(wire)).lanes, strict=True):
            held = circuit.hold(lane)
            lanes[key] = held._replace(wire=held.wire.below(key[1].bits), offset=key[1].offset)
    sources = [circuit.hold(lanes[key]) for key in wanted]
    outputs = [
        (low_bits(circuit.netlist, lane.number.plus(-coding.offset), coding.bits), coding.offset)
        for lane, (_, coding) in zip(sources, wanted, strict=True)
    ]
    return circuit.follow(outputs, sources)


def folded(
    circuit: StageCircuit, stage: Stage, plan: Plan, step: Step, results: Sequence[Lane], multipliers: int
) -> tuple[Step, int, bool]:
    """The results; the least time from one step to the next; and whether all operands are read before any result changes."""
    timetable, layer = circuit.timetable, circuit.section.layer
    layout = (
        Layout.of(list(plan.jobs.values()), multipliers, circuit.device, ram_worth(circuit.block_rams))
        if plan.jobs
        else None
    )
    array = MacArray(circuit, layout, layer) if layout else None
    inputs = {
        name: [
            Held(*step.lanes[name, n], behind_sample=0) if (name, n) in step.lanes else Held(ZERO, span.low)
            for n, span in enumerate(stage.spans[name])
        ]
        for name in stage.operands
    }
    values = build_program(circuit, plan, array, _picked_once(circuit, stage, plan, inputs))
    if array:
        array.connect()

    circuit.begin("result", layer)
    ready = _held_results(circuit, stage, values, results)
    end = max(ready[0].ready, EARLIEST)
    circuit.use(ready[0], end)
    valid = timetable.pulses(end)
    timetable.occupy(0, timetable.sample_needed_until)

    # A step may start at any time after an interval, so each interval of its work has a timer of its own.
    timers, start, interval = [], step.valid, timetable.interval
    for begun in range(0, timetable.end, interval):
        timers.append(circuit.burst(start, min(interval, timetable.end - begun)))
        start = timers[-1].last

    def at(time: int) -> Wire:
        if not time:
            return step.valid
        timer, phase = timers[(time - 1) // interval], (time - 1) % interval
        return (
            circuit.equals(timer.phase, phase)
            if phase
            else circuit.both(timer.active, circuit.equals(timer.phase, 0))
        )

    timetable.drive_pulses(at)
    watch_values(circuit, values, stage.matters)
    lanes = {lane: Coded(y.wire, y.offset) for lane, y in zip(results, ready, strict=True)}
    return Step(lanes, valid, step.lag + end), interval, timetable.sample_needed_until < ready[0].changes
