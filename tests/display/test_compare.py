import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import robustreg as rr
from tests.display.reading import AWKWARD, assert_stays_text

rng = np.random.default_rng(1)
X = rng.normal(size=(20, 3))
y = X @ [2, -1, 0.2] + rng.normal(size=20)
PLAIN = rr.Problem(X, y)


@given(st.floats(0.1, 3), st.floats(0.05, 1))
def test_each_score_is_the_worst_loss_and_each_fit_is_best_under_its_own_set(column, row):
    result = rr.compare(
        {
            "plain": PLAIN,
            "columns": PLAIN.replace(uncertainty=rr.FeatureWise(column)),
            "rows": PLAIN.replace(uncertainty=rr.RowWise(row)),
        }
    )
    for fit, scores in zip(result.solutions.values(), result.scores, strict=True):
        r, norm = y - X @ fit.coef - fit.intercept, np.linalg.norm
        worst = norm(r), norm(r) + column * norm(fit.coef, 1), norm(abs(r) + row * norm(fit.coef))
        assert scores == pytest.approx(worst)
    assert np.diag(result.excess) == pytest.approx(0, abs=1e-7)


def test_a_penalty_shapes_the_fit_but_not_the_score():
    result = rr.compare({"lasso": PLAIN.replace(penalty=rr.L1())})
    assert result.scores[0, 0] == pytest.approx(np.linalg.norm(result.solutions["lasso"].residuals))


def test_the_same_data_may_come_in_another_container():
    other = rr.Problem(sp.csr_array(X), list(y), sample_weight=np.ones(20))
    assert rr.compare({1: PLAIN, 2: other}).excess == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (rr.Problem(2 * X, y), "differ in X"),
        (rr.Problem(X[1:], y[1:]), "differ in X"),
        (rr.Problem(X, -y), "differ in y"),
        (rr.Problem(X, y, sample_weight=np.arange(20)), "differ in sample_weight"),
        (rr.Problem(pd.DataFrame(X, columns=[2, 1, 0]), y), "order of X's columns"),
        (rr.FeatureWise(1), r"problems\['other'\] is FeatureWise"),
    ],
)
def test_formulations_of_different_data_are_refused(other, message):
    with pytest.raises(rr.SpecificationError, match=message):
        rr.compare({"plain": PLAIN, "other": other})


@pytest.mark.parametrize("problems", [{}, [PLAIN]])
def test_the_formulations_must_come_in_a_dict(problems):
    with pytest.raises(rr.SpecificationError, match="compare: problems"):
        rr.compare(problems)


def test_options_reach_the_solver():
    assert rr.compare({"a": PLAIN}, solver="scs", tol=1e-4).solutions["a"].solver == "scs"


def test_a_bound_and_an_unlimited_loss_show_as_such():
    bound = PLAIN.replace(loss=rr.Lp(3), uncertainty=rr.FeatureWise(1), allow_bound=True)
    unbounded = PLAIN.replace(uncertainty=rr.Polytope([[1, 0, 1]], [1]))
    result = rr.compare({"a": bound, "b": unbounded})
    assert "upper bound on the loss under a" in repr(result) and result.scores[0, 1] == np.inf


def test_names_stay_text_and_survive_pickling():
    problem = rr.Problem(pd.DataFrame(X, columns=AWKWARD), y)
    guarded = problem.replace(uncertainty=rr.ConvexCoupled(lambda z: [z <= 1]))
    result = rr.compare({AWKWARD[0]: problem, AWKWARD[1]: guarded})
    assert_stays_text(result._repr_html_(), AWKWARD)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_formulations_that_differ_only_in_restrictions_are_described_apart():
    changes = {"fit_intercept": False, "bounds": (0, None), "constraints": lambda c: [c[0] == 1]}
    problems = {name: PLAIN.replace(**{name: value}) for name, value in changes.items()}
    assert all(name in text for name, text in rr.compare(problems).descriptions.items())


def test_a_refusal_names_the_formulation():
    with pytest.raises(rr.NoExactCounterpartError, match=r"problems\['odd'\]"):
        rr.compare({"a": PLAIN, "odd": PLAIN.replace(uncertainty=rr.FeatureWise(1, norm=rr.L1()))})
