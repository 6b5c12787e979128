import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from pytest import approx
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier

import robustreg as rr
from robustreg.estimators import RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
SCORES = 2 * X[:, 0] - X[:, 1] + rng.logistic(size=60)
TWO = np.where(SCORES > 1, "yes", "no")
THREE = np.array([30, 10, 20])[np.digitize(SCORES, [-1, 1])]
FIXED = RobustClassifier(rr.EntryWise(0.1))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"yes": 3}])
def test_with_no_errors_it_is_logistic_regression(class_weight):
    peer = LogisticRegression(C=1e12, tol=1e-10, class_weight=class_weight).fit(X, TWO)
    model = RobustClassifier(scale=0, class_weight=class_weight).fit(X, TWO)
    assert model.coef_ == approx(peer.coef_, abs=1e-3)
    assert model.predict_proba(X) == approx(peer.predict_proba(X), abs=1e-3)
    assert model.score(X, TWO) == approx(peer.score(X, TWO))


def test_several_classes_are_fitted_one_against_the_rest():
    peer = OneVsRestClassifier(LogisticRegression(C=1e12, tol=1e-10)).fit(X, THREE)
    model = RobustClassifier(scale=0).fit(X, THREE)
    assert model.classes_.tolist() == [10, 20, 30] and len(model.uncertainty_) == 3
    assert model.predict_proba(X) == approx(peer.predict_proba(X), abs=1e-3)
    assert model.predict(X).tolist() == peer.predict(X).tolist()


def test_the_fit_is_adversarial_training():
    coef, intercept = cp.Variable(3), cp.Variable()
    margins = cp.multiply(np.where(TWO == "yes", 1, -1), X @ coef + intercept)
    cp.Problem(cp.Minimize(cp.sum(cp.logistic(0.1 * cp.norm1(coef) - margins)))).solve()
    model = clone(FIXED).fit(X, TWO)
    assert model.coef_[0] == approx(coef.value, abs=1e-3) and model.gap_ <= 1e-8


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (sp.csr_array(X), TWO == "yes"),
        (pd.DataFrame(X), pd.Series(TWO, dtype="category")),
        (X.tolist(), np.where(TWO == "yes", 7.0, -2.0).tolist()),
    ],
    ids=["sparse", "categorical", "lists"],
)
def test_containers_and_kinds_of_label_make_no_difference(features, labels):
    stored = pickle.dumps(clone(FIXED).fit(features, labels))
    model, expected = pickle.loads(stored), clone(FIXED).fit(X, TWO)
    assert b"_classifier" not in stored
    assert model.decision_function(features) == approx(expected.decision_function(X), abs=1e-3)
    assert model.score(features, labels) == expected.score(X, TWO)


def test_the_curve_is_the_log_loss_on_stratified_folds():
    model = clone(FIXED).set_params(scale="cv", grid=[1.0], cv=3).fit(X, TWO)
    folds = StratifiedKFold(3, shuffle=True, random_state=0).split(X, TWO)
    expected = [
        log_loss(TWO[test], clone(FIXED).fit(X[train], TWO[train]).predict_proba(X[test]))
        for train, test in folds
    ]
    assert model.cv_curve_.losses[0] == approx(expected, rel=1e-4)


def test_a_validation_batch_may_lack_a_class():
    batch = THREE != 10
    model = RobustClassifier(grid=[0.1, 0.01]).fit(X, THREE, X_val=X[batch], y_val=THREE[batch])
    chances = 1 / (1 + np.exp(-model.decision_function(X[batch])[:, 1]))
    assert model.cv_curve_[1].mean.min() == approx(log_loss(THREE[batch] == 20, chances), rel=1e-4)
    with pytest.raises(rr.SpecificationError, match=r"11.* not among"):
        model.fit(X, THREE, X_val=X, y_val=THREE + 1)


def test_learned_noise_moves_the_weight_to_the_reliable_copy_of_a_feature():
    rng = np.random.default_rng(1)
    clean = rng.normal(size=(2100, 1)) + [0.1, 0.5] * rng.normal(size=(2100, 2))
    labels = 3 * clean[:, 0] + rng.logistic(size=2100) > 0
    noisy = clean + [2, 0] * rng.normal(size=clean.shape)
    noise = rr.sizing.from_pairs(clean[:20], noisy[:20])
    model = RobustClassifier(noise, goal="average", cv=2, grid=3, min_ratio=0.01)
    told, plain = (
        one.fit(clean[:100], labels[:100]).score(noisy[100:], labels[100:])
        for one in (model, LogisticRegression())
    )
    assert told > plain + 0.05


def test_separable_classes_are_refused_unless_the_scale_is_chosen():
    labels = X[:, 0] > 0
    apart = X + np.outer(labels, [9, 0, 0])
    with pytest.raises(rr.SpecificationError, match=r"separable.*penalty"):
        clone(FIXED).fit(apart, labels)
    model = RobustClassifier(cv=2, grid=3, min_ratio=0.01).fit(apart, labels)
    assert model.alpha_ == 1 / 60 and model.score(apart, labels) == 1


def test_only_the_logistic_loss_gives_probabilities():
    assert not hasattr(RobustClassifier(loss=rr.Hinge()), "predict_proba")


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, ["a"] * 60, "1 class"),
        ({"class_weight": {"no": 0}}, TWO, "1 class"),
        ({}, SCORES, "continuous"),
        ({}, [1, "a"] * 30, "several types"),
        ({"class_weight": {"Yes": 2}}, TWO, "class_weight has 'Yes'"),
        ({"class_weight": "auto"}, TWO, "class_weight is 'auto'"),
        ({"loss": rr.Huber()}, TWO, "not a loss of the margin"),
        ({"scale": "pivotal"}, TWO, "for regression"),
    ],
)
def test_bad_arguments_are_named(options, labels, message):
    with pytest.raises(ValueError, match=message):
        RobustClassifier(**options).fit(X, labels)


@pytest.mark.parametrize("scale", [1, "cv"])
@pytest.mark.parametrize("uncertainty", [rr.FeatureWise(0.1), rr.Covariance(0.01 * np.eye(3))])
def test_a_set_with_no_exact_counterpart_is_refused_with_remedies_that_work(uncertainty, scale):
    with pytest.raises(rr.NoExactCounterpartError, match=r"allow_bound.*Hinge\(\).*goal='average'"):
        RobustClassifier(uncertainty, scale=scale).fit(X, TWO)
    for remedy in ({"loss": rr.Hinge()}, {"goal": "average", "alpha": 0.01}):
        assert RobustClassifier(uncertainty, scale=1, **remedy).fit(X, TWO).gap_ <= 1e-8


def test_the_hinge_loss_is_not_offered_as_a_remedy_for_itself():
    model = RobustClassifier(rr.FeatureWise(0.1, rr.TopK(2)), loss=rr.Hinge())
    with pytest.raises(rr.NoExactCounterpartError, match="goal='average'") as refusal:
        model.fit(X, TWO)
    assert "loss=Hinge()" not in str(refusal.value)
