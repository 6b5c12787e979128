"""Each set's reach and membership against its definition."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from tests import reference

COEF = np.array([1.3, -0.2, 2.5, -0.9])
each_column_set = pytest.mark.parametrize("name", reference.COLUMN_SETS)


def farthest_move(region, X, direction):
    """max directionᵀΔ·COEF over the set's own definition."""
    delta = cp.Variable(X.shape)
    return -reference.least(-direction @ delta @ COEF, region.definition(delta, X))


@pytest.mark.parametrize("seed", range(12))
def test_a_polytope_with_no_negative_entry_agrees_with_linear_programs(seed):
    rng, n_budgets = np.random.default_rng(seed), seed % 3
    T = np.r_[np.eye(6), rng.random((n_budgets, 6)) * (rng.random((n_budgets, 6)) < 0.8)]
    T[:, 5], s = 0, rng.uniform(0.3, 1, len(T))  # The last size is unlimited.
    s[0] = 0
    units = 10.0 ** rng.integers(-4, 5, 6)
    reach, x = rr.Polytope(T * units, s).reach(), np.r_[rng.standard_normal(5), 0]
    expected = -linprog(-np.abs(x), T, s).fun
    assert reach(x * units) == approx(expected, rel=1e-7)
    assert reference.least(*reach.to_cvxpy(cp.Constant(x * units))) == approx(expected, rel=1e-6)
    assert reach(np.ones(6)) == np.inf
    g = np.r_[0, x[1:5], 3]
    assert reach.dual()(g / units) == approx((T[1:] @ np.abs(g) / s[1:]).max())


@each_column_set
def test_the_reach_is_the_largest_weighted_sum_of_sizes(name):
    make, allowed = reference.COLUMN_SETS[name]
    reach, expected = make().reach(), reference.reach(allowed, COEF)
    assert reach(COEF) == approx(expected, rel=1e-7)
    assert reference.least(*reach.to_cvxpy(cp.Constant(COEF))) == approx(expected, rel=1e-6)
    assert make(per_sample=True).reach(9)(COEF) == approx(3 * expected, rel=1e-7)
    assert make(norm=2 * rr.L1(), per_sample=True).reach(9)(COEF) == approx(9 * expected, rel=1e-7)
    assert (3 * make()).reach()(COEF) == approx(3 * expected, rel=1e-7)


@each_column_set
def test_the_definition_fills_the_ball(name):
    make, allowed = reference.COLUMN_SETS[name]
    direction = np.array([2.0, -1.0, 0.5])
    found = farthest_move(make(norm=rr.L1()), np.zeros((3, reference.M)), direction)
    assert found == approx(2 * reference.reach(allowed, COEF), rel=1e-6)


@each_column_set
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_membership_ends_at_the_boundary(name, unit):
    make, allowed = reference.COLUMN_SETS[name]
    sizes, t = np.array([1.0, 0.0, 2.0, 0.5]), cp.Variable()
    delta = unit * -reference.least(-t, allowed(t * sizes)) * np.outer([0.6, -0.8], sizes)
    assert (unit * make()).contains(0.9999 * delta)
    assert not (unit * make()).contains(1.0001 * delta)


@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
def test_row_wise_fills_the_ball_of_its_order(order):
    region, direction = rr.RowWise(0.3, rr.L1(), order), np.array([2.0, -1.0, 0.5])
    reach = 0.3 * 3 ** (1 / order) * np.abs(COEF).max()
    assert region.reach(3)(COEF) == approx(reach)
    found = farthest_move(region, np.zeros((3, reference.M)), direction)
    assert found == approx(reach * np.linalg.norm(direction, reference.conjugate(order)), rel=1e-6)


@pytest.mark.parametrize(
    "region, delta, extra",
    [
        (rr.RowWise([5, 1]), [[3, 4], [0, 1]], {}),
        (rr.RowWise(3, order=1), [[3, 4], [0, 1]], {}),
        (rr.RowWise(2, order=1), [[3, 4], [0, 1]], {"sample_weight": [1, 3]}),
        (rr.FeatureWise(5), [[2], [3]], {"sample_weight": [4, 1]}),
        (rr.FeatureWise(2, per_sample=True), [[2], [-2]], {}),
        (rr.EntryWise(1, [0, 0.5]), [[1, 3], [-1, 0]], {"X": [[7, -4], [7, 2]]}),
        (rr.FeatureWise(1) + rr.EntryWise(1), [[1.6], [1.8]], {}),
        (1e-9 * (rr.FeatureWise(1) + rr.EntryWise(1)), [[1.6e-9], [1.8e-9]], {}),
        (rr.FeatureWise(1) + rr.ResponseNoise(5), [[1], [0]], {"response": [3, 4]}),
    ],
)
def test_points_on_the_boundary_are_members(region, delta, extra):
    assert region.contains(delta, **extra)
    assert not region.contains(1.0001 * np.array(delta), **extra)


@pytest.mark.parametrize("radius", [1e-9, 1e-6, 1e6, 1e9])
@pytest.mark.parametrize(
    "constraints",
    [
        lambda z, r: [cp.norm2(z) <= r],
        lambda z, r: [cp.sum_squares(z) <= r**2],
        lambda z, r: [cp.sum(cp.square(z)) <= r**2],
        lambda z, r: [cp.quad_form(z, np.eye(reference.M) / r**2) <= 1],
    ],
    ids=["norm", "sum_squares", "square", "quad_form"],
)
def test_a_convex_set_may_be_written_in_any_units(constraints, radius):
    reach = rr.ConvexCoupled(lambda z: constraints(z, radius)).reach()
    assert reach(COEF) / radius == approx(np.linalg.norm(COEF), rel=1e-8)


def test_a_polytope_may_mix_units():
    units = np.array([1e-8, 1, 1e8, 1e3])
    reach = rr.Polytope(reference.T / units, reference.S).reach()
    assert reach(COEF / units) == approx(
        rr.Polytope(reference.T, reference.S).reach()(COEF), rel=1e-8
    )


@pytest.mark.parametrize(
    "T, s, expected",
    [
        ([[1, 0], [1, 0], [0, 1], [1, 1], [0, 0]], [1, 1, 1, 2, 0], 5),  # Redundant rows.
        ([[1, 1], [-1, -1]], [1, -1], 3),  # No interior, and no origin.
        ([[1, 0], [0, 1]], [0, 1], 3),
        ([[1, 1]], [0], 0),
        ([[1, 0], [0, 1], [1, 1]], [1, 1e-11, 1], 2 + 1e-11),
        ([[1, 0], [0, 1], [1, 1]], [1, 1, 1e30], 5),  # A huge number for "no limit".
        ([[1, 0]], [1], np.inf),
        ([[1, -1]], [1], np.inf),
    ],
)
def test_degenerate_polytopes(T, s, expected):
    assert rr.Polytope(T, s).reach()([2, -3]) == approx(expected, rel=1e-9)


def test_a_tiny_size_is_not_mistaken_for_zero():
    reach = rr.Polytope([[1, 0], [0, 1], [1, 1]], [1, 1e-20, 1]).reach()
    assert reach([0, 1e20]) == approx(1, rel=1e-7)


def test_a_set_that_is_unbounded_along_a_curve_gets_no_finite_reach():
    with pytest.raises(rr.SolverError, match="bounded"):
        rr.ConvexCoupled(lambda z: [cp.square(z[0]) <= z[1], z[2] <= 1]).reach()([1, 0, 0])


@pytest.mark.parametrize("loose", [1e6, 1e15, 1e30, np.inf])
@pytest.mark.parametrize(
    "tight", [reference.entropic, reference.cubic, lambda z: [cp.sum_squares(z) <= 1]]
)
def test_a_limit_that_is_never_reached_changes_nothing(tight, loose):
    padded = rr.ConvexCoupled(lambda z: [*tight(z), z <= loose])
    assert padded.reach()(COEF) == approx(rr.ConvexCoupled(tight).reach()(COEF), rel=1e-8)


def test_rounding_noise_in_a_polytope_changes_nothing():
    noisy = rr.Polytope(np.r_[reference.T, [[1, -1, 0, 0]]] + 1e-17, np.r_[reference.S, 1e-17])
    clean = rr.Polytope(np.r_[reference.T, [[1, -1, 0, 0]]], np.r_[reference.S, 0])
    assert noisy.reach()(COEF) == approx(clean.reach()(COEF), rel=1e-9)


@pytest.mark.parametrize(
    "region",
    [
        rr.Polytope([[1, 1]], [-1]),
        rr.Polytope([[1, 1]], [-1e-12]),
        rr.ConvexCoupled(lambda z: [z >= 2, cp.norm2(z) <= 1]),
        rr.Polytope([[1, 1]], [-1]) & rr.FeatureWise(1),
    ],
)
def test_an_empty_set_says_so(region):
    with pytest.raises(rr.SpecificationError, match="empty"):
        rr.Problem(*reference.data(5, 2), uncertainty=region).solve()
