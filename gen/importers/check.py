"""Compare an imported model with the original, so that a misreading is refused rather than built."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netlathe.gen.importers.scaling import one_a_column
from netlathe.reference.arrays import Floats
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph

_log = logging.getLogger(__name__)
_ROWS = 48  # a misreading that touches a tenth of the rows shows in over 99% of such draws
_EXTREMES = 16  # further rows, which hold the least or greatest value of a column
_MOST_VALUES, _FEWEST_ROWS = (
    2_000_000,
    4,
)  # in all the nodes, which ONNX's evaluator works out in about a second
_SUSPECTS, _NUDGES = 6, 8  # rows that are looked at again, and how many neighbours of each
_ULPS = 8  # how far a neighbour lies, in the original's units of rounding
_SLACK = 1e-3  # of an output's spread: a fifth of the default tolerance
# A sum within rounding of a quantiser's threshold may take the next level, and move the result by a few steps.
_QUANTISED_SLACK, _QUANTISED_SHARE = 1e-2, 0.1


class CannotRun(Exception):
    """The original cannot be run here, so there is nothing to compare."""


class Answers(NamedTuple):
    scores: Floats | None  # [row, output]
    labels: NDArray[np.str_] | None  # [row]


@dataclass(frozen=True)
class Original:
    source: str  # for messages: the file, or the kind of object
    runner: str  # and what runs it
    run: Callable[[Floats], Answers]
    precision: type[np.floating[Any]] = np.float32  # the narrowest that it computes in
    rounds: bool = False  # whether it has quantisers


@dataclass(frozen=True)
class Imported:
    model: Model
    original: Original | None = None
    whole: Model | None = None  # the model before --outputs picked among its values
    classifies: bool = False  # whether its file says that it was trained to tell two classes apart

    def check(self, rows: Floats, scale: ArrayLike | None = None, offset: ArrayLike | None = None) -> None:
        """Refuse a model that differs from its original on some of the rows, fed as `(rows - offset) * scale`."""
        if self.original is None or not len(rows):
            return
        scales = one_a_column("--input-scale", 1.0 if scale is None else scale, self.model)
        offsets = one_a_column("--input-offset", 0.0 if offset is None else offset, self.model)
        fed = (_some(rows, self.model) - offsets) * scales
        try:
            with np.errstate(all="ignore"):
                _compare(self.whole or self.model, self.original, fed)
        except CannotRun as error:
            _log.info(
                f"The import was not compared with {self.original.runner}, which cannot run this model."
            )
            _log.debug(error)


def _some(rows: Floats, model: Model) -> Floats:
    """Evenly spaced rows, and some extremes, where sentinels and overflows lie."""
    if isinstance(model, Graph) and (most := max(_MOST_VALUES // model.size, _FEWEST_ROWS)) < _ROWS:
        return rows[np.unique(np.linspace(0, len(rows) - 1, most).astype(np.intp))]
    spaced = np.linspace(0, len(rows) - 1, _ROWS).astype(np.intp)
    columns = rows[:, :: -(-rows.shape[1] // (_EXTREMES // 2))]
    return np.asarray(rows[np.unique([*spaced, *columns.argmin(axis=0), *columns.argmax(axis=0)])])


def _representable(model: Model, original: Original, rows: Floats) -> Floats:
    whole = np.array([column.whole for column in model.columns])
    return np.asarray(np.where(whole, np.rint(rows), rows.astype(original.precision)), dtype=np.float64)


def _compare(model: Model, original: Original, rows: Floats) -> None:
    rows = _representable(model, original, rows)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return
    theirs, ours = original.run(rows), Answers(model.scores(rows), None)
    assert ours.scores is not None
    unit = float(np.finfo(original.precision).eps)
    share = max(_QUANTISED_SLACK if original.rounds else _SLACK, 16 * unit)
    allowed = share * np.ptp(ours.scores, axis=0) + max(1e-5, 4 * unit) * np.abs(ours.scores).max() + 1e-7
    if model.labels:
        ours = ours._replace(labels=np.array([*model.labels, ""])[model.classes(rows)])

    def faults(row: int, their_runs: Answers) -> str | None:
        return _fault(model, _rows_of(ours, row), their_runs, allowed)

    suspects = [row for row in range(len(rows)) if faults(row, _rows_of(theirs, row))]
    if original.rounds and len(suspects) <= _QUANTISED_SHARE * len(rows):
        return
    # Rounding differs between a row and its nearest neighbours, and a misreading does not.
    nudges = 1 + _ULPS * unit * np.random.default_rng(0).uniform(-1, 1, (_NUDGES // 2, rows.shape[1]))
    for row in suspects[:_SUSPECTS]:
        near = _representable(
            model, original, rows[row] * np.vstack([np.ones(rows.shape[1]), nudges, 2 - nudges])
        )
        # A model that mixes the samples of a batch may agree on these, so the first answer counts by itself too.
        again = original.run(near)
        found = faults(row, again) or (
            _moved(_rows_of(theirs, row), again, allowed) and faults(row, _rows_of(theirs, row))
        )
        if found:
            shown = ", ".join(f"{value:.6g}" for value in rows[row, :6]) + ", ..." * (rows.shape[1] > 6)
            raise InputError(
                f"{original.source}: netlathe reads this model differently from {original.runner}. "
                f"For the row [{shown}], {found}.\n"
                "Check that the model is in inference mode and computes in floating point, and simplify any "
                "unusual step. If it is an ordinary model, please report this."
            )


def _rows_of(answers: Answers, row: int) -> Answers:
    scores, labels = answers
    return Answers(None if scores is None else scores[[row]], None if labels is None else labels[[row]])


def _outside(values: Floats, runs: Floats, allowed: Floats) -> NDArray[np.bool_]:
    """Which values lie further from the runs than their own scatter explains. A NaN or infinity explains any."""
    gaps = np.maximum(runs.min(axis=0) - values, values - runs.max(axis=0))
    return np.asarray(gaps > allowed + 2 * np.ptp(runs, axis=0))


def _moved(first: Answers, again: Answers, allowed: Floats) -> bool:
    if first.scores is None or again.scores is None:
        return False
    return bool(_outside(first.scores[0], again.scores, allowed).any())


def _fault(model: Model, ours: Answers, theirs: Answers, allowed: Floats) -> str | None:
    """How our answer to one row differs from the original's answers to it or to its neighbours."""
    assert ours.scores is not None
    scores = ours.scores[0]
    if theirs.scores is not None:
        if theirs.scores.shape[1] != len(scores):
            return f"it gives {theirs.scores.shape[1]} values, and the import {len(scores)}"
        if (wrong := _outside(scores, theirs.scores, allowed)).any():
            at = int(wrong.argmax())
            return (
                f'"{model.outputs[at]}" is {theirs.scores[0, at]:.6g}, and the import gives {scores[at]:.6g}'
            )
    if theirs.labels is None or (ours.labels is not None and ours.labels[0] in theirs.labels):
        return None
    if ours.labels is None:
        return f'it gives the class "{theirs.labels[0]}", and the import gives none'
    if len(scores) == 1 and model.outputs[0].startswith("p_") and abs(scores[0] - 0.5) <= allowed[0]:
        return None
    if len(scores) == len(model.labels) and theirs.labels[0] in model.labels:
        pair = [model.labels.index(each[0]) for each in (ours.labels, theirs.labels)]
        if np.ptp(scores[pair]) <= allowed[pair].sum():
            return None
    return f'the class is "{theirs.labels[0]}", and the import gives "{ours.labels[0]}"'
