"""The same data in another form gives the same fit, or a message that names what is wrong."""

import datetime
from decimal import Decimal

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from tests import reference

N, ONES = 14, np.ones(reference.M)
SETS = [
    lambda u, at: None,
    lambda u, at: rr.FeatureWise((reference.GAPPED * u / 4)[at]),
    lambda u, at: rr.Cardinality(1.5, (0.1 * u)[at], per_sample=True),
    lambda u, at: rr.Polytope((reference.T / u)[:, at], reference.S),
    lambda u, at: rr.ConvexCoupled(lambda z: [cp.sum_squares(z / u[at]) <= 0.5]),
    lambda u, at: rr.FeatureWise((reference.C * u)[at]) & rr.NormCoupled(rr.L1(1 / u[at]), 1),
    lambda u, at: rr.RowWise(
        0.1, rr.Mahalanobis((reference.MATRIX / np.outer(u, u))[np.ix_(at, at)])
    ),
    lambda u, at: rr.EntryWise((0.05 * u)[at]),
]
"""Each set, for columns in units `u` and in the order `at`."""

cases = st.tuples(
    st.sampled_from([rr.L2(), rr.L1(), rr.Quantile(0.3), rr.SquaredError()]),
    st.sampled_from(SETS),
    st.sampled_from(["auto", "clarabel"]),
    st.sampled_from(["free", "bounded", "constrained"]),
    st.integers(0, 10**6),
)


def fit(case, X, y, units=ONES, y_unit=1.0, at=slice(None), **arguments):
    """The optimal value, in the original units."""
    loss, make, solver, region, _ = case
    at, per = np.arange(reference.M)[at], (y_unit / units)[at]
    if region == "bounded":
        arguments["bounds"] = (-per, None)
    elif region == "constrained":
        arguments["constraints"] = lambda coef: [cp.sum(coef / per) == 1]
    problem = rr.Problem(X, y, loss=loss, uncertainty=make(units, at), **arguments)
    return problem.solve(solver).objective / y_unit ** (1 + (loss == rr.SquaredError()))


def draw(case):
    return *reference.data(N, seed=case[-1]), np.random.default_rng(case[-1])


@settings(max_examples=50)
@given(cases)
def test_units_do_not_matter(case):
    X, y, rng = draw(case)
    units, y_unit = 10 ** rng.uniform(-9, 9, reference.M), 10 ** rng.uniform(-12, 12)
    assert fit(case, X * units, y * y_unit, units, y_unit) == approx(fit(case, X, y), rel=1e-7)


@pytest.mark.filterwarnings("ignore:.*the rounding of the intercept:robustreg.ConvergenceWarning")
@given(cases)
def test_offsets_do_not_matter(case):
    X, y, rng = draw(case)
    offsets = 10 ** rng.uniform(0, 10, reference.M + 1)
    X, y = X + offsets[1:], y + offsets[0]
    assert fit(case, X, y) == approx(fit(case, X - offsets[1:], y - offsets[0]), rel=1e-7)


@given(cases)
def test_the_order_of_rows_and_columns_does_not_matter(case):
    X, y, rng = draw(case)
    rows, at = rng.permutation(N), rng.permutation(reference.M)
    assert fit(case, X[rows][:, at], y[rows], at=at) == approx(fit(case, X, y), rel=1e-7)


@given(cases)
def test_weights_are_repetitions(case):
    X, y, rng = draw(case)
    weights = np.r_[0, rng.integers(1, 4, N - 1)]
    repeated = fit(case, np.repeat(X, weights, axis=0), np.repeat(y, weights))
    assert fit(case, X, y, sample_weight=weights) == approx(repeated, rel=1e-7)


@given(cases, st.sampled_from([sp.csr_matrix, sp.coo_array, sp.lil_array, sp.dok_matrix]))
def test_sparse_is_the_same_as_dense(case, form):
    X, y, _ = draw(case)
    X = np.maximum(X, 0) + np.array([0, 0, 0, 1e6])
    assert fit(case, form(X), y) == approx(fit(case, X, y), rel=1e-7)


WHOLE = np.array([[1, 0], [120, 1], [3, 1], [-100, 0], [5, 1]])
Y = np.array([2, 100, 5, -90, 3])
FRAME = pd.DataFrame(WHOLE, columns=["dose", "flag"])


def read_only(values):
    values = values.astype(float)
    values.flags.writeable = False
    return values


CONTAINERS = {
    "float32": lambda A: A.astype(np.float32),
    "float16": lambda A: A.astype(np.float16),
    "int8": lambda A: A.astype(np.int8),
    "big-endian": lambda A: A.astype(">f8"),
    "objects": lambda A: np.vectorize(lambda v: Decimal(int(v)))(A),
    "read-only": read_only,
    "strided": lambda A: np.repeat(A.astype(float), 2, axis=0)[::2],
    "fortran": np.asfortranarray,
    "unmasked": np.ma.array,
    "matrix": lambda A: sp.csr_matrix(A.reshape(len(A), -1)).todense(),
    "sparse int8": lambda A: sp.csr_array(A.reshape(len(A), -1).astype(np.int8)),
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable": lambda A: pd.DataFrame(A).astype("Int64"),
    "nullable floats": lambda A: pd.DataFrame(A).astype("Float32"),
    "pandas objects": lambda A: pd.DataFrame(A).astype(object),
    "pandas sparse": lambda A: pd.DataFrame(A).astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame,
    "polars decimals": lambda A: pl.DataFrame(A).cast(pl.Decimal(10, 2)),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_is_read_exactly(name):
    make = CONTAINERS[name]
    problem = rr.Problem(make(WHOLE), make(Y), sample_weight=make(np.abs(Y)))
    values = problem.X.toarray() if sp.issparse(problem.X) else problem.X
    assert values.dtype == problem.y.dtype == float and type(values) is np.ndarray
    assert (values == WHOLE).all() and problem.y.tolist() == Y.tolist()
    assert problem.sample_weight.tolist() == np.abs(Y).tolist()


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.astype({"flag": bool}),
        FRAME.astype({"flag": "boolean"}),
        pl.DataFrame({"dose": WHOLE[:, 0], "flag": WHOLE[:, 1] > 0}),
        FRAME.set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), axis=1),
        FRAME.set_axis([0, "flag"], axis=1).astype("Int64"),
    ],
)
def test_booleans_and_odd_labels_are_read(frame):
    assert (rr.Problem(frame, Y).X == WHOLE).all()


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.3), rr.SquaredError()], ids=repr)
def test_one_row_is_fitted_by_the_intercept(solver, loss):
    solution = rr.Problem([[1, 2]], [5], loss=loss, uncertainty=rr.FeatureWise(1)).solve(solver)
    assert not solution.coef.any() and (solution.intercept, solution.objective) == (5, 0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "column, complaint",
    [
        ([1.0, None, 3.0], "missing.*row 1"),
        ([1.0, np.nan, 3.0], "missing.*row 1"),
        ([1.0, 2.0, -np.inf], "infinite.*row 2"),
        ([1.0, 1e200, 3.0], "too large"),
        (["1", "2", "3"], "text|numbers"),
        ([datetime.date(2020, 1, day) for day in (1, 2, 3)], "numbers"),
        ([datetime.datetime(2020, 1, day) for day in (1, 2, 3)], "numbers"),
        ([datetime.timedelta(day) for day in (1, 2, 3)], "numbers"),
        ([[1], [2], [3]], "numbers"),
    ],
)
def test_an_unusable_column_is_named(frame, column, complaint):
    with pytest.raises(rr.SpecificationError, match=f"'site'.*({complaint})"):
        rr.Problem(frame({"dose": [1, 2, 3], "site": column}), [1, 2, 3])


@pytest.mark.parametrize(
    "X, y, complaint",
    [
        (FRAME, pd.Series(Y)[::-1], "different pandas indexes"),
        (FRAME, pd.Series(Y, range(1, 6)), "different pandas indexes"),
        (FRAME.set_axis(["a", "a"], axis=1), Y, "duplicate column names: 'a'"),
        (FRAME.astype({"flag": "category"}), Y, "'flag'"),
        (FRAME, pd.Series([1, pd.NA, 3, 4, 5], dtype="Int64"), "y has a missing value in row 1"),
        (FRAME[:0], [], "no rows"),
        (FRAME[[]], Y, "no columns"),
        (pl.DataFrame(WHOLE).lazy(), Y, "Collect"),
        (WHOLE[:, 0], Y, "reshape"),
        (FRAME["dose"], Y, "to_frame"),
        (WHOLE, WHOLE, r"y has shape \(5, 2\)"),
        (WHOLE, Y[1:], "4 entries"),
        (WHOLE, None, "y"),
        (WHOLE + 1j, Y, "complex"),
        (WHOLE * 1e-200, Y, "too small"),
        (WHOLE, Y * 1e-200, "too small"),
        (np.ma.masked_equal(WHOLE, 3), Y, "masked"),
        ([[1, 2], [3]], [1, 2], "X"),
        ([[1, None], [3, 4]], [1, 2], "column 1.*missing"),
        (sp.csr_array(np.where(WHOLE == 3, np.nan, WHOLE)), Y, "column 0.*row 2"),
    ],
)
def test_unusable_data_is_named(X, y, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        rr.Problem(X, y)


def test_labelled_rows_are_never_paired_against_their_labels():
    with pytest.raises(rr.SpecificationError, match="sample_weight and y have different"):
        rr.Problem(WHOLE, pd.Series(Y), sample_weight=pd.Series(np.abs(Y))[::-1])
    T = pd.DataFrame(np.eye(2), ["first", "second"], ["dose", "flag"])
    with pytest.raises(rr.SpecificationError, match="s and T have different"):
        rr.Polytope(T, pd.Series({"second": 0, "first": 9}))
    assert rr.Polytope(T, pd.Series({"first": 9, "second": 0})) == rr.Polytope(T, [9, 0])


def test_bounds_in_the_style_of_scipy_are_not_misread():
    pairs = [(0, 0.5), (1, 3)]
    with pytest.raises(rr.SpecificationError, match="a pair for each feature"):
        rr.Problem(WHOLE, Y, bounds=pairs)
    first, second = rr.Problem(WHOLE, Y, bounds=tuple(zip(*pairs, strict=True))).solve().coef
    assert 0 <= first <= 0.5 and 1 <= second <= 3


@pytest.mark.parametrize("row, remedy", [(WHOLE[0], r"\(1, -1\)"), (FRAME.iloc[0], r"\(\)\.T")])
def test_a_single_row_gets_advice_that_works(row, remedy):
    with pytest.raises(rr.SpecificationError, match=f"single sample.*{remedy}"):
        rr.Problem(FRAME, Y).solve().predict(row)
