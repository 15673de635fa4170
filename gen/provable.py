"""The search for the coarsest program whose worst error is forecast to be provable within the limits."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from netlathe.gen.families import lowering_for
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.population import FIT_ROWS
from netlathe.gen.judge.rows import calibration
from netlathe.gen.judge.verdict import Judge
from netlathe.gen.options import Options
from netlathe.gen.proof.branching import Branching, search_worst
from netlathe.gen.proof.difference import Difference, spread_over
from netlathe.gen.proof.dormant import awakened
from netlathe.gen.proof.integers import TooWide
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.program import Program
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
WORK = 2e10  # that a proof is expected to take at most, which is about eight seconds
LOOSEST = 4.0  # a bound that is more than so many times the worst error found is worth more effort
_PATIENCE = 2.0  # times its work, before a proof that was expected to succeed is given up
_LONGEST_FOR_A_PROOF = 4  # step in the noise, where the errors are small enough and only their bounds are not
_BELOW_A_FAILED_PROOF = 1.2  # step in the noise, beside that by which its bound was over
_TRIALS, _PROOFS = 12, 3
_FIRST_NOISE = 1 / 8  # of the limit: the worst error is some 5 times the RMS, and its bound more
_FINEST, _COARSEST = 1e-8, 1.0
_USUAL_SHARE = 0.6  # of its bound, that the worst error found makes up
_ROUNDS_IN_A_TRIAL = 4  # of the search for the worst error


class _Effort(NamedTuple):
    work: float  # times `WORK`
    looseness: float  # this and the next are those of `Options`
    headroom_bits: int
    close_enough: float  # between a passing noise and a failing one; a long proof's forecast is rougher
    least_share: float  # of the limits: if a program so fine cannot be proven, the next effort will do better


# Each costs logic, so it is tried only where the one before leaves a loose bound. Set on networks of 5 layers.
_EFFORTS = _Effort(1, 1.0, 0, 1.1, 1 / 12), _Effort(4, 2.0, 1, 1.2, 1 / 4), _Effort(4, 3.0, 2, 1.2, 0)


@dataclass(frozen=True, eq=False)
class Trial:
    noise: float
    branching: Branching
    over: float  # the greatest of the errors that were met, each as a multiple of what is allowed
    passes: bool

    @property
    def share(self) -> float:
        """How much of the limits the errors that were found take up."""
        return self.over * _USUAL_SHARE

    @property
    def is_loose(self) -> bool:
        """Whether the proof alone kept the program so fine."""
        return self.share < 1 / LOOSEST and self.noise < _COARSEST and not self.branching.exhaustive

    @property
    def size(self) -> int:
        """The bits of the partial products, which is enough to compare two programs for one model."""
        program = self.branching.difference.program
        return sum(
            abs(weight).bit_length() * span.bits
            for op in program.operations
            if isinstance(op, ops.Affine)
            for row in op.weights
            for weight, span in zip(row, program.spans[op.sources[0]], strict=True)
        )


class Search:
    """Over the efforts, for one way of pricing weights."""

    def __init__(
        self, model: Model, rows: Floats, options: Options, finish: Callable[[Program], Program]
    ) -> None:
        self.model, self.options, self.finish = model, options, finish
        self.judge = Judge(model, calibration(rows, options, model), options)
        domain, generator = self.judge.rows.domain, np.random.default_rng(options.seed)
        self.ends = domain.ends
        # Every part of the ranges counts alike, however seldom the user's rows go there.
        spanning = spread_over(self.ends[0], self.ends[1], 2 * FIT_ROWS, generator)
        for values, column in zip(spanning.T, model.columns, strict=True):
            if column.categories:
                values[:] = generator.integers(len(column.categories), size=len(values))
        spanning = domain.as_codes_give(spanning, ~domain.categorical)
        if options.keeps_tolerance:
            spanning = np.vstack([spanning, generator.permutation(rows)[: len(spanning)]])
        self.spanning = spanning
        ranges = dict(zip(model.outputs, output_ranges(model, spanning), strict=True))
        self.first_noise = _FIRST_NOISE * min(
            limit / ranges[name] for name, limit in options.max_errors.items()
        )
        self.efforts = _EFFORTS if isinstance(model, Graph) else _EFFORTS[:1]
        self._bisections: dict[_Effort, _Bisection] = {}

    @property
    def trials(self) -> list[Trial]:
        return [trial for bisection in self._bisections.values() for trial in bisection.trials]

    def best(self) -> Trial | None:
        """The smallest program whose proof is forecast to succeed."""
        found = []
        for effort in self.efforts:
            if effort not in self._bisections:
                self._bisections[effort] = _Bisection(self, effort)
            if best := self._bisections[effort].coarsest():
                found.append(best)
            if (best and not best.is_loose) or all(trial.share > 1 for trial in self.trials):
                break
        return min(found, key=lambda trial: trial.size, default=None)

    def proves(self, trial: Trial) -> bool:
        if trial.branching.prove(_PATIENCE):
            return True
        next(each for each in self._bisections.values() if trial in each.trials).failed(trial)
        return False


class _Bisection:
    """Over the noise, at one effort."""

    def __init__(self, search: Search, effort: _Effort) -> None:
        self.search, self.effort, self.eased = search, effort, effort != _EFFORTS[0]
        options = dataclasses.replace(
            search.options, headroom_bits=effort.headroom_bits, looseness=effort.looseness
        )
        model, rows = search.model, search.spanning
        self.awake = awakened(model, rows) if self.eased and isinstance(model, Graph) else None
        model = self.awake.model if self.awake else model
        self.lower = lowering_for(model, calibration(rows, options, model), options)
        self.trials: list[Trial] = []
        self.failed_proofs = 0

    def _attempt(self, noise: float) -> Trial:
        search, options, program = self.search, self.search.options, self.lower(noise)
        program = search.finish(self.awake.restored(program) if self.awake else program)
        difference = Difference(search.model, program, search.ends, options.max_errors, many_boxes=self.eased)
        branching = Branching(difference, self.effort.work * WORK)
        search_worst(difference, _ROUNDS_IN_A_TRIAL)
        usual = search.judge(program).bound / options.tolerance if options.keeps_tolerance else 0.0
        passes = max(difference.worst.max(), usual) <= 1 and branching.looks_provable()
        share = 1.0 if branching.exhaustive else _USUAL_SHARE
        _log.debug("noise %.3g: worst error %s of the limit, passes: %s", noise, difference.worst, passes)
        return Trial(noise, branching, max(float(difference.worst.max()) / share, usual), passes)

    @property
    def _passed(self) -> Trial | None:
        return max(
            (trial for trial in self.trials if trial.passes), key=lambda trial: trial.noise, default=None
        )

    def _next_noise(self) -> float | None:
        """Error is roughly proportional to noise. None when there is no more to gain."""
        if not self.trials:
            return float(np.clip(self.search.first_noise, _FINEST, _COARSEST))
        passed, close = self._passed, self.effort.close_enough
        coarser = [t for t in self.trials if not t.passes and (not passed or t.noise > passed.noise)]
        failed = min(coarser, key=lambda t: t.noise, default=None)
        if failed and failed.share < self.effort.least_share and self.effort != self.search.efforts[-1]:
            return None
        if passed and failed:
            return sqrt(passed.noise * failed.noise) if failed.noise > close * passed.noise else None
        if passed:
            step = float(np.clip(1 / max(passed.over, 1e-9), close**2, 8))
            return min(passed.noise * step, _COARSEST) if passed.noise < _COARSEST else None
        assert failed
        # Each further miss suggests a floor that noise does not explain, so stride ever longer towards it.
        step = min(max(failed.over, 1.0), 64) * 1.25 ** (len(coarser) ** 2)
        step = min(step, _LONGEST_FOR_A_PROOF) if failed.over <= 1 else step
        return max(failed.noise / step, _FINEST) if failed.noise > _FINEST else None

    def coarsest(self) -> Trial | None:
        if self.failed_proofs == _PROOFS:
            return None
        for _ in progress(range(_TRIALS), "choosing widths"):
            if (noise := self._next_noise()) is None:
                break
            try:
                self.trials.append(self._attempt(noise))
            except TooWide:
                if not self.search.trials:
                    raise
                break
        return self._passed

    def failed(self, trial: Trial) -> None:
        """The forecast missed a hard spot, which the trials just finer are likely to share."""
        near = trial.noise / min(
            _BELOW_A_FAILED_PROOF * float(trial.branching.bounds.max()), _LONGEST_FOR_A_PROOF
        )
        self.trials = [t for t in self.trials if t.noise < near] + [Trial(near, trial.branching, 1.0, False)]
        self.failed_proofs += 1
