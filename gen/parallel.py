"""The parallel schedule: the whole program unrolled, taking one sample a clock."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from netlathe.gen.core import Core, sum_of, total_estimate
from netlathe.gen.devices import Device
from netlathe.gen.floors import Floor, floors_of, raised_spans
from netlathe.gen.narrowings import narrowings_of
from netlathe.gen.netlist.builder import Netlist
from netlathe.gen.netlist.nodes import Source, Wire, cone
from netlathe.gen.netlist.operations import build_operations
from netlathe.gen.netlist.readings import readings_of
from netlathe.gen.netlist.sums import Sum, low_bits
from netlathe.gen.vhdl.datapath import Datapath, datapath_entities, slices, word_bits
from netlathe.gen.vhdl.layer import indented
from netlathe.gen.vhdl.names import Names
from netlathe.gen.vhdl.notes import Notes
from netlathe.gen.wiring import Beats, in_beats, natural_bits, pack, stream_ports
from netlathe.reference.design import LayerEstimate
from netlathe.reference.operations import Lookup, Spans
from netlathe.reference.ports import Field
from netlathe.reference.program import INPUT, Program
from netlathe.rtl_templates import template

# Floors save a few LUTs a field, and only where the rest of the clamp ends a stage, so small cores are built both ways.
_MOST_LUTS_FOR_FLOORS = 400


def _natural(netlist: Netlist, field: Field, wire: Wire) -> Wire:
    """A two's complement field with its sign bit flipped."""
    top = field.bits - 1
    return netlist.add(wire.below(top), netlist.invert(wire.bit(top), 1), top) if field.signed else wire


def _unpack(fields: Sequence[Field | Floor], wires: Sequence[Wire]) -> Iterator[str]:
    for field, place in zip(fields, slices(wires), strict=True):
        if isinstance(field, Floor):
            yield f"arriving{place} <= {field.raised('s_axis_tdata')};  -- no lower than {field.code}"
        else:
            yield f"arriving{place} <= {natural_bits(field, 's_axis_tdata')};"
    if not fields:
        yield 'arriving <= "0";'


def _stream_estimate(path: Datapath, fields: Sequence[Field | Floor], used_bits: int) -> LayerEstimate:
    sample, result = word_bits(path.inputs), word_bits(path.outputs)
    spare = (result if result <= sample else used_bits) + 1
    entering = sum(
        f.luts(path.device) if isinstance(f, Floor) else f.signed and result <= sample for f in fields
    )
    lut, ff = spare + entering + 3, used_bits + spare + 2 * path.cycles + 4
    return LayerEstimate(name="ports", cycles=1, lut=lut, ff=ff, paired=0 if result <= sample else spare)


@contextmanager
def _collecting_later() -> Iterator[None]:
    """A netlist is millions of objects that all stay in use, and looking them over took a quarter of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this pair counts them as old without looking at them
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()


@_collecting_later()
def schedule_parallel(program: Program, device: Device, mhz: float, stream_bits: int | None = None) -> Core:
    core = _unrolled(program, device, mhz, stream_bits, {}, program.spans)
    if core.estimate.lut > _MOST_LUTS_FOR_FLOORS:
        return core
    narrowings = narrowings_of(program)
    if not (floors := floors_of(program, narrowings, device)):
        return core
    raising = _unrolled(program, device, mhz, stream_bits, floors, raised_spans(program, narrowings, floors))
    return min(core, raising, key=lambda each: (each.latency_cycles, each.estimate.lut))


def _unrolled(
    program: Program,
    device: Device,
    mhz: float,
    stream_bits: int | None,
    floors: dict[int, Floor],
    reached: dict[str, Spans],
) -> Core:
    looks_up = any(isinstance(op, Lookup) for op in program.operations)
    netlist = Netlist(device, trained_tables=looks_up)
    sources = [netlist.source(field.name, (1 << field.bits) - 1) for field in program.input.fields]
    arriving: list[Field | Floor] = list(program.input.fields)
    naturals = list(sources)
    for n, field in enumerate(program.input.fields):
        if looks_up or n in floors:
            # Later logic absorbs the inverter of a sign bit, which before the input register would take a LUT.
            netlist.layer = program.operations[0].layer
            naturals[n] = _natural(netlist, field, sources[n])
            arriving[n] = floors.get(n) or replace(field, signed=False)
    lows = [field.span.low for field in program.input.fields]
    sample = list(map(Sum.of, naturals, lows, reached[INPUT]))
    values = build_operations(netlist, program.operations, reached, {INPUT: sample})
    spans = program.spans[program.result]
    outputs = [low_bits(netlist, y, span.bits) for y, span in zip(values[program.result], spans, strict=True)]

    needed = set(cone(outputs))
    fields = [field for field, wire in zip(arriving, sources, strict=True) if wire.node in needed]
    path = Datapath.of([wire for wire in sources if wire.node in needed], outputs, device, mhz)

    beats = Beats.of(program, stream_bits)

    @_collecting_later()
    def whole_word_units(top: str, entity: str, header: str) -> dict[str, str]:
        fixed = ("pkg", "adders", "stream", "layers", "whole", "receive", "send")
        units = Names(*(f"{top}_{unit}" for unit in fixed))
        cells = {node for node in needed if not isinstance(node, Source)}
        readings = readings_of(
            netlist,
            program.operations,
            values,
            lambda wire: wire.node in cells,
            lambda value, lane: reached[value][lane] == program.spans[value][lane],
        )
        notes = Notes(program.operations, program.spans, readings, "sample")
        return {
            f"{top}_adders": template("adders", top=top),
            f"{top}_stream": template("stream", top=top),
            **datapath_entities(path, notes, f"{top}_layers", top, units),
            entity: template(
                "parallel_top",
                entity=entity,
                header=header,
                top=top,
                stages=path.cycles,
                stream_ports=stream_ports(program.input.bits, program.output.bits),
                sample_bits=word_bits(path.inputs),
                result_bits=word_bits(outputs),
                unpack=indented(_unpack(fields, path.inputs), 1),
                pack=indented(pack(program.output, spans, outputs, "m_axis_tdata"), 1),
            ),
        }

    used_bits, layers = path.estimates()
    ports = _stream_estimate(path, fields, used_bits)
    if stream_bits:
        cost = sum_of(
            [ports, beats.receiving_cost(program.input.bits), beats.sending_cost(word_bits(outputs))]
        )
        ports = LayerEstimate(name=ports.name, cycles=2 + beats.result, **cost)
    estimate = total_estimate([ports, *layers], device, path.period)
    interval = max(beats.sample, beats.result)
    write_units = in_beats(whole_word_units, program, stream_bits)
    return Core(
        "parallel", path.cycles + ports.cycles, interval, estimate, write_units, stream_bits=stream_bits
    )
