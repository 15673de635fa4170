"""How well a model answers rows that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netlathe.learn.problem import Problem
from netlathe.reference.arrays import Codes, Floats, rms_by_column
from netlathe.reference.models.base import Model


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each array of a regression has a number for each output."""

    described: str  # which rows
    rows: int
    confusion: Codes | None = None  # [true class, given class]; the last column is "no class"
    rms: Floats | None = None
    rms_of_mean: Floats | None = None  # of always giving these rows' mean
    # Of repeating a series' last value; NaN where the output is not a forecast.
    rms_of_last: Floats | None = None

    @property
    def accuracy(self) -> float | None:
        """In percent."""
        return None if self.confusion is None else 100 * float(np.trace(self.confusion)) / self.rows

    @property
    def brief(self) -> str:
        if self.rms is None:
            return f"accuracy {self.accuracy:.1f}%"
        return (
            f"RMS error {', '.join(f'{error:.4g}' for error in self.rms[:4])}{', ...' * (len(self.rms) > 4)}"
        )


def _last_values(held: Problem) -> Floats:
    """What repeating the latest row would give, in the targets' own terms."""
    frame, last = held.frame, np.full_like(held.desired, np.nan)
    latest = {feature.column: n for n, feature in enumerate(frame.layout)}
    for output, column in enumerate(frame.forecasts):
        if column is not None:
            last[:, output] = 0 if output in frame.anchors else held.features[:, latest[column]]
    return last


def assess(trials: Sequence[tuple[Model, Problem]], described: str) -> Assessment:
    """Pool the answers of each model on its own held-back samples."""
    rows, count = sum(len(held) for _, held in trials), len(trials[0][1].labels)
    if count:
        confusion = np.zeros((count, count + 1), np.int64)
        for model, held in trials:
            np.add.at(confusion, (held.classes, model.feature_classes(held.features)), 1)
        return Assessment(described, rows, confusion)
    answers = np.concatenate([model.feature_scores(held.features) for model, held in trials])
    desired = np.concatenate([held.desired for _, held in trials])
    last = np.concatenate([_last_values(held) for _, held in trials])
    return Assessment(
        described,
        rows,
        None,
        rms_by_column(answers - desired),
        desired.std(axis=0),
        rms_by_column(last - desired),
    )
