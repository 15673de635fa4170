"""The input port, and the narrow codes that the core makes of it: a lane for each of a model's features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import ceil, floor, log2

import numpy as np

from netlathe.gen import prices
from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.rows import Calibration, Source
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.front import Entry, category_field, expand
from netlathe.gen.quantise.lanes import scale_each
from netlathe.gen.quantise.spreads import FINEST_UNIT, MAX_BITS, Spreads
from netlathe.gen.quantise.windows import NOTHING, Window, best_windows, rounding_variance
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Column
from netlathe.reference.ports import MAX_FORMAT_BITS, Field, Format, Span

_HEADROOM = 0.25
_CODED_STEPS_AN_OCTAVE = 4
# A window that starts on a quarter of its size needs no adder, only a look at the top bits.
_RAW_ALIGNMENT = 0.25


def raw_format(values: Floats, step: float, whole: bool, also: Sequence[float] = ()) -> Format:
    """Whole bytes of plain binary that hold the values and their headroom, with a step no coarser than `step`.

    They hold the values in `also` too, which have their headroom already.
    """
    least, most = float(values.min()), float(values.max())
    reach = _HEADROOM * (most - least or abs(most) or 1)
    low, high = min([least - reach, *also]), max([most + reach, *also])

    def bits_at(scale: float) -> int:
        return Span(floor(low / scale), ceil(high / scale)).bits

    scale = 1.0 if whole and bits_at(1.0) <= MAX_FORMAT_BITS else 2.0 ** floor(log2(step))
    bits = min(-(-bits_at(scale) // 8) * 8, MAX_FORMAT_BITS)
    if not whole or bits_at(scale) > bits:
        # Spare bits go below the point, where ignoring them is free; above it, each must be tested.
        scale *= 2.0 ** (bits_at(scale) - bits)
        scale *= 1 + (bits_at(scale) > bits)
    return Format(bits=bits, signed=low < 0, scale=scale)


@dataclass(frozen=True)
class _Chooser:
    """The choices for some columns. Arrays and lists have an item for each."""

    columns: Codes
    spreads: Spreads
    luts_a_bit: Floats
    price: float
    domain: Domain
    options: Options

    def of(self, which: Codes) -> "_Chooser":
        spreads, luts = self.spreads.take(which), self.luts_a_bit[which]
        return replace(self, columns=self.columns[which], spreads=spreads, luts_a_bit=luts)

    @property
    def whole(self) -> Codes:
        return np.asarray(self.domain.whole[self.columns])

    @property
    def ends(self) -> Floats:
        return np.asarray(self.domain.ends.T[self.columns])

    @property
    def _bit_prices(self) -> Floats:
        return self.price * self.luts_a_bit * (not self.options.activation_bits)

    def steps_from(self, units: Floats) -> Floats:
        return self.spreads.steps_from(units[:, None])[:, 0]

    def windows(
        self, steps: Floats, origins: Floats | float, unit: Floats | float, alignment: float = 0
    ) -> list[Window]:
        return best_windows(
            self.spreads,
            steps,
            origins,
            self.spreads.sensitivity[:, None] * rounding_variance(steps, unit),
            self._bit_prices[:, None] * np.arange(MAX_BITS + 1),
            max_bits=self.options.activation_bits or MAX_BITS,
            alignment=alignment,
            holding=np.where(self.domain.held[self.columns, None], self.ends, NOTHING),
        )

    def coded(self, extremes: Floats) -> Iterator[Format]:
        whole = self.whole[:, None]
        units = np.exp2(np.arange(_CODED_STEPS_AN_OCTAVE) / _CODED_STEPS_AN_OCTAVE)
        steps = np.sort(
            self.spreads.steps_from(units * np.where(whole, 1, FINEST_UNIT)).reshape(len(whole), -1)
        )
        windows = self.windows(steps, extremes[:, :1], 1.0 * (whole & (steps == np.rint(steps))))
        for origin, (_, step, (low, high)) in zip(extremes[:, 0].tolist(), windows, strict=True):
            yield Format(bits=(high - low).bit_length(), signed=False, scale=step, offset=origin + low * step)

    def raw(self, extremes: Floats) -> Iterator[Format]:
        steps = self.steps_from(np.where(self.whole, 1, FINEST_UNIT))
        windows = self.windows(steps, steps / 2, 1.0 * self.whole[:, None], _RAW_ALIGNMENT)
        found = np.array([(w.step, *w.limits) for w in windows], np.float64)
        # The field carries as much of a heavy tail as the core is going to read.
        read = np.clip((found[:, 1:] + 0.5) * found[:, :1], *self.domain.reach[:, self.columns, None])
        yield from map(
            raw_format, extremes, found[:, 0].tolist(), self.whole, np.hstack([self.ends, read]).tolist()
        )

    def narrowings(self, numbers: Sequence[Format]) -> Iterator[tuple[int, Span]]:
        """The low bits to drop from each field, and the limits at which to saturate the rest."""
        scales, offsets = np.array([(number.scale, number.offset) for number in numbers]).T[:, :, None]
        steps, max_bits = self.steps_from(scales[:, 0]), self.options.activation_bits or MAX_BITS
        windows = self.windows(steps, offsets + (steps - scales) / 2, scales, _RAW_ALIGNMENT)
        for number, window, bit_price in zip(numbers, windows, self._bit_prices.tolist(), strict=True):
            shift = min(round(log2(window.step / number.scale)), number.bits - 1)
            whole = Span(*(end >> shift for end in number.span))
            limits = Span(*map(whole.clamp, window.limits))
            bits = (limits.high - limits.low).bit_length()
            saves = (number.bits - shift - bits) * bit_price > (bits + prices.CLAMP_TEST) * self.price
            yield shift, limits if saves or number.bits - shift > max_bits else whole


def _entries(names: Sequence[str], extremes: Floats, chooser: _Chooser) -> list[Entry]:
    """`extremes` are [column, end]."""
    formats, coded = chooser.options.input_formats, chooser.options.inputs == "coded"
    low, high = chooser.spreads.ends
    dictated = np.array([name in formats for name in names], bool)
    free, narrowed = (low != high) & ~dictated, (low != high) & (dictated | (not coded))
    chosen = (chooser.of(free).coded if coded else chooser.of(free).raw)(extremes[free])
    numbers = [
        next(chosen) if is_free else formats.get(name) or raw_format(ends, (abs(ends[0]) or 1) / 32, whole)
        for name, ends, whole, is_free in zip(names, extremes, chooser.whole, free, strict=True)
    ]
    narrowings, entries = chooser.of(narrowed).narrowings(list(compress(numbers, narrowed))), []
    for n, field in enumerate(map(Field.of, names, numbers)):
        if low[n] == high[n]:
            code = int(field.encode(low[n : n + 1])[0])
            entries.append(Entry(field, 0, Span(code, code)))
        else:
            entries.append(Entry(field, *next(narrowings)) if narrowed[n] else Entry(field, 0, field.span))
    return entries


def _drifting_entry(column: Column, values: Floats, chooser: _Chooser) -> Entry:
    """The port carries the level, and the core narrows its steps."""
    steps, options, (whole,), (ends,) = np.diff(values), chooser.options, chooser.whole, chooser.ends.tolist()
    name, values = column.name, np.append(values, column.bounds or ())  # the rows may be one short stretch
    # A forecast is the latest level plus a change, so it bears the level's rounding in full.
    finest = (float(np.ptp(steps)) or float(np.abs(steps).max()) or 1.0) * options.tolerance / 200
    candidates = chooser.steps_from(np.array([FINEST_UNIT]))
    if np.ptp(steps):
        finest = min(finest, chooser.windows(candidates, 0.0, 0.0)[0].step / 2)
    number = options.input_formats.get(name) or raw_format(values, finest, whole, ends)
    if options.inputs == "coded" and name not in options.input_formats:
        scale, reach = 1.0 if whole else max(finest, number.scale), _HEADROOM * float(np.ptp(values))
        low = floor(min(values.min() - reach, ends[0]) / scale)
        high = ceil(max(values.max() + reach, ends[1]) / scale)
        number = Format(bits=Span(0, high - low).bits, signed=False, scale=scale, offset=low * scale)
    difference = Format(bits=number.bits + 1, signed=True, scale=number.scale)
    return Entry(Field.of(name, number), *next(chooser.narrowings([difference])))


def _entries_of(
    source: Source, domain: Domain, spreads: Spreads, luts_a_bit: Floats, price: float, options: Options
) -> list[Entry]:
    columns, owners = source.frame.columns, np.array([feature.column for feature in source.frame.layout])
    numeric = np.flatnonzero([not column.categories for column in columns])
    entries = {}
    if len(numeric):
        joined = Spreads.stacked(spreads.take(owners == index).joined() for index in numeric)
        luts = np.array([luts_a_bit[owners == index].sum() for index in numeric])
        chooser, drifts = _Chooser(numeric, joined, luts, price, domain, options), domain.drifting[numeric]
        plain, given = numeric[~drifts], source.given
        extremes = np.column_stack([given.min(axis=0), given.max(axis=0)])[plain]
        made = _entries([columns[index].name for index in plain], extremes, chooser.of(~drifts))
        entries = dict(zip(plain, made, strict=True))
        for index in numeric[drifts]:
            entries[index] = _drifting_entry(columns[index], given[:, index], chooser.of(numeric == index))
    for index, column in enumerate(columns):
        if column.categories:
            entries[index] = Entry(field := category_field(column, options), 0, field.span)
    return [entries[index] for index in range(len(columns))]


def _narrowed(entries: Sequence[Entry], rows: Floats, keeps_zero: bool) -> tuple[Draft, Value]:
    fields, shifts, limits = zip(*entries, strict=True)
    draft = Draft(fields, rows)
    x, halves = draft.input, np.floor(np.exp2(shifts) / 2)
    if keeps_zero and halves.any():
        x = scale_each(draft, "x and a half", x, 1, halves).meaning(x.scale, x.offset - halves * x.scale)
    return draft, draft.requantise("x", x, shifts, limits)


def quantise_inputs(
    names: Sequence[str],
    rows: Calibration,
    spreads: Spreads,
    luts_a_bit: Floats,
    price: float,
    options: Options,
    keeps_zero: bool = False,
) -> tuple[Draft, Value]:
    """Start a program, and return the value that has a lane for each feature and a row for each of `rows.fit`.

    `names`, `spreads` and `luts_a_bit` have an item for each feature. `luts_a_bit` is what one more bit of it would
    cost in the logic that reads it. Read only the value returned: with categories or a window, `draft.input` has
    other lanes.
    If `keeps_zero`, plain fields are rounded to nearest, which takes an adder but leaves the all-zero input exact.
    """
    if source := rows.source:
        entries = _entries_of(source, rows.domain, spreads, luts_a_bit, price, options)
        draft = Draft([entry.field for entry in entries], source.fit.rows)
        x = expand(draft, source.frame, entries)
        return draft, replace(x, codes=x.codes[source.fit.counted])
    # Trials that differ only in the weights' width get the same inputs. Their codes are large, so only the last are kept.
    key = spreads, price, options.inputs, options.activation_bits or luts_a_bit.tobytes(), keeps_zero
    if key not in (latest := rows.studies.setdefault("inputs", {})):
        latest.clear()
        chooser = _Chooser(np.arange(len(names)), spreads, luts_a_bit, price, rows.domain, options)
        latest[key] = _narrowed(_entries(names, rows.extremes.T, chooser), rows.fit, keeps_zero)
    draft, x = latest[key]
    return draft.branch(), x
