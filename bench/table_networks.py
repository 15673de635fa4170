"""The shared classification tasks beyond the peers' terms: raw inputs, other families, and a budget for new rows."""

import json
import tempfile
import time
from typing import Any

import numpy as np

from bench._common import SHARED, has_shared, header, row, table
from netlathe.api.generate import generate
from netlathe.api.report import report
from netlathe.gen.importers import load_model
from netlathe.gen.judge.accuracy import compare
from netlathe.reference.folder import DesignFolder
from netlathe.tables import bind, read_table

TASKS = ("digits", "pendigits", "magic", "drybean", "mnist")


def generated(name: str, folder: str, **options: Any) -> tuple[DesignFolder, str]:
    task, start = SHARED / "tasks" / name, time.process_time()
    if "max_drop" not in options:
        options["min_accuracy"] = 100 * json.loads((task / "task.json").read_text())["accuracy"]
        options["validation"] = next(task.glob("validation.*"))
    data = next(task.glob("train.*"))
    core = generate(task / "model.onnx", data=data, target="label", arch="parallel", output=folder, **options)
    return core, f"{time.process_time() - start:.0f}"


def at_the_limit(name: str, device: str, inputs: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        core, seconds = generated(name, folder, device=device, inputs=inputs)
        found = report(core, synth=True, pnr=device.startswith("ecp5"))
    design, placed = core.design, found.placement
    assert found.synthesis and design.score
    routed = (placed.lut, f"{placed.clock_mhz:.0f}", placed.latency_ns) if placed else ("", "", "")
    sizes = design.estimate.lut, found.synthesis.lut, found.synthesis.ff
    row(name, device, inputs, f"{design.score.hardware:.2f}", *sizes, design.latency_cycles, *routed, seconds)


def on_withheld_rows(name: str) -> None:
    """Half of the validation rows choose the design, and the other half judge it."""
    task = SHARED / "tasks" / name
    model, rows = bind(
        load_model(task / "model.onnx"), read_table(next(task.glob("validation.*"))), target="label"
    )
    shown, withheld = map(rows.take, np.array_split(np.random.default_rng(0).permutation(len(rows)), 2))
    columns = dict(zip([column.name for column in model.columns], table(shown.rows).values(), strict=True))
    validation = columns | {"label": np.array(model.labels)[np.asarray(shown.targets)]}
    with tempfile.TemporaryDirectory() as folder:
        core, seconds = generated(name, folder, max_drop=1, validation=validation, inputs="coded")
        assert core.model and core.design.refit
        drop, _ = compare(core.model, core.program, withheld, np.ones(1))
    row(name, core.design.refit.kind, core.design.estimate.lut, len(withheld), f"{drop:.2f}", seconds)


def run() -> None:
    if not has_shared():
        return
    sizes = "Estimate", "LUTs", "Flip-flops"
    header("Task", "Device", "Inputs", "Accuracy %", *sizes, "Clocks", "Placed cells", "MHz", "ns", "CPU s")
    for device, inputs in (("xc7", "raw"), ("ecp5-85k", "coded"), ("ice40", "coded")):
        for name in TASKS:
            at_the_limit(name, device, inputs)
    header("Task", "Built under --max-drop 1", "Estimated LUTs", "Rows withheld", "Drop on those", "CPU s")
    for name in TASKS:
        on_withheld_rows(name)
