"""The dense layer that feeds the output port."""

from collections.abc import Sequence

import numpy as np

from netlathe.gen import prices
from netlathe.gen.options import Options
from netlathe.gen.quantise.activations import BOUNDS, Neurons, clip_limits, table_inputs
from netlathe.gen.quantise.dense import Roundings, round_dense
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.outputs import Output, OutputFormats, decide
from netlathe.gen.quantise.rescaling import Rescaling, rescale
from netlathe.gen.quantise.sums import Sums
from netlathe.gen.quantise.windows import balanced_step


def regression_layer(
    draft: Draft, x: Value | Sums, layer: Neurons, formats: OutputFormats, price: float, options: Options
) -> Output:
    if (limits := clip_limits(layer.activation)) is None:
        extents = np.ptp(layer.activation(layer.goal.sums), axis=0)
        address = table_inputs(draft, x, layer, np.log2(extents / formats.steps + 2), price, options)
        bounds = BOUNDS.get(layer.activation.kind, (None, None))
        return formats.through(draft, address, layer.activation, bounds, options)
    rounded = layer.rounded(x, price, options, formats.steps)
    choice = rounded.costs.argmin(axis=0)
    sums, shifts = rounded.emit(draft, f"{layer.name} sum", choice, formats.steps, formats.origins)
    return formats.saturate(draft, sums, shifts, formats.within(*limits))


def _ties_at_rest(x: Value, layer: Neurons) -> bool:
    """Whether the layer has no biases, and some rows turn off all its inputs, so that every class ties."""
    return not (x.offset.any() or layer.goal.sums.any(axis=1).all())


def logits_layer(draft: Draft, x: Value | Sums, layer: Neurons, price: float, options: Options) -> Value:
    """The layer's sums on one scale."""
    if isinstance(x, Sums):
        coarsest = np.full(len(x.units), np.abs(x.units).max())
        rounded: Roundings | Rescaling = rescale(x, layer.goal, price, coarsest, None, False).in_one_unit()
    else:
        rounded = round_dense(x, layer.goal, price, options, common=True)
    choice = np.full(rounded.costs.shape[1], rounded.costs.sum(axis=1).argmin())
    unit = float(rounded.units[choice[0], 0])
    wanted = float(balanced_step(rounded.sensitivity.mean(), price * prices.COMPARED_BIT))
    step = (
        unit if options.activation_bits else np.ldexp(unit, max(round(np.log2(min(wanted / unit, 2**60))), 0))
    )
    origins = np.full(len(choice), step / 2)  # codes from zero up stand for positive logits
    if isinstance(rounded, Roundings) and _ties_at_rest(rounded.x, layer):
        # These cancel the fitted biases, which would break the tie at random. One logit is then just below zero.
        origins += rounded.rounder.bias(rounded.weights[choice[0]], rounded.units[choice[0]])
        origins += unit / 2 if len(choice) == 1 else -unit / 2
    sums, shifts = rounded.emit(draft, f"{layer.name} sum", choice, np.full(len(choice), step), origins)
    return draft.requantise("logits", sums, shifts).meaning(step, step / 2)


def classifier_layer(
    draft: Draft,
    x: Value,
    layer: Neurons,
    labels: Sequence[str],
    formats: OutputFormats | None,
    price: float,
    options: Options,
) -> list[Output]:
    """The class, and the logits too where there are formats."""
    logits = logits_layer(draft, x, layer, price, options)
    outputs = [decide(draft, logits, labels)]
    draft.layer = "scores"
    return [*outputs, formats.rescaled(draft, logits)] if formats else outputs
