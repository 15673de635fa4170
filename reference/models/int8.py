"""The nodes of a network that runs in integers, as LiteRT's int8 kernels do.

Each reads whole numbers and gives codes. `Scale` nodes lead from and to the model's own units.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.namespace import NUMPY, Namespace
from netlathe.reference.models.nodes import Interval, Node, Shape

# "once" rounds the product in double precision, with ties away from zero. "twice" is gemmlowp's fixed point.
Rounds = Literal["once", "twice"]
Code = Annotated[int, Meta(ge=-(1 << 16), le=1 << 16)]
ADDEND_BITS = 20  # below the unit, which LiteRT gives each side of a sum before scaling it
_FRACTION_BITS = 31
_LARGEST = (1 << 31) - 1


def fixed_point(multiplier: Any) -> tuple[Codes, Codes]:
    """A 31-bit fraction, and the power of two by which it is scaled."""
    fraction, exponent = np.frexp(np.asarray(multiplier, dtype=np.float64))
    whole = nearest(np.ldexp(fraction, _FRACTION_BITS))
    carried = whole == 1 << _FRACTION_BITS
    exponent = exponent.astype(np.int64) + carried
    vanishes = exponent < -_FRACTION_BITS
    return np.where(vanishes, 0, whole >> carried), np.where(vanishes, 0, exponent)


def rounding_shift(x: Any, bits: Any) -> Any:
    """`x / 2**bits` to the nearest whole number, with ties away from zero."""
    return np.sign(x) * (np.abs(x) + (1 << bits >> 1) >> bits)


def high_half(a: Any, b: Any) -> Any:
    """The product of two 31-bit fractions, with ties upward."""
    return a * b + (1 << _FRACTION_BITS - 1) >> _FRACTION_BITS


def fixed_times(x: Any, fraction: Any, exponent: Any) -> Codes:
    """Whole numbers times a `fixed_point` number. Where LiteRT's 32-bit integers would wrap, this saturates."""
    widened = np.clip(x * np.exp2(np.maximum(exponent, 0)), -_LARGEST, _LARGEST).astype(np.int64)
    return np.asarray(rounding_shift(high_half(widened, fraction), np.maximum(-exponent, 0)))


def times(x: Any, multiplier: Any) -> Codes:
    return fixed_times(x, *fixed_point(multiplier))


def nearest(x: Any) -> Codes:
    """C's `round`, which takes ties away from zero. Unlike a trained quantiser, it treats no other number as a tie."""
    x = np.clip(x, -(2.0**40), 2.0**40)
    return np.asarray(np.trunc(x) + np.trunc(2 * (x - np.trunc(x))), dtype=np.int64)


class Rescale(Node, frozen=True, kw_only=True, eq=False):
    """Requantisation: `clip(round(x * multiplier) + zero, low, high)`, with a multiplier for each lane."""

    whole: ClassVar[bool] = True
    multipliers: np.ndarray
    rounds: Rounds = "twice"
    # Leading zeros of the fraction, which move its rounding.
    spare_bits: Annotated[int, Meta(ge=0, le=31)] = 0
    zero: Code
    low: Code
    high: Code
    signed: bool = True  # whether the codes are int8, or else uint8

    def shape(self, *sources: Shape) -> Shape:
        (shape,) = sources
        self.require(self.multipliers.shape == shape[-1:] and self.low <= self.high)
        self.require(((self.multipliers > 0) & (self.multipliers < _LARGEST)).all())
        return shape

    def codes(self, x: Codes, lanes: Any = slice(None)) -> Codes:
        if self.rounds == "once":
            rounded = nearest(x * self.multipliers[lanes])
        else:
            fraction, exponent = fixed_point(self.multipliers[lanes])
            rounded = fixed_times(x, fraction >> self.spare_bits, exponent + self.spare_bits)
        return np.asarray(np.clip(rounded + self.zero, self.low, self.high))

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        return xp.straight_through(sources[0], lambda x: self.codes(np.rint(x)).astype(x.dtype), self._slope)

    def _slope(self, x: Floats) -> Floats:
        ideal = x * self.multipliers + self.zero
        return np.where((self.low - 0.5 <= ideal) & (ideal <= self.high + 0.5), self.multipliers, 0.0)


class _OfTwo(Rescale, frozen=True, kw_only=True, eq=False):
    """Two sources are combined lane by lane, and then requantised."""

    def shape(self, *sources: Shape) -> Shape:
        first, second = sources
        self.require(first == second)
        return Rescale.shape(self, first)

    def interval(self, *sources: Interval) -> Interval:
        corners = [self.forward(NUMPY, a, b) for a in sources[0] for b in sources[1]]
        return Interval(np.min(corners, axis=0), np.max(corners, axis=0))


class RescaledProduct(_OfTwo, frozen=True, kw_only=True, eq=False):
    def forward(self, xp: Namespace, *sources: Any) -> Any:
        return Rescale.forward(self, xp, sources[0] * sources[1])


class RescaledSum(_OfTwo, frozen=True, kw_only=True, eq=False):
    """Each source is first brought to a common, finer step by its gain, which is negative in a difference."""

    gains: tuple[float, float]

    def shape(self, *sources: Shape) -> Shape:
        self.require(all(0 < abs(gain) <= 1 for gain in self.gains))
        return _OfTwo.shape(self, *sources)

    def addend(self, x: Any, side: int) -> Codes:
        gain = self.gains[side]
        return times(np.rint(x) * (1 << ADDEND_BITS), abs(gain)) * (1 if gain > 0 else -1)

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        def addend(side: int) -> Any:
            slope = np.asarray(self.gains[side] * (1 << ADDEND_BITS))
            return xp.straight_through(sources[side], lambda x: self.addend(x, side) * 1.0, lambda _: slope)

        return Rescale.forward(self, xp, addend(0) + addend(1))


class Lookup(Node, frozen=True, kw_only=True, eq=False):
    """Any function of one code. Codes outside a table take its nearest end."""

    whole: ClassVar[bool] = True
    first: Code  # the code of each table's first entry
    tables: np.ndarray  # [lane, entry], or one row for all the lanes
    signed: bool = True

    def shape(self, *sources: Shape) -> Shape:
        (shape,), tables = sources, self.tables
        self.require(tables.ndim == 2 and len(tables) in (1, shape[-1]) and tables.shape[1] > 1)
        self.require(not (tables % 1).any() and np.abs(tables).max() <= _LARGEST)
        return shape

    def _places(self, x: Floats) -> Codes:
        return np.asarray(np.clip(np.rint(x) - self.first, 0, self.tables.shape[1] - 1), dtype=np.intp)

    def _read(self, tables: Floats, x: Floats) -> Floats:
        return np.asarray(tables[np.arange(len(tables)), self._places(x)])

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        return xp.straight_through(
            sources[0],
            lambda x: self._read(self.tables, x),
            lambda x: self._read(np.gradient(self.tables, axis=1), x),
        )

    def interval(self, *sources: Interval) -> Interval:
        low, high = (self._places(end)[..., None] for end in sources[0])
        places = np.arange(self.tables.shape[1])
        reached = np.where((low <= places) & (places <= high), self.tables, np.nan)
        return Interval(np.nanmin(reached, axis=-1), np.nanmax(reached, axis=-1))
