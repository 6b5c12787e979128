import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from tests import reference

X, y = reference.data(20)
FRAME = pd.DataFrame(X, columns=["age", "bmi", "bp", "dose"])
NOISE = rr.FeatureWise({"bmi": 0.2, ...: 1})


def test_the_callers_data_is_neither_changed_nor_shared():
    A, b = X.copy(), y.copy()
    problem = rr.Problem(A, b, penalty=rr.L1())
    before = problem.solve("clarabel").objective
    assert (A == X).all() and (b == y).all() and A.flags.writeable
    A[:], b[:] = 0, 0
    assert problem.solve("clarabel").objective == before


def test_replace_does_not_pair_reordered_rows_with_the_old_y():
    problem = rr.Problem(FRAME, y)
    with pytest.raises(rr.SpecificationError, match="Give y too"):
        problem.replace(X=FRAME.iloc[::-1])
    flipped = problem.replace(X=FRAME.iloc[::-1], y=y[::-1])
    assert flipped.solve().coef == approx(problem.solve().coef)


def test_replace_makes_another_problem():
    problem = rr.Problem(FRAME, y, uncertainty=NOISE)
    doubled = problem.replace(y=2 * y)
    assert doubled.solve().objective == approx(2 * problem.solve().objective)
    assert doubled.feature_names == problem.feature_names and problem.y == approx(y)
    with pytest.raises(rr.SpecificationError, match="'alpha'"):
        problem.replace(alpha=1)
    with pytest.raises(AttributeError, match="replace"):
        problem.penalty = rr.L1()


def test_problems_solutions_and_perturbations_survive_pickling():
    problem = rr.Problem(FRAME, y, uncertainty=NOISE + rr.EntryWise(relative=0.01), bounds=(-1, 1))
    solution = problem.solve()
    worst = solution.worst_case()
    twins = pickle.loads(pickle.dumps((problem, solution, worst)))
    assert twins[0].solve().coef == approx(solution.coef)
    assert twins[1].predict(FRAME.iloc[:, ::-1]) == approx(y - solution.residuals)
    assert twins[2].toarray() == approx(worst.toarray()) and repr(twins[2]) == repr(worst)


def test_coefficients_may_be_given_by_name():
    problem, named = rr.Problem(FRAME, y, uncertainty=NOISE), {"bmi": -2, ...: 0}
    assert problem.objective(named, 3) == approx(np.linalg.norm(y + 2 * X[:, 1] - 3) + 0.4)
    worst = problem.worst_case(named, 3)
    assert worst.shift(named) == approx(2 * worst.toarray()[:, 1])


def test_bounds_may_be_named_and_may_fix_a_coefficient():
    bounds = ({"age": 2, ...: None}, {"age": 2, "bmi": -3, ...: None})
    solution = rr.Problem(FRAME, y, bounds=bounds).solve()
    rest = np.linalg.lstsq(np.c_[X[:, 2:], np.ones(20)], y - X[:, :2] @ [2, -3])[0]
    assert list(solution.coef[:2]) == [2, -3] and solution.coef[2:] == approx(rest[:2], abs=1e-4)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_the_dual_vector_proves_the_objective(solver):
    solution = rr.Problem(X, y, uncertainty=rr.FeatureWise(reference.W)).solve(solver)
    u = solution.dual
    assert np.linalg.norm(u) <= 1 + 1e-12 and (np.abs(u @ X) <= reference.W + 1e-12).all()
    assert u.sum() == approx(0, abs=1e-12) and y @ u == approx(solution.objective, rel=1e-8)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_the_robust_quantile_dual_lies_between_the_slopes(solver):
    solution = rr.Problem(X, y, loss=rr.Quantile(0.3), uncertainty=rr.FeatureWise(1)).solve(solver)
    assert (solution.dual.min(), solution.dual.max()) == approx((-0.7, 0.3))
    assert y @ solution.dual / len(y) == approx(solution.objective, rel=1e-8)


def test_a_warm_start_changes_nothing():
    problem = rr.Problem(FRAME, y, uncertainty=NOISE)
    cold = problem.solve("clarabel")
    for start in (cold, [1e9, 0, 0, 0]):
        assert problem.solve("clarabel", warm_start=start).objective == approx(cold.objective)


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"bounds": (1, 0)}, "'age', lower is 1"),
        ({"bounds": [(0, 1)] * 4}, "pair"),
        ({"bounds": (np.nan, None)}, "nan"),
        ({"penalty": 0.1}, "penalty is 0.1"),
        ({"penalty": NOISE}, "penalty"),
        ({"uncertainty": rr.L1()}, "uncertainty"),
        ({"fit_intercept": "no"}, "fit_intercept"),
        ({"sample_weight": -np.ones(20)}, "sample_weight is -1"),
        ({"sample_weight": np.zeros(20)}, "zero for every row"),
    ],
)
def test_a_mistake_is_named(arguments, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        rr.Problem(FRAME, y, **arguments)
