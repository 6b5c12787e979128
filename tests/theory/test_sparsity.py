"""Theorems 5, 5′ and 6, each checked by solving the problems that it speaks of."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.theory import provably_zero, why_zero

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6)) + 3
Y = X[:, :2] @ [3, -2] + RNG.normal(size=40)
WEIGHTS = np.arange(40) % 3
GROUPS = rr.GroupL2([0, 0, 1, 1, 2, 2])

PROBLEMS = {
    "feature-wise": {"uncertainty": rr.FeatureWise([1, 2, 2, 3, 2, 4])},
    "weighted": {"uncertainty": rr.FeatureWise(0.4, per_sample=True), "sample_weight": WEIGHTS},
    "l1": {"loss": rr.L1(), "uncertainty": rr.FeatureWise(14, norm=rr.L1())},
    "l3": {"loss": rr.Lp(3), "uncertainty": rr.FeatureWise(1.5, norm=rr.Lp(3))},
    "quantile": {"loss": rr.Quantile(0.3), "uncertainty": rr.FeatureWise(2.5)},
    "squared": {"loss": rr.SquaredError(), "uncertainty": rr.FeatureWise(2.5)},
    "groups": {"uncertainty": rr.NormCoupled(GROUPS.dual(), 3)},
    "cardinality": {"uncertainty": rr.Cardinality(4, 2.5)},
    "polytope": {"uncertainty": rr.Polytope(np.r_[np.eye(6), np.ones((1, 6))], [2.5] * 6 + [12])},
    "lasso": {"loss": rr.SquaredError(), "penalty": 0.4 * rr.L1()},
    "k-support": {"penalty": 3 * rr.KSupport(2)},
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_perturbation_makes_the_features_irrelevant(name):
    problem = rr.Problem(X, Y, **PROBLEMS[name])
    reason, fit = why_zero(problem), problem.solve()
    delta = reason.perturbation()
    assert list(reason.features) == list(np.flatnonzero(fit.coef == 0)) != []
    assert not delta[:, fit.support].any()
    if problem.uncertainty is not None:
        weights = problem.sample_weight
        assert reason.in_set == problem.uncertainty.contains(delta, sample_weight=weights)
        assert reason.in_set or name == "quantile"
    # Adding the moved columns again, exact and unpenalized, must gain nothing.
    plain = problem.replace(loss=rr.L2()) if name == "squared" else problem
    regularizer = plain.compile().regularizer.on(range(6))
    offered = np.c_[X, (X + delta)[:, reason.features]]
    free = plain.replace(X=offered, uncertainty=None, penalty=regularizer)
    assert free.solve().objective == approx(plain.solve().objective, rel=1e-6)
    unmoved = free.replace(X=np.c_[X, X[:, reason.features]])
    assert unmoved.solve().objective < 0.999 * plain.solve().objective


@pytest.mark.parametrize("name", ["feature-wise", "weighted", "l3", "groups", "lasso", "k-support"])
def test_the_margin_is_just_how_far_a_column_can_move(name):
    problem = rr.Problem(X, Y, **PROBLEMS[name])
    reason = why_zero(problem)
    at, worst = reason.features[0], np.zeros(X.shape)
    worst[:, at] = -reason.perturbation()[:, at] / reason.distances[0] * reason.margins[0]
    assert problem.replace(X=X + 0.98 * worst).solve().coef[at] == 0
    assert problem.replace(X=X + 1.02 * worst).solve().coef[at] != 0


@given(st.integers(0, 10**6))
def test_a_larger_radius_pays_for_moving_a_column_further(seed):
    rng, problem = np.random.default_rng(seed), rr.Problem(X, Y, uncertainty=rr.FeatureWise(2.5))
    reason, extra, moves = why_zero(problem), np.zeros(6), rng.normal(size=X.shape)
    assert reason.margins + reason.distances == approx(2.5)
    lengths = np.zeros(6)
    extra[reason.features] = rng.exponential(3, len(reason.features))
    lengths[reason.features] = extra[reason.features] + 0.99 * reason.margins
    moved = X + moves / np.linalg.norm(moves, axis=0) * lengths
    fit = rr.Problem(moved, Y, uncertainty=rr.FeatureWise(2.5 + extra)).solve()
    assert fit.coef == approx(reason.coef, abs=1e-3)


def test_features_by_name():
    frame = pd.DataFrame(X, columns=[*"abcde", "<b>"])
    problem = rr.Problem(frame, Y, uncertainty=rr.FeatureWise({"a": 0, ...: 2.5}))
    reason = pickle.loads(pickle.dumps(why_zero(problem, ["<b>"])))
    assert list(np.flatnonzero(reason.perturbation().any(axis=0))) == [5]
    assert "<b>" in repr(reason) and "&lt;b&gt;" in reason._repr_html_()
    with pytest.raises(rr.SpecificationError, match="'a', whose coefficient"):
        why_zero(problem, ["a"])


def test_a_constant_response_leaves_every_margin_open():
    reason = why_zero(rr.Problem(X, np.ones(40), uncertainty=rr.FeatureWise(1)))
    assert len(reason.features) == 6 and (reason.margins > 0).all() and reason.in_set


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "neither"),
        ({"penalty": rr.L1(), "bounds": (0, None)}, "bounds"),
        ({"uncertainty": rr.EntryWise(0.1)}, "does not act as a penalty"),
        ({"penalty": rr.Mahalanobis(np.eye(6) + 1)}, "absolute|ℓ1 penalty"),
    ],
)
@pytest.mark.parametrize("function", [why_zero, provably_zero])
def test_problems_outside_the_theorems_are_refused(function, arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        function(rr.Problem(X, Y, **arguments))


@given(st.integers(0, 10**6), st.floats(0.2, 0.7), st.booleans())
def test_what_is_proved_zero_is_zero_and_meets_the_condition(seed, size, fit_intercept):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 8)) + 0.3
    y, radii = X[:, :2] @ [2, 1] + rng.normal(size=40), size * rng.uniform(4, 9, 8)
    options = {"uncertainty": rr.FeatureWise(radii), "fit_intercept": fit_intercept}
    problem = rr.Problem(sp.csr_array(X), y, sample_weight=WEIGHTS, **options)
    proof = provably_zero(problem)
    assert not problem.solve().coef[proof.zero].any()
    rows = np.repeat(np.c_[X, y], WEIGHTS, axis=0)
    rows = rows - fit_intercept * rows.mean(axis=0)
    span = rows[:, [*proof.kept, 8]]
    lengths = np.linalg.norm(span @ np.linalg.lstsq(span, rows[:, :8])[0], axis=0)
    assert proof.projections == approx(lengths)
    assert (lengths < radii)[proof.zero].all()


def test_being_orthogonal_to_y_alone_proves_nothing():
    # The second column is orthogonal to y, but cancels the first one's error. The third is idle.
    X, y = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1]]), [1, 0, 0]
    problem = rr.Problem(X, y, loss=2 * rr.L2(), penalty=0.2 * rr.L1(), fit_intercept=False)
    proof = provably_zero(problem)
    assert list(problem.solve().support) == list(proof.kept) == [0, 1]
    assert list(proof.zero) == [2] and proof.radii == approx(0.1)
    assert provably_zero(problem, keep=[2]).zero.size == 0


def test_a_tie_proves_nothing():
    problem = rr.Problem([[1], [0]], [1, 0], uncertainty=rr.FeatureWise(1), fit_intercept=False)
    assert problem.objective([1]) == approx(problem.objective([0]))
    assert provably_zero(problem).zero.size == 0
