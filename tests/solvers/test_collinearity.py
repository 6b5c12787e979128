"""Nearly collinear free columns are fitted or count against the gap. Exact dependence is noted."""

import tracemalloc
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr

YEAR = np.arange(1950.0, 2021)
WAVE = np.cos(np.linspace(-2 * np.pi, 2 * np.pi, 71))
each_loss = pytest.mark.parametrize(
    "loss", [rr.L2(), rr.SquaredError(), rr.Quantile(0.5)], ids=repr
)


def on_legendre_basis(degree, loss):
    basis = np.polynomial.legendre.legvander((YEAR - 1985) / 35, degree)[:, 1:]
    return rr.Problem(basis, WAVE, loss=loss).solve().objective


def on_powers(degree, loss):
    return rr.Problem(YEAR[:, None] ** np.arange(1, degree + 1), WAVE, loss=loss).solve()


def one_hot(levels):
    return sp.csc_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))


@each_loss
def test_a_cubic_in_the_year_is_certified(loss):
    solution = on_powers(3, loss)
    assert solution.status == "optimal" and "not unique" not in solution.summary()
    assert solution.objective == approx(on_legendre_basis(3, loss), rel=1e-8)


def exact_squares(X, y, solution):
    """The least sum of squares and that of `solution`, in rational arithmetic."""
    rational = np.vectorize(Fraction, [object])
    table = rational(np.c_[np.ones(len(y)), X, y])
    residuals = table @ rational(np.r_[solution.intercept, solution.coef, -1.0])
    gram = table.T @ table
    while len(gram) > 1:
        gram = gram[1:, 1:] - np.outer(gram[1:, 0], gram[0, 1:]) / gram[0, 0]
    return float(gram.item()), float(residuals @ residuals)


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("years", "is_certified"), [(20, True), (10, True), (3, False)])
@pytest.mark.parametrize("seed", range(3))
def test_rounding_that_is_measured_is_covered_by_the_gap(seed, years, is_certified, form):
    rng = np.random.default_rng(seed)
    year = rng.uniform(2000, 2000 + 3 * years, 25)
    X, y = year[:, None] ** np.arange(1, 5), np.sin(year) + rng.standard_normal(25)
    solution = rr.Problem(form(X), y).solve("native")
    least, reached = np.sqrt(exact_squares(X, y, solution))
    assert max(abs(solution.objective - least), reached - least) <= solution.gap * reached
    assert solution.status == "optimal" or not is_certified


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_the_rounding_of_a_huge_intercept_counts_against_the_gap(seed):
    rng, loss = np.random.default_rng(seed), rr.Quantile(0.5)
    X, y = rng.integers(-99, 99, (12, 2)) / 64, rng.standard_normal(12)
    solution = rr.Problem(X + 2.0**36, y, loss=loss).solve("native")
    at_zero = Fraction(solution.intercept) + 2**36 * sum(map(Fraction, solution.coef))
    near = rr.Problem(X, y, loss=loss)
    reached = near.objective(solution.coef, float(at_zero))
    assert reached - near.solve().objective <= solution.gap * reached


@each_loss
@pytest.mark.parametrize("degree", [6, 8])
def test_higher_powers_get_a_true_bound_and_advice(loss, degree):
    with pytest.warns(rr.ConvergenceWarning, match="Centre .* orthogonal basis"):
        solution = on_powers(degree, loss)
    assert solution.objective * (1 - solution.gap) <= 1.01 * on_legendre_basis(degree, loss)
    assert solution.objective <= 1.02 * on_legendre_basis(6, loss)


@pytest.mark.parametrize("has_ones", [False, True])
@pytest.mark.parametrize("start, step", [(1.7e9, 1.0), (1.7e9, 2.0), (1.7e18, 1.7e9)])
def test_a_square_that_is_barely_above_rounding_is_no_exact_dependence(start, step, has_ones):
    ticks = np.arange(60.0)
    X = (start + step * ticks)[:, None] ** np.arange(1 - has_ones, 3)
    with pytest.warns(rr.ConvergenceWarning, match="Centre"):
        solution = rr.Problem(X, (ticks - 30) ** 2, fit_intercept=not has_ones).solve("native")
    assert solution.gap >= 0.5  # Exact arithmetic on these entries more than halves the loss.


def test_a_penalty_below_rounding_hides_no_direction():
    ticks = np.linspace(-1, 1, 60)
    X, y = (1.7e9 + 59 * (ticks + 1))[:, None] ** np.arange(3), 2 * ticks**2 + ticks
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(X, y, penalty=1e-30 * rr.L1(), fit_intercept=False).solve()
    assert solution.objective * (1 - solution.gap) <= 1  # Exact arithmetic gets below 1.


def test_dummies_are_exact_beside_nearly_collinear_columns():
    X = np.c_[YEAR[:, None] ** np.arange(1, 6), np.eye(3)[np.arange(71) % 3]]
    assert rr.Problem(X, WAVE).solve(tol=1e-3).status == "optimal"


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@given(seed=st.integers(0, 1000), bits=st.integers(10, 44), is_sparse=st.booleans())
def test_a_faint_direction_is_never_certified_away(seed, bits, is_sparse):
    a, b, noise = np.random.default_rng(seed).integers(-8, 8, (3, 30)).astype(float)
    X, y = np.c_[a, a + 2.0**-bits * b], a + b + noise  # Every entry is exact.
    best = rr.Problem(np.c_[a, b], y).solve().objective
    solution = rr.Problem(sp.csr_array(X) if is_sparse else X, y).solve("native")
    assert solution.objective * (1 - solution.gap) <= best * (1 + 1e-12)


@each_loss
def test_exact_dependences_are_certified_and_named(loss):
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(pd.DataFrame({"site": rng.choice(list("abc"), 80)}), dtype=float)
    frame[["age", "wage", "tips"]] = 100 + rng.normal(size=(80, 3))
    frame["total"], y = frame.wage + frame.tips, rng.normal(size=80)
    solution = rr.Problem(frame, y, loss=loss).solve()
    reduced = rr.Problem(frame.drop(columns=["total", "site_a"]), y, loss=loss).solve()
    assert solution.status == "optimal" and solution.objective == approx(reduced.objective)
    (note,) = [line for line in solution.summary().split("\n\n") if "unique" in line]
    assert "site_a" in note and "tips" in note and "age," not in note.replace("wage", "")
    assert "unique" not in reduced.summary()


def test_thousands_of_sparse_columns_need_no_dense_square():
    levels = np.repeat(np.arange(10_000), 4)
    y = np.random.default_rng(0).normal(size=len(levels))
    problem = rr.Problem(one_hot(levels), y)
    tracemalloc.start()
    solution, peak = problem.solve(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    within = y.reshape(-1, 4) - y.reshape(-1, 4).mean(axis=1, keepdims=True)
    assert solution.objective == approx(np.linalg.norm(within), rel=1e-9) and peak < 40e6
    assert "not unique" in solution.summary()


def test_a_faint_direction_among_many_sparse_columns_is_not_certified_away():
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(1200), 3)
    y = rng.normal(size=len(levels))
    X = sp.hstack([one_hot(levels), sp.csc_array((levels / 1000 + 1e-12 * y)[:, None])])
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(X, y).solve("native")
    assert solution.gap > 0.99  # The last column less its levels' means is y, so the optimum is 0.


def under_a_custom_norm_of_the_sum(difference):
    """The norm is zero along the columns' difference, which predicts y."""
    z = np.random.default_rng(0).normal(size=(3, 300))
    penalty = rr.CustomNorm(lambda x: 0.01 * cp.abs(x[0] + x[1]))
    X = np.c_[z[0], z[0] + difference * z[1]]
    return rr.Problem(X, z[1] + z[2], loss=rr.Huber(), penalty=penalty).solve()


@pytest.mark.parametrize("difference", [1e-10, 1e-13])
def test_a_near_dependence_that_a_custom_norm_leaves_free_is_not_certified_away(difference):
    with pytest.warns(rr.ConvergenceWarning):
        assert under_a_custom_norm_of_the_sum(difference).status == "inaccurate"


def test_an_exact_dependence_that_a_custom_norm_leaves_free_is_certified():
    assert under_a_custom_norm_of_the_sum(0).status == "optimal"


def test_a_constant_column_does_not_account_for_a_near_dependence():
    z = np.random.default_rng(0).normal(size=(3, 300))
    penalty = rr.CustomNorm(lambda x: 0.01 * (cp.abs(x[0] + x[1]) + cp.abs(x[2])))
    X = np.c_[z[0], z[0] + 1e-10 * z[1], np.ones(300)]
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(X, z[1] + z[2], loss=rr.Huber(), penalty=penalty).solve()
    assert solution.status == "inaccurate"


def test_a_constraint_fixes_the_sum_of_rounded_shares_that_a_custom_norm_leaves_free():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([2, 3, 4], 300)
    y = shares @ [1, -1, 0] + 0.1 * rng.normal(size=300)
    options = {
        "penalty": rr.CustomNorm(lambda x: 0.01 * (cp.max(x) - cp.min(x))),
        "constraints": lambda x: [cp.sum(x) == 0],
    }
    rounded = rr.Problem(shares.astype(np.float32), y, **options).solve()
    assert rounded.status == "optimal"
    assert rounded.objective == approx(rr.Problem(shares, y, **options).solve().objective, rel=1e-6)


@pytest.mark.parametrize(
    "penalty",
    [
        0.01 * rr.L1().of([[1, 1, 0], [0, 0, 1]]),
        rr.CustomNorm(lambda x: 0.01 * (cp.abs(x[0] + x[1]) + cp.abs(x[2]))),
    ],
    ids=["built-in", "custom"],
)
def test_the_offset_of_another_column_does_not_hide_a_flat_direction(penalty):
    z = np.random.default_rng(0).normal(size=(4, 300))
    X, y = np.c_[z[0], z[0] + 1e-10 * z[1], 1e6 + z[3]], z[1] + z[2]
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(X, y, loss=rr.Huber(), penalty=penalty).solve()
    on_the_difference = rr.Problem(z[1][:, None], y, loss=rr.Huber()).solve()
    assert solution.objective == approx(on_the_difference.objective, rel=0.01)


def test_shares_with_a_trace_component_add_up_under_a_custom_norm():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(size=(300, 4)) * [1, 1, 1, 1e-10]
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    penalty = rr.CustomNorm(lambda x: 0.02 * (cp.max(x) - cp.min(x)))
    problem = rr.Problem(shares, shares[:, 0] + rng.normal(size=300), loss=rr.Huber())
    assert problem.replace(penalty=penalty).solve().status == "optimal"


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_seminorm_that_is_flat_along_full_sets_of_dummies_is_certified(seed, is_weighted):
    """The means of many rows are rounded, so centred dummies add up to a constant that is not 0."""
    rng = np.random.default_rng(seed)
    levels = (rng.random((2, 5000)) < [[0.25], [0.9]]).astype(int)
    X = np.c_[np.eye(2)[levels[0]], np.eye(2)[levels[1]], rng.integers(0, 6, 5000)]
    y, weights = X @ [1, 0, 2, 0, 1] + rng.normal(size=5000), rng.integers(1, 3, 5000)
    declared = {"loss": rr.Huber(), "sample_weight": weights if is_weighted else None}
    fused = 0.01 * rr.L1().of([[1, -1, 0, 0, 0], [0, 0, 1, -1, 0]])
    solution = rr.Problem(X, y, penalty=fused, **declared).solve()
    dropped = rr.Problem(X[:, ::2], y, penalty=rr.L1([0.01, 0.01, 0]), **declared).solve()
    assert solution.status == "optimal" and solution.objective == approx(dropped.objective)
