"""Second-order pruning and rounding: Optimal Brain Surgeon, and its fixed-order form, GPTQ.

A change `d` in one neuron's weights costs `d @ H @ d`, where H is the covariance of its inputs over the rows that
matter. If weight i is moved by `e`, and the others are free to make up for it, they move by `e * G[i] / G[i, i]` and
the cost is `e**2 / G[i, i]`, where G is the inverse of H (Hassibi and Stork, 1993). One step of Gaussian elimination
then takes that weight out of G. Where the order is known beforehand, all those steps together are the Cholesky
factor of G (Frantar, Ashkboos, Hoefler and Alistarh, 2022).
"""

from collections.abc import Callable, Iterator

import numpy as np

from netlathe.reference.arrays import Codes, Floats

_BATCH = 16
# Gives the values that weight i may take nearest to its targets, at this cost for a unit error.
Snap = Callable[[int, Floats, Floats], Floats]


def covariance(values: Floats, shares: Floats) -> Floats:
    """Of values [input, row], with shares of the rows that sum to 1."""
    rooted = values - (values @ shares)[:, None]
    rooted *= np.sqrt(shares)
    return np.asarray(rooted @ rooted.T, dtype=np.float64)


class Surgeon:
    """Several neurons, whose weights [neuron, input] are pinned one at a time in any order."""

    def __init__(self, weights: Floats, inverse: Floats, free: Codes) -> None:
        """`inverse` is G, [neuron, input, input]. Only the `free` weights are offered for pinning."""
        self.weights, self._inverse = weights.astype(np.float64), inverse
        self.free = np.broadcast_to(free, weights.shape).copy()
        self.pivots = np.einsum("nii->ni", inverse).copy()  # G's diagonal, after the eliminations so far
        # Those are kept apart, as in a left-looking Cholesky factorisation, since each step needs only one row of G.
        self._rows, self._ratios = np.zeros(inverse.shape), np.zeros(inverse.shape)
        self._pinned = np.zeros(len(weights), np.intp)

    def harms(self, targets: Floats | float) -> Floats:
        """The cost of pinning each free weight at its target. It is infinite for the others."""
        squares = (self.weights - targets) ** 2
        return np.asarray(
            np.divide(squares, self.pivots, out=np.full(squares.shape, np.inf), where=self.free)
        )

    def pin(self, neurons: Codes, places: Codes, values: Floats | float) -> None:
        """Set one weight of each of these neurons for good, and move its others to make up for that."""
        at, steps = (neurons, places), self._pinned[neurons]
        earlier = np.zeros((len(self.free), 1, count := steps.max(initial=0)))
        earlier[neurons, 0] = self._ratios[neurons, :count, places]
        rows = self._inverse[at] - (earlier @ self._rows[:, :count])[neurons, 0]
        ratios = rows / rows[np.arange(len(rows)), places][:, None]
        self.weights[neurons] += (values - self.weights[at])[:, None] * ratios
        self.pivots[neurons] -= ratios * rows
        self._rows[neurons, steps], self._ratios[neurons, steps] = rows, ratios
        self.weights[at], self.free[at], self._pinned[neurons] = values, False, steps + 1

    def prune(self, worth_of_harm: Floats) -> None:
        """Zero the weights that are not worth keeping, the least first. `worth_of_harm` is 1 over what each costs."""
        while True:
            worth = np.multiply(self.harms(0.0), worth_of_harm, out=np.ones(self.free.shape), where=self.free)
            going = np.flatnonzero(worth.min(axis=1) < 1)
            if not len(going):
                return
            self.pin(going, worth[going].argmin(axis=1), 0.0)


def times(matrices: Floats, x: Floats) -> Floats:
    """`matrices` [matrix, row, input] times x [input, candidate, neuron], as [row, candidate, neuron].

    Each matrix serves an equal run of the neurons.
    """
    (inputs, candidates, neurons), (count, rows, _) = x.shape, matrices.shape
    apart = x.reshape(inputs, candidates, count, neurons // count).transpose(2, 0, 1, 3)
    found = matrices @ apart.reshape(count, inputs, candidates * neurons // count)
    return np.asarray(
        found.reshape(count, rows, candidates, -1).transpose(1, 2, 0, 3).reshape(rows, candidates, neurons)
    )


def in_batches(matrices: Floats, neurons: int) -> Iterator[tuple[slice, Floats]]:
    """Runs of inputs, each with its own square of the matrices as [column, row, 1, neuron].

    Updates within a run are made at once, and those from other runs by one matrix product (GPTQ's lazy batches).
    """
    each = neurons // len(matrices) if len(matrices) > 1 else 1  # one matrix is broadcast
    for start in range(0, matrices.shape[1], _BATCH):
        run = slice(start, min(start + _BATCH, matrices.shape[1]))
        yield run, matrices[:, run, run].T.repeat(each, axis=2)[:, :, None]


def gptq(weights: Floats, factors: Floats, snap: Snap) -> None:
    """Round weights [input, candidate, neuron] in place and in order. `factors` are G's lower Cholesky factors."""
    errors = np.zeros_like(weights)
    for run, columns in in_batches(factors, weights.shape[2]):
        weights[run] -= times(factors[:, run, : run.start], errors[: run.start])
        for n, (i, column) in enumerate(zip(range(run.start, run.stop), columns, strict=True)):
            value = snap(i, weights[i], column[n] ** -2)
            errors[i] = (weights[i] - value) / column[n]
            weights[i + 1 : run.stop] -= errors[i] * column[n + 1 :]
            weights[i] = value
