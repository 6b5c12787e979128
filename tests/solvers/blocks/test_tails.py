"""The limits on passes hold where a few rows decide a wide fit, and the draws can mislead."""

import dask.array as da
import numpy as np
import pytest

import robustreg as rr
from robustreg.solvers.blocks import _logistic, _resampled
from tests.passes import least_rows, passes_of_a_right_fit

N, M = 50_000, 40

smallest = least_rows()


@pytest.fixture(autouse=True)
def as_if_wide(monkeypatch):
    monkeypatch.setattr(_logistic, "_NARROW", 0)
    monkeypatch.setattr(_resampled, "_WIDE", 0)


@pytest.mark.parametrize("seed", [30, 34])
def test_rare_levels_whose_rows_all_have_wide_margins(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=N), rng.random((N, M - 1)) < 30 / N]
    y = X[:, :3].sum(axis=1) + 0.01 * rng.normal(size=N) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize("seed", [15, 34])
def test_steps_that_misclassify_a_far_row_that_was_not_drawn(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((N, M))
    y = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=N) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 11


@pytest.mark.parametrize("seed", [31])
def test_codes_whose_rows_are_in_the_tail_of_the_logistic_loss(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 6))
    X[rng.choice(N, 20), 0] = 999_999_999
    y = X[:, :3].sum(axis=1) + 0.01 * rng.normal(size=N) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize("seed", [13, 22, 26, 31, 38])
def test_a_huber_scale_that_is_barely_above_zero(seed):
    rng = np.random.default_rng(seed)
    X, exact = rng.normal(size=(N, 6)), 1 - 1 / rr.Huber().epsilon ** 2
    y = X[:, :4].sum(axis=1) + rng.normal(size=N) * (rng.random(N) > exact - 0.004)
    assert passes_of_a_right_fit(X, y, loss=rr.Huber()) <= 12


@pytest.mark.parametrize("seed", [3, 10, 17, 24, 66, 208, 412])
def test_sparse_columns_of_very_unequal_amounts(seed):
    rng, n = np.random.default_rng(seed), 12_000
    tails, is_used = rng.standard_cauchy((n, 3)), rng.random((n, 7)) < 25 / n
    X = np.c_[tails, is_used * rng.lognormal(0, 2, (n, 1))]
    y = tails.sum(axis=1) + (0.5 if seed % 2 else 0.02) * rng.normal(size=n) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize("seed", [61, 79, 286, 324, 395, 1237, 1257, 1309])
def test_a_censored_y_whose_zeros_barely_hold_hubers_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 6))
    y = np.maximum(X[:, :4].sum(axis=1) + rng.normal(size=N) - rng.uniform(1.3, 1.7), 0)
    assert passes_of_a_right_fit(X, y, loss=rr.Huber()) <= 12


def test_a_median_that_barely_leaves_the_zeros_of_a_censored_y():
    rng = np.random.default_rng(46)
    X = rng.normal(size=(N, 6))
    y = np.maximum(X[:, :4].sum(axis=1) + rng.normal(size=N) - rng.uniform(1.1, 1.6), 0)
    assert passes_of_a_right_fit(X, y, loss=rr.Quantile(0.5)) <= 8


@pytest.mark.parametrize("seed", [124, 125, 153])
def test_a_wide_median_that_barely_leaves_the_zeros(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, M))
    y = np.maximum(X[:, :4].sum(axis=1) + rng.normal(size=N) - rng.uniform(1.28, 1.33), 0)
    assert passes_of_a_right_fit(X, y, loss=rr.Quantile(0.5)) <= 8


def test_a_fit_that_has_left_its_best_point_goes_on():
    rng = np.random.default_rng(63)
    X = rng.normal(size=(N, 6))
    y = np.maximum(X[:, :4].sum(axis=1) + rng.normal(size=N) - rng.uniform(1.26, 1.36), 0)
    assert passes_of_a_right_fit(X, y, loss=rr.Quantile(0.5)) < 30


@pytest.mark.parametrize("seed", [12, 16, 19])
def test_a_huber_scale_that_is_hidden_among_the_ties(seed):
    rng, n = np.random.default_rng(seed), 12_000
    X, is_far = rng.normal(size=(n, 1)).round(), rng.random(n) > 1 - 1 / 1.05**2 + 0.01
    y = X[:, 0] + rng.normal(size=n) * np.where(is_far, 1, 1e-8)
    assert passes_of_a_right_fit(X, y, 1e-10, loss=rr.Huber(1.05), fit_intercept=False) <= 12


@pytest.mark.parametrize("seed", [0, 3, 17, 19])
def test_a_huber_scale_that_the_draws_would_keep_at_zero(seed):
    rng, n = np.random.default_rng(seed), 12_000
    X, is_far = np.eye(10)[rng.integers(10, size=n)], rng.random(n) > 1 - 1 / 1.05**2 + 0.003
    y = X @ rng.integers(-2, 3, 10) + is_far * rng.choice([-2, -1, 1, 2], n)
    assert passes_of_a_right_fit(X, y, loss=rr.Huber(1.05), fit_intercept=False) <= 12


@pytest.mark.parametrize("seed", [12, 21, 22])
def test_a_critical_scale_near_a_huber_scale_of_zero_is_right_or_is_warned_of(seed):
    rng, n = np.random.default_rng(seed), 20_000
    X = rng.normal(size=(n, 6))
    noise = rng.normal(size=n) * (rng.random(n) > 1 - 1 / 1.35**2 + rng.uniform(-0.004, 0.01))
    X = np.c_[X, np.random.default_rng(seed).normal(size=(n, 2))]
    y, given = X[:, :4].sum(axis=1) + noise, {"loss": rr.Huber(), "penalty": rr.L1().on([6, 7])}
    problem = rr.Problem(da.from_array(X, (5000, -1)), y, **given)
    if exact := rr.Problem(X, y, **given).critical_scale():
        assert problem.critical_scale() == pytest.approx(exact, rel=1e-5)
    else:
        with pytest.warns(rr.ConvergenceWarning, match="only an estimate"):
            problem.critical_scale()


def test_a_rare_level_that_the_sample_puts_on_the_wrong_bound():
    rng = np.random.default_rng(28)
    X = np.c_[rng.normal(size=N), rng.random((N, M - 1)) < 30 / N]
    y = X[:, :3].sum(axis=1) + 0.01 * rng.normal(size=N) > 0
    given = {"uncertainty": rr.EntryWise(0.003), "penalty": 1e-9 * rr.L1(), "bounds": (-1e3, 1e3)}
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), **given) <= 12


@pytest.mark.parametrize("seed", [5, 13, 23, 41, 50, 60, 91, 92, 99, 137, 220, 300])
def test_rare_levels_with_no_loss_under_very_unequal_weights(seed):
    rng, n = np.random.default_rng(seed), 15_000
    X = np.c_[rng.normal(size=(n, 2)), rng.random((n, 10)) < 40 / n]
    y = X[:, :2].sum(axis=1) + 0.001 * rng.logistic(size=n) > 0
    weights = rng.exponential(size=n) ** 3 * (rng.random(n) > 0.2)
    given = {"loss": rr.Logistic(), "sample_weight": weights}
    assert passes_of_a_right_fit(X, y, may_be_tiny=seed not in (60, 92, 99), **given) <= 12
