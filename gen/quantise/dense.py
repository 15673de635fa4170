"""A dense layer's weights as integers, for whichever steps its results may take."""

from dataclasses import dataclass

import numpy as np

from netlathe.gen import prices
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.grouped import GroupedRounder
from netlathe.gen.quantise.rounding import Goal, Grid, Rounder, nearest_digits
from netlathe.gen.quantise.sums import Sums
from netlathe.gen.quantise.windows import balanced_step
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.operations import Loadable
from netlathe.reference.ports import Span

_GAINS = 16
_WEIGHTS_TRIED = 1 << 19  # over all gains
_ERROR_RATIO_A_DIGIT = 30.0  # of squared errors
_WIDEST_WEIGHT = 2.0**50
_RELOADING_HEADROOM = 2.0  # later weights may be this much larger


def luts_a_bit(
    weights: Floats, variance: Floats, sensitivity: Floats, price: float, options: Options
) -> Floats:
    """A guess, before a layer is rounded, at what one more bit of each of its inputs will cost in it."""
    if options.pricing == "bits" and not (options.weight_bits and options.activation_bits):
        return np.full(len(weights), 1 + prices.STORED_BIT * weights.shape[1])
    worth = weights**2 * variance[:, None] * sensitivity / (prices.USUAL_WEIGHT * price)
    digits = np.where(worth > 1, 0.6 + np.log(np.maximum(worth, 1)) / np.log(_ERROR_RATIO_A_DIGIT), 0)
    return np.asarray(1 + prices.READ_BIT * digits.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Roundings:
    """Several roundings of one layer. In each, a sum counts in its neuron's unit."""

    x: Value
    rounder: Rounder
    units: Floats  # [candidate, output]
    weights: Floats  # [candidate, output, input]
    costs: Floats  # [candidate, output]
    bias_price: float
    loadable_bits: int | None = None  # of weights that may be replaced at run time

    @property
    def sensitivity(self) -> Floats:
        return np.asarray(self.rounder.sensitivity)

    def _loadable(self, bias: Floats, units: Floats, offsets: Floats) -> Loadable | None:
        if not self.loadable_bits:
            return None
        top = (1 << self.loadable_bits - 1) - 1
        most = max(top * sum(span.magnitude for span in self.x.spans), 2 * int(np.abs(bias).max()), 1)
        meanings = (tuple(numbers.tolist()) for numbers in (self.x.scale, units, offsets))
        return Loadable(Span(~top, top), Span(-most, most), *meanings)

    def emit(
        self, draft: Draft, name: str, choice: Codes, steps: Floats, origins: Floats | float
    ) -> tuple[Value, Codes]:
        """The sums of each neuron's chosen candidate, and the low bits to drop from them.

        What is left is rounded to nearest, and stands for `origin + code * step`. Each step is a power of two
        times its unit.
        """
        neurons = np.arange(self.units.shape[1])
        units, weights = self.units[choice, neurons], self.weights[choice, neurons]
        shifts = np.rint(np.log2(steps / units)).astype(int)
        finer = np.minimum(units, steps)
        offsets = origins - (steps - finer) / 2
        exact = (self.rounder.bias(weights, units) - offsets) / units
        bias = np.rint(exact)
        if self.bias_price:
            bias = nearest_digits(exact, self.rounder.sensitivity * units**2, np.array(self.bias_price))[0]
        sums = draft.affine(name, self.x, weights, bias, loadable=self._loadable(bias, units, offsets))
        if (shifts < 0).any():
            # Weights of a fixed width can be coarser than the step asked for.
            gains = np.exp2(np.maximum(-shifts, 0))
            sums = draft.affine(
                f"{name} shifted", sums, np.diag(gains), np.rint((exact - bias) * gains) * (gains > 1)
            )
        return sums.meaning(finer, offsets), np.maximum(shifts, 0)


def _finest_units(rounder: Rounder, x: Value, price: float, options: Options) -> tuple[Floats, Grid]:
    largest = np.abs(rounder.ideal).max(axis=1)
    idle = ~(largest > 0)
    largest[idle] = np.abs(rounder.goal.sums[:, idle]).max(axis=0) / 128 + 1e-30
    if options.weight_bits:
        limit = 2.0 ** (options.weight_bits - 1) - 1
        return largest / (limit + 0.5), Grid(None, limit)
    if options.counts_digits:
        digit_prices = price * (x.bits + prices.ADDER_TERM)
        # A digit below this could never pay for its adder.
        units, grid = (
            np.sqrt(digit_prices / np.maximum(rounder.curvature, 1e-200)).min(axis=1) / 2,
            Grid(digit_prices),
        )
    else:
        units, grid = balanced_step(rounder.curvature.mean(axis=1), price * prices.STORED_BIT), Grid(None)
    # A neuron that is hardly worth building still needs a unit fine enough for its bias.
    for_bias = balanced_step(rounder.sensitivity, price) if options.counts_digits else np.inf
    return np.maximum(np.minimum(np.minimum(units, for_bias), 2 * largest), largest / _WIDEST_WEIGHT), grid


def _clipping_octaves(rounder: Rounder, grid: Grid, common: bool) -> Floats:
    """How far below the largest weight the limit might best lie: clipping a few can pay for a finer grid."""
    sizes, curvature = np.abs(rounder.ideal) + 1e-60, rounder.curvature + 1e-100
    typical = np.sqrt((sizes**2 * curvature).sum(axis=1) / curvature.sum(axis=1))
    octaves = np.log2(sizes.max(axis=1) / typical / np.log2(grid.limit + 1.5))
    return np.asarray(np.maximum(octaves.max() if common else octaves, 0.5))


def round_dense(
    x: Value, goal: Goal, price: float, options: Options, *, steps: Floats | None = None, common: bool = False
) -> Roundings:
    """Round a layer with units a power of two from `steps` [output], or with free ones where that is None.

    A free unit is a gain that the next layer undoes: some gain puts a neuron's large weights close to powers
    of two. With `common`, each candidate has one unit for all neurons.
    """
    seen, groups = x.at_sites(len(goal.sums)), x.groups(goal.weights)
    rounder = GroupedRounder(seen, goal, groups) if groups > 1 else goal.rounder(seen)
    finest, grid = _finest_units(rounder, x, price, options)
    limited = bool(options.weight_bits)
    if options.reloadable:
        unit = np.full((1, len(finest)), finest.max() * _RELOADING_HEADROOM)
        unit = unit if steps is None else steps * np.exp2(np.ceil(np.log2(unit / steps)))
        return Roundings(x, rounder, unit, *rounder.round(unit, grid), 0.0, options.weight_bits)
    if common:
        finest = np.full_like(finest, finest.max() if limited else max(finest.min(), finest.max() / 2**20))
    if steps is None:
        gains = int(np.clip(_WEIGHTS_TRIED // goal.weights.size, 1, _GAINS))
        octaves = _clipping_octaves(rounder, grid, common) if limited else 1.0
        units = finest * np.exp2(-np.arange(gains)[:, None] / gains * octaves)
    else:
        octave = np.ceil(np.log2(finest / steps))
        octaves = np.stack([octave, octave - 1]) if limited else np.minimum(octave - 1, 0)[None]
        units = np.ldexp(steps, octaves.astype(int))
    weights, costs = rounder.round(units, grid)
    return Roundings(x, rounder, units, weights, costs, price if options.counts_digits else 0.0)


def rounded_sums(x: Value, goal: Goal, price: float, options: Options, steps: Floats | None) -> Sums:
    """Each neuron's cheapest rounding, for a reader that can take any unit."""
    rounded = round_dense(x, goal, price, options, steps=steps)
    best = rounded.costs.argmin(axis=0), np.arange(goal.weights.shape[1])
    weights, units = rounded.weights[best], rounded.units[best]
    return Sums(x, weights.T, units, rounded.rounder.bias(weights, units))
