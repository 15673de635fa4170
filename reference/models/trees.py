"""Ensembles of decision trees: single trees, forests and gradient boosting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.checks import require
from netlathe.reference.models.activations import TIE_DIGITS, sigmoid
from netlathe.reference.models.base import Model

# What makes scores of the sums. With "shares" the sums are probabilities already, as a forest's are.
Link = Literal["none", "shares", "sigmoid", "softmax", "exp"]
LEAF = -1
MAX_TREE_NODES, MAX_DEPTH = 500_000, 200
_CELLS_A_BLOCK = 1 << 16


@dataclass(frozen=True)
class Nodes:
    """Trees whose nodes lie in any order. A row goes `above` where its feature is greater than the threshold."""

    features: Codes  # [node]; LEAF at a leaf
    thresholds: Floats
    below: Codes
    above: Codes
    values: Floats  # [node, output]: what a leaf adds to the sums
    roots: Codes

    def fed_by(self, columns: Codes, gains: Floats, offsets: Floats) -> "Nodes":
        """The same trees on other columns, where feature n was `column[n] * gain[n] + offset[n]`."""
        split = self.features != LEAF
        gain, offset = gains[self.features], offsets[self.features]
        # The way taken where the gain is 0.
        fixed = np.where(offset > self.thresholds, self.above, self.below)
        return replace(
            self,
            features=np.where(split, columns[self.features], LEAF),
            thresholds=np.where(split, (self.thresholds - offset) / np.where(gain, gain, 1), 0.0),
            below=np.select([gain > 0, gain < 0], [self.below, self.above], fixed),
            above=np.select([gain > 0, gain < 0], [self.above, self.below], fixed),
        )

    def packed(self) -> dict[str, Any]:
        """The fields of `Trees`. Nodes that loop or are too many raise `ValueError`."""
        levels, owners = [self.roots], [np.arange(len(self.roots))]
        while (split := self.features[levels[-1]] != LEAF).any():
            require(len(levels) <= MAX_DEPTH, f"a tree is deeper than the limit of {MAX_DEPTH}")
            parents = levels[-1][split]
            levels.append(np.stack([self.below[parents], self.above[parents]], axis=1).ravel())
            owners.append(np.repeat(owners[-1][split], 2))
            require(
                sum(map(len, levels)) <= MAX_TREE_NODES, f"it has over {MAX_TREE_NODES:,} nodes, the limit"
            )
        order, owner = np.concatenate(levels), np.concatenate(owners)
        require(order.size and order.min() >= 0, "a split lacks a branch")
        is_leaf = self.features[order] == LEAF
        values = self.values[order] * is_leaf[:, None]
        touched = np.zeros((len(self.roots), values.shape[1]), dtype=bool)
        np.logical_or.at(touched, owner, values != 0)
        one_each = touched.sum(axis=1).max() <= 1
        return {
            "tested": tuple(self.features[order].tolist()),
            "thresholds": np.where(is_leaf, 0.0, self.thresholds[order]),
            "values": values.sum(axis=1, keepdims=True) if one_each else values,
            "adds_to": tuple((touched.argmax(axis=1) * one_each).tolist()),
        }


class Trees(Model, frozen=True, kw_only=True, eq=False):
    """The sum of the leaves that a row reaches, through a link.

    Nodes are in breadth-first order: the roots, then the two branches of each split in turn. A row takes the
    second branch where its feature is greater than the threshold.
    """

    tested: tuple[Annotated[int, Meta(ge=LEAF)], ...]  # each node's feature
    thresholds: np.ndarray
    values: np.ndarray  # [node, 1] where each tree adds to one output, else [node, output]
    adds_to: tuple[Annotated[int, Meta(ge=0)], ...]  # each tree's first output
    bias: np.ndarray
    link: Link = "none"
    threshold: float = 0.0  # was taken off the last bias to move the decision; the scores have it put back

    def __post_init__(self) -> None:
        nodes, trees, outputs = len(self.tested), len(self.adds_to), len(self.outputs)
        splits = np.flatnonzero(self.split_features != LEAF)
        whole = 0 < trees == nodes - 2 * len(splits) and (self.branches[splits] > splits).all()
        require(
            whole and nodes <= MAX_TREE_NODES and max(self.tested) < self.feature_count,
            "its trees are not whole",
        )
        require(len(self.levels) <= MAX_DEPTH + 1, "its trees are too deep")
        fits = self.thresholds.shape == (nodes,) and self.values.shape in ((nodes, 1), (nodes, outputs))
        fits = fits and self.bias.shape == (outputs,) and max(self.adds_to) + self.values.shape[1] <= outputs
        require(fits, "its leaves do not fit its outputs")

    @cached_property
    def split_features(self) -> Codes:
        return np.array(self.tested, dtype=np.intp)

    @cached_property
    def branches(self) -> Codes:
        """Each split's first branch. A leaf leads to itself."""
        split = self.split_features != LEAF
        return np.where(split, len(self.adds_to) + 2 * (np.cumsum(split) - 1), np.arange(len(split)))

    @cached_property
    def levels(self) -> list[Codes]:
        """The nodes at each depth."""
        levels = [np.arange(len(self.adds_to))]
        while count := 2 * np.count_nonzero(self.split_features[levels[-1]] != LEAF):
            levels.append(levels[-1][-1] + 1 + np.arange(count))
        return levels

    @cached_property
    def owners(self) -> Codes:
        """Each node's tree."""
        owners = [self.levels[0]]
        for level in self.levels[:-1]:
            owners.append(np.repeat(owners[-1][self.split_features[level] != LEAF], 2))
        return np.concatenate(owners)

    def nodes(self) -> Nodes:
        values = np.zeros((len(self.tested), len(self.outputs)))
        places = np.take(self.adds_to, self.owners)[:, None] + np.arange(self.values.shape[1])
        np.put_along_axis(values, places, self.values, axis=1)
        return Nodes(
            self.split_features, self.thresholds, self.branches, self.branches + 1, values, self.levels[0]
        )

    def leaves(self, features: Floats) -> Codes:
        """[tree, row]: the node at which each row ends."""
        limits = np.where(self.split_features == LEAF, np.inf, self.thresholds)
        columns, flat = np.maximum(self.split_features, 0), np.ascontiguousarray(features).ravel()
        starts = np.arange(len(features)) * features.shape[1]
        at = np.repeat(self.levels[0][:, None], len(features), axis=1)
        for _ in self.levels[1:]:
            at = self.branches[at] + (flat[columns[at] + starts] > limits[at])
        return at

    def sums(self, features: Floats) -> Floats:
        """[row, output]"""
        sums, size = (
            np.empty((len(features), len(self.outputs))),
            max(_CELLS_A_BLOCK // len(self.adds_to), 16),
        )
        owners = np.eye(len(self.outputs))[list(self.adds_to)]
        for start in range(0, len(features), size):
            added = self.values[self.leaves(features[start : start + size])]
            sums[start : start + size] = (
                added[..., 0].T @ owners if added.shape[2] == 1 else added.sum(axis=0)
            )
        return np.asarray(sums + self.bias)

    def linked(self, sums: Floats) -> Floats:
        if self.link == "softmax":
            return np.asarray(np.exp(sums - np.logaddexp.reduce(sums, axis=1, keepdims=True)))
        return sigmoid(sums) if self.link == "sigmoid" else np.exp(sums) if self.link == "exp" else sums

    @property
    def level(self) -> float:
        """A classifier with one sum picks its second class above this."""
        return 0.5 * (self.link == "shares")

    def choose(self, sums: Floats) -> Codes:
        sums = np.round(sums, TIE_DIGITS)  # votes often tie, and the first class then wins
        return np.asarray(
            sums.argmax(axis=1) if sums.shape[1] > 1 else (sums[:, 0] > self.level).astype(np.intp)
        )

    def feature_scores(self, features: Floats) -> Floats:
        return self.linked(self.sums(features) + self.threshold * np.eye(len(self.bias))[-1])

    def feature_classes(self, features: Floats) -> Codes:
        return self.choose(self.sums(features))
