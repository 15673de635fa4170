"""A chain of layers as one entity between two plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import asdict

from netlathe.gen.devices import Device
from netlathe.gen.netlist.mapping import Mapping
from netlathe.gen.netlist.nodes import Wire, cone
from netlathe.gen.netlist.pipeline import Layer, pipeline
from netlathe.gen.netlist.sampling import is_too_large, sampled_costs
from netlathe.gen.vhdl.entities import by_layer
from netlathe.gen.vhdl.expressions import Namer, as_unsigned, from_vector, type_of
from netlathe.gen.vhdl.layer import LIBRARIES, indented, layer_entity, layer_instance, table_addresses
from netlathe.gen.vhdl.names import Names, comment
from netlathe.gen.vhdl.notes import NodeNames, Notes
from netlathe.reference.design import LayerEstimate, Resources
from netlathe.reference.watches import Event

# Yosys turns three plain registers in a row into a shift-register LUT on xc7; a reset keeps them flip-flops.
_LONGEST_PLAIN_RUN = 2
SAMPLE = "\0sample"  # no layer has this name


def cleared_stages(start: int, count: int, device: Device) -> list[int]:
    """Of `count` stages that lie `start` stages into a pipeline, those whose registers take a reset."""
    stages = range(count if device.family == "xc7" else 0)
    return [stage for stage in stages if (start + stage + 2) % (_LONGEST_PLAIN_RUN + 1) == 0]


@dataclass(frozen=True)
class Datapath:
    """A pipeline from the word `sample` to the word `result`, each its wires side by side from bit 0 up."""

    inputs: tuple[Wire, ...]
    outputs: tuple[Wire, ...]
    layers: tuple[Layer, ...]
    device: Device

    @classmethod
    def of(cls, inputs: Sequence[Wire], outputs: Sequence[Wire], device: Device, mhz: float) -> "Datapath":
        return cls(tuple(inputs), tuple(outputs), tuple(pipeline(outputs, device, mhz, whole=True)), device)

    @property
    def cycles(self) -> int:
        return sum(len(layer.stages) for layer in self.layers)

    @property
    def period(self) -> float:
        delays = self.device.delays
        return max([delays.register + 2 * delays.lut, *(layer.period for layer in self.layers)])

    def cleared(self) -> Iterator[list[int]]:
        """For each layer, the stages whose registers take a reset."""
        start = 0
        for layer in self.layers:
            yield cleared_stages(start, len(layer.stages), self.device)
            start += len(layer.stages)

    def _costs(self) -> dict[str, Resources]:
        """By layer, with the register that holds the sample in the layer `SAMPLE`."""
        mapping = Mapping(self.device, self.outputs)
        mapping.layer = SAMPLE
        values = {
            w.node: [mapping.register(bit, mapping.advance) for bit in mapping.fresh(w.bits)]
            for w in self.inputs
        }
        if is_too_large(self.layers):
            return sampled_costs(mapping, values, self.layers, self.cleared())
        for layer, cleared in zip(self.layers, self.cleared(), strict=True):
            mapping.layer = layer.name
            values = mapping.stages(layer, values, cleared)
        return mapping.costs([bit for wire in self.outputs for bit in mapping.read(wire, values)])

    def estimates(self) -> tuple[int, list[LayerEstimate]]:
        """How many of the sample's bits matter, and each layer's cost. One that shares a stage may take no clock."""
        costs, cycles = self._costs(), Counter[str]()
        for layer in self.layers:
            cycles.update({node.layer: 0 for stage in layer.stages for node in stage.nodes})
            cycles[layer.name] += len(layer.stages)
        layers = [LayerEstimate(name=name, cycles=n, **asdict(costs[name])) for name, n in cycles.items()]
        return costs[SAMPLE].ff, layers


def word_bits(wires: Sequence[Wire]) -> int:
    """The width of a word of wires. VHDL tools dislike empty vectors, so it is at least 1."""
    return max(sum(wire.bits for wire in wires), 1)


def slices(wires: Sequence[Wire]) -> list[str]:
    """Each wire's place in its word."""
    places, lsb = [], 0
    for wire in wires:
        places.append(f"({lsb + wire.bits - 1} downto {lsb})")
        lsb += wire.bits
    return places


def datapath_entities(path: Datapath, notes: Notes, entity: str, top: str, units: Names) -> dict[str, str]:
    """The layers' entities and then `entity`, by name. `units` holds the design's other units' names.

    `valid(n)` says that the sample `n` clocks in is real; only delay lines read it.
    """
    names, texts, addresses = NodeNames(), {}, table_addresses(path.layers)
    names.name_after(chain(*notes.readings.values()), cone(path.outputs))

    def after(number: int) -> Namer:
        return lambda node: f"w{number}_{names(node)}"

    signals = [f"signal {after(0)(wire.node)} : {type_of(wire.high)};" for wire in path.inputs]
    body = [str(Event(notes.event, "valid(0) = '1'"))] + [
        f"{after(0)(wire.node)} <= {from_vector('sample' + place, wire.bits)};"
        for wire, place in zip(path.inputs, slices(path.inputs), strict=True)
    ]
    layers = by_layer(path.layers, path.cleared())
    for number, layer in enumerate(layers, 1):
        unit, title = units.claim(top, layer.name or "layer"), f'layer "{comment(layer.name)}"'
        texts[unit] = layer_entity(layer, unit, top, title, names, addresses, notes, notes.header(layer.name))
        signals += [f"signal {after(number)(node)} : {type_of(node.high)};" for node in layer.outputs]
        body += ["", layer_instance(layer, f"u{number}", unit, names, after(number - 1), after(number))]
    results = [
        f"result{place} <= std_logic_vector({as_unsigned(wire, after(len(layers)), wire.bits)});"
        for wire, place in zip(path.outputs, slices(path.outputs), strict=True)
        if wire.bits
    ]
    wiring = dict.fromkeys(op.layer for op in notes.operations.values())
    wiring_only = [
        line for name in wiring if all(name != e.name for e in layers) for line in notes.header(name)
    ]
    described = "".join(f"{line}\n" for line in ["-- These take no logic:"] * bool(wiring_only) + wiring_only)
    texts[entity] = f"""\
-- {entity}: the layers in a row. Generated by netlathe; do not edit.
-- Timing:  {path.cycles} clocks from sample to result; holds while advance is low
{described}{LIBRARIES}

entity {entity} is
  port (
    aclk, advance, clear : in std_logic;
    valid  : in  std_logic_vector({path.cycles} downto 0);
    sample : in  std_logic_vector({word_bits(path.inputs) - 1} downto 0);
    result : out std_logic_vector({word_bits(path.outputs) - 1} downto 0)
  );
end entity;

architecture rtl of {entity} is
{indented(signals, 1)}
begin
{indented([*body, "", *(results or ['result <= "0";'])], 1)}
end architecture;
"""
    return texts
