"""What a netlist costs: its cells and registers, mapped bit by bit as Yosys would map them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import compress, count

from netlathe.gen.devices import Device
from netlathe.gen.netlist import logic, nodes
from netlathe.gen.netlist.chains import Chains, Word, fixed, padded, trimmed
from netlathe.gen.netlist.logic import HIGH, LOW, Bit, inverse
from netlathe.gen.netlist.memories import rom_cost, varying_bits
from netlathe.gen.netlist.nodes import Node, Wire, cone
from netlathe.gen.netlist.pipeline import Layer
from netlathe.reference.design import Resources

Values = dict[Node, Word]

# LUTs for each cell of a kind. Those other than 1 are fitted: synthesis shares more of xc7's logic than the greedy
# packing does. A "deep lut" reads another; a table is twigs, branches and boughs.
_LUTS = {
    "xc7": {"lut": 0.97, "deep lut": 0.9, "branch": 0.8, "bough": 0.7, "table": 1, "fixed": 1},
    "ecp5": {
        "lut": 0.98,
        "deep lut": 0.78,
        "twig": 0.38,
        "branch": 0.8,
        "bough": 1.3,
        "table": 1.13,
        "fixed": 1,
        "column": 1,
    },
    "ice40": {
        "lut": 0.95,
        "deep lut": 1.05,
        "twig": 0.35,
        "branch": 0.85,
        "bough": 1.2,
        "table": 1.19,
        "fixed": 1,
    },
}
# Synthesis rebuilds a row of truth tables for speed. These are the LUTs that each table then takes, in a row of one,
# two and so on, beyond those in `_LUTS`. xc7's are from table networks; ECP5's past three are rough.
_ROW_GROWTH = {"xc7": (1, 1.15, 1.25, 1.35), "ecp5": (1, 1, 1, 1.1, 1.2), "ice40": (1,)}
_DSP_REGISTERS = {"xc7": (2, 2), "ecp5": (0, 0), "ice40": (1, 1)}  # that Yosys moves in, before and after
_SHORTEST_SHIFT_LUT, _LONGEST_SHIFT_LUT = 3, 32
_UPWARD = nodes.Add, nodes.Subtract, nodes.Invert, nodes.Choose  # no bit of these depends on a higher one


def _needed_bits(outputs: Sequence[Wire]) -> dict[Node, int]:
    """How many of each node's low bits are read. Yosys narrows an adder to those before it builds it."""
    needed: dict[Node, int] = defaultdict(int)

    for node, lsb, bits in outputs:
        needed[node] = max(needed[node], lsb + bits)
    for reader in reversed(cone(outputs)):
        most = needed[reader] if isinstance(reader, _UPWARD) else None
        for node, lsb, bits in reader.operands:
            if (top := lsb + (bits if most is None or bits < most else most)) > needed[node]:
                needed[node] = top
    return needed


def _longest_row(cells: Iterable[Node]) -> int:
    """The most truth tables on any path through cells that come operands first."""
    rows: dict[Node, int] = {}
    for node in cells:
        before = max((rows.get(wire.node, 0) for wire in node.operands), default=0)
        rows[node] = before + isinstance(node, nodes.Lut)
    return max(rows.values(), default=0)


class Mapping(Chains):
    by_node = True  # whether a cell counts towards its node's layer, or else the present one

    def __init__(self, device: Device, outputs: Sequence[Wire]) -> None:
        """`outputs` are all the wires that will be asked for."""
        super().__init__(device)
        self._needed = _needed_bits(outputs)
        self.advance, self.clear = self.cell("wire"), inverse(self.cell("wire"))
        self._choices: dict[Bit, tuple[Bit, Bit, Bit]] = {}  # the multiplexer that gave a bit
        self._in_dsp: dict[Bit, tuple[int, bool]] = {}  # the registers still free after it, and the adder
        self._registers: dict[tuple[Bit, Bit, Bit, Bit], Bit] = {}
        self._plain: dict[int, tuple[int, Bit]] = {}  # a register with no reset: its input and enable
        self._table_size = 1.0  # in LUTs, in the stage that is being built

    def fresh(self, bits: int, inputs: Sequence[Bit] = ()) -> Word:
        return [self.cell("wire", inputs) for _ in range(bits)]

    def read(self, wire: Wire, values: Values) -> Word:
        """A node that has no value yet comes from outside."""
        if wire.constant is not None:
            return fixed(wire.constant, wire.bits)
        if wire.node not in values:
            values[wire.node] = self.fresh(wire.node.bits)
        return values[wire.node][wire.lsb : wire.lsb + wire.bits]

    def choose(self, condition: Bit, a: Word, b: Word, bits: int) -> Word:
        pairs = list(zip(padded(a, bits), padded(b, bits), strict=True))
        chosen = [self.gate(logic.MUX, condition, x, y) for x, y in pairs]
        for bit, pair in zip(chosen, pairs, strict=True):
            if bit not in pair and bit[0] and len(bit[0]) > 1:
                self._choices[bit] = (condition, *pair)
        return chosen

    def _clamp(self, node: nodes.Clamp, a: Word) -> Word:
        bits, result = node.bits, a
        if node.ceiling is not None:
            ones = node.untested_bits
            least = (node.ceiling >> ones) + 1
            above = self.at_least(a[ones:], fixed(least, least.bit_length()))
            result = self.choose(above, fixed(node.high, bits), result, bits)
        if node.floor is not None:
            within = self.at_least(a[bits:], fixed(node.floor >> bits, node.floor.bit_length()))
            result = self.choose(inverse(within), [], result, bits)
        return result

    def _before_register(self, bit: Bit) -> Bit:
        return logic.on(self._plain[bit[0][0]][0]) if self._is_held(bit) and bit[0][0] in self._plain else bit

    def _add(self, a: Word, b: Word, carry: Bit, bits: int) -> Word:
        """A DSP block that has a register left has an adder before it."""
        for product in (a, b) if carry == LOW else ():
            registers, has_adder = self._in_dsp.get(padded(product, 1)[0], (0, False))
            if registers and has_adder and all(bit in self._in_dsp for bit in product):
                total = self.fresh(bits, [self.cell("wire", a + b)])
                self._in_dsp |= dict.fromkeys(total, (1, False))
                return total
        return self.add(a, b, carry, bits)

    def _multiply(self, a: Word, b: Word, bits: int) -> Word:
        a, b = sorted((trimmed(a), trimmed(b)), key=len)
        if self.device.infers_dsp(len(a), len(b), bits):
            operands, (before, after) = a + b, _DSP_REGISTERS[self.family]
            for _ in range(before):
                operands = [self._before_register(bit) for bit in operands]
            product = self.fresh(bits, [self.cell("dsp", operands)])
            self._in_dsp |= dict.fromkeys(product, (after, True))
            return product
        total: Word = []
        for shift, bit in enumerate(a):
            row = [LOW] * shift + [self.gate(logic.AND, bit, other) for other in b]
            total = self.add(total, row, LOW, len(row) + 1)
        return total

    def _cell(self, node: Node, operands: Sequence[Word]) -> Word:
        bits = self._needed[node]
        match node, operands:
            case nodes.Add(shift=shift) as adder, (a, b, carry):
                if adder.is_wiring:
                    return padded(a, shift) + b
                return padded(a, shift) + self._add(a[shift:], b, padded(carry, 1)[0], max(bits - shift, 0))
            case nodes.Subtract(width=width), (a, b):
                return self.add([*padded(a, width), HIGH], b, HIGH, bits, subtract=True)
            case nodes.Invert(), (a,):
                return list(map(inverse, padded(a, node.bits)))
            case nodes.Multiply(), (a, b):
                return self._multiply(a, b, bits)
            case nodes.Compare(relation=relation), (a, b):
                return [self.equal(a, b) if relation == "=" else self.at_least(a, b)]
            case nodes.Choose(), (condition, a, b):
                return self.choose(condition[0], a, b, node.bits)
            case nodes.Clamp() as clamp, (a,):
                return self._clamp(clamp, a)
            case nodes.Rom(words=words), (address,):
                return self.table(address, words)
            case nodes.Lut(table=table, kept=True), _:
                nets, _ = self.gate(table, *(word[0] for word in operands))
                return [self.cell("fixed", map(logic.on, nets))]
            case nodes.Lut(table=table), _:
                return [self.lut(table, [word[0] for word in operands], self._table_size)]
            case nodes.Previous(), (a,):
                enable = self.gate(logic.AND, self.advance, self.cell("wire"))
                return [self.cell("ff", (bit, enable)) for bit in a]
        raise TypeError(f"no cost for {type(node).__name__}")

    def build(self, cells: Iterable[Node], values: Values, registered: Container[Node] = ()) -> set[Node]:
        """Give values to nodes that come operands first.

        A table that goes only to a register may be block RAM. Returns those of the `registered` that are.
        """
        in_ram, layer = set[Node](), self.layer
        for node in cells:
            if node in values or isinstance(node, nodes.Source):
                continue
            self.layer = node.layer if self.by_node else layer
            operands = [self.read(wire, values) for wire in node.operands]
            word = None
            if isinstance(node, nodes.Rom) and node in registered:
                word = self.block_rom(operands[0], node.words)
                in_ram |= {node} if word else set()
            values[node] = padded(word or self._cell(node, operands), node.bits)
        self.layer = layer
        return in_ram

    def _is_held(self, bit: Bit) -> bool:
        return len(bit[0]) == 1 and self.cells[bit[0][0]].kind == "ff" and bit == logic.on(bit[0][0])

    def memory(self, cost: Resources, bits: int, inputs: Iterable[Bit]) -> Word:
        net = self.cell("bram", inputs, cost.bram)
        net = self.cell("ff", [self.cell("fixed", [net], cost.lut)], cost.ff)
        return self.fresh(bits, [net])

    def block_rom(self, address: Word, words: Sequence[int], enable: Bit = HIGH) -> Word | None:
        """The words of a ROM, if Yosys would put it in block RAM once its constant columns are gone."""
        if not (cost := rom_cost(words, self.device)).bram:
            return None
        bits, varying = max(words).bit_length(), varying_bits(words)
        pairs = zip(self.memory(cost, bits, [*address, enable]), fixed(words[0], bits), strict=True)
        return [pair[not varying >> place & 1] for place, pair in enumerate(pairs)]

    def register(self, bit: Bit, enable: Bit, reset: Bit | None = None, own: Bit | None = None) -> Bit:
        """A flip-flop. `reset` is its value after `clear`, and `own` its output where logic has read that."""
        if not bit[0] and reset in (None, bit):
            return bit
        registers, has_adder = self._in_dsp.get(bit, (0, False))
        if registers and has_adder:
            self._in_dsp[inside := self.cell("wire", [bit])] = registers - 1, has_adder
            return inside
        clear, value = (LOW, None) if reset is None else (self.clear, reset)
        # Yosys turns a multiplexer of the register's own value into its enable, and of a constant into its reset.
        while choice := self._choices.get(bit):
            condition, a, b = choice
            if b == own or (not b[0] and a != own):
                condition, a, b = inverse(condition), b, a
            if a == own and clear in (LOW, self.clear):
                enable = self.gate(logic.AND, enable, inverse(condition))
            elif not a[0] and reset is None and value in (None, a):
                clear, value = self.gate(logic.OR, clear, condition), a
            else:
                break
            bit = b
        if reset is None and clear != LOW and self.family != "ice40":
            clear = self.gate(logic.AND, clear, enable)  # their reset ignores the enable
        elif reset is not None and self.family == "ice40":
            enable = self.gate(logic.OR, clear, enable)
        key = bit, enable, clear, value or LOW
        if (held := self._registers.get(key)) is None:
            self._registers[key] = held = self.cell("ff", (bit, enable, clear))
            if clear == LOW and bit[0]:
                self._plain[held[0][0]] = self.cells[-1].inputs[0], enable
        return held

    def stages(self, layer: Layer, values: Values, cleared: Container[int] = ()) -> Values:
        """The values in a layer's last registers, given those before it."""
        for index, stage in enumerate(layer.stages):
            values, read = dict(values), {wire.node for node in stage.nodes for wire in node.operands}
            self._table_size = _ROW_GROWTH[self.family][: _longest_row(stage.nodes) or 1][-1]
            in_ram = self.build(stage.nodes, values, set(stage.registered) - read)
            self._table_size = 1.0
            resets = dict.fromkeys(stage.clearable if index in cleared else (), LOW)
            for node in (node for node in stage.nodes if node not in read):
                if isinstance(node, nodes.Rom) and isinstance(node.operands[0].node, nodes.Rom):
                    # What tables in a row come to is found too late to spare any register.
                    values[node] = [self.cell("wire", [bit]) for bit in values[node]]
            # As in the VHDL, a shared stage's registers go with its last layer.
            if self.by_node and stage.nodes:
                self.layer = stage.nodes[-1].layer
            values = {
                node: values[node]
                if node in in_ram
                else [
                    self.register(bit, self.advance, resets.get(node)) for bit in self.read(node.wire, values)
                ]
                for node in stage.registered
            }
        return values

    def _shift_registers(self, readers: Sequence[int]) -> Iterable[list[int]]:
        """Runs of plain registers that are read only at their ends, last first."""
        earlier = {
            net: source
            for net, (source, enable) in self._plain.items()
            if readers[net] and readers[source] == 1 and self._plain.get(source, (0, None))[1] == enable
        }
        for net in earlier.keys() - earlier.values():
            run = [net]
            while run[-1] in earlier:
                run.append(earlier[run[-1]])
            if len(run) >= _SHORTEST_SHIFT_LUT:
                yield run

    def _pack_ice40(self, readers: Sequence[int], amounts: dict[str, dict[str, float]]) -> None:
        """A cell holds a LUT, the carry that has the same inputs, and a flip-flop if nothing else reads the LUT."""
        carries = self.column_sums
        for net in compress(count(), readers):
            cell = self.cells[net]
            own, from_chain = amounts[cell.layer], sum(source in carries for source in cell.inputs)
            if net in carries:
                lone = (total := self.luts.get(carries[net])) is None or not readers[total]
                entered = not from_chain and len(cell.inputs) == 3
                own["chain ends"] += lone + entered
            elif cell.kind == "ff" and cell.inputs:
                # The cell through which a carry leaves its chain is the flip-flop's own.
                source = cell.inputs[0]
                if readers[source] == 1 and self.cells[source].kind in _LUTS["ice40"]:
                    own["paired"] += min(cell.amount, max(self.cells[source].amount, 1))

    def amounts(self, outputs: Iterable[Bit]) -> dict[str, dict[str, float]]:
        readers = self.readers(outputs)
        amounts = self.tally(readers)
        for run in self._shift_registers(readers) if self.family == "xc7" else ():
            amounts[self.cells[run[0]].layer]["fixed"] += -(-len(run) // _LONGEST_SHIFT_LUT)
            for net in run:
                amounts[self.cells[net].layer]["ff"] -= 1
        if self.family == "ice40":
            self._pack_ice40(readers, amounts)
        return amounts

    def costs(self, outputs: Iterable[Bit]) -> dict[str, Resources]:
        """By layer, of what the outputs depend on, since synthesis removes the rest."""
        costs: dict[str, Resources] = defaultdict(Resources)
        for layer, amounts in self.amounts(outputs).items():
            luts = sum(amounts[kind] * each for kind, each in _LUTS[self.family].items())
            counts = {kind: round(amounts[kind]) for kind in ("ff", "dsp", "bram", "paired")}
            costs[layer] = Resources(lut=round(luts), carry=round(amounts["chain ends"]), **counts)
        return costs
