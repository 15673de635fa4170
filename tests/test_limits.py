"""Large jobs: the paths that only they take, and the refusal of those past a limit."""

import numpy as np
import pytest
from programs import draft_of, finish
from test_choosing import dense

import netlathe
from netlathe.gen import candidates
from netlathe.gen.budget import Budget
from netlathe.gen.devices import DEVICES
from netlathe.gen.quantise import rounding
from netlathe.gen.quantise.draft import Value
from netlathe.learn.shrink import plain
from netlathe.learn.shrink.shift_add import traced
from netlathe.reference.errors import InputError
from netlathe.reference.ports import Span


def test_too_many_weights_are_not_unrolled(tmp_path):
    with pytest.raises(InputError, match=r"300,500 weights.*at most 250,000.\nUse --arch folded"):
        netlathe.generate(dense([20, 500, 581]), arch="parallel", output=tmp_path)


def test_zero_weights_do_not_count_towards_that(monkeypatch):
    draft = draft_of(*[(0, 3)] * 3)
    program = finish(draft, draft.affine("sum", draft.input, [[1, 0, 2], [0, 0, 5]], [0, 0]))
    monkeypatch.setattr(candidates, "MAX_UNROLLED_WEIGHTS", 3)
    assert candidates.unrolled(program, Budget(DEVICES["xc7"]), 100, None).interval_cycles == 1
    monkeypatch.setattr(candidates, "MAX_UNROLLED_WEIGHTS", 2)
    with pytest.raises(InputError, match="has 3 weights"):
        candidates.unrolled(program, Budget(DEVICES["xc7"]), 100, None)


def test_rounding_in_blocks_corrects_a_shared_error_only_once(monkeypatch):
    monkeypatch.setattr(rounding, "_MOST_INPUTS_TOGETHER", 8)
    monkeypatch.setattr(rounding, "_BLOCK_INPUTS", 8)
    rng = np.random.default_rng(0)
    codes = np.rint(20 * rng.normal(size=(500, 4)) @ rng.normal(size=(4, 30))).astype(np.int64)
    weights = rng.normal(size=(30, 3))
    sums = 1.2 * codes @ weights  # every block can see, and undo, the whole of this gain
    x = Value("x", (Span(-512, 511),) * 30, codes, np.ones(30), np.zeros(30))
    rounder = rounding.Rounder(x, rounding.Goal(weights, sums, np.ones_like(sums)))
    assert len(rounder.blocks) == 4
    units = np.full((1, 3), 1 / 16)
    (whole,), _ = rounder.round(units, rounding.Grid(np.full(30, 1e-3)))
    error = codes @ whole.T * units + rounder.bias(whole, units) - sums
    assert (error.std(axis=0) < 0.01 * sums.std(axis=0)).all()


@pytest.mark.parametrize("refit_is_small", [True, False])
def test_a_large_refit_makes_plain_designs_only_if_they_could_win(
    refit_is_small, short_search, monkeypatch, tmp_path
):
    monkeypatch.setattr(traced, "_MOST_DENSE_CELLS", 0)
    monkeypatch.setattr(plain, "_LARGE_WEIGHTS", 0)
    monkeypatch.setattr(plain, "_LEAST_LUTS_A_WEIGHT", 1000 * refit_is_small)
    tolerances, quantise = [], plain.quantise
    monkeypatch.setattr(plain, "quantise", lambda *a: tolerances.append(a[2].tolerance) or quantise(*a))
    model, rows = dense([3, 4, 2], gain=4), np.random.default_rng(0).normal(size=(400, 3))
    data = {f"x{n}": rows[:, n] for n in range(3)} | {"label": model.classes(rows)}
    folder = netlathe.generate(model, data=data, validation=data, target="label", max_drop=8, output=tmp_path)
    fresh = np.random.default_rng(1).normal(size=(20_000, 3))
    given = np.asarray(netlathe.predict(folder, fresh)["class"]).astype(int)
    assert np.mean(given != model.classes(fresh)) <= 0.08
    assert bool(tolerances) != refit_is_small
