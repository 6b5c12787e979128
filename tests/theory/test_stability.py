"""Definition 1 and Theorem 9."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr
from robustreg.theory import instability, leave_one_out


def data(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X @ [2, -1, 0] + 5 + rng.normal(size=n)


@pytest.mark.parametrize("container", [np.array, sp.csr_array, pd.DataFrame])
def test_least_squares_changes_as_the_hat_matrix_says(container):
    X, y = data(12)
    A = np.c_[X, np.ones(12)]
    hat = A @ np.linalg.pinv(A)
    residuals = y - hat @ y
    after = residuals[:, None] + hat * residuals / (1 - np.diag(hat))
    expected = np.abs(np.abs(after) - np.abs(residuals)[:, None]).max(axis=0)
    found = leave_one_out(rr.Problem(container(X), y))
    assert found.changes == approx(expected, abs=1e-4)
    assert found.largest_change == approx(expected.max(), abs=1e-4)


def test_a_weighted_row_loses_one_copy():
    (X, y), weights, noise = data(8), np.array([3, 0, 1, 1, 2, 1, 1, 1]), rr.FeatureWise(0.5)
    weighted = leave_one_out(rr.Problem(X, y, uncertainty=noise, sample_weight=weights))
    repeated = rr.Problem(np.repeat(X, weights, 0), np.repeat(y, weights), uncertainty=noise)
    assert list(weighted.rows) == [0, 2, 3, 4, 5, 6, 7]
    expected = leave_one_out(repeated, rows=[0, 3, 4, 5, 7, 8, 9])
    assert weighted.changes == approx(expected.changes, abs=1e-3)


def test_names_a_loss_without_weights_and_a_radius_for_each_row():
    (X, y), radii = data(10), np.linspace(0.1, 0.5, 10)
    frame = pd.DataFrame(X, columns=list("abc"))
    named = rr.Problem(frame, y, loss=rr.Linf(), penalty=rr.L1({"a": 0, ...: 0.1}))
    expected = named.replace(X=frame[1:], y=y[1:]).solve()
    assert leave_one_out(named, rows=[0]).coefs[0] == approx(expected.coef, abs=1e-6)
    by_row = leave_one_out(rr.Problem(X, y, uncertainty=rr.RowWise(radii)), rows=[0])
    expected = rr.Problem(X[1:], y[1:], uncertainty=rr.RowWise(radii[1:])).solve()
    assert by_row.coefs[0] == approx(expected.coef, abs=1e-4)
    with pytest.raises(rr.SpecificationError, match="both or none"):
        leave_one_out(named, frame)


def test_the_lasso_stays_at_its_trivial_bound_while_ridge_settles():
    ridge = []
    for n in (100, 2000):
        problem = rr.Problem(*data(n), uncertainty=rr.FeatureWise(0.3, per_sample=True))
        twins = instability(problem, [1, -1, 1])
        assert twins.trivial_bound == approx(abs(problem.solve().coef @ [1, -1, 1]))
        assert twins.lasso_change == approx(twins.trivial_bound, rel=0.03)
        assert twins.lasso_change > 2
        ridge.append(twins.ridge_change)
    assert 0 < ridge[1] < ridge[0] / 12


def test_a_fit_of_zeros_has_no_instability_to_show():
    with pytest.raises(rr.SpecificationError, match="every coefficient is zero"):
        instability(rr.Problem(*data(10), uncertainty=rr.FeatureWise(100)))


@pytest.mark.parametrize("index", [None, np.arange(20)[::-1], list("abcdefghijklmnopqrst")])
@pytest.mark.parametrize("row", [0, 1, 18])
def test_a_radius_stays_with_its_row_when_another_is_left_out(index, row):
    X, y = data(20)
    problem = rr.Problem(pd.DataFrame(X, index), y, uncertainty=rr.RowWise({1: 5, ...: 0.01}))
    expected = problem.replace(sample_weight=np.arange(20) != row).solve().coef
    assert leave_one_out(problem, rows=[row]).coefs[0] == approx(expected, abs=1e-4)


def test_a_weight_in_the_loss_stays_with_its_row():
    X, y = data(20)
    found = leave_one_out(rr.Problem(X, y, loss=rr.L1({1: 50, ...: 1})), rows=[0])
    expected = rr.Problem(X[1:], y[1:], loss=rr.L1({0: 50, ...: 1})).solve().coef
    assert found.coefs[0] == approx(expected, abs=1e-5)


def test_a_loss_that_needs_every_row_is_refused_in_those_words():
    with pytest.raises(rr.SpecificationError, match="row 0 cannot be left out"):
        leave_one_out(rr.Problem(*data(6), loss=rr.GroupL2([0, 0, 1, 1, 2, 2])))


def test_a_classifiers_test_points_take_its_labels():
    X, labels = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    problem = rr.Problem(X, labels, loss=rr.Hinge(), penalty=0.1 * rr.L2())
    own = rr.theory.leave_one_out(problem).changes
    assert rr.theory.leave_one_out(problem, X, labels).changes == pytest.approx(own)
    with pytest.raises(rr.SpecificationError, match="labels other than"):
        rr.theory.leave_one_out(problem, X, range(6))
