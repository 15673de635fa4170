"""Rounding a layer's weights for hardware cost, with each error fed into the weights still to be rounded.

Optimal Brain Surgeon drops the weights that others can stand in for, GPTQ rounds the rest, and coordinate descent
then tries each again.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlathe.gen.digits import nearest_power
from netlathe.gen.judge.tensors import systematic_sample
from netlathe.gen.quantise.draft import Value
from netlathe.gen.quantise.surgeon import Surgeon, covariance, gptq, in_batches, times
from netlathe.reference.arrays import Codes, Floats

# Pulls the weights towards the model's own in directions that the calibration rows hardly span.
_DAMPING = 1e-3
# With as few rows as inputs, as behind a large image; it falls as their square.
_DAMPING_AT_AS_FEW_ROWS = 0.15
# An input that is seldom active may yet reach its top code, in this share of rows. One that has shown only rounding
# noise would otherwise take any weight that cancels a little error.
_SELDOM_ACTIVE, _UNSEEN_SHARE = 0.01, 1e-6
# Past this many cells, the neurons share one covariance.
_OWN_COVARIANCE_CELLS = 1 << 20
_POLISHING_SWEEPS = 1
# A classifier's importance lies in the few rows near its decisions, so the others are thinned.
_ROWS_AN_EFFECTIVE_ROW, _FEWEST_ROWS = 2, 5000
# The work grows as the cube of the inputs rounded together, so a wider layer is taken in blocks.
_MOST_INPUTS_TOGETHER, _BLOCK_INPUTS = 1024, 256


@dataclass(frozen=True, eq=False)
class Goal:
    """A float layer, and its sums [row, output] within the float network."""

    weights: Floats  # [input, output]
    sums: Floats
    importance: Floats


def nearest_digits(target: Floats, curvature: Floats, price: Floats) -> tuple[Floats, Floats]:
    """The integers that minimise `curvature * error**2 + price * signed digits`, and their digit counts."""
    value, digits = np.zeros_like(target), np.zeros_like(target)
    while True:
        rest = target - value
        size = np.abs(rest)
        power = nearest_power(np.maximum(size, 1))
        worthwhile = curvature * power * (2 * size - power) > price
        if not np.count_nonzero(worthwhile):
            return value, digits
        value += np.copysign(power, rest) * worthwhile
        digits += worthwhile


@dataclass(frozen=True)
class Grid:
    """The integers that a weight may take: any, at a price for each digit, or those up to a limit for free."""

    digit_price: Floats | None  # for each input
    limit: float = np.inf

    def of(self, lanes: slice) -> "Grid":
        return self if self.digit_price is None else Grid(self.digit_price[lanes], self.limit)


class _Block:
    """The weights of some inputs, which make up for each other's errors."""

    def __init__(
        self,
        centred: Floats,
        unseen: Floats,
        original: Floats,
        residual: Floats,
        shares: Floats,
        sensitivity: Floats,
    ) -> None:
        """`centred` is [input, row], and `shares` weigh the rows, for each output or for all.

        `unseen` is variance that the rows may have missed.
        """
        (inputs, rows), least, most = centred.shape, centred.min(axis=1), centred.max(axis=1)
        self.sensitivity, self.varies = sensitivity, (least < most) | (unseen > 0)
        # The damping is far above single precision's errors, which therefore serves, at twice the speed.
        sizes = np.maximum(-least, most) + (least == most)
        singles = np.divide(centred, sizes[:, None], out=np.empty(centred.shape, np.float32))
        weights: NDArray[Any] = np.ascontiguousarray(shares.T, np.float32)
        self.covariance: Floats = np.stack([covariance(singles, share) for share in weights]) * np.outer(
            sizes, sizes
        )
        damping = max(_DAMPING, _DAMPING_AT_AS_FEW_ROWS * (inputs / rows) ** 2)
        variance = np.maximum(np.vecdot(centred, centred) / rows - centred.mean(axis=1) ** 2, 0)
        diagonal = np.einsum("nii->ni", self.covariance)  # [1 or output, input]
        diagonal += damping * (diagonal + variance) + ~self.varies + unseen
        # Earlier layers' errors are partly linear in these inputs, so this layer can undo that part.
        pull = (centred @ (shares * (residual - (shares * residual).sum(axis=0)))).T
        self.inverse = np.asarray(np.linalg.inv(self.covariance), np.float64)
        self.ideal = (original + (self.inverse @ pull[:, :, None])[:, :, 0]) * self.varies  # [output, input]

    @property
    def curvature(self) -> Floats:
        """The distortion from a unit error in each weight alone, [output, input]."""
        return np.asarray(np.einsum("nii->ni", self.covariance) * self.sensitivity[:, None] * self.varies)

    def _order(self, grid: Grid) -> tuple[Codes, Codes]:
        """The order of rounding, and which weights are dropped first: those that others can stand in for."""
        if len(self.covariance) < len(self.ideal):
            order = np.argsort(-self.curvature.sum(axis=0), kind="stable")[None]
            return order, np.broadcast_to(~self.varies, self.ideal.shape)
        surgeon = Surgeon(self.ideal, self.inverse, self.varies)
        if grid.digit_price is not None:
            surgeon.prune(self.sensitivity[:, None] / grid.digit_price)
        weights, dropped = surgeon.weights, ~surgeon.free
        # The largest weights have the largest errors, which the most others should be left to absorb.
        order = np.argsort(np.where(dropped, -np.inf, -(weights**2) * self.curvature), axis=1, kind="stable")
        return order, dropped

    def round(self, units: Floats, grid: Grid) -> tuple[Floats, Floats]:
        order, dropped = self._order(grid)
        rows = np.arange(len(order))[:, None, None]
        hessian = self.covariance[rows, order[:, :, None], order[:, None, :]]
        factor = np.linalg.cholesky(self.inverse[rows, order[:, :, None], order[:, None, :]])
        order = np.broadcast_to(order, self.ideal.shape)
        # From here on inputs come first, in the order of rounding: [input, candidate, output].
        ideal = np.take_along_axis(self.ideal, order, axis=1).T[:, None, :] / units
        kept, varies = ~np.take_along_axis(dropped, order, axis=1).T, self.varies[order].T
        prices = (np.zeros(order.shape) if grid.digit_price is None else grid.digit_price[order]).T[
            :, None, :
        ]
        scale = self.sensitivity * units**2
        ideal = np.ascontiguousarray(ideal)
        weights, digits = ideal.copy(), np.zeros_like(ideal)

        def snap(index: int, target: Floats, curvature: Floats) -> Floats:
            if grid.digit_price is None:
                return np.clip(np.rint(target), -grid.limit - 1, grid.limit)
            value, digits[index] = nearest_digits(target, curvature * scale, prices[index])
            return value

        gptq(weights, np.asarray(factor), lambda i, target, curvature: snap(i, target * kept[i], curvature))
        errors = weights - ideal
        for run, columns in [*in_batches(hessian)] * _POLISHING_SWEEPS:
            slope = times(hessian[:, run], errors)
            for n, (i, column) in enumerate(zip(range(run.start, run.stop), columns, strict=True)):
                value = snap(i, (weights[i] - slope[n] / column[n]) * varies[i], column[n])
                slope[n + 1 :] += (value - weights[i]) * column[n + 1 :]
                weights[i], errors[i] = value, value - ideal[i]
        cost = (times(hessian, errors) * errors * scale + digits * prices).sum(axis=0)
        return np.take_along_axis(weights.transpose(1, 2, 0), np.argsort(order, axis=1)[None], axis=2), cost


class _Inputs(NamedTuple):
    """Some of a layer's inputs, on the calibration rows."""

    centred: Floats  # [input, row that is kept]
    means: Floats  # [output, input]
    varies: Codes
    unseen: Floats

    @classmethod
    def of(cls, codes: Codes, bits: Floats, shares: Floats, kept: Codes) -> "_Inputs":
        """`codes` are [input, row], and `shares` [row, output]."""
        values = codes.astype(np.float64, order="C")
        active = np.count_nonzero(codes > codes.min(axis=1, keepdims=True), axis=1) / len(shares)
        centred = values.take(kept, axis=1)
        # Thinning may leave none of the light rows on which an input is active.
        seldom = (active > 0) & ((active < _SELDOM_ACTIVE) | (np.ptp(centred, axis=1) == 0))
        centred -= values.mean(axis=1, keepdims=True)
        return cls(centred, (values @ shares).T, active > 0, _UNSEEN_SHARE * 4.0**bits * seldom)


class Rounder:
    """The best real weights for a layer's quantised inputs, and the distortion from straying from them."""

    def __init__(self, x: Value, goal: Goal) -> None:
        self.goal, self.sensitivity = goal, goal.importance.sum(axis=0)
        shares, (inputs, outputs) = goal.importance / self.sensitivity, goal.weights.shape
        usual = shares.mean(axis=1)
        kept, chances = systematic_sample(usual * max(_ROWS_AN_EFFECTIVE_ROW / (usual @ usual), _FEWEST_ROWS))
        count = 1 if inputs <= _MOST_INPUTS_TOGETHER else -(-inputs // _BLOCK_INPUTS)
        runs = [slice(n * inputs // count, (n + 1) * inputs // count) for n in range(count)]
        bits = x.bits
        seen = [_Inputs.of(x.codes.T[lanes], bits[lanes], shares, kept) for lanes in runs]
        # For each output, the means on the rows that matter to it.
        self.mean_sums, self.mean_codes = (shares * goal.sums).sum(axis=0), np.hstack([s.means for s in seen])
        original = goal.weights.T * x.scale * np.concatenate([s.varies for s in seen])
        residual = goal.sums[kept]
        for lanes, own in zip(runs, seen, strict=True):
            residual -= own.centred.T @ original[:, lanes].T
        shared = outputs * inputs**2 > _OWN_COVARIANCE_CELLS
        shares = (usual[:, None] if shared else shares)[kept] / chances[:, None]
        shares /= shares.sum(axis=0)
        self.blocks: list[tuple[slice, _Block]] = []
        for lanes, own in zip(runs, seen, strict=True):
            block = _Block(own.centred, own.unseen, original[:, lanes], residual, shares, self.sensitivity)
            if lanes.stop < inputs:  # what this block has undone, the next must not undo again
                residual -= own.centred.T @ (block.ideal - original[:, lanes]).T
            self.blocks.append((lanes, block))
        self.ideal = np.hstack([block.ideal for _, block in self.blocks])  # [output, input]
        self.curvature = np.hstack([block.curvature for _, block in self.blocks])

    def round(self, units: Floats, grid: Grid) -> tuple[Floats, Floats]:
        """For candidate units [candidate, output], the integer weights [candidate, output, input] and their cost."""
        rounded = [block.round(units, grid.of(lanes)) for lanes, block in self.blocks]
        weights, costs = zip(*rounded, strict=True)
        return np.concatenate(weights, axis=2), np.sum(costs, axis=0)

    def bias(self, weights: Floats, units: Floats) -> Floats:
        """The real bias that leaves no mean error beside these weights [output, input]."""
        return np.asarray(self.mean_sums - np.vecdot(self.mean_codes, weights) * units)
