"""Steering a table network to the smallest size that qualifies.

Short rounds find the size roughly. Trials at that size choose the recipe. Long rounds then follow an adaptive
staircase: smaller after each that qualifies, and a little larger after each that does not.
"""

import logging
import math
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.ports import Ports
from netlathe.learn.shrink.tables.examples import Examples, Recipe
from netlathe.learn.shrink.tables.lowering import lower
from netlathe.learn.shrink.tables.signals import MAX_BITS, Signals, usual_bits
from netlathe.learn.shrink.tables.trainer import Trainer, sweep_seconds
from netlathe.reference.arrays import Codes
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
_FIRST_LUTS, _LUTS_A_CLASS = 15, 9  # of six inputs; about what the benchmark tables need
_FEWEST_LUTS, _LARGE_LUTS, _MOST_LUTS = 4, 500, 8000
_SHORT_ROUND, _LONG_ROUND = 30, 70  # sweeps
_LONG_STEP, _FIRST_STEP, _LEAST_STEP = 1.7, 1.12, 1.04  # factors on the size
_LEAST_PROGRESS = 0.3  # of the way to the limit, over two steps up
_HEAD_START = 1.3  # a forecast may be this many times the LUTs that the whole search will need
_SCOUTING_SHARE, _TRIAL_SHARE = 0.15, 0.38  # of the time, by the end of each
_NEAR_MISS = 0.4  # points; about what long rounds gain over short ones on the benchmarks
_LUCK = 0.65  # of the margin: one and a half standard errors
_PATIENCE = 2  # times its allowance, for a search in which nothing has qualified yet
_SURE = 1.2  # standard errors by which a trial must win
_WARPED_LABEL_SHARE = 0.7
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 24
# Nominal seconds for a table and a network up to these sizes. Larger ones get more, up to the most.
_SECONDS, _USUAL_CELLS, _USUAL_LUTS, _MOST_SECONDS = 24.0, 1e6, 130, 210.0
_TABLES_SHARE_IF_RAW = 0.6  # of a wide network's LUTs; the rest narrow its inputs, and take no time to train


class _Outcome(NamedTuple):
    grow: bool
    gap: float  # points still to gain, or less than zero


def _is_stalled(gaps: list[float]) -> bool:
    return len(gaps) > 2 and min(gaps[-2:]) > (1 - _LEAST_PROGRESS) * gaps[-3] > 0


def _own(front: Front) -> list[Candidate]:
    return [each for each in front.candidates if each.kind == front.kind]


def _is_near(candidate: Candidate, front: Front) -> bool:
    """Whether it fell so little short that longer training, or luck, may make it qualify."""
    return candidate.score.bound - front.max_drop < max(_NEAR_MISS, _LUCK * candidate.score.margin)


def _near_miss(front: Front) -> float:
    return min((each.lut for each in _own(front) if _is_near(each, front)), default=math.inf)


def _forecast(front: Front) -> float:
    """The size at which long rounds should qualify, from the short ones that did not.

    Their gains are carried on in a straight line. That is too hopeful by about as much as long rounds gain.
    """
    recent = _own(front)[-3:]
    gap, gain = recent[-1].score.bound - front.max_drop, recent[0].score.bound - recent[-1].score.bound
    steps = 2 * gap / max(gain, 1e-9) if len(recent) == 3 and gap > 0 else 1
    return float(recent[-1].lut * _LONG_STEP ** min(steps, 50))


def _is_within_reach(front: Front) -> bool:
    needed = _own(front)[-1].lut if _near_miss(front) < math.inf else _forecast(front)
    return needed <= min(_HEAD_START * front.luts_to_beat, _MOST_LUTS)


class Search:
    def __init__(self, job: Job, front: Front) -> None:
        self.job, self.front, self.ports, self.examples = job, front, Ports(job), Examples(job)
        self.generator = np.random.default_rng(job.options.seed)
        self.inputs: dict[int, tuple[Signals, Codes]] = {}  # by their bits, with the codes of the judged rows
        self.seconds = 0.0

    def _trainer(self, recipe: Recipe) -> Trainer:
        if recipe.bits not in self.inputs:
            signals = Signals.of(self.job, self.ports, recipe.bits)
            self.inputs[recipe.bits] = signals, signals.codes(self.job.model.features(self.front.rows))
        return Trainer(self.examples, self.inputs[recipe.bits][0], recipe, self.generator)

    def _train(self, trainer: Trainer, luts: float, sweeps: int) -> None:
        self.seconds -= trainer.seconds
        trainer.train(luts, sweeps)
        self.seconds += trainer.seconds

    def _round(self, trainer: Trainer, luts: float, sweeps: int) -> _Outcome:
        self._train(trainer, luts, sweeps)
        network, front = trainer.network, self.front
        described = (
            f"a network of {len(network.nodes):,} look-up tables, of which {len(network.voters):,} vote"
        )
        made = front.propose(lower(network), described)
        return _Outcome(front.should_grow(made.lut, made.score), made.score.bound - front.max_drop)

    def _allowance(self, luts: float) -> float:
        """For the whole search."""
        growth = max((self.job.features.size / _USUAL_CELLS) ** 0.65, (luts / _USUAL_LUTS) ** 0.3, 1)
        most = _MOST_SECONDS if self.ports.free.any() else _MOST_SECONDS / _TABLES_SHARE_IF_RAW
        return float(self.front.effort * min(_SECONDS * growth, most))

    def _rough_size(self, trainer: Trainer, luts: float, seconds: float) -> float:
        """By long steps, until the verdict changes, the time is spent, or nothing is likely to qualify."""
        grew, front = None, self.front
        for _ in progress(count(), "sizing the tables"):
            grow = self._round(trainer, luts, _SHORT_ROUND).grow
            step = _LONG_STEP if grow else 1 / _LONG_STEP
            if grew == (not grow):
                return float(luts * step**0.5)
            spent = self.seconds > seconds or front.out_of_time
            if spent or luts * step < _FEWEST_LUTS or (grow and not _is_within_reach(front)):
                break
            grew, luts = grow, luts * step
        return luts

    def _alternatives(self, usual: Recipe) -> list[list[dict[str, Any]]]:
        """For each choice, the changes to try. Those that tend to matter most come first."""
        return [
            [{"bits": bits} for bits in (usual.bits + 1, usual.bits - 1) if 1 <= bits <= MAX_BITS],
            [{"warp": warp} for warp in (0.0, 1.0, 2.0) if self.examples.image and warp != usual.warp],
            [{"noise": 2.0}, {"noise": 0.4}],
            [{"label_share": 0.05}, {"label_share": 0.8}],
            [{"softening": 1.5}],
            [{"sharpness": 0.7}, {"sharpness": 1.4}],
        ]

    def _trial(self, recipe: Recipe, luts: float) -> tuple[float, Codes]:
        trainer = self._trainer(recipe)
        self._train(trainer, luts, _SHORT_ROUND)
        answers = trainer.network.votes(self.inputs[recipe.bits][1]).argmax(axis=0)
        return self.front.score(answers).drop, answers

    def _best_recipe(self, recipe: Recipe, luts: float) -> Recipe:
        """One choice at a time. A change must win by more than the rows on which the two differ could by chance."""
        until, rows = _TRIAL_SHARE * self._allowance(luts), len(self.front.evaluator.places)
        # Half of a large network serves, and leaves more time to train the whole.
        luts = max(luts / 2, min(luts, _USUAL_LUTS))
        if self.seconds + 3 * _SHORT_ROUND * sweep_seconds(luts) > until:
            return recipe
        drop, answers = self._trial(recipe, luts)
        for changes in progress(self._alternatives(recipe), "choosing how to train"):
            for change in changes:
                if self.seconds > until or self.front.out_of_time:
                    return recipe
                new_drop, new_answers = self._trial(replace(recipe, **change), luts)
                if drop - new_drop > _SURE * 100 * math.sqrt(
                    (np.mean(answers != new_answers) + 1 / rows) / rows
                ):
                    recipe, drop, answers = replace(recipe, **change), new_drop, new_answers
                    break
        return recipe

    def _staircase(self, trainer: Trainer, luts: float, fewest: int) -> None:
        step, grew, smallest = _FIRST_STEP, False, math.inf
        gaps = [min(each.score.bound for each in _own(self.front)) - self.front.max_drop]
        until = self._allowance(luts)
        affordable = (until - self.seconds) / _FEWEST_ROUNDS / sweep_seconds(luts)
        sweeps = int(np.clip(affordable, _SHORT_ROUND, _LONG_ROUND))
        for done in progress(range(_MOST_ROUNDS), "training the tables"):
            ends = self.seconds + sweeps * sweep_seconds(luts) / 2
            limit = until if self.front.best(self.front.kind) else _PATIENCE * until
            if (done >= fewest and ends > limit) or self.front.out_of_time:
                return
            grow, gap = self._round(trainer, luts, sweeps)
            if not grow:
                smallest = min(smallest, luts)
            elif self.front.best(self.front.kind) is None:
                # Nothing has qualified yet, so the steps stay long for as long as they help.
                if _is_stalled(gaps := [*gaps, gap]) or luts > min(self.front.luts_to_beat, _MOST_LUTS):
                    return
                luts *= _FIRST_STEP**2
                continue
            step, grew = max(step**0.7, _LEAST_STEP) if grow != grew else step, grow
            # Further for each point to spare, and more so for a large network, which can afford few rounds.
            down = step ** np.clip(1 - gap * max(luts / _LARGE_LUTS, 1), 1, 3)
            luts = max(min(luts * step**0.5, smallest * 0.99) if grow else luts / down, _FEWEST_LUTS)

    def _finish(self, trainer: Trainer, luts: float, fewest_rounds: int = _FEWEST_ROUNDS) -> None:
        if self.front.out_of_time:
            return
        _log.info("Training a network of about %s look-up tables", f"{luts:,.0f}")
        recipe = self._best_recipe(trainer.recipe, luts)
        _log.debug("%s", recipe)
        self._staircase(trainer if recipe == trainer.recipe else self._trainer(recipe), luts, fewest_rounds)

    def _usual_trainer(self) -> Trainer:
        recipe = Recipe(usual_bits(self.job))
        if self.examples.image is not None and self.examples.image.is_fine:
            # The float model never saw a warped image, so the label knows better.
            recipe = replace(recipe, warp=1.0, label_share=_WARPED_LABEL_SHARE)
        return self._trainer(recipe)

    def _resume(self, trainer: Trainer, luts: float) -> None:
        """Go on from the networks that fell short, now that the size to beat is known."""
        front, until = self.front, _PATIENCE * self._allowance(_LONG_STEP**2 * luts)
        while _is_within_reach(front) and self.seconds < until and not front.out_of_time:
            wanted = min(_forecast(front), _near_miss(front))
            luts = float(np.clip(wanted, _FIRST_STEP**3 * luts, _LONG_STEP * luts))
            if luts > _HEAD_START * front.luts_to_beat:
                break
            if not self._round(trainer, luts, _SHORT_ROUND).grow:
                self._finish(trainer, luts / _FIRST_STEP**2, fewest_rounds=1)
                return
        # Where larger networks fell short too, the least near miss was luck.
        largest = _own(front)[-1]
        luts = max(_near_miss(front), largest.lut / _LONG_STEP)
        if (luts if _is_near(largest, front) else max(luts, largest.lut)) < front.luts_to_beat:
            self._finish(trainer, luts, fewest_rounds=1)

    def run(self) -> None:
        """Large networks train slowly, so unless one qualifies soon, the other students go first."""
        trainer = self._usual_trainer()
        first: float = _FIRST_LUTS + _LUTS_A_CLASS * len(self.job.model.labels)
        first *= (6 / trainer.network.shape.arity) ** 2
        luts = self._rough_size(trainer, first, _SCOUTING_SHARE * self._allowance(first))
        if self.front.best(self.front.kind):
            self._finish(trainer, luts)
        elif _is_within_reach(self.front) or _near_miss(self.front) < self.front.luts_to_beat:
            self.front.postponed.append((lambda: self._resume(trainer, luts), _forecast(self.front)))
