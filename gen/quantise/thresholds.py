"""The input port of a model that only compares its features with constants, and those constants as codes.

A threshold may move within a gap: no further than the noise allows, and past no more of the user's rows than the
tolerance does. The port is just fine enough to put a boundary in every gap, and each threshold takes the code in
its gap that leaves the most low bits unread.
"""

from collections.abc import Sequence
from math import ceil, floor, log2
from typing import NamedTuple

import numpy as np

from netlathe.gen.judge.domain import whole_columns
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.front import Entry, category_field, expand
from netlathe.gen.quantise.inputs import raw_format
from netlathe.gen.quantise.lanes import compare
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import CheckError
from netlathe.reference.models.base import Column, Model
from netlathe.reference.ports import Field, Format, Span

_NEAR_ROWS = 300
_FINEST, _COARSEST = 2.0**-40, 2.0**-4  # of a feature's range
_CODED_GRIDS = [*range(1, 63), *((1 << bits) - 2 for bits in range(7, 42))]
_ANY_CODE = Span(-(1 << 65), 1 << 65)
_ON_THE_GRID = 1e-9


class Cut(NamedTuple):
    """The test `feature >= value`, or `>` if strict."""

    feature: int
    value: float
    strict: bool = False


class _Gap(NamedTuple):
    """Where a threshold may go."""

    below: float  # this value must fail the test
    above: float  # and this one must pass it
    slack: float


class Thresholds(NamedTuple):
    """Each cut's feature, and the least of its codes that passes the test."""

    draft: Draft
    x: Value
    codes: list[int]

    def passed(self) -> Value:
        shifts = [
            min((code & -code).bit_length() - 1, span.bits) if code else span.bits
            for code, span in zip(self.codes, self.x.spans, strict=True)
        ]
        narrowed = self.draft.requantise("compared bits", self.x, shifts)
        codes = [-(-code >> shift) for code, shift in zip(self.codes, shifts, strict=True)]
        return compare(self.draft, "above", narrowed, "at_least", codes)


def _roundest(low: int, high: int) -> int:
    """The number from low to high with the most trailing zeros."""
    if low <= 0 <= high:
        return 0
    shift = ((low - 1) ^ high).bit_length() - 1
    return high >> shift << shift


def _coded_format(stretches: Sequence[tuple[float, float]], extent: float, bits: int | None) -> Format:
    """The fewest codes whose boundaries meet every stretch."""
    lows, highs = np.array(stretches).T
    middles = (lows + highs) / 2
    first, reach = float(middles.min()), float(np.ptp(middles))
    count, scale = 0, extent / 2
    for count in [] if not reach or bits == 1 else [(1 << bits) - 2] if bits else _CODED_GRIDS:
        scale = reach / count
        nearest = first + np.rint((middles - first) / scale) * scale
        if (np.abs(nearest - middles) < 0.45 * (highs - lows)).all():
            break
    return Format(bits=(count + 1).bit_length(), signed=False, scale=scale, offset=first - scale / 2)


class ThresholdChooser:
    def __init__(
        self, model: Model, cuts: Sequence[Cut], rows: Calibration, options: Options, firm: bool = False
    ) -> None:
        """`firm` thresholds are the user's own: they stay put, and a value equal to one falls on the right side."""
        self.model, self.cuts, self.rows, self.options, self.firm = model, cuts, rows, options, firm
        self.scored = options.builds_scores(model)
        self.frame = rows.source.frame if rows.source else model
        self.owners = [feature.column for feature in self.frame.layout]
        self.extents = [
            float(np.ptp(values)) or float(np.abs(values).max()) or 1.0 for values in rows.given.T
        ]
        self.densities = list(map(self._density, cuts))
        self.neighbours = list(map(self._neighbours, cuts))

    def _dictated(self, cut: Cut) -> bool:
        return self.frame.columns[self.owners[cut.feature]].name in self.options.input_formats

    def _density(self, cut: Cut) -> float:
        """The share of rows whose answer changes for each unit that the threshold moves."""
        distances = np.abs(self.rows.fit[:, cut.feature] - cut.value)
        near = np.argsort(distances, kind="stable")[:_NEAR_ROWS]
        answers = []
        for side in (-np.inf, np.inf):
            moved = self.rows.fit[near]
            moved[:, cut.feature] = np.nextafter(cut.value, side)
            answers.append(
                self.model.feature_scores(moved)
                if self.scored
                else self.model.feature_classes(moved)[:, None]
            )
        changed = max(int((answers[0] != answers[1]).any(axis=1).sum()), len(near) // 30, 1)
        reach = max(float(distances[near].max()), self.extents[cut.feature] / 1000)
        return changed / len(distances) / (2 * reach)

    def _neighbours(self, cut: Cut) -> tuple[float, float]:
        values = np.sort(self.rows.given[:, cut.feature])
        first = int(np.searchsorted(values, cut.value, "right" if cut.strict else "left"))
        spared = int(self.options.tolerance / 100 * len(values) / len(self.cuts) / 2)
        below = float(values[first - 1 - spared]) if first > spared else -np.inf
        above = float(values[first + spared]) if first + spared < len(values) else np.inf
        if self.firm and not (self.rows.whole[cut.feature] or self._dictated(cut)):
            return (cut.value, above) if cut.strict else (below, cut.value)
        return below, above

    def _gaps(self, noise: float) -> list[_Gap]:
        # A score jumps where a row changes side, so its RMS error goes as the root of the share of such rows.
        share, gaps = noise**2 if self.scored else noise, []
        for cut, density, neighbours in zip(self.cuts, self.densities, self.neighbours, strict=True):
            extent = self.extents[cut.feature]
            slack = np.clip(2 * share / len(self.cuts) / density, extent * _FINEST, extent * _COARSEST)
            gaps.append(_Gap(*neighbours, float(slack)))
        return gaps

    def _stretch(self, cut: Cut, gap: _Gap) -> tuple[float, float]:
        """The values between which a code's boundary must fall."""
        if self.rows.whole[cut.feature]:
            least = floor(cut.value) + 1 if cut.strict else ceil(cut.value)
            return least - 1, least
        return max(gap.below, cut.value - gap.slack), min(gap.above, cut.value + gap.slack)

    def _is_coded(self, column: Column) -> bool:
        free = not (column.drifts or column.categories or column.name in self.options.input_formats)
        return free and self.options.inputs == "coded"

    def _field(self, index: int, values: Floats, gaps: Sequence[_Gap]) -> Field:
        column, options = self.frame.columns[index], self.options
        if column.categories:
            return category_field(column, options)
        if column.name in options.input_formats:
            return Field.of(column.name, options.input_formats[column.name])
        own = [
            (cut, gap) for cut, gap in zip(self.cuts, gaps, strict=True) if self.owners[cut.feature] == index
        ]
        stretches, extent = [self._stretch(*pair) for pair in own], self.extents[self.owners.index(index)]
        if own and self._is_coded(column):
            return Field.of(column.name, _coded_format(stretches, extent, options.activation_bits))
        # A step from row to row bears the rounding of both rows.
        step = min([extent / 16, *((high - low) / (1.01 + column.drifts) for low, high in stretches)])
        covered = np.append(values, [] if column.drifts else [cut.value for cut, _ in own])
        whole = bool(whole_columns(values[:, None])[0])
        return Field.of(column.name, raw_format(covered, max(step, extent * _FINEST), whole))

    def _code(self, cut: Cut, gap: _Gap, scale: float, offset: float) -> int:
        def nearest(value: float) -> float:
            return float(np.floor((value - offset) / scale + 0.5))

        coded = self._is_coded(self.frame.columns[self.owners[cut.feature]])
        place = ((sum(self._stretch(cut, gap)) / 2 if coded else cut.value) - offset) / scale
        code = floor(place + _ON_THE_GRID) + 1 if cut.strict else ceil(place - _ON_THE_GRID)
        if coded:
            return code
        if bits := self.options.activation_bits:
            grain = 1 << max(ceil(log2(self.extents[cut.feature] / scale)) - bits, 0)
            return (code + grain // 2) // grain * grain
        low, high = nearest(gap.below) + 1, nearest(gap.above)
        if low > high:
            return code
        play = 0 if self.firm or not self.options.tolerance else floor(gap.slack / scale)
        return _roundest(*(int(min(max(end, low), high)) for end in (code - play, code + play)))

    def __call__(self, noise: float) -> Thresholds:
        source, gaps = self.rows.source, self._gaps(noise)
        fields = [self._field(n, values, gaps) for n, values in enumerate((source or self.rows).given.T)]
        # Nothing here needs values on the rows, and one is enough to build on.
        draft = Draft(fields, (source or self.rows).given[:1])
        features = expand(draft, self.frame, [Entry(field, 0, _ANY_CODE) for field in fields])
        x = draft.gather("compared", features, lanes=[cut.feature for cut in self.cuts])
        return Thresholds(draft, x, list(map(self._code, self.cuts, gaps, x.scale, x.offset)))

    def require_exact(self) -> None:
        for cut in self.cuts:
            if not (self.rows.whole[cut.feature] or self._dictated(cut)):
                raise CheckError(
                    f'"{self.model.columns[cut.feature].name}" has fractions, which a port must round.\n'
                    "Give --tolerance above 0, or state its codes with --input-format."
                )
