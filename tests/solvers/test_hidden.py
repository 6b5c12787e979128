"""A fit is not "optimal" where fill values may hide a better one. Safe certificates are kept."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import robustreg as rr
from robustreg.estimators import RobustRegressor, StructuredQuantileRegressor
from robustreg.problem import model_of
from robustreg.solvers._hidden import _can_gain, hidden_columns

pytestmark = pytest.mark.filterwarnings("ignore:X has values", "error:The coefficients of")

CONTAINERS = [np.asarray, sp.csr_array, da.from_array]
PENALTIES = [None, 0.01 * rr.L1()]


def table(seed=0, n=120):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X @ [1, -1, 1] + 0.5 * rng.normal(size=n)


def filled_twice(value=1e20, seed=0):
    """The fill values cancel at the true coefficients, which fit those rows too."""
    X, y = table(seed)
    X[:3, :2], y[:3] = value, X[:3, 2]
    return X, y


def classes(labels):
    X, y = table()
    X[: len(labels), 0] = 1e20
    return X, np.r_[labels, np.sign(y + np.resize([1, -1], len(y)))[len(labels) :]]


def is_refused(problem, match="in x0.* hide the other entries"):
    with pytest.warns(rr.ConvergenceWarning, match=match):
        found = problem.solve()
    return found.status == "inaccurate" and found.gap == 1 and found.dual is None


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.5), rr.Huber()])
def test_fill_values_that_cancel(container, penalty, loss):
    X, y = filled_twice()
    assert is_refused(rr.Problem(container(X), y, loss=loss, penalty=penalty))


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.floats(8, 38), st.sampled_from([1.0, 1e-25]))
def test_no_optimal_fit_is_worse_than_the_true_coefficients_in_exact_arithmetic(seed, power, unit):
    X, y = filled_twice(10**power, seed)
    X, coef = unit * X, [Fraction(sign / unit) for sign in (1, -1, 1)]
    fitted = [float(sum(Fraction(x) * c for x, c in zip(row, coef, strict=True))) for row in X]
    found = rr.Problem(X, y).solve()
    assert found.status != "optimal" or found.objective <= np.linalg.norm(y - fitted)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("values", "offset"),
    [([1e20, 1e15, 1e10, 1e5], 0), (np.linspace(1e20, 2e20, 100), 0), ([1e20] * 3, 1e13)],
    ids=["many sizes", "most rows", "offset"],
)
def test_large_values_that_do_not_stand_apart(container, values, offset):
    (X, y), k = table(), len(values)
    X[:, :2] += offset
    X[:k, :2], y[:k] = np.c_[values], X[:k, 2]
    with pytest.warns(rr.ConvergenceWarning, match="in x0.* hide the other entries"):
        found = rr.Problem(container(X), y).solve()
    assert found.status == "inaccurate" and found.gap == pytest.approx(1) and found.dual is None


@pytest.mark.parametrize("loss", [rr.L2(), rr.Hinge()])
def test_timestamps_between_zeros_and_fill_values(loss):
    (X, y), rows = classes([1, 1, 1]), np.arange(120)
    is_filled, is_zero = rows < 3, rows % 20 == 4
    X[3:, 0] = (1.7e9 + 1e4 * X[3:, 0]) * ~is_zero[3:]
    X = np.c_[X, is_zero] if loss == rr.Hinge() else np.c_[X, is_zero, is_filled]
    with pytest.warns(rr.ConvergenceWarning, match="in x0 hide"):
        assert rr.Problem(X, y, loss=loss).solve().status == "inaccurate"


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_fill_value_beside_its_indicator(container):
    X, y = table()
    X[:3, 0], X[:, 2] = 1e20, np.arange(len(y)) < 3
    assert is_refused(rr.Problem(container(X), y))
    assert rr.Problem(container(X), y, penalty=0.01 * rr.L1()).solve().status == "optimal"


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("loss", [rr.Hinge(), rr.Logistic()])
def test_fill_values_in_one_class(container, loss):
    X, y = classes([1, 1, 1])
    with pytest.warns(rr.ConvergenceWarning, match="in x0 hide"):
        found = rr.Problem(container(X), y, loss=loss, bounds=(-5, 5)).solve()
    assert found.status == "inaccurate"


@pytest.mark.parametrize("container", CONTAINERS)
def test_fill_values_whose_wrong_margins_another_column_can_raise(container):
    (X, y), rows = classes([1, 1, -1, -1]), np.arange(120)
    is_wrong = (rows == 2) | (rows == 3)
    assert is_refused(rr.Problem(container(np.c_[X, is_wrong]), y, loss=rr.Hinge()))
    # A filled row of each class is left to hold the coefficient at zero.
    assert (
        rr.Problem(container(np.c_[X, rows == 2]), y, loss=rr.Hinge()).solve().status == "optimal"
    )


@pytest.mark.parametrize("is_helped", [False, True])
def test_fill_values_in_both_classes_beside_very_many_columns(is_helped):
    rng, rows = np.random.default_rng(0), np.arange(4000)
    X, y = rng.normal(size=(len(rows), 1100)), np.resize([1, -1], len(rows))
    X[:20, 0] = 1e20
    X[:, -1] = (rows < 20) & (y < 0) if is_helped else X[:, -1]
    assert hidden_columns(model_of(rr.Problem(X, y, loss=rr.Hinge()))) == [0] * is_helped


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 40))
def test_adding_rows_as_needed_agrees_with_the_whole_linear_program(seed, m, n):
    rng = np.random.default_rng(seed)
    A, c = rng.integers(-1, 3, (n, m)) * (rng.random((n, m)) < 0.4) / 2, rng.normal(size=m)
    assert _can_gain(A, c) == (linprog(-c, -A, np.zeros(n), bounds=(-1, 1)).fun < -1e-9)


def test_classes_that_only_seem_separable():
    with pytest.raises(rr.SpecificationError, match=r"seem separable.*x0 hide"):
        rr.Problem(*classes([1, 1, 1]), loss=rr.Logistic()).solve()


@pytest.mark.parametrize("loss", [rr.SquaredError(), rr.Quantile(0.5)])
def test_a_path(loss):
    with pytest.warns(rr.ConvergenceWarning, match="x0, x1 hide"):
        path = rr.Problem(*filled_twice(), loss=loss, penalty=rr.L1()).path([0.1, 0.01])
    assert path.gaps.tolist() == [1, 1]


@pytest.mark.parametrize(
    "model",
    [
        RobustRegressor(scale=0),
        StructuredQuantileRegressor([0.49, 0.5, 0.51], alpha=0, noncrossing=True),
    ],
)
def test_an_estimator_that_scales_its_columns(model):
    with pytest.warns(rr.ConvergenceWarning, match="x0, x1 hide"):
        model.fit(*filled_twice())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.5), rr.Hinge()])
def test_a_coefficient_that_its_filled_rows_hold_at_zero(container, loss):
    X, y = classes([1, -1, 1])
    found = rr.Problem(container(X), y, loss=loss).solve()
    as_dummy = rr.Problem(np.c_[X[:, 0] == 1e20, X[:, 1:]], y, loss=loss).solve()
    assert found.status == "optimal" and found.objective == pytest.approx(as_dummy.objective)


def test_columns_that_bounds_leave_out():
    X, y = filled_twice()
    found = rr.Problem(X, y, bounds=([0, 0, -9], [0, 0, 9])).solve()
    assert found.status == "optimal"
    assert found.objective == pytest.approx(rr.Problem(X[:, 2:], y).solve().objective)


@pytest.mark.parametrize("size", [1, 3e4])
@pytest.mark.parametrize("loss", [rr.L2(), rr.Logistic()])
def test_dependent_seasons_whose_zeros_are_traces_of_rounding(size, loss):
    (X, y), times = table(n=200), np.arange(200)
    season, is_late = size * np.sin(np.pi * times / 2), times > 90
    X = np.c_[X[:, 0], season, season * is_late, season * ~is_late]
    assert rr.Problem(X, np.sign(y), loss=loss).solve().status == "optimal"


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("container", [np.asarray, da.from_array])
@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError(), rr.Quantile(0.5), rr.Huber()])
@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
@pytest.mark.parametrize("value", [1e12, 1e20])
def test_a_fill_value_in_y_too(container, loss, columns, value):
    X, y = table()
    X[:3], y[:3] = value * np.isin(range(3), columns), value
    found = rr.Problem(container(X), y, loss=loss).solve()
    # The filled rows only make those columns' coefficients add up to 1.
    rest = rr.Problem(X[3:], y[3:], loss=loss, constraints=lambda b: [sum(b[columns]) == 1])
    least = rest.solve().objective
    assert found.status != "optimal" or rest.objective(found.coef, found.intercept) < 1.001 * least


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError(), rr.Quantile(0.5)])
def test_a_fill_value_in_y_beside_its_indicator(container, loss):
    X, y = table(n=128)
    X[:, 2], y[:4] = np.arange(128) < 4, 2.0**70
    with pytest.warns(rr.ConvergenceWarning):
        assert rr.Problem(container(X), y, loss=loss).solve().status == "inaccurate"


@pytest.mark.parametrize("size", [1, 3e4])
def test_an_exact_fit_to_a_y_whose_zeros_are_traces_of_rounding(size):
    season = np.sin(np.pi * np.arange(120) / 2) * (np.arange(120) % 8 < 4)
    X = np.c_[table()[0], season.round()]
    assert rr.Problem(X, size * (season + 1e-17 * X[:, 0])).solve().status == "optimal"


@pytest.mark.parametrize("penalty", [1e-25 * rr.L1(), rr.L1().of([[0, 0, 1, -1]])])
def test_an_indicator_that_the_penalty_does_not_hold(penalty):
    (X, y), rows = table(), np.arange(120)
    X[:3, 0] = 1e20
    assert is_refused(rr.Problem(np.c_[X[:, :2], rows < 2, rows == 2], y, penalty=penalty))


def test_short_columns_that_cancel_where_a_seminorm_is_zero():
    X, y = filled_twice()
    assert is_refused(rr.Problem(X / [1e20, 1e20, 1], y, penalty=rr.L1().of([[1, 1, 0]])))


def test_bounded_coefficients_cannot_use_traces_of_rounding():
    X, y = classes([1, 1, 1])
    X[:, 0] /= 1e20
    assert rr.Problem(X, y, loss=rr.Logistic(), bounds=(-5, 5)).solve().status == "optimal"


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize(("n_coded", "is_rare"), [(30, True), (600, False)])
def test_codes_that_outnumber_the_other_values_of_y(n_coded, is_rare):
    (X, y), is_coded = table(n=1000), np.arange(1000) < n_coded
    y = np.where(is_coded, 1e15, y > 4 if is_rare else y)
    X = np.c_[X * ~is_coded[:, None], is_coded]
    found, least = rr.Problem(X, y).solve(), rr.Problem(X[n_coded:], y[n_coded:]).solve().objective
    assert found.status != "optimal" or found.objective == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.5)])
def test_a_code_in_y_beside_a_column_with_traces_of_rounding(loss):
    X, y = table()
    X[:, 1], y[:3] = np.sin(np.pi * np.arange(len(y)) / 2), 999_999_999
    assert rr.Problem(X, y, loss=loss).solve().status == "optimal"
