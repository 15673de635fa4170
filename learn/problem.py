"""What every trainer is given."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from msgspec import structs

from netlathe.reference.arrays import Codes, Floats, rms
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Column, Model, Scaling
from netlathe.reference.splits import first_copies, firsts_of, row_groups, split_indices

_RARE = 0.4  # of an even share of the samples: for two classes, one sample in five
FEWEST_TO_SPLIT = 20  # distinct rows; with fewer, a model misses those held back too much


@dataclass(frozen=True, eq=False)
class Problem:
    """Samples with no gaps, as features (see `reference.models.base`).

    A trainer learns from `scaled`, and returns `Family(**problem.common, ...)`, whose `feature_scores` starts
    with `self.scaled(features)`. Categories, gaps and windows are then none of its concern.
    """

    frame: Model  # the columns, outputs, labels and scaling of the model to be
    features: Floats  # [sample, feature], in the user's units
    targets: Floats | Codes | None  # label indices [sample], values [sample, output], or none
    weights: Floats  # [sample], with mean 1; all ones without --balance
    seed: int = 0

    @classmethod
    def of(
        cls, rows: Floats, targets: Floats | Codes | None, labels: Sequence[str] = (), seed: int = 0
    ) -> "Problem":
        """From plain arrays, with columns x0, x1, ... It is a classification if there are `labels`."""
        if targets is not None and not labels:
            targets = np.reshape(targets, (len(rows), -1))
        count = 0 if targets is None or labels else targets.shape[1]
        frame = Model(
            columns=tuple(
                Column(name=f"x{n}", bounds=(float(x.min()), float(x.max()))) for n, x in enumerate(rows.T)
            ),
            named=False,
            outputs=score_names(labels) or tuple(f"y{n}" for n in range(count)),
            labels=tuple(labels),
            scaling=Scaling.to_unit_range(rows),
        )
        return cls(frame, rows, targets, np.ones(len(rows)), seed)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.frame.labels

    @property
    def common(self) -> dict[str, Any]:
        """The fields that every model has. A family with other outputs passes `common | {"outputs": ...}`."""
        return {name: getattr(self.frame, name) for name in Model.__struct_fields__}

    @cached_property
    def scaled(self) -> Floats:
        """The features, min-max scaled to 0..1."""
        return np.ascontiguousarray(self.frame.scaled(self.features))

    @property
    def classes(self) -> Codes:
        """A classification's targets. Some label may have no sample."""
        assert self.targets is not None and self.labels
        return self.targets

    @cached_property
    def desired(self) -> Floats:
        """The targets as [sample, output]: one-hot for a classification, else in the user's units."""
        assert self.targets is not None
        return np.eye(len(self.labels))[self.classes] if self.labels else self.targets

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def take(self, samples: Codes | slice) -> "Problem":
        """Some of the samples, with the same frame."""
        targets = None if self.targets is None else self.targets[samples]
        return replace(self, features=self.features[samples], targets=targets, weights=self.weights[samples])

    def at_most(self, count: int) -> "Problem":
        """A seeded choice of samples, in their order, with each class in its proportion."""
        if len(self) <= count:
            return self
        classes = self.targets if self.labels else None
        return self.take(split_indices(np.arange(float(len(self))), count / len(self), self.seed, classes)[1])

    def split(self, share: float = 0.2) -> tuple["Problem", "Problem"]:
        """Samples to train on, and about `share` of them to validate on: the latest, if they are a series.

        None is held back where the samples are copies of only a few.
        """
        series = self.frame.is_series
        if not series and len(first_copies(self.features)) < min(FEWEST_TO_SPLIT, len(self) / 2):
            share = 0
        kept, held = held_back(self.features, share, self.targets if self.labels else None, series, self.seed)
        return self.take(kept), self.take(held)

    def merged(self) -> "Problem":
        """With the copies of a sample made one, of their joint weight, so that leaving one out leaves out all.

        Where the features can take fewer values than there are samples, repeats are no copies, and stay apart.
        """
        answers = np.empty((len(self), 0)) if self.targets is None else self.targets
        groups = row_groups(np.column_stack([self.features, answers]))
        first = firsts_of(groups)
        if len(first) == len(self) or prod(len(np.unique(x)) for x in self.features.T) <= len(self):
            return self
        return replace(self.take(first), weights=np.bincount(groups, self.weights).astype(np.float64))

    def with_columns(self, columns: Sequence[int]) -> "Problem":
        """Only these of the frame's columns, given in rising order. They must include those that it forecasts."""
        frame = self.frame
        lanes = [n for n, feature in enumerate(frame.layout) if feature.column in columns]
        narrower = structs.replace(
            frame,
            columns=tuple(frame.columns[n] for n in columns),
            scaling=frame.scaling and Scaling(frame.scaling.offset[lanes], frame.scaling.scale[lanes]),
            forecasts=tuple(None if n is None else columns.index(n) for n in frame.forecasts),
        )
        return replace(self, frame=narrower, features=self.features[:, lanes])

    @property
    def has_rare_class(self) -> bool:
        counts = np.bincount(self.classes) if self.labels else np.ones(1)
        return bool(counts[counts > 0].min() < _RARE * counts[counts > 0].mean())

    def balanced(self) -> "Problem":
        """With the same weight for every class, so that `error` is one less the balanced accuracy."""
        weights = 1 / np.bincount(self.classes)[self.classes]
        return replace(self, weights=weights / weights.mean())

    def error(self, model: Model) -> float:
        """The weighted share of wrong classes, or the RMS error as a share of each target's deviation."""
        if self.labels:
            return float(
                np.average(model.feature_classes(self.features) != self.classes, weights=self.weights)
            )
        deviations = self.desired.std(axis=0)
        errors = (model.feature_scores(self.features) - self.desired) / np.where(
            deviations > 0, deviations, 1
        )
        return rms(errors)


def score_names(labels: Sequence[str]) -> tuple[str, ...]:
    """A classifier's outputs."""
    return tuple(f"p_{label}" for label in labels)


def held_back(
    rows: Floats, share: float, classes: Codes | None, by_time: bool, seed: int
) -> tuple[Codes, Codes]:
    """Samples to keep and to hold back: the latest, or else a seeded choice that keeps repeats together."""
    if not by_time:
        return split_indices(rows, share, seed, classes)
    cut = len(rows) - max(round(share * len(rows)), 1)
    return np.arange(cut), np.arange(cut, len(rows))


def fold_indices(
    rows: Floats, folds: int, classes: Codes | None, by_time: bool, seed: int
) -> list[tuple[Codes, Codes]]:
    """Samples to keep and to hold back, for each fold.

    They are scikit-learn's shuffled, stratified folds of the distinct rows, and each copy goes with its original.
    """
    from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

    groups = np.arange(len(rows)) if by_time else row_groups(rows)
    first = firsts_of(groups)
    classes = None if classes is None else classes[first]
    most = len(first) - 1 if by_time or classes is None else int(np.bincount(classes).max())
    if folds > most:
        distinct = "different " * (len(first) < len(rows))
        raise InputError(
            f"These {len(first)} {distinct}rows cannot make {folds} folds.\nLower --cv, or give more rows."
        )
    shuffled = KFold if classes is None else StratifiedKFold
    splitter = TimeSeriesSplit(folds) if by_time else shuffled(folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a rare class may miss some folds
        splits = list(splitter.split(first, classes))
    return [(np.flatnonzero(np.isin(groups, a)), np.flatnonzero(np.isin(groups, b))) for a, b in splits]
