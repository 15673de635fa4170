"""Where synthesis puts a memory, and what it then costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import ceil, inf
from operator import and_, or_

from msgspec.structs import replace

from netlathe.gen import prices
from netlathe.gen.devices import Device
from netlathe.gen.netlist import cells
from netlathe.reference.design import Resources


@dataclass(frozen=True)
class _Ram:
    """A kind of memory cell. `score` is the price by which Yosys chooses between kinds."""

    shapes: tuple[tuple[int, int], ...]  # words and bits
    score: float
    bram: int = 0
    lut: int = 0


_SHAPES_18K = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_SHAPES_36K = ((512, 72), (1024, 36), (2048, 18), (4096, 9), (8192, 4), (16384, 2), (32768, 1))
_DEEPEST_BLOCK = 32768
_RAMS = {
    "xc7": (
        _Ram(_SHAPES_18K, 129, bram=1),
        _Ram(_SHAPES_36K, 257, bram=2),
        _Ram(((32, 6), (64, 3)), 8, lut=4),
    ),
    "ecp5": (_Ram(_SHAPES_18K, 128, bram=1), _Ram(((16, 4),), 4, lut=6)),
    "ice40": (_Ram(((256, 16), (512, 8), (1024, 4), (2048, 2)), 64, bram=1),),
}
_ROM_BIT_SCORE = {"xc7": 1 / 64, "ecp5": 1 / 16, "ice40": 1 / 16}
# By a LUT's inputs. Synthesis rebuilds a deep ROM as logic, which on xc7 takes about five times the LUTs that would hold it.
# These are for words as irregular as weights.
_LUTS_A_ROM_BIT = {6: 0.09, 4: 0.14}
_MUX_INPUT_SCORE = 0.5
# Lattice's blocks cannot read a word as it is written, so Yosys delays the write and adds a bypass.
_BYPASS_SCORE, _ROM_PORT_SCORE = 14, 2


def block_depths(device: Device) -> list[int]:
    """Those that a ROM may be padded to. A shape that is a bit or two wide is never worth it."""
    return [words for words, bits in _RAMS[device.family][0].shapes if bits > 2]


def _mux_luts(inputs: int, bits: int, device: Device) -> float:
    return bits * (inputs - 1) * (1 / 3 if device.lut_inputs == 6 else 0.8)


def _under_yosys(depth: int, bits: int, writable: bool, device: Device) -> Resources:
    def mappings() -> Iterator[tuple[float, Resources]]:
        if writable:
            yield (
                depth * bits,
                Resources(lut=ceil(_mux_luts(depth, bits, device)) + depth, ff=(depth + 1) * bits),
            )
        else:
            deep = depth > 1 << device.lut_inputs
            luts = ceil(
                depth * bits * _LUTS_A_ROM_BIT[device.lut_inputs]
                if deep
                else cells.rom_luts(depth, bits, device)
            )
            yield depth * bits * _ROM_BIT_SCORE[device.family], Resources(lut=luts, ff=bits)
        for ram in _RAMS[device.family]:
            for words, width in ram.shapes if writable or ram.bram else ():
                slices = ceil(depth / words)
                # A ROM's slices can share a cell; a RAM's cannot, as each needs its own write enable.
                count = slices * ceil(bits / width) if writable else ceil(slices * bits / width)
                score = count * ram.score + (slices - 1) * (bits + writable) * _MUX_INPUT_SCORE
                luts = count * ram.lut + ceil(_mux_luts(slices, bits, device))
                ff, address = 0 if ram.bram else bits, (depth - 1).bit_length()
                if writable and ram.bram and device.family != "xc7":
                    score, luts, ff = score + _BYPASS_SCORE, luts + bits + address + 1, 2 * bits + address + 2
                elif not writable:
                    score += _ROM_PORT_SCORE
                yield score, Resources(lut=luts, ff=ff, bram=count * ram.bram)

    return min(mappings(), key=lambda mapping: mapping[0])[1]


def _vivado_blocks(depth: int, bits: int) -> int:
    """Vivado rounds a depth up to a power of two, and builds 64K words or more one bit wide (UG906)."""
    depth = 1 << (depth - 1).bit_length()
    shapes = [(*shape, ram.bram) for ram in _RAMS["xc7"] if ram.bram for shape in ram.shapes]
    usable = [shape for shape in shapes if depth <= _DEEPEST_BLOCK or shape[0] == _DEEPEST_BLOCK]
    return min(ceil(depth / words) * ceil(bits / width) * size for words, width, size in usable)


def array_cost(depth: int, bits: int, writable: bool, device: Device) -> Resources:
    """Of one VHDL array with one clocked read port. On xc7, its blocks are enough for either tool."""
    cost = _under_yosys(depth, bits, writable, device)
    if device.family == "xc7" and cost.bram:
        return replace(cost, bram=max(cost.bram, _vivado_blocks(depth, bits)))
    return cost


def _price(cost: Resources, ram_luts: int = prices.BLOCK_RAM_FOR_A_TABLE) -> int:
    return cost.lut + ram_luts * cost.bram


def _split(
    depth: int, bits: int, writable: bool, device: Device, most: float = inf
) -> tuple[list[int], Resources]:
    """No part is deeper than `most` or than the one before, so an address's top bits alone choose among them."""
    whole, allowed = array_cost(depth, bits, writable, device), depth <= most
    if device.family != "xc7" or (allowed and whole.bram <= _under_yosys(depth, bits, writable, device).bram):
        return [depth], whole
    first = min(1 << (depth - 1).bit_length() - 1, _DEEPEST_BLOCK)
    head = array_cost(first, bits, writable, device)
    depths, rest = _split(max(depth - first, 2), bits, writable, device, first)
    # A multiplexer joins the parts' words, under a flag that says which was read.
    joined = Resources(
        lut=head.lut + rest.lut + bits + 2, ff=head.ff + rest.ff + 1, bram=head.bram + rest.bram
    )
    return ([depth], whole) if allowed and _price(whole) <= _price(joined) else ([first, *depths], joined)


def part_depths(depth: int, bits: int, writable: bool, device: Device) -> list[int]:
    """The arrays to build a memory from, so that Vivado wastes no blocks. All but the last are powers of two."""
    return _split(depth, bits, writable, device)[0]


def memory_cost(depth: int, bits: int, writable: bool, device: Device) -> Resources:
    """Of a memory that is built from those parts."""
    return _split(depth, bits, writable, device)[1]


def varying_bits(words: Sequence[int]) -> int:
    """A mask of the columns that are not constant."""
    return reduce(or_, words) & ~reduce(and_, words)


def rom_cost(words: Sequence[int], device: Device) -> Resources:
    return array_cost(len(words), varying_bits(words).bit_count(), False, device)


def memory_price(
    depth: int, bits: int, writable: bool, device: Device, ram_luts: int = prices.BLOCK_RAM_FOR_A_TABLE
) -> int:
    """In LUTs, of which a block RAM is worth `ram_luts`."""
    return _price(memory_cost(depth, bits, writable, device), ram_luts)
