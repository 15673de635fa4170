"""Checking a core against the reference by simulation. Each function raises `CheckError` at the first fault."""

import logging
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netlathe.reference.arrays import Codes
from netlathe.reference.errors import CheckError
from netlathe.reference.folder import PROGRAM, VECTORS, DesignFolder
from netlathe.reference.image import IMAGE, read_image
from netlathe.reference.shown import Shown
from netlathe.sim import simulators, stimulus, tools
from netlathe.sim.inside.compare import Comparison
from netlathe.sim.inside.coverage import Reach, reach_of, reaching
from netlathe.sim.inside.recording import Recording
from netlathe.sim.judge import all_ran, first_fault, read_traces
from netlathe.sim.plan import Batch, Samples, affordable, as_sent, plan, write_plan
from netlathe.support.progress import progress
from netlathe.support.saving import add_files

# Each kind of default vector gets about this many clocks, so that slow cores get fewer.
_CLOCKS, _LIGHT_CLOCKS = 100_000, 20_000
_RANDOM_VECTORS = 2000
_MOST_REACHING = 10_000  # vectors, enough for a table with 13 address bits
# Vectors whose reach is measured, which takes in all but further random ones and data rows.
_MOST_COUNTED = 20_000
_VERILOG_VECTORS = 100  # of each kind: Icarus is many times slower than GHDL
_VERILOG_STREAM_CLOCKS = 1500  # likewise; every step of a sample is a test of its own

Simulator = Callable[[Path, Sequence[Batch]], str | None]
_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Verification(Shown):
    """What a check that passed has covered. Latency and interval were measured, and equal design.json's."""

    top: str
    seed: int
    vectors: dict[str, int]  # at full rate, by kind
    repeated: int  # results checked again, under stalls and between resets
    latency_cycles: int
    interval_cycles: int
    inner_values: int = 0  # of the layers, compared besides the results
    reach: Reach | None = None
    bridge: str | None = None  # what passed through it

    @property
    def total(self) -> int:
        return sum(self.vectors.values())

    def _headline(self) -> str:
        return f"{self.top} equals the reference on all {self.total:,} vectors"

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.vectors.items())
        lines = [
            f"{self.top}: the VHDL equals the reference on all {self.total:,} vectors (seed {self.seed})",
            f"At full rate: {kinds}",
            f"Under random stalls and resets in mid-stream: {self.repeated:,} again",
            self.inner_values and f"Inside the layers: {self.inner_values:,} values equal the reference's",
            self.reach and str(self.reach) and f"The vectors reach {self.reach}",
            f"Measured, as in design.json: latency {self.latency_cycles:,}, interval {self.interval_cycles:,}",
            self.bridge and f"Its bridge: {self.bridge}",
        ]
        return "\n".join(line for line in lines if isinstance(line, str) and line)


def verify_design(
    folder: DesignFolder,
    rows: Codes | None = None,
    vectors: int | None = None,
    seed: int = 0,
    waves: bool = False,
) -> Verification:
    """The full check, with cocotb under GHDL. `rows` are the user's input codes; `vectors` counts the random ones."""
    tools.require("ghdl")
    rng = random.Random(seed)
    samples = full_samples(folder, rows, vectors, rng)

    def simulate(work: Path, batches: Sequence[Batch]) -> str | None:
        complaint = simulators.run_cocotb(folder, work, batches, rng.getrandbits(32), waves)
        if waves and (work / simulators.WAVES).exists():
            recorded = {f"waves/{folder.design.top}.ghw": (work / simulators.WAVES).read_bytes()}
            _log.info("Waveforms are in %s", *add_files(folder, recorded, replacing="waves"))
        return complaint

    passed = _check(folder, samples, seed, simulate, "VHDL", external=True)
    seen = as_sent(folder.design, samples.codes[:_MOST_COUNTED], rng)[2]
    return replace(passed, reach=reach_of(folder.program, seen))


def full_samples(
    folder: DesignFolder, rows: Codes | None, vectors: int | None, rng: random.Random
) -> Samples:
    """The vectors of the full check. Only so many inner values are recorded, so a long table comes last."""
    groups = _default_groups(folder, _RANDOM_VECTORS, vectors, rng, _CLOCKS)
    drawn, count = groups.pop("random vectors"), affordable(folder.design, _CLOCKS, _MOST_REACHING)
    known = np.concatenate([*groups.values(), drawn[:_RANDOM_VECTORS]])
    groups |= {"coverage vectors": reaching(folder.program, known, count, rng), "random vectors": drawn}
    if rows is None:
        return Samples(groups)
    return Samples(
        {"data rows": rows} | groups if len(rows) <= _RANDOM_VECTORS else groups | {"data rows": rows}
    )


def check_vhdl(folder: DesignFolder, codes: Codes | None = None, seed: int = 0) -> Verification:
    """The light check, for tests: the same stalls, resets and timing, from the harness alone.

    `codes` are [sample, field]; by default, a hundred or so of each kind that `verify_design` uses.
    """
    samples = _given_or_few(folder, codes, seed, _LIGHT_CLOCKS)
    return _check(folder, samples, seed, lambda work, _: simulators.run_ghdl(folder, work), "VHDL")


def check_verilog(
    folder: DesignFolder, verilog: str, codes: Codes | None = None, seed: int = 0
) -> Verification:
    """Check the text of a Verilog core under Icarus, as `check_vhdl` does the VHDL."""
    brief = folder.design.input.steps > 1
    samples = _given_or_few(folder, codes, seed, _VERILOG_STREAM_CLOCKS if brief else _CLOCKS)

    def simulate(work: Path, _: Sequence[Batch]) -> str | None:
        return simulators.run_icarus(folder.design, verilog, work)

    return _check(folder, samples, seed, simulate, "Verilog", brief=brief)


def _given_or_few(folder: DesignFolder, codes: Codes | None, seed: int, clocks: int) -> Samples:
    if codes is None:
        return Samples(_default_groups(folder, _VERILOG_VECTORS, None, random.Random(seed), clocks))
    spans = [field.span for field in folder.design.input.sample_fields]
    if not len(codes) or any(
        min(column) < low or max(column) > high for column, (low, high) in zip(codes.T, spans, strict=True)
    ):
        raise ValueError("give at least one sample, with each code in its field's range")
    return Samples({"given codes": codes})


def _default_groups(
    folder: DesignFolder, most: int, randoms: int | None, rng: random.Random, clocks: int
) -> dict[str, Codes]:
    program, saved = folder.program, folder.vectors
    if not np.array_equal(program.run(saved), folder.expected):
        raise CheckError(
            f"{folder.path}: {PROGRAM} does not give the results saved in {VECTORS}, so one has been changed.\n"
            "Run netlathe generate again."
        )
    count = affordable(folder.design, clocks, most)
    few = max(count // 4, min(count, _VERILOG_VECTORS))
    drawn = stimulus.random_codes(program.input, saved, count if randoms is None else randoms, rng)
    extremes = stimulus.extremes(program, few, rng)
    edges = stimulus.decision_edges(program, np.concatenate([saved, drawn[:few]]), few, rng)
    return {
        "saved vectors": saved[:count],
        "range extremes": extremes,
        "decision edges": np.concatenate([edges, stimulus.ties(program, edges, few // 2, rng)]),
        "random vectors": drawn,
    }


def _check(
    folder: DesignFolder,
    samples: Samples,
    seed: int,
    simulate: Simulator,
    language: str,
    external: bool = False,
    brief: bool = False,
) -> Verification:
    design = folder.design
    batches = plan(design, folder.program, samples.codes, random.Random(seed), external, brief)
    if port := design.weight_port:
        # Weights that the core powers up with are checked before they are written again.
        first = int(port.preloaded)
        batches[first] = replace(batches[first], writes=read_image(folder.path / IMAGE, port))
    with tools.scratch() as work:
        write_plan(design, batches, work)
        recording = simulators.prepare_vhdl(folder, work) if language == "VHDL" else None
        with _showing_progress(work / "trace.txt", sum(len(batch.holds) for batch in batches)):
            complaint = simulate(work, batches)
        traces = [trace.by_word(design) for trace in read_traces(work / "trace.txt")]
        inside, compared = _inside(folder, samples, batches, recording) if recording else (None, 0)
    fault = first_fault(design, samples, batches, traces, language)
    if fault or (inside and complaint is None):
        raise CheckError(
            f"{folder.path}: " + "\n".join(filter(None, [fault, inside, _advice(language, seed)]))
        )
    if complaint is not None or not all_ran(batches, traces):
        stage = f" {batches[len(traces) - 1].described}" if traces else ""
        raise CheckError(
            f"{folder.path}: the {language} simulation failed{stage}:\n{complaint or 'it ended early'}"
            + (f"\n{inside}" if inside else "")
        )
    counts = {kind: len(codes) for kind, codes in samples.groups.items() if len(codes)}
    repeated = sum(len(batch.expected) for batch in batches if not batch.timed)
    return Verification(
        design.top, seed, counts, repeated, design.latency_cycles, design.interval_cycles, compared
    )


def _inside(
    folder: DesignFolder, samples: Samples, batches: Sequence[Batch], recording: Recording
) -> tuple[str | None, int]:
    """The first inner value that differs from the reference, and how many were compared."""
    comparison, codes = Comparison(folder.program, recording.checks), samples.codes
    for batch, recorded in zip(batches, recording.batches(), strict=False):
        *_, seen = as_sent(folder.design, codes[np.array(batch.picks, dtype=np.intp)], random.Random(0))
        if found := comparison.first_difference(seen, recorded):
            vector = (
                f"vector {found.sample + 1} {batch.described} ({samples.origin(batch.picks[found.sample])})"
            )
            return f"The first value to differ is in {found.described(comparison.reference)}, on {vector}.", 0
    return None, comparison.compared


def _advice(language: str, seed: int) -> str:
    if language == "VHDL":
        return f"If a generated file was edited, restore it. To see the signals, verify with --seed {seed} --waves."
    return "Run netlathe verify: if the VHDL passes, this GHDL converts it wrongly, so use the VHDL."


@contextmanager
def _showing_progress(trace: Path, total: int) -> Iterator[None]:
    """Follow the results as the simulator writes them."""
    finished = threading.Event()

    def results() -> Iterator[None]:
        trace.touch()
        with trace.open("rb") as file:
            while not finished.wait(0.25):
                yield from [None] * file.read().count(b"\nout")

    def follow() -> None:
        for _ in progress(results(), "Simulating", total):
            pass

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
