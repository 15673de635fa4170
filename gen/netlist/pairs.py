"""The greedy search for pairs of signed digits that several outputs of a constant matrix share.

An output's adders cost about one LUT for every bit of its terms, so a shared adder pays where its result is narrower
than its operands together. This is in the Python that Numba compiles, and a small matrix runs it as it stands.
"""

import heapq
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

# Even with its carry inputs fed, an adder in a tree wastes a little.
_WASTE_PER_TERM = 0.35
WORD_BITS = 62  # that compiled code can shift and add without overflow

# (first, second, shift, opposite): `first + (second << shift)` of two variables, or the difference.
Pair = tuple[int, int, int, int]
Adder = tuple[Pair, int, int]  # with the greatest value of its wire, and the offset that this carries
PairFinder = Callable[..., tuple[list[Adder], list[list[int]]]]


class _Search(NamedTuple):
    """A variable is an input or a shared adder, whose wire carries `factors @ inputs + offset`.

    The digits are held twice: by output, as keys `(variable * stride + shift) * 2 + negative`, and by variable and
    sign, as masks of their places `output * stride + shift`. A mask is `words` integers of `word_places` bits each.
    """

    stride: int
    word_places: int
    words: int
    keys: list[list[int]]
    masks: list[int]
    bits: list[int]  # this and the next three are by variable
    highs: list[int]
    offsets: list[int]
    factors: list[list[int]]
    counts: list[int]  # of one variable's partners, by their keys; all zero between uses
    queue: list[
        tuple[float, int, int]
    ]  # the negated saving; the count and the pair, packed into two integers


def _ones(number: int) -> int:
    return number.bit_count()


def _length(number: int) -> int:
    return number.bit_length()


def _new_variable(search: _Search, bits: int, high: int, offset: int, factors: list[int]) -> None:
    search.bits.append(bits)
    search.highs.append(high)
    search.offsets.append(offset)
    search.factors.append(factors)
    search.masks.extend([0] * (2 * search.words))
    search.counts.extend([0] * (2 * search.stride))


def _toggle(search: _Search, variable: int, place: int, negative: int) -> None:
    word, bit = divmod(place, search.word_places)
    output, shift = divmod(place, search.stride)
    at, key = (
        (2 * variable + negative) * search.words + word,
        (variable * search.stride + shift) * 2 + negative,
    )
    search.masks[at] ^= 1 << bit
    if search.masks[at] >> bit & 1:
        search.keys[output].append(key)
    else:
        search.keys[output].remove(key)


def _digits(search: _Search, masks: list[int]) -> list[tuple[int, int]]:
    """The places in a positive mask and then a negative one, each with whether it is negative."""
    found = []
    for at, mask in enumerate(masks):
        negative, word = divmod(at, search.words)
        while mask:
            found.append((word * search.word_places + _length(mask & -mask) - 1, negative))
            mask &= mask - 1
    return found


def _occurrences(search: _Search, pair: Pair, found: list[int]) -> int:
    """How often the pair stands. `found` is given the masks of its first operand's places there."""
    (first, second, shift, opposite), masks, words, count = pair, search.masks, search.words, 0
    for word in range(words):
        a, b = 2 * first * words + word, 2 * second * words + word
        plus = masks[a] & masks[b + opposite * words] >> shift
        minus = masks[a + words] & masks[b + (1 - opposite) * words] >> shift
        # In x + 4x + 16x, the middle digit can serve only one pair.
        free = ~((plus | minus) << shift) if first == second else -1
        found[word], found[words + word] = plus & free, minus & free
        count += _ones((plus | minus) & free)
    return count


def _offer(search: _Search, pair: Pair, count: int, least: float) -> None:
    first, second, shift, opposite = pair
    a_bits, b_bits = search.bits[first], search.bits[second]
    if opposite:
        width = max(a_bits, b_bits + shift)
        cost, bits = width - shift, width + 1
    else:
        cost, bits = (
            min(a_bits - shift, b_bits),
            _length(search.highs[first] + (search.highs[second] << shift)),
        )
    saving = count * (a_bits + b_bits - bits + _WASTE_PER_TERM) - max(cost, 1)
    if count > 1 and saving > least:
        heapq.heappush(search.queue, (-saving, count << 32 | first, second << 17 | shift << 1 | opposite))


def _offer_pairs_with(search: _Search, variable: int, least: float) -> None:
    """Queue its pairs with itself and older variables. Counts only ever fall, so they are checked when taken."""
    stride, counts, masks = search.stride, search.counts, 2 * search.words
    digits = _digits(search, search.masks[variable * masks : (variable + 1) * masks])
    # A sum is no narrower than its wider operand, so an occurrence saves no more than this variable's bits.
    too_few = max(int(least / (search.bits[variable] + _WASTE_PER_TERM)), 1)
    if len(digits) <= too_few:
        return
    partners, end = [], 2 * stride * (variable + 1)
    for place, negative in digits:
        output, shift = divmod(place, stride)
        moved = stride - 2 * shift
        for key in search.keys[output]:
            if key < end:
                partner = (key ^ negative) + moved
                if not counts[partner]:
                    partners.append(partner)
                counts[partner] += 1
    for partner in partners:
        count, counts[partner] = counts[partner], 0
        if count > too_few:
            other, distance = divmod(partner >> 1, stride)
            distance -= stride // 2
            if distance > 0:
                _offer(search, (variable, other, distance, partner & 1), count, least)
            elif other != variable:
                _offer(search, (other, variable, -distance, partner & 1), count, least)


def _share(search: _Search, pair: Pair, places: list[int]) -> Adder:
    (first, second, shift, opposite), shared = pair, len(search.bits)
    scale, offsets = (-1 if opposite else 1) << shift, search.offsets
    pad = opposite << max(search.bits[first], search.bits[second] + shift)  # as in `sums.difference`
    high = offset = offsets[first] + scale * offsets[second] + pad
    factors, others = search.factors[first].copy(), search.factors[second]
    # Operands that share inputs cannot both be at their extremes.
    for index, other in enumerate(others):
        factors[index] += scale * other
        if factors[index] > 0:
            high += factors[index] * search.highs[index]
    _new_variable(search, _length(high), high, offset, factors)
    for place, negative in _digits(search, places):
        _toggle(search, first, place, negative)
        _toggle(search, second, place + shift, negative ^ opposite)
        _toggle(search, shared, place, negative)
    return pair, high, offset


def find_pairs(
    digits: Any, sizes: Any, outputs: int, stride: int, outputs_a_word: int, rounds: tuple[float, ...]
) -> tuple[list[Adder], list[list[int]]]:
    """The adders to share, and the keys of the digits that each output is left with.

    `digits` has rows of an input, a place and a sign, and `sizes` the bits and the greatest value of each input.
    Most pairs are spoilt before their turn comes, so each of the `rounds` queues only those that save over so many LUTs.
    """
    words, none = -(-outputs // outputs_a_word), [0][:0]  # Numba cannot tell the type of a bare empty list
    search = _Search(
        stride=stride,
        word_places=outputs_a_word * stride,
        words=words,
        keys=[none.copy() for _ in range(outputs)],
        masks=none.copy(),
        bits=none.copy(),
        highs=none.copy(),
        offsets=none.copy(),
        factors=[none][:0],
        counts=none.copy(),
        queue=[(0.0, 0, 0)][:0],
    )
    for index, (bits, high) in enumerate(sizes):
        _new_variable(search, bits, high, 0, [int(other == index) for other in range(len(sizes))])
    for index, place, negative in digits:
        _toggle(search, index, place, negative)
    adders, places = [], [0] * (2 * words)
    for least in rounds:
        for variable in range(len(search.bits)):
            _offer_pairs_with(search, variable, least)
        while search.queue:
            _, left, right = heapq.heappop(search.queue)
            pair = left & 0xFFFFFFFF, right >> 17, right >> 1 & 0xFFFF, right & 1
            count = _occurrences(search, pair, places)
            if count < left >> 32:
                _offer(search, pair, count, least)
            else:
                adders.append(_share(search, pair, places))
                _offer_pairs_with(search, len(search.bits) - 1, least)
    return adders, search.keys


@cache
def compiled_find_pairs() -> PairFinder:
    """For arrays, and numbers within `WORD_BITS`."""
    import numba  # slow to import
    from numba.cpython.unsafe import numbers
    from numba.extending import intrinsic, overload, register_jitable

    leading_zeros: Any = numbers.leading_zeros
    ones: Any = intrinsic(
        lambda _, n: (n(n), lambda context, builder, signature, given: builder.ctpop(*given))
    )
    overload(_ones)(lambda number: lambda number: ones(number))
    overload(_length)(lambda number: lambda number: 64 - leading_zeros(number))
    for step in (_new_variable, _toggle, _digits, _occurrences, _offer, _offer_pairs_with, _share):
        register_jitable(step)
    return numba.njit(cache=True, nogil=True)(find_pairs)
