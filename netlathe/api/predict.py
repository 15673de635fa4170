"""The hardware's exact answers for a table, or the float model's."""

import os
from collections.abc import Iterator, Sequence
from decimal import MAX_PREC, Decimal, localcontext
from pathlib import Path
from typing import Any

import numpy as np

from netlathe.prediction import Classes, Prediction
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import InputError
from netlathe.reference.folder import DESIGN, DesignFolder
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful, streams_of
from netlathe.reference.names import Names
from netlathe.reference.ports import Field
from netlathe.reference.saved import AnyPath
from netlathe.results_file import check_results_file
from netlathe.support.arguments import checked
from netlathe.support.files import write_file
from netlathe.tables import Sheet, Table, TableSource, read_table
from netlathe.tables.binding import model_columns, value_blocks
from netlathe.tables.encoding import encoded
from netlathe.uart import connect

_Answers = dict[str, np.ndarray | Classes]


@checked
def predict(
    design_or_model: Any,
    table: TableSource,
    *,
    output: AnyPath | None = None,
    sheet: Sheet = None,
    columns: Names = None,
    scores: bool = False,
    outputs: str | int | Sequence[str | int] | None = None,
    centroid_grid: str | int | None = None,
    serial: AnyPath | None = None,
    baud: int | None = None,
) -> Prediction:
    """Answer each row of a table, as a generated design does bit for bit, or as a float model does.

    `columns` picks and orders the table's columns, `scores` adds a float classifier's own outputs,
    and `output` names a CSV file to write. With `serial`, the board on that port gives the answers.
    `outputs` and `centroid_grid` apply to a float model, as they do in `generate`.
    """
    source = _open(design_or_model, outputs, centroid_grid)
    if output is not None:
        names = source.outputs if isinstance(source, Model) else source.design.output.names
        check_results_file(Path(output), names, design_or_model, table)
    if baud is not None and serial is None:
        raise InputError("--baud has no port to set.\nAdd --serial.")
    if isinstance(source, Model):
        if serial is not None:
            raise InputError("--serial asks a board, which holds no float model.\nName the design's folder.")
        prediction = Prediction(
            _of_model(source, read_table(table, sheet), columns, scores), source.class_values, table
        )
    elif scores and all(field.labels for field in source.design.output.fields):
        raise InputError(
            f"The design in {source.path} returns only a class.\nGenerate it with --scores to get its scores."
        )
    else:
        answers, *strays = _of_design(source, read_table(table, sheet), columns, serial, baud)
        prediction = Prediction(answers, source.model.class_values if source.model else {}, table, *strays)
    if output is not None:
        write_file(Path(output), b"".join(prediction.csv()))
    return prediction


def _open(
    source: Any, outputs: str | int | Sequence[str | int] | None, grid: str | int | None
) -> DesignFolder | Model:
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, DesignFolder) or (
        is_path and (Path(source).is_dir() or Path(source).name == DESIGN)
    ):
        for option, given in (("--outputs", outputs), ("--centroid-grid", grid)):
            if given is not None:
                raise InputError(
                    f"{option} is for a float model, and a design is already built.\nGive it to generate."
                )
        return source if isinstance(source, DesignFolder) else DesignFolder.open(source)
    from netlathe.gen.importers import fis, load_model

    model = load_model(source, outputs)
    return model if grid is None else fis.with_centroid_grid(model, grid)


def _with_history(model: Model, table: Table, columns: Names) -> Iterator[tuple[slice, Floats, int]]:
    """Blocks of rows, each led by as many earlier ones as its first window reads, and that number."""
    history = np.empty((0, len(model.columns)))
    blocks = value_blocks(table, model_columns(model, table, columns), model.columns, model.is_series)
    if is_stateful(model):  # each row depends on all before it
        yield slice(0, len(table)), np.concatenate([history, *(block for _, block in blocks)]), 0
        return
    for rows, block in blocks:
        step = max(len(block) * len(model.columns) // len(model.layout), 8 * model.window)
        for start in range(0, len(block), step):
            piece = block[start : start + step]
            line, first = np.concatenate([history, piece]), rows.start + start
            yield slice(first, first + len(piece)), line, len(history)
            history = line[max(len(line) - model.window + 1, 0) :]


def _of_model(model: Model, table: Table, columns: Names, scores: bool) -> _Answers:
    numeric = scores or not model.labels
    values = np.empty((len(table) * numeric, len(model.outputs)))
    classes = np.empty(len(table), np.intp)
    for rows, block, earlier in _with_history(model, table, columns):
        with np.errstate(all="ignore"):
            found = model.scores(block)[earlier:]
            classes[rows] = model.classes(block)[earlier:] if model.labels else 0
        if not (finite := np.isfinite(found).all(axis=1)).all():
            raise InputError(
                f"{table.place(rows.start + int(finite.argmin()))}: the float model overflows on this row.\n"
                "Correct its values or remove the row."
            )
        if numeric:
            values[rows] = found
    answers: _Answers = {"class": Classes(model.labels, classes)} if model.labels else {}
    if numeric:
        names = [f"y{n}" for n in range(len(model.outputs))] if streams_of(model)[1] else model.outputs
        answers.update(zip(names, values.T, strict=True))
    return answers


def _of_design(
    folder: DesignFolder, table: Table, columns: Names, serial: AnyPath | None, baud: int | None
) -> tuple[_Answers, int, int]:
    program = folder.program
    codes, clamped, uncalibrated = encoded(folder.design, table, folder.model, columns)
    if serial is None:
        results = program.run(codes)
    else:
        with connect(folder, serial, baud) as board:
            results = board.run(codes)
    port = program.output
    lanes = zip(port.value_fields, results.T[port.order.argsort(axis=None)], strict=True)
    answers = {
        f"y{n}" if port.shape else field.name: _decode(field, lane) for n, (field, lane) in enumerate(lanes)
    }
    return answers, clamped, uncalibrated


def _decode(field: Field, codes: Codes) -> np.ndarray | Classes:
    if field.labels:
        return Classes(field.labels, codes.astype(np.intp))
    if (field.scale, field.offset) == (1, 0):
        return codes if field.span.magnitude >= 1 << 63 else codes.astype(np.int64)
    if field.bits <= 53:
        return field.decode(codes)
    with localcontext(prec=MAX_PREC):  # a float would drop the low bits
        scale, offset = Decimal(field.scale), Decimal(field.offset)
        return np.array([code * scale + offset for code in codes.tolist()], dtype=object)
