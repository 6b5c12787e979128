"""Proposition 1, Corollary 3 and Theorem 7."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.theory import consistent_radius, kernel_density, worst_case_distribution


def corollary_problem(X, y, radius, **options):
    noise = rr.FeatureWise(radius, per_sample=True) + rr.ResponseNoise(radius, per_sample=True)
    return rr.Problem(X, y, uncertainty=noise, fit_intercept=False, **options)


@given(st.integers(0, 10**6), st.floats(0.01, 2))
def test_the_worst_distribution_is_allowed_attains_the_identity_and_beats_others(seed, radius):
    rng = np.random.default_rng(seed)
    X, y, coef = rng.normal(size=(7, 3)), rng.normal(size=7), rng.normal(size=3)
    problem = corollary_problem(X, y, radius)
    worst = worst_case_distribution(problem, coef)
    expected = np.sqrt(np.mean((y - X @ coef) ** 2)) + radius * (np.abs(coef).sum() + 1)
    assert worst.rms_error(coef) == approx(expected)
    assert np.sqrt(np.mean(np.c_[worst.X - X, worst.y - y] ** 2, axis=0)) == approx(radius)
    assert kernel_density(problem).rms_error(coef) < expected
    # The worst distribution over any allowed boxes puts each sample at a corner of its own.
    widths = np.abs(rng.normal(size=(7, 4)))
    widths *= radius / np.sqrt(np.mean(widths**2, axis=0))
    corners = np.abs(y - X @ coef) + widths @ np.r_[np.abs(coef), 1]
    assert np.sqrt(np.mean(corners**2)) <= expected


def test_any_problem_has_a_worst_distribution():
    rng, loss = np.random.default_rng(0), rr.Quantile(0.2)
    X, y, weights = rng.normal(size=(9, 2)), rng.normal(size=9), np.arange(9) % 4
    noise = rr.Cardinality(1, 2)
    problem = rr.Problem(X, y, loss=loss, uncertainty=noise, sample_weight=weights)
    worst = worst_case_distribution(problem, [1, -2], 0.5)
    expected_loss = loss(worst.y - worst.X @ [1, -2] - 0.5, worst.probabilities)
    assert expected_loss == approx(problem.objective([1, -2], 0.5))
    with pytest.raises(rr.SpecificationError, match="no density"):
        worst.density(X, y)


def test_the_kernel_estimate_is_a_density_that_its_samples_and_its_error_follow():
    noise = rr.FeatureWise(1.0) + rr.ResponseNoise(0.25, norm=rr.Linf())
    estimate = kernel_density(
        rr.Problem([[0], [0.5], [9]], [0, 0.25, 9], uncertainty=noise, sample_weight=[1, 3, 0])
    )
    assert estimate.half_widths == approx([0.5]) and estimate.response_half_width == 0.25
    x, y = (np.mgrid[-16:24, -16:24].reshape(2, -1) + 0.5) / 16
    masses = estimate.density(x[:, None], y) / 16**2
    assert masses.sum() == approx(1)
    exact = estimate.rms_error([2], 0.1)
    assert np.sqrt(masses @ (y - 2 * x - 0.1) ** 2) == approx(exact, rel=0.005)
    X, y = estimate.sample(50_000, seed=0)
    assert np.sqrt(np.mean((y - 2 * X[:, 0] - 0.1) ** 2)) == approx(exact, rel=0.01)


def test_the_kernel_estimate_is_the_widest_that_the_set_allows():
    X = np.arange(8.0).reshape(4, 2)
    problem = corollary_problem(X, X[:, 0], 0.3)
    estimate = kernel_density(problem)
    corner, response = np.tile(estimate.half_widths, (4, 1)), [estimate.response_half_width] * 4
    assert problem.uncertainty.contains(corner, response=response)
    assert not problem.uncertainty.contains(corner * [1, 1.01], response=response)
    with pytest.raises(rr.SpecificationError, match="FeatureWise"):
        kernel_density(problem.replace(uncertainty=rr.NormCoupled(rr.L2(), 1)))


@pytest.mark.parametrize("m", [1, 3, 20])
def test_the_schedule_meets_both_conditions(m):
    sizes = np.logspace(1, 100, 12).round()
    radii = np.array([consistent_radius(n, m) for n in sizes])
    volumes = sizes * radii ** (m + 1)
    assert (np.diff(radii) < 0).all() and radii[-1] < 1e-4
    assert (np.diff(volumes) > 0).all() and volumes[-1] > 1e4
    with pytest.raises(rr.SpecificationError, match="exponent"):
        consistent_radius(100, m, exponent=1 / (m + 1))


def test_the_fit_is_consistent_under_the_schedule_and_not_under_a_fixed_radius():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (20_000, 2))
    y = X @ [1, -1] + rng.uniform(-1, 1, 20_000)

    def error(n, radius):
        return np.linalg.norm(corollary_problem(X[:n], y[:n], radius).solve().coef - [1, -1])

    errors = [error(n, consistent_radius(n, 2)) for n in (20, 600, 20_000)]
    assert errors[0] > errors[1] > errors[2] < 0.25 * error(20_000, consistent_radius(20, 2))
