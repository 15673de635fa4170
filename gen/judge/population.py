"""The user's rows as a population, from which the rows that fit and those that judge are both drawn."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.far_samples import FarSamples, peaks_of
from netlathe.gen.judge.made_up import Copies, Maker, jitter_width
from netlathe.gen.judge.rare import COMMON, class_gaps, near_the_classes, rare_neighbourhoods, stretch_classes
from netlathe.gen.judge.repeats import Repeats, repeats_in
from netlathe.gen.judge.runs import independent_domain
from netlathe.gen.judge.tensors import affordable, by_field
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import InputError
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import is_stateful, streams_of

Kind = Literal["real", "copies", "tails", "repeats", "ends", "across", "zero"]

FIT_ROWS, CHECK_ROWS = 6000, 20_000
MAX_CHECK_CELLS = 8_000_000
_MAX_CHECK_ROWS = 200_000
_MOST_ROWS = 200_000  # that are looked through for rare classes
DIFFERENCES_TO_COUNT = 60  # check rows enough to see this many at the tolerance, overall and in each class
_WINDOWS_A_STRETCH = 4
_FEWEST_TO_SPLIT = 5  # rows of a class; with fewer in one half, both halves make copies of them all
# How many rows of each kind are made, as shares of the ordinary ones.
_TAILS, _ENDS, ACROSS = 0.05, 0.04, 0.3
# Of a stream's check rows, the share that may be real, and the jitter of the rest. Networks on tensors are far surer
# of their training rows than of new ones, and these bring the near decisions up to the rate on the benchmarks' new rows.
_REAL_IN_A_STREAM, _STREAM_JITTER = 0.25, 0.35
# The fit needs such copies too, or they saturate its sums. With more of them, it follows new real rows less well.
_REAL_IN_A_STREAMS_FIT = 0.75
JUDGING_SEED = 0  # the rows that judge do not change with --seed, so neither does what can be met
_DRAWS_A_COPY = 6  # near a rare class, of which the nearest are kept
_NONE = np.empty(0, np.intp)


class Batch(NamedTuple):
    kind: Kind
    stretches: Floats
    weights: Floats  # for each stretch
    starts: Codes = _NONE  # of the real stretches that these were made from, if any


def evenly(kind: Kind, stretches: Floats) -> Batch:
    return Batch(kind, stretches, np.full(len(stretches), 1 / max(len(stretches), 1)))


def _repeats(model: Model, given: Floats) -> Repeats:
    return Repeats.none(given) if model.is_series else repeats_in(given)


def domain_of(model: Model, given: Floats, options: Options) -> Domain:
    if is_stateful(model):
        return independent_domain(model, given, options)
    return Domain(model, given, _repeats(model, given).distinct, options)


def field_domain(model: Model, given: Floats, options: Options) -> Domain:
    """With a column for each input field."""
    if not (stream := streams_of(model)[0]):
        return domain_of(model, given, options)
    frame, steps = by_field(model, given)
    return Domain(
        frame, steps, steps, options, peaks_of(stream, given) if options.builds_scores(model) else None
    )


class Population:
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
        self.domain = Domain(model, given, self.rows, options)
        self.far = None
        if (stream := streams_of(model)[0]) and self.domain.numeric:
            self.far = FarSamples(stream, self.rows, field_domain(model, given, options))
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

    def like_the_rows(self, half: Codes, count: int, rare_count: int, maker: Maker) -> tuple[Batch, Batch]:
        """Real stretches, and noisy copies that bring them to `count` samples and `rare_count` a rare class.

        This is stratified sampling: the weights undo the larger share that the rare classes get.
        """
        strata, of = np.unique(self.near[half], return_inverse=True)
        shares = np.array([np.mean(self.near == stratum) for stratum in strata])
        extra = np.where(strata == COMMON, 0, np.maximum(rare_count - count * shares, 0))
        extra *= min(1.0, count / 2 / max(extra.sum(), 1))
        wanted = np.ceil((count * shares + extra) / self.each).astype(np.intp)
        draws = 1 if affordable(self.model) else _DRAWS_A_COPY  # many more are made than will be kept
        most, least_jitter = np.inf, 0.0
        if streams_of(self.model)[0]:
            most = min(_REAL_IN_A_STREAM * self.check_rows, _REAL_IN_A_STREAMS_FIT * count)
            least_jitter = _STREAM_JITTER
        most_real = np.minimum(np.bincount(of), np.where(strata == COMMON, most, np.inf))
        reals, times = np.minimum(wanted, most_real).astype(np.intp), np.where(strata == COMMON, 1, draws)
        made = (wanted - reals) * times
        real, drawn = [], []
        for n, number in enumerate(made):
            starts = self.starts[maker.generator.permutation(half[of == n])]
            real.append(starts[: reals[n]])
            width = max(float(jitter_width(len(starts) * self.each)), least_jitter)
            drawn.append(maker.noisy(np.resize(np.roll(starts, -reals[n]), number), width, self.length))
        weights, starts = shares / shares.sum() / wanted, np.concatenate(real)
        copies = Copies(*map(np.concatenate, zip(*drawn, strict=True)))
        theirs = (weights / times).repeat(made)
        if (first := made[times == 1].sum()) < len(theirs):
            # Of the rest, only one in `draws` is kept: mostly those nearest to the rare classes.
            gaps = class_gaps(self.model, copies.take(slice(first, None)), self.length, maker)
            kept, thinned = near_the_classes(gaps, theirs[first:], strata[strata != COMMON], draws)
            copies = copies.take(np.append(np.arange(first), first + kept))
            theirs = np.append(theirs[:first], thinned)
        return (
            Batch("real", maker.stretches(starts, self.length), weights.repeat(reals), starts),
            Batch("copies", maker.made(copies, self.length), theirs, copies.starts),
        )

    def unlike_the_rows(self, count: int, maker: Maker) -> Iterator[Batch]:
        """The rows that a sample of `count` would miss or misjudge."""
        often = self.often[:, None].repeat(self.model.window, axis=1)
        yield Batch("repeats", often, self.often_shares)
        commonest = 2 / min(self.samples, 2 * FIT_ROWS)  # rarer values may well be missing from the fit
        far, generator = self.far, maker.generator
        if far:
            tails = far.in_the_tails(commonest, int(_TAILS * count), generator)
        else:
            # A streamed classifier's far samples are too few to matter, since each changes one decision at most.
            tails = maker.in_the_tails(0 if streams_of(self.model)[0] else commonest, int(_TAILS * count))
        # One far value is in as many windows as a stretch has samples, and spoils them all.
        yield Batch(
            "tails", tails.stretches, tails.weights * (tails.stretches.shape[1] - self.model.window + 1)
        )
        ends = int(_ENDS * count)
        yield evenly("ends", far.at_the_ends(ends, generator) if far else maker.at_the_ends(ends))
        yield evenly("across", maker.across_the_ranges(int(ACROSS * count), self.length))
        yield evenly("zero", maker.at_zero(far.channels if far else self.domain))


def _check_count(model: Model, options: Options) -> int:
    features = max(model.feature_count, len(model.outputs))
    wanted = max(CHECK_ROWS, DIFFERENCES_TO_COUNT * 100 / (options.tolerance or 100))
    return int(min(wanted, _MAX_CHECK_ROWS, max(MAX_CHECK_CELLS // features, FIT_ROWS)))
