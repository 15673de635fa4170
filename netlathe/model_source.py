"""The model that a command is given, as a path or in memory."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from netlathe.gen.importers import Outputs, import_model, with_input_scaling
from netlathe.options import Vector, vector
from netlathe.reference.arrays import Floats
from netlathe.reference.design import Design
from netlathe.reference.models.base import Model
from netlathe.reference.names import respelled
from netlathe.tables.task import SomeModel, Task


def source_name(model: Any) -> str:
    return Path(model).name if isinstance(model, str | os.PathLike) else "model"


class Scaled(NamedTuple):
    model: Model
    check: Callable[[Floats], None]  # that it answers some rows as its source does
    task: Task | None  # that its file implies, beyond what its layers do


def scaled_model(model: Any, scale: Vector, offset: Vector, outputs: Outputs = None) -> Scaled:
    imported = import_model(model, outputs)
    scaling = vector("--input-scale", scale), vector("--input-offset", offset)
    task: Task | None = "classify" if imported.classifies else None
    return Scaled(
        with_input_scaling(imported.model, *scaling), lambda rows: imported.check(rows, *scaling), task
    )


def spelled_like(model: SomeModel, design: Design | None) -> SomeModel:
    """The model with an earlier design's spelling of each name and label that the two share."""
    if design is None:
        return model
    categories = {field.name: field.labels for field in design.input.fields}
    names = respelled([column.name for column in model.columns], design.input.names)
    return replace(
        model,
        columns=tuple(
            replace(column, name=name, categories=respelled(column.categories, categories.get(name, ())))
            for column, name in zip(model.columns, names, strict=True)
        ),
        outputs=respelled(model.outputs, [field.name for field in design.output.fields if not field.labels]),
        labels=respelled(model.labels, design.output.fields[0].labels),
    )
