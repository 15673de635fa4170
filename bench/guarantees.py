"""`--max-error`: each proven bound, beside the worst error that a search from outside the prover finds."""

import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import netlathe
from bench._common import SHARED, has_shared, header, row
from bench.estimates import surface
from netlathe.gen.judge.fidelity import answers
from netlathe.reference.arrays import Floats
from netlathe.reference.folder import DesignFolder

_BATCHES, _ROWS_A_BATCH = 50, 200_000
_CLIMBERS, _STEPS = 2000, 300
_LQR_REACH = 2, 4, 0.5, 4  # of its four inputs


def _trained(inputs: int) -> tuple[Any, dict[str, Any]]:
    data = surface(np.random.default_rng(inputs), inputs)
    model = netlathe.train("mlp", data, target="y", hidden=(16, 8)).model
    return model, {"input_range": "-1:1", "max_error": float(np.ptp(data["y"])) / 100}


def _jobs() -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Each limit but that of `lqr` is 1% of the output's range."""
    graphs, field = SHARED / "samples" / "graphs", SHARED / "samples" / "field"
    logs, deep = graphs / "lqr_logs.csv", field / "controller_5_20.onnx"
    names = logs.read_text().partition("\n")[0].split(",")
    formats = [f"{name}=s12,{reach / 2048}" for name, reach in zip(names, _LQR_REACH, strict=False)]
    lqr = {"data": logs, "target": "u", "input_format": formats, "max_error": 0.1}
    yield "lqr", "its formats", graphs / "lqr.onnx", lqr
    for path, reach, limit in (
        (field / "controller_single_pendulum.h5", 1, 0.0193),
        (field / "controllerB.onnx", 1, {"y0": 0.0666, "y1": 0.0777}),
        (deep, 1, 0.00817),
        (deep, 2, 0.0208),
        (deep, 3, 0.046),
    ):
        yield path.stem, (ends := f"-{reach}:{reach}"), path, {"input_range": ends, "max_error": limit}
    yield deep.stem, "its rows", deep, {"data": field / "controller_5_20_rows.npy", "max_error": 0.0135}
    for inputs in (6, 8):
        yield f"trained, {inputs} inputs", "-1:1", *_trained(inputs)


def worst_errors(core: DesignFolder) -> Floats:
    """For each output: the worst of ten million random inputs, and of a hill climb from the worst of those."""
    model, port, random = core.model, core.program.input, np.random.default_rng(1)
    low, high = np.transpose([field.follows for field in port.fields])

    def errors(points: Floats) -> Floats:
        assert model
        values = port.decode(port.encode(points))
        followed = ((values >= low) & (values <= high)).all(axis=1, keepdims=True)
        return np.asarray(np.abs(answers(model, core.program, values)[1] - model.scores(values)) * followed)

    def outstanding() -> Floats:
        points = random.uniform(low, high, (_ROWS_A_BATCH, len(low)))
        return np.asarray(points[errors(points).argsort(axis=0)[-_CLIMBERS // _BATCHES :].ravel()])

    def climbed(points: Floats, output: int) -> float:
        heights = errors(points)[:, output]
        for step in np.geomspace(0.1, 1e-4, _STEPS):
            tried = np.clip(points + step * (high - low) * random.normal(size=points.shape), low, high)
            found = errors(tried)[:, output]
            points, heights = np.where((found > heights)[:, None], tried, points), np.maximum(found, heights)
        return float(heights.max())

    starts = np.concatenate([outstanding() for _ in range(_BATCHES)])
    return np.array([climbed(starts, output) for output in range(len(core.program.output.fields))])


def run() -> None:
    if not has_shared():
        return
    header(
        "Model", "Inputs", "Proven bound", "Worst: netlathe's", "Worst: from outside", "Estimated LUTs", "s"
    )
    for name, inputs, model, options in _jobs():
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            core = netlathe.generate(model, output=folder, **options)
            seconds, outside = time.perf_counter() - start, worst_errors(core)
        design, fidelity = core.design, core.design.fidelity
        assert fidelity and fidelity.proof
        bounds, found = list(fidelity.proven_error.values()), [w.found for w in fidelity.proof.worst.values()]
        figures = (", ".join(f"{error:.3g}" for error in each) for each in (bounds, found, outside))
        row(name, inputs, *figures, f"{design.estimate.lut:,}, {design.arch}", f"{seconds:.0f}")
        assert (outside <= bounds).all(), "an error is over its proven bound"
