"""The operations of the integer program.

Each reads named vectors and makes one. `reach` gives a range for every lane of the result from the ranges of
the sources. `kernel` gives the NumPy function, on arrays laid out [lane, sample] whose integer type holds
`magnitude`, so that nothing wraps. Where a sample is a stream of steps, these operations act on each step alone,
and the arrays have a column for each. `streams.py` has the operations that look across steps.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from netlathe.reference.arrays import Codes, Floats, cache_blocks, clipped, integer_type
from netlathe.reference.curves import Curve, Probe
from netlathe.reference.ports import Span, hull

_BLOCKS_A_PRODUCT = 8  # a matrix product is quickest on more columns than fit the nearest cache
_MOST_ENTRIES_LISTED = 1 << 16
Spans = tuple[Span, ...]
Kernel = Callable[..., Codes]
Index = Annotated[int, Meta(ge=0)]
Matrix = tuple[tuple[int, ...], ...]


class Operation(Struct, frozen=True, kw_only=True, tag_field="op", tag=str.lower):
    name: str  # of the result; from the user's model where it has one
    layer: str  # neighbours in one layer share a VHDL entity and a row of the report
    sources: tuple[str, ...]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        raise NotImplementedError

    def magnitude(self, sources: Sequence[Spans]) -> int:
        """A bound on every number that the kernel meets."""
        return max(span.magnitude for span in chain(*sources, self.reach(sources)))

    def kernel(self, magnitude: int) -> Kernel:
        raise NotImplementedError

    def length(self, sources: Sequence[int]) -> int:
        """The steps of the result in one sample, from those of the sources."""
        if len(set(sources)) != 1:
            raise ValueError(f'"{self.name}" joins streams of different lengths')
        return sources[0]

    def bind(self, sources: Sequence[Spans]) -> Kernel:
        """The function on [lane, column] arrays, in an integer type wide enough for these ranges."""
        magnitude = self.magnitude(sources)
        kernel, kind = self.kernel(magnitude), integer_type(magnitude)
        # NumPy is quickest along the longer axis, and a wide table's rows need not be turned for that.
        return lambda *arrays: kernel(
            *(x.astype(kind, order="C" if len(x) <= x.shape[1] else "K", copy=False) for x in arrays)
        )


def _column(values: Sequence[int], magnitude: int) -> Codes:
    return np.array(values, dtype=integer_type(magnitude))[:, None]


def _largest(values: Any) -> int:
    return int(np.abs(np.array(values, dtype=object)).max(initial=0))


@lru_cache(32)
def _as_array(matrix: Matrix) -> tuple[Codes, int]:
    """With its largest size. A search asks for each layer's several times, and hashing it is ten times as quick."""
    largest = max(max(map(max, matrix)), -min(map(min, matrix)), 1)
    return np.array(matrix, dtype=integer_type(largest)), largest


def _factors(matrix: Matrix, x: Sequence[Any]) -> tuple[Codes, Codes]:
    """As arrays of a type in which their product cannot overflow."""
    weights, largest = _as_array(matrix)
    kind = integer_type(largest * (_largest(x) + 1) * len(x))
    return weights.astype(kind), np.array(x, dtype=kind)


def _exact_type(magnitude: int) -> type:
    """The type for a matrix product. Floats are exact below their mantissa's limit, and far faster than integers."""
    return (
        np.float32 if magnitude < 1 << 24 else np.float64 if magnitude < 1 << 53 else integer_type(magnitude)
    )


def _limbs(values: Codes, bits: int) -> Iterator[tuple[int, Floats]]:
    """Shifts, and floats of so many bits that add up to the values at those shifts. The last has the sign."""
    largest = _largest(values)
    values = values.astype(integer_type(largest))
    *lower, top = range(0, largest.bit_length() + 1, bits)
    yield from ((shift, (values >> shift & (1 << bits) - 1).astype(np.float64)) for shift in lower)
    yield top, (values >> top).astype(np.float64)


def _product_kernel(matrix: Matrix, magnitude: int) -> Kernel:
    """`matrix @ x`."""
    kind, exact = integer_type(magnitude), _exact_type(magnitude)
    weights: Codes = _as_array(matrix)[0].astype(exact)
    if (np.count_nonzero(weights, axis=1) <= 1).all():  # a gain for each lane
        lanes, gains = (weights != 0).argmax(axis=1), _column([sum(row) for row in matrix], magnitude)
        return lambda x: gains * x[lanes].astype(kind, copy=False)

    def in_blocks(x: Codes) -> Codes:
        total: Codes = np.empty((len(weights), x.shape[1]), kind)
        for columns in cache_blocks(x.shape[1], len(x), _BLOCKS_A_PRODUCT):
            total[:, columns] = weights @ x[:, columns].astype(exact, copy=False)
        return total

    if exact is not object:
        return in_blocks
    # Long multiplication, in limbs whose products are exact in floats. Python's own integers are far slower.
    bits = (52 - weights.shape[1].bit_length()) // 2
    parts = list(_limbs(weights, bits))

    def product(x: Codes) -> Codes:
        total: Codes = np.zeros((len(weights), x.shape[1]), object)
        for shift, limb in _limbs(x, bits):
            for own_shift, part in parts:
                total += (part @ limb).astype(np.int64).astype(object) << shift + own_shift
        return total

    return product


def broadcast(*vectors: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Pair up the lanes of vectors; one of a single lane meets every lane of the others."""
    lanes = max(map(len, vectors))
    return list(zip(*(list(v) * lanes if len(v) == 1 else v for v in vectors), strict=True))


class Gather(Operation, frozen=True, kw_only=True):
    """Lanes picked, in any order and any number of times, from the sources laid end to end."""

    lanes: tuple[Index, ...]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        joined = list(chain(*sources))
        return tuple(joined[lane] for lane in self.lanes)

    def kernel(self, magnitude: int) -> Kernel:
        lanes = np.array(self.lanes, dtype=np.intp)
        return lambda *xs: (xs[0] if len(xs) == 1 else np.concatenate(xs))[lanes]


class Loadable(Struct, frozen=True):
    """The ranges within which an affine map's numbers may be replaced at run time."""

    weights: Span
    bias: Span
    # What the codes stand for, so that another model can be put in the same terms.
    input_scales: tuple[float, ...] = ()
    sum_scales: tuple[float, ...] = ()
    sum_offsets: tuple[float, ...] = ()


class Affine(Operation, frozen=True, kw_only=True):
    """`weights @ x + bias`. With no weights other than zero, it makes constants."""

    weights: Matrix  # [output][input]
    bias: tuple[int, ...]
    loadable: Loadable | None = None

    def reach(self, sources: Sequence[Spans]) -> Spans:
        (spans,) = sources
        if self.loadable:
            corners = [[w * x for w in self.loadable.weights for x in span] for span in spans]
            low, high = self.loadable.bias
            return (Span(low + sum(map(min, corners)), high + sum(map(max, corners))),) * len(self.bias)
        # Each weight meets its own worst input, so both ends are reachable.
        weights, ends = _factors(self.weights, spans)
        reached = (np.maximum(weights, 0) @ ends + np.minimum(weights, 0) @ ends[:, ::-1]).tolist()
        return tuple(Span(low + b, high + b) for (low, high), b in zip(reached, self.bias, strict=True))

    def magnitude(self, sources: Sequence[Spans]) -> int:
        weights, sizes = _factors(self.weights, [max(span.magnitude, 1) for span in sources[0]])
        return max(_largest(np.abs(weights) @ sizes) + _largest(self.bias), _largest(sizes))

    def kernel(self, magnitude: int) -> Kernel:
        product, bias = _product_kernel(self.weights, magnitude), _column(self.bias, magnitude)
        return lambda x: product(x) + bias

    def bind(self, sources: Sequence[Spans]) -> Kernel:
        """The product converts its factors a block at a time, so they need no wider copy."""
        return self.kernel(self.magnitude(sources))


class BlockAffine(Operation, frozen=True, kw_only=True):
    """An affine map whose matrix is block-diagonal, as in a grouped or depthwise convolution.

    The source's lanes and the rows both fall into `groups` equal runs, and each run of rows reads its own lanes.
    """

    weights: Matrix  # [output][input within its group]
    bias: tuple[int, ...]
    groups: Annotated[int, Meta(ge=1)]

    def _blocks(self, spans: Spans) -> list[tuple[Affine, Spans]]:
        rows, columns = len(self.bias) // self.groups, len(self.weights[0])
        if rows * self.groups != len(self.bias) or columns * self.groups != len(spans):
            raise ValueError(f'the lanes of "{self.name}" do not fall into {self.groups} groups')
        runs = [slice(group * rows, (group + 1) * rows) for group in range(self.groups)]
        return [
            (self._affine(self.weights[run], self.bias[run]), spans[group * columns : (group + 1) * columns])
            for group, run in enumerate(runs)
        ]

    def _affine(self, weights: Matrix, bias: tuple[int, ...]) -> Affine:
        return Affine(name=self.name, layer=self.layer, sources=self.sources, weights=weights, bias=bias)

    def dense(self) -> Affine:
        """The same map, with its zeros written out."""
        rows, zeros = len(self.bias) // self.groups, (0,) * len(self.weights[0])
        weights = tuple(
            zeros * (index // rows) + row + zeros * (self.groups - 1 - index // rows)
            for index, row in enumerate(self.weights)
        )
        return self._affine(weights, self.bias)

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return tuple(chain(*(block.reach([spans]) for block, spans in self._blocks(sources[0]))))

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return max(block.magnitude([spans]) for block, spans in self._blocks(sources[0]))

    def kernel(self, magnitude: int) -> Kernel:
        exact, bias = _exact_type(magnitude), _column(self.bias, magnitude)
        blocks: Codes = np.array(self.weights, dtype=exact).reshape(self.groups, -1, len(self.weights[0]))

        def product(x: Codes) -> Codes:
            sums = blocks @ x.astype(exact, copy=False).reshape(self.groups, blocks.shape[2], x.shape[1])
            return np.asarray(sums.reshape(len(bias), x.shape[1]).astype(bias.dtype, copy=False) + bias)

        return product


class Distance(Operation, frozen=True, kw_only=True):
    """The squared Euclidean distance to each centre."""

    centres: Matrix  # [centre][input]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        centres, (low, high) = np.array(self.centres, dtype=object), np.array(sources[0], dtype=object).T
        nearest = np.maximum(np.maximum(low - centres, centres - high), 0)
        farthest = np.maximum(centres - low, high - centres)
        return tuple(map(Span, (nearest**2).sum(axis=1), (farthest**2).sum(axis=1)))

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return len(sources[0]) * (_largest(sources[0]) + _largest(self.centres)) ** 2

    def kernel(self, magnitude: int) -> Kernel:
        product = _product_kernel(self.centres, magnitude)
        norms = _column([sum(c * c for c in centre) for centre in self.centres], magnitude)
        return lambda x: norms - 2 * product(x) + (x * x).sum(axis=0)


class Requantise(Operation, frozen=True, kw_only=True):
    """Drop low bits, rounding down, and saturate. To round to nearest, add half a step beforehand."""

    shifts: tuple[Index, ...]
    limits: Spans

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return tuple(
            Span(limit.clamp(span.low >> shift), limit.clamp(span.high >> shift))
            for span, shift, limit in zip(sources[0], self.shifts, self.limits, strict=True)
        )

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return max(_largest(sources[0]), _largest(self.limits))

    def kernel(self, magnitude: int) -> Kernel:
        shifts = _column(self.shifts, magnitude)
        lows, highs = (_column(ends, magnitude) for ends in zip(*self.limits, strict=True))

        def requantise(x: Codes) -> Codes:
            result: Codes = x >> shifts
            return clipped(result, lows, highs, out=result)

        return requantise


class Table(Operation, frozen=True, kw_only=True):
    """Each lane through one of the curves."""

    curves: tuple[Curve, ...]
    which: tuple[Index, ...]  # each lane's curve
    probes: tuple[Probe, ...] = ()  # of the first few curves

    def reach(self, sources: Sequence[Spans]) -> Spans:
        lanes = list(zip(self.which, sources[0], strict=True))
        reached = {(index, span): self.curves[index].reach(span) for index, span in set(lanes)}
        return tuple(reached[lane] for lane in lanes)

    def kernel(self, magnitude: int) -> Kernel:
        domains = [curve.domain for curve in self.curves]
        sizes = [high - low + 1 for low, high in domains]
        if sum(sizes) <= _MOST_ENTRIES_LISTED and max(magnitude, _largest(domains)) < 1 << 31:
            # One list of every result serves all the lanes at once, which matters in a recurrence's short calls.
            listed = np.concatenate(
                [c(np.arange(n) + d.low) for c, d, n in zip(self.curves, domains, sizes, strict=True)]
            )
            lows, highs = np.array(domains)[list(self.which)].T[:, :, None]
            starts = (np.cumsum(sizes) - sizes)[list(self.which), None] - lows
            return lambda x: listed.take(clipped(x, lows, highs) + starts).astype(x.dtype, copy=False)
        users = [np.flatnonzero(np.equal(self.which, index)) for index in range(len(self.curves))]

        def look_up(x: Codes) -> Codes:
            result = np.empty_like(x)
            for curve, lanes in zip(self.curves, users, strict=True):
                result[lanes] = curve(x[lanes])
            return result

        return look_up


class Iterate(Table, frozen=True, kw_only=True):
    """Each lane through its curve `steps` times over."""

    steps: Annotated[int, Meta(ge=1, le=4096)]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        spans = sources[0]
        for _ in range(self.steps):
            spans = Table.reach(self, [spans])
        return spans

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return max(_largest(sources[0]), _largest([curve.reach(curve.domain) for curve in self.curves]))

    def kernel(self, magnitude: int) -> Kernel:
        step = Table.kernel(self, magnitude)

        def iterate(x: Codes) -> Codes:
            for _ in range(self.steps):
                x = step(x)
            return x

        return iterate


MAX_LOOKUP_INPUTS = 6
Tap = tuple[Index, Annotated[int, Meta(ge=0, lt=4096)]]  # a lane, and a bit of its two's complement


class Lookup(Operation, frozen=True, kw_only=True):
    """Each lane is 0 or 1: a truth table of a few bits of the sources, which are laid end to end.

    A lane's taps spell a number, the first tap lowest, and the result is that bit of its table.
    """

    taps: tuple[Annotated[tuple[Tap, ...], Meta(max_length=MAX_LOOKUP_INPUTS)], ...]
    tables: tuple[int, ...]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        lanes = sum(map(len, sources))
        for taps, table in zip(self.taps, self.tables, strict=True):
            if table >> (1 << len(taps)) or any(lane >= lanes for lane, _ in taps):
                raise ValueError(f'a table of "{self.name}" does not fit its taps')
        return (Span(0, 1),) * len(self.tables)

    def kernel(self, magnitude: int) -> Kernel:
        used = sorted(set(chain(*self.taps)))
        # Row 0 stays zero, for the taps that a lane lacks.
        rows = {tap: row for row, tap in enumerate(used, 1)}
        filled = [[rows[tap] for tap in taps] + [0] * (MAX_LOOKUP_INPUTS - len(taps)) for taps in self.taps]
        wiring, tables = np.array(filled, np.intp), np.array(self.tables, np.uint64)[:, None]
        lanes, places = np.array(used, np.intp).reshape(-1, 2).T
        # Every bit above the magnitude's is the sign.
        shifts = _column(np.minimum(places, magnitude.bit_length()).tolist(), magnitude)

        def look_up(*xs: Codes) -> Codes:
            bits, start = np.zeros((len(used) + 1, xs[0].shape[1]), np.uint8), 0
            for x in xs:
                a, b = np.searchsorted(lanes, [start, start + len(x)])
                bits[a + 1 : b + 1] = x[lanes[a:b] - start] >> shifts[a:b] & 1
                start += len(x)
            address = sum(bits[column] * np.uint8(1 << place) for place, column in enumerate(wiring.T))
            return np.asarray(tables >> address & 1).astype(xs[0].dtype)

        return look_up


Pairwise = Literal["add", "subtract", "multiply", "min", "max", "at_least", "equal"]
_UFUNCS: dict[Pairwise, np.ufunc] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "at_least": np.greater_equal,
    "equal": np.equal,
}
_AT_CORNERS: dict[Pairwise, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "min": min,
    "max": max,
    "at_least": operator.ge,
}


def pairwise_reach(kind: Pairwise, a: Span, b: Span) -> Span:
    if kind == "equal":
        return Span(int(a.low == a.high == b.low == b.high), int(a.low <= b.high and b.low <= a.high))
    corners = [int(_AT_CORNERS[kind](x, y)) for x in a for y in b]
    return Span(min(corners), max(corners))


class Elementwise(Operation, frozen=True, kw_only=True):
    """Two sources, lane by lane. Comparisons give 0 or 1, on which min is AND and max is OR."""

    kind: Pairwise

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return tuple(pairwise_reach(self.kind, a, b) for a, b in broadcast(*sources))

    def kernel(self, magnitude: int) -> Kernel:
        return lambda a, b: _UFUNCS[self.kind](a, b).astype(np.result_type(a, b), copy=False)


class Select(Operation, frozen=True, kw_only=True):
    """The second source where the first is positive, else the third."""

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return tuple(hull([a, b]) for _, a, b in broadcast(*sources))

    def kernel(self, magnitude: int) -> Kernel:
        return lambda condition, a, b: np.asarray(np.where(condition > 0, a, b))


class Reduce(Operation, frozen=True, kw_only=True):
    """One result for each group of lanes."""

    kind: Literal["add", "min", "max"]
    groups: tuple[Annotated[tuple[Index, ...], Meta(min_length=1)], ...]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        combine: Any = {"add": sum, "min": min, "max": max}[self.kind]
        ends = [zip(*(sources[0][lane] for lane in group), strict=True) for group in self.groups]
        return tuple(Span(*map(combine, lows_and_highs)) for lows_and_highs in ends)

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return _largest(sources[0]) * (max(map(len, self.groups)) if self.kind == "add" else 1)

    def kernel(self, magnitude: int) -> Kernel:
        return lambda x: np.stack([_UFUNCS[self.kind].reduce(x[list(group)]) for group in self.groups])


class ArgBest(Operation, frozen=True, kw_only=True):
    """The index of the greatest or least lane. The lowest index wins a tie."""

    kind: Literal["max", "min"] = "max"

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return (Span(0, len(sources[0]) - 1),)

    def kernel(self, magnitude: int) -> Kernel:
        return lambda x: (x.argmax(axis=0) if self.kind == "max" else x.argmin(axis=0))[None]


class Divide(Operation, frozen=True, kw_only=True):
    """The first source over the second, rounded down and saturated to `bits` bits. Neither may be negative.

    Division by zero saturates.
    """

    bits: Annotated[int, Meta(ge=1, le=128)]

    def reach(self, sources: Sequence[Spans]) -> Spans:
        if any(span.signed for span in chain(*sources)):
            raise ValueError("a division has an operand that may be negative")
        top = (1 << self.bits) - 1

        def quotient(numerator: int, denominator: int) -> int:
            return min(numerator // denominator, top) if denominator else top

        return tuple(Span(quotient(n.low, d.high), quotient(n.high, d.low)) for n, d in broadcast(*sources))

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return max(Operation.magnitude(self, sources), (1 << self.bits) - 1)

    def kernel(self, magnitude: int) -> Kernel:
        top = (1 << self.bits) - 1
        return lambda n, d: np.where(d > 0, np.minimum(n // np.maximum(d, 1), top), top)


class Delay(Operation, frozen=True, kw_only=True):
    """The source for the last `depth` accepted samples, oldest first and this one last."""

    depth: Annotated[int, Meta(ge=1, le=4096)]
    primed: bool = False  # whether the first sample after reset stands in for those before it; if not, 0 does

    def reach(self, sources: Sequence[Spans]) -> Spans:
        or_zero = tuple(hull([span, Span(0, 0)]) for span in sources[0])
        return (sources[0] if self.primed else or_zero) * (self.depth - 1) + sources[0]

    def kernel(self, magnitude: int) -> Kernel:
        history: Codes | None = None

        def delay(x: Codes) -> Codes:
            nonlocal history
            if history is None:
                history = np.repeat(x[:, :1] * int(self.primed), self.depth - 1, axis=1)
            samples = x.shape[1]
            line = np.concatenate([history, x], axis=1)
            history = line[:, samples:]
            return np.concatenate([line[:, tap : tap + samples] for tap in range(self.depth)])

        return delay


AnyOperation = (
    Gather
    | Affine
    | BlockAffine
    | Distance
    | Requantise
    | Table
    | Iterate
    | Lookup
    | Elementwise
    | Select
    | Reduce
    | ArgBest
    | Divide
    | Delay
)
