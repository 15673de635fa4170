"""A Kohonen map: the closest unit, its class, and its distance where that is asked for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netlathe.gen import prices
from netlathe.gen.families.radial.distances import Distances, constants, greatest, input_spreads
from netlathe.gen.families.radial.geometry import Geometry, Sensitivity
from netlathe.gen.judge.fidelity import CLASS
from netlathe.gen.judge.rows import Calibration
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Draft, Value
from netlathe.gen.quantise.importance import decision_gradients
from netlathe.gen.quantise.outputs import OutputFormats, class_output
from netlathe.gen.quantise.spreads import Spreads
from netlathe.gen.quantise.windows import balanced_step
from netlathe.reference import operations as ops
from netlathe.reference.arrays import Floats
from netlathe.reference.curves import Curve
from netlathe.reference.models.kohonen import Kohonen
from netlathe.reference.program import Program

_ROOM = 1.25  # times the reject distance
_OUTLIER_SHARE = 0.25  # of a feature's importance


def _gradients(model: Kohonen, geometry: Geometry) -> Iterator[Floats]:
    distances, answers, units = geometry.distances, np.array(model.answers), np.arange(len(model.centres))
    winners, least = distances.argmin(axis=1)[:, None], distances.min(axis=1, keepdims=True)
    # Only a unit with another answer is a rival.
    handicapped = distances + (answers == answers[winners]) * (distances.max() + 1)
    margins = handicapped.min(axis=1, keepdims=True) - least
    rivals = handicapped.argmin(axis=1)[:, None]
    yield decision_gradients(margins) * (1.0 * (units == rivals) - (units == winners))
    if model.reject:
        yield decision_gradients(least - model.reject**2) * (units == winners)
    for seed in geometry.score_gradients():
        yield seed * (units == winners)


def _with_outliers(
    model: Kohonen, geometry: Geometry, sensitivity: Sensitivity
) -> tuple[Calibration, Spreads]:
    """Rows and spreads that reach past the reject distance, so that no input saturates before it is rejected."""
    rows, used = geometry.rows, geometry.scale != 0
    reach = _ROOM * (model.reject or 0)
    ends = np.stack([model.centres.min(axis=0) - reach, model.centres.max(axis=0) + reach])
    outliers = (ends - geometry.points[0]) / np.where(used, geometry.scale, np.inf) + geometry.features[0]
    outliers = np.sort(outliers, axis=0)
    outliers = np.where(rows.whole, [np.floor(outliers[0]), np.ceil(outliers[1])], outliers)
    importance = np.tile(_OUTLIER_SHARE * sensitivity.inputs.sum(axis=0), (2, 1))
    values, importance = np.vstack([geometry.features, outliers]), np.vstack([sensitivity.inputs, importance])
    spreads = Spreads.of(values, importance)
    if not (source := rows.source):
        return replace(rows, given=np.vstack([rows.given, outliers])), spreads
    # Added at the end of the table, where a drifting column repeats its last value.
    extra = np.tile(source.given[-1], (2, 1))
    for lane, (column, category, _) in enumerate(source.frame.layout):
        if category is None and not source.frame.columns[column].drifts:
            extra[:, column] = outliers[:, lane]
    return replace(rows, source=replace(source, given=np.vstack([source.given, extra]))), spreads


class KohonenLowering:
    def __init__(self, model: Kohonen, rows: Calibration, options: Options) -> None:
        self.model, self.options = model, options
        self.geometry = geometry = Geometry(model, rows, options)
        self.sensitivity = geometry.sensitivity(_gradients(model, geometry))
        if model.reject:
            self.rows, self.spreads = _with_outliers(model, geometry, self.sensitivity)
        else:
            self.rows, self.spreads = rows, input_spreads(geometry, self.sensitivity)

    def __call__(self, noise: float) -> Program:
        model, options, ranges = self.model, self.options, self.geometry.ranges
        price, measures = self.geometry.price(noise), bool(model.reject) or ranges is not None
        front = Distances(self.geometry, self.sensitivity, self.rows, self.spreads, price, measures)
        draft, step = front.draft, self._step(price)
        norm = front.norm(step) if measures else None
        closeness = front.closeness(step)
        draft.layer = "winner"
        answer = draft.add(ops.ArgBest, "winner", closeness)
        if model.unit_classes:
            curve = Curve(first=0, knots=model.unit_classes)
            answer = draft.add(ops.Table, "unit class", answer, curves=(curve,), which=(0,))
        scores = []
        if norm:
            distance = draft.add(
                ops.Elementwise, "distance", norm, greatest(draft, closeness), kind="subtract"
            )
            answer = self._rejecting(draft, answer, distance, model.reject, step) if model.reject else answer
            if ranges is not None:
                formats = OutputFormats.priced(model.outputs, ranges, price, options)
                scores.append(formats.rescaled(draft, distance.meaning(step), (0.0, None)))
        classes = [class_output(answer, model.labels)] if model.labels else []
        return draft.finish([*classes, *scores], keep_inputs=options.inputs == "raw")

    def _step(self, price: float) -> float:
        sensitivity = (self.sensitivity.distances.sum() + self.sensitivity.norm) / len(self.model.centres)
        step = float(balanced_step(sensitivity, price * prices.COMPARED_BIT))
        return min(step, (self.model.reject or 4) ** 2 / 16)

    def _rejecting(self, draft: Draft, answer: Value, distance: Value, reject: float, step: float) -> Value:
        limit = constants(draft, "reject limit", distance, np.floor(np.array([reject**2]) / step + 0.5))
        far = draft.add(ops.Elementwise, "far", distance, limit, kind="at_least")
        none = constants(draft, "no class", answer, np.array([len(self.model.labels)]))
        return draft.add(ops.Select, CLASS, far, none, answer)


lowering = KohonenLowering
