"""Steering the trainer towards the smallest design within the budget, or the best within a number of LUTs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from netlathe.gen.judge.accuracy import DropScore
from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.shift_add.network import Network
from netlathe.learn.shrink.shift_add.trainer import LARGE_LUTS, Checkpoint, Trainer
from netlathe.reference.models.graph import Dense
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
# The share of its LUTs that a round keeps, and its effort: while it is large, while nothing much is lost, and after.
_LEAP, _STRIDE, _STEP = (0.35, 0.5), (0.7, 0.5), (0.9, 1.5)
_SCOUT = (0.5, 0.12)  # likewise, while it finds out whether it can beat another student
_SCOUTING_SLACK = 0.5  # budgets, or points of accuracy if that is more, which full effort may win back
_LEAST_LUTS_A_WEIGHT = 0.03  # of a large network; the MNIST benchmark ends at 0.07 to 0.09
_EASY_DROP = 0.2  # of the budget
_EASY_LUTS = 1200
_FAR_TO_GO = 2  # times the size to beat
_MISSES_TO_STOP = 3
_MOST_ROUNDS = 60
_HARDENINGS = 4
_POLISHES_AT_FIRST, _POLISHES_AT_LAST = 3, 20
_PRICE_NUDGE = 1.2
_WITHIN_REACH = 1.4  # times the best size so far; polishing seldom saves more
_SIZES_FOR_THE_FRONT = (1.5, 2.5)  # times the chosen one
# A larger checkpoint takes so long to harden that it is done only to find one that qualifies.
_COSTLY_LUTS = 50_000


def _hidden(network: Network) -> str:
    return f"{'-'.join(map(str, network.widths[1:])) or 'no'} hidden neurons"


class Search:
    def __init__(self, front: Front) -> None:
        self.front = front
        self.checkpoints: dict[Candidate, Checkpoint] = {}

    def _score(self, trainer: Trainer, network: Network) -> DropScore:
        return self.front.score(trainer.answers(network, self.front.rows))

    def _propose(self, trainer: Trainer, checkpoint: Checkpoint) -> Candidate:
        network = checkpoint.network
        terms = sum(len(layer.weight) for layer in network.layers)
        described = f"a network of {_hidden(network)} that adds {terms:,} shifted terms"
        candidate = self.front.propose(trainer.lower(checkpoint), described, removal=trainer.removal(network))
        self.checkpoints[candidate] = checkpoint
        return candidate

    def _slim_down(self, trainer: Trainer, checkpoint: Checkpoint) -> tuple[list[Checkpoint], int]:
        """Ever smaller checkpoints, and the index of the last that need not grow."""
        checkpoints, wanted, easy = [], 0, True
        for _ in progress(range(_MOST_ROUNDS), "pruning"):
            pace = _STEP if not easy else _LEAP if checkpoint.network.luts > LARGE_LUTS else _STRIDE
            if self.front.out_of_time or (slimmer := trainer.slim(checkpoint, *pace)) is None:
                break
            checkpoint = slimmer
            network = checkpoint.network
            score = self._score(trainer, network)
            checkpoints.append(checkpoint)
            easy = network.luts > _EASY_LUTS and score.drop <= _EASY_DROP * self.front.max_drop
            if not self.front.should_grow(network.luts, score):
                easy = easy or network.luts > _FAR_TO_GO * self.front.expected_luts
                wanted = len(checkpoints) - 1
            elif len(checkpoints) - wanted > _MISSES_TO_STOP:
                break
        return checkpoints, wanted

    def _harden(self, trainer: Trainer, checkpoint: Checkpoint) -> Candidate:
        checkpoint = trainer.harden(checkpoint)
        for _ in range(_POLISHES_AT_FIRST):
            checkpoint = trainer.polish(checkpoint)
        return self._propose(trainer, checkpoint)

    def _harden_around(self, trainer: Trainer, checkpoints: list[Checkpoint], index: int) -> None:
        """Walk towards the boundary, in longer strides while it is not crossed."""
        tried: set[int] = set()
        grew = None
        for attempt in progress(count(1), "rounding"):
            if index in tried or (attempt > _HARDENINGS and not grew) or (tried and self.front.out_of_time):
                return
            tried.add(index)
            candidate = self._harden(trainer, checkpoints[index])
            grew = self.front.should_grow(candidate.lut, candidate.score)
            if not grew and checkpoints[index].network.luts > _COSTLY_LUTS:
                return
            index = min(max(index - attempt if grew else index + 1, 0), len(checkpoints) - 1)

    def _refine(self, trainer: Trainer, candidate: Candidate) -> None:
        """Carry on the discrete search, making LUTs dearer while there is accuracy to spare."""
        checkpoint = self.checkpoints[candidate]
        rounds = round(self.front.effort * _POLISHES_AT_LAST * min(_EASY_LUTS / max(candidate.lut, 1), 1))
        for _ in progress(range(rounds), "polishing"):
            if self.front.out_of_time:
                return
            nudge = (
                1 / _PRICE_NUDGE if self.front.should_grow(candidate.lut, candidate.score) else _PRICE_NUDGE
            )
            checkpoint = trainer.polish(replace(checkpoint, price=checkpoint.price * nudge))
            candidate = self._propose(trainer, checkpoint)

    def _promise(self, trainer: Trainer) -> float:
        """The drop, margin included, after two quick rounds."""
        checkpoint = trainer.start(trainer.shapes()[0])
        for _ in range(2):
            checkpoint = checkpoint and trainer.slim(checkpoint, *_STRIDE)
        return self._score(trainer, checkpoint.network).bound if checkpoint else math.inf

    def _may_win(self, trainer: Trainer, shape: tuple[Dense, ...], luts: float) -> bool:
        """Whether a hasty descent, to somewhat above another student's size, comes near the limit."""
        front = self.front
        if luts == math.inf:
            return True
        weights = sum(layer.weights.size for layer in shape)
        if weights > LARGE_LUTS and luts < _LEAST_LUTS_A_WEIGHT * weights:
            return False
        limit = front.max_drop + _SCOUTING_SLACK * max(front.max_drop, bool(trainer.model.labels))
        checkpoint = trainer.start(shape, _SCOUT[1])
        for _ in range(_MOST_ROUNDS):
            if checkpoint is None or checkpoint.network.luts <= _WITHIN_REACH * luts:
                break
            share = max(_SCOUT[0], luts / checkpoint.network.luts)
            checkpoint = trainer.slim(checkpoint, share, _SCOUT[1])
        return checkpoint is not None and self._score(trainer, checkpoint.network).bound <= limit

    def run(self, trainers: Sequence[Trainer]) -> None:
        def may_win(luts: float) -> bool:
            starts = ((trainer, shape) for trainer in trainers for shape in trainer.shapes())
            return any(not self.front.out_of_time and self._may_win(*start, luts) for start in starts)

        self.front.contend(may_win, lambda: self._search(trainers))

    def _search(self, trainers: Sequence[Trainer]) -> None:
        """With the most promising of the trainers."""
        trainer = min(trainers, key=self._promise) if trainers[1:] else trainers[0]
        lines = []
        for checkpoint in filter(None, map(trainer.start, trainer.shapes())):
            _log.info("Refitting, from %s", _hidden(checkpoint.network))
            checkpoints, index = self._slim_down(trainer, checkpoint)
            if checkpoints:
                self._harden_around(trainer, checkpoints, index)
                lines += checkpoints
            best = self.front.best(self.front.kind)
            if best and best.lut > _WITHIN_REACH * self.front.luts_to_beat:
                return  # neither polishing nor another shape will make up so much
        if best := self.front.best(self.front.kind):
            network = self.checkpoints[best].network
            _log.info("Polishing the best so far, of about %s LUTs", f"{best.lut:,}")
            self._refine(trainer, best)
            same_shape = [p for p in lines if len(p.network.layers) == len(network.layers)]
            for size in (
                _SIZES_FOR_THE_FRONT if self.front.max_luts is None and best is self.front.best() else ()
            ):
                wanted = size * network.luts
                if wanted <= _COSTLY_LUTS and not self.front.out_of_time:
                    self._harden(trainer, min(same_shape, key=lambda p: abs(p.network.luts - wanted)))
