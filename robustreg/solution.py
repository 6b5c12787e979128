"""The answer to a problem, with the evidence for it."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._base.axis import Axis
from robustreg._base.tables import read_table
from robustreg._base.types import EPSILON, Array
from robustreg.compiler._perturbation import Perturbation
from robustreg.errors import ConvergenceWarning
from robustreg.losses import Quantile
from robustreg.solvers._certificate import Result
from robustreg.solvers._outliers import typical

if TYPE_CHECKING:
    from robustreg.problem import Problem

_INTERPOLATED = 1e-7
"""A residual this small, relative to y's typical deviation, counts as zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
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
        The vector u, one entry for each row, that proves the gap. See docs/mathematics.md.
    n_interpolated
        How many rows the fit passes through.
    feature_names
        The names of X's columns, or None.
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
        """The fit as a table, with notes on anything that deserves attention."""
        gap = "not available" if self.gap is None else f"{self.gap:.1e}"
        kind = "objective" if self.exact else "objective (an upper bound)"
        names = self.feature_names or [f"x{at}" for at in range(len(self.coef))]
        rows = [
            ("intercept", self.intercept),
            *((str(names[at]), self.coef[at]) for at in self.support),
        ]
        width = max(len(name) for name, _ in rows)
        lines = [f"{self.status}: {kind} {self.objective:.8g}, gap {gap}, solver {self.solver}"]
        lines += [f"  {name:<{width}}  {value: .8g}" for name, value in rows]
        return "\n".join([*lines, *self._notes])

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def _worst_case(self) -> Perturbation:
        return self._problem.worst_case(self.coef, self.intercept)

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        """Sentences for the summary."""
        return ()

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
            shortfall = "without converging" if gap is None else f"at a relative gap of {gap:.1e}"
            advice = "Allow more time or iterations, raise tol, or try another solver."
            message = f"{result.solver} stopped {shortfall}, and tol is {tol:g}. {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        intercept, kept = model.intercept(point), model.residuals(point)
        residuals = kept if layout.kept is None else problem.y - problem.X @ point.coef - intercept
        noise = 16 * EPSILON * (model.design.spread @ np.abs(point.coef))
        zero = _INTERPOLATED * typical(np.abs(model.y)) + noise
        dual = None if result.dual is None else layout.restore(result.dual)
        if (
            dual is not None
            and isinstance(problem.loss, Quantile)
            and problem.uncertainty is not None
        ):
            dual = layout.n_samples * dual  # The robust quantile dual lives in [τ − 1, τ]ⁿ.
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
        )
