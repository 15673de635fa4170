"""Stray cells, such as -9999 for a missing reading: finding them, naming them and setting them aside."""

import logging
import re
from dataclasses import replace

import numpy as np

from netlathe.gen.judge.tails import Tails
from netlathe.gen.judge.tensors import by_field
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.dataset import Dataset
from netlathe.reference.models.base import Model
from netlathe.reference.names import counted, quoted
from netlathe.reference.splits import distinct_rows
from netlathe.reference.threads import in_threads

_log = logging.getLogger(__name__)
_FEWEST_ROWS = 10
# The gap before a stray, in ranges of the values inside it. A column that seldom varies shows little of its range.
_GAP, _GAP_IF_SPARSE = 3, 300
_CHANCE = 1e-3  # that the column's own tail would put any row so far out
# Values that are commoner than this are a state of their own, unless they are spelt like a mark for "missing".
_MOST_STRAYS, _MOST_MARKS = 0.01, 0.25
_MARK = re.compile(r"-1|-?9{2,}(\.9+)?|-?(32767|32768|65535|2147483647|2147483648|4294967295)|.*e\+[2-9]\d+")
_SHARE_OF_A_CLASS = 0.05  # far rows that decide this much of a class are what the class is about
_NAMED = 5


def _is_mark(value: float) -> bool:
    return bool(_MARK.fullmatch(f"{value:.10g}"))


def _last_ordinary(values: Floats, levels: Floats, counts: Codes, sign: int) -> float:
    """The greatest of `sign * values` that is no stray. `levels` are the distinct ones of those, in order."""
    rows = len(values)
    most = int(np.clip(rows // 100, 2, max(5, rows // 1000)))  # distinct strays at one end
    beyond, commonest = rows - counts.cumsum(), np.maximum.accumulate(counts)
    floor = levels[min(most, int(np.searchsorted(counts.cumsum(), _MOST_MARKS * rows, "right")))]
    for last in range(max(len(levels) - 1 - most, 0), len(levels) - 1):
        edge, far = levels[last], sign * levels[last + 1 :]
        varying = rows - beyond[last] - commonest[last]
        gap = _GAP if varying >= _FEWEST_ROWS else _GAP_IF_SPARSE
        extent = edge - floor or abs(edge) or edge - levels[0]
        # Among nothing but zeros, only its spelling tells a mark from a burst.
        extent = extent or float(all(map(_is_mark, far)))
        if edge < floor or not 0 < gap * extent < levels[last + 1] - edge:
            continue
        unmarked = counts[last + 1 :] @ [not _is_mark(value) for value in far]
        allowed = 2 if 0 in far else max(_MOST_STRAYS * rows, 2)  # a repeated zero is a machine at rest
        if unmarked > allowed or beyond[last] > _MOST_MARKS * rows:
            continue
        inside = sign * values[(sign * values >= floor) & (sign * values <= edge), None]
        if levels[last + 1] > Tails.of(inside).passed_with(_CHANCE / rows)[1, 0]:
            return float(edge)
    return float(levels[-1])


def ordinary_ends(values: Floats) -> tuple[float, float]:
    """The least and greatest of a column's values that are not strays."""
    levels, counts = np.unique(values, return_counts=True)
    if len(values) < _FEWEST_ROWS:
        return float(levels[0]), float(levels[-1])
    return -_last_ordinary(values, -levels[::-1], counts[::-1], -1), _last_ordinary(values, levels, counts, 1)


def _ends_of(rows: Floats) -> Floats:
    """`ordinary_ends`, [end, column]. Most columns have no gap that is wide beside even their middle half."""
    ordered, outer = np.sort(np.ascontiguousarray(rows.T)), int(_MOST_MARKS * len(rows))
    ends, middle = ordered[:, [0, -1]], ordered[:, -1 - outer] - ordered[:, outer]
    for column in np.flatnonzero(np.diff(ordered).max(axis=1, initial=0) > _GAP * middle):
        ends[column] = ordinary_ends(ordered[column])
    return ends.T


def _decisive(model: Model, rows: Floats, mended: Floats, strays: Codes) -> Codes:
    """Which rows a classifier needs as they are: far out is where a detector's alarms may lie."""
    marked = np.zeros_like(strays)
    marked[strays] = [_is_mark(value) for value in rows[strays]]
    classes, size = model.classes(rows), len(model.labels) + 1
    changed = (classes != model.classes(mended)) & ~marked.any(axis=1)
    lost, whole = np.bincount(classes[changed], minlength=size), np.bincount(classes, minlength=size)
    return np.asarray(changed & (lost >= _SHARE_OF_A_CLASS * whole)[classes])


def stray_cells(model: Model, rows: Floats, options: Options) -> Codes:
    frame, steps = by_field(model, rows if model.is_series else distinct_rows(rows))
    ends = np.hstack(
        in_threads(lambda some: _ends_of(steps[:, some]), cache_blocks(steps.shape[1], len(steps), least=1))
    )
    for index, column in enumerate(frame.columns):
        low, high = (
            (-np.inf, np.inf) if column.categories else options.input_ranges.get(column.name, ends[:, index])
        )
        # A format may well have room for its own mark, so only a range that was asked for vouches for a value.
        if column.categories or column.name not in options.input_formats:
            ends[:, index] = min(low, ends[0, index]), max(high, ends[1, index])
    place = {column.name: index for index, column in enumerate(frame.columns)}
    ends = ends[:, [place[column.name] for column in model.columns]]  # a stream's channel has many columns
    strays = (rows < ends[0]) | (rows > ends[1])
    if model.labels and strays.any():
        strays[_decisive(model, rows, np.clip(rows, *ends), strays)] = False
    return np.asarray(strays)


def without_strays(model: Model, data: Dataset, options: Options) -> Dataset:
    """The ordinary rows."""
    if not len(data) or not (strays := stray_cells(model, data.rows, options)).any():
        return data
    places = np.argwhere(strays)
    named = ", ".join(
        f"{data.rows[row, at]:.10g} in row {row + 1:,} of {quoted(model.columns[at].name)}"
        for row, at in places[:_NAMED]
    )
    _log.warning(
        f"{data.origin} has {counted(len(places), 'stray cell')}, far from all the other values: "
        f"{named}{', ...' * (len(places) > _NAMED)}.\n"
        "The core is built without them. If it must follow such values, cover them with --input-range."
    )
    return set_aside(model, data, strays)


def set_aside(model: Model, data: Dataset, strays: Codes) -> Dataset:
    """A series keeps its length, with the value before in place of each stray."""
    if not model.is_series:
        return data.take(np.flatnonzero(~strays.any(axis=1)))
    gapped = np.where(strays, np.nan, data.rows).T
    filled = [
        column.filled(values, series=True) for column, values in zip(model.columns, gapped, strict=True)
    ]
    return replace(data, rows=np.column_stack(filled))
