"""Fine-tuning a network with Adam and a cosine decay. Its edges and their bits stay as they are."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from autograd.core import make_vjp

from netlathe.learn.adam import adam
from netlathe.learn.shrink.shift_add.batches import Batches, Choices
from netlathe.learn.shrink.shift_add.network import Network, SparseLayer, singles
from netlathe.learn.shrink.shift_add.traced import TracedLayer, scaled
from netlathe.reference.arrays import Singles

# These were tuned on the benchmark tables.
_FEWEST_STEPS = 150
_LEAST_BATCH, _BATCH = 256, 512  # with fewer rows, the overhead of a step is most of its time
_ROWS_FOR_MEANS = 2048
_WARM_UP_STEPS = 30
_EDGE_PULL, _UNIT_PULL = 2.0, 0.4  # towards zero, in prices
_SOFTNESS = 0.2  # of the typical weight, below which the pull stops growing
_STEPS_BETWEEN_PULLS = 8
_USUAL_EDGES_A_UNIT = 128  # at most


def _typical(layer: SparseLayer) -> float:
    return float(np.abs(layer.weight).mean()) if len(layer.weight) else 1.0


def _scales(layer: SparseLayer) -> Singles:
    """How far a step moves each weight and bias. Adam moves every weight as far, so a sum of many would overshoot."""
    calm = min(_USUAL_EDGES_A_UNIT * len(layer.bias) / max(len(layer.weight), 1), 1)
    return _typical(layer) * np.append(2 * calm * ~layer.fixed, np.full(len(layer.bias), 0.5))


def _pull(layer: SparseLayer, sizes: Singles, unit_luts: Singles) -> Singles:
    """The slope of a count of LUTs that is logarithmic in each weight, and in all of a unit's weights together."""
    source, target, soft = layer.source, layer.target, _SOFTNESS * _typical(layer)
    units = unit_luts / (np.bincount(source, sizes, len(unit_luts)) + soft)
    pull = _EDGE_PULL / (sizes + soft) + _UNIT_PULL * units[source]
    # Shrinking all the weights into a unit saves nothing, so that part of the pull is taken out.
    radial = np.bincount(target, pull * sizes) / (np.bincount(target, sizes * sizes) + soft * soft)
    return np.asarray(pull - radial[target] * sizes)


def descend(
    network: Network, batches: Batches, steps: int, rate: float, price: float, generator: np.random.Generator
) -> Network:
    """`price` is that of a LUT in loss, and pulls weights towards zero. Too few steps become more, of fewer rows."""
    batch = int(np.clip(_BATCH * steps / _FEWEST_STEPS, _LEAST_BATCH, _BATCH))
    steps = max(steps, _FEWEST_STEPS)
    inputs, count = network.inputs, len(network.inputs.gain)
    sharpens = isinstance(batches, Choices) and network.layers[-1].fixed.any()
    values: list[Any] = [[network.sharpness], inputs.gain, inputs.shift]
    scales: list[Any] = [
        [network.sharpness * sharpens],
        inputs.gain * ~inputs.gain_fixed / 2,
        ~inputs.shift_fixed / 4,
    ]
    gains, shifts = slice(1, 1 + count), slice(1 + count, 1 + 2 * count)
    # Centring the taps conditions the descent.
    taps, layers = network.forward(batches.features[:, :_ROWS_FOR_MEANS]).taps, []
    for layer, width, read in zip(network.layers, network.widths, taps, strict=True):
        layers.append(TracedLayer(layer, width, read.mean(axis=1), sum(map(len, values))))
        values.append(layers[-1].values)
        scales.append(_scales(layer))
    start, features = singles(np.concatenate(values)), batches.features[inputs.feature]
    pulls, unit_luts = np.zeros_like(start), list(map(network.unit_luts, range(len(layers))))
    draws = enumerate(generator.integers(len(batches) - batch, size=steps).tolist())

    def outputs(x: Singles, values: Any) -> Any:
        sums = scaled(values, x, gains, shifts)
        for layer in layers:
            sums = layer(sums, values)
        return sums * values[:1] if sharpens else sums if network.sharpness == 1 else sums * network.sharpness

    def gradient(values: Singles) -> Singles:
        step, first = next(draws)
        if price and step % _STEPS_BETWEEN_PULLS == 0:
            for each, luts in zip(layers, unit_luts, strict=True):
                pulls[each.weights] = price * batch * _pull(each.layer, np.abs(values[each.weights]), luts)
        backward, sums = make_vjp(partial(outputs, features[:, first : first + batch]), values)
        slopes: Singles = backward(batches.gradient(sums, batches.targets[:, first : first + batch]))
        return slopes + np.copysign(pulls, values)

    counts = np.arange(1, steps + 1)
    rates = rate * np.minimum(counts / _WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * counts / steps)) / 2
    found = adam(start, gradient, rates.tolist(), singles(np.concatenate(scales)))
    tuned = replace(inputs, gain=np.maximum(found[gains], inputs.gain / 8), shift=found[shifts])
    return Network(tuned, tuple(layer.at(found) for layer in layers), float(found[0]))
