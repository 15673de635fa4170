"""Which rows train the students, which choose among their programs, and which report on the choice."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netlathe.gen.judge.accuracy import places
from netlathe.reference.arrays import Codes
from netlathe.reference.dataset import Dataset
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful
from netlathe.reference.splits import row_groups, split_indices

_SELECTION_SHARE, _UNTOUCHED_SHARE = 0.25, 0.15
_MOST_SELECTION_ROWS = 20_000
_FEWEST_ROWS = 20


class Parts(NamedTuple):
    training: Dataset
    selection: Dataset
    # Where the selection rows were held back from the table, further rows of it.
    untouched: Dataset | None = None


def _part(data: Dataset, chosen: Codes) -> Dataset:
    """Some rows of a table. A series keeps the rows before them, which fill the window."""
    if data.scored is None:
        return data.take(chosen)
    return replace(data.take(slice(chosen.max(initial=0) + 1)), scored=chosen)


def _held_back(model: Model, data: Dataset, seed: int) -> Parts:
    """A series is cut in time. Otherwise each part has its share of each class, and repeats stay together."""
    order = places(data)
    if len(order) < _FEWEST_ROWS:
        raise InputError(
            f"{data.origin} has {len(order)} rows, too few to hold some back for --max-drop.\n"
            "Add rows or --validation, or use --tolerance."
        )
    held = _SELECTION_SHARE + _UNTOUCHED_SHARE
    share = min(held, _MOST_SELECTION_ROWS / len(order) * held / _SELECTION_SHARE)

    def cut(rows: Codes, share: float) -> list[Codes]:
        if model.is_series:
            return np.split(rows, [len(rows) - round(share * len(rows))])
        classes = np.asarray(data.targets)[rows] if model.labels else None
        return [rows[side] for side in split_indices(data.rows[rows], share, seed, classes)]

    training, rest = cut(order, share)
    if not len(rest):
        # There are hardly any distinct rows, and so few can vouch for no refit.
        return Parts(data, data)
    selection, untouched = cut(rest, _UNTOUCHED_SHARE / held)
    return Parts(
        _part(data, training),
        _part(data, selection),
        _part(data, untouched) if len(untouched) else None,
    )


def parts_for_new_rows(model: Model, data: Dataset, validation: Dataset | None, seed: int) -> Parts:
    """No selection row is a training row too. Validation rows that are most of the table are of no use."""
    if is_stateful(model):  # its rows must stay in order, and only a tolerance vouches for it
        return Parts(data, validation or data)
    if validation is None:
        return _held_back(model, data, seed)
    seen = (model.features(each.rows)[places(each)] for each in (data, validation))
    groups = row_groups(np.concatenate(list(seen), dtype=np.float32))
    own, others = np.split(groups, [len(places(data))])
    shared = np.isin(own, others)
    if shared.mean() > 0.5:
        return _held_back(model, data, seed)
    return Parts(_part(data, places(data)[~shared]) if shared.any() else data, validation)
