"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netlathe
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Design
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Dense, Graph

SHARED = Path(__file__).resolve().parents[2] / "shared"
_VECTORS = 100


def has_shared() -> bool:
    if not SHARED.is_dir():
        print("\nSkipped: ../shared is absent.")
    return SHARED.is_dir()


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,}" if type(cell) is int else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def table(rows: Floats, **more: Any) -> dict[str, Any]:
    return {f"x{n}": values for n, values in enumerate(rows.T)} | more


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s CPU), {self.megabytes:,} MB"


def command(*words: object) -> Cost:
    """Run the command line in a process of its own, start-up included."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "netlathe", *map(str, words)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(said)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)


def training_cost(family_and_options: str, data: Path, target: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return command(
            "train", *family_and_options.split(), data, "--target", target, "-o", f"{folder}/m.json"
        )


def verified(model: Any, output: str | None = None, **options: Any) -> tuple[Design, float]:
    """A design that has passed `verify`, and its distance from the float model in percent."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = netlathe.generate(model, output=output or scratch, **options)
        netlathe.verify(folder, vectors=_VECTORS)
    fidelity = folder.design.fidelity
    assert fidelity
    return folder.design, fidelity.differing_percent or fidelity.rms_percent or 0.0


def dense_network(weights: Sequence[Floats], classify: bool = False) -> Graph:
    """ReLU layers with no biases, and a linear last one."""
    layers = tuple(
        Dense(
            f"fc{n}", matrix, np.zeros(matrix.shape[1]), Activation("relu" if n < len(weights) else "linear")
        )
        for n, matrix in enumerate(weights, 1)
    )
    outputs = range(weights[-1].shape[1])
    return Graph.of_layers(
        columns=tuple(Column(name=f"x{n}") for n in range(len(weights[0]))),
        named=False,
        outputs=tuple(f"y{n}" for n in outputs),
        labels=tuple(map(str, outputs)) if classify else (),
        layers=layers,
    )


def random_network(sizes: Sequence[int], seed: int = 0, classify: bool = True) -> Graph:
    generator = np.random.default_rng(seed)
    shapes = pairwise(sizes)
    return dense_network(
        [generator.normal(size=shape) * (2 / shape[0]) ** 0.5 for shape in shapes], classify=classify
    )
