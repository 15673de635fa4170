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

    Search(job, front).run_if_easy()


def _resume(job: Job, front: Front) -> None:
    from netlathe.learn.shrink.tables.search import Search, is_within_reach, near_miss

    tried = any(each.kind == front.kind for each in front.candidates)
    if tried and not front.best(front.kind) and (is_within_reach(front) or near_miss(front)):
        Search(job, front).resume()


TABLES = Student(TABLE_KIND, _suits, _propose)
# Large table networks train slowly, so they wait until the other students have set a size to beat.
LARGE_TABLES = Student(TABLES.kind, _suits, _resume)
