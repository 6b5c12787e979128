"""Huber's loss in blocks, where most rows are fitted closely and its scale is tiny."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import brentq

import robustreg as rr
from robustreg.solvers.blocks._histogram import histogram, scale_of
from tests.passes import Counted, passes_of_a_right_fit, scaled_down

N, M = 30_000, 8

small_scale = scaled_down(5000, 2500)


def nearly_exact(noise, share=0.9, seed=0):
    """Two columns are collinear, and two have no effect."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, M))
    X[:, 1] = X[:, 0] + X[:, 1] / 100
    errors = rng.normal(size=N) * np.where(rng.random(N) < share, noise, 1)
    return X, X[:, :-2].sum(axis=1) + errors


@pytest.mark.parametrize("noise", [1e-9, 3e-8, 1e-6])
@pytest.mark.parametrize("penalty", [None, 1e-3 * rr.L1(), 1e-3 * rr.L2()], ids=str)
def test_a_tiny_scale_takes_no_more_passes(noise, penalty):
    assert passes_of_a_right_fit(*nearly_exact(noise), loss=rr.Huber(), penalty=penalty) <= 8


@pytest.mark.parametrize("seed", range(2))
def test_constraints_are_met_at_a_tiny_scale(seed):
    X, y = nearly_exact(1e-9, share=0.99, seed=seed)
    declared = {"constraints": lambda coef: [coef[2] == 1, coef[0] + coef[1] <= 2]}
    assert passes_of_a_right_fit(X, y, loss=rr.Huber(), penalty=0.005 * rr.L1(), **declared) <= 12


@pytest.mark.parametrize("loss", [rr.Huber(), rr.Quantile(0.5)], ids=repr)
def test_gross_outliers_do_not_hide_that_the_rest_is_fitted(loss):
    X, y = nearly_exact(5e-8, share=0.99)
    y[::100] = 1e4
    assert passes_of_a_right_fit(X, y, loss=loss) <= 4


@pytest.mark.parametrize("code", [1e9, 1e13])
@pytest.mark.parametrize("exact", [0.3, 0.46])
def test_very_large_codes_in_y_leave_the_coefficients_exact(code, exact):
    X, y = nearly_exact(0, share=exact)
    y += 100 * X[:, 2]
    y[::20] = 1e4
    expected = rr.Problem(X, y, loss=rr.Huber()).solve(tol=1e-12)
    y[::20] = code
    solution = rr.Problem(Counted(X).array, y, loss=rr.Huber()).solve()
    assert solution.predict(X) == approx(expected.predict(X), abs=1e-3)


def test_very_large_codes_do_not_stop_a_line_search():
    X, y = nearly_exact(1e-5, share=0.7)
    y[::10] = 1e9
    declared = {"loss": rr.Huber(), "penalty": 0.05 * rr.L1(), "fit_intercept": False}
    assert passes_of_a_right_fit(X, y + 100 * X[:, 2], tol=1e-3, **declared) <= 12


def test_the_fit_ends_once_only_rounding_is_left_beside_the_outliers():
    X, y = nearly_exact(1e-10)
    counted = Counted(X)
    solution = rr.Problem(counted.array, y - X[:, :-2].sum(axis=1), loss=rr.Huber()).solve()
    assert solution.status == "optimal" and counted.passes <= 7
    assert solution.coef == approx(0, abs=1e-9)


def test_a_tolerance_below_rounding_does_not_use_up_the_passes():
    X, y = nearly_exact(1e-7)
    counted = Counted(X)
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(counted.array, y, loss=rr.Huber()).solve(tol=1e-16)
    assert solution.gap < 1e-10 and counted.passes <= 16


@given(st.floats(0.6, 1), st.floats(1.1, 1.5), st.integers(-12, 0))
def test_the_histogram_gives_the_scale_of_its_definition(share, epsilon, power):
    rng = np.random.default_rng(0)
    r = rng.normal(size=2000) * np.where(rng.random(2000) < share, 10.0**power, 1)
    weights = rng.uniform(1, 2, len(r))

    def excess(log):
        return weights @ (np.minimum(np.abs(r) / np.exp(log), epsilon) ** 2 - 1)

    found = scale_of(histogram(r, weights, 1e-16), 1e-16, epsilon)
    assert found == approx(np.exp(brentq(excess, -60, 5)), rel=0.12, abs=0)


def test_the_histogram_gives_no_scale_if_enough_rows_tie():
    r = np.r_[np.zeros(46), np.ones(54)]
    assert scale_of(histogram(r, np.ones(100), 1e-9), 1e-9, 1.35) == 0
    assert scale_of(histogram(r[2:], np.ones(98), 1e-9), 1e-9, 1.35) > 0.6


def test_a_constant_y_with_one_code_that_the_sample_lacks(monkeypatch):
    monkeypatch.setattr("robustreg._data.blocks.survey._SAMPLE_ENTRIES", 3000)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 5)), np.full(5000, 7.0)
    y[1] = 1e9
    assert passes_of_a_right_fit(X, y, loss=rr.Huber()) == 2
