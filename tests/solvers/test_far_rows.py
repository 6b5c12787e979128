"""Margin losses on columns with codes such as 10⁹, against the definition and a linear program."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import robustreg as rr
from tests.reference import least

N, CODED, STRENGTH = 400, 12, 1e-3

TERMS = {rr.Hinge(): lambda z: cp.pos(1 - z), rr.Logistic(): lambda z: cp.logistic(-z)}


def coded(seed=0, code=1e9, noise=0.3):
    """The first rows have a code in one of two columns, and the class that it speaks for."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 5))
    X[np.arange(CODED), np.arange(CODED) % 2] = code
    return X, np.sign(X[:, :3] @ [1, -1, 1] + 0.5 + noise * rng.normal(size=N))


def without_codes(X, y, loss, weights=None, limits=lambda coef: [], radius=0.0):
    """The minimum if the coded rows have no loss. They still count towards the mean."""
    shares = np.ones(N) / N if weights is None else weights / weights.sum()
    coef, intercept = cp.Variable(5), cp.Variable()
    margins = cp.multiply(y[CODED:], X[CODED:] @ coef + intercept) - radius * cp.norm1(coef)
    return least(shares[CODED:] @ TERMS[loss](margins) + STRENGTH * cp.norm1(coef), limits(coef))


def linear_program(X, y, strength):
    signed, (n, m) = y[:, None] * X, X.shape
    costs = np.r_[np.full(2 * m, strength), 0, 0, np.full(n, 1 / n)]
    return linprog(costs, -np.c_[signed, -signed, y, -y, np.eye(n)], -np.ones(n)).fun


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", TERMS, ids=repr)
def test_codes_on_the_right_side_cost_nothing(loss, container, solver):
    X, y = coded(code=1e7)
    problem = rr.Problem(container(X), y, loss=loss, penalty=STRENGTH * rr.L1())
    found = problem.solve(solver)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(without_codes(X, y, loss), rel=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_barely_overlap_take_few_steps(seed):
    X, y = coded(seed, noise=0.01)
    found = rr.Problem(X, y, loss=rr.Logistic(), penalty=STRENGTH * rr.L1()).solve(max_iter=200)
    margins = y * (X @ found.coef + found.intercept)
    objective = np.logaddexp(0, -margins).mean() + STRENGTH * np.abs(found.coef).sum()
    assert found.status == "optimal"
    assert objective == pytest.approx(without_codes(X, y, rr.Logistic()), rel=1e-7)
    assert found.objective == pytest.approx(objective, rel=1e-8)


@pytest.mark.parametrize("loss", TERMS, ids=repr)
def test_weights_bounds_and_constraints_hold_without_the_coded_rows(loss):
    (X, y), weights = coded(code=1e7), np.arange(N) % 3.0
    given = {"bounds": (None, 2), "constraints": lambda coef: [coef[2] + coef[3] <= 1]}
    problem = rr.Problem(
        X, y, loss=loss, penalty=STRENGTH * rr.L1(), sample_weight=weights, **given
    )
    expected = without_codes(
        X, y, loss, weights=weights, limits=lambda coef: [coef <= 2, *given["constraints"](coef)]
    )
    found = problem.solve()
    assert found.status == "optimal" and found.objective == pytest.approx(expected, rel=1e-7)


def test_the_dual_vector_proves_the_bound_on_all_the_rows():
    X, y = coded(code=1e7)
    found = rr.Problem(X, y, loss=rr.Hinge(), penalty=STRENGTH * rr.L1()).solve()
    u = found.dual
    assert (y * u >= -1e-12).all() and (y * u <= 1 / N + 1e-12).all() and abs(u.sum()) < 1e-12
    assert np.abs(X.T @ u).max() <= STRENGTH * (1 + 1e-8)
    assert u @ y == pytest.approx(found.objective, rel=1e-8)


@given(st.integers(0, 1000), st.sets(st.integers(0, 3)), st.sampled_from([1e-4, 1e-2, 0.3]))
def test_coded_rows_with_a_loss_come_back(seed, flipped, strength):
    X, y = coded(seed, code=1e5)
    y[list(flipped)] *= -1
    found = rr.Problem(X, y, loss=rr.Hinge(), penalty=strength * rr.L1()).solve()
    assert found.status == "optimal"
    assert found.objective == pytest.approx(linear_program(X, y, strength), rel=1e-7)


def test_a_path_passes_from_scales_that_need_the_coded_rows_to_scales_that_do_not():
    X, y = coded(code=1e5)
    scales = [1.0, 0.3, 1e-2, 1e-4]
    path = rr.Problem(X, y, loss=rr.Hinge(), penalty=rr.L1()).path(scales)
    expected = [linear_program(X, y, scale) for scale in scales]
    assert [found.objective for found in path] == pytest.approx(expected, rel=1e-7)


def test_only_the_coded_rows_keep_the_classes_from_being_separable():
    X, y = coded(code=1e7, noise=0)
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(X, y, loss=rr.Logistic()).solve()
    y[:2] *= -1
    found = rr.Problem(X, y, loss=rr.Logistic()).solve()
    assert found.status == "optimal" and np.abs(found.coef[:2]).max() < 1e-5


def test_the_coded_rows_are_the_whole_of_one_class():
    X, y = coded(code=1e5)[0], np.where(np.arange(N) < CODED, 1.0, -1.0)
    found = rr.Problem(X, y, loss=rr.Hinge(), penalty=rr.L1()).solve()
    assert found.status == "optimal"
    assert found.objective == pytest.approx(linear_program(X, y, 1.0), rel=1e-7)


def test_a_fit_that_runs_out_of_time_counts_the_coded_rows():
    X, y = coded()
    y[:2] *= -1
    problem = rr.Problem(X, y, loss=rr.Logistic(), penalty=STRENGTH * rr.L1())
    with pytest.warns(rr.ConvergenceWarning):
        found = problem.solve(time_limit=1e-4)
    assert found.objective == pytest.approx(problem.objective(found.coef, found.intercept))
    assert found.objective <= np.log(2)


@pytest.mark.parametrize("loss", TERMS, ids=repr)
def test_a_box_moves_the_rows_that_remain(loss):
    (X, y), box = coded(code=1e7), rr.EntryWise(0.05)
    found = rr.Problem(X, y, loss=loss, uncertainty=box, penalty=STRENGTH * rr.L1()).solve()
    assert found.status == "optimal"
    assert found.objective == pytest.approx(without_codes(X, y, loss, radius=0.05), rel=1e-7)


def exact_objective(X, y, found):
    """That of the reported fit under `Hinge`, with the margins in rational arithmetic."""
    coef, intercept = list(map(Fraction, found.coef)), Fraction(found.intercept)
    fitted = (np.dot(list(map(Fraction, row)), coef) + intercept for row in X)
    losses = [float(max(1 - int(sign) * f, 0)) for sign, f in zip(y, fitted, strict=True)]
    return np.mean(losses) + STRENGTH * np.abs(found.coef).sum()


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("code", [1e9, 1e12])
def test_a_set_that_compiles_to_a_penalty_does_not_hide_the_rounded_intercept(code):
    (X, y), ball = coded(code=code), rr.Wasserstein(STRENGTH, rr.Linf())
    found = rr.Problem(X, y, loss=rr.Hinge(), uncertainty=ball).solve()
    assert abs(exact_objective(X, y, found) / found.objective - 1) <= 2 * found.gap + 1e-14


@pytest.mark.filterwarnings("ignore:X has values", "ignore::robustreg.ConvergenceWarning")
def test_two_codes_that_cancel_in_a_row_do_not_hide_its_loss():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 3))
    y = np.sign(X @ [1, -1, 1] + 0.3 * rng.normal(size=100))
    X[0, :2], declared = 1e17, {"bounds": (-0.3, 0.3), "fit_intercept": False}
    found = rr.Problem(X, y, loss=rr.Hinge(), penalty=STRENGTH * rr.L1(), **declared).solve()
    assert abs(exact_objective(X, y, found) / found.objective - 1) <= 2 * found.gap + 1e-14


def test_every_row_has_a_code_in_some_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 40))
    y = np.sign(X[:, 0] + rng.normal(size=200))
    X[rng.random(X.shape) < 0.2] = 99999
    found = rr.Problem(X, y, loss=rr.Hinge(), penalty=0.01 * rr.L1()).solve()
    assert found.objective == pytest.approx(linear_program(X, y, 0.01), rel=1e-7)
