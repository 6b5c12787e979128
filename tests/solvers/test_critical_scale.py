import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.solvers._solver import Solver

rng = np.random.default_rng(0)
X = rng.normal([0, 1, 0, -2], size=(24, 4))
y = X[:, 0] - 2 * X[:, 1] + 3 + 0.5 * rng.normal(size=24)
TIED = np.round(y / 2)
WEIGHTS = rng.integers(0, 4, 24)
Q, L1, FIRST_FREE = rr.Quantile(0.7), rr.L1(), rr.L1([0, 1, 2, 1])


class Fused(rr.Norm):
    def to_cvxpy(self, x):
        return cp.norm1(cp.diff(x)), []


CASES = {
    "feature-wise": {"uncertainty": rr.FeatureWise([1, 2, 0.5, 1])},
    "lasso": {"loss": rr.SquaredError(), "penalty": L1},
    "squared with a set": {"loss": rr.SquaredError(), "uncertainty": rr.Cardinality(2, 1.0)},
    "squared with both": {"loss": rr.SquaredError(), "uncertainty": rr.RowWise(0.1), "penalty": L1},
    "l3": {"loss": rr.Lp(3), "penalty": rr.L2()},
    "l1": {"loss": 2 * L1, "penalty": rr.OWL([4, 3, 2, 1])},
    "linf": {"loss": rr.Linf(), "penalty": L1},
    "linf with ties": {"y": TIED, "loss": rr.Linf(), "penalty": rr.L2()},
    "top-k loss": {"loss": rr.TopK(5), "penalty": FIRST_FREE},
    "ellipsoidal loss": {"loss": rr.Mahalanobis(np.eye(24) + 0.1), "penalty": rr.L2()},
    "free feature": {"penalty": FIRST_FREE},
    "quantile, free feature": {"loss": Q, "penalty": FIRST_FREE},
    "ties, groups": {"y": TIED, "loss": Q, "penalty": rr.GroupL2([0, 0, 1, 1])},
    "ties, free feature": {"y": TIED, "loss": Q, "penalty": FIRST_FREE},
    "ties, relative box": {"y": TIED, "loss": Q, "uncertainty": rr.EntryWise(relative=0.1)},
    "box": {"uncertainty": rr.EntryWise(0.1, 0.05)},
    "box and ball": {"uncertainty": rr.RowWise(0.1) + rr.FeatureWise(1.0), "penalty": rr.L2()},
    "box, weighted l1 loss": {"y": TIED, "loss": rr.L1(1 + WEIGHTS), "uncertainty": rr.RowWise(1)},
    "quantile, relative box": {"loss": Q, "uncertainty": rr.EntryWise(relative=0.1)},
    "quantile, no intercept": {"loss": Q, "uncertainty": rr.FeatureWise(1), "fit_intercept": False},
    "no intercept": {"penalty": rr.KSupport(2), "fit_intercept": False},
    "weights": {"uncertainty": rr.FeatureWise(1.0), "sample_weight": WEIGHTS},
    "quantile, weights": {"loss": Q, "uncertainty": rr.FeatureWise(1.0), "sample_weight": WEIGHTS},
    "signs": {"penalty": L1, "bounds": (0, None)},
    "signs, not absolute": {"penalty": rr.Mahalanobis(np.eye(4) + 0.5), "bounds": (0, None)},
    "bounded free feature": {"loss": Q, "penalty": FIRST_FREE, "bounds": ([2, -1, -1, -1], 3)},
    "constraints": {"penalty": FIRST_FREE, "constraints": lambda coef: [cp.sum(coef) == 1]},
    "constraints, none free": {"penalty": L1, "constraints": lambda coef: [cp.sum(coef) == 0]},
    "flat direction": {"penalty": Fused()},
    "polytope": {"uncertainty": rr.Polytope([[1, 1, 1, 1], [0, 2, 0, 0]], [2, 1])},
    "unbounded polytope": {"uncertainty": rr.Polytope([[1, 0, 1, 1]], [2])},
    "noise in y": {"loss": Q, "uncertainty": rr.FeatureWise(1.0) + rr.ResponseNoise(1.0)},
    "box in y": {"uncertainty": rr.FeatureWise(1.0) + rr.ResponseNoise(0.2, rr.Linf())},
    "upper bound": {"loss": rr.Lp(3), "uncertainty": rr.FeatureWise(1.0), "allow_bound": True},
    "sparse": {"X": sp.csr_array(X.clip(0)), "loss": Q, "penalty": FIRST_FREE},
}


def optimum(problem, scale):
    """The least objective, by CVXPY on the model as a user would get it."""
    scaled = {
        name: scale * value
        for name in ("uncertainty", "penalty")
        if (value := getattr(problem, name)) is not None
    }
    restated = problem.replace(**scaled)
    model = restated.compile().to_cvxpy()
    return restated, model.problem.solve(cp.CLARABEL)


@pytest.mark.parametrize("case", CASES)
def test_the_null_model_is_optimal_at_the_critical_scale_and_not_below(case):
    problem = rr.Problem(**{"X": X, "y": y, **CASES[case]})
    critical = problem.critical_scale()
    first = problem.path(n_scales=1)[0]
    assert first.status == "optimal"
    assert problem._model.structure._value(first.coef) == approx(
        0, abs=1e-12 * (case == "flat direction")
    )
    assert first.objective <= optimum(problem, critical)[1] * (1 + 3e-8)
    below, least = optimum(problem, 0.99 * critical)
    null = below.objective(first.coef, first.intercept)
    assert least < null * (1 - 2e-7)


def test_bisection_takes_over_from_an_iteration_that_creeps(monkeypatch):
    problem = rr.Problem(X, TIED, loss=rr.Linf(), uncertainty=rr.EntryWise(relative=0.1))
    expected = problem.critical_scale()
    monkeypatch.setattr("robustreg.solvers._critical._PATIENCE", 0)
    assert problem.replace().critical_scale() == approx(expected, rel=1e-5)


def least_dual_norm(X, y, tau, weights):
    """min ‖Xᵀu‖∞ over all the null model's dual vectors, as a linear program."""
    r = y - np.quantile(y, tau, method="inverted_cdf", weights=weights)
    shares = weights / weights.sum()
    ends = np.c_[np.where(r > 0, tau, tau - 1), np.where(r < 0, tau - 1, tau)] * shares[:, None]
    ones = np.ones((X.shape[1], 1))
    return linprog(
        np.r_[np.zeros(len(y)), 1],
        np.block([[X.T, -ones], [-X.T, -ones]]),
        np.zeros(2 * X.shape[1]),
        [np.r_[np.ones(len(y)), 0]],
        [0],
        [*ends, (0, None)],
    ).fun


@given(st.integers(0, 1000), st.sampled_from([0.25, 0.5, 0.7]), st.sampled_from([0.2, 1, 4]))
def test_with_ties_it_is_the_least_over_the_null_models_duals(seed, tau, rate):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(20, 3)), rng.integers(1, 3, 20).astype(float)
    counts = rng.poisson(rate * np.exp(X[:, 0] / 2)).astype(float)
    problem = rr.Problem(X, counts, loss=rr.Quantile(tau), penalty=L1, sample_weight=weights)
    assert problem.critical_scale() == approx(least_dual_norm(X, counts, tau, weights), abs=1e-8)


@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError(), Q, rr.Quantile(0.5), L1], ids=repr)
def test_the_common_case_needs_no_solve(loss, monkeypatch):
    monkeypatch.delattr(Solver, "solve")
    assert rr.Problem(X, y, loss=loss, penalty=L1).critical_scale() > 0


def test_it_is_scikit_learns_largest_alpha():
    from sklearn.linear_model import lasso_path

    alphas = lasso_path(X - X.mean(axis=0), y - y.mean())[0]
    problem = rr.Problem(X, y, loss=rr.SquaredError(), penalty=L1)
    assert problem.critical_scale() == approx(alphas[0], rel=1e-12)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-6, 1e9), (1e6, 1e-9)])
def test_it_follows_the_units_of_x_and_ignores_those_of_y(x_unit, y_unit):
    problem = rr.Problem(X, TIED, loss=Q, penalty=L1)
    rescaled = problem.replace(X=x_unit * X, y=y_unit * TIED)
    assert rescaled.critical_scale() == approx(x_unit * problem.critical_scale(), rel=1e-7)


def test_a_far_outlier_does_not_blur_it():
    wild = np.where(np.arange(24) == TIED.argmax(), 1e12, TIED)
    problem = rr.Problem(X, wild, loss=Q, penalty=L1)
    assert problem.critical_scale() == approx(least_dual_norm(X, TIED, 0.7, np.ones(24)), rel=1e-7)


@pytest.mark.parametrize("loss", [rr.L2(), Q, rr.Linf()], ids=repr)
def test_it_is_zero_for_a_constant_y(loss):
    problem = rr.Problem(X, np.full(24, 0.1), loss=loss, penalty=L1)
    assert problem.critical_scale() == 0
    with pytest.raises(rr.SpecificationError, match="critical scale is 0"):
        problem.path()


@pytest.mark.parametrize("loss", [rr.L2(), Q], ids=repr)
def test_it_is_zero_if_the_free_features_fit_exactly(loss):
    assert rr.Problem(X, 3 * X[:, 0] + 1, loss=loss, penalty=FIRST_FREE).critical_scale() == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({}, "no coefficient is penalized"),
        ({"uncertainty": rr.ResponseNoise(1.0)}, "no coefficient is penalized"),
        ({"penalty": L1, "bounds": (0.1, None)}, "bounds keep column 0"),
        ({"penalty": L1, "constraints": lambda coef: [cp.sum(coef) == 1]}, "constraints do not"),
        (
            {"loss": rr.SquaredError(), "uncertainty": rr.ResponseNoise(9.0), "penalty": L1},
            "noise in y grows",
        ),
    ],
)
def test_an_error_says_why_there_is_none(arguments, reason):
    with pytest.raises(rr.SpecificationError, match=f"no critical scale.*{reason}"):
        rr.Problem(X, y, **arguments).critical_scale()
