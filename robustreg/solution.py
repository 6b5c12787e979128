"""The answer to a problem, with the evidence for it."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._blocked import Blocked
from robustreg._compiled import Compiled
from robustreg._data.axis import Axis
from robustreg._data.predictions import predictions
from robustreg._notes import notes
from robustreg._render.cards import MAX_ROWS, Card, Displayed, feature_label, summary_of
from robustreg._render.latex import latex_table
from robustreg._support.extras import needs
from robustreg._support.types import Array
from robustreg.compiler import Perturbation
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.solvers import Result, advice

if TYPE_CHECKING:
    from pandas import DataFrame

_LISTED_IN_FULL = 12
"""With more features than this, the summary lists only those in use."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Displayed):
    """Coefficients, and how good they are known to be. Get one from `Problem.solve`.

    Attributes
    ----------
    coef : ndarray of shape (m,)
        The coefficients, in the data's units. Those that vanish are exactly zero.
    intercept : float
        It is 0 if none was fitted.
    objective : float
        The worst loss plus the penalty, recomputed from the fit.
    status : str
        "optimal" if the gap is within the tolerance, and "inaccurate" otherwise.
    gap : float
        The relative duality gap. It is None only in a constrained solution of stored format 1.
    solver : str
        The solver that found the coefficients, such as "native" or "clarabel".
    exact : bool
        False if the objective is only an upper bound on the worst loss.
    residuals : ndarray of shape (n,)
        y − X coef − intercept. For data in blocks, this and `dual` take a pass when they are first
        asked for, and are None in a copy that was pickled.
    dual : ndarray of shape (n,) or None
        The dual vector u that proves the gap. None if the solve ended before there was one.
    n_interpolated : int
        How many rows the fit passes through.
    feature_names : tuple or None
        The names of X's columns.
    classes : ndarray of shape (2,) or None
        Under a margin loss, the labels that stand for −1 and +1.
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
    _compiled: Compiled = field(compare=False)
    classes: Array | None = None

    @property
    def support(self) -> Array:
        """The positions of the coefficients that are not zero, as an array of integers."""
        return np.flatnonzero(self.coef)

    def predict(self, X: Any) -> Array:
        """X coef + intercept. Under a margin loss, a positive value predicts `classes[1]`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (k, m)
            A frame's columns are matched by name, and extra ones are ignored. A Dask collection
            gives a Dask array.

        Returns
        -------
        ndarray of shape (k,)
        """
        return predictions(X, Axis(len(self.coef), self.feature_names), self.coef, self.intercept)

    def worst_case(self) -> Perturbation:
        """The disturbance in the set that does the most harm to this fit.

        Returns
        -------
        Perturbation
        """
        if self._worst_case is None:
            raise SpecificationError(
                "worst_case: this solution was stored without its data, which was in blocks. Use "
                "Problem.worst_case on a sample of the rows."
            )
        return self._worst_case

    def summary(self, max_rows: int | None = MAX_ROWS) -> str:
        """The fit as a table, with notes on anything that deserves attention.

        Parameters
        ----------
        max_rows : int or None
            A longer table is shortened, and one of more than 12 features leaves out the zeros.
            None shows every row.

        Returns
        -------
        str
            In Jupyter it shows as a formatted table.
        """
        return summary_of(self._card(with_zeros=max_rows is None), max_rows)

    def to_frame(self) -> DataFrame:
        """The intercept and the coefficients. It needs pandas.

        Returns
        -------
        pandas.DataFrame of shape (m + 1, 2)
            The columns are "term" and "coef", and the intercept is in the first row.
        """
        with needs("notebook", "to_frame"):
            from pandas import DataFrame
        return DataFrame(self._rows(range(len(self.coef))), columns=["term", "coef"])

    def latex(self) -> str:
        """The intercept and the coefficients as a LaTeX table, with the names escaped.

        Returns
        -------
        str
            A `tabular` environment.
        """
        return latex_table(("term", "coef"), self._rows(range(len(self.coef))))

    def _rows(self, listed: Iterable[int]) -> list[tuple[str, float]]:
        features = ((feature_label(self.feature_names, at), self.coef[at]) for at in listed)
        return [("intercept", self.intercept), *features]

    def _heading(self) -> Card:
        facts = {
            "objective" if self.exact else "objective (an upper bound)": f"{self.objective:.8g}",
            "gap": "not available" if self.gap is None else f"{self.gap:.1e}",
            "solver": self.solver,
            "nonzero coefficients": f"{len(self.support)} of {len(self.coef)}",
        }
        if self.classes is not None:
            facts["classes"] = "{} (−1) and {} (+1)".format(*self.classes)
        return Card(f"Solution: {self.status}", facts)

    def _card(self, with_zeros: bool = False) -> Card:
        # A short table has room for the zeros, and they are half of what a sparse fit says.
        is_whole = with_zeros or len(self.coef) <= _LISTED_IN_FULL
        rows = self._rows(range(len(self.coef)) if is_whole else self.support.tolist())
        return replace(self._heading(), columns=("feature", "coef"), rows=rows, notes=self._notes)

    @cached_property
    def _worst_case(self) -> Perturbation | None:
        return self._compiled.worst_case(self._compiled.model.point(self.coef, self.intercept))

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        """Some of them take a solve, so they wait until they are asked for."""
        return self._remarks(may_search=True)

    def _remarks(self, *, may_search: bool) -> tuple[str, ...]:
        is_optimal = self.status == "optimal"
        return notes(
            self._compiled, self.coef, is_optimal, self.n_interpolated, may_search=may_search
        )

    def __getattr__(self, name: str) -> Any:
        """What depends on every row may take a pass over the data, so it waits to be asked for."""
        if name not in vars(self).get("_pending", ()):
            raise AttributeError(f"'Solution' object has no attribute {name!r}")
        return vars(self).setdefault(name, self._pending[name]())

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only. The problem stays behind, since it may hold functions and all of X."""
        is_blocked = isinstance(self._compiled, Blocked)
        left_out = ("_compiled", "residuals", "dual") if is_blocked else ("_compiled",)
        state = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        worst = None if is_blocked else self._worst_case
        return {"format": 2, **state, "worst_case": worst, "notes": self._notes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({f.name: state.get(f.name) for f in fields(self)})
        vars(self).update(_worst_case=state["worst_case"], _notes=state["notes"])


def solution_of(compiled: Compiled, result: Result, tol: float, is_late: bool = False) -> Solution:
    """A solver's result in the user's terms. It warns if the gap is above `tol`."""
    model, data, point = compiled.model, compiled.data, result.point
    if not (is_optimal := result.is_within(model, tol)):
        message = (
            f"{result.solver} stopped at a relative gap of {result.gap(model):.1e}, and tol is "
            f"{tol:g}. {advice(model, point.coef, is_late=is_late)}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    solution = object.__new__(Solution)
    vars(solution).update(
        coef=point.coef.copy(),
        intercept=model.intercept(point),
        objective=result.objective,
        status="optimal" if is_optimal else "inaccurate",
        gap=result.gap(model),
        solver=result.solver,
        exact=compiled.counterpart.exact,
        feature_names=compiled.feature_names,
        classes=data.classes,
        _compiled=compiled,
        _pending=compiled.by_row(result),
    )
    return solution


def quick_cards(solution: Solution) -> tuple[Card, Card]:
    """The summary's heading, and those of its notes that take no further solve."""
    return solution._heading(), Card("", notes=solution._remarks(may_search=False))
