"""A Mamdani system at a given price of LUTs in distortion."""

from dataclasses import replace
from math import log, log2

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.mamdani.centroid import CentroidPlan
from netlathe.gen.families.mamdani.division import Masses, divide
from netlathe.gen.families.mamdani.linear import Linear
from netlathe.gen.families.mamdani.logarithmic import Logarithmic
from netlathe.gen.families.mamdani.precision import Precision
from netlathe.gen.families.mamdani.rules import MAX_ADDRESS_BITS
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.inputs import quantise_inputs
from netlathe.gen.quantise.lanes import compare, constants, reduce, sum_columns
from netlathe.gen.quantise.outputs import Output, OutputFormats, class_output
from netlathe.gen.quantise.windows import balanced_step
from netlathe.reference import operations as ops
from netlathe.reference.models.mamdani import Mamdani
from netlathe.reference.models.mamdani_outputs import Average, Centroid
from netlathe.reference.ports import Field
from netlathe.reference.program import Program

Rules = Linear | Logarithmic
NO_RULE = "no rule"
_FINEST_OUTPUT, _COARSEST_OUTPUT = 2.0**-24, 2.0**-4
_EDGE_BIT = 4.0  # LUTs for one more bit in an input's comparators: about a third of one for each of a dozen
_FINEST_EDGE = 2.0**-20  # of an input's range


def _average(draft: Draft, average: Average, built: Rules) -> Masses:
    rules = np.flatnonzero(average.members.any(axis=1)).tolist()
    members = average.members[rules]
    used = members.any(axis=0)
    masses = sum_columns(draft, "term masses", built.strengths(rules), members[:, used])
    centres, slopes = average.centres[used], members @ average.slopes
    reached = [*centres, *centres + average.slopes[used]]
    # Rounding leaves a symmetric triangle's slope not quite zero.
    lopsided = np.flatnonzero(np.abs(slopes) > 1e-9 * np.ptp(reached))
    squares = built.squares(rules, lopsided.tolist()) if len(lopsided) else None
    return Masses(
        masses, np.ones(len(centres)), centres, (min(reached), max(reached)), squares, slopes[lopsided]
    )


def _flag(name: str, taken: tuple[str, ...]) -> Field:
    while name in taken:
        name += "'"
    return Field(name=name, bits=1, signed=False)


class MamdaniLowering:
    def __init__(self, model: Mamdani, rows: Calibration, options: Options) -> None:
        self.model, self.options, self.precision = model, options, Precision(model, rows, options)
        self.numeric = range(len(model.outputs) if options.builds_scores(model) else 0)
        self.plans = {
            output: CentroidPlan(centroid, self.precision.strengths_anywhere(), self.precision.ranges[output])
            for output, centroid in enumerate(model.defuzzifiers)
            if isinstance(centroid, Centroid)
        }
        terms = np.bincount([clause.variable for clause in model.clauses], minlength=len(model.inputs))
        self.input_luts = prices.FUZZY_TERM_BIT * np.maximum(terms, 0.1)
        self.strength_luts = (
            prices.FUZZY_RULE_BIT
            * (len(model.clauses) + model.wiring[0].size * (1 + self.precision.logarithmic))
            + prices.FUZZY_AREA_BIT * sum(len(plan.terms) for plan in self.plans.values())
            + prices.QUOTIENT_BIT / 2 * len(self.numeric)
        )

    def __call__(self, noise: float) -> Program:
        model, options, precision = self.model, self.options, self.precision
        price = noise**2 / (
            self.input_luts.sum() + self.strength_luts + prices.QUOTIENT_BIT * len(self.numeric)
        )
        draft, fine, x = self._inputs(price)
        bits = precision.strength_bits(price * self.strength_luts)
        make = Logarithmic if precision.logarithmic else Linear
        built = make(draft, x, model, bits, options.device, fine if precision.gaps else None)

        outputs = [self._class(draft, built)] if model.labels else []
        flags: list[Output] = []
        for output in self.numeric:
            value, silent = self._output(draft, output, built, price)
            outputs.append(value)
            name = NO_RULE if len(model.outputs) == 1 else f"{NO_RULE} for {model.outputs[output]}"
            flags.append((silent, [_flag(name, model.outputs)]))
        # A classifier says as much with its code for no class.
        return draft.finish(outputs + ([] if model.labels else flags), keep_inputs=options.inputs == "raw")

    def _inputs(self, price: float) -> tuple[Draft, Value, Value]:
        """The codes that place the feet of terms, and the coarser ones that address their tables."""
        precision, names = self.precision, [column.name for column in self.model.columns]
        smooth = balanced_step(precision.spreads.sensitivity, price * self.input_luts)
        at_feet = price * _EDGE_BIT / np.maximum(precision.jumps * log(2), 1e-200)
        finer = np.clip(smooth / np.maximum(at_feet, np.ptp(precision.ends, axis=0) * _FINEST_EDGE), 1, None)
        spreads = replace(precision.spreads, sensitivity=precision.spreads.sensitivity * finer**2)
        draft, fine = quantise_inputs(names, precision.rows, spreads, self.input_luts, price, self.options)
        spare = np.rint(np.log2(np.clip(smooth / fine.scale, 1, finer))) * (not self.options.activation_bits)
        shifts = np.maximum(fine.bits - MAX_ADDRESS_BITS, spare.astype(int))
        return (
            draft,
            fine if precision.rows.source else draft.input,
            draft.requantise("table inputs", fine, shifts),
        )

    def _class(self, draft: Draft, built: Rules) -> Output:
        model = self.model
        strengths = built.strengths(range(len(model.rules)))
        draft.layer = "class"
        ballots = [average.members[:, 1] for average in model.defuzzifiers if isinstance(average, Average)]
        votes = sum_columns(draft, "votes", strengths, np.transpose(ballots))
        winner = draft.add(ops.ArgBest, "winner", votes)
        most = reduce(draft, "most votes", votes, "max", [range(len(votes))])
        silent = compare(draft, "no votes", most, "equal", [0])
        nothing = constants(draft, "no class", [len(model.labels)], silent)
        return class_output(draft.add(ops.Select, "class", silent, nothing, winner), model.labels)

    def _output(self, draft: Draft, output: int, built: Rules, price: float) -> tuple[Output, Value]:
        model, options, name = self.model, self.options, self.model.outputs[output]
        draft.layer = f"{name} sums"
        if isinstance(defuzzifier := model.defuzzifiers[output], Average):
            parts = _average(draft, defuzzifier, built)
        else:
            pieces = self.plans[output].pieces(price)
            masses, moments = built.areas(pieces)
            ends = self.plans[output].ends
            parts = Masses(masses, pieces.signs, pieces.centres, ends, moments, pieces.signs * pieces.gain)
        share = balanced_step(np.array(1.0), price * prices.QUOTIENT_BIT * len(self.numeric))
        extent = max(parts.ends[1] - parts.ends[0], self.precision.ranges[output])
        step = float(
            np.clip(share * self.precision.ranges[output], extent * _FINEST_OUTPUT, extent * _COARSEST_OUTPUT)
        )
        if options.activation_bits:
            step = extent * 2.0 ** (0.5 - options.activation_bits)
        formats = OutputFormats([name], np.array([step]), options)
        # The centres are this family's only weights.
        guard = 1 if options.weight_bits is None else options.weight_bits - round(log2(extent / step))
        return divide(draft, parts, model.fallback[output], formats, step, guard)
