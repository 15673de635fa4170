"""Logical networks as comparators and gates."""

from collections import defaultdict

import numpy as np

from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.lanes import compare, constants, reduce, scale_each, sum_columns
from netlathe.gen.quantise.outputs import OutputFormats, class_output
from netlathe.gen.quantise.thresholds import Cut, ThresholdChooser
from netlathe.reference import operations as ops
from netlathe.reference.models.logical import Comparison, Logical
from netlathe.reference.ports import Span
from netlathe.reference.program import Program


def _cut(test: Comparison) -> Cut:
    return Cut(test.feature, test.value, strict=test.relation in (">", "<="))


class LogicalLowering:
    """Every lane counts the receptors under a node that are off, so 0 means that it fires.

    Without voting, only 0 matters, and the adders are OR gates.
    """

    def __init__(self, model: Logical, rows: Calibration, options: Options) -> None:
        self.model, self.options = model, options
        self.used = np.flatnonzero(model.patterns.any(axis=0)).tolist()
        self.tests = sorted({test for receptor in self.used for test in model.receptors[receptor]})
        self.cuts = sorted(set(map(_cut, self.tests)))
        firm = any(terminal.written for terminal in model.terminals)
        self.chooser = ThresholdChooser(model, self.cuts, rows, options, firm)

    def _receptors_off(self, draft: Draft, above: Value) -> Value:
        cut_lanes = {cut: lane for lane, cut in enumerate(self.cuts)}
        test_lanes = {test: lane for lane, test in enumerate(self.tests)}
        wants_above = np.array([test.relation.startswith(">") for test in self.tests], dtype=int)
        sides = draft.gather("sides", above, lanes=[cut_lanes[_cut(test)] for test in self.tests])
        failed = scale_each(draft, "failed", sides, 1 - 2 * wants_above, wants_above)
        groups = [[test_lanes[test] for test in self.model.receptors[receptor]] for receptor in self.used]
        return reduce(draft, "receptors off", failed, "max", groups)

    def _unmet(self, draft: Draft, pool: Value) -> Value:
        """The terminals, by way of the hidden neurons that they share."""
        model, kind = self.model, "add" if self.model.voting else "max"
        needed = {link for terminal in model.terminals for link in terminal.links}
        hidden = list(enumerate(model.hidden, len(model.receptors)))
        for node, neuron in reversed(hidden):
            needed.update(neuron.links if node in needed else ())
        depths: defaultdict[int, int] = defaultdict(int)
        for node, neuron in (pair for pair in hidden if pair[0] in needed):
            depths[node] = 1 + max(depths[link] for link in neuron.links)
        lanes = {receptor: lane for lane, receptor in enumerate(self.used)}
        for depth in range(1, 1 + max(depths.values(), default=0)):
            layer = {node: neuron.links for node, neuron in hidden if depths.get(node) == depth}
            neurons = reduce(
                draft, f"hidden {depth}", pool, kind, [[lanes[n] for n in g] for g in layer.values()]
            )
            lanes |= {node: lane for lane, node in enumerate(layer, len(pool))}
            pool = draft.gather(f"nodes {depth}", pool, neurons)
        return reduce(draft, "unmet", pool, kind, [[lanes[n] for n in t.links] for t in model.terminals])

    def _vote(self, draft: Draft, unmet: Value) -> tuple[Value, Value]:
        # The fewest is never more than the shortest pattern's length, so higher counts need not be told apart.
        top = (1 << (min(span.high for span in unmet.spans) + 1).bit_length()) - 1
        unmet = draft.requantise("few unmet", unmet, 0, [Span(0, top)] * len(unmet))
        fewest = reduce(draft, "fewest unmet", unmet, "min", [range(len(unmet))])
        nearest = draft.add(ops.Elementwise, "nearest", unmet, fewest, kind="equal")
        votes = sum_columns(draft, "votes", nearest, self.model.ballots)
        return votes, draft.add(ops.ArgBest, "class", votes)

    def _reject(self, draft: Draft, unmet: Value) -> tuple[Value, Value]:
        classes = len(self.model.outputs)
        groups = [np.flatnonzero(ballots).tolist() for ballots in self.model.ballots.T]
        fired = scale_each(draft, "fired", reduce(draft, "silent", unmet, "min", groups, empty=1), -1, 1)
        alone = compare(draft, "alone", reduce(draft, "count", fired, "add", [range(classes)]), "equal", [1])
        first, nothing = (
            draft.add(ops.ArgBest, "first", fired),
            constants(draft, "no class", [classes], alone),
        )
        return fired, draft.add(ops.Select, "class", alone, first, nothing)

    def __call__(self, noise: float) -> Program:
        model, options, thresholds = self.model, self.options, self.chooser(noise)
        draft = thresholds.draft
        draft.layer = "receptors"
        off = self._receptors_off(draft, thresholds.passed())
        draft.layer = "neurons"
        unmet = self._unmet(draft, off)
        draft.layer = "vote" if model.voting else "class"
        scores, index = (self._vote if model.voting else self._reject)(draft, unmet)
        outputs = [class_output(index, model.labels)] if model.labels else []
        if options.builds_scores(model):
            outputs.append(
                OutputFormats(model.outputs, np.ones(len(scores)), options).rescaled(draft, scores)
            )
        return draft.finish(outputs, keep_inputs=options.inputs == "raw")


lowering = LogicalLowering
EXACT_ON_FEATURES = True  # categories and windows round nothing


def exact_program(model: Logical, rows: Calibration, options: Options) -> Program:
    lower = LogicalLowering(model, rows, options)
    lower.chooser.require_exact()
    return lower(0.0)
