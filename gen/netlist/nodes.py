"""The cells of a netlist.

Every wire carries a natural number. A sign bit would have to be extended through each adder at a LUT a bit, so
signs and offsets stay in the bookkeeping (`sums.Sum`) and reach the hardware as one subtraction and one constant.
A node's `high` holds for any operands within their own, so no power-up state can overflow in simulation.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple


class Wire(NamedTuple):
    """`bits` bits of a node's value, from bit `lsb` up."""

    node: "Node"
    lsb: int
    bits: int

    @property
    def high(self) -> int:
        return min(self.node.high >> self.lsb, (1 << self.bits) - 1)

    @property
    def constant(self) -> int | None:
        return self.node.high if isinstance(self.node, Constant) else None

    def above(self, bits: int) -> "Wire":
        """Without its lowest `bits` bits."""
        if isinstance(self.node, Constant) or bits >= self.bits:
            return constant(self.high >> bits)
        return Wire(self.node, self.lsb + bits, self.bits - bits)

    def below(self, bits: int) -> "Wire":
        """Its lowest `bits` bits."""
        if isinstance(self.node, Constant) or not bits:
            return constant(self.high & (1 << bits) - 1)
        return Wire(self.node, self.lsb, min(self.bits, bits))

    def bit(self, index: int) -> "Wire":
        return self.above(index).below(1)


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    high: int
    operands: tuple[Wire, ...] = ()
    layer: str = ""
    label: str = ""  # a source's name
    depth: int = 0  # cells between it and its layer's inputs
    serial: int = 0  # operands have lower ones

    @property
    def bits(self) -> int:
        return self.high.bit_length()

    @property
    def wire(self) -> Wire:
        return Wire(self, 0, self.bits)


class Constant(Node):
    """The number `high`."""


class Source(Node):
    """A number that comes from outside."""


@dataclass(eq=False, slots=True, kw_only=True)
class Add(Node):
    """`a + (b + carry << shift)`, where the carry is one bit."""

    shift: int

    @property
    def is_wiring(self) -> bool:
        """Whether the operands merely stand side by side."""
        a, _, carry = self.operands
        return a.bits <= self.shift and carry.high == 0


@dataclass(eq=False, slots=True, kw_only=True)
class Subtract(Node):
    """`2**width + a - b`, where both are below `2**width`: the top bit is the absence of a borrow."""

    width: int


class Invert(Node):
    """`high - a`, where `high` is all ones."""


class Multiply(Node):
    """`a * b` in one DSP block."""


@dataclass(eq=False, slots=True, kw_only=True)
class Compare(Node):
    relation: Literal[">=", "="]


class Choose(Node):
    """`a if condition else b`, with operands in the order condition, a, b."""


@dataclass(eq=False, slots=True, kw_only=True)
class Clamp(Node):
    """0 where `a < floor`, `high` where `a > ceiling`, else the low bits of `a`. A limit of None is never passed."""

    floor: int | None
    ceiling: int | None

    @property
    def untested_bits(self) -> int:
        """The low bits that cannot take a number past the ceiling."""
        return 0 if self.ceiling is None else (self.ceiling ^ self.ceiling + 1).bit_length() - 1


@dataclass(eq=False, slots=True, kw_only=True)
class Rom(Node):
    words: tuple[int, ...]


@dataclass(eq=False, slots=True, kw_only=True)
class Lut(Node):
    """One bit of `table`: the one whose number the operands spell, a bit each and the first lowest."""

    table: int
    kept: bool  # whether synthesis is barred from merging it with the logic that reads it


@dataclass(eq=False, slots=True, kw_only=True)
class Previous(Node):
    """The operand's value for the last accepted sample; `initial` after reset."""

    initial: int


def constant(value: int) -> Wire:
    return Constant(high=value).wire


ZERO = constant(0)


def cone(outputs: Iterable[Wire]) -> list[Node]:
    """Every node that the outputs depend on, constants aside, operands first."""
    found: set[Node] = set()
    front = {wire.node for wire in outputs}
    while front:
        found |= front
        front = {wire.node for node in front for wire in node.operands} - found
    return sorted([node for node in found if not isinstance(node, Constant)], key=attrgetter("serial"))
