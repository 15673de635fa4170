"""Choosing the schedule, and for a folded core the number of multipliers."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Literal

from msgspec import structs

from netlathe.gen import refusals
from netlathe.gen.budget import Budget, Excess
from netlathe.gen.candidates import (
    MAX_UNROLLED_WEIGHTS,
    Foldings,
    least_unrolled_luts,
    require_unrollable,
    unrolled,
)
from netlathe.gen.core import Core
from netlathe.gen.folded.program import Plan
from netlathe.gen.options import Options
from netlathe.gen.schedule import FOLD_ABOVE_LUTS, Schedule
from netlathe.gen.search import Quantised, TooLarge
from netlathe.gen.wiring import Beats
from netlathe.reference import operations as ops
from netlathe.reference.errors import CheckError
from netlathe.reference.program import Program

_WEIGHTS_A_LUT = 2  # unrolled, a weight takes several LUTs, so nearly all would have to round to zero

Choice = tuple[Quantised, Core]
_log = logging.getLogger(__name__)


def too_many_to_unroll(weights: int, luts: float) -> bool:
    return weights > min(MAX_UNROLLED_WEIGHTS, _WEIGHTS_A_LUT * luts)


class Chooser:
    def __init__(
        self,
        quantise: Callable[[Options], Quantised],
        options: Options,
        wanted: Schedule,
        budget: Budget,
        clock: float | None,
    ) -> None:
        self.wanted, self.budget, self.clock = wanted, budget, clock
        self._quantise, self._options = quantise, options
        self._priced: dict[str, Quantised] = {}

    def _made(self, pricing: Literal["digits", "bits"], most_luts: int | None = None) -> Quantised:
        if pricing not in self._priced:
            self._priced[pricing] = self._quantise(
                replace(self._options, pricing=pricing, most_luts=most_luts)
            )
        return self._priced[pricing]

    def for_adders(self) -> Quantised:
        return self._made("digits")

    def for_memory(self) -> Quantised:
        options = self._options
        same = options.tolerance == 0 or None not in (options.weight_bits, options.activation_bits)
        return self._made("digits" if same and not self.wanted.reloadable else "bits")

    def _unrollable(self, budget: Budget) -> Program | Excess:
        """The program to unroll, unless it is plainly too large."""
        if not (most := budget.limit("lut")):
            return self.for_adders().program
        try:
            least = least_unrolled_luts(program := self._made("digits", most).program)
        except TooLarge as found:
            least = found.least_luts
        return Excess("lut", least, most, at_least=True) if least > most else program

    def _hopping(self, made: Quantised) -> Quantised:
        if made.program.hop == self.wanted.hop:
            return made  # a copy would be planned a second time
        return Quantised(structs.replace(made.program, hop=self.wanted.hop), made.fidelity)

    def for_stages(self, weights: int) -> Quantised:
        from netlathe.gen.choose_streamed import may_fit, stores_weights

        if not stores_weights(self.wanted, self.budget, weights):
            made = self._hopping(self.for_adders())
            if may_fit(made.program, self.wanted, self.budget, self.clock):
                return made
        return self._hopping(self.for_memory())

    def for_array(self) -> Program:
        """Its neurons share their tables, of which an array would otherwise need one for each."""
        return self.for_memory().program

    def of_stream(self, core: Core, stages: Quantised) -> Quantised:
        """The program that a streamed model's core runs."""
        return self.for_memory() if core.arch == "folded" else stages

    def parallel(self, budget: Budget) -> Core | Excess:
        if isinstance(program := self._unrollable(budget), Excess):
            return program
        core = unrolled(program, budget, self.clock or budget.device.default_mhz, self.wanted.stream_bits)
        return budget.excess(core.estimate) or core

    @cached_property
    def foldings(self) -> Foldings:
        mhz = self.clock or self.budget.device.folded_mhz
        return Foldings(Plan.of(self.for_memory().program), self.budget, mhz, self.wanted.stream_bits)

    def folded(self) -> Choice:
        foldings, interval = self.foldings, self.wanted.interval
        size = self.wanted.multipliers or (
            foldings.smallest_within(interval) if interval else foldings.fastest() or 1
        )
        if not size:
            raise refusals.too_slow(foldings, interval or 0)
        if not foldings.fits(size):
            raise refusals.too_large(foldings, size, interval)
        free = not (self.wanted.multipliers or interval)
        core = foldings.with_spare_dsps(size) if free else foldings.core(size)
        if self.wanted.multipliers and core.multipliers < size:
            _log.info(
                f"This model can use {core.multipliers} multipliers at most, so the core has that many."
            )
        if note := refusals.stream_bits_note(foldings, size, core):
            _log.info(note)
        return self._unrolled_instead(core) or (self.for_memory(), core)

    def _unrolled_instead(self, folded: Core) -> Choice | None:
        """A network of comparators and gates has no arithmetic to share, so its sequencing may cost more than it saves."""
        steps = self.foldings.plan.operations
        arithmetic = any(isinstance(op, ops.Iterate | ops.Divide | ops.Table) for op in steps)
        if arithmetic or self.foldings.plan.jobs or self.wanted.multipliers or self.wanted.reloadable:
            return None
        if not isinstance(core := self.parallel(replace(self.budget, lut=folded.estimate.lut)), Core):
            return None
        _log.info("Folding would make this core larger and slower, so it is unrolled.")
        return self.for_adders(), core

    def check_beats(self) -> None:
        interval, stream_bits = self.wanted.interval, self.wanted.stream_bits
        if interval and stream_bits:
            quantised = self.for_memory() if self.wanted.must_fold else self.for_adders()
            beats = Beats.of(quantised.program, stream_bits)
            if (needed := max(beats.sample, beats.result)) > interval:
                raise CheckError(
                    f"--interval {interval} cannot be met: a sample or its result takes {needed:,} beats.\n"
                    f"Raise --stream-bits, or use --interval {needed}."
                )

    def only_parallel(self) -> Choice:
        if isinstance(core := self.parallel(self.budget), Excess):
            raise refusals.unrolled_too_large(core, self.foldings, self.wanted.interval)
        return self.for_adders(), core

    def cheapest(self, interval: int) -> Choice:
        foldings = self.foldings
        if not (size := foldings.smallest_within(interval)):
            return self.only_parallel()
        folded = foldings.core(size)
        cheaper = replace(self.budget, lut=min(folded.price, self.budget.limit("lut") or folded.price))
        core = self.parallel(cheaper if foldings.fits(size) else self.budget)
        if isinstance(core, Core) and (core.price <= folded.price or not foldings.fits(size)):
            return self.for_adders(), core
        return self.folded()

    def fastest(self, weights: int) -> Choice:
        unlimited = self.budget.limit("lut") is None
        budget = replace(self.budget, lut=FOLD_ABOVE_LUTS) if unlimited else self.budget
        if too_many_to_unroll(weights, budget.limit("lut") or 0):
            _log.info(f"The model has {weights:,} weights, far too many to unroll, so the core is folded.")
            return self.folded()
        program = self._unrollable(budget)
        if isinstance(program, Program) and any(isinstance(op, ops.Iterate) for op in program.operations):
            return self.folded()
        if isinstance(core := program if isinstance(program, Excess) else self.parallel(budget), Core):
            return self.for_adders(), core
        _log.info(f"Unrolled, the core would take {core.amount}, so it is folded.")
        return self.folded()


def choose(
    quantise: Callable[[Options], Quantised],
    options: Options,
    wanted: Schedule,
    budget: Budget,
    clock: float | None,
    weights: int = 0,
    streamed: bool = False,
) -> Choice:
    """The program and its core. `quantise` is called at most once for each way of pricing weights.

    `weights` counts those of the float model that are not zero, which may spare one of the calls.
    `streamed` is whether that model has windows or state.
    """
    if wanted.arch == "parallel":
        require_unrollable(weights)
    chooser = Chooser(quantise, options, wanted, budget, clock)
    if streamed:
        from netlathe.gen.choose_streamed import choose_streamed  # slow to load

        made = chooser.for_stages(weights)
        core = choose_streamed(made.program, wanted, budget, clock, chooser.for_array)
        return chooser.of_stream(core, made), core
    chooser.check_beats()
    if wanted.must_fold:
        return chooser.folded()
    if wanted.arch == "parallel" or wanted.interval == 1:
        return chooser.only_parallel()
    return chooser.cheapest(wanted.interval) if wanted.interval else chooser.fastest(weights)
