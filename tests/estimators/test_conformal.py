import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie import regression as mapie
from mapie.classification import SplitConformalClassifier
from mapie.subsample import BlockBootstrap
from pytest import approx
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr
from robustreg.estimators import (
    InferenceWarning,
    RobustClassifier,
    RobustRegressor,
    calibrate,
    predict_interval,
)
from robustreg.estimators import StructuredQuantileRegressor as Quantiles

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 6))
y = X[:, 0] + (1 + np.abs(X[:, 1])) * rng.standard_t(3, 1500)
TRAIN, HELD, NEW = slice(60), slice(60, 500), slice(500, None)
FITTED = {
    "pair": Quantiles([0.95, 0.05], alpha=0),
    "sorted": Quantiles([0.1, 0.5, 0.3, 0.9], alpha=0, noncrossing="sort"),
    "single": Quantiles(alpha=0),
}
for each in FITTED.values():
    each.fit(X[TRAIN], y[TRAIN])


def covered(ends, y):
    low, high = np.reshape(ends, (-1, 2)).T
    return (low <= y) & (y <= high)


@pytest.mark.filterwarnings("ignore::robustreg.estimators.InferenceWarning")
@given(
    name=st.sampled_from(list(FITTED)),
    n=st.integers(19, 30),
    percent=st.integers(1, 95),
    first=st.integers(60, 1400),
)
def test_of_exchangeable_rows_the_stated_share_is_covered(name, n, percent, first):
    """Any of n + 1 rows is as likely to be the new one, so the guarantee can be counted exactly."""
    model, rows, hits = FITTED[name], np.arange(first, first + n + 1), 0
    for new in rows:
        model.calibrate(X[rows[rows != new]], y[rows[rows != new]])
        hits += covered(model.predict_interval(X[[new]], percent / 100), y[new])[0]
    assert hits == -(-(n + 1) * percent // 100)


def test_refitting_discards_the_calibration_and_pickling_keeps_it():
    model = clone(FITTED["pair"]).fit(X[TRAIN], y[TRAIN])
    plain, predictions = model.predict_interval(X[NEW]), model.predict(X[NEW])
    calibrated = model.calibrate(X[HELD], y[HELD]).predict_interval(X[NEW])
    assert covered(plain, y[NEW]).mean() < 0.85 < covered(calibrated, y[NEW]).mean() < 0.95
    assert (model.predict(X[NEW]) == predictions).all()
    assert (pickle.loads(pickle.dumps(model)).predict_interval(X[NEW]) == calibrated).all()
    assert model.fit(X[TRAIN], y[TRAIN]).predict_interval(X[NEW]) == approx(plain)


def test_too_few_rows_and_the_training_rows_are_pointed_out():
    model = FITTED["pair"]
    with pytest.warns(InferenceWarning, match="8 rows, too few.*at least 9"):
        model.calibrate(X[60:68], y[60:68])
    with pytest.raises(rr.SpecificationError, match="too few"):
        model.predict_interval(X[NEW])
    assert np.isfinite(model.predict_interval(X[NEW], 0.8)).all()
    assert np.isfinite(model.calibrate(X[60:69], y[60:69]).predict_interval(X[NEW], 0.9)).all()
    with pytest.warns(InferenceWarning, match="fitted on"):
        model.calibrate(X[TRAIN], y[TRAIN])


def test_the_end_of_a_pipeline_and_a_formula_can_be_calibrated():
    expected = FITTED["pair"].calibrate(X[HELD], y[HELD]).predict_interval(X[NEW], 0.8)
    pipeline = make_pipeline(StandardScaler(), clone(FITTED["pair"])).fit(X[TRAIN], y[TRAIN])
    assert calibrate(pipeline, X[HELD], y[HELD]) is pipeline
    assert predict_interval(pipeline, X[NEW], 0.8) == approx(expected, abs=1e-5)
    frame = pd.DataFrame(X, columns=[*"abcdef"]).assign(y=y)
    model = Quantiles([0.05, 0.95], alpha=0, formula="y ~ .").fit(frame[TRAIN])
    assert model.calibrate(frame[HELD]).predict_interval(frame[NEW], 0.8) == approx(expected)
    with pytest.raises(rr.SpecificationError, match="StructuredQuantileRegressor"):
        calibrate(RobustRegressor(), X, y)


def test_sorting_orders_the_predictions_by_level_and_lowers_the_loss():
    model = FITTED["sorted"]
    plain = clone(model).set_params(noncrossing=False).fit(X[TRAIN], y[TRAIN])
    ordered, crossing = (fit.predict(X[NEW])[:, [0, 2, 1, 3]] for fit in (model, plain))
    assert np.diff(crossing).min() < 0 and ordered == approx(np.sort(crossing))

    def pinball(predictions):
        levels = zip([0.1, 0.3, 0.5, 0.9], predictions.T, strict=True)
        return sum(rr.Quantile(tau)(y[NEW] - predicted) for tau, predicted in levels)

    assert pinball(ordered) < pinball(crossing)
    with pytest.raises(rr.SpecificationError, match="True, False or 'sort'"):
        Quantiles(noncrossing="yes").fit(X, y)


def test_mapies_split_method_gives_the_same_intervals():
    model = FITTED["single"].calibrate(X[HELD], y[HELD])
    peer = mapie.SplitConformalRegressor(model, confidence_level=0.9).conformalize(X[HELD], y[HELD])
    assert model.predict_interval(X[NEW]) == approx(peer.predict_interval(X[NEW])[1][..., 0])


@pytest.mark.parametrize(
    "model", [Quantiles(alpha=0.01), RobustRegressor(scale=0.02)], ids=["q", "r"]
)
def test_mapies_resampling_methods_cover(model):
    for peer in (
        mapie.CrossConformalRegressor(model, random_state=0),
        mapie.JackknifeAfterBootstrapRegressor(model, resampling=15, random_state=0),
    ):
        ends = peer.fit_conformalize(X[HELD], y[HELD]).predict_interval(X[NEW])[1]
        assert covered(ends, y[NEW]).mean() == approx(0.9, abs=0.04)
    blocks = BlockBootstrap(n_resamplings=15, n_blocks=10, random_state=0)
    series = mapie.TimeSeriesRegressor(model, method="enbpi", cv=blocks).fit(X[HELD], y[HELD])
    ends = series.predict(X[NEW], confidence_level=0.9, ensemble=True)[1]
    assert covered(ends, y[NEW]).mean() == approx(0.9, abs=0.04)


def test_mapies_quantile_method_takes_three_fitted_models():
    fits = [Quantiles(tau, alpha=0).fit(X[TRAIN], y[TRAIN]) for tau in (0.05, 0.95, 0.5)]
    peer = mapie.ConformalizedQuantileRegressor(fits, prefit=True).conformalize(X[HELD], y[HELD])
    assert covered(peer.predict_interval(X[NEW])[1], y[NEW]).mean() == approx(0.9, abs=0.04)


def test_mapies_prediction_sets_cover():
    labels = np.digitize(y, [-1, 1])
    model = RobustClassifier(scale=0.01).fit(X[TRAIN], labels[TRAIN])
    peer = SplitConformalClassifier(model).conformalize(X[HELD], labels[HELD])
    sets = peer.predict_set(X[NEW])[1][..., 0]
    assert sets[np.arange(1000), labels[NEW]].mean() == approx(0.9, abs=0.04)
