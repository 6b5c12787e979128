"""A fit in blocks is the fit in memory, after a few passes."""

import pickle
from fractions import Fraction

import cvxpy as cp
import dask
import dask.array as da
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg._data.blocks import BlockData, survey
from robustreg.solvers._certificate import gap_scale
from robustreg.solvers.blocks import _band
from tests.passes import Counted, scaled_down

N = 12_000
rng = np.random.default_rng(0)
NORMAL, LEVELS = rng.normal(size=(N, 3)), np.eye(3)[rng.integers(3, size=N)]
ORDER = np.argsort(NORMAL[:, 0])
X = np.c_[NORMAL * [1, 100, 0.01] + 1000, LEVELS][ORDER]
y = (NORMAL @ [1, -2, 0] + LEVELS[:, 0] + rng.standard_t(3, N))[ORDER]
WEIGHTS = rng.integers(0, 4, N).astype(float)
SPREAD = X.std(axis=0)

CASES = {
    "least squares": ({}, 4),
    "columns": ({"uncertainty": rr.FeatureWise(0.05 * SPREAD, per_sample=True)}, 4),
    "offset": ({"uncertainty": rr.Offset(rr.Covariance(np.diag(SPREAD**2)))}, 4),
    "offset box": ({"uncertainty": rr.Offset(rr.EntryWise(0.1 * SPREAD))}, 4),
    "offset ℓ1": ({"uncertainty": rr.Offset(rr.FeatureWise(1e3 * SPREAD, rr.L1()))}, 4),
    "lasso": ({"loss": rr.SquaredError(), "penalty": 0.1 * rr.L1(SPREAD)}, 4),
    "no intercept": ({"fit_intercept": False}, 4),
    "median": ({"loss": rr.L1()}, 8),
    "robust quantile": ({"loss": rr.Quantile(0.9), "uncertainty": rr.FeatureWise(SPREAD)}, 8),
    "tube": ({"loss": rr.EpsilonInsensitive(0.3), "bounds": (-0.01, 0.5)}, 12),
    "huber": ({"loss": rr.Huber(), "penalty": 0.02 * rr.L1(SPREAD)}, 12),
    "expectile": ({"loss": rr.Expectile(0.8), "constraints": lambda c: [cp.sum(c[:2]) == 0]}, 12),
    "logistic": ({"loss": rr.Logistic()}, 12),
    "box": ({"loss": rr.Logistic(), "uncertainty": rr.EntryWise(0.1 * SPREAD)}, 12),
    "hinge": ({"loss": rr.Hinge(), "penalty": 0.01 * rr.L1(SPREAD)}, 12),
}


small_scale = scaled_down(600, 300)


def response_for(declared):
    return np.where(y > 1, "yes", "no") if getattr(declared.get("loss"), "margin", False) else y


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", CASES)
def test_the_gap_holds_on_all_the_rows(name, weights):
    (declared, most), counted = CASES[name], Counted(X)
    labels = response_for(declared)
    lazy = da.from_array(labels, 5000)
    solution = rr.Problem(counted.array, lazy, sample_weight=weights, **declared).solve()
    assert solution.status == "optimal" and counted.passes <= most
    whole = rr.Problem(X, labels, sample_weight=weights, **declared)
    assert whole.objective(solution.coef, solution.intercept) == approx(solution.objective, 1e-8)
    assert solution.objective * (1 - solution.gap) <= whole.solve().objective * (1 + 1e-11)
    assert solution.residuals == approx(whole.y - solution.predict(X), abs=1e-8)


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.3), rr.Huber()], ids=repr)
def test_the_dual_vector_proves_the_objective(loss):
    solution = rr.Problem(da.from_array(X, (5000, 2)), y, loss=loss, sample_weight=WEIGHTS).solve()
    u = solution.dual
    assert y @ u == approx(solution.objective, rel=1e-7) and not u[WEIGHTS == 0].any()
    assert np.abs(u @ (X - X.mean(axis=0)) / SPREAD).max() <= 1e-9 * np.abs(u).sum()


@pytest.mark.parametrize("design", [LEVELS, NORMAL], ids=["discrete", "continuous"])
def test_more_ties_than_a_band_holds(design):
    counts = np.random.default_rng(1).poisson(0.3 + 0.1 * (design[:, 0] > 0)).astype(float)
    solution = rr.Problem(da.from_array(design, (5000, -1)), counts, loss=rr.Quantile(0.4)).solve()
    expected = rr.Problem(design, counts, loss=rr.Quantile(0.4)).solve().objective
    assert solution.status == "optimal" and solution.objective == approx(expected, rel=1e-8)


def test_rounded_data_with_more_distinct_ties_than_a_band_holds(monkeypatch):
    monkeypatch.setattr(_band, "_BAND_ENTRIES", 20 * 60)
    monkeypatch.setattr(_band, "ENOUGH_ROWS", 0)
    design = NORMAL.round(1)
    response = (NORMAL.sum(axis=1) + np.random.default_rng(3).normal(size=N)).round()
    counted = Counted(design)
    solution = rr.Problem(counted.array, response, loss=rr.Quantile(0.6)).solve()
    expected = rr.Problem(design, response, loss=rr.Quantile(0.6)).solve().objective
    assert solution.status == "optimal" and solution.objective == approx(expected, rel=1e-8)
    assert counted.passes <= 8


def test_mostly_zero_y_on_many_columns_takes_few_passes(monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 25 * 80**2)  # 25 rows a column, as at 200.
    rng, n = np.random.default_rng(1), 200_000
    design, loss = rng.normal(size=(n, 80)), rr.Quantile(0.7)
    response = np.exp(design[:, 0] / 4 + rng.normal(size=n)) * (rng.random(n) > 0.7)
    counted = Counted(design, (1000, 99_000, 100_000))
    solution = rr.Problem(counted.array, response, loss=loss).solve()
    expected = rr.Problem(design, response, loss=loss).solve().objective
    assert solution.status == "optimal" and solution.objective == approx(expected, rel=1e-8)
    assert counted.passes <= 8


def awkward_rows(name):
    rng = np.random.default_rng(4)
    design, chance, noise = np.c_[NORMAL, LEVELS], rng.random(N), rng.normal(size=N)
    is_claim = chance > LEVELS @ [0.95, 0.85, 0.1]
    if name == "claims":
        return design, np.exp(NORMAL[:, 0] / 4 + noise) * is_claim, None
    if name == "gap":
        return NORMAL, NORMAL[:, 0] + 0.3 * noise + 4 * (chance < 0.3), None
    return NORMAL, NORMAL[:, 0] + noise, np.where(np.arange(N) < 2, 1e7, 1.0)


@pytest.mark.parametrize("strength", [0, 0.002])
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("claims", rr.Quantile(0.7)),
        ("claims", rr.Huber()),
        ("gap", rr.Quantile(0.7)),
        ("two heavy rows", rr.Huber()),
    ],
    ids=str,
)
def test_ties_gaps_and_heavy_rows_are_proved_in_a_few_passes(name, loss, strength):
    design, response, weights = awkward_rows(name)
    declared = {"loss": loss, "penalty": strength * rr.L1(), "sample_weight": weights}
    counted = Counted(design)
    solution = rr.Problem(counted.array, response, **declared).solve()
    assert solution.status == "optimal" and counted.passes <= 8
    # The bound again, from the definition of the dual problem.
    u, shares = solution.dual, (np.ones(N) if weights is None else weights)
    scores = u * shares.sum() / shares
    low, high = (-1.35, 1.35) if loss == rr.Huber() else (-0.3, 0.7)
    assert low - 1e-9 <= scores.min() and scores.max() <= high + 1e-9 and u @ scores <= 1 + 1e-9
    assert abs(u.sum()) <= 1e-11 and np.abs(u @ design).max() <= strength + 1e-11
    whole = rr.Problem(design, response, **declared)
    assert response @ u == approx(whole.objective(solution.coef, solution.intercept), rel=2e-8)


def test_huber_changes_method_if_the_sample_was_wrong_about_its_scale():
    rng = np.random.default_rng(5)
    chance, noise = rng.random(N), rng.normal(size=N)
    for exact in (0.44, 0.45, 0.46):  # The scale is zero from about 1 − 1/1.35².
        response, counted = NORMAL[:, 0] + noise * (chance > exact), Counted(NORMAL)
        solution = rr.Problem(counted.array, response, loss=rr.Huber()).solve()
        expected = rr.Problem(NORMAL, response, loss=rr.Huber()).solve().objective
        assert solution.status == "optimal" and solution.objective == approx(expected, rel=2e-8)
        assert counted.passes <= 12


@pytest.mark.parametrize("copies", [1, 2])
def test_a_last_step_within_the_band_has_the_objective_and_ties_of_all_the_rows(copies):
    design, response = np.tile(NORMAL[:2500], (2 * copies, 1)), np.tile(y[:2500], 2 * copies)
    solution = rr.Problem(Counted(design).array, response, loss=rr.Quantile(0.31)).solve()
    r = response - solution.predict(design)
    assert solution.objective == approx(np.maximum(0.31 * r, -0.69 * r).mean(), rel=1e-13)
    assert solution.n_interpolated == np.count_nonzero(np.abs(r) < 1e-9) == 8 * copies


@pytest.mark.parametrize("loss", [rr.Quantile(0.7), rr.Huber()], ids=repr)
def test_a_rare_level_with_a_large_effect_costs_no_more_passes(loss):
    is_rare = np.isin(np.arange(N), [5, 3000, 11_000])
    design, response = np.c_[X[:, :3], is_rare], y + 1e4 * is_rare
    counted = Counted(design)
    solution = rr.Problem(counted.array, response, loss=loss).solve()
    assert solution.status == "optimal" and counted.passes <= 8
    assert solution.objective == approx(rr.Problem(design, response, loss=loss).solve().objective)


def test_the_sample_favours_a_rare_level_but_gives_it_its_true_weight():
    is_rare = np.arange(N) % 200 == 0
    sample = BlockData(Counted(np.c_[NORMAL, is_rare]).array, y, None, False).sample
    assert len(sample.y) <= 600 and sample.X[:, 3].sum() >= 15  # A uniform one would have 3.
    assert np.average(sample.X[:, 3], weights=sample.weights) == approx(1 / 200, rel=0.5)


@pytest.mark.parametrize("loss", [rr.Quantile(0.5), rr.Huber()], ids=repr)
def test_a_gross_outlier_does_not_end_a_fit_early(loss):
    spoiled, declared = np.r_[1e12, y[1:]], {"loss": loss, "penalty": 0.01 * rr.L1(SPREAD[:3])}
    found = rr.Problem(Counted(X[:, :3]).array, spoiled, **declared).solve()
    expected = rr.Problem(X[:, :3], np.r_[1e3, y[1:]], **declared).solve()
    assert found.status == "optimal"
    assert found.coef * SPREAD[:3] == approx(expected.coef * SPREAD[:3], abs=1e-3)


def test_a_path_starts_at_the_critical_scale_where_a_whole_class_ties():
    counted, declared = Counted(NORMAL[ORDER]), {"loss": rr.Hinge(), "penalty": rr.L1()}
    path = rr.Problem(counted.array, y > 1, **declared).path(n_scales=2, min_ratio=0.5)
    expected = rr.Problem(NORMAL[ORDER], y > 1, **declared).critical_scale()
    assert expected * (1 - 1e-7) <= path.scales[0] <= expected * 1.002
    assert not path.coefs[0].any() and path.gaps.max() <= 1e-8 and counted.passes <= 12


def test_rows_that_tie_only_to_single_precision_are_not_folded_as_ties():
    extra = np.abs(y) * (np.random.default_rng(6).random(N) < 0.3)
    response = (NORMAL @ [3, 4, 5] + extra / 4).astype(np.float32).astype(float)
    counted = Counted(NORMAL)
    solution = rr.Problem(counted.array, response, loss=rr.Quantile(0.4)).solve()
    r = response - solution.predict(NORMAL)
    assert solution.status == "optimal" and counted.passes <= 8
    assert response @ solution.dual == approx(np.maximum(0.4 * r, -0.6 * r).mean(), rel=1e-8)


@pytest.mark.parametrize(("loss", "noise"), [(rr.Quantile(0.5), 1), (rr.L2(), 1e-2)], ids=repr)
def test_the_gap_includes_the_rounding_of_a_huge_intercept(loss, noise):
    near = (NORMAL[:, :1] * 1024).round() / 1024
    response = 0.3 * near[:, 0] + noise * np.abs(y) * (np.random.default_rng(7).random(N) < 0.3)
    with pytest.warns(rr.ConvergenceWarning):
        found = rr.Problem(Counted(near + 1e12).array, response, loss=loss).solve()
    intercept = float(Fraction(found.intercept) + Fraction(found.coef[0]) * 10**12)
    unshifted = rr.Problem(near, response, loss=loss)
    excess = unshifted.objective(found.coef, intercept) / unshifted.solve().objective - 1
    assert 1e-8 < excess <= 1.01 * found.gap


def test_huber_fits_a_constant_response():
    solution = rr.Problem(Counted(X).array, np.full(N, 0.1), loss=rr.Huber()).solve()
    assert solution.status == "optimal" and solution.intercept == approx(0.1)


@pytest.mark.parametrize("penalty", [None, 0.01 * rr.L1(SPREAD)])
@pytest.mark.parametrize("exact", [0.5, 0.8])
def test_huber_is_certified_at_a_scale_of_zero(exact, penalty):
    response = np.where(np.random.default_rng(2).random(N) < exact, X[:, 0] - 1000, y)
    counted, declared = Counted(X), {"loss": rr.Huber(), "penalty": penalty}
    solution = rr.Problem(counted.array, response, **declared).solve()
    assert solution.status == "optimal" and counted.passes <= 12
    assert solution.objective == approx(rr.Problem(X, response, **declared).solve().objective, 1e-8)


@pytest.mark.parametrize(
    ("labels", "uncertainty"),
    [
        (X[:, 0] > 1000, None),
        ((y > 1) | (X[:, 3] > 0), None),
        (X[:, 3] > 0, rr.EntryWise(0.1 * SPREAD)),
    ],
    ids=["wholly", "some rows", "under a box"],
)
def test_separable_classes_are_refused_as_in_memory(labels, uncertainty):
    counted = Counted(X)
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(counted.array, labels, loss=rr.Logistic(), uncertainty=uncertainty).solve()
    assert counted.passes <= 12


@pytest.mark.parametrize(("loss", "most"), [(rr.L2(), 2), (rr.Quantile(0.7), 14), (rr.Huber(), 14)])
def test_a_path_shares_its_passes(loss, most):
    counted, declared = Counted(X), {"loss": loss, "penalty": rr.L1(SPREAD)}
    path = rr.Problem(counted.array, y, **declared).path(n_scales=6)
    expected = rr.Problem(X, y, **declared).path(n_scales=6)
    assert counted.passes <= most and not path.coefs[0].any()
    assert path.scales == approx(expected.scales, rel=1e-4)
    assert path.objectives == approx(expected.objectives, rel=1e-4) and path.gaps.max() <= 1e-8


def test_a_dependence_is_noted_and_a_faint_direction_is_not_certified_away():
    assert "not unique" in rr.Problem(da.from_array(X, (5000, -1)), y).solve().summary()
    powers = np.linspace(1950, 2020, N)[:, None] ** np.arange(1, 8)
    with pytest.warns(rr.ConvergenceWarning, match="collinear"):
        assert rr.Problem(da.from_array(powers, (5000, -1)), y).solve().gap > 0.5


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.5)], ids=repr)
def test_data_that_changes_is_not_certified(loss):
    changing = X.copy()
    lazy = da.from_delayed(dask.delayed(lambda: changing)(), X.shape, float)
    problem = rr.Problem(lazy, y, loss=loss)
    changing[7, 0] += 1e-9
    with pytest.raises(rr.SolverError, match="changed"):
        problem.solve()


@pytest.mark.parametrize("loss", [rr.L2(), rr.Huber()], ids=repr)
def test_a_fit_that_runs_out_of_time_is_not_optimal(loss):
    with pytest.warns(rr.ConvergenceWarning):
        assert rr.Problem(Counted(X).array, y, loss=loss).solve(time_limit=1e-9).gap > 0.5


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.5)], ids=repr)
def test_a_pickled_solution_holds_no_rows(loss):
    solution = rr.Problem(da.from_array(X, (5000, -1)), y, loss=loss).solve()
    assert len(solution.residuals) == N
    stored = pickle.dumps(solution)
    assert len(stored) < 3000
    copy = pickle.loads(stored)
    assert copy.predict(X) == approx(solution.predict(X)) and copy.residuals is None
    with pytest.raises(rr.SpecificationError, match="without its data"):
        copy.worst_case()


@pytest.mark.parametrize(
    "declared",
    [
        {"uncertainty": rr.RowWise(0.1)},
        {"uncertainty": rr.EntryWise(relative=0.1), "loss": rr.Quantile(0.5)},
        {"uncertainty": rr.Offset(rr.EntryWise(0.2)), "loss": rr.Logistic()},
        {"loss": rr.TopK(3)},
        {"loss": rr.Lp(3)},
        {"loss": rr.CustomLoss(cp.huber)},
    ],
    ids=repr,
)
def test_what_needs_all_the_rows_is_refused_before_any_is_read(declared):
    counted = Counted(X)
    with pytest.raises(rr.SpecificationError, match=r"X\.compute\(\)"):
        rr.Problem(counted.array, y, **declared)
    assert counted.passes == 0


def test_tools_that_need_all_the_rows_never_see_the_summary():
    problem = rr.Problem(da.from_array(X, (5000, -1)), y, uncertainty=rr.FeatureWise(1.0))
    assert "12,000 rows" in repr(problem) or "12000 rows" in repr(problem)
    for tool in (rr.verify, lambda p: p.solve().worst_case(), lambda p: p.compile().to_cvxpy()):
        with pytest.raises(rr.SpecificationError, match="compute"):
            tool(problem)


@pytest.mark.parametrize("loss", [rr.Quantile(0.8), rr.Huber()], ids=repr)
def test_heavy_tails_do_not_raise_the_floor_of_the_gap(loss):
    """The moments alone would put the loss with no features at about 20 times its value."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    X[rng.choice(len(X), 12), np.arange(12) % 3] = 1e8
    y = X[:, :3] @ [1, -1, 1] + rng.normal(size=len(X))
    blocked, whole = (rr.Problem(given, y, loss=loss) for given in (Counted(X).array, X))
    floor, true_floor = (gap_scale(problem._compiled.model, 0) for problem in (blocked, whole))
    assert floor == approx(true_floor, rel=0.3)


@pytest.mark.parametrize("loss", [rr.Hinge(), rr.Logistic()], ids=repr)
def test_a_rare_class_lowers_the_floor_of_the_gap(loss):
    """The intercept alone leaves a loss that is under a thousandth of that of balanced classes."""
    declared = {"y": y > 3, "loss": loss, "sample_weight": np.where(y > 3, 1e-5, 1)}
    blocked, whole = (rr.Problem(given, **declared) for given in (Counted(X).array, X))
    floor, true_floor = (gap_scale(problem._compiled.model, 0) for problem in (blocked, whole))
    assert floor == approx(true_floor, rel=0.5)
