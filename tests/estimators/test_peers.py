"""Each conversion of a penalty's strength that docs/how-to/switching.md gives."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.linear_model import Lasso, QuantileRegressor

import robustreg as rr
from robustreg.estimators import RobustRegressor, StructuredQuantileRegressor

n = 61
rng = np.random.default_rng(0)
X = rng.normal(size=(n, 6))
y = X[:, 0] - 2 * X[:, 1] + 0.5 * rng.normal(size=n)


def squared(penalty, **arguments):
    return rr.Problem(X, y, loss=rr.SquaredError(), penalty=penalty, **arguments).solve()


def test_scikit_learns_quantile_regressor():
    weights = rng.uniform(0.5, 2, n)
    theirs = QuantileRegressor(quantile=0.7, alpha=0.05).fit(X, y, weights)
    ours = StructuredQuantileRegressor(0.7, alpha=0.05).fit(X, y, weights)
    assert [*ours.coef_, ours.intercept_] == approx([*theirs.coef_, theirs.intercept_], abs=1e-6)


def test_scikit_learns_lasso():
    theirs = Lasso(alpha=0.1, tol=1e-12).fit(X, y)
    assert squared(0.1 * rr.L1()).coef == approx(theirs.coef_, abs=1e-4)
    radius = n * 0.1 / np.linalg.norm(y - theirs.predict(X))
    assert RobustRegressor(rr.FeatureWise(radius)).fit(X, y).coef_ == approx(theirs.coef_, abs=1e-4)


def test_statsmodels_quantile_regression():
    theirs = sm.QuantReg(y, sm.add_constant(X)).fit(q=0.7, p_tol=1e-10, max_iter=5000).params
    ours = StructuredQuantileRegressor(0.7, alpha=0).fit(X, y)
    assert [ours.intercept_, *ours.coef_] == approx(theirs, abs=1e-4)


def test_statsmodels_lasso():
    theirs = sm.OLS(y, X).fit_regularized(alpha=0.1, L1_wt=1, cnvrg_tol=1e-12).params
    assert squared(0.1 * rr.L1(), fit_intercept=False).coef == approx(theirs, abs=1e-4)


def test_quantregs_lasso():
    # From R: rq(stack.loss ~ ., tau = 0.7, data = stackloss, method = "lasso", lambda = 10)
    data = rr.datasets.stackloss()
    ours = StructuredQuantileRegressor(0.7, alpha=10 / (2 * 21)).fit(data.X, data.y)
    assert [ours.intercept_, *ours.coef_] == approx(
        [-54.2127653, 0.872340423, 0.978723401, 0], abs=1e-5
    )


@pytest.mark.slow
def test_skglm():
    from skglm import GroupLasso, WeightedLasso
    from skglm.experimental import SqrtLasso

    weights = np.arange(1.0, 7)
    theirs = WeightedLasso(alpha=0.05, weights=weights, tol=1e-10).fit(X, y)
    assert squared(0.05 * rr.L1(weights)).coef == approx(theirs.coef_, abs=1e-4)
    theirs = GroupLasso(groups=2, alpha=0.1, tol=1e-10).fit(X, y)
    assert squared(0.1 * rr.GroupL2(np.arange(6) // 2)).coef == approx(theirs.coef_, abs=1e-4)
    theirs = SqrtLasso(alpha=1.5, tol=1e-10).fit(X - X.mean(axis=0), y - y.mean())
    assert RobustRegressor(rr.FeatureWise(1.5)).fit(X, y).coef_ == approx(theirs.coef_, abs=1e-4)
