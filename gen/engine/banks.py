"""Memories whose words are rows of many fields, cut into banks that are narrow enough to simulate as integers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from netlathe.gen.devices import Device
from netlathe.gen.folded.lanes import Machine
from netlathe.gen.folded.weights import bank_width, cut, ram_worth, stored_depth
from netlathe.gen.netlist.memories import memory_cost
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.rtl.circuit import ONE, Circuit
from netlathe.reference.arrays import Codes, integer_type
from netlathe.reference.design import Resources


class Spending(NamedTuple):
    """What may take hard blocks, besides the array. A memory that may not is cut into banks so narrow that synthesis
    leaves them in logic, where it can be."""

    dsps: bool = True  # products outside the array
    large_memories: bool = True  # the weights and the maps
    small_memories: bool = True


class Banked(Machine):
    def __init__(self, device: Device, mhz: float, spending: Spending) -> None:
        super().__init__(device, mhz, spending.dsps)
        self.spending = spending


def _banks(depth: int, bits: int, writable: bool, device: Device, block_rams: bool) -> list[tuple[int, int]]:
    """The depth and the width of each."""
    worth = ram_worth(block_rams)
    widths = [bank.bits for bank in cut(bits, bank_width(depth, bits, writable, device, worth))]
    depths = {width: stored_depth(depth, width, writable, device, worth) for width in set(widths)}
    return [(depths[width], width) for width in widths]


def banks_cost(depth: int, bits: int, writable: bool, device: Device, block_rams: bool) -> Resources:
    banks = Counter(_banks(depth, bits, writable, device, block_rams) if depth else [])
    costs = [(memory_cost(*bank, writable, device), count) for bank, count in banks.items()]
    return Resources(lut=sum(cost.lut * n for cost, n in costs), bram=sum(cost.bram * n for cost, n in costs))


def _overlaps(old: Sequence[int], new: Sequence[int]) -> Iterator[list[tuple[int, int, int, int]]]:
    """For each new piece of a row: the old pieces in it, the bits to skip and to take, and where those go."""
    ends = list(accumulate(old))
    for end, width in zip(accumulate(new), new, strict=True):
        start, pieces = end - width, []
        for index in range(int(np.searchsorted(ends, start, side="right")), len(old)):
            if (lsb := ends[index] - old[index]) >= end:
                break
            first = max(lsb, start)
            pieces.append((index, first - lsb, min(ends[index], end) - first, first - start))
        yield pieces


def _recut(circuit: Circuit, wires: Sequence[Wire], old: Sequence[int], new: Sequence[int]) -> list[Wire]:
    made = []
    for pieces in _overlaps(old, new):
        made.append(ZERO)
        for index, skipped, taken, place in pieces:
            made[-1] = circuit.netlist.add(made[-1], wires[index].above(skipped).below(taken), place)
    return made


def read_table(
    circuit: Banked, role: str, rows: Codes, address: Wire, enable: Wire = ONE, large: bool = False
) -> list[Wire]:
    """The naturals of one row, `read_clocks` later. A column that never changes takes no memory."""
    highs, varies = rows.max(axis=0).tolist(), (rows != rows[0]).any(axis=0)
    fields = [int(high).bit_length() * bool(own) for high, own in zip(highs, varies, strict=True)]
    in_blocks = circuit.spending.large_memories if large else circuit.spending.small_memories
    banks, words = _banks(len(rows), sum(fields), False, circuit.device, in_blocks), []
    widths = [width for _, width in banks]
    rows = rows.astype(integer_type(max(highs) + (1 << 32)))
    for (depth, width), pieces in zip(banks, _overlaps(fields, widths), strict=True):
        bank = sum((rows[:, i] >> skipped & (1 << taken) - 1) << place for i, skipped, taken, place in pieces)
        contents = np.resize(bank, depth).tolist()
        memory = circuit.memory(role, len(contents), (1 << width) - 1, contents, writable=False)
        words.append(circuit.read(memory, address, enable))
    columns = zip(_recut(circuit, words, widths, fields), highs, varies, strict=True)
    return [wire if own else constant(high) for wire, high, own in columns]


class Ram:
    """One write port and one read port. An address need be in range only while its port is enabled."""

    def __init__(self, circuit: Banked, role: str, depth: int, lanes: Sequence[int]) -> None:
        self._circuit, self.lanes = circuit, lanes
        banks = _banks(depth, sum(lanes), True, circuit.device, circuit.spending.large_memories)
        self._banks = [circuit.memory(role, words, (1 << width) - 1) for words, width in banks]
        self._widths = [bank.bits for bank in self._banks]
        self.address_bits = max(depth - 1, 1).bit_length()

    def read(self, address: Wire, enable: Wire) -> list[Wire]:
        words = [self._circuit.read(bank, address.below(self.address_bits), enable) for bank in self._banks]
        return _recut(self._circuit, words, self._widths, self.lanes)

    def write(self, address: Wire, lanes: Sequence[Wire], enable: Wire) -> None:
        for bank, word in zip(
            self._banks, _recut(self._circuit, lanes, self.lanes, self._widths), strict=True
        ):
            self._circuit.write(bank, address.below(self.address_bits), word, enable)
