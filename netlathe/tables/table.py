"""A table in memory, which remembers where each cell came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import InputError
from netlathe.reference.names import NameIndex, listed, quoted, suggestion
from netlathe.tables.numbers import MISSING, NO_NUMBER, TRUTH, complaint, spelled

# A column with one of these names, in any letter case, probably holds the right answers.
TARGET_NAMES = frozenset({"label", "labels", "target", "targets", "class", "y"})
_MOST_CODES = 12  # more different numbers than this are readings, and not names for categories


class Words(NamedTuple):
    """The cells of one column that hold text other than a number."""

    rows: Codes
    text: pl.Series

    @classmethod
    def joined(cls, parts: Sequence["Words"]) -> "Words":
        return cls(np.concatenate([part.rows for part in parts]), pl.concat([part.text for part in parts]))


_NO_WORDS = Words(np.empty(0, np.int64), pl.Series(dtype=pl.String))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns and rows are given by position, from 0; `find` turns a name into one."""

    origin: str
    header: tuple[str, ...] | None
    values: Floats  # [row, column]; NaN where the cell is not a finite number
    words: Mapping[int, Words]  # by column
    lines: Codes | None = None  # each row's number in its file; none for a table from memory
    line_word: str = "line"
    # Each tensor's columns, if it is made of tensors.
    arrays: Mapping[str, range] = field(default_factory=dict)
    # By column, the cells as Python gave them, from which classes get their type.
    given: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def named(self) -> bool:
        """Whether inputs are found by name. A tensor's values are only in order."""
        return self.header is not None and not self.arrays

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        """Which columns hold a number in every row."""
        return np.asarray(~np.isnan(self.values.min(axis=0)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each column's name, or "column N" where it has none."""
        return tuple(name or f"column {n}" for n, name in enumerate(self.header or [""] * self.width, 1))

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.names)

    def lookup(self, name: str) -> int | None:
        """The column with this name, in any letter case or spacing, if there is one."""
        found = self._index.find(name)
        if len(found) > 1:
            raise InputError(
                f"{self.origin}: columns {found[0] + 1} and {found[1] + 1} are both named {quoted(name)}.\n"
                "Rename or remove one of them."
            )
        return found[0] if found else None

    def find(self, name: str) -> int:
        """The column that a user means by a name, or by a number counted from 1."""
        for spelling in (name, f"column {name}"):
            if (column := self.lookup(spelling)) is not None:
                return column
        if name.strip().isdecimal() and len(name) < 10 and 1 <= int(name) <= self.width:
            return int(name) - 1
        if self.arrays:
            raise InputError(
                f"{self.origin} has no array {quoted(name)}.\n"
                f"{suggestion(name, list(self.arrays))}Choose from {listed(self.arrays)}."
            )
        if self.header is None:
            raise InputError(
                f"{self.origin} has no header, so no column {quoted(name)}.\n"
                f"Give the column's number, from 1 to {self.width}, or add a row of names."
            )
        raise InputError(
            f"{self.origin} has no column {quoted(name)}.\n"
            f"{suggestion(name, self.names)}Choose from {listed(self.names)}."
        )

    def place(self, row: int, column: int | None = None) -> str:
        """A row's or a cell's position as the user sees it, to start a message."""
        where = f"row index {row}" if self.lines is None else f"{self.line_word} {self.lines[row]}"
        if column is None:
            return f"{self.origin}, {where}"
        name = quoted(self.header[column]) if self.header and self.header[column] else column + 1
        return f"{self.origin}, {where}, column {name}"

    def missing(self, column: int) -> NDArray[np.bool_]:
        """Which cells are empty or hold a marker such as NA."""
        if self.complete[column]:
            return np.zeros(len(self), bool)
        rows, text = self.words.get(column, _NO_WORDS)
        gaps: NDArray[np.bool_] = np.isnan(self.values[:, column])
        gaps[rows] = text.str.to_lowercase().is_in(list(MISSING if gaps.all() else NO_NUMBER)).to_numpy()
        return gaps

    def is_numeric(self, column: int) -> bool:
        """Whether most filled cells, or most different ones, are numbers.

        So neither a typing slip nor a word that stands in for many readings makes a column a category.
        """
        if self.complete[column]:
            return True
        numbers = self.values[~np.isnan(self.values[:, column]), column]
        if 2 * len(numbers) > np.count_nonzero(~self.missing(column)):
            return True
        words = self.words.get(column, _NO_WORDS).text
        return len(np.unique(numbers)) > max(_MOST_CODES, 2 * words.n_unique())

    def is_yes_no(self, column: int) -> bool:
        """Whether the column is not numeric, yet `floats` reads it: true and false, or yes and no."""
        text = self.words.get(column, _NO_WORDS).text.str.to_lowercase()
        return not self.is_numeric(column) and set() < set(text.unique()) - MISSING <= TRUTH.keys()

    def categories(self, column: int) -> tuple[list[str], Codes]:
        """The column's distinct cells as text, and an index into them for each row. An empty cell is ""."""
        numbers, codes = np.unique(self.values[:, column], return_inverse=True)
        rows, text = self.words.get(column, _NO_WORDS)
        words = text.unique().sort()
        codes[rows] = len(numbers) + words.search_sorted(text).to_numpy()
        cells = ["" if np.isnan(number) else spelled(number) for number in numbers] + words.to_list()
        used, codes = np.unique(codes, return_inverse=True)
        return [cells[code] for code in used], codes

    def text(self, column: int) -> list[str | None]:
        """The column as text, with None for a missing cell."""
        cells, codes = self.categories(column)
        known = [None if cell.lower() in MISSING else cell for cell in cells]
        return [known[code] for code in codes]

    def floats(self, columns: Sequence[int], *, gaps: bool = False, rows: slice = slice(None)) -> Floats:
        """The columns as numbers, [row, column]. A missing cell is NaN with `gaps`, and otherwise an error."""
        start, stop, _ = rows.indices(len(self))
        values = self.values[start:stop].take(list(columns), axis=1)
        unread = np.isnan(values)
        for place in np.flatnonzero(unread.any(axis=0)).tolist():
            at, text = self._words_between(columns[place], start, stop)
            text = text.str.to_lowercase()
            values[at, place] = text.replace_strict(TRUTH, default=None, return_dtype=pl.Float64).to_numpy()
            unread[:, place] = not gaps and np.isnan(values[:, place])
            unread[at, place] = np.isnan(values[at, place]) & ~(gaps & text.is_in(list(NO_NUMBER)).to_numpy())
        if unread.any():
            row, place = divmod(int(unread.argmax()), len(columns))
            raise self.unreadable(start + row, columns[place])
        return values

    def _words_between(self, column: int, start: int, stop: int) -> Words:
        rows, text = self.words.get(column, _NO_WORDS)
        first, last = map(int, np.searchsorted(rows, [start, stop]))
        return Words(rows[first:last] - start, text[first:last])

    def unreadable(self, row: int, column: int) -> InputError:
        """The error for a cell that is missing or is not a number."""
        word = "".join(self._words_between(column, row, row + 1).text)
        if word.lower() not in NO_NUMBER:
            return InputError(f"{self.place(row, column)}: {quoted(word)} {complaint(word)}")
        found = f"{quoted(word)} marks a missing value" if word else "the value is missing"
        gaps = int(self.missing(column).sum())
        others = f" ({gaps:,} are missing in this column)" if gaps > 1 else ""
        return InputError(f"{self.place(row, column)}: {found}{others}.\nFill in the cell or remove the row.")
