"""A program's stream operations restated in the few forms that have hardware."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from netlathe.gen.folded.rewriting import Steps
from netlathe.reference import operations as ops
from netlathe.reference.ports import Span, hull
from netlathe.reference.streams import Recurrence, Repeat, Window


def readers_of(operations: Sequence[ops.Operation]) -> dict[str, list[ops.Operation]]:
    readers = defaultdict(list)
    for op in operations:
        for source in dict.fromkeys(op.sources):
            readers[source].append(op)
    return readers


def _channel_groups(channels: int, taps: int) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(range(channel * taps, (channel + 1) * taps)) for channel in range(channels))


def is_pooling(window: Window, reader: ops.Operation, channels: int) -> bool:
    """Whether the reader reduces each channel's taps."""
    return isinstance(reader, ops.Reduce) and reader.groups == _channel_groups(channels, window.taps)


def along(window: Window, axis: int, size: tuple[int, ...]) -> dict[str, Any]:
    """The settings of a window that slides along one axis as this one does, and leaves the other alone."""
    plain = {"extent": 1, "stride": 1, "dilation": 1, "padding": (0, 0)}
    return {"size": size} | {
        key: tuple(getattr(window, key)[axis] if n == axis else value for n in range(2))
        for key, value in plain.items()
    }


def _separated(window: Window, pool: ops.Reduce, channels: int) -> list[ops.Operation]:
    """Pooling along the rows and then down the columns takes fewer comparators, and shorter line buffers."""
    steps, (rows, _), (high, wide) = Steps(pool), window.size, window.extent
    across = steps.add(Window, "across", *window.sources, **along(window, 1, window.size), fill=window.fill)
    pooled = steps.add(ops.Reduce, "rows", across, kind=pool.kind, groups=_channel_groups(channels, wide))
    fill = tuple(code * (wide if pool.kind == "add" else 1) for code in window.fill)
    down = steps.add(Window, "down", pooled, **along(window, 0, (rows, window.positions[1])), fill=fill)
    steps.add(ops.Reduce, "", down, kind=pool.kind, groups=_channel_groups(channels, high))
    return steps.made


def _simplified(window: Window, channels: int) -> ops.Operation:
    if any(map(any, window.padding)):
        return window
    if window.taps == 1 and window.positions == window.size:
        return ops.Gather(
            name=window.name, layer=window.layer, sources=window.sources, lanes=tuple(range(channels))
        )
    if window.extent == window.size:
        whole = (math.prod(window.size),)
        return replace(window, size=whole, extent=whole, stride=(1,), dilation=(1,), padding=((0, 0),))
    return window


def _one_axis_at_a_time(repeat: Repeat) -> list[ops.Operation]:
    (rows, columns), (down, across), steps = repeat.size, repeat.factors, Steps(repeat)
    taller = steps.add(Repeat, "rows", *repeat.sources, size=repeat.size, factors=(down, 1))
    steps.add(Repeat, "", taller, size=(rows * down, columns), factors=(1, across))
    return steps.made


def _as_state(delay: ops.Delay, spans: ops.Spans) -> Recurrence:
    """The state is the earlier samples, and then a lane that says whether there has been one."""
    (x,), lanes, steps, state = delay.sources, len(spans), Steps(delay), f"{delay.name}\0state"
    kept = lanes * (delay.depth - 1)
    earlier = steps.add(ops.Gather, "earlier", state, lanes=tuple(range(kept)))
    if delay.primed:
        started = steps.add(ops.Gather, "started", state, lanes=(kept,))
        copies = steps.add(ops.Gather, "copies", x, lanes=tuple(range(lanes)) * (delay.depth - 1))
        earlier = steps.add(ops.Select, "primed", started, earlier, copies)
    line = steps.add(ops.Gather, "line", earlier, x, lanes=tuple(range(kept + lanes)))
    update = steps.add(
        ops.Gather, "next", line, steps.constants("one", [1]), lanes=tuple(range(lanes, kept + lanes + 1))
    )
    limits = (*(spans if delay.primed else [hull([span, Span(0, 0)]) for span in spans]),) * (delay.depth - 1)
    body: Any = tuple(steps.made)
    return Recurrence(
        name=delay.name,
        layer=delay.layer,
        sources=delay.sources,
        body=body,
        state=state,
        update=update,
        result=line,
        initial=(*(limit.clamp(0) for limit in limits), 0),
        limits=(*limits, Span(0, 1)),
        restart=None,
    )


def _alike(sums: ops.Affine, narrowing: ops.Requantise) -> list[ops.Operation]:
    """The two with fewer differences between lanes, which are free when unrolled but take logic when folded.

    Powers of two in a row's weights are cancelled against its shift. Limits of one width are moved to start at 0.
    """
    rows, limits = list(zip(sums.weights, sums.bias, narrowing.shifts, strict=True)), narrowing.limits
    moved = len(set(limits)) > 1 == len({high - low for low, high in limits})
    lows = [low * moved for low, _ in limits]
    zeros = [math.gcd(*row, 1 << shift).bit_length() - 1 for row, _, shift in rows]
    lanes = list(zip(rows, lows, zeros, strict=True))
    steps = Steps(narrowing)
    inner = steps.add(
        ops.Affine,
        "sums",
        *sums.sources,
        weights=tuple(tuple(weight >> k for weight in row) for (row, _, _), _, k in lanes),
        bias=tuple(bias - (low << shift) >> k for (_, bias, shift), low, k in lanes),
    )
    narrowed = steps.add(
        ops.Requantise,
        "from zero" * moved,
        inner,
        shifts=tuple(shift - k for (_, _, shift), _, k in lanes),
        limits=tuple(Span(span.low - low, span.high - low) for span, low in zip(limits, lows, strict=True)),
    )
    if moved:
        steps.add(ops.Elementwise, "", narrowed, steps.constants("lows", lows, narrowed), kind="add")
    return steps.made


def _with_lanes_alike(loop: Recurrence) -> Recurrence:
    readers, body = readers_of(loop.body), list[Any]()
    inner = {
        op.name: op
        for op in loop.body
        if len(readers[op.name]) == 1 and op.name not in (loop.update, loop.result)
    }
    for op in loop.body:
        if isinstance(op, ops.Requantise) and isinstance(sums := inner.get(op.sources[0]), ops.Affine):
            body.remove(sums)
            body += _alike(sums, op)
        else:
            body.append(op)
    return replace(loop, body=tuple(body))


def restated(operations: Sequence[ops.Operation], spans: Mapping[str, ops.Spans]) -> list[ops.Operation]:
    """Operations that give the same values under the same names. Any that nothing reads any longer are left in."""
    readers, windows, made = readers_of(operations), {}, list[ops.Operation]()
    for op in operations:
        source = spans[op.sources[0]]
        if isinstance(op, Window) and isinstance(op := _simplified(op, len(source)), Window):
            windows[op.name] = op
        window = windows.get(op.sources[0])
        if window and len(window.size) == 2 and len(readers[window.name]) == 1 and isinstance(op, ops.Reduce):
            channels = len(source) // window.taps
            separable = min(window.extent) > 1 and is_pooling(window, op, channels)
            made += _separated(window, op, channels) if separable else [op]
        elif isinstance(op, Repeat) and len(op.size) == 2 and min(op.factors) > 1:
            made += _one_axis_at_a_time(op)
        elif isinstance(op, Recurrence):
            made.append(_with_lanes_alike(op))
        elif isinstance(op, ops.Delay) and op.depth == 1:
            made.append(
                ops.Gather(name=op.name, layer=op.layer, sources=op.sources, lanes=tuple(range(len(source))))
            )
        else:
            made.append(_as_state(op, source) if isinstance(op, ops.Delay) else op)
    return made


def by_groups(op: ops.Operation) -> list[ops.Operation]:
    """A block-diagonal map as a small dense one for each group."""
    if not isinstance(op, ops.BlockAffine):
        return [op]
    steps, width, rows, parts = Steps(op), len(op.weights[0]), len(op.bias) // op.groups, []
    for group in range(op.groups):
        run, lanes = slice(group * rows, (group + 1) * rows), range(group * width, (group + 1) * width)
        x = steps.add(ops.Gather, f"in {group}", *op.sources, lanes=tuple(lanes))
        parts.append(steps.add(ops.Affine, f"{group}", x, weights=op.weights[run], bias=op.bias[run]))
    steps.add(ops.Gather, "", *parts, lanes=tuple(range(len(op.bias))))
    return steps.made
