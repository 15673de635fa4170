"""Layers that read across positions. Tensors here are [1, *position, channel]."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netlathe.gen.graph import streams
from netlathe.gen.graph.builder import Builder
from netlathe.gen.importers.refusal import THREE_AXES, Refusal, check_size
from netlathe.gen.importers.tracing.forms import AddNode, Constant, Forms, Stage, ancestors, joined
from netlathe.gen.importers.tracing.streamed import NeedsStream, Streamed, picked, stage_of, streamed
from netlathe.reference.models.nodes import Shape

# Values that may be gathered into one vector, to be streamed again in another order.
_MOST_REORDERED = 1 << 14


@dataclass(frozen=True)
class Window:
    """How a kernel moves along one axis."""

    taps: int
    stride: int = 1
    dilation: int = 1
    padding: str | tuple[int, int] = "valid"  # or "same" or "causal"; or the zeros before and after

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def margins(self, size: int) -> tuple[int, int]:
        if min(self.taps, self.stride, self.dilation) < 1:
            raise ValueError("a window's extent, stride and dilation must be positive")
        if not isinstance(self.padding, str):
            return self.padding
        overhang = max((size - 1) // self.stride * self.stride + self.reach - size, 0)
        same = (overhang // 2, overhang - overhang // 2)
        return {"valid": (0, 0), "same": same, "causal": (self.reach - 1, 0)}[self.padding]

    def positions(self, size: int) -> int:
        if (room := size + sum(self.margins(size)) - self.reach) < 0:
            raise ValueError("its window does not fit its input")
        return room // self.stride + 1


def _is_settled(values: Forms) -> bool:
    return any(stage.settles_layout for stage in ancestors(values.stages))


def _lanes(values: Forms, positions: Shape) -> Forms:
    """The channels, as a value of the graph with these positions."""
    if isinstance(values, Streamed):
        if lanes := values.channels(positions):
            return lanes
        # After a picture's convolutions, each of its lines may be one step. The input itself can be laid out so.
        lines = _is_settled(values) and values.with_lines_as_steps()
        if lines and (lanes := lines.channels(positions)):
            return lanes
    if math.prod(positions) == 1:
        return stage_of(values.flat(), lambda builder, x: builder.reshape(x, positions))
    if not _is_settled(values):
        raise NeedsStream(values.shape[1:])
    if values.size > _MOST_REORDERED and values.is_streamed:
        raise Refusal(
            f"it needs {values.size:,} values in another order than they stream in, and the limit is {_MOST_REORDERED:,}",
            "Pad with zeros, and keep the positions in one order from layer to layer.",
        )
    by_channel = values.flat().moved(lambda places: np.moveaxis(places, -1, 0))
    return stage_of(by_channel, lambda b, x: streams.unflatten(b, x, positions, True), values.shape[-1])


def _in_order(lanes: Forms, positions: Shape, shape: Shape) -> Forms:
    check_size(math.prod(shape))
    return streamed(lanes, positions, np.arange(math.prod(shape)).reshape(shape))


def _slid(values: Forms, windows: Sequence[Window], width: int, add: Callable[..., str]) -> Forms:
    """`add` takes a builder, a value, the axes that are left once idle ones are dropped, and their geometry."""
    if len(values.shape) != len(windows) + 2 or values.shape[0] != 1:
        raise ValueError(f"its {len(windows)} axes do not fit its input {list(values.shape)}")
    sizes = values.shape[1:-1]
    axes = [
        n for n, size in enumerate(sizes) if size > 1 or windows[n].taps > 1 or any(windows[n].margins(size))
    ]
    if len(axes := axes or [0]) > 2:
        raise Refusal(*THREE_AXES)
    geometry = {
        "stride": [windows[n].stride for n in axes],
        "dilation": [windows[n].dilation for n in axes],
        "padding": [windows[n].margins(sizes[n]) for n in axes],
    }
    after = [window.positions(size) for window, size in zip(windows, sizes, strict=True)]
    lanes = _lanes(values, tuple(sizes[n] for n in axes))
    result = stage_of(lanes, lambda builder, x: add(builder, x, axes, **geometry), width, settles_layout=True)
    return _in_order(result, tuple(after[n] for n in axes), (1, *after, width))


def convolved(values: Forms, kernel: Constant, windows: Sequence[Window], name: str) -> Forms:
    """The kernel is [*tap, channel of a group, filter]."""
    channels, (members, filters) = values.shape[-1], kernel.shape[-2:]
    groups = channels // members
    if groups * members != channels or filters % groups or len(values.shape) != len(windows) + 2:
        raise ValueError(f"its kernel {list(kernel.shape)} does not fit its input {list(values.shape)}")
    places = [window.positions(size) for window, size in zip(windows, values.shape[1:-1], strict=True)]
    if math.prod(places) == 1 and not values.is_streamed:
        return _as_dense(values, kernel, windows, name)

    def add(builder: Builder, x: str, axes: list[int], **geometry: list[int]) -> str:
        taps = kernel.reshape(*(kernel.shape[n] for n in axes), members, filters)
        return streams.convolve(builder, x, taps, name=name, **geometry)  # type: ignore[arg-type]

    return _slid(values, windows, filters, add)


def _as_dense(values: Forms, kernel: Constant, windows: Sequence[Window], name: str) -> Forms:
    """A kernel that has one position, which is how MATLAB writes a dense layer."""
    elements = np.arange(values.size).reshape(values.shape)
    for axis, window in enumerate(windows):
        size = values.shape[axis + 1]
        places = np.arange(window.taps) * window.dilation - window.margins(size)[0]
        inside = (places >= 0) & (places < size)
        elements, kernel = elements.take(places[inside], axis + 1), kernel.compress(inside, axis)
    channels, (members, filters) = values.shape[-1], kernel.shape[-2:]
    groups = channels // members
    check_size(kernel.size * groups)
    same_group = np.equal.outer(np.arange(channels) // members, np.arange(filters) // (filters // groups))
    weights = (np.tile(kernel, (groups, 1)) * same_group).reshape(-1, filters)
    return picked(values, elements.reshape(1, *[1] * len(windows), -1)).times(weights, name)


def pooled(
    kind: Literal["max", "mean", "sum"],
    values: Forms,
    windows: Sequence[Window],
    counts_padding: bool = False,
) -> Forms:
    def add(builder: Builder, x: str, axes: list[int], **geometry: list[int]) -> str:
        extent = [windows[n].taps for n in axes]
        return streams.pool(builder, kind, x, extent, counts_padding=counts_padding, **geometry)  # type: ignore[arg-type]

    idle = all(size == window.taps == 1 for size, window in zip(values.shape[1:-1], windows, strict=True))
    return values if idle else _slid(values, windows, values.shape[-1], add)


def upsampled(values: Forms, factors: Sequence[int]) -> Forms:
    sizes = values.shape[1:-1]
    axes = [n for n, size in enumerate(sizes) if size * factors[n] > 1] or [0]
    after = [size * factor for size, factor in zip(sizes, factors, strict=True)]
    lanes = _lanes(values, tuple(sizes[n] for n in axes))
    result = stage_of(
        lanes, lambda b, x: streams.upsample(b, x, [factors[n] for n in axes]), settles_layout=True
    )
    return _in_order(result, tuple(after[n] for n in axes), (1, *after, values.shape[-1]))


def padded(values: Forms, margins: Sequence[Sequence[int]], value: float = 0.0) -> Forms:
    """In any layout, with (before, after) for each of the tensor's axes. A negative margin crops."""
    kept = tuple(
        slice(max(-b, 0), size + min(a, 0)) for (b, a), size in zip(margins, values.shape, strict=True)
    )
    values, grown = values.moved(lambda places: places[kept]), np.maximum(margins, 0)
    if not grown.any():
        return values
    shape = tuple((values.shape + grown.sum(axis=1)).tolist())
    check_size(math.prod(shape))
    if isinstance(values, Streamed) and (
        found := _padded_stream(values.plus(np.asarray(-value)), grown, shape)
    ):
        return found.plus(np.asarray(value))
    places = np.pad(np.arange(values.size).reshape(values.shape), grown, constant_values=values.size)
    return picked(joined([values, np.full(1, float(value))]), places)


def _padded_stream(values: Forms, grown: Constant, shape: Shape) -> Forms | None:
    """With zeros, if the tensor's axes are those of its positions and its lanes."""
    assert isinstance(values, Streamed)
    steps = values.layout // values.lanes.size
    moving = [
        n
        for n in range(len(shape))
        if np.ptp(steps, axis=n).any() or (grown[n].any() and values.shape[n] == 1)
    ]
    still = [n for n in range(len(shape)) if n not in moving]
    sizes, order = tuple(values.shape[n] for n in moving), [*moving, *still]
    maps = values.moved(lambda places: places.transpose(order).reshape(*sizes, -1))
    if len(moving) > 2 or not (isinstance(maps, Streamed) and (lanes := maps.channels(sizes))):
        return None
    if grown[moving].any():
        lanes = stage_of(lanes, lambda builder, x: streams.pad(builder, x, grown[moving].tolist()))
    if grown[still].any():
        lanes = padded(lanes.reshaped(tuple(values.shape[n] for n in still)), grown[still].tolist())
    result = _in_order(lanes, tuple(shape[n] for n in moving), tuple(shape[n] for n in order))
    return result.moved(lambda places: places.transpose(np.argsort(order)))


def recurrent(values: Forms, width: int, add: AddNode) -> Forms:
    """The result at every step of [1, step, channel], where `add(builder, x)` adds a recurrent cell."""
    steps = values.shape[1:2]
    result = stage_of(_lanes(values, steps), add, width, settles_layout=True)
    return _in_order(result, steps, (1, *steps, width))


def state_of(beside: Forms, initial: Constant) -> Forms:
    """A state with the steps of another value. It must be closed by `fed_back`."""
    return stage_of(beside, lambda builder, x: builder.state(x, initial), initial.size)


def fed_back(state: Forms, update: Forms) -> Stage:
    return Stage(state.size, (state.held(), update.held()), Builder.feed_back, settles_layout=True)


def looped(values: Forms, initial: Constant, cell: Callable[[Forms, Forms], Forms]) -> Forms:
    """The state after every step of [1, step, channel], where `cell(x, state)` gives the next."""
    steps = values.shape[1:2]
    x = _lanes(values, steps).held().outputs(values.shape[-1:])
    state = state_of(x, initial)
    return _in_order(fed_back(state, cell(x, state)).outputs(state.shape), steps, (1, *steps, state.size))
