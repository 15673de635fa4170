"""Refusing a core whose answer would not depend on its input."""

from collections.abc import Callable, Iterator

import numpy as np

from netlathe.gen.judge.fidelity import answers
from netlathe.gen.judge.made_up import Maker
from netlathe.gen.judge.population import CHECK_ROWS, JUDGING_SEED, MAX_CHECK_CELLS, domain_of
from netlathe.gen.judge.score import CHECK_COLUMNS
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import CheckError
from netlathe.reference.models.base import Model
from netlathe.reference.names import quoted
from netlathe.reference.program import Program

Answers = tuple[Codes | None, Floats]
_FIRST_ROWS = 500  # nearly always enough to show two answers
_ROUNDING = 1e-12


def _trials(model: Model, rows: Floats, options: Options) -> Iterator[Floats]:
    """All the rows, a few of them first, and then rows across any declared ranges."""
    block = max(MAX_CHECK_CELLS // model.feature_count, 2 * model.window)
    yield rows[: _FIRST_ROWS + model.window]
    for start in range(0, len(rows), block):
        yield rows[max(start - model.window, 0) : start + block]
    maker = Maker(rows, 1, domain_of(model, rows, options), np.random.default_rng(JUDGING_SEED))
    if len(across := maker.across_the_ranges(min(CHECK_ROWS, block), 1)):
        yield across[:, 0]


def _only_answer(
    model: Model, rows: Floats, options: Options, run: Callable[[Floats], Answers]
) -> str | None:
    """The one answer that `run` gives to every row, in words; None if it gives several."""
    first = None
    for trial in _trials(model, rows, options):
        classes, values = run(trial)
        found = values if classes is None else np.column_stack([classes, values])
        first = found[0] if first is None else first
        if not np.allclose(found, first, rtol=_ROUNDING, atol=0):
            return None
    assert first is not None
    if model.labels:
        return [*map(quoted, model.labels), "no class"][min(int(first[0]), len(model.labels))]
    return ", ".join(f"{value:.6g}" for value in first[:6]) + ", ..." * (len(first) > 6)


def check_model_varies(model: Model, rows: Floats, options: Options) -> None:
    def run(trial: Floats) -> Answers:
        scores = model.scores(trial) if options.builds_scores(model) else trial[:, :0]
        return model.classes(trial) if model.labels else None, scores

    if answer := _only_answer(model, rows, options, run):
        cause = (
            f"Its inputs may be on another scale than it was trained on. {CHECK_COLUMNS} "
            "Otherwise add rows to --data that give other answers, or train it again."
            if np.ptp(rows, axis=0).any()
            else "The rows are all the same. Give --data rows that differ, or add --input-range."
        )
        raise CheckError(
            f"The float model answers {answer} on every row, so the core would be a constant.\n{cause}"
        )


def check_core_varies(model: Model, program: Program, rows: Floats, options: Options) -> None:
    """For a model that itself varies."""
    if answer := _only_answer(model, rows, options, lambda trial: answers(model, program, trial)):
        if options.fixes_a_width:
            cause = "The fixed widths are too narrow. Raise --weight-bits or --activation-bits."
        elif options.input_formats or options.output_formats:
            cause = "The formats may be too coarse or too narrow for these values. Check their scales and offsets."
        else:
            cause = "The budget is loose enough to allow that. Lower --tolerance or --max-drop."
        raise CheckError(
            f"The core would be a constant: it answers {answer} on every row, and the float model does not.\n{cause}"
        )
