"""The one optimiser for mini-batches: Adam (Kingma and Ba, 2015)."""

from collections.abc import Callable, Iterable

import numpy as np

from netlathe.reference.arrays import Floats

_KEEP_MEAN, _KEEP_SQUARE = 0.9, 0.99  # the second is below the paper's 0.999, since our runs are short
_WARM_UP = 0.05  # of the steps


def falling_rates(peak: float, steps: int) -> list[float]:
    """A short rise to about the peak, and then a straight fall to nothing."""
    done = (np.arange(steps) + 0.5) / steps
    rates: list[float] = (peak * np.minimum(done / _WARM_UP, 1 - done)).tolist()
    return rates


def adam(
    values: Floats, gradient: Callable[[Floats], Floats], rates: Iterable[float], scales: Floats | float = 1.0
) -> Floats:
    """Take a step at each of the `rates`. `gradient` draws its own batch, and `scales` multiply each value's rate."""
    values, mean, square = values.copy(), np.zeros_like(values), np.zeros_like(values)
    for step, rate in enumerate(rates, 1):
        slope = gradient(values)
        mean += (1 - _KEEP_MEAN) * (slope - mean)
        square += (1 - _KEEP_SQUARE) * (slope * slope - square)
        unbiased = rate * (1 - _KEEP_SQUARE**step) ** 0.5 / (1 - _KEEP_MEAN**step)
        values -= unbiased * scales * mean / np.sqrt(square + 1e-24)
    return values
