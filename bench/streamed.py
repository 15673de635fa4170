"""Convolutional and recurrent networks on real parts, and a recurrence that is narrowed without changing its kind."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

import netlathe
from bench._common import SHARED, command, has_shared, header, row
from netlathe.gen.judge.fidelity import answers
from netlathe.reference.folder import DesignFolder
from netlathe.tables import bind, read_table

_ROWS_OF = {"har-cnn": "har-cnn", "mnist-cnn": "mnist", "har-gru": "har-gru"}


def _measured(name: str, model: Path, device: str, *options: object, validation: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = command("generate", model, "--device", device, *options, "-o", folder)
        core, start, differing = DesignFolder.open(Path(folder)), time.perf_counter(), ""
        netlathe.verify(core, vectors=None if validation else 0)
        verifying = f"{time.perf_counter() - start:.0f}"
        found = netlathe.report(core, synth=True, pnr=not device.startswith("xc7"))
        if validation and core.model:
            bound, rows = bind(core.model, read_table(validation), target="label")
            classes = answers(bound, core.program, rows.rows)[0]
            differing = f"{np.mean(classes != bound.classes(rows.rows)):.2%}"
    used, mhz = (
        found.placement or found.synthesis,
        f"{found.placement.clock_mhz:.0f}" if found.placement else "",
    )
    assert used
    row(
        name,
        device,
        core.design.interval_cycles,
        used.lut,
        used.dsp,
        used.bram,
        mhz,
        differing,
        cost,
        verifying,
    )


def _task(name: str) -> tuple[Path, Path, tuple[object, ...]]:
    """The model, its validation rows, and the options that give it its rows."""
    rows = SHARED / "tasks" / _ROWS_OF[name]
    options = "--data", rows / "train.npz", "--validation", rows / "validation.npz", "--target", "label"
    return SHARED / "tasks" / name / "model.onnx", rows / "validation.npz", options


def _same_kind() -> None:
    model, _, rows = _task("har-gru")
    terms = json.loads((model.parent / "task.json").read_text())
    limit = "--min-accuracy", 100 * terms["accuracy"]
    with tempfile.TemporaryDirectory() as folder:
        command("generate", model, *rows, *terms["options"], *limit, "--same-kind", "-o", folder)
        refit = DesignFolder.open(Path(folder)).design.refit
    assert refit
    header("har-gru with --same-kind: candidate", "Estimated LUTs", "Verdict")
    for point in refit.front:
        row(point.description or point.kind, point.lut, point.reason + ", chosen" * point.chosen)


def run() -> None:
    if not has_shared():
        return
    sizes = "Cells, or LUTs on xc7", "DSPs", "RAMs"
    header(
        "Model", "Part", "Clocks a sample", *sizes, "MHz", "Decisions that differ", "generate", "verify, s"
    )
    for name in _ROWS_OF:
        model, validation, options = _task(name)
        _measured(name, model, "ice40-up5k", *options, validation=validation)
    field = SHARED / "samples" / "field"
    _measured("Keyword spotting", field / "kws_ref_model.tflite", "ecp5-25k")
    _measured("ResNet-8", field / "pretrainedResnet_quant.tflite", "xc7z020", "--interval", 75_000)
    _same_kind()
