"""A program's operations, restated so that the engine stores narrow maps and meets few special cases."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from netlathe.reference import operations as ops
from netlathe.reference import streams
from netlathe.reference.ports import is_constant
from netlathe.reference.program import Program


def is_lanewise(op: ops.Operation) -> bool:
    """Whether each lane of the result needs only the same lane of each source."""
    if isinstance(op, ops.Affine):
        square = len(op.weights) == len(op.weights[0])
        return square and all(len(row) - row.count(0) == bool(row[i]) for i, row in enumerate(op.weights))
    return type(op) in (ops.Requantise, ops.Table, ops.Elementwise, ops.Select)


def pooled_channels(op: ops.Operation, source: ops.Operation | None) -> list[int] | None:
    """The channel of each result, if the operation takes the greatest or least of each one's taps."""
    if not (isinstance(op, ops.Reduce) and op.kind != "add" and isinstance(source, streams.Window)):
        return None
    taps, channels = source.taps, [min(group) // source.taps for group in op.groups]
    whole = (set(g) == set(range(c * taps, (c + 1) * taps)) for g, c in zip(op.groups, channels, strict=True))
    return channels if all(whole) else None


def _composed(second: ops.Affine, first: ops.Affine) -> ops.Affine:
    """Two gains for each lane, as one."""
    gains = [row[lane] for lane, row in enumerate(second.weights)]
    weights = tuple(
        tuple(gain * weight for weight in row) for gain, row in zip(gains, first.weights, strict=True)
    )
    bias = tuple(
        gain * inner + outer for gain, inner, outer in zip(gains, first.bias, second.bias, strict=True)
    )
    return replace(second, sources=first.sources, weights=weights, bias=bias)


class Operations:
    """The operations by name and in order, with the range and the length of each value. Constants have no operation."""

    def __init__(self, program: Program) -> None:
        self.spans, self.lengths = dict(program.spans), dict(program.lengths)
        self.layers = {op.name: op.layer for op in program.operations}
        self.made: dict[str, ops.Operation] = {}
        live = needed(program.operations, self.spans, program.result)
        self._readers = Counter([program.result, *(source for op in live for source in op.sources)])
        for op in live:
            self._restate(op)
        self.made = {op.name: op for op in needed(list(self.made.values()), self.spans, program.result)}

    def add(self, op: ops.Operation, role: str = "") -> str:
        """With a role, the value gets a name that no model can give."""
        op = replace(op, name=f"{op.name}\0{role}") if role else op
        if op.name not in self.spans:
            self.spans[op.name] = op.reach([self.spans[source] for source in op.sources])
            self.lengths[op.name] = op.length([self.lengths[source] for source in op.sources])
        self.made[op.name], self.layers[op.name] = op, op.layer
        return op.name

    def gather(self, like: ops.Operation, role: str, sources: Sequence[str], lanes: Iterable[int]) -> str:
        picked = ops.Gather(name=like.name, layer=like.layer, sources=tuple(sources), lanes=tuple(lanes))
        return self.add(picked, role)

    def _restate(self, op: ops.Operation) -> None:
        source, lanes = self.made.get(op.sources[0]), len(self.spans[op.name])
        if isinstance(op, ops.Elementwise | ops.Select):
            broadcast = (
                name if len(self.spans[name]) == lanes else self.gather(op, f"{place}", [name], [0] * lanes)
                for place, name in enumerate(op.sources)
            )
            self.add(replace(op, sources=tuple(broadcast)))
        elif isinstance(op, ops.Affine) and isinstance(source, ops.Affine) and self._in_a_row(op, source):
            self.add(_composed(op, source))
        elif channels := pooled_channels(op, source):
            assert isinstance(source, streams.Window)
            self._whole_pool(op, source, channels)
        elif not (isinstance(op, ops.Requantise) and source and self._before_pool(op, source)):
            self.add(op)

    def _in_a_row(self, op: ops.Affine, source: ops.Affine) -> bool:
        return self._readers[source.name] == 1 and is_lanewise(op) and is_lanewise(source)

    def _whole_pool(self, op: ops.Operation, window: streams.Window, channels: list[int]) -> None:
        every, taps = range(len(self.spans[window.sources[0]])), window.taps
        if channels == list(every):
            self.add(op)
        else:
            groups = tuple(tuple(range(channel * taps, (channel + 1) * taps)) for channel in every)
            self.gather(op, "", [self.add(replace(op, groups=groups), "all")], channels)

    def _before_pool(self, op: ops.Requantise, pool: ops.Operation) -> bool:
        """Requantising never reverses an order, so it may come before a pool, whose source is then stored narrow."""
        window = self.made.get(pool.sources[0])
        if not pooled_channels(pool, window) or self._readers[pool.name] > 1:
            return False
        assert isinstance(window, streams.Window)
        codes = zip(window.fill or [0] * len(op.shifts), op.shifts, op.limits, strict=True)
        fill = tuple(limits.clamp(code >> shift) for code, shift, limits in codes)
        narrow = self.add(
            replace(op, layer=self.layers.get(window.sources[0], op.layer), sources=window.sources), "early"
        )
        taps = self.add(replace(window, name=op.name, sources=(narrow,), fill=fill), "taps")
        self.add(replace(pool, name=op.name, sources=(taps,)))
        return True


def needed(
    operations: Sequence[ops.Operation], spans: Mapping[str, ops.Spans], result: str
) -> list[ops.Operation]:
    """Those that vary, and on which the result depends."""
    wanted, kept = {result}, []
    for op in reversed(operations):
        if op.name in wanted and not is_constant(spans[op.name]):
            kept.append(op)
            wanted.update(op.sources)
    return kept[::-1]
