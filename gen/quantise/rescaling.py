"""Exact sums brought to other steps. Only a step that is no power of two from a sum's unit costs adders."""

from dataclasses import dataclass, replace

import numpy as np

from netlathe.gen import prices
from netlathe.gen.digits import nearest_power
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.grid import twos
from netlathe.gen.quantise.lanes import scale_each
from netlathe.gen.quantise.rounding import Goal, nearest_digits
from netlathe.gen.quantise.sums import Sums
from netlathe.gen.quantise.windows import balanced_step
from netlathe.reference.arrays import Codes, Floats, cache_blocks

_TIE = 1e-6  # of a unit; more than the rounding error in a bias that is really a whole number
_FRACTION_BITS = 24  # of a gain, before the low ones that do not pay are dropped


def cheap_gains(ideal: Floats, curvature: Floats, digit_price: Floats) -> Floats:
    """Whole numbers near `ideal`, with one signed digit and as many more as pay."""
    first = np.copysign(np.maximum(nearest_power(np.abs(ideal)), 1), ideal)
    return np.asarray(first + nearest_digits(ideal - first, curvature, digit_price)[0])


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and variance of each lane. `weights` are [row, lane], or [row, 1]."""
    shares = weights / weights.sum(axis=0)
    mean = np.einsum("rl,rl->l", shares, values)
    blocks = cache_blocks(*values.shape)
    return mean, np.sum([np.einsum("rl,rl->l", shares[b], (values[b] - mean) ** 2) for b in blocks], axis=0)


@dataclass(frozen=True, eq=False)
class Rescaling:
    """Sums as `codes * gains * units + bias`. It offers one candidate, where `Roundings` offers several."""

    sums: Sums
    gains: Floats
    units: Floats  # [1, output]
    bias: Floats
    sensitivity: Floats

    @property
    def costs(self) -> Floats:
        return np.zeros_like(self.units)

    def in_one_unit(self) -> "Rescaling":
        finest = np.full_like(self.units, self.units.min())
        return replace(self, gains=self.gains * (self.units / finest)[0], units=finest)

    def emit(
        self, draft: Draft, name: str, choice: Codes, steps: Floats, origins: Floats | float
    ) -> tuple[Value, Codes]:
        """As `Roundings.emit`. The result's offset is the true one, within half a unit of that asked for."""
        (units,) = self.units
        constants = np.floor((self.bias - origins + steps / 2) / units + _TIE)
        if (self.gains == 1).all():
            scaled = self.sums.emit(draft, name, constants)
        else:
            scaled = scale_each(draft, f"{name} scaled", self.sums.emit(draft, name), self.gains, constants)
        return scaled.meaning(units, self.bias - constants * units), np.rint(np.log2(steps / units)).astype(
            int
        )


def rescale(
    sums: Sums, goal: Goal, price: float, steps: Floats | None, origin: float | None, loose: bool
) -> Rescaling:
    """Units that are a power of two from `steps` and no coarser, or from the sums' own where that is None.

    They are as coarse as the bias allows: any will do if the offset is `loose`, and otherwise the bias must land near
    enough to a code that counts from `origin`, or from any origin where that is None.
    """
    own, codes = np.abs(sums.units), sums.x.at_sites(len(goal.sums)).codes.astype(np.float64) @ sums.integers
    sensitivity = goal.importance.sum(axis=0)
    variance = moments(codes, goal.importance)[1]
    base = own if steps is None else steps
    fine = base * np.exp2(np.minimum(np.floor(np.log2(own / base)) - _FRACTION_BITS, 0))
    bits = np.log2(np.ptp(codes, axis=0) + 2) + prices.ADDER_TERM
    gains = cheap_gains(sums.units / fine, sensitivity * (variance + 1) * fine**2, price * bits)
    # This undoes earlier mean errors too.
    bias = moments(goal.sums - codes * gains * fine, goal.importance)[0]
    coarsest = np.minimum(fine * twos(gains), np.inf if steps is None else steps)
    units = coarsest * np.exp2(-np.arange(_FRACTION_BITS + 1.0))[:, None]
    errors = units / 2 if origin is None else np.abs(bias - origin - np.rint((bias - origin) / units) * units)
    enough = loose | (errors <= balanced_step(sensitivity, price * prices.SUMMED_BIT) / 4) | (units <= fine)
    enough[-1] = True
    unit = np.take_along_axis(units, enough.argmax(axis=0)[None], axis=0)
    return Rescaling(sums, gains * fine / unit[0], unit, bias, sensitivity)
