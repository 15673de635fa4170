"""The student for radial, fuzzy and logical networks: the same network, with fewer parts and fewer inputs."""

from bisect import bisect_left
from functools import cache

import numpy as np

from netlathe.learn.shrink.front import Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.plain import propose_quantised
from netlathe.learn.shrink.smaller import MOST_PARTS, Shedder, shedder_for
from netlathe.learn.shrink.student import Student
from netlathe.reference.models.base import Model
from netlathe.reference.names import counted

_SIZE_RATIO, _INPUT_RATIO = 1.25, 1.4  # between one rung and the next
_MOST_BUILT = 6
_HOPELESS = 1.5  # times the LUTs to beat


def _rungs(least: int, most: int, ratio: float) -> list[int]:
    count = 1 + int(np.ceil(np.log(most / least) / np.log(ratio)))
    return sorted({round(rung) for rung in np.geomspace(most, least, count)})


def _passing(shedder: Shedder, front: Front) -> list[tuple[int, int, Model]]:
    """Sizes and numbers of inputs whose float models keep the budget, with those models, the cheapest first."""
    sizes = _rungs(min(shedder.least, shedder.most, MOST_PARTS), min(shedder.most, MOST_PARTS), _SIZE_RATIO)

    @cache
    def passing(size: int, inputs: int) -> Model | None:
        if front.out_of_time or (model := shedder.smaller(size, inputs)) is None:
            return None
        return model if front.score_model(model).qualifies else None

    found: list[tuple[int, int, Model]] = []
    for inputs in reversed(_rungs(1, len(shedder.ranked), _INPUT_RATIO)):
        first = bisect_left(sizes, True, key=lambda size: passing(size, inputs) is not None)
        if first == len(sizes):
            break
        # Quantising costs a little more, so the next rung up stands by.
        found += [
            (size, inputs, model) for size in sizes[first : first + 2] if (model := passing(size, inputs))
        ]
    return sorted(found, key=lambda each: each[0] * (each[1] + shedder.overhead))


def _propose(job: Job, front: Front) -> None:
    shedder = shedder_for(job)
    for size, inputs, model in _passing(shedder, front)[: max(round(_MOST_BUILT * front.effort), 2)]:
        described = (
            f"the float model's kind, with {size} of its {counted(shedder.most, shedder.part)} "
            f"and at most {inputs} of its {counted(model.feature_count, 'input')}"
        )
        built = propose_quantised(job, front, model, described)
        if (built and built.lut > _HOPELESS * front.luts_to_beat) or front.out_of_time:
            return


SHEDDING = Student("pruned network", Shedder.suits, _propose, lambda job: True)
