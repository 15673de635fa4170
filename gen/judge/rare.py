"""The rows in and around a classifier's rare classes, which need many more copies than their share would give."""

import numpy as np

from netlathe.gen.judge.made_up import Maker
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model

COMMON = -1
RARE_SHARE = 0.06  # from about here down, a class's own budget is tighter than that of all the decisions
# A row is next to a class if this much of the way to one of the class's rows takes it there. Few rows get much
# noise, which would drain a neighbourhood that is narrower than it, so the later shares serve until there are enough.
_TOWARDS, _ENOUGH_ROWS = (1 / 3, 1 / 2, 2 / 3), 100
_MOST_ROUNDS, _ROWS_TRIED = 3, 60_000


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
    members = np.flatnonzero(near != COMMON)
    rounds = int(np.clip(_ROWS_TRIED // classes.size, 1, _MOST_ROUNDS)) * bool(len(members))
    for towards in _TOWARDS:
        for _ in range(rounds):
            if len(others := np.flatnonzero(near == COMMON)):
                moves = towards * (bases[maker.generator.choice(members, len(others))] - bases[others])
                moved = bases[others] + moves * ~maker.domain.categorical
                near[others] = _rarest(stretch_classes(model, moved), shares)
        if np.count_nonzero(near != COMMON) >= _ENOUGH_ROWS:
            break
    return near
