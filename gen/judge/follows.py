"""The range of each input over which a core follows its float model."""

import numpy as np
from msgspec.structs import replace

from netlathe.gen.judge.domain import Domain, whole_columns
from netlathe.gen.judge.population import field_domain
from netlathe.gen.judge.tensors import by_field, fields_of
from netlathe.gen.narrowings import narrowings_of
from netlathe.gen.options import Options
from netlathe.reference.arrays import Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import streams_of
from netlathe.reference.ports import Field, Span
from netlathe.reference.program import Program

_PROBES = 32


def unsaturated_codes(program: Program) -> list[Span]:
    """For each input field, the codes that pass the core's first narrowing of it without saturating."""
    spans = []
    for field, readers in zip(program.input.fields, narrowings_of(program).by_field, strict=True):
        low, high = field.span
        if first := next(filter(None, readers), None):
            low, high = first.unsaturated
            if 0 < first.added < 1 << first.shift:
                high += (
                    first.added
                )  # rounding up takes the last half step past the top code, which is within a step
        spans.append(Span(field.span.clamp(low), field.span.clamp(high)))
    return spans


def _is_flat(model: Model, rows: Floats, columns: list[int], one: float, other: float) -> bool:
    """Whether the float model itself saturates between two values of a column, as a quantiser of its inputs does."""
    scores = []
    for value in (one, other):
        probes = rows[: _PROBES + model.window].copy()
        probes[:, columns] = value
        scores.append(model.scores(probes))
    return bool(np.array_equal(scores[0], scores[1]))


def with_follows(
    program: Program, model: Model, rows: Floats, options: Options, judged: Domain | None = None
) -> Program:
    """The program with `follows` in each numeric input field: what was judged, less what the core saturates.

    `judged` is the domain of the rows' columns, if that is to hand.
    """
    domain = judged if judged and not streams_of(model)[0] else field_domain(model, rows, options)
    carried = fields_of(model)
    place = {name: n for n, name in enumerate(carried)}

    def followed(field: Field, codes: Span) -> tuple[float, ...]:
        if field.labels:
            return ()
        passed = [code * field.scale + field.offset for code in codes]
        if (column := place.get(field.name)) is None or model.columns[column].drifts:
            return tuple(passed)  # a kept port that is not read, or a level of which only the steps are
        wanted = domain.ends[:, column].tolist()
        if not options.tolerance:  # an exact core is exact wherever it does not saturate
            wanted = [min(wanted[0], field.ends[0]), max(wanted[1], field.ends[1])]
        low, high = (
            end
            if sign * (end - last) <= field.scale * 0.501
            or _is_flat(model, rows, carried[field.name], last, end)
            else last
            for sign, end, last in zip((-1, 1), wanted, passed, strict=True)
        )
        return min(low, high), high

    fields = zip(program.input.fields, unsaturated_codes(program), strict=True)
    port = replace(program.input, fields=tuple(replace(f, follows=followed(f, codes)) for f, codes in fields))
    return replace(program, input=port)


def gridded_inputs(program: Program, model: Model, rows: Floats, options: Options) -> tuple[str, ...]:
    """The fields whose steps are all that the core was judged on: whole numbers, or a format that was dictated."""
    model, rows = by_field(model, rows)
    place = {column.name: n for n, column in enumerate(model.columns)}
    whole = whole_columns(rows)  # far quicker than a pass down each column

    def on_steps(field: Field, column: int) -> bool:
        plainly = whole[column] and field.scale == 1 and not field.offset
        return bool(plainly or not field.off_grid(rows[:, column]).any())

    return tuple(
        field.name
        for field in program.input.fields
        if field.name in place
        and not field.labels
        and (
            (field.name in options.input_formats and field.name in options.input_ranges)
            or (field.scale >= 1 and on_steps(field, place[field.name]))
        )
    )
