"""The operations on bounded values from which the rules of both networks are made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netlathe.gen.proof.curves import SQUARE, Band, Function, Hinge, Listed
from netlathe.gen.proof.pairing import Pairing, Site
from netlathe.gen.proof.tape import Link, Value
from netlathe.reference.arrays import Codes, Floats

_WORK_OF_A_CURVE = 12  # in lanes of a plain value


def column(numbers: Any) -> Floats:
    """A number for each lane, or one for all."""
    return np.array(numbers, np.float64).reshape(-1, 1)


def scaled(x: Value, gain: Floats | float, offset: Floats | float = 0.0) -> Value:
    return x.tape.value([Link(x, gain)], offset)


def mapped(x: Value, matrix: Floats, offset: Floats | float = 0.0) -> Value:
    """`matrix` is [output, input]."""
    if (np.count_nonzero(matrix, axis=1) <= 1).all():
        return x.tape.value([Link(x, column(matrix.sum(axis=1)), (matrix != 0).argmax(axis=1))], offset)
    return x.tape.value([Link(x, matrix=matrix)], offset)


def gathered(sources: Sequence[Value], lanes: Sequence[int] | Codes | None = None) -> Value:
    """Lanes of the sources laid end to end, or all of them."""
    starts = np.cumsum([0, *map(len, sources)])
    picked = np.arange(starts[-1]) if lanes is None else np.asarray(lanes, np.intp)
    if len(sources) == 1 and np.array_equal(picked, np.arange(starts[-1])):
        return sources[0]
    links = [
        Link(x, column(own), (picked - start) * own)
        for x, start in zip(sources, starts, strict=False)
        if (own := (start <= picked) & (picked < start + len(x))).any()
    ]
    low, high = np.vstack([x.low for x in sources]), np.vstack([x.high for x in sources])
    return sources[0].tape.value(links, ends=(low[picked], high[picked]))


def alike(*values: Value) -> list[Value]:
    """With a single lane repeated to meet the others' lanes."""
    lanes = max(map(len, values))
    return [x if len(x) == lanes else gathered([x], [0] * lanes) for x in values]


def summed(a: Value, b: Value, sign: float = 1.0) -> Value:
    a, b = alike(a, b)
    return a.tape.value([Link(a), Link(b, sign)])


def chosen(first: Codes, a: Value, second: Codes, b: Value) -> Value:
    """`a` where the first condition is certain and `b` where the second is. Elsewhere it may be either."""
    low = np.where(first, a.low, np.where(second, b.low, np.minimum(a.low, b.low)))
    high = np.where(first, a.high, np.where(second, b.high, np.maximum(a.high, b.high)))
    first, second = (np.broadcast_to(each, low.shape) for each in (first, second))
    unsure, links = ~(first | second), [Link(a, 1.0 * first), Link(b, 1.0 * second)]
    result = a.tape.value(links, unsure * (low + high) / 2, unsure * (high - low) / 2, (low, high))
    result.cause = a.tape.by_width
    return result


def ranging(like: Value, low: Codes | float, high: Codes | float) -> Value:
    """A value of which only the range is known."""
    low, high = (np.zeros_like(like.centre) + end for end in (low, high))
    result = like.tape.value([], (low + high) / 2, (high - low) / 2, (low, high))
    result.cause = like.tape.by_width if like.shares is None else like.shares
    return result


def above(x: Value, level: Floats | float, inclusive: bool) -> Value:
    """1 or 0."""
    passes = np.greater_equal if inclusive else np.greater
    return ranging(x.tape.tighten(x), passes(x.low, level), passes(x.high, level) | np.isnan(x.high))


def equal(x: Value, level: Floats | float) -> Value:
    """1 or 0, for a whole number."""
    x = x.tape.tighten(x).whole()
    return ranging(x, (x.low == level) & (x.high == level), ~((x.low > level) | (x.high < level)))


def floored(x: Value, gain: Floats | float, dropped: Floats | float) -> Value:
    """`x * gain` rounded down, which takes off at most `dropped`. The gain is a power of two, so it is exact."""
    low, high = np.floor(x.low * gain), np.floor(x.high * gain)
    varies = low != high
    radius = varies * dropped / 2
    return x.tape.value([Link(x, varies * gain)], np.where(varies, -radius, low), radius, (low, high))


def _reach(tape_slack: float, corners: Sequence[Floats]) -> tuple[Floats, Floats]:
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    return low - tape_slack * np.abs(low), high + tape_slack * np.abs(high)


def product(a: Value, b: Value) -> Value:
    tape = a.tape
    a, b = alike(a, b)
    if (a.low != a.high).any() and (b.low != b.high).any():
        tape.tighten(a), tape.tighten(b)
    mid_a, mid_b = (a.low + a.high) / 2, (b.low + b.high) / 2
    radius = (a.high - a.low) * (b.high - b.low) / 4
    ends = _reach(tape.slack, [x * y for x in (a.low, a.high) for y in (b.low, b.high)])
    result = tape.value([Link(a, mid_b), Link(b, mid_a)], -mid_a * mid_b, radius, ends)
    result.cause = None if a.shares is None or b.shares is None else (a.shares + b.shares) / 2
    return result


def quotient(n: Value, d: Value, low: Floats | float, high: Floats | float) -> Value:
    """`n / d`. Where `d` may not be positive, it is only known to lie from `low` to `high`."""
    tape = n.tape
    n, d = alike(n, d)
    positive = tape.tighten(d).low > 0
    least, most = (1 / np.where(positive, end, 1.0) for end in (d.high, d.low))
    guess = positive * n.centre / np.where(positive, np.clip(d.centre, d.low, d.high), 1.0)
    rest = tape.tighten(tape.value([Link(n), Link(d, -guess)]))
    ends = _reach(tape.slack, [x * y for x in (rest.low, rest.high) for y in (least, most)])
    ends = _reach(tape.slack, [guess + end for end in ends])
    ratio = tape.value([Link(rest, (least + most) / 2)], guess, rest.magnitude * (most - least) / 2, ends)
    ratio.cause = (np.asarray(rest.shares) + np.asarray(d.shares)) / 2
    return chosen(positive, ratio, ~positive, ranging(d, low, high))


class Network:
    """The operations that apply a function. Each is a site, and sites are numbered alike on every tape."""

    def __init__(self, partners: Sequence[Site] = (), pairings: Mapping[int, Pairing] | None = None) -> None:
        """The core's network is given the float model's sites, and how its own pair with them."""
        self.partners, self.pairings = partners, pairings or {}
        self.sites: list[Site] = []

    def _alone(self, function: Function, x: Value) -> Value:
        x = x.tape.tighten(x)
        band = function.band(*_range(function, x))
        return x.tape.value([Link(x, band.slope)], band.offset, band.radius, (band.low, band.high))

    def _paired(self, function: Function, x: Value, pairing: Pairing) -> Value:
        partner = self.partners[pairing.site]
        gap = pairing.gap(x, partner)
        band: Band = function.band(*_range(function, x))
        gain, offset, radius = pairing.relaxation(function, x, gap, partner)
        # Apart, both networks' bands count in the difference. Paired, the float model's cancels.
        theirs = partner.result.radius if partner.result is not partner.argument else None
        apart = band.radius + (0.0 if theirs is None else np.abs(pairing.c) * theirs[pairing.lanes])
        better = (radius < apart) & (pairing.paired > 0)
        links = [
            Link(x, np.where(better, pairing.e, band.slope)),
            Link(gap, np.where(better, gain, 0.0)),
            Link(partner.result, better * pairing.c, pairing.lanes),
        ]
        offset, radius = np.where(better, offset, band.offset), np.where(better, radius, band.radius)
        return x.tape.value(links, offset, radius, (band.low, band.high))

    def apply(self, function: Function, x: Value) -> Value:
        result = x
        if not (
            isinstance(function, Hinge)
            and (function(x.low) == x.low).all()
            and (function(x.high) == x.high).all()
        ):
            pairing = self.pairings.get(len(self.sites))
            result = self._paired(function, x, pairing) if pairing else self._alone(function, x)
            result.cause = x.shares
            # Its range is that of its argument, so a further pass would gain nothing.
            result.shares = x.shares
            x.tape.spend(x.centre.size * (1 if isinstance(function, Hinge) else _WORK_OF_A_CURVE))
        self.sites.append(Site(function, x, result))
        return result

    def hinge(self, x: Value, level: Any = 0.0, sign: int = 1) -> Value:
        return self.apply(Hinge(np.zeros((len(x), 1)) + column(level), sign), x)

    def clip(self, x: Value, low: Any, high: Any) -> Value:
        """A limit of None leaves that side open."""
        x = x if low is None else self.hinge(x, low)
        return x if high is None else self.hinge(x, high, -1)

    def extreme(self, a: Value, b: Value, sign: int) -> Value:
        """The greater, or with a sign of -1 the lesser."""
        a, b = alike(a, b)
        pick = np.maximum if sign > 0 else np.minimum
        result = summed(a, self.hinge(summed(b, a, -1.0), sign=sign))
        return result.narrow(pick(a.low, b.low), pick(a.high, b.high))

    def join(self, kind: str, a: Value, b: Value) -> Value:
        """By the name that either a float node or an integer operation has for it."""
        if kind in ("add", "subtract"):
            return summed(a, b, 1.0 if kind == "add" else -1.0)
        if kind == "multiply":
            return self.apply(SQUARE, a) if a is b else product(a, b)
        return self.extreme(a, b, {"max": 1, "maximum": 1, "min": -1, "minimum": -1}[kind])

    def reduce(self, kind: str, x: Value, groups: Sequence[Sequence[int]]) -> Value:
        """One lane for each group."""
        if kind == "add":
            return mapped(x, np.array([np.bincount(group, minlength=len(x)) for group in groups], np.float64))
        return tournament(lambda a, b: self.join(kind, a, b), x, groups)


def tournament(join: Callable[[Value, Value], Value], x: Value, groups: Sequence[Sequence[int]]) -> Value:
    """Each group's lanes joined in pairs, round by round."""
    left = [list(group) for group in groups]
    while pairs := [pair for group in left for pair in zip(group[0::2], group[1::2], strict=False)]:
        places = iter(range(len(x), len(x) + len(pairs)))
        left = [[next(places) for _ in group[1::2]] + group[len(group) // 2 * 2 :] for group in left]
        joined = join(*(gathered([x], side) for side in zip(*pairs, strict=True)))
        x = gathered([x, joined], [lane for group in left for lane in group])
        places = iter(range(len(x)))
        left = [[next(places) for _ in group] for group in left]
    return gathered([x], [group[0] for group in left])


def _range(function: Function, x: Value) -> tuple[Floats, Floats]:
    x = x.whole() if isinstance(function, Listed) else x
    return x.low, x.high
