"""The narrowest widths that serve a whole dense network.

An array's memory and multipliers are as wide as its widest weight and activation, so a narrower one saves nothing
and all may as well use the full width.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from netlathe.gen.options import Options

_IN_ONE_DSP = 16  # on every family
_WIDEST = 32
# Bits of weight and of activation. Beside a flag or a count, a finely coded input is left with tiny weights, so
# fewer bits of activation can do better. The widest come last, since their sums pass a float's 53 bits and are slow.
_STARTS = ((_IN_ONE_DSP, _IN_ONE_DSP), (_IN_ONE_DSP, 8), (30, _IN_ONE_DSP), (24, 22), (_WIDEST, _WIDEST))
_LONGEST_STEP, _NO_BIT_TO_SPARE = 4, -0.6  # bits; with less to spare, the next trial would miss by a third
_WEIGHTS_SHARE = 0.75  # of the limit; the rest is left to the activations
_RELOADABLE_SHARE = 0.6  # the rest is left for later weights, which the widths were not chosen for


class Widths(NamedTuple):
    weight_bits: int
    activation_bits: int
    limit: float  # the error that they keep within


def _fewest(error: Callable[[int], float], most: int, limit: float) -> int:
    """Each trial is dear, so this is bisection steered by the rule that a bit halves its own part of the error."""
    floor, failing, passing = error(most), 1, most
    room, bits = math.sqrt(max(limit**2 - floor**2, 0)), most * 5 // 8
    while passing - failing > 1:
        found = error(bits := min(max(bits, failing + 1), passing - 1))
        failing, passing = (failing, bits) if found <= limit else (bits, passing)
        if not (room and floor < found < math.inf):
            bits = (failing + passing) // 2
            continue
        more = math.log2(math.sqrt(found**2 - floor**2) / room)
        if found <= limit and more > _NO_BIT_TO_SPARE:
            break
        bits += min(max(math.ceil(more), -_LONGEST_STEP), _LONGEST_STEP)
    return passing


def narrowest(error: Callable[[int, int], float], options: Options, slack: float) -> Widths | None:
    """The fewest bits of weight, then of activation, whose error is within the tolerance, if any is.

    Beside a width that the user fixed, the error may grow by the factor `slack`.
    """
    limit = options.tolerance * (_RELOADABLE_SHARE if options.reloadable else 1)
    for start in _STARTS:
        weights, activations = options.weight_bits or start[0], options.activation_bits or start[1]
        if options.fixes_a_width:
            limit = max(limit, slack * error(weights, activations))
        if (floor := error(weights, activations)) <= limit:
            break
    else:
        return Widths(weights, activations, floor) if floor <= options.tolerance else None
    if not options.weight_bits:
        share = max(limit if options.activation_bits else limit * _WEIGHTS_SHARE, floor)
        weights = _fewest(lambda bits: error(bits, activations), weights, share)
    if not options.activation_bits:
        activations = _fewest(lambda bits: error(weights, bits), activations, limit)
    return Widths(weights, activations, limit)
