"""Columns that are idle in the rows, but may not be in new ones: how far a core should follow their bursts."""

import numpy as np

from netlathe.reference.arrays import Floats
from netlathe.reference.models.base import Column, Model
from netlathe.reference.models.graph import is_streamed

_FEWEST_VARYING = 10  # rows, from which a column's tail can be fitted
# An exponential tail passes this many times the largest of a few bursts once in thousands.
_BURST_HEADROOM = 4
_UNSEEN_HEADROOM = 32  # a burst that no row shows may move the outputs many times as far as the rest do
# In so many rows, a column that bursts once in fifty is all but sure to show it.
_ROWS_THAT_SHOW_BURSTS = 250
_PROBED_ROWS, _PROBED_SIZES = 32, np.exp2(np.arange(-20, 21, 2.0))


def _from_training(column: Column, values: Floats) -> tuple[float, float]:
    """The range of a column that hardly varies in the rows, if the model saw more of it. Otherwise NaN."""
    if column.typical is None or not column.bounds or column.categories or column.drifts:
        return np.nan, np.nan
    ends = min(column.bounds[0], values.min()), max(column.bounds[1], values.max())
    unseen = np.count_nonzero(values != np.median(values)) < _FEWEST_VARYING and np.ptp(ends) > np.ptp(values)
    if not unseen:
        return np.nan, np.nan
    # The model saw few of its bursts too, unless it is a flag.
    idle, factor = float(np.median(values)), 1 if column.whole and np.ptp(ends) <= 1 else _BURST_HEADROOM
    return idle + factor * (ends[0] - idle), idle + factor * (ends[1] - idle)


def _from_the_model(model: Model, rows: Floats, index: int) -> tuple[float, float]:
    """Nothing shows the units of a column of zeros, but for how much of it moves the outputs as the rest do."""
    rows = rows[:_PROBED_ROWS]
    usual, probes = model.scores(rows), np.tile(rows, (len(_PROBED_SIZES), 1))
    probes[:, index] = _PROBED_SIZES.repeat(len(rows))
    with np.errstate(all="ignore"):
        changes = ((model.scores(probes).reshape(-1, *usual.shape) - usual) ** 2).mean(axis=1)
    enough = _PROBED_SIZES[(changes > usual.var(axis=0)).any(axis=1)]
    if not len(enough):
        return np.nan, np.nan
    most = float(enough[0]) * _UNSEEN_HEADROOM
    return -most if rows.min() < 0 else 0.0, most


def idle_range(model: Model, rows: Floats, index: int) -> tuple[float, float]:
    """NaN for a column whose distinct `rows` show its range, or show that it is constant."""
    column, values = model.columns[index], rows[:, index]
    if column.typical is not None or column.categories:
        return _from_training(column, values)
    probed = len(rows) < _ROWS_THAT_SHOW_BURSTS and not values.any() and not is_streamed(model)
    can_run = type(model) is not Model  # a bare one only describes a stream's fields
    return _from_the_model(model, rows, index) if probed and can_run else (np.nan, np.nan)
