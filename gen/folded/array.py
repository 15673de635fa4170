"""The multiply-accumulate array.

Each unit sums one output while the inputs go by, so a layer takes its inputs' count of clocks for each group of
outputs. Finished sums move to a shift register and leave one a clock, while the next group, or the next layer, is
already being summed.
"""

from collections.abc import Sequence

from netlathe.gen.folded.lanes import Machine, Stream, Sweep, Vector
from netlathe.gen.folded.timetable import Rhythm
from netlathe.gen.folded.weights import Bank, Job, Layout, repeated
from netlathe.gen.netlist.arithmetic import multiply
from netlathe.gen.netlist.nodes import ZERO, Wire
from netlathe.gen.netlist.sums import Sum, low_bits, weighted
from netlathe.gen.rtl.circuit import Memory

LAYER = "multipliers"


def array_product(machine: Machine, x: Wire, weight: Wire, bits: int) -> Wire:
    """A product of which `bits` bits are read. It takes a DSP block even where the machine has none to spare."""
    netlist, device = machine.netlist, machine.device
    worthwhile = device.infers_dsp(x.bits, weight.bits, bits)
    if worthwhile and device.fits_one_dsp(x.bits, weight.bits):
        return netlist.multiply(x, weight)
    netlist.device, elsewhere = device, netlist.device
    product = multiply(netlist, Sum.of(x), Sum.of(weight))
    netlist.device = elsewhere
    return low_bits(netlist, product, min(product.span.bits, bits))


class MacArray:
    """Built first, since its timing is every layer's. `run` then books it for each job, and `connect` ends."""

    def __init__(self, machine: Machine, layout: Layout, layer: str = LAYER) -> None:
        self.machine, self.layout, self.layer = machine, layout, layer
        self.memories: list[Memory] = []  # the weights' banks, then the biases'
        self._feeds: list[tuple[Wire, Wire, Wire]] = []  # of each job: its input, valid, and last of a group
        self._drains: list[Wire] = []
        self._inputs = self._sums = range(0)  # the clocks booked so far

        machine.begin("array", layer)
        self._x = machine.signal("x", (1 << layout.input_bits) - 1)
        self._valid, self._last = machine.signal("feeding", 1), machine.signal("last", 1)
        self._output = machine.signal("output", layout.outputs - 1)
        row = machine.counter(self._valid, layout.rows)
        words = self._read("weights", layout.weight_banks, layout.weight_words(), row)
        weights = [self._bits(words, unit) for unit in range(layout.units)]
        x = machine.delayed(self._x, machine.read_clocks)
        products, clocks = machine.block(
            [array_product(machine, x, weight, layout.sum_bits) for weight in weights]
        )
        self._to_sums = 1 + machine.read_clocks + clocks  # the first clock merges the jobs' inputs
        self._result, self._from_sums = self._sum(products, machine.delayed(x, clocks))

    def _read(
        self, role: str, banks: Sequence[Bank], contents: Sequence[list[int]], address: Wire
    ) -> list[tuple[Bank, Wire]]:
        machine, words = self.machine, []
        for bank, content in zip(banks, contents, strict=True):
            depth = self.layout.stored_depth(len(content), bank.bits, machine.device)
            content = repeated(content, depth)
            memory = machine.memory(role, len(content), (1 << bank.bits) - 1, content, self.layout.loadable)
            self.memories.append(memory)
            words.append((bank, machine.read(memory, address)))
        return words

    def _bits(self, words: Sequence[tuple[Bank, Wire]], place: int, bits: int = 0) -> Wire:
        """The number at a place in a row that several banks hold."""
        bits, number = bits or self.layout.weight_bits, ZERO
        for bank, word in words:
            if -bank.bits < (shift := bank.lsb - place * bits) < bits:
                part = word.above(max(-shift, 0)).below(bits - max(shift, 0))
                number = self.machine.netlist.add(number, part, max(shift, 0))
        return number

    def _sum(self, products: Sequence[Wire], x: Wire) -> tuple[Wire, int]:
        machine, netlist, layout = self.machine, self.machine.netlist, self.layout
        more, last = (
            machine.delayed(flag, self._to_sums - 1, cleared=True)
            for flag in (machine.unless(self._valid, self._last), self._last)
        )

        def accumulate(term: Wire, bits: int) -> Wire:
            total = machine.signal("total", (1 << bits) - 1)
            following = netlist.add(total, term.below(bits)).below(bits)
            machine.drive(total, netlist.choose(more, following, ZERO))
            return following

        leaving = None
        for product in reversed(products):
            total = accumulate(product, layout.sum_bits)
            leaving = machine.register("sum", netlist.choose(last, total, leaving or total))
        assert leaving
        biases = self._read("biases", layout.bias_banks, layout.bias_words(), self._output)
        parts = [(Sum.of(leaving), 1), (Sum.of(self._bits(biases, 0, layout.sum_bits)), 1)]
        if layout.lift:
            # Lifting the weights added a multiple of the inputs' total to every sum.
            bits = x.bits + (max(job.matrix.shape[1] for job in layout.jobs) - 1).bit_length()
            inputs = machine.register("inputs", accumulate(x, min(bits, layout.sum_bits)), last)
            parts.append((Sum.of(inputs), -layout.lift))
        total_of_parts = weighted(netlist, parts)
        (result,), clocks = machine.block([low_bits(netlist, total_of_parts, layout.sum_bits)])
        return result, clocks

    def run(self, job: Job, x: Vector) -> Vector:
        machine, units, outputs = self.machine, self.layout.units, len(job.op.bias)
        groups, period = job.groups(units), max(len(x), units)
        # The inputs wait for the job before, and the first sums for its last to have left.
        start = max(self._inputs.stop, self._sums.stop - self._to_sums - len(x) + 1)
        sweep = Sweep(machine, [[*x] * groups], [job.inputs], Rhythm(len(x), period), start)
        operand = low_bits(machine.netlist, sweep.operands[0].plus(-job.input_offset), job.input_bits)
        (operand,) = sweep.settle([operand])
        self._feeds.append(
            (operand, sweep.valid, machine.both(machine.ends(sweep.valid, [len(x)]), sweep.valid))
        )

        rhythm, first = Rhythm(units, period), sweep.times[len(x) - 1] + self._to_sums
        offsets = rhythm.offsets(outputs)
        self._drains.append(machine.timetable.pulses(first + 1 - machine.read_clocks, outputs, rhythm))
        self._inputs = range(self._inputs.start if self._inputs else sweep.times[0], sweep.times[-1] + 1)
        self._sums = range(self._sums.start if self._sums else first, first + offsets[-1] + 1)
        lag = 1 + self._from_sums
        valid = machine.delayed(self._drains[-1], machine.read_clocks + self._from_sums, cleared=True)
        times = [first + lag + offset for offset in offsets]
        return Stream(self._result.below(job.sums.bits), job.sum_offset, valid, times).lanes

    def connect(self) -> None:
        machine = self.machine
        machine.begin("array feed", self.layer)
        operands, valids, lasts = zip(*self._feeds, strict=True)
        x = operands[0]
        for operand, valid in zip(operands[1:], valids[1:], strict=True):
            x = machine.netlist.choose(valid, operand, x)
        machine.drive(self._x, x)
        machine.drive(self._valid, machine.any_of(valids), reset=0)
        machine.drive(self._last, machine.any_of(lasts), reset=0)
        machine.count(self._output, machine.any_of(self._drains))
        for booked in (self._inputs, self._sums):
            machine.timetable.occupy(booked[0], booked[-1])
