"""`--ports-like`: a new program behind an earlier design's ports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from netlathe.gen.judge.domain import declared_ranges
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.curves import Curve
from netlathe.reference.errors import CheckError
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.base import Model
from netlathe.reference.ports import Field
from netlathe.reference.program import INPUT, Program

_ROWS_CHECKED = 100_000
_MOST_CLAMPED = 0.001  # of the rows


def _relabelled(draft: Draft, value: Value, given: Sequence[Field], wanted: Sequence[Field]) -> Value:
    """The lanes of the `given` fields in the order of the `wanted` ones, and with their labels' codes."""
    names, parts, lanes = [field.name for field in given], [value], []
    for field in wanted:
        lane = names.index(field.name)
        if (own := given[lane].labels) != field.labels:
            unknown = len(field.labels)
            codes = (
                *(field.labels.index(label) if label in field.labels else unknown for label in own),
                unknown,
            )
            code = draft.gather(f"{field.name} code", value, lanes=[lane])
            lane = sum(map(len, parts))
            parts.append(
                draft.add(ops.Table, field.name, code, curves=(Curve(first=0, knots=codes),), which=(0,))
            )
        lanes.append(lane)
    return value if lanes == list(range(len(given))) else draft.gather("fields", *parts, lanes=lanes)


@dataclass(frozen=True)
class OldPorts:
    folder: DesignFolder

    @property
    def has_scores(self) -> bool:
        return any(not field.labels for field in self.folder.design.output.fields)

    def _refusal(self, what: str) -> CheckError:
        return CheckError(
            f"The ports of {self.folder.path} cannot be kept: {what}.\n"
            "Leave out --ports-like and rewire, or retrain on the same columns and labels."
        )

    def check_output_ranges(self, model: Model, rows: Floats) -> None:
        """The tolerance does not count saturation to a dictated format, so it is looked for here."""
        scores = dict(zip(model.outputs, model.scores(rows[:_ROWS_CHECKED]).T, strict=True))
        for field in self.folder.design.output.fields:
            if field.name in scores and (share := field.clamps(scores[field.name]).mean()) > _MOST_CLAMPED:
                low, high = field.ends
                raise self._refusal(
                    f'"{field.name}" holds {low:g} to {high:g}, and {share:.1%} of the results lie outside'
                )

    def dictate(self, options: Options, model: Model) -> Options:
        """The options with the old formats and ranges. A column that they lack may yet go unused, as a coded one can."""
        design = self.folder.design
        formats = {field.name: field for field in design.input.fields}
        # The rest of a format that we chose is headroom, which nobody asked the core to follow.
        ranges = design.declared | dict(options.input_ranges)
        return replace(
            options,
            inputs="raw" if {c.name for c in model.columns} <= set(design.input.names) else "coded",
            input_formats=formats,
            input_ranges=declared_ranges(
                model, ranges, {name: formats[name] for name in ranges.keys() & formats}
            ),
            output_formats={
                field.name: field for field in design.output.fields if field.name in model.outputs
            },
        )

    def _check_fields(self, program: Program) -> None:
        design = self.folder.design
        for kind, old, new in (
            ("input", design.input, program.input),
            ("output", design.output, program.output),
        ):
            if (old.shape, old.channel_axis) != (new.shape, new.channel_axis):
                raise self._refusal(
                    f"their {kind} has the shape {list(old.shape)}, and the new one {list(new.shape)}"
                )
            known = {field.name: field for field in old.fields}
            for field in new.fields:
                if field.name not in known:
                    raise self._refusal(f'they have no {kind} "{field.name}"')
                if added := [label for label in field.labels if label not in known[field.name].labels]:
                    raise self._refusal(f'their {kind} "{field.name}" has no label "{added[0]}"')
                if known[field.name].labels and not field.labels:
                    raise self._refusal(
                        f'their {kind} "{field.name}" is a category, and the new one a number'
                    )
        for name in design.output.names:
            if name not in program.output.names:
                raise self._refusal(f'the new model has no output "{name}"')

    def conform(self, program: Program) -> Program:
        """A program made with `dictate`'s options, with the old ports' order of fields and labels."""
        self._check_fields(program)
        design = self.folder.design
        draft = Draft(design.input.fields, np.zeros((design.input.steps, len(design.input.fields))))
        draft.layer = program.operations[0].layer
        # A recurrence reads it by name.
        in_order = program.streamed and design.input.names == program.input.names
        fields = design.input.fields, program.input.fields
        values = {INPUT: draft.input if in_order else _relabelled(draft, draft.input, *fields)}
        for op in program.operations:
            settings = structs.asdict(op)
            name, draft.layer, sources = (settings.pop(key) for key in ("name", "layer", "sources"))
            values[name] = draft.add(type(op), name, *(values[source] for source in sources), **settings)
        result = _relabelled(draft, values[program.result], program.output.fields, design.output.fields)
        for field, span in zip(design.output.fields, result.spans, strict=True):
            if span.high > field.span.high:
                raise self._refusal(f'their output "{field.name}" has no code left for "no class"')
        made = draft.finish([(result, design.output.fields)], keep_inputs=True)
        return structs.replace(
            made,
            input=design.input.with_fields(made.input.fields),
            output=design.output.with_fields(made.output.fields),
        )
