"""`--max-error`: the search for the coarsest program whose worst error can be proven within the limits."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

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
from netlathe.gen.proof.tape import Unprovable
from netlathe.gen.search import Quantised
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.errors import CheckError
from netlathe.reference.guarantees import Proof, WorstError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.names import quoted
from netlathe.reference.program import Program
from netlathe.support.progress import progress

_log = logging.getLogger(__name__)
Built = TypeVar("Built")
_WORK = 2e10  # that a proof is expected to take at most, which is about ten seconds
_SECOND_TRY = 2  # times that, where the model would otherwise be refused
_PATIENCE = 2.0  # times that, before a proof that was expected to succeed is given up
_HEADROOM_BITS = 2  # more only loosened the bounds on the benchmarks
# Where a neuron may be on or off, its relaxation spreads an error about this much further than the neuron does.
_LOOSENESS = 3.0
_LONGEST_FOR_A_PROOF = 4  # step in the noise, where the errors are small enough and only their bounds are not
_TRIALS, _PROOFS = 12, 3
_CLOSE_ENOUGH = 1.1  # between a passing noise and a failing one
_FIRST_NOISE = 1 / 8  # of the limit: the worst error is some 5 times the RMS, and its bound more
_FINEST, _COARSEST = 1e-8, 1.0
_USUAL_SHARE = 0.6  # of its bound, that the worst error found makes up
_ROUNDS_IN_A_TRIAL, _LAST_ROUNDS = 4, 64  # of the search for the worst error
# Once the limit is proven: ratios of the bound to the worst error found, and the share of the work that each is worth.
_TIGHTENING = ((1.5, 0.25), (3.5, 1.0))


@dataclass(frozen=True, eq=False)
class _Trial:
    noise: float
    branching: Branching
    over: float  # the greatest of the errors that were met, each as a multiple of what is allowed
    passes: bool


class _Search:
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
        self.spanning, self.work = spanning, _WORK
        self.lower = lowering_for(model, calibration(spanning, options, model), options)
        ranges = dict(zip(model.outputs, output_ranges(model, spanning), strict=True))
        self.first_noise = _FIRST_NOISE * min(
            limit / ranges[name] for name, limit in options.max_errors.items()
        )
        self.trials: list[_Trial] = []
        self.failed_proofs = 0

    def ease_the_proof(self) -> bool:
        """If only the proof stood in the way, start again with more work, and logic that spares it from ruling things out."""
        within = any(t.branching.difference.worst.max() <= 1 for t in self.trials)
        if self.work > _WORK or not (within and isinstance(self.model, Graph)):
            return False
        awake, options = (
            awakened(self.model, self.spanning),
            dataclasses.replace(self.options, headroom_bits=_HEADROOM_BITS, looseness=_LOOSENESS),
        )
        lower = lowering_for(awake.model, calibration(self.spanning, options, awake.model), options)
        self.lower, self.trials = lambda noise: awake.restored(lower(noise)), []
        self.work, self.failed_proofs = _SECOND_TRY * _WORK, 0
        return True

    def attempt(self, noise: float) -> _Trial:
        program = self.finish(self.lower(noise))
        difference = Difference(self.model, program, self.ends, self.options.max_errors)
        branching = Branching(difference, self.work)
        search_worst(difference, _ROUNDS_IN_A_TRIAL)
        usual = self.judge(program).bound / self.options.tolerance if self.options.keeps_tolerance else 0.0
        passes = max(difference.worst.max(), usual) <= 1 and branching.looks_provable()
        share = 1.0 if branching.exhaustive else _USUAL_SHARE
        _log.debug("noise %.3g: worst error %s of the limit, passes: %s", noise, difference.worst, passes)
        self.trials.append(
            _Trial(noise, branching, max(float(difference.worst.max()) / share, usual), passes)
        )
        return self.trials[-1]

    def next_noise(self) -> float | None:
        """Error is roughly proportional to noise. None when there is no more to gain."""
        if not self.trials:
            return float(np.clip(self.first_noise, _FINEST, _COARSEST))
        passed = max((t for t in self.trials if t.passes), key=lambda t: t.noise, default=None)
        coarser = [t for t in self.trials if not t.passes and (not passed or t.noise > passed.noise)]
        failed = min(coarser, key=lambda t: t.noise, default=None)
        if passed and failed:
            return sqrt(passed.noise * failed.noise) if failed.noise > _CLOSE_ENOUGH * passed.noise else None
        if passed:
            step = float(np.clip(1 / max(passed.over, 1e-9), _CLOSE_ENOUGH**2, 8))
            return min(passed.noise * step, _COARSEST) if passed.noise < _COARSEST else None
        assert failed
        # Each further miss suggests a floor that noise does not explain, so stride ever longer towards it.
        step = min(max(failed.over, 1.0), 64) * 1.25 ** (len(coarser) ** 2)
        step = min(step, _LONGEST_FOR_A_PROOF) if failed.over <= 1 else step
        return max(failed.noise / step, _FINEST) if failed.noise > _FINEST else None

    def best(self) -> _Trial | None:
        """The coarsest trial whose proof is forecast to succeed."""
        if self.failed_proofs == _PROOFS:
            return None
        for _ in progress(range(_TRIALS), "choosing widths"):
            if (noise := self.next_noise()) is None:
                break
            try:
                self.attempt(noise)
            except TooWide:
                if not self.trials:
                    raise
                break
        return max((t for t in self.trials if t.passes), key=lambda t: t.noise, default=None)

    def proves(self, trial: _Trial) -> bool:
        if trial.branching.prove(_PATIENCE):
            return True
        # The forecast missed a hard spot, which the trials just finer are likely to share.
        near = trial.noise / min(_CLOSE_ENOUGH**2 * float(trial.branching.bounds.max()), _LONGEST_FOR_A_PROOF)
        self.trials = [t for t in self.trials if t.noise < near] + [_Trial(near, trial.branching, 1.0, False)]
        self.failed_proofs += 1
        return False

    def refusal(self) -> CheckError:
        branching = min(self.trials, key=lambda t: t.over).branching
        difference = branching.difference
        if (
            self.options.keeps_tolerance
            and (verdict := self.judge(difference.program)).bound > self.options.tolerance
        ):
            return CheckError(
                f"A tolerance of {self.options.tolerance:g}% cannot be met: the finest design {verdict.cause}.\n"
                "Raise --tolerance."
            )
        if difference.worst.max() <= 1:
            return CheckError(
                "--max-error cannot be proven: no error over it was found, but the bounds stay too loose in the time "
                "allowed.\nRaise --max-error, narrow the inputs with --input-range, or give them fewer bits with "
                "--input-format, so that every code can be checked."
            )
        name, worst = list(_worst_errors(difference).items())[int(difference.worst.argmax())]
        place = ", ".join(f"{column} = {value:.6g}" for column, value in list(worst.at.items())[:8])
        widths = ", or allow more bits" * bool(self.options.output_formats or self.options.fixes_a_width)
        return CheckError(
            f"--max-error {worst.allowed:g} cannot be met: in the best design, {quoted(name)} is {worst.found:.4g} from "
            f"the float model at {place}.\nRaise --max-error, or keep such inputs out with --input-range{widths}."
        )


def _worst_errors(difference: Difference) -> dict[str, WorstError]:
    columns, rows = [column.name for column in difference.model.columns], difference.rows(difference.worst_at)
    return {
        name: WorstError(allowed=limit, found=share * limit, at=dict(zip(columns, row, strict=True)))
        for name, limit, share, row in zip(
            difference.names,
            difference.limits.tolist(),
            difference.worst.tolist(),
            rows.tolist(),
            strict=True,
        )
    }


def _with_proof(fidelity: Fidelity, branching: Branching) -> Fidelity:
    difference = branching.difference
    if not branching.exhaustive:
        search_worst(difference, _LAST_ROUNDS)
        for ratio, share in _TIGHTENING:
            branching.refine(np.clip(ratio * difference.worst, 1e-9, 1), share * _WORK)
    assert (difference.worst <= branching.bounds).all(), "an error was found above its proven bound"
    return replace(
        fidelity,
        proven_error=dict(
            zip(difference.names, (branching.bounds * difference.limits).tolist(), strict=True)
        ),
        proof=Proof(
            codes_checked=branching.codes_checked, boxes=branching.boxes, worst=_worst_errors(difference)
        ),
    )


class Prover:
    """A proof takes far longer than its forecast, so it waits until a core has been chosen for the program."""

    def __init__(self, model: Model, rows: Floats, finish: Callable[[Program], Program]) -> None:
        """`finish` makes the program that is built from the lowered one, and the proof is of its result."""
        self.model, self.rows, self.finish = model, rows, finish
        self._searches: dict[str, _Search] = {}  # by the way of pricing weights
        self._proposed: list[tuple[Quantised, _Search, _Trial]] = []

    def propose(self, options: Options) -> Quantised:
        try:
            if not (search := self._searches.get(options.pricing)):
                search = self._searches[options.pricing] = _Search(
                    self.model, self.rows, options, self.finish
                )
            if not (best := search.best() or (search.ease_the_proof() and search.best())):
                raise search.refusal()
        except Unprovable as reason:
            raise CheckError(
                f"--max-error cannot be proven for this model: it has too many input codes to check them all, and {reason}.\n"
                "Give the inputs fewer bits with --input-format, or use --tolerance instead."
            ) from None
        program = best.branching.difference.program
        fidelity = search.judge(program).fidelity
        made = Quantised(
            program, fidelity if options.keeps_tolerance else replace(fidelity, tolerance_percent=None)
        )
        self._proposed.append((made, search, best))
        return made

    def proven_choice(
        self, choose: Callable[[Callable[[Options], Quantised]], tuple[Quantised, Built]]
    ) -> tuple[Quantised, Built]:
        """What `choose` makes of our proposals. After a proof fails, they are finer, or end in a refusal."""
        while True:
            made, built = choose(self.propose)
            search, trial = next((s, t) for each, s, t in self._proposed if each.fidelity is made.fidelity)
            if made.fidelity and search.proves(trial):
                return Quantised(made.program, _with_proof(made.fidelity, trial.branching)), built
