"""The rounds of pruning, training and rounding that turn a float network into ever smaller integer programs."""

from dataclasses import dataclass

import numpy as np

from netlathe.gen.families.graph import lower_from
from netlathe.gen.quantise.baseline import options_for_changes
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.ports import Ports
from netlathe.learn.shrink.shift_add.batches import Choices, make_batches
from netlathe.learn.shrink.shift_add.curvature import Curvature, curvatures
from netlathe.learn.shrink.shift_add.descent import descend
from netlathe.learn.shrink.shift_add.graph import as_graph, in_layers
from netlathe.learn.shrink.shift_add.hardening import align_gains, fix_weights, thawed
from netlathe.learn.shrink.shift_add.imitation import imitate
from netlathe.learn.shrink.shift_add.network import Network, singles
from netlathe.learn.shrink.shift_add.polish import polish
from netlathe.learn.shrink.shift_add.pruning import expected_luts, prune
from netlathe.learn.shrink.shift_add.source import Source
from netlathe.learn.shrink.shift_add.windows import InputGrids
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.graph import Dense
from netlathe.reference.program import Program
from netlathe.reference.refit import Removal

_LABEL_SHARE = 0.5
_RATE = 0.02
_FRESH_EFFORT = 3.0  # rounds of training for a network that does not start from the float model's weights
_HARDENING_RATE = 0.01
_HARDENING_STEPS = 0.15
_SHARES_FIXED = (0.3, 0.3, 0.4, 0.5, 0.6, 1.0, 1.0)
_FIRST_BITS = {True: 6, False: 8}  # for a classifier, and for a regression
_LEAST_PRICE, _PRICE_STEP = 1e-12, 1.08
# A round's steps are this much work over the work of one step, counted in multiplications a row.
_WORK_A_ROUND, _WORK_A_POLISH = 20_000_000, 400_000_000
_WORK_A_STEP, _WORK_A_TAP = 12_000, 60
_ROWS_TO_START = 4096
LARGE_LUTS = 20_000
_MANY_INPUTS, _LEAST_RAISE = 96, 1.3


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network, and the price of a LUT in loss at which it was last pruned."""

    network: Network
    price: float


def _step_work(network: Network) -> int:
    return _WORK_A_STEP + sum(
        len(layer.taps.source) * (_WORK_A_TAP + len(layer.bias)) for layer in network.layers
    )


class Trainer:
    def __init__(self, job: Job, source: Source, faithful: bool, effort: float = 1.0) -> None:
        """A `faithful` network learns from the float model alone, and not from the labels too."""
        model, options = job.model, options_for_changes(job.model, job.options)
        self.model, self.source = model, source
        self.generator = np.random.default_rng(options.seed)
        self.effort, self.ports = effort, Ports(job)
        self.grids = grids = InputGrids(job, self.ports)
        steps = np.array([getattr(options.output_formats.get(name), "scale", 1.0) for name in model.outputs])
        score_steps = steps if options.builds_scores(model) else None
        self.batches = make_batches(
            self.source,
            job,
            (grids.mean, grids.spread),
            score_steps,
            _LABEL_SHARE * (not faithful),
            self.generator,
        )

    def _train(self, network: Network, price: float, rate: float = _RATE, share: float = 1.0) -> Network:
        steps = round(share * self.effort * _WORK_A_ROUND / _step_work(network))
        return descend(network, self.batches, steps, rate, price, self.generator)

    def _look(self, network: Network) -> list[Curvature]:
        return curvatures(network, self.batches, self.generator)

    def shapes(self) -> list[tuple[Dense, ...]]:
        """The dense layers from which a network may start, the smallest last."""
        sample = self.batches.features[:, :_ROWS_TO_START].T * self.grids.spread + self.grids.mean
        return self.source.starts(sample, self.generator)

    def start(self, shape: tuple[Dense, ...], effort: float = 1.0) -> Checkpoint | None:
        grids, bits = self.grids, _FIRST_BITS[bool(self.model.labels)]
        network = imitate(shape, self.batches.features, grids.mean, grids.spread, self.batches.units, bits)
        if network.is_empty:
            return None
        share = effort * (0.5 if self.source.layers else _FRESH_EFFORT)
        return Checkpoint(self._train(grids.attach(network), 0, share=share), _LEAST_PRICE)

    def slim(self, checkpoint: Checkpoint, share: float, effort: float = 1.0) -> Checkpoint | None:
        """The checkpoint with about that share of its LUTs, trained again; None once nothing is left of it."""
        network = thawed(checkpoint.network)
        seen, low, high = self._look(network), _LEAST_PRICE, 1.0
        while high > low * _PRICE_STEP:
            price = (low * high) ** 0.5
            low, high = (
                (price, high) if expected_luts(network, seen, price) > share * network.luts else (low, price)
            )
        # A large network has edges to spare, and thousands of new ones would all correct the same error.
        regrow = network.luts < LARGE_LUTS
        slimmer = prune(network, seen, high, regrow)
        # Among many inputs, each can stand in for its neighbours, so far fewer go than was expected.
        while network.widths[0] > _MANY_INPUTS and slimmer.luts > share**0.7 * network.luts and high < 1:
            high *= max((slimmer.luts / (share * network.luts)) ** 3, _LEAST_RAISE)
            slimmer = prune(network, seen, high, regrow)
        return None if slimmer.is_empty else Checkpoint(self._train(slimmer, high, share=effort), high)

    def harden(self, checkpoint: Checkpoint) -> Checkpoint:
        network, price = checkpoint.network, checkpoint.price
        if (network.inputs.on_grid & ~network.inputs.shift_fixed).any():
            network = self._train(self.grids.fix_gains(network, network.inputs.on_grid), 0, share=0.3)
            network = self._train(self.grids.fix_shifts(network), 0, _HARDENING_RATE, _HARDENING_STEPS)
        network = align_gains(network, self._look(network), price, isinstance(self.batches, Choices))
        for stage, share in enumerate(_SHARES_FIXED):
            if all(layer.fixed.all() for layer in network.layers):
                break
            # At the last stage, no digit is worth another.
            digit_price = price if stage < len(_SHARES_FIXED) - 1 else 1e30
            network = fix_weights(network, self._look(network), share, digit_price)
            network = self._train(network, 0, _HARDENING_RATE, _HARDENING_STEPS)
        return Checkpoint(network.compacted(), price)

    def polish(self, checkpoint: Checkpoint) -> Checkpoint:
        rows = min(max(_WORK_A_POLISH // _step_work(checkpoint.network), 2048), 16384)
        judging = self.batches.batch(int(self.generator.integers(len(self.batches))), rows)
        network = polish(checkpoint.network, self._look(checkpoint.network), judging, checkpoint.price)
        return Checkpoint(self._train(network, 0, _HARDENING_RATE, _HARDENING_STEPS / 2), checkpoint.price)

    def lower(self, checkpoint: Checkpoint) -> Program:
        network, options = checkpoint.network, options_for_changes(self.model, self.ports.options)
        graph, steps = as_graph(
            self._look(network),
            network.sharpness,
            checkpoint.price,
            self.batches,
            self.source,
            self.model,
            options,
        )
        draft, x = self.ports.open(self.grids.windows(network))
        outputs = lower_from(draft, x.meaning(1.0), graph, options, steps)
        draft.operations = in_layers(draft.operations, graph)
        return self.ports.finish(draft, outputs)

    def removal(self, network: Network) -> Removal:
        model = self.model
        used = set(self.ports.columns[network.inputs.feature].tolist())
        pairs = (np.unique(layer.source * len(layer.bias) + layer.target) for layer in network.layers)
        return Removal(
            neurons=(tuple(len(layer.bias) for layer in self.source.layers[:-1]), tuple(network.widths[1:])),
            weights=(model.dense_weights, sum(map(len, pairs))),
            unused_inputs=tuple(column.name for n, column in enumerate(model.columns) if n not in used),
        )

    def answers(self, network: Network, rows: Floats) -> Codes:
        """A network's classes or values, whether or not it is hardened."""
        features = singles((self.model.features(rows) - self.grids.mean) / self.grids.spread)
        sums = network.forward(features.T).sums[-1]
        if self.model.labels:
            return np.asarray(sums.argmax(axis=0) if len(sums) > 1 else sums[0] >= 0, dtype=np.intp)
        return np.asarray(self.batches.answers(sums * network.sharpness).T + self.model.baseline(rows))
