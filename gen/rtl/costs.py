"""What a circuit costs, and how fast it runs."""

from collections.abc import Iterable, Sequence

from netlathe.gen.devices import Device
from netlathe.gen.netlist import cells
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.mapping import Mapping, Values
from netlathe.gen.netlist.memories import memory_cost, memory_price
from netlathe.gen.netlist.nodes import Node, cone
from netlathe.gen.rtl.circuit import Circuit
from netlathe.gen.rtl.mapped import MappedCircuit
from netlathe.reference.design import Resources


def logic_luts(logic: Iterable[Node], device: Device) -> int:
    """Of some cells by themselves."""
    members, values = sorted(logic, key=lambda node: node.serial), Values()
    read = {wire.node for node in members for wire in node.operands}
    ends = [node.wire for node in members if node not in read]
    mapping = Mapping(device, ends)
    mapping.build(members, values)
    outputs = [bit for wire in ends for bit in mapping.read(wire, values)]
    return sum(cost.lut for cost in mapping.costs(outputs).values())


def rom_price(words: Sequence[int], device: Device) -> int:
    """In LUTs. In logic, the words of a curve cost far less than irregular ones."""
    shape = len(words), max(words).bit_length(), False, device
    if memory_cost(*shape).bram:
        return memory_price(*shape)
    netlist = Netlist(device)
    return logic_luts(cone([netlist.rom(netlist.source("address", len(words) - 1), words)]), device)


def layer_costs(circuit: Circuit, outputs: Iterable[Node] | None = None) -> dict[str, Resources]:
    mapped = MappedCircuit(circuit)
    return mapped.costs(mapped.outputs(outputs))


def period(circuit: Circuit) -> float:
    """Nanoseconds for the slowest path."""
    device = circuit.device
    arrival: dict[Node, float] = {}
    for node in cone(
        wire for section in circuit.sections for wire in (*section.wires, *section.assignments.values())
    ):
        own = cells.delay(node, device)
        arrival[node] = own + max((arrival.get(wire.node, 0) for wire in node.operands), default=0)
    blocks = [block.layer.period for section in circuit.sections for block in section.blocks]
    memories = (memory for section in circuit.sections for memory in section.memories)
    in_blocks = any(memory_cost(m.depth, m.bits, m.writable, device).bram for m in memories)
    return max(
        [
            device.delays.register + max(arrival.values(), default=0),
            device.block_ram_period * in_blocks,
            *blocks,
        ]
    )
