"""Constrained fits have a gap of their own, and slack limits cost nothing."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.compiler import Point
from robustreg.problem import model_of
from robustreg.solvers import Settings, _attempts
from robustreg.solvers._certificate import certify
from robustreg.solvers._lower_bound import Multipliers, lower_bounds
from robustreg.solvers._program import ConicProgram
from tests import reference


def with_own_variables(c):
    sizes = cp.Variable(c.size)
    return [cp.abs(c) <= sizes, cp.sum(sizes) <= 0.7]


CONSTRAINTS = {
    "simplex": lambda c: [c >= 0, cp.sum(c) == 1],
    "partly slack": lambda c: [cp.abs(c) <= np.r_[0.1, np.full(c.size - 1, 1e5)]],
    "ball": lambda c: [cp.sum_squares(c) <= 0.3],
    "entropy": lambda c: [cp.sum(cp.entr(c)) >= 1, cp.sum(c) == 1],
    "power": lambda c: [cp.PowCone3D(c[0], c[1], c[2] + 2, 0.3)],
    "spectral": lambda c: [cp.sigma_max(cp.reshape(c[:4], (2, 2), order="F")) <= 0.3],
    "outside the domain": lambda c: [cp.inv_pos(c[1]) <= 2],
    "own variables": with_own_variables,
}


def data(n, m):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, m))
    return X, X[:, 0] - 2 * X[:, 1] + rng.normal(size=n)


def nearly_collinear(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(200, 3))
    X = np.c_[A, A[:, 0] + A[:, 1] + 1e-7 * rng.normal(size=200)]
    return X, A @ [1, 2, -1] + rng.normal(size=200)


def by_hand(X, y, constraints):
    coef = cp.Variable(X.shape[1])
    return reference.least(cp.norm(y - X @ coef - cp.Variable()), constraints(coef))


@pytest.mark.parametrize("shape", [(40, 5), (12, 20)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_every_kind_of_cone_is_certified(name, shape):
    X, y = data(*shape)
    solution = rr.Problem(X, y, constraints=CONSTRAINTS[name]).solve()
    assert solution.gap <= 1e-8
    assert solution.objective == approx(by_hand(X, y, CONSTRAINTS[name]), rel=1e-6, abs=1e-6)


@pytest.fixture(scope="module", params=CONSTRAINTS)
def solved(request):
    (X, y), constraints = data(40, 5), CONSTRAINTS[request.param]
    model = model_of(
        rr.Problem(X, y, penalty=rr.L1([0, 0, 0, 1e-9, 1e-9]), constraints=constraints)
    )
    program = ConicProgram(model, Point(np.zeros(5)))
    _attempts.run(program.problem, "clarabel", Settings(), 0)
    return model, program.point(), program.multipliers(), by_hand(X, y, constraints)


@given(seed=st.integers(0, 10**6), noise=st.sampled_from([1e-6, 1e-2, 1]))
def test_no_multipliers_prove_too_much(solved, seed, noise):
    (model, point, guess, best), rng = solved, np.random.default_rng(seed)
    u, given = (v + noise * rng.normal(size=len(v)) for v in (guess.u, guess.rows.multipliers))
    wrong = Multipliers(u, rows=guess.rows.with_multipliers(given))
    values = [value for value, _ in lower_bounds(model, point, wrong, model.residuals(point))]
    assert max(values) <= best * (1 + 1e-7)


def test_a_point_that_breaks_the_constraints_is_not_optimal(solved):
    model, _, guess, _ = solved
    free = rr.Problem(*data(40, 5)).solve()
    assert (
        certify(model, model.point(free.coef, free.intercept), guess, "", 1e-8).infeasibility > 0.01
    )


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.7)], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_slack_limits_cost_neither_digits_nor_the_certificate(seed, loss):
    problem = rr.Problem(*nearly_collinear(seed), loss=loss)
    free = problem.solve()
    far = 10 * np.abs(free.coef).max()
    for limits in ({"bounds": (-far, far)}, {"constraints": lambda c: [cp.abs(c) <= far]}):
        held = problem.replace(**limits).solve()
        assert held.status == "optimal" and held.objective == approx(free.objective, rel=1e-12)


def test_a_constraint_that_only_picks_among_equal_fits_is_certified():
    X, y = data(60, 2)
    X = np.c_[X, np.eye(3)[np.arange(60) % 3]]
    solution = rr.Problem(X, y, constraints=lambda c: [cp.sum(c[2:]) == 0]).solve()
    assert solution.gap <= 1e-8 and solution.coef[2:].sum() == approx(0, abs=1e-9)
    assert solution.objective == approx(rr.Problem(X, y).solve().objective, rel=1e-8)


def test_a_solver_at_a_loose_tolerance_is_not_believed():
    problem = rr.Problem(*data(60, 8), loss=rr.Quantile(0.3), constraints=CONSTRAINTS["simplex"])
    with pytest.warns(rr.ConvergenceWarning):
        loose = problem.solve("osqp", eps_abs=1e-2, eps_rel=1e-2, polishing=False)
    assert loose.objective * (1 - loose.gap) <= problem.solve().objective


def test_a_finite_set_is_refused():
    with pytest.raises(rr.SpecificationError, match="not convex"):
        rr.Problem(*data(20, 3), constraints=lambda c: [cp.FiniteSet(c[0], [0, 2])]).solve()
