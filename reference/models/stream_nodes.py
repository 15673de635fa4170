"""The nodes of the float graph that look across the positions of a stream.

A streamed value is an array [row, *position, channel], whatever layout the model's framework used. Every other node
acts on each position alone, so a convolution is a window and a linear map, and pooling is a window and a reduction.
"""

import itertools
import math
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.lib.stride_tricks import sliding_window_view

from netlathe.reference import streams
from netlathe.reference.arrays import Floats
from netlathe.reference.checks import require
from netlathe.reference.models.namespace import Namespace
from netlathe.reference.models.nodes import Node, Shape
from netlathe.reference.streams import Count, Sizes


class Stream(Struct, frozen=True):
    """How the values of one sample, in the model's row-major order, fall into positions and channels."""

    shape: Annotated[tuple[Count, ...], Meta(min_length=1)]
    channel_axis: Annotated[int, Meta(ge=0)] | None = None  # none where there is one channel and no such axis

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def positions(self) -> Shape:
        return tuple(size for axis, size in enumerate(self.shape) if axis != self.channel_axis)

    def names(self, prefix: str) -> tuple[str, ...]:
        """For each value, the name of the field that carries it, which is its channel's."""
        channels = np.broadcast_to(np.arange(self.channels), (1, *self.positions, self.channels))
        return tuple(f"{prefix}{channel}" for channel in self.to_rows(channels)[0])

    def from_rows(self, rows: Any, xp: Any = np) -> Any:
        if self.channel_axis is None:
            return xp.reshape(rows, (len(rows), *self.shape, 1))
        return xp.moveaxis(xp.reshape(rows, (len(rows), *self.shape)), self.channel_axis + 1, -1)

    def by_position(self, rows: Any) -> Any:
        """[row, position, channel]"""
        return self.from_rows(rows).reshape(len(rows), math.prod(self.positions), self.channels)

    def to_rows(self, maps: Any) -> Any:
        maps = maps.reshape(len(maps), *self.positions, self.channels)
        maps = maps if self.channel_axis is None else np.moveaxis(maps, -1, self.channel_axis + 1)
        return maps.reshape(len(maps), math.prod(self.shape))


class Window(Node, frozen=True, kw_only=True, eq=False):
    """A sliding window with its taps as lanes: lane `channel * taps + tap`. Negative padding crops."""

    extent: Sizes
    stride: Sizes
    dilation: Sizes
    padding: tuple[tuple[int, int], ...]  # before and after, on each axis
    fill: Literal["zero", "ignored"] = "zero"  # "ignored" is for a window of which only the greatest is read

    @property
    def taps(self) -> int:
        return math.prod(self.extent)

    @property
    def is_padded(self) -> bool:
        return any(max(pair) > 0 for pair in self.padding)

    def geometry(self, size: Shape) -> dict[str, Any]:
        """The settings of the integer program's window over a source of this size."""
        names = ("extent", "stride", "dilation", "padding")
        return {"size": size} | {name: getattr(self, name) for name in names}

    def shape(self, *sources: Shape) -> Shape:
        (shape,) = sources
        self.require(len(shape) - 1 == len(self.extent))
        positions = streams.Window(name="", layer="", sources=(), **self.geometry(shape[:-1])).positions
        kept = (
            size + min(before, 0) + min(after, 0)
            for size, (before, after) in zip(shape, self.padding, strict=False)
        )
        require(min(*positions, *kept) > 0, f'the window "{self.name}" is larger than its source')
        # Copies of the edge stand in for ignored padding, so every window that meets them must hold that edge too.
        axes = zip(self.padding, self.extent, self.dilation, strict=True)
        self.require(
            self.fill == "zero" or all(max(p) <= 0 or (max(p) < n and gap == 1) for p, n, gap in axes)
        )
        return (*positions, shape[-1] * self.taps)

    def _margins(self) -> list[tuple[int, int]]:
        return [(0, 0), *((max(before, 0), max(after, 0)) for before, after in self.padding), (0, 0)]

    def _kept(self, size: Shape) -> tuple[slice, ...]:
        return tuple(slice(max(-b, 0), n + min(a, 0)) for n, (b, a) in zip(size, self.padding, strict=True))

    def _taken(self, x: Floats) -> Floats:
        x = x[:, *self._kept(x.shape[1:-1])]
        if self.is_padded:
            x = np.pad(x, self._margins(), "constant" if self.fill == "zero" else "edge")
        reach = [(taps - 1) * gap + 1 for taps, gap in zip(self.extent, self.dilation, strict=True)]
        views = sliding_window_view(x, tuple(reach), tuple(range(1, x.ndim - 1)))
        strides, gaps = (
            [slice(None, None, step) for step in steps] for steps in (self.stride, self.dilation)
        )
        views = views[:, *strides, :, *gaps]
        return np.asarray(views.reshape(*views.shape[: x.ndim - 1], x.shape[-1] * self.taps))

    def _spread(self, gradient: Floats, shape: Shape) -> Floats:
        """The transpose of `_taken`, for a source of this shape."""
        result, margins = np.zeros(shape), self._margins()
        inside = result[:, *self._kept(shape[1:-1])]
        padded = np.pad(inside, margins)
        by_tap = gradient.reshape(*gradient.shape[:-1], shape[-1], self.taps)
        for number, tap in enumerate(itertools.product(*map(range, self.extent))):
            axes = zip(tap, self.dilation, self.stride, gradient.shape[1:-1], strict=True)
            places = [slice(n * gap, n * gap + (count - 1) * step + 1, step) for n, gap, step, count in axes]
            padded[:, *places] += by_tap[..., number]
        for axis, (before, after) in enumerate(margins):
            line = np.moveaxis(padded, axis, 0)
            end = len(line) - after
            if self.fill == "ignored" and (before or after):
                line[before] += line[:before].sum(axis=0)
                line[end - 1] += line[end:].sum(axis=0)
            padded = np.moveaxis(line[before:end], 0, axis)
        inside[:] = padded
        return result

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        return xp.linear_map(sources[0], self._taken, partial(self._spread, shape=sources[0].shape))


class Reshape(Node, frozen=True, kw_only=True, eq=False):
    """The same steps in the same order, as positions of another shape. One step may have none."""

    positions: tuple[Count, ...]

    def shape(self, *sources: Shape) -> Shape:
        (shape,) = sources
        self.require(math.prod(shape[:-1]) == math.prod(self.positions))
        return (*self.positions, shape[-1])

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        (x,) = sources
        return xp.reshape(x, (len(x), *self.positions, x.shape[-1]))


class Repeat(Node, frozen=True, kw_only=True, eq=False):
    """Nearest upsampling: each position several times over along each axis."""

    factors: Sizes

    def shape(self, *sources: Shape) -> Shape:
        (shape,) = sources
        return (*(size * factor for size, factor in zip(shape[:-1], self.factors, strict=True)), shape[-1])

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        (x,) = sources
        for axis, factor in enumerate(self.factors, 1):
            x = xp.repeat(x, factor, axis=axis)
        return x


class Unpack(Node, frozen=True, kw_only=True, eq=False):
    """A vector as a stream, of which lane `channel * steps + step` is that channel at that step."""

    positions: Sizes

    def shape(self, *sources: Shape) -> Shape:
        (((lanes,),), steps) = sources, math.prod(self.positions)
        self.require(lanes % steps == 0)
        return (*self.positions, lanes // steps)

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        (x,) = sources
        maps = xp.reshape(x, (len(x), x.shape[1] // math.prod(self.positions), *self.positions))
        return xp.moveaxis(maps, 1, -1)


class State(Node, frozen=True, kw_only=True, eq=False):
    """What its `Feedback` gave at the step before. The nodes between the two run once a step.

    The source only says what the steps are. Those of a sequence [row, step, channel] start from `initial` in each row.
    Where the source has no positions, the rows themselves are the steps, and the state starts at the first of them.
    """

    initial: np.ndarray

    def shape(self, *sources: Shape) -> Shape:
        (shape,) = sources
        self.require(len(shape) <= 2 and self.initial.ndim == 1 and len(self.initial))
        return (*shape[:-1], len(self.initial))

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        """The state at the first step."""
        return np.zeros((len(sources[0]), 1)) + self.initial


class Feedback(Node, frozen=True, kw_only=True, eq=False):
    """Its first source, which is also the next value of its second, a `State`."""

    def shape(self, *sources: Shape) -> Shape:
        update, state = sources
        self.require(update == state)
        return update

    def forward(self, xp: Namespace, *sources: Any) -> Any:
        return sources[0]
