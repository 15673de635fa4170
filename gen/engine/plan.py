"""A program divided among the parts of the engine, whatever the size of its array.

The *front* is what is done to each step on its way into RAM. A *pass* goes once over the positions of one map: its
head sums or pools, and lane-wise operations follow. The *tail* takes each step of the last pass to the output port.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from netlathe.gen.engine.reads import Axes, Head, Reader, in_order
from netlathe.gen.engine.rewriting import Operations, is_lanewise, pooled_channels
from netlathe.gen.folded.lanes import plain_offset
from netlathe.gen.folded.program import Plan
from netlathe.reference import operations as ops
from netlathe.reference import streams
from netlathe.reference.errors import CheckError
from netlathe.reference.ports import Span, hull, is_constant
from netlathe.reference.program import INPUT, Program

# The front has logic for each lane. With more lanes than this, a pass wastes few of the array's and costs less.
_MOST_FRONT_LANES = 8
_ACROSS_STEPS = streams.Window | streams.Repeat | streams.Unpack


class UnsuitableError(CheckError):
    """The engine cannot run the program at any size."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"One array cannot run this model's layers in turn: {reason}.\nLeave out --arch and --multipliers."
        )
        self.reason = reason


@dataclass(frozen=True)
class Map:
    """A value in RAM. Each channel is stored less its offset."""

    steps: int
    offsets: tuple[int, ...]
    bits: int
    loaded: bool  # whether the front makes it, in the input's own RAM


@dataclass(frozen=True, eq=False)
class Pass:
    name: str  # of the value that it makes
    layer: str
    head: Head | None
    operations: Sequence[ops.Operation]  # lane-wise
    sides: Sequence[str]  # the maps that those read
    reads: Sequence[str]  # those, and the maps that the head reads
    channels: int
    axes: Axes

    @property
    def parts(self) -> int:
        return self.head.parts if self.head else 1

    @property
    def positions(self) -> int:
        rows, columns = self.axes
        return rows.positions * rows.repeats * columns.positions * columns.repeats


@dataclass(frozen=True, eq=False)
class EnginePlan:
    program: Program
    spans: Mapping[str, ops.Spans]
    names: Sequence[str]  # of the values, by the numbers that heads use
    front: Sequence[ops.Operation]
    passes: Sequence[Pass]
    tail: Plan
    maps: Mapping[str, Map]

    @classmethod
    def of(cls, program: Program) -> "EnginePlan":
        _require_suitable(program)
        values = Operations(program)
        tail, last = _cut_tail(values, program.result)
        front = _cut_front(values, last)
        divider = _Divider(values, {INPUT, *(op.name for op in front)}, last)
        passes, names = divider.passes(), divider.reader.names
        maps = _maps(values, passes, names, divider.loaded)
        folded = Plan.of_part(program, tail, values.spans, [program.result])
        return cls(program, values.spans, names, front, passes, folded, maps)

    def heads(self, kind: str) -> list[Head]:
        return [each.head for each in self.passes if each.head and each.head.kind == kind]

    def widest(self, kind: str) -> int:
        """The bits of the widest map that heads of this kind read."""
        numbers = {number for head in self.heads(kind) for number in head.places[:, 0].tolist()}
        return max((self.maps[self.names[number]].bits for number in numbers), default=0)


def obstacle(program: Program) -> str | None:
    """Why the engine cannot run the program, if it cannot."""
    try:
        _require_suitable(program)
        _cut_tail(Operations(program), program.result)
    except UnsuitableError as error:
        return error.reason
    return None


def _require_suitable(program: Program) -> None:
    if program.hop:
        raise UnsuitableError("it works on one whole sample at a time, which --hop does not allow")
    for op in program.operations:
        if isinstance(op, streams.Recurrence | ops.Delay):
            raise UnsuitableError(f'the layer "{op.layer}" has state')
        if isinstance(op, ops.Affine) and op.loadable:
            raise UnsuitableError("its weights cannot be reloaded")


def _only_in_tail(op: ops.Operation, source: ops.Operation | None) -> bool:
    if isinstance(op, ops.Reduce):
        return op.kind != "add" and not pooled_channels(op, source)
    return isinstance(op, ops.ArgBest | ops.Lookup | ops.Divide | ops.Iterate | ops.Distance)


def _cut_tail(values: Operations, result: str) -> tuple[list[ops.Operation], str]:
    """Takes the tail's operations out. Returns them, and the one value that the last pass must give them."""
    made, tail = values.made, set[str]()
    for op in made.values():
        if tail.intersection(op.sources) or _only_in_tail(op, made.get(op.sources[0])):
            if isinstance(op, _ACROSS_STEPS):
                raise UnsuitableError(
                    f'the layer "{op.layer}" follows a softmax, a division or a comparison across channels'
                )
            tail.add(op.name)

    def inputs(members: Collection[str]) -> list[str]:
        read = {result, *(source for name in members for source in made[name].sources)}
        varying = (name for name in [INPUT, *made] if name in read and name not in members)
        return [name for name in varying if not is_constant(values.spans[name])] or [result]

    def picks_lanes(name: str) -> bool:
        op = made.get(name)
        return isinstance(op, ops.Gather) and not any(
            isinstance(made.get(s), _ACROSS_STEPS) for s in op.sources
        )

    while picks_lanes(latest := inputs(tail)[-1]):
        tail.add(latest)
    # Values that all come from one, such as scores beside their arg-max, are better made in the tail.
    longer = set(tail)
    while len(read := inputs(longer)) > 1 and (picks_lanes(read[-1]) or is_lanewise(made[read[-1]])):
        longer.add(read[-1])
    tail = longer if len(read) == 1 else tail
    read, operations = inputs(tail), [op for op in made.values() if op.name in tail]
    values.made = {name: op for name, op in made.items() if name not in tail}
    spans, layer = values.spans[read[-1]], values.layers.get(read[-1], "input")
    same = ops.Requantise(
        name=read[-1], layer=layer, sources=(read[-1],), shifts=(0,) * len(spans), limits=spans
    )
    ends = list(accumulate(len(values.spans[name]) for name in read))
    last = (
        values.gather(same, "result", read, range(ends[-1])) if len(read) > 1 else values.add(same, "result")
    )
    picks = (
        ops.Gather(
            name=name, layer=layer, sources=(last,), lanes=tuple(range(end - len(values.spans[name]), end))
        )
        for name, end in zip(read, ends, strict=True)
    )
    return [*picks, *operations], last


def _cut_front(values: Operations, last: str) -> list[ops.Operation]:
    front: dict[str, ops.Operation] = {}
    for name, op in values.made.items():
        at_hand = all(s == INPUT or s in front or is_constant(values.spans[s]) for s in op.sources)
        simple = is_lanewise(op) or isinstance(op, ops.Gather)
        if at_hand and simple and len(values.spans[name]) <= _MOST_FRONT_LANES and name != last:
            front[name] = op
    values.made = {name: op for name, op in values.made.items() if name not in front}
    return list(front.values())


class _Divider:
    """Chooses the values to store, so that each pass has one head at most and no head is worked out twice."""

    def __init__(self, values: Operations, loaded: Collection[str], last: str) -> None:
        self.values, self.loaded = values, loaded
        self.made = {name: op for name, op in values.made.items() if not is_constant(values.spans[name])}
        self.reader = Reader(self.made, values.spans, values.lengths)
        self.order = {name: place for place, name in enumerate(self.made)}
        self.lanewise = {name for name, op in self.made.items() if is_lanewise(op)}
        self.heads: dict[str, Head] = {}
        self.stored = {last, *(name for name, op in self.made.items() if isinstance(op, streams.Unpack))}
        self.last = last

    def _cone(self, root: str, also_stored: str | None = None) -> list[str]:
        """The operations of the pass that would make a value, in order."""
        found, pending = set(), [root]
        while pending:
            if (name := pending.pop()) in self.made and name not in found:
                found.add(name)
                sources = self.made[name].sources if name in self.lanewise else ()
                pending += [
                    source for source in sources if source not in self.stored and source != also_stored
                ]
        return sorted(found, key=self.order.__getitem__)

    def _head_reads(self, name: str) -> list[str]:
        if name not in self.heads:
            self.heads[name] = self.reader.head(self.made[name])
        return [self.reader.names[number] for number in sorted(set(self.heads[name].places[:, 0].tolist()))]

    def _cut(self, head: str, roots: Sequence[str]) -> str:
        """The narrowest value whose storing takes the head out of these passes."""
        options = [
            name
            for name in self._cone(roots[0])
            if name not in self.stored and not any(head in self._cone(root, name) for root in roots)
        ]
        return min(
            reversed(options),
            key=lambda name: max(s.high - s.low for s in self.values.spans[name]).bit_length(),
        )

    def _more_to_store(self) -> set[str]:
        users = defaultdict(list)
        for root in sorted(self.stored & self.made.keys(), key=self.order.__getitem__):
            heads = [name for name in self._cone(root) if name not in self.lanewise]
            if read := {name for head in heads for name in self._head_reads(head)} - self.stored:
                return read
            for head in heads:
                users[head].append((root, head != heads[-1]))
        for head, passes in users.items():
            if len(passes) > 1 or passes[0][1]:
                return {self._cut(head, [root for root, _ in passes])}
        return set()

    def passes(self) -> list[Pass]:
        while more := self._more_to_store():
            self.stored |= more
        roots = sorted(
            self.stored - set(self.loaded),
            key=lambda name: (name == self.last, self.order.get(name, -1), name),
        )
        passes, wanted = [], {self.last}
        for root in reversed(roots):
            if root in wanted:
                passes.append(self._pass(root))
                wanted.update(passes[-1].reads)
        return passes[::-1]

    def _pass(self, root: str) -> Pass:
        cone, values = self._cone(root), self.values
        head = next((self.heads[name] for name in cone if name not in self.lanewise), None)
        operations = [self.made[name] for name in cone if name in self.lanewise]
        read = dict.fromkeys(source for op in operations for source in op.sources if source not in cone)
        sides = [name for name in read if not is_constant(values.spans[name])]
        reads = [*sides, *(self._head_reads(head.name) if head else ())]
        axes = head.axes if head else in_order(values.lengths[root])
        layer = values.layers[head.name if head else root]
        return Pass(root, layer, head, operations, sides, reads, len(values.spans[root]), axes)


def _maps(
    values: Operations, passes: Sequence[Pass], names: Sequence[str], loaded: Collection[str]
) -> dict[str, Map]:
    """A map must also hold the codes of any padding round it."""
    held = {name: list(values.spans[name]) for each in passes for name in each.reads}
    for head in (each.head for each in passes if each.head):
        for (number, channel), code in head.fills.items():
            if spans := held.get(names[number]):
                spans[channel] = hull([spans[channel], Span(code, code)])

    def stored(name: str, offsets: Sequence[int]) -> Map:
        bits = max(span.high - offset for span, offset in zip(held[name], offsets, strict=True)).bit_length()
        return Map(values.lengths[name], tuple(offsets), max(bits, 1), name in loaded)

    def narrowest(name: str) -> Map:
        shared = stored(name, [plain_offset(hull(held[name]))] * len(held[name]))
        return min(shared, stored(name, list(map(plain_offset, held[name]))), key=lambda each: each.bits)

    return {name: narrowest(name) for name in held}
