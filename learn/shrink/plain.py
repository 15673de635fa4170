"""Quantising a float model at ever tighter tolerances. With the user's own, that is the student that trains nothing."""

import math
from dataclasses import replace

import numpy as np

from netlathe.gen.judge.tensors import thinned
from netlathe.gen.options import Options
from netlathe.gen.search import quantise
from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.streaming import Streaming
from netlathe.learn.shrink.student import Student
from netlathe.reference.errors import CheckError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph, is_stateful
from netlathe.reference.models.nodes import Linear
from netlathe.reference.refit import PLAIN_KIND

# In multiples of the tolerance that implies the budget. Most changed decisions cost no accuracy, so a looser
# one often qualifies. Only --min-accuracy, which no tolerance implies, goes below 1.
_TOLERANCES = (6, 4, 2.5, 1.6, 1, 0.4, 0.15)
_TOLERANCES_IF_LARGE = (2.5, 1, 0.4, 0.15)
# For a smaller float model, in multiples of the drop allowed.
_TOLERANCES_IF_SMALLER, _MOST_IF_SMALLER = (3, 2, 1.3, 0.85, 0.5), 10.0
_LARGE_WEIGHTS = 30_000  # from here on, and for any stream, each tolerance takes longer than a whole refit
_LEAST_LUTS_A_WEIGHT = 0.1  # well below the 0.7 of the MNIST benchmark
_LEAST_LUTS_A_PRODUCT = 2.0  # in each clock; under half of one signed digit on a usual input
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.1, 50.0


def _products_a_clock(model: Model, streaming: Streaming) -> float:
    """That the model's own layers need to keep `--interval`; 0 where the rate is free."""
    if not isinstance(model, Graph) or not streaming.schedule.interval or streaming.schedule.hop:
        return 0.0
    shapes, layers = model.shapes(), (node for node in model.nodes if isinstance(node, Linear))
    products = sum(np.count_nonzero(node.weights) * math.prod(shapes[node.name][:-1]) for node in layers)
    return float(products / streaming.schedule.interval)


def _options_for(model: Model, job: Job, front: Front) -> Options:
    if not front.streaming:
        return job.options
    return replace(job.options, pricing="bits" if front.streaming.stores(model.dense_weights) else "digits")


def propose_quantised(job: Job, front: Front, model: Model, description: str) -> Candidate | None:
    """Propose a smaller float model at ever tighter tolerances, while that may pay. The result is the last."""
    rows, options, made = thinned(model, job.training).rows, _options_for(model, job, front), None
    for share in _TOLERANCES_IF_SMALLER:
        tolerance = float(np.clip(share * front.max_drop, _LEAST_TOLERANCE, _MOST_IF_SMALLER))
        try:
            program = quantise(model, rows, replace(options, tolerance=tolerance)).program
        except CheckError:
            break
        made = front.propose(program, description)
        if (
            front.out_of_time
            or made.price > front.luts_to_beat
            or not front.should_grow(made.lut, made.score)
        ):
            break
    return made


def _propose(job: Job, front: Front) -> None:
    weights = job.model.dense_weights
    large, options = weights > _LARGE_WEIGHTS, _options_for(job.model, job, front)
    least = large * _LEAST_LUTS_A_WEIGHT * weights
    if front.streaming:
        large, least = True, _LEAST_LUTS_A_PRODUCT * _products_a_clock(job.model, front.streaming)
    front.contend(lambda luts: luts >= least, lambda: _tighten(job, front, options, large))


def _tighten(job: Job, front: Front, options: Options, large: bool) -> None:
    safe = front.evaluator.safe_tolerance
    unit = max(front.max_drop, _LEAST_TOLERANCE) if safe is None else safe
    shares: tuple[float, ...] = _TOLERANCES_IF_LARGE if large else _TOLERANCES
    if safe is not None and is_stateful(job.model):
        shares = (1,)  # its errors come in bursts, which no margin on one table's rows foresees
    for tolerance in dict.fromkeys(min(share * unit, _MOST_TOLERANCE) for share in shares):
        if front.out_of_time and (front.best() or tolerance > unit):
            continue
        try:
            # A tolerance that implies the limit needs no rows held back to vouch for it.
            rows = job.all_rows if tolerance <= (safe or 0) else thinned(job.model, job.training).rows
            made = quantise(job.model, rows, replace(options, tolerance=tolerance))
        except CheckError:
            return
        described = f"the float model, quantised to a tolerance of {tolerance:.2g}%"
        candidate = front.propose(made.program, described, fidelity=made.fidelity)
        if candidate.price > front.luts_to_beat or not front.should_grow(candidate.lut, candidate.score):
            return


PLAIN = Student(PLAIN_KIND, lambda job: True, _propose, lambda job: True)
