"""Whatever vector it is given, the certificate's bound is below the true optimum."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import robustreg as rr
from robustreg.compiler._model import Point
from robustreg.solvers._certificate import certify
from robustreg.solvers._dual_projection import _assembled
from robustreg.solvers._lower_bound import Multipliers

rng = np.random.default_rng(0)
X = rng.standard_normal((20, 5)) + 1
y = X @ [2, -1, 0, 0, 1] + rng.standard_normal(20)
VARIATION = rr.CustomNorm(lambda x: cp.norm1(cp.diff(x)))
CASES = {
    "free features": {"penalty": rr.L1([0, 1, 1, 0, 2])},
    "box": {"uncertainty": rr.RowWise(0.1) + rr.FeatureWise(0.5)},
    "squared": {
        "loss": rr.SquaredError(),
        "uncertainty": rr.FeatureWise(0.5),
        "penalty": 0.1 * rr.L2(),
    },
    "quantile": {
        "loss": rr.Quantile(0.8),
        "uncertainty": rr.EntryWise(0.1, 0.1),
        "fit_intercept": False,
    },
    "bounds": {"penalty": rr.L1([0, 0, 1, 1, 1]), "bounds": ([None, 0, 0.2, None, 0], 1.5)},
    "flat directions": {"penalty": 3 * VARIATION},
    "flat directions and bounds": {"penalty": VARIATION, "bounds": (0, None)},
}


@pytest.fixture(scope="module", params=CASES)
def solved(request):
    problem = rr.Problem(X, y, **CASES[request.param])
    return problem, problem.solve(), problem.compile().to_cvxpy().problem.solve(solver="CLARABEL")


def test_the_gap_closes_at_the_optimum(solved):
    _, solution, best = solved
    assert solution.gap <= 1e-8 and solution.objective == pytest.approx(best, rel=1e-6)


@given(seed=st.integers(0, 10**6), noise=st.sampled_from([1e-4, 1e-2, 1, 100]))
def test_no_dual_vector_proves_too_much(solved, seed, noise):
    problem, solution, best = solved
    draw = np.random.default_rng(seed).standard_normal
    u = solution.dual * (1 + noise * draw(20)) * (1 + noise * draw())
    guess = Multipliers(u, np.abs(u) * (1 + noise * draw(20)), noise * draw(5))
    coef = solution.coef if seed % 2 else np.clip(draw(5), 0.2, 1.5)
    assert certify(problem._model, Point(coef), guess, "", 1e-8).bound <= best * (1 + 1e-7)


@pytest.mark.parametrize("penalty", [1e-6 * rr.L1(), 1e-6 * rr.L2()], ids=["L1", "L2"])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_a_logistic_dual_just_outside_its_ball_loses_no_share_of_the_loss(penalty, bounds):
    """The classes barely overlap, so most entries of the dual have no room for a repair."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 3))
    labels = X[:, 0] + 0.05 * rng.logistic(size=300) > 0
    problem = rr.Problem(X, labels, loss=rr.Logistic(), penalty=penalty, bounds=bounds)
    best, model = problem.solve(tol=1e-11), problem._model
    point, guess = model.point(best.coef, best.intercept), Multipliers(best.dual * (1 + 1e-6))
    bound = certify(model, point, guess, "", 1e-8).bound
    assert best.objective * (1 - 1e-8) <= bound <= best.objective * (1 + 1e-12)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_huge_null_loss_does_not_hide_a_poor_squared_fit(solver):
    problem = rr.Problem(X, y, loss=rr.SquaredError(), penalty=rr.L1([0, 0.1, 0.1, 0.1, 0.1]))
    steep = problem.replace(y=y + 1e7 * X[:, 0]).solve(solver)
    assert steep.coef[1:] == pytest.approx(problem.solve().coef[1:], abs=1e-2)
    offset = rr.Problem(np.c_[X, np.ones(20)], y + 1e9, loss=rr.SquaredError(), fit_intercept=False)
    assert offset.solve(solver).coef[:5] == pytest.approx(rr.Problem(X, y).solve().coef, abs=0.05)


@pytest.mark.parametrize(
    "redundant", [np.where(y > 2, 0.1 + 0.2, 0.3), X[:, 0] + 1e6], ids=["constant", "shifted copy"]
)
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_rounding_in_a_redundant_column_is_not_fitted(redundant, solver):
    padded = np.c_[X, redundant]
    fitted = rr.Problem(padded, y).solve(solver).predict(padded)
    assert fitted == pytest.approx(rr.Problem(X, y).solve().predict(X), abs=1e-6)


@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_first", [5_000, 16_666, 22_500])
def test_a_null_fit_to_sorted_labels_is_certified(stored, n_first):
    n = 50_000
    design = stored(np.random.default_rng(0).normal(size=(n, 4)))
    problem = rr.Problem(design, np.arange(n) >= n_first, loss=rr.Logistic(), penalty=5 * rr.L1())
    solution, shares = problem.solve("native"), np.array([n_first, n - n_first]) / n
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(-shares @ np.log(shares), rel=1e-10)


@pytest.mark.parametrize(("n_empty", "is_sparse"), [(0, False), (3000, True)])
def test_many_columns_of_the_duals_equations_stay_dense_unless_mostly_empty(n_empty, is_sparse):
    blocks = [[np.ones((5, 1500)), sp.csc_array((5, n_empty))]]
    assert sp.issparse(_assembled(blocks, is_sparse=False)) == is_sparse
