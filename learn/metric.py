"""How much each feature counts in a distance, for the families that measure distances.

As plain flags, two categories are farther apart than the ends of any numeric column. That suits a table whose
categories decide its answers; in others it spends centres on every mix of categories.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from msgspec import structs

from netlathe.learn.problem import Problem
from netlathe.learn.relevance import relevances
from netlathe.reference.arrays import Floats
from netlathe.reference.models.base import Model, Scaling

Metric = Literal["range", "deviation", "relevance"]

_DISTANCES = (0.5, 0.25, 1.0)  # between categories, in numeric columns' ranges; the first wins a tie
_LEAST_SAMPLES, _MOST_SAMPLES = 30, 2000
_HELD_BACK = 0.3
_MOST_STRETCH = 4  # of a column that hardly ever varies, over the typical one


def _rescaled(problem: Problem, factors: Floats) -> Problem:
    scaling = problem.frame.scaling
    assert scaling is not None
    frame = structs.replace(problem.frame, scaling=Scaling(scaling.offset, scaling.scale * factors))
    return replace(problem, frame=frame)


def _factors(problem: Problem, metric: Metric, distance: float) -> Floats:
    """What multiplies each feature's scale. The rows keep the total variance that `range` gives them."""
    frame = problem.frame
    flags = np.array([len(frame.columns[feature.column].flagged) for feature in frame.layout])
    # Two flags differ between categories, unless the column has only one.
    plain = np.where(flags, distance / np.sqrt(np.clip(flags, 1, 2)), 1)
    deviations = problem.scaled.std(axis=0)
    if metric == "range" or not deviations.any():
        return plain
    typical = np.median(deviations[deviations > 0])
    factors = np.where(flags, plain, typical / np.maximum(deviations, typical / _MOST_STRETCH))
    if metric == "relevance":
        factors *= relevances(_rescaled(problem, factors))
    return np.asarray(factors * np.linalg.norm(plain * deviations) / np.linalg.norm(factors * deviations))


def with_metric(problem: Problem, metric: Metric | None, train: Callable[[Problem], Model]) -> Problem:
    """The problem, rescaled in the way with which `train` does best on rows held back from it."""
    if problem.frame.scaling is None:
        return problem
    categorical = [bool(column.categories) for column in problem.frame.columns]
    distances = _DISTANCES if any(categorical) and not all(categorical) else _DISTANCES[:1]
    metrics: tuple[Metric, ...] = (
        (metric,) if metric else get_args(Metric) if problem.frame.feature_count > 1 else ("range",)
    )
    trials = [(metrics[0], distance) for distance in distances] + [(m, distances[0]) for m in metrics[1:]]
    best = trials[0]
    if len(trials) > 1 and problem.targets is not None and len(problem) >= _LEAST_SAMPLES:
        fit, held = problem.at_most(_MOST_SAMPLES).split(_HELD_BACK)
        if len(held):
            best = min(trials, key=lambda trial: held.error(train(_rescaled(fit, _factors(fit, *trial)))))
    return _rescaled(problem, _factors(problem, *best))
