"""A chain of narrow convolutions.

Arrays are [channel, *position, row], so that a tap of a window is a slice with long contiguous runs. Every value
between layers is a *unit*: a code of a few bits over `2**bits`, which lies in 0..1 whatever its width.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from netlathe.reference import streams
from netlathe.reference.arrays import Codes, Floats, Singles

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where a window's taps lie."""

    window: streams.Window

    @classmethod
    def of(
        cls,
        size: Shape,
        extent: Shape,
        stride: Shape = (),
        dilation: Shape = (),
        padding: tuple[tuple[int, int], ...] = (),
    ) -> "Geometry":
        ones = (1,) * len(size)
        steps = {"stride": stride or ones, "dilation": dilation or ones}
        margins = padding or ((0, 0),) * len(size)
        return cls(
            streams.Window(name="", layer="", sources=(), size=size, extent=extent, padding=margins, **steps)
        )

    @cached_property
    def positions(self) -> Shape:
        return self.window.positions

    @cached_property
    def taps(self) -> int:
        return self.window.taps

    @cached_property
    def is_whole(self) -> bool:
        """Whether it flattens its source."""
        return self.window.extent == self.window.size and not any(map(any, self.window.padding))

    @cached_property
    def padded_size(self) -> Shape:
        return self.window.padded_size

    @property
    def is_padded(self) -> bool:
        return self.padded_size != self.window.size

    @cached_property
    def slices(self) -> list[tuple[slice, ...]]:
        """Of the padded source, for each tap."""
        return [(slice(None), *tap) for tap in self.window.tap_slices]

    @cached_property
    def inside(self) -> tuple[slice, ...]:
        return (slice(None), *self.window.inside)

    def padded(self, x: Singles, fill: Singles | float) -> Singles:
        if not self.is_padded:
            return x
        result: Singles = np.empty((len(x), *self.padded_size, x.shape[-1]), np.float32)
        result.T[:] = fill
        result[self.inside] = x
        return result


class Pool(NamedTuple):
    kind: Literal["max", "sum"]
    geometry: Geometry

    @property
    def added_bits(self) -> int:
        """A sum is divided by this power of two, so that it is a unit again."""
        return (self.geometry.taps - 1).bit_length() if self.kind == "sum" else 0


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution, a clip and a quantiser, and then any pooling. The last layer has only its sums."""

    name: str
    geometry: Geometry
    pools: tuple[Pool, ...]
    weights: Floats  # [output, lane], where a lane is `channel * taps + tap`
    bias: Floats
    fill: Floats  # the unit of each input channel in the padding
    live: Codes  # which weights exist
    fixed: Codes  # and which of those have their final values
    bits: Codes  # of each output
    stored_bits: int = 4  # of a weight, if the layer `is_stored`

    @property
    def is_stored(self) -> bool:
        """A dense layer on a stream meets each weight once a sample, so its weights lie in a table."""
        return self.geometry.is_whole and self.geometry.taps > 1

    @property
    def positions(self) -> Shape:
        return (self.pools[-1].geometry if self.pools else self.geometry).positions

    @property
    def given_bits(self) -> Codes:
        return self.bits + sum(pool.added_bits for pool in self.pools)

    @property
    def readers(self) -> Codes:
        """How many weights read each input channel."""
        return np.asarray(self.live.reshape(len(self.bias), len(self.fill), -1).sum(axis=(0, 2)))

    def by_lane(self, channels: Any) -> Codes:
        return np.repeat(channels, self.geometry.taps)

    def with_outputs(self, kept: Codes) -> "Layer":
        names = ("weights", "bias", "live", "fixed", "bits")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def with_inputs(self, kept: Codes) -> "Layer":
        lanes = self.by_lane(kept)
        parts = {name: getattr(self, name)[:, lanes] for name in ("weights", "live", "fixed")}
        return replace(self, fill=self.fill[kept], **parts)

    def scaled(self, gains: Floats) -> "Layer":
        return replace(self, weights=self.weights * gains[:, None], bias=self.bias * gains)

    def reading(self, gains: Floats, shifts: Floats | None = None) -> "Layer":
        """The same sums, once each input has become `gain * input + shift`."""
        weights = self.weights / self.by_lane(gains)
        bias = self.bias if shifts is None else self.bias - weights @ self.by_lane(shifts)
        return replace(self, weights=weights, bias=bias)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The channels that are read. Each is standardised, and its unit is near `gain * value + shift`."""

    channel: Codes
    gain: Floats
    shift: Floats
    bits: Codes
    fixed: Codes

    @property
    def given_bits(self) -> Codes:
        return self.bits

    def with_outputs(self, kept: Codes) -> "Inputs":
        return Inputs(*(each[kept] for each in (self.channel, self.gain, self.shift, self.bits, self.fixed)))


@dataclass(frozen=True, eq=False)
class Network:
    inputs: Inputs
    layers: tuple[Layer, ...]
    sharpness: float  # turns a classifier's last sums into logits
    grain: float = 0.0  # to which the last sums are rounded down, once that is chosen

    @property
    def sources(self) -> list[Inputs | Layer]:
        """Of each layer."""
        return [self.inputs, *self.layers[:-1]]

    @property
    def terms(self) -> int:
        return sum(int(np.count_nonzero(layer.weights)) for layer in self.layers)

    @property
    def is_empty(self) -> bool:
        return not all(layer.live.any() for layer in self.layers)

    @property
    def work(self) -> float:
        """Of one row's training step, in values moved. A multiplication by BLAS takes a thirtieth of that time."""
        return sum(
            math.prod(layer.geometry.positions) * (layer.weights.size / 30 + sum(layer.weights.shape))
            for layer in self.layers
        )

    def with_layer(self, index: int, layer: Layer) -> "Network":
        return replace(self, layers=(*self.layers[:index], layer, *self.layers[index + 1 :]))

    def with_bits(self, index: int, bits: Codes) -> "Network":
        """With other widths for the inputs of a layer."""
        if index:
            return self.with_layer(index - 1, replace(self.layers[index - 1], bits=bits))
        return replace(self, inputs=replace(self.inputs, bits=bits))

    def with_channels(self, index: int, kept: Codes) -> "Network":
        """With only some inputs of a layer."""
        network = self.with_layer(index, self.layers[index].with_inputs(kept))
        if index:
            return network.with_layer(index - 1, self.layers[index - 1].with_outputs(kept))
        return replace(network, inputs=self.inputs.with_outputs(kept))

    def thawed(self) -> "Network":
        """With every value free to move again."""
        layers = tuple(replace(layer, fixed=np.zeros_like(layer.fixed)) for layer in self.layers)
        return Network(replace(self.inputs, fixed=np.zeros_like(self.inputs.fixed)), layers, self.sharpness)

    def compacted(self) -> "Network":
        """Without the channels that nothing reads."""
        network = self
        for index in reversed(range(len(self.layers))):
            if (read := network.layers[index].readers > 0).any():
                network = network.with_channels(index, read)
        return network
