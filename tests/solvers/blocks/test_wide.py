"""The limits on passes hold with the few rows a column that the widest data gets."""

import dask
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg._data.blocks import survey
from robustreg.estimators import RobustClassifier
from robustreg.solvers.blocks import _band, _kinked
from robustreg.solvers.blocks._levels import RareLevels
from tests.passes import Counted

N, M = 100_000, 40


@pytest.fixture(autouse=True)
def least_rows(monkeypatch):
    for name in ("_SAMPLE_ENTRIES", "_LARGE_ENTRIES"):
        monkeypatch.setattr(survey, name, 0)
    for name in ("_BAND_ENTRIES", "_LARGE_ENTRIES"):
        monkeypatch.setattr(_band, name, 0)
    with dask.config.set(scheduler="synchronous"):
        yield


def passes_of_a_right_fit(X, y, tol=1e-8, **declared):
    counted = Counted(X)
    solution = rr.Problem(counted.array, y, **declared).solve(tol=tol)
    least = rr.Problem(X, y, **declared).solve().objective
    assert solution.status == "optimal" and solution.objective == approx(least, rel=tol)
    assert solution.objective * (1 - solution.gap) <= least * (1 + 1e-11)
    return counted.passes


def with_levels(seed):
    """Two numbers, and a factor whose levels have from 70% of the rows down to about 15."""
    rng, sizes = np.random.default_rng(seed), np.arange(1, M) ** -2.3
    Z, level = rng.normal(size=(N, 2)), rng.choice(M - 1, N, p=sizes / sizes.sum())
    y = Z.sum(axis=1) + rng.normal(size=M)[level] + rng.normal(size=N)
    return np.c_[Z, np.eye(M - 1)[level, 1:]], y, rng


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("loss", "most"), [(rr.Quantile(0.9), 8), (rr.Huber(), 12), (rr.Hinge(), 12)], ids=repr
)
def test_many_rare_levels(loss, most, seed):
    X, y, _ = with_levels(seed)
    assert passes_of_a_right_fit(X, y > 1 if loss == rr.Hinge() else y, loss=loss) <= most


@pytest.mark.parametrize("seed", range(2))
def test_huber_on_rare_levels_that_are_often_zero(seed):
    X, y, rng = with_levels(seed)
    assert passes_of_a_right_fit(X, np.exp(y / 2) * (rng.random(N) > 0.5), loss=rr.Huber()) <= 12


@pytest.mark.parametrize("seed", range(2))
def test_a_sample_whose_classes_are_nearly_separable(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, M))
    y = X[:, :4].sum(axis=1) + rng.normal(size=N) > 1
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 9


@pytest.mark.parametrize("loss", [rr.Huber(), rr.Logistic()], ids=repr)
def test_large_steps_of_sparse_columns_that_cancel_are_not_limited(loss):
    rng = np.random.default_rng(0)
    x, noise = rng.lognormal(size=N) * (rng.random(N) < 0.1), rng.logistic(size=N)
    X = x[:, None] * (1 + 1e-4 * rng.normal(size=(N, 10)))
    y = 5e3 * (X[:, 0] - X[:, 1]) + noise
    assert passes_of_a_right_fit(X, y > 0 if loss == rr.Logistic() else y, loss=loss) <= 12


def test_a_longer_step_stays_within_the_bounds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, M))
    y = np.exp(X[:, :4].sum(axis=1) / 4 + rng.normal(size=N)) * (rng.random(N) > 0.69)
    declared = {"loss": rr.Quantile(0.7), "bounds": (0, 0.01)}
    solution = rr.Problem(Counted(X).array, y, **declared).solve()
    assert solution.coef.min() >= 0 and solution.coef.max() <= 0.01
    assert solution.objective == approx(rr.Problem(X, y, **declared).solve().objective, rel=1e-8)


def test_the_estimate_has_each_levels_whole_weight(monkeypatch):
    """So far along a level's column its slope is the true one, and it cannot fall for ever."""
    (X, y, _), estimates = with_levels(0), []
    estimate_of = _kinked.KinkedFit._estimate

    def recorded(fit, *arguments):
        estimates.append(estimate_of(fit, *arguments))
        return estimates[-1]

    monkeypatch.setattr(_kinked.KinkedFit, "_estimate", recorded)
    rr.Problem(Counted(X).array, y, loss=rr.Quantile(0.9)).solve()
    pieces = estimates[0].pieces
    is_row = np.isfinite(pieces.distances)
    in_levels = pieces.rows[is_row, 2:-1] + X.mean(axis=0)[2:]
    weights = np.ptp(pieces.slopes[is_row], axis=1) @ in_levels
    assert weights[-20:] == approx(X.mean(axis=0)[-20:], rel=1e-6)


@pytest.mark.filterwarnings("ignore:.*the largest in grid")
def test_a_fold_does_not_settle_on_a_limited_step(monkeypatch):
    X, y, _ = with_levels(0)
    monkeypatch.setattr(RareLevels, "limited", lambda self, coef, start, *_: start)
    with pytest.warns(rr.ConvergenceWarning) as caught:
        RobustClassifier(cv=2, grid=[1e-4, 1e-3]).fit(Counted(X[:5000]).array, y[:5000] > 0)
    assert any("settle" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("tol", [1e-8, 1e-3])
def test_a_penalized_level_of_two_outliers_is_certified(tol):
    rng = np.random.default_rng(0)
    level = np.r_[0, 0, rng.integers(1, 8, 6000)]
    y = np.r_[30, 40, level[2:] + rng.standard_t(3, 6000)]
    X, declared = np.eye(8)[level], {"loss": rr.Huber(), "penalty": 0.002 * rr.L1()}
    assert passes_of_a_right_fit(X, y, tol, **declared) <= 12
