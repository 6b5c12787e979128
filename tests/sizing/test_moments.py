import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.sizing import moment_radius, moment_sdp, tail_bound


def random_moments(seed, size=4, rank=4):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, rank))
    return {"mean": 3 * rng.normal(size=size), "cov": root @ root.T}


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_is_the_value_of_the_papers_program_in_the_papers_coordinates(seed):
    moments = random_moments(seed)
    mean, radius = moments["mean"], moment_radius(0.2, **moments)
    omega = np.outer(np.r_[mean, 1], np.r_[mean, 1]) + np.pad(moments["cov"], (0, 1))
    M, t = cp.Variable((5, 5), PSD=True), cp.Variable(nonneg=True)
    majorizes = M - np.diag([0, 0, 0, 0, 1]) >> t * np.diag([1, 1, 1, 1, -(radius**2)])
    printed = cp.Problem(cp.Minimize(cp.trace(omega @ M)), [majorizes])
    assert printed.solve("CLARABEL") == approx(0.2, rel=1e-5)
    assert moment_sdp(radius, **moments).solve("CLARABEL") == approx(0.2, rel=1e-5)


@pytest.mark.parametrize(("mean", "radius"), [(0, 2), (0.3, 1.5), (1, 1.5), (1, 4), (-3, 4)])
def test_the_bound_is_attained_by_the_worst_distribution_on_a_grid(mean, radius):
    grid = np.arange(-1200, 1201) / 200
    worst = linprog(
        -1.0 * (np.abs(grid) >= radius), A_eq=[grid**0, grid, grid**2], b_eq=[1, mean, mean**2 + 1]
    )
    assert tail_bound(radius, mean=mean, cov=1) == approx(-worst.fun, abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(1e-3, 0.95), st.integers(-9, 9))
def test_the_closed_form_and_the_sdp_agree_in_any_units(seed, rank, risk, exponent):
    plain, unit = random_moments(seed, 5, rank), 10.0**exponent
    moments = {"mean": unit * plain["mean"], "cov": unit**2 * plain["cov"]}
    radius = moment_radius(risk, **moments)
    assert radius == approx(unit * moment_radius(risk, **plain), rel=1e-7, abs=0)
    assert tail_bound(radius, **moments) == approx(risk, rel=1e-8)
    assert tail_bound(radius, **moments, method="sdp") == approx(risk, rel=1e-5)


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_bisection_finds_the_closed_forms_radius(solver):
    moments = random_moments(0, 3, 2)
    bisected = moment_radius(0.1, **moments, method="sdp", solver=solver)
    assert bisected == approx(moment_radius(0.1, **moments), rel=1e-6)


def test_every_way_to_state_the_moments_gives_one_radius():
    mean = np.full(3, 2.0)
    ways = [
        {"mean": mean, "cov": 0.5},
        {"mean": 2, "cov": [0.5] * 3},
        {"mean": pd.Series(mean), "cov": pd.DataFrame(np.eye(3) / 2)},
        {"mean": list(mean), "second_moment": (np.eye(3) / 2 + 4).tolist()},
    ]
    radii = [moment_radius(0.1, **way) for way in ways]
    assert radii == approx([radii[0]] * 4)
    assert moment_radius(0.1, mean=[1, 0], second_moment=2) == approx(
        moment_radius(0.1, mean=[1, 0], cov=[1, 2])
    )


def test_the_extremes():
    assert tail_bound(1.0, mean=[1, 1], cov=1) == tail_bound(0, mean=0, cov=0) == 1
    assert tail_bound(5.001, mean=[3, 4], cov=0) == 0
    assert moment_radius(0.1, mean=[3, 4], cov=0) == 5
    assert tail_bound(1e100, mean=1, cov=4) == approx(4e-200, rel=1e-9, abs=0)
    assert moment_radius(0.1, mean=1e8, cov=1) - 1e8 == approx(3, abs=1e-6)


def test_a_diagonal_of_a_million_rows_needs_no_matrix():
    rng = np.random.default_rng(0)
    moments = {"mean": rng.normal(30, 1, 10**6), "cov": rng.lognormal(0, 3, 10**6)}
    radius = moment_radius(0.05, **moments)
    assert tail_bound(radius, **moments) == approx(0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": [2.0], "second_moment": [[1.0]]}, "no distribution"),
        ({"mean": [0, 0], "cov": [[1, 2], [2, 1]]}, "no distribution"),
        ({"mean": [0, 0], "cov": [1, -1]}, "no distribution"),
        ({"mean": [0, 0], "cov": [[1, 0], [0.5, 1]]}, "not symmetric"),
        ({"mean": [0, 0], "cov": [1, 1, 1]}, "3 entries"),
        ({"mean": [0, np.nan], "cov": 1}, "finite"),
        ({"mean": 1e-200, "cov": 0}, "Rescale"),
        ({"mean": 0}, "exactly one"),
        ({"mean": 0, "cov": 1, "second_moment": 1}, "exactly one"),
        ({"mean": 0, "cov": 1, "method": "exact"}, "method"),
        ({"mean": 0, "cov": 1, "solver": "scs"}, "uses none"),
        ({"mean": np.zeros(10**5), "cov": 1, "method": "sdp"}, "spectral"),
        ({"mean": np.ones(10**5), "second_moment": 1e6}, "Give cov"),
        ({"mean": pd.Series({"a": 1, "b": 0}), "cov": pd.Series({"b": 1, "a": 2})}, "same order"),
    ],
)
@pytest.mark.parametrize("function", [tail_bound, moment_radius])
def test_bad_moments_are_refused(function, arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        function(0.5, **arguments)
