"""The multipliers, the pooling units and the registers for side operands. Each hands on a few lanes a clock.

Weights are stored as a sign and a magnitude. The product with a negative weight is inverted, which subtracts it and
adds a constant that the bias takes off again. All products are therefore naturals, and two that share an input can
lie side by side in one DSP block's result with no carry between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlathe.gen.devices import Device
from netlathe.gen.engine.banks import Banked, read_table
from netlathe.gen.engine.fetch import Fetched
from netlathe.gen.engine.layout import Layout, planes
from netlathe.gen.engine.plan import Pass
from netlathe.gen.engine.sequencer import Sequencer
from netlathe.gen.folded.array import array_product
from netlathe.gen.folded.lanes import Machine
from netlathe.gen.folded.weights import WORD_BITS
from netlathe.gen.netlist.nodes import ZERO, Wire, constant
from netlathe.gen.netlist.sums import Sum, Term, low_bits
from netlathe.reference.arrays import Codes
from netlathe.reference.ports import Span, hull


class Leaving(NamedTuple):
    """A group's first lanes are on the wires at `time` after its last row, and the others in the clocks that follow."""

    wires: Sequence[Wire]
    time: int


def can_pair(layout: Layout, input_bits: int, weight_bits: int, device: Device) -> bool:
    """Whether neighbouring units can share DSP blocks."""
    field = input_bits + weight_bits
    same_inputs = layout.shape.inputs % 2 == 0 or not any(feeds.depthwise for feeds in layout.feeds)
    worthwhile = device.infers_dsp(input_bits, weight_bits, field)
    return (
        same_inputs
        and worthwhile
        and 2 * field <= WORD_BITS
        and device.fits_one_dsp(input_bits, field + weight_bits)
    )


@dataclass(frozen=True, eq=False)
class Weights:
    layout: Layout

    @cached_property
    def _of_passes(self) -> dict[Pass, Codes]:
        passes = zip(self.layout.plan.passes, self.layout.feeds, strict=True)
        return {w: self.layout.weights(w, feeds) for w, feeds in passes if w.head and w.head.kind == "sum"}

    @cached_property
    def _stored(self) -> tuple[Codes, list[Codes]]:
        stored: list[Codes] = []
        addresses = []
        for work, feeds in zip(self.layout.plan.passes, self.layout.feeds, strict=True):
            used, rows, own = sum(map(len, stored)), self._of_passes.get(work), np.zeros_like(feeds.group)
            if rows is not None:
                assert work.head
                own = np.arange(len(rows))
                if work.head.is_plain:
                    rows, own = np.unique(rows.astype(np.int64), axis=0, return_inverse=True)
                stored.append(rows)
                own = own.ravel() + used
            addresses.append(own)
        return np.concatenate(stored) if stored else np.zeros((0, 0, 0), dtype=np.int64), addresses

    @property
    def rows(self) -> Codes:
        """As [row, unit, input]."""
        return self._stored[0]

    @property
    def addresses(self) -> list[Codes]:
        """Of each feeding row of each pass."""
        return self._stored[1]

    @cached_property
    def input_bits(self) -> int:
        return self.layout.plan.widest("sum")

    @cached_property
    def magnitude_bits(self) -> int:
        return int(np.abs(self.rows).max()).bit_length()

    @property
    def product_bits(self) -> int:
        return self.input_bits + self.magnitude_bits

    @cached_property
    def sums(self) -> Span:
        """A binary number that holds every whole sum. Partial sums may wrap in it."""
        plan = self.layout.plan
        return hull(span for head in plan.heads("sum") for span in plan.spans[head.name]).binary

    def biases(self, work: Pass) -> list[int]:
        """For each lane, what turns the accumulator into the sum less `sums.low`."""
        layout, head, units = self.layout, work.head, self.layout.shape.units
        assert head
        plan, totals = layout.plan, np.array(head.bias, dtype=object) - self.sums.low
        for number in np.unique(head.places[:, 0]):
            own, offsets = (
                head.places[:, 0] == number,
                np.array(plan.maps[plan.names[number]].offsets, dtype=object),
            )
            np.add.at(
                totals, head.outputs[own], head.weights[own].astype(object) * offsets[head.places[own, 1]]
            )
        inverted = np.zeros((work.parts * planes(work.channels, units), units), dtype=np.int64)
        np.add.at(
            inverted, layout.feeds[plan.passes.index(work)].group, (self._of_passes[work] < 0).sum(axis=2)
        )
        by_lane = inverted.reshape(work.parts, -1)[:, : work.channels].T.ravel().astype(object)
        return list((totals - by_lane * ((1 << self.product_bits) - 1)) % (1 << self.sums.bits))


def _shifted_out(machine: Machine, role: str, words: Sequence[Wire], load: Wire, lanes: int) -> list[Wire]:
    held = list(words)
    for place in reversed(range(len(words))):
        behind = held[place + lanes] if place + lanes < len(words) else words[place]
        held[place] = machine.register(role, machine.netlist.choose(load, words[place], behind))
    return held[:lanes]


def _flags(machine: Machine, row: Fetched, time: int) -> tuple[Wire, Wire]:
    more, last = (machine.delayed(flag, time - row.decoded, cleared=True) for flag in (row.more, row.last))
    return more, last


def _operands(sequencer: Sequencer, layout: Layout, row: Fetched, bits: int) -> tuple[list[Wire], int]:
    """One for each lane of the word, and their time. A unit takes the `inputs` of them among which its own lane lies."""
    machine, inputs, word = sequencer.machine, layout.shape.inputs, [lane.below(bits) for lane in row.word]
    parts = 1 + max(int(feeds.part.max()) for feeds in layout.feeds)
    part = machine.delayed(row.part, row.time - row.decoded)
    # Without a register here, synthesis would copy much of this multiplexer into each of the next.
    shared, clocks = machine.block(
        [machine.pick(part, word[column::inputs][:parts]) for column in range(inputs)]
    )
    operands = [shared[lane % inputs] for lane in range(len(word))]
    if not any(feeds.depthwise for feeds in layout.feeds):
        return operands, row.time + clocks
    depthwise = sequencer.setting([int(feeds.depthwise) for feeds in layout.feeds])
    pairs = zip(word, operands, strict=True)
    chosen = (machine.netlist.choose(depthwise, machine.delayed(own, clocks), other) for own, other in pairs)
    return [machine.register("operand", wire) for wire in chosen], row.time + clocks + 1


def _products(
    machine: Machine, weights: Weights, operands: Sequence[Wire], magnitudes: Sequence[Wire]
) -> list[Wire]:
    """As the magnitudes are, by unit and then by input."""
    (units, inputs, _), field = weights.layout.shape, weights.product_bits
    together = 1 + can_pair(weights.layout, weights.input_bits, weights.magnitude_bits, machine.device)
    products = [ZERO] * len(magnitudes)
    for first in range(0, units, together):
        for column in range(inputs):
            places = [unit * inputs + column for unit in range(first, min(first + together, units))]
            x, packed = operands[first // inputs * inputs + column], ZERO
            places = [place for place in places if magnitudes[place].high]
            for index, place in enumerate(places):
                packed = machine.netlist.add(packed, magnitudes[place], index * field)
            product = array_product(machine, x, packed, len(places) * field)
            for index, place in enumerate(places):
                products[place] = product.above(index * field).below(field)
    return products


def _read_weights(machine: Banked, rows: Codes, address: Wire, enable: Wire) -> tuple[list[Wire], list[Wire]]:
    """Magnitudes and signs. Minus zero stands for the one weight of a two's complement that needs a further bit."""
    tops = np.array(
        [1 << int(max(high, 1)).bit_length() for high in np.maximum(rows, ~rows).max(axis=0)],
        dtype=rows.dtype,
    )
    # Signs and magnitudes alternate, so that each bank serves a few neighbouring multipliers.
    table = np.stack([np.abs(rows) % tops, (rows < 0).astype(rows.dtype)], axis=2).reshape(len(rows), -1)
    fields, netlist = read_table(machine, "weights", table, address, enable, large=True), machine.netlist
    magnitudes, signs = fields[0::2], fields[1::2]
    for place in np.flatnonzero(rows.min(axis=0) == -tops):
        top = machine.both(signs[place], netlist.compare(magnitudes[place], "=", ZERO))
        magnitudes[place] = netlist.add(magnitudes[place], top, int(tops[place]).bit_length() - 1)
    return magnitudes, signs


def multiply_and_sum(sequencer: Sequencer, weights: Weights, row: Fetched) -> Leaving:
    machine, netlist, (units, inputs, lanes) = (
        sequencer.machine,
        sequencer.machine.netlist,
        weights.layout.shape,
    )
    machine.begin("operands", "multipliers")
    operands, time = _operands(sequencer, weights.layout, row, weights.input_bits)
    flat = weights.rows.reshape(len(weights.rows), -1)

    machine.begin("weights", "weights")
    wait = time - machine.read_clocks - row.decoded
    address, enable = machine.delayed(row.weights, wait), machine.delayed(row.valid, wait, cleared=True)
    magnitudes, signs = _read_weights(machine, flat, address, enable)

    machine.begin("products", "multipliers")
    products, clocks = machine.block(_products(machine, weights, operands, magnitudes))
    terms = [
        Term(
            netlist.choose(
                machine.delayed(sign, clocks), netlist.invert(product, weights.product_bits), product
            )
        )
        for product, sign in zip(products, signs, strict=True)
    ]
    machine.begin("sums", "multipliers")
    trees = (Sum.of_terms(terms[unit * inputs : (unit + 1) * inputs]) for unit in range(units))
    added, more_clocks = machine.block(
        [low_bits(netlist, t, min(t.span.bits, weights.sums.bits)) for t in trees]
    )
    time += clocks + more_clocks
    more, last = _flags(machine, row, time)
    totals = []
    for term in added:
        total = machine.signal("total", (1 << weights.sums.bits) - 1) if term.high else ZERO
        totals.append(netlist.add(total, term).below(weights.sums.bits))
        machine.drive(total, netlist.choose(more, totals[-1], ZERO))
    return Leaving(_shifted_out(machine, "sum", totals, last, lanes), time + 1)


def pool(machine: Machine, layout: Layout, row: Fetched, kind: str) -> Leaving:
    """The greatest or least of each lane, over a group's rows."""
    machine.begin(f"{kind} pool", "pooling")
    netlist, bits, (more, last) = machine.netlist, layout.plan.widest(kind), _flags(machine, row, row.time)
    channels, bests = max(len(head.bias) for head in layout.plan.heads(kind)), []
    for x in (lane.below(bits) for lane in row.word[:channels]):
        best = machine.signal("best", (1 << bits) - 1)
        wins = netlist.compare(x, ">=", best) if kind == "max" else netlist.compare(best, ">=", x)
        bests.append(netlist.choose(wins, x, best))
        machine.drive(best, netlist.choose(more, bests[-1], ZERO if kind == "max" else constant(best.high)))
    bests += [ZERO] * (len(row.word) - len(bests))
    return Leaving(_shifted_out(machine, "pooled", bests, last, layout.shape.lanes), row.time + 1)


def side_operand(machine: Machine, layout: Layout, row: Fetched, index: int) -> Leaving:
    """The word of the row that comes this many after the first that follows a group's feeds."""
    machine.begin("side operand", "feature maps")
    bits = max(layout.plan.maps[work.sides[index]].bits for work in layout.plan.passes if work.sides[index:])
    time = row.time + index + 1
    load = machine.delayed(row.last, time - row.decoded, cleared=True)
    word = [lane.below(bits) for lane in row.word]
    return Leaving(_shifted_out(machine, "side", word, load, layout.shape.lanes), time + 1)
