"""Giving up the weights, channels and bits that cost the most LUTs for the loss that they save."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from netlathe.gen.quantise.surgeon import Surgeon
from netlathe.learn.shrink.convolutional.cost import Costs
from netlathe.learn.shrink.convolutional.curvature import Curvature
from netlathe.learn.shrink.convolutional.network import Layer, Network
from netlathe.reference.arrays import Codes, Floats

# Tuned on the streamed benchmarks.
# The share of a dropped bit's harm that is left once training has fitted the range to it.
_NARROWING_KEPT = 0.3
_CHANNELS_A_ROUND = 0.15  # of a layer at most, since each may seem cheap only while another stands in for it


class _Cut(NamedTuple):
    price: float  # the loss for each LUT that it saves
    kind: Literal["weight", "channel", "bit"]
    layer: int
    place: tuple[int, ...]  # an output and a lane, or some input channels


def _weight_cuts(index: int, layer: Layer, inverse: Floats, luts: Floats) -> Iterator[_Cut]:
    """Each neuron's weights in the order in which Optimal Brain Surgeon would take them."""
    surgeon, dearest = Surgeon(layer.weights, inverse, layer.live), np.zeros(len(layer.bias))
    while len(neurons := np.flatnonzero(surgeon.free.any(axis=1))):
        prices = (surgeon.harms(0.0) / luts)[neurons]
        dearest[neurons], lanes = np.maximum(dearest[neurons], prices.min(axis=1)), prices.argmin(axis=1)
        surgeon.pin(neurons, lanes, 0.0)
        for neuron, lane in zip(neurons.tolist(), lanes.tolist(), strict=True):
            yield _Cut(dearest[neuron], "weight", index, (neuron, lane))


def _channel_cuts(network: Network, index: int, inverse: Floats, costs: Costs) -> list[_Cut]:
    layer, luts = network.layers[index], costs(network)
    channels, taps = len(layer.fill), layer.geometry.taps
    blocks = np.einsum("ncicj->ncij", inverse.reshape(-1, channels, taps, channels, taps))
    weights = layer.weights.reshape(-1, channels, taps)
    harms = np.vecdot(weights, np.linalg.solve(blocks, weights[..., None])[..., 0]).sum(axis=0)
    cuts = []
    for channel, harm in enumerate(harms if channels > 1 else ()):
        saved = luts - costs(network.with_channels(index, np.arange(channels) != channel))
        cuts.append(_Cut(harm / max(saved, 1e-9), "channel", index, (channel,)))
    return sorted(cuts)[: max(round(_CHANNELS_A_ROUND * channels), 1)]


def _narrowed(network: Network, index: int, channels: Codes, bits: Codes) -> Network:
    return network.with_bits(index, np.minimum(network.sources[index].bits, bits - channels))


def _bit_cuts(network: Network, index: int, harms: Floats, costs: Costs) -> Iterator[_Cut]:
    """Of each channel alone, and of all the widest together, which may narrow a stage's digits."""
    bits, luts = network.sources[index].bits, costs(network)
    # A stored layer's channels share its multipliers, and so keep one width.
    alone = [] if network.layers[index].is_stored else list(np.eye(len(bits), dtype=bool))
    for channels in [*alone, bits == bits.max()]:
        saved = luts - costs(_narrowed(network, index, channels, bits)) if bits[channels].min() > 1 else 0
        if saved > 0:
            harm = _NARROWING_KEPT * harms[channels].sum()
            yield _Cut(harm / saved, "bit", index, tuple(np.flatnonzero(channels).tolist()))


def _with_cuts(network: Network, cuts: list[_Cut]) -> Network:
    """The masks and widths after the cuts. The weights are as they were."""
    lives, before = [layer.live.copy() for layer in network.layers], network.sources
    for _, kind, index, place in cuts:
        channels = np.isin(np.arange(len(before[index].bits)), place) if kind != "weight" else None
        if channels is None:
            lives[index][place] = False
        elif kind == "channel":
            lives[index][:, network.layers[index].by_lane(channels)] = False
        else:
            network = _narrowed(network, index, channels, before[index].bits)
    layers = [replace(layer, live=live) for layer, live in zip(network.layers, lives, strict=True)]
    for index in range(1, len(layers)):  # a channel with no weights is a constant
        varies = layers[index].by_lane(layers[index - 1].live.any(axis=1))
        layers[index] = replace(layers[index], live=layers[index].live & varies)
    return replace(network, layers=tuple(layers))


def _solved(seen: Curvature, live: Codes, targets: Floats) -> Floats:
    return np.asarray(np.linalg.solve(seen.among(live), (targets * live)[..., None])[..., 0] * live)


def prune(network: Network, seen: list[Curvature], costs: Costs, luts: float) -> tuple[Network, float]:
    """The network cut down to about so many LUTs, and the price of the last cut."""
    cuts: list[_Cut] = []
    for index, (layer, source, view) in enumerate(zip(network.layers, network.sources, seen, strict=True)):
        inverse = view.inverse(layer.live)
        cuts += _channel_cuts(network, index, inverse, costs)
        cuts += _bit_cuts(network, index, view.narrowing, costs)
        if not layer.is_stored:
            cuts += _weight_cuts(index, layer, inverse, costs.terms(layer, source.given_bits))
    cuts.sort(key=lambda cut: cut.price)
    few, enough = 0, len(cuts)
    while enough - few > 1:
        middle = (few + enough) // 2
        fits = costs(_with_cuts(network, cuts[:middle]).compacted()) <= luts
        few, enough = (few, middle) if fits else (middle, enough)
    cut = _with_cuts(network, cuts[:enough])
    layers = (
        view.moved(layer, _solved(view, layer.live, np.vecdot(view.matrix, layer.weights[:, None])))
        for layer, view in zip(cut.layers, seen, strict=True)
    )
    return replace(cut, layers=tuple(layers)), cuts[enough - 1].price if cuts else 0.0


def regrow(network: Network, seen: list[Curvature], costs: Costs, count: int) -> Network:
    """With the new weights, at zero, that promise the most for their LUTs beyond what the present ones can give."""
    gains = []
    for index, (layer, source, view) in enumerate(zip(network.layers, network.sources, seen, strict=True)):
        shared = view.matrix * layer.live[:, :, None]
        explained = np.linalg.solve(view.among(layer.live), shared) if not layer.is_stored else shared
        slopes = view.slopes - (view.slopes[:, None] @ explained)[:, 0]
        own = np.einsum("nii->ni", view.matrix) - (explained * shared).sum(axis=1)
        read = network.layers[index + 1].readers > 0 if layer is not network.layers[-1] else np.ones(1, bool)
        offered = ~layer.live & layer.by_lane(layer.readers > 0) & read[:, None] & (not layer.is_stored)
        gain = np.where(offered, slopes**2 / np.maximum(own, 1e-20), 0) / costs.terms(
            layer, source.given_bits
        )
        # Neighbouring taps would all correct the same error, so a neuron takes two at most.
        gains.append(gain * (gain >= np.sort(gain, axis=1)[:, -2:][:, :1]))
    least = np.sort(np.concatenate([gain.ravel() for gain in gains]))[-count - 1 :][0]
    pairs = zip(network.layers, gains, strict=True)
    return replace(
        network, layers=tuple(replace(each, live=each.live | (gain > least)) for each, gain in pairs)
    )
