"""Rows made from the user's: noisy copies, rows far out in the tails, and rows across the declared ranges.

Everything here works on stretches [stretch, row, column] of consecutive rows, so that a series needs no code of
its own. In any other table a stretch is one row.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netlathe.gen.judge.domain import Domain
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.threads import in_threads

_WIDEST_JITTER = 0.5  # standard deviations
_ROWS_AT_WIDEST = 600
_LEAST_UNSEEN = 0.1  # columns for each row; with fewer, no white noise is added
_WHITE_PERIOD = 2_097_143  # a prime, so that no two copies start at the same place
_TAIL_JITTER = 0.6  # times the width, as a share of how far a value lies into its tail
_TAIL_RATIO = 3.0  # between the chances of one level of a tail and the next
_MOST_ROWS_A_LEVEL = 32
_ROWS_FOR_SLOPES, _CELLS_FOR_SLOPES = 3000, 1_000_000


class Weighted(NamedTuple):
    stretches: Floats
    weights: Floats  # the share of new rows that each stands for


class Copies(NamedTuple):
    """The random draws behind some noisy copies. Most copies near a rare class are dropped, so few are ever held."""

    starts: Codes
    others: Codes  # the noise is the stretch from here less that from `thirds`, times `gains`
    thirds: Codes
    gains: Floats
    outwards: Floats  # times how far each value lies into its tail
    white: Codes  # a place in the maker's white noise
    swapped: Codes  # [copy, categorical column]: whether it takes the other stretch's category

    def take(self, which: Codes | slice) -> "Copies":
        return Copies(*(draws[which] for draws in self))


def jitter_width(rows: Codes | int) -> Floats:
    """The fewer the real rows, the more noise it takes to fill the gaps between them."""
    return np.asarray(_WIDEST_JITTER * np.minimum(1.0, (_ROWS_AT_WIDEST / np.maximum(rows, 1)) ** 0.5))


class Maker:
    def __init__(self, rows: Floats, window: int, domain: Domain, generator: np.random.Generator) -> None:
        """`rows` are the distinct ones, or the whole of a series."""
        self.rows, self.window, self.domain, self.generator = rows, window, domain, generator
        # With hardly more rows than columns, new rows also vary in directions that these do not.
        unseen = min(rows.shape[1] / len(rows), _WIDEST_JITTER)
        self._unseen = unseen * (unseen > _LEAST_UNSEEN)
        self._white, self._white_used = np.empty(0, np.float32), 0

    def stretches(self, starts: Codes, length: int) -> Floats:
        return np.asarray(self.rows[starts[:, None] + np.arange(length)])

    def _any_starts(self, count: int, length: int) -> Codes:
        return self.generator.integers(len(self.rows) - length + 1, size=count)

    def _any(self, count: int, length: int) -> Floats:
        return self.stretches(self._any_starts(count, length), length)

    def noisy(self, starts: Codes, width: float, length: int) -> Copies:
        """Copies of the stretches from these starts, with noise of about `width` deviations.

        A model has usually been trained on these rows, and is surer of them than it will be of new ones. The
        noise is made of differences between stretches, so it keeps their correlations and constant columns.
        """
        generator, count = self.generator, len(starts)
        others, thirds = self._any_starts(count, length), self._any_starts(count, length)
        gains = width / np.sqrt(2) * generator.standard_normal((count, 1, 1))
        # Rows are far apart in a sparse or heavy tail, and a class's edge may lie in a gap between them.
        outwards = _TAIL_JITTER * width * generator.standard_normal((count, 1, 1))
        white = self._white_places(count, length * self.rows.shape[1])
        # Nothing lies between two categories, so a few copies take another row's.
        swapped = width**2 / 2 > generator.random((np.count_nonzero(self.domain.categorical), count)).T
        return Copies(starts, others, thirds, gains, outwards, white, swapped)

    def _white_places(self, count: int, cells: int) -> Codes:
        """Where the white noise of so many more copies starts. Past its period it is used again, in other columns."""
        first, self._white_used = self._white_used, self._white_used + count * cells
        if self._unseen:
            if not len(self._white):
                self._white = np.empty(_WHITE_PERIOD + cells, np.float32)
            self.generator.standard_normal(dtype=np.float32, out=self._white[first : self._white_used])
        return (first + cells * np.arange(count)) % _WHITE_PERIOD

    def made(self, copies: Copies, length: int) -> Floats:
        """The copies as stretches."""
        domain, made = self.domain, np.empty((len(copies.starts), length, self.rows.shape[1]))
        cells, categorical = length * self.rows.shape[1], np.flatnonzero(domain.categorical)
        if self._unseen:
            runs, deviations = sliding_window_view(self._white, cells), self._unseen * self._deviations

        def fill(part: slice) -> None:
            starts, others, thirds, gains, outwards, white, swapped = copies.take(part)
            bases, noise = self.stretches(starts, length), self.stretches(others, length)
            categories = np.where(swapped[:, None], noise[:, :, categorical], bases[:, :, categorical])
            noise -= self.stretches(thirds, length)
            noise[:, :, domain.drifting] -= noise[:, :1, domain.drifting]
            noise *= gains
            noise += outwards * domain.into_the_tails(bases)
            if self._unseen:
                noise += runs[white].reshape(noise.shape) * deviations
            noise += bases
            made[part] = domain.like_the_rows(domain.reflected(noise))
            made[part, :, categorical] = categories

        in_threads(fill, cache_blocks(len(made), cells))
        return made

    @cached_property
    def _deviations(self) -> Floats:
        return np.asarray(self.rows.std(axis=0) * ~self.domain.drifting)

    def _around_one_row(self, count: int) -> Floats:
        """Stretches in which every window holds the middle row, each at another age."""
        return self._any(count, min(2 * self.window - 1, len(self.rows)))

    def _place(self, stretches: Floats, which: Codes, columns: Codes, values: Floats) -> None:
        """Put values in the middle rows. A column that drifts takes a step of that size, and stays there."""
        middle, drifts = self.window - 1, self.domain.drifting[columns]
        stretches[which[~drifts], middle, columns[~drifts]] = values[~drifts]
        at, columns = which[drifts], columns[drifts]
        steps = stretches[at, middle, columns] - stretches[at, middle - 1, columns]
        stretches[at, middle:, columns] += (values[drifts] - steps)[:, None]

    def _following(self, moves: Floats, length: int) -> Floats:
        """How stretches' cells follow moves [stretch, column] of their middle rows, by regression on each column."""
        free = ~(self.domain.drifting | self.domain.categorical)
        some = self._any(min(_ROWS_FOR_SLOPES, _CELLS_FOR_SLOPES // (length * len(free)) + 2), length) * free
        some -= some.mean(axis=0)
        middle = some[:, self.window - 1]
        per_square = middle / np.maximum((middle**2).sum(axis=0), 1e-300)
        # A wide table's slopes, which would be of every column on every other, are never formed.
        found = np.linalg.multi_dot([moves, per_square.T, some.reshape(len(some), -1)])
        return np.asarray(found.reshape(len(moves), length, -1))

    def in_the_tails(self, commonest: float, count: int) -> Weighted:
        """About `count` samples with a value that comes with a chance of `commonest` or less.

        The other cells move with that value as far as they are correlated with it. Where there are many columns, several share a row, since their squared errors add.
        """
        domain, rarest = self.domain, self.domain.rarest or commonest
        usual = domain.passed_with(1)
        ends, columns = np.nonzero(domain.passed_with(rarest) != usual)
        if rarest >= commonest or not len(ends):
            return Weighted(self._around_one_row(0), np.empty(0))
        each = min(len(ends), _MOST_ROWS_A_LEVEL, max(count // self.window // 4, 2))
        levels = int(np.ceil(np.log(commonest / rarest) / np.log(_TAIL_RATIO)))
        levels = min(levels, max(count // self.window // each, 1))
        repeats = max(count // self.window // each // levels, 1)
        edges = np.geomspace(commonest, rarest, levels + 1)
        # The two ends of a column must not meet in one row.
        places = np.arange(len(ends))
        if each < len(ends):
            places = ends * (each // 2) + columns % (each // 2)
        stretches = self._around_one_row(levels * repeats * each)
        chances = np.sqrt(edges[:-1] * edges[1:])
        values = np.repeat([domain.passed_with(p)[ends, columns] for p in chances], repeats, axis=0).ravel()
        which = (np.arange(0, len(stretches), each)[:, None] + places).ravel()
        moved = np.tile(columns, levels * repeats)
        moves = np.zeros(stretches[:, 0].shape)
        moves[which, moved] = values - stretches[which, self.window - 1, moved]
        # Columns that share a row may well pull the same way, and that is not done twice.
        stretches = stretches + self._following(moves, stretches.shape[1]) / -(-len(ends) // each)
        self._place(stretches := np.clip(stretches, *domain.reach), which, moved, values)
        return Weighted(domain.like_the_rows(stretches), np.repeat(-np.diff(edges) / repeats, repeats * each))

    def at_the_ends(self, count: int) -> Floats:
        """Ordinary rows but for one value, which is at an end of the range that the core is to follow."""
        domain = self.domain
        columns = np.flatnonzero(domain.held & domain.numeric & (domain.ends[0] < domain.ends[1]))
        stretches = self._around_one_row(max(count // self.window, 2) * bool(len(columns)))
        which = np.arange(len(stretches))
        columns = np.resize(self.generator.permutation(columns).repeat(2), len(which))
        self._place(stretches, which, columns, domain.ends[which % 2, columns])
        stretches[which, :, columns] = domain.as_codes_give(stretches, domain.held)[which, :, columns]
        return stretches

    def across_the_ranges(self, count: int, length: int) -> Floats:
        """Rows whose declared columns are drawn evenly from their ranges, and whose others are as usual."""
        domain = self.domain
        drawn = domain.is_declared & ~domain.drifting
        stretches = self._any(-(-count // (length - self.window + 1)) * drawn.any(), length)
        low, high = domain.declared[:, drawn]
        stretches[:, :, drawn] = self.generator.uniform(low, high, stretches[:, :, drawn].shape)
        return domain.as_codes_give(stretches, drawn)

    def at_zero(self, fields: Domain) -> Floats:
        """The all-zero input, where a controller rests, if the core is to follow it in all its fields."""
        on_port = not any(number.off_grid(np.zeros(1)).any() for number in fields.formats.values())
        within = fields.numeric and on_port and ((fields.ends[0] <= 0) & (fields.ends[1] >= 0)).all()
        return np.zeros((int(within), self.window, self.rows.shape[1]))
