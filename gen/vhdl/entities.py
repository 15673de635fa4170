"""A pipeline divided among entities, so that each holds the arithmetic of one layer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from netlathe.gen.netlist import nodes
from netlathe.gen.netlist.nodes import Node
from netlathe.gen.netlist.pipeline import Layer, Stage


@dataclass(frozen=True)
class Entity:
    name: str
    inputs: Sequence[Node]
    stages: Sequence[Stage]
    # By stage, the registers that take the reset.
    cleared: dict[int, list[Node]] = field(default_factory=dict)
    start: int = 0  # the stages of the pipeline before its own
    # Whether its last stage has no registers, because the next layer goes on in the same clock.
    open_ended: bool = False

    @classmethod
    def of(cls, layer: Layer, cleared: Iterable[int]) -> "Entity":
        return cls(layer.name, layer.inputs, layer.stages, {n: layer.stages[n].clearable for n in cleared})

    @property
    def outputs(self) -> Sequence[Node]:
        return self.stages[-1].registered

    @property
    def clocks(self) -> int:
        return len(self.stages) - self.open_ended

    @property
    def has_state(self) -> bool:
        return any(isinstance(node, nodes.Previous) for stage in self.stages for node in stage.nodes)


class _Share(NamedTuple):
    """One layer's cells in one stage."""

    layer: str
    number: int
    inputs: Sequence[Node]
    stage: Stage
    cleared: list[Node]
    last: bool


def _shares(layer: str, number: int, inputs: Sequence[Node], stage: Stage, cleared: bool) -> list[_Share]:
    runs = [(name, tuple(run)) for name, run in groupby(stage.nodes, key=lambda node: node.layer)]
    shares, handed = list[_Share](), stage.registered
    for name, run in reversed(runs or [(layer, ())]):
        read = {*handed, *(wire.node for node in run for wire in node.operands)} - set(run)
        needed = sorted(
            (node for node in read if not isinstance(node, nodes.Constant)), key=lambda n: n.serial
        )
        last = not shares
        shares.insert(
            0, _Share(name, number, needed, Stage(run, handed), stage.clearable * (cleared and last), last)
        )
        handed = tuple(needed)
    return [shares[0]._replace(inputs=inputs), *shares[1:]]


def by_layer(layers: Sequence[Layer], cleared: Iterable[Sequence[int]]) -> list[Entity]:
    """The same stages, regrouped. Where layers share a stage, its registers go with the last of them."""
    shares: list[_Share] = []
    for layer, resets in zip(layers, cleared, strict=True):
        for index, stage in enumerate(layer.stages):
            name, number, inputs = layer.name, 0, layer.inputs
            if shares:
                name, number, inputs = shares[-1].layer, shares[-1].number + 1, shares[-1].stage.registered
            shares += _shares(name, number, inputs, stage, index in resets)
    entities = []
    for name, group in groupby(shares, key=lambda share: share.layer):
        own = list(group)
        resetting = {index: share.cleared for index, share in enumerate(own)}
        stages = [share.stage for share in own]
        entities.append(Entity(name, own[0].inputs, stages, resetting, own[0].number, not own[-1].last))
    return entities
