"""Composed penalties on the native solver, against the same problems written in CVXPY."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr
from tests import reference

M = 12
X, y = reference.data(30, M)
STEPS, BENDS = (np.diff(np.eye(M), order, axis=0) for order in (1, 2))
F = np.cos(np.outer([1, 2, 3], np.arange(M)))
SIZES = np.linspace(0.2, 2, M)
GROUPS = rr.GroupL2(np.arange(M) // 3)


def groups(x):
    return sum(cp.norm2(x[at : at + 3]) for at in range(0, x.size, 3))


def l2_of(D):
    return rr.L2().of(D), lambda x: cp.norm2(D @ x)


def beside(first, second):
    return first[0] + second[0], lambda x: first[1](x) + second[1](x)


CASES = {
    "fused": (rr.L1().of(STEPS), lambda x: cp.norm1(STEPS @ x)),
    "trend": (rr.L1().of(sp.csr_array(BENDS)), lambda x: cp.norm1(BENDS @ x)),
    "dense": (rr.L1().of(F), lambda x: cp.norm1(F @ x)),
    "groups": (rr.GroupL2(np.arange(9) // 3).of(STEPS[:9]), lambda x: groups(STEPS[:9] @ x)),
    "fused here, sparse there": (
        rr.L1().of(STEPS[:5, :6]).on(range(6)) + rr.L1().on([8, 9]),
        lambda x: cp.norm1(cp.diff(x[:6])) + cp.norm1(x[8:10]),
    ),
    "low rank": l2_of(np.r_[F, F[:1] + F[1:2]]),
    "tall": l2_of(np.r_[F, np.diag(SIZES)]),
    "two ellipsoids": beside(l2_of(F), l2_of(BENDS[:2])),
    "beside l1": beside(l2_of(F), (rr.L1(), cp.norm1)),
    "held at zero beside l1": beside(l2_of(20 * F), (0.3 * rr.L1(), lambda x: 0.3 * cp.norm1(x))),
    "beside l1 of a few": beside(l2_of(F), (rr.L1().on([0, 5]), lambda x: cp.norm1(x[[0, 5]]))),
    "beside groups": beside(l2_of(F), (GROUPS, groups)),
    "diagonal beside groups": beside(l2_of(np.diag(SIZES)), (GROUPS, groups)),
    "beside a diagonal": beside(l2_of(F), l2_of(np.diag(SIZES))),
}
LOSSES = {
    "l2": (rr.L2(), cp.norm2, 0.7),
    "median": (rr.Quantile(0.5), lambda r: cp.norm1(r) / (2 * r.size), 0.04),
}


def least(A, b, loss, penalty):
    x = cp.Variable(A.shape[1])
    return reference.least(loss(b - A @ x - cp.Variable()) + penalty(x))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_that_of_the_definition(case, loss):
    (norm, form), (loss, loss_form, scale) = CASES[case], LOSSES[loss]
    solution = rr.Problem(X, y, loss=loss, penalty=scale * norm).solve("native")
    assert solution.status == "optimal"
    assert solution.objective == approx(least(X, y, loss_form, lambda x: scale * form(x)), rel=1e-7)


@pytest.mark.parametrize("loss", [rr.SquaredError(), rr.Huber(), rr.Expectile(0.8)], ids=repr)
@pytest.mark.parametrize("case", ["fused", "beside l1"])
def test_other_losses_with_weights_and_sparse_data(case, loss):
    weights, penalty = np.arange(30) % 3, 0.1 * CASES[case][0]
    problem = rr.Problem(sp.csr_array(X + 2), y, loss=loss, penalty=penalty, sample_weight=weights)
    solution = problem.solve("native")
    assert solution.status == "optimal"
    assert solution.objective == approx(problem.solve("clarabel").objective, rel=1e-7)


@pytest.mark.parametrize("shuffled", [False, True])
def test_levels_are_fused_exactly_in_any_column_order(shuffled):
    levels = np.repeat([0.0, 3, -2, 1, 5, 2, -1, 4, 0, 6, 3, -3, 2, 7], 14)
    order = np.random.default_rng(0).permutation(196) if shuffled else np.arange(196)
    D = np.diff(np.eye(196), axis=0)[:, order]
    solution = rr.Problem(np.eye(196)[:, order], levels, penalty=0.05 * rr.L1().of(D)).solve()
    assert solution.solver == "native" and solution.status == "optimal"
    assert len(np.unique(solution.coef)) == 14


LINE, SIDE = np.diff(np.eye(36), axis=0), np.diff(np.eye(6), axis=0)
GRID = sp.vstack([sp.kron(np.eye(6), SIDE), sp.kron(SIDE, np.eye(6))])


@pytest.mark.parametrize("loss, scale", [(rr.L2(), 0.2), (rr.Quantile(0.5), 0.02)], ids=repr)
@pytest.mark.parametrize(
    "penalty, others",
    [
        (rr.L1().of(GRID), {}),
        (rr.L1().of(LINE) + 0.2 * rr.L1(), {}),
        (rr.L1().of(LINE), {"bounds": (-0.3, 1.1)}),
        (rr.L1().of(LINE), {"uncertainty": rr.FeatureWise(0.01)}),
    ],
    ids=["grid", "sparse and fused", "bounds", "set"],
)
def test_levels_are_fused_exactly_without_a_change_of_variables(penalty, others, loss, scale):
    b = np.repeat([0.0, 2, -1], 12) + 0.1 * np.sin(np.arange(36))
    solution = rr.Problem(np.eye(36), b, loss=loss, penalty=scale * penalty, **others).solve()
    steps = np.abs(LINE @ solution.coef)
    assert solution.status == "optimal"
    assert np.count_nonzero(steps == 0) == np.count_nonzero(steps < 1e-7) > 5


@pytest.mark.parametrize("beside", [rr.L1(), rr.L1().of(LINE)], ids=["sparse", "fused"])
def test_higher_differences_beside_another_term_vanish_up_to_rounding(beside):
    b, D = np.sin(np.arange(36) / 4).clip(0), np.diff(LINE, axis=0)
    penalty = 0.01 * (rr.L1().of(D) + 0.3 * beside)
    problem = rr.Problem(np.eye(36), b, loss=rr.SquaredError(), penalty=penalty)
    solution = problem.replace(fit_intercept=False).solve()
    bends = np.abs(D @ solution.coef)
    assert solution.status == "optimal"
    assert np.count_nonzero(bends < 1e-15) == np.count_nonzero(bends < 1e-6) > 20


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_path_runs_from_a_polynomial_through_exact_knots(order):
    b, D = np.sin(np.arange(60) / 7), np.diff(np.eye(60), order, axis=0)
    problem = rr.Problem(np.eye(60), b, loss=rr.SquaredError(), penalty=rr.L1().of(D))
    path = problem.path(n_scales=5)
    assert path.scales[0] == approx(np.abs(np.linalg.lstsq(D.T, b)[0]).max() / 60, rel=1e-7)
    knots = [np.count_nonzero(D @ coef) for coef in path.coefs]
    assert knots[0] == 0 and 0 < knots[1] < 30


@pytest.mark.parametrize("condition", [1e4, 1e8, 1e12, 1e15])
@pytest.mark.parametrize(
    "outer, form", [(rr.L2(), cp.norm2), (rr.L1(), cp.norm1)], ids=["l2", "l1"]
)
@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
def test_the_bound_holds_for_an_ill_conditioned_matrix(condition, outer, form):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, 6)))[0] for size in (6, M))
    D = left * np.geomspace(1, 1 / condition, 6) @ right.T
    solution = rr.Problem(X, y, penalty=outer.of(D)).solve()
    best = least(X, y, cp.norm2, lambda x: form(D @ x))
    assert solution.objective * (1 - solution.gap) <= best * (1 + 2e-9)
    assert solution.objective == approx(best, rel=1e-6)
    assert solution.status == "optimal" or condition > 1e4


@pytest.mark.parametrize("other", [rr.L1(0), rr.L1([1, 1, 0, 1])], ids=repr)
def test_the_units_of_the_columns_do_not_matter(other):
    units, D = np.array([1e-9, 1, 1e3, 1e9]), F[:2, :4] * [1, 0, 1, 1]
    plain = rr.Problem(X[:, :4], y, penalty=rr.L2().of(D) + other).solve()
    penalty = rr.L2().of(D * units) + other.of(np.diag(units))
    solution = rr.Problem(X[:, :4] * units, y, penalty=penalty).solve("native")
    assert solution.status == "optimal" and solution.objective == approx(plain.objective, rel=1e-7)


@pytest.mark.parametrize("other", [rr.L1(0), 2 * rr.L1(), 30 * rr.L2()], ids=repr)
def test_wide_data_forms_no_square_array(other):
    A, b = reference.data(20, 3000)
    problem = rr.Problem(A, b, penalty=rr.L2().of(reference.data(4, 3000, seed=1)[0]) + other)
    tracemalloc.start()
    solution = problem.solve("native")
    problem.critical_scale()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.status == "optimal" and peak < 3000**2 * 8 / 4


def test_an_exact_fit_in_the_null_space_is_certified_under_the_squared_loss():
    problem = rr.Problem(X[:6], y[:6], loss=rr.SquaredError(), penalty=rr.L2().of(F))
    solution = problem.solve("native")
    assert solution.status == "optimal" and solution.predict(X[:6]) == approx(y[:6])
