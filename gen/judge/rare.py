"""The rows in and around a classifier's rare classes, which need many more copies than their share would give."""

from functools import partial

import numpy as np

from netlathe.gen.judge.logits import Logits
from netlathe.gen.judge.made_up import Copies, Maker
from netlathe.gen.judge.tensors import systematic_sample
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.models.base import Model
from netlathe.reference.threads import in_threads

COMMON = -1
RARE_SHARE = 0.06  # from about here down, a class's own budget is tighter than that of all the decisions
# A row is next to a class if this much of the way to one of the class's rows takes it there. Few rows get much
# noise, which would drain a neighbourhood that is narrower than it, so the later shares serve until there are enough.
_TOWARDS, _ENOUGH_ROWS = (1 / 3, 1 / 2, 2 / 3), 100
_MOST_ROUNDS, _ROWS_TRIED = 3, 60_000
_ROWS_FOR_LOGITS, _FEWEST_NEAR = 500, 300
_BLOCKS_A_CALL = 4  # of a model, which has a cost of its own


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

    def reached(towards: float, pairs: tuple[Codes, Codes]) -> Codes:
        starts, goals = (bases[which] for which in pairs)
        moved = starts + towards * (goals - starts) * ~maker.domain.categorical
        return _rarest(stretch_classes(model, moved), shares)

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
                parts = [
                    (others[p], goals[p]) for p in cache_blocks(len(others), bases[0].size, _BLOCKS_A_CALL)
                ]
                near[others] = np.concatenate(in_threads(partial(reached, towards), parts))
        wanting = [label for label in wanting if np.count_nonzero(near == label) < _ENOUGH_ROWS]
    return near


def class_gaps(model: Model, copies: Copies, length: int, maker: Maker) -> Floats:
    """How near each class's logit comes to the greatest in each copy, [copy, class]."""

    def features(which: slice) -> Floats:
        return model.features(maker.made(copies.take(which), length).reshape(-1, len(model.columns)))

    def gaps(which: slice) -> Floats:
        found = logits(features(which))
        below = (found.max(axis=1, keepdims=True) - found).reshape(-1, length, found.shape[1])
        return np.asarray(below[:, model.window - 1 :].min(axis=1))

    count = len(copies.starts)
    logits = Logits(model, features(slice(None, None, -(-count * length // _ROWS_FOR_LOGITS))))
    return np.concatenate(in_threads(gaps, cache_blocks(count, length * len(model.columns), _BLOCKS_A_CALL)))


def near_the_classes(gaps: Floats, weights: Floats, labels: Codes, one_in: int) -> tuple[Codes, Floats]:
    """About one copy in so many, and new weights that undo the choice (importance sampling).

    Only those in a class or just outside it can change its count, so the others are thinned the further they lie.
    """
    count, density = len(weights) // one_in, np.zeros(len(weights))
    for gap in gaps[:, labels[labels < gaps.shape[1]]].T:
        order = np.argsort(gap)
        nearer = weights[order].cumsum()
        near = max(2 * weights @ (gap == 0), nearer[min(_FEWEST_NEAR, len(order) - 1)])
        density[order] += 1 / np.maximum(nearer, near)
    chances = weights * (density + 1 / weights.sum())
    kept, chances = systematic_sample(count * chances / chances.sum())
    return kept, weights[kept] / chances
