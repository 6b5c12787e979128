"""Logistic fits in blocks whose classes are separable or nearly so, with small samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import robustreg as rr
from robustreg._data.blocks import survey
from robustreg.solvers.blocks import _logistic, _separable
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
