"""Choosing a number's step and range: rounding error against saturation error against bits."""

from typing import NamedTuple

import numpy as np

from netlathe.gen.quantise.spreads import MAX_BITS, Spreads
from netlathe.reference.arrays import Floats, cache_blocks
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
    """Each lane's cheapest window with one of its `steps` [lane, step], each with its origin and the `costs` of its rounding.

    `bit_costs` are [lane, width]. A window starts at the origin if `from_origin`, else on a multiple of `alignment`
    times its own size. It saturates nothing within `holding` [lane, end], whatever that costs.
    """
    arrays = (
        steps,
        np.broadcast_to(origins, steps.shape),
        costs,
        bit_costs,
        np.broadcast_to(holding, (len(steps), 2)),
    )
    return [
        window
        for lanes in cache_blocks(len(steps), steps.shape[1] * len(_BITS_SAVED))
        for window in _best(
            spreads.take(lanes), max_bits, from_origin, alignment, *(each[lanes] for each in arrays)
        )
    ]


def _best(
    spreads: Spreads,
    max_bits: int,
    from_origin: bool,
    alignment: float,
    steps: Floats,
    origins: Floats,
    costs: Floats,
    bit_costs: Floats,
    holding: Floats,
) -> list[Window]:
    low, high = (end[:, None] for end in spreads.ends)
    held_low, held_high = np.maximum(holding[:, :1], low), np.minimum(holding[:, 1:], high)
    holding_all = np.ceil(np.log2(np.maximum(high - (origins if from_origin else low), 0) / steps + 1))
    most = np.minimum(holding_all, 2 * MAX_BITS).astype(np.intp)
    widths = np.clip(most[:, :, None] - _BITS_SAVED, 1, max_bits)  # [lane, step, width]
    unsaturated = costs[:, :, None] + bit_costs.take(
        widths + bit_costs.shape[1] * np.arange(len(steps))[:, None, None]
    )
    # Branch and bound: most pairs of a step and a width must lose to a window that saturates nothing.
    to_beat = unsaturated[:, :, 0].min(axis=1, initial=np.inf, where=holding_all < max_bits)
    worthy = unsaturated <= to_beat[:, None, None]
    worthy[:, :, 1:] &= widths[:, :, 1:] < widths[:, :, :-1]
    pairs = np.flatnonzero(worthy)
    lane, tried = np.divmod(pairs // len(_BITS_SAVED), steps.shape[1])
    if not from_origin:  # each has many positions to try
        extents = np.exp2(widths.take(pairs)) * steps[lane, tried]
        too_short = extents < (held_high - held_low)[lane, 0] * (1 - 1e-9)
        least = spreads.least_saturation(lane, extents) + _FORBIDDEN * too_short
        kept = unsaturated.take(pairs) + least <= to_beat[lane]
        pairs, lane, tried = pairs[kept], lane[kept], tried[kept]
    origin, step, size = (
        origins[lane, tried, None],
        steps[lane, tried, None],
        np.exp2(widths.take(pairs))[:, None],
    )
    extent = (high - low)[lane]
    if from_origin:
        first = np.zeros_like(size)
    else:
        grain = np.maximum(size * alignment, 1)
        start = low[lane] + (extent - (size - 1) * step) * _POSITIONS
        first = np.rint((start - origin) / step / grain) * grain
    saturation = spreads.saturation(lane, origin + first * step, origin + (first + size - 1) * step)
    total = unsaturated.take(pairs)[:, None] + saturation
    under = origin + (first - 0.5) * step - held_low[lane]
    over = held_high[lane] - origin - (first + size - 0.5) * step
    short = np.maximum(np.maximum(under, over) / np.where(extent, extent, 1), 0)
    total += _FORBIDDEN * ((short > 1e-12) + short)
    best = np.lexsort((total.min(axis=1), lane))[np.unique(lane, return_index=True)[1]]
    found = tried[best], step[best, 0], first[best, total[best].argmin(axis=1)], size[best, 0]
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
