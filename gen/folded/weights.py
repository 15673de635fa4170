"""How the array's weights and biases lie in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from netlathe.gen import prices
from netlathe.gen.devices import Device
from netlathe.gen.folded.lanes import plain_offset
from netlathe.gen.netlist.memories import block_depths, memory_cost, memory_price
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes, integer_type
from netlathe.reference.ports import Span, hull

WORD_BITS = 30  # VHDL's integers simulate far faster than its vectors


@dataclass(frozen=True, eq=False)
class Job:
    """An affine map for the array, which sees its inputs and makes its sums as naturals less an offset."""

    op: ops.Affine
    inputs: Span
    sums: Span

    @cached_property
    def matrix(self) -> Codes:
        weights = np.array(self.op.weights, dtype=object)
        return weights.astype(integer_type(4 * max(weights.max(), -weights.min()) + 4))

    @cached_property
    def weights(self) -> Span:
        return (
            self.op.loadable.weights
            if self.op.loadable
            else Span(int(self.matrix.min()), int(self.matrix.max()))
        )

    @property
    def input_offset(self) -> int:
        return plain_offset(self.inputs)

    @property
    def input_bits(self) -> int:
        return (self.inputs.high - self.input_offset).bit_length()

    @property
    def sum_offset(self) -> int:
        # As round as can be, so that shifting and saturating need no adder.
        return self.sums.binary.low

    def groups(self, units: int) -> int:
        return -(-len(self.op.bias) // units)


@dataclass(frozen=True, eq=False)
class Bank:
    """One memory: `bits` bits from bit `lsb` up, of each row of weights or of each bias."""

    lsb: int
    bits: int


@dataclass(frozen=True, eq=False)
class Layout:
    """Each row holds one weight for each unit, raised by `lift` to be natural. Rows are in the order of use."""

    jobs: Sequence[Job]
    units: int
    bank_bits: int
    ram_luts: int | None = None  # what a block RAM is worth, if the weights may take any

    @classmethod
    def of(
        cls,
        jobs: Sequence[Job],
        units: int,
        device: Device,
        ram_luts: int | None = prices.BLOCK_RAM_FOR_A_TABLE,
    ) -> "Layout":
        whole = cls(jobs, units, WORD_BITS, ram_luts)
        bits = bank_width(whole.rows, units * whole.weight_bits, whole.loadable, device, ram_luts)
        return cls(jobs, units, bits, ram_luts)

    def stored_depth(self, rows: int, bits: int, device: Device) -> int:
        return stored_depth(rows, bits, self.loadable, device, self.ram_luts)

    @cached_property
    def _weights(self) -> Span:
        return hull([Span(0, 1), *(job.weights for job in self.jobs)])

    @property
    def lift(self) -> int:
        return -plain_offset(self._weights)

    @property
    def weight_bits(self) -> int:
        return (self._weights.high + self.lift).bit_length()

    @property
    def input_bits(self) -> int:
        return max(1, *(job.input_bits for job in self.jobs))

    @property
    def sum_bits(self) -> int:
        """Partial sums may wrap in this width, since the whole sum fits it."""
        return max(job.sums.bits for job in self.jobs)

    @property
    def rows(self) -> int:
        return sum(job.groups(self.units) * job.matrix.shape[1] for job in self.jobs)

    @property
    def outputs(self) -> int:
        return sum(len(job.op.bias) for job in self.jobs)

    @property
    def loadable(self) -> bool:
        return any(job.op.loadable for job in self.jobs)

    @property
    def weight_banks(self) -> list[Bank]:
        return cut(self.units * self.weight_bits, self.bank_bits)

    @property
    def bias_banks(self) -> list[Bank]:
        return cut(self.sum_bits, WORD_BITS)

    def weight_words(self) -> list[list[int]]:
        """The contents of each of the weights' banks."""
        parts = []
        for job in self.jobs:
            spare = job.groups(self.units) * self.units - len(job.matrix)
            padded = np.concatenate([job.matrix, np.zeros_like(job.matrix[:1]).repeat(spare, axis=0)])
            parts.append(
                padded.reshape(-1, self.units, padded.shape[1]).swapaxes(1, 2).reshape(-1, self.units)
            )
        bits = self.weight_bits
        rows: Codes = np.concatenate(parts).astype(integer_type(1 << bits + WORD_BITS)) + self.lift
        contents = []
        for bank in self.weight_banks:
            words = np.zeros_like(rows[:, 0])
            for unit in range(bank.lsb // bits, (bank.lsb + bank.bits - 1) // bits + 1):
                place = unit * bits - bank.lsb
                words |= rows[:, unit] << place if place >= 0 else rows[:, unit] >> -place
            contents.append((words & (1 << bank.bits) - 1).tolist())
        return contents

    def bias_words(self) -> list[list[int]]:
        biases = [
            bias + job.input_offset * sum(row) - job.sum_offset
            for job in self.jobs
            for row, bias in zip(job.op.weights, job.op.bias, strict=True)
        ]
        return [[bias >> bank.lsb & (1 << bank.bits) - 1 for bias in biases] for bank in self.bias_banks]


def ram_worth(allowed: bool) -> int | None:
    return prices.BLOCK_RAM_FOR_A_TABLE if allowed else None


def stored_depth(rows: int, bits: int, writable: bool, device: Device, ram_luts: int | None) -> int:
    """Yosys builds a shallow ROM in logic even at hundreds of LUTs, so it may pay to pad one until it takes a block."""
    if writable or ram_luts is None:
        return max(rows, 2)
    depths = [max(rows, 2), *(depth for depth in block_depths(device) if depth > rows)]
    return min(depths, key=lambda depth: memory_price(depth, bits, writable, device, ram_luts))


@lru_cache(maxsize=4096)
def bank_width(rows: int, bits: int, writable: bool, device: Device, ram_luts: int | None) -> int:
    """The width to cut rows to that wastes the least memory. A narrow enough bank is left in logic."""

    def waste(width: int) -> tuple[int, int]:
        unwanted = price = 0
        for each, count in Counter(bank.bits for bank in cut(bits, width)).items():
            bank = stored_depth(rows, each, writable, device, ram_luts), each, writable, device
            unwanted += 0 if ram_luts else count * memory_cost(*bank).bram
            price += count * memory_price(*bank, ram_luts or 0)
        return unwanted, price

    return min(range(WORD_BITS, WORD_BITS // 2 if ram_luts else 0, -1), key=waste)


def repeated(words: list[int], depth: int) -> list[int]:
    return (words * -(-depth // len(words)))[:depth]


def cut(total: int, width: int) -> list[Bank]:
    return [Bank(lsb, min(width, total - lsb)) for lsb in range(0, total, width)]
