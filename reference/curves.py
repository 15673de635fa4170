"""A function of one integer, held as a table."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from netlathe.reference.arrays import Codes, integer_type
from netlathe.reference.ports import Span


class Curve(Struct, frozen=True, kw_only=True, dict=True):
    """Straight lines between knots that stand `2**segment_bits` codes apart, from the code `first`.

    With no segment bits this is a direct table. Codes outside the table take its nearest end. Knots carry
    `guard_bits` below the result's unit. A symmetric curve holds only the codes from 0 up and reflects about
    -1/2, which in hardware is one's complement: y(x) = y(-1 - x) if even, and `top` - y(-1 - x) if odd.
    """

    first: int
    knots: Annotated[tuple[int, ...], Meta(min_length=1)]
    segment_bits: Annotated[int, Meta(ge=0, le=32)] = 0
    guard_bits: Annotated[int, Meta(ge=0, le=32)] = 0
    symmetry: Literal["none", "even", "odd"] = "none"
    top: int = 0

    @property
    def stored(self) -> Span:
        """The codes that the knots cover."""
        segments = len(self.knots) - 1 if self.segment_bits else len(self.knots)
        return Span(self.first, self.first + (segments << self.segment_bits) - 1)

    @property
    def domain(self) -> Span:
        """The codes outside which the curve is flat."""
        return self.stored if self.symmetry == "none" else Span(~self.stored.high, self.stored.high)

    @cached_property
    def _knots_and_rises(self) -> tuple[Codes, Codes]:
        """Kept, since a recurrence reads its curves at every step."""
        size = max(max(map(abs, self.knots)) << self.segment_bits + 2, 2 * abs(self.top))
        knots: Codes = np.array(self.knots, dtype=integer_type(size))
        return knots, np.diff(knots)

    def __call__(self, codes: Codes) -> Codes:
        codes = codes.astype(np.result_type(codes, integer_type(2 * self.domain.magnitude + 1)), copy=False)
        reflected = codes if self.symmetry == "none" else np.where(codes < 0, ~codes, codes)
        position = (np.clip(reflected, *self.stored) - self.first).astype(np.intp)
        (knots, rises), segment = self._knots_and_rises, position >> self.segment_bits
        result: Codes = knots[segment]
        if self.segment_bits:
            along = position & (1 << self.segment_bits) - 1
            result = (result << self.segment_bits) + rises[segment] * along
        result = result >> self.segment_bits + self.guard_bits
        return np.where(codes < 0, self.top - result, result) if self.symmetry == "odd" else result

    @cached_property
    def _corners(self) -> tuple[Codes, Codes]:
        """The codes at which segments end, in order, and their results. Many lanes may share one curve."""
        if self.segment_bits:
            starts = np.arange(self.first, self.stored.high + 2, 1 << self.segment_bits)
            codes = np.sort(np.concatenate([starts, starts - 1, -starts, ~starts]))
        else:
            codes = np.arange(self.domain.low, self.domain.high + 1)
        return codes, self(codes)

    def reach(self, span: Span) -> Span:
        """The exact range of the results for the codes in `span`. A straight segment has its extremes at its ends."""
        (codes, results), ends = self._corners, np.array([self.domain.clamp(end) for end in span])
        found = np.append(results[slice(*codes.searchsorted(ends))], self(ends))
        return Span(int(found.min()), int(found.max()))


class Probe(Struct, frozen=True):
    """A curve beside the function that it stands for, at some of its codes. Only the datasheet reads it."""

    start: float  # the first input, in the float model's units
    end: float
    step: float  # of the results, likewise
    offset: float
    results: tuple[int, ...]  # at evenly spaced inputs, each taken to its nearest code
    errors: tuple[int, ...]  # of those, in hundredths of a step
