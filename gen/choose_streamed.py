"""Choosing the core of a program with windows or state."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from netlathe.gen import refusals
from netlathe.gen.budget import DEFAULT_SHARE, Budget
from netlathe.gen.core import Core
from netlathe.gen.engine.plan import obstacle
from netlathe.gen.engine.sizing import Engines
from netlathe.gen.schedule import FOLD_ABOVE_LUTS, Schedule
from netlathe.gen.streamed.schedule import Streamings
from netlathe.reference.errors import InputError
from netlathe.reference.program import Program

# A weight takes several LUTs in adders, even a few bits at a time. With fewer to spare, most weights are stored.
_LUTS_A_WEIGHT = 4
_MOST_THAT_ROUTES = 0.95  # of a part, which leaves room for the estimate's error and for a bridge
_SLOWER_CLOCKS = [0.8**n for n in range(1, 10)]  # shares of the usual one

_log = logging.getLogger(__name__)


def stores_weights(wanted: Schedule, budget: Budget, weights: int) -> bool:
    """Whether most weights will lie in memory, and so should be priced by their bits."""
    return wanted.must_fold or weights * _LUTS_A_WEIGHT > (budget.limit("lut") or FOLD_ABOVE_LUTS)


def may_fit(program: Program, wanted: Schedule, budget: Budget, clock: float | None) -> bool:
    """False where a stage a layer is too large even at its slowest. Neurons that share their tables may then fit."""
    if wanted.arch == "parallel" or budget.limit("lut") is None:
        return True
    streamings = Streamings(program, budget, clock or budget.device.folded_mhz, wanted.stream_bits)
    return streamings.fits(streamings.planner.slowest_interval())


def _in_time(streamings: Streamings, interval: int, clock: float | None) -> Streamings:
    """A recurrence takes fewer clocks a step at a slower clock, which is ours to choose unless the user has."""
    for share in [] if clock or not streamings.recurs else _SLOWER_CLOCKS:
        if streamings.planner.within(interval):
            break
        streamings = streamings.at(int(streamings.budget.device.folded_mhz * share))
    return streamings


def _at_interval(streamings: Streamings, interval: int, clock: float | None) -> Core:
    slowed = _in_time(streamings, interval, clock)
    if not (core := slowed.within(interval)):
        raise refusals.stream_too_slow(streamings, slowed, interval)
    if excess := streamings.budget.excess(core.estimate):
        raise refusals.stream_too_large(streamings, excess, interval)
    if slowed is not streamings:
        _log.info(f"To take a sample every {interval:,} clocks, the core is pipelined for a slower clock.")
    return core


def _slowed(core: Core) -> Core:
    _log.info(
        f"At full speed the core would be too large, so a sample takes {core.interval_cycles:,} clocks."
    )
    return core


def _fastest(streamings: Streamings) -> Core:
    if core := streamings.fastest():
        return _slowed(core) if core.interval_cycles > streamings.planner.least_interval() else core
    budget = streamings.budget
    if budget.lut is None and (whole := budget.device.capacity):
        # There is no smaller kind of core to fall back on, so this one may have more than its usual share.
        roomy = replace(budget, lut=round(whole.lut * _MOST_THAT_ROUTES))
        if core := Streamings(streamings.program, roomy, streamings.mhz, streamings.stream_bits).fastest():
            _log.info(
                f"Even at its slowest, the core takes over {DEFAULT_SHARE:.0%} of {budget.device.name}."
            )
            return _slowed(core)
    return _at_interval(streamings, streamings.planner.slowest_interval(), streamings.mhz)


def _stage_a_layer(streamings: Streamings, wanted: Schedule, clock: float | None) -> Core:
    planner, budget = streamings.planner, streamings.budget
    if wanted.interval:
        return _at_interval(streamings, wanted.interval, clock)
    if wanted.arch:
        interval = planner.slowest_interval() if wanted.must_fold else planner.least_interval()
        return _at_interval(streamings, interval, streamings.mhz)
    if budget.limit("lut") is None:
        return _modest(streamings).fastest() or _fastest(streamings)
    return _fastest(streamings)


def _modest(streamings: Streamings) -> Streamings:
    if streamings.budget.limit("lut") is not None:
        return streamings
    budget = replace(streamings.budget, lut=FOLD_ABOVE_LUTS)
    return Streamings(streamings.program, budget, streamings.mhz, streamings.stream_bits)


def _one_array(engines: Engines, wanted: Schedule) -> Core:
    if wanted.multipliers:
        core = engines.with_multipliers(wanted.multipliers)
    elif not wanted.interval:
        core = engines.balanced()
    elif timely := engines.within(wanted.interval):
        core = timely
    elif engines.budget.excess((core := engines.fastest()).estimate) is None:
        raise refusals.engine_too_slow(engines, wanted.interval)
    if engines.budget.excess(core.estimate):
        raise refusals.engine_too_large(engines, core, wanted)
    if core.multipliers < (wanted.multipliers or 0):
        _log.info(
            f"{core.multipliers} multipliers are as fast as {wanted.multipliers} here, so the core has that many."
        )
    return core


def _cheaper(streamings: Streamings, engines: Engines, wanted: Schedule, clock: float | None) -> Core:
    """Where neither kind will do, the error is that of the one that comes nearer."""
    assert wanted.interval
    budget, cores = engines.budget, [engines.within(wanted.interval)]
    cores += [streamings.within(wanted.interval)] if streamings.fits(wanted.interval) else []
    if fitting := [core for core in cores if core and not budget.excess(core.estimate)]:
        return min(fitting, key=lambda core: core.price)
    if streamings.fastest(engines.fastest().interval_cycles):
        return _stage_a_layer(streamings, wanted, clock)
    return _one_array(engines, wanted)


def _in_turn(core: Core) -> Core:
    _log.info(
        "A stage for each layer would be too large, so one array of multipliers runs the layers in turn."
    )
    return core


def _faster(streamings: Streamings, engines: Engines, wanted: Schedule) -> Core:
    array = engines.balanced()
    if core := streamings.fastest(
        math.inf if engines.budget.excess(array.estimate) else array.interval_cycles
    ):
        return _slowed(core)
    return _in_turn(_one_array(engines, wanted))


def choose_streamed(
    program: Program,
    wanted: Schedule,
    budget: Budget,
    clock: float | None,
    for_array: Callable[[], Program] | None = None,
) -> Core:
    """A stage for each layer, or one array for all: whichever is faster, or at a given interval cheaper.

    An array runs the program from `for_array`, which is asked for only where an array may win.
    """
    settings = budget, clock or budget.device.folded_mhz, wanted.stream_bits
    if (reason := obstacle(program)) and wanted.multipliers:
        raise InputError(
            f"--multipliers sizes one array for all the layers, which cannot run this model: {reason}.\n"
            "Use --interval to set its speed."
        )
    if reason or wanted.arch == "parallel":
        return _stage_a_layer(Streamings(program, *settings), wanted, clock)
    rough = Engines(program, *settings)

    @cache
    def arrays() -> Engines:
        other = for_array() if for_array else program
        return rough if other is program else Engines(other, *settings)

    if wanted.must_fold:
        return _one_array(arrays(), wanted)
    # With its weights in memory either way, a stage a layer seldom wins, and takes minutes to size.
    if stores_weights(wanted, budget, rough.weights):
        core = arrays().within(wanted.interval) if wanted.interval else arrays().balanced()
        if core and not budget.excess(core.estimate):
            return _in_turn(core)
    streamings = Streamings(program, *settings)
    if wanted.interval:
        return _cheaper(streamings, arrays() if rough.in_time(wanted.interval) else rough, wanted, clock)
    if (modest := _modest(streamings)).fits(modest.planner.least_interval()):
        return _fastest(modest)
    return _faster(modest, arrays(), wanted)
