"""What `predict` returns."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from netlathe.reference.arrays import Codes
from netlathe.reference.classes import ClassValue, class_array
from netlathe.reference.names import counted, listed
from netlathe.reference.shown import Shown, html_table
from netlathe.tables import csv_blocks
from netlathe.training_summary import aligned

_ROWS_SHOWN, _COLUMNS_SHOWN = 8, 12


class Classes(NamedTuple):
    """An index into `labels` for each row. One past the last is no class."""

    labels: tuple[str, ...]
    codes: Codes

    def among(self, values: np.ndarray) -> np.ndarray:
        if self.codes.max(initial=0) >= len(values):
            values = np.append(values.astype(object), np.array("", object))
        return values.take(self.codes, mode="clip")


class Prediction(Shown, dict[str, Any]):
    """A column for each output, by name: a NumPy array, or a Series if the rows were a pandas frame.

    A classifier's column is "class", with "" for no class.
    """

    def __init__(
        self,
        answers: Mapping[str, np.ndarray | Classes],
        class_values: Mapping[str, ClassValue],
        source: object = None,
        clamped: int = 0,
        uncalibrated: int = 0,
    ) -> None:
        self._answers = answers
        self.clamped = clamped  # how many input values lay outside their field's range
        # How many others lay outside the range that the core follows, or off their grid.
        self.uncalibrated = uncalibrated
        pandas = sys.modules.get("pandas")  # whoever holds a frame has imported it
        for name, column in answers.items():
            self[name] = (
                column.among(class_array(column.labels, class_values))
                if isinstance(column, Classes)
                else column
            )
            if (
                pandas
                and isinstance(source, pandas.DataFrame | pandas.Series)
                and len(source) == len(self[name])
            ):
                self[name] = pandas.Series(self[name], index=source.index, name=name)

    @property
    def columns(self) -> dict[str, Any]:
        return dict(self)

    def csv(self) -> Iterator[bytes]:
        """The CSV file that the command writes, in pieces. Each class is spelt as its label."""
        return csv_blocks(
            {
                name: column.among(np.array(column.labels, object)) if isinstance(column, Classes) else column
                for name, column in self._answers.items()
            }
        )

    def __str__(self) -> str:
        headings, rows = self._opening()
        return f"{self._headline()}\n{aligned([headings, *rows])}"

    def _headline(self) -> str:
        counts = {"clamped": self.clamped, "uncalibrated": self.uncalibrated}
        strays = "".join(f"; {counted(n, 'input value')} {what}" for what, n in counts.items() if n)
        return f"{counted(max(map(len, self.values()), default=0), 'row')} of {listed(self, 4)}{strays}"

    def _html_body(self) -> str:
        headings, rows = self._opening()
        return html_table(rows, headings)

    def _opening(self) -> tuple[list[str], list[list[str]]]:
        names = list(self)[:_COLUMNS_SHOWN]
        columns = [np.asarray(self[name])[:_ROWS_SHOWN].tolist() for name in names]
        index = getattr(self[names[0]], "index", range(len(self[names[0]]))) if names else ()
        rows = [
            [str(key), *(f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells)]
            for key, *cells in zip(index, *columns, strict=False)
        ]
        return ["", *names], rows + [["..."] * (len(names) + 1)] * (len(index) > len(rows))
