"""The fits at which a claim is tested, and what is known of each."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Perturbation
from robustreg.problem import Problem
from robustreg.verification._adversary import Adversary
from robustreg.verification._claims import Claim, best_intercept
from robustreg.verification._oracles import Unlimited
from robustreg.verification._report import Counterexample
from robustreg.verification._subject import TOLERANCE, Fit, Subject

_SEARCHED_FLOOR = 0.1
"""A value that is itself a numerical minimum is sure only to 1e-7 of the null model's loss, however
small it is. So its error is relative to at least this share of that loss."""


class Trial:
    """One fit, with the claim's value there and the disturbances that bear on it."""

    def __init__(
        self, problem: Problem, subject: Subject, claim: Claim, fit: Fit, seed: int
    ) -> None:
        self._problem, self._subject, self._claim = problem, subject, claim
        self._given, self._seed = fit, seed

    @cached_property
    def _at_best_intercept(self) -> bool:
        """Whether each side of the comparison gets the intercept that is best for it.

        A robust quantile fit is a penalized one with its intercept shifted in proportion to the
        reach. At zero there is no reach, unless y is disturbed, so there the intercepts must agree.
        """
        subject, fit = self._subject, self._given
        if not (self._claim.is_users and subject.fit_intercept and subject.loss.quantile):
            return False
        if fit.coef.any():
            return True
        worst = self._adversary.attack(subject.residuals(fit)).loss
        return worst > (1 + TOLERANCE / 10) * subject.plain_loss(fit)

    @cached_property
    def fit(self) -> Fit:
        if not self._at_best_intercept:
            return self._given
        coef, residuals = self._given.coef, self._subject.residuals(self._given)

        def worst(move: float) -> float:
            # With fractional weights the worst case is a knapsack problem, and needs every start.
            is_easy = self._subject.layout.has_whole_weights
            rng = None if is_easy else np.random.default_rng(self._seed)
            return self._adversary.attack(residuals - move, rng).loss

        try:
            move = best_intercept(worst, 0.0, self._width)
        except Unlimited:
            return self._given
        return Fit(coef, self._given.intercept + move)

    @cached_property
    def claimed(self) -> float:
        if self._at_best_intercept:
            return self._claim.least_over_intercepts(self._given, self._width)
        return self._claim.value(self._given)

    @cached_property
    def found(self) -> Perturbation | None:
        """The worst disturbance that the adversary finds, or None if the harm has no limit."""
        rng = np.random.default_rng(self._seed)
        try:
            attack = self._adversary.attack(self._subject.residuals(self.fit), rng)
        except Unlimited:
            return None
        return self._subject.perturbation(attack)

    @property  # Not kept, since for relative errors each one can hold a copy of X.
    def witness(self) -> Perturbation | None:
        """The disturbance that should attain the claim. A user's claim comes without one."""
        if self._claim.is_users or self.claimed == np.inf:
            return self.found
        return self._problem.worst_case(self.fit.coef, self.fit.intercept)

    def surplus(self, disturbance: Perturbation | None) -> float:
        """How far the objective under `disturbance` is above the claim, in relative terms."""
        attained = self._subject.objective_under(self.fit, disturbance)
        return self.difference(attained, self.claimed)

    def difference(self, first: float, second: float) -> float:
        """How far one objective at this fit is above another, in relative terms."""
        is_searched = self._at_best_intercept or self._claim.is_solved_for
        floor = is_searched * _SEARCHED_FLOOR * self._subject.null_loss
        return self._subject.difference(self.fit, first, second, floor)

    def counterexample(self, disturbance: Perturbation | None, reason: str) -> Counterexample:
        fit, attained = self.fit, self._subject.objective_under(self.fit, disturbance)
        return Counterexample(fit.coef, fit.intercept, disturbance, self.claimed, attained, reason)

    @cached_property
    def _adversary(self) -> Adversary:
        return self._subject.adversary(self._given.coef)

    @cached_property
    def _width(self) -> float:
        subject = self._subject
        deviations = np.abs(subject.layout.keep(subject.residuals(self._given)))
        return float(np.median(deviations) or subject.y_unit)


def other_fits(
    subject: Subject, claim: Claim, best: Fit | None, rng: np.random.Generator
) -> Iterator[Fit]:
    """Feasible fits of several sizes and supports, since a wrong formula may be right at some."""
    for coef in chain(_random_coefficients(subject, best, rng), claim.suspects(subject)):
        fit = subject.centered(subject.nearest(coef))
        typical = subject.y_unit * subject.fit_intercept
        yield Fit(fit.coef, fit.intercept + typical * rng.standard_normal() / 2)


def _random_coefficients(
    subject: Subject, best: Fit | None, rng: np.random.Generator
) -> Iterator[Array]:
    size, units = subject.n_features, subject.units * ~subject.pinned

    def drawn(n_used: int) -> Array:
        is_used = rng.permutation(size) < n_used
        return is_used * units * rng.standard_normal(size) / np.sqrt(n_used)

    yield np.zeros(size)
    if best is not None:
        yield 1.5 * best.coef  # The objective is finite here, even if it is so only on a subspace.
        yield best.coef * (1 + rng.standard_normal(size) / 10)
    yield from (drawn(size) / 10, drawn(size), 30 * drawn(size))
    yield from (drawn(1), 3 * drawn(2), drawn((size + 1) // 2))
    if subject.pinned.any():  # There the claim must be infinite too.
        yield subject.units * rng.standard_normal(size)
