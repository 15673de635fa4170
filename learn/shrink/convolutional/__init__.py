"""The student for streams: a chain of sparse, narrow convolutions whose weights are signed powers of two."""

import numpy as np

from netlathe.learn.shrink.convolutional.search import Search
from netlathe.learn.shrink.convolutional.starts import own_outline
from netlathe.learn.shrink.front import Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.student import Student
from netlathe.reference.models.graph import Graph


def _suits(job: Job) -> bool:
    """It takes a stream, and gives one class or one vector of numbers for each sample."""
    model = job.model
    if not isinstance(model, Graph) or not model.input_stream or model.output_stream or model.is_stateful:
        return False
    if (
        model.labels
        and job.options.scores
        and (model.decides or len(model.outputs) not in (1, len(model.labels)))
    ):
        return False
    varies = bool(np.ptp(job.all_rows, axis=0).any())
    return varies and len(model.labels) != 1 and len(model.input_stream.positions) in (1, 2)


def _propose(job: Job, front: Front) -> None:
    if not front.out_of_time:
        Search(job, front).run()


def has_own_outline(job: Job) -> bool:
    return _suits(job) and isinstance(job.model, Graph) and bool(own_outline(job.model))


CONVOLUTIONAL = Student("convolutional", _suits, _propose, has_own_outline)
