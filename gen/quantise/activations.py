"""A linear map together with its activation. The map is a `Value` whose weights are to be rounded, or exact `Sums`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlathe.gen import prices
from netlathe.gen.options import Options
from netlathe.gen.quantise.curves import MAX_INPUT_BITS, tabulate
from netlathe.gen.quantise.dense import Roundings, round_dense
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.lanes import multiply_rounding
from netlathe.gen.quantise.rescaling import Rescaling, rescale
from netlathe.gen.quantise.rounding import Goal, nearest_digits
from netlathe.gen.quantise.spreads import FINEST_UNIT, MAX_BITS, Spreads
from netlathe.gen.quantise.sums import Sums
from netlathe.gen.quantise.windows import NOTHING, Window, balanced_step, best_windows, rounding_variance
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.models.activations import Activation
from netlathe.reference.ports import Span

BOUNDS = {
    "sigmoid": (0.0, 1.0),
} | dict.fromkeys(("tanh", "softsign", "erf"), (-1.0, 1.0))
# An anomaly score is made of these, and the large values that it exists for are just those that the rows lack.
_MAGNITUDES = ("square", "abs")
# A signed factor's lowest code multiplies the other factor, so it should have few digits.
_FACTOR_ALIGNMENT = 0.25
_SQUARE_EXCESS = 8  # bits of a word beyond a LUT's inputs, at which a squarer and a table measured level
_RECTIFIERS = ("elu", "selu", "gelu", "gelu_tanh", "silu", "softplus", "mish", "hard_swish")
_RECTIFIER_EXCESS = -2  # as for a square, but between a table and a ReLU with a bend
_FAR_OUT = 1024.0  # where each of those is a straight line through zero
_ANY_COARSER = 2.0**40  # an anchor fixes a step only up to a power of two
_EXTRA_TABLE_BITS = 2  # of a table's input, over the activation width that the user fixed


def clip_limits(activation: Activation) -> tuple[float | None, float | None] | None:
    """The limits of an activation that only saturates; None for one that needs a table."""
    limits = {"linear": (None, None), "relu": (0.0, None), "clip": (activation.low, activation.high)}
    return limits.get(activation.kind)


class Demand(NamedTuple):
    """What a value's readers want of it."""

    luts_a_bit: Floats  # what one more bit of each lane would cost them
    anchor: Floats | None = None  # each lane's step is to be a power of two from this
    from_zero: bool = False  # whether zero is to be a code, as in a factor of a product


@dataclass(frozen=True, eq=False)
class Neurons:
    """A float layer as the calibration rows see it."""

    name: str
    goal: Goal
    activation: Activation
    importance: Floats  # of the activations, [row, output]
    # In a stream, whose sites are a sample of its positions: each row's least and greatest sums, which they may miss.
    peaks: "Neurons | None" = None

    def _pooled(self, lanes: slice) -> Spreads:
        """The spread of these lanes taken as one."""
        sums, importance = self.goal.sums[:, lanes].ravel(), self.importance[:, lanes].ravel()
        if self.peaks:
            far, weights = self.peaks.goal.sums[:, lanes], self.peaks.importance[:, lanes]
            missed = (far < sums.min()) | (far > sums.max())
            sums, importance = np.append(sums, far[missed]), np.append(importance, weights[missed])
        return Spreads.of(sums[:, None], importance[:, None], self.activation.of_lanes(lanes))

    @cached_property
    def spreads(self) -> Spreads:
        if not self.peaks:
            return Spreads.of(self.goal.sums, self.importance, self.activation)
        return Spreads.stacked(
            self._pooled(slice(lane, lane + 1)) for lane in range(self.importance.shape[1])
        )

    @cached_property
    def joint_spread(self) -> Spreads:
        return self._pooled(slice(None))

    @cached_property
    def before_activation(self) -> "Neurons":
        peaks = self.peaks and self.peaks.before_activation
        return Neurons(self.name, self.goal, Activation(), self.goal.importance, peaks)

    def rounded(
        self,
        x: Value | Sums,
        price: float,
        options: Options,
        steps: Floats | None = None,
        origin: float | None = None,
        loose: bool = False,
    ) -> Roundings | Rescaling:
        """The candidates for the integer sums. `origin` and `loose` are those of `rescale`."""
        if isinstance(x, Sums):
            return rescale(x, self.goal, price, steps, origin, loose)
        return round_dense(x, self.goal, price, options, steps=steps)


class _Placing(NamedTuple):
    """Where a window of codes may lie."""

    # What code 0 stands for; with none, the codes from 0 up stand for the positive numbers.
    level: float | None = None
    is_floor: bool = False  # whether the codes start there
    alignment: float = 0.0  # as in `best_windows`
    holding: tuple[float, float] = NOTHING  # likewise

    def at(self, steps: Floats) -> Floats:
        return steps / 2 if self.level is None else np.full(steps.shape, self.level)


def _must_hold(activation: Activation) -> tuple[float, float]:
    """The sums that may not saturate, however few rows have them."""
    if activation.kind not in _MAGNITUDES:
        return NOTHING
    most = np.inf if activation.high is None else activation.high
    most = most**0.5 if activation.kind == "square" else most
    return -most, most


def _choose(
    spreads: Spreads, units: Floats, costs: Floats, origin: _Placing, bit_costs: Floats, max_bits: int
) -> list[tuple[int, Window]]:
    """For each neuron, the best of its units [neuron, candidate], and the window on its sum. `bit_costs` are by width."""
    steps = spreads.steps_from(units)
    noise = spreads.sensitivity[:, None, None] * rounding_variance(steps, units[:, :, None])
    offered = steps.reshape(len(steps), -1)
    windows = best_windows(
        spreads,
        offered,
        origin.at(offered),
        (costs[:, :, None] + noise).reshape(offered.shape),
        bit_costs,
        max_bits=max_bits,
        from_origin=origin.is_floor,
        alignment=origin.alignment,
        holding=origin.holding,
    )
    return [(window.choice // steps.shape[2], window) for window in windows]


def zero_based_windows(spreads: Spreads, bit_prices: Floats, options: Options) -> list[Window]:
    """Plain binary codes for each lane."""
    bit_costs = bit_prices[:, None] * np.arange(MAX_BITS + 1) * (options.activation_bits is None)
    placing, max_bits = _Placing(0.0, alignment=_FACTOR_ALIGNMENT), options.activation_bits or MAX_BITS
    units = np.full((len(spreads), 1), FINEST_UNIT)
    return [window for _, window in _choose(spreads, units, 0 * units, placing, bit_costs, max_bits)]


def _narrow_sums(
    draft: Draft,
    name: str,
    layer: Neurons,
    rounded: Roundings | Rescaling,
    chosen: Sequence[tuple[int, Window]],
    origin: _Placing,
    loose: bool = False,
) -> Value:
    """If `loose`, exact sums keep their own offset, so that their bias needs no bits below their unit."""
    choice = np.array([index for index, _ in chosen])
    steps = np.array([window.step for _, window in chosen])
    origins = origin.at(steps)
    sums, shifts = rounded.emit(draft, f"{layer.name} sum", choice, steps, origins)
    limits = [window.limits for _, window in chosen]
    if layer.activation.kind == "clip" and (ceiling := layer.activation.high) is not None:
        tops = np.rint((ceiling - origins) / steps)
        limits = [
            Span(min(low, int(top)), min(high, int(top)))
            for (low, high), top in zip(limits, tops, strict=True)
        ]
    result = draft.requantise(name, sums, shifts, limits)
    return result if loose and isinstance(rounded, Rescaling) else result.meaning(steps, origins)


def _own_windows(
    layer: Neurons, rounded: Roundings | Rescaling, origin: _Placing, bit_costs: Floats, max_bits: int
) -> list[tuple[int, Window]]:
    return _choose(layer.spreads, rounded.units.T, rounded.costs.T, origin, bit_costs, max_bits)


def _shared_window(
    layer: Neurons, units: Floats, origin: _Placing, bit_costs: Floats, max_bits: int
) -> tuple[int, Window]:
    together = bit_costs.sum(axis=0, keepdims=True)
    return _choose(layer.joint_spread, units[None], 0 * units[None], origin, together, max_bits)[0]


def table_inputs(
    draft: Draft, x: Value | Sums, layer: Neurons, out_bits: Floats, price: float, options: Options
) -> Value:
    """The layer's sums, narrowed to address tables whose words are about `out_bits` wide."""
    # A ROM doubles with each address bit past one LUT's, until interpolation takes over.
    widths = np.arange(MAX_BITS + 1)
    excess = widths - options.device.lut_inputs
    growth = np.minimum(np.exp2(np.maximum(excess, 0)), 4 + 1.5 * np.maximum(excess, 0))
    bit_costs = price * (widths + out_bits[:, None] * growth) * (options.activation_bits is None)
    origin = _Placing(holding=_must_hold(layer.activation))
    return _addresses(draft, x, layer, origin, bit_costs, price, options)


def _addresses(
    draft: Draft,
    x: Value | Sums,
    layer: Neurons,
    origin: _Placing,
    bit_costs: Floats,
    price: float,
    options: Options,
) -> Value:
    max_bits = min((options.activation_bits or MAX_BITS) + _EXTRA_TABLE_BITS, MAX_INPUT_BITS)
    loose = options.counts_digits and origin.level is None
    if options.counts_digits:
        rounded = layer.rounded(x, price, options, origin=origin.level, loose=loose)
        chosen = _own_windows(layer, rounded, origin, bit_costs, max_bits)
    else:
        # Neurons that share a table must share its step, so that is chosen first.
        units = np.exp2(np.arange(4) / 4) * FINEST_UNIT
        _, window = _shared_window(layer, units, origin, bit_costs, max_bits)
        rounded = layer.rounded(x, price, options, np.full(len(bit_costs), window.step), origin.level)
        chosen = [(index, window) for index in rounded.costs.argmin(axis=0)]
    return _narrow_sums(draft, f"{layer.name} address", layer, rounded, chosen, origin, loose)


def _table_format(
    layer: Neurons, demand: Demand, price: float, options: Options
) -> tuple[Floats, Floats, Floats]:
    """The step, origin and width of each table's words."""
    results, sensitivity = layer.activation(layer.goal.sums), layer.importance.sum(axis=0)
    bit_prices = price * (demand.luts_a_bit + prices.TABLE_WORD_BIT)
    low, high = results.min(axis=0), results.max(axis=0)
    wanted = balanced_step(sensitivity, bit_prices)
    if not options.counts_digits:
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
        wanted = np.full_like(wanted, balanced_step(sensitivity.sum(), bit_prices.sum()))
    if layer.activation.kind in BOUNDS:
        low, high = (np.full_like(low, end) for end in BOUNDS[layer.activation.kind])
    extent = np.maximum(high - low, 1e-12) * (1 if layer.activation.kind in BOUNDS else 1.25)
    bits = np.clip(np.rint(np.log2(extent / wanted + 1)), 1, MAX_BITS)
    if options.activation_bits:
        bits = np.full_like(bits, options.activation_bits)
    step = extent / (np.exp2(bits) - 1)
    anchor = np.ones(len(step)) if demand.anchor is None and demand.from_zero else demand.anchor
    if anchor is not None:
        step = anchor * np.exp2((np.ceil if options.activation_bits else np.rint)(np.log2(step / anchor)))
        bits = bits if options.activation_bits else np.maximum(np.ceil(np.log2(extent / step)), 1)
    # An unbounded activation rests at or near zero, which is therefore made a code.
    on_steps = anchor is not None or layer.activation.kind not in BOUNDS
    return step, np.rint(low / step) * step if on_steps else low, bits


def _widened(window: Window, is_floor: bool, bits: int) -> Window:
    low, high = window.limits
    more = (high - low + 1) * ((1 << bits) - 1)
    below = 0 if is_floor else more // 2
    return window._replace(limits=Span(low - below, high + more - below))


def _clipped(
    draft: Draft, x: Value | Sums, layer: Neurons, demand: Demand, price: float, options: Options
) -> Value:
    floor, ceiling = clip_limits(layer.activation) or (None, None)
    level = floor if floor is not None else 0.0 if demand.from_zero and ceiling is None else ceiling
    origin, loose = (
        _Placing(
            level, floor is not None, _FACTOR_ALIGNMENT * demand.from_zero, _must_hold(layer.activation)
        ),
        level is None,
    )
    steps = None if demand.anchor is None else demand.anchor * _ANY_COARSER
    rounded = layer.rounded(x, price, options, steps, level, loose)
    bit_costs = (
        price * demand.luts_a_bit[:, None] * np.arange(MAX_BITS + 1) * (options.activation_bits is None)
    )
    max_bits = options.activation_bits or MAX_BITS
    if options.reloadable and not np.ptp(rounded.units):
        chosen = [_shared_window(layer, rounded.units[:, 0], origin, bit_costs, max_bits)] * len(bit_costs)
    else:
        chosen = _own_windows(layer, rounded, origin, bit_costs, max_bits)
    chosen = [(n, _widened(window, origin.is_floor, options.headroom_bits)) for n, window in chosen]
    return _narrow_sums(draft, layer.name, layer, rounded, chosen, origin, loose)


def _leaky(
    draft: Draft, x: Value | Sums, layer: Neurons, demand: Demand, price: float, options: Options
) -> Value:
    """A leaky ReLU as its positive part, plus a constant product of its negative part."""
    sums = layer.before_activation if isinstance(layer.activation.leak, tuple) else layer
    z = _clipped(draft, x, sums, demand._replace(from_zero=True), price, options)
    above = draft.requantise(f"{layer.name} above", z, 0, [Span(0, max(span.high, 0)) for span in z.spans])
    below = draft.requantise(f"{layer.name} below", z, 0, [Span(min(span.low, 0), 0) for span in z.spans])
    shift = int(z.bits.max()) + 1
    curvature = (layer.importance * np.minimum(layer.goal.sums, 0) ** 2).sum(axis=0) / 4.0**shift
    slopes = np.ldexp(
        np.zeros(len(z)) + (-1 if layer.activation.kind == "abs" else layer.activation.leak), shift
    )
    gains, _ = nearest_digits(slopes, curvature, price * (below.bits + prices.ADDER_TERM))
    leaked = multiply_rounding(draft, f"{layer.name} leak", below, gains, shift)
    return draft.add(ops.Elementwise, f"{layer.name} result", above, leaked, kind="add").meaning(z.scale)


@dataclass(frozen=True)
class _Bend:
    """What a smooth rectifier adds to a ReLU. It is flat except near zero."""

    activation: Activation

    @property
    def gain(self) -> float:
        return float(self.activation(np.array(_FAR_OUT))) / _FAR_OUT

    def __call__(self, x: Floats) -> Floats:
        return self.activation(x) - self.gain * np.maximum(x, 0)


def _rectified(
    draft: Draft, x: Value | Sums, layer: Neurons, demand: Demand, price: float, options: Options
) -> Value:
    """A smooth rectifier as a ReLU plus a table of its bend, which does not grow with the range of the sums."""
    bend, luts_a_bit = _Bend(layer.activation), demand.luts_a_bit + prices.RECTIFIED_BIT
    bit_costs = price * luts_a_bit[:, None] * np.arange(MAX_BITS + 1)
    z = _addresses(draft, x, layer, _Placing(0.0), bit_costs, price, options)
    above = draft.requantise(f"{layer.name} above", z, 0, [Span(0, max(span.high, 0)) for span in z.spans])
    bent = tabulate(draft, f"{layer.name} bend", z, bend, bend.gain * z.scale, 0.0, options.device)
    return draft.add(ops.Elementwise, layer.name, above, bent, kind="add").meaning(bent.scale)


def _squared(
    draft: Draft,
    x: Value | Sums,
    layer: Neurons,
    demand: Demand,
    step: Floats,
    price: float,
    options: Options,
) -> Value:
    """A square by a multiplier, rounded to about `step`."""
    anchor = None if demand.anchor is None else np.sqrt(demand.anchor)
    factor = Demand(np.full(len(step), prices.SQUARED_BIT), anchor, True)
    z = _clipped(draft, x, layer, factor, price, options)
    square = draft.add(ops.Elementwise, f"{layer.name} square", z, z, kind="multiply").meaning(z.scale**2)
    shifts = np.maximum(np.rint(np.log2(step / square.scale)), 0).astype(int)
    limits = [Span(0, span.high >> int(shift)) for span, shift in zip(square.spans, shifts, strict=True)]
    return draft.requantise(f"{layer.name} result", square, shifts, limits)


def hidden_layer(
    draft: Draft, x: Value | Sums, layer: Neurons, demand: Demand, price: float, options: Options
) -> Value:
    """The layer's activations, as narrow as pays given what a bit of each costs its readers."""
    if clip_limits(layer.activation):
        return _clipped(draft, x, layer, demand, price, options)
    step, origin, bits = _table_format(layer, demand, price, options)
    # Past one LUT's inputs a table doubles with each bit, so that simple functions cost less as arithmetic.
    kind, excess = layer.activation.kind, bits.mean() - options.device.lut_inputs
    if kind in ("leaky_relu", "abs") and (excess > 0 or isinstance(layer.activation.leak, tuple)):
        return _leaky(draft, x, layer, demand, price, options)
    if kind == "square" and excess > _SQUARE_EXCESS:
        return _squared(draft, x, layer, demand, step, price, options)
    # A proof pairs an activation with one table.
    free = demand.anchor is None and not (options.activation_bits or options.max_errors)
    unbounded = (layer.activation.low, layer.activation.high) == (None, None)
    if kind in _RECTIFIERS and excess > _RECTIFIER_EXCESS and free and unbounded:
        return _rectified(draft, x, layer, demand, price, options)
    address = table_inputs(draft, x, layer, bits, price, options)
    words = tabulate(draft, f"{layer.name} table", address, layer.activation, step, origin, options.device)
    if layer.activation.kind in _MAGNITUDES and not options.activation_bits:
        return words
    return draft.requantise(layer.name, words, 0, [Span(0, (1 << int(width)) - 1) for width in bits])
