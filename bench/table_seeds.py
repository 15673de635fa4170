"""How a table network's size varies with `--seed`, and how well it is estimated on four-input LUTs."""

import tempfile

from bench._common import has_shared, header, row
from bench.table_networks import TASKS, generated
from netlathe.api.report import report

_SEEDS = range(1, 4)  # `table_networks` has seed 0


def _sizes(name: str, device: str, seed: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        core, _ = generated(name, folder, device=device, inputs="coded", seed=seed)
        counted = report(core, synth=True).synthesis
    assert counted
    return f"{core.design.estimate.lut} / {counted.lut}"


def run() -> None:
    if not has_shared():
        return
    header("Estimate / Yosys", "Device", *(f"Seed {seed}" for seed in _SEEDS))
    for device in ("ecp5-85k", "ice40"):
        for name in (task for task in TASKS if task != "mnist"):
            row(name, device, *(_sizes(name, device, seed) for seed in _SEEDS))
