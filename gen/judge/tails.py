"""How far beyond the rows in hand new values will lie: a generalised Pareto law for each end of each column.

This is the peaks-over-threshold method, fitted by probability-weighted moments (Hosking and Wallis, 1987).
"""

from dataclasses import dataclass

import numpy as np

from netlathe.reference.arrays import Floats

SIGNS = np.array([[-1.0], [1.0]])  # outwards, from the low end and from the high one
# A shape of 0 is an exponential tail, which is assumed with the weight of this many peaks.
_PRIOR_PEAKS = 10
# The weight of the other ends in a table. This and the margin are set with `bench promises`.
_BORROWED_PEAKS = 100
# Over the root of the peaks: about one and a half standard errors, towards a heavier tail.
_SHAPE_MARGIN = 1.6
_HEAVIEST = 0.5  # past this the variance is infinite, and no RMS error can be promised
FARTHEST = 64  # times the column's range


@dataclass(frozen=True, eq=False)
class Tails:
    """Arrays [end, column], measured outwards: the low end's are those of the negated values."""

    rows: int
    extreme: Floats
    threshold: Floats
    rate: Floats  # the share of rows beyond the threshold
    scale: Floats
    shape: Floats

    @classmethod
    def of(cls, values: Floats) -> "Tails":
        """`values` is [row, column]."""
        ordered, count = np.sort(values, axis=0), len(values)
        # As many peaks as Pareto-smoothed importance sampling takes (Vehtari et al., 2024).
        most = min(int(min(count / 5, 3 * count**0.5)) + 1, count - 1)
        outermost = np.stack([-ordered[: most + 1], ordered[::-1][: most + 1]], axis=1)
        excess = outermost[:-1] - outermost[-1]
        peaks = np.maximum((excess > 0).sum(axis=0), 1)  # fewer in a sparse column, whose zeros tie
        mean = excess.sum(axis=0) / peaks
        weighted = (excess * (np.arange(most)[:, None, None] + 0.35)).sum(axis=0) / peaks**2
        fitted = 2 - np.divide(
            mean, mean - 2 * weighted, out=np.full_like(mean, 2), where=mean > 2 * weighted
        )
        shape = np.clip(fitted, -1, _HEAVIEST) * peaks / (peaks + _PRIOR_PEAKS)
        cautious = np.minimum(shape + _SHAPE_MARGIN / np.sqrt(peaks + _PRIOR_PEAKS), _HEAVIEST)
        if (varying := mean > 0).any():
            # A few peaks often make one end of a heavy-tailed table look light, so it borrows from the others.
            lighter = np.maximum(np.median(cautious[varying]) - cautious, 0)
            cautious += lighter * _BORROWED_PEAKS / (peaks + _BORROWED_PEAKS)
        return cls(count, outermost[0], outermost[-1], peaks / count, mean * (1 - shape), cautious)

    def passed_with(self, chance: float) -> Floats:
        """The values [end, column] that a new row passes with this chance."""
        rarity = np.log(np.maximum(self.rate / chance, 1))
        shape = np.where(np.abs(self.shape) < 1e-6, 1e-6, self.shape)
        level = self.threshold + self.scale * np.expm1(shape * rarity) / shape
        if chance * self.rows <= 1:
            level = np.maximum(level, self.extreme)
        return np.asarray(SIGNS * np.minimum(level, self.extreme + FARTHEST * self.extreme.sum(axis=0)))
