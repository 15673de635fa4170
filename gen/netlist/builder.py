"""Making nodes: constants are folded, and a cell that exists already is used again."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

from netlathe.gen.devices import Device
from netlathe.gen.netlist import nodes
from netlathe.gen.netlist.logic import HIGH, LOW, compose, on
from netlathe.gen.netlist.nodes import ZERO, Node, Wire, constant


def _identity(wire: Wire) -> Hashable:
    return wire if wire.constant is None else wire.constant


class Netlist:
    """A factory for the nodes of one design. Only those that an output depends on are ever emitted."""

    def __init__(self, device: Device, trained_tables: bool = False) -> None:
        self.device = device
        # Tables that were trained to fill four-input LUTs take up to a quarter more once ABC has rewritten them.
        self._keeps_tables = trained_tables and device.lut_inputs == 4
        self.layer = ""  # of the nodes made from now on
        self._nodes: dict[Hashable, Node] = {}
        # For each set of terms that was added up, the wires that hold its sum, with their shifts and offsets.
        self.totals: dict[Hashable, list[tuple[Wire, int, int]]] = {}

    def _make(self, kind: type[Node], high: int, *operands: Wire, **settings: Any) -> Wire:
        if high == 0:
            return ZERO
        key = (kind, high, *map(_identity, operands), *settings.values())
        if key not in self._nodes:
            depth = 1 + max(map(self.depth, operands), default=-1)
            self._nodes[key] = kind(
                high=high,
                operands=operands,
                layer=self.layer,
                depth=depth,
                serial=len(self._nodes),
                **settings,
            )
        return self._nodes[key].wire

    @property
    def multipliers(self) -> int:
        return sum(isinstance(node, nodes.Multiply) for node in self._nodes.values())

    def depth(self, wire: Wire) -> int:
        """The cells between a wire and the present layer's inputs."""
        return wire.node.depth if wire.node.layer == self.layer else 0

    def source(self, label: str, high: int) -> Wire:
        serial = len(self._nodes)
        self._nodes[serial] = nodes.Source(high=high, label=label, serial=serial)
        return self._nodes[serial].wire

    def add(self, a: Wire, b: Wire, shift: int = 0, carry: Wire = ZERO) -> Wire:
        """`a + (b + carry << shift)`."""
        high = a.high + (b.high + carry.high << shift)
        if all(wire.constant is not None for wire in (a, b, carry)):
            return constant(high)
        if high == a.high or (high == b.high and not shift):
            return a if high == a.high else b
        wire = self._make(nodes.Add, high, a, b, carry, shift=shift)
        if isinstance(wire.node, nodes.Add) and wire.node.is_wiring:
            wire.node.depth = max(self.depth(a), self.depth(b))
        return wire

    def shift_left(self, a: Wire, shift: int) -> Wire:
        return self.add(ZERO, a, shift)

    def subtract(self, a: Wire, b: Wire, width: int) -> Wire:
        """`2**width + a - b`."""
        if a.constant is not None and b.constant is not None:
            return constant((1 << width) + a.high - b.high)
        return self._make(nodes.Subtract, (1 << width) + a.high, a, b, width=width)

    def invert(self, a: Wire, bits: int) -> Wire:
        """`2**bits - 1 - a`."""
        ones = (1 << bits) - 1
        return self._make(nodes.Invert, ones, a) if a.constant is None else constant(ones - a.high)

    def multiply(self, a: Wire, b: Wire) -> Wire:
        return self._make(nodes.Multiply, a.high * b.high, a, b)

    def compare(self, a: Wire, relation: Literal[">=", "="], b: Wire) -> Wire:
        least_a, least_b = a.constant or 0, b.constant or 0
        if a.high < least_b or (relation == "=" and b.high < least_a):
            return ZERO
        if least_a >= b.high and (relation == ">=" or least_b >= a.high):
            return constant(1)
        if relation == ">=" and least_b:
            # Bits below the constant's lowest 1 cannot matter, and the rest may fit one LUT.
            idle = (least_b & -least_b).bit_length() - 1
            a, b = a.above(idle), b.above(idle)
            if a.bits <= self.device.lut_inputs:
                return self.lut([a.bit(n) for n in range(a.bits)], (1 << (1 << a.bits)) - (1 << b.high))
        width = max(a.bits, b.bits)
        if relation == ">=" and self.device.family == "ecp5" and width % 2 and width > self.device.lut_inputs:
            # A carry leaves ECP5's chain only after a pair of columns, so the borrow is sooner than a comparator.
            return self.subtract(a, b, width).bit(width)
        return self._make(nodes.Compare, 1, a, b, relation=relation)

    def choose(self, condition: Wire, a: Wire, b: Wire) -> Wire:
        if condition.constant is not None or _identity(a) == _identity(b):
            return a if condition.high else b
        if (a.constant, b.constant) == (1, 0):
            return condition
        return self._make(nodes.Choose, max(a.high, b.high), condition, a, b)

    def clamp(self, a: Wire, floor: int | None, ceiling: int | None, high: int) -> Wire:
        """See `nodes.Clamp`. The floor is positive and the ceiling is below `a.high`."""
        if ceiling is None:
            high = (1 << high.bit_length()) - 1
        if floor is None and ceiling is None:
            return a.below(high.bit_length())
        return self._make(nodes.Clamp, high, a, floor=floor, ceiling=ceiling)

    def rom(self, address: Wire, words: Sequence[int]) -> Wire:
        """`words[address]`. The last word stands for any that are missing."""
        words = (*words, *[words[-1]] * (address.high + 1 - len(words)))[: address.high + 1]
        if address.constant is not None or len(set(words)) == 1:
            return constant(words[-1])
        if words == tuple(range(len(words))):
            return address
        return self._make(nodes.Rom, max(words), address, words=words)

    def lut(self, bits: Sequence[Wire], table: int) -> Wire:
        """See `nodes.Lut`. Constant and repeated operands are folded in, and those that do not matter are dropped."""
        wires = list(dict.fromkeys(bit for bit in bits if bit.constant is None))
        operands = (on(wires.index(b)) if b.constant is None else (LOW, HIGH)[b.constant] for b in bits)
        kept, table = compose(table, tuple(operands), len(wires))
        if not kept:
            return constant(table)
        if (kept, table) == on(kept[0]):
            return wires[kept[0]]
        read = [wires[n] for n in kept]
        return self._make(nodes.Lut, 1, *read, table=table, kept=self._keeps_tables and 1 < len(read) <= 4)

    def bits(self, wire: Wire) -> list[Wire]:
        """Each bit at its own source, past any wiring."""

        def source(bit: Wire) -> Wire:
            if not (isinstance(node := bit.node, nodes.Add) and node.is_wiring):
                return bit
            low, high, _ = node.operands
            return source(low.bit(bit.lsb) if bit.lsb < node.shift else high.bit(bit.lsb - node.shift))

        return [source(wire.bit(place)) for place in range(wire.bits)]

    def joined(self, bits: Sequence[Wire]) -> Wire:
        """The number that single bits spell, the first lowest."""
        number = ZERO
        for place, bit in enumerate(bits):
            number = self.add(number, bit, place)
        return number

    def previous(self, a: Wire, initial: int) -> Wire:
        return self._make(nodes.Previous, max(a.high, initial), a, initial=initial)
