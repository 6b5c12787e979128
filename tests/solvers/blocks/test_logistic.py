"""Logistic fits in blocks whose classes are separable or nearly so, with small samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg._data.blocks import survey
from robustreg.estimators import GridEdgeWarning, RobustClassifier, inference
from robustreg.solvers.blocks import _logistic, _resampled, _separable, _smooth
from tests.passes import Counted, least_rows, passes_of_a_right_fit

N = 100_000

smallest = least_rows()


def with_rare_levels(seed, noise, n_rows=20_000):
    """Seven levels of about 14 rows each, of which two move the boundary."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=n_rows), rng.random((n_rows, 7)) < 14 / n_rows]
    return X, X[:, :3].sum(axis=1) + noise * rng.normal(size=n_rows) > 0


def with_a_level_of_one_class(tails):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_t(tails, (30_000, 4)), rng.random(30_000) < 0.02]
    return X, (X[:, 0] + rng.logistic(size=len(X)) > 0) | (X[:, -1] == 1)


def is_separable(X, y):
    """By Konis's linear program on all the rows."""
    signed = np.where(y, 1, -1)[:, None] * np.c_[X, np.ones(len(y))]
    return linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-6


def passes_to_refuse(X, y, tol=1e-8, **declared):
    counted = Counted(X)
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(counted.array, y, loss=rr.Logistic(), **declared).solve(tol=tol)
    return counted.passes


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([0, 0.003, 0.03, 1]), st.sampled_from([1e-8, 1e-2]))
def test_just_the_separable_classes_are_refused(seed, noise, tol):
    X, y = with_rare_levels(seed, noise, 6000)
    if is_separable(X, y):
        assert passes_to_refuse(X, y, tol) <= 12
    else:
        assert passes_of_a_right_fit(X, y, tol, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize("uncertainty", [None, rr.EntryWise([1e-4] + [0] * 7)], ids=str)
@pytest.mark.parametrize("seed", [0, 2, 3])
def test_rare_levels_that_barely_overlap(seed, uncertainty):
    X, y = with_rare_levels(seed, 0.01)
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), uncertainty=uncertainty) <= 12


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tailed_columns_that_barely_overlap(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((20_000, 8))
    y = X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"tol": 1e-2},
        {"constraints": lambda b: [b[0] >= 0.1, b[1] - b[0] <= 50]},
        {"bounds": (0, None)},
        {"penalty": rr.L1([0.01] * 4 + [0])},
        {"uncertainty": rr.EntryWise([0.1] * 4 + [0])},
    ],
    ids=lambda declared: "-".join(declared),
)
@pytest.mark.parametrize("tails", [1, 30])
def test_a_level_of_one_class_is_refused(tails, declared):
    assert passes_to_refuse(*with_a_level_of_one_class(tails), **declared) <= 12


@pytest.mark.parametrize(
    "declared", [{"constraints": lambda b: [b[4] <= b[0]]}, {"bounds": (None, 40)}], ids=list
)
def test_a_level_of_one_class_that_is_held_back_is_fitted(declared):
    X, y = with_a_level_of_one_class(30)
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), **declared) <= 12


def test_the_refusal_names_the_levels_that_separate_all_the_rows_and_not_just_the_sample():
    dd = pytest.importorskip("dask.dataframe")
    rng, level = np.random.default_rng(0), np.arange(20_000) % 8
    frame = pd.get_dummies(pd.Series(level).map("l{}".format), drop_first=True, dtype=float)
    y = (rng.random(len(level)) < 0.5) | (level > 3)
    y[[4, 5]] = False  # One row each keeps two more levels from separating.
    with pytest.raises(rr.SpecificationError, match=r"by the columns l6, l7\."):
        rr.Problem(dd.from_pandas(frame, npartitions=3), y, loss=rr.Logistic()).solve()


@pytest.mark.parametrize("labels", [[True, True], [True, False]], ids=str)
def test_a_level_that_the_sample_lacks_is_judged_too(monkeypatch, labels):
    monkeypatch.setattr(survey.Moments, "leverages", lambda _, slab: np.zeros(len(slab.y)))
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(30_000, 20)), np.arange(30_000) < 2]
    y = np.r_[labels, rng.random(len(X) - 2) < 0.5]
    monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 20_000)
    monkeypatch.setattr(_logistic, "_INTACT", np.inf)  # So that the search decides.
    if all(labels):
        passes_to_refuse(X, y)
    else:
        passes_of_a_right_fit(X, y, loss=rr.Logistic())


def test_a_fit_is_not_called_optimal_while_separation_is_undecided(monkeypatch):
    monkeypatch.setattr(_separable, "_MOST_ROUNDS", 0)
    X, y = with_a_level_of_one_class(30)
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(Counted(X).array, y, loss=rr.Logistic()).solve()
    assert solution.status == "inaccurate"


def test_a_wide_fit_proves_overlap_by_its_own_steps(monkeypatch):
    monkeypatch.delattr(_separable, "_unseen")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 120))
    y = X[:, :9].sum(axis=1) + rng.logistic(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 7


@pytest.mark.parametrize("penalty", [None, 1e-6 * rr.L1()], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_classes_that_barely_overlap(seed, penalty):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30_000, 8))
    y = X[:, :3].sum(axis=1) + 0.004 * rng.normal(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), penalty=penalty) <= 12


@pytest.mark.parametrize("size", [1e6, 1e7, 1e8])
def test_far_outliers_on_their_own_side_neither_slow_the_fit_nor_look_separable(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 2))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    X[:4], y[:4] = size * np.array([[1, 0.5], [1, 0.2], [1, 0], [1, 0.1]]), True
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic()) <= 12


@pytest.mark.parametrize(("seed", "n_marked"), [(0, 10_000), (1, 200), (2, 10_000), (3, 200)])
def test_a_level_of_one_class_is_refused_also_beside_a_strong_signal(seed, n_marked):
    rng, is_marked = np.random.default_rng(seed), np.arange(N) < n_marked
    X = np.c_[rng.normal(size=(N, 4)), is_marked]
    y = (30 * X[:, :3].sum(axis=1) + rng.logistic(size=N) > 0) | is_marked
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(Counted(X).array, y, loss=rr.Logistic()).solve()


def test_weights_that_leave_one_class_are_refused():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    y = X[:, 0] + X[::-1, 1] > 0
    with pytest.raises(rr.SpecificationError, match="zero for all of one class"):
        rr.Problem(Counted(X).array, y, loss=rr.Logistic(), sample_weight=1.0 * y).solve()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_codes_for_missing_values_that_are_all_of_one_class(seed, fit_intercept):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 5))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    X[:10, 0], y[:10] = 999_999_999, True
    counted, declared = Counted(X), {"loss": rr.Logistic(), "fit_intercept": fit_intercept}
    solution = rr.Problem(counted.array, y, **declared).solve()
    assert solution.status == "optimal" and counted.passes <= 12
    of_the_rest = rr.Problem(X[10:], y[10:], **declared).solve().objective
    assert 5000 * solution.objective == approx(4990 * of_the_rest, rel=1e-8)


@pytest.mark.parametrize("offset", [5, 100])
def test_rows_that_tie_on_the_boundary_only_to_rounding_do_not_hide_separation(offset):
    rng = np.random.default_rng(6)
    tenths = np.round(4 * rng.normal(size=(5000, 2)))
    score = tenths @ [1, 3]
    y = np.where(score == 0, rng.random(len(score)) < 0.5, score > 0)
    X = np.c_[np.round(tenths / 10 + offset, 1), rng.normal(size=len(y))]
    assert passes_to_refuse(X, y) <= 12
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(X, y, loss=rr.Logistic()).solve()


def test_the_critical_scale_where_only_the_sample_is_separable():
    X, y = with_a_level_of_one_class(30)
    y[X[:, -1].argmax()] = False
    declared = {"loss": rr.Logistic(), "penalty": rr.L1([1] * 4 + [0])}
    found, expected = (rr.Problem(A, y, **declared).critical_scale() for A in (Counted(X).array, X))
    assert found == approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
@pytest.mark.parametrize("n_exceptions", [0, 1, 60])
def test_cross_validation_stops_where_the_training_rows_of_a_fold_are_separable(n_exceptions):
    """With one exception in the level, only the fold that holds it out is."""
    X, y = with_a_level_of_one_class(30)
    y[np.flatnonzero(X[:, -1])[:n_exceptions]] = False
    model = RobustClassifier(cv=3, grid=[0, 0.01], random_state=0).fit(Counted(X).array, y)
    assert (model.alpha_ is not None or model.cv_curve_.stopped == "separated") == (
        n_exceptions < 2
    )


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_fold_that_is_separable_under_its_box_is_not_scored(monkeypatch, seed):
    monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 1_000_000)
    X = np.random.default_rng(seed).normal(size=(4000, 3))
    model = RobustClassifier(cv=3, grid=[1e-5, 1e-4, 0.1], random_state=0)
    model.fit(Counted(X).array, X.sum(axis=1) > 0)
    assert model.alpha_ is not None and model.cv_curve_.losses.max() < 0.2


def with_rare_exceptions(n_levels):
    """Each level has 30 rows, of which one is negative."""
    rng, rows = np.random.default_rng(0), np.arange(5000)
    X = np.c_[rng.normal(size=(5000, 2)), rows[:, None] % 160 == np.arange(n_levels)]
    y = np.where(
        X[:, 2:].any(axis=1), rows // 160 != rows % 160, 2 * X[:, 0] > rng.logistic(size=5000)
    )
    return X, y, rr.L1([1, 1] + [0] * n_levels)


@pytest.mark.filterwarnings("ignore::robustreg.estimators.GridEdgeWarning")
@pytest.mark.parametrize("passed", [np.array, lambda X: Counted(X).array], ids=["memory", "blocks"])
def test_one_separable_fold_does_not_leave_the_search_for_alpha_with_the_empty_model(passed):
    X, y, penalty = with_rare_exceptions(1)
    model = RobustClassifier(scale=0, penalty=penalty, cv=3, grid=5, random_state=0).fit(
        passed(X), y
    )
    assert model.cv_curve_.stopped != "separated" and model.coef_.ravel()[0] == approx(2, abs=0.3)


@pytest.mark.parametrize("passed", [np.array, lambda X: Counted(X).array], ids=["memory", "blocks"])
def test_the_warning_says_so_if_every_fold_is_separable(passed):
    X, y, penalty = with_rare_exceptions(14)
    with pytest.warns(GridEdgeWarning, match="only one tried, because .* separable"):
        RobustClassifier(scale=0, penalty=penalty, cv=2, grid=5, random_state=0).fit(passed(X), y)


def test_inference_on_skewed_columns_warns_as_in_memory():
    rng, messages = np.random.default_rng(21), []
    X, y = np.exp(2 * rng.normal(size=(3000, 3))), rng.random(3000) < 0.5
    for passed in (X, Counted(X, (1000, 2000)).array):
        with pytest.warns(UserWarning, match="fewer than") as caught:
            inference(RobustClassifier(scale=0), passed, y)
        messages.append([str(warning.message) for warning in caught])
    assert messages[0] == messages[1]


def test_the_fit_goes_on_if_a_solver_fails_on_the_drawn_rows(monkeypatch):
    failures = []

    def failing(*_, **__):
        failures.append(1)
        raise rr.SolverError("It failed.")

    monkeypatch.setattr(_logistic.LogisticFit, "_minimum", failing)
    passes_of_a_right_fit(*with_rare_levels(0, 0.03), loss=rr.Logistic())
    assert failures


@pytest.fixture
def as_if_wide(monkeypatch):
    monkeypatch.setattr(_logistic, "_NARROW", 0)
    monkeypatch.setattr(_resampled, "_WIDE", 0)


def with_heavy_tails(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((30_000, 30))
    return X, X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=len(X)) > 0


@pytest.mark.parametrize("seed", [2, 6])
def test_a_wide_fit_draws_at_once_if_its_columns_have_heavy_tails(as_if_wide, seed):
    assert passes_of_a_right_fit(*with_heavy_tails(seed), loss=rr.Logistic()) <= 10


@pytest.mark.parametrize("seed", [4, 9])
def test_a_wide_fit_draws_once_a_step_is_blocked(as_if_wide, monkeypatch, seed):
    monkeypatch.setattr("robustreg.solvers.blocks._setting._HEAVY", np.inf)
    assert passes_of_a_right_fit(*with_heavy_tails(seed), loss=rr.Logistic()) <= 12


def test_wrong_signs_in_rows_that_have_no_loss_leave_the_dual_feasible(monkeypatch):
    derivatives = _smooth.Boxed.derivatives

    def flipped(self, r, scale):
        slopes, curvatures = derivatives(self, r, scale)
        return np.where(np.abs(slopes) < 1e-22, -slopes, slopes), curvatures

    monkeypatch.setattr(_smooth.Boxed, "derivatives", flipped)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y, declared = X[:, 0] + 0.05 * rng.normal(size=len(X)) > 0, {"penalty": 1e-6 * rr.L1()}
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), **declared) <= 12
    dual = rr.Problem(Counted(X).array, y, loss=rr.Logistic(), **declared).solve().dual
    assert (dual * np.where(y, 1, -1) >= 0).all()


@pytest.mark.parametrize(
    "declared", [{"penalty": 1e-3 * rr.L1()}, {"uncertainty": rr.RowWise(0.01)}], ids=str
)
@pytest.mark.parametrize("seed", range(2))
def test_a_step_along_a_full_set_of_dummies_keeps_its_level(seed, declared):
    """About their medians the dummies add up to 1, so such a step moves every margin."""
    rng = np.random.default_rng(seed)
    level = rng.integers(5, size=20_000)
    X = np.c_[rng.normal(size=len(level)), np.eye(5)[level]]
    y = X[:, 0] + 2 * (level == 0) + rng.logistic(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), **declared) <= 8


def test_one_heavy_tailed_column_does_not_make_an_easy_fit_draw(monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ENTRIES", 20_000)
    monkeypatch.delattr("robustreg.solvers.blocks._resampler.Resampler.of")
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(0, 3, 30_000), rng.normal(size=(30_000, 3))]
    y = X[:, 1] + rng.logistic(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), penalty=1e-3 * rr.L1(X.std(axis=0))) <= 6
