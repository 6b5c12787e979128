import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import Lasso

from robustreg.solvers.paths._kernels import anderson, basics, groups, lasso


@given(st.integers(0, 10**6), st.integers(2, 9), st.data())
def test_an_updated_factor_is_the_cholesky_factor(seed, size, data):
    rows, at = (
        np.random.default_rng(seed).normal(size=(size, 20)),
        data.draw(st.integers(0, size - 1)),
    )
    factor = (rows @ rows.T)[np.tril_indices(size)]
    for i in range(size):
        basics.extend(factor, i)
    assert factor == approx(np.linalg.cholesky(rows @ rows.T)[np.tril_indices(size)])
    basics.delete(factor, at, size)
    rest, x = np.delete(rows, at, axis=0), np.ones(size - 1)
    basics.forward(factor, x, 0, size - 1)
    basics.backward(factor, x, size - 1)
    assert rest @ rest.T @ x == approx(1)


def test_acceleration_solves_a_slow_linear_iteration_in_a_few_steps():
    rates, x, memory = np.array([0.99, 0.9, 0.5]), np.zeros(3), anderson.MEMORY
    history = np.empty((memory, 3)), np.empty((memory, 3)), np.empty((memory, memory))
    for count in range(7):
        x, before = rates * x + 1, x
        anderson.mix(*history, count, x, x - before)
    assert x == approx(1 / (1 - rates), rel=1e-3)


def run_lasso(X, y, strengths, start):
    """The minimizers, and how many calls they took."""
    m, done, calls = X.shape[1], 0, 0
    problem = lasso.Face.empty(m), X.T @ X, y @ X, y @ y, np.ones((2, m)), start
    out, rays = np.zeros((2, len(strengths), m))
    while done < len(strengths):
        done += lasso.solve(*problem, strengths[done:], False, out[done:], rays[done:])
        calls += 1
    return out, calls


@pytest.mark.parametrize("shape", [(30, 8), (10, 25)])
def test_the_lasso_reaches_scikit_learns_minimizer_from_any_start(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    found = run_lasso(X, y, np.array([0.5]), rng.normal(size=shape[1]))[0][0]
    peer = Lasso(0.5 / len(y), fit_intercept=False, tol=1e-13, max_iter=10**5).fit(X, y)
    assert found == approx(peer.coef_, abs=1e-8)


def test_a_long_call_of_the_lasso_returns_early_and_can_go_on():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 800)), rng.normal(size=1000)
    out, calls = run_lasso(X, y, strengths := np.geomspace(50, 0.5, 150), np.zeros(800))
    g = (y - out @ X.T) @ X / strengths[:, None]
    assert calls > 1
    assert np.abs(g).max() <= 1 + 1e-9
    assert np.abs(g - np.sign(out))[out != 0].max() <= 1e-9


def test_orthonormal_groups_are_soft_thresholded():
    y, starts, weights = np.array([3.0, 4, 1, -2, 2, 0.5]), np.array([0, 2, 5, 6]), np.r_[1.0, 2, 1]
    problem, out = groups.Groups(np.eye(6), np.ones(6), y, starts, weights, False), np.zeros((2, 6))
    assert groups.solve(problem, np.zeros(6), np.array([2.0, 1.0]), 1e-9, out, 0, True) == 2
    assert out == approx(y * np.repeat([[3 / 5, 0, 0], [4 / 5, 1 / 3, 0]], [2, 3, 1], axis=1))
