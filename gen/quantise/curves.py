"""Any function of one variable as the cheapest curve within an error bound."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from netlathe.gen import prices
from netlathe.gen.devices import Device
from netlathe.gen.netlist.cells import rom_luts
from netlathe.gen.quantise.draft import Draft, Value, integers
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.curves import Curve, Probe
from netlathe.reference.ports import Span, hull

MAX_INPUT_BITS = 20  # every code is checked
MAX_ERROR = 1.0  # in output steps, of which plain rounding takes half
_GUARD_BITS = 2
_PROBED_CURVES, _PROBED_CODES = 3, 127
# Trials that differ only in their weights have the same tables, and wide ones are slow to fit.
_CURVES_KEPT = 32
Function = Callable[[Floats], Floats]


def curve_luts(curve: Curve, device: Device) -> float:
    knots = np.array(curve.knots)
    bits = int(np.ptp(knots)).bit_length()
    luts = rom_luts(len(knots) - bool(curve.segment_bits), bits, device)
    if curve.segment_bits:
        rise_bits = int(np.ptp(np.diff(knots))).bit_length()
        luts += rom_luts(len(knots) - 1, rise_bits, device) + bits
        luts += prices.PARTIAL_PRODUCT * max(rise_bits, 1) * curve.segment_bits
    if curve.symmetry != "none":
        luts += curve.stored.bits + bits * (curve.symmetry == "odd")
    return luts


def _stored_parts(function: Function, span: Span) -> Iterator[tuple[Span, dict[str, Any]]]:
    """The codes that a table must hold, with and without the function's symmetry."""
    yield span, {}
    if span.low < 0 <= span.high:
        half = Span(0, max(span.high, ~span.low))
        codes = np.arange(half.high + 1, dtype=np.float64)
        right, left = function(codes), function(-1 - codes)
        top = round(float(right[0] + left[0]))
        if np.allclose(right, left, rtol=0, atol=1e-6):
            yield half, {"symmetry": "even"}
        elif np.allclose(right + left, top, rtol=0, atol=1e-6):
            yield half, {"symmetry": "odd", "top": top}


def _candidates(function: Function, part: Span, shape: dict[str, Any], max_error: float) -> Iterator[Curve]:
    """The direct table, then those with the longest segments that look good enough."""
    codes = np.arange(part.low, part.high + 1, dtype=np.float64)
    exact = function(codes)
    rounded = np.floor(exact + 0.5)
    # Flat ends need no entries, since a curve holds its last value.
    changes = np.flatnonzero(np.diff(rounded))
    start, end = (int(changes[0]), int(changes[-1]) + 1) if len(changes) else (0, 0)
    start = 0 if shape else start
    yield Curve(first=part.low + start, knots=integers(rounded[start : end + 1]), **shape)
    # A line errs more than plain rounding, so it must run on until the function is well within its last step.
    end = max(end, int(np.flatnonzero(np.abs(exact - rounded[-1]) > 0.25).max(initial=0)))
    start = min(start, int(np.flatnonzero(np.abs(exact - rounded[0]) > 0.25).min(initial=start)))
    found = 0
    for bits in range((end - start).bit_length(), 1, -1) if max_error > 0.5 else ():
        # Knots on multiples of the segment put one at zero, where functions tend to have a corner.
        places = (
            np.arange((part.low + start) >> bits, ((part.low + end) >> bits) + 2, dtype=np.float64) * 2**bits
        )
        knots = function(places)
        middles = np.minimum(places[:-1] + 2 ** (bits - 1), part.high)
        if np.abs(np.interp(middles, places, knots) - function(middles)).max() <= max_error - 0.4:
            guarded = integers(np.floor((knots + 0.5) * 2**_GUARD_BITS + 0.499))
            yield Curve(
                first=int(places[0]), knots=guarded, segment_bits=bits, guard_bits=_GUARD_BITS, **shape
            )
            if (found := found + 1) == 3:
                return


def fit_curve(function: Function, span: Span, device: Device, max_error: float = MAX_ERROR) -> Curve:
    """A curve within `max_error` of `function` at every code in `span`, and monotonic wherever the function is.

    The function takes codes, and answers in steps of the output. `max_error` is 0.5 or more.
    """
    codes = np.arange(span.low, span.high + 1)
    exact = function(codes.astype(np.float64))
    parts = _stored_parts(function, span) if len(codes) > 1 << device.lut_inputs else [(span, {})]
    curves = [curve for part, shape in parts for curve in _candidates(function, part, shape, max_error)]
    directions = [sign for sign in (1, -1) if (sign * np.diff(exact) >= 0).all()]

    def is_faithful(curve: Curve) -> bool:
        results = curve(codes)
        monotonic = all((sign * np.diff(results) >= 0).all() for sign in directions)
        return monotonic and bool(np.abs(results - exact).max() <= max_error + 1e-6)

    return next(filter(is_faithful, sorted(curves, key=lambda curve: curve_luts(curve, device))))


def _probe(curve: Curve, function: Function, span: Span, formats: tuple[float, ...]) -> Probe:
    step, origin, out_step, out_origin = map(float, formats)
    codes = np.rint(np.linspace(*span, min(span.high - span.low + 1, _PROBED_CODES)))
    results = curve(codes.astype(np.int64))
    errors = np.rint(100 * (results - function(codes)).astype(np.float64))
    start, end = (code * step + origin for code in span)
    return Probe(start, end, out_step, out_origin, integers(results), integers(errors))


@lru_cache(_CURVES_KEPT)
def _fitted(
    function: Function, formats: tuple[float, ...], span: Span, device: Device, max_error: float
) -> tuple[Curve, Probe]:
    step, origin, out_step, out_origin = formats

    def in_steps(codes: Floats) -> Floats:
        return np.asarray((function(codes * step + origin) - out_origin) / out_step)

    curve = fit_curve(in_steps, span, device, max_error)
    return curve, _probe(curve, in_steps, span, formats)


def tabulate(
    draft: Draft,
    name: str,
    x: Value,
    function: Function,
    scale: Floats | float,
    offset: Floats | float,
    device: Device,
    max_error: float = MAX_ERROR,
) -> Value:
    """`function` of each lane, in the given output steps. Lanes with the same formats share one curve."""
    zeros = np.zeros(len(x))
    formats = list(zip(x.scale, x.offset, zeros + scale, zeros + offset, strict=True))
    distinct = list(dict.fromkeys(formats))
    which = [distinct.index(lane) for lane in formats]

    joint = [hull(compress(x.spans, [used == index for used in which])) for index in range(len(distinct))]
    fitted = (_fitted(function, *each, device, max_error) for each in zip(distinct, joint, strict=True))
    curves, probes = zip(*fitted, strict=True)
    table = draft.add(ops.Table, name, x, curves=curves, which=tuple(which), probes=probes[:_PROBED_CURVES])
    return table.meaning(scale, offset)
