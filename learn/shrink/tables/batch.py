"""The examples of one sweep, with every signal's value on each, kept up to date as the network changes."""

import numpy as np

from netlathe.learn.shrink.tables import kernels
from netlathe.learn.shrink.tables.network import Network
from netlathe.reference.arrays import Codes, Singles, cache_blocks

_EASY_SHARE = 0.15  # of the mean chance of being drawn, which even the easiest example has


def _powers(votes: Codes, targets: Singles, step: float) -> Singles:
    """The numerators of the softmax, [class, example]."""
    # The lower class wins a tie, so it starts half a vote ahead of a higher one that is right, and so on.
    from_the_right_one = np.logical_or.accumulate(targets == targets.max(axis=0)).view(np.int8)
    halves = 2 * votes - from_the_right_one
    halves[1:] -= from_the_right_one[:-1]
    halves -= halves.max(axis=0)
    return np.asarray(np.exp(np.float32(step / 2) * halves))


def _doubts(votes: Codes, targets: Singles, step: float) -> Singles:
    shares = _powers(votes, targets, step)
    shares /= shares.sum(axis=0)
    return np.asarray(np.sqrt(((shares - targets) ** 2 + shares * (1 - shares) / 4).sum(axis=0)))


def _chances(votes: Codes, targets: Singles, step: float, count: int) -> Singles:
    """Importance sampling: most examples are so far from a boundary that no one vote matters to them."""
    parts = cache_blocks(*votes.T.shape)
    chances = np.concatenate([_doubts(votes[:, part], targets[:, part], step) for part in parts])
    chances += _EASY_SHARE * chances.mean() + 1e-9
    for _ in range(4):
        chances = np.minimum(chances * (count / chances.sum()), 1)
    return np.asarray(chances)


class Batch:
    """The loss is the cross-entropy of `step` times the votes."""

    def __init__(
        self,
        network: Network,
        codes: Codes,
        targets: Singles,
        count: int,
        step: float,
        generator: np.random.Generator,
    ) -> None:
        """About `count` of the examples, whose codes are [window, example] and targets [class, example]."""
        self.network, self.step = network, step
        chances = _chances(network.votes(codes), targets, step, count)
        drawn = np.flatnonzero(generator.random(len(chances)) < chances)
        self.weights = (1 / len(chances) / chances[drawn]).astype(np.float32)
        self.cells, votes = network.forward(codes.take(drawn, axis=1))
        self.targets = targets.take(drawn, axis=1)
        self.powers = _powers(votes, self.targets, step)
        self.totals = self.powers.sum(axis=0)
        self.bits = np.zeros((len(drawn) + 1, kernels.words_for(network.first_voter)), np.uint64)
        kernels.pack(self.cells, network.row_of, network.tests[: network.first_voter], self.bits[:-1])
        self._sums = np.empty((2, len(drawn)), np.float32)

    def cell(self, signal: int) -> Codes:
        return np.asarray(self.cells[self.network.row_of[signal]])

    def address(self, wires: Codes) -> Codes:
        cell = np.empty(len(self.weights), np.uint8)
        kernels.address(self.cells, self.network.row_of, self.network.tests, wires, cell)
        return cell

    def _changed(self, cone: Codes, cell: Codes, keep: bool) -> Codes:
        """The cone's bytes [node, example], if its first node had these."""
        network, changed = self.network, np.empty((len(cone), len(cell)), np.uint8)
        cells, changed[0] = (self.cells, network.row_of), cell
        kernels.spread(*cells, network.tables, network.wires, cone, changed)
        kernels.revote(
            *cells, network.owners, cone, changed, self.step, self.powers, self.targets, self._sums, keep
        )
        return changed

    def gains(self, cone: Codes) -> Singles:
        """For each example, the exact fall in the loss if the cone's first node gives 1 and not 0."""
        gains, cell = np.empty_like(self.weights), self.cell(cone[0])
        self._changed(cone, cell ^ kernels.VALUE, keep=False)
        kernels.gains_of_one(cell, self._sums, self.totals, self.weights, gains)
        return gains

    def change(self, cone: Codes, cell: Codes, table: int) -> None:
        """Give the cone's first node these addresses and this table."""
        network, cell = self.network, cell.copy()
        kernels.look_up(cell, np.uint64(table))
        self.cells[network.row_of[cone]] = self._changed(cone, cell, keep=True)
        network.tables[cone[0]] = table
        self.totals += self._sums[0]
        for node in cone[cone < network.first_voter].tolist():
            kernels.repack(self.bits, node, self.cell(node))

    def add(self, node: int, cell: Codes, table: int) -> None:
        """Fill a vacant place with a node that nothing reads yet. `cell` has its values too."""
        self.cell(node)[:], self.network.tables[node] = cell, table
        kernels.repack(self.bits, node, cell)
