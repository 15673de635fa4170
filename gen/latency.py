"""Choosing the clock, the pipeline and the folding of the cheapest core within a limit on latency."""

import logging
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from netlathe.gen import refusals
from netlathe.gen.assemble import clock_for
from netlathe.gen.budget import Budget
from netlathe.gen.candidates import Foldings, least_unrolled_luts, unrolled
from netlathe.gen.choose import Choice, Chooser, choose, too_many_to_unroll
from netlathe.gen.core import Core
from netlathe.gen.engine.plan import obstacle
from netlathe.gen.engine.sizing import Engines
from netlathe.gen.folded.program import Plan
from netlathe.gen.options import Options
from netlathe.gen.schedule import Schedule
from netlathe.gen.search import Quantised
from netlathe.gen.streamed.schedule import Streamings
from netlathe.gen.timely import MARGIN, Timed, fastest_mhz, rounded_up
from netlathe.reference import operations as ops
from netlathe.reference.program import Program

_CLOCK_STEP, _INTERVAL_STEP = 1.2, 1.1  # between neighbouring trials
_WORTHWHILE = 0.97  # a core must cost less than this share of an earlier one, whose clock is nearer the usual
_FEWEST_CLOCKS = 2  # the input's register and the result's

_log = logging.getLogger(__name__)

Build = Callable[[], Core | None]


class Sizes(NamedTuple):
    """The cores of one schedule at one clock."""

    rising: Sequence[Build]  # the cheapest first; each gives nothing if it asks more than the schedule can do
    fastest: Build  # of those that fit


def _only(build: Build) -> Sizes:
    return Sizes([build], build)


def _first(count: int, holds: Callable[[int], bool]) -> int:
    """Exponential search, since the early cores are the quickest to build."""
    start, end = 0, 1
    while end < count and not holds(end - 1):
        start, end = end, 2 * end
    return bisect_left(range(count), True, start, min(end, count), key=holds)


def _intervals(most: int, least: int = 1) -> list[int]:
    count = math.ceil(math.log(max(most / least, 1), _INTERVAL_STEP))
    return sorted({least, *(int(most / _INTERVAL_STEP**n) for n in range(count))}, reverse=True)


@dataclass
class _Search:
    wanted: Schedule
    budget: Budget
    clock: float | None
    margin: float = MARGIN  # by which the pipeline is faster than the user's own clock
    best: Timed | None = None
    # Only cores that are tried whatever the limit count here, so that asking for this one's latency finds it again.
    quickest: Timed | None = None

    @property
    def limit(self) -> float:
        return self.budget.latency or math.inf

    @property
    def most_luts(self) -> float:
        return min(self.best.price if self.best else math.inf, self.budget.limit("lut") or math.inf)

    def _timed(self, core: Core | None, mhz: float) -> Timed | None:
        return Timed(core, self.budget, mhz, self.clock) if core else None

    def _is_frequent(self, timed: Timed) -> bool:
        return timed.core.interval_cycles <= (self.wanted.interval or math.inf)

    def offer(self, timed: Timed | None, always_tried: bool = False) -> bool:
        """Whether the core meets every limit."""
        if not (timed and timed.fits and self._is_frequent(timed)):
            return False
        if always_tried and (not self.quickest or timed.nanoseconds < self.quickest.nanoseconds):
            self.quickest = timed
        if not timed.is_late and (not self.best or timed.price < _WORTHWHILE * self.best.price):
            self.best = timed
        return not timed.is_late

    def _at(self, sizes: Sizes, mhz: float) -> tuple[float, float]:
        """Offer the smallest core that is in time. The better this clock does, the lower the result."""

        def far_enough(place: int) -> bool:
            timed = self._timed(sizes.rising[place](), mhz)
            if not timed or not timed.fits or (self.best and timed.price >= self.best.price):
                return True
            return self._is_frequent(timed) and not timed.is_late

        place = _first(len(sizes.rising), far_enough)
        found = self._timed(sizes.rising[place](), mhz) if place < len(sizes.rising) else None
        if not self.offer(found):
            found = found if self.best else self._timed(sizes.fastest(), mhz)
            if not self.offer(found, always_tried=True):
                return found.nanoseconds if found and self._is_frequent(found) else math.inf, math.inf
        assert found
        return 0, found.price

    def climb(self, sizes_at: Callable[[float], Sizes], usual: float, patience: int = 1) -> None:
        """Hill climbing from the usual clock, first to faster ones and then to slower."""
        if self.clock:
            self._at(sizes_at(self.clock * self.margin), self.clock * self.margin)
            return
        start, top = self._at(sizes_at(usual), usual), fastest_mhz(self.budget) * MARGIN
        for step in (_CLOCK_STEP, 1 / _CLOCK_STEP):
            mhz, record, misses = usual, start, 0
            while misses < patience and 1 < mhz < top:
                mhz = min(mhz * step, top)
                late, price = outcome = self._at(sizes_at(mhz), mhz)
                gains = late < record[0] or (late == record[0] and price < _WORTHWHILE * record[1])
                record, misses = (outcome, 0) if gains else (record, misses + 1)

    def _fewest_stages(self, build: Callable[[float], Core]) -> bool:
        """Fixed-point iteration: the clock that so many clocks need may itself call for more of them."""
        cycles = _FEWEST_CLOCKS
        while (mhz := rounded_up(1000 * cycles / self.limit)) <= fastest_mhz(self.budget):
            # The estimate of a clock is rounded to a tenth.
            core = build(mhz := mhz * MARGIN + 0.1)
            if self.offer(self._timed(core, mhz)):
                return True
            if core.latency_cycles <= cycles:
                break
            cycles = max(core.latency_cycles, int(cycles * _CLOCK_STEP))
        return False

    def _pipeline(self, program: Program, tables_in_a_row: int) -> bool:
        """Whether any parallel core is in time."""
        device = replace(self.budget.device, tables_in_a_row=tables_in_a_row)
        budget, cores = replace(self.budget, device=device), dict[float, Core]()

        def build(mhz: float) -> Core:
            if mhz not in cores:
                cores[mhz] = unrolled(program, budget, mhz, self.wanted.stream_bits)
            return cores[mhz]

        usual = self.clock * self.margin if self.clock else device.default_mhz
        self.offer(self._timed(build(usual), usual), always_tried=True)
        if build(usual).estimate.lut > 2 * self.most_luts:
            return True  # no pipeline halves the logic
        if not (self.clock or self._fewest_stages(build)):
            # Latency rises and falls with the rounding of stages, so one worse step proves little.
            self.climb(lambda mhz: _only(partial(build, mhz)), usual, patience=3)
        return any(not Timed(core, budget, mhz, self.clock).is_late for mhz, core in cores.items())

    def parallel(self, program: Program) -> None:
        if least_unrolled_luts(program) > self.most_luts:
            return
        usual = self.budget.device.tables_in_a_row
        has_tables = any(isinstance(op, ops.Lookup) for op in program.operations)
        for row in (usual, usual + 1, 0) if usual and has_tables else (0,):
            if self._pipeline(program, row):
                return

    def folded(self, program: Program) -> None:
        plan = Plan.of(program)

        def sizes_at(mhz: float) -> Sizes:
            foldings = Foldings(plan, self.budget, mhz, self.wanted.stream_bits)
            if self.wanted.multipliers:
                return _only(partial(foldings.core, self.wanted.multipliers))
            most = foldings.sizes[-1] if self.budget.limit("dsp") is None else None
            rising = [partial(foldings.core, size) for size in foldings.sizes]
            return Sizes(rising, lambda: foldings.core(foldings.fastest(most) or 1))

        self.climb(sizes_at, self.budget.device.folded_mhz)

    def _stages(self, program: Program, mhz: float) -> Sizes:
        streamings = Streamings(program, self.budget, mhz, self.wanted.stream_bits)
        least = streamings.planner.least_interval()
        if self.wanted.arch == "parallel" and not self.wanted.interval:
            return _only(partial(streamings.within, least))
        most = min(streamings.planner.slowest_interval(), self.wanted.interval or math.inf)
        return Sizes(
            [partial(streamings.within, n) for n in _intervals(int(most), least)], streamings.fastest
        )

    def _array(self, program: Program, mhz: float) -> Sizes:
        engines = Engines(program, self.budget, mhz, self.wanted.stream_bits)
        if self.wanted.multipliers:
            return _only(partial(engines.with_multipliers, self.wanted.multipliers))
        most = min(engines.with_multipliers(1).interval_cycles, self.wanted.interval or math.inf)
        return Sizes([partial(engines.within, n) for n in _intervals(int(most))], engines.fastest)

    def streamed(self, program: Program, for_array: Callable[[], Program] | None = None) -> None:
        usual, wanted = self.budget.device.folded_mhz, self.wanted
        one_array = wanted.arch != "parallel" and not obstacle(program)
        if one_array:
            self.climb(partial(self._array, for_array() if for_array else program), usual)
        if not (wanted.multipliers or (one_array and wanted.must_fold)):
            self.climb(partial(self._stages, program), usual)


def _search(chooser: Chooser, search: _Search, weights: int, streamed: bool) -> Quantised | None:
    """The program of the best core, if there is one."""
    wanted = search.wanted
    if streamed:
        search.streamed((made := chooser.for_stages(weights)).program, chooser.for_array)
        return chooser.of_stream(search.best.core, made) if search.best else None
    if wanted.arch != "parallel" and wanted.interval != 1:
        search.folded(chooser.for_memory().program)
    if not wanted.must_fold and not too_many_to_unroll(weights, search.most_luts):
        search.parallel(chooser.for_adders().program)
    if not search.best:
        return None
    return chooser.for_adders() if search.best.core.arch == "parallel" else chooser.for_memory()


def _clocked(timed: Timed) -> Core:
    if timed.clock and timed.reached_mhz < timed.clock * MARGIN:
        _log.info(f"The core has little time to spare at {timed.clock:g} MHz, so check it after routing.")
    return timed.clocked()


def choose_in_time(
    quantise: Callable[[Options], Quantised],
    options: Options,
    wanted: Schedule,
    budget: Budget,
    clock: float | None,
    weights: int = 0,
    streamed: bool = False,
) -> Choice:
    """As `choose`, for a budget that limits latency. The core carries its clock."""
    chooser = Chooser(quantise, options, wanted, budget, clock)
    for margin in (MARGIN, 1.0) if clock else (MARGIN,):
        search = _Search(wanted, budget, clock, margin)
        if (made := _search(chooser, search, weights, streamed)) and search.best:
            return made, _clocked(search.best)
    if search.quickest:
        raise refusals.too_late(search.quickest, wanted)
    # No core fits at any latency. The usual choice says why, unless it has a last resort.
    made, core = choose(quantise, options, wanted, budget, clock, weights, streamed)
    if (timed := Timed(core, budget, clock_for(core, clock), clock)).is_late:
        raise refusals.too_late(timed, wanted)
    return made, _clocked(timed)


def lateness(
    program: Program, wanted: Schedule, budget: Budget, clock: float | None, streamed: bool
) -> float:
    """The nanoseconds by which a refitted program's quickest core misses the limit, or 0."""
    search = _Search(wanted, budget, clock, margin=1.0)
    if streamed:
        search.streamed(structs.replace(program, hop=wanted.hop))
    else:
        (search.folded if wanted.must_fold else search.parallel)(program)
    if search.best:
        return 0
    return search.quickest.nanoseconds - search.limit if search.quickest else math.inf
