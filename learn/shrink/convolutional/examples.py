"""The batches that a streamed student learns from, and its loss on them."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from netlathe.gen.judge.logits import softmax
from netlathe.gen.judge.tensors import by_field
from netlathe.learn.shrink.copies import draw
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.shift_add.network import singles
from netlathe.learn.shrink.teacher import Teacher
from netlathe.reference.arrays import Codes, Floats, Singles
from netlathe.reference.models.graph import streams_of

Trained = TypeVar("Trained")
# Tuned on the streamed benchmarks.
_LABEL_SHARE, SOFTENING = 0.3, 2.0
_JITTER, _ROWS_AT_FULL_JITTER = 0.1, 8000  # in standard deviations; a larger table needs less
_ROWS_A_CHUNK = 4096
_DEVIATIONS_A_SUM = 4  # of a regression's target, in one unit of the last sums


class Examples:
    """The training rows, standardised, with targets that mix the float model's answers and the right ones."""

    def __init__(self, job: Job, generator: np.random.Generator) -> None:
        stream, model = streams_of(job.model)[0], job.model
        assert stream
        self.job, self.stream, self.generator = job, stream, generator
        steps = by_field(model, job.all_rows)[1]
        self.mean, self.spread = steps.mean(axis=0), np.where(np.ptp(steps, axis=0) > 0, steps.std(axis=0), 1)
        self.samples = self.standardised(job.training.rows)
        everyone = np.arange(len(self.samples))
        targets = Teacher(job).targets(job.features, everyone, _LABEL_SHARE, SOFTENING)
        self.jitter = 0.0
        self._usual_jitter = _JITTER * min(_ROWS_AT_FULL_JITTER / len(everyone), 1)
        self.classifies = bool(model.labels)
        if self.classifies:
            self.outputs = 1 if len(model.outputs) == 1 else len(model.labels)
            self.targets = singles(targets.T)
        else:
            self.outputs, self.origins = len(model.outputs), targets.mean(axis=0)
            spreads = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1.0)
            self.units = np.exp2(np.rint(np.log2(_DEVIATIONS_A_SUM * spreads)))
            self.targets = singles(((targets - self.origins) / self.units).T)
        self._order: Codes = np.empty(0, np.intp)

    def standardised(self, rows: Floats) -> Singles:
        """[row, channel, *position]"""
        samples: Singles = np.empty((len(rows), self.stream.channels, *self.stream.positions), np.float32)
        for start in range(0, len(rows), _ROWS_A_CHUNK):
            maps = self.stream.from_rows(rows[start : start + _ROWS_A_CHUNK])
            samples[start : start + _ROWS_A_CHUNK] = np.moveaxis((maps - self.mean) / self.spread, -1, 1)
        return samples

    def as_rows(self, samples: Singles) -> Floats:
        """A batch's samples as the float model takes them."""
        return np.asarray(
            self.stream.to_rows(np.moveaxis(samples, (0, -1), (-1, 0)) * self.spread + self.mean)
        )

    def drawn(self, count: int) -> Codes:
        if len(self._order) < count:
            self._order = draw(self.job, max(len(self.samples), count), self.generator)
        drawn, self._order = self._order[:count], self._order[count:]
        return drawn

    def choose_jitter(self, train: Callable[[], Trained], drop: Callable[[Trained], float]) -> Trained:
        """Train with it and without. It helps where new rows come from other sensors, and harms where the level matters."""
        trained = {}
        for jitter in (0.0, self._usual_jitter):
            self.jitter = jitter
            trained[jitter] = train()
        self.jitter = min(reversed(trained), key=lambda jitter: drop(trained[jitter]))
        return trained[self.jitter]

    def batch(self, count: int) -> tuple[Singles, Singles]:
        """Samples [channel, *position, row] and targets [output, row].

        Each sample's channels are slightly mixed, scaled and offset, as by a sensor that is mounted a little differently.
        """
        drawn, channels = self.drawn(count), self.stream.channels
        samples = self.samples[drawn]
        if self.jitter:
            noise = self.generator.standard_normal((count, channels, channels + 1), np.float32) * self.jitter
            mixing = noise[..., 1:] + np.eye(channels, dtype=np.float32)
            samples = (mixing @ samples.reshape(count, channels, -1) + noise[..., :1]).reshape(samples.shape)
        return rows_last(samples), self.targets[:, drawn]

    def _shares(self, logits: Singles) -> Singles:
        both = logits if len(logits) > 1 else np.vstack([np.zeros_like(logits), logits])
        return singles(softmax(both.T).T)

    def slope(self, results: Singles, targets: Singles) -> Singles:
        """Of the cross-entropy or half the squared error, at the logits or the scaled values."""
        return ((self._shares(results) if self.classifies else results) - targets)[-len(results) :]

    def probe(self, results: Singles) -> Singles:
        """Random slopes whose covariance is the curvature of the loss."""
        if not self.classifies:
            return self.generator.standard_normal(results.shape, np.float32)
        shares = self._shares(results)
        noise = np.sqrt(shares) * self.generator.standard_normal(shares.shape, np.float32)
        return np.asarray(noise - shares * noise.sum(axis=0))[-len(results) :]

    def answers(self, sums: Floats) -> Codes:
        """Classes [row] or values [row, output]."""
        if not self.classifies:
            return np.asarray(sums.T * self.units + self.origins)
        return np.asarray(sums.argmax(axis=0) if len(sums) > 1 else sums[0] >= 0, dtype=np.intp)


def rows_last(samples: Singles) -> Singles:
    return np.ascontiguousarray(np.moveaxis(samples, 0, -1))
