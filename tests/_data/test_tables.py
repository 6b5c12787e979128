import datetime
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import robustreg as rr
from robustreg._data.tables import read_table

Y = [1.0, 2.0]


def objects(*values):
    return pd.DataFrame({"fine": Y, "odd": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    "value",
    [
        "3",
        b"3",
        bytearray(b"3"),
        np.datetime64("2020-01-01"),
        np.timedelta64(3, "D"),
        datetime.date(2020, 1, 1),
        np.complex128(1j),
        pytest.param(10**400, id="huge"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_that_is_no_real_number_is_refused_by_its_columns_name(value):
    with pytest.raises(rr.SpecificationError, match="column 'odd' cannot be read"):
        read_table(objects(1.0, value))


def test_objects_that_are_real_numbers_are_read():
    assert read_table(objects(Fraction(1, 2), Decimal("1.5"))).values[:, 1].tolist() == [0.5, 1.5]
    assert read_table(objects(np.True_, 2)).values[:, 1].tolist() == [1, 2]


@pytest.mark.parametrize(
    "y", [pd.Categorical(Y), pd.CategoricalIndex(Y), pd.Series(Y, dtype="category")], ids=type
)
def test_a_categorical_response_is_refused(y):
    with pytest.raises(rr.SpecificationError, match="y holds Categorical"):
        rr.Problem([[0], [1]], y)


@pytest.mark.filterwarnings("ignore:X has values")
def test_polars_columns_of_wide_integers_are_read_and_of_bytes_refused():
    wide = pl.Series("a", [1, 2**100], dtype=pl.Int128)
    problem = rr.Problem(wide.to_frame(), wide)
    assert problem.X[:, 0].tolist() == problem.y.tolist() == [1, 2.0**100]
    with pytest.raises(rr.SpecificationError, match="column 'odd'"):
        read_table(pl.DataFrame({"odd": [b"1", b"2"]}))


def test_arrow_data_with_duplicate_names_or_a_dictionary_is_refused():
    pa = pytest.importorskip("pyarrow")
    with pytest.raises(rr.SpecificationError, match="duplicate column names: 'a'"):
        read_table(pa.table([Y, Y], names=["a", "a"]))
    with pytest.raises(rr.SpecificationError, match="y holds Categorical"):
        rr.Problem([[0], [1]], pa.array(Y).dictionary_encode())


def test_sparse_dummies_beside_other_columns_stay_sparse_and_give_the_dense_fit():
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"age": rng.normal(size=40), "town": rng.choice(list("abcde"), 40)})
    X, y = pd.get_dummies(raw, sparse=True), rng.normal(size=40)
    X["ones"] = pd.arrays.SparseArray(rng.choice([1, 3], 40), fill_value=1)
    X["runs"] = pd.arrays.SparseArray(np.arange(40) // 20, kind="block")
    problem = rr.Problem(X, y, uncertainty=rr.FeatureWise({"age": 0.1, ...: 0.2}))
    assert sp.issparse(problem.X) and problem.feature_names == tuple(X.columns)
    np.testing.assert_array_equal(problem.X.toarray(), X.to_numpy(float))
    fit = problem.solve()
    expected = X.to_numpy(float) @ fit.coef + fit.intercept
    np.testing.assert_allclose(fit.predict(X[X.columns[::-1]].assign(note="text")), expected)


def test_a_sparse_frame_costs_what_its_entries_cost():
    X = pd.get_dummies(np.arange(50_000) % 500, sparse=True)
    tracemalloc.start()
    values = read_table(X).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.nnz == 50_000 and peak < 5e6


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_a_missing_value_in_a_sparse_column_is_not_a_zero(fill):
    X = pd.DataFrame({"odd": pd.arrays.SparseArray([1, np.nan], fill_value=fill)})
    with pytest.raises(rr.SpecificationError, match=r"'odd' has a missing value.* row 1"):
        read_table(X)


@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("weights", [None, [1, 2, 0]])
def test_bad_values_are_found_with_or_without_weights(stored, weights):
    def read(value):
        return rr.Problem(stored([[1, 0], [2, 0], [3, value]]), [1, 2, 4], sample_weight=weights)

    read(9e149)
    for value, kind in (np.nan, "NaN"), (-np.inf, "infinite"), (1e150, "large"), (1e200, "large"):
        with pytest.raises(rr.SpecificationError, match=f"column 1 has.*{kind}.*in row 2"):
            read(value)
    with pytest.raises(rr.SpecificationError, match="column 1 has values too small"):
        read(1e-200)
