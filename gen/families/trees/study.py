"""What the calibration rows say of how finely a tree ensemble's leaves and inputs must be resolved."""

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.trees.leaves import Tree
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.importance import decision_gradients
from netlathe.reference.arrays import Floats, rms_by_column
from netlathe.reference.models.trees import LEAF, Trees
from netlathe.reference.ports import Span

_MOST_CELLS = 10_000_000  # rows times trees
_ALWAYS = 0.2  # of a row's weight in a classifier; the rest depends on how near it lies to a decision
_INPUTS_SHARE = 0.3  # of the error, for the rounding of the inputs
_MOSTLY_VOTES = 0.9  # the share of whole votes among a forest's leaves, past which ties matter
_SPLIT_BIT_LUTS, _SPLIT_LUTS = 0.25, 2.0  # counted: a split in each bit of a leaf, and with its comparison
_FINEST = 2.0**-40  # of the largest leaf


class Study:
    def __init__(self, model: Trees, rows: Calibration, options: Options) -> None:
        some = slice(None, None, 1 + len(rows.fit) * len(model.adds_to) // _MOST_CELLS)
        fit, weights = rows.fit[some], rows.weights[some] / rows.weights[some].mean()
        sums = model.sums(fit)
        self.model, self.class_span = model, [Span(0, len(model.labels) - 1)]
        self.ranges: Floats | None = None  # of the numeric outputs
        # For each output, the error in its sum that makes an error of 1 in the tolerance's measure.
        self.scales = np.full(len(model.outputs), np.inf)
        self.weights = weights
        if options.builds_scores(model):
            scores = model.linked(sums)
            self.ranges = np.where(np.ptp(scores, axis=0) > 0, np.ptp(scores, axis=0), 1.0)
            slopes = {"sigmoid": scores * (1 - scores), "softmax": scores * (1 - scores), "exp": scores}
            slope = rms_by_column(slopes.get(model.link, np.ones_like(scores)))
            self.scales = self.ranges / np.maximum(slope, 1e-9)
        if model.labels:
            nearness = (decision_gradients(sums - model.level) ** 2).sum(axis=1)
            self.scales[:] = min(self.scales.min(), max(nearness.sum(), 1e-18) ** -0.5)
            if self.ranges is None and nearness.any():
                self.weights = weights * (_ALWAYS + (1 - _ALWAYS) * nearness / (nearness * weights).mean())
        order = np.argsort(model.owners, kind="stable")
        own = np.split(order, np.cumsum(np.bincount(model.owners))[:-1])
        self.trees = [
            Tree(model, nodes, at, self.weights) for nodes, at in zip(own, model.leaves(fit), strict=True)
        ]
        self._slopes = self._input_slopes(fit)

    def _input_slopes(self, fit: Floats) -> Floats:
        """For each feature, the error for each unit by which its thresholds are out of place."""
        model, slopes = self.model, np.zeros(fit.shape[1])
        for tree, first in zip(self.trees, model.adds_to, strict=True):
            means = tree.means(model.values[tree.nodes] / self.scales[first : first + model.values.shape[1]])
            splits = np.flatnonzero(~tree.is_leaf)
            jumps = ((means[tree.first[splits]] - means[tree.first[splits] + 1]) ** 2).sum(axis=1)
            errors = np.minimum(np.sqrt(jumps), 1) if self.ranges is None else jumps
            np.add.at(slopes, model.split_features[tree.nodes[splits]], tree.mass[splits] * errors)
        # The divisor is that of a normal density.
        return np.asarray(slopes / np.maximum(np.sqrt(2 * np.pi) * fit.std(axis=0), 1e-300))

    def input_steps(self, noise: float) -> Floats:
        """Rounding moves a threshold by a quarter of a step on average. A feature with more splits may err more."""
        features = self.model.split_features
        splits = np.bincount(features[features != LEAF], minlength=len(self._slopes))
        allowed = _INPUTS_SHARE * (noise if self.ranges is None else noise**2) * splits / max(splits.sum(), 1)
        steps = np.full(len(splits), np.inf)
        return np.asarray(np.divide(4 * allowed, self._slopes, out=steps, where=self._slopes > 0))

    def leaf_steps(self, noise: float) -> tuple[Floats, float, float | None]:
        """Each output's step; a split's price in squared steps; and the steps of a vote, if leaves cast those."""
        model = self.model
        leaves = model.values[model.split_features == LEAF]
        columns, largest = len(self.trees) * leaves.shape[1], np.abs(leaves).max() or 1.0
        ideal = np.maximum(
            noise * self.scales * np.sqrt(12 * len(model.outputs) / columns), largest * _FINEST
        )
        # Halving the step takes three quarters off its squared error, and costs a bit in every table and count.
        splits = (len(model.tested) - len(self.trees)) / 2
        bit_luts = columns * prices.SUMMED_BIT + splits * leaves.shape[1] * _SPLIT_BIT_LUTS
        split_price = np.log(4) * columns / 12 / bit_luts * _SPLIT_LUTS
        unit = 1 / len(self.trees)
        votes = np.isclose(leaves, 0) | np.isclose(leaves, unit)
        if model.link == "shares" and votes.mean() > _MOSTLY_VOTES:
            vote = 1.0 if votes.all() else float(np.exp2(max(np.ceil(np.log2(unit / ideal[0])), 0)))
            return np.full(len(ideal), unit / vote), split_price * (ideal[0] * vote / unit) ** 2, vote
        # A numeric output is plain binary, and then needs no constant product.
        steps = ideal if self.ranges is None else np.exp2(np.rint(np.log2(ideal)))
        return steps, split_price * float(np.mean((ideal / steps) ** 2)), None
