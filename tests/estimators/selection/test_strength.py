"""Cross-validation, the pivotal choice, debiasing and standardizing."""

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from sklearn.base import clone
from sklearn.linear_model import LassoCV, QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import robustreg as rr
from robustreg.estimators import GridEdgeWarning, RobustRegressor, StructuredQuantileRegressor

anywhere = pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")


def data(n, m, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m))
    return X, X[:, 0] - 2 * X[:, 1] + 3 + noise * rng.normal(size=n)


X, y = data(47, 6)
GROUPS = np.arange(47) % 7


@anywhere
@pytest.mark.parametrize(
    ("cv", "groups"), [(TimeSeriesSplit(3), None), (GroupKFold(3), GROUPS)], ids=["time", "groups"]
)
def test_the_curve_is_scikit_learns_held_out_pinball_loss(cv, groups):
    grid, weights = [0.3, 0.1, 0.03, 0.01], np.random.default_rng(1).uniform(0.5, 2, 47)
    model = StructuredQuantileRegressor(0.7, cv=cv, grid=grid[::-1]).fit(X, y, weights, groups)

    def held_out(alpha, train, test):
        peer = QuantileRegressor(quantile=0.7, alpha=alpha).fit(X[train], y[train], weights[train])
        return mean_pinball_loss(
            y[test], peer.predict(X[test]), alpha=0.7, sample_weight=weights[test]
        )

    expected = np.array([[held_out(a, *split) for split in cv.split(X, y, groups)] for a in grid])
    curve, mean = model.cv_curve_, expected.mean(axis=1)
    assert curve.losses == approx(expected, rel=1e-5)
    assert model.alpha_ == curve.best == grid[mean.argmin()]
    margin = expected[mean.argmin()].std(ddof=1) / np.sqrt(3)
    assert curve.one_se == max(np.array(grid)[mean <= mean.min() + margin])


@anywhere
@pytest.mark.parametrize(
    ("stated", "per_sample"),
    [
        (rr.FeatureWise(47**0.5), rr.FeatureWise(1.0, per_sample=True)),
        (rr.FeatureWise(1.0, per_sample=True), rr.FeatureWise(1.0, per_sample=True)),
        (
            rr.RowWise(0.5, order=2) + rr.EntryWise(0.2) + rr.Cardinality(2, 47**0.5),
            rr.RowWise(0.5, order=2) + rr.EntryWise(0.2) + rr.Cardinality(2, 1.0, per_sample=True),
        ),
        (
            rr.FeatureWise(47**0.5) & rr.NormCoupled(rr.L1(), 2, per_sample=True),
            rr.FeatureWise(1.0, per_sample=True) & rr.NormCoupled(rr.L1(), 2, per_sample=True),
        ),
    ],
    ids=["total", "per sample", "sum", "intersection"],
)
def test_a_set_keeps_its_size_per_sample_in_every_fold(stated, per_sample):
    train, test = np.arange(20), np.arange(20, 47)
    model = RobustRegressor(stated, scale="cv", cv=[(train, test)], grid=[0.2]).fit(X, y)
    fold = rr.Problem(X[train], y[train], uncertainty=0.2 * per_sample).solve()
    error = np.sqrt(np.mean((y[test] - fold.predict(X[test])) ** 2))
    assert model.cv_curve_.losses[0, 0] == approx(error, rel=1e-4)
    whole = rr.Problem(X, y, uncertainty=model.uncertainty_).solve()
    assert model.coef_ == approx(whole.coef, abs=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        {"uncertainty": rr.RowWise(np.linspace(0.1, 1, 47))},
        {"uncertainty": rr.FeatureWise(1.0, rr.L1(np.arange(1, 48))), "allow_bound": True},
        {"uncertainty": rr.EntryWise(0.1), "loss": rr.L1(np.arange(1, 48))},
    ],
    ids=["radius", "column norm", "loss"],
)
def test_declarations_indexed_by_row_fit_but_are_not_cross_validated(arguments):
    assert RobustRegressor(scale=0.01, **arguments).fit(X, y).coef_[1] < -1
    with pytest.raises(rr.SpecificationError, match="indexed by row"):
        RobustRegressor(scale="cv", **arguments).fit(X, y)


@anywhere
def test_a_number_of_folds_keeps_groups_together():
    twice, labels = np.r_[:47, :47], np.array([f"unit {at}" for at in np.r_[:47, :47]])
    wide, noise = data(47, 60)[0][twice], np.random.default_rng(5).normal(size=47)[twice]
    model = RobustRegressor(grid=[1, 0.01], cv=5)
    assert model.fit(wide, noise).scale_ == 0.01  # A row's twin gives it away.
    assert model.fit(wide, noise, groups=labels).scale_ == 1


@pytest.mark.parametrize("arguments", [{"scale": 0.1}, {"cv": KFold(3)}])
def test_groups_are_never_ignored(arguments):
    with pytest.raises(rr.SpecificationError, match="groups is given"):
        RobustRegressor(**arguments).fit(X, y, groups=GROUPS)


def test_the_search_stops_early_without_missing_the_minimum():
    wide = data(40, 60, noise=1.0)
    early = StructuredQuantileRegressor(cv=3, grid=24, select="one_se").fit(*wide)
    curve = early.cv_curve_
    assert curve.stopped and len(curve.scales) < 16
    full = clone(early).set_params(grid=curve.scales[0] * np.geomspace(1, 1e-4, 24)[:16]).fit(*wide)
    assert full.cv_curve_.best == approx(curve.best)
    assert early.alpha_ == curve.one_se >= curve.best
    assert "stopped early" in repr(curve)


def test_a_useless_column_in_large_units_does_not_end_the_search():
    units = np.array([1, 1, 200, 1, 1, 1])
    model = StructuredQuantileRegressor(cv=3, grid=16).fit(X * units, y)
    assert model.coef_[:2] == approx([1, -2], abs=0.3)


@pytest.mark.parametrize(
    ("arguments", "response", "message"),
    [
        ({"grid": [0.3, 0.2]}, y, "smallest in grid"),
        ({"grid": 3, "min_ratio": 0.5}, y, "Lower min_ratio"),
        ({"grid": [1, 1e-3]}, np.resize([1.0, -1.0], 47), "largest in grid"),
        ({}, np.full(47, 2.0), "no penalized feature is used"),
    ],
)
def test_a_best_value_at_the_edge_is_warned_of(arguments, response, message):
    with pytest.warns(GridEdgeWarning, match=message):
        RobustRegressor(**arguments).fit(X, response)


@anywhere
def test_uncertified_fits_are_warned_of():
    with pytest.warns(rr.ConvergenceWarning) as caught:
        RobustRegressor(grid=[0.1, 0.0], cv=2, tol=1e-30, solver="clarabel").fit(X, y)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "fits in cross-validation" in messages and "The fit of" in messages


@anywhere
@pytest.mark.parametrize(
    "model",
    [RobustRegressor(grid=6, cv=2), StructuredQuantileRegressor(standardize=True, grid=6, cv=2)],
    ids=["robust", "quantile"],
)
def test_units_make_no_difference(model):
    units = 10.0 ** np.array([-6, 6, 0, 3, -3, 0])
    expected = clone(model).fit(X, y).coef_
    assert model.fit((X + 50) * units, 1e6 * y).coef_ * units / 1e6 == approx(expected, abs=1e-4)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_standardizing_keeps_the_users_units(container):
    stretched = X * [1, 10, 100, 1, 1, 1]
    model = StructuredQuantileRegressor(alpha=0.05, standardize=True, bounds=(-0.15, None))
    penalty = 0.05 * rr.L1(stretched.std(axis=0))
    same = rr.Problem(stretched, y, loss=rr.Quantile(0.5), penalty=penalty, bounds=(-0.15, None))
    assert model.fit(container(stretched), y).coef_ == approx(same.solve().coef, abs=1e-6)
    assert model.coef_.min() >= -0.15


@anywhere
def test_bounds_that_exclude_zero_can_be_cross_validated():
    assert RobustRegressor(bounds=([2, *[None] * 5], None), grid=4, cv=2).fit(X, y).coef_[0] == 2


def test_the_pivotal_choice_is_the_sizing_modules():
    loss = rr.Quantile(0.7)
    model = StructuredQuantileRegressor(0.7, alpha="pivotal").fit(X, y)
    assert model.alpha_ == approx(rr.sizing.pivotal_strength(X, loss, rr.L1(), seed=9), rel=0.08)
    scale = RobustRegressor(rr.FeatureWise(2.0), scale="pivotal").fit(X, y).scale_
    assert scale == approx(rr.sizing.pivotal_strength(X, rr.L2(), rr.L1(), seed=9) / 2, rel=0.08)
    squared = RobustRegressor(rr.FeatureWise(2.0), loss=rr.SquaredError(), scale="pivotal")
    assert squared.fit(X, y).scale_ == scale
    with pytest.raises(rr.SpecificationError, match="not a loss plus a penalty"):
        RobustRegressor(rr.RowWise(0.1), scale="pivotal").fit(X, y)


def test_debiasing_is_least_squares_on_the_support():
    model = RobustRegressor(scale=0.3, debias=True).fit(X, y)
    expected = np.linalg.lstsq(np.c_[X[:, :2], np.ones(47)], y)[0]
    assert [*model.coef_, model.intercept_] == approx(
        [*expected[:2], 0, 0, 0, 0, expected[2]], abs=1e-5
    )
    with pytest.warns(rr.EmptyFitWarning):
        empty = StructuredQuantileRegressor(alpha=9, debias=True).fit(X, y)
    assert not empty.coef_.any() and empty.intercept_ == approx(np.median(y))


@anywhere
def test_cross_validation_scores_the_debiased_fits():
    train, test = np.arange(30), np.arange(30, 47)
    model = RobustRegressor(debias=True, grid=[0.45], cv=[(train, test)]).fit(X, y)
    columns = np.c_[X[:, :2], np.ones(47)]
    errors = y[test] - columns[test] @ np.linalg.lstsq(columns[train], y[train])[0]
    assert model.cv_curve_.mean[0] == approx(np.sqrt(np.mean(errors**2)), rel=1e-5)


def test_debiasing_more_features_than_rows_is_warned_of():
    with pytest.warns(UserWarning, match="one of many"):
        StructuredQuantileRegressor(penalty=rr.L2(), alpha=0.01, debias=True).fit(*data(8, 12))


@anywhere
def test_a_bar_shows_only_when_asked_for(capsys):
    model = RobustRegressor(grid=[0.1, 0.01], cv=2).fit(X, y)
    assert not capsys.readouterr().err
    model.set_params(verbose=1).fit(X, y)
    assert "2/2" in capsys.readouterr().err


@anywhere
@pytest.mark.parametrize("kind", [RobustRegressor, StructuredQuantileRegressor])
def test_the_search_goes_on_to_a_signal_in_the_difference_of_two_columns(kind):
    rng = np.random.default_rng(0)
    close, noise = rng.normal(size=(100, 12)), rng.normal(size=100)
    close[:, 1] = close[:, 0] + 0.02 * close[:, 1]
    model = kind().fit(close, 150 * (close[:, 1] - close[:, 0]) + noise)
    assert model.coef_[:2] == approx([-150, 150], rel=0.15)


@pytest.mark.parametrize(
    "arguments",
    [{"cv": 5}, {"cv": KFold(3)}, {"grid": np.ones(2)}, {"min_ratio": 0.1}, {"select": "one_se"}],
)
def test_settings_of_a_search_that_is_not_run_are_warned_of(arguments):
    with pytest.warns(UserWarning, match=f"no use for {next(iter(arguments))}. Set scale='cv'"):
        RobustRegressor(rr.FeatureWise(0.1), **arguments).fit(X, y)


@pytest.mark.filterwarnings("ignore::robustreg.EmptyFitWarning")
@pytest.mark.filterwarnings("error:sample_weight sums")
def test_the_pivotal_choice_warns_of_normalized_weights_only():
    for model in RobustRegressor(scale="pivotal"), StructuredQuantileRegressor(alpha="pivotal"):
        model.fit(X, y, np.resize([0, 1], 47))
        with pytest.warns(UserWarning, match="sums to 1 over 47 rows"):
            model.fit(X, y, np.full(47, 1 / 47))


def test_debiasing_selects_the_same_features_with_any_solver():
    wide, response = data(60, 70, noise=1.5)
    for alpha in np.geomspace(0.1, 0.03, 8):
        native, conic = (
            StructuredQuantileRegressor(alpha=alpha, debias=True, solver=name).fit(wide, response)
            for name in ("native", "clarabel")
        )
        assert conic.coef_ == approx(native.coef_, abs=1e-4)


def test_debiasing_keeps_a_weak_feature_beside_a_strong_one_and_an_outlier():
    response = y + 1e7 * X[:, 2] + 1e9 * (np.arange(47) == 0)
    model = StructuredQuantileRegressor(alpha=0.05, debias=True).fit(X, response)
    assert model.coef_[:2] == approx([1, -2], abs=0.4)


@pytest.mark.parametrize("penalty", [rr.L1(), rr.GroupL2([0, 0, 1, 1, 2, 3])], ids=repr)
def test_the_default_grid_goes_on_to_columns_in_small_units(penalty):
    units = np.array([1, 1, 1, 1, 1, 1e7])
    model = StructuredQuantileRegressor(penalty=penalty, cv=2, grid=6).fit(X * units, y)
    assert model.coef_[:2] == approx([1, -2], abs=0.3)


@pytest.mark.filterwarnings("error::robustreg.estimators.GridEdgeWarning")
def test_the_default_grid_goes_on_while_the_loss_falls():
    close = np.c_[X[:, 0], X[:, 0] + 1e-5 * X[:, 1]]
    model = RobustRegressor(cv=2, grid=6).fit(close, y)
    assert model.coef_[1] == approx(-2e5, rel=0.15)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_debiasing_leaves_no_rounding_error_in_place_of_a_zero(solver):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        counts = rng.integers(0, 3, (40, 6)).astype(float)
        response = counts[:, 0] + rng.poisson(0.4, 40)
        model = StructuredQuantileRegressor(0.6, alpha=0.003, debias=True, solver=solver)
        sizes = np.abs(model.fit(counts, response).coef_)
        assert not ((sizes > 0) & (sizes < 1e-9)).any()


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
def test_a_penalty_beside_a_set_at_scale_zero_has_the_curve_of_lasso_cv():
    options = {"loss": rr.SquaredError(), "penalty": rr.L1(), "scale": 0, "standardize": False}
    curve = RobustRegressor(cv=KFold(3), grid=[1, 0.1, 0.01], **options).fit(X, y).cv_curve_
    peer = LassoCV(cv=KFold(3), alphas=curve.scales, tol=1e-12).fit(X, y)
    assert curve.losses == approx(peer.mse_path_ / 2)


@pytest.mark.parametrize("shape", [(100, 6), (60, 80)])
def test_a_column_that_dominates_y_does_not_end_the_search(shape):
    rng = np.random.default_rng(0)
    A = rng.normal(size=shape)
    b = A[:, :3] @ [1e4, 1, 1] + 0.1 * rng.normal(size=len(A))
    model = RobustRegressor(cv=3, bounds=(-1e5, 1e5), grid=12).fit(A, b)  # Bounds: fit singly.
    assert model.coef_[:3] == approx([1e4, 1, 1], abs=0.1)
