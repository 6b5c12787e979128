"""A column with a fill value gets a warning, and one that is merely large does not."""

from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import robustreg as rr
from robustreg.estimators import RobustClassifier, RobustRegressor
from tests.reference import data

pytestmark = pytest.mark.filterwarnings("error:X has values")


def filled(value=1e20, rows=1, n=200):
    X, y = data(n)
    X[-rows:, :2] = value
    return X, y


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, np.float32, da.from_array])
@pytest.mark.parametrize(("value", "rows"), [(1e20, 1), (-3.4e38, 150), (1e15 - 1, 5)])
def test_a_problem_warns(container, value, rows):
    X, y = filled(value, rows)
    with pytest.warns(UserWarning, match="2 columns: 0, 1") as caught:
        rr.Problem(container(X), y)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_one_row_among_more_than_the_sample_of_the_blocks_holds():
    X, y = filled(n=400_000)
    with pytest.warns(UserWarning, match=r"such as 1e\+20"):
        rr.Problem(da.from_array(X, (100_000, -1)), y)


@pytest.mark.parametrize(
    ("mean", "spread", "value"),
    [(1.7e9, 60, -(2.0**63)), (48.85, 0.01, 1e14), (0, 1e-8, 999_999_999), (0, 1e-15, -9999)],
)
def test_it_is_the_differences_between_the_other_entries_that_count(mean, spread, value):
    X, y = data(200)
    X[:, 1] = np.r_[value, mean + spread * X[1:, 1]]
    with pytest.warns(UserWarning, match="1 column: 1"):
        rr.Problem(X, y)


def test_a_column_of_ones_with_a_fill_value():
    X, y = data(200)
    X[:, 1] = np.r_[1, 1e20, np.ones(198)]
    with pytest.warns(UserWarning, match="1 column: 1"):
        rr.Problem(X, y, fit_intercept=False)


def test_a_decay_over_many_digits_has_no_fill_value():
    (X, y), decay = data(200), 1e4 * np.exp(-np.linspace(0, 60, 200))
    assert rr.Problem(np.c_[X, decay], y).solve().status == "optimal"


def test_a_rare_level_beside_two_fill_values():
    X, y = data(200)
    X[:, 1] = np.r_[0, 1, 1e20, -1e20, np.zeros(196)]
    with pytest.warns(UserWarning, match="1 column: 1"):
        rr.Problem(X, y)


@pytest.mark.parametrize("container", [pd.DataFrame, partial(dd.from_pandas, npartitions=2)])
@pytest.mark.parametrize("kind", [RobustRegressor, RobustClassifier])
def test_an_estimator_warns_once_and_by_name(kind, container):
    X, y = filled()
    frame, y = container(pd.DataFrame(X, columns=["rain", "wind", "a", "b"])), 1.0 * (y > 3)
    with pytest.warns(UserWarning, match="columns: 'rain', 'wind'") as caught:
        kind(scale=0.01).fit(frame, y).score(frame, y)
    assert sum("X has values" in str(one.message) for one in caught) == 1


def test_a_row_without_weight_does_not_count():
    X, y = filled()
    found = rr.Problem(X, y, sample_weight=np.r_[np.ones(199), 0]).solve()
    assert found.coef == pytest.approx(rr.Problem(X[:-1], y[:-1]).solve().coef)


def test_large_units_and_traces_of_rounding_are_not_fill_values():
    (X, y), rows = data(200), np.arange(200)
    nanoseconds = np.where(rows % 3, 1.7e18 + 1e15 * rows, 0)
    prices = np.where(rows % 2, 3e4, 1e5) * X[:, 2] / X[:, 2]
    wide = np.c_[X[:, 0] * 1e30, nanoseconds, prices, np.where(rows < 20, 1.0, 1e-17 * X[:, 1])]
    assert len(np.unique(prices)) > 2
    assert rr.Problem(wide, y).solve().status == "optimal"
