"""A fill value is never fitted in silence, and columns that are merely large get no warning."""

import dask.array as da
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
    with pytest.warns(UserWarning, match="columns 0, 1") as caught:
        rr.Problem(container(X), y)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_one_row_among_more_than_the_sample_of_the_blocks_holds():
    X, y = filled(n=400_000)
    with pytest.warns(UserWarning, match=r"such as 1e\+20"):
        rr.Problem(da.from_array(X, (100_000, -1)), y)


@pytest.mark.parametrize("kind", [RobustRegressor, RobustClassifier])
def test_an_estimator_warns_once_and_by_name(kind):
    X, y = filled()
    with pytest.warns(UserWarning, match="columns 'rain', 'wind'") as caught:
        kind(scale=0.01).fit(pd.DataFrame(X, columns=["rain", "wind", "a", "b"]), 1.0 * (y > 3))
    assert sum("X has values" in str(one.message) for one in caught) == 1


def test_a_row_without_weight_does_not_count():
    X, y = filled()
    found = rr.Problem(X, y, sample_weight=np.r_[np.ones(199), 0]).solve()
    assert found.coef == pytest.approx(rr.Problem(X[:-1], y[:-1]).solve().coef)


def test_large_units_and_traces_of_rounding_are_not_fill_values():
    (X, y), rows = data(200), np.arange(200)
    nanoseconds = np.where(rows % 3, 1.7e18 + 1e15 * rows, 0)
    wide = np.c_[X[:, 0] * 1e30, nanoseconds, np.where(rows < 20, 1.0, 1e-17 * X[:, 1])]
    assert rr.Problem(wide, y).solve().status == "optimal"
