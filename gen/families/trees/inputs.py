"""The input fields of a tree ensemble, and its thresholds as their codes."""

from math import ceil, floor, log2

import numpy as np
from msgspec.structs import replace

from netlathe.gen import prices
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.inputs import raw_format
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.ports import Format, Span

_MOST_DECIMALS = 6
_FINEST = 2.0**-30  # of a column's range; single precision resolves no more
_ON_A_THRESHOLD = 1e-6  # of a value's size, which covers a few roundings in single precision


class Column:
    def __init__(
        self, name: str, index: int, thresholds: Floats, rows: Calibration, options: Options
    ) -> None:
        """`thresholds` are the column's distinct ones, in order."""
        self.thresholds, self.options, self.dictated = thresholds, options, options.input_formats.get(name)
        self.values, self.ends = np.unique(rows.given[:, index]), rows.ends[:, index].tolist()
        self.whole = bool(rows.whole[index])
        some = rows.fit[:: 1 + len(rows.fit) // 2000, index]
        decimals = next((n for n in range(_MOST_DECIMALS + 1) if (np.round(some, n) == some).all()), None)
        self.grid = 0.0 if decimals is None or (decimals == 0 and not self.whole) else 10.0**-decimals
        self.extent = self.ends[1] - self.ends[0] or max(map(abs, self.ends)) or 1.0

    def format(self, step: float) -> Format:
        """The user's, or else one that resolves `step`. No step need be finer than the values themselves."""
        if self.dictated:
            return self.dictated
        step = min(max(step, self.extent * _FINEST), self.extent)
        if self.options.inputs == "raw":
            scale = 2.0 ** floor(log2(max(step, self.grid / 2)))
            number = raw_format(self.values, scale, self.whole, self.ends)
            # Spare bits go above, where one test serves all the comparisons; below, each would read them.
            return number if self.whole else replace(number, scale=max(number.scale, scale))
        low, high = self.ends
        if self.grid * 2 > step:
            first = floor(low / self.grid)
            bits = Span(0, ceil(high / self.grid) - first).bits
            return Format(bits=bits, signed=False, scale=self.grid, offset=first * self.grid)
        bits = ceil(log2(self.extent / step + 1))
        return Format(bits=bits, signed=False, scale=self.extent / ((1 << bits) - 1), offset=low)

    def least_codes(self, number: Format) -> list[int]:
        """For each threshold, the least code that is above it."""
        nearest = number.encode(self.thresholds)
        least = nearest.astype(object) + (number.decode(nearest) <= self.thresholds)
        if not self.dictated and len(self.thresholds):
            # XGBoost splits at the data's own values, such as 5.1, which a binary field has to round. Such a value
            # keeps its side, since it will come again.
            value, on_it = self._nearest_values()
            least = np.where(on_it, number.encode(value).astype(object) + (value <= self.thresholds), least)
        return list(map(int, least))

    def _nearest_values(self) -> tuple[Floats, Codes]:
        limits, values = self.thresholds, self.values
        if self.grid:
            value = np.round(limits, round(-np.log10(self.grid)))
        else:
            value = values[np.searchsorted((values[1:] + values[:-1]) / 2, limits)]
        return value, np.abs(value - limits) <= _ON_A_THRESHOLD * (np.abs(limits) + self.extent)


def narrowing(span: Span, constants: list[int], lut_inputs: int) -> tuple[int, Span]:
    """The low bits that no comparison reads, and the limits to saturate the rest at, where that saves LUTs."""
    inside = [each for each in constants if span.low < each <= span.high] or [1]
    shift = min(
        min(((each & -each).bit_length() - 1 for each in inside if each), default=span.bits), span.bits - 1
    )
    whole = Span(span.low >> shift, span.high >> shift)
    needed = Span((min(inside) >> shift) - 1, max(inside) >> shift)
    limits = Span(*map(whole.clamp, needed.binary))

    def luts(bits: int) -> int:
        return len(set(inside)) * ceil((bits - 1) / (lut_inputs - 1))

    return shift, limits if luts(limits.bits) + limits.bits + prices.CLAMP_TEST < luts(whole.bits) else whole
