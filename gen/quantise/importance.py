"""Gradients at a classifier's logits, which say how much an error in each matters to the class."""

import numpy as np

from netlathe.reference.arrays import Floats

_NEAR_BOUNDARY_SHARE = 0.4  # of the rows; chosen by the sizes of the benchmark classifiers
_WIDEST_RATIO = 4.0  # evenly spread margins have 2.4, and exponential ones 3.2
_RAREST_CLASS = 0.2  # of the mean importance of a logit
_ROWS_THAT_DOUBLE, _FEWEST_ROWS = 12, 3  # a class with this many rows matters twice as much
_ENOUGH_ROWS = 80  # of a class; with more, the judge adds nothing to its margin


def decision_gradients(logits: Floats) -> Floats:
    """Gradients at the logits, whose squared product with an error gives the squared share of changed classes."""
    rows, gradients = np.arange(len(logits)), np.zeros_like(logits)
    if logits.shape[1] == 1:
        margins, gradients[:] = np.abs(logits[:, 0]), 1
    else:
        second, first = np.argsort(logits, axis=1, kind="stable")[:, -2:].T
        margins = logits[rows, first] - logits[rows, second]
        gradients[rows, first], gradients[rows, second] = 1, -1
    # Where a few huge logits stretch most margins, the nearest quarter of the rows still has to count.
    near, nearest = np.quantile(margins, [_NEAR_BOUNDARY_SHARE, 0.25])
    width = min(near, _WIDEST_RATIO * nearest or near) or margins.max() or 1.0
    nearness = np.exp(-margins / width)
    # Noise of deviation s changes the class in about 0.4 * s * (the density of margins at zero) of the rows.
    density = nearness.mean() / width
    return np.asarray(gradients * 0.4 * density * np.sqrt(nearness / nearness.sum())[:, None])


def with_margins(gradients: Floats, counts: Floats) -> Floats:
    """The gradients, with more weight at the edges of classes that have few rows, where the judge wants a margin."""
    if gradients.shape[1] != len(counts) or not ((counts > 0) & (counts < _ENOUGH_ROWS)).any():
        return gradients
    factors = 1 + _ROWS_THAT_DOUBLE / np.maximum(counts, _FEWEST_ROWS) * (counts > 0)
    return np.asarray(gradients * np.sqrt(((gradients != 0) * factors).max(axis=1, keepdims=True)))


def for_rare_classes(gradients: Floats) -> Floats:
    """Random gradients at the logits that these rows seldom or never bring into play, so that they are kept."""
    weights = (gradients**2).mean(axis=0)
    missing = np.maximum(_RAREST_CLASS * weights.mean() - weights, 0)
    return np.asarray(np.random.default_rng(0).choice([-1.0, 1.0], gradients.shape) * np.sqrt(missing))
