import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robustreg as rr
from robustreg.estimators import RobustRegressor, StructuredQuantileRegressor

pytestmark = pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(41, 4))
y = X[:, 0] - 2 * X[:, 1] + 3 + 0.5 * rng.normal(size=41)
NAMES = list("abcd")
FIXED = [RobustRegressor(scale=0.05), StructuredQuantileRegressor(0.7, alpha=0.05)]
each_estimator = pytest.mark.parametrize("model", FIXED, ids=["robust", "quantile"])


@each_estimator
@pytest.mark.parametrize(
    "container",
    [
        sp.csr_array,
        sp.coo_matrix,
        lambda X: pd.DataFrame(X, columns=NAMES),
        lambda X: pl.DataFrame(X, schema=NAMES),
    ],
    ids=["csr", "coo", "pandas", "polars"],
)
def test_every_container_gives_the_same_predictions(model, container):
    expected = clone(model).fit(X, y).predict(X)
    assert clone(model).fit(container(X), y).predict(container(X)) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_declarations_can_name_columns_in_every_fold(frame):
    table = frame(dict(zip(NAMES, X.T, strict=True)))
    model = StructuredQuantileRegressor(
        penalty=rr.L1({"d": 0, ...: 1}), bounds=({"b": -1, ...: None}, None), grid=[5, 4], cv=2
    ).fit(table, y)
    assert np.flatnonzero(model.coef_).tolist() == [3]
    if frame is pl.DataFrame and not hasattr(model, "feature_names_in_"):
        # scikit-learn 1.6 cannot read the names of recent polars, so they are matched instead.
        assert model.predict(table[NAMES[::-1]]) == approx(model.predict(table))
        return
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[NAMES[::-1]])


def test_names_that_scikit_learn_ignores_are_matched_too():
    table = pd.DataFrame(X, columns=[10, 20, 30, 40])
    model = RobustRegressor(rr.FeatureWise({20: 99, ...: 0.1})).fit(table, y)
    assert model.coef_[1] == 0
    assert model.predict(table[[40, 30, 20, 10]]) == approx(model.predict(table))
    data = rr.datasets.stackloss()
    model = RobustRegressor(rr.FeatureWise({"acid": 99, ...: 0.1})).fit(data.X, data.y)
    assert model.predict(data.X) == approx(
        np.asarray(data.X)[:, :2] @ model.coef_[:2] + model.intercept_
    )


@each_estimator
@pytest.mark.filterwarnings("error")
def test_rows_are_paired_by_position_with_a_warning_for_a_reordered_index(model):
    table, expected = pd.DataFrame(X, columns=NAMES), clone(model).fit(X, y)
    elsewhere, reordered = pd.Series(y, 100 + np.arange(41)), pd.Series(y, np.arange(41)[::-1])
    fitted = clone(model).fit(table, elsewhere, pd.Series(1.0, 7 + np.arange(41)))
    assert fitted.score(table, elsewhere) == approx(expected.score(X, y))
    with pytest.warns(UserWarning, match="y is a reordering") as caught:
        assert clone(model).fit(table, reordered).coef_ == approx(expected.coef_, abs=1e-6)
    assert caught[0].filename == __file__


@each_estimator
def test_a_failed_fit_leaves_nothing_behind(model):
    model = clone(model).fit(X, y)
    with pytest.raises(rr.SpecificationError):
        model.set_params(tol=-1).fit(X[:, :2], y)
    with pytest.raises(NotFittedError):
        model.predict(X[:, :2])


@pytest.mark.parametrize(
    "model", [RobustRegressor(grid=3, cv=2), StructuredQuantileRegressor([0.2, 0.8], grid=3, cv=2)]
)
def test_a_pickle_holds_public_objects_only(model):
    stored = pickle.dumps(model.fit(pd.DataFrame(X, columns=NAMES), y))
    classes = []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            classes.append((module, name))
            return super().find_class(module, name)

    copy = Recorder(io.BytesIO(stored)).load()
    ours = {name for module, name in classes if module.startswith("robustreg")}
    assert ours <= {*rr.estimators.__all__, "unpickle"}  # That finds declarations by public name.
    assert repr(copy.cv_curve_) == repr(model.cv_curve_)


def test_a_pipeline_can_be_searched_over_penalties():
    pipeline = make_pipeline(StandardScaler(), StructuredQuantileRegressor(alpha=0.05))
    grid = {"structuredquantileregressor__penalty": [rr.L1([1, 99, 1, 1]), rr.KSupport(2)]}
    search = GridSearchCV(pipeline, grid, cv=KFold(2)).fit(X, y)
    assert list(search.best_params_.values()) == [rr.KSupport(2)]


def test_groups_are_routed_to_the_inner_cross_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        model = RobustRegressor(cv=GroupKFold(2), grid=[0.1, 0.01]).set_fit_request(groups=True)
        scores = cross_val_score(
            model, X, y, cv=GroupKFold(2), params={"groups": np.arange(41) % 6}
        )
    assert scores.min() > 0.8


def test_the_score_of_quantiles_is_the_explained_share_of_the_pinball_loss():
    model = StructuredQuantileRegressor([0.9, 0.3], alpha=0.01).fit(X, y)
    shares = [
        1
        - mean_pinball_loss(y, predicted, alpha=tau)
        / min(mean_pinball_loss(y, np.full(41, level), alpha=tau) for level in y)
        for tau, predicted in zip([0.9, 0.3], model.predict(X).T, strict=True)
    ]
    assert model.score(X, y) == approx(np.mean(shares), abs=1e-3)
    robust = RobustRegressor(loss=rr.Quantile(0.9), scale=0).fit(X, y)
    assert robust.score(X, y) == approx(
        StructuredQuantileRegressor(0.9, alpha=0).fit(X, y).score(X, y)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantile": 50}, "quantile is 50"),
        ({"quantile": [0.5, 1]}, r"quantile\[1\] is 1"),
        ({"quantile": [0.5, 0.5]}, "each level once"),
        ({"alpha": "auto"}, "alpha is 'auto'"),
        ({"alpha": -1}, "alpha is -1"),
        ({"alpha": [1, 2]}, "alpha has 2 entries"),
        ({"penalty": "l1"}, "penalty is 'l1'"),
        ({"penalty": rr.L1(0)}, "no feature is penalized"),
        ({"select": "min"}, "select is 'min'"),
        ({"grid": 0.1}, "grid is 0.1"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"debias": "yes"}, "debias is 'yes'"),
        ({"random_state": "a"}, "random_state is 'a'"),
        ({"cv": 1}, "cv is 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        StructuredQuantileRegressor(**arguments).fit(X, y)


def test_groups_are_routed_without_a_request_only_to_a_splitter_that_wants_them():
    groups, outer = np.arange(41) % 6, GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        for inner in (GroupKFold(2), KFold(2)):
            model = RobustRegressor(cv=inner, grid=[0.1, 0.01])
            scores = cross_val_score(model, X, y, cv=outer, params={"groups": groups})
            assert scores.min() > 0.8


def test_a_users_splitter_gets_the_labels_as_given_and_fold_numbers_do_the_same():
    class BySite:
        def split(self, X, y, groups):
            return ((np.flatnonzero(groups != at), np.flatnonzero(groups == at)) for at in "ab")

    sites, model = np.resize([*"aab"], 41), RobustRegressor(grid=[0.1, 0.01])
    expected = clone(model).set_params(cv=BySite()).fit(X, y, groups=sites).cv_curve_.losses
    numbered = model.set_params(cv=pd.Series(np.resize([4, 4, 9], 41))).fit(X, y)
    assert numbered.cv_curve_.losses == approx(expected)
    with pytest.raises(rr.SpecificationError, match="cv has 3 entries"):
        model.set_params(cv=[0, 1, 2]).fit(X, y)


def test_a_scalar_weight_is_every_rows():
    model = RobustRegressor(rr.FeatureWise(2.0))
    expected = clone(model).fit(np.tile(X, (3, 1)), np.tile(y, 3)).coef_
    assert model.fit(X, y, sample_weight=3).coef_ == approx(expected, abs=1e-4)


def test_nested_parameters_make_new_declarations():
    penalty = rr.KSupport(1)
    model = StructuredQuantileRegressor(penalty=penalty, alpha=0.3)
    search = GridSearchCV(make_pipeline(model), {"structuredquantileregressor__penalty__k": [1, 4]})
    assert search.set_params(cv=2).fit(X, y).best_estimator_[0].penalty == rr.KSupport(4)
    assert penalty.k == model.get_params()["penalty__k"] == 1
    model.set_params(penalty=2 * rr.TopK(1), penalty__norm__k=3)
    assert model.penalty == 2 * rr.TopK(3)
    with pytest.raises(rr.SpecificationError, match="no parameter 'q'"):
        model.set_params(penalty__q=1)
    with pytest.raises(rr.SpecificationError, match="penalty is None"):
        RobustRegressor().set_params(penalty__k=1)


def test_select_from_model_keeps_the_support_with_a_tiny_threshold():
    stretched, model = X * [100, 1, 1, 1], RobustRegressor(scale=0.3)
    selector = SelectFromModel(model, threshold=1e-300).fit(stretched, y)
    assert selector.get_support().tolist() == [True, True, False, False]


def test_a_pickle_from_before_an_argument_existed_can_be_cloned_and_refitted():
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "format-1.pickle").read_bytes())
    data = rr.datasets.stackloss()
    for fitted, predictions in stored["estimators"]:
        assert fitted.get_params()["constraints"] is None and fitted.notes_ == ()
        assert (fitted.alpha_ is None) == isinstance(fitted, RobustRegressor)
        assert clone(fitted).fit(data.X, data.y).predict(data.X) == approx(predictions, abs=1e-3)


def test_dependent_free_columns_are_named():
    frame = pd.DataFrame({"age": X[:, 0], "yes": X[:, 1] > 0, "no": X[:, 1] <= 0})
    for model in RobustRegressor(scale=0), StructuredQuantileRegressor([0.3, 0.6], alpha=0):
        with pytest.warns(UserWarning, match="yes, no are not unique"):
            assert len(model.fit(frame, y).notes_) == 1
    assert RobustRegressor(scale=0.01).fit(frame, y).notes_ == ()
