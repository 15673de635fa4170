"""Training a table network to a given size, in rounds that start noisy and end settled."""

from dataclasses import replace
from math import ceil

import numpy as np

from netlathe.gen import prices
from netlathe.learn.shrink.tables.batch import Batch
from netlathe.learn.shrink.tables.descent import Descent
from netlathe.learn.shrink.tables.examples import Examples, Recipe
from netlathe.learn.shrink.tables.network import Network, Shape
from netlathe.learn.shrink.tables.signals import Signals

# The numbers of votes that fill their compressors, or their count's width, by the inputs of a LUT.
_VOTES = {
    6: (1, 3, 6, 7, 13, 15, 20, 27, 31, 41, 55, 63, 90, 127),
    4: (1, 3, 7, 11, 15, 23, 31, 47, 63, 95, 127),
}
_DEPTH = {6: 2, 4: 3}
# The rest were tuned on the benchmark tasks.
_MANY_INPUTS = 100  # each says so little that one more level pays
_VOTING_SHARE = 0.72  # of the LUTs at most, for voters, counts and the arg-max
_STEP, _STEP_DECAY, _LARGEST_STEP = 6.3, 0.8, 4.0  # the logit of one vote is _STEP / votes ** _STEP_DECAY
_PRICE = 0.04  # of all the LUTs together, in loss, at first
_PRICE_GAIN, _MOST_PRICE_CHANGE = 2.0, 0.2
_FEWEST_EXAMPLES, _EXAMPLES_A_LUT, _MOST_EXAMPLES = 8192, 24, 12288  # in a round's first batch
# Of the batch, through a round. A larger network would learn a small batch by heart.
_LEAST_GROWTH, _LUTS_A_GROWTH, _MOST_GROWTH = 4, 22, 20
_MOST_BATCH_BYTES = 300 << 20
_SEEN = 4  # examples looked at for each that is drawn into a batch
_SAMPLED, _MOST_SAMPLED = 24, 8000  # times the root of the batch's size
_SETTLING_SHARE = 0.12
_POOL_BATCHES, _MOST_POOL_BYTES = 32, 320 << 20
_RENEWED_SHARE = 0.2  # of the pool of examples, in each round
# Nominal seconds, as measured on one core of a recent server.
_NODE_SECONDS, _CELL_SECONDS = (
    2.2e-8,
    2e-8,
)  # for each example of a first batch; for each feature of a new example


def _head_luts(shape: Shape) -> float:
    """Of counting the votes, and deciding."""
    counting = (shape.votes - shape.votes.bit_count()) * prices.COUNTED_VOTE[shape.arity]
    deciding = (shape.classes - 1) * shape.votes.bit_length() * prices.COUNT_BIT[shape.arity]
    return len(shape.voting) * counting + deciding


def _first_batch(luts: float) -> int:
    return int(np.clip(_EXAMPLES_A_LUT * luts, _FEWEST_EXAMPLES, _MOST_EXAMPLES))


def _growth(luts: float) -> float:
    return min(max(luts / _LUTS_A_GROWTH, _LEAST_GROWTH), _MOST_GROWTH)


def sweep_seconds(luts: float) -> float:
    return float(_NODE_SECONDS * _first_batch(luts) * luts * (_growth(luts) / _LEAST_GROWTH) ** 0.25)


class Trainer:
    def __init__(
        self, examples: Examples, signals: Signals, recipe: Recipe, generator: np.random.Generator
    ) -> None:
        self.examples, self.signals, self.recipe, self.generator = examples, signals, recipe, generator
        arity = examples.job.options.device.lut_inputs
        depth = _DEPTH[arity] + (len(signals.windows.bits) > _MANY_INPUTS)
        self.network = Network(signals, Shape(len(examples.job.model.labels), 1, depth, arity), 0)
        self.price = _PRICE
        self.seconds = 0.0  # nominal, so that a search that counts them does not depend on the machine
        self._pool = examples.make(signals, recipe, 0, generator)

    def shape_for(self, luts: float) -> Shape:
        shapes = [replace(self.network.shape, votes=votes) for votes in _VOTES[self.network.shape.arity]]
        fitting = [s for s in shapes if len(s.voting) * s.votes + _head_luts(s) <= _VOTING_SHARE * luts]
        return (fitting or shapes[:1])[-1]

    def _renew_examples(self, wanted: int) -> None:
        """Make new examples in place of the oldest, and as many more as are wanted."""
        old_codes, old_targets = self._pool
        wanted = min(wanted, _MOST_POOL_BYTES // (len(old_codes) + 4 * len(old_targets)))
        kept = min(old_codes.shape[1], round((1 - _RENEWED_SHARE) * wanted))
        new = self.examples.make(self.signals, self.recipe, wanted - kept, self.generator)
        if kept:
            new = np.hstack([new[0], old_codes[:, :kept]]), np.hstack([new[1], old_targets[:, :kept]])
        self._pool = new
        self.seconds += _CELL_SECONDS * (wanted - kept) * self.examples.features.shape[1]

    def _batch(self, count: int) -> Batch:
        codes, targets = self._pool
        seen = min(_SEEN * count, codes.shape[1])
        part = slice(start := self.generator.integers(codes.shape[1] - seen + 1), start + seen)
        step = self.recipe.sharpness * min(_STEP / self.network.shape.votes**_STEP_DECAY, _LARGEST_STEP)
        return Batch(self.network, codes[:, part], targets[:, part], count, step, self.generator)

    def train(self, luts: float, sweeps: int) -> None:
        """One round towards about that many LUTs. The batch grows, which anneals the descent."""
        first, shape = _first_batch(luts), self.shape_for(luts)
        growth = min(_growth(luts), _MOST_BATCH_BYTES / first / (luts + 4 * len(self.signals.windows.bits)))
        self._renew_examples(round(first * min(max(sweeps // 2, _SEEN * growth), _POOL_BATCHES)))
        self.seconds += sweeps * sweep_seconds(luts)
        size = max(luts - _head_luts(shape), 1)
        voters = self.network.voters.reshape(len(shape.voting), -1)
        if shape.votes < voters.shape[1]:
            voters = Descent(self.network, self.generator).strongest_voters(self._batch(first), shape.votes)
        self.network = self.network.rebuilt(
            shape, max(ceil(1.2 * size) - len(shape.voting) * shape.votes, 8), voters
        )
        descent = Descent(self.network, self.generator)
        for done in np.arange(sweeps) / sweeps:
            count = round(first * growth ** (done * done))
            if done >= 1 - _SETTLING_SHARE:
                descent.settle(self._batch(count))
                continue
            descent.sweep(
                self._batch(count), self.price / luts, min(round(_SAMPLED * count**0.5), _MOST_SAMPLED)
            )
            error = _PRICE_GAIN * np.log(self.network.size / size)
            self.price = np.clip(
                self.price * np.exp(error.clip(-_MOST_PRICE_CHANGE, _MOST_PRICE_CHANGE)),
                _PRICE / 30,
                _PRICE * 30,
            )
