"""What a table network learns from: copies of the training rows, moved a little and answered by the teacher."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from netlathe.learn.shrink.copies import draw, usual_noise
from netlathe.learn.shrink.images import find_image
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.tables.signals import Signals
from netlathe.learn.shrink.teacher import Teacher
from netlathe.reference.arrays import Codes, Floats, Singles

# All tuned on the benchmark tasks.
_TOWARDS_NEIGHBOURS = 0.4  # the standard deviation of each of three steps, as a share of the way
_NOISE, _LEAST_NOISE = 0.3, 0.06  # of the usual noise, and in standard deviations
_NEIGHBOURS = 10
_MOST_NEIGHBOUR_WORK = 2e10  # rows squared, times features
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Recipe:
    """The choices that the search makes by trial."""

    bits: int  # of each feature's code
    noise: float = 1.0  # these three are multiples of the usual amounts
    warp: float = 0.0
    sharpness: float = 1.0
    label_share: float = 0.4
    # Below 1 it sharpens, so that a small network spends nothing on the teacher's doubts.
    softening: float = 0.3


class Examples:
    def __init__(self, job: Job) -> None:
        self.job, self.teacher, self.features = job, Teacher(job), job.features
        self.image = find_image(job.features) if job.model.is_plain else None
        self.spread, self.ends = (
            job.features.std(axis=0),
            (job.features.min(axis=0), job.features.max(axis=0)),
        )
        self.flags = [n for n, feature in enumerate(job.model.layout) if feature.category is not None]

    @cached_property
    def _neighbours(self) -> Codes | None:
        """Steps towards them follow the data's own shape, and are long where rows are few (as in MUNGE and SMOTE)."""
        if len(self.features) * self.features.size > _MOST_NEIGHBOUR_WORK:
            return None
        scaled = self.features / (1 if self.image else self.spread + (self.spread == 0))
        distinct, first, own = np.unique(scaled, axis=0, return_index=True, return_inverse=True)
        finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(distinct) - 1), algorithm="brute")
        # Threads would break ties in another order. The caller's limit predates scikit-learn's pool.
        with threadpool_limits(1):
            return np.asarray(first[finder.fit(distinct).kneighbors(return_distance=False)][own])

    def _copies(self, drawn: Codes, recipe: Recipe, generator: np.random.Generator) -> Floats:
        copies = self.features[drawn]
        if (near := self._neighbours) is not None:
            steps = recipe.noise * _TOWARDS_NEIGHBOURS * generator.standard_normal((3, len(drawn), 1))
            copies *= 1 - steps.sum(axis=0)
            for step in steps:
                copies += (
                    step * self.features[near[drawn, generator.integers(near.shape[1], size=len(drawn))]]
                )
        if self.image and recipe.warp:
            self.image.warp(copies, recipe.warp, generator)
        noise = recipe.noise * max(_NOISE * usual_noise(self.job), _LEAST_NOISE) * self.spread
        # A few rows of noise, used over and over, save most of the time on wide tables.
        patterns = noise * generator.standard_normal((len(drawn) // 8 + 1, len(noise)))
        copies += patterns[generator.integers(len(patterns), size=len(drawn))]
        copies[:, self.flags] = self.features[drawn[:, None], self.flags]
        return np.clip(copies, *self.ends, out=copies)

    def make(
        self, signals: Signals, recipe: Recipe, count: int, generator: np.random.Generator
    ) -> tuple[Codes, Singles]:
        """Codes [window, example] and targets [class, example], in random order."""
        drawn, size = draw(self.job, count, generator), _CELLS_AT_ONCE // self.features.shape[1] + 1
        codes = np.empty((len(signals.windows.bits), count), np.uint8)
        targets = np.empty((len(self.job.model.labels), count), np.float32)
        for part in (slice(start, start + size) for start in range(0, count, size)):
            copies = self._copies(drawn[part], recipe, generator)
            codes[:, part] = signals.codes(copies)
            targets[:, part] = self.teacher.targets(
                copies, drawn[part], recipe.label_share, recipe.softening
            ).T
        return codes, targets
