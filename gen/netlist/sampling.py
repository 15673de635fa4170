"""The cost of a pipeline that is too large to map whole, from a sample of each layer's neurons.

It is a ratio estimator: the sample's cost for each bit of its cells or registers, times all such bits.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec.structs import asdict

from netlathe.gen.netlist import nodes
from netlathe.gen.netlist.logic import Bit
from netlathe.gen.netlist.mapping import Mapping, Values
from netlathe.gen.netlist.nodes import Node
from netlathe.gen.netlist.pipeline import Layer, Stage
from netlathe.reference.design import Resources

_MOST_MAPPED_WHOLE = 300_000  # columns, which take over twice the LUTs of any part that is listed
_SAMPLED = 2500  # cells of a layer, beside those that its neurons share


def is_too_large(layers: Sequence[Layer]) -> bool:
    return sum(_columns(node) for stage in _stages(layers) for node in stage.nodes) > _MOST_MAPPED_WHOLE


def _stages(layers: Iterable[Layer]) -> Iterator[Stage]:
    return (stage for layer in layers for stage in layer.stages)


def _columns(node: Node) -> int:
    """What a cell's LUTs are roughly in proportion to."""
    if isinstance(node, nodes.Add):
        return 0 if node.is_wiring else max(node.bits - node.shift, 0)
    return 0 if isinstance(node, nodes.Invert) else node.bits


def _sample(cells: Sequence[Node]) -> tuple[set[Node], set[Node]]:
    """Of one layer's cells: some results, and those with all that they need."""
    read = {wire.node for node in cells for wire in node.operands}
    ends = {*[node for node in cells if node not in read][:: -(-len(cells) // _SAMPLED)]}
    needed = set(ends)
    for node in reversed(cells):
        if node in needed:
            needed.update(wire.node for wire in node.operands)
    return ends, needed.intersection(cells)


def _thinned(stages: Sequence[Stage]) -> tuple[list[Stage], set[Node]]:
    """The stages with only the sample's cells and the registers that those read; and the sample's results."""
    cells: dict[str, list[Node]] = defaultdict(list)
    for node in (node for stage in stages for node in stage.nodes):
        cells[node.layer].append(node)
    ends, kept = (set[Node]().union(*each) for each in zip(*map(_sample, cells.values()), strict=True))
    thinned, read = list[Stage](), set[Node]()
    for stage in reversed(stages):
        own = tuple(filter(kept.__contains__, stage.nodes))
        held = [*filter(read.__contains__, stage.registered), *filter(ends.__contains__, own)]
        thinned.insert(0, Stage(own, tuple(dict.fromkeys(held))))
        read = {*held, *(wire.node for node in own for wire in node.operands)}
    return thinned, ends


def _sizes(stages: Iterable[Stage], name: str) -> tuple[Counter[str], Counter[str]]:
    """By layer, the columns of its cells and the bits of its registers. `name` is the layer before any cell."""
    columns, bits = Counter[str](), Counter[str]()
    for stage in stages:
        for node in stage.nodes:
            columns[name := node.layer] += _columns(node)
        bits[name] += sum(node.bits for node in stage.registered)
    return columns, bits


def sampled_costs(
    mapping: Mapping, values: Values, layers: Sequence[Layer], cleared: Iterable[Container[int]]
) -> dict[str, Resources]:
    """By layer, as `Mapping.costs` would give after the layers' `stages`. `values` are the inputs' registers."""
    whole, first = [Stage((), tuple(values)), *_stages(layers)], mapping.layer
    stages, ends = _thinned(whole)
    resets = [n in own for layer, own in zip(layers, cleared, strict=True) for n in range(len(layer.stages))]
    outputs: list[Bit] = []
    for stage, reset in zip(stages[1:], resets, strict=True):
        values = mapping.stages(Layer("", (), (stage,), 0), values, [0] * reset)
        outputs += [bit for node in values if node in ends for bit in values[node]]
    costs = mapping.costs(outputs)
    (columns, bits), (own_columns, own_bits) = _sizes(whole, first), _sizes(stages, first)
    for name, cost in costs.items():
        logic, registers = columns[name] / (own_columns[name] or 1), bits[name] / (own_bits[name] or 1)
        counts = asdict(cost).items()
        costs[name] = Resources(
            **{k: round(n * (registers if k in ("ff", "paired") else logic)) for k, n in counts}
        )
    return costs
