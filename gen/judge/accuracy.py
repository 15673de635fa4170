"""Whether a program keeps `--max-drop` or `--min-accuracy`, judged on rows that nothing was fitted to."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from netlathe.gen.judge.fidelity import answers, output_ranges
from netlathe.gen.judge.tensors import affordable
from netlathe.reference.arrays import Codes, Floats, rms_by_column
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Fidelity
from netlathe.reference.models.base import Model
from netlathe.reference.program import Program
from netlathe.reference.refit import Recall
from netlathe.reference.splits import row_groups

# One-sided 99%. The smallest of dozens of candidates is chosen, and is often the luckiest, so each must be this
# sure for the choice to hold 95% of the time; `bench/max_drop.py` checks that it does.
STANDARD_ERRORS = 2.33
MOST_TRAINING_ROWS = 8000  # that are answered beside the selection rows


@dataclass(frozen=True)
class DropScore:
    drop: float  # points, as best they can be estimated; for several outputs, the worst
    margin: float  # for sampling and selection
    qualifies: bool
    reason: str  # why or why not, as the rest of a sentence about the design

    @property
    def bound(self) -> float:
        return self.drop + self.margin


def places(data: Dataset) -> Codes:
    """The rows that have an answer to be scored."""
    return np.arange(len(data)) if data.scored is None else data.scored


def known(data: Dataset) -> Codes:
    """Those answers."""
    return np.asarray(data.targets)[places(data)]


def evidence_groups(model: Model, data: Dataset) -> Codes:
    """A number for each scored row, shared by rows that count as one: repeats, or a series' overlapping windows."""
    if model.is_series:
        return np.arange(len(places(data))) // model.window
    return row_groups(data.rows[places(data)])


def most_added_rows(model: Model) -> int:
    """Of one sort, beside the selection rows. A streamed sample is far dearer to answer than a row of a table."""
    most = affordable(model)
    return most.fit if most else sys.maxsize


def standard_error(values: Floats, groups: Codes) -> float:
    """Of the mean of values that are independent only from group to group."""
    return float(np.linalg.norm(np.bincount(groups, values - values.mean())) / len(values))


def target_ranges(model: Model, data: Dataset) -> Floats:
    """What a regression's points are percentages of."""
    targets = known(data) - model.baseline(data.rows)[places(data)] if model.anchors else known(data)
    ranges = np.ptp(targets, axis=0)
    return np.where(ranges > 0, ranges, 1.0)


def hardware_answers(model: Model, program: Program, rows: Floats) -> Codes:
    classes, values = answers(model, program, rows)
    return values if classes is None else classes


def rates(answered: Codes, truth: Floats) -> Floats:
    """Each class's recall and precision in percent, [2, class], or NaN where there is none.

    `truth` [row, class] is how much of each row belongs to each class.
    """
    classes = truth.shape[1]
    right = np.bincount(answered, truth[np.arange(len(truth)), answered % classes], classes)[:classes]
    totals = np.stack([truth.sum(axis=0), np.bincount(answered, truth.sum(axis=1), classes)[:classes]])
    return np.asarray(np.divide(100 * right, totals, out=np.full(totals.shape, np.nan), where=totals > 0))


def _recalls(model: Model, before: Codes, after: Codes, labels: Codes) -> tuple[Recall, ...]:
    truth = np.eye(len(model.labels))[labels]
    old, new = rates(before, truth).T.tolist(), rates(after, truth).T.tolist()
    return tuple(
        Recall(label, int(rows), was[0], now[0], *(None if np.isnan(p) else p for p in (was[1], now[1])))
        for label, rows, was, now in zip(model.labels, truth.sum(axis=0), old, new, strict=True)
        if rows
    )


def compare(
    model: Model, program: Program, data: Dataset, ranges: Floats
) -> tuple[float, tuple[Recall, ...]]:
    """The drop on just these rows, and what becomes of each class."""
    after, targets = hardware_answers(model, program, data.rows)[places(data)], known(data)
    if model.labels:
        before = model.classes(data.rows)[places(data)]
        drop = np.mean(before == targets) - np.mean(after == targets)
        return 100 * float(drop), _recalls(model, before, after, targets)
    old, new = (rms_by_column(values - targets) for values in (model.scores(data.rows)[places(data)], after))
    return 100 * float(((new - old) / ranges).max()), ()


class Evaluator:
    """Scores answers for `rows`, which start with those of `selection`. It knows nothing of what gave them."""

    min_accuracy: float | None = None
    safe_tolerance: float | None = None  # the loosest that implies the limit

    def __init__(self, model: Model, selection: Dataset, max_drop: float) -> None:
        self.model, self.max_drop = model, max_drop
        self.rows, self.places, self.targets = selection.rows, places(selection), known(selection)

    def add_rows(self, rows: Floats, counted: Codes | slice = slice(None)) -> Codes:
        """Ask for answers to further rows, and return the places of those that count."""
        start, self.rows = len(self.rows), np.concatenate([self.rows, rows])
        return np.arange(start, len(self.rows))[counted]

    def add_training_rows(self, training: Dataset) -> Codes:
        """Likewise, for as many of the training rows as are worth answering. A series gives its latest."""
        if training.scored is None:
            most = min(MOST_TRAINING_ROWS, most_added_rows(self.model))
            return self.add_rows(training.rows[:: -(-len(training) // most)])
        counted = places(training)[-MOST_TRAINING_ROWS:]
        start = max(int(counted[0]) - self.model.window + 1, 0)
        return self.add_rows(training.rows[start:], counted - start)

    def score(self, given: Codes) -> DropScore:
        raise NotImplementedError

    def verdict(self, drop: float, bound: float) -> DropScore:
        within = bound <= self.max_drop
        reason = f"loses at most {bound:.2f} points" if within else f"may lose {bound:.2f} points"
        return DropScore(drop, bound - drop, within, reason)

    def score_program(self, program: Program, fidelity: Fidelity | None) -> DropScore:
        """`fidelity` is given for a program that was quantised to a tolerance."""
        score = self.score(hardware_answers(self.model, program, self.rows))
        tolerance = fidelity.tolerance_percent if fidelity else None
        if tolerance is None or self.safe_tolerance is None or tolerance > self.safe_tolerance:
            return score
        implied = replace(score, margin=0.0, qualifies=True, reason="has a tolerance that implies the limit")
        return score if score.qualifies else implied


class MinAccuracy(Evaluator):
    """A statement about the selection rows alone, each counted as often as it is given."""

    def __init__(self, model: Model, selection: Dataset, min_accuracy: float) -> None:
        self.before = model.classes(selection.rows)[places(selection)]
        super().__init__(
            model, selection, 100 * float(np.mean(self.before == known(selection))) - min_accuracy
        )
        self.min_accuracy: float = min_accuracy

    def score(self, given: Codes) -> DropScore:
        old, new = (
            np.bincount(self.targets, classes == self.targets)
            for classes in (self.before, given[self.places])
        )
        drop, accuracy = (100 * float(right.sum()) / len(self.targets) for right in (old - new, new))
        reason, enough = f"gets {accuracy:.2f}% right", accuracy >= self.min_accuracy - 1e-9
        # Accuracy alone would let a rare class vanish. The user who asks for far less than the model has means it.
        halved = np.flatnonzero(new < (old - 1) * min(self.min_accuracy / 100, 0.5))
        if enough and len(halved):
            return DropScore(
                drop, 0.0, False, f'{reason}, but loses most of "{self.model.labels[halved[0]]}"'
            )
        return DropScore(drop, 0.0, enough, reason)


class ValueDrop(Evaluator):
    """Bounds the rise in a regression's RMS error on new rows, by the delta method on paired errors."""

    def __init__(
        self, model: Model, data: Dataset, training: Dataset, selection: Dataset, max_drop: float
    ) -> None:
        super().__init__(model, selection, max_drop)
        self.unit, self.groups = target_ranges(model, data) / 100, evidence_groups(model, selection)
        self.all_places = np.concatenate([self.places, self.add_training_rows(training)])
        self.floats = model.scores(self.rows)
        # The RMS error rises by no more than the RMS distance from the float model.
        self.safe_tolerance = max_drop * float((100 * self.unit / output_ranges(model, data.rows)).min())

    def score(self, given: Codes) -> DropScore:
        old, new = (
            ((values[self.places] - self.targets) / self.unit) ** 2 for values in (self.floats, given)
        )
        # A few selection rows may miss the tails, where a small network strays most. The training rows show them.
        strays = ((given - self.floats) / self.unit) ** 2
        unseen = np.maximum(strays[self.all_places].mean(axis=0) - strays[self.places].mean(axis=0), 0)
        before, after = np.sqrt(old.mean(axis=0)), np.sqrt(new.mean(axis=0) + unseen)
        influence = new / (2 * after + 1e-30) - old / (2 * before + 1e-30)
        errors = np.array([standard_error(values, self.groups) for values in influence.T])
        # Squared errors are skewed, so the worst row is counted once more.
        margins = STANDARD_ERRORS * errors + influence.max(axis=0).clip(0) / (self.groups.max() + 1)
        return self.verdict(float((after - before).max()), float((after - before + margins).max()))
