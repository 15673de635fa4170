"""Work that is cut into blocks, batched or shared gives what it would give done plainly."""

import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import mlp, normal_rows, random_layers

from netlathe.gen.judge import made_up, strays
from netlathe.gen.judge.population import Population
from netlathe.gen.options import Options
from netlathe.gen.quantise.draft import Value
from netlathe.gen.quantise.rounding import Goal
from netlathe.gen.quantise.spreads import MAX_BITS, Spreads
from netlathe.gen.quantise.windows import NOTHING, best_windows, rounding_variance
from netlathe.gen.search import quantise
from netlathe.reference import threads
from netlathe.reference.ports import Span
from netlathe.reference.threads import in_threads


def awkward_columns(random, rows):
    """Of all sizes and shapes, a constant one among them."""
    normal = random.normal(size=(rows, 6))
    columns = [normal[:, 0], np.exp(2 * normal[:, 1]), np.rint(3 * normal[:, 2]), 1e6 + normal[:, 3]]
    columns += [np.maximum(normal[:, 4] - 2, 0), np.full(rows, 3.0), 1e-9 * random.standard_cauchy(rows)]
    return random.permutation(np.column_stack(columns), axis=1)


def test_threads_keep_the_order_and_numpys_settings():
    faults = []
    with np.errstate(over="call", call=lambda fault, _: faults.append(fault)):
        found = in_threads(lambda n: np.float64(1e300) * 10.0**n, range(10))
    assert found[:3] == [1e300, 1e300 * 10.0, 1e300 * 100.0] and faults == ["overflow"]


def test_a_thread_starts_no_more():
    def own_and_inner(_):
        return {threading.get_ident(), *in_threads(lambda _: threading.get_ident(), range(4))}

    found = in_threads(own_and_inner, range(4))
    assert all(len(each) == 1 and each != {threading.get_ident()} for each in found)


def test_a_blocks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda n: 1 // n, [2, 1, 0, 3])


def test_the_program_does_not_depend_on_the_number_of_threads(monkeypatch):
    model, rows, found = mlp(random_layers([70, 60, 40], seed=3)), normal_rows(400, 70), []
    for count in (1, 5):
        monkeypatch.setattr(threads, "_THREADS", count)
        found.append(quantise(model, rows, Options(weight_bits=8, activation_bits=8)))
    assert found[0] == found[1]


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0, 0.25]), st.sampled_from([4, MAX_BITS]))
def test_a_lane_gets_the_same_window_alone_as_among_others(seed, from_origin, alignment, max_bits):
    random = np.random.default_rng(seed)
    values = awkward_columns(random, 300)
    importance = random.exponential(size=values.shape) / (values.var(axis=0) + 1e-30) / len(values)
    holding = np.where(random.random((7, 1)) < 0.5, np.quantile(values, [0, 1], axis=0).T, NOTHING)
    bit_costs = 10 ** random.uniform(-8, -2, (7, 1)) * np.arange(MAX_BITS + 1)

    def windows(lanes):
        spreads = Spreads.of(values[:, lanes], importance[:, lanes])
        steps = spreads.steps_from(np.full((len(spreads), 1), 2.0**-400))[:, 0]
        costs = spreads.sensitivity[:, None] * rounding_variance(steps, 0.0)
        how = {"max_bits": max_bits, "from_origin": from_origin, "alignment": alignment}
        return best_windows(spreads, steps, 0.0, costs, bit_costs[lanes], holding=holding[lanes], **how)

    together = windows(slice(None))
    assert together == [window for lane in range(7) for window in windows([lane])]
    for (_, step, (low, high)), (least, most) in zip(together, holding, strict=True):
        assert high - low < 2**max_bits
        if not from_origin and max_bits == MAX_BITS:
            assert (low - 0.51) * step <= least and most <= (high + 0.51) * step


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.sampled_from([3, 12, 60, 900]))
def test_no_stray_is_missed_by_looking_only_at_columns_with_a_wide_gap(seed, count):
    random = np.random.default_rng(seed)
    rows = awkward_columns(random, count)
    for column in rows.T:
        marked = random.random(count) < random.choice([0.01, 0.2])
        column[marked] = random.choice([-9999, 65535, 30 * column.max()])
    assert strays._ends_of(rows).T.tolist() == [list(strays.ordinary_ends(column)) for column in rows.T]


@pytest.fixture
def wide_maker(monkeypatch):
    monkeypatch.setattr(made_up, "_WHITE_PERIOD", 10_007)
    return Population(mlp(random_layers([50, 3])), normal_rows(20, 50), Options()).maker(1)


def test_a_copy_is_the_same_whichever_others_are_made(wide_maker):
    copies, some = wide_maker.noisy(np.arange(3000) % 20, 0.5, 1), np.array([2999, 5, 1400])
    assert np.array_equal(wide_maker.made(copies.take(some), 1), wide_maker.made(copies, 1)[some])


def test_white_noise_that_is_used_again_still_reaches_every_direction(wide_maker):
    made = wide_maker.made(wide_maker.noisy(np.zeros(3000, int), 0.0, 1), 1)[:, 0]
    assert len(np.unique(made, axis=0)) == 3000
    assert np.linalg.eigvalsh(np.corrcoef(made.T)).min() > 0.6


def test_a_rounder_is_shared_by_the_same_codes_and_goes_with_them():
    codes = np.rint(20 * normal_rows(100, 3)).astype(np.int64)
    goal = Goal(np.ones((3, 1)), 1.0 * codes.sum(axis=1, keepdims=True), np.ones((100, 1)))
    x = Value("x", (Span(-128, 127),) * 3, codes, np.ones(3), np.zeros(3))
    kept = weakref.ref(goal.rounder(x))
    assert goal.rounder(x.meaning(1.0)) is kept() is not goal.rounder(x.meaning(2.0))
    del x, codes
    gc.collect()
    assert kept() is None
