"""Problems on which peers go wrong, each against an independent answer."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy.optimize import linprog
from scipy.special import expit

import robustreg as rr
from robustreg.solvers import interior
from robustreg.solvers.native._kernels.augmented_lagrangian import AugmentedLagrangian
from tests import reference


def data(n, m, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m))
    return X, X[:, :3] @ [2, -1, 0.5] + 1 + rng.standard_t(3, n)


def dual_program(X, y, tau, strength=0.0):
    """The optimal value of ℓ1-penalized quantile regression, by HiGHS on the dual."""
    n, m = X.shape
    limits = sp.vstack([sp.csr_array(X.T), sp.csr_array(-X.T)])
    result = linprog(-y, limits, np.full(2 * m, n * strength), np.ones((1, n)), [0], (tau - 1, tau))
    return -result.fun / n


def quantile_fit(X, y, tau, penalty=None, **options):
    return rr.Problem(X, y, loss=rr.Quantile(tau), penalty=penalty, **options).solve("native")


@pytest.mark.parametrize("radius", [1.5, 0.3, 1e-3])
def test_residuals_may_vanish(radius):
    X, y = data(25, 200)
    coef, intercept = cp.Variable(200), cp.Variable()
    objective = cp.norm2(y - X @ coef - intercept) / radius + cp.norm1(coef)
    best = radius * cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    solution = rr.Problem(X, y, uncertainty=rr.FeatureWise(radius)).solve("native")
    assert solution.objective == approx(best, rel=1e-6)


@pytest.mark.parametrize("strength", [0.1, 0.02, 1e-4])
def test_a_linear_program_ends_on_a_vertex_even_with_a_support_near_n(strength):
    X, y = data(40, 400)
    solution = quantile_fit(X, y, 0.7, strength * rr.L1())
    assert solution.objective == approx(dual_program(X, y, 0.7, strength), rel=1e-8)
    assert solution.n_interpolated == len(solution.support) + 1


def test_duplicate_columns_do_not_share_a_coefficient_at_a_vertex():
    X, y = data(50, 6)
    doubled, single = (
        quantile_fit(np.c_[X, X], y, 0.3, 0.01 * rr.L1()),
        quantile_fit(X, y, 0.3, 0.01 * rr.L1()),
    )
    assert doubled.objective == approx(single.objective, rel=1e-8)
    assert len(doubled.support) == len(single.support)


@pytest.mark.parametrize("n", [200, 4000])
@pytest.mark.parametrize("strength", [0, 0.003])
def test_heavy_ties(n, strength):
    X, y = data(n, 5)
    X, y = (X > 0) * 1.0, np.round(y / 2)
    solution = quantile_fit(X, y, 0.5, strength * rr.L1())
    assert solution.objective == approx(dual_program(X, y, 0.5, strength), rel=1e-8)


@pytest.mark.parametrize("tau", [1e-4, 0.01, 0.5, 0.999])
@pytest.mark.parametrize("n", [100, 4000])
def test_extreme_quantiles(n, tau):
    X, y = data(n, 4)
    assert quantile_fit(X, y, tau).objective == approx(dual_program(X, y, tau), rel=1e-7)


def test_rare_categories_in_tall_data_are_not_folded_away():
    X, y = data(5000, 3)
    X = np.c_[X, np.repeat(np.eye(2500, 5), 2, axis=0)]
    y[:10] += 50
    assert quantile_fit(X, y, 0.3).objective == approx(dual_program(X, y, 0.3), rel=1e-8)


@pytest.mark.parametrize(
    "penalty",
    [rr.GroupL2([0, 0, 1, 1, 2, 2]), rr.OWL([6, 5, 4, 3, 2, 1]), rr.KSupport(2), rr.TopK(2.5)],
    ids=repr,
)
def test_tall_data_with_any_penalty(penalty):
    X, y = data(2500, 6)
    weights = np.random.default_rng(1).integers(1, 4, 2500)
    problem = rr.Problem(X, y, loss=rr.Quantile(0.8), penalty=0.01 * penalty, sample_weight=weights)
    assert problem.solve("native").objective == approx(
        problem.solve("clarabel").objective, rel=2e-8
    )


def test_polynomial_features_fit_as_an_orthogonal_basis_does():
    t = np.linspace(0, 1, 200)
    y = np.sin(6 * t) + 0.1 * np.random.default_rng(0).standard_normal(200)
    powers, legendre = (
        np.vander(t, 9)[:, :-1],
        np.polynomial.legendre.legvander(2 * t - 1, 8)[:, 1:],
    )
    assert quantile_fit(powers, y, 0.5).objective == approx(
        dual_program(legendre, y, 0.5), rel=1e-7
    )
    least_squares = np.linalg.lstsq(np.c_[legendre, np.ones(200)], y)[1][0] ** 0.5
    assert rr.Problem(powers, y).solve("native").objective == approx(least_squares, rel=1e-8)


def test_longley_has_the_certified_coefficients():
    """The values are those of NIST's Statistical Reference Datasets."""
    table = rr.datasets.longley()
    solution = rr.Problem(table.X, table.y).solve("native")
    certified = [15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359]
    assert solution.coef[:4] == approx(certified, rel=1e-7)
    assert solution.intercept == approx(-3482258.63459582, rel=1e-7)


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.4), rr.SquaredError()], ids=repr)
def test_general_bounds_with_a_weighted_l1_norm(loss):
    X, y = data(50, 150)
    lower, upper = (
        np.r_[None, -0.3, 0.7, np.full(147, -0.02)].tolist(),
        {0: 1.0, 5: -0.01, ...: None},
    )
    penalty = 0.1 * loss(y) * rr.L1({1: 0, ...: 0.3})
    problem = rr.Problem(X, y, loss=loss, penalty=penalty, bounds=(lower, upper))
    solution = problem.solve("native")
    assert solution.objective == approx(problem.solve("clarabel").objective, rel=2e-8)
    assert solution.coef[[0, 1, 2]].tolist() == [1.0, -0.3, 0.7]


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.3)], ids=repr)
def test_sparse_dummies_that_sum_to_the_intercept(loss):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 20, (3000, 2))
    X = sp.hstack([sp.eye_array(20, format="csr")[column] for column in levels.T])
    y = levels @ [0.1, -0.2] + rng.standard_t(3, 3000)
    independent = np.delete(X.toarray(), [0, 20], axis=1)
    best = rr.Problem(independent, y, loss=loss).solve("clarabel").objective
    assert rr.Problem(X, y, loss=loss).solve("native").objective == approx(best, rel=2e-8)


def test_ties_in_tall_data_leave_exact_zeros_in_a_group():
    X, _ = data(3000, 10)
    X = (X > 0) * 1.0
    y = np.round(X[:, :2].sum(axis=1) + np.random.default_rng(1).standard_normal(3000))
    solution = quantile_fit(X, y, 0.5, 0.003 * rr.GroupL2(np.arange(10) // 5))
    assert solution.support.tolist() == [0, 1]


@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError()], ids=repr)
def test_k_support_takes_correlations_that_are_mere_rounding(loss):
    X = 0.3 * np.array(list(itertools.product([-1.0, 1.0], repeat=5)))
    problem = rr.Problem(X, X[:, 0] + X[:, 1] * X[:, 2], loss=loss, penalty=0.01 * rr.KSupport(2))
    assert problem.solve("native").coef == approx(problem.solve("clarabel").coef, abs=1e-4)


@pytest.mark.parametrize("tiny", [1e-17, 1e-150, 1e-320])
def test_the_k_support_prox_takes_entries_of_any_size(tiny):
    assert rr.KSupport(2).prox([1, tiny, 2 * tiny], 0.1) == approx([0.9, 0, 0], abs=1e-15)


@pytest.mark.parametrize("loss", [rr.Quantile(0.5), rr.L2()], ids=repr)
def test_a_sparse_design_may_have_nearly_collinear_free_columns(loss):
    rng = np.random.default_rng(0)
    year = rng.integers(2000, 2021, 300) * 1.0
    X = np.c_[year, year**2, np.eye(30)[rng.integers(0, 30, 300)]]
    y = 0.05 * (year - 2010) ** 2 + 3 * X[:, 2] + rng.standard_normal(300)
    penalty = 0.01 * rr.GroupL2(np.arange(2, 32).reshape(6, 5).tolist())
    found = rr.Problem(sp.csr_array(X), y, loss=loss, penalty=penalty).solve("native")
    best = rr.Problem(X, y, loss=loss, penalty=penalty).solve("clarabel")
    assert found.objective == approx(best.objective, rel=1e-7)


@pytest.mark.parametrize("norm", [rr.L2(), rr.TopK(2)], ids=repr)
@pytest.mark.parametrize("strength", [1e-10, 1e-15])
def test_a_vanishing_penalty_gives_the_unpenalized_fit(norm, strength):
    X, y = data(200, 6)
    found = quantile_fit(X, y, 0.3, strength * norm)
    assert found.objective == approx(dual_program(X, y, 0.3), rel=2e-8)


@pytest.mark.parametrize("shape", [(30, 40), (20, 50), (40, 60)])
def test_hubers_barrier_goes_on_where_its_ellipsoid_magnifies_rounding(shape):
    problem = rr.Problem(*reference.data(*shape), loss=rr.Huber(), penalty=rr.L2())
    problem = problem.replace(penalty=0.9 * problem.critical_scale() * rr.L2())
    assert problem.solve("native", tol=1e-12).status == "optimal"


@pytest.mark.parametrize("seed", [3, 21])
def test_the_hinge_loss_on_heavy_tailed_columns_needs_no_conic_solver(seed):
    """Outliers set the columns' units, so the rows near the margin have very little curvature."""
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((100_000, 20))
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X)) > 0
    solution = rr.Problem(X, y, loss=rr.Hinge(), penalty=1e-3 * rr.L2()).solve("native")
    assert solution.status == "optimal"


@pytest.mark.parametrize("seed", [39, 68, 86, 143])
def test_newtons_method_fits_rare_levels_whose_margins_are_wide(monkeypatch, seed):
    rng, n = np.random.default_rng(seed), 15_000
    X = np.c_[rng.normal(size=(n, 2)), rng.random((n, 10)) < 40 / n]
    signs = np.sign(X[:, :2].sum(axis=1) + 0.001 * rng.logistic(size=n))
    weights = rng.exponential(size=n) ** 3 * (rng.random(n) > 0.2)
    monkeypatch.delattr(AugmentedLagrangian, "_step")  # It takes a hundred times as long.
    found = rr.Problem(X, signs, loss=rr.Logistic(), sample_weight=weights).solve()
    slopes = weights * expit(-signs * found.predict(X))
    gradient = signs * slopes @ np.c_[X, np.ones(n)]
    assert found.status == "optimal" and np.abs(gradient).max() <= 1e-5 * slopes.sum()


@pytest.mark.parametrize("weight", [1e6, 1e8])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_very_heavy_rows_act_as_constraints(seed, weight, monkeypatch):
    monkeypatch.setattr(interior, "missing", lambda *_: "its turn")
    X, y = data(10_000, 8, seed)
    weights = np.where(np.arange(10_000) < 3, weight, 1)
    found = quantile_fit(X, y, 0.5, sample_weight=weights)
    limits = [(None, None)] * 3 + [(-0.5, 0.5)] * 9997
    least = -linprog(-y, A_eq=np.c_[X, np.ones(len(y))].T, b_eq=np.zeros(9), bounds=limits).fun
    assert found.status == "optimal" and found.objective * weights.sum() == approx(least, rel=1e-7)


@pytest.mark.parametrize("seed", [0, 1, 26])
def test_a_median_that_its_ties_nearly_hold_needs_no_second_solver(seed, monkeypatch):
    """Its steps are short, but they lead to the optimum."""
    monkeypatch.setattr(interior, "missing", lambda *_: "its turn")
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10_000, 8))
    y = np.maximum(X[:, :4].sum(axis=1) + rng.standard_t(3, 10_000) - 1.25, 0)
    found = quantile_fit(X, y, 0.5, 1e-5 * rr.L1())
    assert found.status == "optimal"
    assert found.objective == approx(dual_program(X, y, 0.5, 1e-5), rel=1e-8)
