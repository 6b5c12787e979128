"""Paths, many levels and resamples of a quantile regression, against HiGHS and brute force."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.compiler import Point
from robustreg.estimators import StructuredQuantileRegressor, bootstrap
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._inference.refits import Refits
from robustreg.problem import model_of
from robustreg.solvers import Settings, Solver, simplex
from robustreg.solvers.simplex._certificate import Tasks, certify
from robustreg.solvers.simplex._kernels import sequence

pytestmark = pytest.mark.filterwarnings("ignore:.*(are not unique|alpha is too large)")

LEVELS = [1e-4, 0.01, 0.1, 0.2, 0.25, 0.5, 0.6, 0.75, 0.9, 0.99, 0.9999]
DESIGNS = ["plain", "ties", "counts", "one-hot", "copies", "repeats", "units", "outlier"]


def data(kind="plain", n=60, m=6):
    rng = np.random.default_rng(n + m)
    X = rng.normal(size=(n, m))
    if kind in ("ties", "counts"):
        X = rng.poisson(1, (n, m)).astype(float)
    elif kind == "one-hot":
        X = np.hstack([np.eye(3)[rng.integers(3, size=n)] for _ in range(m // 3)])
    elif kind == "copies":
        X[:, -2:] = np.c_[-2 * X[:, 0], X[:, 0] + X[:, 1]]
    y = X[:, 0] - 2 * X[:, 1] + rng.standard_t(3, n)
    if kind in ("ties", "one-hot"):
        y = y.round()
    elif kind == "counts":
        y = rng.poisson(0.5 + X[:, 0] / 2).astype(float)
    elif kind == "repeats":
        X, y = X[np.arange(n) % 20], y[np.arange(n) % 20]
    elif kind == "units":
        X, y = (X + 50) * np.geomspace(0.01, 100, m), y + 1000
    elif kind == "outlier":
        y[0] = 1e5
    return X, y


def objective(X, y, tau, prices, coef, intercept, weights=None):
    r = y - X @ coef - intercept
    loss = np.average(np.maximum(tau * r, (tau - 1) * r), weights=weights)
    return loss + np.sum(prices * np.abs(coef))


def highs(X, y, tau, prices, weights=None, fit_intercept=True):
    n, m = X.shape
    weights, prices = np.ones(n) if weights is None else weights, np.broadcast_to(prices, m)
    A = sp.hstack([X, np.full((n, 1), 1.0 * fit_intercept), sp.eye_array(n)])
    costs = [np.r_[prices * weights.sum(), 0, side * weights] for side in (tau, 1 - tau)]
    x = np.subtract(*linprog(np.ravel(costs), A_eq=sp.hstack([A, -A]), b_eq=y).x.reshape(2, -1))
    return objective(X, y, tau, prices, x[:m], x[m] * fit_intercept, weights)


@pytest.fixture
def single_fits(monkeypatch):
    """The scales that the ordinary solver was given."""
    scales, solve = [], Solver.solve

    def counted(self, scale=1.0, start=None):
        scales.append(scale)
        return solve(self, scale, start)

    monkeypatch.setattr(Solver, "solve", counted)
    # The warning about an empty fit would solve more, to say which strength is too large.
    monkeypatch.setattr(Fitter, "critical_scale", lambda self: 0.0)
    return scales


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize(("tau", "fit_intercept"), [(0.5, True), (0.02, True), (0.8, False)])
def test_a_path_is_what_highs_finds(kind, tau, fit_intercept, single_fits):
    (X, y), prices = data(kind), np.array([1, 2, 0, 0.5, 1, 3])
    weights = None if tau == 0.5 else np.arange(60) % 4
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    problem = rr.Problem(X, y, loss=rr.Quantile(tau), penalty=rr.L1(prices), **options)
    path = problem.path(scales=np.geomspace(1, 1e-3, 10))
    assert not single_fits and path.gaps.max() <= 1e-8
    for at in (0, 4, 9):
        stated = X, y, tau, path.scales[at] * prices
        reached = objective(*stated, path.coefs[at], path.intercepts[at], weights)
        assert reached == approx(highs(*stated, weights, fit_intercept), rel=1e-8)
        assert path[at].objective == approx(reached, rel=1e-10)


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_many_levels_are_what_highs_finds(kind, alpha, single_fits):
    (X, y), levels = data(kind), np.roll(LEVELS, 3)
    stored = sp.csr_array(X) if kind == "counts" else X
    model = StructuredQuantileRegressor(levels, alpha=alpha).fit(stored, y)
    assert not single_fits and model.gap_.max() <= 1e-8
    for tau, *fit in list(zip(levels, model.coef_, model.intercept_, strict=True))[::2]:
        assert objective(X, y, tau, alpha, *fit) <= highs(X, y, tau, alpha) * (1 + 1e-8)


@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), min_size=5, max_size=9))
def test_on_a_small_lattice_each_level_is_the_best_plane_through_three_points(points):
    # So many points share a plane that most vertices are degenerate.
    points = np.array([*points, (0, 0, 0), (1, 0, 0), (0, 1, 1)], float)
    X, y, A = points[:, :2], points[:, 2], np.c_[points[:, :2], np.ones(len(points))]
    triples = np.array(list(itertools.combinations(range(len(y)), 3)))
    triples = triples[np.abs(np.linalg.det(A[triples])) > 0.5]
    r = y - np.linalg.solve(A[triples], y[triples, None])[..., 0] @ A.T
    model = StructuredQuantileRegressor(LEVELS, alpha=0).fit(X, y)
    for tau, *fit in zip(LEVELS, model.coef_, model.intercept_, strict=True):
        least = np.maximum(tau * r, (tau - 1) * r).mean(axis=1).min()
        assert objective(X, y, tau, 0, *fit) == approx(least, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("kind", ["plain", "counts"])
def test_on_tall_data_the_rows_outside_the_band_are_accounted_for(kind, single_fits):
    X, y = data(kind, 6000, 3)
    model = StructuredQuantileRegressor(LEVELS, alpha=0).fit(X, y)
    assert not single_fits
    for at in (0, 2, 5, 9):
        single = rr.Problem(X, y, loss=rr.Quantile(LEVELS[at])).solve()
        reached = objective(X, y, LEVELS[at], 0, model.coef_[at], model.intercept_[at])
        assert reached == approx(single.objective, rel=2e-8)


def test_a_wide_path_has_exact_zeros(single_fits):
    X, y = data(n=25, m=60)
    path = rr.Problem(X, y, loss=rr.L1(), penalty=rr.L1()).path(scales=np.geomspace(30, 0.1, 15))
    assert not single_fits and not path.coefs[0].any()
    assert np.count_nonzero(path.coefs, axis=1).max() == 24
    assert path[-1].objective == approx(50 * highs(X, y, 0.5, 0.1 / 50), rel=1e-8)


def test_each_level_has_its_own_strength(single_fits):
    (X, y), alphas = data(), np.resize([0, 0.1, 0.001], len(LEVELS))
    model = StructuredQuantileRegressor(LEVELS, alpha=alphas, standardize=True).fit(X, y)
    assert not single_fits
    for tau, alpha, *fit in zip(LEVELS, alphas, model.coef_, model.intercept_, strict=True):
        stated = X, y, tau, alpha * X.std(axis=0)
        assert objective(*stated, *fit) == approx(highs(*stated), rel=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        StructuredQuantileRegressor(0.43, alpha=0),
        StructuredQuantileRegressor(0.43, alpha=0, fit_intercept=False),
        StructuredQuantileRegressor([0.71, 0.23], alpha=[0, 0.0123]),
        StructuredQuantileRegressor(0.43, alpha=0.0123, standardize=True),
        StructuredQuantileRegressor(0.43, alpha=0.0123, penalty=rr.L1([0, 1, 2, 1.7, 0])),
    ],
    ids=["plain", "no intercept", "two levels", "standardized", "free features"],
)
def test_resamples_are_the_fits_of_the_rows_drawn(model, single_fits, monkeypatch):
    # Some resamples lose the indicator, and some lose what tells the fourth column from a sum.
    (X, y), rows = data(m=3), np.arange(60)
    X = np.c_[X, X[:, 0] + X[:, 1] + (rows == 5), rows == 9]
    options = {"sample_weight": 1 + np.sin(rows), "clusters": rows // 2, "n_resamples": 8}
    together = bootstrap(model, X, y, **options)
    assert len(single_fits) == np.size(together.intercept)
    monkeypatch.setattr(Refits, "task_size", lambda self: 1)
    singly = bootstrap(model, X, y, **options)
    assert together.coefs == approx(singly.coefs, abs=1e-7)
    assert together.intercepts == approx(singly.intercepts, abs=1e-7)
    assert (together.selection_frequency == singly.selection_frequency).all()
    assert together.constant_frequency[-1] == singly.constant_frequency[-1] > 0


def test_among_tied_optima_a_resample_does_not_depend_on_the_one_before():
    (X, y), weights = data("one-hot"), np.random.default_rng(0).poisson(1, (30, 60)) / 60
    program = simplex.LinearProgram.of(model_of(rr.Problem(X, y, loss=rr.Quantile(0.5))))
    forwards, backwards = (
        simplex.Simplex(program, Settings()).fit(np.ones((30, 1)), None, weights[::step])
        for step in (1, -1)
    )
    assert forwards.coefs == approx(backwards.coefs[::-1], abs=1e-9)


def test_a_direction_that_is_only_nearly_lost_gets_no_bound():
    # Without the first row the two columns differ by 1e-9·y, which fits y far better.
    X, y = data(m=2)
    X[:, 1] = X[:, 0] + 1e-9 * y + (np.arange(60) == 0)
    program = simplex.LinearProgram.of(model_of(rr.Problem(X, y, loss=rr.Quantile(0.5))))
    weights = np.array([np.ones(60), np.arange(60) > 0]) / 60
    batch = simplex.Simplex(program, Settings()).fit(np.ones((2, 1)), None, weights)
    assert batch.gaps[0] <= 1e-8 and batch.bounds[1] == 0


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e-2, 1, np.nan]))
def test_no_point_and_no_multipliers_give_a_false_bound(seed, error):
    (X, y), rng = data(n=20, m=3), np.random.default_rng(seed)
    tau, weights, prices = rng.uniform(0.05, 0.95), rng.poisson(2, (1, 20)), np.r_[0, 0.02, 0.1]
    model = model_of(rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=rr.L1(prices)))
    program, shares = simplex.LinearProgram.of(model), weights / weights.sum()
    best = simplex.Simplex(program, Settings()).fit(np.ones((1, 1)), [tau], shares)
    slopes = best.duals / shares.clip(1e-9) + error * rng.normal(size=20)
    coefs = best.coefs + np.nan_to_num(error) * rng.normal(size=3)
    tasks = Tasks(np.array([tau]), shares, prices[None, 1:])
    found = certify(program, tasks, coefs, best.levels, slopes)
    least = highs(X, y, tau, prices, weights[0])
    assert found.bounds[0] <= least * (1 + 1e-12) and best.bounds[0] == approx(least, rel=1e-9)


def test_a_far_outlier_does_not_hide_a_poor_fit():
    X, y = data()
    y[0] = 1e13
    program = simplex.LinearProgram.of(model_of(rr.Problem(X, y, loss=rr.Quantile(0.5))))
    best = simplex.Simplex(program, Settings()).fit(np.ones((1, 1)))
    tasks = Tasks(np.array([0.5]), program.weights, np.zeros((1, 0)))
    poor = certify(program, tasks, best.coefs + 0.01, best.levels, best.duals / program.weights)
    assert best.gaps[0] <= 1e-8 < 1e-4 < poor.gaps[0]


def test_the_gap_covers_the_rounding_of_the_reported_intercept():
    X, y = data()
    X, y = X + 1e10, y + 1e11
    model = model_of(rr.Problem(X, y, loss=rr.Quantile(0.5)))
    (batch,) = simplex.along_path(model, np.ones(len(LEVELS)), Settings(), None, LEVELS)
    for at, tau in enumerate(LEVELS):
        coef = batch.coefs[at]
        intercept = model.intercept(Point(coef, batch.levels[at]))
        reached = objective(X.astype(np.longdouble), y, tau, 0, coef, intercept)
        assert reached - batch.bounds[at] <= 2 * batch.gaps[at] * batch.objectives[at]


def test_what_the_kernel_gets_wrong_goes_to_the_ordinary_solver(monkeypatch):
    (X, y), solve = data(), sequence.solve
    levels, median = (StructuredQuantileRegressor(tau, alpha=0.01) for tau in (LEVELS, 0.43))

    def fits():
        path = rr.Problem(X, y, loss=rr.Quantile(0.43), penalty=rr.L1()).path(scales=[0.1, 0.01])
        resamples = bootstrap(median, X, y, n_resamples=3)
        return np.r_[path.coefs, levels.fit(X, y).coef_, resamples.coefs]

    def faulty(*arguments):
        ending, xs = solve(*arguments), arguments[-2]
        xs += 0.01
        return ending

    expected = fits()
    monkeypatch.setattr(sequence, "solve", faulty)
    assert fits() == approx(expected, abs=1e-6)


def test_the_kernel_returns_to_python_within_a_long_fit_and_goes_on(monkeypatch):
    # That is when Ctrl-C and the time limit are seen. As plain Python it reads WORK afresh.
    (X, y), solve, returns = data(), sequence.solve.py_func, []
    problem = rr.Problem(X, y, loss=rr.Quantile(0.43), penalty=rr.L1())
    expected = problem.path(scales=[0.01])

    def counted(*arguments):
        returns.append(solve(*arguments))
        return returns[-1]

    monkeypatch.setattr(sequence, "WORK", 1)
    monkeypatch.setattr(sequence, "solve", counted)
    assert problem.path(scales=[0.01]).coefs == approx(expected.coefs, abs=1e-12)
    assert returns[:3] == [(0, False)] * 3 and returns[-1] == (1, False)


def test_past_the_deadline_no_fit_is_started():
    model = model_of(rr.Problem(*data(), loss=rr.Quantile(0.5), penalty=rr.L1()))
    late = replace(Settings(), deadline=-np.inf)
    assert list(simplex.along_path(model, np.array([0.1, 0.01]), late, None)) == []


def test_threads_that_share_a_problem_get_the_same_path():
    problem = rr.Problem(*data(n=400), loss=rr.Quantile(0.3), penalty=rr.L1())
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: problem.path(n_scales=30).coefs, range(3)))
    assert (np.array(paths) == problem.path(n_scales=30).coefs).all()
