"""Wasserstein balls, against a linear program over transport plans on a grid."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.problem import model_of
from tests import reference

X, y = reference.data(9, 2)
LABELS = np.where(y + 3 * np.sin(np.arange(9)) > np.median(y), 1.0, -1.0)
COUNTS = np.array([1, 2, 0, 1, 0.5, 1, 3, 1, 1])

# Each gives the rows' losses of the predictions, which have a column for each move.
ROWS = {
    rr.Quantile(0.95): lambda z: np.maximum(0.95 * (y[:, None] - z), 0.05 * (z - y[:, None])),
    rr.EpsilonInsensitive(0.8): lambda z: np.maximum(np.abs(y[:, None] - z) - 0.8, 0),
    rr.Hinge(): lambda z: np.maximum(1 - LABELS[:, None] * z, 0),
    rr.Logistic(): lambda z: np.logaddexp(0, -LABELS[:, None] * z),
}
EXACT = [(loss, order) for loss in ROWS for order in (1, 2) if (loss, order) != (rr.Logistic(), 2)]


def problem_for(loss, region, **options):
    target = LABELS if getattr(loss, "margin", False) else y
    return rr.Problem(X, target, loss=loss, uncertainty=region, **options)


def transported(rows, predictions, size, order):
    """The largest mean loss over plans that move predictions to the points of a grid."""
    steps = np.geomspace(1e-2, 1e5 if order == 1 else 1e2, 40 if order == 1 else 300)
    moves = np.r_[-steps, 0, steps]
    return -linprog(
        -rows(predictions[:, None] + size * moves).ravel(),
        A_ub=[np.tile(np.abs(moves) ** order, 9)],
        b_ub=[1],
        A_eq=sp.kron(sp.eye_array(9), np.ones((1, len(moves)))),
        b_eq=COUNTS / COUNTS.sum(),
    ).fun


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss, order", EXACT, ids=repr)
def test_the_objective_is_that_of_the_worst_transport_plan(loss, order, fit_intercept):
    ball = rr.Wasserstein(0.05, rr.L1(), order)
    solution = problem_for(loss, ball, sample_weight=COUNTS, fit_intercept=fit_intercept).solve()
    size, worst = 0.05 * np.abs(solution.coef).max(), solution.worst_case()
    assert size > 0 and solution.gap <= 1e-8
    expected = transported(ROWS[loss], solution.predict(X), size, order)
    assert solution.objective == approx(expected, rel=3e-4)
    assert worst.loss == approx(solution.objective, rel=1e-8)
    assert np.bincount(worst.rows, worst.weights) == approx(COUNTS)
    assert ball.contains(worst.toarray(), sample_weight=worst.weights)


@pytest.mark.parametrize("loss", [rr.Logistic(), rr.Huber(5)], ids=repr)
def test_a_supremum_that_is_not_attained_is_approached_by_a_tiny_mass(loss):
    problem, coef = problem_for(loss, rr.Wasserstein(0.01)), [0.5, 0.2]
    worst = problem.worst_case(coef)
    assert len(worst.rows) == 10 and worst.weights.min() < 1e-2
    assert worst.loss == approx(problem.objective(coef), rel=1e-8)


@pytest.mark.parametrize(
    "loss, order", [(rr.L2(), 2), (rr.SquaredError(), 2), (rr.L1(), 1), (rr.L1(), 2)], ids=repr
)
def test_under_a_norm_splitting_a_row_gains_nothing(loss, order):
    split, whole = (
        problem_for(loss, kind(0.2, order=order)) for kind in (rr.Wasserstein, rr.RowWise)
    )
    assert split.solve().objective == approx(whole.solve().objective)


@pytest.mark.parametrize(
    "loss, order", [(rr.Quantile(0.9), 1), (rr.Quantile(0.9), 2), (rr.L2(), 2)], ids=repr
)
def test_loss_plus_penalty_runs_on_the_native_solver(loss, order):
    problem = problem_for(loss, rr.Wasserstein(0.05, rr.Linf(), order))
    assert problem.solve("native").objective == approx(problem.solve("clarabel").objective)


@pytest.mark.parametrize(
    "other", [rr.EntryWise(0.02, 0.02), rr.Wasserstein(0.05, order=2), rr.Offset(rr.RowWise(0.1))]
)
def test_order_one_adds_its_penalty_to_any_other_set(other):
    solution = problem_for(rr.Quantile(0.8), other + rr.Wasserstein(0.05)).solve()
    penalized = problem_for(rr.Quantile(0.8), other, penalty=0.8 * 0.05 * rr.L2()).solve()
    assert solution.objective == approx(penalized.objective) == solution.worst_case().loss


@pytest.mark.parametrize("loss", [*ROWS][:3], ids=repr)
def test_no_multipliers_prove_too_much(loss):
    rule = model_of(problem_for(loss, rr.Wasserstein(0.3, order=2))).rule
    rng = np.random.default_rng(0)
    for _ in range(20):
        u = rule.loss.subgradient(rng.normal(size=9)) * rng.uniform(0, 1.2, 9)
        widths = rng.choice([None, 1]) and rng.random(9 * len(rule.loss.lines))
        minorant = rule.minorant(u, widths, rng.normal(size=9), rng.normal(size=2))
        r, coef = rng.normal(size=9) * rng.choice([0, 1]), rng.normal(size=2) * 10
        for shrink in (1, 0.5, 0):
            priced = (shrink + (1 - shrink) * minorant.kept) * minorant.norm(coef)
            bound = shrink * (minorant.scale * u @ r + minorant.gain) + priced - minorant.cost
            assert bound <= rule.value(r, coef) * (1 + 1e-12)


def test_order_two_under_a_curved_loss_is_a_labelled_bound():
    ball = rr.Wasserstein(0.05, order=2)
    with pytest.raises(rr.NoExactCounterpartError, match="allow_bound"):
        problem_for(rr.Logistic(), ball).solve()
    solution = problem_for(rr.Logistic(), ball, sample_weight=COUNTS, allow_bound=True).solve()
    size, worst = 0.05 * np.linalg.norm(solution.coef), solution.worst_case()
    assert not solution.exact and ball.contains(worst.toarray(), sample_weight=worst.weights)
    assert transported(ROWS[rr.Logistic()], solution.predict(X), size, 2) < solution.objective


@pytest.mark.parametrize(
    "loss, order, complaint",
    [
        (rr.L2(), 1, "infinite"),
        (rr.Expectile(0.7), 1, "infinite"),
        (rr.Expectile(0.7), 2, "no counterpart is known"),
        (rr.TopK(2), 1, "no counterpart is known"),
        (rr.CustomLoss(cp.exp), 1, "no counterpart is known"),
    ],
)
def test_a_loss_without_bounded_slopes_is_refused(loss, order, complaint):
    with pytest.raises(rr.NoExactCounterpartError, match=complaint):
        rr.compile(loss=loss, uncertainty=rr.Wasserstein(0.1, order=order), allow_bound=True)
