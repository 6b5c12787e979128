import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import lasso_path

import robustreg as rr
from robustreg.solvers._program import ConicProgram

rng = np.random.default_rng(1)
X = rng.normal(size=(30, 5))
y = X[:, 0] - 2 * X[:, 1] + 3 + 0.5 * rng.normal(size=30)
LASSO = rr.Problem(X, y, loss=rr.SquaredError(), penalty=rr.L1())


def test_it_is_scikit_learns_lasso_path():
    alphas, coefs, _ = lasso_path(X - X.mean(axis=0), y - y.mean(), eps=1e-2, tol=1e-12)
    path = LASSO.path(n_scales=len(alphas))
    assert path.scales == approx(alphas)
    assert path.coefs == approx(coefs.T, abs=1e-5)
    assert not path.coefs[0].any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"uncertainty": rr.Cardinality(2, 1.0), "penalty": rr.L2()},
        {"loss": rr.Quantile(0.8), "uncertainty": rr.FeatureWise(1.0) + rr.ResponseNoise(0.5)},
        {"uncertainty": rr.RowWise(0.1), "bounds": (-1, 1)},
    ],
    ids=["set and penalty", "quantile", "box"],
)
def test_each_point_is_the_solution_of_the_scaled_problem(arguments):
    problem = rr.Problem(X, y, **arguments)
    path = problem.path(n_scales=4)
    for at, (scale, solution) in enumerate(zip(path.scales, path, strict=True)):
        penalty = problem.penalty and scale * problem.penalty
        scaled = problem.replace(uncertainty=scale * problem.uncertainty, penalty=penalty)
        assert path.objectives[at] == approx(scaled.solve("clarabel").objective, rel=1e-7)
        assert scaled.objective(path.coefs[at], path.intercepts[at]) == approx(solution.objective)
        harm = scaled.worst_case(solution.coef, solution.intercept)
        assert solution.worst_case().loss == approx(harm.loss)


def test_given_scales_keep_their_order_and_may_repeat_or_be_zero():
    path = LASSO.path([0.1, 0, 50, 0.1])
    assert path.scales.tolist() == [0.1, 0, 50, 0.1]
    assert path.coefs[1] == approx(np.linalg.lstsq(np.c_[X, np.ones(30)], y)[0][:-1], abs=1e-6)
    assert path.n_nonzero[2] == 0
    assert path[-1].coef == approx(path[0].coef)


def test_the_conic_route_compiles_once(monkeypatch):
    built, build = [], ConicProgram.__init__
    monkeypatch.setattr(ConicProgram, "__init__", lambda *args: built.append(build(*args)))
    LASSO.path(n_scales=6, solver="clarabel")
    assert len(built) == 1


def test_predictions_match_columns_by_name():
    frame = pd.DataFrame(X, columns=list("abcde"))
    path = LASSO.replace(X=frame).path(n_scales=3)
    assert path.predict(frame[list("edcba")])[:, 2] == approx(
        X @ path.coefs[2] + path.intercepts[2]
    )
    assert "a, b" in repr(path)


def test_it_can_be_pickled_without_its_problem():
    path = LASSO.replace(constraints=lambda coef: [coef[0] <= 0.5]).path([0.5, 0.1])
    copy = pickle.loads(pickle.dumps(path))
    assert (copy.coefs == path.coefs).all()
    assert copy[1].objective == path.objectives[1]
    assert copy.gaps.max() <= 1e-8
    assert repr(copy) == repr(path)


def test_uncertified_points_are_reported_at_once():
    with pytest.warns(rr.ConvergenceWarning, match="indices 0, 1"):
        LASSO.path([0.2, 0.1], solver="scs", max_iters=2)


def test_a_bar_shows_only_when_asked_for(capsys):
    LASSO.path([0.2, 0.1])
    assert not capsys.readouterr().err
    LASSO.path([0.2, 0.1], progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scales": [1, -1]}, r"scales\[1\] is -1"),
        ({"scales": []}, "scales is"),
        ({"scales": [1], "n_scales": 5}, "no effect"),
        ({"n_scales": 0}, "n_scales is 0"),
        ({"min_ratio": 2}, "min_ratio is 2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        LASSO.path(**arguments)


def test_there_must_be_something_to_scale():
    with pytest.raises(rr.SpecificationError, match="nothing to scale"):
        rr.Problem(X, y).path([1.0])
