import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import special
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import robustreg as rr
from robustreg.estimators import RobustClassifier, RobustRegressor, bootstrap, inference
from robustreg.estimators import StructuredQuantileRegressor as Quantiles

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": rng.uniform(1, 9, 200),
        "site": rng.choice(["a", "b", "c"], 200),
        "noise": rng.choice(["p", "q", "r", "s"], 200),
        "year": rng.integers(2000, 2004, 200),
        "is new": rng.random(200) < 0.5,
        "unused": np.nan,
    },
    index=rng.permutation(200) + 1000,
)
FRAME["y"] = 5 + 2 * np.log(FRAME.x) + 3 * (FRAME.site == "c") + 0.3 * rng.normal(size=200)


def squares(formula, **arguments):
    return RobustRegressor(scale=0, formula=formula, **arguments)


def halved(values):
    return values / 2


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ np.log(x) * site",
        "np.log(y) ~ x + I(x**2) + C(year)",
        "y ~ 0 + site + x",
        "y ~ bs(x, df=5) + C(site, Sum)",
        "y ~ center(x):site + Q('is new')",
    ],
)
def test_new_rows_are_predicted_as_by_statsmodels(formula):
    new = FRAME[FRAME.site == "b"].iloc[:5, ::-1]
    model, peer = squares(formula).fit(FRAME), smf.ols(formula, FRAME).fit()
    assert model.predict(new.drop(columns="y")) == approx(peer.predict(new).to_numpy())
    assert model.score(FRAME) == approx(1 - peer.ssr / peer.centered_tss)
    assert (
        len(model.coef_) == len(model.feature_names_) == len(peer.params) - ("0 +" not in formula)
    )


def test_columns_and_terms_are_named():
    model = squares("y ~ site + np.log(x)").fit(FRAME)
    assert list(model.feature_names_) == ["site[T.b]", "site[T.c]", "np.log(x)"]
    assert list(model.term_names_) == ["site", "site", "np.log(x)"]
    assert list(model.feature_names_in_) == ["x", "site"]
    model.set_params(formula=None).fit(FRAME[["x"]], FRAME.y)
    assert not hasattr(model, "feature_names_") and model.predict(FRAME[["x"]]).shape == (200,)


def test_without_an_intercept_a_factor_keeps_every_level():
    for model in (squares("y ~ site - 1"), squares("y ~ site", fit_intercept=False)):
        assert model.fit(FRAME).coef_ == approx(FRAME.groupby("site").y.mean().to_numpy())
        assert model.intercept_ == 0


def test_a_dot_stands_for_the_other_columns():
    model = squares("y ~ .").fit(FRAME[["x", "y", "is new"]])
    assert list(model.feature_names_) == ["x", "is new"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"site": pl.Categorical}),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"site": pl.Enum([*"abcz"])}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"site": pd.CategoricalDtype([*"abzc"]), "year": "int16"}),
    ],
    ids=["polars", "polars categorical", "polars enum", "nullable", "objects", "categorical"],
)
def test_containers_and_types_make_no_difference(convert):
    formula = "y ~ np.log(x) + site + `is new` + I(year**2)"
    plain, other = squares(formula).fit(FRAME), squares(formula).fit(convert(FRAME))
    assert other.coef_ == approx(plain.coef_)
    assert other.predict(FRAME) == approx(plain.predict(convert(FRAME)))


def test_the_first_category_is_the_reference_level():
    frame = FRAME.astype({"site": pd.CategoricalDtype([*"cab"])})
    assert list(squares("y ~ site").fit(frame).feature_names_) == ["site[T.a]", "site[T.b]"]


def test_a_power_of_whole_numbers_does_not_overflow():
    found, expected = (
        squares("y ~ I(year**6)").fit(f) for f in (FRAME, FRAME.astype({"year": float}))
    )
    assert found.coef_ == approx(expected.coef_, rel=1e-9, abs=0)


def test_dates_can_be_taken_apart():
    frame = FRAME.assign(day=pd.date_range("2020-01-01", periods=200))
    model = squares("y ~ C(day.dt.day_of_week)").fit(frame)
    assert model.predict(frame[:1]) == approx([frame.y[::7].mean()])


def test_a_factor_of_many_levels_is_fitted():
    frame = pd.DataFrame({"id": np.arange(600) % 200, "y": np.sin(np.arange(600))})
    model = squares("y ~ C(id)").fit(frame)
    assert model.predict(frame[:200]) == approx(frame.groupby("id").y.mean().to_numpy(), abs=1e-5)


@pytest.mark.filterwarnings("ignore::robustreg.EmptyFitWarning")
def test_a_term_is_a_group_and_can_be_named():
    formula = "y ~ np.log(x) + site + noise"

    def fitted(penalty):
        return Quantiles(penalty=penalty, alpha=0.03, formula=formula).fit(FRAME).coef_

    by_terms = fitted(rr.GroupL2("terms"))
    assert by_terms == approx(fitted(rr.GroupL2([0, 1, 1, 2, 2, 2])), abs=1e-6)
    assert by_terms[:3].all() and not by_terms[3:].any()
    assert fitted(rr.GroupL2("terms", {"noise": 0, ...: 1}))[3:].all()
    assert fitted(rr.L1({"site": 9, ...: 0})) == approx(fitted(rr.L1([0, 9, 9, 0, 0, 0])))
    assert fitted(rr.L2().on(["site"])) == approx(fitted(rr.L2().on([1, 2])))


def test_a_set_can_name_a_term():
    sets = [
        rr.FeatureWise({"site": 2.0, ...: 0}),
        rr.FeatureWise([0, 2.0, 2.0]),
        rr.NormCoupled(rr.L1().on(["site"]).dual(), 2.0),
    ]
    first, *rest = (RobustRegressor(each, formula="y ~ x + site").fit(FRAME).coef_ for each in sets)
    assert all(coef == approx(first, abs=1e-6) for coef in rest)
    assert first != approx(squares("y ~ x + site").fit(FRAME).coef_, abs=0.01)


def test_a_classifier_takes_its_labels_from_the_formula():
    frame = FRAME.assign(kind=np.where(FRAME.x + 9 * np.sin(FRAME.index) > 5, "high", "low"))
    model = RobustClassifier(scale=0, formula="kind ~ x + site").fit(frame)
    assert list(model.classes_) == ["high", "low"]
    assert model.score(frame) == np.mean(model.predict(frame) == frame.kind) > 0.55


def test_own_functions_constants_and_modules_survive_pickling_and_cloning():
    cut, C = 4.0, 1.0  # noqa: F841
    model = squares("y ~ halved(x) + special.expit(x - cut) + C(site)").fit(FRAME)
    columns = np.c_[FRAME.x / 2, special.expit(FRAME.x - 4), FRAME.site == "b", FRAME.site == "c"]
    assert model.coef_ == approx(squares(None).fit(columns, FRAME.y).coef_)
    assert clone(model).fit(FRAME).coef_ == approx(model.coef_)
    model = squares("y ~ np.maximum(x, cut) + special.expit(x) + bs(x, df=4):site").fit(FRAME[:99])
    stored = pickle.dumps(model)
    assert pickle.loads(stored).predict(FRAME[:9]) == approx(model.predict(FRAME[:9]))
    assert not re.search(rb"formulaic|_encoder|estimators\._(formula|variables)", stored)


def test_a_transform_that_has_lost_its_state_does_not_learn_from_new_rows():
    model = squares("y ~ center(x)").fit(FRAME)
    state = model._encoded_by[0]["state"]
    state["as another version spells it"] = state.pop("center(x)")
    with pytest.raises(rr.SpecificationError, match="fit again"):
        model.predict(FRAME[:9])


@pytest.mark.parametrize("term", ["I(year - year.min())", "I(year / year.max())"])
def test_a_term_may_not_depend_on_the_extremes_of_sorted_rows(term):
    with pytest.raises(rr.SpecificationError, match="depends on other rows"):
        squares(f"y ~ {term}").fit(FRAME.sort_values("year"))


def test_names_that_differ_in_punctuation_never_share_a_mean():
    frame = FRAME.rename(columns={"x": "cost ($)", "year": "cost (%)"})
    with pytest.raises(rr.SpecificationError, match="punctuation"):
        squares("y ~ center(`cost ($)`) + center(`cost (%)`)").fit(frame)
    found = squares("y ~ log(`cost ($)`) + `cost (%)`").fit(frame)
    assert found.coef_ == approx(squares("y ~ log(x) + year").fit(FRAME).coef_)


@pytest.mark.parametrize(("name", "formula"), [(7, "y ~ ."), ("1", "y ~ ."), ("1", "y ~ x + `1`")])
def test_a_column_that_cannot_be_named_is_not_left_out_silently(name, formula):
    frame = FRAME[["y", "x", "year"]].rename(columns={"year": name})
    with pytest.raises(rr.SpecificationError, match=f"cannot name the columns {name!r}"):
        squares(formula).fit(frame)
    assert squares("y ~ x").fit(frame).coef_.shape == (1,)


def test_a_quoted_name_that_starts_with_another_has_a_remedy():
    frame = FRAME.rename(columns={"x": "a b", "year": "a b c"})
    expected = squares("y ~ I(year * x)").fit(FRAME).coef_
    assert squares("y ~ I(Q('a b c') * Q('a b'))").fit(frame).coef_ == approx(expected)
    try:
        assert squares("y ~ I(`a b c` * `a b`)").fit(frame).coef_ == approx(expected)
    except rr.SpecificationError as error:  # Some versions of formulaic misread it.
        assert "Q('name')" in str(error)


def test_bytes_do_not_overflow_when_they_also_make_a_factor():
    frame = FRAME.assign(age=np.arange(200) % 90)
    found, expected = (
        squares("y ~ C(age > 64) + I(age**2)").fit(frame.astype({"age": kind})).coef_
        for kind in ("uint8", float)
    )
    assert found == approx(expected)


def test_context_gives_names_that_are_out_of_scope():
    model = squares("y ~ f(x)", context={"f": np.sqrt})
    search = GridSearchCV(model, {"formula": ["y ~ f(x)", "y ~ f(x) + site"]}).fit(FRAME)
    assert search.best_params_ == {"formula": "y ~ f(x) + site"}


def test_a_fitted_model_brings_its_functions_to_inference():
    def fitted():
        root = np.sqrt  # noqa: F841
        return squares("y ~ root(x) + site").fit(FRAME)

    result = inference(fitted(), FRAME)
    assert result.test_zero("site").df[0] == 2
    assert bootstrap(fitted(), FRAME, n_resamples=2).feature_names == result.feature_names


def test_y_may_be_given_as_well_or_instead():
    expected = cross_val_score(squares("y ~ halved(x) + site"), FRAME)
    for formula, frame in [("y ~", FRAME), ("y ~", FRAME.drop(columns="y")), ("~", FRAME)]:
        model = squares(f"{formula} halved(x) + site")
        assert cross_val_score(model, frame, FRAME.y) == approx(expected)
    with pytest.raises(rr.SpecificationError, match="y differs"):
        squares("np.log(y) ~ x").fit(FRAME, FRAME.y)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ site", {"site": "d"}, "'site' has 'd'.*'a', 'b', 'c'"),
        ("y ~ site", {"site": 1.0}, "'site' has 1.0"),
        ("y ~ site + x:C(year)", {"year": 1999}, r"'C\(year\)' has 1999"),
        ("y ~ site", {"site": None}, "'site' has a missing value in row 0"),
        ("y ~ I(x > 3)", {"x": np.nan}, "'x' has a missing value"),
        ("y ~ x", {"x": "3"}, "'x' .* held numbers"),
        ("y ~ `is new`", {"is new": "no"}, "'is new'"),
        ("y ~ np.log(x)", {"x": 0.0}, r"'np.log\(x\)' is -inf in row 0"),
        ("y ~ bs(x, df=4)", {"x": 20.0}, "extrapolation='extend'"),
    ],
)
def test_new_rows_that_cannot_be_encoded_are_refused_by_name(formula, change, message):
    model = squares(formula).fit(FRAME)
    with pytest.raises(rr.SpecificationError, match=message):
        model.predict(FRAME.assign(**change))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ stie", "Did you mean 'site'"),
        ("y ~ np.log(stray)", "'stray', which is not among the columns"),
        ("y ~ I(x * stray)", "depends on other rows"),
        ("y ~ site + I(x - x.mean())", r"x.mean\(\)\)' depends on other rows"),
        ("y ~ pd.cut(x, 3)", "depends on other rows"),
        ("y ~ lag(x)", "nan in row 0"),
        ("y ~ nowhere(x)", "calls nowhere"),
        ("y ~ unused", "'unused' has a missing value"),
        ("y ~ C(site, levels=['a', 'b'])", "'c'"),
        ("y ~ np.log(site)", "np.log"),
        ("z ~ x", "response, 'z'"),
        ("~ x", "no response"),
        ("y + x ~ site", "one response"),
        ("y ~ 1", "no terms"),
        ("y ~ x +", "formula is"),
        ("y ~ x | site", "several parts"),
        (["x"], "Give text"),
    ],
)
def test_a_faulty_formula_is_refused_by_name(formula, message):
    stray = np.arange(1.0, 201)  # noqa: F841
    with pytest.raises(rr.SpecificationError, match=message):
        squares(formula).fit(FRAME)


@pytest.mark.parametrize("goal", ["worst", "average"])
def test_a_term_in_a_covariance_stands_for_its_columns(goal):
    first = FRAME[["x"]][:10].assign(site=0)[["site", "x"]]
    again = first.assign(x=first.x + np.linspace(-0.2, 0.4, 10))
    noise = rr.sizing.from_pairs(first, again)
    by_term = RobustRegressor(noise, goal=goal, formula="y ~ x + site").fit(FRAME)

    X = pd.get_dummies(FRAME[["x", "site"]], drop_first=True)
    noise = rr.sizing.from_pairs(X[:10], X[:10].assign(x=again.x))
    assert by_term.coef_ == approx(RobustRegressor(noise, goal=goal).fit(X, FRAME.y).coef_)


def test_a_formula_needs_a_frame_with_its_columns():
    with pytest.raises(rr.SpecificationError, match="data frame"):
        squares("y ~ x").fit(np.ones((5, 2)))
    with pytest.raises(rr.SpecificationError, match="lacks 'x'"):
        squares("y ~ x").fit(FRAME).predict(FRAME[["site"]])


@pytest.mark.slow
def test_formulaic_is_needed_only_for_formulas():
    code = "import sys, robustreg.estimators; sys.exit('formulaic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
