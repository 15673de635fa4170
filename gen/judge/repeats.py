"""Counting a table's repeated rows once, and keeping apart those that come often."""

from typing import NamedTuple

import numpy as np

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.splits import first_copies, firsts_of, row_groups

OFTEN = 1e-3  # a row that is this share of the table is judged by itself
# Rows are nearly the same if they share a cell that is this much of each column's spread. They are repeats with
# noise, and not just dense, if cells hold several rows and much larger cells would hold hardly more.
_CELL, _LARGER, _ROWS_A_CELL = 1 / 32, 4, 4
_CELLS_TRIED = 400_000
_NOISY_ROWS_JUDGED = 2000


class Repeats(NamedTuple):
    distinct: Floats  # the rows that count as evidence
    often: Floats  # rows that matter beyond that
    shares: Floats  # of the table, for each of those

    @classmethod
    def none(cls, rows: Floats) -> "Repeats":
        return cls(rows, rows[:0], np.empty(0))


def _one_of_each_cluster(rows: Floats) -> Codes | None:
    """Where the rows are a few readings, each logged many times with a little noise, one row of each."""
    some = rows[:: 1 + rows.size // _CELLS_TRIED]
    low, high = np.quantile(some, [0.1, 0.9], axis=0)
    spreads = np.where(high > low, high - low, np.ptp(some, axis=0))
    cell = _CELL * np.where(spreads > 0, spreads, 1)
    fine, coarse = (len(first_copies(np.floor(some / size))) for size in (cell, _LARGER * cell))
    if fine * _ROWS_A_CELL > len(some) or fine > 2 * coarse:
        return None
    return np.unique([*first_copies(np.floor(rows / cell)), *rows.argmin(axis=0), *rows.argmax(axis=0)])


def repeats_in(rows: Floats) -> Repeats:
    groups = row_groups(rows)
    first, counts = firsts_of(groups), np.bincount(groups)
    distinct = rows if len(first) == len(rows) else rows[first]
    if (kept := _one_of_each_cluster(distinct)) is not None:
        # A class's boundary may run through a cluster, so the rows as they came are judged as well.
        some = rows[np.random.default_rng(0).permutation(len(rows))[:_NOISY_ROWS_JUDGED]]
        return Repeats(distinct[kept], some, np.full(len(some), 1 / len(some)))
    often = counts >= max(2, OFTEN * len(rows))
    return Repeats(distinct, distinct[often], counts[often] / len(rows))
