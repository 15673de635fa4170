"""Whether a program keeps everything that `--tolerance` promises, sampling noise allowed for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netlathe.gen.judge.domain import ROWS_THAT_COVER
from netlathe.gen.judge.fidelity import answers_by_output, output_ranges
from netlathe.gen.judge.population import Kind
from netlathe.gen.judge.rare import RARE_SHARE
from netlathe.gen.judge.rows import Calibration, Group, Samples
from netlathe.gen.judge.runs import in_runs, tipping
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.design import Fidelity
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.names import quoted
from netlathe.reference.program import Program
from netlathe.reference.threads import in_threads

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
_UNLIKE: tuple[Kind, ...] = "across", "ends"  # whose errors count against the outputs' range on those rows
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


class _Sample:
    """A group as a cluster sample, in which the rows of one origin are a single draw."""

    def __init__(self, group: Group) -> None:
        order = np.argsort(group.origins, kind="stable")
        self.rows, self.weights = group.rows[order], group.weights[order]
        self.firsts = np.flatnonzero(np.diff(group.origins[order], prepend=np.inf))
        # As with Student's t, few real rows understate their own scatter.
        real = np.count_nonzero(group.origins[order[self.firsts]] >= 0) or len(self.firsts)
        self.errors = min(_LEAST_ERRORS + _ROWS_FOR_ONE_ERROR / real, _MOST_ERRORS)

    def upper(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted means of the check rows' `values` [row, output], and bounds that they should keep."""
        sums = values.T.take(self.rows, axis=1)  # along the last axis, all this is several times faster
        sums *= self.weights
        if len(self.firsts) < len(self.rows):
            sums = np.add.reduceat(sums, self.firsts, axis=1)
        means = sums.sum(axis=1)
        return means, means + self.errors * np.sqrt(np.vecdot(sums, sums))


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
        self._like = _Sample(self.like)
        self._unlike = {kind: _Sample(self.groups[kind]) for kind in _UNLIKE if kind in self.groups}
        self.classes = model.feature_classes(rows.check) if model.labels else None
        self.scores = model.scores(self.fed)[self.counted] if options.builds_scores(model) else None
        if self.scores is not None:
            self.ranges = output_ranges(unbroken, (rows.source or rows).given)
            # A format that the user dictates saturates by their choice, not by our error.
            for output, name in enumerate(model.outputs):
                if number := options.output_formats.get(name):
                    self.scores[:, output] = np.clip(self.scores[:, output], *number.ends)
            changes = self.scores - model.baseline(self.fed)[self.counted] if model.anchors else self.scores
            self._ranges_there = {
                kind: np.maximum(np.ptp(changes[sample.rows], axis=0), self.ranges)
                for kind, sample in self._unlike.items()
            }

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
        means, bounds = self._like.upper(losses)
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
        if across := self._unlike.get("across"):
            (figures["across_percent"],), (bound,) = across.upper(differs)
            yield bound, f"may change {bound:.3g}% of the decisions across the inputs' declared ranges"

    def _errors(self, scores: Callable[[slice], Floats], outputs: slice) -> dict[str, float]:
        """The greatest of each figure over some outputs, in percent of their ranges."""
        assert self.scores is not None
        like, ranges = self.like, self.ranges[outputs]
        errors = scores(outputs)
        errors -= self.scores[:, outputs]
        errors *= 100
        errors /= ranges
        squares, means = errors**2, errors.T.take(like.rows, axis=1) @ like.weights
        mean_square, bounds = self._overall(squares, 2)
        # The biases are fitted mostly to copies, whose noise can shift the mean error from that of real rows.
        seen = errors.T.take(self.real.rows, axis=1) @ self.real.weights
        ordinary = np.concatenate([self.rows.groups[kind].rows for kind in ("real", "copies")])
        found: dict[str, Floats | float] = {
            "rms_percent": mean_square**0.5,
            "bound": bounds**0.5,
            "worst_percent": np.abs(errors.T.take(ordinary, axis=1)),
            "mean_percent": np.abs([means, seen, self._with_repeats(errors, means)]),
        }
        if self.rows.run_length and self._tipping.any():
            usual = np.median(self._by_run(squares).mean(axis=1), axis=0)
            found["tipped"] = (usual + self._tipping[outputs] * np.sqrt(usual)) ** 0.5
        if zero := self.groups.get("zero"):
            found["zero_percent"] = np.abs(errors[zero.rows])
        for kind, sample in self._unlike.items():
            there = self._ranges_there[kind][outputs]
            found[kind], found[f"{kind} bound"] = (np.sqrt(m) * ranges / there for m in sample.upper(squares))
        return {name: float(np.max(figure)) for name, figure in found.items()}

    def _numbers(
        self, scores: Callable[[slice], Floats], figures: dict[str, float]
    ) -> Iterator[tuple[float, str]]:
        parts = in_threads(
            partial(self._errors, scores), cache_blocks(len(self.ranges), len(self.rows.check))
        )
        worst = {name: float(np.max([part[name] for part in parts])) for name in parts[0]}
        figures |= worst
        figures["overall"] = max(bound := worst["bound"], figures.get("overall", 0))
        yield bound, f"is {bound:.3g}% from the float model"
        if (tipped := worst.get("tipped")) is not None:
            yield tipped, f"may tip the model's state onto another course, and so be {tipped:.3g}% from it"
        mean = worst["mean_percent"]
        yield (
            mean / MEAN_TOLERANCES,
            (f"has a mean error of {mean:.3g}%, where {MEAN_TOLERANCES:g} of the tolerance is allowed"),
        )
        if (error := worst.get("zero_percent")) is not None:
            yield error, f"is {error:.3g}% from the float model at the all-zero input"
        if (across := worst.get("across bound")) is not None:
            figures["across_percent"] = max(worst["across"], figures.get("across_percent", 0))
            yield across, f"is {across:.3g}% from the float model across the inputs' declared ranges"
        if (rms := worst.get("ends")) is not None:
            yield (
                rms / _END_TOLERANCES,
                f"is {rms:.3g}% from the float model at the ends of the inputs' ranges",
            )

    def __call__(self, program: Program) -> Verdict:
        classes, scores = answers_by_output(self.model, program, self.fed, self.counted)
        figures: dict[str, float] = {}
        needs: list[tuple[float, str]] = []
        if self.classes is not None:
            given = np.minimum(np.asarray(classes), len(self.model.labels)).astype(np.intp)
            needs += self._decisions(self.classes, given, figures)
        if self.scores is not None:
            needs += self._numbers(scores, figures)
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
