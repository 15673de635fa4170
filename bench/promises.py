"""Whether `--tolerance` holds on fresh rows, over seeded mixes of awkward data and families."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

import netlathe
from bench._common import header, random_network, row, table
from netlathe.gen.judge.fidelity import answers
from netlathe.gen.options import DEFAULT_TOLERANCE
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.errors import CheckError
from netlathe.reference.folder import DesignFolder
from netlathe.reference.models.activations import Activation
from netlathe.reference.models.base import Model

MIXES = 120
_FRESH, _FRESH_IF_RARE = 60_000, 300_000
_FEWEST_DECISIONS = 300  # of a class on the fresh rows, for its shares to mean something
_CLASS_TOLERANCES, _MEAN_TOLERANCES = 10, 0.25  # as docs/reference/accuracy.md promises

Generator = np.random.Generator
TAILS: dict[str, Callable[[Generator, tuple[int, int]], Floats]] = {
    "normal": lambda random, shape: random.normal(size=shape),
    "uniform": lambda random, shape: random.uniform(-2, 2, shape),
    "lognormal": lambda random, shape: random.lognormal(0, 1, shape) / 2,
    "Student's t": lambda random, shape: random.standard_t(4, shape) / 1.4,
    "shared scale": lambda random, shape: random.normal(size=shape) * random.lognormal(0, 0.5, (shape[0], 1)),
    "correlated": lambda random, shape: random.normal(size=(shape[0], 1)) + 0.2 * random.normal(size=shape),
    "sparse": lambda random, shape: np.where(
        np.arange(shape[1]) < 2,
        (random.random(shape) < 0.04) * random.exponential(3, shape),
        random.normal(size=shape),
    ),
}
FAMILIES = ("relu", "relu", "tanh", "linear", "relu", "rbf", "pnn", "kohonen", "logical", "mamdani")
_SETTINGS: dict[str, dict[str, Any]] = {"rbf": {"centres": 12}, "kohonen": {"map": "3x3"}}
_ONLY_CLASSIFY = ("pnn", "kohonen", "logical")


class Mix(NamedTuple):
    seed: int
    family: str
    tail: str
    share: float | None  # of the rarest class; none for a regression
    rows: int
    repeats: str
    grid: str
    stray: bool
    tolerance: float = DEFAULT_TOLERANCE
    second_share: float = 0.5  # of a dense classifier's second class

    @classmethod
    def of(cls, seed: int) -> "Mix":
        random, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
        classifies = family in _ONLY_CLASSIFY or random.random() < 0.45
        share = float(random.choice([0.3, 0.3, 0.05, 0.01, 0.003])) if classifies else None
        # A table holds at least ten rows of its rarest class.
        rows = max(int(random.choice([50, 150, 500, 2000, 10_000])), int(10 / (share or 1)))
        repeats = str(random.choice(["none", "none", "each 20 times", "one idle row"]))
        grid = str(random.choice(["none", "none", "tenths", "whole", "ADC"]))
        return cls(
            seed, family, list(TAILS)[seed % len(TAILS)], share, rows, repeats, grid, random.random() < 0.25
        )


class _Case:
    """A mix's source of rows, and a model of them."""

    def __init__(self, mix: Mix) -> None:
        self.mix, self.random = mix, np.random.default_rng([mix.seed, 1])
        self.columns = int(self.random.integers(3, 5 if mix.family == "mamdani" else 9))
        self.unit = 8.0 if mix.grid == "whole" else 1.0
        self.idle = self._distinct(1)
        self.model = self._dense() if mix.family in ("relu", "tanh", "linear") else self._trained()
        # Now and then training ends in one answer for all rows, which is rightly refused and so tests nothing.
        while self.model.labels and not np.ptp(self.model.classes(self._distinct(20_000))):
            self.model = self._trained()

    def _distinct(self, count: int) -> Floats:
        rows = TAILS[self.mix.tail](self.random, (count, self.columns)) * self.unit
        if steps := {"tenths": 10, "whole": 1, "ADC": 16}.get(self.mix.grid):
            rows = np.rint(rows * steps) / steps
        return np.clip(rows, -8, 8 - 1 / 16) if self.mix.grid == "ADC" else rows

    def draw(self, count: int) -> Floats:
        idling = self.random.random((count, 1)) < 0.5 * (self.mix.repeats == "one idle row")
        return np.where(idling, self.idle, self._distinct(count))

    def _dense(self) -> Model:
        mix, linear = self.mix, self.mix.family == "linear"
        network = random_network([self.columns, *[10] * (not linear), 3 if mix.share else 2], mix.seed)
        *hidden, last = network.layers
        kind = Activation("tanh" if mix.family == "tanh" else "relu")
        layers = [replace(h, bias=self.random.normal(size=10) / 2, activation=kind) for h in hidden] + [last]
        layers[0] = replace(layers[0], weights=layers[0].weights / self.unit)
        if not mix.share:
            return replace(network.with_layers(layers), labels=())
        logits = network.with_layers(layers).scores(self._distinct(30_000))
        bias = np.array([0, np.quantile(logits[:, 0] - logits[:, 1], mix.second_share), 0])
        bias[2] = np.quantile((logits + bias)[:, :2].max(axis=1) - logits[:, 2], mix.share)
        return network.with_layers([*layers[:-1], replace(layers[-1], bias=bias)])

    def _trained(self) -> Model:
        mix, rows = self.mix, self._distinct(20_000)
        values = rows @ self.random.normal(size=self.columns) + np.abs(rows[:, 0])
        if mix.share:
            rare = values > np.quantile(values, 1 - mix.share)
            picked = np.concatenate(
                [np.flatnonzero(rare)[: max(int(150 * mix.share), 12)], np.flatnonzero(~rare)[:110]]
            )
            rows, values = rows[picked], np.where(rare[picked], "alarm", "ok")
        data = table(rows[:150], y=values[:150])
        model: Model = netlathe.train(mix.family, data, target="y", **_SETTINGS.get(mix.family, {})).model
        return model


def _decisions(wanted: Codes, given: Codes, seen: Iterable[int]) -> dict[str, float]:
    found = {"decisions": 100 * float(np.mean(wanted != given))}
    for label in seen:
        if (count := int(np.sum(wanted == label))) >= _FEWEST_DECISIONS:
            changed = max(
                np.sum((wanted == label) & (given != label)), np.sum((wanted != label) & (given == label))
            )
            found["a class"] = max(100 * changed / count / _CLASS_TOLERANCES, found.get("a class", 0))
    return found


def needed_tolerances(model: Model, core: DesignFolder, ordinary: Floats, fresh: Floats) -> dict[str, float]:
    """The tolerance that each promise would have needed on the fresh rows."""
    classes, values = answers(model, core.program, fresh)
    if classes is not None:
        return _decisions(model.classes(fresh), classes, np.unique(model.classes(ordinary)))
    ranges, zero = np.ptp(model.scores(ordinary), axis=0) / 100, 0 * fresh[:1]
    errors = (values - model.scores(fresh)) / ranges
    found = {
        "RMS": float(np.sqrt(np.mean(errors**2, axis=0)).max()),
        "mean": float(np.abs(errors.mean(axis=0)).max() / _MEAN_TOLERANCES),
    }
    if all(field.follows[0] <= 0 <= field.follows[1] for field in core.design.input.fields):
        found["zero"] = float(
            np.abs((answers(model, core.program, zero)[1] - model.scores(zero)) / ranges).max()
        )
    return found


def study(mix: Mix) -> tuple[float, str, int]:
    """The worst promise's figure over its limit, which promise that is, and the core's estimated LUTs."""
    case = _Case(mix)
    ordinary = case.draw(mix.rows)
    logged = ordinary.repeat(20 if mix.repeats == "each 20 times" and mix.rows <= 2000 else 1, axis=0)
    if mix.stray and mix.grid != "ADC":
        logged = np.vstack([logged, [-9999, *ordinary[0, 1:]]])
    with tempfile.TemporaryDirectory() as folder:
        number = "s8,0.0625" if mix.grid == "ADC" else None
        try:
            core = netlathe.generate(
                case.model,
                data=table(logged),
                input_format=number,
                tolerance=mix.tolerance,
                seed=mix.seed,
                output=folder,
            )
        except CheckError as error:
            return np.inf, f"refused: {str(error).splitlines()[0]}", 0
        needed = needed_tolerances(
            case.model, core, ordinary, case.draw(_FRESH_IF_RARE if (mix.share or 1) < 0.02 else _FRESH)
        )
    worst = max(needed, key=needed.__getitem__)
    return needed[worst] / mix.tolerance, worst, core.design.estimate.lut


def _reported(mix: Mix) -> float:
    ratio, promise, luts = study(mix)
    share = f"{mix.share:.1%}" if mix.share else ""
    row(*mix[:3], share, *mix[4:7], "yes" * mix.stray, luts, f"{ratio:.2f}", promise)
    return ratio


def summarise(studies: Iterable[float]) -> None:
    """Run the studies, each of which gives its worst figure over its limit."""
    logging.disable(logging.WARNING)
    start, ratios = time.process_time(), list(studies)
    logging.disable(logging.NOTSET)
    held = sum(ratio <= 1 for ratio in ratios)
    print(
        f"\nEvery promise held in {held} of {len(ratios)} mixes ({held / len(ratios):.1%}; the target is 95%). The median is "
        f"{np.median(ratios):.2f} of the limit and the worst {max(ratios):.2f} (the target is 2), in {time.process_time() - start:.0f} s of CPU."
    )


def run(seeds: Iterable[int] = range(MIXES), mix_of: Callable[[int], Mix] = Mix.of) -> None:
    mix = "Seed", "Family", "Tails", "Rarest class", "Rows", "Repeats", "Grid", "Stray"
    header(*mix, "LUTs", "Of the limit", "Set by")
    summarise(_reported(mix_of(seed)) for seed in seeds)
