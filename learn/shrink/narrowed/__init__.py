"""The student that keeps a streamed model's own layers, with fewer channels and a smaller state."""

import logging
import math
from functools import partial
from typing import cast

from netlathe.learn.shrink.convolutional import has_own_outline
from netlathe.learn.shrink.front import Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.narrowed.channels import FIXED, channels_of
from netlathe.learn.shrink.narrowed.trainer import Trainer
from netlathe.learn.shrink.plain import propose_quantised
from netlathe.learn.shrink.student import Student
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Linear, Threshold
from netlathe.reference.models.stream_nodes import State
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
_SHARE_A_ROUND, _MOST_ROUNDS, _MISSES_TO_STOP = 0.25, 12, 2
_MOST_BUILT = 3
_LEAST_LUTS = 1000  # its weights are only rounded, so it does not beat a trained student that is this small


def _suits(job: Job) -> bool:
    """A plain chain is left to the convolutional student, which prunes its single weights too."""
    model = job.model
    if not isinstance(model, Graph) or not model.input_stream or model.is_stateful or model.is_quantised:
        return False
    if model.labels and (model.decides or isinstance(model.node(model.logits_name), Threshold)):
        return False
    return not has_own_outline(job) and any(each.max() > FIXED for each in channels_of(model).values())


def _described(graph: Graph, whole: Graph) -> str:
    def sizes(model: Graph) -> tuple[int, int]:
        state = sum(len(node.initial) for node in model.nodes if isinstance(node, State))
        return state, sum(node.weights.size for node in model.nodes if isinstance(node, Linear))

    (state, weights), (whole_state, whole_weights) = sizes(graph), sizes(whole)
    kept = f", and {state} of the {whole_state} values of its state" if whole_state else ""
    return f"the float model's own layers, with {weights:,} of its {whole_weights:,} weights{kept}"


def _passing(job: Job, front: Front) -> list[Graph]:
    """Ever narrower float graphs, of which these keep the budget."""
    trainer, graph, passing, misses = Trainer(job, front.effort), cast(Graph, job.model), [], 0
    for done in progress(range(_MOST_ROUNDS), "narrowing"):
        if (
            front.out_of_time
            or misses == _MISSES_TO_STOP
            or not (narrow := trainer.narrow(graph, _SHARE_A_ROUND))
        ):
            break
        train = partial(trainer.train, narrow)
        graph = (
            train() if done else trainer.examples.choose_jitter(train, lambda x: front.score_model(x).drop)
        )
        score = front.score_model(graph)
        _log.debug("%s: it %s", _described(graph, cast(Graph, job.model)), score.reason)
        passing += [graph] * score.qualifies
        misses = 0 if score.qualifies else misses + 1
    return passing


def _search(job: Job, front: Front) -> None:
    _log.info("Removing channels from the float model")
    for graph in _passing(job, front)[::-1][: math.ceil(_MOST_BUILT * front.effort)]:
        built = propose_quantised(job, front, graph, _described(graph, cast(Graph, job.model)))
        if built and (built.price > front.luts_to_beat or not front.should_grow(built.lut, built.score)):
            return


def _propose(job: Job, front: Front) -> None:
    front.contend(lambda luts: luts > _LEAST_LUTS, lambda: _search(job, front))


NARROWED = Student("narrowed network", _suits, _propose, lambda job: True)
