"""The student that is made of the FPGA's own look-up tables, which vote for the classes."""

import numpy as np

from netlathe.learn.shrink.front import Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.student import Student
from netlathe.reference.refit import TABLE_KIND


def _suits(job: Job) -> bool:
    """Votes give a class, and are too coarse to stand for the model's own scores."""
    wanted = job.is_flat and len(job.model.labels) > 1 and not job.options.scores
    return wanted and bool(np.ptp(job.features, axis=0).any())


def _propose(job: Job, front: Front) -> None:
    from netlathe.learn.shrink.tables.search import Search  # Numba is slow to import

    Search(job, front).run()


TABLES = Student(TABLE_KIND, _suits, _propose)
