"""Mamdani fuzzy systems, trained or imported."""

from functools import cached_property, reduce
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.fuzzy_norms import CONORMS, NORMS, Aggregation, Conorm, Norm
from netlathe.reference.models.mamdani_outputs import Average, Centroid
from netlathe.reference.models.mamdani_terms import Clause, Rule, Variable

Defuzzifier = Literal["centre-average", "clipped-centre", "centroid"]
FAINTEST = 1e-100  # a weaker rule does not fire
MAX_RULES = 2000
MAX_POINTS = 3201
_CELLS_A_BLOCK = 1 << 16


class History(Struct, frozen=True):
    """The variables before training, and the error after each epoch."""

    inputs: tuple[Variable, ...]
    results: tuple[Variable, ...]
    errors: tuple[float, ...]  # the mean absolute error, as a share of the output's range
    samples: int

    @property
    def quality(self) -> float:
        """Rogozin's Q: the number of epochs over the sum of every sample's error after each of them."""
        return len(self.errors) / max(self.samples * sum(self.errors), FAINTEST)


class Mamdani(Model, frozen=True, kw_only=True, eq=False):
    """Rules over fuzzy terms. A classifier has a result for each class, with the terms no and yes."""

    inputs: tuple[Variable, ...]  # one a feature
    results: tuple[Variable, ...]  # one an output
    rules: Annotated[tuple[Rule, ...], Meta(min_length=1, max_length=MAX_RULES)]
    fallback: tuple[float, ...]  # each output's value where none of its rules fires
    conjunction: Norm = "min"
    disjunction: Conorm = "max"
    defuzzifier: Defuzzifier = "centroid"
    # These four shape a centroid.
    implication: Norm = "min"
    aggregation: Aggregation = "max"
    points: Annotated[int, Meta(ge=2, le=MAX_POINTS)] = 200
    ends: bool = False  # whether the points run from end to end of the range; if not, they are midpoints
    subject: str | None = None  # what a classifier's rules call its class
    history: History | None = None

    def __post_init__(self) -> None:
        for stage in (self, self.history or self):
            if (len(stage.inputs), len(stage.results)) != (self.feature_count, len(self.outputs)):
                raise ValueError("its variables do not fit its columns and outputs")
        if self.subject and any(len(result.terms) != 2 for result in self.results):
            raise ValueError("a class has other terms than no and yes")

    @cached_property
    def clauses(self) -> list[Clause]:
        """The distinct conditions."""
        return sorted({clause for rule in self.rules for clause in rule.conditions})

    @cached_property
    def wiring(self) -> tuple[Codes, Codes, Floats]:
        """Each rule's places in `clauses`, padded with -1; whether it is an OR; and its weight."""
        places = {clause: place for place, clause in enumerate(self.clauses)}
        table = np.full((len(self.rules), max(len(rule.conditions) for rule in self.rules)), -1)
        for row, rule in zip(table, self.rules, strict=True):
            row[: len(rule.conditions)] = [places[clause] for clause in rule.conditions]
        either, weights = zip(*((rule.either, rule.weight) for rule in self.rules), strict=True)
        return table, np.array(either), np.array(weights, dtype=np.float64)

    @cached_property
    def concluding(self) -> list[list[bool]]:
        """For each output, which rules conclude on it."""
        return [
            [any(clause.variable == n for clause in rule.conclusions) for rule in self.rules]
            for n in range(len(self.results))
        ]

    @cached_property
    def defuzzifiers(self) -> list[Average | Centroid]:
        made: list[Average | Centroid] = []
        for output, variable in enumerate(self.results):
            own = [
                (n, c) for n, rule in enumerate(self.rules) for c in rule.conclusions if c.variable == output
            ]
            grid = variable.grid(self.points, self.ends)
            made.append(
                Centroid(variable, own, grid, self.implication, self.aggregation)
                if self.defuzzifier == "centroid"
                else Average(variable, own, len(self.rules), self.defuzzifier == "clipped-centre")
            )
        return made

    def degrees(self, features: Floats) -> Floats:
        """[row, clause]"""
        return np.array([self.inputs[c.variable].degree(c, features[:, c.variable]) for c in self.clauses]).T

    def strengths(self, degrees: Floats) -> Floats:
        """[row, rule]"""
        table, either, weights = self.wiring
        strengths = np.empty((len(self.rules), len(degrees)))
        padded = np.vstack([degrees.T, np.ones(len(degrees))])
        met = padded[table[~either]]
        strengths[~either] = reduce(NORMS[self.conjunction], met.swapaxes(0, 1))
        if either.any():
            padded[-1] = 0
            met = padded[table[either]]
            strengths[either] = reduce(CONORMS[self.disjunction], met.swapaxes(0, 1))
        strengths *= weights[:, None]
        strengths[strengths < FAINTEST] = 0
        return strengths.T

    def defuzzify(self, strengths: Floats) -> Floats:
        """[row, output]"""
        answers = np.empty((len(self.results), len(strengths)))
        for answer, defuzzifier, fallback in zip(answers, self.defuzzifiers, self.fallback, strict=True):
            moments, masses = defuzzifier(strengths)
            answer[:] = fallback
            np.divide(moments, masses, out=answer, where=masses > 0)
        return answers.T

    def feature_scores(self, features: Floats) -> Floats:
        widest = max(self.wiring[0].size, self.points * (self.defuzzifier == "centroid"))
        blocks = np.array_split(features, 1 + len(features) // max(_CELLS_A_BLOCK // widest, 256))
        return np.concatenate([self.defuzzify(self.strengths(self.degrees(block))) for block in blocks])

    def feature_classes(self, features: Floats) -> Codes:
        return self.classes_of(self.feature_scores(features))

    def classes_of(self, scores: Floats) -> Codes:
        return np.where(scores.any(axis=1), scores.argmax(axis=1), len(self.labels))
