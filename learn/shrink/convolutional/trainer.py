"""The rounds of training, pruning and rounding that turn a float network into ever smaller integer ones."""

from dataclasses import dataclass, replace

import numpy as np
from autograd import make_vjp

from netlathe.learn.adam import adam, falling_rates
from netlathe.learn.shrink.convolutional.cost import Costs
from netlathe.learn.shrink.convolutional.curvature import Curvature, curvatures
from netlathe.learn.shrink.convolutional.examples import Examples, rows_last
from netlathe.learn.shrink.convolutional.hardening import align, fix, last_grain
from netlathe.learn.shrink.convolutional.lowering import Lowering
from netlathe.learn.shrink.convolutional.network import Network
from netlathe.learn.shrink.convolutional.pruning import prune, regrow
from netlathe.learn.shrink.convolutional.traced import Traced
from netlathe.learn.shrink.job import Job
from netlathe.reference.arrays import Codes, Singles

# Tuned on the streamed benchmarks.
_BATCH, _RATE = 48, 0.05
_EPOCHS_A_ROUND, _FEWEST_ROWS_A_ROUND = 1.0, 50_000
_MOST_WORK_A_ROUND = 3e9  # in the units of `Network.work`; about five seconds
_SMALL_TABLE_EPOCHS = 30  # at most, in a round
_FEWEST_STEPS = 30
_ROWS_TO_LOOK, _MOST_SLOPES = 3072, 4e7  # the second bounds the memory of a slope for each row and weight
_REGROWN = 0.1  # of the weights, in each round
_SHARES_FIXED = (0.3, 0.3, 0.4, 0.5, 0.6, 1.0)
_HARDENING_RATE, _HARDENING_SHARE = 0.5, 0.35  # of the usual rate, and of a round
_ROWS_TO_CENTRE, _ROWS_TO_ANSWER = 256, 128


@dataclass(frozen=True, eq=False)
class Checkpoint:
    network: Network
    price: float  # of a LUT in loss, at which it was last pruned


class Trainer:
    def __init__(self, job: Job, interval: int, effort: float) -> None:
        self.examples = Examples(job, np.random.default_rng(job.options.seed))
        self.costs, self.effort = Costs(interval, job.options.device), effort
        self.lowering = Lowering(job, self.examples)

    def _rows(self, network: Network) -> float:
        """Of one round."""
        table = len(self.examples.samples)
        wanted = max(_EPOCHS_A_ROUND * table, min(_FEWEST_ROWS_A_ROUND, _SMALL_TABLE_EPOCHS * table))
        return self.effort * min(wanted, _MOST_WORK_A_ROUND / network.work)

    def train(self, network: Network, share: float = 1.0, rate: float = 1.0) -> Network:
        """For that share of a round, at a rate that falls to nothing."""
        examples, sharpness = self.examples, network.sharpness
        traced = Traced(network, examples.batch(_ROWS_TO_CENTRE)[0])
        steps = max(round(share * self._rows(network) / _BATCH), _FEWEST_STEPS)

        def gradient(values: Singles) -> Singles:
            samples, targets = examples.batch(_BATCH)
            back, sums = make_vjp(traced)(values, samples)
            return np.asarray(back(examples.slope(sharpness * sums, targets)))

        return traced.at(adam(traced.values, gradient, falling_rates(rate * _RATE, steps), traced.scales))

    def _look(self, network: Network, share: float = 1.0) -> list[Curvature]:
        affordable = _MOST_SLOPES / sum(layer.weights.size for layer in network.layers)
        rows = share * min(_ROWS_TO_LOOK, self._rows(network) / 4, affordable)
        return curvatures(network, self.examples, int(rows) + 1)

    def slim(self, network: Network, share: float, effort: float = 1.0) -> Checkpoint | None:
        """With about that share of its LUTs, and trained again. None once nothing is left of it."""
        luts = self.costs(network)
        if not all(layer.live.all() for layer in network.layers):
            count = int(_REGROWN * sum(each.live.sum() for each in network.layers if not each.is_stored)) + 1
            grown = regrow(network, self._look(network), self.costs, count)
            network, effort = self.train(grown, effort / 3), effort * 2 / 3
        network, price = prune(network, self._look(network), self.costs, share * luts)
        if (network := network.compacted()).is_empty or self.costs(network) >= luts:
            return None
        return Checkpoint(self.train(network, effort), price)

    def harden(self, checkpoint: Checkpoint, effort: float = 1.0) -> Network:
        """With every weight on its grid."""
        network, price, costs = self.lowering.on_port_grid(checkpoint.network), checkpoint.price, self.costs
        network, steps = align(network, self._look(network), costs, price, self.examples.classifies)
        for share in _SHARES_FIXED:
            seen = self._look(network, 0.6)
            layers = (
                fix(layer, view, share, step, price * costs.terms(layer, source.given_bits))
                for layer, source, view, step in zip(
                    network.layers, network.sources, seen, steps, strict=True
                )
            )
            network = self.train(
                replace(network, layers=tuple(layers)), effort * _HARDENING_SHARE, _HARDENING_RATE
            )
        return replace(network, grain=last_grain(seen[-1], price))

    def answers(self, network: Network, samples: Singles) -> Codes:
        traced = Traced(network)
        values, starts = traced.values, range(0, len(samples), _ROWS_TO_ANSWER)
        sums = np.hstack([traced(values, rows_last(samples[n : n + _ROWS_TO_ANSWER])) for n in starts])
        rounds = network.grain and self.examples.classifies
        return self.examples.answers(np.floor(sums / network.grain) if rounds else sums)
