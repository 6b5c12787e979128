"""The five checks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robustreg._support.arguments import instance, whole_number
from robustreg._support.limits import TooLargeError
from robustreg._support.text import count
from robustreg.errors import SolverError
from robustreg.problem import Problem
from robustreg.verification._claims import read_claim
from robustreg.verification._direct import solve_directly
from robustreg.verification._oracles import Unlimited
from robustreg.verification._report import Check, Counterexample, Report
from robustreg.verification._subject import TOLERANCE, Fit, Subject
from robustreg.verification._trials import Trial, other_fits

_TOO_LOW = "A member of the set does more harm to this fit than the claim allows."
_TOO_HIGH = "No member of the set was found that does as much harm to this fit as is claimed."
_OUTSIDE = "The worst case for this fit is not a member of the set."
_INFEASIBLE = "This fit is said to be the best, but it breaks the problem's bounds or constraints."
_BETTER = "This fit is better than the one that is claimed to be the best."


def verify(
    problem: Problem, *, claim: Problem | Callable[..., Any] | None = None, seed: int = 0
) -> Report:
    """Check numerically that  max over Δ of loss + penalty  equals what is claimed for it.

    1. The worst case is a member of the set, by the set's definition.
    2. The plain loss under it equals the claim, at the solution and at random fits.
    3. An adversary that knows only the definition finds nothing worse.
    4. The duality gap is closed.
    5. On a small problem, a direct min-max solve reaches the same value.

    Parameters
    ----------
    problem
        The min-max problem.
    claim
        What you believe to be equivalent: a second `Problem`, or a function of CVXPY
        `(coef, intercept)` that returns an expression or `(expression, constraints)`. By default
        it is the compiled counterpart. With a claim, `problem` need not compile.
    seed
        Chooses the random fits and the adversary's random starts.

    Examples
    --------
    >>> import robustreg as rr
    >>> data = rr.datasets.stackloss()
    >>> robust = rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(2.0))
    >>> rr.verify(robust).ok
    True
    >>> rr.verify(robust, claim=rr.Problem(data.X, data.y, penalty=2.0 * rr.L2())).ok
    False
    """
    instance(problem, Problem, "verify: problem", "a Problem")
    return _Verification(problem, claim, whole_number(seed, "verify: seed", at_least=0)).report()


@dataclass(frozen=True)
class _Finding:
    """A check's error, or None if it was skipped. `evidence` is asked for only if it failed."""

    error: float | None
    note: str
    evidence: Callable[[], Counterexample] | None = None


class _Verification:
    def __init__(self, problem: Problem, claim: Any, seed: int) -> None:
        self._problem, self._subject, self._seed = problem, Subject(problem), seed
        self._claim = read_claim(claim, problem, self._subject)
        self._minimizers = self._claim.minimizers()
        best = next(iter(self._minimizers), None)
        others = other_fits(self._subject, self._claim, best, np.random.default_rng(seed))
        self._trials = [self._trial(fit) for fit in (*self._minimizers, *others)]

    def report(self) -> Report:
        runs = {
            "membership": self._membership,
            "attainment": self._attainment,
            "adversary": self._adversary,
            "duality gap": self._duality_gap,
            "direct solve": self._direct_solve,
        }
        checks, counterexample = [], None
        for name, run in runs.items():
            try:
                finding = run()
            except (TooLargeError, SolverError) as error:
                finding = _Finding(None, str(error))
            size = None if finding.error is None else float(np.maximum(finding.error, 0))
            passed = None if size is None else size <= TOLERANCE
            checks.append(Check(name, passed, size, TOLERANCE, finding.note))
            if passed is False and counterexample is None and finding.evidence is not None:
                counterexample = finding.evidence()
        needed = checks[:3] if self._subject.oracles else checks[1:2]
        ok = all(c.passed for c in needed) and not any(c.passed is False for c in checks)
        return Report(ok, tuple(checks), counterexample, self._claim.exact)

    def _membership(self) -> _Finding:
        if not self._subject.oracles:
            return _Finding(None, "There is no set.")
        trial, error = self._worst(lambda trial: self._subject.excess(trial.witness))
        note = f"The worst case was held against the set's definition at {self._where}."
        return _Finding(error, note, lambda: trial.counterexample(trial.witness, _OUTSIDE))

    def _attainment(self) -> _Finding:
        for best in self._trials[: len(self._minimizers)]:
            if not self._subject.admits(best.fit.coef):
                broken = replace(best.counterexample(best.witness, _INFEASIBLE), attained=np.inf)
                return _Finding(np.inf, _INFEASIBLE, lambda: broken)  # noqa: B023
        is_exact = self._claim.exact
        trial, error = self._worst(
            lambda trial: (abs if is_exact else float)(trial.surplus(trial.witness))
        )
        reason = _TOO_LOW if trial.surplus(trial.witness) > 0 else _TOO_HIGH
        relation = "equal" if is_exact else "be at most"
        note = f"The objective on the disturbed data must {relation} the claim at {self._where}."
        return _Finding(error, note, lambda: trial.counterexample(trial.witness, reason))

    def _adversary(self) -> _Finding:
        if not self._subject.oracles:
            return _Finding(None, "There is no set.")
        trial, error = self._worst(lambda trial: trial.surplus(trial.found))
        note = f"The set was searched for a disturbance that exceeds the claim at {self._where}."
        return _Finding(error, note, lambda: trial.counterexample(trial.found, _TOO_LOW))

    def _duality_gap(self) -> _Finding:
        solution = self._claim.solution
        if solution is None:
            return _Finding(None, "The problem has no exact counterpart, and a function no dual.")
        if solution.gap is None:
            return _Finding(None, "There is no dual for a problem with constraints.")
        # The gap vouches for an objective. The fit must have it, and no other fit may beat it.
        first = self._trials[0]
        mismatch = abs(first.difference(first.claimed, solution.objective))
        rival = min(self._trials, key=lambda trial: trial.claimed)
        beaten = rival.difference(solution.objective, rival.claimed)
        note = f"The {solution.solver} solver's dual vector bounds the objective from below."

        def evidence() -> Counterexample:
            return replace(rival.counterexample(rival.witness, _BETTER), claimed=solution.objective)

        error = np.max([solution.gap, mismatch, beaten])
        return _Finding(error, note, evidence if beaten > TOLERANCE else None)

    def _direct_solve(self) -> _Finding:
        if not self._minimizers:
            return _Finding(
                None, "No minimizer of the claim was found, or it is too large to seek."
            )
        start = min(self._trials[: len(self._minimizers)], key=lambda trial: trial.claimed)
        if not (self._subject.admits(start.fit.coef) and np.isfinite(start.claimed)):
            return _Finding(None, "The claim's minimizer is not feasible for the problem.")
        try:
            outcome = solve_directly(self._subject, start.fit)
        except Unlimited:
            return _Finding(None, "The set is unbounded, so a worst scenario need not exist.")
        surplus = start.difference(outcome.value, start.claimed)
        scenarios = count(outcome.n_scenarios, "scenario")
        value = f"{'' if outcome.is_certain else 'at most '}{outcome.value:.9g}"
        note = (
            f"With {scenarios}, the min-max value is {value}. The claim's is {start.claimed:.9g}."
        )
        is_decided = surplus < -TOLERANCE if self._claim.exact else surplus <= TOLERANCE
        if not (outcome.is_certain or is_decided):
            return _Finding(None, f"The solve had not converged after {scenarios}.")

        def evidence() -> Counterexample:
            trial = self._trial(outcome.fit)
            if surplus > 0:
                return start.counterexample(start.found, _TOO_LOW)
            return replace(trial.counterexample(trial.found, _BETTER), claimed=start.claimed)

        return _Finding(abs(surplus) if self._claim.exact else surplus, note, evidence)

    def _trial(self, fit: Fit) -> Trial:
        return Trial(self._problem, self._subject, self._claim, fit, self._seed)

    def _worst(self, error_of: Callable[[Trial], float]) -> tuple[Trial, float]:
        """The largest error, and a trial to show for it: the solution's, if that fails."""
        errors = np.array([error_of(trial) for trial in self._trials])
        at = 0 if errors[0] > TOLERANCE else int(errors.argmax())
        return self._trials[at], float(errors.max())

    @cached_property
    def _where(self) -> str:
        random = f"{len(self._trials) - len(self._minimizers)} other fits"
        return f"the solution and {random}" if self._minimizers else random.replace("other ", "")
