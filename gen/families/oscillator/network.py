"""The loops side by side, their coherent sum, and its class."""

from math import ceil, log2

import numpy as np

from netlathe.gen.families.oscillator.loop import Loop, adjusted, rounded_loop
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Value, integers
from netlathe.gen.quantise.lanes import scale_each, sum_columns, through_curves
from netlathe.gen.quantise.outputs import OutputFormats, class_output
from netlathe.gen.quantise.thresholds import Cut, ThresholdChooser, Thresholds
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Codes
from netlathe.reference.curves import Curve
from netlathe.reference.errors import CheckError
from netlathe.reference.models.oscillator import Oscillator
from netlathe.reference.program import Program

_LEAST_BITS, _MOST_BITS = 4, 14
_LEAST_CODES = 3  # from one end of a cycle to the other
_MAX_TABLE_BITS = 16
_SHARE_OF_TOLERANCE = 0.6  # for the sums' rounding; the rest is for rows that change phase


def _class_table(totals: Codes, classes: Codes) -> tuple[int, Curve] | None:
    """The most low bits that the sum can lose and still tell the classes apart, and the table for the rest."""
    for shift in reversed(range(int(np.ptp(totals)).bit_length() + 1)):
        keys, first, places = np.unique(totals >> shift, return_index=True, return_inverse=True)
        if np.ptp(keys) >> _MAX_TABLE_BITS:
            break
        if (classes[first][places] == classes).all():
            nearest = np.rint(np.interp(np.arange(keys[0], keys[-1] + 1), keys, np.arange(len(keys))))
            return shift, Curve(first=int(keys[0]), knots=integers(classes[first][nearest.astype(int)]))
    return None


class OscillatorLowering:
    def __init__(self, model: Oscillator, rows: Calibration, options: Options) -> None:
        self.model, self.options = model, options
        self.chooser = ThresholdChooser(model, [Cut(n.feature, n.cut) for n in model.neurons], rows, options)
        self.weights = np.array([neuron.weight for neuron in model.neurons])
        self.scored = options.builds_scores(model)
        self.range = float(output_ranges(model, rows.given).min())
        self.step, self.loops = self._loops()
        self.steps = self._proved_steps(self.loops)

    def _totals(self, loops: list[Loop]) -> Codes:
        """The settled sum on odd steps, for every code of phases."""
        phases = zip(self.model.neurons, loops, self.model.every_phase.T, strict=True)
        ends = [
            np.where(neuron.is_high(above), loop.ends.high, loop.ends.low) for neuron, loop, above in phases
        ]
        return np.asarray(self.weights @ np.array(ends))

    def _loops(self) -> tuple[float, list[Loop]]:
        """The states' step, and the coarsest tables that keep the classes apart and the sums within the tolerance."""
        model, fixed = self.model, self.options.activation_bits
        allowed = self.options.tolerance / 100 * _SHARE_OF_TOLERANCE
        swing = max(neuron.high - neuron.low for neuron in model.neurons)
        least = min(fixed or max(self.options.device.lut_inputs, _LEAST_BITS), _MOST_BITS)
        for bits in range(least, _MOST_BITS + 1):
            step = 2.0 ** (ceil(log2(swing)) - bits)
            loops = [rounded_loop(neuron, step) for neuron in model.neurons]
            if min(loop.ends.high - loop.ends.low for loop in loops) < _LEAST_CODES:
                continue
            totals = self._totals(loops)
            error = np.abs(totals * step - model.settled_sums()[:, 0]).max() / self.range
            precise = fixed or not self.scored or error <= allowed or bits == _MOST_BITS
            if precise and _class_table(totals, model.code_classes()):
                return step, list(map(adjusted, loops))
        raise CheckError(
            f"With {_MOST_BITS} bits a state, these oscillators' sums still do not tell the classes apart.\n"
            "Train with cycles of like size, or with --design general."
        )

    def _proved_steps(self, loops: list[Loop]) -> int:
        most = 1
        for neuron, loop in zip(self.model.neurons, loops, strict=True):
            if (steps := loop.settling_steps(self.model.steps)) is None:
                raise CheckError(
                    f'The oscillator on "{self.model.columns[neuron.feature].name}" does not settle from every '
                    f"code within {self.model.steps} steps.\nTrain with more --steps, or with a wider --cycle."
                )
            most = max(most, steps)
        return most

    def _load(self, thresholds: Thresholds, loops: list[Loop], step: float) -> Value:
        """Each input shifted and saturated, so that its threshold meets its loop's cut.

        The gain is rounded to a power of two, which changes no phase.
        """
        draft, x, codes = thresholds
        gains, bias, shifts = [], [], []
        for neuron, loop, scale, code in zip(self.model.neurons, loops, x.scale, codes, strict=True):
            exponent = min(round(log2(abs(neuron.scale) * scale / step)), loop.curve.stored.bits)
            shifts.append(max(-exponent, 0))
            gains.append((1 if neuron.scale > 0 else -1) << max(exponent, 0))
            bias.append((loop.cut << shifts[-1]) - gains[-1] * code - (neuron.scale < 0))
        centred = scale_each(draft, "centred", x, gains, bias)
        return draft.requantise("loaded", centred, shifts, [loop.curve.stored for loop in loops])

    def _iterated(
        self, thresholds: Thresholds, loops: list[Loop], step: float, steps: int
    ) -> tuple[Value, Value]:
        """The class, and the sums."""
        draft, curves = thresholds.draft, [loop.curve for loop in loops]
        loaded = self._load(thresholds, loops, step)
        draft.layer = "oscillators"
        odd = through_curves(draft, "odd", loaded, curves, ops.Iterate, steps=steps)
        draft.layer = "coherent sum"
        total = sum_columns(draft, "sum", odd, self.weights[:, None])
        even = sum_columns(
            draft, "even sum", through_curves(draft, "even", odd, curves), self.weights[:, None]
        )
        found = _class_table(self._totals(loops), self.model.code_classes())
        assert found
        shift, table = found
        index = through_curves(draft, "class", draft.requantise("sum's top", total, shift), [table])
        return index, draft.gather("sums", total, even)

    def _collapsed(self, thresholds: Thresholds, loops: list[Loop]) -> tuple[Value, Value]:
        """The same, from comparators. The loops were shown to settle at just these sums."""
        draft = thresholds.draft
        draft.layer = "comparators"
        above, places, totals = thresholds.passed(), 1 << np.arange(len(loops)), self._totals(loops)
        code = sum_columns(draft, "phases", above, places[:, None])
        index = through_curves(
            draft, "class", code, [Curve(first=0, knots=integers(self.model.code_classes()))]
        )
        swings = totals[places] - totals[0]
        return index, draft.affine("sums", above, [swings, -swings], [totals[0], totals[-1]])

    def __call__(self, noise: float) -> Program:
        model, options, thresholds = self.model, self.options, self.chooser(noise)
        step, loops = self.step, self.loops
        if options.collapse:
            index, sums = self._collapsed(thresholds, loops)
        else:
            index, sums = self._iterated(thresholds, loops, step, self.steps)
        outputs = [class_output(index, model.labels)] if model.labels else []
        if self.scored:
            formats = OutputFormats(model.outputs, np.full(len(sums), step), options)
            outputs.append(formats.rescaled(thresholds.draft, sums.meaning(step)))
        return thresholds.draft.finish(outputs, keep_inputs=options.inputs == "raw")
