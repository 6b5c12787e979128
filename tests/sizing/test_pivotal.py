import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy import integrate, stats

import robustreg as rr
from robustreg.sizing import gaussian_width, pivotal_strength

X = np.random.default_rng(0).normal(size=(40, 6))
LOSSES = [rr.L2(), rr.Quantile(0.3)]
FIRST_FREE = rr.L1([0, 1, 1, 1, 1, 1])


def test_the_l2_strength_of_one_column_is_a_quantile_of_a_correlation():
    free = np.c_[np.ones(40), X[:, 1:]]
    length = np.linalg.norm(X[:, 0] - free @ np.linalg.lstsq(free, X[:, 0])[0])
    expected = length * np.sqrt(stats.beta(0.5, (34 - 1) / 2).isf(0.1))
    found = pivotal_strength(X, rr.L2(), rr.L1().on([0]), factor=1, draws=10_000, seed=0)
    assert found == approx(expected, rel=0.025)


def test_the_quantile_strength_of_a_column_of_ones_is_a_binomial_quantile():
    options = {"risk": 0.04, "factor": 2, "fit_intercept": False, "draws": 20_000, "seed": 0}
    found = pivotal_strength(np.ones((20, 1)), rr.Quantile(0.25), rr.L1(), **options)
    # |Binomial(20, ¼) − 5| exceeds 3 with probability 0.065, and 4 with probability 0.017.
    assert found == approx(2 * 4 / 20)


@pytest.mark.parametrize("loss", LOSSES)
def test_pure_noise_enters_at_the_stated_risk_under_a_group_penalty(loss):
    rng, penalty = np.random.default_rng(1), rr.GroupL2([0, 0, 0, 1, 1, 2])
    strength = pivotal_strength(X, loss, penalty, risk=0.3, factor=1, seed=0)
    responses = 1e3 * rng.normal(size=(100, 40))
    fits = [rr.Problem(X, y, loss=loss, penalty=strength * penalty).solve() for y in responses]
    assert np.mean([fit.coef.any() for fit in fits]) == approx(0.3, abs=0.12)


@pytest.mark.parametrize("loss", LOSSES)
def test_whole_weights_are_repeated_rows(loss):
    weights, options = np.arange(40) % 5, {"draws": 8000, "seed": 0}
    repeated = pivotal_strength(np.repeat(X, weights, axis=0), loss, rr.L1(), **options)
    for near in (weights, weights * (1 - 1e-9)):
        weighted = pivotal_strength(X, loss, rr.L1(), sample_weight=near, **options)
        assert weighted == approx(repeated, rel=0.03)


@pytest.mark.parametrize("loss", LOSSES)
def test_containers_offsets_and_units_do_not_matter(loss):
    def strength(X, penalty=FIRST_FREE):
        return pivotal_strength(X, loss, penalty, draws=50, seed=0)

    frame = pd.DataFrame(X, columns=list("abcdef"))[list("fedcba")]
    assert strength(sp.csr_array(X)) == approx(strength(X))
    assert strength(1e6 * (X + 1e4)) == approx(1e6 * strength(X))
    assert strength(frame, rr.L1({"a": 0, ...: 1})) == approx(strength(X))
    assert strength(X + 9 * X[:, [0]]) == approx(strength(X))


def test_a_direction_that_the_penalty_leaves_free_is_projected_out():
    fused = rr.CustomNorm(lambda x: cp.norm1(cp.diff(x)))
    steps = X @ np.tril(np.ones((6, 6)))  # The same model, in terms of the differences.
    expected = pivotal_strength(steps, rr.L2(), FIRST_FREE, draws=30, seed=0)
    assert pivotal_strength(X, rr.L2(), fused, draws=30, seed=0) == approx(expected, rel=1e-5)


def test_the_strength_scales_with_the_loss():
    median = pivotal_strength(X, rr.Quantile(0.5), rr.L1(), seed=0)
    assert pivotal_strength(X, 3 * rr.L1(), rr.L1(), seed=0) == approx(3 * 80 * median)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": rr.SquaredError()}, "cross-validation"),
        ({"penalty": rr.L1(0)}, "every feature free"),
        ({"risk": 1e-4}, "at least 10000"),
        ({"X": X[:1]}, "more rows"),
        ({"factor": 0}, "factor"),
    ],
)
def test_what_has_no_pivotal_strength_is_refused(changes, message):
    with pytest.raises(rr.SpecificationError, match=message):
        pivotal_strength(**{"X": X, "loss": rr.L2(), "penalty": rr.L1(), **changes})


@pytest.mark.parametrize(
    ("norm", "expected"),
    [
        (rr.L1(), integrate.quad(lambda t: 1 - stats.halfnorm.cdf(t) ** 8, 0, 10)[0]),
        (2 * rr.Linf(), 4 * np.sqrt(2 / np.pi)),
        (rr.KSupport(8), stats.chi(8).mean()),
        (rr.CustomNorm(cp.norm2), stats.chi(8).mean()),
    ],
)
def test_known_widths(norm, expected):
    width = gaussian_width(norm, 8, draws=400, seed=0)
    assert abs(width.value - expected) < 3 * width.stderr < 0.15


def test_a_width_takes_names_and_refuses_an_unbounded_ball():
    named = gaussian_width(rr.L1({"b": 2, ...: 1}), ["a", "b"], seed=0)
    assert named == gaussian_width(rr.L1([1, 2]), 2, seed=0)
    with pytest.raises(rr.SpecificationError, match="infinite width"):
        gaussian_width(rr.L1([1, 0]), 2)
