"""Both models against the user's own labels or target values."""

import logging

import numpy as np

from netlathe.gen.judge.accuracy import known, places
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.strays import ordinary_ends
from netlathe.reference.arrays import Codes, Floats, rms
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Score
from netlathe.reference.errors import CheckError
from netlathe.reference.models.base import Model
from netlathe.reference.program import Program

_log = logging.getLogger(__name__)
_NEAR_CHANCE = 0.15  # of the way from a constant answer to a perfect one
# A model with no better accuracy still passes on this much skill by class, and on less where one class is this common.
_WEAK, _LOPSIDED = 0.35, 0.8
_NEAR_CHANCE_VARIANCE = 0.05  # the share explained, which is the square of a correlation of 0.22
_FEWEST_TARGETS = 10  # fewer say too little either way
CHECK_COLUMNS = (
    "Check the columns' order (--columns), and any scaling kept outside the model (--input-scale)."
)


def float_score(model: Model, data: Dataset) -> float:
    """Accuracy in percent, or RMS error."""
    if model.labels:
        return 100 * float(np.mean(model.classes(data.rows)[places(data)] == known(data)))
    return rms(model.scores(data.rows)[places(data)] - known(data))


def _skill_at_classes(given: Codes, right: Codes) -> float:
    """From 0 at chance to 1. Plain accuracy would misjudge a detector, whose commonest class is nearly all.

    Of Cohen's kappa and Youden's index it is the greater, so that neither misses nor false alarms alone condemn.
    """
    size = int(max(given.max(), right.max())) + 1
    shares, chosen = (np.bincount(classes, minlength=size) / len(right) for classes in (right, given))
    hits = np.bincount(right[given == right], minlength=size) / len(right)
    if (present := np.count_nonzero(shares)) < 2:
        return 1.0
    recall = np.mean(hits[shares > 0] / shares[shares > 0])
    kappa = (hits.sum() - shares @ chosen) / (1 - shares @ chosen)
    return float(max(kappa, (recall * present - 1) / (present - 1)))


def _skill_at_numbers(errors: Floats, targets: Floats) -> tuple[float, float, float]:
    """The best output's share of variance explained, its RMS error, and that of always giving the mean."""
    found = []
    for error, target in zip(errors.T, targets.T, strict=True):
        low, high = ordinary_ends(target)
        kept = (target >= low) & (target <= high)
        got, chance = rms(error[kept]), float(target[kept].std())
        found.append((1 - (got / chance) ** 2 if chance else 1.0, got, chance))
    return max(found)


def check_better_than_chance(model: Model, data: Dataset, asked: bool = True) -> None:
    """A model fed the wrong columns still gives answers, and hardware that matches them.

    Unless the target was `asked` for, it is one that a trained model found by name, and only a warning is due.
    """
    if data.targets is None or len(targets := known(data)) < _FEWEST_TARGETS:
        return
    if model.labels:
        given, right = model.classes(data.rows)[places(data)], targets.astype(np.intp)
        accuracy, chance = float(np.mean(given == right)), np.bincount(right).max() / len(right)
        weak = _NEAR_CHANCE if chance > _LOPSIDED else _WEAK
        near = (
            accuracy < chance + _NEAR_CHANCE * (1 - chance)
            and _skill_at_classes(given.astype(np.intp), right) < weak
        )
        found = (
            f"float model gets {accuracy:.1%} of {data.origin} right, which is near chance: "
            f"always giving the commonest class gets {chance:.1%}"
        )
    else:
        skill, got, chance = _skill_at_numbers(model.scores(data.rows)[places(data)] - targets, targets)
        near = skill < _NEAR_CHANCE_VARIANCE
        found = (
            f"float model's RMS error on {data.origin} is {got:.4g}, which is near chance: "
            f"always giving the mean has {chance:.4g}"
        )
    if near and asked:
        raise CheckError(f"The {found}.\n{CHECK_COLUMNS} To build the model as it is, leave out --target.")
    if near:
        _log.warning(f"the {found}.\n{CHECK_COLUMNS}")


def score(model: Model, program: Program, data: Dataset, described: str) -> Score | None:
    if data.targets is None:
        return None
    (classes, values), targets = answers(model, program, data.rows, places(data)), known(data)
    return Score(
        metric="accuracy" if model.labels else "RMS error",
        rows=len(targets),
        described=described,
        float_model=float_score(model, data),
        hardware=100 * float(np.mean(classes == targets)) if model.labels else rms(values - targets),
    )
