"""Building the two-term sums that several outputs of a constant matrix share. `pairs.py` finds them."""

from collections.abc import Sequence

import numpy as np

from netlathe.gen.digits import signed_digits
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.nodes import Wire
from netlathe.gen.netlist.pairs import WORD_BITS, compiled_find_pairs, find_pairs
from netlathe.gen.netlist.sums import Term, difference

_ROUNDS, _DIGITS_FOR_ROUNDS = (40.0, 20.0, 10.0, 0.0), 3000  # in LUTs saved. They change only the time taken.
_SUM_BITS = 20  # more than shared sums add to their inputs' and weights' widths


def share_subexpressions(
    netlist: Netlist, wires: Sequence[Wire], weights: Sequence[Sequence[int]], compiled: bool
) -> list[tuple[list[Term], int]]:
    """For each row of weights, the terms and the constant that add up to `row @ wires`.

    A search that is `compiled` finds the same, and is several times faster once Numba has loaded.
    """
    stride = 2 * max(abs(w).bit_length() + 1 for row in weights for w in row)
    digits = [
        (index, output * stride + shift, int(negative))
        for output, row in enumerate(weights)
        for index, weight in enumerate(row)
        for shift, negative in signed_digits(weight)
    ]
    sizes, outputs = [(wire.bits, wire.high) for wire in wires], len(weights)
    if compiled and digits and max(max(sizes)[0] + stride // 2 + _SUM_BITS, stride) <= WORD_BITS:
        arrays = np.array(digits), np.array(sizes)
        adders, keys = compiled_find_pairs()(*arrays, outputs, stride, WORD_BITS // stride, _ROUNDS)
    else:
        rounds = _ROUNDS if len(digits) > _DIGITS_FOR_ROUNDS else (0.0,)
        adders, keys = find_pairs(digits, sizes, outputs, stride, outputs, rounds)

    wires, offsets = list(wires), [0] * len(wires)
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
