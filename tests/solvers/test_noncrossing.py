"""The joint fit of several quantiles against HiGHS and CVXPY, and its bound against any guess."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.estimators import StructuredQuantileRegressor
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers.noncrossing import _solver
from robustreg.solvers.noncrossing._certificate import lower_bound
from robustreg.solvers.noncrossing._tridiagonal import BlockCholesky

LEVELS = np.array([0.2, 0.4, 0.5, 0.9])


def data(n, m, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m))
    return X, X[:, 0] + rng.standard_t(3, n) * np.exp(X[:, 0])


def joint(X, y, weights=None, levels=LEVELS, **arguments):
    model = StructuredQuantileRegressor(list(levels), noncrossing=True, **{"alpha": 0, **arguments})
    model.fit(X, y, weights)
    assert model.gap_.max() <= 1e-8 and np.diff(model.predict(X)).min() >= -1e-8
    return model


def loss(model, X, y, weights=None):
    r, levels = y[:, None] - model.predict(X), model.quantile_
    return np.average(np.maximum(levels * r, (levels - 1) * r).sum(axis=1), weights=weights)


def linear_program(X, y, weights=None, levels=LEVELS, alpha=0, intercept=True, ends=(np.inf,) * 2):
    """Each level has coef⁺, coef⁻, an intercept, r⁺ and r⁻."""
    (n, m), eye = X.shape, sp.eye_array(len(X))
    w = np.ones(n) if weights is None else weights / weights.mean()
    fit, each = sp.csr_array(np.c_[X, -X, intercept * np.ones(n)]), np.eye(len(levels))
    costs = [np.r_[np.full(2 * m, n * alpha), 0, tau * w, (1 - tau) * w] for tau in levels]
    bounds = [(0, ends[1])] * m + [(0, ends[0])] * m + [(None, None)] + [(0, None)] * 2 * n
    orders = sp.kron(-np.diff(each, axis=0), sp.hstack([fit, 0 * eye, 0 * eye]))
    balances = sp.kron(each, sp.hstack([fit, eye, -eye])), np.tile(y, len(levels))
    zeros = np.zeros(orders.shape[0])
    return linprog(np.concatenate(costs), orders, zeros, *balances, bounds * len(levels)).fun / n


def conic_program(X, y, form):
    """`form` gives one level's penalty and constraints."""
    coef, intercept = cp.Variable((4, X.shape[1])), cp.Variable((1, 4))
    z = X @ coef.T + np.ones((len(X), 1)) @ intercept
    r, forms = np.tile(y, (4, 1)).T - z, [form(coef[k]) for k in range(4)]
    total = cp.sum(cp.abs(r) / 2 + r @ np.diag(LEVELS - 0.5)) / len(X) + sum(f for f, _ in forms)
    constraints = [z[:, :-1] <= z[:, 1:], *(c for _, more in forms for c in more)]
    return cp.Problem(cp.Minimize(total), constraints).solve("CLARABEL")


@pytest.mark.filterwarnings("ignore:The coefficients of .* are not unique")
@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    is_tied=st.booleans(),
    has_dummies=st.booleans(),
    container=st.sampled_from([np.array, sp.csr_array]),
    alpha=st.sampled_from([0, 1e-5, 0.01]),
    intercept=st.booleans(),
    ends=st.sampled_from([(np.inf, np.inf), (0, np.inf), (0.3, 0.5)]),
)
def test_the_interior_point_reaches_the_optimum_of_highs(
    seed, is_tied, has_dummies, container, alpha, intercept, ends
):
    X, y = data(24, 5, seed)
    X = np.c_[X, np.tile(np.eye(3), (8, 1)), X[:, 0] + X[:, 1]] if has_dummies else X
    y, weights = y.round() if is_tied else y, np.random.default_rng(seed).exponential(size=24)
    arguments = {"alpha": alpha, "fit_intercept": intercept, "bounds": (-ends[0], ends[1])}
    model = joint(container(X), y, weights, solver="native", **arguments)
    reached = loss(model, X, y, weights) + alpha * np.abs(model.coef_).sum()
    assert reached == approx(
        linear_program(X, y, weights, LEVELS, alpha, intercept, ends), rel=1e-7
    )


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_counts_with_pooled_rows_reach_the_optimum(solver):
    X, levels = data(500, 2)[0], [0.1, 0.5, 0.9]
    y = np.random.default_rng(0).poisson(np.exp(0.8 * X[:, 0]))
    model = joint(X, y, levels=levels, solver=solver)
    assert loss(model, X, y) == approx(linear_program(X, y, levels=levels), rel=1e-7)


def test_wide_data_lets_in_the_features_that_only_the_joint_fit_needs():
    X, y = data(25, 120)
    separate = StructuredQuantileRegressor(list(LEVELS), alpha=0.08).fit(X, y)
    model = joint(X, y, alpha=0.08)
    assert model.coef_[separate.coef_ == 0].any() and np.count_nonzero(model.coef_) < 100
    reached = loss(model, X, y) + 0.08 * np.abs(model.coef_).sum()
    assert reached == approx(linear_program(X, y, alpha=0.08), rel=1e-7)


def test_powers_of_the_year_fit_as_well_as_an_orthogonal_basis():
    year, y = np.linspace(1950, 2020, 60), data(60, 1)[1]
    X, basis = year[:, None] ** [1, 2, 3], np.polynomial.legendre.legvander((year - 1985) / 35, 3)
    assert loss(joint(X, y), X, y) == approx(linear_program(basis[:, 1:], y), rel=1e-7)


@pytest.mark.parametrize(
    "penalty",
    [rr.L2(), rr.L1().of(np.diff(np.eye(6), axis=0)), rr.L1([1, 1, np.inf, 0, 1, 1])],
    ids=["l2", "fused", "infinite weight"],
)
def test_any_penalty_is_certified(penalty):
    X, y = data(20, 6, seed=1)
    model = joint(X, y, penalty=penalty, alpha=0.01)
    reached = loss(model, X, y) + sum(map(penalty, model.coef_)) / 100
    assert reached == approx(conic_program(X, y, (0.01 * penalty).to_cvxpy), rel=1e-6)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-2, 10])
def test_no_guess_at_the_dual_gives_a_bound_above_the_optimum(monkeypatch, noise):
    (X, y), rng, seen = data(20, 6), np.random.default_rng(0), []
    monkeypatch.setattr(_solver, "lower_bound", lambda *a: seen.append(a) or lower_bound(*a))
    joint(X, y, alpha=0.01)
    (models, points, guesses), optimum = seen[-1], linear_program(X, y, alpha=0.01)
    for _ in range(10):
        wrong = [Multipliers(g.u * (1 + noise * rng.normal(1, size=20))) for g in guesses]
        bound = lower_bound(models, points, wrong)
        assert optimum * (1 - 1e-8 - 100 * noise) <= bound <= optimum * (1 + 1e-9)


def test_the_native_solver_says_what_it_cannot_take():
    with pytest.raises(rr.SpecificationError, match="needs a conic solver"):
        joint(*data(20, 6), penalty=rr.L2(), alpha=0.01, solver="native")


def test_block_cholesky_solves_with_blocks_of_different_sizes():
    rng, ends = np.random.default_rng(0), [slice(0, 3), slice(3, 4), slice(4, 9)]
    root, b = np.tril(rng.standard_normal((9, 9))) + 3 * np.eye(9), rng.standard_normal(9)
    root[4:, :3] = 0
    A = root @ root.T
    factor = BlockCholesky([A[at, at] for at in ends], [A[3:4, :3], A[4:, 3:4]])
    assert A @ factor.solve(b) == approx(b)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize(
    "constraints",
    [lambda c: [cp.sum(c) == 1], lambda c: [cp.norm(c) <= 1.5], lambda c: [cp.abs(c) <= 1e6]],
    ids=["budget", "ball", "slack"],
)
def test_every_level_keeps_the_constraints(constraints, alpha):
    X, y = data(20, 6, seed=1)
    model = joint(X, y, alpha=alpha, constraints=constraints)
    best = conic_program(X, y, lambda coef: (alpha * cp.norm1(coef), constraints(coef)))
    assert loss(model, X, y) + alpha * np.abs(model.coef_).sum() == approx(best, rel=1e-6)
    assert all(c.value() for coef in model.coef_ for c in constraints(cp.Constant(coef)))


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_penalty_on_nearly_collinear_columns_is_certified(seed):
    X, y = data(60, 30, seed)
    X, weights = X[:, :1] + 1e-3 * X, np.random.default_rng(seed).exponential(size=60) ** 2
    model = joint(X, y.round(), weights, alpha=1e-5, solver="native")
    reached = loss(model, X, y.round(), weights) + 1e-5 * np.abs(model.coef_).sum()
    assert reached == approx(linear_program(X, y.round(), weights, alpha=1e-5), rel=1e-7)


def test_order_constraints_that_break_on_the_way_join_without_a_new_solve(monkeypatch):
    rng, levels, sizes = np.random.default_rng(0), np.arange(1, 20) / 20, []
    X = rng.normal(size=(300, 8))
    y, solve = X[:, 0] + rng.standard_t(3, 300), _solver._interior.solve

    def watched(relaxation, *arguments):
        before, found = relaxation.working.size, solve(relaxation, *arguments)
        sizes.append(relaxation.working.size - before)
        return found

    monkeypatch.setattr(_solver._interior, "solve", watched)
    model = StructuredQuantileRegressor(levels, alpha=0, noncrossing=True).fit(X, y)
    assert len(sizes) == 1 and sizes[0] > 0
    assert model.gap_.max() <= 1e-8 and np.diff(model.predict(X)).min() > -1e-9


@pytest.mark.parametrize("order", [1, 2])
def test_a_joint_fit_fuses_exactly(order):
    rng, D = np.random.default_rng(0), np.diff(np.eye(30), order, axis=0)
    X = rng.normal(size=(80, 30))
    y = X @ np.repeat([0, 1, -1], 10) + rng.standard_t(3, 80)
    declared = {"penalty": rr.L1().of(D), "alpha": 0.05, "noncrossing": True}
    jumps = np.abs(StructuredQuantileRegressor([0.4, 0.5, 0.6], **declared).fit(X, y).coef_ @ D.T)
    assert (jumps < 1e-5).mean() > 0.5 and jumps[jumps < 1e-5].max() <= (order - 1) * 1e-14
