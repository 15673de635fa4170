"""The hardware against the float model, and both against the right answers, on some rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netlathe.flow.guarantee_text import rate_lines
from netlathe.flow.summary import Row, printable
from netlathe.gen.detector.rates import detections
from netlathe.gen.judge.fidelity import answers, input_codes, input_values, output_ranges
from netlathe.gen.judge.strays import set_aside, stray_cells
from netlathe.gen.judge.tensors import Affordable, affordable
from netlathe.gen.options import Options
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes, rms
from netlathe.reference.dataset import Dataset
from netlathe.reference.design import Design
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.base import Model
from netlathe.reference.models.stand_ins import draw
from netlathe.reference.names import counted as count_of
from netlathe.reference.program import Program

MOST_ROWS = 50_000
MOST_CLASSES = 30  # in a confusion matrix
_DRAWN_ROWS = 2000
_MOST_CLAMPED = 6
_SATURATION_STEPS = 200_000  # the program is run again for each value that can saturate


def rows_in_folder(folder: DesignFolder) -> Dataset | None:
    """The model's own examples or rows like them, or else the test vectors where they hold all its columns."""
    model, port = folder.model, folder.design.input
    if model is None:
        return None
    if model.examples is not None:
        return Dataset(model.examples, None, "the training rows that the model keeps")
    if model.summary:
        rows = draw(model, model.summary, _DRAWN_ROWS + model.window, np.random.default_rng(0))
        return Dataset(rows, None, "a made-up table like the model's training rows")
    fields = {field.name: field for field in port.fields}
    if not all(c.name in fields and fields[c.name].labels == c.categories for c in model.columns):
        return None
    order = slice(None) if port.shape else [port.names.index(column.name) for column in model.columns]
    rows = port.decode(folder.vectors)[:, order]
    return Dataset(rows, None, "the test vectors, which are already rounded to the input port")


@dataclass(frozen=True)
class Confusion:
    caption: str
    labels: list[str]
    counts: list[list[int]]  # [the other's class][the hardware's]


def _count(count: int, total: int) -> str:
    return f"{count:,} ({100 * count / total:.3g}%)" if count else "0"


def _stated(design: Design) -> Options:
    """What was declared of the inputs. A range that is all of a field came from its format."""
    formats = {f.name: f for f in design.input.fields if design.declared.get(f.name) == f.ends}
    return Options(input_ranges=design.declared, input_formats=formats)


class Comparison:
    def __init__(self, model: Model, design: Design, program: Program, data: Dataset) -> None:
        """Stray cells count as clamped and saturated values, and in nothing else."""
        most = min(MOST_ROWS, (affordable(model) or Affordable(0, MOST_ROWS, 0)).check)
        self.model, self.program, self.all_rows = model, program, data.rows[:most]
        if (strays := stray_cells(model, data.rows, _stated(design))).any():
            data = set_aside(model, data, strays)
        self.rows = data.rows[:most]
        # A series is judged from where its window is full.
        counted = np.arange(min(model.window, len(self.rows)) - 1, len(self.rows))
        counted = counted if data.scored is None or data.targets is None else data.scored[data.scored < most]
        self.described = f"{len(counted):,} rows of {printable(data.origin)}"
        self.described += f" (the first of its {len(data):,})" * (len(data) > most)
        self.described += f", without its {count_of(int(strays.sum()), 'stray cell')}" * bool(strays.any())
        self.targets = None if data.targets is None else data.targets[counted]
        self.classes, self.values = answers(model, program, self.rows, counted)
        shown = [n for n, name in enumerate(model.outputs) if name in program.output.names]
        self.outputs = [model.outputs[n] for n in shown]
        with np.errstate(all="ignore"):  # rows far out of range may overflow the float model
            self.float_classes = model.classes(self.rows)[counted] if model.labels else None
            self.float_values = model.scores(self.rows)[counted][:, shown]
            self.ranges = output_ranges(model, self.rows)[shown] if len(self.rows) > model.window else 1.0
        if (port := program.output).shape:
            # Each channel is one output, with its positions as further rows.
            self.outputs, self.targets = port.names, None
            self.values, self.float_values = port.by_step(self.values), port.by_step(self.float_values)
            self.ranges = port.by_step(np.broadcast_to(self.ranges, (1, len(shown))))[0]
        self.positive, self.detections = "", None
        if len(model.labels) == 2 and data.targets is not None:
            self.positive = design.detector.positive if design.detector else model.labels[1]
            self.detections = detections(
                model, program, self.rows, data.targets, counted, model.labels.index(self.positive)
            )

    def class_lines(self) -> Iterator[str]:
        if self.classes is None:
            return
        differing = int(np.sum(self.classes != self.float_classes))
        yield f"Decisions that differ: {_count(differing, len(self.classes))}"
        if self.targets is not None:
            before, after = (100 * np.mean(c == self.targets) for c in (self.float_classes, self.classes))
            yield f"Accuracy: float model {before:.2f}%, hardware {after:.2f}%"
        if self.detections:
            yield from rate_lines(printable(self.positive), *(each.rates() for each in self.detections))

    def confusions(self) -> Iterator[Confusion]:
        if self.classes is None or len(self.model.labels) > MOST_CLASSES:
            return
        labels = [*map(printable, self.model.labels), "(no class)"]
        for caption, others in (("Float model", self.float_classes), ("Right answer", self.targets)):
            if others is not None:
                counts = np.zeros((len(labels), len(labels)), dtype=np.int64)
                np.add.at(
                    counts,
                    (others.astype(np.intp), self.classes.astype(np.intp).clip(max=len(labels) - 1)),
                    1,
                )
                kept = len(labels) - (not counts[-1].any() and not counts[:, -1].any())
                yield Confusion(caption, labels[:kept], counts[:kept, :kept].tolist())

    def error_rows(self) -> list[Row]:
        """For each numeric output; nothing if there is none."""
        errors, rows = self.values - self.float_values, []
        shares = 100 * errors / self.ranges
        scored = self.targets is not None and not self.model.labels
        for n, name in enumerate(self.outputs):
            figures = [
                rms(errors[:, n]),
                np.abs(errors[:, n]).max(),
                rms(shares[:, n]),
                np.abs(shares[:, n]).max(),
            ]
            if scored and self.targets is not None:
                figures += [rms(got[:, n] - self.targets[:, n]) for got in (self.float_values, self.values)]
            rows.append((printable(name), *(f"{figure:.4g}" for figure in figures)))
        headings = ["Output", "RMS error", "Worst error", "RMS, % of range", "Worst, % of range"]
        headings += ["Float model's RMS from target", "Hardware's"] * scored
        return [headings, *rows] if rows else []

    def clamped_rows(self) -> list[Row]:
        """The input fields that most often could not carry their value; nothing if all could."""
        values = self.program.input.by_step(input_values(self.model, self.program, self.all_rows))
        fed = {column.name for column in self.model.columns}
        lanes = zip(self.program.input.fields, values.T, strict=True)
        counts = +Counter({f.name: int(f.clamps(lane).sum()) for f, lane in lanes if f.name in fed})
        rows = [(printable(name), _count(n, len(values))) for name, n in counts.most_common(_MOST_CLAMPED)]
        if len(counts) > _MOST_CLAMPED:
            rows.append((f"All {len(counts)} that clamp", _count(counts.total(), len(counts) * len(values))))
        return [("Input", "Values clamped"), *rows] if rows else []

    def saturation_rows(self) -> list[Row]:
        """For each narrowing that can saturate, how often it did."""
        program, rows = self.program, []
        codes = input_codes(
            self.model, program, self.rows[: max(_SATURATION_STEPS // program.input.steps, 1)]
        )
        for op in program.operations:
            if isinstance(op, ops.Requantise) and _can_saturate(op, program):
                sums: Codes = program.run(codes, op.sources[0]).reshape(-1, len(op.shifts)) >> np.array(
                    op.shifts
                )
                low, high = np.array(op.limits, dtype=sums.dtype).T
                counts = (_count(int(beyond.sum()), sums.size) for beyond in (sums < low, sums > high))
                rows.append((printable(op.layer), printable(op.name), f"{sums.size:,}", *counts))
        return (
            [("Layer", "Value", "Numbers", "Held at the floor", "Held at the ceiling"), *rows] if rows else []
        )


def _can_saturate(op: ops.Requantise, program: Program) -> bool:
    lanes = zip(program.spans[op.sources[0]], op.shifts, op.limits, strict=True)
    return any(span.low >> shift < low or span.high >> shift > high for span, shift, (low, high) in lanes)
