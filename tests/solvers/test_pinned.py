"""Classes that barely overlap, beside a few codes that set the columns' units. The coefficients are
then thousands of units from the start, and a barrier vanishes before they arrive."""

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.solvers import interior
from robustreg.solvers._pinned import Pinning

STRENGTH = 1e-3

TOL = 1e-6
"""Beside such codes, the allowance for rounding alone can exceed the default."""


def coded(seed, n=1500, m=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m))
    X[rng.choice(n, 6, replace=False), [0, 0, 1, 1, 2, 2]] = 1e5
    return X, np.sign(X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=n))


def least_by_simplex(X, y):
    """The mean hinge loss plus an ℓ1 penalty, over coefficients that are not negative."""
    n, m = X.shape
    costs = np.r_[0, np.full(m, STRENGTH), np.full(n, 1 / n)]
    margins = sp.hstack([y[:, None] * np.c_[np.ones(n), X], sp.eye_array(n)])
    return linprog(costs, -margins, -np.ones(n), bounds=[(None, None)] + [(0, None)] * (m + n)).fun


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_the_proximal_solver_comes_near_without_help(seed, monkeypatch):
    monkeypatch.setattr(interior, "missing", lambda *_: "its turn")
    X, y = coded(seed)
    problem = rr.Problem(X, y, loss=rr.Hinge(), penalty=STRENGTH * rr.L1(), bounds=(0, None))
    found = problem.solve("native", tol=TOL)
    assert found.objective == approx(least_by_simplex(X, y), rel=1e-3)  # Pinned, it is 10 times.


@pytest.mark.parametrize("limits", [{"bounds": (0, None)}, {"constraints": lambda x: [x >= 0]}])
@pytest.mark.parametrize("seed", range(4))
def test_no_conic_solver_is_needed_for_a_certificate(seed, limits):
    X, y = coded(seed)
    problem = rr.Problem(X, y, loss=rr.Hinge(), penalty=STRENGTH * rr.L1(), **limits)
    found = problem.solve("native", tol=TOL)
    assert found.status == "optimal" and found.objective == approx(least_by_simplex(X, y), rel=TOL)


def test_a_new_start_that_gained_nothing_is_the_last():
    pinning = Pinning()

    def starts_again(objective):
        return any(pinning.restart(1e-3, 1.0, objective) for _ in range(2))

    assert [starts_again(objective) for objective in (100, 50, 49.5, 49.4)] == [1, 1, 0, 0]
