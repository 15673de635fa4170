"""The program's result on its way out: through a register, or through RAM where it is long and goes in beats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import gcd

from netlathe.gen.folded.lanes import Machine, Sweep, Vector
from netlathe.gen.folded.sample import worth_a_ram
from netlathe.gen.folded.timetable import EARLIEST
from netlathe.gen.netlist.memories import memory_cost
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import low_bits
from netlathe.gen.vhdl.datapath import slices, word_bits
from netlathe.gen.vhdl.expressions import as_unsigned
from netlathe.gen.wiring import Beats, pack
from netlathe.reference.design import Resources
from netlathe.reference.operations import Spans
from netlathe.reference.ports import Port, hull


@dataclass(frozen=True)
class Result:
    sender: str  # its template
    claimed: int  # the time from which the sender must be free
    complete: int  # the time at which it starts
    storing: Wire  # 1 when `result` is a beat for its RAM
    bits: int  # of the signal `result`
    leaving_bits: int
    wiring: Callable[[], list[str]]
    cost: Resources


def side_by_side(wires: Sequence[Wire], word: str) -> list[str]:
    """The VHDL that lays signals out in a word."""
    return [
        f"{word}{place} <= std_logic_vector({as_unsigned(wire, lambda node: node.label, wire.bits)});"
        for wire, place in zip(wires, slices(wires), strict=True)
        if wire.bits
    ]


def send_result(machine: Machine, port: Port, beats: Beats, lanes: Vector, spans: Spans) -> Result:
    if worth_a_ram(port, beats.result):
        return _through_ram(machine, port, beats, lanes, spans)
    held = [machine.hold(lane) for lane in lanes]
    words = [low_bits(machine.netlist, y.number.within(s), s.bits) for y, s in zip(held, spans, strict=True)]
    result = machine.follow([(word, 0) for word in words], held)
    machine.use(result[0], max(result[0].ready, EARLIEST))
    end = max(result[0].ready, machine.timetable.sample_needed_until)
    machine.use(result[0], end)
    wires = [lane.wire for lane in result]

    def wiring() -> list[str]:
        return [*side_by_side(wires, "leaving"), *pack(port, spans, wires, "result")]

    return Result(
        "send", end, end, ZERO, port.bits, word_bits(wires), wiring, beats.sending_cost(word_bits(wires))
    )


def _through_ram(machine: Machine, port: Port, beats: Beats, lanes: Vector, spans: Spans) -> Result:
    """Fields are cut into grains, and those are joined into beats."""
    netlist, width, span = machine.netlist, beats.output_bits, hull(spans)
    grain = gcd(width, *(field.padded_bits for field in port.fields))
    each, most = width // grain, max(field.padded_bits for field in port.fields) // grain
    cut = [
        (lane, part)
        for lane, field in zip(lanes, port.fields, strict=True)
        for part in range(field.padded_bits // grain)
    ]
    # The last beat is filled up with a grain past every field's, which is zero.
    cut += [(lanes[-1], most)] * (beats.result * each - len(cut))
    sweep = Sweep(machine, [[lane for lane, _ in cut]], [span])
    word = low_bits(netlist, sweep.operands[0], min(span.bits, most * grain))
    if span.signed and (spare := most * grain - span.bits) > 0:
        word = netlist.add(
            word, netlist.choose(word.bit(span.bits - 1), constant((1 << spare) - 1), ZERO), span.bits
        )
    newest = sweep.mixture(
        [word.above(part * grain).below(grain) if part < most else ZERO for _, part in cut]
    )
    (newest,) = sweep.settle([newest])
    beat, storing = ZERO, machine.both(machine.ends(sweep.valid, [each]), sweep.valid)
    for place in reversed(range(each)):
        beat = netlist.add(newest, beat, grain) if place < each - 1 else newest
        newest = machine.register("grain", newest, sweep.valid) if place else newest
    beat, storing = machine.register("beat", beat), machine.register("storing", storing, reset=0)
    end = max(sweep.times[-1] + 1, machine.timetable.sample_needed_until)

    def wiring() -> list[str]:
        return [f"result <= std_logic_vector({as_unsigned(beat, lambda node: node.label, width)});"]

    ram, counters = memory_cost(beats.result, width, True, machine.device), 2 * beats.result.bit_length()
    cost = Resources(lut=ram.lut + 2 * counters, ff=ram.ff + counters, bram=ram.bram)
    return Result("send_ram", sweep.times[each - 1] + 1, end, storing, width, 1, wiring, cost)
