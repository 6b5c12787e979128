"""Penalties that are not absolute: a zero column, or one left out, can change their value."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 200))
X[:, 7] = 1.0
y = X[:, :4] @ [3, -2, 2, 1] + rng.standard_normal(40)
F = rng.standard_normal((5, 200))
ROTATION = np.linalg.qr(rng.standard_normal((100, 100)))[0]
LOSSES = [rr.L2() / 12, rr.Quantile(0.4), rr.Huber(), rr.Expectile(0.2)]


class Rotated(rr.Norm):
    """‖Qx‖₁ for an orthogonal Q. It cannot be restricted."""

    def to_cvxpy(self, x):
        return cp.norm1(ROTATION @ x), []

    def __call__(self, x):
        return np.abs(ROTATION @ x).sum()

    def prox(self, v, step=1.0):
        return v - (ROTATION @ v).clip(-step, step) @ ROTATION

    def prox_jacobian(self, v, step=1.0):
        return ROTATION[np.abs(ROTATION @ v) > step].T


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("rest", [rr.L1(), rr.GroupL2(np.arange(200) // 2)], ids=["l1", "groups"])
def test_working_sets_find_the_optimum_beside_a_composed_norm(loss, rest):
    problem = rr.Problem(X, y, loss=loss, penalty=0.1 * (rr.L2().of(F) + rest))
    solution = problem.solve("native")
    assert solution.status == "optimal" and 0 < len(solution.support) < 120
    assert solution.objective == approx(problem.solve("clarabel").objective, rel=2e-8)


def test_a_norm_that_cannot_be_restricted_keeps_every_column_even_a_constant_one():
    problem = rr.Problem(X[:, :100], y, penalty=0.8 * Rotated())
    solution = problem.solve("native")
    coef = cp.Variable(100)
    objective = cp.norm2(y - X[:, :100] @ coef - cp.Variable()) + 0.8 * cp.norm1(ROTATION @ coef)
    assert abs(solution.coef[7]) > 1e-3
    assert solution.objective == approx(
        cp.Problem(cp.Minimize(objective)).solve("CLARABEL"), rel=1e-7
    )


def test_signs_are_met_although_clipping_is_not_the_prox():
    problem = rr.Problem(X[:, :100], y, penalty=Rotated(), bounds=(0, None))
    found = problem.solve("native")
    assert found.objective == pytest.approx(problem.solve("clarabel").objective, rel=1e-7)
    assert found.coef.min() >= 0
