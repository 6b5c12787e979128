import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr

rng = np.random.default_rng(0)
X = rng.standard_normal((10, 3))
y = X @ [1, -2, 0.5] + rng.standard_normal(10)
RADII = np.array([0.3, 0.5, 0.2])
ROBUST = rr.Problem(X, y, uncertainty=rr.FeatureWise(RADII))


class Spectral(rr.UncertaintySet):
    def definition(self, delta, X):
        return [cp.sigma_max(delta) <= 1]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("factor, ok", [(1, True), (0.999, False)])
def test_a_function_with_variables_of_its_own_is_judged_in_any_units(unit, factor, ok):
    def claim(coef, intercept):
        above = cp.Variable(3)
        loss = cp.norm(unit * y - X @ coef - intercept)
        return loss + factor * RADII @ above, [cp.abs(coef) <= above]

    report = rr.verify(ROBUST.replace(y=unit * y), claim=claim)
    assert report.ok == ok and report.complete


def test_noise_in_rows_is_not_ridge_and_the_counterexample_shows_it():
    problem = rr.Problem(X, y, uncertainty=rr.RowWise(0.2))
    report = rr.verify(problem, claim=rr.Problem(X, y, penalty=0.2 * rr.L2()))
    found = report.counterexample
    delta, residuals = found.perturbation.toarray(), y - X @ found.coef - found.intercept
    assert not report.ok and problem.uncertainty.contains(delta)
    assert found.claimed == approx(np.linalg.norm(residuals) + 0.2 * np.linalg.norm(found.coef))
    assert found.attained == approx(np.linalg.norm(residuals - delta @ found.coef))
    assert found.attained > found.claimed and "more harm" in repr(found)


def test_a_claim_that_is_right_only_at_the_solution_fails():
    heavy = ROBUST.replace(uncertainty=rr.FeatureWise([0.3, 0.5, 9]))
    claim = rr.Problem(X, y, penalty=rr.L1([0.3, 0.5, 10]))
    report = rr.verify(heavy, claim=claim)
    assert [check.passed for check in report.checks] == [True, False, True, True, True]
    assert report.counterexample.coef[2] != 0


@pytest.mark.parametrize("factor, ok", [(1, True), (1.01, False)])
def test_a_penalized_quantile_claim_is_compared_at_the_best_intercept(factor, ok):
    robust = ROBUST.replace(loss=rr.Quantile(0.8))
    penalty = rr.L1(factor * np.sqrt(0.8 * 0.2 / 10) * RADII)
    penalized = rr.Problem(X, y, loss=rr.Quantile(0.8), penalty=penalty)

    def function(coef, intercept):
        r = y - X @ coef - intercept
        return cp.mean(cp.maximum(0.8 * r, -0.2 * r)) + penalty.to_cvxpy(coef)[0]

    assert penalized.objective([1, 1, 1], 9) != approx(robust.objective([1, 1, 1], 9), rel=1e-3)
    assert rr.verify(robust, claim=penalized).ok == ok
    assert rr.verify(robust, claim=function).ok == ok
    assert rr.verify(penalized, claim=robust).ok == ok


@pytest.mark.parametrize("p, ok", [(2, True), (1, False)])
def test_a_set_with_only_a_definition_can_be_verified_against_a_claim(p, ok):
    problem = rr.Problem(X[:6], y[:6], uncertainty=0.5 * Spectral())
    report = rr.verify(problem, claim=lambda x, b: cp.norm((y - X @ x - b)[:6]) + cp.norm(x, p) / 2)
    decided = "passed" if ok else "inconclusive"
    assert [c.outcome for c in report.checks] == ["passed", decided, "passed", "skipped", decided]
    assert report.ok == ok and report.counterexample is None
    with pytest.raises(rr.NoExactCounterpartError, match="claim="):
        rr.verify(problem)


def test_a_pair_with_no_rule_can_be_verified_against_a_claim():
    loss = rr.Linf() + rr.L2()  # The worst case spends an ℓ1 budget on one row.
    problem = rr.Problem(
        [[1.0], [2.0]], [1.0, 3.0], loss=loss, uncertainty=rr.FeatureWise(0.5, rr.L1())
    )
    with pytest.raises(rr.NoExactCounterpartError):
        problem.compile()

    def claim(coef, intercept):
        sizes = cp.abs(problem.y - problem.X @ coef - intercept)
        moved = [sizes + cp.norm1(coef) / 2 * row for row in np.eye(2)]
        return cp.maximum(*(cp.max(r) + cp.norm2(r) for r in moved))

    assert rr.verify(problem, claim=claim).ok


def test_a_search_that_is_too_large_is_skipped_and_then_nothing_is_verified():
    A, b = np.tile(X, (10, 1)), np.tile(y, 10)
    claim = rr.Problem(A, b, penalty=rr.L2())
    report = rr.verify(rr.Problem(A, b, uncertainty=Spectral()), claim=claim)
    assert not report.ok and report.counterexample is None and "Not verified" in repr(report)
    assert report.checks[2].passed is None and "ignore_limits" in report.checks[2].note


def test_a_claim_need_hold_only_within_the_bounds_but_must_keep_them():
    problem = ROBUST.replace(bounds=(0, None))
    assert rr.verify(problem, claim=lambda x, b: cp.norm(y - X @ x - b) + RADII @ x).ok
    report = rr.verify(problem, claim=rr.Problem(X, y, penalty=rr.L1(RADII)))
    assert not report.ok and "bounds" in report.counterexample.reason


def test_a_finite_claim_for_an_unbounded_set_fails():
    problem = rr.Problem(X, y, uncertainty=rr.Polytope([[1, 0, 0], [0, 1, 0]], RADII[:2]))
    found = rr.verify(problem, claim=rr.Problem(X, y, penalty=rr.L1(RADII))).counterexample
    assert found.perturbation is None and found.attained == np.inf and found.coef[2] != 0


def test_the_columns_of_a_claim_are_matched_by_name():
    frame, radii = pd.DataFrame(X, columns=list("abc")), dict(zip("abc", RADII, strict=True))
    problem = rr.Problem(frame, y, uncertainty=rr.FeatureWise(radii))
    assert rr.verify(problem, claim=rr.Problem(frame[list("cab")], y, penalty=rr.L1(radii))).ok


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"claim": "lasso"}, "claim is 'lasso'"),
        ({"claim": rr.Problem(X[:, :2], y)}, "2 columns"),
        ({"claim": rr.Problem(X, y, fit_intercept=False)}, "fit_intercept"),
        ({"claim": lambda coef: cp.norm(coef)}, "claim raised TypeError"),
        ({"claim": lambda coef, intercept: -cp.norm(coef)}, "not convex"),
        ({"claim": rr.L1()}, "penalty="),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(rr.SpecificationError, match=message):
        rr.verify(ROBUST, **arguments)


@pytest.mark.parametrize("bounds", [(-1e5, None), (None, [np.inf, 1e5, np.inf])])
def test_a_bound_that_only_the_claim_has_is_found_however_far_away(bounds):
    claim = rr.Problem(X, y, penalty=rr.L1(RADII), bounds=bounds)
    assert rr.verify(ROBUST, claim=claim).counterexample.claimed == np.inf
    assert rr.verify(ROBUST.replace(bounds=bounds), claim=claim).ok


def test_a_quantile_claim_with_a_misplaced_intercept_fails():
    penalized = rr.Problem(X, y, loss=rr.Quantile(0.3), penalty=0.1 * rr.L1())
    assert not rr.verify(penalized.as_robust(), claim=penalized.replace(y=y + 5)).ok

    def median(sign):
        return lambda coef, intercept: cp.norm1(y - X @ coef + sign * intercept) / 20

    problem = rr.Problem(X, y, loss=rr.Quantile(0.5))
    assert rr.verify(problem, claim=median(-1)).ok
    assert not rr.verify(problem, claim=median(1)).ok


def test_noise_in_y_may_shift_a_quantile_claims_intercept_even_at_zero():
    def claim(coef, intercept):
        r = y - X @ coef - intercept
        return cp.sum(cp.maximum(0.3 * r, -0.7 * r)) / 10 + np.sqrt(0.3 * 0.7 / 10)

    problem = rr.Problem(X, y, loss=rr.Quantile(0.3), uncertainty=rr.ResponseNoise(1))
    assert rr.verify(problem, claim=claim).ok


def test_the_solution_and_a_false_claims_minimizer_have_different_names():
    def claim(coef, intercept):
        return cp.norm(y - X @ coef - intercept) + 0.5 * RADII @ cp.abs(coef)

    text = " ".join(str(rr.verify(ROBUST, claim=claim)).split())
    assert "but at the claim's minimizer the claim is" in text
