"""What a circuit costs: its registers and memories, mapped with the logic between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from netlathe.gen.netlist import logic
from netlathe.gen.netlist.chains import Word, fixed, padded
from netlathe.gen.netlist.logic import Bit
from netlathe.gen.netlist.mapping import Mapping, Values
from netlathe.gen.netlist.memories import memory_cost
from netlathe.gen.netlist.nodes import Node, Wire, cone
from netlathe.gen.rtl.circuit import Block, Circuit, Memory, Update, Write


def _signals(driver: Update | Block) -> list[Node]:
    return [driver.target] if isinstance(driver, Update) else list(driver.signals.values())


class MappedCircuit(Mapping):
    by_node = False

    def __init__(self, circuit: Circuit) -> None:
        blocks = [wire for s in circuit.sections for block in s.blocks for wire in block.outputs]
        read = [wire for s in circuit.sections for wire in (*s.wires, *s.assignments.values())]
        super().__init__(circuit.device, [*blocks, *read])
        self.values: Values = {}
        self._read: set[Node] = set()
        self._writes: dict[Memory, list[Write]] = defaultdict(list)
        for section in circuit.sections:
            for write in section.writes:
                self._writes[write.memory].append(write)
        drivers: list[tuple[Update | Block, str]] = []
        for section in circuit.sections:
            drivers += [(update, section.layer) for update in section.updates]
            drivers += [(block, section.layer) for block in section.blocks]
        # In the order of their making, most signals are driven before they are read, so constants pass through.
        drivers.sort(key=lambda pair: min((node.serial for node in _signals(pair[0])), default=0))
        for driver, self.layer in drivers:
            if isinstance(driver, Update):
                self._update(driver)
            else:
                self._block(driver)
        self._driven = [node for driver, _ in drivers for node in _signals(driver)]
        for section in circuit.sections:
            self.layer = section.layer
            for signal, wire in section.assignments.items():
                self._drive(signal, self._word(wire))

    def outputs(self, signals: Iterable[Node] | None = None) -> Iterator[Bit]:
        """Unless the signals are given, what nothing here reads is there for the ports."""
        signals = [node for node in self._driven if node not in self._read] if signals is None else signals
        return (bit for node in signals for bit in self.values.get(node, ()))

    def _word(self, wire: Wire, reader: Node | None = None) -> Word:
        found = cone([wire])
        self._read.update(node for node in found if node is not reader)
        self.build(found, self.values)
        return self.read(wire, self.values)

    def _enable(self, wire: Wire, reader: Node | None = None) -> Bit:
        return self.gate(logic.AND, self.advance, padded(self._word(wire, reader), 1)[0])

    def _drive(self, signal: Node, word: Word) -> None:
        word = padded(word, signal.bits)
        for read, driven in zip(self.values.get(signal, ()), word, strict=False):
            self.cells[read[0][0]].inputs = self.nets([driven])
        self.values[signal] = word

    def _update(self, update: Update) -> None:
        target, memory = update.target, update.memory
        word, enable = self._word(update.value, target), self._enable(update.enable, target)
        if memory and (held := self._from_ram(memory, word, enable)):
            self._drive(target, held)
            return
        word = padded(self.table(word, memory.words) if memory and memory.words else word, target.bits)
        nothing = [None] * target.bits
        resets = nothing if update.reset is None else fixed(update.reset, target.bits)
        bits = zip(word, resets, self.values.get(target, nothing), strict=True)
        clear = self.clear
        if update.restart.high:
            self.clear = self.gate(logic.OR, clear, self._enable(update.restart, target))
        self._drive(target, [self.register(bit, enable, reset, own) for bit, reset, own in bits])
        self.clear = clear

    def _from_ram(self, memory: Memory, address: Word, enable: Bit) -> Word | None:
        if memory.words and not memory.writable:
            return self.block_rom(address, memory.words, enable)
        inputs = [*address, enable]
        for write in self._writes[memory]:
            inputs += self._word(write.address) + self._word(write.value)
            inputs += self._word(write.enable) if write.external else [self._enable(write.enable)]
        return self.memory(memory_cost(memory.depth, memory.bits, True, self.device), memory.bits, inputs)

    def _block(self, block: Block) -> None:
        inputs = {node: self._word(node.wire) for node in block.layer.inputs}
        results = self.stages(block.layer, inputs, block.cleared)
        for node, signal in block.signals.items():
            self._drive(signal, results[node])
