"""What a verification found."""

from dataclasses import dataclass

from robustreg._render.cards import Card, Displayed
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.compiler import Perturbation

_OUTCOMES = {True: "passed", False: "FAILED", None: "skipped"}


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """One of the five checks.

    Attributes
    ----------
    name
        "membership", "attainment", "adversary", "duality gap" or "direct solve".
    passed
        Whether the error is within the tolerance, or None if the check was skipped.
    error, tolerance
        The largest relative error that was seen (None if skipped), and the most that passes.
    note
        What was compared, or why the check was skipped.
    """

    name: str
    passed: bool | None
    error: float | None
    tolerance: float
    note: str

    def _card(self) -> Card:
        facts = {} if self.error is None else {"error": self.error, "tolerance": self.tolerance}
        return Card(f"{self.name}: {_OUTCOMES[self.passed]}", facts, notes=[self.note])


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample(Displayed):
    """A fit at which the claim is wrong.

    Attributes
    ----------
    coef, intercept
        The fit.
    perturbation
        The disturbance that shows it. It is None if the set can do unlimited harm to the fit.
    claimed
        The objective according to the claim.
    attained
        The plain loss under `perturbation`, plus the penalty.
    reason
        What is wrong, in a sentence.
    """

    coef: Array
    intercept: float
    perturbation: Perturbation | None
    claimed: float
    attained: float
    reason: str

    def _card(self) -> Card:
        facts = {
            "coef": brief([float(f"{value:.6g}") for value in self.coef]),
            "intercept": self.intercept,
            "claimed": f"{self.claimed:.9g}",
            "attained": f"{self.attained:.9g}",
        }
        return Card("Counterexample", facts, notes=[self.reason])


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """The result of `verify`. As a truth value it is `ok`.

    Attributes
    ----------
    ok
        True if no check failed and, where there is a set, the first three were all run.
    checks
        The five checks, in order.
    counterexample
        A fit that breaks the claim, if one was found.
    exact
        False if the claim is an upper bound, and so was checked as an inequality.
    """

    ok: bool
    checks: tuple[Check, ...]
    counterexample: Counterexample | None
    exact: bool

    @property
    def complete(self) -> bool:
        """Whether no check was skipped."""
        return all(check.passed is not None for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def _card(self) -> Card:
        if any(check.passed is False for check in self.checks):
            title = "Verification FAILED"
        elif not self.ok:
            title = "Not verified: a check that is needed was skipped"
        else:
            title = "Verified" if self.exact else "Verified as an upper bound (not exact)"
        rows = [
            (check.name, _OUTCOMES[check.passed], _short(check.error), _short(check.tolerance))
            for check in self.checks
        ]
        notes = [f"{check.name}: {check.note}" for check in self.checks if not check.passed]
        if (found := self.counterexample) is not None:
            notes.append(
                f"Counterexample: {found.reason} Claimed {found.claimed:.9g}, "
                f"attained {found.attained:.9g}."
            )
        return Card(title, {}, ("check", "outcome", "error", "tolerance"), rows, notes)


def _short(value: float | None) -> str:
    return "" if value is None else f"{value:.0e}" if value else "0"
