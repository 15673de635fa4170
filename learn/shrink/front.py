"""The programs that the students have proposed, each with its size and its score."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from netlathe.gen import prices
from netlathe.gen.devices import Device
from netlathe.gen.judge.accuracy import DropScore, Evaluator
from netlathe.gen.parallel import schedule_parallel
from netlathe.learn.shrink.streaming import Streaming
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.models.base import Model
from netlathe.reference.program import Program
from netlathe.reference.refit import FrontPoint, Removal

_FORECAST_ERROR = 1.3  # a student that could not beat a forecast will not beat this many times as much


@dataclass(frozen=True, eq=False)
class Candidate:
    kind: str
    description: str
    program: Program
    # Estimated: unrolled, or for a stream at the rate that was asked for. On ECP5 and iCE40, the placed cells.
    lut: int
    score: DropScore
    fidelity: Fidelity | None  # of a program that keeps the float model, and follows it row by row
    removal: Removal | None
    blocks: int = 0  # the LUTs that a streamed core's DSP blocks and block RAMs are worth
    refusal: CheckError | InputError | None = None  # why no core can be built for it, if none can
    late: float = 0  # the nanoseconds by which it misses --max-latency

    @property
    def price(self) -> int:
        return self.lut + self.blocks


@dataclass(frozen=True, eq=False)
class Front:
    evaluator: Evaluator
    device: Device
    mhz: float
    max_luts: int | None = None
    # The share of its usual work that each student should do; the clock has no part in it.
    effort: float = 1.0
    deadline: float = math.inf  # on the monotonic clock
    streaming: Streaming | None = None  # what is asked of the core, if it is a streamed one
    lateness: Callable[[Program], float] | None = None
    kind: str = ""  # of the student that holds this view
    candidates: list[Candidate] = field(default_factory=list)
    # The work that waits until every student has had a turn, each with the LUTs that it expects to reach.
    postponed: list[tuple[Callable[[], None], float]] = field(default_factory=list)

    def view(self, kind: str) -> "Front":
        """The same front, for one student to propose to."""
        return replace(self, kind=kind)

    @property
    def rows(self) -> Floats:
        """The rows that `score` wants answers for, [row, column]. They never change. Fit nothing to them."""
        return self.evaluator.rows

    @property
    def max_drop(self) -> float:
        """The points that may be lost. Under --min-accuracy this may be zero or negative."""
        return self.evaluator.max_drop

    @property
    def out_of_time(self) -> bool:
        """Whether a student should stop, once it has proposed what it has."""
        return time.monotonic() > self.deadline

    def score(self, answers: Codes) -> DropScore:
        """Score classes [row] or values [row, output] for `rows`. It is cheap, and records nothing."""
        return self.evaluator.score(answers)

    def score_model(self, model: Model) -> DropScore:
        """Likewise, for a float model's answers."""
        return self.score(model.classes(self.rows) if model.labels else model.scores(self.rows))

    def propose(
        self,
        program: Program,
        description: str,
        *,
        removal: Removal | None = None,
        fidelity: Fidelity | None = None,
    ) -> Candidate:
        """Estimate, judge and record a program. `description` says what it is, as in "a network of 40 tables"."""
        score = self.evaluator.score_program(program, fidelity)
        made = self._sized(Candidate(self.kind, description, program, 0, score, fidelity, removal))
        if self.lateness and score.qualifies and not made.refusal:
            # Timing takes several schedules, which are wasted on a design that is too large to be chosen.
            made = replace(made, late=self.lateness(program) if made.lut <= self.luts_to_beat else math.inf)
        self.candidates.append(made)
        return made

    def _sized(self, candidate: Candidate) -> Candidate:
        if not self.streaming:
            estimate = schedule_parallel(candidate.program, self.device, self.mhz).estimate
            return replace(candidate, lut=estimate.cells or estimate.lut)
        try:
            size = self.streaming.size(candidate.program)
        except (CheckError, InputError) as refusal:
            return replace(candidate, refusal=refusal)
        lut = self.device.logic_cells(size) or size.lut
        return replace(candidate, lut=lut, blocks=prices.DSP * size.dsp + prices.BLOCK_RAM * size.bram)

    @property
    def buildable(self) -> list[Candidate]:
        return [each for each in self.candidates if not each.refusal]

    def fits(self, luts: float) -> bool:
        return self.max_luts is not None and luts <= self.max_luts

    def should_grow(self, luts: float, score: DropScore) -> bool:
        """Whether the design that is wanted is larger than one of this size and score."""
        return not score.qualifies or self.fits(luts)

    def best(self, kind: str | None = None) -> Candidate | None:
        """The most accurate that qualifies and fits `max_luts`; failing that, the smallest that qualifies.

        Only those that are in time count, or else the quickest.
        """
        good = [each for each in self.buildable if each.score.qualifies and kind in (None, each.kind)]
        least = min((each.late for each in good), default=0)
        good = [each for each in good if each.late == least]
        if fitting := [each for each in good if self.fits(each.lut)]:
            return min(fitting, key=lambda each: (each.score.drop, each.price))
        return min(good, key=lambda each: (each.price, each.score.drop), default=None)

    @property
    def luts_to_beat(self) -> float:
        """A larger design than this cannot be chosen, so a student that needs more may give up."""
        best = self.best()
        return max(best.price, self.max_luts or 0) if best and not best.late else math.inf

    @property
    def expected_luts(self) -> float:
        """The size to beat, if the work that waits does as well as it expects."""
        return min([self.luts_to_beat, *(max(luts, self.max_luts or 0) for _, luts in self.postponed)])

    def contend(self, may_win: Callable[[float], bool], search: Callable[[], None]) -> None:
        """Search, if that may beat the best size. One that is only forecast counts, until it proves too hopeful."""
        expected = self.expected_luts

        def reconsider() -> None:
            if self.luts_to_beat > _FORECAST_ERROR * expected and may_win(self.luts_to_beat):
                search()

        if may_win(expected):
            search()
        elif expected < self.luts_to_beat:
            self.postponed.append((reconsider, math.inf))

    def points(self, chosen: Candidate) -> tuple[FrontPoint, ...]:
        """The candidates than which none is both smaller and more accurate, and the best of each kind."""
        kept = {chosen, *(self.best(kind) for kind in {each.kind for each in self.candidates})}
        points, least = [], math.inf
        for each in sorted(self.buildable, key=lambda each: (each.lut, each.score.drop)):
            score = each.score
            if score.drop < least or each in kept:
                verdict = (score.qualifies, each is chosen)
                points.append(
                    FrontPoint(each.lut, score.drop, *verdict, each.kind, each.description, score.reason)
                )
            least = min(least, score.drop)
        return tuple(points)
