"""The fits at which a claim is tested, and what is known of each."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Perturbation
from robustreg.errors import NoExactCounterpartError
from robustreg.norms import norm_ops
from robustreg.problem import Problem
from robustreg.verification._adversary import Adversary, Scenario
from robustreg.verification._claims import Claim, best_intercept
from robustreg.verification._oracles import Unlimited
from robustreg.verification._report import Counterexample
from robustreg.verification._subject import TOLERANCE, Candidate, Subject

_SEARCHED_FLOOR = 0.1
"""A value that is itself a numerical minimum is sure only to 1e-7 of the null model's loss, however
small it is. So its error is relative to at least this share of that loss."""

_BESIDE = 1e-3
"""Scenarios for intercepts this near, as a share of a residual, usually enclose the best one."""

_MOST_SCENARIOS = 30

_FURTHER_SEARCHES = 12
"""A claim that is not attained is searched for this many times more, from other random starts."""


class Trial:
    """One fit, with the claim's value there and the disturbances that test it."""

    def __init__(
        self, problem: Problem, subject: Subject, claim: Claim, fit: Candidate, seed: int
    ) -> None:
        self._problem, self._subject, self._claim = problem, subject, claim
        self.given, self._seed = fit, seed

    @cached_property
    def at_best_intercept(self) -> bool:
        """Whether each side of the comparison gets the intercept that is best for it.

        A robust quantile fit is a penalized one with its intercept shifted in proportion to the
        reach. At zero there is no reach, unless y is disturbed, so there the intercepts must agree.
        """
        subject, fit = self._subject, self.given
        if not (self._claim.is_users and subject.fit_intercept and subject.loss.quantile):
            return False
        if fit.coef.any():
            return True
        return self._attack(fit).loss > (1 + TOLERANCE / 10) * subject.plain_loss(fit)

    @property
    def fit(self) -> Candidate:
        return self._searched[0]

    @property
    def found(self) -> Perturbation | None:
        """The worst disturbance that the adversary finds, or None if the harm has no limit."""
        return self._searched[1]

    @cached_property
    def _searched(self) -> tuple[Candidate, Perturbation | None]:
        try:
            fit = self._with_best_intercept() if self.at_best_intercept else self.given
            return self._settled(fit, self._attack(fit, np.random.default_rng(self._seed)))
        except Unlimited:
            return self.given, None

    def _attack(self, fit: Candidate, rng: np.random.Generator | None = None) -> Scenario:
        return self._adversary.attack(self._subject.residuals(fit), rng)

    def _settled(self, fit: Candidate, attack: Scenario) -> tuple[Candidate, Perturbation]:
        """The fit and its disturbance, once a loss above the claim is known to be no accident.

        The search for the best intercept may have been drawn to where the adversary was weak. So
        scenarios are added until they exceed the claim at every intercept, or at some one do not.
        """
        subject, adversary, rng = self._subject, self._adversary, np.random.default_rng(self._seed)
        penalty, scenarios = norm_ops.value(subject.penalty, fit.coef), [attack]
        residuals = subject.residuals(fit)

        def is_above(attack: Scenario) -> bool:
            return self.difference(attack.loss + penalty, self.claimed) > TOLERANCE

        def worst_known(move: float) -> Scenario:
            repeats = (adversary.repeated(scenario, residuals - move) for scenario in scenarios)
            return max(repeats, key=lambda attack: attack.loss)

        move = 0.0
        if self.at_best_intercept and is_above(attack):
            beside = _BESIDE * self._width * np.array([-1, 1])
            scenarios += [adversary.attack(residuals - step) for step in beside]
            for _ in range(_MOST_SCENARIOS):
                move = best_intercept(lambda move: worst_known(move).loss, move, self._width)
                if is_above(attack := worst_known(move)):
                    break
                scenarios.append(adversary.attack(residuals - move, rng))
                if not is_above(worst_known(move)):
                    attack = worst_known(move)
                    break
        return Candidate(fit.coef, fit.intercept + move), subject.perturbation(attack)

    def _with_best_intercept(self) -> Candidate:
        coef, residuals = self.given.coef, self._subject.residuals(self.given)

        def worst(move: float) -> float:
            # With fractional weights the worst case is a knapsack problem, and needs every start.
            is_easy = self._subject.layout.has_whole_weights
            rng = None if is_easy else np.random.default_rng(self._seed)
            return self._adversary.attack(residuals - move, rng).loss

        return Candidate(coef, self.given.intercept + best_intercept(worst, 0.0, self._width))

    @cached_property
    def claimed(self) -> float:
        if self.at_best_intercept:
            return self._claim.least_over_intercepts(self.given, self._width)
        return self._claim.value(self.given)

    def search_harder(self, target: float) -> bool:
        """Search again until `found` brings the objective to `target`. Say whether it does."""
        rng = np.random.default_rng([self._seed, 1])
        for _ in range(_FURTHER_SEARCHES):
            if self.difference(target, self.attained(self.found)) <= TOLERANCE / 10:
                return True
            attack = self._attack(self.fit, rng)
            if self.attained(self._subject.perturbation(attack)) > self.attained(self.found):
                self._searched = self._settled(self.fit, attack)
        return self.difference(target, self.attained(self.found)) <= TOLERANCE

    def upper_bound(self) -> tuple[float, str]:
        """A proved upper bound on the objective at `fit`, and where it comes from.

        A search only finds lower bounds, so it takes one of these to show that a claim is too high.
        """
        subject, fit, bounds = self._subject, self.fit, []
        with suppress(NoExactCounterpartError):
            bounding = self._problem.replace(allow_bound=True)
            bounds.append((bounding.objective(fit.coef, fit.intercept), "the compiled counterpart"))
            if bounding.compile().exact:
                return bounds[0]
        loss = self._adversary.upper_bound(subject.residuals(fit))
        source = "the farthest that the set can move each residual"
        return min([*bounds, (loss + norm_ops.value(subject.penalty, fit.coef), source)])

    def differs_at_same_intercept(self) -> bool:
        """Whether the claim needed an intercept of its own at this fit."""
        if not self.at_best_intercept or self.found is None:
            return False
        subject, rng = self._subject, np.random.default_rng(self._seed)
        worst = self._attack(self.given, rng).loss
        attained = worst + norm_ops.value(subject.penalty, self.given.coef)
        return abs(self.difference(attained, self._claim.value(self.given))) > TOLERANCE

    def intercepts(self) -> tuple[float, float]:
        """For these coefficients, the claim's best intercept and the problem's."""
        coef, start = self.given.coef, self.given.intercept
        own = best_intercept(lambda at: self._claim.value(Candidate(coef, at)), start, self._width)
        return own, self.fit.intercept

    @property  # Not kept, since for relative errors each one can hold a copy of X.
    def witness(self) -> Perturbation | None:
        """The disturbance that should attain the claim. A user's claim comes without one."""
        if self._claim.is_users or self.claimed == np.inf:
            return self.found
        return self._problem.worst_case(self.fit.coef, self.fit.intercept)

    def surplus(self, disturbance: Perturbation | None) -> float:
        """How far the objective under `disturbance` is above the claim, in relative terms."""
        return self.difference(self.attained(disturbance), self.claimed)

    def attained(self, disturbance: Perturbation | None) -> float:
        return self._subject.objective_under(self.fit, disturbance)

    def difference(self, first: float, second: float) -> float:
        """How far one objective at this fit is above another, in relative terms."""
        is_searched = self.at_best_intercept or self._claim.is_solved_for
        floor = is_searched * _SEARCHED_FLOOR * self._subject.null_loss
        return self._subject.difference(self.given, first, second, floor)

    def counterexample(self, disturbance: Perturbation | None, reason: str) -> Counterexample:
        fit, values = self.fit, (self.claimed, self.attained(disturbance))
        if self.at_best_intercept:
            reason += " Each side was given the intercept that is best for it."
        return Counterexample(
            fit.coef, fit.intercept, disturbance, *values, reason, self._subject.names
        )

    @cached_property
    def _adversary(self) -> Adversary:
        return self._subject.adversary(self.given.coef)

    @cached_property
    def _width(self) -> float:
        subject = self._subject
        deviations = np.abs(subject.layout.keep(subject.residuals(self.given)))
        return float(np.median(deviations) or subject.y_unit)


def other_fits(
    subject: Subject, claim: Claim, best: Candidate | None, rng: np.random.Generator
) -> Iterator[Candidate]:
    """Feasible fits of several sizes and supports, since a wrong formula may be right at some."""
    for coef in chain(_random_coefficients(subject, best, rng), claim.suspects(subject)):
        fit = subject.centered(subject.nearest(coef))
        typical = subject.y_unit * subject.fit_intercept
        yield Candidate(fit.coef, fit.intercept + typical * rng.standard_normal() / 2)


def _random_coefficients(
    subject: Subject, best: Candidate | None, rng: np.random.Generator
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
