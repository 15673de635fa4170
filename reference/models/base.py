"""What every family of float model has.

A model is fed *rows*: a value for each column, in the user's units, with a category as its index. This module
turns rows into *features*: plain numbers, still in the user's units, with categories expanded and a series'
last rows side by side. A family sees only features. It implements `feature_scores`, and `feature_classes` if its
class is not the greatest score; its trainer and its lowering are given features too.
"""

from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct, structs

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.checks import require
from netlathe.reference.classes import ClassValue
from netlathe.reference.names import counted
from netlathe.reference.row_summary import RowSummary

MAX_WINDOW = 4096
MAX_HORIZON = 1_000_000
YES_NO = ("no", "yes")


class Column(Struct, frozen=True, kw_only=True):
    """One input of a model, and one field of its core."""

    name: str
    bounds: tuple[float, float] | None = None  # the range that the model declares, or saw in training
    categories: tuple[str, ...] = ()  # if there are any, a row holds an index into them
    typical: float | None = None  # the median, or the commonest category, in training; it fills a gap
    whole: bool = False  # whether it held only whole numbers in training
    drifts: bool = False  # a series that leaves its past range, so the features are its steps from row to row

    @property
    def flagged(self) -> range:
        """The categories that have a 0-or-1 feature. Of two, the second is enough. Any other code sets none."""
        return range(len(self.categories) == 2, len(self.categories))

    def filled(self, values: Floats, series: bool) -> Floats:
        """The values with no NaN. A gap in a series takes the last value before it, or else the first of all."""
        present = ~np.isnan(values)
        if series and present.any():
            return values[np.maximum.accumulate(np.where(present, np.arange(len(values)), present.argmax()))]
        return values if self.typical is None else np.where(present, values, self.typical)


class Feature(NamedTuple):
    column: int
    category: int | None  # the index that sets it to 1; none for a number
    age: int  # how many rows before the latest


class Scaling(Struct, frozen=True, eq=False):
    """`(features - offset) * scale`, with a number of each for every feature."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def to_unit_range(cls, features: Floats) -> Self:
        """Min-max scaling to 0..1. A constant feature has scale 0, so it stays without effect."""
        spans = np.ptp(features, axis=0)
        return cls(features.min(axis=0), np.divide(1.0, spans, out=np.zeros_like(spans), where=spans > 0))

    def __call__(self, features: Floats) -> Floats:
        return np.asarray((features - self.offset) * self.scale)


class Model(Struct, frozen=True, kw_only=True, eq=False, tag_field="family", tag=str.lower, dict=True):
    """A function of rows [row, column]. With a window they are a series, oldest first.

    On its own it is a *frame*: the columns and outputs of a model that is yet to be trained.
    """

    columns: tuple[Column, ...]
    named: bool  # whether the column names are the model's own; if not, a table is matched by position
    outputs: tuple[str, ...]  # a name for each score
    labels: tuple[str, ...] = ()  # a classifier's classes; none for a regression
    # By label, what Python gave for it, if the labels' spelling implies something else: the text "1", or 1.0.
    class_values: dict[str, ClassValue] = {}
    targets: tuple[str, ...] = ()  # the table's columns that it was trained to give
    # How the features were scaled in training. The family applies it, or has folded it into its weights.
    scaling: Scaling | None = None
    window: Annotated[int, Meta(ge=1, le=MAX_WINDOW)] = 1  # the rows that each answer reads
    horizon: Annotated[int, Meta(ge=0, le=MAX_HORIZON)] = 0  # how many rows ahead the answer's target lies
    # For each output, the column whose future it is, if it is an input too.
    forecasts: tuple[Annotated[int, Meta(ge=0)] | None, ...] = ()
    summary: RowSummary | None = None  # of the training rows; rows drawn from it stand in for --data
    examples: np.ndarray | None = None  # some of those rows, [row, column], kept only under --keep-rows

    def __repr__(self) -> str:
        gives = f"{len(self.labels):,} classes" if self.labels else counted(len(self.outputs), "output")
        return f"<{type(self).__name__}: {counted(len(self.columns), 'input')}, {gives}>"

    def check_summary(self) -> None:
        fits = self.summary is None or len(self.summary.marginals) == len(self.columns)
        require(fits, "its summary does not fit its columns")

    def anonymous(self) -> Self:
        """The same function, without anything that gives a training row away."""
        return structs.replace(self, examples=None)

    def feature_scores(self, features: Floats) -> Floats:
        """The family's own function, from [row, feature] to [row, output]."""
        raise NotImplementedError

    def feature_classes(self, features: Floats) -> Codes:
        """An index into `labels` for each row; `len(labels)` means no class."""
        return np.asarray(self.feature_scores(features).argmax(axis=1))

    def scores(self, rows: Floats) -> Floats:
        """The model's numeric outputs, [row, output]."""
        scores = self.feature_scores(self.features(rows))
        return scores + self.baseline(rows) if self.anchors else scores

    def classes(self, rows: Floats) -> Codes:
        return self.feature_classes(self.features(rows))

    def scaled(self, features: Floats) -> Floats:
        return features if self.scaling is None else self.scaling(features)

    @property
    def dense_weights(self) -> int:
        """How many weights other than zero a dense network has. Other families have none."""
        return 0

    @property
    def is_series(self) -> bool:
        return self.window > 1 or self.horizon > 0

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are just the columns."""
        return not self.is_series and not any(column.categories for column in self.columns)

    @property
    def layout(self) -> list[Feature]:
        """The features in order: the oldest row's first. A window holds one step fewer than it has rows."""
        return [
            Feature(index, category, age)
            for age in reversed(range(self.window))
            for index, column in enumerate(self.columns)
            for category in column.flagged or [None]
            if not (column.drifts and age == self.window - 1)
        ]

    @cached_property
    def feature_count(self) -> int:
        """The length of `layout`, which is slow to list for a wide model."""
        return sum((len(column.flagged) or 1) * (self.window - column.drifts) for column in self.columns)

    @property
    def feature_names(self) -> list[str]:
        def name(feature: Feature) -> str:
            column = self.columns[feature.column]
            which = "" if feature.category is None else f"={column.categories[feature.category]}"
            return f"{column.name}{which}{' step' * column.drifts}{f' [-{feature.age}]' * (feature.age > 0)}"

        return list(map(name, self.layout))

    def features(self, rows: Floats) -> Floats:
        """[row, feature]. Until a window has filled, the first row stands in for those before it."""
        if self.is_plain:
            return rows
        line = np.concatenate([np.repeat(rows[:1], self.window - 1, axis=0), rows]).astype(np.float64).T
        drifting = [column.drifts for column in self.columns]
        line[drifting, 1:] = np.diff(line[drifting])
        layout = self.layout
        features = np.empty((len(layout), len(rows)))
        for values, (column, category, age) in zip(features, layout, strict=True):
            cells = line[column, self.window - 1 - age :][: len(rows)]
            values[:] = cells if category is None else cells == category
        return features.T

    @property
    def anchors(self) -> dict[int, int]:
        """The outputs for which the family gives only the change in a drifting column, and those columns."""
        return {n: at for n, at in enumerate(self.forecasts) if at is not None and self.columns[at].drifts}

    def baseline(self, rows: Floats) -> Floats:
        """What is added to the family's scores, [row, output]."""
        latest = np.zeros((len(rows), len(self.outputs)))
        latest[:, list(self.anchors)] = rows[:, list(self.anchors.values())]
        return latest

    def on_features(self) -> Self:
        """The family's own function as a plain model, with a column for each feature."""
        if self.is_plain:
            return self
        columns = tuple(Column(name=name) for name in self.feature_names)
        return structs.replace(
            self, columns=columns, window=1, horizon=0, forecasts=(), summary=None, examples=None
        )
