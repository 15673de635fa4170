"""What the walker needs to know of a graph's structure, whatever the widths will be."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from netlathe.gen.families.graph.blocks import Block, block_ending_at
from netlathe.gen.options import Options
from netlathe.gen.quantise.grid import find_grid
from netlathe.reference.models.evaluation import runs
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import (
    INPUT,
    Apply,
    Gather,
    Join,
    Linear,
    Node,
    Reduce,
    Scale,
    Softmax,
    Threshold,
)
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Unpack, Window

_Moves = Gather | Window | Reshape | Repeat  # these only move codes about
_COARSE_GRID = 2  # weights up to this many units have one digit each, so rounding them could save nothing


class Plan:
    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.options = graph, options
        self.nodes: dict[str, Node] = {node.name: node for node in graph.nodes}
        self.shapes = graph.shapes()
        self.lanes = {name: shape[-1] for name, shape in self.shapes.items()}
        self.loops = {node.name: loop for loop in runs(graph.nodes) if len(loop) > 1 for node in loop}
        self.logits = graph.logits_name if graph.labels else None
        self.heads = self._heads() if options.builds_scores(graph) else {}
        self.readers = self._readers()
        self.blocks: dict[str, Block] = {}  # by the name of the last node
        self.inner: set[str] = set()  # the other nodes of the blocks
        for node in reversed(graph.nodes):
            if isinstance(node, Linear | Scale | Apply) and node.name not in self.inner:
                block = self.blocks[node.name] = block_ending_at(node, self.lanes[node.name], self.sole)
                self.inner.update(each.name for each in block.nodes[:-1])
        self.on_grid = {node.name for node in graph.nodes if self._keeps_grid(node)}
        self.whole = self._whole()
        self.binary = self._binary()

    def _heads(self) -> dict[str, list[int]]:
        """The values that go to the port, each with the numbers of the outputs that its lanes give."""
        result = self.graph.result
        node, outputs = self.nodes.get(result), list(range(self.lanes[result]))
        if not isinstance(node, Gather) or result == self.logits:
            return {result: outputs}
        widths = [self.lanes[source] for source in node.sources]
        if sorted(node.lanes) != list(range(sum(widths))) or len(set(node.sources)) < len(widths):
            return {result: outputs}
        del self.nodes[result]
        parts = np.split(np.argsort(node.lanes), np.cumsum(widths[:-1]))
        return {source: part.tolist() for source, part in zip(node.sources, parts, strict=True)}

    def _readers(self) -> dict[str, list[Node | None]]:
        """None stands for the output port."""
        readers: defaultdict[str, list[Node | None]] = defaultdict(list)
        for node in self.nodes.values():
            for source in node.sources:
                readers[source].append(node)
        for name in [*self.heads, *filter(None, [self.logits])]:
            readers[name].append(None)
        return readers

    def loop_of(self, node: Node | None) -> Sequence[Node] | None:
        return self.loops.get(node.name) if node else None

    def sole(self, name: str) -> Node | None:
        """The node of this name, if it has just one reader, and both are in the same loop or in none."""
        node, readers = self.nodes.get(name), self.readers[name]
        return node if len(readers) == 1 and self.loop_of(node) is self.loop_of(readers[0]) else None

    def layer_of(self, name: str) -> str:
        """A window belongs to the layer that reads it."""
        reader = self.readers[name][0]
        return self.layer_of(reader.name) if isinstance(reader, Reshape) else reader.name if reader else name

    def pools(self, node: Node) -> bool:
        """Whether it reduces each channel of a window on its own."""
        window = self.nodes.get(node.sources[0])
        return (
            isinstance(node, Reduce)
            and isinstance(window, Window)
            and node.groups == self.lanes[window.sources[0]]
        )

    @property
    def output_names(self) -> list[str]:
        """Those of the numeric fields."""
        return list(dict.fromkeys(self.graph.outputs))

    def _keeps_grid(self, node: Node) -> bool:
        """Whether a linear map is built with its own weights, unrounded."""
        if not isinstance(node, Linear) or (grid := find_grid(node.weights)) is None:
            return False
        if self.graph.is_quantised or not self.options.tolerance:
            return True
        mixes = np.count_nonzero(node.weights, axis=0).max() > 1
        return bool(self.options.counts_digits and mixes and np.abs(grid[0]).max() <= _COARSE_GRID)

    def _is_whole_state(self, node: Node) -> bool:
        """Whether it is a state that holds the codes of the model's own quantisers."""
        if not isinstance(node, State):
            return False
        update = self.nodes.get(self.loops[node.name][-1].sources[0])
        parts = map(self.nodes.get, update.sources) if isinstance(update, Gather) else [update]
        return all(part and part.whole for part in parts) and not (node.initial % 1).any()

    def _whole(self) -> set[str]:
        """The values that the model itself holds on a grid, which are therefore never rounded."""
        whole: set[str] = set()
        for node in self.nodes.values():
            integer = self.graph.int8 and isinstance(node, Linear) and not (node.weights % 1).any()
            inherits = integer or isinstance(node, Scale | Join | Reduce | Feedback | _Moves | Unpack)
            if self._is_whole_state(node) or node.whole or (inherits and whole.issuperset(node.sources)):
                whole.add(node.name)
        return whole

    def _binary(self) -> set[str]:
        """The values whose steps should be powers of two, so that their readers need only shift them."""
        binary = {name for name in [*self.heads, self.logits] if name and self._is_unscaled(name)}
        for node in reversed(self.nodes.values()):
            unscaled = isinstance(node, Scale) and (node.gain == 1).all()
            passes = isinstance(node, Join | _Moves) or self.pools(node) or unscaled
            aligns = isinstance(node, Reduce | Feedback | Unpack) and not passes
            if (
                (node.name in self.on_grid and not self._reads_one_channel(node))
                or aligns
                or (passes and node.name in binary)
            ):
                binary.update(node.sources)
        return binary

    def _reads_one_channel(self, node: Node) -> bool:
        window = self.nodes.get(node.sources[0])
        return isinstance(node, Linear) and isinstance(window, Window) and len(node.weights) == window.taps

    def _is_unscaled(self, name: str) -> bool:
        """Whether an output has no weights of its own, which could bring it to any step for nothing."""
        return not isinstance(self.nodes.get(name), Linear) or name in self.on_grid

    def waits(self, name: str) -> bool:
        """Whether a value is left for its only reader to lower, in the form that suits that reader."""
        node, reader = self.sole(name), next(iter(self.readers[name]), None)
        if name in self.inner or isinstance(node, Linear | Scale):
            return node is not None and not isinstance(reader, Linear)
        at_port = reader is None or (isinstance(reader, Scale) and reader.name in self.heads)
        return isinstance(node, Apply | Softmax) and (at_port or isinstance(reader, Join))

    def stays_wide(self, name: str) -> bool:
        """Whether a sum or a product need not be narrowed: it is exact, or its readers narrow it themselves."""
        narrowing = all(
            reader is None or isinstance(reader, Scale | Apply | Threshold | Feedback)
            for reader in self.readers[name]
        )
        return narrowing or name in self.whole or not self.options.tolerance

    @property
    def input_quantiser(self) -> Block | None:
        """The block that quantises each input, where nothing else reads them."""
        found = [block for block in self.blocks.values() if block.source == INPUT and block.is_stepped]
        return (
            found[0]
            if found and len(self.readers[INPUT]) == 1 and not isinstance(found[0].head, Linear)
            else None
        )
