"""Finding the channels of a float graph that matter least, and training what is left of it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from autograd import make_vjp
from msgspec.structs import replace

from netlathe.gen.gradients import TRACED
from netlathe.learn.adam import adam, falling_rates
from netlathe.learn.shrink.convolutional.examples import SOFTENING, Examples
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.narrowed.channels import FIXED, channels_of, mixing, products, without
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.evaluation import runs
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Linear, Node

_BATCH, _RATE = 64, 0.04
_ROWS_TO_LOOK, _VALUES_TO_LOOK = 512, 2e7
# Work is counted in values computed, and a call of NumPy is worth so many. A round's is about a quarter of a minute.
_WORK_A_CALL, _WORK_A_ROUND = 2500, 1.5e9
_FEWEST_STEPS, _MOST_STEPS = 10, 1000


def _work_a_batch(graph: Graph) -> float:
    shapes = graph.shapes()
    calls = sum(len(part) * shapes[part[0].name][0] ** (len(part) > 1) for part in runs(graph.nodes))
    return float(_WORK_A_CALL * calls + _BATCH * graph.size)


class Trainer:
    def __init__(self, job: Job, effort: float) -> None:
        self.job, self.effort = job, effort
        self.examples = Examples(job, np.random.default_rng(job.options.seed))

    def _some_rows(self, graph: Graph) -> Floats:
        count = min(_ROWS_TO_LOOK, math.ceil(_VALUES_TO_LOOK / graph.size))
        return self.job.features[self.examples.drawn(count)]

    def _pulled_back(
        self, graph: Graph, rows: Floats, at: Floats, step: Callable[[Any], Callable[..., Any]], slope: Any
    ) -> Floats:
        """The gradient at the values `at`, from which `step` makes the nodes' forward function.

        `slope` gives the loss's own, from the results as `Examples` takes them.
        """
        examples, name = self.examples, graph.logits_name if graph.labels else graph.result
        back, results = make_vjp(lambda values: graph.values(rows, TRACED, [name], step(values))[name])(at)
        if graph.labels:
            return np.asarray(back(slope(results.T / SOFTENING).T.astype(np.float64)))
        stream = graph.output_stream
        scaled = ((stream.to_rows(results) if stream else results) - examples.origins) / examples.units
        seed = slope(scaled.T).T / examples.units
        return np.asarray(back((stream.from_rows(seed) if stream else seed).reshape(results.shape)))

    def _saliency(self, graph: Graph, channels: Mapping[str, Codes], count: int, rows: Floats) -> Floats:
        """The rise in the loss if each channel were held at its mean, by the Fisher information of a gate on it."""
        sources = {node.name: node.sources[0] for node in mixing(graph)}
        values = graph.values(rows, wanted=sources.values())
        means = {name: each.reshape(-1, each.shape[-1]).mean(axis=0) for name, each in values.items()}

        def gated(gates: Any) -> Callable[..., Any]:
            own = {name: gates[:, channels[source]] for name, source in sources.items()}

            def step(node: Node, *given: Any) -> Any:
                if node.name not in own:
                    return node.forward(TRACED, *given)
                (x,) = given
                gate = own[node.name].reshape(len(rows), *[1] * (x.ndim - 2), -1)
                return node.forward(TRACED, x + gate * (x - means[node.sources[0]]))

            return step

        slopes = self._pulled_back(graph, rows, np.zeros((len(rows), count)), gated, self.examples.probe)
        return np.asarray((slopes**2).mean(axis=0))

    def narrow(self, graph: Graph, share: float) -> Graph | None:
        """Without the least useful channels that make up this share of the products. None if none can go."""
        channels, rows = channels_of(graph), self._some_rows(graph)
        costs = products(graph, channels)
        worth = self._saliency(graph, channels, len(costs), rows) / np.maximum(costs, 1)
        removed: list[int] = []
        for channel in np.argsort(worth, kind="stable").tolist():
            if costs[removed].sum() >= share * costs[FIXED + 1 :].sum():
                break
            if channel != FIXED and not any(
                np.isin(each, [*removed, channel]).all() for each in channels.values()
            ):
                removed.append(channel)
        return without(graph, channels, np.array(removed), rows) if removed else None

    def train(self, graph: Graph) -> Graph:
        """For one round, at a rate that falls to nothing."""
        layers = [node for node in graph.nodes if isinstance(node, Linear)]
        seen = graph.values(self._some_rows(graph), wanted=[n for x in layers for n in (x.name, *x.sources)])
        arrays = [each for layer in layers for each in (layer.weights, layer.bias)]
        ends = np.cumsum([each.size for each in arrays]).tolist()

        def layers_at(values: Any) -> dict[str, Linear]:
            parts = (values[end - x.size : end].reshape(x.shape) for x, end in zip(arrays, ends, strict=True))
            return {layer.name: replace(layer, weights=next(parts), bias=next(parts)) for layer in layers}

        def forward(values: Any) -> Callable[..., Any]:
            traced = layers_at(values)
            return lambda node, *given: traced.get(node.name, node).forward(TRACED, *given)

        def gradient(values: Floats) -> Floats:
            samples, targets = self.examples.batch(_BATCH)
            rows = self.examples.as_rows(samples)
            return self._pulled_back(graph, rows, values, forward, lambda x: self.examples.slope(x, targets))

        scales = np.concatenate([_scales(x, seen[x.sources[0]], seen[x.name]) for x in layers])
        steps = int(np.clip(self.effort * _WORK_A_ROUND / _work_a_batch(graph), _FEWEST_STEPS, _MOST_STEPS))
        rates = falling_rates(_RATE, steps)
        trained = layers_at(adam(np.concatenate([each.ravel() for each in arrays]), gradient, rates, scales))
        return replace(graph, nodes=tuple(trained.get(node.name, node) for node in graph.nodes))


def _scales(layer: Linear, inputs: Floats, sums: Floats) -> Floats:
    """Of each weight's and bias's rate, so that a step moves every layer's sums by a like share of their spread."""
    spread, count = sums.reshape(-1, len(layer.bias)).std(axis=0).mean(), len(layer.weights)
    sizes = np.sqrt((inputs**2).reshape(-1, layer.groups, count).mean(axis=(0, 1)))
    # A lane that is nearly always zero would otherwise take any weight.
    sizes = np.append(np.maximum(sizes, 0.1 * np.median(sizes) + 1e-30), 1.0)
    return np.asarray((spread / (count + 1) ** 0.5 / sizes).repeat(len(layer.bias)))
