"""Finding the two-term sums that several outputs of a constant matrix share.

The search is greedy in the LUTs that a shared adder saves. An output's adders cost about one LUT for every bit of
its terms, so a shared adder pays where its result is narrower than its operands together.
"""

import heapq
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from netlathe.gen.digits import signed_digits
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.nodes import Wire
from netlathe.gen.netlist.sums import Term, difference
from netlathe.reference.arrays import Codes

# Even with its carry inputs fed, an adder in a tree wastes a little.
_WASTE_PER_TERM = 0.35
_ROUNDS, _DIGITS_FOR_ROUNDS = (40.0, 20.0, 10.0, 0.0), 3000  # in LUTs saved. They change only the time taken.


# (first, second, shift, opposite): `first + (second << shift)` of two variables, or the difference.
_Pair = tuple[int, int, int, bool]


class _Variable(NamedTuple):
    """An input or a shared adder, whose wire carries `factors @ inputs + offset`."""

    wire: Wire
    factors: dict[int, int]
    offset: int


def _ranked(saving: float, count: int, pair: _Pair) -> int:
    """One integer that sorts as `(-saving, count, pair)` would. A heap of millions of tuples is far slower."""
    first, second, shift, opposite = pair
    return -int(saving * 2**52) << 97 | count << 73 | first << 45 | second << 17 | shift << 1 | opposite


def _unranked(rank: int) -> tuple[int, _Pair]:
    pair = rank >> 45 & 0xFFFFFFF, rank >> 17 & 0xFFFFFFF, rank >> 1 & 0xFFFF, bool(rank & 1)
    return rank >> 73 & 0xFFFFFF, pair


def _set_bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class _Search:
    def __init__(self, netlist: Netlist, wires: Sequence[Wire], weights: Sequence[Sequence[int]]) -> None:
        self.netlist = netlist
        self.variables = [_Variable(wire, {index: 1}, 0) for index, wire in enumerate(wires)]
        self.highs = [wire.high for wire in wires]
        self.stride = 2 * max(abs(w).bit_length() + 1 for row in weights for w in row)
        # The digits are held twice: by variable, as masks of their positive and negative places
        # (output * stride + shift), and by output, as keys (variable * stride + shift) * 2 + negative.
        self.places = [[0, 0] for _ in wires]
        self.keys: list[set[int]] = [set() for _ in weights]
        self.sizes = [(wire.bits, wire.high) for wire in wires]  # of the variables
        self.bits = array("q", [wire.bits for wire in wires])
        self.queue: list[int] = []
        self.least = 0.0  # the saving below which pairs wait for a later round
        self._key_arrays: dict[int, Codes] = {}
        for index in range(len(wires)):
            for output, row in enumerate(weights):
                for shift, negative in signed_digits(row[index]):
                    self._toggle(index, output * self.stride + shift, negative)

    def _toggle(self, variable: int, place: int, negative: bool) -> None:
        self.places[variable][negative] ^= 1 << place
        output, shift = divmod(place, self.stride)
        self.keys[output] ^= {(variable * self.stride + shift) * 2 + negative}
        self._key_arrays.pop(output, None)

    def _offer_pairs_with(self, variable: int) -> None:
        """Queue its pairs with itself and older variables. Counts only ever fall, so they are checked when taken."""
        if sum(mask.bit_count() for mask in self.places[variable]) < 2:
            return
        found, stride = [], self.stride
        for negative, mask in enumerate(self.places[variable]):
            for place in _set_bits(mask):
                output, shift = divmod(place, stride)
                if output not in self._key_arrays:
                    self._key_arrays[output] = np.fromiter(
                        self.keys[output], np.int64, len(self.keys[output])
                    )
                found.append((self._key_arrays[output] ^ negative) + (stride - 2 * shift))
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        repeated = (counts > 1) & (keys < 2 * stride * (variable + 1))
        keys, counts = keys[repeated], counts[repeated]
        others, distances = np.divmod(keys >> 1, stride)
        distances -= stride // 2
        # A sum is no narrower than the span of its operands, which bounds the saving.
        own, theirs = self.bits[variable], np.frombuffer(self.bits, np.int64)[others]
        overlaps = np.minimum(own, theirs + distances) - np.maximum(distances, 0)
        worthy = counts * (overlaps + _WASTE_PER_TERM) - 1 > self.least
        for key, other, distance, count in zip(
            *(x[worthy].tolist() for x in (keys, others, distances, counts)), strict=True
        ):
            if distance > 0:
                self._offer((variable, other, distance, bool(key & 1)), count)
            elif other != variable:
                self._offer((other, variable, -distance, bool(key & 1)), count)

    def _saving(self, pair: _Pair, count: int) -> float:
        first, second, shift, opposite = pair
        (a_bits, a_high), (b_bits, b_high) = self.sizes[first], self.sizes[second]
        if opposite:
            width = max(a_bits, b_bits + shift)
            cost, bits = width - shift, width + 1
        else:
            cost, bits = min(a_bits - shift, b_bits), (a_high + (b_high << shift)).bit_length()
        return count * (a_bits + b_bits - bits + _WASTE_PER_TERM) - max(cost, 1)

    def _offer(self, pair: _Pair, count: int) -> None:
        if count > 1 and (saving := self._saving(pair, count)) > self.least:
            heapq.heappush(self.queue, _ranked(saving, count, pair))

    def _occurrences(self, pair: _Pair) -> list[int]:
        """The places of the first operand, positive and negative, at which the pair stands."""
        first, second, shift, opposite = pair
        a, b = self.places[first], self.places[second]
        masks = [a[0] & b[opposite] >> shift, a[1] & b[not opposite] >> shift]
        if first == second:
            # In x + 4x + 16x, the middle digit can serve only one pair.
            taken = (masks[0] | masks[1]) << shift
            masks = [mask & ~taken for mask in masks]
        return masks

    def _adder(self, pair: _Pair) -> _Variable:
        first, second, shift, opposite = pair
        a, b = self.variables[first], self.variables[second]
        if opposite:
            (wire, _), pad = difference(self.netlist, (a.wire, 0), (b.wire, shift))
        else:
            wire, pad = self.netlist.add(a.wire, b.wire, shift), 0
        scale = (-1 if opposite else 1) << shift
        factors = {i: a.factors.get(i, 0) + scale * b.factors.get(i, 0) for i in a.factors | b.factors}
        offset = a.offset + scale * b.offset + pad
        # Operands that share inputs cannot both be at their extremes.
        high = offset + sum(max(factor, 0) * self.highs[i] for i, factor in factors.items())
        return _Variable(wire.below(high.bit_length()), factors, offset)

    def run(self) -> None:
        """Most pairs are spoilt before their turn comes. Counting afresh, in rounds, spares queueing them."""
        digits = sum(map(len, self.keys))
        for self.least in _ROUNDS if digits > _DIGITS_FOR_ROUNDS else (0.0,):
            for variable in range(len(self.variables)):
                self._offer_pairs_with(variable)
            self._share_the_queued()

    def _share_the_queued(self) -> None:
        while self.queue:
            expected, pair = _unranked(heapq.heappop(self.queue))
            masks = self._occurrences(pair)
            if (count := masks[0].bit_count() + masks[1].bit_count()) < expected:
                self._offer(pair, count)
                continue
            (first, second, shift, opposite), shared = pair, len(self.variables)
            self.variables.append(adder := self._adder(pair))
            self.sizes.append((adder.wire.bits, adder.wire.high))
            self.bits.append(adder.wire.bits)
            self.places.append([0, 0])
            for negative in (False, True):
                for place in _set_bits(masks[negative]):
                    self._toggle(first, place, negative)
                    self._toggle(second, place + shift, negative != opposite)
                    self._toggle(shared, place, negative)
            self._offer_pairs_with(shared)

    def output(self, index: int) -> tuple[list[Term], int]:
        terms, offset = [], 0
        for key in sorted(self.keys[index]):
            number, shift = divmod(key >> 1, self.stride)
            variable, negative = self.variables[number], bool(key & 1)
            terms.append(Term(variable.wire, shift, negative))
            offset += (variable.offset if negative else -variable.offset) << shift
        return terms, offset


def share_subexpressions(
    netlist: Netlist, wires: Sequence[Wire], weights: Sequence[Sequence[int]]
) -> list[tuple[list[Term], int]]:
    """For each row of weights, the terms and the constant that add up to `row @ wires`."""
    search = _Search(netlist, wires, weights)
    search.run()
    return [search.output(index) for index in range(len(weights))]
