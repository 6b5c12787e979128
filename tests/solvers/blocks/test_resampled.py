"""Fits in blocks where Newton's steps are poor, with the few rows a column of wide data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.solvers.blocks import _resampled
from tests.passes import Counted, least_rows, passes_of_a_right_fit

N, M = 100_000, 40

smallest = least_rows()


def claims(seed, zeros=0.755):
    """So many are zero, in the two commonest of five classes, that the scale is barely positive."""
    rng = np.random.default_rng(seed)
    Z, level = rng.normal(size=(N, M)), rng.choice(5, N, p=[0.5, 0.3, 0.15, 0.049, 0.001])
    amounts = np.exp(Z[:, :4].sum(axis=1) / 4 + rng.normal(size=N))
    return np.c_[Z, np.eye(5)[level]], amounts * (rng.random(N) > zeros - level / 7)


@pytest.mark.parametrize("seed", [4, 9, 12])
def test_a_barely_positive_scale_is_not_taken_for_zero(seed):
    assert passes_of_a_right_fit(*claims(seed), loss=rr.Huber()) <= 12


@pytest.mark.parametrize("seed", [11, 232])
def test_a_scale_that_is_barely_zero_is_proved_from_the_exact_vertex(seed):
    assert passes_of_a_right_fit(*claims(seed, 0.76), loss=rr.Huber()) <= 12


def derivatives(X, r, shares, scale, epsilon):
    """The gradient and the Hessian of Huber's loss in the coefficients, the level and the scale."""
    scores = (r / scale).clip(-epsilon, epsilon)
    columns = np.c_[X, np.ones(len(r)), scores]
    gradient = np.r_[-shares * scores @ columns[:, :-1], shares @ (1 - scores**2) / 2]
    return gradient, columns.T * (shares * (np.abs(scores) < epsilon)) @ columns / scale


@settings(max_examples=8)
@given(st.floats(1.1, 2.5), st.booleans(), st.sampled_from([1, 1e-6]), st.integers(0, 100))
def test_the_calibrated_sample_has_the_derivatives_of_all_the_rows(epsilon, weighted, apart, seed):
    rng, seen, calibrated = np.random.default_rng(seed), [], _resampled.calibrated
    X = rng.normal(size=(20_000, 12))
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    y, weights = X[:, 2] + rng.standard_t(2, len(X)), rng.exponential(size=len(X)) ** weighted

    def recorded(setting, drawn, state, found):
        seen.append((setting.frame, state, *calibrated(setting, drawn, state, found)))
        return seen[-1][2:]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_resampled.Onset, "is_due", True)
        patch.setattr(_resampled, "calibrated", recorded)
        rr.Problem(Counted(X).array, y, loss=rr.Huber(epsilon), sample_weight=weights).solve()
    frame, (point, scale), rows, _ = seen[0]
    X = X - frame.means
    r = y - frame.y_center - X @ point.coef - point.level
    gradient, hessian = derivatives(X, r, weights / weights.sum(), scale, epsilon)
    own = derivatives(rows.X, rows.residuals(point), rows.loss.layout.shares, scale, epsilon)
    assert len(rows.y) <= 720
    assert own[0] == approx(gradient, abs=1e-8)
    assert own[1] == approx(hessian, abs=0.01 * hessian.max())  # Sampling alone misses by 0.2.


@pytest.mark.parametrize("loss", [rr.Huber(), rr.Logistic(), rr.Expectile(0.8)], ids=repr)
def test_no_rows_are_drawn_for_ordinary_data(monkeypatch, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, M))
    monkeypatch.delattr(_resampled.Resampler, "of")
    y = X[:, :4].sum(axis=1) + rng.normal(size=N)
    assert passes_of_a_right_fit(X, y > 1 if loss == rr.Logistic() else y, loss=loss) <= 8


def test_a_poor_sample_leaves_the_fit_right(monkeypatch):
    monkeypatch.setattr(_resampled.Onset, "is_due", True)
    monkeypatch.setattr("robustreg.solvers.blocks._resampler.ENOUGH_ROWS", 1)
    passes_of_a_right_fit(*claims(0), loss=rr.Huber(), penalty=0.002 * rr.L1())
