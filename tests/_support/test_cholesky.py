"""Factorizations of sparse normal matrices, judged by their residuals and their memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from robustreg._support import cholesky
from robustreg._support.cholesky import factorize


def normal_matrix(levels, is_shuffled=False):
    """That of an intercept and a full set of dummies for each factor, so it is singular."""
    rng, n_rows = np.random.default_rng(0), 4 * max(levels)
    factors = (sp.eye_array(k, format="csr")[rng.integers(0, k, n_rows)] for k in (1, *levels))
    Z = sp.hstack(list(factors), "csc")
    Z = Z[:, rng.permutation(Z.shape[1])] if is_shuffled else Z
    return Z.T @ (sp.diags_array(rng.uniform(0.01, 100, n_rows)) @ Z)


@pytest.mark.parametrize("added", [0.0, 0.5])
@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(
    "levels", [(20, 5), (1500,), (1500, 100), (600, 900, 500), (1200, 1100, 1300)], ids=str
)
def test_a_consistent_system_is_solved_even_if_it_is_singular(levels, is_shuffled, added):
    matrix = normal_matrix(levels, is_shuffled)
    x = np.random.default_rng(1).standard_normal(matrix.shape[0])
    b = matrix @ x + added * x
    found = factorize(matrix, added).solve(b)
    assert np.linalg.norm(matrix @ found + added * found - b) <= 1e-10 * np.linalg.norm(b)


def test_a_long_chain_is_factored_when_iteration_is_too_slow():
    matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(5000, 5000))
    at = np.arange(1, 5001)
    assert factorize(matrix).solve(np.ones(5000)) == pytest.approx(at * (5001 - at) / 2, rel=1e-6)


@pytest.mark.parametrize("levels", [(20_000, 50), (5000, 4000, 3000)], ids=str)
def test_large_factors_cost_what_their_entries_cost(levels):
    matrix = normal_matrix(levels)
    b = matrix @ np.arange(matrix.shape[0])
    tracemalloc.start()
    try:
        factorize(matrix, 1.0).solve(b)
        assert tracemalloc.get_traced_memory()[1] < 100 * matrix.nnz
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", [3, 600])
def test_an_indefinite_matrix_is_refused(order):
    with pytest.raises(np.linalg.LinAlgError):
        factorize(sp.diags_array([2.0, 1.0, 2.0], offsets=[-1, 0, 1], shape=(order, order)))


@pytest.mark.parametrize("order", [8, 29, 32])
def test_a_factor_by_panels_is_the_usual_one_and_heeds_a_deadline(order, monkeypatch):
    monkeypatch.setattr(cholesky, "_LARGE", 4)
    monkeypatch.setattr(cholesky, "_PANEL", 8)
    rng = np.random.default_rng(order)
    Z, scales = rng.standard_normal((50, order)), 10 ** rng.uniform(-8, 8, order)
    found = factorize(Z.T @ Z * scales * scales[:, None], deadline=1e300).upper
    assert found / scales == pytest.approx(np.linalg.cholesky(Z.T @ Z).T, abs=1e-12)
    for matrix in (Z.T @ Z, sp.csr_array(Z.T @ Z)):
        with pytest.raises(TimeoutError):
            factorize(matrix, deadline=-np.inf)
