"""The evidence benchmark's yardsticks are what they claim to be."""

import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from benchmarks.evidence import methods, studies

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
y = X @ [1, -2, 0.5, 0] + 0.1 * rng.normal(size=60)


@pytest.mark.parametrize("name", studies.LIMITS)
def test_the_worst_error_by_hand_is_the_librarys(name):
    (uncertainty, worst_rmse), coef = studies.LIMITS[name], np.array([0.8, -1, 0, 0.3])
    expected = rr.Problem(X, y, uncertainty=uncertainty).objective(coef, 0.4) / np.sqrt(60)
    assert worst_rmse(y - X @ coef - 0.4, np.abs(coef)) == approx(expected)


def test_direct_standardization_undoes_an_affine_change_of_instrument():
    read = X @ (np.eye(4) + 0.3 * rng.normal(size=(4, 4))) + 5
    predict = methods.direct_standardization(X, y, X[:10], read[:10])
    assert predict(read) == approx(methods.pls(X, y)(X))
