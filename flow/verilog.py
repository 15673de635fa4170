"""A design as Verilog, converted by GHDL. It converts some VHDL wrongly, so the result is always simulated."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from netlathe.gen.vhdl.names import is_reserved
from netlathe.reference.folder import DesignFolder
from netlathe.sim import tools
from netlathe.sim.check import check_verilog

_BIT_STRING = re.compile(r'"([01XZxz]+)"')
_DECLARED = re.compile(r"^ *\(?(?:input|output|wire|reg) +(?:\[\d+:\d+\] +)?([a-z0-9_]+)", re.MULTILINE)
# The statements under `initial` and `always @*`, which are indented further.
_UNCLOCKED = re.compile(r"^  (?:initial|always @\*).*\n(?:    .*\n)+", re.MULTILINE)
_SOURCE_NOTE = re.compile(r"^ */\* \S+\.vhdl?:\d+:\d+ +\*/\n", re.MULTILINE)
_KEPT = "-- kept in synthesis"  # ends a line of VHDL whose comparison is to be kept
_KEEPER = """
// A plain wire, across which synthesis cannot merge logic, so that the truth table before it stays one LUT.
(* keep_hierarchy *)
module {name} (input a, output y);
  assign y = a;
endmodule
"""


def checked_verilog(folder: DesignFolder) -> str:
    """The whole design in one text, once it has equalled the reference under Icarus Verilog."""
    tools.require("ghdl", "iverilog", "vvp")
    verilog = convert(folder)
    check_verilog(folder, verilog)
    return verilog


def convert(folder: DesignFolder) -> str:
    """The whole design in one text, unchecked."""
    with tools.scratch() as work:
        failure = f"{folder.path}: GHDL cannot convert the design to Verilog"
        return convert_sources(tools.copy_sources(folder, work), folder.design.top, work, failure)


def convert_sources(
    sources: Sequence[str], top: str, work: Path, failure: str, generics: Mapping[str, int] | None = None
) -> str:
    """The entity `top` of some VHDL files in the folder `work`."""
    tools.require("ghdl")
    settings = [f"-g{name}={value}" for name, value in (generics or {}).items()]
    command = ["ghdl", "--synth", "--std=08", "--no-formal", "--out=verilog", *settings, *sources, "-e", top]
    verilog = tools.run(command, work, failure)
    # GHDL 2.0 prints a constant of over 32 bits as a string, which Verilog would read as ASCII.
    verilog = _BIT_STRING.sub(lambda match: f"{len(match[1])}'b{match[1]}", verilog)
    # Verilog minds the case of names, and GHDL may not have kept it.
    verilog = re.sub(rf"^module {top}\b", f"module {top}", verilog, flags=re.IGNORECASE | re.MULTILINE)
    verilog = _keep_tables(verilog, f"{top}_kept_", [work / source for source in sources])
    header = f"// {top}: converted from the VHDL by GHDL. Generated; do not edit.\n"
    # GHDL assigns with <= everywhere, which linters refuse outside a clocked block.
    verilog = _UNCLOCKED.sub(lambda match: match[0].replace(" <= ", " = "), _SOURCE_NOTE.sub("", verilog))
    return header + _rename_keywords(verilog)


def _keep_tables(verilog: str, keeper: str, sources: Sequence[Path]) -> str:
    """Pass each kept bit through a module of its own. GHDL drops attributes, but notes each statement's line."""
    places = [
        re.escape(f"{source.name}:{number}:")
        for source in sources
        for number, line in enumerate(source.read_bytes().splitlines(), 1)
        if line.endswith(_KEPT.encode())
    ]
    if not places:
        return verilog
    comparison = rf"^.*(?:{'|'.join(places)}).*\n  assign (\w+) = (\w+ == \S+);"
    verilog, count = re.subn(
        comparison, rf"  {keeper} \1_kept (.a(\2), .y(\1));", verilog, flags=re.MULTILINE
    )
    return verilog + _KEEPER.format(name=keeper) * bool(count)


def _rename_keywords(verilog: str) -> str:
    """Add an underscore, with which no VHDL name ends, to signals such as `final` that Verilog would misread."""
    names = set(_DECLARED.findall(verilog)) - {"aclk", "aresetn"}
    reserved = list(filter(is_reserved, names))
    return re.sub(rf"(?<![\w$])({'|'.join(reserved)})\b", r"\1_", verilog) if reserved else verilog
