"""Logistic fits in blocks whose classes are separable but for a box or a faint penalty."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import entr

import robustreg as rr
from robustreg.solvers.blocks import _separable, _subset
from tests.passes import Counted, least_rows, passes_of_a_right_fit

smallest = least_rows()


@pytest.mark.parametrize("seed", [11, 17, 31])
def test_a_level_that_only_its_box_holds_back(seed):
    """Its coefficient has almost no curvature, so the box's width jumps with the multiplier."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_cauchy((20_000, 8)), rng.random(20_000) < 0.05]
    scores = X[:, :3].sum(axis=1)
    y = (scores > np.quantile(scores, 0.99)) | (X[:, -1] == 1)
    assert passes_of_a_right_fit(X, y, loss=rr.Logistic(), uncertainty=rr.EntryWise(0.01)) <= 12


def counts(seed):
    """Parts of a size that sets the class. Fewer rows than columns keep any curvature."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(10, 1.2, (3500, 1))
    parts = (sizes * rng.dirichlet([30, 2, 1, 0.3, 0.3], len(sizes))).round()
    return np.c_[parts, rng.random((3500, 9))], sizes[:, 0] > np.quantile(sizes, 0.8)


FAINT = {"loss": rr.Logistic(), "penalty": 1e-5 * rr.L1(), "uncertainty": rr.EntryWise(0.01)}


@pytest.mark.parametrize("seed", [5, 6, 7, 10])
def test_counts_that_separate_the_classes_are_certified(seed):
    (X, y), floor = counts(seed), 1e-4 * np.log(2)  # The floor of the gap is at most this.
    counted, least = Counted(X), rr.Problem(X, y, **FAINT).solve().objective
    solution = rr.Problem(counted.array, y, **FAINT).solve()
    assert solution.status == "optimal" and counted.passes <= 12
    assert least * (1 - 1e-9) <= solution.objective <= least * (1 + 1e-12) + solution.gap * floor


def test_the_dual_vector_of_the_drawn_rows_proves_the_bound_on_all(monkeypatch):
    monkeypatch.setattr("robustreg.solvers.blocks._newton.NewtonFit._check", lambda *_: False)
    X, y = (np.repeat(values, 2, axis=0) for values in counts(5))
    weights, signs = np.resize([1.0, 2.0, 0.0], len(y)), np.where(y, 1, -1)
    solution = rr.Problem(Counted(X).array, y, sample_weight=weights, **FAINT).solve()
    u, shares = solution.dual, weights / weights.sum()
    assert solution.status == "optimal" and 0 < np.count_nonzero(u) < len(u) / 4
    assert (u * signs >= 0).all() and not u[weights == 0].any()
    assert abs(u.sum()) <= 1e-12 * np.abs(u).sum()
    assert np.abs(u @ (X - X.mean(axis=0))).max() <= (1e-5 + 0.01 * np.abs(u).sum()) * (1 + 1e-7)
    chances = np.abs(u) / np.where(weights > 0, shares, 1)
    assert shares @ (entr(chances) + entr(1 - chances)) == approx(solution.objective, rel=1e-7)


def test_the_drawn_rows_are_not_solved_while_the_others_have_a_loss(monkeypatch):
    monkeypatch.delattr(_subset.Subset, "model")
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((20_000, 8))
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X)) > 0
    assert passes_of_a_right_fit(X, y, **FAINT) <= 12


@pytest.mark.parametrize("seed", [0, 1, 2, 6, 33, 39, 60])
def test_gifts_that_mark_the_givers(seed):
    """Many equal rows hold all of the curvature, so the scale has a direction with none."""
    rng = np.random.default_rng(seed)
    gifts = rng.choice([0, 2, 5, 10, 25], 5000, p=[0.6, 0.02, 0.08, 0.2, 0.1])
    X = np.c_[gifts > 0, rng.integers(0, 5, (5000, 3)), rng.lognormal(3, 1, 5000).round()]
    declared = {"penalty": 1e-4 * rr.L2(), "uncertainty": rr.EntryWise(0.1)}
    assert passes_of_a_right_fit(X, gifts > 0, loss=rr.Logistic(), **declared) <= 12


def test_separable_classes_are_refused_also_if_the_search_finds_no_fit(monkeypatch):
    def failing(*_):
        raise rr.SolverError("It failed.")

    monkeypatch.setattr(_separable, "Solver", failing)
    X = np.random.default_rng(0).normal(size=(6000, 3))
    X[:, 0] += 0.05 * np.sign(X[:, 0])
    declared = {"loss": rr.Logistic(), "uncertainty": rr.EntryWise(0.01)}
    with pytest.raises(rr.SpecificationError, match="separable"):
        rr.Problem(Counted(X).array, X[:, 0] > 0, **declared).solve()
