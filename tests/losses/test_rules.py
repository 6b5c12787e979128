"""Each rule against the worst loss found by enumeration."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from tests import reference

N = 5
X, y = reference.data(N)
COEF = np.array([0.8, -1.5, 0.0, 0.3])
R, H = y - X @ COEF - 3, reference.C @ np.abs(COEF)
SIGNS = reference.sign_patterns(N)
ORDERS = [1, 1.5, 2, np.inf]
WIDTHS = 0.1 * np.abs(COEF).sum() + 0.2 * np.abs(X) @ np.abs(COEF)
BOX = rr.EntryWise(0.1, 0.2)


def columns(q, **arguments):
    return rr.FeatureWise(reference.C, rr.Lp(q), **arguments)


def pieces(loss):
    """The rows u for which the loss is max uᵀr."""
    if loss == rr.Linf():
        return np.r_[np.eye(N), -np.eye(N)]
    return SIGNS if loss == rr.L1() else (SIGNS / 2 + loss.tau - 0.5) / N


def assert_attained(problem, expected, coef=COEF, intercept=3.0):
    """The objective, its CVXPY form and the loss under a member of the set all come to this."""
    assert problem.objective(coef, intercept) == approx(expected, rel=1e-9)
    model = problem.compile().to_cvxpy()
    fixed = [model.coef == coef, model.intercept == intercept, *model.constraints]
    assert reference.least(model.objective, fixed) == approx(expected, rel=1e-6)
    assert attained(problem, coef, intercept) == approx(expected, rel=1e-9)


def attained(problem, coef=COEF, intercept=3.0):
    worst = problem.worst_case(coef, intercept)
    rows, delta, weights = worst.rows, worst.toarray(), worst.weights
    if problem.sample_weight is None:
        weights = None
    else:
        assert np.bincount(rows, weights) == approx(problem.sample_weight)
    assert problem.uncertainty.contains(
        delta, X[rows], response=worst.response, sample_weight=weights
    )
    moved = y[rows] + worst.response - (X[rows] + delta) @ coef - intercept
    assert worst.shift(coef) == approx(worst.response - delta @ coef)
    loss = rr.Problem(X[rows], moved, loss=problem.loss, sample_weight=weights).objective(0)
    assert worst.loss == approx(loss)
    return loss


POLYHEDRAL = [rr.L1(), rr.Linf(), rr.Quantile(0.5), rr.Quantile(0.3), rr.Quantile(0.95)]


@pytest.mark.parametrize("q", ORDERS)
@pytest.mark.parametrize("loss", POLYHEDRAL, ids=repr)
def test_piecewise_linear_losses_over_one_ball(loss, q):
    u = pieces(loss)
    expected = (u @ R + H * np.linalg.norm(u, reference.conjugate(q), axis=1)).max()
    assert_attained(rr.Problem(X, y, loss=loss, uncertainty=columns(q)), expected)


@pytest.mark.parametrize("loss", POLYHEDRAL, ids=repr)
def test_piecewise_linear_losses_over_a_sum_of_balls_and_boxes(loss):
    u, region = pieces(loss), columns(2) + BOX + rr.ResponseNoise(0.7, rr.L1())
    gains = H * np.linalg.norm(u, axis=1) + np.abs(u) @ WIDTHS + 0.7 * np.abs(u).max(axis=1)
    assert_attained(rr.Problem(X, y, loss=loss, uncertainty=region), (u @ R + gains).max())


@pytest.mark.parametrize(
    "loss",
    [rr.L2(), 3 * rr.Lp(3), rr.TopK(2), rr.KSupport(2), rr.L1([1, 2, 3, 4, 5]), rr.SquaredError()],
    ids=repr,
)
def test_the_worst_point_of_a_box_is_a_corner(loss):
    expected = max(loss(R + signs * WIDTHS) for signs in SIGNS)
    assert_attained(rr.Problem(X, y, loss=loss, uncertainty=BOX), expected)


def test_rows_may_have_radii_of_their_own():
    radii = np.array([0.0, 0.1, 0.5, 0.2, 1.0])
    problem = rr.Problem(X, y, loss=rr.Quantile(0.8), uncertainty=rr.RowWise(radii))
    expected = max(problem.loss(R + signs * radii * np.linalg.norm(COEF)) for signs in SIGNS)
    assert_attained(problem, expected)


@pytest.mark.parametrize("name", reference.COLUMN_SETS)
def test_the_l2_loss_adds_the_reach(name):
    make, allowed = reference.COLUMN_SETS[name]
    problem = rr.Problem(X, y, uncertainty=make())
    expected = np.linalg.norm(R) + reference.reach(allowed, COEF)
    assert problem.objective(COEF, 3) == approx(expected, rel=1e-7)
    assert_attained(problem, problem.objective(COEF, 3))


def test_a_loss_over_its_own_polyhedral_ball():
    atoms = np.r_[np.eye(N), [[1, 1, 0, -1, 0]]]
    norm = rr.Atomic(atoms)
    expected = 2 * max(norm(R + H / 4 * atom) for atom in np.r_[atoms, -atoms])
    region = rr.FeatureWise(reference.C, 4 * norm)
    assert_attained(rr.Problem(X, y, loss=2 * norm, uncertainty=region), expected)


def test_the_two_readings_of_the_elastic_net_differ():
    length = 0.3 * np.linalg.norm(COEF)
    rows = rr.Problem(X, y, uncertainty=rr.RowWise(0.3) + columns(2))
    assert_attained(rows, np.linalg.norm(np.abs(R) + length) + H)
    assert rows.compile().regularizer is None
    whole = rr.Problem(X, y, uncertainty=rr.NormCoupled(rr.L2(), 0.3) + columns(2))
    assert_attained(whole, np.linalg.norm(R) + length + H)
    assert whole.compile().regularizer == 0.3 * rr.L2() + rr.L1(reference.C)


@pytest.mark.parametrize("loss", [rr.L2(), rr.L1(), rr.Linf(), rr.Quantile(0.3)], ids=repr)
def test_the_worst_case_of_an_exact_fit_is_attained(loss):
    problem = rr.Problem(X, X @ COEF, loss=loss, uncertainty=columns(2), fit_intercept=False)
    assert problem.worst_case(COEF).loss == approx(problem.objective(COEF)) != 0


WEIGHTED = [
    *itertools.product([rr.L1(), rr.Quantile(0.3)], [columns(q) for q in ORDERS]),
    *itertools.product(
        [rr.L2(), rr.Quantile(0.8), rr.SquaredError()],
        [columns(2, per_sample=True), BOX, rr.RowWise(0.2, order=2), rr.ResponseNoise(1)],
    ),
    (rr.Lp(3), columns(3)),
]


@pytest.mark.parametrize("loss, region", WEIGHTED)
def test_whole_weights_are_repeated_rows(loss, region):
    weights = np.array([3, 0, 1, 7, 2])
    rows = np.repeat(np.arange(N), weights)
    expected = rr.Problem(X[rows], y[rows], loss=loss, uncertainty=region).objective(COEF, 3)
    assert_attained(
        rr.Problem(X, y, loss=loss, uncertainty=region, sample_weight=weights), expected
    )


def test_the_copies_of_a_row_may_be_pushed_apart():
    problem = rr.Problem(
        [[1.0]], [0.0], loss=rr.Quantile(0.3), uncertainty=rr.FeatureWise(1), sample_weight=[10]
    )
    worst = problem.worst_case([1.0], -1.14)
    assert list(worst.rows) == [0, 0] and worst.weights.sum() == 10
    assert np.prod(worst.toarray()) < 0
    assert worst.loss == approx(problem.objective([1.0], -1.14))


FRACTIONS = np.array([0.25, 0.0, 1.5, 0.1, 2.0])


@pytest.mark.parametrize(
    "loss, region",
    [
        (rr.L2(), columns(2) + BOX),
        (rr.L1(), columns(1.5)),
        (rr.Quantile(0.5), columns(2)),
        (rr.Quantile(0.3), columns(np.inf) + BOX),
    ],
)
def test_some_rules_stay_exact_under_fractional_weights(loss, region):
    problem = rr.Problem(X, y, loss=loss, uncertainty=region, sample_weight=FRACTIONS)
    assert problem.compile().exact
    assert_attained(problem, problem.objective(COEF, 3))


@pytest.mark.parametrize("q", [1, 1.5, 2])
def test_the_quantile_rule_is_a_bound_under_fractional_weights(q):
    arguments = {"loss": rr.Quantile(0.3), "uncertainty": columns(q), "sample_weight": FRACTIONS}
    with pytest.raises(rr.NoExactCounterpartError, match="whole weights"):
        rr.Problem(X, y, **arguments).compile()
    problem, slopes = rr.Problem(X, y, **arguments, allow_bound=True), SIGNS / 2 - 0.2
    lengths = np.linalg.norm(slopes * FRACTIONS ** (1 - 1 / q), reference.conjugate(q), axis=1)
    truth = (slopes @ (FRACTIONS * R) + H * lengths).max() / FRACTIONS.sum()
    assert attained(problem) <= truth * (1 + 1e-12) <= problem.objective(COEF, 3) * (1 + 2e-12)
    model = problem.compile().to_cvxpy(cp.Constant(COEF))
    lowered = reference.least(model.objective, [*model.constraints, model.intercept == 3])
    assert lowered == approx(problem.objective(COEF, 3), rel=1e-6)


CORRELATED = rr.Mahalanobis(np.eye(N) + 0.5)
CROSS = np.r_[np.eye(N), -np.eye(N)]


@pytest.mark.parametrize(
    "loss, ball, corners, weights",
    [
        (rr.L2(), rr.L1(), CROSS, None),
        (rr.Lp(3), rr.L1(), CROSS / FRACTIONS.clip(0.1), FRACTIONS.clip(0.1)),
        (rr.SquaredError(), rr.L1([1, 2, 3, 4, 5]), CROSS / np.arange(1, 6), None),
        (rr.TopK(2, [1, 2, 3, 4, 5]), rr.L1(), CROSS, None),
        (CORRELATED, rr.Linf(), SIGNS, None),
        (rr.L1(), rr.L1([1, 2, 3, 4, 5]), CROSS / np.arange(1, 6), None),
        (rr.Quantile(0.3), rr.TopK(1, [1, 2, 3, 4, 5]), SIGNS / np.arange(1, 6), None),
    ],
)
def test_a_bound_must_be_allowed_and_is_safe(loss, ball, corners, weights):
    problem = rr.Problem(
        X, y, loss=loss, uncertainty=rr.FeatureWise(reference.C, ball), sample_weight=weights
    )
    with pytest.raises(rr.NoExactCounterpartError, match="allow_bound=True"):
        problem.compile()
    problem = problem.replace(allow_bound=True)
    nominal = problem.replace(uncertainty=None)
    truth = max(nominal.replace(y=R + H * corner).objective(0) for corner in corners)
    assert attained(problem) <= truth * (1 + 1e-9) <= problem.objective(COEF, 3) * (1 + 2e-9)
    assert not problem.compile().exact and "bound" in repr(problem.compile())


@given(
    tau=st.floats(0.01, 0.99),
    q=st.sampled_from([1, 1.001, 1.3, 2, 7, np.inf]),
    radius=st.floats(0, 30),
    residuals=st.lists(st.integers(-3, 3), min_size=N, max_size=N),
)
def test_the_quantile_rule_holds_with_ties(tau, q, radius, residuals):
    region = rr.ResponseNoise(radius, rr.Lp(q))
    problem = rr.Problem(X, residuals, loss=rr.Quantile(tau), uncertainty=region)
    u = pieces(problem.loss)
    largest = np.abs(u).max(axis=1)
    lengths = largest * np.linalg.norm(u / largest[:, None], reference.conjugate(q), axis=1)
    expected = (u @ residuals + radius * lengths).max()
    assert problem.objective(0) == approx(expected) == problem.worst_case(0).loss
