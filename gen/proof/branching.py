"""Branch and bound over boxes of input codes, and the search for the worst error that goes with it."""

import math
from typing import NamedTuple

import numpy as np

from netlathe.gen.proof.difference import Difference
from netlathe.reference.arrays import Codes, Floats

_FEW_CODES = 64  # checking so many takes about as long as bounding their box
_CODES_AT_ONCE, _BOXES_AT_ONCE = 1 << 16, 512
_MOST_CORNERS = 1 << 24  # coordinates of the boxes that are kept, which bounds the memory
# Boxes at each depth of a forecast; the worst few are followed for certain.
_FEWEST_SAMPLED, _ALWAYS_SAMPLED = 64, 8
_FORECASTS = 8  # in the course of a proof
_FORECAST_A_DEPTH = 1 / 7000  # of the proof's work
# A box's descendants grow as about this power of its bound. With 2, most forecasts were several times too low.
_DESCENDANTS = 0.75
_LARGEST_ON_THE_HEAP = 31 << 20  # bytes
_KEPT_POINTS, _POINTS_A_ROUND = 128, 4096


def search_worst(difference: Difference, rounds: int) -> None:
    """An evolution strategy: the worst points so far breed neighbours, at every scale from one code up."""
    generator, extents = np.random.default_rng(rounds), difference.high - difference.low
    points = np.vstack([difference.worst_at, difference.some_codes(rounds * _POINTS_A_ROUND // 2, generator)])
    errors = np.vstack(
        [difference.at(part) for part in np.array_split(points, 1 + len(points) // _CODES_AT_ONCE)]
    )
    for _ in range(rounds):
        kept = np.unique(np.argsort(-errors, axis=0)[: max(_KEPT_POINTS // errors.shape[1], 1)])
        children = points[generator.choice(kept, _POINTS_A_ROUND)]
        scales = (1.0 + extents / 8) ** generator.random((len(children), 1))
        moves = generator.normal(0, scales) * (generator.random(children.shape) < 0.7)
        children = np.clip(children + np.rint(moves).astype(np.int64), difference.low, difference.high)
        children = (
            children[(children[:, None] != points[kept]).any(axis=2).all(axis=1)]
            if len(extents) < 9
            else children
        )
        if len(children):
            points, errors = (
                np.vstack([points[kept], children]),
                np.vstack([errors[kept], difference.at(children)]),
            )


class Boxes(NamedTuple):
    low: Codes  # [box, axis]
    high: Codes
    bounds: Floats  # [box, output]
    axes: Codes  # along which to split each; -1 where every code was checked

    def only(self, which: Codes) -> "Boxes":
        return Boxes(*(part[which] for part in self))

    def replaced(self, places: Codes, others: "Boxes") -> "Boxes":
        """It overwrites these boxes, since there may be millions, and copies them only once."""
        for part, new in zip(self, others, strict=True):
            part[places[: len(new)]] = new[: len(places)]
        if len(others.low) < len(places):
            return Boxes(*(np.delete(part, places[len(others.low) :], axis=0) for part in self))
        return Boxes(
            *(np.concatenate([part, new[len(places) :]]) for part, new in zip(self, others, strict=True))
        )


class Branching:
    """Boxes that cover the domain. The proof is done when all their bounds are within 1."""

    def __init__(self, difference: Difference, work: float) -> None:
        """If checking every code takes less than `work`, that is the proof."""
        self.difference, self.work = difference, work
        self.codes = math.prod((difference.high - difference.low + 1).tolist())
        self.exhaustive = self.codes * difference.work_a_code <= work
        self.codes_checked = self.boxes_closed = 0
        # The greatest bounds of the boxes that are finished with.
        self._closed = np.zeros(len(difference.limits))
        self._open: Boxes | None = None
        self._sampled = _FEWEST_SAMPLED

    def _checked(self, low: Codes, sizes: Codes, numbers: Codes) -> Floats:
        """The errors at the codes that have these numbers within their boxes."""
        strides = np.cumprod(sizes, axis=-1) // sizes
        return self.difference.at(low + numbers[:, None] // strides % sizes) + self.difference.checking_error

    def _bounded(self, low: Codes, high: Codes) -> Boxes:
        sizes = high - low + 1
        few = np.log2(sizes).sum(axis=1) <= math.log2(_FEW_CODES)
        bounds, axes = np.zeros((len(low), len(self._closed))), np.full(len(low), -1)
        if few.any():
            counts = sizes[few].prod(axis=1)
            starts, owners = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
            errors = self._checked(
                low[few][owners], sizes[few][owners], np.arange(len(owners)) - starts[owners]
            )
            bounds[few] = np.maximum.reduceat(errors, starts)
        if not few.all():
            bounds[~few], axes[~few] = self.difference.over(low[~few], high[~few])
        return Boxes(low, high, bounds, axes)

    def _halves(self, boxes: Boxes) -> Boxes:
        """Cut at a round number, so that a box comes to lie within one step of an input that drops its low bits."""
        at = np.arange(len(boxes.axes)), boxes.axes
        low, high = boxes.low[at], boxes.high[at] + 1
        grain = 1 << np.maximum(np.frexp(high - low)[1].astype(np.int64) - 2, 0)
        cut = (low + high + grain) // (2 * grain) * grain
        upper, lower = boxes.low.copy(), boxes.high.copy()
        upper[at], lower[at] = cut, cut - 1
        halves = self._bounded(np.vstack([boxes.low, upper]), np.vstack([lower, boxes.high]))
        return halves._replace(bounds=np.minimum(halves.bounds, np.vstack([boxes.bounds] * 2)))

    def _root(self) -> Boxes:
        return self._bounded(self.difference.low[None], self.difference.high[None])

    def looks_provable(self) -> bool:
        return self.prove() if self.exhaustive else self._looks_within(self._root(), self.work)

    def _looks_within(self, boxes: Boxes, work: float) -> bool:
        """Whether the work should close these boxes, by Knuth's estimate of a tree's size from a weighted sample."""
        difference, generator = self.difference, np.random.default_rng(0)
        weights, total = np.ones(len(boxes.low)), 0.0
        while (open_ := boxes.bounds.max(axis=1) > 1).any():
            boxes, weights = boxes.only(open_), weights[open_]
            if (boxes.axes < 0).any():
                return False
            excess = np.minimum(boxes.bounds.max(axis=1), 1e6) ** _DESCENDANTS
            chances = np.minimum(self._sampled * weights * excess / (weights @ excess), 1)
            chances[np.argsort(-excess)[: _ALWAYS_SAMPLED if len(weights) > self._sampled else None]] = 1
            kept, before = generator.random(len(chances)) < chances, difference.work
            boxes, weights = self._halves(boxes.only(kept)), np.tile(weights[kept] / chances[kept], 2)
            each = (difference.work - before) / len(weights)
            self._sampled = max(_FEWEST_SAMPLED, int(self.work * _FORECAST_A_DEPTH / each))
            if (total := total + weights.sum() * each) > work:
                return False
        return True

    @property
    def bounds(self) -> Floats:
        return np.maximum(self._closed, self._open.bounds.max(axis=0, initial=0) if self._open else 0)

    @property
    def boxes(self) -> int:
        return self.boxes_closed + (len(self._open.low) if self._open else 0)

    def _check_all(self) -> None:
        difference = self.difference
        while self.codes_checked < self.codes and self._closed.max() <= 1:
            numbers = np.arange(self.codes_checked, min(self.codes_checked + _CODES_AT_ONCE, self.codes))
            errors = self._checked(difference.low, difference.high - difference.low + 1, numbers)
            self._closed = np.maximum(self._closed, errors.max(axis=0))
            self.codes_checked += len(numbers)

    def _still_open(self, boxes: Boxes) -> Boxes:
        done = (boxes.axes < 0) | (boxes.bounds <= self.difference.worst).all(axis=1)
        self._closed = np.maximum(self._closed, boxes.bounds[done].max(axis=0, initial=0))
        self.boxes_closed += int(done.sum())
        return boxes.only(~done)

    def refine(self, goals: Floats, work: float) -> None:
        """Split the worst boxes until all are within the goals [output], or the work is spent, or a code is over 1."""
        # Freeing so large a block makes glibc keep its heap from batch to batch. Page faults took a third of the time.
        np.empty(_LARGEST_ON_THE_HEAP, np.uint8)
        self._open, end = self._open or self._still_open(self._root()), self.difference.work + work
        while (
            self.difference.work <= end and self._closed.max() <= 1 and self._open.low.size <= _MOST_CORNERS
        ):
            excess = (self._open.bounds / goals).max(axis=1)
            if not len(over := np.flatnonzero(excess > 1)):
                return
            worst = over[np.argsort(-excess[over])[: max(_BOXES_AT_ONCE, len(over) // 8)]]
            self._open = self._open.replaced(worst, self._still_open(self._halves(self._open.only(worst))))

    def prove(self, patience: float = 1.0) -> bool:
        """`patience` multiplies the work allowed. The boxes left open show a hard spot early, and then it gives up."""
        if self.exhaustive:
            self._check_all()
            return bool(self.bounds.max() <= 1)
        for left in reversed(range(_FORECASTS)):
            self.refine(np.ones(len(self._closed)), step := patience * self.work / _FORECASTS)
            assert self._open
            if self._closed.max() > 1 or not self._looks_within(self._open, left * step):
                break
        return bool(self.bounds.max() <= 1)
