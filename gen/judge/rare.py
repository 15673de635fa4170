"""The rows in and around a classifier's rare classes, which need many more copies than their share would give."""

import numpy as np

from netlathe.gen.judge.logits import Logits
from netlathe.gen.judge.made_up import Maker
from netlathe.gen.judge.tensors import systematic_sample
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model

COMMON = -1
RARE_SHARE = 0.06  # from about here down, a class's own budget is tighter than that of all the decisions
# A row is next to a class if this much of the way to one of the class's rows takes it there. Few rows get much
# noise, which would drain a neighbourhood that is narrower than it, so the later shares serve until there are enough.
_TOWARDS, _ENOUGH_ROWS = (1 / 3, 1 / 2, 2 / 3), 100
_MOST_ROUNDS, _ROWS_TRIED = 3, 60_000
_ROWS_FOR_LOGITS, _FEWEST_NEAR = 500, 300


def _rarest(classes: Codes, shares: Floats) -> Codes:
    """For classes [stretch, sample], each stretch's rarest, if that is rare."""
    ranked = np.where(shares > 0, shares, 1)[classes]
    rarest = classes[np.arange(len(classes)), ranked.argmin(axis=1)]
    return np.where(ranked.min(axis=1) < RARE_SHARE, rarest, COMMON)


def stretch_classes(model: Model, stretches: Floats) -> Codes:
    """The class of each full window, [stretch, sample]."""
    classes = model.classes(stretches.reshape(-1, stretches.shape[2]))
    return classes.reshape(stretches.shape[:2])[:, model.window - 1 :]


def rare_neighbourhoods(model: Model, bases: Floats, classes: Codes, shares: Floats, maker: Maker) -> Codes:
    """For each stretch, the rare class that it is in or next to, or `COMMON`."""
    near = _rarest(classes, shares)
    rounds = int(np.clip(_ROWS_TRIED // classes.size, 1, _MOST_ROUNDS))
    members = {label: np.flatnonzero(near == label) for label in np.unique(near[near != COMMON]).tolist()}
    wanting = list(members)
    for towards in _TOWARDS:
        for _ in range(rounds):
            if wanting and len(others := np.flatnonzero(near == COMMON)):
                # Each class is as likely a goal as another, however few its rows.
                pool = np.concatenate([members[label] for label in wanting])
                chances = np.concatenate([np.full(len(members[c]), 1 / len(members[c])) for c in wanting])
                goals = maker.generator.choice(pool, len(others), p=chances / len(wanting))
                moved = bases[others] + towards * (bases[goals] - bases[others]) * ~maker.domain.categorical
                near[others] = _rarest(stretch_classes(model, moved), shares)
        wanting = [label for label in wanting if np.count_nonzero(near == label) < _ENOUGH_ROWS]
    return near


def near_the_classes(
    model: Model, stretches: Floats, weights: Floats, labels: Codes, count: int
) -> tuple[Codes, Floats]:
    """About `count` of the stretches, and new weights that undo the choice (importance sampling).

    Only those in a class or just outside it can change its count, so the others are thinned the further they lie.
    """
    features = model.features(stretches.reshape(-1, stretches.shape[2]))
    logits = Logits(model, features[:: -(-len(features) // _ROWS_FOR_LOGITS)])(features)
    gaps = (logits.max(axis=1, keepdims=True) - logits).reshape(*stretches.shape[:2], -1)
    density = np.zeros(len(weights))
    for gap in gaps[:, model.window - 1 :, labels[labels < len(model.labels)]].min(axis=1).T:
        order = np.argsort(gap)
        nearer = weights[order].cumsum()
        near = max(2 * weights @ (gap == 0), nearer[min(_FEWEST_NEAR, len(order) - 1)])
        density[order] += 1 / np.maximum(nearer, near)
    chances = weights * (density + 1 / weights.sum())
    kept, chances = systematic_sample(count * chances / chances.sum())
    return kept, weights[kept] / chances
