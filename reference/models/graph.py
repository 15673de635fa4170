"""The float graph: every network that is made of layers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, TypeGuard

import numpy as np
from msgspec import Struct, structs

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.checks import require
from netlathe.reference.models.activations import TIE_DIGITS, Activation
from netlathe.reference.models.base import Model
from netlathe.reference.models.evaluation import Step, evaluate, runs
from netlathe.reference.models.int8 import Lookup, Rescale, RescaledProduct, RescaledSum
from netlathe.reference.models.namespace import NUMPY, Namespace
from netlathe.reference.models.nodes import (
    INPUT,
    Apply,
    Gather,
    Interval,
    Join,
    Linear,
    Node,
    Normalise,
    Quantiser,
    Reduce,
    Scale,
    Shape,
    Softmax,
    Threshold,
    applying,
)
from netlathe.reference.models.stream_nodes import Feedback, Repeat, Reshape, State, Stream, Unpack, Window
from netlathe.reference.threads import in_threads

AnyNode = (
    Linear | Scale | Apply | Quantiser | Threshold | Join | Gather | Reduce | Normalise | Softmax
    | Rescale | RescaledSum | RescaledProduct | Lookup
    | Window | Reshape | Repeat | Unpack | State | Feedback
)  # fmt: skip
Tail = Literal["none", "softmax", "log_softmax"]
MAX_VALUES = 1 << 23  # that one sample gives in all the nodes together, windows included
_VALUES_A_CHUNK, _FEWEST_DENSE_ROWS = 1 << 21, 256


class Dense(Struct, frozen=True, eq=False):
    """A linear map and its activation: one link of a graph that is a plain chain."""

    name: str
    weights: np.ndarray  # [input, output]
    bias: np.ndarray
    activation: Activation = Activation()

    def sums(self, x: Floats) -> Floats:
        return np.asarray(x @ self.weights + self.bias)


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, numbered if `taken` has it in any letter case. It is added to `taken`."""
    found, number = name, 1
    while found.casefold() in taken:
        found = f"{name}_{(number := number + 1)}"
    taken.add(found.casefold())
    return found


def ancestry(nodes: Sequence[AnyNode], wanted: Iterable[str]) -> list[AnyNode]:
    """The nodes that the wanted values depend on, in their order."""
    needed = set(wanted)
    for _ in range(1 + sum(isinstance(node, State) for node in nodes)):
        for node in reversed(nodes):
            if node.name in needed or (isinstance(node, Feedback) and node.sources[1] in needed):
                needed.update((node.name, *node.sources))
    return [node for node in nodes if node.name in needed]


def chain_nodes(layers: Iterable[Dense], tail: Tail) -> tuple[AnyNode, ...]:
    nodes: list[AnyNode] = []
    taken = {INPUT}
    for layer in layers:
        name, source = unused_name(layer.name, taken), nodes[-1].name if nodes else INPUT
        nodes.append(Linear(name=name, sources=(source,), weights=layer.weights, bias=layer.bias))
        if layer.activation.kind != "linear":
            nodes.append(
                applying(layer.activation, unused_name(f"{name} {layer.activation.kind}", taken), name)
            )
    if tail != "none":
        name = unused_name(tail, taken)
        nodes.append(Softmax(name=name, sources=(nodes[-1].name,), logarithm=tail == "log_softmax"))
    return tuple(nodes)


class Graph(Model, frozen=True, kw_only=True, eq=False):
    """Nodes, each after those that it reads. The value "input" has a lane for each feature.

    A classifier's logits are the value `decides`, taken before any softmax, sigmoid or tanh at its end, since these
    can only blur the order. One logit picks the second label where it is positive; of several, the greatest wins.
    """

    nodes: tuple[AnyNode, ...]
    result: str  # the value with a lane for each output
    decides: str | None = None  # the value that gives the class, if that is not the result
    # The inverse of the last layer's normal matrix, from which `update` continues without the old rows.
    memory: np.ndarray | None = None
    quantised: bool = False  # trained with quantisers, which the hardware keeps
    int8: bool = False  # runs in integers, and its quantisers at the two ends are the formats of its ports

    # A streamed sample has a column for each of its values, named after its channel; likewise for the outputs.
    input_stream: Stream | None = None
    output_stream: Stream | None = None

    @classmethod
    def of_layers(cls, layers: Iterable[Dense], tail: Tail = "none", **fields: Any) -> Self:
        """A chain of dense layers. The other fields are given by name."""
        nodes = chain_nodes(layers, tail)
        return cls(nodes=nodes, result=nodes[-1].name, **fields)

    def with_layers(self, layers: Iterable[Dense], tail: Tail | None = None) -> Self:
        nodes = chain_nodes(layers, tail or self.tail)
        return structs.replace(self, nodes=nodes, result=nodes[-1].name, decides=None)

    def node(self, name: str) -> AnyNode | None:
        """None for the input."""
        return next((node for node in reversed(self.nodes) if node.name == name), None)

    @property
    def tail(self) -> Tail:
        last = self.node(self.result)
        return ("log_softmax" if last.logarithm else "softmax") if isinstance(last, Softmax) else "none"

    @property
    def ending(self) -> Activation:
        """The activation that gives the result, or that feeds the softmax which does."""
        last = self.node(self.result)
        last = self.node(last.sources[0]) if isinstance(last, Softmax) else last
        return last.activation if isinstance(last, Apply) else Activation()

    @property
    def is_chain(self) -> bool:
        names = [INPUT, *(node.name for node in self.nodes)]
        body = self.nodes[: len(self.nodes) - (self.tail != "none")]
        in_line = all(node.sources == (name,) for node, name in zip(self.nodes, names, strict=False))
        dense = bool(body) and all(isinstance(node, Linear | Scale | Apply) for node in body)
        return (
            in_line and dense and self.result == names[-1] and self.decides is None and not self.input_stream
        )

    @property
    def layers(self) -> tuple[Dense, ...]:
        """A graph that `is_chain`, as the dense layers before its `tail`."""
        require(self.is_chain, "the network is not a chain of dense layers")
        layers: list[Dense] = []
        for node in self.nodes:
            if isinstance(node, Linear):
                layers.append(Dense(node.name, node.weights, node.bias))
            elif isinstance(node, Scale):
                layers.append(Dense(node.name, np.diag(node.gain), node.offset))
            elif isinstance(node, Apply):
                if not layers or layers[-1].activation.kind != "linear":
                    lanes = len(layers[-1].bias if layers else self.layout)
                    layers.append(Dense(node.name, np.eye(lanes), np.zeros(lanes)))
                layers[-1] = structs.replace(layers[-1], activation=node.activation)
        return tuple(layers)

    @property
    def dense_weights(self) -> int:
        return sum(int(np.count_nonzero(node.weights)) for node in self.nodes if isinstance(node, Linear))

    @property
    def is_quantised(self) -> bool:
        """Whether there is a trained quantisation to keep."""
        return self.quantised or any(isinstance(node, Quantiser) for node in self.nodes)

    @property
    def is_stateful(self) -> bool:
        """Whether it keeps a state from one row to the next."""
        shapes = self.shapes() if any(isinstance(node, State) for node in self.nodes) else {}
        return any(isinstance(node, State) and len(shapes[node.name]) == 1 for node in self.nodes)

    @property
    def run_length(self) -> int | None:
        """The rows after which such a state starts again. Only a graph that is being judged has this."""
        return None

    def shapes(self) -> dict[str, Shape]:
        stream = self.input_stream
        found = {INPUT: (*stream.positions, stream.channels) if stream else (self.feature_count,)}
        for part in runs(self.nodes):
            for node in part:
                require(node.name not in found, f'two values are named "{node.name}"')
                found[node.name] = node.shape(*(found[source] for source in node.sources))
                node.require(found[node.name][:-1] == found[part[0].name][:-1])
        return found

    @property
    def size(self) -> int:
        """How many values one sample gives in all the nodes."""
        return sum(map(math.prod, self.shapes().values()))

    def chunks(self, rows: int) -> list[slice]:
        """Runs of rows that are few enough to be evaluated together."""
        if self.is_stateful and not self.run_length:
            return [slice(0, rows)]
        # A recurrence takes one step at a time, so it needs more rows to keep NumPy busy.
        recurs = any(isinstance(node, State) for node in self.nodes)
        each = max(_VALUES_A_CHUNK * (4 if recurs else 1) // self.size, 1)
        if not (recurs or self.is_stateful or self.input_stream or self.output_stream):
            each = max(each // 8, _FEWEST_DENSE_ROWS)  # few enough to stay in the cache
        each += -each % (self.run_length or 1)
        return [slice(start, min(start + each, rows)) for start in range(0, max(rows, 1), each)]

    def values(
        self, features: Any, xp: Namespace = NUMPY, wanted: Iterable[str] = (), step: Step | None = None
    ) -> dict[str, Any]:
        """The wanted values, or all. `step(node, *sources)` may stand in for each node's forward function."""
        names = set(wanted) or {INPUT, *(node.name for node in self.nodes)}
        first = self.input_stream.from_rows(features, xp) if self.input_stream else features
        step = step or (lambda node, *sources: node.forward(xp, *sources))
        return evaluate(ancestry(self.nodes, names), {INPUT: first}, step, xp, names, self.run_length)

    def intervals(self, features: Interval) -> dict[str, Interval]:
        first = Interval(*map(self.input_stream.from_rows, features)) if self.input_stream else features
        names = {INPUT, *(node.name for node in self.nodes)}
        return evaluate(
            self.nodes, {INPUT: first}, lambda node, *sources: node.interval(*sources), NUMPY, names
        )

    def value(self, name: str, features: Floats) -> Floats:
        parts = in_threads(
            lambda rows: self.values(features[rows], wanted=[name])[name], self.chunks(len(features))
        )
        return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))

    @property
    def logits_name(self) -> str:
        name = self.decides or self.result
        if isinstance(node := self.node(name), Softmax):
            node = self.node(name := node.sources[0])
        return node.sources[0] if isinstance(node, Apply) and node.activation.keeps_order else name

    def logits(self, features: Floats) -> Floats:
        """Where a threshold gives the class, the logit is the distance above it."""
        node: Node | None = self.node(self.logits_name)
        if isinstance(node, Threshold):
            excess = self.value(node.sources[0], features) - node.levels
            return np.asarray(np.nextafter(excess, np.inf) if node.inclusive else excess)
        return self.value(self.logits_name, features)

    def feature_scores(self, features: Floats) -> Floats:
        scores = self.value(self.result, features)
        return np.asarray(self.output_stream.to_rows(scores)) if self.output_stream else scores

    def feature_classes(self, features: Floats) -> Codes:
        logits = self.value(self.logits_name, features)
        logits = np.round(logits, TIE_DIGITS) if self.quantised else logits
        return np.asarray(
            logits.argmax(axis=1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(np.intp)
        )


def streams_of(model: Model) -> tuple[Stream | None, Stream | None]:
    """Of a model of any family: its input's and its output's."""
    return (model.input_stream, model.output_stream) if isinstance(model, Graph) else (None, None)


def is_stateful(model: Model) -> TypeGuard[Graph]:
    """Whether an answer may depend on all the rows before it."""
    return isinstance(model, Graph) and model.is_stateful


def is_streamed(model: Model) -> bool:
    """Whether its core needs the streamed schedule."""
    return (
        isinstance(model, Graph) and any(isinstance(node, State | Unpack | Repeat) for node in model.nodes)
    ) or any(streams_of(model))
