"""The hardware at the start of a stage: line buffers for a window, and registers that repeat or unpack a step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import Sum, low_bits
from netlathe.gen.rtl.circuit import ONE
from netlathe.gen.streamed.buffers import delay_line
from netlathe.gen.streamed.circuit import StageCircuit
from netlathe.gen.streamed.hop import EndlessWindow
from netlathe.gen.streamed.stages import Coding, Lane, Stage
from netlathe.gen.streamed.ticks import Axis, Raster, repeated_run, ticks_of
from netlathe.reference.ports import Span, hull
from netlathe.reference.streams import Repeat, Unpack, Window


class Coded(NamedTuple):
    """`wire + offset`."""

    wire: Wire
    offset: int


@dataclass(frozen=True)
class Step:
    """Lanes that are ready `lag` clocks after a tick that gives a step, when `valid` is 1."""

    lanes: Mapping[Lane, Coded]
    valid: Wire
    lag: int


@dataclass(frozen=True)
class Position:
    """What the next tick will do."""

    takes: Wire = ONE
    gives: Wire = ONE
    outside: Callable[[int, int], Wire] = lambda row, column: ZERO  # whether a window's tap will be padding


def _recoded(circuit: StageCircuit, lane: Coded, coding: Coding) -> Wire:
    return low_bits(circuit.netlist, Sum.of(*lane).plus(-coding.offset), coding.bits)


def _raster_position(circuit: StageCircuit, raster: Raster, tick: Wire) -> Position:
    netlist, columns, ticks = circuit.netlist, raster.columns, len(raster.ticks.takes)
    (first_row, first_column), (last_row, last_column) = (
        divmod(raster.first, columns),
        divmod(ticks - 1, columns),
    )
    if last_column == columns - 1:
        column, row_ends = circuit.tally(tick, columns)
        row = circuit.tally(circuit.both(tick, row_ends), last_row + 1).value
    else:
        column, row = (circuit.signal("count", (1 << n.bit_length()) - 1) for n in (columns - 1, last_row))
        ending = circuit.all_of([tick, circuit.reaches(row, last_row), circuit.reaches(column, last_column)])
        row_ending = circuit.both(tick, circuit.reaches(column, columns - 1))
        restart = circuit.any_of([row_ending, ending])
        circuit.drive(column, netlist.add(column, ONE), tick, reset=0, restart=restart)
        circuit.drive(row, netlist.add(row, ONE), row_ending, reset=0, restart=ending)

    def at(axis: Axis, index: int, tap: int | None) -> bool:
        """Whether there is a position this far past the first; or, given a tap, whether that is padding there."""
        position, between = divmod(index, axis.stride)
        given = not between and 0 <= position < axis.positions
        return given if tap is None else not axis.inside(tap, min(max(position, 0), axis.positions - 1))

    def across(tap: int | None) -> Wire:
        return circuit.flag(
            column, [at(raster.across, (n - first_column) % columns, tap) for n in range(columns)]
        )

    def down(tap: int | None) -> Wire:
        # A row's last positions may be given while the next row comes in.
        late = first_column + (raster.across.positions - 1) * raster.across.stride >= columns
        now, before = (
            circuit.flag(row, [at(raster.down, n - first_row - lag, tap) for n in range(last_row + 1)])
            for lag in (0, 1)
        )
        return netlist.choose(
            circuit.flag(column, [late and n < first_column for n in range(columns)]), before, now
        )

    rows_in = circuit.flag(row, [n < raster.down.size for n in range(last_row + 1)])
    takes = circuit.both(rows_in, circuit.flag(column, [n < raster.across.size for n in range(columns)]))
    return Position(
        takes, circuit.both(across(None), down(None)), lambda a, b: circuit.any_of([down(a), across(b)])
    )


def position(circuit: StageCircuit, stage: Stage, tick: Wire) -> Position:
    if isinstance(stage.head, EndlessWindow):
        return Position(ONE, circuit.every(tick, stage.head.stride[0], ticks_of(stage.head).lead))
    if isinstance(stage.head, Window):
        return _raster_position(circuit, Raster.of(stage.head), tick)
    if isinstance(stage.head, Repeat):
        run, times = repeated_run(stage.head)
        run_ends = circuit.both(tick, circuit.tally(tick, run).at_end)
        return Position(circuit.cycle(run_ends, [n == 0 for n in range(times)]))
    return Position(circuit.cycle(tick, ticks_of(stage.head).takes.tolist()))


def window_sources(
    circuit: StageCircuit, stage: Stage, window: Window, lanes: Mapping[Lane, Coded]
) -> dict[Lane, Coded]:
    """The channels, in codes that have room for their padding."""
    (source,), padded, sources = window.sources, window.padded_taps, {}
    for channel in sorted({lane // window.taps for _, lane in stage.lanes(window.name)}):
        span, fill = stage.spans[source][channel], window.fill[channel] if window.fill else 0
        own = lanes.get((source, channel), Coded(ZERO, span.low))
        if any(padded) and not own.offset <= fill <= own.offset + own.wire.high:
            coding = Coding.of(hull([span, Span(fill, fill)]))
            own = Coded(_recoded(circuit, own, coding), coding.offset)
        sources[source, channel] = own
    return sources


def window_taps(
    circuit: StageCircuit,
    stage: Stage,
    window: Window,
    newest: Step,
    outside: Callable[[int, int], Wire],
    shift: Wire,
    digits: int = 1,
    fill_digit: Callable[[int], Wire] = constant,
) -> Step:
    """The taps, from channels that are shifted in `digits` pieces a tick. All arguments are timed as `shift` is."""
    raster, (source,), padded = Raster.of(window), window.sources, window.padded_taps
    places = list(product(range(raster.down.extent), range(raster.across.extent)))
    wanted = [(divmod(lane, window.taps), lane) for _, lane in stage.lanes(window.name)]
    ages = {lane: raster.age(*places[tap]) for (_, tap), lane in wanted}
    oldest: dict[int, int] = {}
    for (channel, _), lane in wanted:
        if newest.lanes[source, channel].wire.constant is None:
            oldest[channel] = max(oldest.get(channel, 0), ages[lane])
    line = {
        (channel, 0): circuit.register("newest", newest.lanes[source, channel].wire, shift)
        for channel in oldest
    }
    for younger, age in pairwise(sorted({0, *ages.values()})):
        channels = [channel for channel, most in oldest.items() if most >= age]
        delayed = delay_line(circuit, [line[c, younger] for c in channels], (age - younger) * digits, shift)
        line |= {(channel, age): wire for channel, wire in zip(channels, delayed, strict=True)}

    # Masking on the way into a register uses its reset, and no LUT.
    masked = any(padded[tap] for (_, tap), _ in wanted)
    masks = {
        tap: circuit.register("padding", outside(*places[tap]), shift)
        for tap in {t for (_, t), _ in wanted if padded[t]}
    }
    taps = {}
    for (channel, tap), lane in wanted:
        own, fill = newest.lanes[source, channel], window.fill[channel] if window.fill else 0
        wire = line.get((channel, ages[lane]), own.wire)
        if padded[tap]:
            wire = circuit.netlist.choose(masks[tap], fill_digit(fill - own.offset), wire)
        taps[window.name, lane] = Coded(circuit.register("tap", wire) if masked else wire, own.offset)
    return Step(taps, circuit.delayed(newest.valid, 1 + masked, cleared=True), newest.lag + 1 + masked)


def _repeated(circuit: StageCircuit, repeat: Repeat, step: Step, takes: Wire) -> dict[Lane, Coded]:
    (run, _), tick = repeated_run(repeat), step.valid
    latest = [circuit.signal("repeated", lane.wire.high) for lane in step.lanes.values()]
    for register, lane, again in zip(
        latest, step.lanes.values(), delay_line(circuit, latest, run - 1, tick), strict=True
    ):
        if run == 1:
            circuit.drive(register, lane.wire, circuit.both(tick, takes))
        else:
            circuit.drive(register, circuit.netlist.choose(takes, lane.wire, again), tick)
    lanes = zip(step.lanes.items(), latest, strict=True)
    return {(repeat.name, index): Coded(wire, lane.offset) for ((_, index), lane), wire in lanes}


def _unpacked(
    circuit: StageCircuit, stage: Stage, unpack: Unpack, step: Step, takes: Wire
) -> dict[Lane, Coded]:
    """Each channel's parts are loaded side by side, and shift out."""
    (source,), lanes = unpack.sources, {}
    for name, channel in stage.lanes(unpack.name):
        coding, later = stage.coding((name, channel)), None
        for index in reversed(range(channel * unpack.parts, (channel + 1) * unpack.parts)):
            part = _recoded(
                circuit, step.lanes.get((source, index), Coded(ZERO, stage.spans[source][index].low)), coding
            )
            later = circuit.register("part", circuit.netlist.choose(takes, part, later or part), step.valid)
        assert later
        lanes[name, channel] = Coded(later, coding.offset)
    return lanes


def head(circuit: StageCircuit, stage: Stage, arriving: Step, where: Position, held: bool) -> Step:
    """What the stage's operations read. If `held`, that stays until the next tick, as it does behind any head."""
    tick = arriving.valid
    if isinstance(stage.head, Window):
        newest = Step(
            window_sources(circuit, stage, stage.head, arriving.lanes), circuit.both(tick, where.gives), 0
        )
        return window_taps(circuit, stage, stage.head, newest, where.outside, tick)
    if isinstance(stage.head, Repeat):
        lanes = _repeated(circuit, stage.head, arriving, where.takes)
    elif isinstance(stage.head, Unpack):
        lanes = _unpacked(circuit, stage, stage.head, arriving, where.takes)
    elif held:
        lanes = hold(circuit, arriving.lanes, tick)
    else:
        return arriving
    return Step(lanes, circuit.delayed(tick, 1, cleared=True), 1)


def hold(circuit: StageCircuit, lanes: Mapping[Lane, Coded], tick: Wire) -> dict[Lane, Coded]:
    return {key: Coded(circuit.register("held", lane.wire, tick), lane.offset) for key, lane in lanes.items()}


def vectors(stage: Stage, names: Sequence[str], lanes: Mapping[Lane, Coded]) -> dict[str, list[Sum]]:
    """Values as numbers. A lane that does not matter is a constant."""
    return {
        name: [
            Sum.of(*lanes[name, index]).within(span) if (name, index) in lanes else Sum.fixed(span.low)
            for index, span in enumerate(stage.spans[name])
        ]
        for name in names
    }
