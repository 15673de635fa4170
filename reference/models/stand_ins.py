"""Made-up rows that stand in for the user's: fitting a `RowSummary`, and drawing from it.

Every number in a summary pools several distinct rows, except each column's least and greatest value, and
nothing links one column's extremes to another's.
"""

from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Column, Model
from netlathe.reference.row_summary import Component, Marginal, RowSummary
from netlathe.reference.splits import distinct_rows

Family = TypeVar("Family", bound=Model)

# These four keep the numbers saved far fewer than the cells that they describe, so no row can be solved for.
_FEWEST_ROWS = 10  # behind a component; of a smaller table only the ranges are kept
_ROWS_A_CLUSTER = 25
_ROWS_A_FACTOR = 5
_ROWS_A_KNOT = 5
_LEAST_NOISE = 0.02  # in normal scores, so that no component shrinks to a point
# These bound the time taken and the file's size, to about 0.3 MB.
_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_MOST_NUMBERS, _MOST_COMPONENTS, _MOST_FACTORS, _MOST_LAGGED = 40_000, 32, 16, 128
_KNOTS = 8, 48  # spread evenly over a column's values; the wider the table, the fewer
_TAIL_SHARES = np.geomspace(2e-4, 0.05, 8)  # more knots in each tail
_STRAY_SPANS = 4  # an extreme this many times further out than the other values span is taken for a stray
# Ranks among this many rows are close to the mixture's distribution function. A wide table makes do with fewer.
_ROWS_RANKED, _CELLS_RANKED = 4096, 1 << 20
_WARM_UP = 500  # steps, for an autoregression to forget its start
_SPARE_ONE_IN = 4  # further draws, to replace those whose outputs are out of bounds


@lru_cache(1)
def _knot_places(rows: int, knot_count: int) -> tuple[Codes, Floats]:
    """The ranks [knot, rank] that each knot is the mean of, and the shares of the rows below the knots and the ends."""
    blocks = (rows - 2) // _ROWS_A_KNOT
    places = np.concatenate([_TAIL_SHARES, np.arange(knot_count) / knot_count, 1 - _TAIL_SHARES])
    wanted = np.unique((places * blocks).astype(np.intp))
    starts = np.rint(np.linspace(1, rows - 1 - _ROWS_A_KNOT, blocks)[wanted]).astype(np.intp)
    shares = np.concatenate([[0], (starts + _ROWS_A_KNOT / 2) / rows, [1]])
    return starts[:, None] + np.arange(_ROWS_A_KNOT), shares.round(7)


def _marginal(column: Column, cells: Floats, knot_count: int) -> Marginal:
    bounds = float(cells.min()), float(cells.max())
    whole = bool((cells == np.rint(cells)).all())
    if column.categories:  # one more of each, so that every category is drawn
        counts = np.bincount(cells.astype(np.intp), minlength=len(column.categories)) + 1
        edges = np.repeat(np.append(0, counts.cumsum()) / counts.sum(), 2)[1:-1]
        return Marginal(edges.round(7), np.arange(len(edges)) // 2 * 1.0, True, (0.0, len(counts) - 1.0))
    values = np.sort(np.diff(cells, prepend=cells[0]) if column.drifts else cells)
    if len(values) < _FEWEST_ROWS:
        return Marginal(np.array([0.0, 1.0]), values[[0, -1]], whole, bounds)
    places, shares = _knot_places(len(values), knot_count)
    knots = values[places].mean(axis=1)
    reach = _STRAY_SPANS * (knots[-1] - knots[0]) or np.inf
    low = values[0] if knots[0] - values[0] <= reach else knots[0]
    high = values[-1] if values[-1] - knots[-1] <= reach else knots[-1]
    return Marginal(shares, np.concatenate([[low], knots, [high]]), whole, bounds)


def _normal_scores(rows: Floats) -> Floats:
    """Van der Waerden scores of each column. Equal values share the mean of theirs."""
    by_rank = np.array([NormalDist().inv_cdf((rank + 0.5) / len(rows)) for rank in range(len(rows))])
    columns = []
    for values in rows.T:
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        columns.append((np.add.reduceat(by_rank, counts.cumsum() - counts) / counts)[which])
    return np.column_stack(columns)


def _principal_axes(centred: Floats, count: int) -> Floats:
    """[axis, column], each as long as the deviation along it, by a randomised singular value decomposition."""
    basis = centred @ np.random.default_rng(0).standard_normal((centred.shape[1], count + 8))
    for _ in range(2):
        basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
    _, lengths, axes = np.linalg.svd(basis.T @ centred, full_matrices=False)
    return np.asarray(axes[:count] * lengths[:count, None] / np.sqrt(len(centred) - 1))


def _component(scores: Floats, most_factors: int) -> Component:
    centred = scores - scores.mean(axis=0)
    factors = _principal_axes(centred, min(len(scores) // _ROWS_A_FACTOR, most_factors))
    noise = np.sqrt(np.maximum(centred.var(axis=0, ddof=1) - (factors**2).sum(axis=0), _LEAST_NOISE**2))
    return Component(len(scores), scores.mean(axis=0).round(3), factors.round(3), noise.round(3))


def _halves(scores: Floats) -> list[Floats]:
    """Two clusters by 2-means, started across the principal axis, and neither of them too small."""
    centred = scores - scores.mean(axis=0)
    along = centred @ _principal_axes(centred, 1)[0]
    for _ in range(5):
        cut = np.clip((along < 0).sum(), _ROWS_A_CLUSTER, len(scores) - _ROWS_A_CLUSTER)
        halves = np.split(scores[np.argsort(along, kind="stable")], [cut])
        low, high = (half.mean(axis=0) for half in halves)
        along = (scores - (low + high) / 2) @ (high - low)
    return halves


def _mixture(scores: Floats, classes: Codes) -> tuple[Component, ...]:
    """A component for each class that has rows enough, then more by bisecting k-means."""
    width = scores.shape[1]
    factors = int(np.clip(_MOST_NUMBERS // width - 2, 1, min(width, _MOST_FACTORS)))
    most = int(np.clip(_MOST_NUMBERS // ((factors + 2) * width), 1, _MOST_COMPONENTS))
    counts = np.bincount(classes)
    commonest = np.argsort(-counts, kind="stable")[:most]
    others = [label for label in commonest[1:] if counts[label] >= _FEWEST_ROWS]
    clusters = [scores[~np.isin(classes, others)], *(scores[classes == label] for label in others)]
    while len(clusters) < most:
        scatter = [(len(c) >= 2 * _ROWS_A_CLUSTER) * len(c) * c.var(axis=0).sum() for c in clusters]
        if not any(scatter):
            break
        clusters += _halves(clusters.pop(int(np.argmax(scatter))))
    return tuple(_component(cluster, factors) for cluster in clusters)


def _autoregression(scores: Floats, order: int) -> tuple[Floats, Floats]:
    """Coefficients and innovations. Padding with zeros gives the Yule-Walker estimate, which is stable."""
    padded = np.pad(scores, ((order, order), (0, 0)))
    past = np.hstack([padded[lag : lag - order] for lag in range(order)])
    gram = past.T @ past + 1e-4 * len(scores) * np.eye(past.shape[1])
    coefficients = np.linalg.solve(gram, past.T @ padded[order:])
    return np.asarray(coefficients), (padded[order:] - past @ coefficients)[order:-order]


def _output_bounds(model: Model, rows: Floats) -> dict[str, tuple[float, float]]:
    values = {}
    if model.is_series:
        forecasts = zip(model.outputs, model.forecasts, strict=False)
        values = {name: np.diff(rows[:, column]) for name, column in forecasts if column is not None}
    elif model.outputs and not model.labels:
        values = dict(zip(model.outputs, model.scores(rows).T, strict=True))
    return {name: (float(x.min()), float(x.max())) for name, x in values.items() if np.isfinite(x).all()}


def summarise(model: Model, rows: Floats, seed: int = 0) -> RowSummary:
    """Fit a summary to a trained model's rows [row, column], which have no gaps. Repeats count once."""
    distinct, width = distinct_rows(rows), rows.shape[1]
    rows = rows if model.is_series else distinct
    knots = int(np.clip(_MOST_NUMBERS // (4 * width), *_KNOTS))
    marginals = tuple(_marginal(c, cells, knots) for c, cells in zip(model.columns, rows.T, strict=True))
    if len(rows) < _FEWEST_ROWS:
        apart = Component(len(rows), np.zeros(width), np.zeros((1, width)), np.ones(width))
        return RowSummary(marginals, (apart,))
    count = min(_MOST_ROWS, max(_MOST_CELLS // width, 1000))
    if not model.is_series:
        rows = rows[np.random.default_rng(seed).permutation(len(rows))[:count]]
        classes = model.classes(rows) if model.labels else np.zeros(len(rows), np.intp)
        return RowSummary(
            marginals, _mixture(_normal_scores(rows), classes), None, _output_bounds(model, rows)
        )
    drifting = [column.drifts for column in model.columns]
    moves = np.where(drifting, np.diff(rows, axis=0, prepend=rows[:1]), rows)[-count:]
    # Standard scores here, since normal scores would make a smooth series rough at its peaks.
    moves = np.clip(moves, *np.transpose([marginal.values[[0, -1]] for marginal in marginals]))
    scores = (moves - moves.mean(axis=0)) / np.where(np.ptp(moves, axis=0) > 0, moves.std(axis=0), 1)
    coefficients = None
    if order := min(model.window + 1, min(len(scores) // (2 * _FEWEST_ROWS), _MOST_LAGGED) // width):
        coefficients, scores = _autoregression(scores, order)
    components = _mixture(scores, np.zeros(len(scores), np.intp))
    return RowSummary(marginals, components, coefficients, _output_bounds(model, rows))


def _drawn_scores(summary: RowSummary, count: int, generator: np.random.Generator) -> Floats:
    lags, width = summary.autoregression, len(summary.marginals)
    shares = [component.rows / summary.rows for component in summary.components]
    which = generator.choice(len(shares), count + (0 if lags is None else _WARM_UP), p=shares)
    scores = np.empty((len(which), width))
    for index, part in enumerate(summary.components):
        normal = generator.standard_normal((int((which == index).sum()), width + len(part.factors)))
        scores[which == index] = part.mean + normal[:, :width] * part.noise + normal[:, width:] @ part.factors
    if lags is not None:
        order = len(lags) // width
        for row in range(order, len(scores)):
            scores[row] += scores[row - order : row].ravel() @ lags
    return scores[-count:]


def _drawn_rows(model: Model, summary: RowSummary, count: int, generator: np.random.Generator) -> Floats:
    ranked = max(count, min(_ROWS_RANKED, _CELLS_RANKED // len(model.columns)))
    scores = _drawn_scores(summary, ranked, generator)
    columns, ranks = [], np.empty(len(scores))
    for column, marginal, drawn in zip(model.columns, summary.marginals, scores.T, strict=True):
        ranks[drawn.argsort()] = np.arange(len(drawn))
        shares = (ranks[:count] + generator.random(count)) / len(drawn)
        values = np.interp(shares, marginal.shares, marginal.values)
        low, high = marginal.bounds
        if column.drifts:  # the walk turns back at the ends of the range
            span = high - low or 1.0
            values = high - np.abs((values.cumsum() + generator.uniform(0, span)) % (2 * span) - span)
        values = np.clip(np.rint(values) if marginal.whole else values, low, high)
        columns.append(np.rint(values).clip(0, len(column.categories) - 1) if column.categories else values)
    return np.column_stack(columns)


def _slew_limited(values: Floats, fall: float, rise: float) -> Floats:
    steps = accumulate(
        values.tolist(), lambda last, value: min(max(value, last + min(fall, 0)), last + max(rise, 0))
    )
    return np.fromiter(steps, np.float64)


def draw(model: Model, summary: RowSummary, count: int, generator: np.random.Generator) -> Floats:
    """Made-up rows [row, column] like those summarised. For a series they are one unbroken stretch."""
    bounds = {
        n: summary.output_bounds[name]
        for n, name in enumerate(model.outputs)
        if name in summary.output_bounds
    }
    if model.is_series or not bounds:
        rows = _drawn_rows(model, summary, count, generator)
        for output, column in enumerate(model.forecasts):
            if column is not None and output in bounds and not model.columns[column].drifts:
                rows[:, column] = _slew_limited(rows[:, column], *bounds[output])
        return rows
    rows = _drawn_rows(model, summary, count + count // _SPARE_ONE_IN + 1, generator)
    scores, (low, high) = model.scores(rows)[:, list(bounds)], np.transpose(list(bounds.values()))
    outside = ((scores < low) | (scores > high)).any(axis=1)
    return rows[np.argsort(outside, kind="stable")[:count]]


def without_rows(model: Family) -> Family:
    """The model with a summary in place of any rows that it holds."""
    if model.examples is not None and not model.summary:
        model = replace(model, summary=summarise(model, model.examples))
    return model.anonymous()
