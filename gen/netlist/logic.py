"""Boolean logic packed greedily into LUTs, to count what synthesis will keep.

A bit is a truth table over a few nets, and takes a LUT only when something needs it on a net of its own. So
constants fold, inverters vanish into their readers, and equal functions are built once, as in synthesis.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import compress

from msgspec import Struct

Bit = tuple[tuple[int, ...], int]  # nets in rising order, and the table, whose rows count up from the first
LOW: Bit = ((), 0)
HIGH: Bit = ((), 1)
_PLAIN = 0b10

# Tables of gates. The first operand is the lowest bit of a row's number.
AND, OR, XOR, SAME = 0b1000, 0b1110, 0b0110, 0b1001
MUX, PARITY, MAJORITY = 0b11011000, 0b10010110, 0b11101000  # MUX is: condition, if so, if not


class Cell(Struct, gc=False):
    """What drives a net. There may be millions, and a struct is the quickest record to make."""

    kind: str
    amount: float
    layer: str
    inputs: tuple[int, ...]


def on(net: int) -> Bit:
    return (net,), _PLAIN


def inverse(bit: Bit) -> Bit:
    return bit[0], bit[1] ^ (1 << (1 << len(bit[0]))) - 1


def table_of(inputs: int, function: Callable[[int], int]) -> int:
    return sum(function(row) << row for row in range(1 << inputs))


@cache
def _variable(place: int, inputs: int) -> int:
    return table_of(inputs, lambda row: row >> place & 1)


def _apply(table: int, operands: Sequence[int], ones: int) -> int:
    if not table or not operands:
        return ones * table
    half = 1 << len(operands) - 1
    low, high = (_apply(part, operands[:-1], ones) for part in (table & (1 << half) - 1, table >> half))
    return high & operands[-1] | low & ~operands[-1]


@lru_cache(1 << 14)
def compose(table: int, operands: tuple[Bit, ...], inputs: int) -> Bit:
    """A gate on bits whose nets are numbered from 0, without the nets on which it does not depend."""
    ones, variables = (1 << (1 << inputs)) - 1, [_variable(place, inputs) for place in range(inputs)]
    table = _apply(table, [_apply(own, [variables[n] for n in nets], ones) for nets, own in operands], ones)
    kept = [n for n, variable in enumerate(variables) if (table ^ table >> (1 << n)) & ~variable]
    if len(kept) < inputs:
        moved = [_variable(kept.index(n), len(kept)) if n in kept else 0 for n in range(inputs)]
        table = _apply(table, moved, (1 << (1 << len(kept))) - 1)
    return tuple(kept), table


class Logic:
    def __init__(self, lut_inputs: int) -> None:
        self.lut_inputs = lut_inputs
        self.layer = ""  # of the cells made from now on
        self.cells: list[Cell] = []  # by net
        self.sizes: dict[Bit, float] = {}  # in LUTs, of functions that tend to take more than one
        self.tables: set[Bit] = set()  # functions that were made to fill one LUT
        self.luts: dict[Bit, int] = {}  # the net of each function that has been built
        self._from_luts: set[int] = set()
        self._layers: dict[Bit, str] = {}  # in which each function arose

    def cell(self, kind: str, inputs: Iterable[Bit] = (), amount: float = 1) -> Bit:
        """A new net, driven by something that needs each input on a net."""
        cells = self.cells
        cells.append(Cell(kind, amount, self.layer, self.nets(inputs)))
        return (len(cells) - 1,), _PLAIN

    def nets(self, bits: Iterable[Bit]) -> tuple[int, ...]:
        found = []
        for bit in bits:  # a comprehension costs a call, for each of millions of cells
            if nets := bit[0]:
                found.append(nets[0] if bit[1] == _PLAIN and len(nets) == 1 else self._lut(bit))
        return tuple(found)

    def _lut(self, bit: Bit) -> int:
        if (net := self.luts.get(bit)) is None:
            kind = (
                "table" if bit in self.tables else "lut" if self._from_luts.isdisjoint(bit[0]) else "deep lut"
            )
            net = self.luts[bit] = len(self.cells)
            self._from_luts.add(net)
            self.cells.append(Cell(kind, self.sizes.get(bit, 1), self._layers.get(bit, self.layer), bit[0]))
        return net

    def built(self, bit: Bit) -> Bit:
        """The same bit, as a constant or a plain net."""
        return on(self.nets([bit])[0]) if bit[0] else bit

    def gate(self, table: int, *operands: Bit) -> Bit:
        """Where the operands have too many nets for one LUT, the widest get LUTs of their own."""
        bits = list(operands)
        while len(nets := sorted({net for bit in bits for net in bit[0]})) > self.lut_inputs:
            widest = max(bits, key=lambda bit: (len(bit[0]) > 1 and bit in self.luts, len(bit[0])))
            bits[bits.index(widest)] = self.built(widest)
        numbered = tuple([(tuple(map(nets.index, own)), own_table) for own, own_table in bits])
        kept, table = compose(table, numbered, len(nets))
        self._layers.setdefault(bit := (tuple([nets[n] for n in kept]), table), self.layer)
        return bit

    def differ(self, a: Bit, b: Bit) -> Bit:
        """Exclusive or. Most of a netlist is adders, so the usual cases skip the general gate."""
        if not b[0]:
            return inverse(a) if b[1] else a
        if len(a[0]) == len(b[0]) == 1 and a[0] != b[0]:
            return a[0] + b[0] if a < b else b[0] + a[0], XOR if a[1] == b[1] else SAME
        return self.gate(XOR, a, b) if a[0] else self.differ(b, a)

    def readers(self, outputs: Iterable[Bit]) -> list[int]:
        """For each net, how many outputs read it, and how many of the cells on which they depend."""
        read, cells = self.nets(outputs), self.cells
        counts = [0] * len(cells)
        for net in read:
            counts[net] += 1
        # From the last net to the first, which keeps to the order of memory. Only feedback leads to a later one.
        for last in compress(reversed(range(len(cells))), reversed(counts)):
            sources: Sequence[int] = cells[last].inputs
            while sources:
                further: list[int] = []
                for net in sources:
                    if net > last and not counts[net]:
                        further += cells[net].inputs
                    counts[net] += 1
                sources = further
        return counts

    def tally(self, readers: Sequence[int]) -> dict[str, dict[str, float]]:
        """The amount of each kind of cell that is read, by layer."""
        amounts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for cell in compress(self.cells, readers):
            amounts[cell.layer][cell.kind] += cell.amount
        return amounts
