"""The names in rules as a model's features and classes, and back."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from netlathe.learn.problem import score_names
from netlathe.learn.rules.grammar import IS, IS_NOT, KEYWORDS, Phrase, RuleFile, distinct
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import YES_NO, Column, Model, Scaling
from netlathe.reference.names import NameIndex, folded, listed, quoted, suggestion
from netlathe.support.text_files import Line

_BARE = re.compile(r"[\w(-][\w ()\[\]/%.+-]*(?<![. ])")
_RESERVED = KEYWORDS | {"from", "terms", ""}
_YES_NO_WORDS = {"no": 0, "false": 0, "0": 0, "yes": 1, "true": 1, "1": 1}
_index_of = lru_cache(maxsize=256)(NameIndex)


def spelled(name: str) -> str:
    """A name as a rule must spell it."""
    if _BARE.fullmatch(name) and not _RESERVED & set(name.lower().split(" ")):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable() or bool(set(name) & set("“”−")))


def find(line: Line, name: str, known: Sequence[str], what: str) -> int:
    """The place of a name, in any letter case."""
    if len(places := _index_of(tuple(known)).find(name)) != 1:
        raise line.error(
            f"{quoted(name)} matches {'several' if places else 'none'} of {what}",
            f"{suggestion(name, known)}Use one of: {listed(known)}",
        )
    return places[0]


class Vocabulary:
    """A rule names a number by its feature's name, and a category as `column IS category`."""

    def __init__(self, frame: Model) -> None:
        self.frame, self.layout, self.feature_names = frame, frame.layout, frame.feature_names
        # For each name that a rule may use, its features: one, or a category's flags.
        self.features: dict[str, list[int]] = {}
        for index, feature in enumerate(self.layout):
            name = (
                frame.columns[feature.column].name if self.is_category(index) else self.feature_names[index]
            )
            self.features.setdefault(name, []).append(index)
        self.names = tuple(self.features)

    def is_category(self, feature: int) -> bool:
        return self.layout[feature].category is not None and self.layout[feature].age == 0

    def feature(self, line: Line, name: str) -> int:
        """The first, if there are several."""
        return self.features[self.names[find(line, name, self.names, "the inputs")]][0]

    def flag(self, line: Line, phrase: Phrase) -> tuple[int, bool]:
        """A category's feature, and the value of it that meets the phrase."""
        first = self.feature(line, phrase.name)
        column = self.frame.columns[self.layout[first].column]
        if phrase.relation not in (IS, IS_NOT):
            raise line.error(
                f"{quoted(column.name)} is a category, which has no order", "Test it with IS or IS NOT"
            )
        if column.categories == YES_NO and folded(phrase.value) in _YES_NO_WORDS:
            category = _YES_NO_WORDS[folded(phrase.value)]
        else:
            category = find(line, phrase.value, column.categories, f"the categories of {quoted(column.name)}")
        if category not in column.flagged:
            return first, phrase.relation == IS_NOT
        return first + column.flagged.index(category), phrase.relation == IS

    def flag_phrase(self, feature: int, value: bool) -> str:
        index, category, _ = self.layout[feature]
        column = self.frame.columns[index]
        if not value and len(column.categories) == 2:
            category, value = 0, True
        return (
            f"{spelled(column.name)} IS {'' if value else 'NOT '}{spelled(column.categories[category or 0])}"
        )

    def label(self, line: Line, conclusions: Sequence[Phrase]) -> int:
        if len(conclusions) > 1:
            raise line.error("a classifier's rule has several conclusions", "Name one class after THEN")
        return find(line, conclusions[0].value, self.frame.labels, "the classes")


def frame_of(written: RuleFile, crisp: bool) -> Model:
    """The columns and outputs that rules name, where there is no table. If `crisp`, terms are categories."""
    if not written.rules:
        raise InputError(
            f"{written.path} holds no rules, and there is no table.\nAdd rules, or give a table."
        )
    inputs, outputs = written.names()
    declared = {folded(declaration.name): declaration for declaration in written.declarations}
    said: dict[str, list[Phrase]] = {}
    for phrase in written.conditions + written.conclusions:
        said.setdefault(folded(phrase.name), []).append(phrase)

    def column(name: str, categorical: bool = False) -> Column:
        declaration, phrases = declared.get(folded(name)), said[folded(name)]
        bounds = declaration.bounds if declaration else None
        if not crisp and not bounds:
            raise InputError(
                f"{written.path}: nothing gives the range of {quoted(name)}.\n"
                f"Add the line VARIABLE {spelled(name)} FROM low TO high, or give a table."
            )
        if not categorical and (bounds or any(phrase.relation not in (IS, IS_NOT) for phrase in phrases)):
            return Column(name=name, bounds=bounds)
        values = (declaration and declaration.terms) or distinct([phrase.value for phrase in phrases])
        categories = YES_NO if not categorical and set(map(folded, values)) <= set(YES_NO) else tuple(values)
        return Column(name=name, categories=categories, bounds=(0, len(categories) - 1))

    if crisp and len(outputs) > 1:
        raise InputError(
            f"{written.path}: the rules conclude on {listed(outputs)}.\nKeep to one class variable."
        )
    labels = tuple(label for name in outputs for label in column(name, crisp).categories)
    frame = Model(
        columns=tuple(map(column, inputs)),
        named=True,
        outputs=score_names(labels) or tuple(outputs),
        labels=labels,
        targets=tuple(outputs),
    )
    # Rules work in the user's units, but a model that can be updated has a scaling.
    return replace(frame, scaling=Scaling(np.zeros(frame.feature_count), np.ones(frame.feature_count)))


def class_name(frame: Model) -> str:
    return frame.targets[0] if frame.targets else "class"
