"""From a float model and its rows to a design: what `generate` does once its options are read.

What only one option needs is imported where it is used, since loading code is much of a short run.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import structs

from netlathe.gen.assemble import assemble, clock_for
from netlathe.gen.bridges import with_bridge
from netlathe.gen.budget import Budget
from netlathe.gen.choose import Choice, choose
from netlathe.gen.core import Core
from netlathe.gen.detector.levels import deciding_at_zero
from netlathe.gen.families import with_sweep
from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.score import score
from netlathe.gen.options import DEFAULT_TOLERANCE, Options
from netlathe.gen.ports_like import OldPorts
from netlathe.gen.schedule import Schedule
from netlathe.gen.search import Quantised, Quantiser
from netlathe.gen.vhdl.names import top_name
from netlathe.operating_point import OperatingPoint
from netlathe.options import Refitting, refuse_together
from netlathe.reference.arrays import Floats
from netlathe.reference.bridge import Bus
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Design, Fidelity, Score
from netlathe.reference.errors import InputError
from netlathe.reference.guarantees import Detector
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_streamed
from netlathe.reference.program import Program
from netlathe.reference.provenance import Provenance
from netlathe.reference.refit import Refit

if TYPE_CHECKING:
    from netlathe.learn.shrink import Shrunk


@dataclass(frozen=True)
class Wanted:
    """What the user asks of the core, beside what `Options` asks of its numbers."""

    source: str  # the model's file name
    name: str | None
    bus: Bus | None
    scores: bool
    schedule: Schedule
    budget: Budget
    clock: float | None
    refit: Refitting | None
    point: OperatingPoint
    old: OldPorts | None = None

    @property
    def top(self) -> str:
        return top_name(self.name, Path(self.source).stem)

    def like(self, old: OldPorts | None) -> "Wanted":
        """With an earlier design's interface, wherever the user has not said otherwise."""
        if old is None:
            return self
        kept, own = old.folder.design, self.schedule
        if kept.detector and kept.detector.input_field:
            raise InputError(
                f"The ports of {old.folder.path} cannot be kept, since one is a threshold in the old model's units.\n"
                "Leave out --ports-like, and give the formats with --input-format."
            )
        schedule = replace(
            own,
            stream_bits=own.stream_bits or kept.stream_bits,
            reloadable=own.reloadable or bool(kept.weight_port),
            hop=own.hop or kept.hop,
        )
        bus = self.bus or (kept.bridge.bus if kept.bridge else None)
        scores = self.scores or old.has_scores
        return replace(self, name=self.name or kept.top, bus=bus, scores=scores, schedule=schedule, old=old)

    def options(
        self,
        tolerance: float | None,
        inputs: Literal["raw", "coded"],
        weight_bits: int | None,
        activation_bits: int | None,
        seed: int,
        collapse: bool,
    ) -> Options:
        others = {
            "--scores": self.scores,
            "--ports-like": self.old,
            "--reloadable": self.schedule.reloadable,
            "--tolerance 0": tolerance == 0,
            "a refit": self.refit,
        }
        given = {option: value or None for option, value in others.items()}
        refuse_together(
            "--threshold-input", self.point.as_input or None, given, "it builds the score in its own way"
        )
        return Options(
            tolerance=DEFAULT_TOLERANCE if tolerance is None else tolerance,
            inputs=inputs,
            scores=self.scores,
            weight_bits=weight_bits,
            activation_bits=activation_bits,
            device=self.budget.device,
            seed=seed,
            reloadable=self.schedule.reloadable,
            collapse=collapse,
        )


class Built(NamedTuple):
    program: Program
    core: Core
    fidelity: Fidelity | None
    score: Score | None
    refit: Refit | None
    detector: Detector | None
    domain: Domain | None  # of the rows, if the quantiser has worked it out


def _refitted(
    model: Model, given: Dataset, held: Dataset | None, options: Options, refit: Refitting, wanted: Wanted
) -> "Shrunk":
    from netlathe.gen.latency import lateness
    from netlathe.learn.shrink import shrink
    from netlathe.learn.shrink.streaming import Streaming

    schedule, budget, clock = wanted.schedule, wanted.budget, wanted.clock
    late = partial(lateness, wanted=schedule, budget=budget, clock=clock, streamed=is_streamed(model))
    return shrink(
        model if options.scores else deciding_at_zero(model),
        given,
        held,
        options,
        refit.max_drop,
        None if schedule.must_fold else budget.lut,
        clock or budget.device.default_mhz,
        refit.min_accuracy,
        same_kind=refit.same_kind,
        max_seconds=refit.max_seconds,
        streaming=Streaming(schedule, budget, clock),
        lateness=late if budget.latency else None,
    )


def build(
    model: Model, given: Dataset, held: Dataset | None, rows: Floats, options: Options, wanted: Wanted
) -> Built:
    """Refit or quantise the model, schedule the program, and measure it."""
    if wanted.old:
        wanted.old.check_output_ranges(model, rows)
    shrunk = _refitted(model, given, held, options, wanted.refit, wanted) if wanted.refit else None

    def conformed(program: Program) -> Program:
        return wanted.old.conform(program) if wanted.old else program

    quantiser = Quantiser(model, rows)

    def program_for(priced: Options) -> Quantised:
        made = shrunk.quantised if shrunk else quantiser(priced)
        return Quantised(conformed(made.program), made.fidelity)

    chooser = choose
    if wanted.budget.latency:
        from netlathe.gen.latency import choose_in_time as chooser

    def choice(source: Callable[[Options], Quantised]) -> Choice:
        weights = 0 if shrunk else model.dense_weights
        return chooser(
            source, options, wanted.schedule, wanted.budget, wanted.clock, weights, is_streamed(model)
        )

    if options.max_errors:
        from netlathe.gen.bounded import Prover

        chosen, core = Prover(model, rows, conformed).proven_choice(choice)
    else:
        chosen, core = choice(program_for)
    program, described = chosen.program, "the validation rows" if held else "the calibration rows"
    return Built(
        program,
        core,
        chosen.fidelity and with_sweep(chosen.fidelity, model, program, rows, options),
        shrunk.score if shrunk else score(model, program, held or given, described),
        shrunk.refit if shrunk else None,
        wanted.point.record(model, program, held or given, described, options),
        quantiser.domain,
    )


def design_of(built: Built, wanted: Wanted, provenance: Provenance) -> tuple[Design, dict[str, str]]:
    """The description and the source files."""
    design, files = assemble(
        built.program, built.core, wanted.top, wanted.source, clock_for(built.core, wanted.clock), provenance
    )
    design = structs.replace(
        design,
        fidelity=built.fidelity,
        score=built.score,
        refit=built.refit,
        detector=built.detector,
        max_latency_ns=wanted.budget.latency,
    )
    if not wanted.bus:
        return design, files
    design, bridge_files = with_bridge(design, wanted.bus)
    return design, files | bridge_files
