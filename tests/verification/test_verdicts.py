"""A claim is refuted only with a counterexample, and the report says what was found."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from robustreg.verification._adversary import Adversary

rng = np.random.default_rng(0)
X = rng.standard_normal((8, 4))
y = X @ [1, 1, -1, 0.5] + rng.standard_normal(8) / 10
SCENARIOS = rng.standard_normal((5, 8, 4)) / 5


class Hull(rr.UncertaintySet):
    def definition(self, delta, X):
        mix = cp.Variable(5, nonneg=True)
        return [delta == sum(mix[k] * SCENARIOS[k] for k in range(5)), cp.sum(mix) == 1]


def worst_of(scenarios):
    return lambda coef, b: cp.max(cp.hstack([cp.norm(y - (X + D) @ coef - b) for D in scenarios]))


HULL = rr.Problem(X, y, uncertainty=Hull())


@pytest.mark.parametrize("seed", [0, 1])
def test_a_true_claim_about_a_hull_of_scenarios_is_verified(seed):
    report = rr.verify(HULL, claim=worst_of(SCENARIOS), seed=seed)
    assert report.verdict == "verified" and report.checks[4].passed


def test_a_claim_that_forgets_a_scenario_is_refuted_by_that_scenario():
    report = rr.verify(HULL, claim=worst_of(SCENARIOS[1:]))
    assert report.verdict == "refuted"
    assert report.counterexample.perturbation.toarray() == approx(SCENARIOS[0], abs=1e-6)


def test_a_claim_that_is_only_not_attained_is_inconclusive():
    report = rr.verify(HULL, claim=worst_of([*SCENARIOS, 1.01 * SCENARIOS[0]]))
    assert report.verdict == "inconclusive" and not report and report.counterexample is None
    assert report.checks[1].outcome == "inconclusive" and report.checks[1].error > 1e-6
    assert "FAILED" not in repr(report) and "worst member found" in repr(report)


@pytest.mark.parametrize(
    "problem, source",
    [(HULL, "can move each residual"), (HULL.replace(uncertainty=rr.RowWise(0.1)), "counterpart")],
)
def test_a_claim_above_a_proved_upper_bound_is_refuted(problem, source):
    report = rr.verify(problem, claim=rr.Problem(X, y, penalty=50 * rr.L1()))
    found = report.counterexample
    assert report.verdict == "refuted" and source in found.reason and found.claimed > found.attained


def test_a_weak_adversary_cannot_refute_a_true_quantile_claim(monkeypatch):
    """The search for the best intercept is drawn to wherever the attack is weak."""
    penalized, attack = (
        rr.Problem(X, y, loss=rr.Quantile(0.8), penalty=rr.L1() / 10),
        Adversary.attack,
    )

    def weak(self, residuals, rng=None):
        return self.repeated(attack(self, residuals + (rng is None), rng), residuals)

    monkeypatch.setattr(Adversary, "attack", weak)
    assert rr.verify(penalized.as_robust(), claim=penalized).verdict != "refuted"


def test_a_claim_that_holds_up_to_the_intercept_gives_the_shift():
    penalized = rr.Problem(X, y, loss=rr.Quantile(0.8), penalty=rr.L1() / 10)
    robust = penalized.as_robust()
    report, best = rr.verify(robust, claim=penalized), penalized.solve()
    assert report.ok and "up to the intercept" in repr(report)
    assert robust.objective(best.coef, best.intercept) > 1.01 * best.objective
    shifted = robust.objective(best.coef, best.intercept + report.intercept_shift)
    assert shifted == approx(best.objective, rel=1e-6)


def test_a_claim_that_holds_at_every_intercept_has_no_shift():
    penalized = rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=rr.L1() / 10)
    report = rr.verify(penalized.as_robust(), claim=penalized)
    assert report.ok and report.intercept_shift is None and "intercept" not in repr(report)


def test_a_counterexample_names_its_coefficients_and_shows_the_disturbance():
    frame = pd.DataFrame(X, columns=["air", "<b>", "acid", "flow"])
    problem = rr.Problem(frame, y, uncertainty=rr.RowWise(0.2) + rr.ResponseNoise(0.5))
    report = pickle.loads(pickle.dumps(rr.verify(problem, claim=rr.Problem(frame, y))))
    found = report.counterexample
    size = np.sqrt(np.mean(found.perturbation.toarray()[:, 0] ** 2))
    text = " ".join(repr(report).split())
    assert f"air = {found.coef[0]:.6g}" in text and f"{size:.3g} in air" in text and "in y" in text
    assert f"{found.claimed:.9g}" in report.checks[2].note
    assert f"{size:.6g}" in repr(found) and "&lt;b&gt;" in found._repr_html_()


def test_a_report_that_was_pickled_without_the_newer_fields_still_shows():
    report = rr.verify(HULL.replace(uncertainty=rr.RowWise(0.2)), claim=rr.Problem(X, y))
    del vars(report)["intercept_shift"], vars(report.counterexample)["feature_names"]
    old = pickle.loads(pickle.dumps(report))
    assert old.verdict == "refuted" and old.intercept_shift is None and "x0 = " in repr(old)
