"""Cutting a netlist into clocked stages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from netlathe.gen.devices import Device
from netlathe.gen.netlist import cells, nodes
from netlathe.gen.netlist.memories import rom_cost
from netlathe.gen.netlist.nodes import Node, Wire, cone

_BALANCING_STEPS = 7
_MOST_JOINED = 5  # layers


@dataclass(frozen=True)
class Stage:
    nodes: tuple[Node, ...]  # worked out in this clock, operands first
    registered: tuple[Node, ...]  # held at its end: results, and values on their way to later stages

    @property
    def clearable(self) -> list[Node]:
        """The registers whose reset is free. A clamp's result uses its own to saturate."""
        clamps = {node for node in self.nodes if isinstance(node, nodes.Clamp)}
        return [node for node in self.registered if node not in clamps]


@dataclass(frozen=True)
class Layer:
    """One VHDL entity. Its last stage's registers are its outputs."""

    name: str
    inputs: tuple[Node, ...]
    stages: tuple[Stage, ...]
    period: float  # of its slowest stage, in nanoseconds

    @property
    def outputs(self) -> tuple[Node, ...]:
        return self.stages[-1].registered

    @property
    def has_state(self) -> bool:
        return any(isinstance(node, nodes.Previous) for stage in self.stages for node in stage.nodes)


class _Delays(NamedTuple):
    before: dict[Node, float]
    after: dict[Node, float]  # of block RAMs, whose own register lies between the two
    tables_in_a_row: int  # or 0 for any number

    @classmethod
    def of(cls, logic: Sequence[Node], device: Device, block_rams: bool) -> "_Delays":
        rams = [
            n for n in logic if block_rams and isinstance(n, nodes.Rom) and rom_cost(n.words, device).bram
        ]
        before = {node: cells.delay(node, device) for node in logic} | dict.fromkeys(rams, device.delays.lut)
        return cls(before, dict.fromkeys(rams, device.delays.block_ram), device.tables_in_a_row * block_rams)


class _Paths:
    """The layers' cells by number, since their stages are worked out for many groups and budgets."""

    def __init__(self, layers: Sequence[Sequence[Node]], delays: _Delays) -> None:
        self.tables_in_a_row = delays.tables_in_a_row
        numbers = {node: n for n, node in enumerate(chain(*layers))}
        self.layers = [
            [
                (
                    [numbers[wire.node] for wire in node.operands if wire.node in numbers],
                    delays.before[node],
                    delays.after.get(node),
                    type(node),
                )
                for node in members
            ]
            for members in layers
        ]

    def earliest(self, group: slice, budget: float) -> tuple[list[int], float]:
        """For layers with no register forced between them: each node's stage, and the longest path through any stage.

        A layer starts in the last stage of the one before.
        """
        start, first = (0, 0.0), sum(map(len, self.layers[: group.start]))
        ready = [start] * first
        # A node's stage, and the most truth tables on a path to it there.
        tables: dict[int, tuple[int, int]] = {}
        for members in self.layers[group]:
            for operands, delay, after, kind in members:
                latest = start
                for operand in operands:
                    if ready[operand] > latest:
                        latest = ready[operand]
                stage, time = latest
                if kind is nodes.Previous:
                    time = 0.0
                own, row = kind is nodes.Lut, 0
                if tables:
                    _, row = max([(stage, 0), *(tables.get(operand, (0, 0)) for operand in operands)])
                late = (time and delay and time + delay > budget) or row + own > self.tables_in_a_row > 0
                if late:
                    stage, time = stage + 1, 0.0
                if own or (row and not late):
                    tables[len(ready)] = stage, own + row * (not late)
                ready.append((stage, time + delay) if after is None else (stage + 1, after))
            start = max(ready[-len(members) :])[0], 0.0
        del ready[:first]
        return list(map(itemgetter(0), ready)), max(map(itemgetter(1), ready))


def _balanced_stages(paths: _Paths, group: slice, budget: float) -> tuple[list[int], float]:
    """The fewest stages within the budget, evened out so that none is slower than it must be."""
    stages, longest = paths.earliest(group, budget)
    count, too_short = max(stages), 0.0
    for _ in range(_BALANCING_STEPS if count else 0):
        budget = (too_short + longest) / 2
        tighter, path = paths.earliest(group, budget)
        if max(tighter) > count or path >= longest:
            too_short = budget
        else:
            stages, longest = tighter, path
    return stages, longest


def _groups(paths: _Paths, budget: float) -> Iterator[slice]:
    """Layers share a stage only where that saves a clock."""

    @cache
    def clocks(start: int, end: int) -> int:
        return 1 + max(paths.earliest(slice(start, end), budget)[0]) if start < end else 0

    start = 0
    while start < len(paths.layers):
        far = min(start + _MOST_JOINED, len(paths.layers))
        end = next(
            n for n in range(start + 1, far + 1) if clocks(start, n) + clocks(n, far) <= clocks(start, far)
        )
        yield slice(start, end)
        start = end


def pipeline(outputs: Sequence[Wire], device: Device, mhz: float, whole: bool = False) -> list[Layer]:
    """The layers that take the netlist's sources, which are registers, to registers that hold the outputs.

    In a `whole` core, a layer's first cells may go in the last stage of the one before, and so in its entity,
    and block RAM is given its time here.
    """
    everything = cone(outputs)
    logic = [node for node in everything if not isinstance(node, nodes.Source)]
    delays = _Delays.of(logic, device, whole)
    budget = 1000 / mhz - device.delays.register
    layers = [list(members) for _, members in groupby(logic, key=lambda node: node.layer)]
    stage_of = dict.fromkeys(everything, -1)
    extents: list[tuple[str, range, float]] = []
    total, paths = 0, _Paths(layers, delays)
    for group in _groups(paths, budget) if whole else (slice(n, n + 1) for n in range(len(layers))):
        stages, longest = _balanced_stages(paths, group, budget)
        stage_of |= {node: total + stage for node, stage in zip(chain(*layers[group]), stages, strict=True)}
        for members in layers[group]:
            if span := range(total, total := max(stage_of[node] for node in members) + 1):
                extents.append((members[0].layer, span, longest + device.delays.register))
    stage_of |= {node: stage_of[node] - 1 for node in delays.after}

    last_read = dict.fromkeys(everything, 0)
    computed: list[list[Node]] = [[] for _ in range(total)]
    for node in logic:
        computed[stage_of[node]].append(node)
        for wire in node.operands:
            last_read[wire.node] = max(last_read.get(wire.node, 0), stage_of[node])
    last_read |= {wire.node: total for wire in outputs}
    held: dict[int, list[Node]] = {stage: [] for stage in range(-1, total)}
    for node in everything:
        for stage in range(stage_of[node], last_read[node]):
            held[stage].append(node)
    return [
        Layer(
            name,
            tuple(held[span[0] - 1]),
            tuple(Stage(tuple(computed[s]), tuple(held[s])) for s in span),
            period,
        )
        for name, span, period in extents
    ]
