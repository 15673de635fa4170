"""Where a vector's lanes are to be found, and a sweep that fetches any of them in any order, one a clock.

A lane is either held in a register or passes by in a stream. Picking lanes (`Gather`, broadcasting, a reduction's
groups) builds nothing: the sweep that reads them finds a multiplexer or a RAM address for each.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from netlathe.gen.devices import Device
from netlathe.gen.folded.counting import Counting
from netlathe.gen.folded.timetable import EARLIEST, Rhythm, Timetable
from netlathe.gen.netlist.nodes import ZERO, Wire
from netlathe.gen.netlist.sums import Sum, add_up, weighted
from netlathe.gen.rtl.circuit import Memory
from netlathe.reference.ports import Span

NEVER = 1 << 60
# Up to this many lanes of a stream are kept in registers, and more in RAM.
_FEW_LANES = 3


@dataclass(frozen=True, eq=False)
class Stream:
    """`wire + offset` is lane `i` at `times[i]`. Those are the clocks on which `valid` is 1."""

    wire: Wire
    offset: int
    valid: Wire
    times: Sequence[int]

    @property
    def lanes(self) -> list["Lane"]:
        return [Passing(self, index) for index in range(len(self.times))]


class Passing(NamedTuple):
    stream: Stream
    place: int

    @property
    def ready(self) -> int:
        """When it can be had from a register or a RAM."""
        return self.stream.times[self.place] + 1


class Held(NamedTuple):
    """`wire + offset`, from the time `ready` until the next sample reaches the time `changes`."""

    wire: Wire
    offset: int
    ready: int = 0
    changes: int = NEVER
    behind_sample: int = NEVER  # clocks by which it follows the input register, if no other holds it

    @property
    def number(self) -> Sum:
        return Sum.of(self.wire, self.offset)


Lane = Held | Passing
Vector = Sequence[Lane]


def plain_offset(span: Span) -> int:
    """The roundest offset that makes the span natural in the fewest bits. Round ones cost no adder to change."""
    bits = (span.high - span.low).bit_length()
    return next(o for k in range(bits, -1, -1) if span.high - (o := span.low >> k << k) < 1 << bits)


class Machine(Counting):
    """A circuit with its timetable."""

    def __init__(self, device: Device, mhz: float, spare_dsps: bool, ram_luts: int | None = None) -> None:
        """A table of curves is padded into a block RAM only if that saves over `ram_luts` LUTs."""
        super().__init__(device, mhz, spare_dsps)
        self.ram_luts = ram_luts
        self.timetable = Timetable(self)
        self._held: dict[Passing, Held] = {}

    def hold(self, lane: Lane) -> Held:
        if isinstance(lane, Held):
            return lane
        if lane not in self._held:
            stream = lane.stream
            its_turn = self.equals(self.counter(stream.valid, len(stream.times)), lane.place)
            wire = self.register("held", stream.wire, self.both(stream.valid, its_turn))
            self._held[lane] = Held(wire, stream.offset, lane.ready, lane.ready)
        return self._held[lane]

    def use(self, lane: Held, time: int) -> None:
        timetable = self.timetable
        timetable.occupy(lane.changes, time)
        timetable.sample_needed_until = max(timetable.sample_needed_until, time - lane.behind_sample)

    def lasts_until_ready(self, lane: Held) -> bool:
        """Whether the lane is ever right. The next sample may overtake one that nothing uses."""
        timetable = self.timetable
        in_time = lane.ready - lane.behind_sample <= timetable.sample_needed_until
        return in_time and lane.ready - lane.changes < timetable.interval

    def follow(self, outputs: Sequence[tuple[Wire, int]], sources: Sequence[Held]) -> list[Held]:
        """Lanes, each a wire and its offset, that logic works out from held ones."""
        wires, clocks = self.block([wire for wire, _ in outputs])
        times = (
            max(source.ready for source in sources) + clocks,
            min(source.changes for source in sources) + clocks,
            min(source.behind_sample for source in sources) + clocks,
        )
        return [Held(wire, offset, *times) for wire, (_, offset) in zip(wires, outputs, strict=True)]


def _in_passing(vector: Vector) -> list[int] | None:
    """The times of lanes that come in this order in one stream."""
    passing = [lane for lane in vector if isinstance(lane, Passing)]
    if len(passing) < len(vector) or any(
        a.stream is not b.stream or a.place >= b.place for a, b in pairwise(passing)
    ):
        return None
    return [lane.ready - 1 for lane in passing]


class Lanewise(ABC):
    """A place in a pipeline that lanes pass one at a time, so that one copy of some logic serves them all."""

    machine: Machine
    operands: list[Sum]

    @abstractmethod
    def sequence(self, values: Sequence[int]) -> Wire:
        """A natural that is known for each lane."""

    @abstractmethod
    def look_up(self, memory: Memory, address: Wire) -> Wire:
        """Pipeline the address, and read each lane's word. That comes `read_clocks` later."""

    @abstractmethod
    def wait(self, clocks: int) -> None:
        """Move this many clocks down the pipeline."""

    def constant(self, values: Sequence[int]) -> Sum:
        """An operand that is known for each lane."""
        low = min(values)
        offset = low if low == max(values) else plain_offset(Span(low, max(values)))
        # Low bits that never change take no room in the ROM, and none in an adder.
        zeros = min(
            (((v - offset) & (offset - v)).bit_length() - 1 for v in values if v != offset), default=0
        )
        wire = self.sequence([value - offset >> zeros for value in values])
        return weighted(self.machine.netlist, [(Sum.of(wire), 1 << zeros)], offset)

    def mixture(self, wires: Sequence[Wire]) -> Wire:
        """A wire that is, for each lane, one of these."""
        index = {wire: place for place, wire in enumerate(dict.fromkeys(wires))}
        return self.machine.pick(self.sequence([index[wire] for wire in wires]), list(index))

    def choice(self, choices: Sequence[tuple[Wire, int]]) -> Sum:
        """An operand that is, for each lane, some wire plus some offset."""
        choices = [(w, offset) if w.constant is None else (ZERO, offset + w.high) for w, offset in choices]
        picked = self.mixture([wire for wire, _ in choices])
        offsets = self.constant([offset for _, offset in choices])
        return weighted(self.machine.netlist, [(Sum.of(picked), 1), (offsets, 1)])

    def settle(self, wires: Sequence[Wire]) -> list[Wire]:
        """Pipeline the logic that makes these wires. From here on the lanes are at the pipeline's end."""
        wires, clocks = self.machine.block(wires)
        self.wait(clocks)
        return wires


class Sweep(Lanewise):
    """Vectors of one length, lane by lane. Their lanes `i` are the `operands` at `times[i]`, when `valid` is 1.

    It rides on a stream as that goes by if it can, with at least `rhythm.period` clocks between lanes. Given a
    `start`, it keeps strictly to the rhythm, and begins no earlier.
    """

    def __init__(
        self,
        machine: Machine,
        vectors: Sequence[Vector],
        spans: Sequence[Span],
        rhythm: Rhythm = Rhythm(),  # noqa: B008
        start: int | None = None,
    ) -> None:
        self.machine = machine
        passing = [_in_passing(vector) if start is None else None for vector in vectors]
        ride = self._ride(vectors, passing, rhythm.period)
        direct = [ride is not None and times == ride[1] for times in passing]
        stored = [{} if d else self._stored(vector) for vector, d in zip(vectors, direct, strict=True)]
        self._lag = machine.read_clocks * any(stored)
        self._asking, asked = ride or self._own_run(vectors, rhythm, (start or 0) - self._lag)
        self.valid = machine.delayed(self._asking, self._lag, cleared=True)
        self.times = [time + self._lag for time in asked]
        self.operands = [
            (self._direct(vector[0]) if d else self._fetch(vector, streams)).within(span)
            for vector, d, streams, span in zip(vectors, direct, stored, spans, strict=True)
        ]

    def _ride(
        self, vectors: Sequence[Vector], passing: Sequence[list[int] | None], gap: int
    ) -> tuple[Wire, list[int]] | None:
        for leader, times in zip(vectors, passing, strict=True):
            if not times or any(b - a < gap for a, b in pairwise(times)):
                continue
            others = [vector for vector, own in zip(vectors, passing, strict=True) if own != times]
            if all(lane.ready <= time for v in others for lane, time in zip(v, times, strict=True)):
                assert isinstance(leader[0], Passing)
                stream, wanted = leader[0].stream, set(times)
                chosen = self.machine.sequence(stream.valid, [int(time in wanted) for time in stream.times])
                return self.machine.both(chosen, stream.valid), times
        return None

    def _own_run(self, vectors: Sequence[Vector], rhythm: Rhythm, earliest: int) -> tuple[Wire, list[int]]:
        offsets = rhythm.offsets(len(vectors[0]))
        ready = max(lane.ready - at for v in vectors for lane, at in zip(v, offsets, strict=True))
        start = max(ready, earliest, EARLIEST)
        return self.machine.timetable.pulses(start, len(offsets), rhythm), [start + at for at in offsets]

    @staticmethod
    def _stored(vector: Vector) -> dict[Stream, None]:
        """The streams that need a RAM, in a repeatable order."""
        places: dict[Stream, set[int]] = {}
        for lane in vector:
            if isinstance(lane, Passing) and lane.stream.wire.constant is None:
                places.setdefault(lane.stream, set()).add(lane.place)
        return {stream: None for stream, used in places.items() if len(used) > _FEW_LANES}

    def _direct(self, lane: Lane) -> Sum:
        assert isinstance(lane, Passing)
        return Sum.of(self.machine.delayed(lane.stream.wire, self._lag), lane.stream.offset)

    def _through_ram(self, stream: Stream, vector: Vector) -> Wire:
        machine, lanes, places = self.machine, len(stream.times), []
        for lane, time in zip(vector, self.times, strict=True):
            if isinstance(lane, Passing) and lane.stream is stream:
                machine.timetable.occupy(lane.ready, time - self._lag + 1)
                places.append(lane.place)
            else:
                places.append(len(places) % lanes)
        ram = machine.memory("ram", lanes, stream.wire.high)
        machine.write(ram, machine.counter(stream.valid, lanes), stream.wire, stream.valid)
        return machine.read(ram, machine.sequence(self._asking, places))

    def _fetch(self, vector: Vector, stored: dict[Stream, None]) -> Sum:
        words = {stream: self._through_ram(stream, vector) for stream in stored}
        choices = []
        for lane, time in zip(vector, self.times, strict=True):
            if isinstance(lane, Passing) and lane.stream in words:
                choices.append((words[lane.stream], lane.stream.offset))
            else:
                held = self.machine.hold(lane)
                self.machine.use(held, time)
                choices.append((held.wire, held.offset))
        return self.choice(choices)

    def sequence(self, values: Sequence[int]) -> Wire:
        return self.machine.sequence(self.valid, values)

    def look_up(self, memory: Memory, address: Wire) -> Wire:
        (address,) = self.settle([address])
        return self.machine.read(memory, address, self.valid)

    def wait(self, clocks: int) -> None:
        self.valid = self.machine.delayed(self.valid, clocks, cleared=True)
        self.times = [time + clocks for time in self.times]

    def stream(self, number: Sum) -> Stream:
        wire, offset = add_up(self.machine.netlist, number)
        return Stream(self.settle([wire])[0], offset, self.valid, self.times)
