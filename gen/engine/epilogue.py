"""What follows the array: the bias, the shared lane-wise units, and the way back into RAM."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from netlathe.gen.engine.array import Leaving, Weights
from netlathe.gen.engine.banks import Ram, read_table
from netlathe.gen.engine.fetch import Fetched
from netlathe.gen.engine.layout import planes
from netlathe.gen.engine.plan import Pass
from netlathe.gen.engine.sequencer import Sequencer, latch
from netlathe.gen.engine.sharing import Origin, Unit, share
from netlathe.gen.folded.lanes import Lanewise, plain_offset
from netlathe.gen.folded.lanewise import lane_logic
from netlathe.gen.netlist.arithmetic import multiply
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import Sum, add_up, low_bits, weighted
from netlathe.gen.rtl.circuit import Memory
from netlathe.reference import operations as ops
from netlathe.reference.ports import hull

LAYER = "activations"
_Port = Unit | str | int | None


class _Value(NamedTuple):
    wire: Wire
    offset: int
    time: int


class _Slot(NamedTuple):
    """One lane of one pass's result, and the count of the step counter as it goes by."""

    work: Pass
    lane: int
    step: int


class _Stage(Lanewise):
    """One place in the pipeline, and the slots that use it."""

    def __init__(self, epilogue: "Epilogue", slots: Sequence[_Slot], time: int) -> None:
        self.machine, self.epilogue, self.slots, self.time = epilogue.machine, epilogue, slots, time

    def sequence(self, values: Sequence[int]) -> Wire:
        epilogue, pairs = self.epilogue, list(zip(self.slots, values, strict=True))
        of_pass = {slot.work: value for slot, value in pairs}
        if all(of_pass[slot.work] == value for slot, value in pairs):
            return epilogue.sequencer.setting([of_pass.get(work, values[0]) for work in epilogue.passes])
        # Steps that lie close together differ in their low bits.
        steps = [slot.step for slot in self.slots]
        bits = (max(steps) - min(steps)).bit_length()
        table = np.full((min(1 << bits, epilogue.steps), 1), values[0], dtype=object)
        table[np.mod(steps, 1 << bits), 0] = values
        address = epilogue.step_at(self.time - self.machine.read_clocks).below(bits)
        return read_table(epilogue.machine, "constants", table, address)[0]

    def wait(self, clocks: int) -> None:
        self.time += clocks

    def look_up(self, memory: Memory, address: Wire) -> Wire:
        """Passes that do not use this stage send it any number at all."""
        netlist = self.machine.netlist
        beyond = netlist.compare(address, ">=", constant(memory.depth))
        (address,) = self.settle([netlist.choose(beyond, ZERO, address)])
        return self.machine.read(memory, address)

    def result(self, number: Sum) -> _Value:
        wire, offset = add_up(self.machine.netlist, number)
        return _Value(self.settle([wire])[0], offset, self.time)


def _scaled(stage: _Stage, operations: Sequence[tuple[ops.Affine, int]], before: ops.Spans) -> Sum:
    """The operand's offset goes into the bias, which spares a second product."""
    netlist, span = stage.machine.netlist, hull(before)
    offset = plain_offset(span)
    x = low_bits(netlist, stage.operands[0].plus(-offset), (span.high - offset).bit_length())
    gains = [op.weights[lane][lane] for op, lane in operations]
    biases = [op.bias[lane] + gain * offset for (op, lane), gain in zip(operations, gains, strict=True)]
    (x,) = stage.settle([x])
    return weighted(
        netlist, [(multiply(netlist, Sum.of(x), stage.constant(gains)), 1), (stage.constant(biases), 1)]
    )


def _merged(operations: Sequence[tuple[ops.Operation, int]]) -> ops.Operation:
    """One operation, whose lanes are these lanes of several."""
    first = operations[0][0]
    if isinstance(first, ops.Requantise):
        lanes = [
            (op.shifts[lane], op.limits[lane]) for op, lane in operations if isinstance(op, ops.Requantise)
        ]
        return replace(first, shifts=tuple(s for s, _ in lanes), limits=tuple(limits for _, limits in lanes))
    if isinstance(first, ops.Table):
        used = [op.curves[op.which[lane]] for op, lane in operations if isinstance(op, ops.Table)]
        places = {curve: place for place, curve in enumerate(dict.fromkeys(used))}
        return replace(first, curves=tuple(places), which=tuple(places[curve] for curve in used))
    return first


class Epilogue:
    """There is one copy of each unit for each lane that leaves the array."""

    def __init__(
        self, sequencer: Sequencer, weights: Weights, row: Fetched, ports: Mapping[str | int, Leaving]
    ) -> None:
        self.sequencer, self.machine, self.layout, self.row = (
            sequencer,
            sequencer.machine,
            weights.layout,
            row,
        )
        machine, layout, self.passes = self.machine, self.layout, self.layout.plan.passes
        lanes = [layout.output_lanes(work) for work in self.passes]
        starts = list(accumulate(map(len, lanes), initial=0))
        self.steps, copies = starts[-1], range(layout.shape.lanes)
        self._slots = [
            {
                work: [_Slot(work, lane, start + step) for step, lane in enumerate(own[:, copy].tolist())]
                for work, own, start in zip(self.passes, lanes, starts, strict=False)
            }
            for copy in copies
        ]

        machine.begin("steps", LAYER)
        self._first = min((port.time for port in ports.values()), default=row.time + 1)
        self._counted = self._first - machine.read_clocks
        self.draining = machine.signal("draining", 1)
        latch(
            machine,
            self.draining,
            self._last_at(self._counted - 1),
            machine.ends(self.draining, [layout.shape.drain]),
        )
        self._step, self._at_end = sequencer.loop("step", self.draining, list(map(len, lanes)))

        units, self._results = share(layout.plan)
        self._values: list[dict[_Port, _Value]] = []
        for copy in copies:
            self._values.append({None: _Value(ZERO, 0, self._first)})
            self._values[copy] |= {
                name: _Value(port.wires[copy], 0, port.time) for name, port in ports.items()
            }
        if "sum" in ports:
            self._add_biases(weights)
        for unit in units:
            for copy in copies:
                machine.begin(next(iter(unit.work.values())).name, LAYER)
                machine.section.computes += [
                    (op, layout.plan.spans[op.name]) for op in unit.work.values()
                ] * (not copy)
                self._values[copy][unit] = self._unit(unit, copy)

    def _last_at(self, time: int) -> Wire:
        return self.machine.delayed(self.row.last, time - self.row.decoded, cleared=True)

    def step_at(self, time: int) -> Wire:
        return self.machine.delayed(self._step, time - self._counted)

    def leaving(self, work: Pass, copy: int) -> Iterator[tuple[str, Wire, int, int]]:
        """A pass's sums and later values: each one's name, wire and offset, and its clocks behind `draining`."""
        for port, (wire, offset, time) in self._values[copy].items():
            if isinstance(port, Unit) and work in port.work:
                yield port.work[work].name, wire, offset, time - self._counted
            elif port == "sum" and work.head and work.head.kind == port:
                yield work.head.name, wire, offset, time - self._counted

    def _add_biases(self, weights: Weights) -> None:
        biases = {work: weights.biases(work) for work in self.passes if work.head and work.head.kind == "sum"}
        netlist = self.machine.netlist
        for values, slots in zip(self._values, self._slots, strict=True):
            self.machine.begin("bias", LAYER)
            stage = _Stage(self, [slot for work in biases for slot in slots[work]], values["sum"].time)
            bias = stage.sequence([biases[slot.work][slot.lane] for slot in stage.slots])
            (total,) = stage.settle([netlist.add(values["sum"].wire, bias).below(weights.sums.bits)])
            values["sum"] = _Value(total, weights.sums.low, stage.time)

    def _stage(self, copy: int, origins: Mapping[Pass, Sequence[Origin]]) -> _Stage:
        """It is at the time when the last of these is ready."""
        time = max(self._values[copy][origin.port].time for each in origins.values() for origin in each)
        return _Stage(self, [slot for work in origins for slot in self._slots[copy][work]], time)

    def _offset(self, origin: Origin, slot: _Slot) -> int:
        """What a lane's wire lacks, beyond its port's own offset."""
        plan, head = self.layout.plan, slot.work.head
        if origin.port is None:
            return plan.spans[origin.name][slot.lane // slot.work.parts].low
        if isinstance(origin.port, int):
            return plan.maps[origin.name].offsets[slot.lane]
        if head and origin.port in ("max", "min"):
            return plan.maps[plan.names[head.places[0, 0]]].offsets[slot.lane]
        return 0

    def _choices(self, stage: _Stage, copy: int, origins: Mapping[Pass, Origin]) -> list[tuple[Wire, int]]:
        choices = []
        for slot in stage.slots:
            value = self._values[copy][origins[slot.work].port]
            wire = self.machine.delayed(value.wire, stage.time - value.time)
            choices.append((wire, value.offset + self._offset(origins[slot.work], slot)))
        return choices

    def _unit(self, unit: Unit, copy: int) -> _Value:
        stage, spans = self._stage(copy, unit.operands), self.layout.plan.spans
        operations = [(unit.work[slot.work], slot.lane) for slot in stage.slots]
        after = tuple(spans[op.name][lane] for op, lane in operations)
        before, stage.operands = [], []
        for place in range(len(operations[0][0].sources)):
            before.append(tuple(spans[op.sources[place]][lane] for op, lane in operations))
            choices = self._choices(stage, copy, {work: each[place] for work, each in unit.operands.items()})
            stage.operands.append(stage.choice(choices).within(hull(before[-1])))
        if scalings := [(op, lane) for op, lane in operations if isinstance(op, ops.Affine)]:
            return stage.result(_scaled(stage, scalings, before[0]).within(hull(after)))
        return stage.result(lane_logic(stage, _merged(operations), before, after))

    def _aligned(self, passes: Sequence[Pass], offsets: Mapping[Pass, Sequence[int]], bits: int) -> Leaving:
        """The passes' results, less the offsets of their channels."""
        origins, values = {work: self._results[work] for work in passes}, []
        for copy in range(self.layout.shape.lanes):
            stage = self._stage(copy, {work: [origin] for work, origin in origins.items()})
            choices = [
                (wire, offset - offsets[slot.work][slot.lane // slot.work.parts])
                for slot, (wire, offset) in zip(stage.slots, self._choices(stage, copy, origins), strict=True)
            ]
            # Only the low bits are kept, so only those of an offset matter.
            number = stage.choice([(wire.below(bits), offset % (1 << bits)) for wire, offset in choices])
            values.append((stage.settle([low_bits(self.machine.netlist, number, bits)])[0], stage.time))
        time = max(own for _, own in values)
        return Leaving([self.machine.delayed(wire, time - own) for wire, own in values], time)

    def store(self, ram: Ram) -> int:
        """Write every pass but the last. Returns the time of a group's write."""
        machine, sequencer, layout, passes = self.machine, self.sequencer, self.layout, self.passes[:-1]
        machine.begin("store", "feature maps")
        maps, drain = {work: layout.plan.maps[work.name] for work in passes}, layout.shape.drain
        wires, time = self._aligned(
            passes, {work: each.offsets for work, each in maps.items()}, max(ram.lanes)
        )
        lanes = [(wire, drain - 1 - step) for step in range(drain) for wire in wires]
        word = [
            machine.delayed(wire, age) if bits else ZERO
            for (wire, age), bits in zip(lanes, ram.lanes, strict=True)
        ]
        time += drain - 1

        places = [
            [
                layout.starts[work.name] + plane * maps[work].steps + part
                for part in range(work.parts)
                for plane in range(planes(work.channels, layout.shape.units))
            ]
            for work in passes
        ] + [[0]]
        early = self._last_at(time - machine.read_clocks - 1)
        group, at_end = sequencer.loop("group", early, list(map(len, places)))
        (place,) = read_table(machine, "places", np.concatenate(places)[:, None], group)
        moving = machine.delayed(machine.both(early, at_end), machine.read_clocks, cleared=True)
        position = sequencer.total(
            "position", ram.address_bits, sequencer.setting([w.parts for w in self.passes]), moving
        )
        address = machine.register("address", machine.netlist.add(position, place).below(ram.address_bits))
        storing = machine.register(
            "storing", machine.unless(self._last_at(time - 1), sequencer.during(-1)), reset=0
        )
        ram.write(address, word, storing)
        return time

    def deliver(self, wires: Sequence[Wire], offset: int, valid: Wire, start: Wire) -> int:
        """Drive the tail's signals from the last pass. `start` is 1 a clock before the first lanes of each position.

        Returns the time at which a group's first lanes are there.
        """
        machine, work = self.machine, self.passes[-1]
        machine.begin("result lanes", LAYER)
        lanes, time = self._aligned([work], {work: [offset] * work.channels}, wires[0].bits)
        for wire, lane in zip(wires, lanes, strict=True):
            machine.drive(wire, lane)
        draining = machine.both(self.draining, self.sequencer.during(-1))
        first = machine.drive(machine.signal("first", 1), self._at_end, self.draining, reset=1)
        wait = time - self._counted
        machine.drive(valid, machine.delayed(draining, wait, cleared=True), reset=0)
        machine.drive(start, machine.delayed(machine.both(draining, first), wait - 1, cleared=True), reset=0)
        return time + 1
