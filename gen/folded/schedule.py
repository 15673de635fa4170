"""A folded core: the machine that runs the program, between blocks that receive samples and send results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import asdict

from netlathe.gen import prices
from netlathe.gen.core import Core, sum_of, total_estimate
from netlathe.gen.devices import Device
from netlathe.gen.folded.array import LAYER, MacArray
from netlathe.gen.folded.lanes import Machine, Vector
from netlathe.gen.folded.program import Plan, build_program
from netlathe.gen.folded.result import Result, send_result
from netlathe.gen.folded.sample import Sample, receive_sample
from netlathe.gen.folded.watching import watch_values
from netlathe.gen.folded.weight_port import Loading, build_weight_port
from netlathe.gen.folded.weights import Layout
from netlathe.gen.netlist.nodes import Wire
from netlathe.gen.rtl import costs
from netlathe.gen.rtl.vhdl import CircuitWriter
from netlathe.gen.vhdl.expressions import as_integer
from netlathe.gen.vhdl.layer import indented
from netlathe.gen.vhdl.names import Names
from netlathe.gen.wiring import Beats
from netlathe.reference.design import Estimate, LayerEstimate, Resources
from netlathe.reference.program import INPUT, Program
from netlathe.rtl_templates import template

_PORTS = "ports"
_STALLING = Resources(lut=13)  # the top's own logic


@dataclass(frozen=True)
class Parts:
    machine: Machine
    beats: Beats
    sample: Sample
    result: Result
    loading: Loading | None
    handshakes: Mapping[str, Wire]  # by their names in the template

    def write_units(self, top: str, header: str) -> dict[str, str]:
        blocks = {"adders": "adders", "receive": "receive", "send": self.result.sender}
        writer = CircuitWriter(self.machine, top, Names(*(f"{top}_{unit}" for unit in ("pkg", *blocks))))
        wiring = [*self.sample.wiring, *(self.loading.wiring if self.loading else []), *self.result.wiring()]
        text = template(
            "folded_top",
            header=header,
            top=top,
            **self.beats.settings | {"result_bits": self.result.bits},
            sample_bits=self.sample.bits,
            leaving_bits=self.result.leaving_bits,
            weight_ports=template("weight_ports", **asdict(self.loading.port)).rstrip()
            if self.loading
            else "",
            declarations=indented(writer.declarations, 1),
            wiring=indented(wiring, 1),
            body=indented(writer.body, 1),
            **{name: as_integer(wire, writer.name) for name, wire in self.handshakes.items()},
        )
        return (
            {f"{top}_{unit}": template(file, top=top) for unit, file in blocks.items()}
            | writer.entities
            | {top: text}
        )


@dataclass(frozen=True)
class Folding(Parts):
    """A core whose cost is counted only when it is asked for, since that takes longer than laying it out."""

    plan: Plan
    values: Mapping[str, Vector]
    multipliers: int
    stream_bits: int | None

    @property
    def latency(self) -> int:
        return self.result.complete + self.beats.result + 1

    def _estimate(self) -> Estimate:
        """A layer's clocks run from the end of the one before to its own, though their work overlaps."""
        parts = defaultdict(list, {name: [cost] for name, cost in costs.layer_costs(self.machine).items()})
        parts[_PORTS] += [self.beats.receiving_cost(self.sample.bits), self.result.cost, _STALLING]
        ends = {op.layer: max(lane.ready for lane in self.values[op.name]) for op in self.plan.operations}
        cycles = dict.fromkeys([_PORTS, *[LAYER] * bool(self.plan.jobs), *ends], 0)
        for name, end in ends.items():
            cycles[name] = max(min(end, self.result.complete) - sum(cycles.values()), 0)
        cycles[_PORTS] += self.latency - sum(cycles.values())
        layers = [
            LayerEstimate(name=name, cycles=count, **sum_of(parts[name])) for name, count in cycles.items()
        ]
        return total_estimate(layers, self.machine.device, costs.period(self.machine))

    @property
    def interval(self) -> int:
        return self.machine.timetable.interval

    @cached_property
    def core(self) -> Core:
        return Core(
            "folded",
            self.latency,
            self.interval,
            self._estimate(),
            self.write_units,
            multipliers=self.multipliers,
            stream_bits=self.stream_bits,
            weight_port=self.loading.port if self.loading else None,
            image=self.loading.image if self.loading else (),
        )


def _handshakes(machine: Machine, beats: Beats, result: Result) -> dict[str, Wire]:
    timetable = machine.timetable
    wires = {
        "waiting": machine.signal("waiting", 1),
        "mark": machine.signal("tlast", 1),
        "taken": timetable.pulses(timetable.sample_needed_until),
        "claim": timetable.pulses(result.claimed),
        "due": timetable.pulses(result.complete),
        "storing": result.storing,
    }
    timetable.occupy(1, timetable.sample_needed_until + beats.sample)
    timetable.occupy(result.claimed, result.complete + beats.result)
    return wires | {"last": timetable.build(wires["waiting"], wires["mark"], result.complete)}


def fold(
    plan: Plan,
    device: Device,
    mhz: float,
    multipliers: int,
    stream_bits: int | None = None,
    spare_dsps: bool = False,
    ram_luts: int = prices.BLOCK_RAM_FOR_A_TABLE,
) -> Folding:
    """With `spare_dsps`, products outside the array may take DSP blocks too. `ram_luts` is that of `Layout`."""
    program, machine = plan.program, Machine(device, mhz, spare_dsps, ram_luts)
    beats, units = Beats.of(program, stream_bits), min(multipliers, plan.most_units)
    array = MacArray(machine, Layout.of(list(plan.jobs.values()), units, device, ram_luts)) if units else None
    machine.begin("sample", _PORTS)
    sample = receive_sample(machine, program.input, beats)
    values = build_program(machine, plan, array, {INPUT: sample.lanes})
    if array:
        array.connect()
    loading = build_weight_port(machine, array) if array and array.layout.loadable else None
    machine.begin("result", _PORTS)
    result = send_result(machine, program.output, beats, values[program.result], plan.spans[program.result])
    machine.begin("timetable", _PORTS)
    handshakes = _handshakes(machine, beats, result)
    watch_values(machine, values)
    return Folding(machine, beats, sample, result, loading, handshakes, plan, values, units, stream_bits)


def schedule_folded(
    program: Program, device: Device, mhz: float, multipliers: int = 1, stream_bits: int | None = None
) -> Core:
    return fold(Plan.of(program), device, mhz, multipliers, stream_bits).core
