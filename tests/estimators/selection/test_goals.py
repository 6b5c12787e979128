"""The least expected error, validation batches, and a penalty beside a set."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold

import robustreg as rr
from robustreg.estimators import RobustRegressor, StructuredQuantileRegressor, bootstrap

pytestmark = pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")

QUICK = {"cv": 2, "grid": 4, "min_ratio": 0.01}


def data(n=40, m=5, k=6, seed=0):
    """Correlated features, a response, and errors that have a bias and a main direction."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m)) + rng.normal(size=(n, 1)) + 4
    errors = rng.normal(0.5, 1, (k, 1)) * np.eye(m)[0] + 0.2 * rng.normal(size=(k, m))
    return X, X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=n), errors


def pairs(errors):
    return rr.sizing.from_pairs(0 * errors, errors)


def ridge(X, y, extra, weights=None, intercept=True):
    """By the normal equations: the coefficients and the intercept."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    means, level = intercept * shares @ X, intercept * shares @ y
    Z = X - means
    coef = np.linalg.solve(Z.T * shares @ Z + extra, Z.T * shares @ (y - level))
    return coef, level - means @ coef


X, y, E = data()
SIZES = np.array([1.0, 0, 0.3, 0, 0.1])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([(30, 4), (12, 40)]),
    st.sampled_from(["pairs", "known", "independent", "sum"]),
    st.booleans(),
    st.booleans(),
)
def test_the_average_fit_is_generalized_ridge(seed, shape, kind, is_weighted, intercept):
    X, y, E = data(*shape, seed=seed)
    sizes, M = np.abs(E[0]) * (np.arange(shape[1]) > 0), E.T @ E / len(E)
    independent = rr.FeatureWise(sizes, per_sample=True)
    noise, moment = {
        "pairs": (pairs(E), M),
        "known": (rr.Covariance(M), M),
        "independent": (independent, np.diag(sizes**2)),
        "sum": (pairs(E) + independent, M + np.diag(sizes**2)),
    }[kind]
    weights = np.arange(len(y)) % 3.0 if is_weighted else None
    model = RobustRegressor(noise, goal="average", fit_intercept=intercept, grid=8, min_ratio=1e-6)
    model.fit(X, y, weights)
    extra = model.scale_**2 * moment + np.diag(model.shrinkage_)
    coef, level = ridge(X, y, extra, weights, intercept)
    assert [*model.coef_, model.intercept_] == approx([*coef, level], abs=1e-5)
    assert model.gap_ <= 1e-8


@pytest.mark.parametrize("shape", [(15, 4), (10, 30)])
def test_the_default_curve_leaves_out_each_row_and_each_pair(shape):
    (X, y, E), (n, k) = data(*shape), (shape[0], 6)
    model = RobustRegressor(pairs(E), goal="average", scale=0.7, grid=[0.3, 1e-3]).fit(X, y)

    def fit(rows, kept, alpha):
        extra = 0.49 * E[kept].T @ E[kept] / k + alpha * np.diag(X.var(0))
        return ridge(X[rows], y[rows], extra * n / rows.sum())

    for alpha, found in zip([0.3, 1e-3], model.cv_curve_.mean, strict=True):
        by_row = [fit(np.arange(n) != i, np.ones(k, bool), alpha) for i in range(n)]
        by_pair = [fit(np.ones(n, bool), np.arange(k) != j, alpha) for j in range(k)]
        errors = [y[i] - X[i] @ coef - level for i, (coef, level) in enumerate(by_row)]
        shifts = [E[j] @ coef for j, (coef, _) in enumerate(by_pair)]
        assert 2 * found == approx(np.mean(np.square(errors)) + np.mean(np.square(shifts)))


def test_folds_hold_out_pairs_too():
    model = RobustRegressor(pairs(E), goal="average", scale=1, grid=[0.1], cv=KFold(3)).fit(X, y)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        seen, unseen = np.delete(E, np.s_[fold::3], axis=0), E[fold::3]
        coef, level = ridge(X[train], y[train], seen.T @ seen / 4 + 0.1 * np.diag(X.var(0)))
        error = np.mean((y[test] - X[test] @ coef - level) ** 2) + np.mean((unseen @ coef) ** 2)
        assert 2 * model.cv_curve_.losses[0, fold] == approx(error)


def test_independent_noise_on_wide_data_is_scored_in_full():
    X, y, E = data(12, 40)
    sizes, (train, test) = np.abs(E[0]), np.split(np.arange(12), [8])
    noise = rr.FeatureWise(sizes, per_sample=True)
    model = RobustRegressor(noise, goal="average", cv=[(train, test)]).fit(X, y)
    coef, level = ridge(X[train], y[train], np.diag((model.scale_ * sizes) ** 2 + model.shrinkage_))
    error = np.mean((y[test] - X[test] @ coef - level) ** 2) + sizes**2 @ coef**2
    assert 2 * model.cv_curve_.mean.min() == approx(error, rel=1e-5)


def test_with_a_penalty_the_average_fit_is_the_lasso_on_disturbed_rows():
    options = {"loss": rr.SquaredError(), "penalty": rr.L1(), "scale": 1, "alpha": 0.1}
    model = RobustRegressor(pairs(E), goal="average", **options).fit(X, y)
    disturbed = (X + np.r_[E, -E][:, None]).reshape(-1, 5)
    peer = Lasso(0.1, tol=1e-12).fit(disturbed, np.tile(y, 12))
    assert model.coef_ == approx(peer.coef_, abs=1e-4)


def test_under_another_loss_the_noise_and_the_shrinkage_mix_as_scale_and_alpha_say():
    def mix(scale, alpha):
        """The loss's gradient is λ·M coef + μ·diag(var X) coef, as under a ridge penalty: λ/μ."""
        options = {"loss": rr.Expectile(0.8), "scale": scale, "alpha": alpha, "tol": 1e-12}
        model = RobustRegressor(pairs(E), goal="average", **options).fit(X, y)
        r, coef = y - model.predict(X), model.coef_
        gradient = X.T @ (np.where(r > 0, 0.8, 0.2) * r)
        pulls = np.c_[E.T @ E @ coef, X.var(0) * coef]
        multipliers = np.linalg.lstsq(pulls, gradient)[0]
        assert pulls @ multipliers == approx(gradient, rel=1e-3)
        return multipliers[0] / multipliers[1]

    assert mix(0.4, 0.1) == approx(4 * mix(0.1, 0.05), rel=1e-2)


def test_an_average_quantile_covers_its_share_of_noisy_rows():
    X, y, _ = data(4300, 2)
    noisy = X[300:] + np.random.default_rng(1).normal(size=(4000, 2))
    noise = rr.FeatureWise(1.0, per_sample=True)
    model = RobustRegressor(noise, goal="average", loss=rr.Quantile(0.9), scale=0.3, alpha=0.01)
    assert np.mean(y[300:] <= model.fit(X[:300], y[:300]).predict(noisy)) == approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": rr.Huber(), **QUICK}, {"bounds": (0, None), **QUICK}],
    ids=["ridge", "huber", "bounds"],
)
def test_knowing_the_noise_predicts_better(options):
    X, y, E = data(1060, k=1020)
    model = RobustRegressor(pairs(E[:20]), goal="average", **options).fit(X[:60], y[:60])
    plain = RobustRegressor(scale=0).fit(X[:60], y[:60])
    ours, theirs = (1 - fit.score(X[60:] + E[20:], y[60:]) for fit in (model, plain))
    assert ours < 0.75 * theirs


@pytest.mark.parametrize(
    ("noise", "options"),
    [
        (lambda units: pairs(E * units), {"goal": "average"}),
        (lambda units: rr.Cardinality(2, SIZES * units, per_sample=True), {"goal": "average"}),
        (lambda units: pairs(E * units), {"goal": "average", "penalty": rr.L1(), **QUICK}),
        (lambda units: pairs(0.3 * E * units), {"penalty": rr.L1(), **QUICK}),
        (lambda units: rr.FeatureWise(SIZES * units), {"penalty": rr.KSupport(2), **QUICK}),
        (lambda units: None, {"penalty": rr.L2(), **QUICK}),
    ],
    ids=["pairs", "cardinality", "average, l1", "worst, l1", "k-support", "default set"],
)
def test_the_columns_units_make_no_difference(noise, options):
    units = 10.0 ** np.array([-5, 5, 0, 3, -3])
    expected = RobustRegressor(noise(np.ones(5)), **options).fit(X, y).predict(X)
    assert RobustRegressor(noise(units), **options).fit(X * units, y).predict(X * units) == approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(
    ("noise", "options"),
    [
        (pairs(E), {}),
        (pairs(E), {"standardize": True}),
        (pairs(E), {"standardize": "noise"}),
        (rr.FeatureWise(SIZES, per_sample=True), {}),
        (pairs(E[:3]), {"loss": rr.Quantile(0.5), **QUICK}),
        (pairs(E), {"penalty": rr.L1(), **QUICK}),
    ],
    ids=["auto", "spread", "noise", "independent", "few pairs", "l1"],
)
def test_what_was_chosen_gives_the_same_fit_again(noise, options):
    model = RobustRegressor(noise, goal="average", **options).fit(X, y)
    assert model.standardize_ == options.get("standardize", model.standardize_)
    chosen = {"scale": model.scale_, "alpha": model.alpha_, "standardize": model.standardize_}
    again = RobustRegressor(noise, goal="average", loss=model.loss, penalty=model.penalty, **chosen)
    assert again.fit(X, y).coef_ == approx(model.coef_, abs=1e-6)


def test_shrinkage_by_spread_is_kept_when_it_is_asked_for():
    model = RobustRegressor(pairs(E), goal="average", standardize=True).fit(X, y)
    assert model.shrinkage_ == approx(model.alpha_ * X.var(0))


def test_names_containers_and_pickles_make_no_difference():
    expected = RobustRegressor(pairs(E), goal="average").fit(X, y)
    frame, noise = pd.DataFrame(X, columns=[*"abcde"]), pd.DataFrame(E, columns=[*"abcde"])
    named = RobustRegressor(pairs(noise[[*"ecabd"]]), goal="average").fit(frame, y)
    assert pickle.loads(pickle.dumps(named)).predict(frame) == approx(expected.predict(X))
    assert clone(expected).fit(sp.csr_array(X), y).coef_ == approx(expected.coef_)
    assert bootstrap(expected, X, y, n_resamples=3).coef == approx(expected.coef_)


def test_a_number_for_alpha_gives_the_problems_fit():
    options = {"constraints": lambda coef: [cp.sum(coef) == 1], "loss": rr.Quantile(0.6)}
    noise = rr.EntryWise(0.1 * SIZES)
    model = RobustRegressor(noise, scale=2, penalty=rr.L2(), alpha=0.05, **options).fit(X, y)
    same = rr.Problem(X, y, uncertainty=2 * noise, penalty=0.05 * rr.L2(), **options).solve()
    assert model.coef_ == approx(same.coef, abs=1e-5)
    assert (model.scale_, model.alpha_, model.uncertainty_) == (2, 0.05, 2 * noise)
    assert model.gap_ <= 1e-8


@pytest.mark.parametrize("noise", [rr.FeatureWise(0.1 * SIZES, per_sample=True), pairs(0.2 * E)])
def test_beside_a_set_at_face_value_alpha_is_chosen_by_the_worst_held_out_loss(noise):
    train, test = np.split(np.arange(40), [25])
    model = RobustRegressor(noise, penalty=rr.L1(), grid=[0.4], cv=[(train, test)]).fit(X, y)
    problem = rr.Problem(X, y, uncertainty=noise, penalty=0.4 * rr.L1(X.std(0)))
    assert model.coef_ == approx(problem.solve().coef, abs=1e-4)
    fold = problem.replace(X=X[train], y=y[train]).solve()
    worst = rr.Problem(X[test], y[test], uncertainty=noise).objective(fold.coef, fold.intercept)
    assert model.cv_curve_.mean[0] == approx(worst / np.sqrt(15), rel=1e-4)


def test_constraints_hold_in_the_users_units_after_standardizing_and_debiasing():
    model = StructuredQuantileRegressor(
        standardize=True, debias=True, constraints=lambda coef: [cp.sum(coef) == 1.5], **QUICK
    )
    assert model.fit(X * [1, 3, 10, 1, 1], y).coef_.sum() == approx(1.5)


def test_a_validation_batch_chooses_in_place_of_folds():
    batch, response, errors = data(30, k=30, seed=1)
    noise, grid = rr.FeatureWise(SIZES, per_sample=True), [1, 0.2, 0.01]
    model = RobustRegressor(noise, grid=grid).fit(X, y, X_val=batch + errors, y_val=response)
    fits = [rr.Problem(X, y, uncertainty=scale * noise).solve() for scale in grid]
    losses = [np.sqrt(np.mean((response - fit.predict(batch + errors)) ** 2)) for fit in fits]
    assert model.cv_curve_.mean == approx(losses, rel=1e-4)
    assert model.coef_ == approx(fits[np.argmin(losses)].coef, abs=1e-4)
    model = RobustRegressor(pairs(E), goal="average").fit(
        X, y, X_val=batch + errors, y_val=response
    )
    error = np.mean((response - model.predict(batch + errors)) ** 2)
    assert 2 * model.cv_curve_.mean.min() == approx(error)


@pytest.mark.parametrize(
    ("options", "to_fit", "message"),
    [
        ({"goal": "mean"}, {}, "goal is 'mean'"),
        ({"goal": "average", "scale": "pivotal"}, {}, "scale is 'pivotal'"),
        ({"penalty": rr.L1(), "alpha": "auto"}, {}, "alpha is 'auto'"),
        ({"penalty": rr.L1(), "standardize": "noise"}, {}, "'noise' with a set and goal"),
        ({"penalty": "l1"}, {}, "penalty is 'l1'"),
        ({"loss": rr.Hinge()}, {}, "Use RobustClassifier"),
        ({}, {"X_val": X}, "y_val is None"),
        ({}, {"X_val": X[:, :2], "y_val": y}, "In X_val.*2 features"),
        ({"scale": 0.1}, {"X_val": X, "y_val": y}, "X_val is given"),
        ({"cv": 3}, {"X_val": X, "y_val": y}, "cv would have no effect"),
    ],
)
def test_bad_arguments_are_named(options, to_fit, message):
    with pytest.raises(rr.SpecificationError, match=message):
        RobustRegressor(pairs(E), **options).fit(X, y, **to_fit)


@pytest.mark.parametrize(
    "loss",
    [
        rr.Huber(),
        rr.Expectile(0.7),
        rr.EpsilonInsensitive(0.1),
        rr.CustomLoss(lambda r: cp.huber(r, 1)),
    ],
    ids=lambda loss: type(loss).__name__,
)
def test_the_default_set_suits_every_loss(loss):
    model = RobustRegressor(loss=loss, **{**QUICK, "grid": 3}).fit(X, y)
    assert model.coef_ == approx([1, 1, 0, 0, 0], abs=0.2)


def test_an_empty_fit_says_by_how_much_the_strength_is_too_large():
    critical = rr.Problem(X, y, uncertainty=rr.FeatureWise(1.0)).critical_scale()
    for options in ({}, {"penalty": rr.L1(), **QUICK}):
        with pytest.warns(rr.EmptyFitWarning, match="factor of 3,.*goal='average'.*subgaussian"):
            model = RobustRegressor(rr.FeatureWise(3 * critical), **options).fit(X, y)
        assert not model.coef_.any() and "too large" in model.notes_[0]
    assert not RobustRegressor(rr.FeatureWise(0.9 * critical)).fit(X, y).notes_


def test_a_set_that_leaves_a_wide_fit_free_to_interpolate_is_warned_of():
    X, y, E = data(10, 30)
    for options in ({}, {"goal": "average", "alpha": 0}):
        with pytest.warns(UserWarning, match=r"passes through all 10 rows|not unique"):
            RobustRegressor(pairs(E), **options).fit(X, y)
