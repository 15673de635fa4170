"""Streamed samples: how many of them the work can afford, and their values by the field that carries them."""

from typing import NamedTuple

import numpy as np

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.dataset import Dataset
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import Graph, streams_of

# In values computed, over all the nodes and rows. The first sets the memory, and the others the time.
_FITTED_VALUES, _CHECKED_VALUES, _SCANNED_VALUES = 5e7, 3e8, 4e8
_FEWEST_FITTED, _FEWEST_CHECKED = 16, 300
_MOST_STEPS = 300_000  # from which a channel's range and tails are judged


class Affordable(NamedTuple):
    """Numbers of rows."""

    fit: int
    check: int
    scanned: int


def affordable(model: Model) -> Affordable | None:
    """None where the model has no stream."""
    if not isinstance(model, Graph) or not any(streams_of(model)):
        return None
    fit, check, scanned = (
        int(values // model.size) for values in (_FITTED_VALUES, _CHECKED_VALUES, _SCANNED_VALUES)
    )
    return Affordable(max(fit, _FEWEST_FITTED), max(check, _FEWEST_CHECKED), max(scanned, _FEWEST_CHECKED))


def some_of(total: int, count: int) -> Codes:
    """The same random choice of places for the same numbers, in order."""
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def systematic_sample(chances: Floats) -> tuple[Codes, Floats]:
    """Places that are each kept with their chance, or for certain where that is over 1; and their chances."""
    chances = np.minimum(chances, 1)
    kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
    return kept, chances[kept]


def thinned(model: Model, data: Dataset) -> Dataset:
    """No more rows than the float model can answer in a few seconds."""
    most = affordable(model)
    return data.take(some_of(len(data), most.scanned)) if most and len(data) > most.scanned else data


def fields_of(model: Model) -> dict[str, list[int]]:
    """The columns that each input field carries, in the port's order."""
    carried: dict[str, list[int]] = {}
    for index, column in enumerate(model.columns):
        carried.setdefault(column.name, []).append(index)
    return carried


def by_step(model: Model, rows: Floats) -> Floats:
    """[row and step, field]"""
    stream, _ = streams_of(model)
    return np.asarray(stream.from_rows(rows).reshape(-1, stream.channels)) if stream else rows


def by_field(model: Model, rows: Floats) -> tuple[Model, Floats]:
    """A frame with a column for each field, and rows for it. Of many steps, it keeps some and the extreme ones."""
    if not streams_of(model)[0]:
        return model, rows
    columns: tuple[Column, ...] = tuple(model.columns[first] for first, *_ in fields_of(model).values())
    steps = by_step(model, rows)
    if len(steps) > _MOST_STEPS:
        steps = steps[
            np.union1d(some_of(len(steps), _MOST_STEPS), [steps.argmin(axis=0), steps.argmax(axis=0)])
        ]
    return Model(columns=columns, named=False, outputs=model.outputs, labels=model.labels), steps
