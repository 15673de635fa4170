"""Fuzzy rules from their written form, and as it."""

import json
from collections.abc import Sequence

from netlathe.learn.mamdani.induction import class_conclusions
from netlathe.learn.mamdani.variables import is_moved
from netlathe.learn.rules import Phrase, RuleFile, Vocabulary, find, spelled
from netlathe.learn.rules.grammar import IS, IS_NOT
from netlathe.reference.models.base import Model
from netlathe.reference.models.mamdani import MAX_RULES, Mamdani
from netlathe.reference.models.mamdani_terms import Clause, Rule, Variable
from netlathe.reference.names import counted, quoted
from netlathe.support.text_files import Line


def _clause(line: Line, phrase: Phrase, place: int, variable: Variable) -> Clause:
    if phrase.relation not in (IS, IS_NOT):
        raise line.error(
            f"a fuzzy rule cannot use {phrase.relation}", f"Name a term: {spelled(phrase.name)} IS high"
        )
    term = find(
        line, phrase.value, [term.name for term in variable.terms], f"the terms of {quoted(phrase.name)}"
    )
    return Clause(place, term, phrase.relation == IS_NOT)


def resolve(
    written: RuleFile, frame: Model, inputs: Sequence[Variable], results: Sequence[Variable]
) -> list[Rule]:
    vocabulary, rules = Vocabulary(frame), list[Rule]()

    def condition(line: Line, phrase: Phrase) -> Clause:
        if vocabulary.is_category(feature := vocabulary.feature(line, phrase.name)):
            feature, value = vocabulary.flag(line, phrase)
            return Clause(feature, int(value))
        return _clause(line, phrase, feature, inputs[feature])

    def conclusion(line: Line, phrase: Phrase) -> Clause:
        output = find(line, phrase.name, frame.outputs, "the outputs")
        return _clause(line, phrase, output, results[output])

    for line, alternatives, said, weight in written.rules:
        if len(alternatives) > 1 and max(map(len, alternatives)) > 1:
            raise line.error("the rule mixes AND with OR", "Write a rule for each side of the OR")
        if weight is not None and not 0 <= weight <= 1:
            raise line.error(f"the rule's weight is {weight:g}", "Give a number from 0 to 1")
        if len(rules) == MAX_RULES:
            raise line.error(f"there are more than {MAX_RULES:,} rules", "Use fewer")
        if frame.labels:
            conclusions = class_conclusions(vocabulary.label(line, said), len(results))
        else:
            conclusions = tuple(conclusion(line, phrase) for phrase in said)
        if len({clause.variable for clause in conclusions}) < len(conclusions):
            raise line.error("the rule concludes twice on one output", "Write a rule for each conclusion")
        conditions = tuple(condition(line, phrase) for phrases in alternatives for phrase in phrases)
        rules.append(Rule(conditions, conclusions, len(alternatives) > 1, 1.0 if weight is None else weight))
    return rules


def rule_lines(model: Mamdani) -> list[str]:
    """Declarations and rules that --rules reads back."""
    vocabulary = Vocabulary(model)

    def phrase(name: str, variable: Variable, clause: Clause) -> str:
        return f"{spelled(name)} IS {'NOT ' * clause.negated}{spelled(variable.terms[clause.term].name)}"

    def condition(clause: Clause) -> str:
        if vocabulary.is_category(clause.variable):
            return vocabulary.flag_phrase(clause.variable, bool(clause.term))
        return phrase(vocabulary.feature_names[clause.variable], model.inputs[clause.variable], clause)

    used = sorted(
        {clause.variable for clause in model.clauses if not vocabulary.is_category(clause.variable)}
    )
    variables = [(vocabulary.feature_names[n], model.inputs[n]) for n in used]
    variables += [] if model.labels else zip(model.outputs, model.results, strict=True)
    lines = [
        f"VARIABLE {spelled(name)} FROM {v.low:.12g} TO {v.high:.12g} TERMS {', '.join(spelled(t.name) for t in v.terms)}"
        for name, v in variables
    ]
    for n in used:
        if is_moved(start := (model.history or model).inputs[n]):
            parameters = zip(*(term.parameters for term in start.terms), strict=True)
            widths, centres = (", ".join(f"{x:.12g}" for x in numbers) for numbers in parameters)
            # Quoted, as it may hold the word AT.
            name = json.dumps(vocabulary.feature_names[n], ensure_ascii=False)
            lines.append(f"PLACE {name} AT {centres} WIDTHS {widths}")
    for rule in model.rules:
        if model.labels:
            said = [
                f"{spelled(model.subject or '')} IS {spelled(model.labels[c.variable])}"
                for c in rule.conclusions
                if c.term
            ]
        else:
            said = [phrase(model.outputs[c.variable], model.results[c.variable], c) for c in rule.conclusions]
        conditions = (" OR " if rule.either else " AND ").join(map(condition, rule.conditions))
        lines.append(
            f"IF {conditions} THEN {' AND '.join(said)}" + f" WITH {rule.weight:g}" * (rule.weight < 1)
        )
    return lines


def describe(model: Mamdani) -> str:
    lines = [
        f"# {counted(len(model.rules), 'rule')}; AND is {model.conjunction}; {model.defuzzifier}",
        *rule_lines(model),
    ]
    if history := model.history:
        errors = history.errors
        epochs = sorted({1, *(len(errors) * quarter // 4 for quarter in range(1, 5))} - {0})
        curve = ", ".join(f"{100 * errors[epoch - 1]:.3g}% at {epoch}" for epoch in epochs)
        lines.append(f"# Mean error by epoch, of the output's range: {curve}; Q = {history.quality:.4g}")
    return "\n".join(lines)
