"""The steps that `generate` and `image` share, before and after they make a program."""

from collections.abc import Callable, Mapping
from typing import cast

from msgspec.structs import replace

from netlathe.flow.summary import datasheet
from netlathe.gen.judge.constant import check_model_varies
from netlathe.gen.judge.coverage import calibrated_ranges, calibration_rows
from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.fidelity import input_codes
from netlathe.gen.judge.follows import gridded_inputs, with_follows
from netlathe.gen.judge.score import check_better_than_chance
from netlathe.gen.judge.strays import without_strays
from netlathe.gen.judge.tensors import thinned
from netlathe.gen.judge.vectors import stand_in_rows
from netlathe.gen.options import Options
from netlathe.reference.arrays import Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Design
from netlathe.reference.folder import DATASHEET, DesignFolder
from netlathe.reference.models import AnyModel
from netlathe.reference.models.base import Model
from netlathe.reference.models.stand_ins import without_rows
from netlathe.reference.overflow import check_scores
from netlathe.reference.program import Program
from netlathe.reference.saved import AnyPath
from netlathe.support.saving import MAX_VECTORS, write_design


def sound_rows(
    model: Model,
    data: Dataset,
    options: Options,
    check_import: Callable[[Floats], None],
    *,
    targeted: bool,
    varying: bool = True,
) -> tuple[Dataset, Floats]:
    """The table without its strays, and the rows to calibrate on, once the float model makes sense on them.

    `targeted` is whether the user named the target, and `varying` whether these rows must give several answers.
    """
    ordinary = without_strays(model, thinned(model, data), options)
    rows = ordinary.rows if len(ordinary) else calibration_rows(model, ordinary, options)
    check_scores(model, rows)
    check_import(rows)
    if len(ordinary):
        check_better_than_chance(model, ordinary, targeted)
        rows = calibration_rows(model, ordinary, options)
    if varying:
        check_model_varies(model, rows, options)
    return ordinary, rows


def write_core(
    output: AnyPath,
    design: Design,
    files: Mapping[str, str],
    program: Program,
    model: Model,
    rows: Floats,
    options: Options,
    keep_rows: bool,
    judged: Domain | None = None,
) -> DesignFolder:
    """Add what the core follows to its description, and write its folder. Only `keep_rows` lets `rows` into it."""
    program = with_follows(program, model, rows, options, judged)
    design = replace(
        design,
        input=program.input,
        calibrated=calibrated_ranges(model, rows),
        declared=dict(options.input_ranges),
        gridded=gridded_inputs(program, model, rows, options),
    )
    shown = rows[:MAX_VECTORS] if keep_rows else stand_in_rows(model, rows, MAX_VECTORS, options.seed)
    saved = cast(AnyModel, model if keep_rows else without_rows(model))
    vectors = input_codes(model, program, shown)
    return write_design(output, design, program, saved, vectors, {**files, DATASHEET: datasheet(design)})
