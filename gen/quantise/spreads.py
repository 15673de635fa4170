"""The distortion that each lane of a value suffers from being rounded, or from being saturated at any level."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.models.activations import Activation
from netlathe.reference.threads import in_threads

MAX_BITS, _USUAL_BITS = 56, 32
FINEST_UNIT = 2.0**-400  # from which a step may be any power of two
_BITS_OF_THE_BULK = 24  # the finest step tried, below the gaps between the levels where most values lie
_LEVELS = 48  # at even shares of the rows, and as many again at even distances
# An imagined row, of this weight, lies this share of the range beyond each end.
# The calibration rows reach into heavy tails with ever less weight, and then it weighs no more than a few of the last.
_UNSEEN_WEIGHT, _UNSEEN_REACH, _UNSEEN_ROWS = 0.05, 0.25, 2.5


def lane_blocks(values: Floats) -> Iterator[slice]:
    """Runs of the lanes of `values` [row, lane] to measure together. A very long lane, as in a stream, is alone."""
    return cache_blocks(values.shape[1], len(values), times=2, least=1)


def _ordered(values: Floats, importance: Floats) -> tuple[Floats, Floats]:
    """Both [lane, row] in order of value, with the imagined rows."""
    order = np.argsort(values, axis=1) + np.arange(0, values.size, values.shape[1])[:, None]
    padded = np.concatenate([order[:, :1], order, order[:, -1:]], axis=1)
    usual, values, weights = importance.mean(axis=1), values.take(padded), importance.take(padded)
    values[:, [0, -1]] += _UNSEEN_REACH * (values[:, -1:] - values[:, :1]) * [-1, 1]
    weights[:, [0, -1]] = np.minimum(_UNSEEN_WEIGHT * usual[:, None], _UNSEEN_ROWS * weights[:, [0, -1]])
    return values, weights


def _measured(values: Floats, importance: Floats, function: Activation) -> "Spreads":
    values, weights = _ordered(np.ascontiguousarray(values.T), np.ascontiguousarray(importance.T))
    (lanes, rows), low, high = values.shape, values[:, :1], values[:, -1:]
    quantiles = values[:, np.linspace(0, rows - 1, _LEVELS).astype(int)]
    even = low + np.arange(_LEVELS - 1) * ((high - low) / (_LEVELS - 1))
    levels = np.sort(np.hstack([quantiles, even]), axis=1)
    results = function(values.T).T
    centre = results[:, rows // 2, None]  # so that the moments do not cancel
    at_levels, results = function(levels.T).T - centre, results - centre
    # Summed between each level and the next. A value that is on a level suffers nothing from it either way.
    starts = np.array(list(map(np.searchsorted, values, levels)))
    places = (starts + rows * np.arange(lanes)[:, None]).ravel()
    moments = [
        np.add.reduceat(each.ravel(), places) for each in (weights, weights * results, weights * results**2)
    ]
    between = np.reshape(moments, (3, lanes, -1)) * (np.diff(starts, append=rows) > 0)

    def distortion(mass: Floats, first: Floats, second: Floats) -> Floats:
        return np.asarray(np.maximum(second - 2 * at_levels * first + at_levels**2 * mass, 0) ** 0.5)

    below = distortion(*np.dstack([np.zeros((3, lanes)), between[:, :, :-1].cumsum(axis=2)]))
    above = distortion(*between[:, :, ::-1].cumsum(axis=2)[:, :, ::-1])
    return Spreads(levels, below, above, np.vecdot(weights, function.slope(values.T).T ** 2))


@dataclass(frozen=True, eq=False)
class Spreads:
    """Arrays are [lane, level]. A lane's levels rise, and may repeat."""

    levels: Floats
    root_below: Floats  # the root of the distortion from raising all values to each level
    root_above: Floats
    sensitivity: Floats  # [lane]: the distortion from unit variance in the value

    @classmethod
    def of(
        cls,
        values: Floats,
        importance: Floats,
        function: Activation = Activation(),  # noqa: B008
    ) -> "Spreads":
        """Both are [row, lane]. `importance` is that of the value after it has passed through `function`."""

        def measured(lanes: slice) -> Spreads:
            return _measured(values[:, lanes], importance[:, lanes], function.of_lanes(lanes))

        return cls.stacked(in_threads(measured, lane_blocks(values)))

    @classmethod
    def stacked(cls, parts: Iterable["Spreads"]) -> "Spreads":
        return cls(*map(np.concatenate, zip(*(part._arrays for part in parts), strict=True)))

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return self.levels, self.root_below, self.root_above, self.sensitivity

    def __len__(self) -> int:
        return len(self.levels)

    def take(self, lanes: Codes | slice) -> "Spreads":
        return Spreads(*(array[lanes] for array in self._arrays))

    def joined(self) -> "Spreads":
        """The spread of one value that all these lanes read, each at another time."""
        levels = self.levels[-1:]
        lanes, at = np.arange(len(self)), levels.repeat(len(self), axis=0)
        below, above = (
            np.sqrt(sum(self._at(roots, lanes, at) ** 2))[None]
            for roots in (self.root_below, self.root_above)
        )
        return Spreads(levels, below, above, np.array([sum(self.sensitivity)]))

    @property
    def ends(self) -> tuple[Floats, Floats]:
        return self.levels[:, 0], self.levels[:, -1]

    def steps_from(self, units: Floats) -> Floats:
        """For units [lane, unit], the useful steps [lane, unit, candidate] that are a power of two times each.

        None is finer than its unit. A lane that has fewer than the others repeats its last.
        """
        low, high = self.ends
        # A constant is measured by its own size, or its code would be of any length.
        extent = np.where(high - low > 1e-13 * np.abs(high), high - low, np.abs(high))
        coarsest = np.ceil(np.log2(np.maximum(extent, 1e-300))[:, None] - np.log2(units))
        powers = np.maximum(coarsest[:, :, None] - self._octaves[:, None], 0)
        return np.asarray(np.ldexp(units[:, :, None], powers.astype(np.intc)))

    @cached_property
    def _octaves(self) -> Codes:
        """A declared range may be vastly wider than the rows, which must still be told apart."""
        gaps = np.sort(np.diff(self.levels), axis=1)
        count = np.maximum(np.count_nonzero(gaps, axis=1), 1)
        small = gaps[np.arange(len(gaps)), count // 16 - count]
        spread = np.log2(np.divide(gaps.sum(axis=1), small, out=np.ones(len(gaps)), where=small > 0))
        octaves = np.clip(spread + _BITS_OF_THE_BULK, _USUAL_BITS, MAX_BITS).astype(int)
        return np.asarray(np.minimum(np.arange(octaves.max(initial=1)), octaves[:, None] - 1))

    def _at(self, roots: Floats, lanes: Codes, values: Floats) -> Floats:
        """One of the roots, interpolated at `values` [case, ...] in the cases' `lanes`, which are in order."""
        edges = np.searchsorted(lanes, np.arange(len(self) + 1)).tolist()
        own = (values[start:stop] for start, stop in pairwise(edges))
        return np.concatenate(list(map(np.interp, own, self.levels, roots)))

    def saturation(self, lanes: Codes, low: Floats, high: Floats) -> Floats:
        return self._at(self.root_below, lanes, low) ** 2 + self._at(self.root_above, lanes, high) ** 2

    def least_saturation(self, lanes: Codes, extents: Floats) -> Floats:
        """A bound for windows of these extents: one end of each is within half of it from any given level."""
        crossed = (self.root_below >= self.root_above).argmax(axis=1)  # the bound is best where the two meet
        middle = self.levels[lanes, crossed[lanes]]
        below = self._at(self.root_below, lanes, middle - extents / 2)
        return np.minimum(below, self._at(self.root_above, lanes, middle + extents / 2)) ** 2
