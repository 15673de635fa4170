"""`--max-error`: proposing programs, proving the one that is chosen, and saying why none could be."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from netlathe.gen import provable
from netlathe.gen.options import Options
from netlathe.gen.proof.branching import Branching, search_worst
from netlathe.gen.proof.difference import Difference
from netlathe.gen.proof.tape import Unprovable
from netlathe.gen.provable import LOOSEST, Search, Trial
from netlathe.gen.search import Quantised
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.errors import CheckError
from netlathe.reference.guarantees import Proof, WorstError
from netlathe.reference.models.base import Model
from netlathe.reference.names import quoted
from netlathe.reference.program import Program

Built = TypeVar("Built")
_LAST_ROUNDS = 64  # of the search for the worst error
# Once the limit is proven, the bound is brought down towards these multiples of the worst error found. The first is
# worth a little work, and the second as much again as the proof.
_TIGHT, _TIGHT_ENOUGH = 1.5, 0.98 * LOOSEST


def _refusal(search: Search) -> CheckError:
    difference = min(search.trials, key=lambda t: t.over).branching.difference
    if (
        search.options.keeps_tolerance
        and (verdict := search.judge(difference.program)).bound > search.options.tolerance
    ):
        return CheckError(
            f"A tolerance of {search.options.tolerance:g}% cannot be met: the finest design {verdict.cause}.\n"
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
    widths = ", or allow more bits" * bool(search.options.output_formats or search.options.fixes_a_width)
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
        branching.refine(np.clip(_TIGHT * difference.worst, 1e-9, 1), provable.WORK / 4)
        branching.refine(np.clip(_TIGHT_ENOUGH * difference.worst, 1e-9, 1), branching.work)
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
        self._searches: dict[str, Search] = {}  # by the way of pricing weights
        self._proposed: list[tuple[Quantised, Search, Trial]] = []

    def propose(self, options: Options) -> Quantised:
        try:
            if not (search := self._searches.get(options.pricing)):
                search = self._searches[options.pricing] = Search(self.model, self.rows, options, self.finish)
            if not (best := search.best()):
                raise _refusal(search)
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
