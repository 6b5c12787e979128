"""Verification can fail: each test plants one fault in the library, and sees it caught."""

import dataclasses
import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.losses.rules._hinge import HingeRule
from robustreg.losses.rules._norm import NormRule
from robustreg.losses.rules._offset import OffsetRule
from robustreg.losses.rules._quantile_gain import Gain
from robustreg.losses.rules._row import RowRule
from robustreg.losses.rules._wasserstein import FirstOrderRule, SecondOrderRule

rng = np.random.default_rng(0)
X = rng.standard_normal((12, 3))
y = X @ [1, -2, 0.5] + rng.standard_normal(12)


def verified(**spec):
    return rr.verify(rr.Problem(X, y, **{"uncertainty": rr.FeatureWise(0.5), **spec}))


def failed(report):
    assert not report and "FAILED" in repr(report)
    return {check.name for check in report.checks if check.passed is False}


@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_a_wrong_rule_is_caught(monkeypatch, factor):
    price = NormRule._price
    monkeypatch.setattr(NormRule, "_price", lambda *given: factor * price(*given))
    caught = failed(verified(loss=rr.L1()))
    assert caught == {"attainment", "direct solve"} | ({"adversary"} if factor < 1 else set())


def test_a_wrong_quantile_rule_is_caught(monkeypatch):
    gain = Gain.__call__
    monkeypatch.setattr(Gain, "__call__", lambda self, k: 0.99 * gain(self, k))
    assert {"attainment", "adversary"} <= failed(verified(loss=rr.Quantile(0.8)))


def test_a_reach_that_is_too_short_is_caught_only_from_the_definition(monkeypatch):
    monkeypatch.setattr(rr.FeatureWise, "_reach", property(lambda self: rr.L2() * self.radii))
    report = verified()
    assert failed(report) == {"adversary", "direct solve"}
    found = pickle.loads(pickle.dumps(report)).counterexample
    delta = found.perturbation.toarray()
    assert np.linalg.norm(delta, axis=0).max() <= 0.5 * (1 + 1e-7)
    loss = np.linalg.norm(y - (X + delta) @ found.coef - found.intercept)
    assert loss == approx(found.attained) and loss > 1.01 * found.claimed


def test_a_reach_that_is_too_long_leaves_the_set(monkeypatch):
    monkeypatch.setattr(rr.FeatureWise, "_reach", property(lambda self: rr.L1(1.001 * self.radii)))
    report = verified()
    assert failed(report) == {"membership", "direct solve"}
    assert np.linalg.norm(report.counterexample.perturbation.toarray(), axis=0).max() > 0.5004


@pytest.mark.parametrize(
    "region", [rr.RowWise(0.1), rr.EntryWise(0.1, 0.1), rr.ResponseNoise(1.0)], ids=repr
)
def test_an_overstated_ball_of_any_set_leaves_the_set(monkeypatch, region):
    effects = type(region)._effects
    monkeypatch.setattr(
        type(region), "_effects", lambda *given: [e.times(1.001) for e in effects(*given)]
    )
    assert "membership" in failed(verified(uncertainty=region))


def test_a_bound_that_is_no_bound_is_caught(monkeypatch):
    spec = {"loss": rr.Lp(3), "allow_bound": True}
    honest = verified(**spec)
    assert honest.ok and not honest.exact and "upper bound" in repr(honest)
    monkeypatch.setattr(NormRule, "_price", lambda *given: 0.5)
    assert "adversary" in failed(verified(**spec))


@pytest.mark.parametrize("admitted", ["gap", "objective", "nothing"])
def test_a_suboptimal_solution_is_caught_whatever_it_says_of_itself(monkeypatch, admitted):
    solve = rr.Problem.solve

    def careless(problem):
        best = solve(problem)
        coef = best.coef + 0.02
        objective = problem.objective(coef, best.intercept)
        told = {
            "gap": {"objective": objective, "gap": 1 - best.objective / objective},
            "objective": {"objective": objective},
            "nothing": {},
        }
        return dataclasses.replace(best, coef=coef, **told[admitted])

    optimum = rr.Problem(X, y, uncertainty=rr.FeatureWise(0.5)).solve().objective
    monkeypatch.setattr(rr.Problem, "solve", careless)
    report = verified()
    gap = {"gap": "inconclusive", "objective": "passed", "nothing": "failed"}[admitted]
    assert [check.outcome for check in report.checks] == ["passed"] * 3 + [gap, "failed"]
    found = report.counterexample
    assert min(found.attained, found.claimed) == approx(optimum, rel=1e-6)
    assert max(found.attained, found.claimed) > 1.0001 * optimum


def test_a_solution_outside_its_bounds_is_caught(monkeypatch):
    solve = rr.Problem.solve
    monkeypatch.setattr(rr.Problem, "solve", lambda problem: solve(problem.replace(bounds=None)))
    report = verified(bounds=(0, None))
    assert "attainment" in failed(report) and report.counterexample.coef[1] < 0


BOX, ONE_ROW, BALL = rr.RowWise(0.2), rr.FeatureWise(0.5, rr.L1()), rr.FeatureWise(0.5)
RULES = {
    "box, expectile": (RowRule, rr.Expectile(0.8), BOX),
    "box, logistic": (RowRule, rr.Logistic(), BOX),
    "box, own loss": (RowRule, rr.CustomLoss(lambda r: cp.huber(r) + cp.pos(r)), BOX),
    "l1 ball, logistic": (RowRule, rr.Logistic(), ONE_ROW),
    "ball, hinge": (HingeRule, rr.Hinge(), BALL),
    "ball, tube": (HingeRule, rr.EpsilonInsensitive(0.5), rr.FeatureWise(0.5, rr.Lp(3))),
    "ball, Huber": (NormRule, rr.Huber(), BALL),
    "box, Huber": (NormRule, rr.Huber(), BOX),
    "ball, CVaR": (NormRule, rr.TopK(3), BALL),
    "offset": (OffsetRule, rr.Quantile(0.8), rr.Offset(rr.EntryWise(0.2))),
    "order 1": (FirstOrderRule, rr.Logistic(), rr.Wasserstein(0.1)),
    "order 2": (SecondOrderRule, rr.Hinge(), rr.Wasserstein(0.1, order=2)),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_that_understates_the_harm_by_a_hundredth_is_refuted(monkeypatch, name):
    rule, loss, region = RULES[name]
    labels = np.where(np.arange(12) % 5, y > 0, y < 0) if getattr(loss, "margin", False) else y
    problem = rr.Problem(X, labels, loss=loss, uncertainty=region)
    solution, value = problem.solve(), rule.value
    monkeypatch.setattr(rr.Problem, "solve", lambda problem: solution)
    monkeypatch.setattr(rule, "value", lambda self, r, coef: value(self, r, 0.99 * coef))
    report = rr.verify(problem)
    assert {"attainment", "adversary"} <= failed(report)
    assert "a member of the set gives" in report.checks[2].note


def test_a_rule_that_splits_no_sample_is_refuted_by_the_transport_program():
    spec = {"loss": rr.Quantile(0.98), "fit_intercept": False}
    unsplit = rr.Problem(X, y, uncertainty=rr.RowWise(0.2, order=2), **spec)
    report = rr.verify(unsplit.replace(uncertainty=rr.Wasserstein(0.2, order=2)), claim=unsplit)
    plan = report.counterexample.perturbation
    assert "adversary" in failed(report) and len(plan.rows) > 12
    assert np.bincount(plan.rows, plan.weights) == approx(1)
    assert plan.weights @ (plan.toarray() ** 2).sum(axis=1) / 12 == approx(0.2**2)


@pytest.mark.parametrize("factor, caught", [(0.99, "adversary"), (1.01, "membership")])
@pytest.mark.parametrize("wrap", [lambda region: region, rr.Offset], ids=["plain", "offset"])
def test_a_wrong_reach_of_a_covariance_is_caught(monkeypatch, wrap, factor, caught):
    effects = rr.Covariance._effects
    monkeypatch.setattr(
        rr.Covariance, "_effects", lambda *given: [e.times(factor) for e in effects(*given)]
    )
    region = wrap(rr.Covariance(factor=[[0.3, 0.1, 0], [0, 0.2, 0.2]]))
    assert caught in failed(verified(uncertainty=region))


def test_only_a_transport_may_split_a_sample(monkeypatch):
    problem = rr.Problem(X, y, loss=rr.Quantile(0.98), uncertainty=rr.RowWise(0.2, order=2))
    plan, worst_case = problem.replace(uncertainty=rr.Wasserstein(0.2, order=2)), problem.worst_case
    monkeypatch.setattr(rr.Problem, "worst_case", lambda _, *fit: worst_case.__func__(plan, *fit))
    assert "membership" in failed(rr.verify(problem))
