"""The float graph as the calibration rows see it: every value, and how much an error in it matters.

Arrays are [site, lane]. A site is a row, or one position of a row in a stream, of which a random share is kept.
"""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from netlathe.gen.families.graph.blocks import Block
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.judge.tensors import by_step, some_of
from netlathe.gen.quantise.activations import Neurons
from netlathe.gen.quantise.importance import decision_gradients, for_rare_classes, with_margins
from netlathe.gen.quantise.rescaling import moments
from netlathe.gen.quantise.rounding import Goal
from netlathe.gen.quantise.spreads import Spreads, lane_blocks
from netlathe.reference.arrays import Codes, Floats, rms_by_column
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import INPUT, Apply, Linear, Node, Threshold
from netlathe.reference.models.stream_nodes import Feedback
from netlathe.reference.threads import in_threads

_PROBES = 8  # with more outputs than this, random signs estimate the importance (Hutchinson's estimator)
_STREAMED_PROBES = 2  # each position is one more trial, so a stream needs fewer
_MOST_SITES = 16_384
# A row in which a neuron is off, or far from any decision, may not stay so once the errors are in.
_FLOOR = 0.01
_WHILE_OFF = 1e-4  # a neuron that is off in every row would otherwise be free to take any weights
_LEAST = 1e-100
_EXPLOSIVE = ("exp", "log", "rsqrt", "reciprocal")
_TRACING = Lock()  # autograd counts its traces in one global, though any thread may pull one back
_Seed = Callable[[slice], Floats]  # the gradient at an output, in some rows


def _score_gradients(graph: Graph, rows: int, ranges: Floats) -> Iterator[_Seed]:
    outputs, stream = len(ranges), graph.output_stream
    # Where a state links the rows, the gradients of different rows meet, and only random signs keep them apart.
    probes: Iterable[Codes]
    if outputs <= _PROBES and not graph.is_stateful:
        size = 1 / np.sqrt(outputs)
        probes = np.broadcast_to(np.eye(outputs)[:, None, :], (outputs, rows, outputs))
    else:
        count = _STREAMED_PROBES if stream or graph.is_stateful else _PROBES
        generator, size = np.random.default_rng(0), 1 / np.sqrt(count * outputs)
        probes = (
            2 * generator.integers(2, size=(rows, outputs), dtype=np.int32).astype(np.int8) - 1
            for _ in range(count)
        )
    sizes, shape = size / ranges / np.sqrt(rows), graph.shapes()[graph.result]

    def seed(probe: Codes, some: slice) -> Floats:
        gradient: Floats = probe[some] * sizes
        return stream.from_rows(gradient).reshape(-1, *shape) if stream else gradient

    return (partial(seed, probe) for probe in probes)


def _tamed(activation: Activation, results: Floats) -> Activation:
    """A function that explodes just outside the rows' range is held near it, or no table could hold its words."""
    if activation.kind not in _EXPLOSIVE:
        return activation
    low, high = float(results.min()), float(results.max())
    return replace(activation, low=low - (high - low), high=high + (high - low))


def _as_a_proof_sees(graph: Graph, squares: dict[str, Floats], looseness: float) -> dict[str, Floats]:
    """Over a large box, any neuron may be on. So every row counts alike, and each activation on the way amplifies."""
    depths = dict.fromkeys(squares, 0)
    for node in reversed(graph.nodes):
        for source in node.sources:
            depths[source] = max(depths[source], depths[node.name] + isinstance(node, Apply))
    return {
        name: np.broadcast_to(rms_by_column(each) * looseness ** (2 * depths[name]), each.shape)
        for name, each in squares.items()
    }


def _floor(squares: Floats) -> Floats:
    return np.asarray(_FLOOR * squares.mean(axis=0) + _LEAST)


def _floored(squares: Floats, weights: Floats) -> Floats:
    floored = squares + _floor(squares)
    floored *= weights
    return floored


class _Gradients(NamedTuple):
    squares: dict[str, Floats]
    at_inputs: Floats  # the squares at every step of every row
    at_peaks: dict[str, Floats]


class Study:
    """Nothing here depends on the widths, so one study serves every trial. Each part is worked out when first used."""

    def __init__(
        self, graph: Graph, rows: Calibration, ranges: Floats | None, looseness: float = 1.0
    ) -> None:
        """`ranges` are those of the numeric outputs, if any are built. `looseness` is that of `Options`."""
        self.looseness = looseness
        self.graph, self.rows, self.ranges, self.shapes = graph, rows, ranges, graph.shapes()
        self.steps = {name: math.prod(shape[:-1]) for name, shape in self.shapes.items()}
        count = len(rows.fit)
        self._sites = {n: some_of(count * n, max(_MOST_SITES, count)) for n in set(self.steps.values())}
        self._neurons: dict[tuple[str, str], Neurons] = {}
        self._variances: dict[str, Floats] = {}
        self._sensitivities: dict[str, Floats] = {}
        self._wholes: dict[str, Floats] = {}
        # Where far values harm a number and the sites may miss them: the positions [row, end, lane] of each
        # row's least and greatest, and the values there.
        sampled = [name for name, n in self.steps.items() if len(self._sites[n]) < count * n]
        sizes = {name: (count, 2, self.shapes[name][-1]) for name in sampled if ranges is not None}
        self._peak_places = {name: np.zeros(size, np.intp) for name, size in sizes.items()}
        self._peaks = {name: np.zeros(size) for name, size in sizes.items()}

    def _at_sites(self, name: str, rows: slice, values: Floats) -> tuple[slice, Floats]:
        """Which of a value's sites lie in these rows, and the rows' values there."""
        steps, flat = self.steps[name], values.reshape(-1, values.shape[-1])
        sites: Codes = self._sites[steps]
        first, last = np.searchsorted(sites, [rows.start * steps, rows.stop * steps])
        return slice(first, last), flat if last - first == len(flat) else flat[
            sites[first:last] - rows.start * steps
        ]

    def _at_peaks(self, name: str, rows: slice, values: Floats) -> Floats:
        maps = values.reshape(-1, self.steps[name], values.shape[-1])
        return np.take_along_axis(maps, self._peak_places[name][rows], axis=1)

    def _zeros(self) -> dict[str, Floats]:
        return {
            name: np.zeros((len(self._sites[self.steps[name]]), shape[-1]))
            for name, shape in self.shapes.items()
        }

    @cached_property
    def values(self) -> dict[str, Floats]:
        def fill(rows: slice) -> None:
            for name, values in self.graph.values(self.rows.fit[rows]).items():
                if found[name] is not self.rows.fit:
                    sites, kept = self._at_sites(name, rows, values)
                    found[name][sites] = kept
                if name in self._peaks:
                    maps = values.reshape(-1, self.steps[name], values.shape[-1])
                    self._peak_places[name][rows] = np.stack([maps.argmin(axis=1), maps.argmax(axis=1)], 1)
                    self._peaks[name][rows] = self._at_peaks(name, rows, values)

        found = self._zeros() | ({} if self.graph.input_stream else {INPUT: self.rows.fit})
        in_threads(fill, self.graph.chunks(len(self.rows.fit)))
        return found

    def at_every_step(self, name: str) -> Floats:
        if name not in self._wholes:
            self._wholes[name] = self.graph.value(name, self.rows.fit).reshape(-1, self.shapes[name][-1])
        return self._wholes[name]

    def weights(self, name: str) -> Floats:
        """[site, 1]: how much each counts, which includes the sites that it stands in for."""
        steps, weights = self.steps[name], self.rows.weights
        sites = self._sites[steps]
        return np.asarray(weights[sites // steps, None] * (len(weights) * steps / len(sites)))

    def _seeds(self) -> Iterator[tuple[str, _Seed]]:
        """Gradients at the outputs, whose squared products with the errors add up to the distortion."""
        graph, rows = self.graph, len(self.rows.fit)
        if self.ranges is not None:
            yield from ((graph.result, seed) for seed in _score_gradients(graph, rows, self.ranges))
        if graph.labels:
            name, node = graph.logits_name, graph.node(graph.logits_name)
            name, zero = (node.sources[0], node.levels) if isinstance(node, Threshold) else (name, 0.0)
            counts = self.rows.class_shares[:-1] * self.rows.domain.rows
            decisive = with_margins(decision_gradients(self.values[name] - zero), counts)
            if graph.is_stateful:
                decisive *= np.random.default_rng(0).choice([-1.0, 1.0], (rows, 1))
            yield name, decisive.__getitem__
            yield name, for_rare_classes(decisive).__getitem__

    def _backward(self, rows: slice, seeds: list[tuple[str, _Seed]]) -> Iterator[dict[str, Floats]]:
        """For each seed, the gradients at the values of these rows."""
        from autograd import make_vjp  # slow to import, and exact networks do without it
        from autograd.builtins import dict as traced_dict

        from netlathe.gen.gradients import TRACED, observed

        calls: Counter[str] = Counter()  # within a loop, one for each step
        seen: defaultdict[str, dict[int, Floats]] = defaultdict(dict)

        def watched(name: str, value: Any) -> Any:
            calls[name] += 1
            return observed(value, partial(seen[name].__setitem__, calls[name] - 1))

        def step(node: Node, *sources: Any) -> Any:
            return watched(node.name, node.forward(TRACED, *sources))

        def outputs(features: Any) -> Any:
            values = self.graph.values(features, TRACED, dict(seeds), step)
            return traced_dict({name: values[name] for name, _ in seeds})

        def joined(name: str, steps: dict[int, Floats]) -> Floats:
            some = next(iter(steps.values()))
            if calls[name] == 1:
                return some
            return np.stack([steps.get(time, 0 * some) for time in range(calls[name])], axis=1)

        with _TRACING:
            pull_back, ends = make_vjp(outputs)(np.asarray(self.rows.fit[rows], np.float64))
        states = {node.sources[1]: node.name for node in self.graph.nodes if isinstance(node, Feedback)}
        for end, seed in seeds:
            for steps in seen.values():
                steps.clear()
            at_inputs = pull_back(
                {name: seed(rows) if name == end else np.zeros_like(value) for name, value in ends.items()}
            )
            found = {
                name: joined(name, steps) for name, steps in seen.items() if steps and name not in states
            }
            found |= {state: found[fed] for state, fed in states.items() if fed in found}
            yield found | {INPUT: by_step(self.graph, at_inputs)}

    @cached_property
    def _gradients(self) -> _Gradients:
        squares, seeds = self._zeros(), list(self._seeds())
        at_peaks = {name: np.zeros(self._peaks[name].shape) for name in self.values if name in self._peaks}
        at_inputs, steps = squares[INPUT], self.steps[INPUT]
        if sampled := len(at_inputs) < len(self.rows.fit) * steps:
            at_inputs = np.zeros((len(self.rows.fit) * steps, at_inputs.shape[1]))

        def fill(rows: slice) -> None:
            for gradients in self._backward(rows, seeds):
                if sampled:
                    at_inputs[rows.start * steps : rows.stop * steps] += gradients[INPUT] ** 2
                for name, gradient in gradients.items():
                    sites, kept = self._at_sites(name, rows, gradient)
                    squares[name][sites] += kept**2
                    if name in at_peaks:
                        at_peaks[name][rows] += self._at_peaks(name, rows, gradient) ** 2

        in_threads(fill, self.graph.chunks(len(self.rows.fit)))
        if self.looseness > 1:
            squares = _as_a_proof_sees(self.graph, squares, self.looseness)
            at_inputs = squares[INPUT]
        return _Gradients(squares, at_inputs, at_peaks)

    def importance(self, name: str) -> Floats:
        return _floored(self._gradients.squares[name], self.weights(name))

    def sensitivity(self, name: str) -> Floats:
        """The distortion from an error of unit variance in each lane."""
        if name not in self._sensitivities:
            squares, weights = self._gradients.squares[name], self.weights(name)[:, 0]
            self._sensitivities[name] = weights @ squares + _floor(squares) * weights.sum()
        return self._sensitivities[name]

    def variance(self, name: str) -> Floats:
        if name not in self._variances:
            self._variances[name] = moments(self.values[name], self.weights(name))[1]
        return self._variances[name]

    @cached_property
    def input_spreads(self) -> Spreads:
        weights = self.rows.weights.repeat(self.steps[INPUT])[:, None]
        values, squares = by_step(self.graph, self.rows.fit), self._gradients.at_inputs

        def spreads(lanes: slice) -> Spreads:
            return Spreads.of(values[:, lanes], _floored(squares[:, lanes], weights))

        found = Spreads.stacked(in_threads(spreads, lane_blocks(values)))
        if all(isinstance(node, Linear) for node in self.graph.nodes if INPUT in node.sources):
            # Nothing else asks for these, and a wide table's are as large as all its rows.
            del self._gradients.squares[INPUT]
            self._gradients = self._gradients._replace(at_inputs=np.empty(0))
        return found

    def _neurons_of(
        self, block: Block, values: Mapping[str, Floats], squares: Mapping[str, Floats], weights: Floats
    ) -> Neurons:
        names = block.sums_name, block.activated_name
        sums, results, before, after = (
            each[name].reshape(len(weights), -1) for each in (values, squares) for name in names
        )
        goal = Goal(block.weights, sums, _floored(before + _WHILE_OFF * after, weights))
        return Neurons(block.name, goal, _tamed(block.activation, results), _floored(after, weights))

    def neurons(self, block: Block) -> Neurons:
        """A block's sums, and its first activation."""
        if (key := (block.sums_name, block.activated_name)) not in self._neurons:
            found = self._neurons_of(block, self.values, self._gradients.squares, self.weights(key[0]))
            if key[0] in self._peaks:
                weights = self.rows.weights.repeat(2)[:, None]
                peaks = self._neurons_of(block, self._peaks, self._gradients.at_peaks, weights)
                found = dataclasses.replace(found, peaks=peaks)
            self._neurons[key] = found
        return self._neurons[key]
