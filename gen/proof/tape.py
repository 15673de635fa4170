"""Linear relaxations over boxes of inputs, and the bounds that back-substitution gives, as in Fast-Lin and CROWN.

Each value is a linear function of earlier ones, give or take a radius. To bound it, those functions are substituted
into each other back to the inputs, so that terms which cancel do so before any is replaced by its range. Arrays
are [lane, box], or broadcast to that.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from netlathe.reference.arrays import Codes, Floats

# A computed sum of products is within n * 2**-53 of the sum of its terms' magnitudes, where n counts the roundings on
# the longest path (Higham, Accuracy and Stability of Numerical Algorithms, chapter 3). This allows four times that.
ROUNDING = 2.0**-51
_ROUNDINGS_A_VALUE = 32  # in working out a relaxation, beside those of a matrix product
# Work is counted from array sizes alone, so that the same job always gives the same core. A unit is about 0.4 ns.
_WORK_A_LANE, _WORK_A_COEFFICIENT, _WORK_A_CALL = 30, 3, 40_000


class Unprovable(Exception):
    """Its text says which part has no rule, as a clause."""


class Link(NamedTuple):
    """`gain * source[lanes]`, or else `matrix @ source`."""

    source: "Value"
    gain: Floats | float = 1.0
    lanes: Codes | None = None
    matrix: Floats | None = None

    def of(self, values: Floats, magnitudes: bool = False) -> Floats:
        if self.matrix is not None:
            return np.asarray((np.abs(self.matrix) if magnitudes else self.matrix) @ values)
        picked = values if self.lanes is None else values[self.lanes]
        return np.asarray((np.abs(self.gain) if magnitudes else self.gain) * picked)


@dataclass(eq=False)
class Value:
    """It lies within `radius` of `centre` plus its links' changes from their own centres, and from `low` to `high`."""

    tape: "Tape"
    links: tuple[Link, ...]
    offset: Floats | float
    centre: Floats
    radius: Floats | None
    low: Floats
    high: Floats
    size: Floats  # what it would be if nothing cancelled, which bounds the rounding of the proof's own sums
    # [input, lane, box]: each input's share of the range. It is set once the range is as tight as it will get.
    shares: Floats | None = None
    cause: Floats | None = None  # likewise of the radius, if smaller boxes would shrink that

    def __len__(self) -> int:
        return len(self.centre)

    @property
    def magnitude(self) -> Floats:
        return np.maximum(-self.low, self.high)

    def narrow(self, low: Floats | float, high: Floats | float) -> "Value":
        self.low, self.high = np.fmax(self.low, low), np.fmin(self.high, high)
        return self

    def whole(self) -> "Value":
        """For a value that is known to be an integer."""
        self.low, self.high = np.ceil(self.low), np.floor(self.high)
        return self


class _Picked(NamedTuple):
    """Coefficients of which each row has just one. A wide layer's would otherwise fill a square."""

    lanes: Codes
    gains: Floats  # [row, box]

    def dense(self, count: int) -> Floats:
        found = np.zeros((count, *self.gains.shape))
        found[self.lanes, np.arange(len(self.lanes))] = self.gains
        return found


_Coefficients = _Picked | np.ndarray  # the array is [lane, row, box]


@lru_cache(256)
def _scatter(lanes: bytes, count: int) -> Any:
    places = np.frombuffer(lanes, np.intp)
    return sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (count, len(places)))


def _through(link: Link, coefficients: _Coefficients) -> _Coefficients:
    """The coefficients of a link's source."""
    gain = np.asarray(link.gain)
    if isinstance(coefficients, _Picked):
        lanes, gains = coefficients
        if link.matrix is not None:
            return np.asarray(link.matrix[lanes].T[:, :, None] * gains)
        picked = gain[lanes] if gain.ndim and len(gain) > 1 else gain
        return _Picked(lanes if link.lanes is None else link.lanes[lanes], gains * picked)
    if link.matrix is None and (gain.ndim or gain != 1):
        coefficients = coefficients * (gain[:, None] if gain.ndim else gain)
    if link.matrix is None and link.lanes is None:
        return coefficients
    count = len(link.source)
    matrix = (
        _scatter(np.asarray(link.lanes, np.intp).tobytes(), count) if link.matrix is None else link.matrix.T
    )
    return np.asarray(matrix @ coefficients.reshape(len(coefficients), -1)).reshape(
        count, *coefficients.shape[1:]
    )


def _dense(coefficients: _Coefficients, count: int) -> Floats:
    return coefficients.dense(count) if isinstance(coefficients, _Picked) else coefficients


def _added(a: _Coefficients, b: _Coefficients, count: int) -> _Coefficients:
    if isinstance(a, _Picked) and isinstance(b, _Picked) and np.array_equal(a.lanes, b.lanes):
        return _Picked(a.lanes, a.gains + b.gains)
    return np.asarray(_dense(a, count) + _dense(b, count))


def width_shares(low: Floats | Codes, high: Floats | Codes, extents: Floats) -> Floats:
    """[input, box]: each input's part in a box's widths, which are measured against the domain's `extents`."""
    widths = (high - low) / np.maximum(extents, 1)
    return np.asarray(widths / np.maximum(widths.sum(axis=0), 1e-300))


class Tape:
    """The values of both networks over some boxes of input codes."""

    def __init__(self, low: Floats, high: Floats, extents: Floats) -> None:
        """`extents` [input, 1] are the widths of the whole domain."""
        self.values: list[Value] = []
        self.at_points = bool((low == high).all())
        self.slack, self.work, self.widest = 0.0, 0, 1
        # The shares of what cannot be traced to any input.
        self.by_width = width_shares(low, high, extents)[:, None]
        self.input = self.value([], (low + high) / 2, (high - low) / 2, (low, high))

    def value(
        self,
        links: list[Link],
        offset: Floats | float = 0.0,
        radius: Floats | None = None,
        ends: tuple[Floats, Floats] | None = None,
    ) -> Value:
        """The sum of the links and the offset. `ends` are its range, with their own rounding allowed for."""
        centre = np.asarray(sum((link.of(link.source.centre) for link in links), offset))
        size = np.abs(offset) + (0.0 if radius is None else radius)
        size = np.asarray(sum((link.of(link.source.size, True) for link in links), size))
        terms = sum(max(len(link.source), len(centre)) for link in links)
        self.slack += ROUNDING * (_ROUNDINGS_A_VALUE + terms)
        if ends is None:
            middle = sum((link.of(link.source.low + link.source.high) / 2 for link in links), offset)
            half = sum(link.of(link.source.high - link.source.low, True) / 2 for link in links)
            most = sum((link.of(link.source.magnitude, True) for link in links), np.abs(offset))
            half = half + self.slack * most + (0.0 if radius is None else radius * (1 + self.slack))
            ends = np.asarray(middle - half), np.asarray(middle + half)
        radius = None if radius is None else np.broadcast_to(radius, centre.shape)
        self.values.append(Value(self, tuple(links), offset, centre, radius, *ends, size))
        self.spend(centre.size * (1 + len(links)))
        return self.values[-1]

    def spend(self, lanes: int) -> None:
        self.work += _WORK_A_LANE * lanes + _WORK_A_CALL

    def _substitute(self, x: Value, blame: Floats | None) -> tuple[Floats, Floats]:
        """How far `x` may lie from its centre, and each input's part in that."""
        rows, boxes = x.centre.shape
        pending: dict[Value, _Coefficients] = {x: _Picked(np.arange(rows), np.ones((rows, boxes)))}
        spread, parts = np.zeros((rows, boxes)), np.zeros((len(self.input), rows, boxes))
        for value in reversed(self.values):
            if (found := pending.pop(value, None)) is None:
                continue
            if value is self.input or (blame is not None and value.cause is not None):
                found = _dense(found, len(value))
            count = found.gains.size if isinstance(found, _Picked) else found.size
            self.work += _WORK_A_COEFFICIENT * count * (1 + len(value.links)) + _WORK_A_CALL // 2
            self.widest = max(self.widest, count // boxes)
            if (radius := value.radius) is None:
                pass
            elif isinstance(found, _Picked):
                spread += np.abs(found.gains) * radius[found.lanes]
            elif value is self.input:
                parts = np.abs(found) * radius[:, None]
            else:
                spread += np.einsum("lrb,lb->rb", magnitudes := np.abs(found), radius)
                if blame is not None and value.cause is not None:
                    blame += (value.cause * (magnitudes.sum(axis=1) * radius)).sum(axis=1)
            for link in value.links:
                further, before = _through(link, found), pending.get(link.source)
                pending[link.source] = (
                    further if before is None else _added(before, further, len(link.source))
                )
        return spread + parts.sum(axis=0), parts + spread * self.by_width

    def tighten(self, x: Value, blame: Floats | None = None) -> Value:
        """Narrow a value's range. `blame` [input, box] gains what splitting each input might take off it."""
        if x.shares is None and self.at_points:
            x.shares = self.by_width
        if x.shares is None:
            spread, parts = self._substitute(x, blame)
            x.shares = parts / np.maximum(spread, 1e-300)
            spread += self.slack * x.size
            x.narrow(x.centre - spread, x.centre + spread)
        return x
