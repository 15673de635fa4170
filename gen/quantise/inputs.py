"""The input port, and the narrow codes that the core makes of it: a lane for each of a model's features."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, floor, log2

import numpy as np

from netlathe.gen import prices
from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.rows import Calibration, Source
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.front import Entry, category_field, expand
from netlathe.gen.quantise.lanes import scale_each
from netlathe.gen.quantise.windows import MAX_BITS, Spread, Window, best_window, rounding_variance
from netlathe.reference.arrays import Floats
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
    reach = _HEADROOM * float(np.ptp(values) or np.abs(values).max() or 1)
    low, high = min([float(values.min()) - reach, *also]), max([float(values.max()) + reach, *also])

    def bits_at(scale: float) -> int:
        return Span(floor(low / scale), ceil(high / scale)).bits

    scale = 1.0 if whole and bits_at(1.0) <= MAX_FORMAT_BITS else 2.0 ** floor(log2(step))
    bits = min(-(-bits_at(scale) // 8) * 8, MAX_FORMAT_BITS)
    if not whole or bits_at(scale) > bits:
        # Spare bits go below the point, where ignoring them is free; above it, each must be tested.
        scale *= 2.0 ** (bits_at(scale) - bits)
        scale *= 1 + (bits_at(scale) > bits)
    return Format(bits=bits, signed=low < 0, scale=scale)


class _Chooser:
    """The choices for one column."""

    def __init__(
        self, spread: Spread, bit_price: float, domain: Domain, column: int, options: Options
    ) -> None:
        self.spread, self.bit_price = spread, 0.0 if options.activation_bits else bit_price
        self.max_bits = options.activation_bits or MAX_BITS
        self.whole, self.reach = bool(domain.whole[column]), domain.reach[:, column]
        low, high = domain.ends[:, column].tolist()
        self.ends, self.holding = (low, high), (low, high) if domain.held[column] else None

    def window(
        self, steps: Floats, origins: Floats | float, unit: Floats | float, alignment: float = 0
    ) -> Window:
        costs = self.spread.sensitivity * rounding_variance(steps, unit)
        return best_window(
            self.spread,
            steps,
            origins,
            costs,
            lambda bits: self.bit_price * bits,
            max_bits=self.max_bits,
            alignment=alignment,
            holding=self.holding,
        )

    def coded(self, values: Floats) -> Format:
        whole = self.whole
        units = np.exp2(np.arange(_CODED_STEPS_AN_OCTAVE) / _CODED_STEPS_AN_OCTAVE)
        steps = np.unique(self.spread.steps_from(units if whole else np.ldexp(units, -400)))
        origin = float(values.min())
        window = self.window(steps, origin, np.where(steps == np.rint(steps), float(whole), 0.0))
        low, high = window.limits
        return Format(
            bits=(high - low).bit_length(), signed=False, scale=window.step, offset=origin + low * window.step
        )

    def raw(self, values: Floats) -> Format:
        steps = self.spread.steps_from(1.0 if self.whole else 2.0**-400)
        window = self.window(steps, steps / 2, float(self.whole), _RAW_ALIGNMENT)
        # The field carries as much of a heavy tail as the core is going to read.
        read = np.clip((np.array(window.limits) + 0.5) * window.step, *self.reach)
        return raw_format(values, window.step, self.whole, [*self.ends, *read.tolist()])

    def narrowing(self, number: Format, price: float) -> tuple[int, Span]:
        """The low bits to drop from a field, and the limits at which to saturate the rest."""
        steps = self.spread.steps_from(number.scale)
        window = self.window(steps, number.offset + (steps - number.scale) / 2, number.scale, _RAW_ALIGNMENT)
        shift = min(round(log2(window.step / number.scale)), number.bits - 1)
        whole = Span(number.span.low >> shift, number.span.high >> shift)
        limits = Span(*map(whole.clamp, window.limits))
        bits = (limits.high - limits.low).bit_length()
        saves = (number.bits - shift - bits) * self.bit_price > (bits + prices.CLAMP_TEST) * price
        return shift, limits if saves or number.bits - shift > self.max_bits else whole


def _entry(name: str, values: Floats, chooser: _Chooser, price: float, options: Options) -> Entry:
    constant = chooser.spread.ends[0] == chooser.spread.ends[1]
    if dictated := options.input_formats.get(name):
        number = dictated
    elif constant:
        number = raw_format(values, (abs(values[0]) or 1) / 32, chooser.whole)
    else:
        number = chooser.coded(values) if options.inputs == "coded" else chooser.raw(values)
    field = Field.of(name, number)
    if constant:
        code = int(number.encode(np.array(chooser.spread.ends[:1]))[0])
        return Entry(field, 0, Span(code, code))
    if options.inputs == "coded" and not dictated:
        return Entry(field, 0, number.span)
    return Entry(field, *chooser.narrowing(number, price))


def _drifting_entry(
    column: Column, values: Floats, chooser: _Chooser, price: float, options: Options
) -> Entry:
    """The port carries the level, and the core narrows its steps."""
    steps, whole = np.diff(values), chooser.whole
    name, values = column.name, np.append(values, column.bounds or ())  # the rows may be one short stretch
    # A forecast is the latest level plus a change, so it bears the level's rounding in full.
    finest = (float(np.ptp(steps)) or float(np.abs(steps).max()) or 1.0) * options.tolerance / 200
    candidates = chooser.spread.steps_from(2.0**-400)
    if np.ptp(steps):
        finest = min(finest, chooser.window(candidates, 0.0, 0.0).step / 2)
    number = options.input_formats.get(name) or raw_format(values, finest, whole, chooser.ends)
    if options.inputs == "coded" and name not in options.input_formats:
        scale, reach = 1.0 if whole else max(finest, number.scale), _HEADROOM * float(np.ptp(values))
        low = floor(min(values.min() - reach, chooser.ends[0]) / scale)
        high = ceil(max(values.max() + reach, chooser.ends[1]) / scale)
        number = Format(bits=Span(0, high - low).bits, signed=False, scale=scale, offset=low * scale)
    difference = Format(bits=number.bits + 1, signed=True, scale=number.scale)
    return Entry(Field.of(name, number), *chooser.narrowing(difference, price))


def _joined(spreads: Sequence[Spread]) -> Spread:
    """The spread of a value that several lanes read, each at another time."""
    levels = spreads[-1].levels
    below = sum(np.interp(levels, s.levels, s.root_below) ** 2 for s in spreads)
    above = sum(np.interp(levels, s.levels, s.root_above) ** 2 for s in spreads)
    return Spread(levels, np.sqrt(below), np.sqrt(above), sum(s.sensitivity for s in spreads))


def _entries_of(
    source: Source,
    domain: Domain,
    spreads: Sequence[Spread],
    luts_a_bit: Floats,
    price: float,
    options: Options,
) -> list[Entry]:
    entries, owners = [], np.array([feature.column for feature in source.frame.layout])
    for index, (column, values) in enumerate(zip(source.frame.columns, source.given.T, strict=True)):
        if column.categories:
            field = category_field(column, options)
            entries.append(Entry(field, 0, field.span))
            continue
        lanes = np.flatnonzero(owners == index).tolist()
        chooser = _Chooser(
            _joined([spreads[n] for n in lanes]), price * luts_a_bit[lanes].sum(), domain, index, options
        )
        if column.drifts:
            entries.append(_drifting_entry(column, values, chooser, price, options))
        else:
            entries.append(_entry(column.name, values, chooser, price, options))
    return entries


def quantise_inputs(
    names: Sequence[str],
    rows: Calibration,
    spreads: Sequence[Spread],
    luts_a_bit: Floats,
    price: float,
    options: Options,
    keeps_zero: bool = False,
) -> tuple[Draft, Value]:
    """Start a program, and return the value that has a lane for each feature and a row for each of `rows.fit`.

    The sequences have an item for each feature. `luts_a_bit` is what one more bit of it would cost in the logic
    that reads it. Read only the value returned: with categories or a window, `draft.input` has other lanes.
    If `keeps_zero`, plain fields are rounded to nearest, which takes an adder but leaves the all-zero input exact.
    """
    if source := rows.source:
        entries = _entries_of(source, rows.domain, spreads, luts_a_bit, price, options)
        draft = Draft([entry.field for entry in entries], source.fit.rows)
        x = expand(draft, source.frame, entries)
        return draft, replace(x, codes=x.codes[source.fit.counted])
    # Trials that differ only in the weights' width get the same inputs.
    key = "entries", *spreads, price, options.inputs, options.activation_bits or luts_a_bit.tobytes()
    if key not in rows.studies:
        rows.studies[key] = [
            _entry(name, values, _Chooser(spread, price * luts, rows.domain, index, options), price, options)
            for index, (name, values, spread, luts) in enumerate(
                zip(names, rows.extremes.T, spreads, luts_a_bit, strict=True)
            )
        ]
    fields, shifts, limits = zip(*rows.studies[key], strict=True)
    draft = Draft(fields, rows.fit)
    x, halves = draft.input, np.floor(np.exp2(shifts) / 2)
    if keeps_zero and halves.any():
        x = scale_each(draft, "x and a half", x, 1, halves).meaning(x.scale, x.offset - halves * x.scale)
    return draft, draft.requantise("x", x, shifts, limits)
