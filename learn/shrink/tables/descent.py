"""Exact coordinate descent on a table network: one node at a time, with no gradients.

Given each example's gain from a node's giving 1, its best table is 1 wherever a cell's gains sum above zero. Wires are
chosen on a sample of the examples, and the change is kept if it lowers `loss + price * LUTs` on all of the batch.
"""

from typing import NamedTuple

import numpy as np

from netlathe.learn.shrink.tables import kernels
from netlathe.learn.shrink.tables.batch import Batch
from netlathe.learn.shrink.tables.network import Network
from netlathe.reference.arrays import Codes, Floats, Singles

# The chances of the two bolder moves, and the share of a signal's price that each further reader pays. The results
# on the benchmarks hardly change between 0.1 and 0.6 for any of them.
_SPLIT, _REGROW, _SHARING = 0.25, 0.25, 0.3
_MEMORY = 0.7  # of the gains of earlier sweeps, once the wires are settled
_SHARES = _SHARING ** np.arange(9)  # by the number of other readers
_BARRED = 1e9
_CELLS = np.arange(64, dtype=np.uint64)


class _Trial(NamedTuple):
    wires: Codes
    cell: Codes
    table: int
    gain: float


def _fitted(wires: Codes, cell: Codes, gains: Singles, old: int) -> _Trial:
    return _Trial(wires, cell, *kernels.best_table(kernels.cell_sums(cell, gains), np.uint64(old)))


class Descent:
    """Sweeps over one network."""

    def __init__(self, network: Network, generator: np.random.Generator) -> None:
        self.network, self.generator = network, generator
        self.places = kernels.tally_places(network.first_voter)
        self.counts = np.empty(
            (1 << network.shape.arity, 64 * kernels.words_for(network.first_voter)), np.int16
        )
        self.totals = np.empty(len(self.counts), np.int16)
        self.averages = np.zeros((len(network.owners), 64), np.float32)

    def _prices(self, node: int, price: float) -> Floats:
        """What reading each signal would cost this node."""
        others = self.network.readers[: self.network.first_voter].copy()
        others[self.network.wires[node]] -= 1
        return np.asarray(price * self.network.luts[: len(others)] * _SHARES.take(others, mode="clip"))

    def _costs(self, prices: Floats, cone: Codes, height: int) -> Floats:
        """The prices, barring what a node with this cone, this far from a voter, may not read."""
        network = self.network
        barred = network.levels + 1 + height > network.shape.depth
        barred[network.first_node :] |= network.readers[network.first_node :] == 0
        barred[cone] = True
        return np.where(barred[: len(prices)], _BARRED, prices)

    def _rewired(
        self,
        batch: Batch,
        gains: Singles,
        wires: Codes,
        costs: Floats,
        prices: Floats,
        sampled: int,
        moves: int,
    ) -> _Trial:
        """Fill the empty wires greedily, then move others to the signals that gain most."""
        network, wires = self.network, wires.copy()
        drawn, unit = kernels.sample(gains, sampled, self.generator.random())
        cell, arity = batch.address(wires), network.shape.arity
        for empty in [*np.flatnonzero(wires[:arity] == 0).tolist(), *[None] * moves]:
            refunds = prices[wires[:arity]] if empty is None else (np.arange(arity) == empty) - 1.0
            allowed = costs.copy()
            allowed[wires], allowed[0] = _BARRED, 0
            kernels.tally(batch.bits, cell, gains, drawn, self.counts, self.totals)
            wire, signal = kernels.best_wire(self.counts, self.totals, self.places, allowed, refunds, unit)
            wires[wire] = signal
            kernels.rewire(cell, wire, batch.cell(signal), tuple(network.tests[signal]))
        return _fitted(wires, cell, gains, 0)

    def _seed(self, signal: int) -> Codes:
        """Wires from which to grow a node that will stand in for this signal."""
        network, wires = self.network, np.zeros(self.network.wires.shape[1], np.int64)
        if signal >= network.first_node:
            own = self.generator.permutation(network.wires[signal, : network.shape.arity])
            start = own[:-2] if self.generator.random() < 0.5 else np.array([signal])
        elif network.signals.bit[signal] < 0:
            start = network.signals.top_bits(signal, network.shape.arity // 2)
        else:
            start = np.array([signal])
        wires[: len(start)] = start
        return wires

    def _split(
        self,
        batch: Batch,
        cone: Codes,
        gains: Singles,
        now: _Trial,
        costs: Floats,
        prices: Floats,
        price: float,
        sampled: int,
    ) -> bool:
        """Put a new hidden node on one of a node's wires, if that pays."""
        network, wire = self.network, int(self.generator.integers(self.network.shape.arity))
        if (new := network.vacancy()) is None:
            return False
        bit, replaced = np.uint64(1 << wire), now.wires[wire]
        ones, zeros = (
            (np.uint64(now.table) >> cells & 1).astype(np.float32) for cells in (_CELLS | bit, _CELLS & ~bit)
        )
        seed = self._seed(replaced)
        seed[costs[seed] == _BARRED] = 0
        hidden = self._rewired(
            batch, gains * (ones - zeros).take(now.cell & 63), seed, costs, prices, sampled, 1
        )
        wires, cell = now.wires.copy(), now.cell.copy()
        wires[wire] = new
        kernels.look_up(hidden.cell, np.uint64(hidden.table))
        kernels.rewire(cell, wire, hidden.cell, kernels.VALUE_TEST)
        trial = _fitted(wires, cell, gains, now.table)
        if trial.gain - now.gain <= price + prices[hidden.wires].sum() - prices[replaced]:
            return False
        batch.add(new, hidden.cell, hidden.table)
        network.connect(new, hidden.wires)
        self._take(batch, cone, trial)
        return True

    def _take(self, batch: Batch, cone: Codes, trial: _Trial) -> None:
        batch.change(cone, trial.cell, trial.table)
        self.network.connect(cone[0], trial.wires)

    def _improve(self, batch: Batch, node: int, price: float, sampled: int) -> None:
        network, chance = self.network, self.generator.random()
        cone, height = network.cone(node)
        gains, prices = batch.gains(cone), self._prices(node, price)
        now = _fitted(network.wires[node].copy(), batch.cell(node), gains, network.tables[node])
        if chance < _SPLIT and now.wires.any() and height + 1 < network.shape.depth:
            if self._split(
                batch, cone, gains, now, self._costs(prices, cone, height + 1), prices, price, sampled
            ):
                return
        else:
            wires, costs = now.wires.copy(), self._costs(prices, cone, height)
            if chance > 1 - _REGROW:
                dropped = self.generator.permutation(network.shape.arity)[: self.generator.integers(2, 5)]
                costs[wires[dropped[0]]], wires[dropped] = _BARRED, 0
            trial = self._rewired(batch, gains, wires, costs, prices, sampled, int(chance <= 1 - _REGROW))
            if trial.gain - prices[trial.wires].sum() > now.gain - prices[now.wires].sum():
                self._take(batch, cone, trial)
                return
        if now.table != network.tables[node]:
            batch.change(cone, now.cell, now.table)

    def sweep(self, batch: Batch, price: float, sampled: int) -> None:
        """Try one move at every node. `price` is that of a LUT in loss, and `sampled` examples choose each wire."""
        self.averages[:] = 0
        for node in self.generator.permutation(self.network.nodes).tolist():
            if self.network.readers[node]:
                self._improve(batch, node, price, sampled)

    def settle(self, batch: Batch) -> None:
        """Refit the tables alone, to gains averaged over the sweeps since the wires last moved."""
        network = self.network
        for node in self.generator.permutation(network.nodes).tolist():
            cone, _ = network.cone(node)
            self.averages[node] = _MEMORY * self.averages[node] + kernels.cell_sums(
                batch.cell(node), batch.gains(cone)
            )
            table, _ = kernels.best_table(self.averages[node], network.tables[node])
            if table != network.tables[node]:
                batch.change(cone, batch.cell(node), table)

    def strongest_voters(self, batch: Batch, count: int) -> Codes:
        """[class, vote]: those whose tables gain most over a constant."""
        voters = self.network.voters.reshape(-1, self.network.shape.votes)
        sums = np.array(
            [[kernels.cell_sums(batch.cell(n), batch.gains(np.array([n]))) for n in row] for row in voters]
        )
        worth = np.abs(sums).sum(axis=2) - np.abs(sums.sum(axis=2))
        return np.take_along_axis(voters, np.argsort(-worth, axis=1, kind="stable")[:, :count], axis=1)
