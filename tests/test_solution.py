import pickle
import re

import numpy as np
import pytest

import robustreg as rr

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 3))
y = X @ [2, -1, 0] + rng.normal(size=20)
WIDE = rng.normal(size=(20, 60))


def summary(*data, **arguments):
    return " ".join(rr.Problem(*(data or (X, y)), **arguments).solve().summary().split())


def test_an_ordinary_fit_has_a_table_and_no_notes():
    solution = rr.Problem(X, y, uncertainty=rr.FeatureWise(1)).solve()
    text = solution.summary()
    assert isinstance(text, str) and text == repr(solution)
    shown = [float(line.split()[1]) for line in text.splitlines()[-4:]]
    assert shown == pytest.approx([solution.intercept, *solution.coef], rel=1e-5)


def test_a_wide_fit_lists_only_the_features_in_use():
    solution = rr.Problem(WIDE, WIDE[:, 7] + 0.1 * y, uncertainty=rr.FeatureWise(2)).solve()
    assert re.findall(r"^x(\d+)", solution.summary(), re.M) == list(map(str, solution.support))


@pytest.mark.parametrize("cause", ["set", "penalty"])
def test_a_note_gives_the_factor_by_which_the_critical_scale_is_exceeded(cause):
    centered = y - y.mean()
    size = 4 * np.abs(centered @ X).max() / np.linalg.norm(centered)
    given = {"uncertainty": rr.FeatureWise(size)} if cause == "set" else {"penalty": rr.L1(size)}
    assert f"The {cause} exceeds the critical scale by a factor of 4:" in summary(**given)


def test_a_free_feature_does_not_hide_that_the_others_vanish():
    assert "Every penalized coefficient is zero" in summary(penalty=rr.L1([0, 99, 99]))


def test_a_constant_response_is_not_blamed_on_the_set():
    text = summary(X, np.ones(20), uncertainty=rr.FeatureWise(1))
    assert "at any scale" in text and "exceeds" not in text


def test_a_note_says_when_the_quantile_no_longer_matters():
    problems = [
        rr.Problem(WIDE, y, loss=rr.Quantile(t), penalty=1e-4 * rr.L1()) for t in (0.3, 0.7)
    ]
    low, high = (problem.solve() for problem in problems)
    assert low.coef == pytest.approx(high.coef, abs=1e-6)
    assert "no longer depends on τ" in " ".join(low.summary().split())
    assert "interpolates" not in summary(loss=rr.Quantile(0.3))


def test_a_note_names_a_coefficient_that_an_unbounded_set_forces_to_zero():
    text = summary(uncertainty=rr.Polytope([[1, 0, 1]], [1]))
    assert "unbounded in x1" in text and "Every penalized" not in text


def test_an_inaccurate_solution_says_so():
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(WIDE, y, penalty=rr.L1()).solve("scs", max_iters=3)
    assert "inaccurate" in solution.summary() and "stopped short" in solution.summary()


def test_the_notes_survive_pickling_without_the_problem():
    solution = rr.Problem(X, y, uncertainty=rr.ConvexCoupled(lambda z: [z <= 99])).solve()
    copy = pickle.loads(pickle.dumps(solution))
    assert copy.summary() == solution.summary() and "critical scale" in copy.summary()
