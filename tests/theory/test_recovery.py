"""Sivakumar and Banerjee's error set, rates and restricted strong convexity."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.theory import ErrorSet, recovery_rates, restricted_convexity

MEDIAN = rr.Quantile(0.5)
NORMS = {
    "l1": lambda m: rr.L1(),
    "group": lambda m: rr.GroupL2(np.arange(m) // 4),
    "k-support": lambda m: rr.KSupport(2),
}


def sparse(used, m):
    return 1.0 * (np.arange(m) < used)


def sample(n, truth, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(truth)))
    return X, X @ truth + rng.laplace(scale=0.5, size=n)  # The density at the median is 1.


@given(st.integers(0, 10**6), st.sampled_from(list(NORMS)))
def test_twice_the_scores_norm_keeps_the_error_in_the_set(seed, name):
    truth, norm = sparse(4, 12), NORMS[name](12)
    X, y = sample(150, truth, seed)
    strength = 2 * norm.dual()(np.sign(y - X @ truth) @ X / 300)
    fit = rr.Problem(X, y, loss=MEDIAN, penalty=strength * norm, fit_intercept=False).solve()
    errors = ErrorSet(norm, truth)
    assert errors.contains(fit.coef - truth)
    assert not errors.contains(truth)


def test_the_l1_error_set_allows_three_times_as_much_off_the_support():
    errors = pickle.loads(pickle.dumps(ErrorSet(rr.L1(), {"a": 5, "b": 0})))
    assert errors.contains({"b": 2.99, "a": -1}) and not errors.contains({"b": 3.01, "a": -1})


@pytest.mark.parametrize(("used", "m"), [(1, 10), (4, 100)])
def test_the_l1_compatibility_constant(used, m):
    # The extreme error is −1 on the support, and spreads 3s evenly over the rest.
    expected = 4 * used / np.sqrt(used + 9 * used**2 / (m - used))
    assert ErrorSet(rr.L1(), sparse(used, m)).compatibility(seed=0) == approx(expected, rel=0.005)


def test_the_width_agrees_with_enumerating_the_convex_parts_of_the_l1_cone():
    seeds, maxima = np.random.default_rng(0).integers(2**63, size=30), []
    g, signs, u = cp.Parameter(12), cp.Parameter(2), cp.Variable(12)
    inside = cp.sum(u[:2]) + cp.norm1(u[2:]) / 2 <= signs @ u[:2] / 2
    part = cp.Problem(cp.Maximize(g @ u), [inside, cp.norm2(u) <= 1])
    for seed in seeds:
        g.value, values = np.random.default_rng(seed).standard_normal(12), []
        for signs.value in map(np.array, itertools.product([-1, 1], repeat=2)):
            values.append(part.solve("CLARABEL"))
        maxima.append(max(values))
    width = ErrorSet(rr.L1(), 7 * sparse(2, 12)).width(draws=30, seed=0).value
    assert 0.99 * np.mean(maxima) < width <= (1 + 1e-5) * np.mean(maxima)


def test_a_norm_with_only_a_cvxpy_form_gets_the_same_width():
    custom = ErrorSet(rr.CustomNorm(cp.norm1), sparse(1, 6)).width(draws=2, seed=1)
    builtin = ErrorSet(rr.L1(), sparse(1, 6)).width(draws=2, seed=1)
    assert custom.value == approx(builtin.value, rel=0.01)


@pytest.mark.parametrize("name", NORMS)
def test_the_rates_track_the_simulated_sizes_up_to_a_constant(name):
    ratios = []
    for used, m in [(4, 200), (32, 2000)]:
        norm, truth = 3 * NORMS[name](m), sparse(used, m)
        rates, errors = recovery_rates(norm, truth, 100), ErrorSet(norm, truth)
        simulated = [
            rr.sizing.gaussian_width(norm, m, draws=50, seed=0).value,
            errors.width(draws=8, seed=0).value,
            errors.compatibility(starts=1, seed=0),
        ]
        ratios.append(
            np.divide(simulated, [rates.ball_width, rates.error_set_width, rates.compatibility])
        )
    assert ratios[1] == approx(ratios[0], rel=0.2)
    assert np.all((ratios[0] > 0.9) & (ratios[0] < 4))


def test_the_rates_of_l1_by_hand():
    rates = recovery_rates(rr.L1(), sparse(4, 100), 900, tau=0.1, density=0.5, eigenvalue=0.25)
    assert rates.sample_complexity == approx(4 * np.log(100))
    assert rates.strength == approx(0.3 * np.sqrt(np.log(100)) / 30)
    assert rates.error_bound == approx(2 * rates.strength * 8)
    assert "up to constants" in repr(rates)
    for norm in (rr.L2(), rr.L1([1, 2])):
        with pytest.raises(rr.SpecificationError, match="ErrorSet"):
            recovery_rates(norm, [1, 0], 10)


def test_the_strength_and_the_error_follow_their_rates():
    ratios = []
    for used, m, n in [(2, 50, 200), (6, 200, 1200)]:
        truth, errors = sparse(used, m), []
        strength = rr.sizing.pivotal_strength(sample(n, truth)[0], MEDIAN, rr.L1(), seed=0)
        for seed in range(5):
            problem = rr.Problem(*sample(n, truth, seed), loss=MEDIAN, penalty=strength * rr.L1())
            errors.append(np.linalg.norm(problem.solve().coef - truth))
        rates = recovery_rates(rr.L1(), truth, n)
        ratios.append([strength / rates.strength, np.mean(errors) / rates.error_bound])
    assert ratios[1] == approx(ratios[0], rel=0.3)


def test_the_loss_is_flat_below_the_sample_complexity_and_curved_above():
    truth = sparse(3, 150)
    few, many = (
        restricted_convexity(
            rr.Problem(*sample(n, truth), loss=MEDIAN, penalty=rr.L1()), truth, starts=3, seed=0
        )
        for n in (15, 600)
    )
    assert few.curvature < 1e-4 and few.eigenvalue < 1e-4
    # Theorem 4.2 has the order density·eigenvalue; a Taylor series gives half of that.
    assert 0.2 * many.eigenvalue < many.curvature < 0.7 * many.eigenvalue
    assert 0.2 < many.eigenvalue < 0.6
    assert ErrorSet(rr.L1(), truth).contains(1e-4 * many.direction)


def test_the_curvature_of_the_squared_error_is_half_the_eigenvalue():
    X, y = sample(30, sparse(1, 2))
    X[:, 1] += 2 * X[:, 0]
    problem = rr.Problem(X, y, loss=rr.SquaredError(), penalty=rr.L1())
    found = restricted_convexity(problem, [1, 0], seed=0)
    least = np.linalg.eigvalsh(np.cov(X.T, bias=True))[0]  # Its vector lies in the cone.
    assert found.eigenvalue == approx(least, rel=0.005)
    assert found.curvature == approx(found.eigenvalue / 2)
