"""A network of look-up tables. Voters cast one vote each for their class, and hidden nodes feed other nodes."""

from dataclasses import dataclass

import numpy as np

from netlathe.learn.shrink.tables import kernels
from netlathe.learn.shrink.tables.signals import Signals
from netlathe.reference.arrays import Codes
from netlathe.reference.operations import MAX_LOOKUP_INPUTS

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Shape:
    classes: int
    votes: int  # for each class
    depth: int  # the most nodes on a path
    arity: int  # of a node

    @property
    def voting(self) -> range:
        """Of two classes, only the second has voters. It wins with more than half of their votes."""
        return range(self.classes == 2, self.classes)


class Network:
    """The arrays have an item for each input signal, then for each place for a hidden node, then for each voter.

    A hidden node exists for as long as something reads it.
    """

    def __init__(self, signals: Signals, shape: Shape, room: int) -> None:
        self.signals, self.shape = signals, shape
        self.first_node, self.first_voter = len(signals), len(signals) + room
        self.owners = np.concatenate([np.full(self.first_voter, -1), np.repeat(shape.voting, shape.votes)])
        nodes, windows = len(self.owners) - self.first_node, len(signals.windows.bits)
        self.row_of = np.concatenate([signals.window, windows + np.arange(nodes)])
        self.tests = np.concatenate([signals.tests, np.tile(kernels.VALUE_TEST, (nodes, 1))])
        self.tables = np.zeros(len(self.owners), np.uint64)
        self.luts = np.concatenate([signals.luts, np.ones(nodes)])
        self.wires = np.zeros((len(self.owners), MAX_LOOKUP_INPUTS), np.int64)
        self.readers = np.zeros(len(self.owners), np.int64)
        self.readers[self.first_voter :] = 1
        self.levels = np.zeros(len(self.owners), np.int64)

    @property
    def voters(self) -> Codes:
        return np.arange(self.first_voter, len(self.owners))

    @property
    def nodes(self) -> Codes:
        """Those that exist, each after those that it reads."""
        found = self.first_node + np.flatnonzero(self.readers[self.first_node :])
        return np.asarray(found[np.argsort(self.levels[found], kind="stable")])

    @property
    def size(self) -> float:
        """The LUTs of the nodes and the signals that they read."""
        return float(self.luts @ (self.readers > 0))

    def vacancy(self) -> int | None:
        free = self.first_node + int(self.readers[self.first_node :].argmin())
        return None if self.readers[free] else free

    def _release(self, wires: Codes) -> None:
        for signal in wires[wires > 0].tolist():
            self.readers[signal] -= 1
            if signal >= self.first_node and not self.readers[signal]:
                self._release(self.wires[signal])
                self.wires[signal], self.tables[signal] = 0, 0

    def connect(self, node: int, wires: Codes) -> None:
        old, self.wires[node] = self.wires[node].copy(), wires
        self.readers[wires[wires > 0]] += 1
        self._release(old)
        self.levels = kernels.levels(self.wires, self.first_node, self.shape.depth)

    def cone(self, node: int) -> tuple[Codes, int]:
        """The node and all that depend on it, in order and with the voters last; and the wires on its longest path."""
        if node >= self.first_voter:
            return np.array([node]), 0
        distances = kernels.distances(self.wires, node, self.first_node, self.shape.depth)
        found = np.flatnonzero(distances >= 0)
        rank = np.where(found < self.first_voter, distances[found], self.shape.depth)
        return found[np.argsort(rank, kind="stable")], int(distances.max())

    def forward(self, codes: Codes) -> tuple[Codes, Codes]:
        """The bytes [row of `row_of`, example] and the votes [class, example], for codes [window, example]."""
        cells = np.empty((self.row_of[-1] + 1, codes.shape[1]), np.uint8)
        cells[: len(codes)] = codes
        votes = np.zeros((self.shape.classes, codes.shape[1]), np.int16)
        votes[: self.shape.voting.start] = self.shape.votes // 2
        kernels.forward(
            cells, self.row_of, self.tests, self.tables, self.wires, self.owners, self.nodes, votes
        )
        return cells, votes

    def votes(self, codes: Codes) -> Codes:
        starts = range(0, codes.shape[1], _ROWS_AT_ONCE)
        return np.hstack([self.forward(codes[:, start : start + _ROWS_AT_ONCE])[1] for start in starts])

    def rebuilt(self, shape: Shape, room: int, voters: Codes) -> "Network":
        """A copy with room for more hidden nodes, and only these voters [class, vote]. It may have places for more."""
        hidden = self.first_node + np.flatnonzero(self.readers[self.first_node : self.first_voter])
        new = Network(self.signals, shape, max(room, len(hidden)))
        kept = np.concatenate([hidden, voters.ravel()])
        seats = new.voters.reshape(-1, shape.votes)[:, : voters.shape[1]]
        moved = np.arange(len(self.owners))
        moved[kept] = np.concatenate([new.first_node + np.arange(len(hidden)), seats.ravel()])
        new.wires[moved[kept]], new.tables[moved[kept]] = moved[self.wires[kept]], self.tables[kept]
        new.readers[1:] += np.bincount(new.wires.ravel(), minlength=len(new.owners))[1:]
        new.readers[moved[hidden]] += 1
        new._release(moved[hidden])
        new.levels = kernels.levels(new.wires, new.first_node, shape.depth)
        return new
