"""The operations of the integer program that look across the steps of a stream.

A streamed value has several steps in each sample, and its lanes are the channels. Its array has a column for each
step of each sample in turn. The steps are positions in row-major order, and an operation that needs their shape
states it as `size`.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, structs

from netlathe.reference.arrays import Codes, clipped, integer_type
from netlathe.reference.operations import AnyOperation, Delay, Kernel, Operation, Spans
from netlathe.reference.ports import Span, hull

Count = Annotated[int, Meta(ge=1)]
Sizes = Annotated[tuple[Count, ...], Meta(min_length=1, max_length=2)]  # one for each axis of positions


def _expect(operation: Operation, sources: Sequence[int], steps: int) -> None:
    if set(sources) != {steps}:
        raise ValueError(f'"{operation.name}" needs a stream of {steps} steps')


class Window(Operation, frozen=True, kw_only=True):
    """A sliding window, with its taps laid out as lanes: lane `channel * taps + tap`, the taps in row-major order.

    An affine map of it is a convolution, and a reduction of it is pooling. A window as large as its source flattens
    it. Negative padding crops.
    """

    size: Sizes  # of the source
    extent: Sizes  # in taps
    stride: Sizes
    dilation: Sizes
    padding: tuple[tuple[int, int], ...]  # before and after, on each axis
    fill: tuple[int, ...] = ()  # each channel's code in the padding; 0 where this is empty

    @property
    def taps(self) -> int:
        return math.prod(self.extent)

    @property
    def positions(self) -> tuple[int, ...]:
        """The shape of the result's steps."""
        axes = zip(self.size, self.extent, self.stride, self.dilation, self.padding, strict=True)
        return tuple(
            (size + sum(pad) - (taps - 1) * gap - 1) // stride + 1 for size, taps, stride, gap, pad in axes
        )

    def reads(self, axis: int) -> Codes:
        """The source's index along an axis, as [tap, position]. Those outside the source are padding."""
        taps, positions = np.ogrid[: self.extent[axis], : self.positions[axis]]
        return np.asarray(taps * self.dilation[axis] + positions * self.stride[axis] - self.padding[axis][0])

    @property
    def padded_size(self) -> tuple[int, ...]:
        """Of the source with its padding. Cropping leaves it whole."""
        return tuple(
            at.stop + max(after, 0) for at, (_, after) in zip(self.inside, self.padding, strict=True)
        )

    @property
    def inside(self) -> tuple[slice, ...]:
        """Where the source lies within its padding."""
        starts = [max(before, 0) for before, _ in self.padding]
        return tuple(slice(start, start + n) for start, n in zip(starts, self.size, strict=True))

    @property
    def tap_slices(self) -> list[tuple[slice, ...]]:
        """What each tap reads of the padded source."""
        axes = [
            [slice(at[0], at[-1] + 1, stride) for at in (self.reads(axis) + inside.start).tolist()]
            for axis, (stride, inside) in enumerate(zip(self.stride, self.inside, strict=True))
        ]
        return list(itertools.product(*axes))

    @property
    def padded_taps(self) -> list[bool]:
        """Which taps lie in the padding at some position."""
        outside: list[Any] = [
            ((self.reads(axis) < 0) | (self.reads(axis) >= n)).any(axis=1) for axis, n in enumerate(self.size)
        ]
        return [any(tap) for tap in itertools.product(*outside)]

    def length(self, sources: Sequence[int]) -> int:
        _expect(self, sources, math.prod(self.size))
        if min(self.positions) < 1:
            raise ValueError(f'the window "{self.name}" is larger than its source')
        return math.prod(self.positions)

    def reach(self, sources: Sequence[Spans]) -> Spans:
        (spans,), padded = sources, self.padded_taps
        channels = zip(spans, self.fill or (0,) * len(spans), strict=True)
        return tuple(
            hull([span, Span(fill, fill)]) if pads else span for span, fill in channels for pads in padded
        )

    def magnitude(self, sources: Sequence[Spans]) -> int:
        return max([*(span.magnitude for span in sources[0]), *map(abs, self.fill)])

    def kernel(self, magnitude: int) -> Kernel:
        inside, padded_size, taps = self.inside, self.padded_size, self.tap_slices
        fill: Codes = np.array(self.fill or 0, dtype=integer_type(magnitude)).reshape(
            -1, 1, *(1 for _ in self.size)
        )

        def window(x: Codes) -> Codes:
            channels, samples = len(x), x.shape[1] // math.prod(self.size)
            maps = x.reshape(channels, samples, *self.size)
            if padded_size != self.size:
                padded = np.full((channels, samples, *padded_size), fill, dtype=x.dtype)
                padded[:, :, *inside] = maps
                maps = padded
            result = np.stack([maps[:, :, *tap] for tap in taps], axis=1)
            return result.reshape(channels * self.taps, samples * math.prod(self.positions))

        return window


class Repeat(Operation, frozen=True, kw_only=True):
    """Nearest upsampling: each position several times over along each axis."""

    size: Sizes  # of the source
    factors: Sizes

    def length(self, sources: Sequence[int]) -> int:
        _expect(self, sources, math.prod(self.size))
        return math.prod(n * factor for n, factor in zip(self.size, self.factors, strict=True))

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return sources[0]

    def kernel(self, magnitude: int) -> Kernel:
        def repeat(x: Codes) -> Codes:
            maps = x.reshape(len(x), x.shape[1] // math.prod(self.size), *self.size)
            for axis, factor in enumerate(self.factors):
                maps = np.repeat(maps, factor, axis=2 + axis)
            return maps.reshape(len(x), x.shape[1] * math.prod(self.factors))

        return repeat


class Unpack(Operation, frozen=True, kw_only=True):
    """Each step as `parts` steps: lane `channel * parts + part` goes to that channel of that part.

    It undoes the window that flattens a stream.
    """

    parts: Count

    def length(self, sources: Sequence[int]) -> int:
        return sources[0] * self.parts

    def reach(self, sources: Sequence[Spans]) -> Spans:
        (spans,) = sources
        if len(spans) % self.parts:
            raise ValueError(f'the lanes of "{self.name}" do not fall into {self.parts} parts')
        return tuple(hull(spans[start : start + self.parts]) for start in range(0, len(spans), self.parts))

    def kernel(self, magnitude: int) -> Kernel:
        def unpack(x: Codes) -> Codes:
            channels, steps = len(x) // self.parts, x.shape[1]
            return x.reshape(channels, self.parts, steps).swapaxes(1, 2).reshape(channels, steps * self.parts)

        return unpack


class Recurrence(Operation, frozen=True, kw_only=True):
    """State that feeds back. The body runs once a step, and its value `result` is that step's result.

    The body reads the sources by their names, and the state by the name `state`. Its value `update`, saturated to
    `limits`, is the state at the next step.
    """

    body: tuple[AnyOperation, ...]
    state: str
    update: str
    result: str
    initial: tuple[int, ...]
    limits: Spans
    # The steps after which the state is `initial` again; without it, only reset does that.
    restart: Count | None

    def length(self, sources: Sequence[int]) -> int:
        steps = Operation.length(self, sources)
        _expect(self, sources, self.restart or steps)
        return steps

    def inner_spans(self, sources: Sequence[Spans]) -> dict[str, Spans]:
        """The ranges of all that the body reads and makes."""
        spans = dict(zip(self.sources, sources, strict=True)) | {self.state: self.limits}
        for operation in self.body:
            if operation.name in (*spans, self.name) or isinstance(operation, Delay):
                raise ValueError(f'"{operation.name}" cannot be in the body of "{self.name}"')
            spans[operation.name] = operation.reach([spans[source] for source in operation.sources])
        lanes = zip(self.initial, self.limits, spans[self.update], strict=True)
        if any(limit.clamp(code) != code for code, limit, _ in lanes):
            raise ValueError(f'the state of "{self.name}" starts outside its limits')
        return spans

    def reach(self, sources: Sequence[Spans]) -> Spans:
        return self.inner_spans(sources)[self.result]

    def in_runs(self, length: int | None) -> "Recurrence":
        """As if the core were reset after every so many samples."""
        return structs.replace(self, restart=self.restart or length)

    def bind(self, sources: Sequence[Spans]) -> Kernel:
        spans = self.inner_spans(sources)
        body = [(op, op.bind([spans[source] for source in op.sources])) for op in self.body]
        kind = integer_type(
            max(s.magnitude for name in (self.state, self.update, self.result) for s in spans[name])
        )
        state: Codes = np.array(self.initial, dtype=kind)[:, None]
        lows, highs = np.array(self.limits, dtype=kind).T[:, :, None]
        initial = state

        def recur(*xs: Codes) -> Codes:
            nonlocal state
            columns = xs[0].shape[1]
            # Sequences that restart are independent, so they advance side by side.
            steps, sequences = (self.restart, columns // self.restart) if self.restart else (columns, 1)
            if self.restart:
                state = np.repeat(initial, sequences, axis=1)
            inputs = [x.reshape(len(x), sequences, steps) for x in xs]
            results: Codes = np.empty((len(spans[self.result]), sequences, steps), dtype=kind)
            for step in range(steps):
                values = {name: x[:, :, step] for name, x in zip(self.sources, inputs, strict=True)}
                values[self.state] = state
                for operation, kernel in body:
                    values[operation.name] = kernel(*(values[source] for source in operation.sources))
                results[:, :, step] = values[self.result]
                state = clipped(values[self.update], lows, highs)
            return results.reshape(len(results), columns)

        return recur


StreamOperation = Window | Repeat | Unpack | Recurrence
