import pickle

import numpy as np
import pytest
import statsmodels.datasets
from pytest import approx

import robustreg as rr


@pytest.mark.parametrize("name", ["stackloss", "engel", "longley"])
def test_tables_equal_the_copies_in_statsmodels(name):
    ours, theirs = getattr(rr.datasets, name)(), getattr(statsmodels.datasets, name).load_pandas()
    rows = np.c_[ours.y, ours.X]
    expected = theirs.data[["foodexp", "income"]] if name == "engel" else theirs.data
    assert rows == approx(expected.to_numpy(), rel=1e-15)
    assert ours.source in " ".join(repr(ours).split())


def test_longley_has_the_least_squares_fit_that_nist_certifies():
    data = rr.datasets.longley()
    solution = rr.Problem(data.X, data.y).solve()
    assert solution.intercept == approx(-3482258.63459582, rel=1e-6)
    assert solution.coef[[0, -1]] == approx([15.0618722713733, 1829.15146461355], rel=1e-5)


def test_columns_can_be_named_without_a_data_frame():
    data, radii = rr.datasets.stackloss(), {"acid": 3.0, "air_flow": 1.0, "water_temp": 2.0}
    named = rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(radii))
    plain = rr.Problem(np.asarray(data.X), data.y, uncertainty=rr.FeatureWise([1, 2, 3]))
    framed = rr.Problem(*data.to_pandas(), uncertainty=rr.FeatureWise(radii))
    assert named.feature_names == framed.feature_names == data.feature_names
    assert named.objective([1, 1, -1]) == approx(plain.objective([1, 1, -1]))
    assert named.objective([1, 1, -1]) == approx(framed.objective([1, 1, -1]))
    solution = named.solve()
    assert solution.predict(data.X) == approx(data.y - solution.residuals)


def test_features_index_like_an_array_and_keep_names_for_rows():
    X = rr.datasets.stackloss().X
    assert list(X[0]) == [80, 27, 89] and X[1, 2] == 88 and X[:, :2].shape == (21, 2)
    assert list(X[X["air_flow"] > 70]["water_temp"]) == [27, 27, 25]
    assert list(pickle.loads(pickle.dumps(X))["acid"]) == list(X["acid"])
    with pytest.raises(rr.SpecificationError, match="Did you mean 'acid'"):
        X["acids"]
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(X)[0, 0] = 1
