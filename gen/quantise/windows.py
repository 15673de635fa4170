"""Choosing a number's step and range: rounding error against saturation error against bits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlathe.reference.arrays import Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.ports import Span

MAX_BITS, _USUAL_BITS = 56, 32
_BITS_OF_THE_BULK = 24  # the finest step tried, below the gaps between the levels where most values lie
_THRESHOLDS = 96
# Ties go to the middle.
_POSITIONS = np.array([8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15, 0, 16]) / 16
_BITS_SAVED = np.arange(-1, 6)  # against the width that holds every calibration row
# An imagined row, of this weight, lies this share of the range beyond each end.
# The calibration rows reach into heavy tails with ever less weight, and then it weighs no more than a few of the last.
_UNSEEN_WEIGHT, _UNSEEN_REACH, _UNSEEN_ROWS = 0.05, 0.25, 2.5
_FORBIDDEN = 1e6  # far above any distortion, which is a squared share of a range


class Window(NamedTuple):
    """The codes in `limits`, standing for `origin + code * step`."""

    cost: float
    choice: int  # which of the steps offered
    step: float
    limits: Span


@dataclass(frozen=True, eq=False)
class Spread:
    """The distortion that one lane suffers from being rounded, or from being saturated at any level."""

    levels: Floats
    root_below: Floats  # the root of the distortion from raising all values to each level
    root_above: Floats
    sensitivity: float  # the distortion from unit variance in the value

    @classmethod
    def of(
        cls,
        values: Floats,
        importance: Floats,
        function: Activation = Activation(),  # noqa: B008
    ) -> "Spread":
        """`importance` is that of the value after it has passed through `function`."""
        order = np.argsort(values)
        reach = _UNSEEN_REACH * (values[order[-1]] - values[order[0]])
        values = np.concatenate([[values[order[0]] - reach], values[order], [values[order[-1]] + reach]])
        unseen = np.minimum(_UNSEEN_WEIGHT * importance.mean(), _UNSEEN_ROWS * importance[order[[0, -1]]])
        weights = np.concatenate([unseen[:1], importance[order], unseen[1:]])
        quantiles = values[np.linspace(0, len(values) - 1, _THRESHOLDS // 2).astype(int)]
        levels = np.unique([*quantiles, *np.linspace(values[0], values[-1], _THRESHOLDS // 2)])
        results = function(values)
        centre = results[len(results) // 2]  # so that the moments do not cancel
        at_levels, results = function(levels) - centre, results - centre
        moments = np.stack([weights, weights * results, weights * results**2])
        # Summed between each level and the next. A value that is on a level suffers nothing from it either way.
        starts = np.searchsorted(values, levels)
        between = np.add.reduceat(moments, starts, axis=1) * (np.diff(starts, append=len(values)) > 0)

        def distortion(mass: Floats, first: Floats, second: Floats) -> Floats:
            return np.asarray(np.maximum(second - 2 * at_levels * first + at_levels**2 * mass, 0) ** 0.5)

        below = distortion(*np.hstack([np.zeros((3, 1)), between[:, :-1].cumsum(axis=1)]))
        above = distortion(*between[:, ::-1].cumsum(axis=1)[:, ::-1])
        return cls(levels, below, above, float(weights @ function.slope(values) ** 2))

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.levels[0]), float(self.levels[-1])

    def steps_from(self, unit: Floats | float) -> Floats:
        """The useful steps that are a power of two times each unit, [..., candidate], none finer than it."""
        low, high = self.ends
        units = np.asarray(unit)[..., None]
        # A constant is measured by its own size, or its code would be of any length.
        extent = high - low if high - low > 1e-13 * abs(high) else abs(high)
        coarsest = np.ceil(np.log2(max(extent, 1e-300)) - np.log2(units))
        return np.asarray(np.ldexp(units, np.maximum(coarsest - self._octaves, 0).astype(int)))

    @cached_property
    def _octaves(self) -> Floats:
        """A declared range may be vastly wider than the rows, which must still be told apart."""
        gaps = np.sort(np.diff(self.levels))
        spread = np.log2(gaps.sum() / gaps[len(gaps) // 16]) if len(gaps) else 0
        return np.arange(int(np.clip(spread + _BITS_OF_THE_BULK, _USUAL_BITS, MAX_BITS)), dtype=np.float64)

    def saturation(self, low: Floats, high: Floats) -> Floats:
        below, above = (
            np.interp(low, self.levels, self.root_below),
            np.interp(high, self.levels, self.root_above),
        )
        return below**2 + above**2

    @cached_property
    def _balance(self) -> float:
        return float(np.interp(0, self.root_below - self.root_above, self.levels))

    def least_saturation(self, extents: Floats) -> Floats:
        """A bound for windows of these extents: one end of each is within half of it from any given level."""
        below = np.interp(self._balance - extents / 2, self.levels, self.root_below)
        return np.minimum(below, np.interp(self._balance + extents / 2, self.levels, self.root_above)) ** 2


def best_window(
    spread: Spread,
    steps: Floats,
    origins: Floats | float,
    costs: Floats,
    bit_cost: Callable[[Floats], Floats],
    *,
    max_bits: int = MAX_BITS,
    from_origin: bool = False,
    alignment: float = 0.0,
    holding: tuple[float, float] | None = None,
) -> Window:
    """The cheapest window with one of the `steps`, each with its origin and the `costs` of its rounding.

    The window starts at the origin if `from_origin`, else on a multiple of `alignment` times its own size.
    It saturates nothing within `holding`, whatever that costs.
    """
    low, high = spread.ends
    origins = np.broadcast_to(origins, steps.shape)
    holding_all = np.ceil(np.log2(np.maximum(high - (origins if from_origin else low), 0) / steps + 1))
    widths: Floats = np.clip(holding_all[:, None] - _BITS_SAVED, 1, max_bits)
    unsaturated = costs[:, None] + bit_cost(widths)
    # Branch and bound: most pairs of a step and a width must lose to a window that saturates nothing.
    to_beat = unsaturated[holding_all < max_bits, 0].min(initial=np.inf)
    worthy = unsaturated <= to_beat
    worthy[:, 1:] &= widths[:, 1:] < widths[:, :-1]
    if not from_origin:  # each has many positions to try
        extents = (np.exp2(widths) * steps[:, None])[worthy]
        held = min(holding[1], high) - max(holding[0], low) if holding else 0
        least = spread.least_saturation(extents) + _FORBIDDEN * (extents < held * (1 - 1e-9))
        worthy[worthy] = unsaturated[worthy] + least <= to_beat
    tried = np.nonzero(worthy)[0]
    origin, step, size = origins[tried, None], steps[tried, None], np.exp2(widths[worthy])[:, None]
    if from_origin:
        first = np.zeros_like(size)
    else:
        grain = np.maximum(size * alignment, 1)
        start = low + (high - low - (size - 1) * step) * _POSITIONS
        first = np.rint((start - origin) / step / grain) * grain
    saturation = spread.saturation(origin + first * step, origin + (first + size - 1) * step)
    total = unsaturated[worthy][:, None] + saturation
    if holding:
        under = origin + (first - 0.5) * step - max(holding[0], low)
        over = min(holding[1], high) - origin - (first + size - 0.5) * step
        short = np.maximum(np.maximum(under, over) / (high - low or 1), 0)
        total = total + _FORBIDDEN * ((short > 1e-12) + short)
    at = pair, _ = divmod(int(total.argmin()), total.shape[1])
    code, count = int(first[at]), int(size[pair, 0])
    return Window(float(total[at]), int(tried[pair]), float(step[pair, 0]), Span(code, code + count - 1))


def rounding_variance(steps: Floats, unit: Floats | float) -> Floats:
    """Of rounding to `steps` a number that is already a multiple of `unit`."""
    return np.maximum(steps**2 - np.square(unit), 0) / 12


def balanced_step(sensitivity: Floats, bit_price: Floats | float) -> Floats:
    """The step at which one more bit would save as much distortion as it costs."""
    return np.asarray(np.sqrt(12 * bit_price / (np.log(4) * np.maximum(sensitivity, 1e-200))))
