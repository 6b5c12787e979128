"""Boxes, constraints and conic norms on the native solver, against models written in CVXPY."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.solvers.interior._cones import Cones, Scaling
from robustreg.solvers.interior._method import PathFollower
from robustreg.solvers.interior._orthant import OrthantNewton
from robustreg.solvers.interior._wide import WideFactor

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def data(n, m, seed=0):
    """The first three columns are the dummies of one factor, and half of the rest is zero."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m)) * (rng.random((n, m)) < 0.5)
    X[:, :3] = np.eye(3)[rng.integers(3, size=n)]
    return X, X[:, :5] @ [1, 0, -1, 2, -1] + rng.standard_t(3, n)


def huber(e, w):
    outlying = cp.Variable(e.size)
    inlying = cp.norm2(cp.multiply(np.sqrt(w / w.sum()), e - outlying))
    return inlying + 1.35 * w / w.sum() @ cp.abs(outlying)


def mean_of_margins(row):
    return lambda r, h, w, y: w / w.sum() @ row(cp.multiply(y, r) - 1 + h)


LOSSES = {
    rr.L2(): lambda r, h, w, y: cp.norm2(cp.multiply(np.sqrt(w), cp.abs(r) + h)),
    rr.SquaredError(): lambda r, h, w, y: w / w.sum() @ cp.square(cp.abs(r) + h) / 2,
    rr.L1(): lambda r, h, w, y: w @ (cp.abs(r) + h),
    rr.Huber(): None,
    rr.Quantile(0.8): lambda r, h, w, y: w / w.sum() @ cp.maximum(0.8 * (r + h), 0.2 * (h - r)),
    rr.Expectile(0.2): lambda r, h, w, y: (
        w / w.sum() @ cp.maximum(0.2 * cp.pos(r + h) ** 2, 0.8 * cp.pos(h - r) ** 2)
    ),
    rr.EpsilonInsensitive(0.5): lambda r, h, w, y: w / w.sum() @ cp.pos(cp.abs(r) + h - 0.5),
    rr.Hinge(): mean_of_margins(lambda t: cp.pos(1 + t)),
    rr.Logistic(): mean_of_margins(cp.logistic),
}


def boxes(X):
    radii = np.linspace(0, 0.2, len(X))
    return {
        "rows": (rr.RowWise(0.1), lambda b: 0.1 * cp.norm2(b)),
        "uneven rows": (rr.RowWise(radii, rr.L1()), lambda b: radii * cp.norm_inf(b)),
        "entries": (rr.EntryWise(0.05), lambda b: 0.05 * cp.norm1(b)),
        "relative": (rr.EntryWise(0.01, 0.1), lambda b: (0.01 + 0.1 * np.abs(X)) @ cp.abs(b)),
    }


def by_hand(X, y, loss, width, w=None, penalty=lambda b: 0, constraints=lambda b: []):
    w = np.ones(len(y)) if w is None else w
    b, h = cp.Variable(X.shape[1]), cp.Variable(len(y), nonneg=True)
    r, limits = y - X @ b - cp.Variable(), [width(b) <= h, *constraints(b)]
    if loss == rr.Huber():
        e = cp.Variable(len(y))
        worst, limits = huber(e, w), [*limits, cp.abs(r) + h <= e]
    else:
        worst = LOSSES[loss](r, h, w, y)
    return cp.Problem(cp.Minimize(worst + penalty(b)), limits).solve("CLARABEL")


def response(y, loss):
    return np.where(y > 0, 1.0, -1.0) if getattr(loss, "margin", False) else y


def assert_optimal(problem, best):
    solution = problem.solve("native")
    assert solution.status == "optimal" and solution.gap <= 1e-8
    assert solution.objective == approx(best, rel=1e-6)
    return solution


@pytest.mark.parametrize("name", ["rows", "uneven rows", "entries", "relative"])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_every_box_under_every_loss_reaches_the_optimum(loss, name):
    X, y = data(50, 6)
    y, (region, width) = response(y, loss), boxes(X)[name]
    assert_optimal(rr.Problem(X, y, loss=loss, uncertainty=region), by_hand(X, y, loss, width))


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.2, 0.5)])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_sparse_weighted_data_with_a_penalty_and_bounds(loss, bounds):
    X, y = data(50, 6, seed=1)
    y, (region, width), w = response(y, loss), boxes(X)["relative"], np.linspace(0.1, 3, 50)
    arguments = {"sample_weight": w, "penalty": 0.02 * rr.L1(), "bounds": bounds}
    problem = rr.Problem(sp.csr_array(X), y, loss=loss, uncertainty=region, **arguments)
    limits = lambda b: [b >= bounds[0], b <= min(bounds[1], 100)]  # noqa: E731
    best = by_hand(X, y, loss, width, w, lambda b: 0.02 * cp.norm1(b), limits)
    coef = assert_optimal(problem, best).coef
    assert bounds[0] <= coef.min() and coef.max() <= bounds[1]


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.8), rr.Huber(), rr.Logistic()], ids=repr)
def test_a_polytope_with_linear_and_curved_constraints(loss):
    X, y = data(60, 6, seed=2)
    y, T, s = response(y, loss), np.r_[np.eye(6), np.ones((1, 6))], np.r_[np.full(6, 0.1), 0.2]

    def constraints(b):
        return [cp.sum(b) == 1, b[3] <= b[4], cp.norm2(b) <= 0.8]

    region = rr.Polytope(T, s, norm=rr.Linf())
    problem = rr.Problem(X, y, loss=loss, uncertainty=region, constraints=constraints)
    best = by_hand(
        X, y, loss, lambda b: 0.1 * cp.sum_largest(cp.abs(b), 2), None, lambda b: 0, constraints
    )
    assert assert_optimal(problem, best).coef.sum() == approx(1, abs=1e-8)


@pytest.mark.parametrize("name", ["rows", "entries"])
@pytest.mark.parametrize("loss", [rr.L2(), rr.Hinge()], ids=repr)
def test_wide_data_is_solved_on_few_directions(loss, name):
    X, y = data(20, 230, seed=3)
    y, (region, width) = response(y, loss), boxes(X)[name]
    problem = rr.Problem(X, y, loss=loss, uncertainty=region, penalty=0.05 * region.reach())
    best = by_hand(X, y, loss, width, penalty=lambda b: 0.05 * width(b))
    assert_optimal(problem, best)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.integers(-6, 6), min_size=7, max_size=7), st.sampled_from(list(LOSSES)[:6]))
def test_units_change_neither_the_fit_nor_its_zeros(powers, loss):
    (X, y), units = data(50, 7, seed=4), 10.0 ** np.array(powers)
    X, unit, units = X[:, 1:], units[0], units[1:]
    plain = rr.Problem(X, y, loss=loss, uncertainty=rr.EntryWise(0.05, 0.1)).solve("native")
    region = rr.EntryWise(0.05 * units, 0.1)
    other = rr.Problem(X * units, unit * y, loss=loss, uncertainty=region).solve("native")
    assert other.coef * units / unit == approx(plain.coef, abs=1e-3)
    assert list(other.support) == list(plain.support)


def wide_cases(X):
    size, rng = X.shape[1], np.random.default_rng(0)
    F, groups = 0.2 * rng.standard_normal((3, size)), rr.GroupL2(np.arange(size) // 2)
    T, s = np.r_[np.eye(size), np.ones((1, size))], np.r_[np.full(size, 0.3), 2]
    return {
        "entries": {"uncertainty": rr.EntryWise(0.2)},
        "relative": {"uncertainty": rr.EntryWise(0.05, 0.3), "loss": rr.Quantile(0.7)},
        "polytope": {"uncertainty": rr.Polytope(T, s)},
        "rows and k-support": {"uncertainty": rr.RowWise(0.1), "penalty": rr.KSupport(3)},
        "constraints": {"penalty": rr.L1(), "constraints": lambda b: [cp.sum(b) == 1, b >= 0]},
        "squared": {
            "loss": rr.SquaredError(),
            "uncertainty": rr.Covariance(factor=F),
            "penalty": 0.05 * groups,
        },
    }


@pytest.mark.parametrize("name", wide_cases(np.eye(4)))
def test_a_system_with_more_unknowns_than_rows_is_solved_by_rows(name, monkeypatch):
    X, y = data(10, 120, seed=5)
    monkeypatch.setattr("robustreg.solvers.interior._system._OVERHEAD", 0)
    steps = counted(monkeypatch, WideFactor, "solve")
    problem = rr.Problem(X, y, **wide_cases(X)[name])
    assert_optimal(problem, problem.solve("clarabel").objective)
    assert steps


@pytest.mark.parametrize("shape", [(50, 6), (12, 40)])
@pytest.mark.parametrize("width", [0, 0.05])
def test_a_penalty_is_added_after_the_worst_length_is_squared(shape, width):
    """On the wide data with no box, the residuals vanish."""
    (X, y), w = data(*shape, seed=6), np.linspace(0.5, 2, shape[0])
    region = rr.FeatureWise(0.2) + rr.EntryWise(width) if width else rr.FeatureWise(0.2)
    arguments = {"loss": rr.SquaredError(), "penalty": 0.01 * rr.L2(), "sample_weight": w}
    b = cp.Variable(shape[1])
    ends = cp.multiply(np.sqrt(w), cp.abs(y - X @ b - cp.Variable()) + width * cp.norm1(b))
    worst = cp.square(cp.norm2(ends) + 0.2 * cp.norm1(b)) / (2 * w.sum())
    best = cp.Problem(cp.Minimize(worst + 0.01 * cp.norm2(b))).solve("CLARABEL")
    assert_optimal(rr.Problem(X, y, uncertainty=region, **arguments), best)


def counted(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or method(*arguments))
    return calls


def test_the_steps_hardly_grow_with_the_rows(monkeypatch):
    steps = counted(monkeypatch, PathFollower, "advance")
    assert rr.Problem(*data(20_000, 6), uncertainty=rr.EntryWise(0.05)).solve().solver == "native"
    assert 0 < len(steps) < 30


def test_a_logistic_path_takes_a_few_newton_steps_a_point(monkeypatch):
    X, y = data(300, 12)
    steps = counted(monkeypatch, OrthantNewton, "_step")
    fallbacks = counted(monkeypatch, PathFollower, "advance")
    problem = rr.Problem(X, y > 0, loss=rr.Logistic(), uncertainty=rr.EntryWise(0.1))
    assert problem.path(np.geomspace(3, 0.05, 20)).gaps.max() <= 1e-8
    assert 0 < len(steps) < 6 * 20 and not fallbacks


def test_clarabel_takes_over_where_the_gap_stays_open(monkeypatch):
    def broken(self, deadline):
        raise np.linalg.LinAlgError

    problem = rr.Problem(*data(50, 6), uncertainty=rr.RowWise(0.1))
    best = problem.solve().objective
    monkeypatch.setattr(PathFollower, "advance", broken)
    found = problem.solve()
    assert found.solver == "clarabel" and found.objective == approx(best, rel=1e-7)


def test_a_stopped_solve_is_feasible_and_has_an_honest_gap():
    problem = rr.Problem(
        *data(50, 6), uncertainty=rr.RowWise(0.1), constraints=lambda b: [b >= 1, cp.sum(b) == 7]
    )
    with pytest.warns(rr.ConvergenceWarning):
        stopped = problem.solve("native", max_iter=1)
    assert stopped.coef.min() >= 1 - 1e-7 and stopped.coef.sum() == approx(7)
    assert stopped.objective * (1 - stopped.gap) <= problem.solve().objective < stopped.objective


def test_constraints_that_cannot_be_met_are_reported():
    problem = rr.Problem(*data(50, 6), constraints=lambda b: [b >= 1, cp.sum(b) == 1])
    with pytest.raises(rr.InfeasibleError):
        problem.solve("native")


def test_the_scaling_maps_slacks_to_multipliers_and_steps_end_on_the_boundary():
    rng, cones = np.random.default_rng(0), Cones(2, [3, 1, 5])
    s, z = (cones.pushed_inside(rng.standard_normal(11), np.full(5, 0.1)) for _ in range(2))
    assert Scaling(cones, s, z).weighted(s) == approx(z)
    for change in rng.standard_normal((20, 11)):
        end = s + cones.longest_step(s, change) * change
        rooms = [part[0] - np.linalg.norm(part[1:]) for part in np.split(end, [1, 2, 5, 6])]
        assert min(rooms) == approx(0, abs=1e-12)


@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError()], ids=repr)
def test_the_conic_route_certifies_on_all_rows_what_it_solves_on_few(loss):
    (X, y), w = data(80, 6), np.linspace(0.1, 3, 80)

    def constraints(b):
        return [cp.log_sum_exp(b) <= 1]

    problem = rr.Problem(X, y, loss=loss, sample_weight=w, constraints=constraints)
    solution, best = problem.solve(), by_hand(X, y, loss, lambda b: 0, w, lambda b: 0, constraints)
    assert solution.solver == "clarabel" and solution.gap <= 1e-8
    assert solution.objective == approx(best, rel=1e-6) and len(solution.dual) == 80


@pytest.mark.parametrize("seed", range(4))
def test_classes_that_barely_overlap_are_certified_under_constraints(seed):
    """Newton's method needs dozens of steps here, which the barrier has to wait for."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 1)) + 1e-3 * rng.normal(size=(5000, 6))
    X[rng.choice(5000, 20), rng.integers(6, size=20)] += 100
    y = X[:, :3].sum(axis=1) + 0.01 * rng.normal(size=5000) > 0
    posed = partial(rr.Problem, X, y, loss=rr.Logistic(), penalty=1e-7 * rr.L2())
    solution = posed(constraints=lambda b: [b[0] - b[1] == 1]).solve(solver="native")
    assert solution.status == "optimal" and solution.coef[0] - solution.coef[1] == approx(1)
    assert posed().solve().objective <= solution.objective
