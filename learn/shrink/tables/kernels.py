"""The inner loops of training a table network, compiled by Numba.

Every signal reads a row of `cells`, which has a byte for each example, and is 1 where `byte & mask >= least`. An input's
byte is a feature's code. A node's holds its address, spelt by the six signals that it reads, below its own value. Work
on bytes vectorises several times wider than work on the 64-bit tables.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import njit

from netlathe.reference.arrays import Codes, Singles

Function = TypeVar("Function", bound=Callable[..., Any])
Single, Byte, Word = np.float32, np.uint8, np.uint64
VALUE = 0x80  # a node's own, in its byte
VALUE_TEST = Byte(VALUE), Byte(1)
_ROWS_A_BLOCK = 2048  # whose words stay in the first-level cache while they are packed
_FRACTION = 16  # bits; a sample has under 2**15 examples
_ROWS_A_NIBBLE = 14
_NIBBLE_ONES = 0x1111111111111111


def _compiled(function: Function) -> Function:
    result: Any = njit(cache=True, fastmath=True, error_model="numpy")(function)
    return result  # type: ignore[no-any-return]


@_compiled
def _passes(byte: Any, test: Any) -> Any:
    mask, least = test
    return Byte(Byte(byte & mask) >= least)


@_compiled
def _test(tests: Codes, signal: int) -> Any:
    return tests[signal, 0], tests[signal, 1]


@_compiled
def _log(x: Any) -> Any:
    """By the series of artanh, since the library's logarithm is not vectorised. Within 1% for x in e^-7..e^7."""
    root = np.sqrt(np.sqrt(x))
    u = (root - Single(1)) / (root + Single(1))
    v = u * u
    return u * (Single(8) + v * (Single(8 / 3) + v * (Single(8 / 5) + v * (Single(8 / 7) + v * Single(1.4)))))


@_compiled
def _filled(byte: Any, bit: int) -> Any:
    """One of its bits, eight times. Numba keeps a ufunc on bytes, where it would widen an operator."""
    return Byte(np.right_shift(np.int8(np.left_shift(byte, Byte(7 - bit))), np.int8(7)))


@_compiled
def _select(a: Any, b: Any, mask: Any) -> Any:
    return np.bitwise_xor(a, np.bitwise_and(np.bitwise_xor(a, b), mask))


@_compiled
def look_up(cell: Codes, table: Any) -> None:
    """Set each example's value from its address, whose upper half picks a byte of the table."""
    a, b, c, d, e, f, g, h = np.array([table]).view(Byte)
    for r in range(len(cell)):
        own = cell[r]
        eights, sixteens = _filled(own, 3), _filled(own, 4)
        low = _select(_select(a, b, eights), _select(c, d, eights), sixteens)
        high = _select(_select(e, f, eights), _select(g, h, eights), sixteens)
        bit = (_filled(own, 2) ^ 0x0F) & (_filled(own, 1) ^ 0x33) & (_filled(own, 0) ^ 0x55)
        cell[r] = own & 63 | (Byte(VALUE) if Byte(_select(low, high, _filled(own, 5)) & bit) else Byte(0))


@_compiled
def address(cells: Codes, row_of: Codes, tests: Codes, wires: Codes, out: Codes) -> None:
    a, b, c = cells[row_of[wires[0]]], cells[row_of[wires[1]]], cells[row_of[wires[2]]]
    d, e, f = cells[row_of[wires[3]]], cells[row_of[wires[4]]], cells[row_of[wires[5]]]
    ta, tb, tc = _test(tests, wires[0]), _test(tests, wires[1]), _test(tests, wires[2])
    td, te, tf = _test(tests, wires[3]), _test(tests, wires[4]), _test(tests, wires[5])
    for r in range(len(out)):
        low = _passes(a[r], ta) | _passes(b[r], tb) << 1 | _passes(c[r], tc) << 2
        out[r] = low | _passes(d[r], td) << 3 | _passes(e[r], te) << 4 | _passes(f[r], tf) << 5


@_compiled
def forward(
    cells: Codes,
    row_of: Codes,
    tests: Codes,
    tables: Codes,
    wires: Codes,
    owners: Codes,
    order: Codes,
    votes: Codes,
) -> None:
    for node in order:
        cell = cells[row_of[node]]
        address(cells, row_of, tests, wires[node], cell)
        look_up(cell, tables[node])
        if owners[node] >= 0:
            count = votes[owners[node]]
            for r in range(len(cell)):
                count[r] += cell[r] >> 7


@_compiled
def pack(cells: Codes, row_of: Codes, tests: Codes, bits: Codes) -> None:
    """Every signal of each example, 64 to a word: [example, word]."""
    eights = np.zeros((8, _ROWS_A_BLOCK), Byte)
    for start in range(0, len(bits), _ROWS_A_BLOCK):
        count = min(_ROWS_A_BLOCK, len(bits) - start)
        for w in range(bits.shape[1]):
            eights.fill(0)
            for signal in range(64 * w, min(64 * w + 64, len(tests))):
                cell, test = cells[row_of[signal], start:], _test(tests, signal)
                eight, bit = eights[signal >> 3 & 7], Byte(1 << (signal & 7))
                for r in range(count):
                    eight[r] |= bit if _passes(cell[r], test) else Byte(0)
            for r in range(count):
                word = Word(0)
                for k in range(8):
                    word |= Word(eights[k, r]) << Word(8 * k)
                bits[start + r, w] = word


@_compiled
def repack(bits: Codes, signal: int, cell: Codes) -> None:
    """Store one node's values."""
    w, place = signal >> 6, Word(signal & 63)
    for r in range(len(cell)):
        bits[r, w] = bits[r, w] & ~(Word(1) << place) | Word(cell[r] >> 7) << place


@_compiled
def spread(cells: Codes, row_of: Codes, tables: Codes, wires: Codes, cone: Codes, changed: Codes) -> None:
    """Given new bytes for a cone's first node, find those of the others: `changed` [node, example]."""
    for k in range(1, len(cone)):
        old, new = cells[row_of[cone[k]]], changed[k]
        for r in range(len(new)):
            new[r] = old[r]
        for earlier in range(k):
            for place in range(6):
                if wires[cone[k], place] == cone[earlier]:
                    rewire(new, place, changed[earlier], VALUE_TEST)
        look_up(new, tables[cone[k]])


@_compiled
def revote(
    cells: Codes,
    row_of: Codes,
    owners: Codes,
    cone: Codes,
    changed: Codes,
    step: float,
    powers: Singles,
    targets: Singles,
    sums: Singles,
    keep: bool,
) -> None:
    """What the cone's changes add to the sum of exp(logit), and to the targets' mean logit: `sums` [2, example].

    The voters of one class stand together in the cone. With `keep`, `powers` take the change.
    """
    total, mean, spare = sums[0], sums[1], np.empty_like(sums[0])
    rise, fall, logit = Single(np.expm1(step)), Single(np.expm1(-step)), Single(step)
    sums.fill(0)
    for k in range(len(cone)):
        owner = owners[cone[k]]
        if owner < 0:
            continue
        power = powers[owner]
        if not keep:
            if k == 0 or owners[cone[k - 1]] != owner:
                for r in range(len(spare)):
                    spare[r] = power[r]
            power = spare
        old, new, target = cells[row_of[cone[k]]], changed[k], targets[owner]
        for r in range(len(old)):
            votes = Single(np.int8((new[r] >> 7) - (old[r] >> 7)))
            change = power[r] * votes * (rise if votes > 0 else -fall)
            power[r] += change
            total[r] += change
            mean[r] += logit * votes * target[r]


@_compiled
def gains_of_one(cell: Codes, sums: Singles, totals: Singles, weights: Singles, out: Singles) -> None:
    """The fall in cross-entropy if a node gives 1 and not 0, from the `sums` of flipping it everywhere."""
    total, mean = sums[0], sums[1]
    for r in range(len(cell)):
        gain = weights[r] * (mean[r] - _log(max(Single(1) + total[r] / totals[r], Single(1e-4))))
        out[r] = -gain if cell[r] & VALUE else gain


@_compiled
def cell_sums(cell: Codes, gains: Singles) -> Singles:
    """Four sets of sums, so that an addition need not wait for the one before."""
    sums = np.zeros(256, Single)
    for r in range(len(cell)):
        sums[(r & 3) << 6 | cell[r] & 63] += gains[r]
    for c in range(64):
        sums[c] += sums[c + 64] + sums[c + 128] + sums[c + 192]
    return sums[:64]


@_compiled
def best_table(sums: Singles, old: Any) -> tuple[int, float]:
    """1 wherever a cell's gains sum above zero, and that table's gain. A cell with no examples stays as it was."""
    table, gain = Word(0), 0.0
    for c in range(64):
        if sums[c] > 0 or (sums[c] == 0 and old >> Word(c) & Word(1)):
            table |= Word(1) << Word(c)
            gain += sums[c]
    return table, gain  # type: ignore[return-value]


@_compiled
def sample(gains: Singles, count: int, phase: float) -> tuple[Codes, float]:
    """Examples drawn systematically in proportion to their gains, and the gain that each stands for."""
    total = Single(1e-20)  # with no gains at all, the rate must still fit a single
    for r in range(len(gains)):
        total += abs(gains[r])
    # In fixed point, since each step waits for the one before.
    steps, rate = np.empty(len(gains), np.int32), Single((count << _FRACTION) / total)
    for r in range(len(gains)):
        steps[r] = np.int32(abs(gains[r]) * rate + Single(0.5))
    drawn, filled, reached = np.zeros(count + 1, np.uint32), 0, int(phase * (1 << _FRACTION))
    for r in range(len(gains)):
        drawn[Word(filled)] = r
        reached += steps[r]
        filled = min(max(reached >> _FRACTION, 0), count)  # in bounds even if a gain is not finite
    # An example that was drawn several times has left a gap after it.
    for i in range(1, filled):
        drawn[i] = max(drawn[i], drawn[i - 1])
    return drawn[:filled], float(total / count)


@_compiled
def _by_cell_and_sign(cell: Codes, gains: Singles, drawn: Codes) -> tuple[Codes, Codes]:
    """A counting sort: the examples in order, and where each of the 128 groups starts."""
    starts, keys, ordered = (
        np.zeros(130, np.int64),
        np.zeros(len(drawn), np.uint8),
        np.zeros(len(drawn), np.uint32),
    )
    for i in range(len(drawn)):
        keys[i] = 2 * (cell[drawn[i]] & 63) + (gains[drawn[i]] > 0)
        starts[keys[i] + 2] += 1
    for key in range(129):
        starts[key + 1] += starts[key]
    for i in range(len(drawn)):
        ordered[starts[keys[i] + 1]] = drawn[i]
        starts[keys[i] + 1] += 1
    return ordered, starts


@_compiled
def _full_add(x: Any, y: Any, z: Any) -> Any:
    return x ^ y ^ z, x & y | z & (x ^ y)


@_compiled
def _add_seven(words: Codes, rows: Codes, nibbles: Codes) -> None:
    """Carry-save adders take the examples whose words start at `rows` into 4-bit counters, four words for each."""
    mask, (r0, r1, r2, r3, r4, r5, r6) = Word(_NIBBLE_ONES), rows
    for w in range(Word(len(nibbles) // 4)):
        a, carry_a = _full_add(words[r0 + w], words[r1 + w], words[r2 + w])
        b, carry_b = _full_add(words[r3 + w], words[r4 + w], words[r5 + w])
        ones, carry = _full_add(a, b, words[r6 + w])
        twos, fours = _full_add(carry_a, carry_b, carry)
        for k in range(Word(4)):
            low = (ones >> k & mask) | (twos >> k & mask) << Word(1)
            nibbles[Word(4) * w + k] += low | (fours >> k & mask) << Word(2)


@_compiled
def tally(bits: Codes, cell: Codes, gains: Singles, drawn: Codes, counts: Codes, totals: Codes) -> None:
    """The signs of the drawn gains, summed by cell: in all, and where each signal is 1 [cell, `tally_places`].

    This is a positional population count. The last row of `bits` is zeros, which fill up a group of examples.
    """
    ordered, starts = _by_cell_and_sign(cell, gains, drawn)
    words, size, rows = bits.reshape(-1), bits.shape[1], np.empty(7, Word)
    nibbles = np.zeros(4 * size, Word)
    pairs = nibbles.view(Byte)
    counts.fill(0)
    totals.fill(0)
    for key in range(2 * len(totals)):
        low, high = counts[key >> 1], counts[key >> 1, len(pairs) :]
        sign, end = np.int16(2 * (key & 1) - 1), starts[key + 1]
        totals[key >> 1] += sign * (end - starts[key])
        for first in range(starts[key], end, _ROWS_A_NIBBLE):
            for seven in range(first, min(first + _ROWS_A_NIBBLE, end), 7):
                for i in range(7):
                    rows[i] = size * (ordered[seven + i] if seven + i < end else len(bits) - 1)
                _add_seven(words, rows, nibbles)
            for b in range(len(pairs)):
                low[b] += sign * np.int16(pairs[b] & 15)
                high[b] += sign * np.int16(pairs[b] >> 4)
                pairs[b] = 0


def words_for(signals: int) -> int:
    """Whole vectors of them, since the words after the last vector are taken one by one."""
    return 4 * -(-signals // 256)


def tally_places(signals: int) -> Codes:
    """Where `tally` keeps each signal."""
    number, half = np.arange(signals), 32 * words_for(signals)
    return np.asarray((number >> 2 & 1) * half + (number >> 6) * 32 + (number & 3) * 8 + (number >> 3 & 7))


@_compiled
def best_wire(
    counts: Codes, totals: Codes, places: Codes, costs: Singles, refunds: Singles, unit: float
) -> tuple[int, int]:
    """Which wire to move, and to which signal, for the most gain from the best table, less the signal's cost."""
    gains, best, choice = np.zeros(counts.shape[1], np.int16), -1e30, (0, 0)
    for wire in range(len(refunds)):
        if refunds[wire] < 0:
            continue
        gains.fill(0)
        for c in range(len(totals)):
            if not c >> wire & 1:
                a, b, total = counts[c], counts[c | 1 << wire], np.int16(totals[c] + totals[c | 1 << wire])
                for s in range(len(gains)):
                    where_one = np.int16(a[s] + b[s])
                    gains[s] += max(where_one, np.int16(0)) + max(np.int16(total - where_one), np.int16(0))
        for signal in range(len(costs)):
            worth = gains[places[signal]] * unit - costs[signal] + refunds[wire]
            if worth > best:
                best, choice = worth, (wire, signal)
    return choice


@_compiled
def rewire(cell: Codes, wire: int, source: Codes, test: Any) -> None:
    bit = np.left_shift(Byte(1), Byte(wire))
    for r in range(len(cell)):
        cell[r] = cell[r] & ~bit | (bit if _passes(source[r], test) else Byte(0))


@_compiled
def levels(wires: Codes, first_node: int, depth: int) -> Codes:
    """For each signal, the most nodes on a path from an input to it, itself included."""
    found = np.zeros(len(wires), np.int64)
    for _ in range(depth):
        for node in range(first_node, len(wires)):
            for signal in wires[node]:
                found[node] = max(found[node], found[signal] + 1)
    return found


@_compiled
def distances(wires: Codes, start: int, first_node: int, depth: int) -> Codes:
    """For each signal, the most wires on a path to it from `start`, or -1 where there is none."""
    found = np.full(len(wires), -1)
    found[start] = 0
    for step in range(depth - 1):
        for node in range(first_node, len(wires)):
            for signal in wires[node]:
                if found[signal] >= step:
                    found[node] = max(found[node], found[signal] + 1)
    return found
