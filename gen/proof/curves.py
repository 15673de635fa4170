"""Functions of one variable, each of which can be enclosed between two parallel lines over a range."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.activations import LARGEST_EXPONENT, TINY, Activation, ActivationKind

# Of NumPy's functions and their derivatives, which is some hundreds of units in the last place.
_LIBRARY_ERROR = 2.0**-44
_BESIDE = 1e-12  # how far from a corner its two slopes are taken
# Where the slope turns or jumps. Between these points each function is convex or concave.
INFLECTIONS: dict[ActivationKind, tuple[float, ...]] = {
    **dict.fromkeys(("sigmoid", "tanh", "elu", "selu", "softsign", "erf"), (0.0,)),
    **dict.fromkeys(("softplus", "square"), ()),
    **dict.fromkeys(("hard_sigmoid", "hard_swish"), (-3.0, 3.0)),
    **dict.fromkeys(("log", "sqrt", "rsqrt"), (TINY,)),
    "gelu": (-(2**0.5), 2**0.5),
    "gelu_tanh": (-1.418504008791, 1.418504008791),
    "silu": (-2.399357280515468, 2.399357280515468),
    "mish": (-2.256376396361, 1.490571179485),
    "exp": (LARGEST_EXPONENT,),
    "reciprocal": (-TINY, TINY),
    "sin": (0.0, np.pi),
    "cos": (-np.pi / 2, np.pi / 2),
}
_BLOCKS = 4  # that cover a range of a table


class Band(NamedTuple):
    """The function lies within `radius` of `slope * x + offset`, and from `low` to `high`."""

    slope: Floats
    offset: Floats
    radius: Floats
    low: Floats
    high: Floats

    @classmethod
    def between(cls, slope: Floats, least: Floats, most: Floats, low: Floats, high: Floats) -> "Band":
        """`least` and `most` bound the function less `slope * x`. A level band is taken where it is thinner."""
        slanted = most - least < high - low
        least, most = np.where(slanted, least, low), np.where(slanted, most, high)
        return cls(np.where(slanted, slope, 0.0), (least + most) / 2, (most - least) / 2, low, high)


@dataclass(frozen=True, eq=False)
class Hinge:
    """The greater of x and a level, or with a sign of -1 the lesser."""

    level: Floats  # [lane, 1]
    sign: int

    def __call__(self, x: Floats) -> Floats:
        return np.asarray((np.maximum if self.sign > 0 else np.minimum)(x, self.level))

    def of_lanes(self, lanes: Codes) -> "Hinge":
        return Hinge(self.level[lanes], self.sign)

    def slope(self, x: Floats) -> Floats:
        return np.asarray(x > self.level if self.sign > 0 else x < self.level, np.float64)

    def slopes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        ends = self.slope(low), self.slope(high)
        return ends if self.sign > 0 else ends[::-1]

    def extremes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return self(low), self(high)

    def band(self, low: Floats, high: Floats) -> Band:
        least, most = self.extremes(low, high)
        slope = (most - least) / np.maximum(high - low, 1e-300)
        corner = np.minimum(np.maximum(self.level, low), high)
        at_ends, at_corner = least - slope * low, self(corner) - slope * corner
        return Band(slope, (at_ends + at_corner) / 2, np.abs(at_ends - at_corner) / 2, least, most)


@dataclass(frozen=True, eq=False)
class Smooth:
    """An activation that is listed in `INFLECTIONS`, with no limits of its own."""

    activation: Activation

    def __call__(self, x: Floats) -> Floats:
        return self.activation(x.T).T

    def of_lanes(self, lanes: Codes) -> "Smooth":
        return Smooth(self.activation.of_lanes(lanes))

    def slope(self, x: Floats) -> Floats:
        from autograd import elementwise_grad  # slow to import

        from netlathe.gen.gradients import TRACED

        return np.asarray(elementwise_grad(self.activation)(x.T, TRACED).T)

    def _error(self, magnitude: Floats) -> Floats:
        """An exponential's error is relative, which matters where it is tiny and then divided by."""
        return _LIBRARY_ERROR * (magnitude + (self.activation.kind not in ("exp", "square")))

    def extremes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        least, most = (ends.T for ends in self.activation.extremes(low.T, high.T))
        return least - self._error(np.abs(least)), most + self._error(np.abs(most))

    def _slopes(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Codes]:
        """The least and the greatest, and whether the function is convex (1), concave (-1) or neither (0)."""
        kind, (first, last) = self.activation.kind, np.hsplit(self.slope(np.hstack([low, high])), 2)
        least, most, bend = np.minimum(first, last), np.maximum(first, last), np.sign(last - first)
        for point in INFLECTIONS[kind]:
            period, beside = 2 * np.pi * (kind in ("sin", "cos")), _BESIDE * (abs(point) or 1)
            place = point + (period and period * np.ceil((low - point) / period - _BESIDE))
            if (inside := (low <= place + beside) & (place - beside <= high)).any():
                there = self.slope(np.tile([point - beside, point + beside], (len(low), 1)))
                jump = np.inf if kind == "reciprocal" else 0.0
                least = np.where(inside, np.minimum(least, there.min(axis=1, keepdims=True)) - jump, least)
                most = np.where(inside, np.maximum(most, there.max(axis=1, keepdims=True)) + jump, most)
                bend = np.where(inside, 0, bend)
        error = self._error(np.maximum(-least, most)) / _BESIDE**0.25  # the slope may change beside a corner
        return least - error, most + error, bend

    def slopes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return self._slopes(low, high)[:2]

    def band(self, low: Floats, high: Floats) -> Band:
        """A curve can leave its chord no farther than by taking its steepest slope, and then its shallowest."""
        (least, most, bend), first, last, width = self._slopes(low, high), self(low), self(high), high - low
        chord = np.clip((last - first) / np.maximum(width, 1e-300), least, most)
        sag = width * (most - chord) * ((chord - least) / np.maximum(most - least, 1e-300))
        error = np.abs(last - first - chord * width) + 2 * self._error(np.abs(first) + np.abs(last))
        start = first - chord * low
        below, above = start - sag * (bend >= 0) - error, start + sag * (bend <= 0) + error
        return Band.between(chord, below, above, *self.extremes(low, high))


def _blocks(results: Floats) -> list[Floats]:
    """For blocks of 1, 2, 4, ... results, a line through each and its radius: [slope, first value, radius]."""
    levels, size = [], 1
    while size <= len(results):
        blocks = np.pad(results, (0, -len(results) % size), "edge").reshape(-1, size)
        slopes = (blocks[:, -1] - blocks[:, 0]) / max(size - 1, 1)
        rest = blocks - slopes[:, None] * np.arange(size)
        least, most = rest.min(axis=1), rest.max(axis=1)
        levels.append(np.stack([slopes, (least + most) / 2, (most - least) / 2]))
        size *= 2
    return levels


class Listed:
    """Each lane's result for every code from its `first`, and the nearest of those results for any other code."""

    def __init__(self, first: Sequence[int], results: Sequence[Floats]) -> None:
        self.first, self.results = np.array(first, np.float64)[:, None], results
        self.last = self.first + np.array(list(map(len, results)))[:, None] - 1

    @cached_property
    def _pyramid(self) -> tuple[Floats, Codes]:
        """The blocks of every size, and where those of each [lane, size] start."""
        parts: list[Floats] = []
        starts: dict[int, list[int]] = {}
        taken = 0
        for results in self.results:
            if id(results) not in starts:
                starts[id(results)] = []
                for level in _blocks(results):
                    starts[id(results)].append(taken)
                    parts.append(level)
                    taken += level.shape[1]
        depth = max(map(len, starts.values()))
        return np.hstack(parts), np.array([np.resize(starts[id(results)], depth) for results in self.results])

    def band(self, low: Floats, high: Floats) -> Band:
        (slopes, values, radii), starts = self._pyramid
        a, b = (np.fmin(np.fmax(low, self.first), self.last), np.fmax(np.fmin(high, self.last), self.first))
        a, b = (a - self.first).astype(np.intp), (b - self.first).astype(np.intp)
        first, last = values[starts[:, :1] + a], values[starts[:, :1] + b]
        chord = (last - first) / np.maximum(high - low, 1)
        level = np.frexp((b - a) // (_BLOCKS - 1))[1].astype(np.intp)
        block = np.minimum((a >> level) + np.arange(_BLOCKS)[:, None, None], b >> level)
        at, start = np.take_along_axis(starts, level, axis=1) + block, block << level
        codes = np.stack([np.maximum(start, a), np.minimum(start + (1 << level) - 1, b)])
        lines, radius = values[at] + slopes[at] * (codes - start), radii[at]
        radius = radius + _LIBRARY_ERROR * (np.abs(lines).max(axis=0) + np.abs(slopes[at]) * (1 << level))
        rest, outer = lines - chord * (codes + self.first), [first - chord * low, last - chord * high]
        return Band.between(
            chord,
            np.minimum((rest - radius).min(axis=(0, 1)), np.minimum(*outer)),
            np.maximum((rest + radius).max(axis=(0, 1)), np.maximum(*outer)),
            np.ceil((lines - radius).min(axis=(0, 1))),
            np.floor((lines + radius).max(axis=(0, 1))),
        )


Function = Hinge | Smooth | Listed
SQUARE = Smooth(Activation("square"))
