"""The rules for the int8 nodes, which give the model's very codes for every input.

No rule builds the 32-bit multiplier that LiteRT uses. Only 256 results are possible, so a far shorter one climbs
at the same sums, and `fit_formula` finds it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netlathe.gen.families.graph.walker import Walk, lower
from netlathe.gen.quantise.draft import Draft, Value, integers
from netlathe.gen.quantise.lanes import scale_each, through_curves
from netlathe.gen.quantise.linear_steps import Formula, fit_formula
from netlathe.gen.quantise.sums import Sums
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes
from netlathe.reference.curves import Curve
from netlathe.reference.models.int8 import (
    ADDEND_BITS,
    Lookup,
    Rescale,
    RescaledProduct,
    RescaledSum,
    fixed_point,
)
from netlathe.reference.models.namespace import NUMPY
from netlathe.reference.models.nodes import Node
from netlathe.reference.ports import Span, hull

_BITS_WORTH_CLAMPING = 4  # measured: from here, the narrower multiplier saves more LUTs than the clamp takes

_MOST_STEPS = 1024  # past this, as for an LSTM's 16-bit gates, no shorter multiplier is worth seeking
_SEGMENT_BITS = 7  # lines this long stray from an LSTM's curves by less than those curves' own noise


class _Steps(NamedTuple):
    """How one lane's code rises with its sum, which is counted from `origin`."""

    origin: int  # the least sum that stands for no negative number, or the nearest at which the code changes
    lowest: int  # the code below every threshold
    thresholds: tuple[int, ...]  # each raises the code by one
    slope: float

    @property
    def codes(self) -> Span:
        return Span(self.lowest, self.lowest + len(self.thresholds))

    @property
    def window(self) -> Span:
        """A binary number outside which the code is constant."""
        needed = Span(self.thresholds[0] - 1, self.thresholds[-1]) if self.thresholds else Span(0, 0)
        return needed.binary

    def at(self, sums: Codes) -> Codes:
        return np.asarray(self.lowest + np.searchsorted(self.thresholds, sums, side="right"))


def _slopes(node: Rescale) -> np.ndarray:
    if node.rounds == "once":
        return node.multipliers
    fraction, exponent = fixed_point(node.multipliers)
    return np.asarray(np.ldexp(fraction / 2.0**31, exponent))


def _find_steps(node: Rescale, sums: Sums) -> list[_Steps]:
    """By bisection, for every code of every lane at once."""

    def codes(totals: Codes) -> Codes:
        return node.codes(np.rint(totals * sums.units + sums.bias))

    low, high = np.array(sums.spans, dtype=np.int64).T
    wanted = np.arange(node.low, node.high)[:, None] + 1
    short, enough = low + 0 * wanted, high + 0 * wanted
    for _ in range(int((high - low).max()).bit_length()):
        middle = short + enough >> 1
        reached = codes(middle) >= wanted
        short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
    zeros = np.ceil((-sums.bias - 0.25) / sums.units)
    found = []
    for lane, (first, last, slope) in enumerate(
        zip(codes(low), codes(high), _slopes(node) * sums.units, strict=True)
    ):
        thresholds = enough[first - node.low : last - node.low, lane]
        origin = int(np.clip(zeros[lane], thresholds[0] - 1, thresholds[-1])) if last > first else 0
        found.append(_Steps(origin, int(first), integers(thresholds - origin), float(slope)))
    return found


@lru_cache(maxsize=1024)
def _formula(steps: _Steps) -> Formula | None:
    """Rounding that goes by the sign may need a second constant, for negative sums."""
    if not steps.thresholds:
        return Formula((0,), (steps.lowest,), 0)
    sums = np.union1d(steps.thresholds, np.subtract(steps.thresholds, 1))
    whole = fit_formula(sums[:, None], steps.at(sums), [steps.slope])
    if whole or sums[0] >= 0:
        return whole
    sums = np.union1d(sums, [-1, 0])
    return fit_formula(sums[:, None], steps.at(sums), [steps.slope], (sums < 0).astype(np.intp))


def _added(draft: Draft, name: str, a: Value, b: Value) -> Value:
    return draft.add(ops.Elementwise, name, a, b, kind="add")


def _signs(draft: Draft, name: str, x: Value) -> Value:
    """-1 for a negative code, and otherwise 0."""
    return draft.requantise(f"{name} sign", x, max(span.bits for span in x.spans))


def _by_formulas(
    draft: Draft, name: str, x: Value, formulas: Sequence[Formula], codes: Sequence[Span]
) -> Value:
    # With one shift for all the lanes, a folded core needs no shifter.
    shift = max(formula.shift for formula in formulas)
    gains, constants, _ = zip(*(formula.shifted_to(shift) for formula in formulas), strict=True)
    total = scale_each(draft, f"{name} scaled", x, [g for (g,) in gains], [each[0] for each in constants])
    if any(corrections := [each[0] - each[-1] for each in constants]):
        signs = _signs(draft, name, x)
        total = _added(
            draft, f"{name} rounded", total, scale_each(draft, f"{name} tie", signs, corrections, 0)
        )
    return draft.requantise(name, total, shift, codes)


def _by_tables(draft: Draft, name: str, x: Value, lanes: Sequence[_Steps]) -> Value:
    """Any steps at all. Sums with the same high bits meet one threshold at most, so `(x + table) >> bits` counts it."""
    curves, bits = [], []
    for steps in lanes:
        gap = int(np.diff(steps.thresholds).min(initial=steps.window.high + 1))
        bits.append(max(gap.bit_length() - 1, 0))
        size, first = 1 << bits[-1], steps.window.low >> bits[-1]
        starts = np.arange(first, (steps.window.high >> bits[-1]) + 1) * size
        following = np.append(steps.thresholds, 1 << 62)[steps.at(starts) - steps.lowest].astype(np.int64)
        knots = steps.at(starts) * size + np.maximum(starts + size - following, 0) - starts
        curves.append(Curve(first=first, knots=integers(knots)))
    table = through_curves(draft, f"{name} table", draft.requantise(f"{name} high bits", x, bits), curves)
    return draft.requantise(name, _added(draft, f"{name} moved", x, table), bits, [s.codes for s in lanes])


def _own_formula(node: Rescale, lane: int) -> Formula:
    """gemmlowp's two roundings are one, whose constant depends on the sign."""
    fraction, exponent = map(int, fixed_point(node.multipliers[lane]))
    if node.rounds == "once":  # by a power of two
        gain, bits = 1 << max(exponent - 1, 0), max(1 - exponent, 0)
        constant = (1 << bits >> 1) + (node.zero << bits)
        return Formula((gain,), (constant, constant - bool(bits)), bits)
    fraction, exponent = fraction >> node.spare_bits, exponent + node.spare_bits
    gain, bits = fraction << max(exponent, 0), max(-exponent, 0)
    constant = (1 << 30) + (1 << bits >> 1 << 31) + (node.zero << 31 + bits)
    idle = min((gain & -gain or 1).bit_length() - 1, 31 + bits)  # the gain's low bits that are zero
    constants = constant >> idle, constant - (bool(bits) << 31) >> idle
    return Formula((gain >> idle,), constants, 31 + bits - idle)


def _plain(draft: Draft, name: str, sums: Sums) -> Value:
    """Codes that are the very numbers which the sums stand for."""
    plain = Sums(sums.x, np.rint(sums.integers * sums.units), np.ones(len(sums.units)), sums.bias)
    return plain.emit(draft, f"{name} sum", np.rint(sums.bias))


def _rescaled(draft: Draft, node: Rescale, sums: Sums) -> Value:
    shifts = node.rounds == "twice" or (np.frexp(node.multipliers)[0] == 0.5).all()
    if node.high - node.low > _MOST_STEPS and shifts:
        formulas = [_own_formula(node, lane) for lane in range(len(node.multipliers))]
        x, limits = _plain(draft, node.name, sums), [Span(node.low, node.high)] * len(formulas)
        return _by_formulas(draft, node.name, x, formulas, limits).meaning(1.0)
    name, sums = node.name, sums.signed(np.where(sums.units < 0, -1.0, 1.0))
    lanes = _find_steps(node, sums)
    x = sums.emit(draft, f"{name} sum", np.array([-float(steps.origin) for steps in lanes]))
    formulas = [formula for steps in lanes if (formula := _formula(steps._replace(origin=0)))]
    fitted = len(formulas) == len(lanes)
    spare_bits = np.mean([span.bits - steps.window.bits for span, steps in zip(x.spans, lanes, strict=True)])
    if not fitted or spare_bits >= _BITS_WORTH_CLAMPING:
        x = draft.requantise(f"{name} clamped", x, 0, [steps.window for steps in lanes])
    if not fitted:
        return _by_tables(draft, name, x, lanes).meaning(1.0)
    return _by_formulas(draft, name, x, formulas, [steps.codes for steps in lanes]).meaning(1.0)


def _operands(walk: Walk, node: Node) -> list[Value]:
    made = {name: _plain(walk.draft, name, walk.exact_sums(name)) for name in dict.fromkeys(node.sources)}
    walk.draft.layer = node.name
    return [made[source] for source in node.sources]


@lower.register
def _rescale(node: Rescale, walk: Walk) -> Value:
    return _rescaled(walk.draft, node, walk.exact_sums(node.sources[0]))


@lower.register
def _product(node: RescaledProduct, walk: Walk) -> Value:
    product = walk.draft.add(ops.Elementwise, f"{node.name} product", *_operands(walk, node), kind="multiply")
    return _rescaled(walk.draft, node, Sums.of(product))


@lru_cache(maxsize=256)
def _plane(node: RescaledSum, lane: int, first: Span, second: Span) -> tuple[Formula | None, Span]:
    """A formula that is right for every pair of codes, and the range of the results."""
    a, b = (each.ravel() for each in np.mgrid[first.low : first.high + 1, second.low : second.high + 1])
    codes = node.codes(node.addend(a, 0) + node.addend(b, 1), lane)
    reach = Span(int(codes.min()), int(codes.max()))
    if reach.low == reach.high:
        return Formula((0, 0), (reach.low,), 0), reach
    slopes = [
        gain * node.multipliers[lane] * (1 << ADDEND_BITS) * (span.low < span.high)
        for gain, span in zip(node.gains, (first, second), strict=True)
    ]
    return fit_formula(np.stack([a, b], axis=1), codes, slopes), reach


def _covering(x: Value) -> list[Span]:
    """Lanes that vary share one range, so that one formula serves them all."""
    joint = hull(x.spans)
    return [span if span.low == span.high else joint for span in x.spans]


def _addend(draft: Draft, name: str, x: Value, first: int, values: Codes) -> Value:
    if len(values) > 1 and not np.diff(values, 2).any():
        gain = int(values[1] - values[0])
        return scale_each(draft, name, x, gain, int(values[0]) - gain * first)
    return through_curves(draft, name, x, [Curve(first=first, knots=integers(values))] * len(x))


def _sum_in_stages(draft: Draft, node: RescaledSum, sides: Sequence[Value]) -> Value:
    """LiteRT's own three roundings, for the rare sum that no one formula gives."""
    codes = [np.arange(min(x.spans).low, max(span.high for span in x.spans) + 1) for x in sides]
    addends = [node.addend(each, side) for side, each in enumerate(codes)]
    unit = max(int(np.gcd.reduce(np.concatenate(addends))), 1)
    a, b = (
        _addend(draft, f"{node.name} addend", x, int(each[0]), values // unit)
        for x, each, values in zip(sides, codes, addends, strict=True)
    )
    return _rescaled(draft, node, Sums.of(_added(draft, f"{node.name} total", a, b).meaning(unit)))


@lower.register
def _sum(node: RescaledSum, walk: Walk) -> Value:
    name, draft, sides = node.name, walk.draft, _operands(walk, node)
    cases = list(zip(node.multipliers.tolist(), *map(_covering, sides), strict=True))
    planes = {case: _plane(node, cases.index(case), *case[1:]) for case in dict.fromkeys(cases)}
    formulas = [formula for case in cases if (formula := planes[case][0])]
    if len(formulas) < len(cases):
        return _sum_in_stages(draft, node, sides)
    shift = max(formula.shift for formula in formulas)
    gains, constants, _ = zip(*(formula.shifted_to(shift) for formula in formulas), strict=True)
    a = scale_each(draft, f"{name} first scaled", sides[0], [g for g, _ in gains], [c for (c,) in constants])
    b = scale_each(draft, f"{name} second scaled", sides[1], [g for _, g in gains], 0)
    total = _added(draft, f"{name} total", a, b)
    return draft.requantise(name, total, shift, [planes[case][1] for case in cases]).meaning(1.0)


def _trimmed(first: int, table: Codes) -> Curve:
    """A curve is flat outside its knots, so flat ends need none."""
    changes = np.flatnonzero(np.diff(table))
    start, end = (int(changes[0]), int(changes[-1]) + 2) if changes.size else (0, 1)
    return Curve(first=first + start, knots=integers(table[start:end]))


def _is_odd(node: Lookup) -> bool:
    """Whether it is one table, whose two halves mirror each other about the code 0."""
    if len(node.tables) > 1 or not 0 < -node.first < node.tables.shape[1] - 1:
        return False
    sizes = np.arange(1.0, node.tables.shape[1])[:, None]
    return not np.ptp(node.forward(NUMPY, sizes) + node.forward(NUMPY, -sizes))


def _long_odd_table(draft: Draft, node: Lookup, x: Value) -> Value:
    """Half of the table, as straight lines and the few bits by which it strays from them."""
    name, sizes = node.name, np.arange(node.tables.shape[1])
    table = node.forward(NUMPY, sizes[:, None])[:, 0].astype(np.int64)
    table = table[: np.flatnonzero(np.diff(table)).max(initial=0) + 2]
    knots = np.pad(table, (0, 2 << _SEGMENT_BITS), mode="edge")[:: 1 << _SEGMENT_BITS]
    top = int(node.forward(NUMPY, np.array([[1], [-1]])).sum())
    lines = Curve(first=0, knots=integers(knots), segment_bits=_SEGMENT_BITS, symmetry="odd", top=top)
    covered = np.arange(lines.stored.high + 1)
    rest = _trimmed(0, table.take(covered, mode="clip") - lines(covered))
    rest = Curve(first=0, knots=(rest.knots[0],) * rest.first + rest.knots, symmetry="odd")
    # Curves reflect about -1/2, so negative codes first move down by one.
    x = _added(draft, f"{name} address", x, _signs(draft, name, x))
    parts = (
        through_curves(draft, f"{name} {role}", x, [curve] * len(x))
        for role, curve in (("lines", lines), ("rest", rest))
    )
    total = _added(draft, f"{name} total", *parts)
    return draft.requantise(name, total, 0, [Span(int(node.tables.min()), int(node.tables.max()))] * len(x))


@lower.register
def _lookup(node: Lookup, walk: Walk) -> Value:
    (x,) = _operands(walk, node)
    if node.tables.shape[1] > _MOST_STEPS and _is_odd(node):
        return _long_odd_table(walk.draft, node, x)
    curves = [_trimmed(node.first, table) for table in node.tables]
    return through_curves(walk.draft, node.name, x, curves * (len(x) // len(curves)))
