"""A common offset, against the corners of its set."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.problem import model_of
from tests import reference

X, y = reference.data(15, 3)
LABELS = np.where(y + 3 * np.sin(np.arange(15)) > np.median(y), 1.0, -1.0)
RADII = np.array([0.1, 0.3, 0.05])
CORNERS = RADII * np.array(list(itertools.product([-1, 1], repeat=3)))
DRIFT = rr.Offset(rr.FeatureWise(RADII, per_sample=True))

# Each is a function of the predictions.
LOSSES = {
    rr.L2(): lambda z: cp.norm2(y - z),
    rr.Linf(): lambda z: cp.norm_inf(y - z),
    rr.SquaredError(): lambda z: cp.sum_squares(y - z) / 30,
    rr.Quantile(0.8): lambda z: cp.mean(cp.maximum(0.8 * (y - z), 0.2 * (z - y))),
    rr.Expectile(0.7): lambda z: cp.mean(0.7 * cp.pos(y - z) ** 2 + 0.3 * cp.neg(y - z) ** 2),
    rr.EpsilonInsensitive(0.2): lambda z: cp.mean(cp.pos(cp.abs(y - z) - 0.2)),
    rr.Hinge(): lambda z: cp.mean(cp.pos(1 - cp.multiply(LABELS, z))),
    rr.Logistic(): lambda z: cp.mean(cp.logistic(-cp.multiply(LABELS, z))),
}


def problem_for(loss, region, **options):
    target = LABELS if getattr(loss, "margin", False) else y
    return rr.Problem(X, target, loss=loss, uncertainty=region, **options)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_optimum_is_that_over_the_corners(loss, fit_intercept):
    coef, intercept = cp.Variable(3), cp.Variable() if fit_intercept else 0
    ends = [LOSSES[loss]((X + corner) @ coef + intercept) for corner in CORNERS]
    solution = problem_for(loss, DRIFT, fit_intercept=fit_intercept).solve()
    worst = solution.worst_case()
    assert solution.objective == approx(reference.least(cp.max(cp.hstack(ends)), []), rel=1e-6)
    assert solution.exact and solution.gap <= 1e-8
    assert DRIFT.contains(worst.toarray()) and worst.loss == approx(solution.objective)


@pytest.mark.parametrize("other", [rr.EntryWise(0.02, 0.02), rr.FeatureWise(0.2, rr.L1())])
@pytest.mark.parametrize("loss", [rr.L1(), rr.Quantile(0.8), rr.Hinge()], ids=repr)
def test_a_sum_is_the_other_set_at_the_worst_corner(loss, other):
    solution = problem_for(loss, DRIFT + other).solve()
    rest, coef = problem_for(loss, other), solution.coef
    ends = [rest.objective(coef, solution.intercept + corner @ coef) for corner in CORNERS]
    assert solution.objective == approx(max(ends)) == solution.worst_case().loss
    assert solution.gap <= 1e-8


@pytest.mark.parametrize("loss", [*LOSSES, rr.Huber()], ids=repr)
def test_no_multipliers_prove_too_much(loss):
    rule, rng = model_of(problem_for(loss, DRIFT)).rule, np.random.default_rng(0)
    for _ in range(40):
        u = rule.loss.subgradient(rng.normal(size=15)) * rng.uniform(0, 1.2, 15)
        widths = rng.choice([None, 1]) and rng.random(32) / 15
        minorant = rule.minorant(u, widths, rng.normal(size=15), rng.normal(size=3))
        r, coef = rng.normal(size=15) * rng.choice([0, 1]), rng.normal(size=3) * 10
        for shrink in (1, 0.5, 0):
            priced = (shrink + (1 - shrink) * minorant.kept) * minorant.norm(coef)
            bound = shrink * (minorant.scale * u @ r + minorant.gain) + priced - minorant.cost
            assert bound <= rule.value(r, coef) * (1 + 1e-12)


def test_a_total_is_spread_over_the_weighted_rows():
    counts, coef = np.arange(15) % 3, np.array([1.0, -2.0, 0.5])
    total = rr.Offset(rr.FeatureWise(RADII * 15, rr.L1()))
    weighted = rr.Problem(X, y, uncertainty=total, sample_weight=counts)
    repeated = rr.Problem(X.repeat(counts, axis=0), y.repeat(counts), uncertainty=DRIFT)
    assert weighted.objective(coef) == approx(repeated.objective(coef))


def test_the_derivation_shows_ridge_only_with_an_intercept():
    assert "√(‖r‖₂² + n·" in str(rr.compile(uncertainty=DRIFT))
    assert "max_{s = −1, 1}" in str(rr.compile(uncertainty=DRIFT, fit_intercept=False))


class Rotations(rr.UncertaintySet):
    """The 2×2 rotations and their means. They fill a ball, but only zero has equal rows."""

    def definition(self, delta, X):
        return [delta[0, 0] == delta[1, 1], delta[0, 1] == -delta[1, 0], cp.norm2(delta[0]) <= 1]

    def balls(self):
        return [rr.Ball(rr.L2(), rr.L2())]


class Spectral(Rotations):
    def definition(self, delta, X):
        return [cp.sigma_max(delta) <= 1]


@pytest.mark.parametrize("region", [Rotations(), 2 * Rotations() + rr.RowWise(0.1)], ids=repr)
def test_a_set_that_treats_rows_differently_gives_only_a_bound(region):
    rr.testing.check_set(region, (2, 2))
    problem = rr.Problem(np.eye(2), [1, 3], uncertainty=rr.Offset(region), allow_bound=True)
    assert not problem.solve().exact and not problem.compile().steps[-1].exact
    assert problem.worst_case([1, 1]).loss < 0.95 * problem.objective([1, 1])
    with pytest.raises(rr.NoExactCounterpartError, match="treats all rows alike"):
        problem.replace(allow_bound=False).solve()


def test_a_users_set_that_treats_rows_alike_is_exact():
    solution = problem_for(rr.L2(), rr.Offset(2 * Spectral())).solve()
    known = problem_for(rr.L2(), rr.Offset(rr.NormCoupled(rr.L2(), 2))).solve()
    assert solution.exact and solution.worst_case().loss == approx(known.objective)
    with pytest.raises(rr.NoExactCounterpartError, match="only on data"):
        rr.compile(uncertainty=rr.Offset(Spectral()))


@pytest.mark.parametrize("form", [lambda r: cp.pos(r) + 1, lambda r: cp.abs(r - 1) + 1])
def test_a_loss_that_is_never_zero_is_certified(form):
    region, lifted = DRIFT + rr.ResponseNoise(0.1, rr.Linf()), np.abs(X) + 1
    problem = rr.Problem(
        lifted, y, loss=rr.CustomLoss(form), uncertainty=region, fit_intercept=False
    )
    assert problem.solve().gap <= 1e-8
