import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from robustreg.estimators import (
    RobustClassifier,
    RobustRegressor,
    StructuredQuantileRegressor,
    bootstrap,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X[:, 0] - 2 * X[:, 1] + 3 + (0.5 + np.abs(X[:, 0])) * rng.normal(size=60)
LEAST_SQUARES, MEDIAN = RobustRegressor(scale=0), StructuredQuantileRegressor(alpha=0)


def test_the_median_slope_of_engel_has_quantregs_standard_error():
    # R's summary(rq(foodexp ~ income, data = engel), se = "boot", R = 5000) gives 0.56018
    # and 0.0353. Its formula for large samples, se = "nid", gives 0.0283.
    data = rr.datasets.engel()
    result = bootstrap(MEDIAN, data.X, data.y, n_resamples=300)
    assert result.coef[0] == approx(0.56018, abs=1e-5)
    assert result.stderr[0] == approx(0.0353, rel=0.12)
    assert "income" in result.summary() and "biased" not in result.summary()


def test_least_squares_gets_the_sandwich_standard_errors():
    columns = np.c_[X, np.ones(60)]
    influence = np.linalg.pinv(columns) * (y - columns @ np.linalg.lstsq(columns, y)[0])
    result = bootstrap(LEAST_SQUARES, X, y, n_resamples=300)
    found = [*result.stderr, result.intercept_stderr]
    assert found == approx(np.linalg.norm(influence, axis=1), rel=0.15)
    assert np.diff(result.interval).ravel() == approx(2 * 1.96 * result.stderr, rel=0.15)


@pytest.mark.parametrize("model", [RobustRegressor(scale=0.1), MEDIAN], ids=["robust", "quantile"])
def test_clusters_of_copies_vary_as_much_as_the_rows_that_were_copied(model):
    rows = np.repeat(np.arange(60), 3)
    plain = bootstrap(model, X, y, n_resamples=6)
    clustered = bootstrap(model, X[rows], y[rows], n_resamples=6, clusters=rows + 100)
    assert clustered.coefs == approx(plain.coefs, abs=1e-4)
    assert clustered.n_clusters == 60


def test_rows_carry_their_weights_and_those_of_weight_zero_are_never_drawn():
    weights = np.r_[np.zeros(10), rng.uniform(1, 2, 50)]
    full = bootstrap(MEDIAN, X, y, sample_weight=weights, n_resamples=4)
    rest = bootstrap(MEDIAN, X[10:], y[10:], sample_weight=weights[10:], n_resamples=4)
    assert full.coefs == approx(rest.coefs)
    assert rest.coefs != approx(bootstrap(MEDIAN, X[10:], y[10:], n_resamples=4).coefs)


def test_the_seed_decides_the_result():
    first, again, other = (bootstrap(MEDIAN, X, y, n_resamples=3, seed=s).coefs for s in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_penalized_fit_gets_selection_frequencies_and_a_plain_warning():
    model = StructuredQuantileRegressor([0.3, 0.7], alpha=0.1, noncrossing=True)
    result = bootstrap(model, pd.DataFrame(X, columns=["a", "<b>", "c"]), y, n_resamples=20)
    assert result.interval.shape == (2, 3, 2) and result.intercept_interval.shape == (2, 2)
    assert (result.selection_frequency[:, 1] == 1).all()
    assert (result.selection_frequency[:, 2] < 0.8).all()
    assert "these intervals are biased" in result.summary()
    assert "&lt;b&gt;" in result._repr_html_()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert not hasattr(model, "coef_")


def test_the_summary_points_out_rare_indicators_and_few_clusters():
    rare = np.c_[X, np.arange(60) == 0]
    summary = bootstrap(MEDIAN, rare, y, clusters=np.arange(60) % 10, n_resamples=10).summary()
    assert "no variation in x3" in summary and "only 10 clusters" in summary


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("median", {}, "estimator is 'median'"),
        (MEDIAN, {"n_resamples": 1}, "n_resamples is 1"),
        (MEDIAN, {"confidence": 95}, "confidence is 95"),
        (MEDIAN, {"seed": "a"}, "seed is 'a'"),
        (MEDIAN, {"clusters": np.zeros(60)}, "1 cluster"),
        (MEDIAN, {"clusters": [1, 2]}, "clusters has 2 entries"),
        (MEDIAN, {"clusters": ["a", None] * 30}, "missing labels"),
        (MEDIAN, {"clusters": [1.0, np.nan] * 30}, "missing labels"),
        (RobustRegressor(rr.RowWise(np.linspace(0.1, 1, 60))), {}, "indexed by row"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        bootstrap(model, X, y, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "expected"),
    # A median's intervals are too wide at this size: R's boot.rq covers 0.87 of the time here.
    [(LEAST_SQUARES, 0.8), (MEDIAN, 0.87)],
    ids=["least squares", "median"],
)
def test_intervals_of_unpenalized_fits_cover_the_truth(model, expected):
    truth, covered = np.array([1.0, -2.0, 0.0, 0.5, 0.0]), []
    for trial in range(40):
        rng = np.random.default_rng(trial)
        X = rng.normal(size=(100, 5))
        y = X @ truth + rng.standard_t(3, 100)
        low, high = bootstrap(model, X, y, n_resamples=79, confidence=0.8, seed=trial).interval.T
        covered += [*((low <= truth) & (truth <= high))]
    error = np.sqrt(expected * (1 - expected) / len(covered))
    assert np.mean(covered) == approx(expected, abs=3 * error)


def test_the_summary_says_when_the_resamples_are_too_few_for_the_level():
    few, enough = (bootstrap(MEDIAN, X, y, n_resamples=n, confidence=0.8) for n in (4, 9))
    assert "only 60.0%" in " ".join(few.summary().split())
    assert "n_resamples" not in enough.summary()


def test_a_generator_of_splits_is_refused_by_name():
    splits = (split for split in [(np.arange(30), np.arange(30, 60))])
    with pytest.raises(rr.SpecificationError, match="generator"):
        bootstrap(RobustRegressor(cv=splits), X, y)


def test_dependent_columns_are_named_as_not_unique():
    with pytest.warns(UserWarning, match="not unique"):
        result = bootstrap(MEDIAN, np.c_[X, 2 * X[:, 1]], y, n_resamples=3)
    assert "x1, x3 are not unique" in result.summary()


def test_a_classifier_has_rows_for_each_class_and_a_lost_class_is_reported():
    labels = np.array(["low", "mid", "top"])[np.arange(60) % 3]
    result = bootstrap(RobustClassifier(scale=0.01), X, labels, n_resamples=3)
    assert result.to_frame().loc[("top", "x1"), "coef"] == result.coef[2, 1] and result.is_penalized
    with pytest.raises(rr.SpecificationError, match="a resample cannot be fitted"):
        bootstrap(RobustClassifier(scale=0.05), X, np.arange(60) == 0, n_resamples=20)


def test_every_row_can_be_shown_even_those_of_zeros():
    result = bootstrap(StructuredQuantileRegressor(alpha=0.01, bounds=(0, 9)), X, y, n_resamples=3)
    assert "x1" not in result.summary() and "x1" in result.summary(max_rows=None)


def test_a_fit_with_no_intercept_has_no_row_for_it():
    model = StructuredQuantileRegressor([0.3, 0.7], alpha=0, fit_intercept=False)
    result = bootstrap(model, X, y, n_resamples=3)
    assert "intercept" not in result.summary() + result.latex()
    assert result.to_frame()["coef"].tolist() == result.coef.ravel().tolist()
    assert all(f"{coef:.4g}"[:-1] in result.summary() for coef in result.coef.ravel())
