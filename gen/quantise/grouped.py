"""Rounding a grouped or depthwise convolution, whose weights must stay within their groups."""

from dataclasses import replace

import numpy as np

from netlathe.gen.quantise.draft import Value
from netlathe.gen.quantise.rounding import Goal, Grid, Rounder
from netlathe.reference.arrays import Floats


class GroupedRounder(Rounder):
    """Each group is rounded alone. The arrays are those of the whole matrix, with zeros between the groups."""

    def __init__(self, x: Value, goal: Goal, groups: int) -> None:
        self.goal, self.sensitivity = goal, goal.sensitivity
        self.groups: list[tuple[slice, slice, Rounder]] = []
        for group in range(groups):
            lanes, outputs = (
                slice(group * n // groups, (group + 1) * n // groups) for n in goal.weights.shape
            )
            own = replace(
                x, spans=x.spans[lanes], codes=x.codes[:, lanes], scale=x.scale[lanes], offset=x.offset[lanes]
            )
            part = Goal(goal.weights[lanes, outputs], goal.sums[:, outputs], goal.importance[:, outputs])
            self.groups.append((lanes, outputs, Rounder(own, part)))
        self.ideal, self.curvature = np.zeros((2, *goal.weights.T.shape))
        for lanes, outputs, rounder in self.groups:
            self.ideal[outputs, lanes], self.curvature[outputs, lanes] = rounder.ideal, rounder.curvature

    def round(self, units: Floats, grid: Grid) -> tuple[Floats, Floats]:
        weights, costs = np.zeros((len(units), *self.ideal.shape)), np.zeros(units.shape)
        for lanes, outputs, rounder in self.groups:
            weights[:, outputs, lanes], costs[:, outputs] = rounder.round(units[:, outputs], grid.of(lanes))
        return weights, costs

    def bias(self, weights: Floats, units: Floats) -> Floats:
        return np.concatenate([part.bias(weights[at, lanes], units[at]) for lanes, at, part in self.groups])
