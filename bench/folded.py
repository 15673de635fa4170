"""Folded cores: area against clocks, the jet tagger on three families, and a network of 109,000 weights."""

import tempfile
from pathlib import Path

from bench._common import SHARED, command, has_shared, header, random_network, row
from netlathe.api.generate import generate
from netlathe.flow.place import place
from netlathe.flow.synthesis import run_yosys
from netlathe.flow.verilog import convert
from netlathe.gen.devices import find_device
from netlathe.reference.design import Counts
from netlathe.reference.folder import DesignFolder
from netlathe.sim.check import check_verilog
from netlathe.sim.tools import scratch
from netlathe.support.saving import save_model

_MULTIPLIERS = (1, 2, 3, 4, 6, 8, 11, 16, 32, 64)
_CHECKED = 8  # samples through the Verilog before its cells are counted; Icarus is slow on long intervals
_SEEDS = 14
_JET = SHARED / "tasks" / "jet"


def _cells(used: Counts) -> str:
    return f"{used.lut:,} / {used.ff:,} / {used.dsp} / {used.bram}"


def _measured(name: object, folder: DesignFolder) -> None:
    design, verilog = folder.design, convert(folder)
    check_verilog(folder, verilog, folder.vectors[:_CHECKED])
    with scratch() as work:
        counted = run_yosys(verilog, design.top, find_device(design.estimate.device), work)
    row(
        name,
        design.interval_cycles,
        design.latency_cycles,
        _cells(design.estimate),
        _cells(counted),
    )


def _header(first: str) -> None:
    header(first, "Clocks a sample", "Latency", "Estimate: LUT / FF / DSP / BRAM", "Yosys")


def _area_against_clocks(work: Path) -> None:
    _header("Multipliers: 16-64-32-32-5, 8 bits, xc7")
    model = random_network([16, 64, 32, 32, 5])
    for count in _MULTIPLIERS:
        _measured(
            count,
            generate(
                model, output=work, input_format="s8", multipliers=count, weight_bits=8, activation_bits=8
            ),
        )


def _jet(work: Path) -> None:
    model, data = _JET / "model.onnx", _JET / "train.csv"
    _header("Jet, 8 multipliers")
    for family in ("xc7", "ecp5", "ice40"):
        _measured(family, generate(model, data=data, output=work, multipliers=8, device=family))
    seeds = (generate(model, data=data, output=work, multipliers=8, seed=seed) for seed in range(_SEEDS))
    print("\nEstimated xc7 LUTs by seed:", *(each.design.estimate.lut for each in seeds))
    header("Jet, --device alone", "Multipliers", "MHz after routing", "Cells")
    folder = generate(model, data=data, output=work, device="ice40-up5k")
    routed = place(folder)
    cells = ", ".join(f"{kind} {n.used:,} of {n.available:,}" for kind, n in routed.cells.items())
    row(routed.part, folder.design.multipliers, routed.clock_mhz, cells)


def _large(work: Path) -> None:
    model, core = work / "large.json", work / "large"
    save_model(random_network([784, 128, 64, 10]), model)
    options = "--input-format u8 --weight-bits 6 --activation-bits 8 --device ecp5-25k --stream-bits 8"
    header("784-128-64-10 on ecp5-25k", "Time and memory")
    row("generate", command("generate", model, *options.split(), "-o", core))
    row("verify --vectors 100", command("verify", core, "--vectors", 100))
    _header("784-128-64-10")
    _measured("ecp5-25k", DesignFolder.open(core))


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _area_against_clocks(Path(folder) / "sweep")
        _large(Path(folder))
        if has_shared():
            _jet(Path(folder) / "jet")
