"""Calibration rows that show the whole model: the user's, filled out where they are too few or miss a class."""

import logging

import numpy as np

from netlathe.gen.judge.among_centres import among_centres
from netlathe.gen.judge.domain import whole_columns
from netlathe.gen.judge.population import CHECK_ROWS, FIT_ROWS, JUDGING_SEED, MAX_CHECK_CELLS
from netlathe.gen.judge.strays import without_strays
from netlathe.gen.judge.tensors import affordable, by_field
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.radial import Radial
from netlathe.reference.models.stand_ins import draw
from netlathe.reference.names import counted, listed, quoted
from netlathe.reference.row_summary import RowSummary

_log = logging.getLogger(__name__)
FEWEST_ROWS = 20
_FEWEST_DRAWN = 300  # from a summary, so that chance adds little to what it says
_MUCH_WIDER = 16  # four more bits in every adder
_ROWS_SCANNED = 100_000
_EXPLORING_CELLS = 1_000_000
_REACHES = (0.5, 1.0, 2.0)  # times the difference between two rows
_ADDED_SHARE = 0.2  # of the user's rows, at most


def _range_of(column: Column, options: Options) -> tuple[float, float] | None:
    number = options.input_formats.get(column.name)
    return options.input_ranges.get(column.name) or column.bounds or (number.ends if number else None)


def _knows_ranges(model: Model, options: Options) -> bool:
    return all(_range_of(column, options) for column in model.columns)


def _on_the_ports(model: Model, rows: Floats, options: Options) -> Floats:
    for values, column in zip(rows.T, model.columns, strict=True):
        if number := options.input_formats.get(column.name):
            values[:] = number.nearest(values)
    return rows


def _spanning(column: Column, count: int, options: Options, generator: np.random.Generator) -> Floats:
    if column.categories:
        return generator.integers(len(column.categories), size=count).astype(np.float64)
    if not (ends := _range_of(column, options)):
        raise InputError(
            f"Nothing gives the range of the input {quoted(column.name)}.\n"
            "Add --data with typical rows, or --input-range or --input-format for every input."
        )
    values = np.concatenate([ends, generator.uniform(*ends, count - 2)])
    return np.asarray(np.rint(values) if column.whole else values)


def _drawn(model: Model, summary: RowSummary, most: int, generator: np.random.Generator) -> Floats:
    """No more rows than were summarised, so that the judge allows as much for what those left unseen."""
    count = min(max(summary.rows, _FEWEST_DRAWN), most)
    if model.is_series:
        return draw(model, summary, max(count, FEWEST_ROWS * model.window), generator)
    rows = draw(model, summary, most, generator)
    return np.asarray(rows[np.unique([*range(count), *rows.argmin(axis=0), *rows.argmax(axis=0)])])


def rows_from_ranges(model: Model, options: Options) -> Floats:
    """Rows for a model that comes with no data: those that it keeps, or like those, or else across its ranges."""
    if model.examples is not None:
        _log.info(
            f"With no --data, the widths are chosen on the {len(model.examples):,} rows that the model keeps."
        )
        return without_strays(model, Dataset(model.examples, None, "The model's table"), options).rows
    generator = np.random.default_rng(JUDGING_SEED)
    count = min(FIT_ROWS + CHECK_ROWS, max(MAX_CHECK_CELLS // len(model.columns), 2000))
    count = min(count, most.scanned) if (most := affordable(model)) else count
    if model.summary:
        _log.info(
            "With no --data, the widths are chosen on made-up rows like those that the model was trained on."
        )
        rows = _on_the_ports(model, _drawn(model, model.summary, count, generator), options)
        return _with_every_class(model, rows, options) if model.labels else rows
    rows = np.stack([_spanning(column, count, options, generator) for column in model.columns], axis=1)
    if isinstance(model, Radial) and not model.is_series:
        rows = among_centres(model, rows, generator)
    return _on_the_ports(model, rows, options)


def _farther_out(model: Model, rows: Floats, reach: float, generator: np.random.Generator) -> Floats:
    """Rows moved along the directions in which the table varies, and a little in every column."""
    count = max(_EXPLORING_CELLS // max(rows.shape[1], 50), 1000)
    own, first, second = (rows[n] for n in generator.integers(len(rows), size=(3, count)))
    moved = own + reach * (generator.random((count, 1)) * (first - second))
    moved += reach / 4 * rows.std(axis=0) * generator.standard_normal(moved.shape)
    np.maximum(moved, 0, out=moved, where=rows.min(axis=0) >= 0)
    np.rint(moved, out=moved, where=whole_columns(rows))
    return np.asarray(np.where([bool(column.categories) for column in model.columns], own, moved))


def _rows_of_classes(model: Model, rows: Floats, missing: Codes, options: Options) -> Floats:
    generator = np.random.default_rng(JUDGING_SEED)
    tried = [_farther_out(model, rows, reach, generator) for reach in _REACHES]
    if _knows_ranges(model, options):
        tried.append(
            np.stack([_spanning(c, len(tried[0]), options, generator) for c in model.columns], axis=1)
        )
    pool = _on_the_ports(model, np.concatenate(tried), options)
    classes, each = model.classes(pool), max(int(_ADDED_SHARE * len(rows) / len(missing)), 10)
    return np.concatenate([generator.permutation(pool[classes == label])[:each] for label in missing])


def _missing_classes(model: Model, rows: Floats) -> Codes:
    return np.setdiff1d(np.arange(len(model.labels)), model.classes(rows[-_ROWS_SCANNED:]))


def _with_every_class(model: Model, rows: Floats, options: Options) -> Floats:
    if not len(missing := _missing_classes(model, rows)):
        return rows
    if (
        not model.is_series
        and not affordable(model)
        and len(found := _rows_of_classes(model, rows, missing, options))
    ):
        named = listed(model.labels[label] for label in np.unique(model.classes(found)))
        _log.info(
            f"The float model gives {named} on none of the rows, so {len(found):,} are made up that it does."
        )
        rows = np.concatenate([rows, found])
        missing = np.setdiff1d(missing, model.classes(found))
    if len(missing):
        _log.warning(
            f"the float model never gives {listed(model.labels[label] for label in missing)} on or near the "
            "calibration rows, so the tolerance does not cover that.\nAdd rows of every class to --data."
        )
    return rows


def calibrated_ranges(model: Model, rows: Floats) -> dict[str, tuple[float, float]]:
    """By name, for the numeric columns. One that drifts is read by its steps, so its level is free."""
    model, rows = by_field(model, rows)
    return {
        column.name: (float(low), float(high))
        for column, low, high in zip(model.columns, rows.min(axis=0), rows.max(axis=0), strict=True)
        if not column.categories and not column.drifts
    }


def _mention_wide_formats(model: Model, rows: Floats, options: Options) -> None:
    wide = [
        column.name
        for column, extent in zip(model.columns, np.ptp(rows, axis=0), strict=True)
        if (number := options.input_formats.get(column.name))
        and options.input_ranges.get(column.name) == number.ends
        and 0 < _MUCH_WIDER * extent < np.ptp(number.ends)
        and not column.drifts
    ]
    if wide:
        _log.info(
            f"The rows fill little of the format of {listed(wide, 6)}, and the core follows all of it. "
            "If the values stay nearer, say how near with --input-range, for a smaller core."
        )


def calibration_rows(model: Model, data: Dataset, options: Options) -> Floats:
    """The rows from which to choose the widths. `data` is empty where the user gave none."""
    if not len(data):
        return rows_from_ranges(model, options)
    rows = data.rows
    if options.tolerance == 0:
        return rows
    _mention_wide_formats(model, rows, options)
    # A short table that is repeated is taken for all the cases that there are, as a truth table is.
    if len(rows) < FEWEST_ROWS and not model.is_series:
        if not _knows_ranges(model, options):
            raise InputError(
                f"{data.origin} has {counted(len(rows), 'row')}, too few to show the range of each input.\n"
                f"Give --data at least {FEWEST_ROWS} typical rows, or --input-range or --input-format for every input."
            )
        _log.info(
            f"{data.origin} has only {counted(len(rows), 'row')}, so more are made up within the inputs' ranges."
        )
        rows = np.concatenate([rows, rows_from_ranges(model, options)])
    return _with_every_class(model, rows, options) if model.labels else rows
