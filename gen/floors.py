"""Saturating input fields from below in the register that takes the sample.

A flip-flop's set or reset pin forces a word to a constant at the cost of the test alone. It serves one end of a
clamp, so the other end takes a LUT for each bit, unless an earlier register does it.
"""

from typing import NamedTuple

from netlathe.gen.devices import Device
from netlathe.gen.narrowings import Narrowing, Narrowings
from netlathe.gen.netlist.cells import logic_luts
from netlathe.reference.operations import Spans
from netlathe.reference.ports import Field, Span
from netlathe.reference.program import Program

_MOST_LUTS = 2  # of a test, which lies between the core's port and its first register
_WIDEST_CONSTANT = 32  # that GHDL writes as Verilog


class Floor(NamedTuple):
    """A code to which all of a field's lower ones can be raised without changing any result."""

    field: Field
    code: int

    @property
    def _tested(self) -> range:
        least = self.code - self.field.span.low
        return range((least & -least).bit_length() - 1, self.field.bits)

    def luts(self, device: Device) -> int:
        return logic_luts(len(self._tested) + 1, device)  # with the register's enable

    def raised(self, word: str) -> str:
        """The field's bits in VHDL. Gates, unlike a comparison, are silent while the word is undefined."""
        field, below = self.field, ""
        for place in self._tested:
            is_sign = field.signed and place == field.bits - 1
            lesser = f"{'' if is_sign else 'not '}{word}({field.lsb + place})"
            gate = "or" if self.code - field.span.low >> place & 1 else "and"
            below = f"({lesser} {gate} {below})" if below else f"({lesser})"
        own = f"{word}({field.lsb + field.bits - 1} downto {field.lsb})"
        return f"\"{self.code % (1 << field.bits):0{field.bits}b}\" when {below} = '1' else {own}"


def _floor_of(field: Field, readers: list[Narrowing | None], device: Device) -> Floor | None:
    if len(readers) != 1 or (only := readers[0]) is None or field.bits > _WIDEST_CONSTANT:
        return None
    low, high = only.unsaturated
    if not field.span.low < low < high < field.span.high:
        return None
    floor = Floor(field, -(-low >> only.shift) << only.shift)
    bits = (only.limits.high - only.limits.low).bit_length()
    return floor if floor.luts(device) <= min(_MOST_LUTS, bits - 2) else None


def floors_of(program: Program, narrowings: Narrowings, device: Device) -> dict[int, Floor]:
    """By the field's place, those that may pay."""
    fields = enumerate(zip(program.input.fields, narrowings.by_field, strict=True))
    return {n: floor for n, (field, readers) in fields if (floor := _floor_of(field, readers, device))}


def raised_spans(program: Program, narrowings: Narrowings, floors: dict[int, Floor]) -> dict[str, Spans]:
    """The program's spans, less what the floors keep from its values."""
    return program.spans | {
        name: tuple(
            Span(floors[copy[0]].code + copy[1], span.high) if copy and copy[0] in floors else span
            for copy, span in zip(copies, program.spans[name], strict=True)
        )
        for name, copies in narrowings.copies.items()
    }
