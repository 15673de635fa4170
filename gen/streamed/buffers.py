"""Delay lines, queues and tables of many lanes, each in the form that costs least."""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil

from netlathe.gen import prices
from netlathe.gen.folded.weights import WORD_BITS
from netlathe.gen.netlist.cells import rom_luts
from netlathe.gen.netlist.memories import memory_cost
from netlathe.gen.netlist.nodes import ZERO, Wire
from netlathe.gen.rtl.circuit import ONE
from netlathe.gen.streamed.circuit import StageCircuit
from netlathe.reference.design import Resources

# On xc7, Yosys spends a LUT on any three plain registers in a row. A run this short is kept in flip-flops by a reset.
_LONGEST_IN_FLIP_FLOPS = 8
_SHIFT_LUT_DEPTH = 32
_BANK_BITS = (WORD_BITS, 28, 24, 18, 16, 12, 8, 6, 4, 2, 1)
QUEUED_IN_REGISTERS = 2  # steps at most

Banks = list[list[int]]  # which of some numbers share each word


def _banks(widths: Sequence[int], most: int) -> Banks:
    """First-fit decreasing."""
    banks: Banks = []
    used: list[int] = []
    for index in sorted(range(len(widths)), key=lambda index: -widths[index]):
        place = next((n for n, bits in enumerate(used) if bits + widths[index] <= most), len(banks))
        if place == len(banks):
            banks.append([])
            used.append(0)
        banks[place].append(index)
        used[place] += widths[index]
    return banks


def _memories(
    circuit: StageCircuit, widths: Sequence[int], depth: int, writable: bool
) -> tuple[Banks, float]:
    """The cheapest way to share memories of one depth among some numbers, and its price."""

    def cost_of(bits: int) -> Resources:
        cost = memory_cost(depth, bits, writable, circuit.device)
        if writable or cost.bram or not _lut_levels(circuit, depth):
            return cost
        return Resources(lut=ceil(rom_luts(depth, bits, circuit.device)), ff=cost.ff)

    def price(banks: Banks) -> float:
        costs = (cost_of(sum(widths[n] for n in bank)) for bank in banks)
        forbidden = 0 if circuit.block_rams else 1 << 20
        return sum(prices.of(cost, circuit.device.family) + forbidden * cost.bram for cost in costs)

    best = min((_banks(widths, bits) for bits in _BANK_BITS), key=price)
    return best, price(best)


def _pack(circuit: StageCircuit, wires: Sequence[Wire]) -> Wire:
    word = ZERO
    for wire, lsb in zip(wires, accumulate((wire.bits for wire in wires), initial=0), strict=False):
        word = circuit.netlist.add(word, wire, lsb)
    return word


def _unpack(words: Sequence[Wire], banks: Banks, widths: Sequence[int]) -> list[Wire]:
    wires = {}
    for word, bank in zip(words, banks, strict=True):
        for index in bank:
            wires[index], word = word.below(widths[index]), word.above(widths[index])
    return [wires[index] for index in range(len(widths))]


def delay_line(circuit: StageCircuit, wires: Sequence[Wire], steps: int, step: Wire) -> list[Wire]:
    """What the wires were, that many steps ago: from registers, shift-register LUTs or a ring in RAM."""
    if not wires or not steps:
        return list(wires)
    widths, xc7 = [wire.bits for wire in wires], circuit.device.family == "xc7"
    shift_luts = xc7 and steps > _LONGEST_IN_FLIP_FLOPS
    each = Resources(lut=-(-steps // _SHIFT_LUT_DEPTH)) if shift_luts else Resources(ff=steps)
    depth = steps - circuit.read_clocks + 1
    banks, ring_price = _memories(circuit, widths, max(depth, 2), True)
    ring = depth > 2 and ring_price + depth.bit_length() * 2 < prices.of(each, circuit.device.family) * sum(
        widths
    )
    banks = banks if ring else _banks(widths, WORD_BITS)
    words = [_pack(circuit, [wires[index] for index in bank]) for bank in banks]
    if ring:
        place, at_end = circuit.tally(step, depth)
        oldest = circuit.netlist.choose(at_end, ZERO, circuit.netlist.add(place, ONE).below(place.bits))
        for index, word in enumerate(words):
            ram = circuit.memory("line", depth, word.high)
            circuit.write(ram, place, word, step)
            words[index] = circuit.drive(circuit.signal("word", word.high), oldest, step, memory=ram)
    reset = 0 if xc7 and not shift_luts and not ring and steps > 2 else None
    for _ in range(steps - depth if ring else steps):
        words = [circuit.register("line", word, step, reset) for word in words]
    return _unpack(words, banks, widths)


def _lut_levels(circuit: StageCircuit, depth: int) -> int:
    """Of a deep table in six-input LUTs: its leaves, and then multiplexers of four inputs. 0 for any other table."""
    extra = (depth - 1).bit_length() - circuit.device.lut_inputs
    return 1 + -(-extra // 2) if circuit.device.lut_inputs == 6 and extra >= 0 else 0


def table_clocks(circuit: StageCircuit, depth: int) -> int:
    return max(circuit.read_clocks, _lut_levels(circuit, depth))


def _in_luts(circuit: StageCircuit, words: Sequence[int], address: Wire) -> Wire:
    """A register follows every LUT. Left to itself, Yosys takes about five times as many for such a table."""
    netlist, inputs, planes = circuit.netlist, circuit.device.lut_inputs, []
    low, leaves = [address.bit(n) for n in range(inputs)], range(0, len(words), 1 << inputs)
    for place in range(max(words).bit_length()):
        truth = sum((word >> place & 1) << row for row, word in enumerate(words))
        found = [netlist.lut(low, truth >> start & (1 << (1 << inputs)) - 1) for start in leaves]
        for level in range(1, _lut_levels(circuit, len(words))):
            held = [circuit.register("leaf", wire) for wire in found]
            index = circuit.delayed(address.above(inputs + 2 * level - 2).below(2), level)
            found = [circuit.pick(index, held[start : start + 4]) for start in range(0, len(held), 4)]
        planes.append(circuit.register("word", found[0]))
    return netlist.joined(planes)


def table(circuit: StageCircuit, columns: Sequence[Sequence[int]], address: Wire) -> list[Wire]:
    """Each column's natural number at the address, `table_clocks` later."""
    widths, depth = [max(column).bit_length() for column in columns], len(columns[0])
    banks, _ = _memories(circuit, widths, depth, False)
    levels, clocks = _lut_levels(circuit, depth), table_clocks(circuit, depth)
    words = []
    for bank in banks:
        lsbs = list(accumulate((widths[index] for index in bank), initial=0))
        rows = zip(*(columns[index] for index in bank), strict=True)
        content = [sum(value << lsb for value, lsb in zip(row, lsbs, strict=False)) for row in rows]
        if not lsbs[-1]:
            words.append(ZERO)
        elif levels and not (circuit.block_rams and memory_cost(depth, lsbs[-1], False, circuit.device).bram):
            words.append(_in_luts(circuit, content, circuit.delayed(address, clocks - levels)))
        else:
            rom = circuit.memory("weights", depth, (1 << lsbs[-1]) - 1, content, False)
            words.append(circuit.read(rom, circuit.delayed(address, clocks - circuit.read_clocks)))
    return _unpack(words, banks, widths)


def queue_latency(depth: int, read_clocks: int) -> int:
    """The clocks from a step's arrival in an empty queue until it can be taken."""
    return depth if depth <= QUEUED_IN_REGISTERS else 1 + read_clocks


def _rounded_up(places: int) -> int:
    """A pointer goes round a power of two by itself."""
    return 1 << (places - 1).bit_length()


def queue(
    circuit: StageCircuit, wires: Sequence[Wire], valid: Wire, take: Wire, depth: int
) -> tuple[list[Wire], Wire]:
    """A first-in first-out queue that is never offered more than it holds: its first step, and whether there is one."""
    in_ram = depth > QUEUED_IN_REGISTERS
    fulls = [circuit.signal("full", 1) for _ in range(circuit.read_clocks if in_ram else depth)]
    # One place of the RAM stays empty, so that equal pointers can only mean that all are.
    widths, places = [wire.bits for wire in wires], depth - len(fulls) + 1
    banks, price = _memories(circuit, widths, places, True) if in_ram else (_banks(widths, WORD_BITS), 0)
    if in_ram and _memories(circuit, widths, _rounded_up(places), True)[1] <= price:
        places = _rounded_up(places)
    words = [_pack(circuit, [wires[index] for index in bank]) for bank in banks]
    if in_ram:
        fetch = circuit.signal("fetch", 1)
        tail, head = circuit.tally(valid, places).value, circuit.tally(fetch, places).value
        offered = circuit.unless(ONE, circuit.netlist.compare(tail, "=", head))
    moves = [take]
    for full, before in zip(fulls[::-1], [*fulls[-2::-1], offered if in_ram else None], strict=False):
        moves.append(circuit.both(before, circuit.netlist.choose(full, moves[-1], ONE)) if before else valid)
    for full, entering, leaving in zip(fulls, moves[:0:-1], moves[-2::-1], strict=False):
        circuit.drive(full, circuit.any_of([circuit.unless(full, leaving), entering]), reset=0)
        if in_ram and full is fulls[0]:
            circuit.assign(fetch, entering)
            rams = [circuit.memory("queue", places, word.high) for word in words]
            for ram, word in zip(rams, words, strict=True):
                circuit.write(ram, tail, word, valid)
            words = [
                circuit.drive(circuit.signal("word", ram.high), head, entering, memory=ram) for ram in rams
            ]
        else:
            words = [circuit.register("queued", word, entering) for word in words]
    return _unpack(words, banks, widths), fulls[-1] if fulls else valid
