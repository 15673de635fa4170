"""From a design to a bitstream that answers over a board's USB serial port, with Yosys and nextpnr."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from netlathe.flow.exports._files import copied_sources, render
from netlathe.flow.place import nextpnr_command, read_report
from netlathe.flow.synthesis import run_yosys
from netlathe.flow.tools import find_tool
from netlathe.flow.verilog import checked_verilog, convert
from netlathe.gen.bridges import unit_name, with_bridge
from netlathe.gen.devices import find_device
from netlathe.reference.bridge import BAUD
from netlathe.reference.design import Design
from netlathe.reference.errors import CheckError, InputError
from netlathe.reference.folder import DesignFolder
from netlathe.sim import tools
from netlathe.sim.bridges.check import check_board
from netlathe.support.files import Content

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Chain:
    """A family's tools and file types."""

    constraints: str
    pin: str  # a line of constraints
    routed_option: str
    packer: tuple[str, ...]
    bitstream: str
    # Yosys's models of its cells, where it has one of every cell. It has none of ECP5's multipliers and block RAMs.
    cells: str | None = None


_CHAINS = {
    "ice40": _Chain("pcf", "set_io {0} {1}\n", "--asc", ("icepack",), "bin", "+/ice40/cells_sim.v"),
    "ecp5": _Chain(
        "lpf",
        'LOCATE COMP "{0}" SITE "{1}";\nIOBUF PORT "{0}" PULLMODE={2} IO_TYPE=LVCMOS33;\n',
        "--textcfg",
        ("ecppack", "--compress"),
        "bit",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Board:
    title: str
    device: str
    part: tuple[str, ...]  # nextpnr's options
    mhz: int
    pins: Mapping[str, str]
    held_high: Mapping[str, str] = field(default_factory=dict)  # further pins, which must not float
    button: str
    loader: str
    port: str  # its usual name on Linux


# CLK, BTN_N, RX and TX of icebreaker/icebreaker.pcf in icebreaker-fpga/icebreaker-verilog-examples.
ICEBREAKER = Board(
    title="iCEBreaker",
    device="ice40-up5k",
    part=("--up5k", "--package", "sg48"),
    mhz=12,
    pins={"aclk": "35", "aresetn": "10", "rx": "6", "tx": "9"},
    button="The user button",
    loader="iceprog",
    port="/dev/ttyUSB1",
)


def ulx3s(size: int) -> Board:
    """clk_25mhz, btn[0], ftdi_txd, ftdi_rxd and wifi_gpio0 of doc/constraints/ulx3s_v20.lpf in emard/ulx3s."""
    return Board(
        title=f"ULX3S {size}F",
        device=f"ecp5-{max(size, 25)}k",
        part=(f"--{size}k", "--package", "CABGA381"),
        mhz=25,
        pins={"aclk": "G2", "aresetn": "D6", "rx": "M1", "tx": "L4"},
        held_high={"wifi_gpio0": "L2"},  # or the board's ESP32 may take over the FPGA
        button="The PWR button",
        loader="openFPGALoader -b ulx3s",
        port="/dev/ttyUSB0",
    )


def _place(board: Board, chain: _Chain, constraints: str, work: Path, name: str) -> float:
    """Route netlist.json and pack it as `bitstream`. Returns the clock rate that nextpnr expects."""
    files = [f"--{chain.constraints}", constraints, chain.routed_option, "routed"]
    family = find_device(board.device).family
    done = tools.attempt(nextpnr_command(family, [*board.part, *files], board.mhz), work)
    if done.returncode:
        raise CheckError(
            f"{name} does not fit the {board.title}, or misses its {board.mhz} MHz:\n{tools.excerpt(done.stderr)}\n"
            f"Generate it with --device {board.device}, which picks a core for that part."
        )
    packer, *options = chain.packer
    tools.run([find_tool(packer).path, *options, "routed", "bitstream"], work, f"{packer} cannot pack {name}")
    return read_report(work)[0]


def _synthesise(
    board: Board, chain: _Chain, verilog: str, design: Design, work: Path
) -> tuple[list[str], str]:
    """Write netlist.json. Returns the nearest thing to it that can be simulated, and what that is."""
    then = "write_json netlist.json"
    if chain.cells:
        then += f"; splitnets; write_verilog -noattr netlist.v; write_file cells.v {chain.cells}"
    run_yosys(verilog, design.top, find_device(board.device), work, then)
    if not chain.cells:
        return [verilog], "the Verilog that Yosys read"
    texts = [(work / name).read_text() for name in ("cells.v", "netlist.v")]
    # Icarus takes no default values on ports.
    return ["`define NO_ICE40_DEFAULT_ASSIGNMENTS", *texts], "the synthesised netlist"


def bitstream_files(folder: DesignFolder, board: Board) -> dict[str, Content]:
    """The bitstream and its sources. A design that has no UART bridge is given one."""
    family, design, sources = find_device(board.device).family, folder.design, copied_sources(folder)
    chain = _CHAINS[family]
    if design.weight_port and not design.weight_port.preloaded:
        raise InputError(
            f"{folder.path} holds new weights for an earlier core, and they need no new bitstream.\n"
            "Export the folder that generate wrote. Then predict --serial on this one loads them."
        )
    for tool in ("yosys", f"nextpnr-{family}", chain.packer[0]):
        find_tool(tool)  # a missing tool is told before the long work
    checked_verilog(folder)
    if not design.bridge or design.bridge.bus != "uart":
        design, more = with_bridge(design, "uart")
        sources |= more
    assert design.bridge
    entity, baud = unit_name(design, "board"), design.bridge.baud or BAUD
    values = {"design": design, "entity": entity, "board": board, "baud": baud}
    sources[f"{entity}.vhd"] = render("board.vhd", **values)
    whole = replace(design, top=entity, files=tuple(sources))
    constraints, bitstream = f"{entity}.{chain.constraints}", f"{design.top}.{chain.bitstream}"
    sources[constraints] = "".join(
        chain.pin.format(port, pin, "NONE" if port == "aclk" else "UP")
        for port, pin in {**board.pins, **board.held_high}.items()
    )
    with tools.scratch() as work:
        for name, text in sources.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text, "utf-8")
        _log.info("Synthesising, placing and routing for the %s.", board.title)
        simulated, what = _synthesise(board, chain, convert(DesignFolder(work, whole)), whole, work)
        reached = _place(board, chain, constraints, work, design.top)
        packed = (work / "bitstream").read_bytes()
    _log.info("Simulating %s over its serial line.", what)
    passed = check_board(folder, design.bridge, entity, simulated, round(board.mhz * 1e6 / baud))
    checked = f"{what} answered {passed}"
    _log.info(
        "In simulation, %s. nextpnr expects %.1f MHz, of which %d are needed.", checked, reached, board.mhz
    )
    readme = render(
        "board.md", **values, checked=checked, reached=reached, bitstream=bitstream, constraints=constraints
    )
    return {**sources, "README.md": readme, bitstream: packed}
