"""A program's error against its float model: exactly at given codes, and as a bound over boxes of them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from netlathe.gen.proof import arithmetic as ar
from netlathe.gen.proof.arithmetic import Network, column
from netlathe.gen.proof.floats import float_scores
from netlathe.gen.proof.integers import IntegerRules
from netlathe.gen.proof.pairing import Pairing, find_pairing
from netlathe.gen.proof.stages import as_stages
from netlathe.gen.proof.tape import Link, Tape, Unprovable, Value, width_shares
from netlathe.gen.proof.zonotopes import Batch, Stage, bound_stages
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.names import quoted
from netlathe.reference.ports import Field, Format
from netlathe.reference.program import Program

_WIDEST_CODE = 1 << 50
# For an input that has no field: too many codes to list, so it is bounded over all its real values.
_UNREAD_BITS = 48
_POINTS_FOR_PAIRING = 512
_COEFFICIENTS_A_BATCH, _MOST_BOXES = 1 << 16, 2048  # the first keeps a batch in the processor's cache
# Of an output's size: how far its float sums may differ when added in another order.
_CHECKING_ERROR = 2.0**-40
_WORK_A_CODE, _WORK_A_CALL = (
    5,
    100_000,
)  # in the tape's units, for each lane and each operation of the program


def spread_over(low: Floats, high: Floats, count: int, generator: np.random.Generator) -> Floats:
    """Points [point, axis] in a box. Many are on its faces and corners, where the errors of weights are greatest."""
    stretch = generator.choice([1.05, 2.0, 8.0], (count, 1), p=[0.6, 0.25, 0.15])
    shares = np.clip(0.5 + stretch * generator.uniform(-0.5, 0.5, (count, len(low))), 0, 1)
    return np.asarray(low * (1 - shares) + high * shares)


class Difference:
    """Errors are in units of each output's limit. There is an axis for each column of the model."""

    def __init__(
        self,
        model: Model,
        program: Program,
        ends: Floats,
        limits: Mapping[str, float],
        many_boxes: bool = False,
    ) -> None:
        """`ends` [end, column] are the ranges that the core is to follow.

        `many_boxes` prefers the stages to the tape. They are quicker, but looser where the core is coarse.
        """
        self.many_boxes = many_boxes
        self.model, self.program, self.names = model, program, list(limits)
        self.limits = np.array(list(limits.values()))
        self._scores = [model.outputs.index(name) for name in limits]
        self._results = [program.output.names.index(name) for name in limits]
        self._fields = [program.output.fields[lane] for lane in self._results]
        own = {field.name: field for field in program.input.fields}
        self.axes = [
            own.get(c.name) or _unread(c.name, *each) for c, each in zip(model.columns, ends.T, strict=True)
        ]
        places = {axis.name: n for n, axis in enumerate(self.axes)}
        # A further field, kept from an earlier design, is not read. It is held at 0.
        self._feed = np.array([np.arange(len(places)) == places.get(name, -1) for name in own], np.int64)
        corners = [
            (0, len(axis.labels) - 1) if axis.labels else axis.encode(each)
            for axis, each in zip(self.axes, ends.T, strict=True)
        ]
        if wide := [
            axis.name
            for axis, each in zip(self.axes, corners, strict=True)
            if max(map(abs, each)) > _WIDEST_CODE
        ]:
            raise Unprovable(f"the codes of {quoted(wide[0])} have over 50 bits")
        self.low, self.high = np.array(corners, np.int64).T
        self.work, self._batch = 0, 1
        self.work_a_code = _WORK_A_CODE * sum(map(len, program.spans.values()))
        self.worst, self.worst_at = np.zeros(len(limits)), np.tile(self.low, (len(limits), 1))
        self.checking_error = np.zeros(len(limits))

    def rows(self, codes: Codes) -> Floats:
        """What the codes [point, axis] stand for."""
        rows = np.stack([axis.decode(each) for axis, each in zip(self.axes, codes.T, strict=True)], axis=1)
        for n, (axis, own) in enumerate(zip(self.axes, self.model.columns, strict=True)):
            if axis.labels:
                known = [
                    own.categories.index(x) if x in own.categories else len(own.categories)
                    for x in axis.labels
                ]
                rows[:, n] = np.take(known, codes[:, n])
        return rows

    def at(self, codes: Codes) -> Floats:
        """[point, output]. The worst so far is remembered."""
        results = self.program.run(codes[:, self._feed.argmax(axis=1)] * self._feed.any(axis=1))
        given = np.stack(
            [f.decode(results[:, n]) for f, n in zip(self._fields, self._results, strict=True)], axis=1
        )
        wanted = self.model.scores(self.rows(codes))[:, self._scores]
        errors = np.nan_to_num(np.abs(given - wanted) / self.limits, nan=np.inf)
        worse = errors.max(axis=0) > self.worst
        self.worst_at[worse] = codes[errors.argmax(axis=0)[worse]]
        self.worst = np.maximum(self.worst, errors.max(axis=0))
        self.checking_error = np.fmax(
            self.checking_error, _CHECKING_ERROR * np.abs(wanted).max(axis=0) / self.limits
        )
        self.work += self.work_a_code * len(codes) + _WORK_A_CALL * len(self.program.operations)
        return np.asarray(errors)

    def some_codes(self, count: int, generator: np.random.Generator) -> Codes:
        return np.rint(spread_over(1.0 * self.low, 1.0 * self.high, count, generator)).astype(np.int64)

    def _features(self, codes: Value) -> Value:
        scales, offsets = np.array([(axis.scale, axis.offset) for axis in self.axes]).T
        values = ar.scaled(codes, column(scales), column(offsets))
        if self.model.is_plain:
            return values
        layout, columns = self.model.layout, self.model.columns
        flags = [
            (n, self.axes[n].labels.index(columns[n].categories[k])) for n, k, _ in layout if k is not None
        ]
        owners, wanted = zip(*flags, strict=True)
        places = iter(range(len(values), len(values) + len(flags)))
        lanes = [n if category is None else next(places) for n, category, _ in layout]
        return ar.gathered([values, ar.equal(ar.gathered([codes], owners), column(wanted))], lanes)

    @cached_property
    def _rules(self) -> IntegerRules:
        return IntegerRules(self.program)

    def _traced(self, low: Codes, high: Codes, pairings: Mapping[int, Pairing]) -> tuple[Value, Network]:
        tape = Tape(1.0 * low.T.copy(), 1.0 * high.T.copy(), column(self.high - self.low))
        scores = float_scores(self.model, self._features(tape.input), floats := Network())
        codes = ar.mapped(tape.input, self._feed.astype(np.float64)).whole()
        results = self._rules(codes, core := Network(floats.sites, pairings))
        scales, offsets = np.array([(field.scale, field.offset) for field in self._fields]).T / self.limits
        links = [
            Link(results, column(scales), np.array(self._results)),
            Link(scores, -1 / column(self.limits), np.array(self._scores)),
        ]
        return tape.value(links, column(offsets)), core

    @cached_property
    def _sample(self) -> Network:
        points = self.some_codes(_POINTS_FOR_PAIRING, np.random.default_rng(0))
        return self._traced(points, points, {})[1]

    @cached_property
    def _pairings(self) -> dict[int, Pairing]:
        core = self._sample
        return {n: found for n, site in enumerate(core.sites) if (found := find_pairing(site, core.partners))}

    @cached_property
    def _stages(self) -> list[Stage] | None:
        if not self.many_boxes:
            return None
        return as_stages(*self._traced(self.low[None], self.high[None], self._pairings), self._sample)

    def _batch_by_tape(self, low: Codes, high: Codes) -> Batch:
        error, _ = self._traced(low, high, self._pairings)
        tape = error.tape
        tape.tighten(error, blame := np.zeros_like(tape.input.centre))
        tape.values.clear()  # which frees them at once, as they refer back to the tape
        return Batch(error.magnitude, blame, tape.work, _COEFFICIENTS_A_BATCH // tape.widest)

    def over(self, low: Codes, high: Codes) -> tuple[Floats, Codes]:
        """For boxes [box, axis], bounds [box, output] and the axis along which to split each."""
        bounds, blames, start = [], [], 0
        while start < len(low):
            some = slice(start, start := start + self._batch)
            with np.errstate(all="ignore"):  # an overflow makes a bound infinite
                if self._stages:
                    batch = bound_stages(self._stages, low[some], high[some])
                else:
                    batch = self._batch_by_tape(low[some], high[some])
            bounds.append(batch.bounds.T)
            blames.append(batch.blame.T)
            self.work, self._batch = self.work + batch.work, min(max(batch.best_size, 1), _MOST_BOXES)
        by_width = width_shares(low.T, high.T, column(self.high - self.low)).T
        blame = np.nan_to_num(np.vstack(blames), posinf=0.0) + 1e-9 * by_width
        return np.nan_to_num(np.vstack(bounds), nan=np.inf), np.where(low < high, blame, -1).argmax(axis=1)


def _unread(name: str, low: float, high: float) -> Field:
    scale = (high - low) / ((1 << _UNREAD_BITS) - 1) or 1.0
    return replace(Field.of(name, Format(bits=_UNREAD_BITS, signed=False)), scale=scale, offset=low)
