"""What is said to equal the min-max objective: the counterpart, another problem, or a function."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._support.limits import Limit
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg.errors import (
    ConvergenceWarning,
    NoExactCounterpartError,
    SolverError,
    SpecificationError,
)
from robustreg.norms import Norm
from robustreg.problem import Problem
from robustreg.solution import Solution
from robustreg.verification._subject import TOLERANCE, Candidate, Subject

MINIMIZED_ENTRIES = Limit(100_000, "entries of X in a conic solve", "Give the claim as a Problem")
EVALUATED_ENTRIES = Limit(1_000_000, "entries of X in a conic model", "Give the claim as a Problem")

_WIDENINGS = 60


class Claim:
    """A function of the fit. This base is the problem's own counterpart.

    Attributes
    ----------
    exact
        False if the claim is only that the function is an upper bound.
    is_users
        Whether it is the user's own, and so comes with no worst case.
    is_solved_for
        Whether its value takes a conic solve.
    """

    is_users = is_solved_for = False

    def __init__(self, problem: Problem) -> None:
        self._problem, self.exact = problem, problem.compile().exact

    def value(self, fit: Candidate) -> float:
        return self._problem.objective(fit.coef, fit.intercept)

    def least_over_intercepts(self, fit: Candidate, width: float) -> float:
        """The least value for `fit.coef`. The search starts within `width` of `fit.intercept`."""
        best = best_intercept(lambda at: self.value(Candidate(fit.coef, at)), fit.intercept, width)
        return self.value(Candidate(fit.coef, best))

    @cached_property
    def solution(self) -> Solution | None:
        """The library's solution of a problem that should have the claim's least value."""
        # The report gives the gap.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self._problem.solve()

    def minimizers(self) -> list[Candidate]:
        """The fits that are said to be best."""
        solution = self.solution
        return [] if solution is None else [Candidate(solution.coef, solution.intercept)]

    def suspects(self, subject: Subject) -> Iterable[Array]:
        """Coefficients at which the claim looks wrong, and that random ones could miss."""
        return ()


class ProblemClaim(Claim):
    """A second problem, which is infinite outside its own bounds and constraints."""

    is_users = True

    def __init__(self, claim: Problem, problem: Problem) -> None:
        if claim.fit_intercept != problem.fit_intercept:
            raise SpecificationError(
                f"claim has fit_intercept={claim.fit_intercept} but the problem has "
                f"{problem.fit_intercept}. Give both the same."
            )
        self._order, self._subject = _matching(claim, problem), Subject(claim)
        super().__init__(claim)

    def value(self, fit: Candidate) -> float:
        coef = fit.coef[self._order]
        return (
            super().value(Candidate(coef, fit.intercept)) if self._subject.admits(coef) else np.inf
        )

    def least_over_intercepts(self, fit: Candidate, width: float) -> float:
        coef = fit.coef[self._order]
        if not self._subject.admits(coef):
            return np.inf
        return Claim(self._problem).least_over_intercepts(Candidate(coef, fit.intercept), width)

    def minimizers(self) -> list[Candidate]:
        back = np.argsort(self._order)
        return [Candidate(fit.coef[back], fit.intercept) for fit in super().minimizers()]

    def suspects(self, subject: Subject) -> Iterator[Array]:
        """Points beyond each bound that is tighter in the claim than in the problem."""
        back, claimed, true = np.argsort(self._order), self._subject.region, subject.region
        sides = (-1, claimed.lower[back], true.lower), (1, claimed.upper[back], true.upper)
        for side, ends, true_ends in sides:
            if (is_tighter := (side * ends < side * true_ends) & ~subject.pinned).any():
                ends = np.where(is_tighter, ends, 0)
                yield ends + is_tighter * side * (np.abs(ends) + subject.units)


class FunctionClaim(Claim):
    """A CVXPY function of (coef, intercept), over the problem's bounds and constraints."""

    is_users = exact = True

    def __init__(self, function: Callable[..., Any], problem: Problem, subject: Subject) -> None:
        self._function, self._problem, self._subject = function, problem, subject
        intercept = cp.Variable(name="intercept") if subject.fit_intercept else cp.Constant(0.0)
        coef = cp.Variable(subject.n_features, name="coef")
        expression, constraints = conic.users_form(function, "claim", coef, intercept)
        used = {v.id for part in (expression, *constraints) for v in part.variables()}
        self.is_solved_for = bool(used - {v.id for v in (coef, *intercept.variables())})
        self._origin = subject.centered(np.zeros(subject.n_features)).intercept

    def value(self, fit: Candidate) -> float:
        given = cp.Constant(fit.coef), cp.Constant(fit.intercept)
        expression, constraints = conic.users_form(self._function, "claim", *given)
        size = np.abs(fit.coef).max() + self._subject.units.min()
        for constraint in (c for c in constraints if not c.variables()):
            sides = max(np.abs(side.value).max() for side in constraint.args)
            if np.max(constraint.violation()) > TOLERANCE * (size + sides):
                return np.inf
        return self._least(fit, 0.0) if self.is_solved_for else float(conic.value_of(expression))

    def least_over_intercepts(self, fit: Candidate, width: float) -> float:
        if self.is_solved_for and self.value(fit) < np.inf:
            return self._least(fit, width)
        return super().least_over_intercepts(fit, width)

    @cached_property
    def solution(self) -> Solution | None:
        try:
            counterpart = Claim(self._problem)
        except NoExactCounterpartError:
            return None
        return counterpart.solution if counterpart.exact else None

    def minimizers(self) -> list[Candidate]:
        subject, known = self._subject, super().minimizers()
        if not MINIMIZED_ENTRIES.allows(subject.X.size):
            return known
        body = self._epigraph(subject.region.form)
        try:
            lowest = body.farthest(-np.eye(1, body.size, body.size - 1)[0])
        except SolverError:  # The other fits can still refute the claim.
            return known
        if lowest.is_ray:
            return known
        coef, intercept = self._fit_of(lowest.point)
        return [*known, Candidate(subject.tidied(coef), float(intercept))]

    def _fit_of(self, point: Any) -> tuple[Any, Any]:
        """A point holds the coefficients, the intercept of the centred data, and a value."""
        intercept = self._origin + point[-2] - self._subject.design.means @ point[:-2]
        return point[:-2], intercept if self._subject.fit_intercept else 0 * point[-2]

    def _epigraph(self, more: Callable[[cp.Expression], list[cp.Constraint]]) -> Body:
        def constraints(point: cp.Variable) -> list[cp.Constraint]:
            coef, intercept = self._fit_of(point)
            expression, definitions = conic.users_form(self._function, "claim", coef, intercept)
            return [expression <= point[-1], *definitions, *more(coef)]

        return Body(constraints, self._subject.n_features + 2, "the claim")

    @cached_property
    def _whole_epigraph(self) -> Body:
        """It is scaled once for all fits. Scaling for one would be misled by its tiny numbers."""
        EVALUATED_ENTRIES.check(self._subject.X.size, "A claim with variables of its own")
        return self._epigraph(lambda coef: [])

    def _least(self, fit: Candidate, width: float) -> float:
        """The least value over the claim's own variables, and over intercepts if `width` > 0."""
        body, move, value = self._whole_epigraph, cp.Variable(1), cp.Variable(1)
        level = fit.intercept - self._origin + self._subject.design.means @ fit.coef
        point = cp.hstack([fit.coef, level + width * move, body.units[-1] * value])
        return body.units[-1] * conic.minimum(cp.sum(value), body.member_form(point), "the claim")


def read_claim(claim: Any, problem: Problem, subject: Subject) -> Claim:
    if claim is None:
        return Claim(problem)
    if isinstance(claim, Problem):
        return ProblemClaim(claim, problem)
    if callable(claim) and not isinstance(claim, Norm):
        return FunctionClaim(claim, problem, subject)
    raise SpecificationError(
        f"claim is {brief(claim)}. Give a Problem(X, y, penalty=...), or a function of CVXPY "
        "(coef, intercept)."
    )


def best_intercept(objective: Callable[[float], float], guess: float, width: float) -> float:
    """Where a convex function of one number is least."""
    if not np.isfinite(here := objective(guess)):
        return guess
    for _ in range(_WIDENINGS):
        if min(objective(guess - width), objective(guess + width)) >= here:
            break
        width *= 4
    for _ in range(2):  # The search is accurate only relative to its step, so it is run again.
        step = minimize_scalar(
            lambda step, start: objective(start + step),
            args=(guess,),
            bounds=(-width, width),
            options={"xatol": 1e-5 * width},
        ).x
        guess, width = guess + float(step), 1e-4 * width
    return guess


def _matching(claim: Problem, problem: Problem) -> Array:
    """For each column of the claim, its position in the problem."""
    ours, theirs, size = problem.feature_names, claim.feature_names, problem.X.shape[1]
    if claim.X.shape[1] != size:
        raise SpecificationError(
            f"claim has {count(claim.X.shape[1], 'column')} but the problem has {size}. "
            "Give both the same features."
        )
    if ours is None or theirs is None:
        return np.arange(size)
    positions = {name: at for at, name in enumerate(ours)}
    if unknown := [name for name in theirs if name not in positions]:
        raise SpecificationError(
            f"claim has columns that the problem lacks: {listing(unknown)}. Give both the same."
        )
    return np.array([positions[name] for name in theirs])
