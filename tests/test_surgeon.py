"""The second-order engine, against least squares."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netlathe.gen.quantise.surgeon import Surgeon, covariance, gptq, times


def problem(seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(5, 5)) @ generator.normal(size=(5, 60)) + generator.normal(size=(5, 60))
    return 4 * generator.normal(size=5), covariance(values, generator.dirichlet(np.ones(60)))


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000))
def test_pruning_leaves_the_best_weights_at_the_cost_foretold(seed):
    weights, hessian = problem(seed)
    surgeon, harm = Surgeon(weights[None], np.linalg.inv(hessian)[None], np.ones(5, bool)), 0
    for place in (3, 0):
        harm += surgeon.harms(0.0)[0, place]
        surgeon.pin(np.array([0]), np.array([place]), 0.0)
    kept, change = [1, 2, 4], surgeon.weights[0] - weights
    best = np.linalg.solve(hessian[np.ix_(kept, kept)], (hessian @ weights)[kept])
    np.testing.assert_allclose(surgeon.weights[0, kept], best, atol=1e-8)
    np.testing.assert_allclose(harm, change @ hessian @ change)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000))
def test_gptq_is_the_surgeon_in_a_fixed_order(seed):
    weights, hessian = problem(seed)
    surgeon = Surgeon(weights[None], inverse := np.linalg.inv(hessian)[None], np.ones(5, bool))
    for place in range(5):
        surgeon.pin(np.array([0]), np.array([place]), np.rint(surgeon.weights[0, place]))
    with patch("netlathe.gen.quantise.surgeon._BATCH", 2):
        gptq(
            weights[:, None, None], np.linalg.cholesky(inverse), lambda _, target, curvature: np.rint(target)
        )
    np.testing.assert_allclose(weights, surgeon.weights[0], atol=1e-8)


@pytest.mark.parametrize("matrices", [1, 2, 6])
def test_each_matrix_serves_its_own_run_of_neurons(matrices):
    rng = np.random.default_rng(0)
    each, x = rng.normal(size=(matrices, 4, 5)), rng.normal(size=(5, 3, 6))
    assert np.allclose(times(each, x), np.einsum("nri,icn->rcn", each.repeat(6 // matrices, axis=0), x))
