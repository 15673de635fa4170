"""Whether a program keeps everything that `--tolerance` promises, sampling noise allowed for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netlathe.gen.judge.domain import ROWS_THAT_COVER
from netlathe.gen.judge.fidelity import answers, output_ranges
from netlathe.gen.judge.population import Kind
from netlathe.gen.judge.rare import RARE_SHARE
from netlathe.gen.judge.rows import Calibration, Group, Samples
from netlathe.gen.judge.runs import in_runs, tipping
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.design import Fidelity
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.names import quoted
from netlathe.reference.program import Program

# What is allowed, in tolerances: of a class's decisions, as the mean error, and with an input at an end of its range.
CLASS_TOLERANCES, MEAN_TOLERANCES, _END_TOLERANCES = 10, 0.2, 1.5
_LEAST_ERRORS = 2.0  # 1.645 would do for one trial, but the search keeps the luckiest of several
# With so many rows in all, or of a class, the margin has one standard error more. Set with `bench promises`.
_ROWS_FOR_ONE_ERROR, _CLASS_ROWS_FOR_ONE_ERROR, _MOST_ERRORS = 250, 80, 2.5
_FEWEST_ROWS = 10  # of a class; with fewer, its figures are uncertain by a third or more
_LOOSE_TOLERANCE = 1.0  # percent
_USUAL_SWELLING = 2
# Times the error; copies of a few rows miss regions, which their scatter does not show.
_MOST_FOR_FEW_ROWS = 2.0
_RUNS_THAT_KEEP_IT = 0.98
_UNSEEN_SHARE = 1e-3  # stands in for the share of a class that no row has


@dataclass(frozen=True)
class Verdict:
    fidelity: Fidelity
    bound: float  # percent: the least tolerance that new rows should keep
    cause: str  # which promise sets it, as a phrase that follows "the design"
    # The bound of all the decisions and the RMS error alone, which varies smoothly with the noise.
    overall: float


def _cluster_variances(group: Group, values: Floats, labels: Codes, size: int) -> Floats:
    """By label, the variance of the weighted sum of `values`, with each origin's rows as one draw."""
    clusters, which = np.unique(group.origins * size + labels, return_inverse=True)
    sums = np.bincount(which, group.weights * values, len(clusters))
    return np.asarray(np.bincount(clusters % size, sums**2, size), np.float64)


def _upper(group: Group, values: Floats) -> tuple[Floats, Floats]:
    """The weighted means of the check rows' `values` [row, output], and bounds that they should keep."""
    order = np.argsort(group.origins, kind="stable")
    firsts = np.flatnonzero(np.diff(group.origins[order], prepend=np.inf))
    sums = values[group.rows[order]]
    sums *= group.weights[order, None]
    if len(firsts) < len(order):  # along the last axis, this is several times faster
        sums = np.add.reduceat(np.ascontiguousarray(sums.T), firsts, axis=1).T
    # As with Student's t, few real rows understate their own scatter.
    real = np.count_nonzero(group.origins[order[firsts]] >= 0) or len(firsts)
    errors = min(_LEAST_ERRORS + _ROWS_FOR_ONE_ERROR / real, _MOST_ERRORS)
    return sums.sum(axis=0), sums.sum(axis=0) + errors * np.linalg.norm(sums, axis=0)


class Judge:
    """The float model's answers on the check rows, against which each candidate is set."""

    def __init__(self, model: Model, rows: Calibration, options: Options) -> None:
        unbroken, model = model, in_runs(model, rows.run_length) if isinstance(model, Graph) else model
        self.model, self.rows, self.options = model, rows, options
        self.fed, self.counted = rows.source.check if rows.source else Samples.all_of(rows.check)
        self.groups = {kind: group for kind, group in rows.groups.items() if len(group.rows)}
        like = Group(
            *map(np.concatenate, zip(*(rows.groups[k] for k in ("real", "copies", "tails")), strict=True))
        )
        self.like, self.real = (
            g._replace(weights=g.weights / g.weights.sum()) for g in (like, self.groups["real"])
        )
        self.classes = model.feature_classes(rows.check) if model.labels else None
        self.scores = model.scores(self.fed)[self.counted] if options.builds_scores(model) else None
        if self.scores is not None:
            self.ranges = output_ranges(unbroken, (rows.source or rows).given)
            # A format that the user dictates saturates by their choice, not by our error.
            for output, name in enumerate(model.outputs):
                if number := options.output_formats.get(name):
                    self.scores[:, output] = np.clip(self.scores[:, output], *number.ends)
            self.changes = self.scores - model.baseline(self.fed)[self.counted]

    @cached_property
    def _spared(self) -> Codes:
        """The classes that get only the usual margin, though they have very few rows.

        Their full margin would set every width. A user who asks for a loose tolerance wants a small core, and a better
        known rare class already keeps the rare boundaries fine.
        """
        shares = self.rows.class_shares
        scarce = shares * self.rows.domain.rows < _FEWEST_ROWS
        return scarce & (self.options.tolerance > _LOOSE_TOLERANCE) & (~scarce & (shares < RARE_SHARE)).any()

    @cached_property
    def _margins(self) -> Floats:
        """For each class, the standard errors to add: more for few rows, which also understate their own scatter."""
        rows = np.maximum(self.rows.class_shares * self.rows.domain.rows, 1)
        return np.where(self._spared, 1, np.clip(_CLASS_ROWS_FOR_ONE_ERROR / rows, 1, _MOST_ERRORS))

    def _by_run(self, values: Floats) -> Floats:
        """The ordinary ones of the check rows' `values`, as [run, row, column]."""
        return values[self.like.rows].reshape(-1, self.rows.run_length or 1, values.shape[1])

    @cached_property
    def _tipping(self) -> Floats:
        return tipping(self.model, self._by_run(self.fed), self.ranges)

    def _with_repeats(self, values: Floats, usual: Floats) -> Floats:
        """The means of `values` [row, output] where each row comes as often as it does in the table."""
        if not (repeats := self.groups.get("repeats")):
            return usual
        return np.asarray(repeats.weights @ values[repeats.rows] + (1 - repeats.weights.sum()) * usual)

    def _overall(self, losses: Floats, power: int = 1) -> tuple[float, Floats]:
        """The greatest mean of `losses` [row, output], and a bound for each output on new rows.

        The losses are errors to this `power`.
        """
        means, bounds = _upper(self.like, losses)
        bounds = (
            bounds * np.clip((ROWS_THAT_COVER / self.rows.domain.rows) ** 0.5, 1, _MOST_FOR_FEW_ROWS) ** power
        )
        seen = self.real.weights @ losses[self.real.rows]
        if self.rows.run_length:
            # A user sees one run at a time, and a burst of errors can spoil it while the mean stays low.
            bounds = np.maximum(
                bounds, np.quantile(self._by_run(losses).mean(axis=1), _RUNS_THAT_KEEP_IT, axis=0)
            )
        return float(means.max()), np.max([bounds, seen, self._with_repeats(losses, bounds)], axis=0)

    def _by_class(self, wanted: Codes, given: Codes, labels: Codes) -> tuple[Floats, Floats]:
        """For each class, the changed decisions that have this label, as shares of its own; and their bounds."""
        like, seen, size = self.like, self.rows.class_shares, len(self.rows.class_shares)
        # A few rows tell a class's share only roughly, so the check rows' own is taken, as far as the margin leaves
        # room. Noise can also swell a class many times over, as it does an autoencoder's alarms. The rows at the
        # class's edge then multiply too, though by less, so the share is taken halfway between.
        made = np.bincount(wanted[like.rows], like.weights, size)
        room = _MOST_ERRORS - self._margins * ~self._spared
        plausible = seen + room * np.sqrt(seen / self.rows.domain.rows)
        swollen = np.sqrt(seen * made / _USUAL_SWELLING)
        shares = np.where(
            seen > 0, np.maximum(np.clip(made, seen / _USUAL_SWELLING, plausible), swollen), _UNSEEN_SHARE
        )
        changed = Group(*(part[(wanted != given)[like.rows]] for part in like))
        totals = np.bincount(labels[changed.rows], changed.weights, size)
        # The error of a ratio: a real row that adds to the changes mostly adds to the class as well.
        both = Group(*map(np.concatenate, zip(changed, like, strict=True)))
        residuals = np.concatenate([np.ones(len(changed.rows)), -(totals / shares)[wanted[like.rows]]])
        owners = np.concatenate([labels[changed.rows], wanted[like.rows]])
        errors = _cluster_variances(both, residuals, owners, size) ** 0.5
        bounds = (totals + self._margins * errors) / shares
        if repeats := self.groups.get("repeats"):
            rest = (1 - repeats.weights.sum()) * shares
            often = np.bincount(labels[repeats.rows], repeats.weights * (wanted != given)[repeats.rows], size)
            whole = np.bincount(wanted[repeats.rows], repeats.weights, size) + rest
            bounds = np.maximum(bounds, (often + rest * bounds) / np.maximum(whole, shares * _UNSEEN_SHARE))
        return totals / shares, bounds

    def _decisions(
        self, wanted: Codes, given: Codes, figures: dict[str, float]
    ) -> Iterator[tuple[float, str]]:
        differs = 100.0 * (wanted != given)[:, None]
        figures["differing_percent"], bounds = self._overall(differs)
        figures["overall"] = bounds[0]
        yield bounds[0], f"may change {bounds[0]:.3g}% of the float model's decisions"
        names = [*map(quoted, self.model.labels), "no class"]
        lost, added = (self._by_class(wanted, given, labels) for labels in (wanted, given))
        known = self.rows.class_shares > 0  # nothing is known of the rows that another class would have
        figures["class_percent"] = 100 * float(np.max([lost[0] * known, added[0] * known]))
        for verb, bounds in (("lose", 100 * lost[1] * known), ("add", 100 * added[1])):
            worst = int(bounds.argmax())
            yield (
                bounds[worst] / CLASS_TOLERANCES,
                (
                    f"may {verb} {bounds[worst]:.3g}% of the decisions for {names[worst]}, "
                    f"where {CLASS_TOLERANCES} times the tolerance is allowed"
                ),
            )
        if across := self.groups.get("across"):
            (figures["across_percent"],), (bound,) = _upper(across, differs)
            yield bound, f"may change {bound:.3g}% of the decisions across the inputs' declared ranges"

    def _rms_there(self, kind: Kind, squares: Floats) -> tuple[float, float]:
        """The RMS error in percent on one kind of rows, against the outputs' range there; and its bound."""
        group = self.groups[kind]
        there = np.maximum(np.ptp(self.changes[group.rows], axis=0), self.ranges)
        rms, bound = (np.sqrt(mean) * self.ranges / there for mean in _upper(group, squares))
        return float(rms.max()), float(bound.max())

    def _numbers(self, errors: Floats, figures: dict[str, float]) -> Iterator[tuple[float, str]]:
        """`errors` are in percent of the outputs' ranges."""
        squares, like = errors**2, self.like
        mean_square, bounds = self._overall(squares, 2)
        ordinary = np.concatenate([self.rows.groups[kind].rows for kind in ("real", "copies")])
        figures["rms_percent"], figures["worst_percent"] = mean_square**0.5, np.abs(errors[ordinary]).max()
        figures["overall"] = max(bounds.max() ** 0.5, figures.get("overall", 0))
        yield bounds.max() ** 0.5, f"is {bounds.max() ** 0.5:.3g}% from the float model"
        if self.rows.run_length and self._tipping.any():
            usual = np.median(self._by_run(squares).mean(axis=1), axis=0)
            tipped = float((usual + self._tipping * np.sqrt(usual)).max() ** 0.5)
            yield tipped, f"may tip the model's state onto another course, and so be {tipped:.3g}% from it"
        means = like.weights @ errors[like.rows]
        mean = figures["mean_percent"] = np.abs([means, self._with_repeats(errors, means)]).max()
        yield (
            mean / MEAN_TOLERANCES,
            (f"has a mean error of {mean:.3g}%, where {MEAN_TOLERANCES:g} of the tolerance is allowed"),
        )
        if zero := self.groups.get("zero"):
            error = figures["zero_percent"] = np.abs(errors[zero.rows]).max()
            yield error, f"is {error:.3g}% from the float model at the all-zero input"
        if "across" in self.groups:
            rms, bound = self._rms_there("across", squares)
            figures["across_percent"] = max(rms, figures.get("across_percent", 0))
            yield bound, f"is {bound:.3g}% from the float model across the inputs' declared ranges"
        if "ends" in self.groups:
            rms, _ = self._rms_there("ends", squares)
            yield (
                rms / _END_TOLERANCES,
                f"is {rms:.3g}% from the float model at the ends of the inputs' ranges",
            )

    def __call__(self, program: Program) -> Verdict:
        classes, scores = answers(self.model, program, self.fed, self.counted)
        figures: dict[str, float] = {}
        needs: list[tuple[float, str]] = []
        if self.classes is not None:
            given = np.minimum(np.asarray(classes), len(self.model.labels)).astype(np.intp)
            needs += self._decisions(self.classes, given, figures)
        if self.scores is not None:
            needs += self._numbers(100 * (scores - self.scores) / self.ranges, figures)
        found = {name: float(figure) for name, figure in figures.items()}
        fidelity = Fidelity(
            rows=len(self.like.rows),
            jittered_rows=len(self.like.rows) - len(self.real.rows),
            tolerance_percent=None if self.options.fixes_a_width else self.options.tolerance,
            differing_percent=found.get("differing_percent"),
            class_percent=found.get("class_percent"),
            rms_percent=found.get("rms_percent"),
            worst_percent=found.get("worst_percent"),
            mean_percent=found.get("mean_percent"),
            zero_percent=found.get("zero_percent"),
            across_percent=found.get("across_percent"),
        )
        bound, cause = max(needs, key=lambda need: need[0])
        return Verdict(fidelity, float(bound), cause, found["overall"])
