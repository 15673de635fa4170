"""Training and updating: which patterns are traced, and with how many votes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from netlathe.learn.logical.patterns import Patterns, Receptors
from netlathe.learn.logical.receptors import receptors_for
from netlathe.learn.logical.text import resolve
from netlathe.learn.logical.tracing import Tracer, skeleton
from netlathe.learn.problem import Problem
from netlathe.learn.rules import RuleFile, frame_of, read_rules
from netlathe.reference.errors import InputError
from netlathe.reference.models.logical import MAX_PATTERNS, Logical, Receptor, Terminal, lit
from netlathe.support.checks import require_range

_log = logging.getLogger(__name__)
_USUAL_RULES = 256
_MAX_CELLS = 1_000_000  # of patterns by features; pruning takes time as the patterns times this
_MAX_SAMPLES = 200_000
# Rules and wrong rows that bins fitted to the classes save, on public tables, without being better.
_BY_CHANCE = 5


@dataclass(frozen=True)
class Settings:
    rules: str | PathLike[str] | None = None
    bins: int = 3
    prune: bool = True
    reject: bool = False
    max_rules: int | None = None

    def __post_init__(self) -> None:
        require_range("--bins", self.bins, 2, 64)
        require_range("--max-rules", self.max_rules, 1, MAX_PATTERNS)

    @cached_property
    def written(self) -> RuleFile | None:
        written = None if self.rules is None else read_rules(self.rules)
        if written and not written.rules:
            raise InputError(f"{self.rules} only declares variables.\nAdd rules, or leave out --rules.")
        return written


def named_columns(settings: Settings) -> tuple[list[str], list[str]]:
    return settings.written.names() if settings.written else ([], [])


def _patterns(receptors: Sequence[Receptor], problem: Problem) -> Patterns:
    problem = problem.at_most(_MAX_SAMPLES)
    return Patterns.of(lit(receptors, problem.features), problem.desired * problem.weights[:, None])


def _most_patterns(problem: Problem) -> int:
    return int(min(max(_MAX_CELLS // problem.features.shape[1], 200), MAX_PATTERNS))


def _affordable(patterns: Patterns, problem: Problem) -> Patterns:
    if len(patterns) > (most := _most_patterns(problem)):
        _log.warning(
            f"the rows make {len(patterns):,} patterns, of which the {most:,} most frequent are used."
        )
    return patterns.first(most)


def _votes(patterns: Patterns, receptors: Receptors, label: int) -> int:
    return max(round(patterns.coverage(receptors, label)), 1)


def _strongest(
    rules: list[tuple[Receptors, int]], patterns: Patterns, count: int
) -> list[tuple[Receptors, int]]:
    """Those that cover the most rows, though each class's best comes first."""
    ranked = sorted(rules, key=lambda rule: -patterns.coverage(*rule))
    leaders = set({rule[1]: rule for rule in reversed(ranked)}.values())
    return sorted(ranked, key=lambda rule: rule not in leaders)[:count]


def _network(
    problem: Problem,
    settings: Settings,
    receptors: Sequence[Receptor],
    terminals: Sequence[Terminal],
    patterns: Patterns,
) -> Logical:
    """`terminals` are linked straight to their receptors, and are traced here."""
    free = skeleton(len(receptors), [terminal.links for terminal in terminals], problem.generator())
    tracer = Tracer(len(receptors), free)
    traced = tuple(replace(terminal, links=tracer.trace(terminal.links)) for terminal in terminals)
    return Logical(
        **problem.common,
        receptors=tuple(receptors),
        hidden=tracer.hidden,
        terminals=traced,
        voting=not settings.reject,
        pruned=settings.prune,
        max_rules=_max_rules(settings),
        memory=patterns.memory,
    )


def _max_rules(settings: Settings) -> int:
    return settings.max_rules or (_USUAL_RULES if settings.prune else MAX_PATTERNS)


def _from_rules(problem: Problem, settings: Settings, written: RuleFile) -> Logical:
    rules = resolve(written, problem.frame)
    # The bins cost nothing until an update uses them.
    spare = receptors_for(problem.frame, problem.features, settings.bins)
    receptors = list(dict.fromkeys([receptor for rule in rules for receptor in rule.receptors] + spare))
    places = {receptor: place for place, receptor in enumerate(receptors)}
    patterns, terminals = _patterns(receptors, problem), []
    for rule in rules:
        links = tuple(sorted({places[receptor] for receptor in rule.receptors}))
        terminals.append(Terminal(links, rule.label, rule.votes or _votes(patterns, links, rule.label), True))
    return _network(problem, settings, receptors, terminals, patterns.first(MAX_PATTERNS))


def without_table(settings: Settings) -> Logical:
    if settings.written is None:
        raise InputError("logical needs a table to train on, or rules.\nGive a table's path, or --rules.")
    frame = frame_of(settings.written, crisp=True)
    nothing = Problem(frame, np.empty((0, frame.feature_count)), np.empty(0, dtype=np.intp), np.empty(0))
    return _from_rules(nothing, settings, settings.written)


class _Cover(NamedTuple):
    receptors: Sequence[Receptor]
    patterns: Patterns
    rules: list[tuple[Receptors, int]]
    length: float  # of its description: the rules, and the rows that they get wrong


def _cover(receptors: Sequence[Receptor], problem: Problem, settings: Settings) -> _Cover:
    every = _patterns(receptors, problem)
    used = every.first(_most_patterns(problem))
    rules = used.cover([], settings.prune)
    return _Cover(receptors, every, rules, len(rules) + every.weights.sum() - used.weights.max(axis=1).sum())


def train(problem: Problem, settings: Settings) -> Logical:
    if settings.written:
        return _from_rules(problem, settings, settings.written)
    if not (even := receptors_for(problem.frame, problem.features, settings.bins)):
        raise InputError("Every input column is constant, so there is nothing to learn.\nCheck --columns.")
    best = _cover(even, problem, settings)
    placed = receptors_for(problem.frame, problem.features, settings.bins, problem.desired)
    if (
        placed
        and placed != even
        and (other := _cover(placed, problem, settings)).length < best.length - _BY_CHANCE
    ):
        best = other
    receptors, patterns = best.receptors, _affordable(best.patterns, problem)
    rules = _strongest(best.rules, patterns, _max_rules(settings))
    terminals = [Terminal(links, label, _votes(patterns, links, label)) for links, label in rules]
    return _network(problem, settings, receptors, terminals, patterns)


def update(model: Logical, problem: Problem) -> Logical:
    """Trace the new patterns through the neurons as they stand, and retire the rules that they refute."""
    added = _patterns(model.receptors, problem)
    patterns = _affordable(added.with_memory(model.memory), problem)
    standing = []
    for row, terminal in zip(model.patterns, model.terminals, strict=True):
        receptors = tuple(np.flatnonzero(row).tolist())
        if terminal.written:
            standing.append((receptors, terminal))
        elif (patterns.labels[patterns.covered(receptors)] == terminal.label).all():
            votes = terminal.votes + round(added.coverage(receptors, terminal.label))
            standing.append((receptors, replace(terminal, votes=votes)))
    rules = patterns.cover([(receptors, terminal.label) for receptors, terminal in standing], model.pruned)
    if len(rules) > (room := max(model.max_rules - len(standing), 0)):
        _log.warning(
            f"the network is at its limit of {model.max_rules:,} rules, so {len(rules) - room:,} were left out.\n"
            "Train it again with a higher --max-rules."
        )
    tracer = Tracer(len(model.receptors), model.hidden)
    traced = [
        Terminal(tracer.trace(receptors), label, _votes(patterns, receptors, label))
        for receptors, label in _strongest(rules, patterns, room)
    ]
    terminals = (*(terminal for _, terminal in standing), *traced)
    return replace(model, hidden=tracer.hidden, terminals=terminals, memory=patterns.memory)
