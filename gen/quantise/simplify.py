"""Removing from a program the lanes that no output depends on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from netlathe.reference import operations as ops
from netlathe.reference.ports import Port
from netlathe.reference.program import INPUT, Program
from netlathe.reference.streams import Window

Item = TypeVar("Item")
Lanes = Mapping[str, Sequence[int]]


def _pick(items: Sequence[Item], lanes: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[lane] for lane in lanes)


def _joined(op: ops.Operation, lanes: Lanes) -> list[tuple[int, int]]:
    """The place among the sources, and the lane, of everything in the sources laid end to end."""
    return [(place, lane) for place, source in enumerate(op.sources) for lane in lanes[source]]


def _kept_lanes(program: Program, keep_inputs: bool) -> dict[str, list[int]]:
    every = {name: range(len(spans)) for name, spans in program.spans.items()}
    kept: defaultdict[str, set[int]] = defaultdict(set, {program.result: set(every[program.result])})
    kept[INPUT] |= set(every[INPUT] if keep_inputs else ())
    # Lane-wise operations keep just the lanes that their source keeps, which other readers may add to.
    while True:
        before = sum(map(len, kept.values()))
        for op in reversed(program.operations):
            if not (lanes := kept[op.name]):
                continue
            if isinstance(op, ops.Requantise | ops.Table):
                kept[op.name] = kept[op.sources[0]] = lanes | kept[op.sources[0]]
            elif isinstance(op, ops.Affine) and not op.loadable:
                columns = zip(*_pick(op.weights, list(lanes)), strict=True)
                kept[op.sources[0]] |= {lane for lane, column in enumerate(columns) if any(column)} or {0}
            elif isinstance(op, Window):
                channels = kept[op.sources[0]] = kept[op.sources[0]] | {lane // op.taps for lane in lanes}
                kept[op.name] = {channel * op.taps + tap for channel in channels for tap in range(op.taps)}
            elif isinstance(op, ops.Reduce):
                kept[op.sources[0]] |= {lane for group in _pick(op.groups, list(lanes)) for lane in group}
            elif isinstance(op, ops.Gather):
                for place, lane in _pick(_joined(op, every), _pick(op.lanes, list(lanes))):
                    kept[op.sources[place]].add(lane)
            else:
                for name in (op.name, *op.sources):
                    kept[name] |= set(every[name])
        if sum(map(len, kept.values())) == before:
            return {name: sorted(kept[name]) for name in every}


def _narrowed(op: Any, kept: Lanes, every: Lanes) -> Any:
    lanes = kept[op.name]
    if isinstance(op, ops.Requantise):
        return replace(op, shifts=_pick(op.shifts, lanes), limits=_pick(op.limits, lanes))
    if isinstance(op, ops.Table):
        used = sorted(set(_pick(op.which, lanes)))
        return replace(
            op, curves=_pick(op.curves, used), which=tuple(map(used.index, _pick(op.which, lanes)))
        )
    if isinstance(op, ops.Affine):
        weights, inputs = _pick(op.weights, lanes), kept[op.sources[0]]
        if len(inputs) < len(weights[0]):
            weights = tuple(_pick(row, inputs) for row in weights)
        return replace(op, weights=weights, bias=_pick(op.bias, lanes))
    if isinstance(op, Window):
        return replace(op, fill=op.fill and _pick(op.fill, kept[op.sources[0]]))
    if isinstance(op, ops.Reduce):
        places = {lane: index for index, lane in enumerate(kept[op.sources[0]])}
        return replace(op, groups=tuple(tuple(places[n] for n in group) for group in _pick(op.groups, lanes)))
    if isinstance(op, ops.Gather):
        position = {lane: index for index, lane in enumerate(_joined(op, kept))}
        wanted = _pick(_joined(op, every), _pick(op.lanes, lanes))
        sources = tuple(source for source in op.sources if kept[source])
        return replace(op, sources=sources, lanes=tuple(position[lane] for lane in wanted))
    return op


def without_unused_lanes(program: Program, keep_inputs: bool) -> Program:
    every = {name: range(len(spans)) for name, spans in program.spans.items()}
    kept = _kept_lanes(program, keep_inputs)
    operations = tuple(_narrowed(op, kept, every) for op in program.operations if kept[op.name])
    return Program(
        Port.of(_pick(program.input.fields, kept[INPUT])), operations, program.result, program.output
    )
