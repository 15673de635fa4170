"""The student that trains nothing: the float model itself, quantised at ever tighter tolerances."""

import math
from dataclasses import replace

import numpy as np

from netlathe.gen.judge.tensors import thinned
from netlathe.gen.options import Options
from netlathe.gen.search import quantise
from netlathe.learn.shrink.front import Front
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


def _propose(job: Job, front: Front) -> None:
    weights = job.model.dense_weights
    large, options = weights > _LARGE_WEIGHTS, job.options
    least = large * _LEAST_LUTS_A_WEIGHT * weights
    if front.streaming:
        large, least = True, _LEAST_LUTS_A_PRODUCT * _products_a_clock(job.model, front.streaming)
        options = replace(options, pricing="bits" if front.streaming.stores(weights) else "digits")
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
