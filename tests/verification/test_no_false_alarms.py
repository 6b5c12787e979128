"""Whatever the compiler makes is verified, and the adversary is as strong as brute force."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg.verification._direct import solve_directly
from robustreg.verification._oracles import Oracle
from robustreg.verification._subject import Candidate, Subject

LOSSES = [rr.L2(), rr.L1(), rr.Lp(3), rr.Quantile(0.5), rr.Quantile(0.8), rr.SquaredError()]
N, M = 7, 3

# Each takes the columns' units, the unit of y, and a norm.
SETS = {
    "feature-wise": lambda c, e, q: rr.FeatureWise(c * [0.3, 0, 0.6], q),
    "coupled": lambda c, e, q: rr.NormCoupled(rr.TopK(2, 1 / c), 0.5, q),
    "unbounded": lambda c, e, q: rr.Polytope([[0, 1, 2] / c], [0.5], q),
    "cardinality": lambda c, e, q: rr.Cardinality(1.5, c / 9, q, per_sample=True),
    "convex": lambda c, e, q: rr.ConvexCoupled(lambda z: [cp.norm(z / c) <= 0.5], q),
    "rows": lambda c, e, q: rr.RowWise(np.linspace(0, 0.3, N), rr.L1(1 / c)),
    "mean row": lambda c, e, q: rr.RowWise(0.1, rr.TopK(2, 1 / c), order=q.p),
    "entries": lambda c, e, q: rr.EntryWise(0.1 * c, [0.05, 0, 0.2]),
    "sum": lambda c, e, q: (
        rr.EntryWise(relative=0.2) + rr.FeatureWise(c, q) + rr.ResponseNoise(e / 2, q)
    ),
}


def data(seed, n=N, m=M):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m))
    return X, X @ rng.standard_normal(m) + rng.standard_t(3, n)


@given(
    seed=st.integers(0, 1000),
    loss=st.sampled_from(LOSSES),
    name=st.sampled_from(list(SETS)),
    norm=st.sampled_from([rr.L2(), rr.L1(), rr.Linf(), rr.Lp(3)]),
    weights=st.sampled_from([None, [2, 0, 1, 5, 1, 3, 1], [0.5, 1.2, 0, 2, 1, 0.1, 1]]),
    units=st.sampled_from([(1.0, 1.0, 1.0, 1.0), (1e-6, 1.0, 1e6, 1e9), (1e3, 1e3, 1e3, 1e-9)]),
    container=st.sampled_from([np.array, sp.csr_array]),
    fit_intercept=st.booleans(),
    bounds=st.sampled_from([None, (0, None)]),
)
def test_the_compilers_work_is_verified_in_full(
    seed, loss, name, norm, weights, units, container, fit_intercept, bounds
):
    (X, y), columns, unit = data(seed), np.array(units[:M]), units[M]
    problem = rr.Problem(
        container(X * columns),
        y * unit,
        loss=loss,
        uncertainty=SETS[name](columns, unit, norm),
        sample_weight=weights,
        fit_intercept=fit_intercept,
        bounds=bounds,
        allow_bound=True,
    )
    report = rr.verify(problem, seed=seed)
    assert report.ok and report.complete and report.counterexample is None, report
    assert report.exact == problem.compile().exact


@pytest.mark.parametrize("name", [name for name in SETS if name != "unbounded"])
def test_each_fast_oracle_equals_a_conic_solve_over_the_definition(name):
    (X, y), rng = data(0), np.random.default_rng(1)
    subject = Subject(rr.Problem(X, y, uncertainty=SETS[name](np.ones(M), 1, rr.Lp(3))))
    coef, u, layout = rng.standard_normal(M), rng.standard_normal(N), subject.layout
    for fast in subject.oracles[:2]:
        push = fast.against(coef)(u, layout)
        slow = Oracle(fast.region, layout, X)
        assert u @ push.shift == approx(u @ slow.against(coef)(u, layout).shift, rel=1e-7)
        assert sum(piece.shift(coef) for piece in push.pieces()) == approx(push.shift)
        assert fast.excess(push.pieces(), layout) == approx(0, abs=1e-7)
        assert slow.excess(push.pieces(), layout) == approx(0, abs=1e-7)


@pytest.mark.parametrize("q", [1, 2, np.inf])
@pytest.mark.parametrize("tau", [0.1, 0.7])
def test_the_adversary_finds_the_best_of_all_sign_patterns(tau, q):
    (X, y), weights, coef = data(2, n=5), np.array([1, 3, 1, 2, 2]), np.array([1, -2, 0.5])
    region = rr.FeatureWise(0.8, rr.Lp(q)) + rr.EntryWise(relative=0.5)
    subject = Subject(
        rr.Problem(X, y, loss=rr.Quantile(tau), uncertainty=region, sample_weight=weights)
    )
    r, widths = np.repeat(y - X @ coef, weights), np.repeat(abs(X) @ abs(coef) / 2, weights)
    u = np.array(list(itertools.product([tau - 1, tau], repeat=9)))
    duals = np.linalg.norm(u, {1: np.inf, 2: 2, np.inf: 1}[q], axis=1)
    best = (u @ r + abs(u) @ widths + 0.8 * 3.5 * duals).max() / 9
    assert subject.adversary(coef).attack(y - X @ coef).loss == approx(best, rel=1e-9)


def test_the_adversary_may_disturb_one_copy_of_a_weighted_row():
    spec = {"uncertainty": rr.FeatureWise(1, rr.L1()), "sample_weight": [4, 1]}
    subject = Subject(rr.Problem([[0], [0]], [2, 1], **spec))
    attack = subject.adversary(np.ones(1)).attack(np.array([2.0, 1.0]))
    assert attack.loss == approx(np.linalg.norm([3, 2, 2, 2, 1]))


def test_the_direct_solve_needs_no_good_start():
    (X, y), coef, intercept = data(3, n=12), cp.Variable(M), cp.Variable()
    objective = cp.norm(cp.abs(y - X @ coef - intercept) + 0.2 * cp.norm(coef)) + cp.norm1(coef)
    best = cp.Problem(cp.Minimize(objective), [cp.sum(coef) == 1]).solve("CLARABEL")
    problem = rr.Problem(
        X, y, uncertainty=rr.RowWise(0.2), penalty=rr.L1(), constraints=lambda x: [cp.sum(x) == 1]
    )
    outcome = solve_directly(Subject(problem), Candidate(np.array([30.0, -29, 0]), 100.0))
    assert outcome.is_certain and outcome.value == approx(best, rel=1e-6)


def test_nearly_collinear_data_with_large_offsets_is_verified():
    longley = rr.datasets.longley()
    rounding = rr.EntryWise({"gnp_deflator": 0.05, "year": 0, ...: 0.5})
    report = rr.verify(rr.Problem(longley.X, longley.y, uncertainty=rounding))
    assert report.ok and report.complete


def test_a_large_problem_is_verified_without_the_direct_solve():
    X, y = data(4, n=1000, m=100)
    noise = rr.Cardinality(5, 0.1, per_sample=True)
    report = rr.verify(rr.Problem(X, y, loss=rr.Quantile(0.8), uncertainty=noise))
    assert report.ok and not report.complete
    assert report.checks[4].passed is None and "100 features" in report.checks[4].note


def test_skipped_checks_say_why():
    X, y = data(5)
    report = rr.verify(rr.Problem(X, y, penalty=rr.L1(), constraints=lambda x: [x[0] == x[1]]))
    assert report.ok and [check.passed for check in report.checks] == [None, True, None, True, True]
    assert "no set" in report.checks[0].note
    assert "skipped" in repr(report) and "no set" in report._repr_html_()


def test_constraints_beside_an_unbounded_feature_raise_no_alarm():
    X, y = data(6)
    region = rr.Polytope([[0, 1, 2]], [0.5])
    problem = rr.Problem(X, y, uncertainty=region, constraints=lambda x: [cp.sum(x) == 1])
    assert rr.verify(problem).ok


def test_an_exact_fit_raises_no_alarm_when_intercepts_are_searched_for():
    X, y = data(7, n=3, m=6)
    problem = rr.Problem(
        X, y, loss=rr.Quantile(0.8), uncertainty=rr.FeatureWise([0, 0, 1, 1, 1, 1])
    )
    assert rr.verify(problem, claim=problem).ok
