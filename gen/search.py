"""The search for the coarsest program that stays within the tolerance."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from math import sqrt

import numpy as np

from netlathe.gen.adjustable import adjustable_lowering, at_all_thresholds
from netlathe.gen.balancing import balanced
from netlathe.gen.candidates import least_unrolled_luts
from netlathe.gen.families import exact_program, has_uniform_widths, lowering_for
from netlathe.gen.folded.schedule import schedule_folded
from netlathe.gen.graph.int8_ports import needs_no_rounding
from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.population import JUDGING_SEED
from netlathe.gen.judge.rows import calibration
from netlathe.gen.judge.verdict import Judge, Verdict
from netlathe.gen.options import MAX_TOLERANCE, Options
from netlathe.gen.quantise.uniform import narrowest
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.errors import CheckError, NetlatheError
from netlathe.reference.models.base import Model
from netlathe.reference.operations import Table
from netlathe.reference.program import Program
from netlathe.support.progress import progress

_TRIALS = 12
_UNPRICED_BITS = (10, 14)
_CLOSE_ENOUGH = 1.06  # between a passing noise and a failing one
_NEARLY_SPENT = 0.95  # of the limit; what is left is within the scatter from one trial to the next
# The bound scatters by this factor, so a miss by less does not rule out a coarser trial.
_SCATTER, _SECOND_CHANCES = 1.05, 2
_PART_SCATTER = 1.4
_FINEST, _COARSEST = 1e-9, 1.0
_WITH_FIXED_WIDTH = 1.15  # the free widths may add this much to the error that the fixed one causes


@dataclass(frozen=True)
class Quantised:
    program: Program
    fidelity: Fidelity | None  # none for a refitted network, which does not try to follow the float model


@dataclass
class TooLarge(Exception):
    """Any unrolled core would take more than `Options.most_luts`."""

    least_luts: int


@dataclass(frozen=True)
class _Trial:
    noise: float
    program: Program
    verdict: Verdict


def _next_noise(passed: _Trial | None, failed: _Trial | None, limit: float, attempt: int) -> float | None:
    """Error is roughly proportional to noise. None when there is no more to gain."""
    if passed and (passed.verdict.overall >= _NEARLY_SPENT * limit or passed.noise >= _COARSEST):
        return None
    if passed and failed:
        if failed.noise <= passed.noise * _CLOSE_ENOUGH:
            return None
        low, high = max(passed.verdict.bound, limit / 8), failed.verdict.bound
        share = np.clip(np.log(limit / low) / np.log(high / low), 0.2, 0.8)
        return float(passed.noise * (failed.noise / passed.noise) ** share)
    if passed:
        # The bound on a rare class scatters, and can often be balanced, so the overall error steers.
        error = max(passed.verdict.overall, passed.verdict.bound / _PART_SCATTER, limit / 8)
        return min(passed.noise * limit / error, _COARSEST)
    assert failed
    if failed.noise <= _FINEST:
        return None
    # Each further miss suggests a floor that noise does not explain, so stride ever longer towards it.
    return max(failed.noise * limit / failed.verdict.bound * 0.95 / sqrt(2) ** (attempt * attempt), _FINEST)


def _search(attempt_at: Callable[[float], _Trial], limit: float) -> _Trial:
    """The noisiest trial within the limit, else the last and finest."""
    passed = failed = None
    noise, second_chances = max(limit / 100, _FINEST), _SECOND_CHANCES
    for attempt in progress(range(_TRIALS), "choosing widths"):
        trial = attempt_at(noise)
        if passed and second_chances and limit < trial.verdict.bound <= _SCATTER * limit:
            noise, second_chances = noise * _SCATTER, second_chances - 1
            continue
        passed, failed = (trial, failed) if trial.verdict.bound <= limit else (passed, trial)
        if (following := _next_noise(passed, failed, limit, attempt)) is None:
            break
        noise = following
    return passed or trial


def _while_it_may_fit(attempt_at: Callable[[float], _Trial], options: Options, noise: float) -> _Trial:
    """A trial with hardly a bit to spare is about as small as the last will be."""
    trial = attempt_at(noise)
    spent = max(trial.verdict.bound, 2 * trial.verdict.overall) >= options.tolerance
    if options.most_luts and spent and (least := least_unrolled_luts(trial.program)) > options.most_luts:
        raise TooLarge(least)
    return trial


def _with_uniform_widths(
    trials: Callable[[Options], Callable[[float], _Trial]], options: Options
) -> _Trial | None:
    @cache
    def at(weight_bits: int, activation_bits: int) -> _Trial:
        fixed = replace(options, weight_bits=weight_bits, activation_bits=activation_bits)
        return trials(fixed)(_slight_noise(options))

    if not (found := narrowest(lambda *widths: at(*widths).verdict.bound, options, _WITH_FIXED_WIDTH)):
        return None
    best = at(found.weight_bits, found.activation_bits)
    if options.activation_bits is None and any(isinstance(op, Table) for op in best.program.operations):
        # A table doubles with each bit, so those widths are worth choosing one by one.
        priced = _search(trials(replace(options, weight_bits=found.weight_bits)), found.limit)
        if priced.verdict.bound <= found.limit and priced.program.streamed:
            return priced
        if priced.verdict.bound <= found.limit:
            device = options.device
            return min(
                best, priced, key=lambda t: schedule_folded(t.program, device, device.default_mhz).price
            )
    return best


def _unpriced(trials: Callable[[Options], Callable[[float], _Trial]], options: Options) -> _Trial | None:
    """A last try, with one width for everything. At any price, a value that seems not to matter may be dropped."""
    for bits in _UNPRICED_BITS:
        with suppress(NetlatheError):  # not every model can take fixed widths
            trial = trials(replace(options, weight_bits=bits, activation_bits=bits))(_slight_noise(options))
            if trial.verdict.bound <= options.tolerance:
                return trial
    return None


def _cannot_be_met(finest: Verdict, options: Options) -> CheckError:
    dictated = bool(options.input_formats or options.output_formats)
    fixes = [f"raise --tolerance above {finest.bound:.3g}"] * (finest.bound < MAX_TOLERANCE)
    fixes += ["use finer formats"] * dictated + ["narrow the inputs with --input-range"] * bool(
        options.input_ranges
    )
    fix = ", or ".join(fixes) or "check that the rows are in the units that the model expects"
    return CheckError(
        f"A tolerance of {options.tolerance:g}% cannot be met{' with the formats given' * dictated}: "
        f"the finest design {finest.cause}.\n{fix[0].upper()}{fix[1:]}."
    )


def _quantise(model: Model, judge: Judge, options: Options) -> Quantised:
    sets = judge.rows
    if options.tolerance == 0 or needs_no_rounding(model, options):
        program = exact_program(model, sets, options)
        return Quantised(program, judge(program).fidelity)

    def trials(fixed: Options) -> Callable[[float], _Trial]:
        lower = (adjustable_lowering if options.threshold_input else lowering_for)(model, sets, fixed)

        def attempt_at(noise: float) -> _Trial:
            program = lower(noise)
            verdict = judge(program)
            trial = _Trial(
                noise,
                program,
                at_all_thresholds(verdict, program, judge) if options.threshold_input else verdict,
            )
            only_a_part = trial.verdict.overall <= options.tolerance < trial.verdict.bound
            if only_a_part and (other := balanced(program, judge)):
                return min(trial, _Trial(noise, other, judge(other)), key=lambda each: each.verdict.bound)
            return trial

        return attempt_at

    if options.pricing == "bits" and has_uniform_widths(model):
        if found := _with_uniform_widths(trials, options):
            return Quantised(found.program, found.verdict.fidelity)
        if options.reloadable:
            raise CheckError(
                f"A reloadable core cannot meet a tolerance of {options.tolerance:g}%.\nRaise --tolerance."
            )
    attempt_at = trials(options)
    if not options.fixes_a_width:
        best = _search(partial(_while_it_may_fit, attempt_at, options), options.tolerance)
        if best.verdict.bound > options.tolerance:
            best = _unpriced(trials, options) or best
        if best.verdict.bound > options.tolerance:
            raise _cannot_be_met(best.verdict, options)
    else:
        best = attempt_at(_slight_noise(options))
        if options.weight_bits is None or options.activation_bits is None:
            best = _search(attempt_at, max(options.tolerance, best.verdict.bound * _WITH_FIXED_WIDTH))
    return Quantised(best.program, best.verdict.fidelity)


class Quantiser:
    """Integer programs for a model, calibrated on `rows` [row, column]. Those of one job share the rows that they make."""

    def __init__(self, model: Model, rows: Floats) -> None:
        self.model, self.rows = model, rows
        self._last: Judge | None = None

    @property
    def domain(self) -> Domain | None:
        return self._last.rows.domain if self._last else None

    def _judge(self, options: Options) -> Judge:
        if not (self._last and options == replace(self._last.options, pricing=options.pricing)):
            self._last = None  # its rows are freed before the next are made
            self._last = Judge(self.model, calibration(self.rows, options, self.model), options)
        return self._last

    def __call__(self, options: Options) -> Quantised:
        try:
            return _quantise(self.model, self._judge(options), options)
        except CheckError:
            if options.seed == JUDGING_SEED:
                raise
        # Every seed ends with the same last try, so a refusal is never just bad luck with one.
        options = replace(options, seed=JUDGING_SEED)
        return _quantise(self.model, self._judge(options), options)


def quantise(model: Model, rows: Floats, options: Options) -> Quantised:
    return Quantiser(model, rows)(options)


def _slight_noise(options: Options) -> float:
    """Rounding noise far below the tolerance, for the widths that a trial leaves free."""
    return options.tolerance / 100 / 64
