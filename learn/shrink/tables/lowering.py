"""A table network as an integer program."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from netlathe.gen.quantise import lanes
from netlathe.gen.quantise.draft import Draft, Value, integers
from netlathe.gen.quantise.outputs import class_output, decide
from netlathe.learn.shrink.ports import Windows
from netlathe.learn.shrink.tables.network import Network
from netlathe.reference import operations as ops
from netlathe.reference.program import Program

Place = tuple[Value, int, int]  # a vector, its lane, and a bit of that
# A saturated code's bits follow from comparisons at these quarters of its window: the top bit, the second, any other.
_QUARTERS = (2,), (1, 2, 3), (0, 4)
_SECOND_BIT = 0b1000_0010  # in the second quarter or the fourth
_LOW_BIT = 0b1010_1000  # above the window, or in it with the field's own bit set


class _Table(NamedTuple):
    reads: Sequence[Place]
    table: int


def _look_up(draft: Draft, name: str, tables: Sequence[_Table]) -> list[Place]:
    if not tables:
        return []
    sources = list(dict.fromkeys(value for each in tables for value, _, _ in each.reads)) or [draft.input]
    starts = dict(zip(sources, np.cumsum([0, *map(len, sources)]).tolist(), strict=False))
    taps = integers([[(starts[value] + lane, bit) for value, lane, bit in each.reads] for each in tables])
    result = draft.add(ops.Lookup, name, *sources, taps=taps, tables=tuple(each.table for each in tables))
    return [(result, lane, 0) for lane in range(len(tables))]


def _inputs(network: Network) -> tuple[Draft, dict[int, Place]]:
    """Where each input signal that is read can be found."""
    signals, ports = network.signals, network.signals.ports
    # A network that reads nothing still needs a port.
    read = np.flatnonzero(network.readers[: network.first_node]).tolist() or [1]
    used, lane_of = np.unique(signals.window[read], return_inverse=True)
    feature, low, width, bits = (values[used] for values in signals.windows)
    bit, threshold, free = signals.bit[read], signals.threshold[read], ports.free[feature]
    # A coded field loses the low bits that nothing depends on.
    lowest = np.where(bit >= 0, bit, np.frexp(threshold & -threshold)[1] - 1)
    dropped = np.array([lowest[lane_of == n].min() for n in range(len(used))]) * free
    # Any other is counted from its own zero, so that it needs no adder.
    zero = np.where(free, low, ports.origin[feature] - ports.step[feature] / 2)
    starts = np.rint((low - zero) / width * np.exp2(bits)).astype(int)
    draft, codes = ports.open(Windows(feature, zero, width, bits - dropped), saturate=False)

    # For each signal, the lanes and least codes of its comparisons.
    tests: dict[int, list[tuple[int, int]]] = {}
    for signal, n, b, least in zip(read, lane_of.tolist(), bit.tolist(), threshold.tolist(), strict=True):
        quarter = (1 << bits[n]) / 4
        quarters = () if free[n] else _QUARTERS[min(bits[n] - 1 - b, 2)]
        wanted = [least >> dropped[n]] if b < 0 else [q * quarter for q in quarters]
        tests[signal] = [(n, int(starts[n] + code)) for code in wanted]
    results: dict[tuple[int, int], Place] = {}
    if distinct := list(dict.fromkeys(chain(*tests.values()))):
        compared = draft.gather("compared", codes, lanes=[n for n, _ in distinct])
        reaches = lanes.compare(draft, "reaches", compared, "at_least", [code for _, code in distinct])
        results = {test: (reaches, n, 0) for n, test in enumerate(distinct)}

    places, clamped = {}, {}
    for signal, n, b in zip(read, lane_of.tolist(), bit.tolist(), strict=True):
        found, own = [results[test] for test in tests[signal]], (codes, n, int(b - dropped[n]))
        if len(found) > 1:
            clamped[signal] = _Table([*found, own][:3], _SECOND_BIT if len(found) == 3 else _LOW_BIT)
        else:
            places[signal] = found[0] if found else own
    return draft, places | dict(zip(clamped, _look_up(draft, "clamped", list(clamped.values())), strict=True))


def _node(network: Network, node: int, places: dict[int, Place]) -> _Table:
    """Without the wires that it does not use."""
    wires, table = network.wires[node].tolist(), int(network.tables[node])
    absent = sum(1 << place for place, signal in enumerate(wires) if not signal)
    rows = (row for row in range(64) if not row & absent)
    return _Table([places[s] for s in wires if s], sum((table >> row & 1) << n for n, row in enumerate(rows)))


def lower(network: Network) -> Program:
    shape, ports = network.shape, network.signals.ports
    draft, places = _inputs(network)
    hidden = network.nodes[network.nodes < network.first_voter]
    draft.layer = "tables"
    for level in np.unique(network.levels[hidden]):
        nodes = hidden[network.levels[hidden] == level].tolist()
        made = _look_up(draft, f"level {level}", [_node(network, node, places) for node in nodes])
        places |= dict(zip(nodes, made, strict=True))
    (votes, _, _), *_ = _look_up(draft, "vote", [_node(network, node, places) for node in network.voters])
    draft.layer = "counts"
    groups = np.arange(len(votes)).reshape(-1, shape.votes).tolist()
    counts = lanes.reduce(draft, "count", votes, "add", groups)
    draft.layer = "decision"
    if shape.classes > 2:
        return ports.finish(draft, [decide(draft, counts, ports.model.labels)])
    majority = lanes.compare(draft, "majority", counts, "at_least", [shape.votes // 2 + 1])
    return ports.finish(draft, [class_output(majority, ports.model.labels)])
