"""Every command and family at a usual size and at ten times it, from the command line and from Python."""

import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import netlathe
from bench._common import command, header, random_network, row, table
from netlathe.support.saving import save_model
from netlathe.tables import csv_blocks

FAMILIES = ("mlp", "rbf", "pnn", "kohonen", "oscillator", "logical", "mamdani")
TABLES = ((1000, 6), (10_000, 6), (1000, 60))  # rows, columns
_AUTOENCODER = (640, *[128] * 4, 8, *[128] * 4, 640)  # the one network here with numeric outputs
NETWORKS = (
    ("usual", (16, 32, 8), 5000, "parallel"),
    ("ten times the weights", (50, 128, 10), 5000, "parallel"),
    ("100,000 weights", (256, 320, 64, 10), 5000, "parallel"),
    ("a million rows", (16, 32, 8), 1_000_000, "parallel"),
    ("ten times the weights", (50, 128, 10), 5000, "folded"),
    ("wide", (2048, 8, 4), 2000, "folded"),
    ("wide", (2048, 8, 4), 2000, None),
    ("1,000 classes", (32, 32, 1000), 5000, "folded"),
    ("20 layers", (16,) * 21, 5000, "folded"),
    ("autoencoder", _AUTOENCODER, 5000, "folded"),
)


def _readings(path: Path, rows: int, columns: int) -> Path:
    """Noisy mixtures of three hidden causes, the largest of which is the class."""
    generator = np.random.default_rng(columns)
    mixing, causes = generator.normal(size=(3, columns)), generator.normal(size=(rows, 3))
    values = np.round(causes @ mixing + 0.3 * generator.normal(size=(rows, columns)), 3)
    path.write_bytes(b"".join(csv_blocks(table(values, label=causes.argmax(axis=1)))))
    return path


def _cost(name: str, *arguments: object, **options: object) -> str:
    flags = (word for key, value in options.items() if value is not None for word in (f"--{key}", value))
    cost = command(name, *arguments, *flags)
    return f"{cost.seconds:.1f} s, {cost.megabytes:,} MB"


def _cost_from_python(name: str, *arguments: object, **options: object) -> str:
    function, start = getattr(netlathe, name), time.perf_counter()
    function(*arguments, **options)
    return f"{time.perf_counter() - start:.2f} s"


def _family_jobs(work: Path, family: str, rows: int, columns: int) -> Sequence[Any]:
    data, model = _readings(work / "table.csv", rows, columns), work / f"{family}.json"
    return (
        ("train", (family, data), {"target": "label", "output": model}),
        ("generate", (model,), {"data": data, "output": work / family}),
        ("predict", (work / family, data), {"output": work / "answers.csv"}),
    )


def _families(work: Path, title: str, cost: Callable[..., str], tables: Sequence[tuple[int, int]]) -> None:
    header(title, "Rows", "Columns", "train", "generate", "predict")
    for family in FAMILIES:
        for rows, columns in tables:
            jobs = _family_jobs(work, family, rows, columns)
            row(family, rows, columns, *(cost(name, *given, **options) for name, given, options in jobs))


def _other_commands(work: Path) -> None:
    header("Rows", "Columns", "update", "optimise", "image", "verify --vectors 100", "export --to verilog")
    model, newer, core = work / "first.json", work / "newer.json", work / "reloadable"
    for rows, columns in TABLES:
        data = _readings(work / "table.csv", rows, columns)
        command("train", "mlp", data, "--target", "x0", "--hidden", 6, "-o", model)
        command("generate", model, "--data", data, "--reloadable", "-o", core)
        row(
            rows,
            columns,
            _cost("update", model, data, output=newer),
            _cost("optimise", newer, vary="x1,x2", maximise="x0"),
            _cost("image", core, newer, data=data, output=work / "image"),
            _cost("verify", core, vectors=100),
            _cost("export", core, to="verilog"),
        )


def _networks(work: Path) -> None:
    header("Random network", "Shape", "Rows", "Schedule", "generate", "predict", "report")
    model, data, core = work / "network.json", work / "rows.npy", work / "network"
    for name, sizes, rows, arch in NETWORKS:
        save_model(random_network(sizes, classify=sizes != _AUTOENCODER), model)
        np.save(data, np.random.default_rng(0).standard_normal((rows, sizes[0]), np.float32))
        costs = _cost("generate", model, data=data, arch=arch, output=core), _cost("predict", core, data)
        shape = "-".join(map(str, sizes)) if len(sizes) < 5 else f"{sizes[0]} wide"
        row(name, shape, rows, arch or "any", *costs, _cost("report", core))


def run() -> None:
    print("\nSeconds and peak memory. The command line's include start-up.")
    logging.getLogger("netlathe").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        _networks(Path(folder))
        _other_commands(Path(folder))
        _families(Path(folder), "Command line", _cost, TABLES)
        # A child's peak memory starts at its parent's, so this comes last.
        _families(Path(folder), "Python", _cost_from_python, TABLES[:1])
