"""The centroid without a grid.

The area under a term clipped at a level is a function of that level alone, so it is one table. Where terms overlap,
max(a, b) = a + b - min(a, b), and the min of two clipped terms is their common part clipped at the lower level:
one more table. Inclusion and exclusion carry that on to any number of terms, exactly.

Scaled terms have no such form, and many wide terms have too many overlaps. Those are cut into as few strips as the
error allows, each of which takes the greatest area of any term in it. Under probor or the Einstein sum, a strip
takes the aggregate of its terms' mean heights: a table turns each into a number that adds, and another turns back.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import log2
from typing import NamedTuple

import numpy as np

from netlathe.gen import prices
from netlathe.gen.quantise.curves import Function
from netlathe.reference.arrays import Floats
from netlathe.reference.models.mamdani_outputs import Centroid

_OVERLAPS_A_TERM = 5
_AREA_RANGE = 16  # the widest term's table may have this many times the levels of the narrowest
_STRIP_GUARD = 2  # strips are small and many, so their areas are rounded finer by this factor
_MOMENT_STEPS = 16  # in the output's range
_KNOTS = 513  # of an area whose slope changes smoothly
_FAINTEST_PIECE = 1e-3
_NEARLY_ONE = 1 - 2.0**-11

# Each conorm's additive generator, and its inverse.
GENERATORS: dict[str, tuple[Function, Function]] = {
    "probor": (lambda h: -np.log1p(-np.minimum(h, _NEARLY_ONE)), lambda t: -np.expm1(-t)),
    "einstein": (lambda h: np.arctanh(np.minimum(h, _NEARLY_ONE)), np.tanh),
}


class Piece(NamedTuple):
    """A shape that is clipped or scaled to the lowest level of some groups of rules."""

    groups: tuple[int, ...]
    shape: Floats


class Pieces(NamedTuple):
    """What to build. Each mass is a piece's area or, where there are strips, the greatest area in a strip."""

    rules: Sequence[Sequence[int]]  # of each group, whose level is their greatest strength
    groups: Sequence[Sequence[int]]  # of each piece, whose level is their least
    areas: Sequence[Function]  # of each piece, by its level
    moments: Sequence[Function]  # likewise, about its centre; none where centres cannot move
    strips: Sequence[Sequence[int]]
    # If there are any, `areas` are summed in each strip and passed through these.
    strip_areas: Sequence[Function]
    signs: Floats  # of each mass
    centres: Floats
    scaled: bool  # whether areas are proportional to levels
    points: int  # the greatest area there can be
    typical_area: float  # which should get as many steps as a strength has
    gain: float  # a moment's step over an area's


def _exclusive_groups(centroid: Centroid, strengths: Floats) -> tuple[list[list[int]], Floats]:
    """Rules that share a term and never fire together, for which any aggregate is their greatest; and the terms."""
    groups: list[list[int]] = []
    shapes: list[Floats] = []
    for rules, shape in zip(centroid.groups, centroid.shapes, strict=True):
        fired = strengths[strengths[:, rules].any(axis=1)]
        same = (group for group, other in zip(groups, shapes, strict=True) if np.array_equal(shape, other))
        if len(fired) and (group := next((g for g in same if not fired[:, g].any()), None)):
            group += rules
        else:
            groups.append(list(rules))
            shapes.append(shape)
    return groups, np.array(shapes)


class CentroidPlan:
    def __init__(self, centroid: Centroid, strengths: Floats, error_range: float) -> None:
        """`strengths` [row, rule] are those on which an approximation's error is judged."""
        self.centroid, self.error_range = centroid, error_range
        moments, masses = centroid(strengths)
        fired = masses > 0
        self.scaled, self.generator = centroid.implication == "product", GENERATORS.get(centroid.aggregation)
        self.shapes: Floats
        self.groups, self.shapes = (
            _exclusive_groups(centroid, strengths) if self.generator else (centroid.groups, centroid.shapes)
        )
        self.levels = np.array([strengths[:, rules].max(axis=1)[fired] for rules in self.groups])
        self.masses = masses[fired]
        self.answers = moments[fired] / self.masses
        self.terms = [Piece((n,), shape) for n, shape in enumerate(self.shapes) if shape.any()]
        self.ends = (float(centroid.grid[0]), float(centroid.grid[-1]))

    def _integral(self, shape: Floats, weights: Floats | float = 1.0) -> Function:
        """The weighted sum of the shape's points, as a function of its level."""
        bends: Floats = {"min": shape, "product": np.empty(0), "einstein": np.linspace(0, 1, _KNOTS)}[
            self.centroid.implication
        ]
        knots = np.unique([0.0, *bends, 1.0])
        sums = (np.ones_like(shape) * weights) @ self.centroid.implied(knots, shape)
        return lambda levels: np.interp(levels, knots, sums)

    def _centre(self, shape: Floats) -> float:
        return float(self.centroid.grid @ shape / shape.sum())

    def _table(self, piece: Piece) -> Function:
        """Its area by its level; or, under a conorm with a generator, that of its mean height."""
        area, points, generator = self._integral(piece.shape), np.count_nonzero(piece.shape), self.generator
        return area if generator is None else lambda levels: generator[0](area(levels) / points)

    def _area(self, piece: Piece) -> Floats:
        return self._table(piece)(self.levels[list(piece.groups)].min(axis=0))

    def _from_sum(self, strip: Sequence[Piece]) -> Function:
        points, generator = np.count_nonzero(strip[0].shape), self.generator
        assert generator is not None
        return lambda sums: points * generator[1](sums)

    def _strip_area(self, strip: Sequence[Piece]) -> Floats:
        areas = np.array(list(map(self._area, strip)))
        return self._from_sum(strip)(areas.sum(axis=0)) if self.generator else areas.max(axis=0)

    def _distortion(self, errors: Floats) -> float:
        return float(np.sum((errors / self.error_range) ** 2) / max(len(errors), 1))

    def _overlaps(self, price: float) -> list[Piece] | None:
        """Those that matter, or none if that way is closed."""
        if self.generator:
            return None
        found: list[Piece] = []
        latest = [] if self.centroid.aggregation == "sum" else self.terms
        while latest:
            joined = (
                Piece(piece.groups + term.groups, np.minimum(piece.shape, term.shape))
                for piece in latest
                for term in self.terms
                if term.groups[0] > piece.groups[-1]
            )
            latest = [piece for piece in joined if piece.shape.any() and self._matters(piece, price)]
            found += latest
            if len(found) > _OVERLAPS_A_TERM * len(self.terms) * (self.centroid.implication == "min"):
                return None
        return found

    def _matters(self, overlap: Piece, price: float) -> bool:
        lever = np.abs(self._centre(overlap.shape) - self.answers) + (self.ends[1] - self.ends[0]) / 16
        return self._distortion(self._area(overlap) / self.masses * lever) > price * prices.FUZZY_OVERLAP

    def _cut(self, width: int) -> list[list[Piece]]:
        """Strips of at most `width` points, each as the terms' parts within it."""
        shapes, points = self.shapes, np.arange(len(self.centroid.grid))
        present = shapes > (_FAINTEST_PIECE if self.generator else 0)
        changes = [0, *np.flatnonzero(np.diff(present).any(axis=0)) + 1, len(points)]
        strips = []
        for start, end in pairwise(changes):
            terms = np.flatnonzero(present[:, start]).tolist()
            count = 1 if len(terms) == 1 and self.scaled else -(-(end - start) // width)
            for part in np.array_split(points[start:end], count) if terms else ():
                strips.append([Piece((n,), np.where(np.isin(points, part), shapes[n], 0)) for n in terms])
        return strips

    def _strip_centres(self, strips: Sequence[Sequence[Piece]]) -> Floats:
        return np.array([self._centre(np.sum([piece.shape for piece in strip], axis=0)) for strip in strips])

    def _strips(self, price: float) -> list[list[Piece]]:
        best: tuple[float, list[list[Piece]]] = (np.inf, [])
        for width in np.unique(np.geomspace(1, len(self.centroid.grid), 16).astype(int))[::-1]:
            strips = self._cut(int(width))
            if (cost := price * prices.FUZZY_STRIP * sum(map(len, strips))) > best[0]:
                break
            areas = np.array(list(map(self._strip_area, strips)))
            masses = np.maximum(areas.sum(axis=0), 1e-300)
            cost += self._distortion(self._strip_centres(strips) @ areas / masses - self.answers)
            best = min(best, (cost, strips), key=lambda choice: choice[0])
        return best[1]

    def pieces(self, price: float) -> Pieces:
        centroid, areas = self.centroid, [float(term.shape.sum()) for term in self.terms]
        typical, moments, lanes = max(min(areas), max(areas) / _AREA_RANGE), [], []
        strips: list[list[Piece]] = []
        if (overlaps := self._overlaps(price)) is None:
            strips = self._strips(price)
            pieces, typical = [piece for strip in strips for piece in strip], typical / _STRIP_GUARD
            lanes = [range(*ends) for ends in pairwise(np.cumsum([0, *map(len, strips)]))]
            signs, centres = np.ones(len(strips)), self._strip_centres(strips)
        else:
            pieces = self.terms + overlaps
            signs = np.array([1.0 if len(piece.groups) % 2 else -1.0 for piece in pieces])
            centres = np.array([self._centre(piece.shape) for piece in pieces])
            if not self.scaled:
                # A lopsided piece's centre moves with its level. For a symmetric one, this is zero.
                moments = [
                    self._integral(p.shape, centroid.grid - c) for p, c in zip(pieces, centres, strict=True)
                ]
        return Pieces(
            rules=self.groups,
            groups=[piece.groups for piece in pieces],
            areas=list(map(self._table, pieces)),
            moments=moments,
            strips=lanes,
            strip_areas=list(map(self._from_sum, strips)) if self.generator else [],
            signs=signs,
            centres=centres,
            scaled=self.scaled,
            points=len(centroid.grid),
            typical_area=typical,
            gain=2.0 ** round(log2((self.ends[1] - self.ends[0]) / _MOMENT_STEPS)),
        )
