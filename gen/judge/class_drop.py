"""Bounding the accuracy that a classifier loses on new rows, and what each class loses.

Only rows on which a candidate differs from the float model matter, and a few hundred labelled rows hold very few
of those. So there are two witnesses. The labels are unbiased but noisy. The float model's calibrated probabilities
give an expected loss on any row, made-up ones too. That is steady but too gloomy, because a candidate that was
trained on the labels is right more often than the float model expects. It serves as the prior, and the labels
update it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtr

from netlathe.gen.judge.accuracy import (
    MOST_TRAINING_ROWS,
    STANDARD_ERRORS,
    DropScore,
    Evaluator,
    evidence_groups,
    known,
    most_added_rows,
    places,
    rates,
    standard_error,
)
from netlathe.gen.judge.expected import copies_within_class, mix_for, probabilities
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.models.base import Model
from netlathe.reference.splits import firsts_of

_MADE_UP_ROWS, _MOST_COPIES, _MOST_CELLS = 10_000, 30, 4_000_000
# These three were chosen on some 200 refitted networks for 18 tables, whose true drops were known from fresh rows.
_USUAL_GLOOM = 0.12  # the mean of what the expected loss overstates, as a share of the decisions that differ
_EXPECTED_LOSS_ERROR = 0.15  # relative, from the copies and the calibration
_UNSEEN_ROW_LOSS = 0.3  # the loss on a kind of row that the selection rows just missed
_GRID = np.linspace(-1, 1, 801)
# A class may lose this many budgets of its recall or precision, or this many points if that is more, but never half.
_CLASS_BUDGETS, _CLASS_POINTS = 5, 10
_COPIES_A_CLASS = 300  # at least
_ROWS_THAT_COPIES_ARE_WORTH = 100  # of one class, beside its labelled rows


def _posterior(
    expected: float, expected_error: float, gloom: float, seen: float, seen_error: float
) -> tuple[float, float]:
    """The median and the upper bound of the drop.

    The prior is `expected`, plus a normal error, less an exponential amount whose mean is `gloom`.
    """
    drops = (expected + seen) / 2 + _GRID * (abs(expected - seen) / 2 + 4 * seen_error)
    excess = (drops - expected) / expected_error
    ratio = expected_error / gloom
    logs = ratio * excess + log_ndtr(-excess - ratio) - ((drops - seen) / seen_error) ** 2 / 2
    masses = np.exp(logs - logs.max())
    median, bound = np.interp(
        [0.5, ndtr(STANDARD_ERRORS)], (masses.cumsum() - masses / 2) / masses.sum(), drops
    )
    return float(median), float(bound)


class ClassDrop(Evaluator):
    def __init__(
        self, model: Model, training: Dataset, selection: Dataset, max_drop: float, seed: int
    ) -> None:
        super().__init__(model, selection, max_drop)
        self.class_limit = max(_CLASS_BUDGETS * max_drop, _CLASS_POINTS)
        # No more accuracy is lost than decisions differ, and a tolerance bounds each class's losses tenfold.
        self.safe_tolerance = min(max_drop, self.class_limit / 10)
        self.groups = evidence_groups(model, selection)
        self.distinct = int(self.groups.max()) + 1
        self.truth = np.eye(len(model.labels))[self.targets]
        if model.is_series:
            self.copies, self.others = self.places[None], self.add_training_rows(training)
            self.weights = np.ones(len(self.others))
        else:
            self.copies, self.others, self.weights = self._add_copies(training, np.random.default_rng(seed))
        features = model.features(self.rows)
        self.floats = model.feature_classes(features)
        # A last column of zeros stands for the answer "no class".
        shares = probabilities(model, features, self.places, self.targets)
        self.shares, self.expected_truth = (
            np.pad(shares, [(0, 0), (0, 1)]),
            shares[self.others] * self.weights[:, None],
        )
        self.class_rows = np.bincount(self.targets[firsts_of(self.groups)], None, len(model.labels))
        self.other_rows = np.bincount(known(training), None, len(model.labels)).clip(
            1, _ROWS_THAT_COPIES_ARE_WORTH
        )
        self.rates_before = self._rates(self.floats)

    def _add_copies(self, training: Dataset, generator: np.random.Generator) -> tuple[Codes, Codes, Floats]:
        """The places of each selection row and its copies [copy, row]; and of copies of the training rows, with
        their weights. A rare class has more than its share of those.
        """
        model, bases, labels = self.model, self.rows[self.places], known(training)
        most = min(_MOST_CELLS // bases.shape[1], most_added_rows(model))
        count = min(min(_MADE_UP_ROWS, most) // len(bases), _MOST_COPIES)
        copies, others, weights = np.empty((count, *bases.shape)), [], []
        for label in np.union1d(labels, self.targets):
            own, trained = self.targets == label, training.rows[places(training)[labels == label]]
            kin = np.concatenate([trained, bases[own]])
            made = copies_within_class(
                model, np.tile(bases[own], (count, 1)), kin, mix_for(self.distinct), generator
            )
            copies[:, own] = made.reshape(copies[:, own].shape)
            share = len(kin) / (len(labels) + len(bases))
            size = max(round(share * min(MOST_TRAINING_ROWS, most)), _COPIES_A_CLASS)
            drawn = kin[generator.permutation(max(size, len(kin)))[:size] % len(kin)]
            others.append(
                copies_within_class(model, drawn, kin, mix_for(len(kin) * len(model.labels)), generator)
            )
            weights.append(np.full(size, share / size))
        copied = self.add_rows(copies.reshape(-1, bases.shape[1])).reshape(count, len(bases))
        return (
            np.vstack([self.places, copied]),
            self.add_rows(np.concatenate(others)),
            np.concatenate(weights),
        )

    def _rates(self, given: Codes) -> Floats:
        """Recall and precision [2, class], from the labels as far as there are enough, and else as expected."""
        seen, expected = rates(given[self.places], self.truth), rates(given[self.others], self.expected_truth)
        trust = self.class_rows / (self.class_rows + self.other_rows)
        return np.asarray(expected + trust * np.nan_to_num(seen - expected))

    def _harmed_class(self, given: Codes) -> str | None:
        losses = np.nan_to_num(self.rates_before - self._rates(given))
        losses += np.sqrt(100 * losses.clip(0) / (self.class_rows + self.other_rows))  # a standard error
        # Half of a rate that was low already is within the noise.
        excess = losses - np.clip(np.nan_to_num(self.rates_before) / 2, _CLASS_POINTS, self.class_limit)
        rate, label = np.unravel_index(excess.argmax(), excess.shape)
        what = f'the {("recall", "precision")[rate]} of "{self.model.labels[label]}"'
        return f"may lose {losses[rate, label]:.0f} points of {what}" if excess.max() > 0 else None

    def score(self, given: Codes) -> DropScore:
        old, new = (self.shares[self.copies, each[self.copies]] for each in (self.floats, given))
        differs, one_row = given[self.copies] != self.floats[self.copies], 1 / self.distinct
        losses = (old - new).mean(axis=0)
        # The selection rows may lie far from the boundaries by luck. The training rows do so by design, so they
        # are heard only when they are the gloomier.
        elsewhere = np.subtract(
            *(self.shares[self.others, each[self.others]] for each in (self.floats, given))
        )
        expected = max(losses.mean(), np.average(elsewhere, weights=self.weights))
        doubts = [
            standard_error(losses, self.groups),
            _EXPECTED_LOSS_ERROR * np.abs(losses).mean(),
            _UNSEEN_ROW_LOSS * one_row,
        ]
        changes = 1.0 * (self.floats[self.places] == self.targets) - (given[self.places] == self.targets)
        # Few changes may be luck, so their variance is averaged with the one expected, and one row is added.
        variances = standard_error(changes, self.groups) ** 2, one_row * np.mean((old + new) * differs)
        drop, bound = _posterior(
            expected,
            float(np.linalg.norm(doubts)),
            _USUAL_GLOOM * (differs.mean() + one_row),
            changes.mean(),
            np.sqrt(np.mean(variances) + one_row**2),
        )
        score = self.verdict(100 * drop, 100 * bound)
        harm = score.qualifies and self._harmed_class(given)
        return replace(score, qualifies=False, reason=harm) if harm else score
