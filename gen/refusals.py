"""Why a core cannot be had, and the nearest options that would give one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from netlathe.gen.budget import Budget, Excess
from netlathe.gen.candidates import Foldings
from netlathe.gen.core import Core
from netlathe.gen.devices import DEVICES
from netlathe.gen.schedule import Schedule
from netlathe.gen.timely import Timed
from netlathe.reference.errors import CheckError

if TYPE_CHECKING:
    from netlathe.gen.engine.sizing import Engines
    from netlathe.gen.streamed.schedule import Streamings

_FEWEST_USEFUL_BITS = 3
_STREAM_BITS = (32, 16, 8)  # the usual widths of a bus
_MANY_FLIP_FLOPS = 2000  # fewer are not worth a change of interface
_NARROWER = "a higher --tolerance or a lower --weight-bits"


def _error(core: str, excess: Excess, budget: Budget, fixes: list[str]) -> CheckError:
    advice = (
        f"Use {', or '.join(fixes)}."
        if fixes
        else f"No known part holds it: use {_NARROWER}, or a smaller model."
    )
    return CheckError(f"{core} needs {excess.amount}, and {budget.describe(excess)}.\n{advice}")


def _higher_limit(excess: Excess, budget: Budget) -> list[str]:
    whole = getattr(budget.device.capacity, excess.resource, excess.needed)
    if excess.at_least or excess.resource == "ff" or excess.needed > whole:
        return []
    return [f"--max-{excess.resource}s {excess.needed}"]


def _other_part(foldings: Foldings, multipliers: int) -> list[str]:
    budget = foldings.budget
    parts = [
        (part, part.capacity.lut) for part in DEVICES.values() if part.capacity and part != budget.device
    ]
    for part, _ in sorted(parts, key=lambda pair: (pair[0].family != budget.device.family, pair[1])):
        if replace(foldings, budget=replace(budget, device=part), mhz=part.folded_mhz).fits(multipliers):
            return [f"--device {part.name}"]
    return []


def _what_fits(foldings: Foldings, by_interval: bool, most: int | None = None) -> list[str]:
    if not (size := foldings.fastest(most)):
        return []
    clocks = foldings.interval(size)
    return [
        f"--interval {clocks}" if by_interval else f"--multipliers {size} (a sample every {clocks:,} clocks)"
    ]


def _in_beats(foldings: Foldings) -> list[Foldings]:
    """The same cores with narrow streams, the widest first. A long word then lies in RAM, and not in flip-flops."""
    program = foldings.plan.program
    widest = 0 if foldings.stream_bits else max(program.input.bits, program.output.bits)
    return [replace(foldings, stream_bits=bits) for bits in _STREAM_BITS if bits < widest]


def _narrow_stream(foldings: Foldings, multipliers: int, interval: int | None) -> list[str]:
    for narrow in _in_beats(foldings):
        size = narrow.smallest_within(interval) if interval else multipliers
        if size and narrow.fits(size):
            return [f"--stream-bits {narrow.stream_bits}"]
    return []


def _fits_in_beats(foldings: Foldings, by_interval: bool, most: int | None = None) -> list[str]:
    for narrow in _in_beats(foldings):
        if fixes := _what_fits(narrow, by_interval, most):
            return [f"--stream-bits {narrow.stream_bits} {fixes[0]}"]
    return []


def stream_bits_note(foldings: Foldings, multipliers: int, core: Core) -> str | None:
    """Advice for a folded core that fits, but spends most of its flip-flops on holding whole words."""
    for narrow in _in_beats(foldings) if core.estimate.ff >= _MANY_FLIP_FLOPS else []:
        other = narrow.core(multipliers)
        if narrow.fits(multipliers) and 2 * other.estimate.ff <= core.estimate.ff:
            return (
                f"With --stream-bits {narrow.stream_bits}, the core would take {other.estimate.ff:,} flip-flops in "
                f"place of {core.estimate.ff:,}, and a sample every {other.interval_cycles:,} clocks."
            )
    return None


def too_large(foldings: Foldings, multipliers: int, interval: int | None) -> CheckError:
    core, budget = foldings.core(multipliers), foldings.budget
    excess = budget.excess(core.estimate)
    assert excess
    narrow = _narrow_stream(foldings, multipliers, interval)
    fixes = narrow + _what_fits(foldings, bool(interval), multipliers)
    fixes = fixes or _fits_in_beats(foldings, bool(interval), multipliers)
    fixes += _higher_limit(excess, budget) or ([] if narrow else _other_part(foldings, multipliers))
    if excess.resource == "bram" and foldings.plan.jobs:
        bits = max(job.weights.bits for job in foldings.plan.jobs.values())
        if (fewer := bits * excess.allowed // excess.needed) >= _FEWEST_USEFUL_BITS:
            fixes.append(f"about --weight-bits {fewer}, at a cost in accuracy")
    described = f"With {core.multipliers} multiplier{'s' * (core.multipliers != 1)}, the folded core"
    return _error(described, excess, budget, fixes)


def unrolled_too_large(excess: Excess, foldings: Foldings, interval: int | None) -> CheckError:
    fixes = _what_fits(foldings, bool(interval)) or _fits_in_beats(foldings, bool(interval))
    if fixes and not interval:
        fixes = [f"--arch folded {fixes[0]}"]
    fixes += _higher_limit(excess, foldings.budget)
    fixes = fixes or [f"--arch folded {fix}" for fix in _other_part(foldings, 1)]
    described = f"Only a parallel core meets --interval {interval}. It" if interval else "The parallel core"
    return _error(described, excess, foldings.budget, fixes)


def too_slow(foldings: Foldings, interval: int) -> CheckError:
    least = min(map(foldings.interval, foldings.sizes[-3:]))
    return CheckError(
        f"--interval {interval} cannot be met by a folded core: the fastest takes a sample every {least:,} clocks.\n"
        f"Use --interval {least}, or --arch parallel."
    )


def too_late(quickest: Timed, wanted: Schedule) -> CheckError:
    core, budget = quickest.core, quickest.budget
    given = {
        "--clock": quickest.clock,
        "--multipliers": wanted.multipliers,
        "--arch": wanted.arch == "folded",
        "--max-luts": budget.lut,
        "--max-dsps": budget.dsp is not None,
    }
    fixes = [f"--max-latency {math.ceil(quickest.nanoseconds)}"]
    if binding := [option for option, value in given.items() if value]:
        fixes.append(f"change {' or '.join(binding)}")
    fixes += ["a larger --device"] * (core.arch != "parallel" and bool(budget.device.capacity))
    return CheckError(
        f"--max-latency {budget.latency:g} cannot be met on {budget.device.name}: the quickest core that fits "
        f"takes {quickest.nanoseconds:,.1f} ns, which is {core.latency_cycles:,} clocks at {quickest.most_mhz:g} MHz.\n"
        f"Use {', or '.join(fixes)}, or allow more error for a smaller circuit."
    )


def stream_too_slow(streamings: Streamings, slowest_clock: Streamings, interval: int) -> CheckError:
    planner = streamings.planner
    least, steps = planner.least_interval(), planner.chain.steps
    if least <= interval:
        # Its fastest form is past the budget, and was not built.
        limit = streamings.budget.limit("lut") or 0
        return stream_too_large(streamings, Excess("lut", limit, limit, at_least=True), interval)
    beats, fixes = steps * planner.beats.sample, [f"--interval {least}"]
    if beats > interval:
        reason = f"a sample comes in {beats:,} beats"
        fixes += ["a higher --stream-bits"] * (steps <= interval)
    elif streamings.recurs:
        reason = f"at {streamings.mhz:g} MHz, its recurrence takes {least:,} clocks a sample"
        fixes += ["a lower --clock"] * (slowest_clock is streamings)
    else:
        reason = f"its layers and its result need {least:,} clocks a sample"
    return CheckError(f"--interval {interval} cannot be met: {reason}.\nUse {', or '.join(fixes)}.")


def stream_too_large(streamings: Streamings, excess: Excess, interval: int) -> CheckError:
    fitting, budget = streamings.fastest(), streamings.budget
    fixes = [f"--interval {fitting.interval_cycles}"] if fitting else []
    fixes += _higher_limit(excess, budget) or (["a larger --device"] if budget.device.capacity else [])
    return _error(f"At a sample every {interval:,} clocks, the streamed core", excess, budget, fixes)


def engine_too_large(engines: Engines, core: Core, wanted: Schedule) -> CheckError:
    budget, fitting = engines.budget, engines.balanced()
    excess, fixes = budget.excess(core.estimate), []
    assert excess
    if not budget.excess(fitting.estimate):
        clocks = fitting.interval_cycles
        by_size = f"--multipliers {fitting.multipliers} (a sample every {clocks:,} clocks)"
        fixes.append(f"--interval {clocks}" if wanted.interval else by_size)
    fixes += _higher_limit(excess, budget) or ["a larger --device"]
    described = (
        f"With its layers in turn on {core.multipliers} multiplier{'s' * (core.multipliers != 1)}, the core"
    )
    return _error(described, excess, budget, fixes)


def engine_too_slow(engines: Engines, interval: int) -> CheckError:
    least = engines.fastest().interval_cycles
    return CheckError(
        f"--interval {interval} cannot be met: with its layers in turn on one array, the fastest core that fits takes a sample every {least:,} clocks.\n"
        f"Use --interval {least}, or a larger --device."
    )
