"""Placing and routing a core by itself with nextpnr: the cells that it takes and the clock that it reaches."""

import json
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from netlathe.flow.synthesis import run_yosys
from netlathe.flow.tools import find_tool
from netlathe.flow.verilog import checked_verilog
from netlathe.gen.devices import Device, find_device
from netlathe.reference.design import Counts, Design
from netlathe.reference.errors import InputError
from netlathe.reference.folder import DesignFolder
from netlathe.sim import tools

# A family stands for its largest part with the same timing.
_PARTS = {
    "ice40-up5k": ("--up5k", "--package", "sg48"),
    "ice40-hx8k": ("--hx8k", "--package", "ct256"),
    "ecp5-25k": ("--25k",),
    "ecp5-45k": ("--45k",),
    "ecp5-85k": ("--85k",),
}
_FAMILY_PARTS = {"ice40": "ice40-up5k", "ecp5": "ecp5-85k"}
# On iCE40 a cell holds a LUT and a flip-flop, which nextpnr does not count apart.
_RESOURCES = {
    "lut": ("TRELLIS_COMB", "ICESTORM_LC"),
    "dsp": ("MULT18X18D", "ICESTORM_DSP"),
    "bram": ("DP16KD", "ICESTORM_RAM"),
}


class Cells(Struct, frozen=True):
    used: int
    available: int


class Placement(Counts, frozen=True, kw_only=True):
    tool: str
    part: str
    clock_mhz: float
    latency_ns: float  # at that clock
    cells: dict[str, Cells]  # by nextpnr's names, those in use
    wrapper_bits: int  # registers that stand in for pins, which `cells` includes


def placeable_part(design: Design) -> Device:
    """The part to route for, once its tools are known to be there."""
    name = design.estimate.device
    device = find_device(_FAMILY_PARTS.get(name, name))
    if device.name not in _PARTS:
        raise InputError(
            f"nextpnr cannot place and route for {name}, so only Vivado can measure this core's clock.\n"
            f"Use --synth for its cells and export --to vivado for its clock, or generate with --device {', '.join(_PARTS)}."
        )
    for tool in ("yosys", f"nextpnr-{device.family}"):
        find_tool(tool)
    return device


def place(folder: DesignFolder, seed: int = 1) -> Placement:
    """Route the VHDL on disk, through Verilog that has been checked against the reference.

    A core that does not fit raises `CheckError`. One that misses its clock does not.
    """
    device = placeable_part(folder.design)
    with tools.scratch() as work:
        return run_nextpnr(checked_verilog(folder), folder.design, device, work, seed)


def nextpnr_command(family: str, options: Sequence[str], mhz: float, seed: int = 1) -> list[str]:
    """The command that routes netlist.json, and writes report.json."""
    files = ["--json", "netlist.json", "--report", "report.json"]
    return [
        str(find_tool(f"nextpnr-{family}").path),
        *options,
        *files,
        "--freq",
        f"{mhz:g}",
        "--seed",
        str(seed),
        "--quiet",
    ]


def read_report(work: Path) -> tuple[float, dict[str, Cells]]:
    """The rate of the slowest clock, and the kinds of cell in use."""
    report = json.loads((work / "report.json").read_text())
    cells = {kind: Cells(n["used"], n["available"]) for kind, n in report["utilization"].items() if n["used"]}
    return float(min(clock["achieved"] for clock in report["fmax"].values())), cells


def run_nextpnr(verilog: str, design: Design, device: Device, work: Path, seed: int = 1) -> Placement:
    top, wrapper_bits, mode = design.top, 0, ["--out-of-context"]
    if device.family == "ice40":
        # nextpnr has no such mode for iCE40, whose packages have too few pins for a core's ports.
        top, mode = f"{design.top}_on_pins", []
        wrapper, wrapper_bits = _wrapper(design, top)
        verilog += wrapper
    synthesis = run_yosys(verilog, top, device, work, "write_json netlist.json")
    nextpnr = find_tool(f"nextpnr-{device.family}")
    options = [*_PARTS[device.name], *mode, "--timing-allow-fail"]
    command = nextpnr_command(device.family, options, design.target_mhz, seed)
    tools.run(command, work, f"nextpnr cannot fit {design.top} in {device.name}")
    reached, cells = read_report(work)
    mhz = round(reached, 1)
    return Placement(
        tool=f"nextpnr {nextpnr.version}",
        part=device.name,
        clock_mhz=mhz,
        latency_ns=round(design.latency_ns(mhz), 1),
        cells=cells,
        wrapper_bits=wrapper_bits,
        ff=synthesis.ff,
        **{name: sum(cells[k].used for k in kinds if k in cells) for name, kinds in _RESOURCES.items()},
    )


def _wrapper(design: Design, name: str) -> tuple[str, int]:
    """Verilog that feeds every input from a shift register, and folds every output into another."""
    inputs = {"aresetn": 1, "s_axis_tvalid": 1, "s_axis_tlast": 1, "m_axis_tready": 1}
    inputs["s_axis_tdata"] = design.input_tdata_bits
    if port := design.weight_port:
        inputs |= {"weight_enable": 1, "weight_address": port.address_bits, "weight_data": port.data_bits}
    outputs = {
        "s_axis_tready": 1,
        "m_axis_tvalid": 1,
        "m_axis_tlast": 1,
        "m_axis_tdata": design.output_tdata_bits,
    }
    connections = [".aclk(aclk)"]
    for word, ports in (("fed", inputs), ("given", outputs)):
        lsb = 0
        for signal, bits in ports.items():
            connections.append(f".{signal}({word}[{lsb + bits - 1}:{lsb}])")
            lsb += bits
    fed, given = sum(inputs.values()), sum(outputs.values())
    text = f"""
module {name}(input aclk, input serial_in, output serial_out);
  reg [{fed - 1}:0] fed;
  wire [{given - 1}:0] given;
  reg [{given - 1}:0] folded;
  always @(posedge aclk) begin
    fed <= {{fed[{fed - 2}:0], serial_in}};
    folded <= (folded << 1) ^ given;
  end
  assign serial_out = folded[{given - 1}];
  {design.top} core({", ".join(connections)});
endmodule
"""
    return text, fed + given
