"""Adding many shifted naturals with the fewest LUTs.

A LUT in a carry chain turns three bits into two, except in the chain's first column, where it has only two to work
on. So the tree's shape hardly matters to its cost, and is chosen for depth; what does matter is to feed every
adder's carry input with a bit taken from some other term.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.nodes import ZERO, Wire, constant

Shifted = tuple[Wire, int]


@dataclass(eq=False, slots=True)
class Tree:
    """A term, or the sum of two trees and perhaps a carry."""

    depth: int
    high: int  # in units of the final sum
    wire: Wire = ZERO  # a term's; an adder's carry
    shift: int = 0
    parts: tuple["Tree", ...] = ()
    low: int = field(init=False)  # the lowest column in which it has a bit

    def __post_init__(self) -> None:
        self.find_low()

    def find_low(self) -> None:
        self.low = min(self.parts[0].low, self.parts[1].low) if self.parts else self.shift

    def adders(self) -> Iterator["Tree"]:
        for part in self.parts:
            yield from part.adders()
        if self.parts:
            yield self


def _join(a: Tree, b: Tree) -> Tree:
    return Tree(max(a.depth, b.depth) + 1, a.high + b.high, parts=(a, b))


def plan_tree(netlist: Netlist, terms: Sequence[Shifted]) -> Tree:
    """Pair terms of like size, the earliest first, for the least depth and the shortest chains."""
    leaves = [Tree(netlist.depth(wire), wire.high << shift, wire, shift) for wire, shift in terms]
    leaves.sort(key=lambda leaf: leaf.depth)
    arriving = {depth: list(group) for depth, group in groupby(leaves, key=lambda leaf: leaf.depth)}
    ready: list[Tree] = []
    depth = 0
    while arriving or len(ready) > 1:
        ready = sorted(ready + arriving.pop(depth, []), key=lambda tree: (tree.high.bit_length(), tree.low))
        # With an odd number, the largest waits: the sums will have grown to meet it.
        ready = [*map(_join, ready[0::2], ready[1::2]), *ready[len(ready) & ~1 :]]
        depth += 1
    return ready[0] if ready else Tree(-1, 0)


def with_constant(tree: Tree, value: int, depth: int) -> Tree:
    """Add a constant as near the root as keeps the tree within `depth`, since there it widens the least."""
    if not value:
        return tree
    shift = (value & -value).bit_length() - 1
    term = Tree(0, value, constant(value >> shift), shift)
    if not tree.high:
        return term

    def place(node: Tree, allowed: int) -> Tree | None:
        if node.depth < allowed:
            return _join(node, term)
        for part, other in sorted(zip(node.parts, node.parts[::-1], strict=True), key=lambda p: p[0].depth):
            if placed := place(part, allowed - 1):
                return _join(placed, other)
        return None

    return place(tree, depth) or _join(tree, term)


def _spare_term(adder: Tree, column: int) -> list[Tree]:
    """The path to a term whose lowest bit makes the adder start in this column; without that bit, it would start later."""
    for part in adder.parts:
        path = [part]
        while part.parts and not part.wire.high:
            a, b = part.parts
            if (a.low == column) == (b.low == column):
                break
            path.append(part := a if a.low <= b.low else b)
        if not part.parts and part.shift == column and part.wire.constant is None and part.wire.bits > 1:
            return path
    return []


def _feed_carries(tree: Tree) -> None:
    """Of two adders that start in one column, let one take the other's bit as its carry."""
    waiting = dict.fromkeys(tree.adders())
    for column in range(tree.low, tree.high.bit_length()):
        starting = [adder for adder in waiting if _starts_in(adder, column)]
        while len(starting) > 1:
            if not (giver := next((adder for adder in starting if _spare_term(adder, column)), None)):
                break
            starting.remove(giver)
            taker = next((adder for adder in starting[::-1] if not _spare_term(adder, column)), starting[-1])
            starting.remove(taker)
            del waiting[taker]
            *_, term = path = _spare_term(giver, column)
            taker.wire, taker.shift = term.wire.bit(0), column
            term.wire, term.shift = term.wire.above(1), column + 1
            for node in reversed(path):
                node.find_low()


def _starts_in(adder: Tree, column: int) -> bool:
    a, b = adder.parts
    if max(a.low, b.low) != column or a.wire.constant or b.wire.constant:
        return False
    return min(a.high, b.high) >> column > 0


def build_tree(netlist: Netlist, tree: Tree) -> Shifted:
    _feed_carries(tree)
    return _build(netlist, tree)


def _build(netlist: Netlist, tree: Tree) -> Shifted:
    if not tree.parts:
        return tree.wire, tree.shift
    (a, a_shift), (b, b_shift) = sorted((_build(netlist, part) for part in tree.parts), key=lambda p: p[1])
    if tree.wire.high:
        if a_shift > tree.shift:
            a, a_shift = netlist.shift_left(a, a_shift - tree.shift), tree.shift
        b, b_shift = netlist.shift_left(b, b_shift - tree.shift), tree.shift
    return netlist.add(a, b, b_shift - a_shift, tree.wire), a_shift
