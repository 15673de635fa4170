"""Building the two-term sums that several outputs of a constant matrix share. `pairs.py` finds them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netlathe.gen.digits import signed_digits
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.nodes import Wire
from netlathe.gen.netlist.pairs import WORD_BITS, Adder, PairFinder, compiled_find_pairs, find_pairs
from netlathe.gen.netlist.sums import Term, difference

Rows = list[tuple[list[Term], int]]
_ROUNDS = (200.0, 100.0, 50.0, 25.0, 12.0, 0.0)  # in LUTs saved. They change only the time taken.
_SUM_BITS = 20  # more than shared sums add to their inputs' and weights' widths


@dataclass(frozen=True)
class Block:
    """Some inputs of a matrix, among which sharing is sought."""

    wires: Sequence[Wire]
    weights: Sequence[Sequence[int]]  # [output][input]

    @cached_property
    def stride(self) -> int:
        return 2 * max(abs(w).bit_length() + 1 for row in self.weights for w in row)


def _pairs(block: Block, compiled: PairFinder | None) -> tuple[list[Adder], list[list[int]]]:
    stride = block.stride
    digits = [
        (index, output * stride + shift, int(negative))
        for output, row in enumerate(block.weights)
        for index, weight in enumerate(row)
        for shift, negative in signed_digits(weight)
    ]
    sizes, outputs = [(wire.bits, wire.high) for wire in block.wires], len(block.weights)
    if compiled and digits and max(max(sizes)[0] + stride // 2 + _SUM_BITS, stride) <= WORD_BITS:
        return compiled(np.array(digits), np.array(sizes), outputs, stride, WORD_BITS // stride, _ROUNDS)
    return find_pairs(digits, sizes, outputs, stride, outputs, _ROUNDS)


def share_subexpressions(netlist: Netlist, blocks: Sequence[Block], compiled: bool) -> list[Rows]:
    """For each block and each row of its weights, the terms and the constant that add up to `row @ wires`.

    A search that is `compiled` finds the same. It is several times faster once Numba has loaded, and runs in threads.
    """
    search = partial(_pairs, compiled=compiled_find_pairs() if compiled else None)
    with ThreadPoolExecutor() as pool:
        found = (pool.map if compiled else map)(search, blocks)
        return [_built(netlist, block, *pairs) for block, pairs in zip(blocks, found, strict=True)]


def _built(netlist: Netlist, block: Block, adders: Sequence[Adder], keys: Sequence[list[int]]) -> Rows:
    wires, offsets, stride = list(block.wires), [0] * len(block.wires), block.stride
    for (first, second, shift, opposite), high, offset in adders:
        a, b = wires[first], wires[second]
        wire = difference(netlist, (a, 0), (b, shift))[0][0] if opposite else netlist.add(a, b, shift)
        wires.append(wire.below(high.bit_length()))
        offsets.append(offset)

    def output(own: list[int]) -> tuple[list[Term], int]:
        found = [(*divmod(key >> 1, stride), bool(key & 1)) for key in sorted(own)]
        return (
            [Term(wires[n], shift, negative) for n, shift, negative in found],
            sum((offsets[n] if negative else -offsets[n]) << shift for n, shift, negative in found),
        )

    return list(map(output, keys))
