"""A student's inputs in hardware: fields that the host narrows, or logic that narrows plain numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netlathe.gen.judge.domain import whole_columns
from netlathe.gen.judge.population import domain_of
from netlathe.gen.quantise.baseline import with_baseline
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.front import Entry, category_field, expand
from netlathe.gen.quantise.inputs import raw_format
from netlathe.gen.quantise.outputs import Output
from netlathe.learn.shrink.job import Job
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.ports import Field, Span
from netlathe.reference.program import Program

_STEPS_A_DEVIATION = {True: 8, False: 64}  # of a raw field at least, for a classifier and for a regression


class Windows(NamedTuple):
    """For each of a student's inputs: a feature, and the range that is cut into `2**bits` equal steps."""

    feature: Codes
    low: Floats  # in the user's units
    width: Floats
    bits: Codes

    def codes(self, features: Floats) -> Codes:
        """What the core makes of features [row, feature]: [row, input]."""
        steps = np.floor((features[:, self.feature] - self.low) * (np.exp2(self.bits) / self.width))
        return np.asarray(np.clip(steps, 0, (1 << self.bits) - 1), dtype=np.int64)


class Ports:
    """A model's input fields. The arrays have an item for each feature.

    A `free` feature has a field of its own that the host codes, so it may have any one window at no cost. Any other
    is `origin + step * code`, and the core narrows it.
    """

    def __init__(self, job: Job) -> None:
        self.model, self.options = model, options = job.model, job.options
        self.ends = domain_of(model, job.all_rows, options).ends.T
        self.fields = [self._field(index, values) for index, values in enumerate(job.all_rows.T)]
        self.columns = np.array([feature.column for feature in model.layout])
        coded = options.inputs == "coded" and not model.is_series
        free = [coded and not c.categories and c.name not in options.input_formats for c in model.columns]
        self.free = np.array(free)[self.columns]
        _, x = self.open_whole()
        self.step, self.origin = x.scale, x.offset

    def _field(self, index: int, values: Floats) -> Field:
        column = self.model.columns[index]
        if column.categories:
            return category_field(column, self.options)
        deviation = (np.diff(values) if column.drifts else values).std() or abs(values[0]) or 1.0
        step = deviation / _STEPS_A_DEVIATION[bool(self.model.labels)]
        number = raw_format(values, step, bool(whole_columns(values[:, None])[0]), self.ends[index].tolist())
        return Field.of(column.name, self.options.input_formats.get(column.name, number))

    def _in_codes(self, windows: Windows) -> tuple[Floats, Codes]:
        """The code at which each window starts, and the power of two that is nearest to its width in codes."""
        step = self.step[windows.feature]
        starts = (windows.low - self.origin[windows.feature]) / step + 0.5
        return starts, np.maximum(np.rint(np.log2(windows.width / step + 0.5)), 1).astype(int)

    def snapped(self, windows: Windows) -> Windows:
        """The nearest windows that need no multiplier, and no adder for the bits that they drop."""
        feature, step, free = windows.feature, self.step[windows.feature], self.free[windows.feature]
        starts, sizes = self._in_codes(windows)
        bits = np.minimum(windows.bits, sizes)
        grain = np.exp2(sizes - bits)
        starts += (windows.width / step - np.exp2(sizes)) / 2
        low = self.origin[feature] + (np.ceil(starts / grain - 0.501) * grain - 0.5) * step
        found = (low, np.ldexp(step, sizes), bits)
        return Windows(feature, *(np.where(free, *pair) for pair in zip(windows[1:], found, strict=True)))

    def open_whole(self, fields: Sequence[Field] | None = None) -> tuple[Draft, Value]:
        """Start a program, and return every feature at the full width of its field."""
        fields = fields or self.fields
        draft = Draft(fields, np.zeros((1, len(fields))))
        whole = [Entry(field, 0, Span(-(1 << field.bits), 1 << field.bits)) for field in fields]
        return draft, expand(draft, self.model, whole)

    def open(self, windows: Windows, saturate: bool = True) -> tuple[Draft, Value]:
        """Start a program, and return the codes of windows that are already snapped.

        Without `saturate`, codes run on past a window's ends, which suits a comparison.
        """
        fields, free, bits = list(self.fields), self.free[windows.feature], windows.bits
        steps = windows.width / np.exp2(bits)
        for n in np.flatnonzero(free):
            column, step = self.columns[windows.feature[n]], float(steps[n])
            middle = float(windows.low[n]) + step / 2
            fields[column] = Field(
                name=fields[column].name, bits=int(bits[n]), signed=False, scale=step, offset=middle
            )
        draft, x = self.open_whole(fields)
        starts, sizes = self._in_codes(windows)
        used = draft.gather("used", x, lanes=windows.feature.tolist())
        moved = draft.affine("from start", used, np.eye(len(bits)), -np.rint(starts) * ~free)
        limits = [Span(0, (1 << int(count)) - 1) for count in bits]
        narrow = draft.requantise("narrow", moved, (sizes - bits) * ~free, limits if saturate else None)
        return draft, narrow.meaning(steps, windows.low + steps / 2)

    def finish(self, draft: Draft, outputs: Sequence[Output]) -> Program:
        """The whole program. A coded field that nothing reads is left out, and a forecast gets its level back."""
        program = draft.finish(outputs, keep_inputs=self.options.inputs == "raw" or bool(self.model.anchors))
        return with_baseline(program, self.model, self.options) if self.model.anchors else program
