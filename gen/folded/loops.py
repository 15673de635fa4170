"""Operations that feed a register back to itself."""

from collections.abc import Sequence

from netlathe.gen.folded.lanes import Held, Machine, Stream, Sweep, Vector, plain_offset
from netlathe.gen.folded.timetable import EARLIEST, Rhythm
from netlathe.gen.netlist.arithmetic import division_step, natural, saturate
from netlathe.gen.netlist.lookup import look_up
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import Sum, add_up, low_bits
from netlathe.gen.rtl.circuit import ONE
from netlathe.reference import operations as ops
from netlathe.reference.ports import Span, hull


def _ones(bits: int) -> int:
    return (1 << bits) - 1


def _group_ends(sweep: Sweep, sizes: Sequence[int]) -> tuple[Wire, Wire, list[int]]:
    """Whether a lane is its group's first; then a pulse in the clock after each group, and the times of those."""
    machine, times, lanes = sweep.machine, [], 0
    last = machine.ends(sweep.valid, sizes)
    for size in sizes:
        lanes += size
        times.append(sweep.times[lanes - 1] + 1)
    first = machine.drive(machine.signal("first", 1), last, sweep.valid, reset=1)
    return first, machine.delayed(machine.both(last, sweep.valid), 1, cleared=True), times


def _keep_best(sweep: Sweep, x: Wire, first: Wire, greatest: bool) -> tuple[Wire, Wire]:
    """The register with the best lane so far, and when it takes a new one. The earlier lane wins a tie."""
    machine, best = sweep.machine, sweep.machine.signal("best", x.high)
    stays = machine.netlist.compare(best, ">=", x) if greatest else machine.netlist.compare(x, ">=", best)
    taking = machine.both(sweep.valid, machine.netlist.choose(first, ONE, machine.unless(ONE, stays)))
    return machine.drive(best, x, taking), taking


def reduction(machine: Machine, op: ops.Reduce, x: Vector, before: ops.Spans, after: ops.Spans) -> Vector:
    netlist = machine.netlist
    # Taken in the order in which they can finish, groups are likeliest to follow the stream.
    groups = [sorted(group, key=lambda lane: (x[lane].ready, lane)) for group in op.groups]
    order = sorted(range(len(groups)), key=lambda group: x[groups[group][-1]].ready)
    members = [lane for group in order for lane in groups[group]]
    sweep = Sweep(machine, [[x[lane] for lane in members]], [hull(before[lane] for lane in members)])
    if op.kind == "add":
        offset = plain_offset(hull(after))
        bits = (hull(after).high - offset).bit_length()
        (term,) = sweep.settle([low_bits(netlist, sweep.operands[0], bits)])
    else:
        wire, offset = add_up(netlist, sweep.operands[0])
        (term,) = sweep.settle([wire])
    first, done, times = _group_ends(sweep, [len(groups[group]) for group in order])
    if op.kind == "add":
        result = machine.signal("total", _ones(bits))
        so_far = netlist.choose(first, constant(-offset % (1 << bits)), result)
        machine.drive(result, netlist.add(so_far, term), sweep.valid)
    else:
        result, _ = _keep_best(sweep, term, first, op.kind == "max")
    lanes = dict(zip(order, Stream(result, offset, done, times).lanes, strict=True))
    return [lanes[group] for group in range(len(groups))]


def best_index(machine: Machine, op: ops.ArgBest, x: Vector, before: ops.Spans) -> Vector:
    sweep = Sweep(machine, [x], [hull(before)])
    (wire,) = sweep.settle([add_up(machine.netlist, sweep.operands[0])[0]])
    first, done, times = _group_ends(sweep, [len(x)])
    _, taking = _keep_best(sweep, wire, first, op.kind == "max")
    return Stream(
        machine.register("index", machine.counter(sweep.valid, len(x)), taking), 0, done, times
    ).lanes


def division(
    machine: Machine, op: ops.Divide, sources: Sequence[Vector], before: Sequence[ops.Spans]
) -> Vector:
    """One bit of one quotient a clock. The dividend's low bits leave a register as the quotient's enter it."""
    netlist, bits = machine.netlist, op.bits
    vectors = list(zip(*ops.broadcast(*sources), strict=True))
    sweep = Sweep(machine, vectors, list(map(hull, before)), Rhythm(1, bits + 1))
    dividend, given = sweep.settle([natural(netlist, operand) for operand in sweep.operands])
    machine.timetable.occupy(sweep.times[0], sweep.times[-1] + bits)
    load, divisor = sweep.valid, machine.register("divisor", given, sweep.valid)
    overflow = machine.register("overflow", netlist.compare(dividend.above(bits), ">=", given), load)
    remainder, low = machine.signal("remainder", _ones(given.bits)), machine.signal("quotient", _ones(bits))
    fits, rest = division_step(netlist, remainder, low.bit(bits - 1), divisor)
    machine.drive(remainder, netlist.choose(load, dividend.above(bits).below(given.bits), rest))
    machine.drive(low, netlist.choose(load, dividend.below(bits), netlist.add(fits, low.below(bits - 1), 1)))
    sweep.wait(bits + 1)
    return sweep.stream(Sum.of(netlist.choose(overflow, constant(_ones(bits)), low))).lanes


def iteration(machine: Machine, op: ops.Iterate, x: Vector, before: ops.Spans) -> Vector:
    """A register and a table for each lane, stepping in place."""
    netlist, held = machine.netlist, [machine.hold(lane) for lane in x]
    states, seeds, steps = [], [], []
    for lane, span, index in zip(held, before, op.which, strict=True):
        curve = op.curves[index]
        seed = saturate(netlist, lane.number.within(span), curve.domain)
        visited = seed.span
        while (wider := hull([visited, curve.reach(visited)])) != visited:
            visited = wider
        offset = plain_offset(visited)
        bits = (visited.high - offset).bit_length()
        states.append(Held(machine.signal("state", _ones(bits)), offset))
        seeds.append((low_bits(netlist, seed.plus(-offset), bits), offset))
        following = look_up(netlist, curve, states[-1].number.within(visited))
        steps.append(low_bits(netlist, following.plus(-offset), bits))
    firsts, period = machine.follow(seeds, held), 1
    if machine.needs_stages(steps):
        steps, clocks = machine.block(steps)
        period += clocks
    start = max(firsts[0].ready, EARLIEST)
    machine.use(firsts[0], start)
    load = machine.timetable.pulses(start)
    changing = machine.timetable.pulses(start, op.steps + 1, Rhythm(1, period))
    for state, first, step in zip(states, firsts, steps, strict=True):
        machine.drive(state.wire, netlist.choose(load, first.wire, step), changing)
    return [state._replace(ready=start + op.steps * period + 1, changes=start + 1) for state in states]


def delay_line(machine: Machine, op: ops.Delay, x: Vector, before: ops.Spans) -> Vector:
    """A ring in RAM. Reset cannot clear that, so a count says how many taps are still empty.

    Those read as zero, or in a primed line as the first sample, which lies at the ring's start until it is full.
    """
    if op.depth == 1:
        return x
    netlist, span, lanes = machine.netlist, hull(before if op.primed else [*before, Span(0, 0)]), len(x)
    offset, taps = plain_offset(span), lanes * op.depth
    bits, size = (span.high - offset).bit_length(), 1 << (taps - 1).bit_length()
    sweep = Sweep(machine, [x], [hull(before)])
    (newest,) = sweep.settle([low_bits(netlist, sweep.operands[0].plus(-offset), bits)])
    ring = machine.memory("ring", size, _ones(bits))
    machine.write(ring, machine.counter(sweep.valid, size), newest, sweep.valid)

    start = sweep.times[-1] + 1
    reading = machine.timetable.pulses(start, taps)
    machine.timetable.occupy(sweep.times[0], start + lanes - 1 + op.primed)
    tap, last = machine.counter(reading, taps), machine.ends(reading, [taps])
    address, empty = machine.signal("address", size - 1), machine.signal("empty", taps - lanes)
    stride = netlist.choose(last, constant((lanes - taps + 1) % size), ONE)
    machine.drive(address, netlist.add(address, stride), reading, reset=(lanes - taps) % size)
    fewer = netlist.add(empty, constant(-lanes % (1 << empty.bits)))
    filling = machine.unless(machine.both(reading, last), netlist.compare(empty, "=", ZERO))
    machine.drive(empty, fewer, filling, reset=taps - lanes)
    written, lag = netlist.compare(tap, ">=", empty), machine.read_clocks + 1
    if op.primed:
        place = netlist.choose(written, address, machine.counter(reading, lanes))
        word = machine.read(ring, machine.register("place", place))
    else:
        written = machine.delayed(written, machine.read_clocks)
        word = machine.register(
            "tap", netlist.choose(written, machine.read(ring, address), constant(-offset))
        )
    valid = machine.delayed(reading, lag, cleared=True)
    return Stream(word, offset, valid, range(start + lag, start + lag + taps)).lanes
