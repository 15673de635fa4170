"""The rows that the quantiser fits, and the others on which it is judged."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.made_up import Maker, jitter_width
from netlathe.gen.judge.rare import COMMON, rare_neighbourhoods, stretch_classes
from netlathe.gen.judge.repeats import OFTEN, Repeats, repeats_in
from netlathe.gen.judge.runs import Runs, in_runs, independent_domain
from netlathe.gen.judge.tensors import affordable, by_field
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph, is_stateful, streams_of

_log = logging.getLogger(__name__)
Kind = Literal["real", "copies", "tails", "repeats", "ends", "across", "zero"]

FIT_ROWS, CHECK_ROWS = 6000, 20_000
MAX_CHECK_CELLS = 8_000_000
_MAX_CHECK_ROWS = 200_000
_MOST_ROWS = 200_000  # that are looked through for rare classes
_DIFFERENCES_TO_COUNT = 60  # check rows enough to see this many at the tolerance, overall and in each class
_WINDOWS_A_STRETCH = 4
_FEWEST_TO_SPLIT = 5  # rows of a class; with fewer in one half, both halves make copies of them all
# How many rows of each kind are made, as shares of the ordinary ones.
_TAILS, _ENDS, _ACROSS = 0.05, 0.04, 0.3
# What each kind weighs in the fit, beside the ordinary rows. Set with `bench promises`, for the fewest LUTs.
_WEIGHTS: dict[Kind, float] = {"ends": 0.1, "across": 0.5, "zero": 0.05}
_RARE_CHECK_ROWS = 3300
_RARE_FIT_ROWS, _RARE_FIT_WEIGHT = 1200, 0.7
# Of a stream's check rows, the share that may be real, and the jitter of the rest. Networks on tensors are far surer
# of their training rows than of new ones, and these bring the near decisions up to the rate on the benchmarks' new rows.
_REAL_IN_A_STREAM, _STREAM_JITTER = 0.25, 0.35
_FIT_STEPS, _CHECK_STEPS = 16_384, 131_072  # in all the runs of a model whose state lasts from row to row
JUDGING_SEED = 0  # the rows that judge do not change with --seed, so neither does what can be met


class Samples(NamedTuple):
    """Rows to feed in order, and which of them count: those whose window is full and unbroken."""

    rows: Floats
    counted: Codes | slice

    @classmethod
    def all_of(cls, rows: Floats) -> "Samples":
        return cls(rows, slice(None))


class Group(NamedTuple):
    """Some of the check rows."""

    rows: Codes
    weights: Floats  # the share of new rows that each stands for
    origins: Codes  # copies of one real row share a number, since they are not independent


@dataclass(frozen=True, eq=False)
class Source:
    """The rows behind the features of a model with categories or a window."""

    frame: Model
    given: Floats
    fit: Samples
    check: Samples


@dataclass(frozen=True, eq=False)
class Calibration:
    """Arrays [row, feature]. `fit` and `check` are made from separate halves of the user's rows."""

    given: Floats  # the user's rows
    fit: Floats
    weights: Floats  # [row of `fit`]: how much each counts, about 1 for an ordinary row
    check: Floats
    groups: Mapping[Kind, Group]  # the kinds of row in `check`
    class_shares: Floats  # of the float model's decisions on the distinct rows; the last is of no class
    whole: Floats  # which features hold only whole numbers
    ends: Floats  # [2, feature]: the least and the greatest value that the core is to follow
    domain: Domain  # by column
    source: Source | None = None  # none where the features are just the columns
    run_length: int | None = None  # for a state that lasts: `fit` and `check` are runs of this many rows
    # What a lowering has worked out from these rows, for the next one with other widths.
    studies: dict[Any, Any] = field(default_factory=dict, init=False)


class _Batch(NamedTuple):
    kind: Kind
    stretches: Floats
    weights: Floats  # for each stretch
    starts: Codes | None = None  # of the real stretches that these were made from


def _evenly(kind: Kind, stretches: Floats) -> _Batch:
    return _Batch(kind, stretches, np.full(len(stretches), 1 / max(len(stretches), 1)))


def _repeats(model: Model, given: Floats) -> Repeats:
    return Repeats.none(given) if model.is_series else repeats_in(given)


def domain_of(model: Model, given: Floats, options: Options) -> Domain:
    if is_stateful(model):
        return independent_domain(model, given, options)
    return Domain(model, given, _repeats(model, given).distinct, options)


def field_domain(model: Model, given: Floats, options: Options) -> Domain:
    """With a column for each input field."""
    frame, steps = by_field(model, given)
    return domain_of(model, given, options) if frame is model else Domain(frame, steps, steps, options)


class _Population:
    """The user's rows as stretches: each repeat counted once, and in two halves that share the rare classes."""

    def __init__(self, model: Model, given: Floats, options: Options) -> None:
        self.model, self.given, window = model, given, model.window
        if len(given) <= window and model.is_series:
            raise InputError(
                f"The model reads {window} rows at a time, and the table has {len(given)}.\n"
                f"Give --data more than {window} rows of the series."
            )
        self.rows, self.often, self.often_shares = _repeats(model, given)
        self.fit_rows, self.check_rows = FIT_ROWS, _check_count(model, options)
        if most := affordable(model):
            self.fit_rows, self.check_rows = min(most.fit, FIT_ROWS), min(most.check, self.check_rows)
        self.most_real, self.least_jitter = (
            (_REAL_IN_A_STREAM * self.check_rows, _STREAM_JITTER) if streams_of(model)[0] else (np.inf, 0.0)
        )
        self.domain = Domain(model, given, self.rows, options)
        self.judging = self.maker(JUDGING_SEED, 0)
        self.samples = len(self.rows) - window + 1
        self.each = max(min((_WINDOWS_A_STRETCH - 1) * (window - 1) + 1, self.samples // 2), 1)
        self.length = self.each + window - 1
        starts = (
            np.linspace(0, self.samples - self.each, -(-self.samples // self.each)).round().astype(np.intp)
        )
        order = self.judging.generator.permutation(len(starts))[: _MOST_ROWS // self.each + 2]
        self.starts = starts[np.sort(order) if model.is_series else order]
        self.near, self.shares = np.full(len(order), COMMON), np.empty(0)
        if model.labels:
            bases = self.judging.stretches(self.starts, self.length)
            classes = stretch_classes(model, bases)
            self.shares = np.bincount(classes.ravel(), minlength=len(model.labels) + 1) / classes.size
            self.near = rare_neighbourhoods(model, bases, classes, self.shares, self.judging)
            self.members = (classes == self.near[:, None]).any(axis=1)
        else:
            self.members = np.zeros(len(order), bool)

    def maker(self, *seed: int) -> Maker:
        return Maker(self.rows, self.model.window, self.domain, np.random.default_rng(seed))

    def halves(self) -> tuple[Codes, Codes]:
        """The stretches to fit and those to judge on. A series is judged on its later half."""
        count = len(self.starts)
        held = np.arange(count) >= count / 2
        if not self.model.is_series:
            held[np.lexsort((self.members, self.near))] = np.arange(count) % 2
        size = len(self.shares) + 1  # the last place is that of COMMON
        fewest = np.minimum(
            *(np.bincount(self.near[half & self.members], minlength=size) for half in (held, ~held))
        )
        shared = (self.near != COMMON) & (fewest[self.near] < _FEWEST_TO_SPLIT) | (count == 1)
        return np.flatnonzero(~held | shared), np.flatnonzero(held | shared)

    def like_the_rows(self, half: Codes, count: int, rare_count: int, maker: Maker) -> tuple[_Batch, _Batch]:
        """Real stretches, and noisy copies that bring them to `count` samples and `rare_count` a rare class.

        This is stratified sampling: the weights undo the larger share that the rare classes get.
        """
        strata, of, sizes = np.unique(self.near[half], return_inverse=True, return_counts=True)
        shares = np.array([np.mean(self.near == stratum) for stratum in strata])
        extra = np.where(strata == COMMON, 0, np.maximum(rare_count - count * shares, 0))
        extra *= min(1.0, count / 2 / max(extra.sum(), 1))
        wanted = np.ceil((count * shares + extra) / self.each).astype(np.intp)
        picks = [np.resize(maker.generator.permutation(half[of == n]), wanted[n]) for n in range(len(strata))]
        reals = np.where(strata == COMMON, np.minimum(sizes, self.most_real), sizes)
        real = np.concatenate([np.arange(want) < size for want, size in zip(wanted, reals, strict=True)])
        starts, weights = self.starts[np.concatenate(picks)], (shares / shares.sum() / wanted).repeat(wanted)
        widths = np.maximum(jitter_width(sizes * self.each), self.least_jitter).repeat(wanted)[~real]
        stretches = maker.stretches(starts, self.length)
        return (
            _Batch("real", stretches[real], weights[real], starts[real]),
            _Batch("copies", maker.noisy(stretches[~real], widths), weights[~real], starts[~real]),
        )

    def unlike_the_rows(self, count: int, maker: Maker) -> Iterator[_Batch]:
        """The rows that a sample of `count` would miss or misjudge."""
        often = self.often[:, None].repeat(self.model.window, axis=1)
        yield _Batch("repeats", often, self.often_shares)
        commonest = 2 / min(self.samples, 2 * FIT_ROWS)  # rarer values may well be missing from the fit
        # Every step of a stream is one more sight of its channels, which leaves little of their tails unseen.
        tails = maker.in_the_tails(0 if streams_of(self.model)[0] else commonest, int(_TAILS * count))
        # One far value is in as many windows as a stretch has samples, and spoils them all.
        yield _Batch(
            "tails", tails.stretches, tails.weights * (tails.stretches.shape[1] - self.model.window + 1)
        )
        yield _evenly("ends", maker.at_the_ends(int(_ENDS * count)))
        yield _evenly("across", maker.across_the_ranges(int(_ACROSS * count), self.length))
        yield _evenly("zero", maker.at_zero())


def _joined(batches: list[_Batch], window: int) -> tuple[Samples, dict[Kind, Group]]:
    groups, ages, first = {}, [], 0
    for kind, stretches, weights, starts in batches:
        count, length, _ = stretches.shape
        each = length - window + 1
        rows = first + np.arange(count * each)
        # Real rows are numbered upwards by their place, and the others downwards.
        origins = -1 - rows if starts is None else (starts[:, None] + np.arange(each)).ravel()
        groups[kind] = Group(rows, (weights / each).repeat(each), origins)
        ages.append(np.tile(np.arange(length), count))
        first += len(rows)
    fed = np.concatenate([batch.stretches.reshape(-1, batch.stretches.shape[2]) for batch in batches])
    return Samples(fed, np.flatnonzero(np.concatenate(ages) >= window - 1)), groups


def _narrowness(model: Model, domain: Domain, given: Floats, stretches: Floats, fed_to: Model) -> float:
    """How much smaller the ordinary rows' range is than that of these rows, against which their error counts."""
    if not len(stretches):
        return 0.0
    if not domain.numeric:
        seen, wanted = np.ptp(domain.seen, axis=0), np.ptp(domain.ends, axis=0)
        drawn = domain.is_declared & ~domain.drifting
        return float(np.linalg.norm(seen[drawn]) / np.linalg.norm(wanted[drawn]) or 1)
    fed = stretches.reshape(-1, stretches.shape[2])
    there = np.ptp(fed_to.feature_scores(model.features(fed)), axis=0)
    ordinary = output_ranges(model, given)
    return float((ordinary / np.maximum(there, ordinary)).max())


def _fit_rows(population: _Population, half: Codes, seed: int) -> tuple[Samples, Floats]:
    maker, each = population.maker(seed, 1), population.each
    ordinary = population.like_the_rows(
        half, population.fit_rows, _RARE_FIT_ROWS * population.fit_rows // FIT_ROWS, maker
    )
    rare = population.starts[population.near != COMMON]
    least = _RARE_FIT_WEIGHT * each / population.fit_rows
    batches = [
        b._replace(weights=np.maximum(b.weights, least * np.isin(np.asarray(b.starts), rare)))
        for b in ordinary
    ]
    for batch in population.unlike_the_rows(population.fit_rows, maker):
        if batch.kind == "repeats":  # only what they weigh beyond the other rows
            beyond = batch.weights - 1 / population.samples
            batch = _Batch(batch.kind, batch.stretches[beyond > OFTEN / 2], beyond[beyond > OFTEN / 2])
        elif batch.kind in ("ends", "across"):
            model = population.model
            narrowness = _narrowness(model, population.domain, population.given, batch.stretches, model)
            batch = batch._replace(weights=batch.weights * narrowness**2)
        batches.append(batch._replace(weights=batch.weights * _WEIGHTS.get(batch.kind, 1)))
    (fed, counted), groups = _joined(batches, population.model.window)
    weights = np.concatenate([group.weights for group in groups.values()])
    # Shuffled, since a lowering that cannot afford all the rows takes the first.
    order = maker.generator.permutation(len(weights))
    return Samples(fed, np.asarray(counted)[order]), weights[order] / weights.mean()


def _check_count(model: Model, options: Options) -> int:
    features = max(len(model.layout), len(model.outputs))
    wanted = max(CHECK_ROWS, _DIFFERENCES_TO_COUNT * 100 / (options.tolerance or 100))
    return int(min(wanted, _MAX_CHECK_ROWS, max(MAX_CHECK_CELLS // features, FIT_ROWS)))


def _feature_ends(model: Model, domain: Domain, features: Floats) -> Floats:
    columns = [feature.column for feature in model.layout]
    plain = ~(domain.categorical | domain.drifting)[columns]
    return np.where(plain, domain.ends[:, columns], [features.min(axis=0), features.max(axis=0)])


def _over_runs(given: Floats, options: Options, model: Graph) -> Calibration:
    """For a state that lasts from row to row. Only made-up runs are fitted, so all the real ones can judge."""
    runs, most = Runs(model, given, options), affordable(model)
    domain, length = runs.domain, runs.length
    if not runs.forgets:
        _log.warning(
            f"the model's state does not forget its past, so the core's error may grow with time. "
            f"The tolerance is kept for {length:,} rows from reset.\nGive a longer --data to keep it for longer."
        )

    unusual: Kind = "across" if domain.is_declared.any() else "ends"

    def made_up(count: int, *seed: int) -> list[_Batch]:
        generator = np.random.default_rng(seed)
        copies = _evenly("copies", runs.like_the_rows(count, generator))
        across = _evenly(unusual, runs.across_the_ranges(max(int(_ACROSS * count), 2), generator))
        zero = Maker(given, length, domain, generator).at_zero()
        return [copies._replace(starts=length * np.arange(count)), across, _evenly("zero", zero)]

    copies, across, zero = made_up(runs.count(most.fit if most else _FIT_STEPS, 1), options.seed, 1)
    fitted = in_runs(model, length)
    weight = _WEIGHTS[unusual] * _narrowness(model, domain, given, across.stretches, fitted) ** 2
    batches = [
        copies,
        across._replace(weights=across.weights * weight),
        zero._replace(weights=zero.weights * _WEIGHTS["zero"]),
    ]
    (fit, _), groups = _joined(batches, 1)
    weights = np.concatenate([group.weights for group in groups.values()])
    count = runs.count(min(most.check if most else _CHECK_STEPS, MAX_CHECK_CELLS // given.shape[1]))
    real, (copies, *others) = runs.real(count), made_up(count, JUDGING_SEED, 0)
    evenly = np.full(count, 1 / (count + len(real)))
    batches = [
        _Batch("real", real, evenly[: len(real)], length * (count + np.arange(len(real)))),
        copies._replace(weights=evenly),
        _evenly("tails", real[:0]),
        *others,
    ]
    (check, _), groups = _joined(batches, 1)
    groups = {kind: group._replace(origins=group.rows // length) for kind, group in groups.items()}
    if not runs.forgets:  # at rest it may drift or oscillate, so only its first answer is held to the limit
        groups["zero"] = Group(*(part[:1] for part in groups["zero"]))
    shares = np.empty(0)
    if model.labels:
        classes = fitted.classes(check[: real.size // given.shape[1]])
        shares = np.bincount(classes, minlength=len(model.labels) + 1) / len(classes)
    weights /= weights.mean()
    return Calibration(
        given, fit, weights, check, groups, shares, domain.whole, domain.ends, domain, None, length
    )


def calibration(given: Floats, options: Options, model: Model) -> Calibration:
    """`given` is [row, column], and has no strays."""
    if is_stateful(model):
        return _over_runs(given, options, model)
    population = _Population(model, given, options)
    fitted, held = population.halves()
    count, maker, domain = population.check_rows, population.judging, population.domain
    # Half of the copies around a class fall outside it, and a class may lose ten times the tolerance.
    rare_count = max(int(2 * _DIFFERENCES_TO_COUNT * 10 / (options.tolerance or 100)), _RARE_CHECK_ROWS)
    batches = [
        *population.like_the_rows(held, count, rare_count, maker),
        *population.unlike_the_rows(count, maker),
    ]
    check, groups = _joined(batches, model.window)
    fit, weights = _fit_rows(population, fitted, options.seed)
    fit_features, check_features = (model.features(rows)[counted] for rows, counted in (fit, check))
    if model.is_plain:
        features, whole, source = given, domain.whole, None
    else:
        real = maker.stretches(population.starts[: 2 * FIT_ROWS // population.each + 1], population.length)
        fed, counted = _joined([_evenly("real", real)], model.window)[0]
        features, source = model.features(fed)[counted], Source(model, given, fit, check)
        whole = domain.whole[[feature.column for feature in model.layout]]
    ends = _feature_ends(model, domain, features)
    return Calibration(
        features,
        fit_features,
        weights,
        check_features,
        groups,
        population.shares,
        whole,
        ends,
        domain,
        source,
    )
