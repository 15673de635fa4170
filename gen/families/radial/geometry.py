"""The calibration rows among a model's centres, and how much an error in each distance matters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.reference.arrays import Floats
from netlathe.reference.models.radial import Radial, squared_distances

_MAX_CELLS = 5_000_000  # rows times centres
_CHOICES_A_WEIGHT = 3.0
_FLOOR = 0.02
_LEAST = 1e-100
_PROBES = 8


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The distortion from a unit of squared error in each part of the distances."""

    inputs: Floats  # [row, feature], in the user's units
    gains: Floats  # [feature]: of the factor on a feature's share of every distance
    distances: Floats  # [row, centre]
    norm: float  # of an error that all of a row's distances share


class Geometry:
    def __init__(self, model: Radial, rows: Calibration, options: Options) -> None:
        self.model, self.rows, self.options = model, rows, options
        self.features = rows.fit[: _MAX_CELLS // len(model.centres)]
        self.weights = rows.weights[: len(self.features), None]
        self.scale = model.scaling.scale if model.scaling else np.ones(rows.fit.shape[1])
        self.points = model.scaled(self.features)
        self.distances = squared_distances(self.points, model.centres)
        self.ranges = output_ranges(model, rows.given) if options.builds_scores(model) else None

    def price(self, noise: float) -> float:
        return noise**2 / (_CHOICES_A_WEIGHT * (self.model.centres.size + 10 * len(self.model.centres)))

    def score_gradients(self) -> Iterator[Floats]:
        """Gradients at the scores, if those are wanted, whose squares add up to the scores' importance."""
        if self.ranges is None:
            return
        shape = len(self.points), len(self.ranges)
        probes = np.eye(shape[1])[:, None, :] + np.zeros(shape) if shape[1] <= _PROBES else None
        if probes is None:
            probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, *shape)) / np.sqrt(_PROBES)
        yield from probes / self.ranges / np.sqrt(shape[0] * shape[1])

    def sensitivity(self, gradients: Iterable[Floats]) -> Sensitivity:
        """From gradients at the distances, each [row, centre]."""
        points, centres = self.points, self.model.centres
        inputs, gains = np.zeros_like(points), np.zeros(points.shape[1])
        distances, norm = np.zeros_like(self.distances), _LEAST
        for gradient in gradients:
            total, towards = gradient.sum(axis=1, keepdims=True), gradient @ centres
            inputs += (2 * (points * total - towards) * self.scale) ** 2
            gains += (
                self.weights[:, 0] @ (points**2 * total - 2 * points * towards + gradient @ centres**2) ** 2
            )
            distances += gradient**2
            norm += float((self.weights * total**2).sum())
        inputs += _FLOOR * inputs.mean(axis=0) + _LEAST
        distances += (_FLOOR * distances.sum(axis=0).mean() + _LEAST) * self._surroundings()
        return Sensitivity(inputs * self.weights, gains, distances * self.weights, norm)

    def _surroundings(self) -> Floats:
        """Each centre's shares of the rows near it. One that sways no answer must still stay about where it is."""
        gaps = self.distances - self.distances.min(axis=1, keepdims=True)
        rival = min(3, gaps.shape[1] - 1)
        usual = np.partition(gaps, rival, axis=1)[:, rival].mean() or 1.0
        nearness = 1 / (1 + gaps / usual) ** 2
        return np.asarray(nearness / nearness.sum(axis=0))
