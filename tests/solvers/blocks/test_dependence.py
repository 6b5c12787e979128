"""Fits in blocks whose columns are dependent, or nearly so."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg._data.blocks import Moments
from robustreg.solvers.blocks._basis import Coordinates
from tests.passes import Counted, passes_of_a_right_fit, scaled_down

N = 6000
rng = np.random.default_rng(0)
Z, LEVELS = rng.normal(size=(N, 3)), np.eye(3)[rng.integers(3, size=N)]
Y = Z[:, 0] + LEVELS[:, 0] + rng.normal(size=N)
LOSSES = [rr.L2(), rr.Quantile(0.7), rr.Huber(), rr.Expectile(0.8), rr.Logistic()]

small_scale = scaled_down(600, 300)


def response_for(loss):
    return Y > 0 if loss == rr.Logistic() else Y


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_dependence_that_holds_only_in_the_moments_is_not_certified(loss):
    """The rows still show the difference of the first two columns, which predicts y."""
    counted = Counted(np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0], Z[:, 2]])
    with pytest.warns(rr.ConvergenceWarning, match="x0, x1 seem dependent"):
        solution = rr.Problem(counted.array, response_for(loss), loss=loss).solve()
    assert solution.status == "inaccurate"


@pytest.mark.parametrize("loss", [rr.Huber(), rr.Logistic()], ids=repr)
def test_a_penalty_below_rounding_does_not_make_up_for_an_unclear_rank(loss):
    X = Counted(1e12 * np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0]]).array
    problem = rr.Problem(X, response_for(loss), loss=loss, penalty=1e-4 * rr.L1())
    with pytest.warns(rr.ConvergenceWarning):
        assert problem.solve().status == "inaccurate"
    assert problem.replace(penalty=1e9 * rr.L1()).solve().status == "optimal"


def test_a_code_in_y_that_the_sample_misses_does_not_make_a_faint_penalty_count():
    X, y = np.c_[Z[:, :2], Z[:, :2].sum(axis=1).round(13)], np.r_[1e9, Y[1:]]
    problem = rr.Problem(Counted(X).array, y, loss=rr.Expectile(0.8), penalty=1e-11 * rr.L1())
    assert problem._compiled.blocks.sample.y.max() < 1e9
    with pytest.warns(rr.ConvergenceWarning):
        assert problem.solve().status == "inaccurate"


@pytest.mark.parametrize("loss", [rr.L2(), rr.Huber()], ids=repr)
def test_timestamps_do_not_make_the_penalty_on_rounded_shares_faint(loss):
    rng = np.random.default_rng(0)
    X = np.c_[Z, rng.dirichlet([2, 3, 4], N).round(14), 1.7e12 + rng.integers(3e10, size=N)]
    assert passes_of_a_right_fit(X, Y, loss=loss, penalty=0.01 * rr.L1()) <= 12


@pytest.mark.parametrize(
    ("unit", "penalty"),
    [
        (1e12, 1e-4 * rr.L1().of([[1, -1]])),
        (1, 0.01 * rr.L1().of([[1, 1]]) + 0.01 * rr.L2().of([[2, 2]])),
        (1, rr.CustomNorm(lambda x: 0.01 * cp.abs(x[0] + x[1]))),
    ],
    ids=["faint", "flat", "custom"],
)
def test_a_seminorm_that_does_not_hold_a_difference_is_not_certified(unit, penalty):
    X = unit * np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0]]
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(Counted(X).array, Y, loss=rr.Huber(), penalty=penalty).solve()
    assert solution.status == "inaccurate"


def test_a_flat_direction_that_also_moves_a_constant_column_is_not_certified():
    X = Counted(np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0], np.ones(N)]).array
    penalty = rr.CustomNorm(lambda x: 0.01 * (cp.abs(x[0] + x[1]) + cp.abs(x[0] + x[2])))
    with pytest.warns(rr.ConvergenceWarning):
        assert rr.Problem(X, Y, loss=rr.Huber(), penalty=penalty).solve().status == "inaccurate"


def test_a_seminorm_that_holds_a_difference_is_certified():
    X = np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0], Z[:, 2]]
    penalty = 0.01 * rr.L1().of([[1, -1, 0], [0, 1, -1]])
    assert passes_of_a_right_fit(X, Y, loss=rr.Huber(), penalty=penalty) <= 12


def test_a_penalty_that_is_flat_along_one_dependence_still_holds_another():
    X = np.c_[LEVELS, np.random.default_rng(0).dirichlet([2, 3, 4], N).round(14)]
    fused_levels_and_shares = np.r_[np.diff(np.eye(6)[:3], axis=0), np.eye(6)[3:]]
    penalty = 0.01 * rr.L1().of(fused_levels_and_shares)
    assert passes_of_a_right_fit(X, Y, loss=rr.Huber(), penalty=penalty) <= 12


def test_a_difference_that_the_sample_lacks_does_not_hide_one_that_it_has():
    X = np.c_[Z[:, 1], Z[:, 1] + 5e-14 * Z[:, 0], Z[:, 2], Z[:, 2] + 1e-6 * (np.arange(N) == 7)]
    with pytest.warns(rr.ConvergenceWarning):
        assert rr.Problem(Counted(X).array, Y).solve().status == "inaccurate"


def test_the_rank_is_judged_at_each_scale_of_a_path():
    X = Counted(np.c_[Z[:, 0], Z[:, 0] + 3e-14 * Y, Z[:, 1]]).array
    with pytest.warns(rr.ConvergenceWarning):
        path = rr.Problem(X, Y, loss=rr.Expectile(0.8), penalty=0.01 * rr.L1()).path([1, 0])
    assert path.gaps[0] <= 1e-8 < path.gaps[1]


def test_a_fit_that_cannot_be_certified_ends_five_passes_after_its_last_gain():
    counted = Counted(np.c_[Z, Z[:, 0] + 5e-14 * Z[::-1, 0]])
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(counted.array, Y, loss=rr.Expectile(0.8)).solve()
    without = rr.Problem(Z, Y, loss=rr.Expectile(0.8)).solve().objective
    assert counted.passes <= 12 and solution.objective == approx(without, rel=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_dummies_with_a_large_offset_still_add_up(loss):
    assert passes_of_a_right_fit(np.c_[Z, LEVELS + 1e8], response_for(loss), loss=loss) <= 8


@pytest.mark.parametrize("seed", range(4))
def test_a_sum_of_columns_that_were_rounded_at_a_large_offset(seed):
    parts = np.random.default_rng(seed).exponential(size=(N, 2))
    X = np.c_[Z, parts + 1e5, parts.sum(axis=1)]
    assert passes_of_a_right_fit(X, Y, loss=rr.Expectile(0.99)) <= 12


@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_tailed_column_keeps_its_curvature_beside_dependent_ones(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.lognormal(0, 6, N), Z, LEVELS]
    y = X[:, 0] + Z[:, 0] + rng.logistic(size=N) > 1
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), uncertainty=rr.EntryWise(0.01)) <= 12


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([0, 1e4, 1e9]), st.integers(2, 9))
def test_merged_moments_do_not_depend_on_an_offset(seed, offset, n_parts):
    rows = np.random.default_rng(seed).integers(100, size=(90, 3)).astype(float)
    parts = [
        Moments.of(part + offset, np.ones(len(part))) for part in np.array_split(rows, n_parts)
    ]
    factor = Moments.merged([Moments.merged(parts[:-1]), parts[-1]]).factor
    assert factor.T @ factor == approx(90 * np.cov(rows.T, bias=True), abs=1e-9)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([0, 1e-8, 1e-4]))
def test_the_basis_is_well_conditioned_and_gives_the_columns_back(seed, noise):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 5)) * 10.0 ** rng.integers(-3, 4, 5)
    X[:, 4] = X[:, :3] / X[:, :3].std(axis=0) @ [1, 1, 1] + noise * rng.normal(size=50)
    spread = np.sqrt(np.mean(X**2, axis=0))
    _, lengths, axes = (part[: 4 + (noise > 0)] for part in np.linalg.svd(X / spread / 50**0.5))
    T, B = (axes / spread).T / lengths, lengths[:, None] * axes * spread
    coordinates = Coordinates.of(T, B, spread, False)
    columns = coordinates.basis.applied(X)
    assert 3 in coordinates.basis.kept and np.linalg.cond(columns / coordinates.spreads) < 10
    assert columns @ coordinates.of_columns / spread == approx(X / spread, abs=1e-12)
    assert columns @ coordinates.of_white == approx(X @ T, abs=1e-6)
