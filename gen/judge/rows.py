"""The rows that the quantiser fits, and the others on which it is judged."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.fidelity import output_ranges
from netlathe.gen.judge.made_up import Maker
from netlathe.gen.judge.population import (
    ACROSS,
    DIFFERENCES_TO_COUNT,
    FIT_ROWS,
    JUDGING_SEED,
    MAX_CHECK_CELLS,
    Batch,
    Kind,
    Population,
    evenly,
)
from netlathe.gen.judge.rare import COMMON
from netlathe.gen.judge.repeats import OFTEN
from netlathe.gen.judge.runs import Runs, in_runs
from netlathe.gen.judge.tensors import affordable
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats, cache_blocks
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph, is_stateful
from netlathe.reference.threads import in_threads

_log = logging.getLogger(__name__)

# What each kind weighs in the fit, beside the ordinary rows. Set with `bench promises`, for the fewest LUTs.
_WEIGHTS: dict[Kind, float] = {"ends": 0.1, "across": 0.5, "zero": 0.05}
_RARE_CHECK_ROWS = 3300
_RARE_FIT_ROWS, _RARE_FIT_WEIGHT = 1200, 3.0
_FIT_STEPS, _CHECK_STEPS = 16_384, 131_072  # in all the runs of a model whose state lasts from row to row
_BLOCKS_A_COPY = 16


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

    @cached_property
    def extremes(self) -> Floats:
        """[2, feature]: the least and the greatest of the user's values."""
        return np.stack([self.given.min(axis=0), self.given.max(axis=0)])


def _stacked(parts: list[Floats]) -> Floats:
    """`np.concatenate` in threads, since first touching a wide table's memory takes longer than making its rows."""
    whole = np.empty((sum(map(len, parts)), parts[0].shape[1]))
    pairs = zip(np.split(whole, np.cumsum([len(part) for part in parts[:-1]], dtype=int)), parts, strict=True)
    blocks = (
        (to[rows], part[rows])
        for to, part in pairs
        for rows in cache_blocks(len(part), part.shape[1], _BLOCKS_A_COPY)
    )
    in_threads(lambda pair: np.copyto(*pair), blocks)
    return whole


def _joined(batches: list[Batch], window: int) -> tuple[Samples, dict[Kind, Group]]:
    groups, ages, first = {}, [], 0
    for kind, stretches, weights, starts in batches:
        count, length, _ = stretches.shape
        each = length - window + 1
        rows = first + np.arange(count * each)
        # Real rows are numbered upwards by their place, and the others downwards.
        origins = (starts[:, None] + np.arange(each)).ravel() if len(starts) else -1 - rows
        groups[kind] = Group(rows, (weights / each).repeat(each), origins)
        ages.append(np.tile(np.arange(length), count))
        first += len(rows)
    fed = _stacked([batch.stretches.reshape(-1, batch.stretches.shape[2]) for batch in batches])
    counted = np.flatnonzero(np.concatenate(ages) >= window - 1)
    return Samples(fed, counted if window > 1 else slice(None)), groups


def _narrowness(model: Model, domain: Domain, given: Floats, stretches: Floats) -> float:
    """How much smaller the ordinary rows' range is than that of these rows, against which their error counts."""
    if not len(stretches):
        return 0.0
    if not domain.numeric:
        seen, wanted = np.ptp(domain.seen, axis=0), np.ptp(domain.ends, axis=0)
        drawn = domain.is_declared & ~domain.drifting
        return float(np.linalg.norm(seen[drawn]) / np.linalg.norm(wanted[drawn]) or 1)
    fed = stretches.reshape(-1, stretches.shape[2])
    fed_to = in_runs(model, stretches.shape[1]) if is_stateful(model) else model
    there = np.ptp(fed_to.feature_scores(model.features(fed)), axis=0)
    ordinary = output_ranges(model, given)
    return float((ordinary / np.maximum(there, ordinary)).max())


def _fit_rows(population: Population, half: Codes, seed: int) -> tuple[Samples, Floats]:
    maker, each = population.maker(seed, 1), population.each
    ordinary = population.like_the_rows(
        half, population.fit_rows, _RARE_FIT_ROWS * population.fit_rows // FIT_ROWS, maker
    )
    rare = population.starts[population.near != COMMON]
    least = _RARE_FIT_WEIGHT * each / population.fit_rows
    batches = [b._replace(weights=np.maximum(b.weights, least * np.isin(b.starts, rare))) for b in ordinary]
    for batch in population.unlike_the_rows(population.fit_rows, maker):
        if batch.kind == "repeats":  # only what they weigh beyond the other rows
            beyond = batch.weights - 1 / population.samples
            batch = Batch(batch.kind, batch.stretches[beyond > OFTEN / 2], beyond[beyond > OFTEN / 2])
        elif batch.kind in ("ends", "across"):
            narrowness = _narrowness(population.model, population.domain, population.given, batch.stretches)
            batch = batch._replace(weights=batch.weights * narrowness**2)
        batches.append(batch._replace(weights=batch.weights * _WEIGHTS.get(batch.kind, 1)))
    (fed, counted), groups = _joined(batches, population.model.window)
    weights = np.concatenate([group.weights for group in groups.values()])
    # Shuffled, since a lowering that cannot afford all the rows takes the first.
    order = maker.generator.permutation(len(weights))
    return Samples(fed, np.arange(len(fed))[counted][order]), weights[order] / weights.mean()


def _feature_ends(model: Model, domain: Domain, features: Floats) -> Floats:
    columns = [feature.column for feature in model.layout]
    if (plain := ~(domain.categorical | domain.drifting)[columns]).all():
        return np.asarray(domain.ends[:, columns])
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

    def made_up(count: int, *seed: int) -> list[Batch]:
        generator = np.random.default_rng(seed)
        copies = evenly("copies", runs.like_the_rows(count, generator))
        across = evenly(unusual, runs.across_the_ranges(max(int(ACROSS * count), 2), generator))
        zero = Maker(given, length, domain, generator).at_zero(domain)
        return [copies._replace(starts=length * np.arange(count)), across, evenly("zero", zero)]

    copies, across, zero = made_up(runs.count(most.fit if most else _FIT_STEPS, 1), options.seed, 1)
    weight = _WEIGHTS[unusual] * _narrowness(model, domain, given, across.stretches) ** 2
    batches = [
        copies,
        across._replace(weights=across.weights * weight),
        zero._replace(weights=zero.weights * _WEIGHTS["zero"]),
    ]
    (fit, _), groups = _joined(batches, 1)
    weights = np.concatenate([group.weights for group in groups.values()])
    count = runs.count(min(most.check if most else _CHECK_STEPS, MAX_CHECK_CELLS // given.shape[1]))
    real, (copies, *others) = runs.real(count), made_up(count, JUDGING_SEED, 0)
    shares = np.full(count, 1 / (count + len(real)))
    batches = [
        Batch("real", real, shares[: len(real)], length * (count + np.arange(len(real)))),
        copies._replace(weights=shares),
        evenly("tails", real[:0]),
        *others,
    ]
    (check, _), groups = _joined(batches, 1)
    groups = {kind: group._replace(origins=group.rows // length) for kind, group in groups.items()}
    if not runs.forgets:  # at rest it may drift or oscillate, so only its first answer is held to the limit
        groups["zero"] = Group(*(part[:1] for part in groups["zero"]))
    shares = np.empty(0)
    if model.labels:
        classes = in_runs(model, length).classes(check[: real.size // given.shape[1]])
        shares = np.bincount(classes, minlength=len(model.labels) + 1) / len(classes)
    weights /= weights.mean()
    return Calibration(
        given, fit, weights, check, groups, shares, domain.whole, domain.ends, domain, None, length
    )


def calibration(given: Floats, options: Options, model: Model) -> Calibration:
    """`given` is [row, column], and has no strays."""
    if is_stateful(model):
        return _over_runs(given, options, model)
    population = Population(model, given, options)
    fitted, held = population.halves()
    count, maker, domain = population.check_rows, population.judging, population.domain
    # Half of the copies around a class fall outside it, and a class may lose ten times the tolerance.
    rare_count = max(int(2 * DIFFERENCES_TO_COUNT * 10 / (options.tolerance or 100)), _RARE_CHECK_ROWS)
    check, groups = _joined(
        [
            *population.like_the_rows(held, count, rare_count, maker),
            *population.unlike_the_rows(count, maker),
        ],
        model.window,
    )
    fit, weights = _fit_rows(population, fitted, options.seed)
    fit_features, check_features = (model.features(rows)[counted] for rows, counted in (fit, check))
    if model.is_plain:
        features, whole, source = given, domain.whole, None
    else:
        real = maker.stretches(population.starts[: 2 * FIT_ROWS // population.each + 1], population.length)
        fed, counted = _joined([evenly("real", real)], model.window)[0]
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
