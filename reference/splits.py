"""Splitting rows so that the copies of a repeated row never fall on both sides."""

import numpy as np

from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.threads import in_threads


def _digests(rows: Floats) -> Codes:
    """A 64-bit hash of each row, so that finding repeats takes neither a copy of a large table nor a sort of it."""
    cells = rows.reshape(len(rows), -1).astype(np.float64) + 0.0  # the sum makes one value of 0.0 and -0.0
    words = np.where(np.isnan(cells), np.nan, cells).view(np.uint64)
    # SplitMix64, with each column as another step of the generator.
    words += np.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return np.asarray(words.sum(axis=1))


def row_groups(rows: Floats) -> Codes:
    """A number for each row, from 0 in order of first appearance, which equal rows share. NaN equals NaN."""
    if not rows.size:
        return np.zeros(len(rows), np.intp)
    blocks = cache_blocks(len(rows), rows.size // len(rows), least=1)
    digests = np.concatenate(in_threads(lambda some: _digests(rows[some]), blocks))
    if np.diff(np.sort(digests)).all():  # far quicker than finding their order
        return np.arange(len(rows))
    _, first, groups = np.unique(digests, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[groups])


def firsts_of(groups: Codes) -> Codes:
    """The first row of each of the `row_groups`."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))


def first_copies(rows: Floats) -> Codes:
    """The indices of the rows that repeat no earlier one."""
    return firsts_of(row_groups(rows))


def distinct_rows(rows: Floats) -> Floats:
    """The rows that repeat no earlier one. A table without repeats is not copied."""
    return rows if len(first := first_copies(rows)) == len(rows) else rows[first]


def split_indices(rows: Floats, share: float, seed: int, classes: Codes | None = None) -> tuple[Codes, Codes]:
    """The indices of rows to keep, and of rows to hold back: about `share` of the distinct ones, with their copies.

    With `classes`, each class is split in proportion, and keeps at least one row.
    """
    groups = row_groups(rows)
    first = firsts_of(groups)
    order = np.random.default_rng(seed).permutation(len(first))
    if classes is not None:
        order = order[np.argsort(classes[first][order], kind="stable")]
    held = np.zeros(len(first), bool)
    held[order] = np.diff(np.floor(np.arange(len(first) + 1) * share + 0.5)) > 0
    if classes is not None:
        held[groups[~np.isin(classes, classes[~held[groups]])]] = False
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])
