"""The front of a radial network's program: its inputs, their closeness to each centre, and their norm."""

from dataclasses import replace

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.radial.geometry import Geometry, Sensitivity
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.quantise.dense import luts_a_bit, round_dense
from netlathe.gen.quantise.draft import Draft, Value, integers
from netlathe.gen.quantise.inputs import quantise_inputs
from netlathe.gen.quantise.rounding import Goal, nearest_digits
from netlathe.gen.quantise.spreads import Spreads
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.ports import Span

_WORST_FACTOR, _BEST_FACTOR = 1 / 16, 2.0**-40  # relative errors


def constants(draft: Draft, name: str, like: Value, codes: Floats) -> Value:
    """A constant for each lane. Saturating to one code costs nothing under either schedule."""
    return draft.requantise(name, like, 0, [Span(code, code) for code in integers(codes)])


def cheap_factors(ideal: Floats, sensitivity: Floats, digit_price: Floats | float) -> tuple[Floats, int]:
    """Integers with few signed digits, and the bits to drop from them, that come near positive factors.

    `sensitivity` is the distortion from a relative error of 1 in each.
    """
    errors = np.clip(np.sqrt(digit_price / np.maximum(sensitivity, 1e-200)), _BEST_FACTOR, _WORST_FACTOR)
    shift = max(int(np.ceil(-np.log2((ideal * errors).min(initial=1)))), 0)
    targets = np.ldexp(ideal, shift)
    return nearest_digits(targets, (targets * errors) ** -2.0, np.array(1.0))[0], shift


def input_spreads(geometry: Geometry, sensitivity: Sensitivity) -> Spreads:
    return Spreads.of(geometry.features, sensitivity.inputs)


class Distances:
    """Starts a program. Values count in squared distance, and their `scale` is the `step` asked for."""

    def __init__(
        self,
        geometry: Geometry,
        sensitivity: Sensitivity,
        rows: Calibration,
        spreads: Spreads,
        price: float,
        with_norm: bool,
    ) -> None:
        self.geometry, self.sensitivity, self.price = geometry, sensitivity, price
        model, options = geometry.model, geometry.options
        middle = np.median(model.centres, axis=0)
        weights = (2 * (model.centres - middle) * geometry.scale).T
        variance, totals = geometry.features.var(axis=0), sensitivity.distances.sum(axis=0)
        luts = luts_a_bit(weights, variance, totals, price, options) + prices.SQUARED_BIT * with_norm
        names = [column.name for column in model.columns]
        self.draft, x = quantise_inputs(names, rows, spreads, luts, price, options)
        self.draft.layer = "distances"
        self.x = replace(x, codes=x.codes[: len(geometry.features)])
        # Measuring from amid the centres keeps the weights and the squares small.
        self.units, zero = x.scale * geometry.scale, model.scaled(x.offset)
        codes = np.rint(np.divide(middle - zero, self.units, out=np.zeros_like(zero), where=self.units != 0))
        self.middle_codes = np.clip(codes, *np.array(x.spans, dtype=np.float64).T)
        self.centres = model.centres - (zero + self.middle_codes * self.units)
        self.gains = np.ones(len(x))

    def norm(self, step: float) -> Value:
        """Call this before `closeness`, which must then weigh each feature exactly as the norm does."""
        draft, x = self.draft, self.x
        centred = draft.add(
            ops.Elementwise, "centred", x, constants(draft, "middle", x, self.middle_codes), kind="subtract"
        )
        squares = draft.add(ops.Elementwise, "squares", centred, centred, kind="multiply")
        used = (self.units != 0) & (x.bits > 0)
        ideal, weights = self.units[used] ** 2 / step, np.zeros((1, len(x)))
        weights[0, used], shift = cheap_factors(
            ideal, self.sensitivity.gains[used], self.price * squares.bits[used]
        )
        self.gains[used] = np.ldexp(weights[0, used], -shift) / ideal
        total = draft.affine("norm sum", squares, weights, [1 << shift >> 1])
        return draft.requantise("norm", total, shift).meaning(step)

    def closeness(self, step: float, origins: Floats | float = 0.0) -> Value:
        """Each centre's closeness less its origin, rounded to nearest."""
        x, slopes = self.x, (2 * self.centres * self.gains * self.units).T
        # The sums are those of the rounded inputs, whose errors then cancel between centres.
        sums = (x.codes.astype(np.float64) - self.middle_codes) @ slopes - self.centres**2 @ self.gains
        goal = Goal(slopes / x.scale[:, None], sums, self.sensitivity.distances)
        steps = np.full(len(self.centres), step)
        rounded = round_dense(x, goal, self.price, self.geometry.options, steps=steps)
        totals, shifts = rounded.emit(
            self.draft, "closeness sum", rounded.costs.argmin(axis=0), steps, origins
        )
        return self.draft.requantise("closeness", totals, shifts).meaning(step)


def greatest(draft: Draft, value: Value) -> Value:
    return draft.add(ops.Reduce, "greatest", value, kind="max", groups=(tuple(range(len(value))),))
