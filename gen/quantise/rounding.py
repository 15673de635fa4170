"""Rounding a layer's weights for hardware cost, with each error fed into the weights still to be rounded.

Optimal Brain Surgeon drops the weights that others can stand in for, GPTQ rounds the rest, and coordinate descent
then tries each again.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlathe.gen.digits import nearest_power
from netlathe.gen.judge.tensors import systematic_sample
from netlathe.gen.quantise.draft import Value
from netlathe.gen.quantise.surgeon import Surgeon, covariance, gptq, in_batches, times
from netlathe.reference.arrays import Codes, Floats, cache_blocks, clipped
from netlathe.reference.threads import in_threads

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
_LANES_A_PRODUCT = 48  # with fewer, a matrix product spends its time reading the other factor


@dataclass(frozen=True, eq=False)
class Goal:
    """A float layer, and its sums [row, output] within the float network."""

    weights: Floats  # [input, output]
    sums: Floats
    importance: Floats
    _rounders: dict[tuple[int, bytes], "Rounder"] = field(default_factory=dict, init=False)

    def rounder(self, x: Value) -> "Rounder":
        """Trials that share their inputs' codes share this too, for as long as those are kept."""
        if (key := (id(x.codes), x.scale.tobytes())) not in self._rounders:
            self._rounders[key] = Rounder(x, self)
            weakref.finalize(x.codes, self._rounders.pop, key)
        return self._rounders[key]

    @cached_property
    def sensitivity(self) -> Floats:
        return np.asarray(self.importance.sum(axis=0))

    @cached_property
    def mean_sums(self) -> Floats:
        """For each output, on the rows that matter to it."""
        return np.asarray(np.einsum("ro,ro->o", self.importance, self.sums) / self.sensitivity)

    @cached_property
    def thinned(self) -> tuple[Codes, Floats]:
        """The rows to keep, and their shares [row, output]. A large layer's outputs have one set of shares."""
        inputs, outputs = self.weights.shape
        usual = self.importance @ (1 / self.sensitivity) / outputs
        kept, chances = systematic_sample(usual * max(_ROWS_AN_EFFECTIVE_ROW / (usual @ usual), _FEWEST_ROWS))
        shared = outputs * inputs**2 > _OWN_COVARIANCE_CELLS
        shares = (usual[:, None] if shared else self.importance)[kept] / chances[:, None]
        return kept, shares / shares.sum(axis=0)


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


class _Inputs(NamedTuple):
    """A layer's inputs on the calibration rows. Arrays are [input, ...]."""

    centred: Floats  # on the rows that are kept
    means: Floats  # for each output, on the rows that matter to it
    active: Codes  # whether it varies in any row
    unseen: Floats  # variance that the rows may have missed
    least: Floats  # these three are of `centred`
    most: Floats
    variance: Floats

    @classmethod
    def of(cls, x: Value, goal: Goal) -> "_Inputs":
        (kept, _), bits = goal.thinned, x.bits
        centred = np.empty((len(x), len(kept)))

        def measured(lanes: slice) -> tuple[Floats, ...]:
            values = (codes := x.codes.T[lanes]).astype(np.float64, order="C")
            active = np.count_nonzero(codes > codes.min(axis=1, keepdims=True), axis=1) / len(x.codes)
            own = np.subtract(
                values.take(kept, axis=1), values.mean(axis=1, keepdims=True), out=centred[lanes]
            )
            least, most = own.min(axis=1), own.max(axis=1)
            # Thinning may leave none of the light rows on which an input is active.
            seldom = (active > 0) & ((active < _SELDOM_ACTIVE) | (least == most))
            variance = np.maximum(np.vecdot(own, own) / len(kept) - own.mean(axis=1) ** 2, 0)
            unseen = _UNSEEN_SHARE * 4.0 ** bits[lanes] * seldom
            return values @ goal.importance / goal.sensitivity, active > 0, unseen, least, most, variance

        parts = in_threads(measured, _runs(len(x), len(x.codes), len(goal.sensitivity)))
        return cls(centred, *map(np.concatenate, zip(*parts, strict=True)))

    def take(self, lanes: slice) -> "_Inputs":
        return _Inputs(*(array[lanes] for array in self))


def _runs(lanes: int, rows: int, others: int) -> Iterator[slice]:
    """Of lanes to work on together, which are to be multiplied by so many others."""
    return cache_blocks(lanes, rows, least=min(others, _LANES_A_PRODUCT))


class _Block:
    """The weights of some inputs, which make up for each other's errors."""

    def __init__(self, seen: _Inputs, goal: Goal) -> None:
        (inputs, rows), least, most = seen.centred.shape, seen.least, seen.most
        self.sensitivity, self.varies = goal.sensitivity, (least < most) | (seen.unseen > 0)
        # The damping is far above single precision's errors, which therefore serves, at twice the speed.
        sizes = np.maximum(-least, most) + (least == most)
        singles = np.divide(seen.centred, sizes[:, None], out=np.empty((inputs, rows), np.float32))
        shares: NDArray[Any] = np.ascontiguousarray(goal.thinned[1].T, np.float32)
        self.covariance: Floats = np.stack([covariance(singles, each) for each in shares]) * np.outer(
            sizes, sizes
        )
        damping = max(_DAMPING, _DAMPING_AT_AS_FEW_ROWS * (inputs / rows) ** 2)
        diagonal = np.einsum("nii->ni", self.covariance)  # [1 or output, input]
        diagonal += damping * (diagonal + seen.variance) + ~self.varies + seen.unseen
        self.inverse = np.asarray(np.linalg.inv(self.covariance), np.float64)
        self.ideal = np.empty((len(self.sensitivity), inputs))

    def aim(self, outputs: slice, original: Floats, pull: Floats) -> None:
        """Set the ideal weights of some outputs. `pull` is the inputs' covariance with their errors, [input, output]."""
        inverse = self.inverse if len(self.inverse) == 1 else self.inverse[outputs]
        self.ideal[outputs] = (original + times(inverse, pull[:, None])[:, 0].T) * self.varies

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

    def problem(self, units: Floats, grid: Grid) -> "_Problem":
        order, dropped = self._order(grid)
        rows = np.arange(len(order))[:, None, None]
        hessian = self.covariance[rows, order[:, :, None], order[:, None, :]]
        factor = np.linalg.cholesky(self.inverse[rows, order[:, :, None], order[:, None, :]])
        order = np.broadcast_to(order, self.ideal.shape)
        prices = np.zeros(order.shape) if grid.digit_price is None else grid.digit_price[order]
        return _Problem(
            hessian,
            np.asarray(factor),
            order,
            np.take_along_axis(self.ideal, order, axis=1)[:, None, :] / units.T[:, :, None],
            ~np.take_along_axis(dropped, order, axis=1),
            self.varies[order],
            prices[:, None, :],
            (self.sensitivity * units**2).T,
        )


class _Problem(NamedTuple):
    """Neurons to round, with their inputs in the order of rounding. Those of several blocks may be concatenated."""

    hessian: Floats  # [neuron or run of neurons, input, input]
    factor: Floats
    order: Codes  # [neuron, input]
    ideal: Floats  # [neuron, candidate, input]
    kept: Codes
    varies: Codes
    prices: Floats
    scale: Floats  # [neuron, candidate]

    def solved(self, grid: Grid) -> tuple[Floats, Floats]:
        """The weights [candidate, neuron, input] in their own order, and their costs."""
        hessian, factor, order, *rest = self
        ideal, kept, varies, prices, scale = (np.ascontiguousarray(array.T) for array in rest)
        weights, digits = ideal.copy(), np.zeros_like(ideal)

        def snap(index: int, target: Floats, curvature: Floats) -> Floats:
            if grid.digit_price is None:
                return clipped(np.rint(target), -grid.limit - 1, grid.limit)
            value, digits[index] = nearest_digits(target, curvature * scale, prices[index])
            return value

        gptq(weights, factor, lambda i, target, curvature: snap(i, target * kept[i], curvature))
        errors = weights - ideal
        for run, columns in [*in_batches(hessian, len(order))] * _POLISHING_SWEEPS:
            slope = times(hessian[:, run], errors)
            for n, (i, column) in enumerate(zip(range(run.start, run.stop), columns, strict=True)):
                value = snap(i, (weights[i] - slope[n] / column[n]) * varies[i], column[n])
                slope[n + 1 :] += (value - weights[i]) * column[n + 1 :]
                weights[i], errors[i] = value, value - ideal[i]
        cost = (times(hessian, errors) * errors * scale + digits * prices).sum(axis=0)
        return np.take_along_axis(weights.transpose(1, 2, 0), np.argsort(order, axis=1)[None], axis=2), cost


class Rounder:
    """The best real weights for a layer's quantised inputs, and the distortion from straying from them."""

    def __init__(self, x: Value, goal: Goal) -> None:
        self.goal, self.sensitivity, (inputs, outputs) = goal, goal.sensitivity, goal.weights.shape
        count = 1 if inputs <= _MOST_INPUTS_TOGETHER else -(-inputs // _BLOCK_INPUTS)
        runs = [slice(n * inputs // count, (n + 1) * inputs // count) for n in range(count)]
        seen, (kept, shares) = _Inputs.of(x, goal), goal.thinned
        self.mean_codes, original = seen.means.T, goal.weights.T * x.scale * seen.active
        self.blocks = in_threads(lambda lanes: (lanes, _Block(seen.take(lanes), goal)), runs)

        def aim(some: slice) -> None:
            # Earlier layers' errors are partly linear in these inputs, so this layer can undo that part.
            residual = goal.sums[kept, some].T - original[some] @ seen.centred
            own = shares.T if shares.shape[1] == 1 else shares.T[some]
            for lanes, block in self.blocks:
                weighted = own * (residual - np.vecdot(own, residual)[:, None])
                block.aim(some, original[some, lanes], seen.centred[lanes] @ weighted.T)
                if lanes.stop < inputs:  # what this block has undone, the next must not undo again
                    residual -= (block.ideal[some] - original[some, lanes]) @ seen.centred[lanes]

        in_threads(aim, _runs(outputs, len(kept), inputs))
        self.ideal = np.hstack([block.ideal for _, block in self.blocks])  # [output, input]
        self.curvature = np.hstack([block.curvature for _, block in self.blocks])

    def round(self, units: Floats, grid: Grid) -> tuple[Floats, Floats]:
        """For candidate units [candidate, output], the integer weights [candidate, output, input] and their cost."""
        weights, costs = np.empty((len(units), *self.ideal.shape)), np.zeros(units.shape)
        # Each step of the rounding serves all the blocks of one size, since NumPy's calls cost more than their sums.
        for size in sorted({lanes.stop - lanes.start for lanes, _ in self.blocks}):
            alike = [(lanes, block) for lanes, block in self.blocks if lanes.stop - lanes.start == size]
            problems = in_threads(lambda pair: pair[1].problem(units, grid.of(pair[0])), alike)
            joined = (
                _Problem(*map(np.concatenate, zip(*problems, strict=True))) if problems[1:] else problems[0]
            )
            parts = (np.split(array, len(alike), axis=1) for array in joined.solved(grid))
            for (lanes, _), own, cost in zip(alike, *parts, strict=True):
                weights[:, :, lanes] = own
                costs += cost
        return weights, costs

    def bias(self, weights: Floats, units: Floats) -> Floats:
        """The real bias that leaves no mean error beside these weights [output, input]."""
        return np.asarray(self.goal.mean_sums - np.vecdot(self.mean_codes, weights) * units)
