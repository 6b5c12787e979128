"""The five checks. One fails only with a counterexample, which has itself been checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robustreg._support.limits import TooLargeError
from robustreg._support.text import count
from robustreg.compiler import Perturbation
from robustreg.errors import SolverError
from robustreg.problem import Problem
from robustreg.verification._claims import read_claim
from robustreg.verification._direct import solve_directly
from robustreg.verification._oracles import Unlimited
from robustreg.verification._report import Check, Counterexample, Report
from robustreg.verification._subject import TOLERANCE, Candidate, Subject
from robustreg.verification._trials import Trial, other_fits

_TOO_LOW = "A member of the set does more harm to this fit than the claim allows."
_NOT_ATTAINED = "The worst case that comes with the claim does not give the claimed objective."
_OUTSIDE = "The worst case for this fit is not a member of the set."
_INFEASIBLE = "This fit is said to be the best, but it breaks the problem's bounds or constraints."
_MISREPORTED = "The solution does not have the objective that it reports."
_BETTER = "This fit is better than the one that is claimed to be the best."


@dataclass(frozen=True)
class _Finding:
    """A check's error, or None if it was skipped. A large one with no evidence decides nothing."""

    error: float | None
    note: str
    evidence: Counterexample | None = None

    def check(self, name: str) -> Check:
        if self.error is None:
            return Check(name, None, None, TOLERANCE, self.note)
        error = float(np.maximum(self.error, 0))
        passed = True if error <= TOLERANCE else None if self.evidence is None else False
        return Check(name, passed, error, TOLERANCE, self.note)


class Verification:
    def __init__(self, problem: Problem, claim: Any, seed: int) -> None:
        self._problem, self._subject, self._seed = problem, Subject(problem), seed
        self._claim = read_claim(claim, problem, self._subject)
        minimizers = self._claim.minimizers()
        best = next(iter(minimizers), None)
        others = other_fits(self._subject, self._claim, best, np.random.default_rng(seed))
        self._minimizers = list(map(self._trial, minimizers))
        self._trials = [*self._minimizers, *map(self._trial, others)]
        self._is_worth_searching = True  # Until one longer search has been in vain.

    def report(self) -> Report:
        runs = {
            "membership": self._membership,
            "attainment": self._attainment,
            "adversary": self._adversary,
            "duality gap": self._duality_gap,
            "direct solve": self._direct_solve,
        }
        checks, evidence = [], []
        for name, run in runs.items():
            try:
                finding = run()
            except (TooLargeError, SolverError) as error:
                finding = _Finding(None, str(error))
            checks.append(finding.check(name))
            evidence += [finding.evidence] * (checks[-1].passed is False)
        needed = checks[:3] if self._subject.oracles else checks[1:2]
        ok = all(c.passed for c in needed) and all(c.passed or c.error is None for c in checks)
        found, shift = next(iter(evidence), None), self._intercept_shift() if ok else None
        return Report(ok, tuple(checks), found, self._claim.exact, shift)

    def _membership(self) -> _Finding:
        if not self._subject.oracles:
            return _Finding(None, "There is no set.")
        trial, error = self._worst([self._subject.excess(t.witness) for t in self._trials])
        if error <= TOLERANCE:
            return _Finding(error, f"The worst case meets the set's definition at {self._where}.")
        excess = self._subject.excess(trial.witness)
        amount = f" by {100 * excess:.3g}%" if excess < np.inf else ""
        note = f"At {self._name(trial)}, the worst case exceeds the set's definition{amount}."
        # With a user's claim the worst case is the adversary's own, and says nothing of the claim.
        evidence = None if self._claim.is_users else trial.counterexample(trial.witness, _OUTSIDE)
        return _Finding(error, note, evidence)

    def _attainment(self) -> _Finding:
        for best in self._minimizers:
            if not self._subject.admits(best.fit.coef):
                broken = replace(best.counterexample(best.witness, _INFEASIBLE), attained=np.inf)
                return _Finding(np.inf, _INFEASIBLE, broken)
        surpluses = [trial.surplus(trial.witness) for trial in self._trials]
        if self._claim.is_users and self._claim.exact:
            return self._users_attainment(surpluses)
        trial, error = self._worst(list(map(abs, surpluses)) if self._claim.exact else surpluses)
        if error <= TOLERANCE:
            return self._attained(error)
        if trial.surplus(trial.witness) > 0:
            return self._too_low(trial, trial.witness, error)
        if trial.claimed == np.inf:  # It has no worst case to be held to.
            return self._unattained(trial, error)
        evidence = trial.counterexample(trial.witness, _NOT_ATTAINED)
        note = self._compared(trial, "its worst case gives", evidence.attained)
        return _Finding(error, note, evidence)

    def _users_attainment(self, surpluses: list[float]) -> _Finding:
        """The adversary has to attain the claim. If it falls short, either may be at fault."""
        trial, error = self._worst(surpluses)
        if error > TOLERANCE:
            return self._too_low(trial, trial.found, error)
        short = [t for t, s in zip(self._trials, surpluses, strict=True) if not s >= -TOLERANCE]
        for trial in short:
            if (refuted := self._too_high(trial)) is not None:
                return refuted
        for trial in short:
            if not trial.search_harder(trial.claimed):
                self._is_worth_searching = False
                return self._unattained(trial, -trial.surplus(trial.found))
        trial, error = self._worst([abs(trial.surplus(trial.found)) for trial in self._trials])
        if error <= TOLERANCE:
            return self._attained(error)
        return self._too_low(trial, trial.found, error)

    def _adversary(self) -> _Finding:
        if not self._subject.oracles:
            return _Finding(None, "There is no set.")
        trial, error = self._worst([trial.surplus(trial.found) for trial in self._trials])
        if error <= TOLERANCE:
            return _Finding(error, f"Nothing was found that exceeds the claim at {self._where}.")
        return self._too_low(trial, trial.found, error)

    def _duality_gap(self) -> _Finding:
        solution = self._claim.solution
        if solution is None:
            return _Finding(None, "The problem has no exact counterpart, and a function no dual.")
        # The gap is that of an objective. The fit must have it, and no other fit may beat it.
        first, rival = self._trials[0], min(self._trials, key=lambda trial: trial.claimed)
        mismatch = abs(first.difference(first.claimed, solution.objective))
        beaten = rival.difference(solution.objective, rival.claimed)
        error = float(np.max([solution.gap, mismatch, beaten]))
        if not max(mismatch, beaten) > TOLERANCE:
            return _Finding(error, f"The {solution.solver} solver's gap is {solution.gap:.1e}.")
        trial, reason = (rival, _BETTER) if beaten > TOLERANCE else (first, _MISREPORTED)
        note = (
            f"The solution reports the objective {solution.objective:.9g}, but at "
            f"{self._name(trial)} the claim is {trial.claimed:.9g}."
        )
        evidence = replace(trial.counterexample(trial.witness, reason), claimed=solution.objective)
        return _Finding(error, note, evidence if self._holds(trial) else self._refutation(trial))

    def _direct_solve(self) -> _Finding:
        if not self._minimizers:
            return _Finding(None, "No minimizer of the claim was found, or it is too large.")
        start, claim = min(self._minimizers, key=lambda trial: trial.claimed), self._claim
        if not (self._subject.admits(start.fit.coef) and np.isfinite(start.claimed)):
            return _Finding(None, "The claim's minimizer is not feasible for the problem.")

        def second_opinion(fit: Candidate, value: float) -> Perturbation | None:
            """A fit that seems to beat the claim may only have met a weak attack."""
            if not claim.exact or start.difference(start.claimed, value) <= TOLERANCE / 2:
                return None
            trial = self._trial(fit)
            if claim.is_users and self._is_worth_searching and self._too_high(trial) is None:
                trial.search_harder(trial.claimed)
            members = [d for d in (trial.found, trial.witness) if self._is_member(d)]
            return max(members, key=trial.attained, default=None)

        try:
            outcome = solve_directly(self._subject, start.fit, second_opinion)
        except Unlimited:
            return _Finding(None, "The set is unbounded, so a worst scenario need not exist.")
        surplus = start.difference(outcome.value, start.claimed)
        scenarios = count(outcome.n_scenarios, "scenario")
        if not (outcome.is_certain or (not claim.exact and surplus <= TOLERANCE)):
            return _Finding(None, f"The solve had not converged after {scenarios}.")
        note = (
            f"The least objective under {scenarios} is {outcome.value:.9g}, and the claim's is "
            f"{start.claimed:.9g}."
        )
        if (error := abs(surplus) if claim.exact else surplus) <= TOLERANCE:
            return _Finding(error, note)
        if surplus > 0:  # Some scenario exceeds the claim at every fit, and so at its minimizer.
            start.search_harder(outcome.value)
            return _Finding(error, note, self._refutation(start))
        trial = self._trial(outcome.fit)
        if not self._holds(trial):
            return _Finding(error, note, self._refutation(trial))
        if claim.solution is None:  # Only the search for the claim's minimizer fell short.
            note += f" At the direct solution the claim is {trial.claimed:.9g}."
            return _Finding(abs(trial.difference(outcome.value, trial.claimed)), note)
        better = replace(trial.counterexample(trial.witness, _BETTER), claimed=start.claimed)
        is_better = trial.difference(start.claimed, trial.claimed) > TOLERANCE
        return _Finding(error, note, better if is_better else None)

    def _intercept_shift(self) -> float | None:
        """What must be added to the claim's best intercept, if the two sides' differ anywhere."""
        moving = [t for t in (*self._minimizers[::-1], *self._trials) if t.at_best_intercept]
        try:
            if not any(trial.differs_at_same_intercept() for trial in moving):
                return None
        except SolverError:  # Then it is not known to hold at equal intercepts.
            pass
        own, needed = moving[0].intercepts()
        return needed - own

    # Findings that several checks share.

    def _holds(self, trial: Trial) -> bool:
        """Whether the claim's value at this fit is confirmed."""
        surplus = trial.surplus(trial.witness)
        is_met = abs(surplus) <= TOLERANCE if self._claim.exact else surplus <= TOLERANCE
        return is_met and self._is_member(trial.witness)

    def _refutation(self, trial: Trial) -> Counterexample | None:
        """A counterexample to the claim's value at this fit, if there is one."""
        if (surplus := trial.surplus(trial.found)) > TOLERANCE:
            return self._too_low(trial, trial.found, surplus).evidence
        if self._claim.is_users:
            refuted = self._too_high(trial) if self._claim.exact else None
            return None if refuted is None else refuted.evidence
        if self._holds(trial):
            return None
        reason = _NOT_ATTAINED if self._is_member(trial.witness) else _OUTSIDE
        return trial.counterexample(trial.witness, reason)

    def _attained(self, error: float) -> _Finding:
        relation = "equals" if self._claim.exact else "is at most"
        note = f"The objective on the disturbed data {relation} the claim at {self._where}."
        return _Finding(error, note)

    def _too_low(self, trial: Trial, disturbance: Perturbation | None, error: float) -> _Finding:
        if not self._is_member(disturbance):
            note = (
                f"At {self._name(trial)} a disturbance exceeds the claim, but it is not in the set."
            )
            return _Finding(error, note)
        reason = _TOO_LOW if self._subject.oracles else "The objective is higher than is claimed."
        evidence = trial.counterexample(disturbance, reason)
        found = "a member of the set gives" if self._subject.oracles else "the objective is"
        return _Finding(error, self._compared(trial, found, evidence.attained), evidence)

    def _too_high(self, trial: Trial) -> _Finding | None:
        """The refutation of a claim that is above a proved upper bound, if it is."""
        bound, source = trial.upper_bound()
        is_sound = trial.difference(trial.attained(trial.found), bound) <= TOLERANCE
        if not (is_sound and trial.difference(trial.claimed, bound) > TOLERANCE):
            return None
        reason = (
            f"No member of the set does as much harm to this fit as is claimed: by {source}, the "
            f"objective is at most {bound:.9g}."
        )
        evidence = trial.counterexample(trial.found, reason)
        note = self._compared(trial, "the objective is at most", bound)
        return _Finding(-trial.surplus(trial.found), note, evidence)

    def _unattained(self, trial: Trial, error: float) -> _Finding:
        note = (
            f"At {self._name(trial)} the claim is {trial.claimed:.9g}, and the worst member found "
            f"gives {trial.attained(trial.found):.9g}. The claim may be too high, or the search "
            "may have missed a worse member. Try other seeds, or fewer rows."
        )
        return _Finding(error, note)

    def _compared(self, trial: Trial, found: str, value: float) -> str:
        return f"At {self._name(trial)} the claim is {trial.claimed:.9g}, but {found} {value:.9g}."

    def _is_member(self, disturbance: Perturbation | None) -> bool:
        return self._subject.excess(disturbance) <= TOLERANCE

    def _trial(self, fit: Candidate) -> Trial:
        return Trial(self._problem, self._subject, self._claim, fit, self._seed)

    def _worst(self, errors: list[float]) -> tuple[Trial, float]:
        """The largest of the trials' errors, and a trial to show: the solution's, if that fails."""
        at = 0 if errors[0] > TOLERANCE else int(np.argmax(errors))
        return self._trials[at], float(np.max(errors))

    def _name(self, trial: Trial) -> str:
        if trial not in self._minimizers:
            return "one of the fits tried"
        is_solution = self._claim.solution is not None and trial is self._minimizers[0]
        return "the solution" if is_solution else "the claim's minimizer"

    @cached_property
    def _where(self) -> str:
        random = f"{len(self._trials) - len(self._minimizers)} other fits"
        return f"the solution and {random}" if self._minimizers else random.replace("other ", "")
