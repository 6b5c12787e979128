"""The answer to a problem, with the evidence for it."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import read_table
from robustreg._render.cards import Card, CardText, Displayed, feature_label
from robustreg._support.text import count, listing
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Perturbation
from robustreg.errors import ConvergenceWarning, SolverError, SpecificationError
from robustreg.norms import norm_ops
from robustreg.solvers import Result, advice, not_unique, typical

if TYPE_CHECKING:
    from robustreg.problem import Problem

_INTERPOLATED = 1e-7
"""A residual this small, relative to y's typical deviation, counts as zero."""

_NEARLY_ALL = 0.9
"""A fit that interpolates this share of the rows gets a note."""

_LISTED_IN_FULL = 12
"""With more features than this, the summary lists only those in use."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Displayed):
    """Coefficients, and how good they are known to be.

    Attributes
    ----------
    coef, intercept
        The fit, in the data's units. Coefficients that vanish are exactly zero.
    objective
        The worst loss plus the penalty, recomputed from the fit.
    status
        "optimal" if the gap is within the tolerance, and "inaccurate" otherwise.
    gap
        The relative duality gap. With `constraints` it is None, and the status is the solver's.
    solver
        The solver that found the coefficients, such as "native" or "clarabel".
    exact
        False if the objective is only an upper bound on the worst loss.
    residuals
        y − X coef − intercept.
    dual
        The vector u, one entry for each row, that proves the gap. See the manual's Mathematics.
    n_interpolated
        How many rows the fit passes through.
    feature_names
        The names of X's columns, or None.
    classes
        Under a margin loss, the labels that stand for −1 and +1. Otherwise None.
    """

    coef: Array
    intercept: float
    objective: float
    status: str
    gap: float | None
    solver: str
    exact: bool
    residuals: Array
    dual: Array | None
    n_interpolated: int
    feature_names: tuple[Hashable, ...] | None
    _problem: "Problem" = field(compare=False)
    classes: Array | None = None

    @property
    def support(self) -> Array:
        """The positions of the coefficients that are not zero."""
        return np.flatnonzero(self.coef)

    def predict(self, X: Any) -> Array:
        """X coef + intercept. A frame's columns are matched by name, and extra ones are ignored."""
        table = read_table(X, like=Axis(len(self.coef), self.feature_names))
        return table.values @ self.coef + self.intercept

    def worst_case(self) -> Perturbation:
        """The disturbance in the set that does the most harm to this fit."""
        return self._worst_case

    def summary(self) -> str:
        """The fit as a table, with notes on anything that deserves attention.

        The result is a string. In Jupyter it shows as a formatted table.
        """
        return CardText(self._card())

    def _heading(self) -> Card:
        facts = {
            "objective" if self.exact else "objective (an upper bound)": f"{self.objective:.8g}",
            "gap": "not available" if self.gap is None else f"{self.gap:.1e}",
            "solver": self.solver,
            "nonzero coefficients": f"{len(self.support)} of {len(self.coef)}",
        }
        return Card(f"Solution: {self.status}", facts)

    def _card(self) -> Card:
        support, size = self.support, len(self.coef)
        # A short table has room for the zeros, and they are half of what a sparse fit says.
        listed = range(size) if size <= _LISTED_IN_FULL else support.tolist()
        rows = [
            ("intercept", self.intercept),
            *((feature_label(self.feature_names, at), self.coef[at]) for at in listed),
        ]
        return replace(self._heading(), columns=("feature", "coef"), rows=rows, notes=self._notes)

    @cached_property
    def _worst_case(self) -> Perturbation:
        return self._problem.worst_case(self.coef, self.intercept)

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        """Sentences for the summary. Some take a solve, so they wait until they are asked for."""
        return self._remarks(may_search=True)

    def _remarks(self, *, may_search: bool) -> tuple[str, ...]:
        """The notes. `may_search` allows the search for the critical scale, which can be long."""
        notes = (
            _accuracy_note(self),
            _bound_note(self),
            _forced_note(self),
            not_unique(self._problem._model, self.coef),
            _vanishing_note(self, may_search),
            _interpolation_note(self),
        )
        return tuple(filter(None, notes))

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only. The problem stays behind, since it may hold functions and all of X."""
        state = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "_problem"}
        return {"format": 1, **state, "worst_case": self._worst_case, "notes": self._notes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({f.name: state.get(f.name) for f in fields(self)})
        vars(self).update(_worst_case=state["worst_case"], _notes=state["notes"])

    @classmethod
    def _of(cls, problem: "Problem", result: Result, tol: float) -> "Solution":
        model, layout, point = problem._model, problem._model.layout, result.point
        gap, is_optimal = result.gap(model), result.is_within(model, tol)
        if not is_optimal:
            message = (
                f"{result.solver} stopped at a relative gap of {gap:.1e}, and tol is {tol:g}. "
                f"{advice(model, point.coef)}"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        intercept, kept = model.intercept(point), model.residuals(point)
        residuals = kept if layout.kept is None else problem.y - problem.X @ point.coef - intercept
        noise = 16 * EPSILON * (model.design.spread @ np.abs(point.coef))
        zero = _INTERPOLATED * typical(np.abs(model.y)) + noise
        dual = None if result.dual is None else layout.restore(result.dual)
        if dual is not None and problem.uncertainty is not None:
            dual = model.rule.robust_dual_unit * dual
        return cls(
            coef=point.coef.copy(),
            intercept=intercept,
            objective=result.objective,
            status="optimal" if is_optimal else "inaccurate",
            gap=gap,
            solver=result.solver,
            exact=problem.compile().exact,
            residuals=residuals,
            dual=dual,
            n_interpolated=int(np.count_nonzero(np.abs(kept) <= zero)),
            feature_names=problem.feature_names,
            _problem=problem,
            classes=problem.classes,
        )


def quick_cards(solution: Solution) -> tuple[Card, Card]:
    """The summary's heading, and those of its notes that take no further solve."""
    return solution._heading(), Card("", notes=solution._remarks(may_search=False))


def _accuracy_note(solution: Solution) -> str | None:
    if solution.status == "optimal":
        return None
    remedy = advice(solution._problem._model, solution.coef)
    return f"The solver stopped short of the tolerance, so better coefficients may exist. {remedy}"


def _bound_note(solution: Solution) -> str | None:
    if solution.exact:
        return None
    return (
        "The objective is only an upper bound on the worst loss, because this loss and set have no "
        "exact counterpart. The coefficients minimize that bound."
    )


def _forced_note(solution: Solution) -> str | None:
    rule = solution._problem._model.rule
    forced = np.flatnonzero(norm_ops.pinned(rule.priced(rule.unit_prices())[0], len(solution.coef)))
    if not forced.size:
        return None
    names = listing(forced, lambda at: feature_label(solution.feature_names, at))
    return f"The set is unbounded in {names}, so the coefficient there is forced to zero."


def _vanishing_note(solution: Solution, may_search: bool) -> str | None:
    problem = solution._problem
    penalized = ~problem._model.free & ~norm_ops.pinned(
        problem._model.structure, len(solution.coef)
    )
    if not penalized.any() or solution.coef[penalized].any() or solution.status != "optimal":
        return None
    fact = "Every penalized coefficient is zero."
    if not may_search:
        return f"{fact} The scale meets or exceeds the critical scale."
    try:
        critical = problem.critical_scale()
    except (SpecificationError, SolverError):  # A summary must not fail for want of one figure.
        return fact
    if critical == 0:
        return f"{fact} That is so at any scale: the critical scale is 0."
    given = {"set": problem.uncertainty, "penalty": problem.penalty}
    causes = [name for name, declaration in given.items() if declaration is not None]
    return (
        f"{fact} The {' and the '.join(causes)} {'exceeds' if len(causes) == 1 else 'exceed'} the "
        f"critical scale by a factor of {1 / critical:.3g}: features enter at less than "
        f"{critical:.3g} times the present size."
    )


def _interpolation_note(solution: Solution) -> str | None:
    problem = solution._problem
    n_rows = problem._model.layout.n_rows
    if solution.n_interpolated < _NEARLY_ALL * n_rows:
        return None
    fact = f"The fit interpolates {solution.n_interpolated} of the {count(n_rows, 'sample')}"
    if problem._model.loss.quantile is not None:
        fact += ", and as that nears all of them a quantile fit no longer depends on τ"
    return f"{fact}. Unless the data is free of noise, use a larger set or penalty."
