"""An integer program's answers in its float model's terms, and the scale on which the two are compared."""

from collections.abc import Callable, Sequence

import numpy as np

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph, streams_of
from netlathe.reference.program import Program

CLASS = "class"
ROWS_FOR_RANGES = 50_000


def input_codes(model: Model, program: Program, rows: Floats) -> Codes:
    """Rows in the model's column order as the port's codes."""
    return program.input.encode(input_values(model, program, rows))


def input_values(model: Model, program: Program, rows: Floats) -> Floats:
    """Rows in the model's column order as a value for each of the port's fields."""
    own = [(column.name, column.categories) for column in model.columns]
    if program.input.shape or own == [(field.name, field.labels) for field in program.input.fields]:
        return rows
    place = {column.name: index for index, column in enumerate(model.columns)}
    values = np.zeros((len(rows), len(program.input.fields)), order="F")
    values += [field.offset for field in program.input.fields]  # code 0, for a field that the model lacks
    for field, lane in zip(program.input.fields, values.T, strict=True):
        # Ports kept from an earlier design may have further fields, and labels in another order.
        if (index := place.get(field.name)) is not None:
            lane[:] = _recoded(rows[:, index], model.columns[index].categories, field.labels)
    return values


def _recoded(codes: Codes, labels: Sequence[str], others: Sequence[str]) -> Codes:
    if labels == others:
        return codes
    table = [others.index(label) if label in others else len(others) for label in labels]
    return np.array([*table, len(others)]).take(codes.astype(np.intp), mode="clip")


def answers(
    model: Model, program: Program, rows: Floats, counted: Codes | slice = slice(None)
) -> tuple[Codes | None, Floats]:
    """The hardware's classes, if it is a classifier, and its numeric outputs, for the `counted` rows."""
    classes, values = answers_by_output(model, program, rows, counted)
    return classes, values(slice(None))


def answers_by_output(
    model: Model, program: Program, rows: Floats, counted: Codes | slice
) -> tuple[Codes | None, Callable[[slice], Floats]]:
    """`answers`, with the numbers decoded only for the outputs that are asked for."""
    run_length, port = model.run_length if isinstance(model, Graph) else None, program.output
    results = program.run_on_values(input_values(model, program, rows), run_length)[counted]
    place, decode = {name: lane for lane, name in enumerate(port.names)}, port.decoder()
    lanes = np.arange(results.shape[1])
    if not port.shape:
        lanes = lanes[[place[name] for name in model.outputs if name in place]]
    classes = _recoded(results[:, 0], port.fields[0].labels, model.labels) if model.labels else None
    return classes, lambda outputs: decode(results, lanes[outputs])


def output_ranges(model: Model, rows: Floats) -> Floats:
    """What an error in each score is measured against. A constant score takes its own size, or 1.

    For a forecast it is the range of the series' steps, since the level may range far wider than any change.
    """
    scores = model.scores(rows[:ROWS_FOR_RANGES])[model.window - 1 :]
    ranges, sizes = np.ptp(scores, axis=0), np.abs(scores).max(axis=0)
    if stream := streams_of(model)[1]:  # the positions of a channel share its range
        maps = stream.from_rows(scores).reshape(-1, stream.channels)
        ranges = stream.to_rows(
            np.broadcast_to(np.ptp(maps, axis=0), (1, *stream.positions, stream.channels))
        )[0].copy()
    for output, column in enumerate(model.forecasts):
        if column is not None:
            ranges[output] = np.ptp(np.diff(rows[:, column]))
    return np.where(ranges > 1e-12 * sizes, ranges, np.where(sizes > 0, sizes, 1.0))
