"""A table's rows as a model or a core takes them."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import streams_of
from netlathe.reference.names import Names, respelled
from netlathe.reference.ports import Field
from netlathe.support.progress import progress
from netlathe.tables.columns import find_all, input_columns
from netlathe.tables.gaps import prepared_columns
from netlathe.tables.labels import label_indices, match_labels
from netlathe.tables.table import Table
from netlathe.tables.task import SomeModel, Task, settle_task

_CELLS_PER_BLOCK = 1 << 19

Blocks = Iterator[tuple[slice, Floats]]


def bind(
    model: SomeModel,
    table: Table | None,
    *,
    target: Names = None,
    columns: Names = None,
    task: Task | None = None,
) -> tuple[SomeModel, Dataset]:
    """The model with the table's column names and its task settled, and the table's rows for it."""
    if model.scaling is not None and (model.labels or target):  # trained here, for a task that is known
        task = task or ("classify" if model.labels else "regress")
    if table is None:
        if target or columns:
            raise InputError(f"{'--target' if target else '--columns'} needs a table.\nGive one with --data.")
        return settle_task(model, None, (), task), Dataset(
            np.empty((0, len(model.columns))), None, "no table"
        )
    targets = target_columns(model, table, target)
    inputs = model_columns(model, table, columns, targets)
    model = settle_task(model, table, targets, task)
    if table.named and not streams_of(model)[0]:  # a stream's fields are its channels
        for column in inputs:
            table.lookup(table.names[column])  # refuses a name that two columns share
        renamed = (
            structs.replace(old, name=table.names[n]) for old, n in zip(model.columns, inputs, strict=True)
        )
        model = structs.replace(model, columns=tuple(renamed), named=True)
    return model, _dataset(model, table, inputs, targets)


def dataset_for(model: Model, table: Table, *, target: Names = None, columns: Names = None) -> Dataset:
    """A further table's rows for a model that `bind` returned. `columns` is needed only without a header."""
    targets = target_columns(model, table, target)
    by_name = model.named and table.named
    return _dataset(model, table, model_columns(model, table, None if by_name else columns, targets), targets)


def target_columns(model: Model, table: Table, target: Names) -> list[int]:
    """The target column for each output. One that has an output's name goes to it, wherever it is listed."""
    targets = find_all(table, target)
    if table.header is None or model.labels or len(targets) != len(model.outputs):
        return targets
    names = respelled([table.names[column] for column in targets], model.outputs)
    own = {name: column for name, column in zip(names, targets, strict=True) if name in model.outputs}
    # An imported model's outputs may be y0, y1 where the table's are y1, y2.
    if len(own) < len(targets) and not model.targets:
        return targets
    others = (column for column in targets if column not in own.values())
    return [own[name] if name in own else next(others) for name in model.outputs]


def model_columns(model: Model, table: Table, chosen: Names, targets: Sequence[int] = ()) -> list[int]:
    """The table's column for each of the model's inputs."""
    names = [column.name for column in model.columns]
    chosen = chosen or _numbered_columns(model, table)
    return input_columns(
        table, names, named=model.named, chosen=chosen, targets=() if model.horizon else targets
    )


def _numbered_columns(model: Model, table: Table) -> list[str] | None:
    """A model trained on some columns of a table with no header finds them again by their numbers."""
    names = [column.name for column in model.columns]
    again = not table.named and table.width > len(names) and set(names) <= set(table.names)
    return names if again else None


def _dataset(model: Model, table: Table, inputs: Sequence[int], targets: Sequence[int]) -> Dataset:
    rows = _rows(table, inputs, model.columns, model.is_series)
    if not targets:
        return Dataset(rows, None, table.origin)
    if model.scaling is None:
        answers = label_indices(table, targets[0], model.labels) if model.labels else table.floats(targets)
        return Dataset(rows, answers, table.origin)
    answers, known = known_targets(model, table, targets)
    if model.is_series:
        return Dataset(rows, answers if len(known) else None, table.origin, known)
    return (
        Dataset(rows, answers, table.origin).take(known) if len(known) else Dataset(rows, None, table.origin)
    )


def known_targets(frame: Model, table: Table, targets: Sequence[int]) -> tuple[Floats | Codes, Codes]:
    """Each row's right answer, which may lie some rows ahead; and the rows that have one, and a full window."""
    answers: Floats | Codes
    if frame.labels:
        answers = label_indices(table, targets[0], frame.labels, gaps=True)
        present = answers >= 0
    else:
        answers = table.floats(targets, gaps=True)
        present = np.isfinite(answers.sum(axis=1))
    known = np.flatnonzero(present[frame.horizon :])
    return np.roll(answers, -frame.horizon, axis=0), known[known >= frame.window - 1]


def field_values(
    fields: Sequence[Field], table: Table, model: Model | None = None, *, columns: Names = None
) -> Floats:
    """The table as [row, field], with a labelled field as its label's index.

    The design's float `model` gives the full list of columns, of which some may have no field.
    """
    inputs = field_columns(fields, table, model, columns)
    return _rows(table, inputs, _carried_columns(fields, model), bool(model and model.is_series))


def field_columns(fields: Sequence[Field], table: Table, model: Model | None, chosen: Names) -> list[int]:
    """The table's column for each field."""
    needed = [field.name for field in fields]
    # A stream's values go by their places.
    if len(set(needed)) < len(needed) or (model and streams_of(model)[0]):
        return input_columns(table, needed, named=False, chosen=chosen)
    names = [column.name for column in model.columns] if model else []
    names = list(dict.fromkeys([*names, *needed]))
    chosen = chosen or (_numbered_columns(model, table) if model else None)
    return input_columns(table, names, named=model is None or model.named, chosen=chosen, needed=needed)


def _as_carried(column: Column, field: Field) -> Column:
    """The column with its categories in the field's order, which `--ports-like` may have changed."""
    if column.categories and column.typical is not None:
        (typical,) = match_labels([column.categories[int(column.typical)]], field.labels)
        column = structs.replace(column, typical=typical)
    return structs.replace(column, categories=field.labels)


def _carried_columns(fields: Sequence[Field], model: Model | None) -> list[Column]:
    own = {column.name: column for column in model.columns} if model else {}
    return [_as_carried(own.get(field.name, Column(name=field.name)), field) for field in fields]


def field_blocks(fields: Sequence[Field], table: Table, inputs: Sequence[int], model: Model | None) -> Blocks:
    return value_blocks(table, inputs, _carried_columns(fields, model), bool(model and model.is_series))


def value_blocks(table: Table, inputs: Sequence[int], columns: Sequence[Column], series: bool) -> Blocks:
    """The columns as numbers, some rows at a time. Categories become indices, and a trained model's gaps are filled."""
    prepared = prepared_columns(table, inputs, columns, series)
    plain = [n for n in range(len(inputs)) if n not in prepared]
    step = max(_CELLS_PER_BLOCK // max(len(inputs), 1), 1)
    for start in progress(range(0, len(table), step), "rows"):
        rows = slice(start, start + step)
        block = table.floats([inputs[n] for n in plain], rows=rows)
        if prepared:
            block, numbers = np.empty((len(block), len(inputs))), block
            block[:, plain] = numbers
            for n, values in prepared.items():
                block[:, n] = values[rows]
        yield rows, block


def _rows(table: Table, inputs: Sequence[int], columns: Sequence[Column], series: bool) -> Floats:
    """All of `value_blocks`. Plain numbers that lie side by side are not copied, and are read-only."""
    run = slice(inputs[0], inputs[0] + len(inputs)) if inputs else slice(0)
    plain = table.complete[run].all() and not any(column.categories for column in columns)
    if plain and list(inputs) == list(range(table.width)[run]):
        values = table.values[:, run]
        values.flags.writeable = False
        return values
    values = np.empty((len(table), len(inputs)))
    for rows, block in value_blocks(table, inputs, columns, series):
        values[rows] = block
    return values
