"""An estimator on data in blocks gives what it gives in memory, after a few passes."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.model_selection import KFold

import robustreg as rr
from robustreg._data.blocks import Folds, Slab, data
from robustreg.estimators import (
    InferenceWarning,
    RobustClassifier,
    RobustRegressor,
    StructuredQuantileRegressor,
    bootstrap,
    inference,
)
from tests.passes import Counted, scaled_down

pytestmark = pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")

N, CUTS = 3000, (1000, 0, 2000)
rng = np.random.default_rng(0)
NORMAL = rng.normal(size=(N, 3))
NORMAL = NORMAL[np.argsort(NORMAL[:, 0])]
UNITS = np.array([1, 10, 0.1])
X = NORMAL * UNITS + 50
y = NORMAL @ [1, -2, 0] + rng.standard_t(4, N) * (1 + (NORMAL[:, 1] > 0))
TWO, THREE = np.where(y > 1, "yes", "no"), np.digitize(y, [-1, 2])
WEIGHTS = rng.integers(0, 4, N).astype(float)
COLUMNS = rr.FeatureWise(0.05 * UNITS, per_sample=True)
NOISE = rr.Covariance(np.diag((0.3 * UNITS) ** 2))


small_scale = scaled_down(400, 200)


def fold_numbers(n_folds):
    slabs = [Slab(X[:n], y[:n], y[:n], (block, 0), {}) for block, n in enumerate(CUTS)]
    return np.concatenate([Folds(n_folds).of(slab) for slab in slabs])


GIVEN = {
    "columns": (RobustRegressor(COLUMNS), y, 2),
    "default set": (RobustRegressor(scale=0.05, fit_intercept=False), y, 2),
    "debiased": (RobustRegressor(scale=0.05, debias=True), y, 2),
    "ridge": (RobustRegressor(NOISE, goal="average", scale=1, alpha=0.1), y, 2),
    "huber": (
        RobustRegressor(COLUMNS, loss=rr.Huber(), penalty=rr.L1(), alpha=0.01, standardize=True),
        y,
        12,
    ),
    "box": (RobustRegressor(rr.EntryWise(0.05 * UNITS), loss=rr.Quantile(0.8)), y, 8),
    "quantiles": (StructuredQuantileRegressor([0.2, 0.7], alpha=0.02, standardize=True), y, 8),
    "refitted": (StructuredQuantileRegressor(alpha=0.02, debias=True, bounds=(-1, 0.9)), y, 12),
    "plain classes": (RobustClassifier(scale=0, class_weight="balanced"), TWO, 12),
    "boxed classes": (RobustClassifier(scale=0.1), TWO, 12),
    "three classes": (RobustClassifier(scale=0, penalty=rr.L1(), alpha=0.01), THREE, 12),
    "noisy classes": (RobustClassifier(NOISE, goal="average", scale=0.3, alpha=0.01), TWO, 12),
}


@pytest.mark.parametrize("name", GIVEN)
def test_a_fit_is_the_one_in_memory(name):
    (estimator, response, most), counted = GIVEN[name], Counted(X, CUTS)
    found = clone(estimator).fit(counted.array, da.from_array(response, 700), WEIGHTS)
    expected = clone(estimator).fit(X, response, WEIGHTS)
    assert counted.passes <= most and np.max(found.gap_) <= 1e-8
    assert found.coef_ * UNITS == approx(expected.coef_ * UNITS, abs=1e-3)
    assert found.score(counted.array, response, WEIGHTS) == approx(
        expected.score(X, response, WEIGHTS), abs=1e-5
    )
    assert vars(found).keys() >= {name for name in vars(expected) if name.endswith("_")}


CHOSEN = {
    "default": (RobustRegressor(grid=8), y, 2, 1e-6),
    "ridge": (RobustRegressor(NOISE, goal="average", grid=8), y, 2, 1e-6),
    "lasso": (
        RobustRegressor(COLUMNS, loss=rr.SquaredError(), penalty=rr.L1(), grid=5),
        y,
        2,
        1e-6,
    ),
    "quantile": (StructuredQuantileRegressor(0.7, grid=[0.3, 0.03, 0.003]), y, 16, 3e-3),
    "at worst": (
        RobustRegressor(COLUMNS, loss=rr.Huber(), penalty=rr.L1(), grid=[0.1, 0.01]),
        y,
        16,
        3e-3,
    ),
    "boxed classes": (RobustClassifier(grid=[0.3, 0.03]), TWO, 16, 3e-3),
    "classes": (RobustClassifier(scale=0, penalty=rr.L1(), grid=[0.1, 0.01]), TWO, 16, 3e-3),
}


@pytest.mark.parametrize("name", CHOSEN)
def test_cross_validation_is_that_in_memory_on_the_same_folds(name):
    (estimator, response, most, within), counted = CHOSEN[name], Counted(X, CUTS)
    found = clone(estimator).set_params(cv=3).fit(counted.array, response)
    expected = clone(estimator).set_params(cv=fold_numbers(3)).fit(X, response)
    assert counted.passes <= most
    assert found.cv_curve_.scales == approx(expected.cv_curve_.scales, rel=1e-6)
    assert found.cv_curve_.losses == approx(expected.cv_curve_.losses, rel=within)
    assert found.coef_ * UNITS == approx(expected.coef_ * UNITS, abs=1e-3)


INFERRED = [
    (RobustRegressor(scale=0), y, "sandwich", 2, 1e-7),
    (RobustRegressor(scale=0, fit_intercept=False), y, "hc3", 2, 1e-7),
    (RobustRegressor(scale=0, loss=rr.SquaredError()), y, "classical", 2, 1e-7),
    (RobustRegressor(scale=0, loss=rr.Huber()), y, "hc3", 12, 3e-3),
    (RobustRegressor(scale=0, loss=rr.Expectile(0.8)), y, "sandwich", 12, 1e-3),
    (RobustClassifier(scale=0), TWO, "classical", 12, 1e-3),
    (StructuredQuantileRegressor([0.3, 0.6], alpha=0, standardize=True), y, "sandwich", 8, 1e-5),
    (RobustRegressor(scale=0, loss=rr.L1()), y, "kernel", 8, 3e-3),
]


@pytest.mark.parametrize("at", range(len(INFERRED)))
@pytest.mark.parametrize("are_counts", [False, True])
def test_inference_is_that_in_memory(at, are_counts):
    (estimator, response, method, most, within), counted = INFERRED[at], Counted(X, CUTS)
    options = {"method": method, "sample_weight": WEIGHTS, "frequency_weights": are_counts}
    found = inference(estimator, counted.array, response, **options)
    expected = inference(estimator, X, response, **options)
    assert counted.passes <= most
    assert (found.df, found.n_samples) == approx((expected.df, expected.n_samples))
    assert found.notes == expected.notes
    units = np.sqrt(np.outer(*[expected.covariance.diagonal()] * 2))
    assert found.covariance / units == approx(expected.covariance / units, abs=within)
    assert (np.abs(found.coef - expected.coef) <= 0.01 * expected.stderr).all()


def test_inference_names_a_rare_level_and_a_dependent_column():
    plain = RobustRegressor(scale=0)
    with pytest.warns(InferenceWarning, match="fewer than 5 rows"):
        inference(plain, da.from_array(np.c_[X, np.arange(N) < 2], (CUTS, -1)), y)
    with pytest.raises(rr.SpecificationError, match="no standard errors"):
        inference(plain, da.from_array(np.c_[X, X[:, 0] - X[:, 1]], (CUTS, -1)), y)


def test_inference_refuses_huber_at_a_scale_of_zero():
    mostly_exact = np.where(np.arange(N) % 3, X[:, 0], y + 50)
    with pytest.raises(rr.SpecificationError, match="no formula"):
        inference(RobustRegressor(scale=0, loss=rr.Huber()), Counted(X, CUTS).array, mostly_exact)


def test_inference_at_a_loose_tol_finds_a_scale_far_below_the_outliers():
    rng = np.random.default_rng(0)
    precise = X[:, 0] + np.where(rng.random(N) < 0.05, 10, 1e-4) * rng.normal(size=N)
    huber = RobustRegressor(scale=0, loss=rr.Huber())
    found = inference(clone(huber).set_params(tol=1e-3), Counted(X, CUTS).array, precise)
    assert found.stderr == approx(inference(huber, X, precise).stderr, rel=0.05)


@pytest.mark.parametrize("scale", [0, 3])
def test_alpha_is_chosen_by_the_worst_loss_at_the_given_scale(scale):
    scaled = RobustRegressor(COLUMNS, scale=scale, penalty=rr.L1(), grid=[0.1], cv=2)
    stated = clone(scaled).set_params(uncertainty=max(scale, 1e-9) * COLUMNS, scale=1)
    assert scaled.fit(X, y).cv_curve_.losses == approx(stated.fit(X, y).cv_curve_.losses)


def test_the_grid_waits_for_a_column_in_small_units():
    small = da.from_array(X * [1, 1e-8, 1], (CUTS, -1))
    model = StructuredQuantileRegressor(cv=2, grid=3).fit(small, y)
    assert model.coef_[1] * 1e-7 == approx(-2, rel=0.1)


def test_predictions_on_a_frame_are_lazy_and_go_by_name():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, label=TWO)
    frame, names = dd.from_pandas(table, 2), ["a", "b", "c"]
    classifier = RobustClassifier(scale=0).fit(frame[names], frame.label)
    quantiles = StructuredQuantileRegressor([0.1, 0.9], alpha=0).fit(table[names], y)
    assert classifier.feature_names_in_.tolist() == names and len(pickle.dumps(classifier)) < 3000
    assert classifier.predict(frame[names]).compute().tolist() == list(
        classifier.predict(table[names])
    )
    for method in (classifier.predict_proba, quantiles.predict, quantiles.predict_interval):
        assert method(frame[names]).compute() == approx(method(table[names]))
    for model, response in ((classifier, "label"), (quantiles, "y")):
        expected = model.score(table[names], table[response])
        assert model.score(frame[names], frame[response]) == approx(expected)
        with pytest.raises(rr.SpecificationError, match="indexes"):
            model.score(frame[names], table[response][::-1])
    with pytest.raises(ValueError, match="names"):
        quantiles.predict(frame[["a", "b", "y"]])


def test_a_memory_map_is_read_in_blocks_or_else_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "_SMALL_MAP", 100)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for estimator in (RobustRegressor(COLUMNS), RobustRegressor(cv=KFold(2), grid=[0.1, 0.01])):
        found = clone(estimator).fit(mapped, y, 2.0).predict(mapped)
        assert found == approx(estimator.fit(X, y, 2.0).predict(X), abs=1e-6)


@pytest.mark.parametrize(
    ("use", "remedy"),
    [
        (lambda X: RobustRegressor(rr.RowWise(0.1)).fit(X, y), "compiles to one"),
        (lambda X: RobustRegressor(loss=rr.TopK(3)).fit(X, y), "built-in loss"),
        (lambda X: RobustRegressor(cv=KFold()).fit(X, y), "number of folds"),
        (lambda X: RobustRegressor().fit(X, y, groups=THREE), "groups"),
        (lambda X: RobustRegressor().fit(X, y, X_val=X, y_val=y), "X_val"),
        (lambda X: RobustRegressor(formula="y ~ a").fit(X), "assign"),
        (lambda X: RobustRegressor(select="worst").fit(X, y), "one_se"),
        (lambda X: RobustRegressor(scale="pivotal").fit(X, y), "'cv'"),
        (lambda X: StructuredQuantileRegressor([0.1, 0.9], noncrossing=True).fit(X, y), "sort"),
        (lambda X: StructuredQuantileRegressor().calibrate(X, y), "few thousand"),
        (lambda X: inference(RobustRegressor(), X, y), "scale=0"),
        (lambda X: inference(RobustRegressor(scale=0), X, y, clusters=THREE), "clusters"),
        (lambda X: inference(RobustRegressor(scale=0), X, y, method="kernel"), "hc3"),
        (lambda X: bootstrap(RobustRegressor(), X, y), "inference"),
    ],
)
def test_what_needs_all_the_rows_is_refused_before_any_is_read(use, remedy):
    counted = Counted(X, CUTS)
    with pytest.raises(rr.SpecificationError, match=remedy):
        use(counted.array)
    assert counted.passes == 0
