"""How long each cell takes, and rough prices by which to choose between forms before any is built."""

from math import ceil, log

from netlathe.gen.devices import Device
from netlathe.gen.netlist import nodes
from netlathe.gen.netlist.nodes import Node

# Of a LUT's delay: gates on single bits share LUTs, and each doubling of a table adds a multiplexer.
_GATE_SHARE, _ADDRESS_BIT_SHARE = 0.45, 0.7
_TABLE_SHARE = {"ecp5": 1.4}  # trained wiring is scattered, and so routes slowly; measured on table networks
_CLAMP_SHARE = 1.5  # its test drives a whole word, often through the slow reset pins


def logic_luts(inputs: int, device: Device) -> int:
    """A tree of LUTs for an AND-like function of this many inputs."""
    return ceil((inputs - 1) / (device.lut_inputs - 1))


def rom_luts(words: int, bits: int, device: Device) -> float:
    if words <= 2:
        return 0
    leaves = ceil(words / (1 << device.lut_inputs))
    return bits * (leaves if device.lut_inputs == 6 else 1.5 * leaves - 0.5)


def _levels(inputs: int, device: Device) -> int:
    return max(ceil(log(max(inputs, 1), device.lut_inputs) - 1e-9), 1)


def _chain(columns: int, device: Device) -> float:
    return device.delays.adder + device.delays.carry * columns


def _comparison(columns: int, inputs: int, device: Device) -> float:
    lut = device.delays.lut
    if inputs <= device.lut_inputs:
        return lut
    if device.family == "xc7":
        return min(lut * _levels(inputs, device), _chain(columns, device))
    # A carry leaves ECP5's chain only after a pair of columns, and iCE40's needs one operand inverted.
    return _chain(columns, device) + lut * (columns % 2 if device.family == "ecp5" else inputs > columns)


def _table(inputs: int, device: Device) -> float:
    return device.delays.lut * (1 + max(inputs - device.lut_inputs, 0) * _ADDRESS_BIT_SHARE)


def delay(node: Node, device: Device) -> float:
    """Nanoseconds from the operands to the result."""
    delays = device.delays
    match node:
        case nodes.Add():
            return 0 if node.is_wiring or node.bits <= node.shift else _chain(node.bits - node.shift, device)
        case nodes.Subtract():
            return _chain(node.bits, device) + delays.lut * (device.family == "ice40")
        case nodes.Invert():
            return delays.lut * (device.family != "xc7")  # there, it goes into the next adder's own LUT
        case nodes.Multiply():
            return delays.dsp
        case nodes.Compare(relation=relation):
            widths = [wire.bits for wire in node.operands if wire.constant is None]
            if relation == "=":
                return delays.lut * _levels(sum(widths), device)
            return _comparison(max(widths), sum(widths), device)
        case nodes.Choose():
            return delays.lut * (_GATE_SHARE if node.high == 1 else 1)
        case nodes.Clamp():
            untested = node.bits if node.ceiling is None else min(node.untested_bits, node.bits)
            tested = node.operands[0].bits - untested
            return _CLAMP_SHARE * delays.lut + (
                _comparison(tested, tested, device) if tested >= device.lut_inputs else 0
            )
        case nodes.Lut():
            return _table(len(node.operands), device) * _TABLE_SHARE.get(device.family, 1)
        case nodes.Rom():
            return _table(node.operands[0].bits, device)
    return 0
