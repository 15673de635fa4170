"""The student for regressions: a sum of small tables, each addressed by the top bits of a few inputs.

It is a generalised additive model with interactions, as in HGQ-LUT and KANELE. A table follows any curve at one LUT
for each bit of its words, where a shift-add network spends several neurons on it.
"""

import numpy as np

from netlathe.gen.judge.accuracy import target_ranges
from netlathe.gen.judge.domain import whole_columns
from netlathe.gen.quantise.baseline import options_for_changes
from netlathe.learn.shrink.additive.backfitting import Sum, widest
from netlathe.learn.shrink.additive.program import program_of
from netlathe.learn.shrink.additive.signals import Address, window_choices
from netlathe.learn.shrink.copies import draw, noisy_copies, usual_noise
from netlathe.learn.shrink.front import Candidate, Front
from netlathe.learn.shrink.job import Job
from netlathe.learn.shrink.ports import Ports
from netlathe.learn.shrink.student import Student
from netlathe.learn.shrink.teacher import Teacher
from netlathe.reference.arrays import Floats, rms_by_column
from netlathe.support.progress import progress

# These were tuned on four synthetic regressions.
_ROWS, _FEWEST_ROWS, _ROWS_TO_RANK = 12_000, 3000, 500
_NOISE_SHARE, _LABEL_SHARE = 0.5, 0.5
_LEAST_NOISE = 0.08  # standard deviations, so that the cells between the training rows are taught too
_MOST_FEATURES, _MOST_OUTPUTS = 16, 8
_FIRST_LUTS = 40  # the first price is the targets' variance over this
_STRIDE, _NUDGE = 0.5, 0.87  # factors on the price, until a design qualifies and after
_MOST_STRIDES, _NUDGES = 24, 24
_WITHIN_REACH = 1.3  # times the best size so far
_START_BITS = 4
_USUAL_LUTS = 100  # a larger sum takes longer at each price, and so tries fewer
_PROGRESS = 0.8  # twice the LUTs should leave no more than this share of the drop


def _useful_features(job: Job, rows: Floats, generator: np.random.Generator) -> list[int]:
    """Those whose shuffling changes the float model's outputs most."""
    rows = rows[:_ROWS_TO_RANK].copy()
    scores, changes = job.model.feature_scores(rows), []
    for values in rows.T:
        kept, values[:] = values.copy(), generator.permutation(values)
        changes.append(
            np.mean(((job.model.feature_scores(rows) - scores) / (scores.std(axis=0) + 1e-30)) ** 2)
        )
        values[:] = kept
    order = np.argsort(changes, kind="stable")[::-1][:_MOST_FEATURES]
    return sorted(int(feature) for feature in order if changes[feature] > 0)


class _Trainer:
    def __init__(self, job: Job, front: Front) -> None:
        self.job, self.front, self.ports = job, front, Ports(job)
        self.generator = generator = np.random.default_rng(job.options.seed)
        drawn = draw(job, max(round(_ROWS * front.effort), _FEWEST_ROWS), generator)
        rows = noisy_copies(job, drawn, max(_NOISE_SHARE * usual_noise(job), _LEAST_NOISE), generator)
        # Each sum counts in a power of two times the step that is dictated for its output.
        formats = options_for_changes(job.model, job.options).output_formats
        self.units = np.array([getattr(formats.get(name), "scale", 1.0) for name in job.model.outputs])
        whole = whole_columns(job.features)
        rows[:, whole] = np.rint(rows[:, whole])
        self.targets = (
            Teacher(job).targets(rows, drawn, _LABEL_SHARE * (not job.held_back)).T / self.units[:, None]
        )
        useful = _useful_features(job, rows, generator)
        self.choices = [window_choices(self.ports, n, rows[:, n], whole[n]) for n in useful]
        signals = [choices[0] for choices in self.choices]
        self.sums = [Sum(signals, targets, job.options.device) for targets in self.targets]
        self.proposed: dict[object, Candidate] = {}
        # The squared distance from the float model that would just spend each output's budget.
        errors = rms_by_column(job.model.feature_scores(job.features) - job.targets)
        rise = target_ranges(job.model, job.training) * front.max_drop / 100
        self.allowed = (rise * (rise + 2 * errors) + 1e-30) / self.units**2

    def _move_windows(self, prices: Floats) -> None:
        """Try each other window of each feature that is read."""
        sums, signals = self.sums, self.sums[0].signals
        for n, bits in widest(term.address for each in sums for term in each.terms).items():
            start, present, trials = [each.terms for each in sums], signals[n], []
            for window in self.choices[n]:
                signals[n], more = window, round(np.log2(window.width / present.width))
                for each, terms, price in zip(sums, start, prices, strict=True):
                    each.follow_window(terms, n, more if more or bits > window.bits else None, price)
                cost = sum(each.cost(price) / price for each, price in zip(sums, prices, strict=True))
                trials.append((cost, window, [each.terms for each in sums]))
            _, signals[n], best = min(trials, key=lambda trial: trial[0])
            for each, terms in zip(sums, best, strict=True):
                each.reset(terms)

    def _propose(self) -> Candidate | None:
        if not (terms := [term for each in self.sums for term in each.terms]):
            return None
        program, tables = program_of(self.ports, self.sums, self.units), sum(term.is_table for term in terms)
        if (key := (program.input, program.operations)) not in self.proposed:
            described = f"a sum of {len(terms)} terms, of which {tables} are tables"
            self.proposed[key] = self.front.propose(program, described)
        return self.proposed[key]

    def _start(self, each: Sum) -> list[Address]:
        """At random, either a term for each signal that is read, or all but one of the present terms."""
        present = [term.address for term in each.terms]
        if self.generator.random() < 0.5:
            return [
                ((signal, _START_BITS),)
                for signal in self.generator.permutation(list(widest(present))).tolist()
            ]
        return [present[n] for n in self.generator.permutation(len(present))[1:]]

    def _step(self, price: float, near: bool) -> Candidate | None:
        """Improve each sum at this price, and try a restart of it. `near` the limit, that is proposed too."""
        for each, own in zip(self.sums, price * self.allowed, strict=True):
            each.paid_for = widest(
                term.address for other in self.sums if other is not each for term in other.terms
            )
            each.improve(own)
            before = each.cost(own), each.terms
            each.restart(own, self._start(each))
            if near:
                self._propose()
            each.reset(min(before, (each.cost(own), each.terms), key=lambda found: found[0])[1])
        self._move_windows(price * self.allowed)
        return self._propose()

    def search(self) -> None:
        """Lower the price of a LUT until a design is large enough, and then waver about that point."""
        front, nudges = self.front, 0
        price = float((self.targets.var(axis=1) / self.allowed).max()) / _FIRST_LUTS
        path: list[Candidate] = []
        for _ in progress(range(_MOST_STRIDES + _NUDGES), "fitting tables"):
            made = self._step(price, nudges > 0)
            grows = made is None or front.should_grow(made.lut, made.score)
            if made and grows and not nudges:
                stalls = any(
                    2 * old.lut < made.lut and made.score.bound > _PROGRESS * old.score.bound for old in path
                )
                if (stalls and not made.score.qualifies) or made.lut > _WITHIN_REACH * front.luts_to_beat:
                    return
                path.append(made)
            nudges += bool(nudges) or not grows
            price *= (_NUDGE if grows else 1 / _NUDGE) if nudges else _STRIDE
            if front.out_of_time or nudges > _NUDGES * front.effort * min(
                _USUAL_LUTS / front.luts_to_beat or 1, 1
            ):
                return


def _suits(job: Job) -> bool:
    return job.is_flat and not job.model.labels and len(job.model.outputs) <= _MOST_OUTPUTS


def _propose(job: Job, front: Front) -> None:
    if (trainer := _Trainer(job, front)).choices:
        trainer.search()


ADDITIVE = Student("additive", _suits, _propose)
