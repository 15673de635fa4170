"""Saturation, products, comparisons and division of signed numbers, from cells on naturals."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.logic import table_of
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import Sum, Term, add_up, align, low_bits, settle, weighted
from netlathe.gen.netlist.tournament import narrow_best_index
from netlathe.reference.operations import pairwise_reach
from netlathe.reference.ports import Span, hull

# Narrower products are cheap enough in logic, which can be pipelined and leaves the blocks to the user.
_DSP_WORTHY_BITS = 7
# A few numbers that all meet at once take one round. A final of three costs no more than a knock-out. Heats before
# a final of four cost about 2% of a small core, which is worth it only where the default clock is hard to reach.
_IN_A_HEAT, _IN_THE_FINAL = 3, 4
_LEFT_BY_KNOCK_OUT = {"xc7": 3, "ecp5": _IN_A_HEAT * _IN_THE_FINAL, "ice40": 3}

_Contestant = tuple[Wire, Wire]  # a number and its index


def _tabulated(netlist: Netlist, number: Sum, span: Span) -> Sum | None:
    """A saturated sum of so few bits that each bit of it is one LUT, as in a kernel on a binary image."""
    wires = {term.wire for term in number.terms}
    if len(number.terms) < 2 or sum(wire.bits for wire in wires) > 2 * netlist.device.lut_inputs:
        return None
    weights = Counter[Wire]()
    for wire, shift, negative in number.terms:
        for place, bit in enumerate(netlist.bits(wire)):
            weights[bit] += (-1 if negative else 1) << shift + place
    read = [bit for bit in weights if bit.constant is None]
    if len(read) > netlist.device.lut_inputs:
        return None
    totals = [number.constant + sum(weight * (bit.constant or 0) for bit, weight in weights.items())]
    for bit in read:
        totals += [total + weights[bit] for total in totals]
    words = [span.clamp(total >> number.drop) - span.low for total in totals]
    places = range((span.high - span.low).bit_length())
    tables = (table_of(len(read), [word >> place & 1 for word in words].__getitem__) for place in places)
    return Sum.of(netlist.joined([netlist.lut(read, table) for table in tables]), span.low, span)


def saturate(netlist: Netlist, number: Sum, limits: Span) -> Sum:
    span = Span(limits.clamp(number.span.low), limits.clamp(number.span.high))
    if span == number.span:
        return number
    if span.low == span.high:
        return Sum.fixed(span.low)
    if tabulated := _tabulated(netlist, number, span):
        return tabulated
    too_low, too_high = number.span.low < span.low, number.span.high > span.high
    # With the window on a multiple of its size, the result is the sum's low bits and the test is on the rest.
    bits = (span.high - span.low).bit_length()
    start = span.low if too_low else span.high + 1 - (1 << bits)
    wire, offset = add_up(netlist, number.plus(-start), bits)
    top = span.high - start
    floor = -offset if too_low and offset < 0 else None
    ceiling = top - offset if too_high and top - offset < wire.high else None
    return Sum.of(netlist.clamp(wire, floor, ceiling, top), start, span)


def _natural_product(netlist: Netlist, a: Wire, b: Wire) -> list[Term]:
    a, b = sorted((a, b), key=lambda wire: -wire.bits)
    if netlist.device.dsp_bits and b.bits >= _DSP_WORTHY_BITS:
        a_bits, b_bits = netlist.device.dsp_bits
        if a.bits <= a_bits and b.bits <= b_bits:
            return [Term(netlist.multiply(a, b))]
        a, b, bits = (a, b, a_bits) if a.bits > a_bits else (b, a, b_bits)
        upper = _natural_product(netlist, a.above(bits), b)
        return _natural_product(netlist, a.below(bits), b) + [Term(t.wire, t.shift + bits) for t in upper]
    if a == b:
        # A square has each cross product twice.
        rows = (Term(netlist.choose(a.bit(i), a.above(i + 1), ZERO), 2 * i + 2) for i in range(a.bits))
        return [*rows, *(Term(a.bit(i), 2 * i) for i in range(a.bits))]
    return [Term(netlist.choose(b.bit(i), a, ZERO), i) for i in range(b.bits)]


def multiply(netlist: Netlist, a: Sum, b: Sum) -> Sum:
    if not a.terms or not b.terms:
        return weighted(netlist, [(b, a.span.low) if b.terms else (a, b.span.low)])
    (u, u_offset), (v, v_offset) = add_up(netlist, a), add_up(netlist, b)
    parts = [(Sum.of_terms(_natural_product(netlist, u, v)), 1)]
    if u == v:
        parts.append((Sum.of(u), u_offset + v_offset))
    else:
        parts += [(Sum.of(u), v_offset), (Sum.of(v), u_offset)]
    return weighted(netlist, parts, u_offset * v_offset).within(pairwise_reach("multiply", a.span, b.span))


def at_least(netlist: Netlist, a: Sum, b: Sum) -> Wire:
    if a.span.low >= b.span.high or a.span.high < b.span.low:
        return constant(int(a.span.low >= b.span.high))
    if not a.terms:
        return netlist.invert(at_least(netlist, b, a.plus(1)), 1)
    if b.terms:
        (u, v), _ = align(netlist, [a, b])
        return netlist.compare(u, ">=", v)
    wire, offset = add_up(netlist, a)
    return netlist.compare(wire, ">=", constant(max(b.span.low - offset, 0)))


def equal(netlist: Netlist, a: Sum, b: Sum) -> Wire:
    (u, v), _ = align(netlist, [a, b])
    return netlist.compare(u, "=", v)


def select(netlist: Netlist, condition: Wire, a: Sum, b: Sum) -> Sum:
    if condition.constant is not None:
        return a if condition.high else b
    (u, v), offset = align(netlist, [a, b])
    span = hull([a.span, b.span])
    return Sum.of(netlist.choose(condition, u, v), offset, span)


def _beats(netlist: Netlist, a: Wire, b: Wire, greatest: bool) -> Wire:
    """Whether `a` is at least as good as `b`."""
    a, b = (a, b) if greatest else (b, a)
    return netlist.choose(b, a, constant(1)) if a.bits == b.bits == 1 else netlist.compare(a, ">=", b)


def _league(netlist: Netlist, group: Sequence[_Contestant], greatest: bool) -> _Contestant:
    """The best of a few, which all meet at once. The earlier wins a tie."""
    value, index = group[-1]
    for place in reversed(range(len(group) - 1)):
        own, own_index = group[place]
        wins = constant(1)
        for later, _ in group[place + 1 :]:
            wins = netlist.choose(wins, _beats(netlist, own, later, greatest), ZERO)
        value, index = netlist.choose(wins, own, value), netlist.choose(wins, own_index, index)
    return value, index


def _knock_out(netlist: Netlist, wires: Sequence[Wire], greatest: bool, left: int) -> list[_Contestant]:
    """Rounds of pairs, until no more than `left` remain."""
    # A contestant's index counts from the start of its own bracket, so each round adds one bit.
    contestants, rounds = [(wire, ZERO) for wire in wires], 0

    def numbered(group: Sequence[_Contestant]) -> list[_Contestant]:
        return [(wire, netlist.add(index, constant(n), rounds)) for n, (wire, index) in enumerate(group)]

    while len(contestants) > left:
        pairs = (contestants[start : start + 2] for start in range(0, len(contestants), 2))
        contestants = [_league(netlist, numbered(pair), greatest) for pair in pairs]
        rounds += 1
    return numbered(contestants)


def best(netlist: Netlist, numbers: Sequence[Sum], greatest: bool) -> Sum:
    """The greatest or least of the numbers."""
    wires, offset = align(netlist, numbers)
    ((winner, _),) = _knock_out(netlist, wires, greatest, 1)
    pick = max if greatest else min
    return Sum.of(winner, offset, Span(pick(n.span.low for n in numbers), pick(n.span.high for n in numbers)))


def best_index(netlist: Netlist, numbers: Sequence[Sum], greatest: bool) -> Sum:
    """The first place at which the greatest or least of the numbers stands."""
    wires, _ = align(netlist, numbers)
    if 2 * max(wire.bits for wire in wires) <= netlist.device.lut_inputs:
        return Sum.of(narrow_best_index(netlist, wires, greatest))
    left = _knock_out(netlist, wires, greatest, _LEFT_BY_KNOCK_OUT[netlist.device.family])
    if len(left) > _IN_THE_FINAL:
        heats = -(-len(left) // _IN_A_HEAT)
        starts = [len(left) * heat // heats for heat in range(heats + 1)]
        left = [_league(netlist, left[start:end], greatest) for start, end in pairwise(starts)]
    return Sum.of(_league(netlist, left, greatest)[1])


def natural(netlist: Netlist, number: Sum) -> Wire:
    """A number that cannot be negative, with no offset."""
    return low_bits(netlist, number, number.span.high.bit_length())


def division_step(netlist: Netlist, remainder: Wire, next_bit: Wire, divisor: Wire) -> tuple[Wire, Wire]:
    """One step of restoring division: a bit of the quotient, and the new remainder."""
    partial = netlist.add(next_bit, remainder, 1)
    width = max(partial.bits, divisor.bits)
    trial = netlist.subtract(partial, divisor, width)
    fits = trial.bit(width)
    return fits, netlist.choose(
        fits, trial.below(min(partial.bits, divisor.bits)), partial.below(divisor.bits)
    )


def divide(netlist: Netlist, numerator: Sum, denominator: Sum, bits: int) -> Sum:
    """The quotient, saturated to `bits` bits."""
    dividend, divisor = natural(netlist, numerator), natural(netlist, settle(netlist, denominator))
    remainder, quotient = dividend.above(bits).below(divisor.bits), ZERO
    for position in reversed(range(bits)):
        fits, remainder = division_step(netlist, remainder, dividend.bit(position), divisor)
        quotient = netlist.add(fits, quotient, 1)
    if numerator.span.high >> bits >= denominator.span.low:
        overflow = netlist.compare(dividend.above(bits), ">=", divisor)
        quotient = netlist.choose(overflow, constant((1 << bits) - 1), quotient)
    return Sum.of(quotient)
