"""The promises where they are hardest to keep: a log-normal signal, a lasting state, and a class of six rows."""

import tempfile

import numpy as np

import netlathe
from bench import stream_promises
from bench._common import SHARED, has_shared, header, row
from netlathe.gen.graph.builder import Builder
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.runs import in_runs
from netlathe.gen.options import DEFAULT_TOLERANCE
from netlathe.reference.errors import CheckError
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Column
from netlathe.reference.models.graph import Graph

_SEEDS, _STREAMS = 10, 48
_FRESH_JETS = 1_000_000
_SEQUENCES, _STEPS = 2000, 500
_UNITS, _KEPT = 3, 0.9  # of a filter's state, and the share of it that lasts


def _jet(seed: int) -> None:
    task = SHARED / "tasks" / "jet"
    with tempfile.TemporaryDirectory() as folder:
        core = netlathe.generate(
            task / "model.onnx",
            data=task / "train.csv",
            tolerance=3,
            inputs="coded",
            seed=seed,
            output=folder,
        )
        model, program = core.model, core.program
    assert model
    fresh = np.random.default_rng(1000).standard_normal((_FRESH_JETS, len(model.columns)))
    wanted, given = model.classes(fresh), np.asarray(answers(model, program, fresh)[0])
    counts, changed = np.bincount(wanted), wanted != given
    lost, gained = (np.bincount(each[changed], minlength=len(counts)) / counts for each in (wanted, given))
    rarest = counts.argmin()
    others = np.delete(np.maximum(lost, gained), rarest).max()
    row(seed, *(f"{share:.1%}" for share in (changed.mean(), lost[rarest], gained[rarest], others)))


def _filter(random: np.random.Generator) -> Graph:
    net = Builder(2)
    state = net.state(net.input, np.zeros(_UNITS))
    weights = random.normal(size=(2 + _UNITS, _UNITS)) / (2 + _UNITS) ** 0.5
    sums = net.linear(net.gather([net.input, state]), weights, random.normal(size=_UNITS) / 5)
    net.feed_back(state, net.join("add", net.scale(state, _KEPT), net.activate(sums, Activation("tanh"))))
    result = net.linear(state, random.normal(size=(_UNITS, 1)))
    return net.finish([result], columns=(Column(name="a"), Column(name="b")), named=False, outputs=("y",))


def _lasting_state(seed: int) -> None:
    random = np.random.default_rng(seed)
    model, rows = _filter(random), random.normal(size=(900, 2))
    with tempfile.TemporaryDirectory() as folder:
        try:
            program = netlathe.generate(model, data=rows, output=folder).program
        except CheckError as error:
            row(seed, "", f"refused: {str(error).splitlines()[0]}")
            return
    restarted, fresh = in_runs(model, _STEPS), random.normal(size=(_SEQUENCES * _STEPS, 2))
    errors = (
        100 * (answers(restarted, program, fresh)[1] - restarted.scores(fresh)) / np.ptp(model.scores(rows))
    )
    squares = (errors**2).reshape(_SEQUENCES, -1).mean(axis=1)
    row(seed, f"{squares.mean() ** 0.5:.2f}%", f"{np.mean(squares > DEFAULT_TOLERANCE**2):.2%}")


def run() -> None:
    signals = stream_promises.SIGNALS
    stream_promises.run(range(signals.index("lognormal"), _STREAMS * len(signals), len(signals)))
    header("A filter with a tanh in its loop: seed", "RMS error", "Sequences over the tolerance")
    for seed in range(2 * _SEEDS):
        _lasting_state(500 + seed)
    if has_shared():
        header(
            "Jet, --tolerance 3: seed",
            "Decisions that differ",
            "The rarest loses",
            "Gains",
            "Any other, at most",
        )
        for seed in range(_SEEDS):
            _jet(seed)
