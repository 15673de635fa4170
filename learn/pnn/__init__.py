"""Probabilistic networks: a Gaussian on each row, or on each cluster of rows where there are too many."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netlathe.learn.clusters import k_means
from netlathe.learn.metric import Metric, with_metric
from netlathe.learn.pnn.leave_one_out import Kernels, best_smoothing, leave_one_out_error
from netlathe.learn.pnn.loss import Loss, loss_matrix
from netlathe.learn.problem import Problem, score_names
from netlathe.reference.arrays import Codes
from netlathe.reference.errors import InputError
from netlathe.reference.models.pnn import Pnn
from netlathe.reference.models.radial import MAX_CENTRES, nearest
from netlathe.support.checks import require_range

__all__ = [
    "TASKS",
    "Settings",
    "best_smoothing",
    "candidates",
    "condensed",
    "describe",
    "leave_one_out_error",
    "train",
]

TASKS = ("classify",)


@dataclass(frozen=True)
class Settings:
    kernels: int = 256  # at most; hardware grows with them
    smoothing: float | None = None  # by default, chosen by leave-one-out
    loss: Loss | None = None
    scaling: Metric = "range"

    def __post_init__(self) -> None:
        require_range("--kernels", self.kernels, 2, MAX_CENTRES)
        require_range("--smoothing", self.smoothing, 1e-4, 1e3)


def _clusters(problem: Problem, count: int) -> Codes:
    """A cluster for each row. Each class has one, and shares the rest of `count` by its weight."""
    present = np.unique(problem.classes)
    if count < len(present):
        raise InputError(f"--kernels is {count}, but there are {len(present)} classes.\nGive each class one.")
    reached = np.cumsum(np.bincount(problem.classes, problem.weights)[present])
    shares = 1 + np.diff(np.rint(reached / reached[-1] * (count - len(present))), prepend=0).astype(int)
    clusters = np.empty(len(problem), np.intp)
    for label, share, first in zip(present, shares, np.cumsum(shares) - shares, strict=True):
        rows = problem.classes == label
        points = problem.scaled[rows]
        clusters[rows] = first + nearest(points, k_means(points, problem.weights[rows], share, problem.seed))
    return clusters


def condensed(problem: Problem, most: int) -> Kernels:
    # Kernels are in the order of their classes, so that hardware can sum each class's as they pass.
    if len(problem) <= most:
        clusters = np.argsort(np.argsort(problem.classes, kind="stable"))
    else:
        clusters = _clusters(problem, most)
    _, first_rows, owners = np.unique(clusters, return_index=True, return_inverse=True)
    masses = np.bincount(owners, problem.weights).astype(np.float64)
    sums = np.column_stack([np.bincount(owners, problem.weights * values) for values in problem.scaled.T])
    return Kernels(sums / masses[:, None], problem.classes[first_rows], masses, owners)


def _fit(problem: Problem, settings: Settings) -> Pnn:
    loss = None if settings.loss is None else loss_matrix(settings.loss, problem.labels)
    problem = problem.merged()
    kernels = condensed(problem, settings.kernels)
    own: dict[str, Any] = {"outputs": score_names(problem.labels)}
    return Pnn(
        **problem.common | own,
        centres=kernels.centres,
        centre_classes=tuple(kernels.classes.tolist()),
        masses=kernels.masses,
        smoothing=settings.smoothing
        or best_smoothing(problem.scaled, problem.weights, kernels, problem.seed),
        loss=loss,
    )


def train(problem: Problem, settings: Settings) -> Pnn:
    return _fit(
        with_metric(problem, settings.scaling, lambda part: _fit(part, replace(settings, loss=None))),
        settings,
    )


def describe(model: Pnn) -> str:
    count, rows = len(model.centres), round(model.masses.sum())
    kernels = f"{count}, one a row"
    if count < rows:
        kernels = f"{count}, condensed from {rows:,} rows within each class (--kernels sets how many)"
    lines = [
        f"Kernels: {kernels}.",
        "A PNN's centres are its model, and each is one of your rows or the mean of a few. So the model file and",
        "any design made from it reveal your rows and their classes. If they are private, train another family.",
        f"Smoothing: {model.smoothing:.3g}.",
    ]
    for label, costs in zip(model.labels, () if model.loss is None else model.loss, strict=False):
        choices = ", ".join(f"{cost:g} as {chosen}" for cost, chosen in zip(costs, model.labels, strict=True))
        lines.append(f"Loss for a true {label}: {choices}.")
    return "\n".join(lines)


def candidates(problem: Problem) -> list[Settings]:
    classes = len(problem.labels)
    counts = {
        min(max(count, classes), len(problem)) for count in (classes, 4 * classes, 64, Settings.kernels)
    }
    return [Settings(kernels=count) for count in sorted(counts) if classes and 2 <= count <= MAX_CENTRES]
