"""Yosys's cell counts for a design."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netlathe.flow.tools import find_tool
from netlathe.flow.verilog import checked_verilog
from netlathe.gen.devices import Device, find_device
from netlathe.reference.design import Counts
from netlathe.reference.folder import DesignFolder
from netlathe.sim import tools


@dataclass(frozen=True)
class _Family:
    """How to synthesise for a family, and how much of each resource the cells that match a pattern take."""

    command: str
    lut: Mapping[str, int]
    ff: Mapping[str, int]
    dsp: Mapping[str, int]
    bram: Mapping[str, int]
    dsp_option: str = ""  # for the parts that have DSP blocks, where not all do


_FAMILIES = {
    "xc7": _Family(
        "synth_xilinx -family xc7 -noiopad -abc9 -flatten",
        lut={
            r"LUT\d|LUT6_2|INV|SRL.*|RAM(32|64)X1S": 1,
            r"RAM(32|64)X1D|RAM128X1S": 2,
            r"RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
        },
        ff={"FD.E": 1},
        dsp={"DSP48E1": 1},
        bram={"RAMB18E1": 1, "RAMB36E1": 2},
    ),
    # A carry cell fills both LUTs of its slice, and a distributed RAM three slices.
    "ecp5": _Family(
        # With wide LUTs, ABC spends up to 40% more cells on speed that the pipeline does not need.
        "synth_ecp5 -nowidelut",
        lut={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        ff={"TRELLIS_FF": 1},
        dsp={"MULT18X18D": 1},
        bram={"DP16KD|PDPW16KD": 1},
    ),
    "ice40": _Family(
        "synth_ice40",
        dsp_option="-dsp",
        lut={"SB_LUT4": 1},
        ff={"SB_DFF.*": 1},
        dsp={"SB_MAC16": 1},
        bram={"SB_RAM40_4K.*": 1},
    ),
}


class Synthesis(Counts, frozen=True, kw_only=True):
    tool: str
    family: str
    cells: dict[str, int]


def synthesise(folder: DesignFolder) -> Synthesis:
    """Count the cells of the VHDL on disk, through Verilog that has been checked against the reference."""
    device = find_device(folder.design.estimate.device)
    find_tool("yosys")  # a missing tool is told before the long work
    with tools.scratch() as work:
        return run_yosys(checked_verilog(folder), folder.design.top, device, work)


def run_yosys(verilog: str, top: str, device: Device, work: Path, then: str = "") -> Synthesis:
    """Synthesise in `work`. `then` holds further Yosys commands, such as one that writes the netlist."""
    yosys, rules = find_tool("yosys"), _FAMILIES[device.family]
    command = f"{rules.command} {rules.dsp_option if device.dsp_bits else ''} -top {top}"
    (work / "core.v").write_text(verilog)
    script = f"read_verilog core.v; {command}; tee -q -o cells.json stat -json; {then}"
    tools.run([yosys.path, "-qq", "-p", script], work, f"Yosys cannot synthesise {top}")
    found = json.loads((work / "cells.json").read_text())
    cells: dict[str, int] = {
        cell: n
        for cell, n in found["design"]["num_cells_by_type"].items()
        if not (cell.startswith("$scopeinfo") or f"\\{cell}" in found["modules"])
    }

    def count(sizes: Mapping[str, int]) -> int:
        return sum(
            n * size for cell, n in cells.items() for kind, size in sizes.items() if re.fullmatch(kind, cell)
        )

    return Synthesis(
        lut=count(rules.lut),
        ff=count(rules.ff),
        dsp=count(rules.dsp),
        bram=count(rules.bram),
        tool=f"Yosys {yosys.version}",
        family=device.family,
        cells=cells,
    )
