"""Operations in which each lane of the result needs one lane of each source: one copy of the logic serves all."""

from collections.abc import Sequence

import numpy as np

from netlathe.gen import prices
from netlathe.gen.folded.lanes import Lanewise, Machine, Sweep, Vector, plain_offset
from netlathe.gen.folded.weights import repeated, stored_depth
from netlathe.gen.netlist import arithmetic
from netlathe.gen.netlist.lookup import look_up
from netlathe.gen.netlist.nodes import ZERO, cone, constant
from netlathe.gen.netlist.operations import build_operation
from netlathe.gen.netlist.sums import Sum, add_up, low_bits, settle, weighted
from netlathe.gen.rtl.costs import logic_luts, rom_price
from netlathe.reference import operations as ops
from netlathe.reference.ports import Span, hull

_DEEPEST_JOINT_TABLE = 1 << 13


def is_scaling(op: ops.Affine) -> bool:
    """Whether each output needs one input at most."""
    return not op.loadable and all(len(row) - row.count(0) <= 1 for row in op.weights)


def _shift_right(sweep: Lanewise, x: Sum, shifts: Sequence[int]) -> Sum:
    netlist, bits = sweep.machine.netlist, x.span.bits
    amount, word = sweep.sequence(shifts), low_bits(netlist, x, bits)
    sign, rest = (word.bit(bits - 1), word.below(bits - 1)) if x.span.signed else (ZERO, word)
    bits -= x.span.signed
    for level in range(amount.bits):
        step = min(1 << level, bits)
        fill = netlist.choose(sign, constant((1 << step) - 1), ZERO)
        rest = netlist.choose(amount.bit(level), netlist.add(rest.above(step), fill, bits - step), rest)
    if not x.span.signed:
        return Sum.of(rest)
    return Sum.of(netlist.add(rest, netlist.invert(sign, 1), bits), -(1 << bits))


def _requantise(sweep: Lanewise, op: ops.Requantise, before: ops.Spans, after: ops.Spans) -> Sum:
    netlist, least = sweep.machine.netlist, min(op.shifts)
    x, extra = sweep.operands[0].floor(least), [shift - least for shift in op.shifts]
    if any(extra):
        # Saturating first keeps the shifter narrow, and saturating to whole bits needs no comparator.
        needed = hull(Span(s.low << k, (s.high + 1 << k) - 1) for s, k in zip(after, extra, strict=True))
        x = _shift_right(sweep, arithmetic.saturate(netlist, x, needed.binary), extra)
    reached = [Span(span.low >> k, span.high >> k) for span, k in zip(before, op.shifts, strict=True)]
    return _saturate_each(sweep, x, reached, after)


def _saturate_each(sweep: Lanewise, x: Sum, reached: Sequence[Span], limits: Sequence[Span]) -> Sum:
    """Comparators are needed only where lanes pass limits that differ."""
    netlist, joint = sweep.machine.netlist, hull(limits)
    x = arithmetic.saturate(netlist, x, joint)
    lanes = list(zip(limits, reached, strict=True))
    lows = [own.low if own.low > free.low else joint.low for own, free in lanes]
    highs = [own.high if own.high < free.high else joint.high for own, free in lanes]
    for ends, shared, greatest in ((lows, joint.low, True), (highs, joint.high, False)):
        if set(ends) != {shared}:
            x = arithmetic.best(netlist, [x, sweep.constant(ends)], greatest)
    return x


def _one_table(sweep: Lanewise, op: ops.Table, x: Sum, before: ops.Spans, luts_apart: float) -> Sum | None:
    """The curves written out end to end in one ROM, if that is smaller than a table for each."""
    machine = sweep.machine
    read = {
        index: Span(*map(op.curves[index].domain.clamp, span)) for index, span in _inputs(op, before).items()
    }
    reach = hull(op.curves[index].reach(span) for index, span in read.items())
    low, depth = plain_offset(reach), sum(span.high - span.low + 1 for span in read.values())
    if depth > _DEEPEST_JOINT_TABLE:
        return None
    words: list[int] = []
    starts = {}
    for index, span in read.items():
        starts[index] = len(words) - span.low
        words += [word - low for word in op.curves[index](np.arange(span.low, span.high + 1)).tolist()]
    stored = stored_depth(depth, max(words).bit_length(), False, machine.device, machine.ram_luts)
    price, size = min((rom_price(repeated(words, size), machine.device), size) for size in {depth, stored})
    if price + prices.LANE_ADDRESS_BIT * x.span.bits > luts_apart:
        return None
    code = _saturate_each(sweep, x, before, [read[index] for index in op.which])
    place = weighted(machine.netlist, [(code, 1), (sweep.constant([starts[index] for index in op.which]), 1)])
    address = low_bits(machine.netlist, place, (depth - 1).bit_length())
    word = sweep.look_up(
        machine.memory("curves", size, reach.high - low, repeated(words, size), False), address
    )
    sweep.wait(machine.read_clocks)
    return Sum.of(word, low)


def _inputs(op: ops.Table, before: ops.Spans) -> dict[int, Span]:
    """The range that each curve in use is given."""
    spans: dict[int, Span] = {}
    for index, span in zip(op.which, before, strict=True):
        spans[index] = hull([span, spans.get(index, span)])
    return spans


def _table(sweep: Lanewise, op: ops.Table, before: ops.Spans) -> Sum:
    netlist = sweep.machine.netlist
    x = settle(netlist, sweep.operands[0])
    results = {
        index: add_up(netlist, look_up(netlist, op.curves[index], x.within(span)))
        for index, span in _inputs(op, before).items()
    }
    wires = [wire for wire, _ in results.values()]
    apart = set(cone(wires)) - set(cone(term.wire for term in x.terms))
    luts = logic_luts(apart, netlist.device) + sum(wire.bits for wire in wires)
    joint = _one_table(sweep, op, x, before, luts) if len(results) > 1 else None
    return joint or sweep.choice([results[index] for index in op.which])


def _scaling(machine: Machine, op: ops.Affine, x: Vector, spans: ops.Spans) -> tuple[Sweep, Sum]:
    columns = [
        next((i for i, w in enumerate(row) if w), place % len(x)) for place, row in enumerate(op.weights)
    ]
    sweep = Sweep(machine, [[x[i] for i in columns]], [hull(spans[i] for i in columns)])
    gain = sweep.constant([row[i] for row, i in zip(op.weights, columns, strict=True)])
    product = arithmetic.multiply(machine.netlist, sweep.operands[0], gain)
    return sweep, weighted(machine.netlist, [(product, 1), (sweep.constant(op.bias), 1)])


def lane_logic(sweep: Lanewise, op: ops.Operation, before: Sequence[ops.Spans], after: ops.Spans) -> Sum:
    """The operation's result, given an operand for each of its sources."""
    if isinstance(op, ops.Requantise):
        result = _requantise(sweep, op, before[0], after)
    elif isinstance(op, ops.Table):
        result = _table(sweep, op, before[0])
    else:
        (result,) = build_operation(sweep.machine.netlist, op, [[operand] for operand in sweep.operands])
    return result.within(hull(after))


def lane_by_lane(
    machine: Machine,
    op: ops.Affine | ops.Requantise | ops.Table | ops.Elementwise | ops.Select,
    sources: Sequence[Vector],
    before: Sequence[ops.Spans],
    after: ops.Spans,
) -> Vector:
    if isinstance(op, ops.Affine):
        sweep, result = _scaling(machine, op, sources[0], before[0])
        return sweep.stream(result.within(hull(after))).lanes
    # A vector that is read twice, as for a square, is fetched once.
    places = [op.sources.index(name) for name in dict.fromkeys(op.sources)]
    vectors = list(zip(*ops.broadcast(*(sources[place] for place in places)), strict=True))
    sweep = Sweep(machine, vectors, [hull(before[place]) for place in places])
    sweep.operands = [sweep.operands[places.index(op.sources.index(name))] for name in op.sources]
    return sweep.stream(lane_logic(sweep, op, before, after)).lanes
