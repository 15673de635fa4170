"""The refit pass behind `--max-drop` and `--min-accuracy`: students propose programs, and the best is kept."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netlathe.gen.budget import Budget
from netlathe.gen.judge.accuracy import Evaluator, MinAccuracy, ValueDrop, compare, target_ranges
from netlathe.gen.judge.class_drop import ClassDrop
from netlathe.gen.judge.score import score
from netlathe.gen.judge.strays import without_strays
from netlathe.gen.judge.tensors import thinned
from netlathe.gen.options import Options
from netlathe.gen.schedule import Schedule
from netlathe.gen.search import Quantised
from netlathe.learn.shrink.additive import ADDITIVE
from netlathe.learn.shrink.convolutional import CONVOLUTIONAL
from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.narrowed import NARROWED
from netlathe.learn.shrink.parts import Parts, parts_for_new_rows
from netlathe.learn.shrink.plain import PLAIN
from netlathe.learn.shrink.shedding import SHEDDING
from netlathe.learn.shrink.shift_add import SHIFT_ADD
from netlathe.learn.shrink.streaming import Streaming
from netlathe.learn.shrink.student import Student
from netlathe.learn.shrink.tables import TABLES
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Score
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful, is_streamed
from netlathe.reference.program import Program
from netlathe.reference.refit import Refit

_log = logging.getLogger(__name__)
MAX_WEIGHTS = 250_000
# A whole search on a table of up to this many features takes less than this, and ten times as long on MNIST.
_USUAL_FEATURES, _USUAL_SECONDS = 80, 60
_USUAL_SECONDS_STREAMED = 300  # at most, since a streamed student's rounds are cut to a fixed amount of work
_LEAST_EFFORT = 0.05
# The likeliest to win comes first, so that the others can give up early.
STUDENTS = (CONVOLUTIONAL, NARROWED, TABLES, ADDITIVE, SHIFT_ADD, SHEDDING, PLAIN)


@dataclass(frozen=True)
class Shrunk:
    quantised: Quantised
    score: Score | None
    refit: Refit


def _check_request(model: Model, data: Dataset, validation: Dataset | None, option: str) -> None:
    if option == "--min-accuracy" and not model.labels:
        raise InputError("--min-accuracy is for a classifier, and this model gives numbers.\nUse --max-drop.")
    if option == "--min-accuracy" and validation is None:
        raise InputError(
            "--min-accuracy is measured on the validation rows.\nAdd --validation, or use --max-drop."
        )
    if data.targets is None or (validation is not None and validation.targets is None):
        raise InputError(f"{option} is measured against the right answers.\nAdd --data and --target.")
    if (weights := model.dense_weights) > MAX_WEIGHTS:
        raise InputError(
            f"The network has {weights:,} weights, and {option} refits at most {MAX_WEIGHTS:,}.\nUse --tolerance."
        )


def _effort(model: Model, max_seconds: float) -> float:
    usual = _USUAL_SECONDS * max(model.feature_count / _USUAL_FEATURES, 1)
    usual = _USUAL_SECONDS_STREAMED if is_streamed(model) else usual
    return min(max(max_seconds / usual, _LEAST_EFFORT), 1.0)


def _choose(front: Front, asked: str, looser: str) -> Candidate:
    if (best := front.best()) is None:
        for each in front.candidates:
            if each.refusal and each.score.qualifies:
                raise each.refusal
        nearest = min(front.candidates, key=lambda each: each.score.bound, default=None)
        why = f" The nearest {nearest.score.reason}." if nearest else ""
        raise CheckError(f"No design keeps {asked}.{why}\n{looser}, or use finer input and output formats.")
    if front.max_luts is not None and best.lut > front.max_luts:
        raise CheckError(
            f"No design that keeps {asked} fits {front.max_luts:,} LUTs: the smallest takes {best.lut:,}.\n"
            f"{looser}, or raise --max-luts."
        )
    return best


def _evaluation(
    model: Model,
    data: Dataset,
    validation: Dataset | None,
    max_drop: float | None,
    min_accuracy: float | None,
    seed: int,
) -> tuple[Parts, Evaluator]:
    if max_drop is None:
        assert validation is not None and min_accuracy is not None
        return Parts(data, validation), MinAccuracy(model, validation, min_accuracy)
    parts = parts_for_new_rows(model, data, validation, seed)
    if model.labels:
        return parts, ClassDrop(model, parts.training, parts.selection, max_drop, seed)
    return parts, ValueDrop(model, data, parts.training, parts.selection, max_drop)


def _record(job: Job, front: Front, chosen: Candidate, data: Dataset, reported: Dataset, whose: str) -> Refit:
    evaluator = front.evaluator
    drop, recalls = compare(job.model, chosen.program, reported, target_ranges(job.model, data))
    return Refit(
        max_drop=evaluator.max_drop,
        min_accuracy=evaluator.min_accuracy,
        kind=chosen.kind,
        description=chosen.description,
        selection=whose,
        selection_rows=len(evaluator.places),
        margin=chosen.score.margin,
        drop=drop,
        candidates=len(front.candidates),
        front=front.points(chosen),
        recalls=recalls,
        removal=chosen.removal,
    )


def shrink(
    model: Model,
    data: Dataset,
    validation: Dataset | None,
    options: Options,
    max_drop: float | None,
    max_luts: int | None,
    mhz: float,
    min_accuracy: float | None = None,
    students: Sequence[Student] = STUDENTS,
    *,
    same_kind: bool = False,
    max_seconds: float = math.inf,
    streaming: Streaming | None = None,
    lateness: Callable[[Program], float] | None = None,
) -> Shrunk:
    """The smallest program that keeps `max_drop` or `min_accuracy`, or the best of those within `max_luts`.

    A streamed model's `data` is its whole table, however long, and `streaming` is what is asked of its core.
    """
    option, limit, looser = (
        ("--max-drop", max_drop, "Raise")
        if min_accuracy is None
        else ("--min-accuracy", min_accuracy, "Lower")
    )
    _check_request(model, data, validation, option)
    deadline = time.monotonic() + max_seconds
    parts, evaluator = _evaluation(model, data, validation, max_drop, min_accuracy, options.seed)
    streaming = streaming or Streaming(Schedule(), Budget(options.device)) if is_streamed(model) else None
    ordinary = without_strays(model, thinned(model, data), options) if streaming else data
    held_back = parts.selection is not validation and not is_stateful(model)
    job = Job(model, parts.training, ordinary.rows, options, mhz, held_back=held_back)
    effort = _effort(model, max_seconds)
    front = Front(evaluator, options.device, mhz, max_luts, effort, deadline, streaming, lateness)
    for student in students:
        if (student.same_kind(job) or not same_kind) and student.suits(job):
            student.propose(job, front.view(student.kind))
    for resume, _ in front.postponed:
        resume()
    if front.out_of_time:
        _log.info("--max-seconds cut the search short, so another run may find another design.")
    chosen = _choose(front, f"{option} {limit:g}", f"{looser} {option}")
    if job.held_back:
        _log.info(
            "Rows that the float model was trained on flatter it, and few rows need a wide margin. "
            "Give --validation rows that it has not seen and that are not in --data, and the core may be much smaller."
        )
    whose = "rows held back" if held_back else "validation rows" if validation else "calibration rows"
    reported, described = parts.untouched, "further rows, untouched by the search"
    if reported is None:
        reported, described = parts.selection, f"the {whose}, selected on these rows"
    scored = score(model, chosen.program, reported, described)
    return Shrunk(
        Quantised(chosen.program, chosen.fidelity), scored, _record(job, front, chosen, data, reported, whose)
    )
