"""Placing centres among rows."""

import numpy as np
from threadpoolctl import threadpool_limits

from netlathe.reference.arrays import Floats
from netlathe.reference.models.radial import blocks, squared_distances
from netlathe.reference.splits import distinct_rows

_ROWS_A_CENTRE = 200  # more would hardly move it
_MAX_ROWS = 40_000
_ITERATIONS = 50
_CELLS_FOR_RESTARTS = 50_000  # rows times centres, below which several starts cost next to nothing
_ON_A_ROW = 0.25  # a centre nearer to a row than this share of the way to the next one gives that row away
_BLEND = np.array([0.6, 0.2, 0.2])  # of the three nearest rows; the first keeps the centre in its row's cell


def k_means(points: Floats, weights: Floats, count: int, seed: int, restarts: int = 5) -> Floats:
    """`count` centres, or the distinct points if there are no more of them than that."""
    from sklearn.cluster import KMeans

    generator = np.random.default_rng(seed)
    sample = generator.permutation(len(points))[: min(max(_ROWS_A_CENTRE * count, 5000), _MAX_ROWS)]
    distinct, origins = np.unique(points[sample], axis=0, return_inverse=True)
    if len(distinct) <= count:
        return distinct
    search = KMeans(
        count,
        n_init=restarts if len(distinct) * count < _CELLS_FOR_RESTARTS else 1,
        max_iter=_ITERATIONS,
        random_state=int(generator.integers(1 << 31)),
    )
    # Threads would change the order of sums. Their pool exists only now that scikit-learn is imported.
    with threadpool_limits(1):
        search.fit(distinct, sample_weight=np.bincount(origins.ravel(), weights[sample]))
    return np.asarray(search.cluster_centers_)


def off_the_rows(centres: Floats, points: Floats) -> Floats:
    """The centres, with each that sits on one row moved to a blend of the nearest three, so that it is no row."""
    points, moved = distinct_rows(points), centres.copy()
    if len(points) < len(_BLEND):
        return centres
    for part in blocks(len(centres), len(points)):
        distances = squared_distances(centres[part], points)
        nearest = np.argpartition(distances, range(len(_BLEND)), axis=1)[:, : len(_BLEND)]
        first, second, _ = np.take_along_axis(distances, nearest, axis=1).T
        exposed = first < _ON_A_ROW**2 * second
        moved[part][exposed] = _BLEND @ points[nearest[exposed]]
    return moved
