"""What rounding each stage of a fuzzy system costs in distortion, measured on the float model."""

from dataclasses import replace

import numpy as np

from netlathe.gen.families.mamdani.centroid import GENERATORS
from netlathe.gen.families.mamdani.edges import has_gaps
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.spreads import Spreads
from netlathe.reference.arrays import Floats
from netlathe.reference.models.mamdani import Mamdani

MAX_BITS = 18
_LEAST_BITS, _MOST_PLAIN_BITS = 3, 13
_DITHER = 1 / 64  # of an input's range
# What the rows cannot show is taken to be this small, and not nothing, so that a lower price always buys bits.
_LEAST_SENSITIVITY = 1e-4
_CUT_OFF = 0.25  # the error from saturating an input's whole range, which rules out saturating any of it
_FAINT = 1 / 16  # of the strongest rule, below which plain strengths would need many more bits
_CELLS_TO_PROBE = 3_000_000


class Precision:
    def __init__(self, model: Mamdani, rows: Calibration, options: Options) -> None:
        self.model, self.options = model, options
        self.generator = np.random.default_rng(options.seed)
        self.features = rows.fit[: max(_CELLS_TO_PROBE // model.wiring[0].size, 500)]
        self.degrees = model.degrees(self.features)
        self.strengths = model.strengths(self.degrees)
        self.scores = model.defuzzify(self.strengths)
        self.ranges = output_ranges(model, rows.given)
        self.ends = np.array([(variable.low, variable.high) for variable in model.inputs]).T
        self.gaps = has_gaps(model, self.strengths_anywhere())
        self.logarithmic = self._suits_logarithms()
        # For each input, the distortion at the feet of its terms from a step of 1. It grows as the step, not its square.
        self.jumps = np.zeros(len(model.inputs))
        sensitivity = np.array([self._sensitivity(feature) for feature in range(len(model.inputs))])
        below = np.tile([0, _CUT_OFF], (len(sensitivity), 1))
        self.spreads = Spreads(self.ends.T, below, below[:, ::-1], sensitivity)
        # The ports are sized for the stated ranges, whatever part of them the rows cover.
        self.rows = replace(rows, given=self.ends)
        self._measured: dict[int, float] = {}

    def distortion(self, strengths: Floats) -> float:
        scores, model = self.model.defuzzify(strengths), self.model
        numeric = np.mean(((scores - self.scores) / self.ranges) ** 2, axis=0).max()
        if not model.labels:
            return float(numeric)
        differing = np.mean(model.classes_of(scores) != model.classes_of(self.scores))
        return float(differing**2 + numeric * self.options.scores)

    def _sensitivity(self, feature: int) -> float:
        variable, model, distortion = self.model.inputs[feature], self.model, 0.0
        if any(clause.variable == feature for clause in model.clauses):
            moved = self.features.copy()
            moved[:, feature] += _DITHER * variable.extent * self.generator.uniform(-0.5, 0.5, len(moved))
            degrees = model.degrees(moved)
            distortion = whole = self.distortion(model.strengths(degrees))
            if self.gaps:
                held = np.where(self.degrees > 0, np.where(degrees > 0, degrees, self.degrees), 0)
                distortion = self.distortion(model.strengths(held))
                self.jumps[feature] = max(whole - distortion, 0) / (_DITHER * variable.extent)
        return max(12 * distortion / _DITHER**2, _LEAST_SENSITIVITY) / variable.extent**2

    def _suits_logarithms(self) -> bool:
        """Logarithms spare the multipliers and cannot underflow, but a centroid needs more tables with them."""
        model = self.model
        adds = model.disjunction == "max" or not model.wiring[1].any()
        if not adds or (model.defuzzifier == "centroid" and model.aggregation in GENERATORS):
            return False
        multiplies = model.conjunction != "min" and model.wiring[0].shape[1] > 1
        scales = model.defuzzifier == "centroid" and model.implication != "min"
        # Beside a gap, a faint factor would round away the others. An Einstein product would need a divider.
        if (self.gaps and (multiplies or scales)) or (multiplies and model.conjunction == "einstein"):
            return not self.options.activation_bits
        if model.defuzzifier == "centroid" or self.gaps:
            allowed = (self.options.tolerance / 100 / 2) ** 2
            return not self.options.activation_bits and self._in_fractions(_MOST_PLAIN_BITS) > allowed
        products = sum(len(rule.conditions) - 1 for rule in model.rules) * (model.conjunction == "product")
        faint = np.quantile(self.strengths.max(axis=1), 0.002) < _FAINT
        return bool(faint or products > len(model.rules) / 2)

    def _in_fractions(self, bits: int) -> float:
        top = (1 << bits) - 1

        def rounded(values: Floats) -> Floats:
            return np.asarray(np.maximum(np.rint(values * top), self.gaps & (values > 0)) / top)

        return self.distortion(rounded(self.model.strengths(rounded(self.degrees))))

    def _in_logarithms(self, bits: int) -> float:
        top = (1 << bits) - 1
        strengths = self.strengths * (1 + self.generator.uniform(-1, 1, self.strengths.shape) / top)
        # Each output counts in steps of its own strongest rule. The finest of those steps keeps all of them alive.
        strongest = np.array([strengths[:, own].max(axis=1) for own in self.model.concluding])
        unit = np.where(strongest > 0, strongest, 1).min(axis=0)[:, None] / top
        return self.distortion(np.rint(strengths / unit) * unit)

    def _rounded(self, bits: int) -> float:
        if bits not in self._measured:
            self._measured[bits] = (self._in_logarithms if self.logarithmic else self._in_fractions)(bits)
        return max(self._measured[bits], _LEAST_SENSITIVITY / 4**bits)

    def strength_bits(self, bit_price: float) -> int:
        if self.options.activation_bits:
            return min(self.options.activation_bits, MAX_BITS)
        best = (np.inf, _LEAST_BITS)
        for bits in range(_LEAST_BITS, MAX_BITS + 1):
            if bit_price * bits < best[0]:
                best = min(best, (self._rounded(bits) + bit_price * bits, bits))
        return best[1]

    def strengths_anywhere(self) -> Floats:
        """On the rows, and on as many again from all over the stated ranges."""
        anywhere = np.random.default_rng(self.options.seed).uniform(
            self.ends[0], self.ends[1], self.features.shape
        )
        return np.concatenate([self.strengths, self.model.strengths(self.model.degrees(anywhere))])
