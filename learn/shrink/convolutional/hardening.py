"""Moving the weights onto their grids a share at a time, while the rest make up for them."""

from dataclasses import replace

import numpy as np

from netlathe.gen import prices
from netlathe.gen.digits import nearest_power
from netlathe.gen.quantise.rounding import nearest_digits
from netlathe.gen.quantise.surgeon import Surgeon
from netlathe.gen.quantise.windows import balanced_step
from netlathe.learn.shrink.convolutional.cost import Costs
from netlathe.learn.shrink.convolutional.curvature import Curvature
from netlathe.learn.shrink.convolutional.network import Layer, Network
from netlathe.reference.arrays import Codes, Floats

_GAINS = np.exp2(np.linspace(-0.35, 0.35, 15))  # a wider choice would spoil the range of a narrow unit
_FINEST = 2.0**-5  # digit, beside a neuron's largest term
_DIGIT_MARKUP = 2.0  # on the price of a further digit, since training makes up for much of its absence
_ROUNDING_KEPT = 0.3  # likewise, the share of the harm of rounding stored weights that is left
_STORED_BITS = range(2, 9)
_CLIPS = np.exp2(np.linspace(-2.5, 0, 16))  # shares of the largest stored weight, at which to saturate


def _own(view: Curvature) -> Floats:
    return np.asarray(np.einsum("nii->ni", view.matrix))


def _on_steps(weights: Floats, step: Floats | float, bits: int) -> Floats:
    return np.asarray(np.clip(np.rint(weights / step), -(1 << bits - 1), (1 << bits - 1) - 1) * step)


def _stored_grid(layer: Layer, bits: Codes, view: Curvature, costs: Costs, price: float) -> tuple[int, float]:
    """The width and the step of a table of weights."""
    options, largest = [], float(np.abs(layer.weights).max()) or 1.0
    for width in _STORED_BITS:
        luts = costs.stored(replace(layer, stored_bits=width), bits)
        for step in _CLIPS * largest / (1 << width - 1):
            harm = (_own(view) * (_on_steps(layer.weights, step, width) - layer.weights) ** 2).sum()
            options.append((_ROUNDING_KEPT * harm + price * luts, width, float(step)))
    return min(options)[1:]


def _best_gains(layer: Layer, view: Curvature, shared: bool) -> Floats:
    """Those that put each neuron's weights nearest to powers of two."""
    scaled = np.abs(layer.weights) * _GAINS[:, None, None]
    harms = (_own(view) * (nearest_power(scaled + 1e-30) - scaled) ** 2).sum(axis=2) / _GAINS[:, None] ** 2
    return np.asarray(
        _GAINS[(harms.sum(axis=1, keepdims=True) + 0 * harms if shared else harms).argmin(axis=0)]
    )


def align(
    network: Network, seen: list[Curvature], costs: Costs, price: float, classifies: bool
) -> tuple[Network, list[float]]:
    """The network with gains that suit its grids, and each layer's step, which is 0 for powers of two."""
    steps = []
    for index, view in enumerate(seen):
        layer, is_last = network.layers[index], index == len(seen) - 1
        if layer.is_stored:
            width, step = _stored_grid(layer, network.sources[index].given_bits, view, costs, price)
            steps.append(float(nearest_power(np.array(step))))
            layer, gains = replace(layer, stored_bits=width), np.full(len(layer.bias), steps[-1] / step)
        else:
            steps.append(0.0)
            gains = _best_gains(layer, view, is_last)
        if is_last and not classifies:  # a regression's outputs keep their binary steps
            gains = np.ones(len(gains))
        network = network.with_layer(index, layer.scaled(gains))
        if is_last:
            network = replace(network, sharpness=network.sharpness / float(gains[0]))
        else:
            network = network.with_layer(index + 1, network.layers[index + 1].reading(gains))
    return network, steps


def _signed_digits(weights: Floats, grain: Floats, curvature: Floats, price: Floats) -> Floats:
    """A power of two, and further digits where they pay."""
    scaled = weights / grain
    first = np.copysign(np.maximum(nearest_power(np.abs(scaled) + 1e-30), 1), scaled) * (np.abs(scaled) > 0.5)
    return np.asarray((first + nearest_digits(scaled - first, curvature * grain**2, price)[0]) * grain)


def fix(layer: Layer, view: Curvature, share: float, step: float, prices: Floats) -> Layer:
    """Fix a share of each neuron's free weights, the weightiest first. `prices` are of a digit on each lane."""
    free = layer.live & ~layer.fixed
    surgeon = Surgeon(layer.weights, view.inverse(free), free)
    counts = np.ceil(share * free.sum(axis=1))
    order = np.argsort(-(_own(view) * layer.weights**2 + 1e-300) * free, axis=1)
    grains = _FINEST * nearest_power(np.abs(layer.weights).max(axis=1) + 1e-30)
    for turn in range(int(counts.max())):
        neurons = np.flatnonzero(counts > turn)
        lanes = order[neurons, turn]
        weights, curvature = surgeon.weights[neurons, lanes], 1 / surgeon.pivots[neurons, lanes]
        if step:
            values = _on_steps(weights, step, layer.stored_bits)
        else:
            values = _signed_digits(weights, grains[neurons], curvature, _DIGIT_MARKUP * prices[lanes])
        surgeon.pin(neurons, lanes, values)
    return replace(view.moved(layer, surgeon.weights * layer.live), fixed=layer.live & ~surgeon.free)


def last_grain(view: Curvature, price: float) -> float:
    """The step, a power of two, below which the last sums' bits are not worth their LUTs."""
    step = balanced_step(np.array(view.bias.mean()), price * prices.COMPARED_BIT)
    return float(nearest_power(np.clip(step, 2.0**-14, 2.0**-4)))
