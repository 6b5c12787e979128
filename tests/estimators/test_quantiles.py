"""Several quantiles at once, without crossing, and the intervals that they give."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.estimators import StructuredQuantileRegressor

LEVELS = [0.6, 0.3, 0.5, 0.4]


def data(n, m, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n, m))
    return X, X[:, 0] - 2 * X[:, 1] + 3 + (1.2 + X[:, 0]) * rng.normal(size=n)


def objective(model, X, y, weights=None):
    penalty, residuals = model.penalty or rr.L1(), y[:, None] - model.predict(X)
    parts = zip(model.quantile_, model.alpha_, residuals.T, model.coef_, strict=True)
    return sum(
        rr.Quantile(tau)(r, weights) + alpha * penalty(coef) for tau, alpha, r, coef in parts
    )


def joint_optimum(model, X, y, weights=None, allowed=None):
    """The same problem, written directly."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    total, constraints, fits = 0, [], []
    for at in np.argsort(model.quantile_):
        coef, tau = cp.Variable(X.shape[1]), model.quantile_[at]
        fits.append(X @ coef + model.fit_intercept * cp.Variable())
        total += shares @ cp.maximum(tau * (y - fits[-1]), (tau - 1) * (y - fits[-1]))
        if allowed is None:
            size, definitions = (model.penalty or rr.L1()).to_cvxpy(coef)
            total, constraints = total + model.alpha_[at] * size, constraints + definitions
        else:
            constraints.append(cp.multiply(~allowed[at], coef) == 0)
        if model.bounds:
            constraints += [coef >= model.bounds[0], coef <= model.bounds[1]]
    live = shares > 0
    constraints += [low[live] <= high[live] for low, high in itertools.pairwise(fits)]
    return cp.Problem(cp.Minimize(total), constraints).solve(cp.CLARABEL)


def crossing(model, X):
    return -np.diff(model.predict(X)[:, np.argsort(model.quantile_)], axis=1).min()


def test_a_list_gives_a_separate_fit_for_each_in_the_order_given():
    X, y = data(41, 3)
    model = StructuredQuantileRegressor([0.8, 0.3], alpha=[0.01, "pivotal"]).fit(X, y)
    for at, tau in enumerate([0.8, 0.3]):
        single = StructuredQuantileRegressor(tau, alpha=model.alpha_[at]).fit(X, y)
        assert model.predict(X)[:, at] == approx(single.predict(X))
    assert StructuredQuantileRegressor([0.5], alpha=0).fit(X, y).predict(X).shape == (41, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"alpha": [0.02, 0.0, 0.1, 9.0]},
        {"penalty": rr.GroupL2(np.arange(45) // 3)},
        {"penalty": rr.OWL.oscar(45, 0.02), "alpha": 0.02},
        {"penalty": rr.L1([0] + [1] * 44), "bounds": (0, 0.5), "alpha": 0.01},
        {"penalty": rr.Mahalanobis(np.eye(45) + 0.1), "alpha": [0.1, 0.3, 0.2, 0.1]},
        {"fit_intercept": False},
    ],
    ids=["l1", "own alphas", "groups", "owl", "bounds", "mahalanobis", "no intercept"],
)
def test_the_joint_fit_is_the_constrained_optimum(arguments):
    X, y = data(25, 45)
    model = StructuredQuantileRegressor(LEVELS, **{"alpha": 0.04, **arguments})
    assert crossing(model.fit(X, y), X) > 1e-3
    assert crossing(model.set_params(noncrossing=True).fit(X, y), X) < 1e-8
    assert objective(model, X, y) == approx(joint_optimum(model, X, y), rel=1e-6)
    assert not ((model.coef_ != 0) & (np.abs(model.coef_) < 1e-7)).any()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0, 0.01, 0.05]), st.booleans())
def test_weights_and_sparse_columns_change_nothing_about_that(seed, alpha, is_sparse):
    X, y = data(20, 6, seed)
    X, weights = X.clip(0), np.random.default_rng(seed).integers(0, 4, 20) / 2
    model = StructuredQuantileRegressor(LEVELS, alpha=alpha, noncrossing=True)
    model.fit(sp.csr_array(X) if is_sparse else X, y, weights)
    assert crossing(model, X[weights > 0]) < 1e-8
    assert objective(model, X, y, weights) == approx(joint_optimum(model, X, y, weights), rel=1e-6)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_leaving_out_the_far_rows_of_tall_data_changes_nothing(container):
    X, y = data(700, 6, seed=3)
    X, weights = X.clip(0), np.random.default_rng(0).uniform(0.5, 2, 700)
    model = StructuredQuantileRegressor([0.49, 0.5, 0.51], alpha=[0, 0.02, 0.005], noncrossing=True)
    model.fit(container(X), y, weights)
    assert crossing(model, X) < 1e-8
    assert objective(model, X, y, weights) == approx(joint_optimum(model, X, y, weights), rel=1e-7)


def test_units_offsets_and_a_far_outlier_do_not_disturb_the_joint_fit():
    X, y = data(23, 5)
    y[0] = 50
    model = StructuredQuantileRegressor(LEVELS, alpha=0.01, noncrossing=True, standardize=True)
    expected = model.fit(X, y).coef_
    units, y[0] = 10.0 ** np.array([-6, 6, 0, 3, -3]), 1e10
    assert model.fit((X + 1e3) * units, 1e-9 * y).coef_ * units / 1e-9 == approx(expected, abs=1e-5)


def test_debiased_quantiles_do_not_cross_either():
    X, y = data(25, 10)
    model = StructuredQuantileRegressor(LEVELS, alpha=0.04, noncrossing=True)
    allowed = model.fit(X, y).coef_ != 0
    model.set_params(debias=True).fit(X, y)
    assert crossing(model, X) < 1e-8 and not model.coef_[~allowed].any()
    expected, model.alpha_ = joint_optimum(model, X, y, allowed=allowed), np.zeros(4)
    assert objective(model, X, y) == approx(expected, rel=1e-6)


def test_intervals_cover_held_out_rows_at_the_stated_rate():
    model = StructuredQuantileRegressor([0.05, 0.25, 0.75, 0.95], alpha=0).fit(*data(1500, 2))
    X, y = data(20_000, 2, seed=1)
    for coverage, stated in [(None, 0.9), (0.5, 0.5)]:
        low, high = model.predict_interval(X, coverage).T
        assert np.mean((low <= y) & (y <= high)) == approx(stated, abs=0.03)
    low, high = model.predict_interval([[-9, 0]]).T  # Out here the quantiles have crossed.
    assert low < high


@pytest.mark.parametrize(("levels", "coverage"), [(0.5, None), ([0.1, 0.9], 0.9)])
def test_an_interval_needs_its_quantiles(levels, coverage):
    X, y = data(20, 2)
    with pytest.raises(rr.SpecificationError, match=r"quantile=\[0.05, 0.95\]"):
        StructuredQuantileRegressor(levels, alpha=0).fit(X, y).predict_interval(X, coverage)


@pytest.mark.parametrize("noncrossing", [False, True, "sort"])
def test_constraints_hold_for_each_quantile_in_the_units_of_x(noncrossing):
    X, y = data(60, 3)
    X = X * [1, 10, 0.1]
    model = StructuredQuantileRegressor(
        [0.4, 0.45], alpha=0, standardize=True, noncrossing=noncrossing
    ).set_params(constraints=lambda coef: [coef[0] + coef[1] == 0.5])
    assert model.fit(X, y).coef_[:, :2].sum(axis=1) == approx(0.5, abs=1e-6)
    if not noncrossing:  # Substituting the constraint leaves a plain fit.
        plain = StructuredQuantileRegressor([0.4, 0.45], alpha=0)
        plain.fit(np.c_[X[:, 0] - X[:, 1], X[:, 2]], y - 0.5 * X[:, 1])
        assert model.coef_[:, [0, 2]] == approx(plain.coef_, abs=1e-4)
