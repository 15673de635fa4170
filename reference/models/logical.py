"""Logical networks: receptors that are bits, and neurons that fire when all their linked inputs do."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.operations import Index

Relation = Literal["<", "<=", ">", ">="]
MAX_PATTERNS = 5000
_FEWEST_TO_REMEMBER = 3  # rows; a rarer pattern points to its row
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CELLS_A_BLOCK = 1 << 20


class Comparison(Struct, frozen=True, order=True):
    feature: Index
    value: float
    relation: Relation

    def __call__(self, features: Floats) -> Codes:
        return np.asarray(_RELATIONS[self.relation](features[:, self.feature], self.value))


# It is on when all its comparisons hold.
Receptor = Annotated[tuple[Comparison, ...], Meta(min_length=1)]


class Hidden(Struct, frozen=True):
    """Nodes are numbered through the receptors, then the hidden neurons. Each sees only earlier ones."""

    permitted: tuple[Index, ...]  # the skeleton's links
    links: tuple[Index, ...] = ()  # those set to 1; none while the neuron is free


class Terminal(Struct, frozen=True):
    links: Annotated[tuple[Index, ...], Meta(min_length=1)]
    label: Index
    votes: Annotated[int, Meta(ge=1, le=1 << 40)] = 1
    written: bool = False  # by the user, so that no update retires it


class Pattern(Struct, frozen=True):
    """The receptors that some training rows turned on, and those rows' weight by class."""

    receptors: tuple[Index, ...]
    weights: tuple[float, ...]


def lit(receptors: Sequence[Receptor], features: Floats) -> Codes:
    """[row, receptor]"""
    return np.array([np.all([test(features) for test in tests], axis=0) for tests in receptors]).T


class Logical(Model, frozen=True, kw_only=True, eq=False):
    """The scores are each class's votes; or, without voting, 1 for each class that fires."""

    receptors: Annotated[tuple[Receptor, ...], Meta(min_length=1)]
    hidden: tuple[Hidden, ...]
    terminals: Annotated[tuple[Terminal, ...], Meta(min_length=1, max_length=MAX_PATTERNS)]
    voting: bool = True  # else a row gets no class unless just one class fires
    # What an update needs, so that new patterns do not take rows from the old.
    pruned: bool = True
    max_rules: Annotated[int, Meta(ge=1)] = MAX_PATTERNS
    memory: tuple[Pattern, ...] = ()

    def __post_init__(self) -> None:
        for pattern in self.memory:
            if len(pattern.weights) != len(self.outputs) or max(pattern.receptors, default=0) >= len(
                self.receptors
            ):
                raise ValueError("a remembered pattern does not fit the network")

    @cached_property
    def patterns(self) -> Floats:
        """1 where a terminal rests on a receptor, [terminal, receptor]."""
        nodes = [{receptor} for receptor in range(len(self.receptors))]
        for links in [n.links for n in self.hidden] + [n.links for n in self.terminals]:
            nodes.append({receptor for link in links for receptor in nodes[link]})
            if len(nodes[-1]) != sum(len(nodes[link]) for link in links) or not all(nodes[n] for n in links):
                raise ValueError("a neuron is linked to a free one, or twice to a receptor")
        patterns = np.zeros((len(self.terminals), len(self.receptors)))
        for pattern, node in zip(patterns, nodes[-len(self.terminals) :], strict=True):
            pattern[list(node)] = 1
        return patterns

    @cached_property
    def ballots(self) -> Floats:
        """[terminal, class]"""
        ballots = np.zeros((len(self.terminals), len(self.outputs)))
        for ballot, terminal in zip(ballots, self.terminals, strict=True):
            ballot[terminal.label] = terminal.votes
        return ballots

    def _scores(self, features: Floats) -> Floats:
        unmet = ~lit(self.receptors, features) @ self.patterns.T.astype(np.float32)
        if self.voting:
            return np.asarray((unmet == unmet.min(axis=1, keepdims=True)) @ self.ballots)
        return np.asarray(np.minimum((unmet == 0) @ self.ballots, 1))

    def anonymous(self) -> Self:
        """With no memory of its rare patterns. Its rules, and their votes, still stand for them."""
        common = tuple(pattern for pattern in self.memory if sum(pattern.weights) >= _FEWEST_TO_REMEMBER)
        return replace(super().anonymous(), memory=common)

    def feature_scores(self, features: Floats) -> Floats:
        blocks = np.array_split(features, 1 + len(features) * sum(self.patterns.shape) // _CELLS_A_BLOCK)
        return np.concatenate(list(map(self._scores, blocks)))

    def feature_classes(self, features: Floats) -> Codes:
        scores = self.feature_scores(features)
        return np.where(self.voting | (scores.sum(axis=1) == 1), scores.argmax(axis=1), len(self.outputs))
