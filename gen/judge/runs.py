"""Made-up sequences for a model whose state lasts from row to row.

Its errors come in bursts: one rounding can tip the state another way for hundreds of rows. So it is judged on many
*runs* from reset, which are evaluated side by side. Arrays are [run, row, column].
"""

import numpy as np
from msgspec import structs

from netlathe.gen.judge.domain import Domain
from netlathe.gen.judge.fidelity import ROWS_FOR_RANGES
from netlathe.gen.judge.tensors import affordable
from netlathe.gen.options import Options
from netlathe.reference.arrays import Codes, Floats
from netlathe.reference.models.base import Model
from netlathe.reference.models.graph import Graph
from netlathe.reference.models.nodes import Node
from netlathe.reference.models.stream_nodes import State

_SHORTEST_RUN, _FEWEST_RUNS = 512, 4
# A restart is forgotten if, after the first quarter of a run, hardly any state is further off than this much of its range.
_FORGOTTEN, _HARDLY_ANY = 0.02, 0.01
_TAIL_LEVELS, _TAIL_RATIO = 5, 3.0
# In standard deviations of the inputs. The most finds an attractor that only one run in hundreds reaches.
_TIPPING_NOISE = (1, 1 / 4, 1 / 32)
_BURST = 8  # a burst has this many times a usual run's error,
_LEAST_BURST = 5.0  # and at least this many percent


class InRuns(Graph, frozen=True, kw_only=True, eq=False):
    """A graph whose rows are runs of equal length, laid end to end."""

    rows_a_run: int

    @property
    def run_length(self) -> int:
        return self.rows_a_run


def in_runs(graph: Graph, length: int | None) -> Graph:
    return InRuns(**structs.asdict(graph), rows_a_run=length) if length else graph


def _to_and_fro(rows: Floats, starts: Floats | Codes, length: int) -> Floats:
    """Runs that turn back at the table's ends, which makes no jump and keeps the autocorrelation."""
    places = (np.asarray(starts, np.intp)[:, None] + np.arange(length)) % (2 * len(rows))
    return np.asarray(rows[np.minimum(places, 2 * len(rows) - 1 - places)])


def _forgets(graph: Graph, rows: Floats, length: int) -> bool:
    count = max(min(len(rows), ROWS_FOR_RANGES) // length, 2) * length
    (fed,), shapes = _to_and_fro(rows, np.zeros(1), count), graph.shapes()
    lasting: list[Node] = [n for n in graph.nodes if isinstance(n, State) and len(shapes[n.name]) == 1]
    unbroken, restarted = (
        np.hstack([each.value(node.name, fed) for node in lasting])
        for each in (graph, in_runs(graph, length))
    )
    off = np.abs(restarted - unbroken) > _FORGOTTEN * np.ptp(unbroken, axis=0)
    return bool(off.reshape(-1, length, off.shape[1])[1:, length // 4 :].mean() <= _HARDLY_ANY)


def run_length(graph: Graph, rows: Floats) -> tuple[int, bool]:
    """A run several times as long as the state's memory, or else as long as the table; and whether it is the first."""
    longest = int(np.clip(len(rows), 2 * _SHORTEST_RUN, ROWS_FOR_RANGES))
    if most := affordable(graph):
        longest = min(longest, most.check // _FEWEST_RUNS)
    length = min(_SHORTEST_RUN, longest)
    while not (forgets := _forgets(graph, rows, length)) and length < longest:
        length = min(4 * length, longest)
    return length, forgets


def _rows_alike(rows: Floats) -> float:
    """How many consecutive rows are worth one independent row, in the slowest column: the autocorrelation time."""
    centred = rows[:ROWS_FOR_RANGES] - rows[:ROWS_FOR_RANGES].mean(axis=0)
    sums = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * len(centred), axis=0)) ** 2, axis=0)[: len(centred)]
    correlations = sums / np.maximum(sums[0], 1e-300)
    # Past its first negative value, an autocorrelation is mostly noise.
    return max(float((2 * (correlations * np.cumprod(correlations > 0, axis=0)).sum(axis=0) - 1).max()), 1.0)


class Runs:
    def __init__(self, graph: Graph, rows: Floats, options: Options) -> None:
        self.rows, self.domain = rows, independent_domain(graph, rows, options)
        self.length, self.forgets = run_length(graph, rows)

    def count(self, rows: float, fewest: int = _FEWEST_RUNS) -> int:
        return max(int(rows // self.length), fewest)

    def real(self, most: int) -> Floats:
        count = min(-(-len(self.rows) // self.length), most)
        starts = np.linspace(0, max(len(self.rows) - self.length, 0), count)
        return _to_and_fro(self.rows, starts, self.length)

    def like_the_rows(self, count: int, generator: np.random.Generator) -> Floats:
        """Each is two stretches of the table, mixed so as to keep their variance and their spectrum.

        The table's own mean and spread are uncertain, so each run has slightly different ones.
        """
        rows, domain, mean = self.rows, self.domain, self.rows.mean(axis=0)
        one, other = (
            _to_and_fro(rows, generator.integers(2 * len(rows), size=count), self.length) - mean
            for _ in range(2)
        )
        angles = np.pi / 4 * generator.uniform(-1, 1, (count, 1, 1))
        gains, shifts = generator.standard_normal((2, count, 1, len(mean))) / np.sqrt(domain.rows)
        runs = (
            mean + np.exp(gains) * (np.cos(angles) * one + np.sin(angles) * other) + shifts * rows.std(axis=0)
        )
        # Values beyond the table's own come as often as they will in new rows.
        draws = generator.random((2, *runs.shape))
        for chance in 1 / len(rows) / _TAIL_RATIO ** np.arange(_TAIL_LEVELS):
            for draw, level in zip(draws, domain.passed_with(chance / np.sqrt(_TAIL_RATIO)), strict=True):
                runs = np.where(draw < chance, level, runs)
        return domain.like_the_rows(np.clip(runs, *domain.ends))

    def across_the_ranges(self, count: int, generator: np.random.Generator) -> Floats:
        """Levels drawn evenly from the ranges that the core follows, each held for one row to half a run.

        A level that is held takes a state much further than noise does. A classifier has only its declared ranges.
        """
        domain = self.domain
        drawn = domain.is_declared | domain.numeric
        runs = self.like_the_rows(count * drawn.any(), generator)
        low, high = np.where(domain.is_declared, domain.declared, domain.ends)[:, drawn]
        for run, hold in zip(runs, np.geomspace(self.length / 2, 1, len(runs)), strict=True):
            levels = generator.uniform(low, high, (self.length, len(low)))
            run[:, drawn] = levels[(np.arange(self.length) / hold).astype(np.intp)]
        return domain.as_codes_give(runs, drawn)


def independent_domain(graph: Graph, rows: Floats, options: Options) -> Domain:
    """The domain of a signal, which says less of its own range than as many independent rows would."""
    kept = np.arange(0, len(rows), _rows_alike(rows)).astype(np.intp)
    return Domain(graph, rows, rows[np.union1d(kept, [rows.argmin(axis=0), rows.argmax(axis=0)])], options)


def tipping(graph: Model, runs: Floats, ranges: Floats) -> Floats:
    """For each output, the mean square error that bursts add for each unit of a usual run's RMS error.

    Where a state has several attractors, the chance that an error tips it into another is in proportion to the error.
    At a core's precision that is too rare to be seen in these runs, and yet it may be most of the mean square. So
    it is measured with far more noise, on the float model. Errors are in percent of `ranges`.
    """
    fed, generator = runs.reshape(-1, runs.shape[2]), np.random.default_rng(0)
    scores, noise = graph.scores(fed), fed.std(axis=0) * generator.standard_normal(fed.shape)
    found = np.zeros(len(ranges))
    for size in _TIPPING_NOISE:
        errors = 100 * (graph.scores(fed + size * noise) - scores) / ranges
        squares = (errors**2).reshape(*runs.shape[:2], -1).mean(axis=1)
        usual = np.median(squares, axis=0)
        bursts = (squares * (squares > np.maximum(_BURST**2 * usual, _LEAST_BURST**2))).mean(axis=0)
        found = np.maximum(found, bursts / np.sqrt(usual + 1e-30))
    return found
