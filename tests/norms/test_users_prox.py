"""Norms that bring their own prox, through public names only."""

from collections import Counter

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr
from tests import reference

X, y = reference.data(30, 6)
calls = Counter()


class Lasso(rr.Norm):
    is_absolute = True

    def to_cvxpy(self, x):
        return cp.norm1(x), []

    def prox(self, v, step=1.0):
        calls["prox"] += 1
        return np.sign(v) * np.maximum(np.abs(v) - step, 0)

    def prox_jacobian(self, v, step=1.0):
        return sp.eye_array(len(v), format="csc")[:, np.abs(v) > step]


class Restrictable(Lasso):
    def restrict(self, features, n_features):
        calls["restrict"] += 1
        return self


class Spread(rr.Norm):
    """‖x − mean(x)‖₂. It is not absolute, and it is zero for a constant x."""

    def to_cvxpy(self, x):
        return cp.norm2(x - cp.mean(x)), []

    def prox(self, v, step=1.0):
        centred = v - np.mean(v)
        return v - centred * step / max(np.linalg.norm(centred), step)

    def prox_jacobian(self, v, step=1.0):
        centred, mean = v - np.mean(v), np.full((len(v), 1), len(v) ** -0.5)
        if (length := np.linalg.norm(centred)) <= step:
            return mean
        lost = step / length
        return np.c_[(1 - lost) ** 0.5 * np.eye(len(v)), lost**0.5 * np.c_[mean, centred / length]]


class Counted(rr.L1):
    def prox(self, v, step=1.0):
        calls["prox"] += 1
        return super().prox(v, step)


class TooStrong(Lasso):
    def prox(self, v, step=1.0):
        return super().prox(v, 2 * step)


class TooWeak(rr.L1):
    def prox(self, v, step=1.0):
        return super().prox(v, step / 2)


class WrongJacobian(Lasso):
    def prox_jacobian(self, v, step=1.0):
        return np.eye(len(v))


class WrongRestriction(Lasso):
    def restrict(self, features, n_features):
        return 2 * self


@pytest.mark.parametrize("loss, scale", [(rr.L2(), 1.0), (rr.Quantile(0.7), 0.05)])
@pytest.mark.parametrize(
    "own, same",
    [
        (Lasso(), rr.L1()),
        (Counted(), rr.L1()),
        (Counted({0: 0, ...: 2}), rr.L1({0: 0, ...: 2})),
        (Lasso().on([1, 3]) + rr.L2(), rr.L1().on([1, 3]) + rr.L2()),
        (Lasso().of(np.diff(np.eye(6), axis=0)), rr.L1().of(np.diff(np.eye(6), axis=0))),
    ],
    ids=repr,
)
def test_the_native_solver_calls_the_users_prox(own, same, loss, scale):
    calls.clear()
    solution = rr.Problem(X, y, loss=loss, penalty=scale * own).solve("native")
    expected = rr.Problem(X, y, loss=loss, penalty=scale * same).solve("clarabel")
    assert calls["prox"] and solution.status == "optimal"
    assert solution.objective == approx(expected.objective, rel=1e-7)


@pytest.mark.parametrize("own", [Lasso(), Restrictable(), Spread()], ids=repr)
def test_wide_data_with_a_constant_column(own):
    A, b = reference.data(25, 150)
    A[:, 5] = 1
    calls.clear()
    problem = rr.Problem(A, b, penalty=(2 if own.is_absolute else 9) * own)
    solution = problem.solve("native")
    assert solution.status == "optimal"
    assert solution.objective == approx(problem.solve("clarabel", tol=1e-7).objective, rel=1e-7)
    assert bool(calls["restrict"]) == isinstance(own, Restrictable)


@pytest.mark.parametrize("other", [rr.L1(0), 0.3 * rr.L2()], ids=repr)
@pytest.mark.parametrize("wrong", [TooStrong(), TooWeak()], ids=repr)
def test_a_wrong_prox_is_never_called_optimal(wrong, other):
    problem = rr.Problem(X, y, penalty=wrong + other)
    best = rr.Problem(X, y, penalty=rr.L1() + other).solve().objective
    with pytest.warns(rr.ConvergenceWarning):
        solution = problem.solve("native", max_iter=100)
    assert solution.status != "optimal"
    assert solution.objective * (1 - solution.gap) <= best * (1 + 1e-9)
    assert problem.solve().objective == approx(best, rel=1e-7)


@pytest.mark.parametrize("own", [Restrictable(), Spread()], ids=repr)
def test_check_norm_accepts_a_right_prox(own):
    rr.testing.check_norm(own, 4)


@pytest.mark.parametrize(
    "wrong, complaint",
    [
        (TooStrong(), "minimizes"),
        (TooWeak(), "minimizes"),
        (WrongJacobian(), "Jacobian"),
        (WrongRestriction(), "restrict"),
    ],
    ids=repr,
)
def test_check_norm_catches_a_wrong_one(wrong, complaint):
    with pytest.raises(AssertionError, match=complaint):
        rr.testing.check_norm(wrong, 4)


def test_a_result_of_the_wrong_shape_is_refused():
    class Transposed(Lasso):
        def prox_jacobian(self, v, step=1.0):
            return np.ones((1, len(v)))

    with pytest.raises(rr.SpecificationError, match="prox_jacobian returned"):
        rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=0.01 * Transposed()).solve()
