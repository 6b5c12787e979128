"""The promised probabilities, observed on simulated noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import robustreg as rr
from robustreg.sizing import cardinality_budget, feature_wise, sampled_radius

NOISES = {
    "gaussian": stats.norm(0.02, 0.05),
    "heavy-tailed": stats.t(2.5, scale=0.03),
    "two-point": stats.bernoulli(0.001),
}


def missed(radii, errors):
    """For each draw of the disturbance, whether some column leaves its radius."""
    return (np.linalg.norm(errors, axis=1) > radii).any(axis=1)


@pytest.mark.parametrize("known", ["moments", "distribution"])
@pytest.mark.parametrize("name", NOISES)
def test_the_set_covers_the_noise_and_the_objective_bounds_the_loss(name, known):
    rng, noise = np.random.default_rng(0), NOISES[name]
    X = rng.normal(size=(30, 3))
    y = X @ [3, -2, 1] + 0.01 * rng.normal(size=30)
    if known == "moments":
        sized = feature_wise(30, std=[noise.std()] * 3, bias=noise.mean(), risk=0.1)
    else:
        sized = feature_wise(30, distribution=[noise] * 3, risk=0.1, seed=0)
    fit = rr.Problem(X, y, uncertainty=sized).solve()
    errors = noise.rvs(size=(20_000, 30, 3), random_state=rng)
    losses = np.linalg.norm(fit.residuals - errors @ fit.coef, axis=1)
    outside = missed(sized.radii, errors)
    assert fit.coef.all()
    assert outside.mean() < 0.1 + 3 * np.sqrt(0.09 / 20_000)
    assert (losses[~outside] <= fit.objective).all()
    if known == "distribution" and name != "two-point":
        assert outside.mean() > 0.07


def test_the_moment_radius_cannot_be_shrunk():
    # Cantelli's two-point distribution, with mean 5 and variance 1, has a tenth of its mass at 8.
    assert feature_wise(1, std=[1], bias=5, risk=0.1).radii == approx([8])


def test_names_defaults_and_the_split_of_the_risk():
    named = feature_wise(4, std=pd.Series({"a": 1.0, "b": 0.0}), bias={"b": -3, ...: 0}, risk=0.25)
    assert dict(named.radii) == approx({"a": 4, "b": 6})
    shared = feature_wise(4, std={"a": 2, ...: 1}, n_features=4, risk=0.25)
    assert dict(shared.radii) == approx({"a": 16, ...: 8})
    assert feature_wise(4, std=1, n_features=4, risk=0.25).radii == approx(8)
    assert feature_wise(4, std=1, joint=False, risk=0.25).radii == approx(4)
    assert feature_wise(10**10, std=[1e-200], risk=0.25).radii == approx([2e-195], rel=1e-9, abs=0)


def test_a_biased_feature_is_sized_alike_by_both_methods():
    expected = rr.sizing.moment_radius(0.05, mean=[2, 2, 2], cov=0.25)
    for method in ("spectral", "sdp"):
        sized = feature_wise(3, std=[0.5, 0.5], bias=2, risk=0.1, method=method)
        assert sized.radii == approx([expected] * 2, rel=1e-6)


def test_distributions_by_name():
    noises = {"a": stats.norm(scale=2), "b": stats.laplace(), ...: None}
    radii = feature_wise(1, distribution=noises, risk=0.1, seed=1).radii
    assert radii["a"] == approx(2 * 1.959964) and radii[...] == 0
    assert 0.04 < np.exp(-radii["b"]) <= 0.05
    assert radii == feature_wise(1, distribution=noises, risk=0.1, seed=1).radii


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"std": 1}, "n_features"),
        ({"std": {"a": 1, ...: 1}}, "n_features"),
        ({"std": [1, 1], "n_features": 3}, "agree"),
        ({"std": [1, 1], "bias": [1]}, "matched"),
        ({"std": {"a": 1, "b": 1}, "bias": {"a": 1}}, "no value for"),
        ({"std": [-1]}, "at least 0"),
        ({"std": {}}, "empty"),
        ({}, "exactly one"),
        ({"std": [1], "seed": "x"}, "seed"),
        ({"std": [1], "method": "sdp"}, "spectral"),
        ({"distribution": [stats.norm()], "method": "sdp"}, "moments"),
        ({"distribution": stats.norm(scale=[1, 2])}, "one number"),
        ({"distribution": [stats.t]}, "frozen"),
        ({"distribution": [stats.norm(scale=-1)]}, "valid"),
        ({"distribution": [stats.t(3)], "risk": 1e-8}, "limit"),
    ],
)
def test_unclear_noise_is_refused(arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        feature_wise(100, **arguments)


@given(st.integers(60, 400), st.floats(0.05, 0.6), st.floats(0.5, 0.95))
def test_a_sampled_radius_is_the_least_order_statistic_that_will_do(n_draws, risk, confidence):
    rank = sampled_radius(np.arange(n_draws, 0, -1)[:, None], risk, confidence=confidence)
    # The mass below the k-th smallest of N draws has the distribution Beta(k, N + 1 − k).
    achieved = [stats.beta(k, n_draws + 1 - k).sf(1 - risk) for k in (rank - 1, rank)]
    assert achieved[0] - 1e-12 < confidence <= achieved[1] + 1e-12


def test_too_few_draws_get_the_number_needed():
    with pytest.raises(rr.SpecificationError, match="at least 59"):
        sampled_radius(np.ones((58, 2)), 0.05)
    assert sampled_radius(np.ones((59, 2)), 0.05, norm=rr.L1([1, 2])) == 3


@given(st.integers(1, 40), st.floats(0, 1), st.floats(1e-6, 0.9))
def test_the_budget_is_the_least_that_covers_the_failures(n_features, rate, risk):
    chances = np.ones(1)
    for _ in range(n_features):
        chances = np.convolve(chances, [1 - rate, rate])
    k = cardinality_budget(n_features, rate, risk)
    assert chances[k + 1 :].sum() <= risk * (1 + 1e-9)
    assert chances[k:].sum() > risk * (1 - 1e-9)


def test_a_risk_split_among_two_features_is_not_used_for_three():
    noise = feature_wise(3, std=0.1, n_features=2)
    with pytest.raises(rr.SpecificationError, match="2 entries but X has 3"):
        rr.Problem(np.eye(3), [1, 2, 3], uncertainty=noise)


@pytest.mark.parametrize("bias", [0, 2])
@pytest.mark.parametrize("n", [1, 50])
@pytest.mark.parametrize(
    "noise, tails",
    [
        (stats.norm(), {"subgaussian": True}),
        (stats.uniform(-1, 2), {"subgaussian": True}),
        (stats.laplace(), {"kurtosis": 6}),
        (stats.expon(-1), {"kurtosis": 9}),
    ],
)
def test_light_tails_keep_the_guarantee_with_a_radius_near_the_noise(noise, tails, n, bias):
    radii = feature_wise(n, std=[noise.std()] * 2, bias=bias, risk=0.1, **tails).radii
    errors = bias + noise.rvs(size=(5000, n, 2), random_state=0)
    assert missed(radii, errors).mean() <= 0.1
    assert n == 1 or radii[0] < 1.7 * np.sqrt(n * np.mean(errors**2))


def test_the_kurtosis_radius_cannot_be_shrunk():
    # An error of ±2 with probability 0.1, and else ±1, has E e² = 1.3 and E e⁴ = 2.5.
    sized = feature_wise(1, std=[1.3**0.5], kurtosis=2.5 / 1.3**2, risk=0.1)
    assert sized.radii == approx([2])


@given(st.integers(1, 10**6), st.floats(0, 10), st.floats(1e-9, 0.99))
def test_the_subgaussian_radius_is_no_smaller_than_the_normal_one(n, bias, risk):
    exact = feature_wise(n, distribution=[stats.norm()], bias=bias, risk=risk)
    assert feature_wise(n, std=[1], bias=bias, risk=risk, subgaussian=True).radii >= exact.radii


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"std": [1], "kurtosis": 0}, "3 for normal errors"),
        ({"std": [1], "subgaussian": True, "method": "sdp"}, "method"),
        ({"distribution": [stats.norm()], "kurtosis": 3}, "Leave them out"),
    ],
)
def test_knowledge_of_the_tails_is_never_ignored(arguments, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        feature_wise(10, **arguments)
