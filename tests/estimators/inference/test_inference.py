"""Figures marked R were printed by quantreg 5.94."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import robustreg as rr
from robustreg.estimators import (
    InferenceWarning,
    RobustClassifier,
    RobustRegressor,
    bootstrap,
    inference,
)
from robustreg.estimators import StructuredQuantileRegressor as Quantiles

pytestmark = pytest.mark.filterwarnings("error::robustreg.estimators.InferenceWarning")

ENGEL, FOOD = rr.datasets.engel().to_pandas()
WIDER = ENGEL.assign(z=np.sin(np.arange(1, 236)))

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3)) + np.array([0, 2, -1])
y = X @ [1, -2, 0] + 3 + (1 + np.abs(X[:, 0])) * rng.exponential(size=300)
LABELS = np.where(X[:, 0] + rng.logistic(size=300) > 0, "yes", "no")
WEIGHTS, COUNTS, IDS = rng.uniform(0.5, 3, 300), rng.integers(0, 4, 300), rng.integers(0, 50, 300)
MEDIAN, SQUARES = Quantiles(alpha=0), RobustRegressor(scale=0)
LOGIT = RobustClassifier(scale=0, tol=1e-10)
HUBER = RobustRegressor(loss=rr.Huber(), scale=0, tol=1e-10)
EXPECTILE = RobustRegressor(loss=rr.Expectile(0.8), scale=0, tol=1e-10)


def stderrs(result):
    return result.to_frame().stderr.to_numpy()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("sandwich", [23.01862051783, 0.03100150216, 11.08522141930]),
        ("kernel", [27.74299760908, 0.03625827532, 12.79514843421]),
    ],
)
def test_a_weighted_quantile_has_the_standard_errors_of_r(method, expected):
    weights = 1 + np.arange(235) % 4
    result = inference(Quantiles(0.3, alpha=0), WIDER, FOOD, method=method, sample_weight=weights)
    assert stderrs(result) == approx(expected, rel=1e-5)
    assert result.pvalues[1] == approx({"sandwich": 0.87836765, "kernel": 0.89451941}[method])
    assert "frequency_weights" in result.summary()


@pytest.mark.parametrize(("method", "expected"), [("sandwich", 0.00972074), ("kernel", 0.01164044)])
def test_a_quantile_without_intercept_has_the_standard_error_of_r(method, expected):
    result = inference(Quantiles(0.6, alpha=0, fit_intercept=False), ENGEL, FOOD, method=method)
    assert result.stderr == approx([expected], rel=1e-5)
    assert result.intercept_stderr is None and list(result.to_frame().index) == ["income"]


@pytest.mark.parametrize(
    ("method", "features", "statistic", "pvalue", "df"),
    [
        ("sandwich", None, 10.50821758, 2.847673386e-08, (4, 701)),
        ("sandwich", "z", 0.8208482322, 4.404795454e-01, (2, 703)),
        ("kernel", None, 6.375203918, 4.840107369e-05, (4, 701)),
    ],
)
def test_the_test_of_equal_slopes_is_that_of_r(method, features, statistic, pvalue, df):
    result = inference(Quantiles([0.8, 0.2, 0.5], alpha=0), WIDER, FOOD, method=method)
    test = result.test_equal_slopes(features)
    assert (test.statistic, test.pvalue) == approx((statistic, pvalue), rel=1e-4)
    assert test.df == df


@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError()], ids=repr)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"cov_type": "HC1"}),
        ({"method": "hc3"}, {"cov_type": "HC3"}),
        ({"method": "classical"}, {}),
        ({"clusters": IDS}, {"cov_type": "cluster", "cov_kwds": {"groups": IDS}}),
    ],
    ids=["sandwich", "hc3", "classical", "clusters"],
)
def test_least_squares_agrees_with_statsmodels(loss, weights, ours, theirs):
    model = RobustRegressor(loss=loss, scale=0)
    result = inference(model, X, y, sample_weight=weights, confidence=0.9, **ours)
    peer = sm.WLS(y, sm.add_constant(X), 1.0 if weights is None else weights)
    peer = peer.fit(use_t=True, **theirs)
    assert result.covariance == approx(peer.cov_params(), rel=1e-6)
    assert [result.intercept_pvalues, *result.pvalues] == approx(peer.pvalues, rel=1e-5)
    assert np.vstack([result.intercept_interval, result.interval]) == approx(peer.conf_int(0.1))
    test, expected = result.test_zero([0, 2]), peer.f_test(np.eye(4)[[1, 3]])
    assert (test.statistic, test.pvalue) == approx((expected.fvalue, expected.pvalue), rel=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"cov_type": "HC0"}),
        ({"method": "classical"}, {}),
        ({"clusters": IDS}, {"cov_type": "cluster", "cov_kwds": {"groups": IDS}, "use_t": True}),
    ],
    ids=["sandwich", "classical", "clusters"],
)
def test_logistic_regression_agrees_with_statsmodels(ours, theirs):
    result = inference(LOGIT, X, LABELS, **ours)
    peer = sm.Logit(1.0 * (LABELS == "yes"), sm.add_constant(X)).fit(disp=False, **theirs)
    assert result.coef == approx(peer.params[1:], abs=1e-5)
    assert result.covariance == approx(peer.cov_params(), rel=1e-3)
    assert result.pvalues == approx(peer.pvalues[1:], rel=1e-3)
    assert result.interval == approx(peer.conf_int()[1:], abs=1e-3)
    expected = peer.wald_test(np.eye(4)[1:], scalar=True).pvalue
    assert result.test_zero().pvalue == approx(expected, rel=1e-2)


def huber_gradient(parameters, weights):
    """Of Σ w·(σ/2 + σ·h(r/σ)), in the intercept, the coefficients and σ."""
    scores = ((y - sm.add_constant(X) @ parameters[:4]) / parameters[4]).clip(-1.35, 1.35)
    return weights @ np.c_[scores[:, None] * sm.add_constant(X), 1 - scores**2]


def expectile_gradient(parameters, weights):
    residuals = y - sm.add_constant(X) @ parameters
    return (weights * np.where(residuals > 0, 0.8, 0.2) * residuals) @ sm.add_constant(X)


@pytest.mark.parametrize(
    ("model", "gradient", "start"),
    [(HUBER, huber_gradient, [4, 1, -2, 0, 1]), (EXPECTILE, expectile_gradient, [4, 1, -2, 0])],
    ids=["huber", "expectile"],
)
def test_the_sandwich_is_the_variance_of_each_clusters_influence(model, gradient, start):
    """The influence is found by refitting with one cluster's weights nudged. The noise is skewed,
    so that Huber's scale matters."""

    def fitted(weights):
        return optimize.root(gradient, start, (weights,), tol=1e-13).x[:4]

    ids, step = np.arange(300) % 30, 1e-5
    nudges = [step * (ids == label) for label in range(30)]
    influence = np.array([(fitted(1 + by) - fitted(1 - by)) / (2 * step) for by in nudges])
    expected = np.sqrt((influence**2).sum(axis=0) * 30 / 29 * 299 / 296)
    assert stderrs(inference(model, X, y, clusters=ids)) == approx(expected, rel=1e-4)


@pytest.mark.parametrize("clusters", [None, IDS], ids=["rows", "clusters"])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (Quantiles([0.4, 0.7], alpha=0), "sandwich"),
        (MEDIAN, "kernel"),
        (SQUARES, "sandwich"),
        (HUBER, "sandwich"),
        (LOGIT, "sandwich"),
    ],
    ids=["quantiles", "kernel", "squares", "huber", "logistic"],
)
def test_frequency_weights_are_repeated_rows(model, method, clusters):
    rows, response = np.repeat(np.arange(300), COUNTS), LABELS if model is LOGIT else y
    weights = {"sample_weight": COUNTS, "frequency_weights": True}
    counted = inference(model, X, response, method=method, clusters=clusters, **weights)
    ids = None if clusters is None else clusters[rows]
    repeated = inference(model, X[rows], response[rows], method=method, clusters=ids)
    assert counted.covariance == approx(repeated.covariance, rel=1e-3)
    assert counted.df == repeated.df


def test_clusters_of_one_row_give_about_the_joint_covariance_of_independent_rows():
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(4000, 2))
    y, model = (1 + X[:, 0]) * rng.normal(size=4000), Quantiles([0.3, 0.6], alpha=0)
    plain, clustered = (inference(model, X, y, clusters=ids) for ids in (None, np.arange(4000)))
    scale = np.outer(stderrs(plain), stderrs(plain))
    assert clustered.covariance / scale == approx(plain.covariance / scale, abs=0.06)


@given(
    powers=st.lists(st.integers(-8, 8), min_size=5, max_size=5),
    shift=st.sampled_from([0, 1e5]),
    case=st.sampled_from([(MEDIAN, "sandwich"), (MEDIAN, "kernel"), (SQUARES, "hc3")]),
)
def test_units_offsets_and_the_scale_of_weights_do_not_matter(powers, shift, case):
    (model, method), (*units, y_unit, weight) = case, 10.0 ** np.array(powers)
    plain = inference(model, X, y, method=method, sample_weight=WEIGHTS)
    moved = (X + shift) * units, (y + shift) * y_unit
    other = inference(model, *moved, method=method, sample_weight=WEIGHTS * weight)
    assert other.stderr * units / y_unit == approx(plain.stderr, rel=1e-4)


@pytest.mark.parametrize("model", [MEDIAN, HUBER], ids=["median", "huber"])
@pytest.mark.parametrize("clusters", [None, IDS], ids=["rows", "clusters"])
def test_sparse_columns_give_the_same_covariance(model, clusters):
    found = [
        inference(model, f(X.clip(-1.5)), y, clusters=clusters) for f in (np.array, sp.csr_array)
    ]
    assert found[1].covariance == approx(found[0].covariance, rel=1e-4)


def test_raw_powers_of_the_year_give_the_standard_error_of_centred_ones():
    years = 1990 + np.arange(300)[:, None] % 30.0
    raw, centred = (inference(SQUARES, t ** [1, 2, 3], y) for t in (years, years - 2005))
    assert raw.stderr[2] == approx(centred.stderr[2], rel=1e-5)


def test_the_l1_loss_and_the_quantile_loss_of_any_estimator_are_quantile_regression():
    for loss in (rr.L1(), rr.Quantile(0.5)):
        found = inference(RobustRegressor(loss=loss, scale=0), X, y)
        assert found.covariance == approx(inference(MEDIAN, X, y).covariance, rel=1e-5)


def test_a_pipeline_gives_the_table_of_its_transformed_columns():
    frame = pd.DataFrame({"x": X[:, 0], "site": np.array(["a", "b", "c"])[IDS % 3]})
    steps = make_column_transformer(
        (StandardScaler(), ["x"]), (OneHotEncoder(drop="first"), ["site"])
    )
    pipeline = make_pipeline(steps, "passthrough", make_pipeline(MEDIAN))
    result, resampled = inference(pipeline, frame, y), bootstrap(pipeline, frame, y, n_resamples=3)
    direct = inference(Quantiles(alpha=0, formula="~ x + site"), frame, y)
    assert result.pvalues == approx(direct.pvalues, rel=1e-5)
    assert result.feature_names == resampled.feature_names
    assert result.feature_names[1] == "onehotencoder__site_b"
    assert not hasattr(steps, "transformers_") and "Pipeline" in resampled.summary()


@pytest.mark.parametrize("make", [inference, lambda *data: bootstrap(*data, n_resamples=4)])
def test_the_table_comes_whole_as_text_latex_and_a_frame(make):
    frame = pd.DataFrame(X, columns=["cost_$ (%)", "<b>", "R&D"])
    result = make(Quantiles(np.linspace(0.25, 0.75, 9), alpha=0), frame, y)
    table = result.to_frame()
    assert table.index.names == ["quantile", "term"] and len(table) == 36
    assert table.loc[(0.75, "<b>"), ["coef", "stderr", "lower", "upper"]].tolist() == approx(
        [result.coef[8, 1], result.stderr[8, 1], *result.interval[8, 1]]
    )
    assert table.loc[(0.25, "intercept"), "stderr"] == result.intercept_stderr[0]
    assert "more rows" in result.summary() and result.summary(None).count("R&D") == 9
    assert result.latex().count(r"cost\_\$ (\%)") == 9 and r"R\&D" in result.latex()
    assert f"${result.coef[0, 0]:.2g}$" in result.latex(digits=2)
    assert "<b>" not in result._repr_html_()
    assert pickle.loads(pickle.dumps(result)).to_frame().equals(table)


def test_results_pickle_under_public_names():
    result = inference(Quantiles([0.4, 0.6], alpha=0), X, y)
    assert b"estimators._" not in pickle.dumps((result, result.test_equal_slopes()))


RARE = np.c_[X, np.arange(300) < 3]


@pytest.mark.parametrize(
    ("model", "data", "arguments", "message"),
    [
        (SQUARES, (X[:12], y[:12]), {}, "only 12 observations for 4 parameters"),
        (SQUARES, (X, y), {"clusters": IDS % 10}, "only 10 clusters"),
        (SQUARES, (RARE, y), {}, "x3 rest on fewer than 5 rows"),
        (SQUARES, (np.c_[X, IDS == 7], y), {"clusters": IDS}, "x3 rest on fewer than 5 clusters"),
        (Quantiles(0.98, alpha=0), (X, y), {"method": "kernel"}, "sparse at quantile 0.98"),
        (MEDIAN, (X, IDS % 3), {"method": "kernel"}, "many ties"),
        (MEDIAN, (X, np.exp(2 * X[:, 0]) * np.sin(IDS)), {}, "cross"),
    ],
)
def test_doubtful_data_draws_a_warning_and_a_note(model, data, arguments, message):
    with pytest.warns(InferenceWarning) as caught:
        result = inference(model, *data, **arguments)
    assert any(message in str(warning.message) for warning in caught)
    assert message in " ".join(result.notes)
    assert np.isfinite(result.to_frame()).all(axis=None)


@pytest.mark.parametrize(
    ("model", "data", "arguments", "message"),
    [
        (Quantiles(), (X, y), {}, "alpha is 'cv'.*alpha=0, or use bootstrap"),
        (Quantiles([0.3, 0.6], alpha=[0, 0.1]), (X, y), {}, "penalized"),
        (RobustRegressor(rr.FeatureWise(0.1)), (X, y), {}, "robust.*scale=0"),
        (RobustRegressor(scale=0, penalty=rr.L1(), alpha=0.1), (X, y), {}, "alpha=0"),
        (Quantiles(alpha=0, bounds=(0, None)), (X, y), {}, "bounds"),
        (Quantiles(alpha=0, constraints=lambda c: [c[0] <= 0]), (X, y), {}, "constraints"),
        (Quantiles([0.3, 0.6], alpha=0, noncrossing=True), (X, y), {}, "'sort'"),
        (RobustRegressor(loss=rr.Linf(), scale=0), (X, y), {}, "no formula.*bootstrap"),
        (LOGIT, (X, IDS % 3), {}, "3 classes"),
        (StandardScaler(), (X, y), {}, "estimator is StandardScaler"),
        (MEDIAN, (X, y), {"method": "nid"}, "'sandwich', 'kernel'"),
        (SQUARES, (X, y), {"method": "kernel"}, "'hc3'"),
        (HUBER, (X, y), {"method": "classical"}, "neither least squares"),
        (SQUARES, (X, y), {"method": "hc3", "clusters": IDS}, "independent"),
        (SQUARES, (np.c_[X, np.arange(300) == 0], y), {"method": "hc3"}, "leverage 1"),
        (MEDIAN, (X, y), {"frequency_weights": True}, "sample_weight"),
        (MEDIAN, (X, y), {"clusters": np.ones(300)}, "1 cluster"),
        (MEDIAN, (X, y), {"confidence": 95}, "confidence is 95"),
        (MEDIAN, (X[:4], y[:4]), {}, "4 observations for 4 parameters"),
        (MEDIAN, (np.c_[X, X[:, 0] - X[:, 2]], y), {}, "x0, x2, x3 are not unique"),
        (MEDIAN, (np.c_[X, np.ones(300)], y), {}, "x3 are not unique"),
        (MEDIAN, (np.c_[X, np.arange(300) == 0], y), {}, "for x3: .* density"),
        (MEDIAN, (X, 1.0 * (IDS < 3)), {"method": "kernel"}, "density"),
        (SQUARES, (X, X[:, 0]), {}, "passes through every row"),
        (MEDIAN, (X, np.ones(300)), {}, "passes through every row"),
        (LOGIT, (np.c_[X, (IDS < 9) & (LABELS == "no")], LABELS), {}, "separable.*x3"),
    ],
)
def test_what_has_no_standard_errors_is_refused_with_the_reason(model, data, arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        inference(model, *data, **arguments)


def test_tests_that_cannot_be_made_are_refused():
    with pytest.raises(rr.SpecificationError, match="several quantiles"):
        inference(MEDIAN, X, y).test_equal_slopes()
    with pytest.warns(InferenceWarning):
        result = inference(Quantiles([0.3, 0.5, 0.7], alpha=0), X, y, clusters=IDS % 5)
    with pytest.raises(rr.SpecificationError, match="too few clusters"):
        result.test_equal_slopes()


def test_a_pvalue_that_underflows_prints_as_a_bound():
    x = np.arange(300.0)
    result = inference(RobustRegressor(scale=0), x[:, None], x + np.sin(x))
    assert result.pvalues[0] == 0
    assert "<1e-300" in str(result) and "<1e-300" in str(result.test_zero())
    assert "$<{10^{-300}}$" in result.latex()


def test_latex_rounds_the_estimates_but_not_the_quantiles():
    data = rr.datasets.engel()
    result = inference(Quantiles([0.5, 0.525], alpha=0), data.X, data.y)
    assert "$0.525$" in result.latex(digits=1) and "$0.6$" in result.latex(digits=1)
    with pytest.raises(rr.SpecificationError, match="digits is 9"):
        result.latex(digits=9)


def test_equal_weights_are_not_silently_taken_as_one_observation():
    data = rr.datasets.engel()
    result = inference(RobustRegressor(scale=0), data.X, data.y, sample_weight=3)
    assert any("frequency_weights" in note for note in result.notes)


def test_a_fit_that_is_coarser_than_its_standard_errors_warns():
    """Those of a Huber fit are proportional to the noise, while it is far below the outliers."""
    rng = np.random.default_rng(0)
    noise, outliers = rng.normal(size=300), 10 * rng.normal(size=300) * (rng.random(300) < 0.05)
    precise = X @ [1, -2, 0] + 1e-9 * noise + outliers
    with pytest.warns(InferenceWarning, match="Lower tol"):
        inference(RobustRegressor(loss=rr.Huber(), scale=0, tol=1e-6), X, precise)
    found = inference(RobustRegressor(loss=rr.Huber(), scale=0, tol=1e-12), X, precise)
    expected = inference(HUBER, X, 1e-4 * noise + outliers)
    assert 1e5 * found.stderr == approx(expected.stderr, rel=0.01)


@pytest.mark.parametrize("tol", [1e-5, 1e-8])
def test_a_fit_in_blocks_has_a_note_just_when_it_is_far_from_the_minimum(tol):
    rng, n = np.random.default_rng(0), 30_000
    X, noise = rng.normal(size=(n, 4)), rng.normal(size=n)
    y = X @ [1, -2, 0.5, 0] + 1e-4 * noise + (rng.random(n) < 0.05) * 10 * rng.normal(size=n)
    huber, exact = RobustRegressor(loss=rr.Huber(), scale=0, tol=tol), inference(HUBER, X, y)
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        found = inference(huber, da.from_array(X, (9000, -1)), y)
    errors = (found.coef - exact.coef) / exact.stderr
    assert ("Lower tol" in " ".join(found.notes)) == (np.sqrt(np.mean(errors**2)) > 0.3)
