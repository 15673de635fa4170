"""The two measurements of a candidate. Each is a job that may run in another process or on another machine."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from netlathe.gen.devices import find_device
from netlathe.gen.options import Options
from netlathe.gen.parallel import schedule_parallel
from netlathe.gen.search import quantise
from netlathe.learn.problem import Problem
from netlathe.learn.recipe import Recipe
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import NetlatheError
from netlathe.reference.models.base import Model

_TABLE_EFFORT = 0.2  # of what generate spends, so that its core is usually smaller than the estimate

Folds = Sequence[tuple[Codes, Codes]]


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    error: float  # `Problem.error`, on validation samples
    model: Model  # from the first fold


@contextmanager
def quietly() -> Iterator[None]:
    """What is said of a model that may never be kept would only mislead."""
    log = logging.getLogger("netlathe")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with threadpool_limits(1):
            yield
    finally:
        log.setLevel(level)


def as_judged(problem: Problem) -> Problem:
    """Where a class is rare, plain accuracy would favour a model that never gives it."""
    return problem.balanced() if problem.has_rare_class else problem


def validate(recipe: Recipe, problem: Problem, folds: Folds) -> Trial | str:
    """The trial, or why the family refuses this table."""
    try:
        with quietly():
            models = [recipe.train(problem.take(kept)) for kept, _ in folds]
    except NetlatheError as refusal:
        return str(refusal).partition("\n")[0]
    judged = as_judged(problem)
    errors = [recipe.narrowed(judged.take(held)).error(m) for m, (_, held) in zip(models, folds, strict=True)]
    return Trial(recipe, float(np.mean(errors)), models[0])


def estimated_luts(model: Model, features: Floats, device: str, seed: int) -> int | None:
    """Of the unrolled network at the default tolerance, from its features on. None if that cannot be met."""
    part = find_device(device)
    try:
        with quietly():
            program = quantise(model.on_features(), features, Options(device=part, seed=seed)).program
            return schedule_parallel(program, part, part.default_mhz).estimate.lut
    except NetlatheError:
        return None


def as_table_network(
    trial: Trial, problem: Problem, folds: Folds, device: str, max_drop: float
) -> tuple[int, float] | None:
    """The LUTs and the error of the table network that `generate --max-drop` makes of a model, if it finds one."""
    from netlathe.learn.shrink import shrink
    from netlathe.learn.shrink.front import Front
    from netlathe.learn.shrink.job import Job
    from netlathe.learn.shrink.tables import TABLES

    part, model, problem = (
        find_device(device),
        trial.model.on_features(),
        trial.recipe.narrowed(as_judged(problem)),
    )
    fit, held = (Dataset(problem.features[rows], problem.classes[rows], "the table") for rows in folds[0])

    def propose_briefly(job: Job, front: Front) -> None:
        """The large networks that the student postpones would take too long, so they go on a list that is never run."""
        TABLES.propose(job, replace(front, effort=_TABLE_EFFORT, postponed=[]))

    brief = replace(TABLES, propose=propose_briefly)
    try:
        with quietly():
            options = Options(device=part, seed=problem.seed)
            shrunk = shrink(model, fit, held, options, max_drop, None, part.default_mhz, students=[brief])
    except NetlatheError:
        return None
    program, judged = shrunk.quantised.program, problem.take(folds[0][1])
    wrong = program.run(program.input.encode(judged.features))[:, 0] != judged.classes
    # These rows chose the network, so any gain on its teacher is taken for luck.
    lost = max(float(np.average(wrong, weights=judged.weights)) - judged.error(trial.model), 0)
    return schedule_parallel(program, part, part.default_mhz).estimate.lut, trial.error + lost
