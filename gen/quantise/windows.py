"""Choosing a number's step and range: rounding error against saturation error against bits."""

from typing import NamedTuple

import numpy as np

from netlathe.gen.quantise.spreads import MAX_BITS, Spreads
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.ports import Span

# Ties go to the middle.
_POSITIONS = np.array([8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15, 0, 16]) / 16
_BITS_SAVED = np.arange(-1, 6)  # against the width that holds every calibration row
_FORBIDDEN = 1e6  # far above any distortion, which is a squared share of a range
NOTHING = np.inf, -np.inf  # the ends of an empty range


class Window(NamedTuple):
    """The codes in `limits`, standing for `origin + code * step`."""

    choice: int  # which of the steps offered
    step: float
    limits: Span


class _Offers(NamedTuple):
    """What some lanes may choose from. Arrays are [lane, ...]."""

    steps: Floats
    origins: Floats
    costs: Floats
    bit_costs: Floats
    held: Floats  # the ends of the values that may not saturate


class _Pairs(NamedTuple):
    """Pairs of a step and a width, in order of their lanes."""

    lane: Codes
    choice: Codes  # of step
    size: Floats  # the number of codes
    cost: Floats  # without saturation


def best_windows(
    spreads: Spreads,
    steps: Floats,
    origins: Floats | float,
    costs: Floats,
    bit_costs: Floats,
    *,
    max_bits: int = MAX_BITS,
    from_origin: bool = False,
    alignment: float = 0.0,
    holding: Floats | tuple[float, float] = NOTHING,
) -> list[Window]:
    """Each lane's cheapest window with one of its `steps` [lane, step], which have origins and `costs` of rounding.

    `bit_costs` are [lane, width]. A window starts at the origin if `from_origin`, else on a multiple of `alignment`
    times its own size. It saturates nothing within `holding` [lane, end], whatever that costs.
    """
    (low, high), (least, most) = spreads.ends, np.transpose(holding)
    held = np.column_stack([np.maximum(least, low), np.minimum(most, high)])
    offers, windows = _Offers(steps, np.broadcast_to(origins, steps.shape), costs, bit_costs, held), []
    for lanes in cache_blocks(len(steps), steps.shape[1] * len(_BITS_SAVED)):
        own, offered = spreads.take(lanes), _Offers(*(array[lanes] for array in offers))
        windows += _placed(own, offered, _worthy(own, offered, max_bits, from_origin), from_origin, alignment)
    return windows


def _worthy(spreads: Spreads, offers: _Offers, max_bits: int, from_origin: bool) -> _Pairs:
    """Branch and bound: most pairs must lose to a window that saturates nothing."""
    steps, (low, high) = offers.steps, (end[:, None] for end in spreads.ends)
    holding_all = np.ceil(np.log2(np.maximum(high - (offers.origins if from_origin else low), 0) / steps + 1))
    whole_bits = np.minimum(holding_all, 2 * MAX_BITS).astype(np.intp)
    widths = np.clip(whole_bits[:, :, None] - _BITS_SAVED, 1, max_bits)  # [lane, step, width]
    costs = offers.costs[:, :, None] + offers.bit_costs[np.arange(len(steps))[:, None, None], widths]
    to_beat = costs[:, :, 0].min(axis=1, initial=np.inf, where=holding_all < max_bits)
    worthy = costs <= to_beat[:, None, None]
    worthy[:, :, 1:] &= widths[:, :, 1:] < widths[:, :, :-1]
    places = np.flatnonzero(worthy)
    lane, choice = np.divmod(places // len(_BITS_SAVED), steps.shape[1])
    pairs = _Pairs(lane, choice, np.exp2(widths.take(places)), costs.take(places))
    if from_origin:  # with one position each, they are quickly tried
        return pairs
    extents = pairs.size * steps[lane, choice]
    too_short = extents < np.diff(offers.held)[lane, 0] * (1 - 1e-9)
    kept = pairs.cost + (spreads.least_saturation(lane, extents) + _FORBIDDEN * too_short) <= to_beat[lane]
    return _Pairs(*(array[kept] for array in pairs))


def _placed(
    spreads: Spreads, offers: _Offers, pairs: _Pairs, from_origin: bool, alignment: float
) -> list[Window]:
    """Each lane's best pair, in its best position. Arrays here are [pair, position]."""
    lane, size = pairs.lane, pairs.size[:, None]
    origin, step = offers.origins[lane, pairs.choice, None], offers.steps[lane, pairs.choice, None]
    low, high, held_low, held_high = (end[lane, None] for end in (*spreads.ends, *offers.held.T))
    if from_origin:
        first = np.zeros_like(size)
    else:
        grain = np.maximum(size * alignment, 1)
        start = low + (high - low - (size - 1) * step) * _POSITIONS
        first = np.rint((start - origin) / step / grain) * grain
    saturation = spreads.saturation(lane, origin + first * step, origin + (first + size - 1) * step)
    under, over = origin + (first - 0.5) * step - held_low, held_high - origin - (first + size - 0.5) * step
    short = np.maximum(np.maximum(under, over) / np.where(high > low, high - low, 1), 0)
    total = pairs.cost[:, None] + saturation + _FORBIDDEN * ((short > 1e-12) + short)
    best = np.lexsort((total.min(axis=1), lane))[np.unique(lane, return_index=True)[1]]
    found = pairs.choice[best], step[best, 0], first[best, total[best].argmin(axis=1)], size[best, 0]
    return [
        Window(choice, own_step, Span(int(code), int(code) + int(count) - 1))
        for choice, own_step, code, count in zip(*(each.tolist() for each in found), strict=True)
    ]


def rounding_variance(steps: Floats, unit: Floats | float) -> Floats:
    """Of rounding to `steps` a number that is already a multiple of `unit`."""
    return np.maximum(steps**2 - np.square(unit), 0) / 12


def balanced_step(sensitivity: Floats, bit_price: Floats | float) -> Floats:
    """The step at which one more bit would save as much distortion as it costs."""
    return np.asarray(np.sqrt(12 * bit_price / (np.log(4) * np.maximum(sensitivity, 1e-200))))
