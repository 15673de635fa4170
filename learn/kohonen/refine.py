"""Moving labelled units to part their classes: generalised learning vector quantisation (Sato and Yamada, 1996)."""

import numpy as np
from threadpoolctl import threadpool_limits

from netlathe.learn.problem import Problem
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.radial import squared_distances

# Tuned on six public tables of 200 to 5,400 rows.
_STEPS = 40
_SHARPNESS = 8.0  # of the sigmoid that stands in for a count of errors
_TETHER = 0.05  # the weight of each row's distance to its own unit, which keeps the units among their rows
_CELLS = 600_000  # rows times units
_LEAST_ROWS = 2000


def refined(problem: Problem, units: Floats, classes: Codes) -> Floats:
    """Each row draws the nearest unit of its class, and repels the nearest of another, most where they nearly tie."""
    from scipy.optimize import minimize

    part = problem.at_most(max(_CELLS // len(units), _LEAST_ROWS))
    part = part.take(np.flatnonzero(np.isin(part.classes, classes)))
    if len(set(classes.tolist())) < 2:
        return units
    size = np.sqrt(squared_distances(part.scaled, units).min(axis=1).mean()) or 1.0
    points, weights, rows = part.scaled / size, part.weights, np.arange(len(part))
    own = part.classes[:, None] == classes

    def loss(flat: Floats) -> tuple[float, Floats]:
        moved = flat.reshape(units.shape)
        distances = squared_distances(points, moved)
        kin, rival = (np.where(side, distances, np.inf).argmin(axis=1) for side in (own, ~own))
        near, far = distances[rows, kin], distances[rows, rival]
        total = near + far + 1e-12
        wrong = 1 / (1 + np.exp(_SHARPNESS * (far - near) / total))
        slope = 2 * _SHARPNESS * wrong * (1 - wrong) / total**2
        pulls = np.zeros_like(distances)
        pulls[rows, kin], pulls[rows, rival] = weights * (slope * far + _TETHER), -weights * slope * near
        gradient = 2 * (pulls.sum(axis=0)[:, None] * moved - pulls.T @ points)
        return weights @ (wrong + _TETHER * near), gradient.ravel()

    with threadpool_limits(1):  # the caller's limit may predate SciPy's pool
        found = minimize(loss, units.ravel() / size, jac=True, method="L-BFGS-B", options={"maxfun": _STEPS})
    return np.asarray(found.x.reshape(units.shape) * size)
