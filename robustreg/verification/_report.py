"""What a verification found.

Fields that were added after the first release have defaults, which older pickles fall back on.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from robustreg._render.cards import Card, Displayed, abridged, feature_label
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Perturbation, parts_of


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """One of the five checks of `verify`.

    Attributes
    ----------
    name : str
        "membership", "attainment", "adversary", "duality gap" or "direct solve".
    passed : bool or None
        True if the error is within the tolerance, and False if there is a counterexample. It is
        None if the check was skipped or is inconclusive, which `outcome` tells apart.
    error : float or None
        The largest relative error that was seen, or None if the check was skipped.
    tolerance : float
        The largest error that passes.
    note : str
        What was found, or why the check was skipped.
    """

    name: str
    passed: bool | None
    error: float | None
    tolerance: float
    note: str

    @property
    def outcome(self) -> Literal["passed", "failed", "inconclusive", "skipped"]:
        """The result in a word. An inconclusive check saw an error, but has no counterexample."""
        if self.passed is None:
            return "skipped" if self.error is None else "inconclusive"
        return "passed" if self.passed else "failed"

    def _card(self) -> Card:
        facts = {} if self.error is None else {"error": self.error, "tolerance": self.tolerance}
        return Card(f"{self.name}: {_word(self)}", facts, notes=[self.note])


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample(Displayed):
    """A fit at which the claim is wrong.

    Attributes
    ----------
    coef : ndarray of shape (n_features,)
        The fit's coefficients.
    intercept : float
        The fit's intercept.
    perturbation : Perturbation or None
        The disturbance that shows it. It is None if the set can do unlimited harm to the fit.
    claimed : float
        The objective according to the claim.
    attained : float
        The plain loss under `perturbation`, plus the penalty.
    reason : str
        What is wrong, in a sentence.
    feature_names : tuple or None
        The names of X's columns, if it was a data frame.
    """

    coef: Array
    intercept: float
    perturbation: Perturbation | None
    claimed: float
    attained: float
    reason: str
    feature_names: tuple[Hashable, ...] | None = None

    def _card(self) -> Card:
        facts = {
            "claimed": f"{self.claimed:.9g}",
            "attained": f"{self.attained:.9g}",
            "intercept": self.intercept,
        }
        columns = ("feature", "coef", "disturbance: root mean square", "largest entry")

        def row(at: int) -> tuple[Any, ...]:
            return self._label(at), self.coef[at], *self._sizes(at)

        rows = abridged(self._shown, row)
        if self.perturbation is not None and self.perturbation.response.any():
            rows.append(("y", "", *self._sizes(None)))
        return Card("Counterexample", facts, columns[: len(rows[0])], rows, [self.reason])

    def _sentences(self) -> str:
        """The card, for a report that has a table of its own."""
        coef = listing(self._shown, lambda at: f"{self._label(at)} = {self.coef[at]:.6g}")
        text = (
            f"Counterexample: {self.reason} Claimed {self.claimed:.9g}, attained "
            f"{self.attained:.9g}. The fit is {coef}, intercept = {self.intercept:.6g}."
        )
        if self.perturbation is None or not parts_of(self.perturbation):
            return text
        places = [*self._shown, *[None] * bool(self.perturbation.response.any())]
        sizes = listing(places, lambda at: f"{self._sizes(at)[0]:.3g} in {self._label(at)}")
        return f"{text} The disturbance has a root mean square of {sizes}."

    @property
    def _shown(self) -> list[int]:
        """The features in use. A disturbance of the others does nothing."""
        return np.flatnonzero(self.coef).tolist() or list(range(len(self.coef)))

    def _label(self, at: int | None) -> str:
        names = self.feature_names or getattr(self.perturbation, "feature_names", None)
        return "y" if at is None else feature_label(names, at)

    def _sizes(self, at: int | None) -> tuple[float, ...]:
        """The root mean square and the largest entry of a column's disturbance, or of y's."""
        if (found := self.perturbation) is None:
            return ()
        columns = (piece.column(at or 0) for part in parts_of(found) for piece in part)
        change = found.response if at is None else sum(columns, np.zeros(len(found.rows)))
        return np.sqrt(np.average(change**2, weights=found.weights)), np.abs(change).max()


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """The result of `verify`. As a truth value it is `ok`.

    Attributes
    ----------
    ok : bool
        True if no check failed or was inconclusive and, where there is a set, the first three ran.
    checks : tuple of Check
        The five checks, in order.
    counterexample : Counterexample or None
        A fit that breaks the claim, if one was found.
    exact : bool
        False if the claim is an upper bound, and so was checked as an inequality.
    intercept_shift : float or None
        If a quantile claim holds only when each side has its own best intercept, what must be added
        to the intercept of the claim's minimizer to get the problem's. Otherwise None.
    """

    ok: bool
    checks: tuple[Check, ...]
    counterexample: Counterexample | None
    exact: bool
    intercept_shift: float | None = None

    @property
    def verdict(self) -> Literal["verified", "refuted", "inconclusive"]:
        """The result in a word. A claim is refuted only by a counterexample."""
        if any(check.passed is False for check in self.checks):
            return "refuted"
        return "verified" if self.ok else "inconclusive"

    @property
    def complete(self) -> bool:
        """Whether every check passed or failed, so that none was skipped or inconclusive."""
        return all(check.passed is not None for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def _card(self) -> Card:
        titles = {
            "refuted": "Verification FAILED: the claim is refuted",
            "inconclusive": "Not verified, and not refuted: the result is inconclusive",
            "verified": "Verified" if self.exact else "Verified as an upper bound (not exact)",
        }
        title = titles[self.verdict]
        rows = [(c.name, _word(c), _short(c.error), _short(c.tolerance)) for c in self.checks]
        notes = [f"{check.name}: {check.note}" for check in self.checks if not check.passed]
        if self.intercept_shift is not None:
            title += " up to the intercept"
            notes.append(
                "The two objectives agree only when each has its own best intercept. Add "
                f"{self.intercept_shift:.6g} to the intercept of the claim's minimizer to get the "
                "problem's."
            )
        if self.counterexample is not None:
            notes.append(self.counterexample._sentences())
        return Card(title, {}, ("check", "outcome", "error", "tolerance"), rows, notes)


def _word(check: Check) -> str:
    return "FAILED" if check.passed is False else check.outcome


def _short(value: float | None) -> str:
    return "" if value is None else f"{value:.0e}" if value else "0"
