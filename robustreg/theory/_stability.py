"""How much a fit changes when one sample is left out."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robustreg._data.axis import Axis, feature_list
from robustreg._data.tables import Table, read_column, read_table
from robustreg._render.cards import Card, Displayed
from robustreg._support.parallel import run_all
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.problem import Problem, data_of, model_of
from robustreg.theory._forms import read_problem
from robustreg.theory._studies import warn_of_uncertified


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Displayed):
    """The fits with one sample left out, against the fit to all of them.

    Attributes
    ----------
    rows : ndarray of shape (n_fits,)
        The position of the row that each fit leaves out.
    coefs : ndarray of shape (n_fits, n_features)
        The coefficients of those fits.
    intercepts : ndarray of shape (n_fits,)
        Their intercepts.
    changes : ndarray of shape (n_fits,)
        For each, the largest change in |y − prediction| over the test points.
    support_changes : ndarray of shape (n_fits,)
        For each, how many coefficients became zero or stopped being zero.
    """

    rows: Array
    coefs: Array
    intercepts: Array
    changes: Array
    support_changes: Array

    @property
    def largest_change(self) -> float:
        """The largest of `changes`. No uniform stability bound of the method is below it."""
        return float(self.changes.max())

    def _card(self) -> Card:
        order = np.argsort(-self.changes, kind="stable")
        rows = [(self.rows[at], self.changes[at], self.support_changes[at]) for at in order]
        facts = {"fits": len(rows), "largest change": self.largest_change}
        columns = ("row left out", "change in error", "changes of support")
        return Card("Leave-one-out stability", facts, columns, rows)


def leave_one_out(
    problem: Problem,
    X: Any = None,
    y: Any = None,
    *,
    rows: Iterable[int] | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Stability:
    """Refit without each row i, and take the largest change in |y − prediction| at a test point.

    That is the quantity that uniform stability bounds (Xu, Caramanis and Mannor, Definition 1).
    A weighted row loses one of its copies. The declarations stay as they are, so a set that is
    sized per sample shrinks with n, and a total does not.

    Parameters
    ----------
    problem : Problem
        Any problem, unless it both refers to particular rows and refuses `sample_weight`.
    X : array-like or data frame of shape (n_points, n_features), optional
        The test points' features. By default the points are the problem's own rows.
    y : array-like of shape (n_points,), optional
        Their response, or their labels under a margin loss, which then count as ±1.
    rows : iterable of int, optional
        The positions of the rows to leave out in turn. By default, all that have weight.
    n_jobs : int, optional
        The number of joblib workers, or -1 for all cores.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Stability
        The refits, and how much each differs from the fit to all rows.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Definition 1.

    Examples
    --------
    >>> import robustreg as rr
    >>> problem = rr.Problem([[1], [1], [1]], [0, 0, 3], fit_intercept=False)
    >>> leave_one_out(problem).changes.round(6)
    array([0.5, 0.5, 1. ])
    """
    layout, label = model_of(read_problem(problem, "leave_one_out")).layout, "leave_one_out: rows"
    if (X is None) != (y is None):
        raise SpecificationError("leave_one_out was given only one of X and y. Give both or none.")
    if layout.n_rows == 1 and layout.n_samples <= 1:
        raise SpecificationError("leave_one_out: the problem has only one sample. Give it more.")
    chosen = layout.keep(np.arange(layout.rows.size))
    if X is None:
        X, y = layout.X, layout.keep(problem.y)
    else:
        table = read_table(X, like=layout.features)
        X, y = table.values, read_column(_coded(y, problem.classes), "y", table.rows)
    if rows is not None:
        axis = Axis(layout.rows.size, None, "X", "row")
        chosen = np.array(axis.positions(feature_list(rows, label), label))
    full = problem.solve()
    refit = partial(_refit, problem)
    fits = run_all(refit, chosen, n_jobs=n_jobs, progress=progress, label="leave one out")
    coefs, intercepts, certified = map(np.array, zip(*fits, strict=True))
    warn_of_uncertified(int((~certified).sum()), "leave_one_out")
    errors = np.abs(y - X @ full.coef - full.intercept)
    changes = [np.abs(np.abs(y - X @ coef - at) - errors).max() for coef, at, _ in fits]
    flips = ((coefs == 0) != (full.coef == 0)).sum(axis=1)
    return Stability(chosen, coefs, intercepts, np.array(changes), flips)


def _coded(y: Any, classes: Array | None) -> Any:
    if classes is None:
        return y
    if not np.isin(y, classes).all():
        raise SpecificationError(
            f"leave_one_out: y has labels other than the problem's, {listing(classes)}. Use those."
        )
    return np.where(np.isin(y, classes[1:]), 1, -1)


def _refit(problem: Problem, row: int) -> tuple[Array, float, bool]:
    # No warm start: among tied solutions it would pick the nearest, and so hide instability.
    fit = _without(problem, row).solve()
    return fit.coef, fit.intercept, fit.status == "optimal"


def _without(problem: Problem, row: int) -> Problem:
    n_rows, weights = len(problem.y), problem.sample_weight
    dropped = np.eye(1, n_rows, row)[0]
    if weights is not None:
        return problem.replace(sample_weight=(weights - dropped).clip(0))
    others, table = np.flatnonzero(dropped == 0), data_of(problem).table
    # The rows keep their numbers, so that a declaration that picks out row 7 still gets that row.
    numbers = [table.rows.name(at) if table.rows.has_integer_names else int(at) for at in others]
    fewer = Table(problem.X[others], table.columns, Axis(len(others), numbers, "X", "row"))
    with suppress(SpecificationError):
        return problem.replace(X=fewer, y=problem.y[others])
    try:  # Some declaration refers to the row, so it must stay.
        return problem.replace(sample_weight=1 - dropped)
    except SpecificationError as error:
        raise SpecificationError(
            f"leave_one_out: row {row} cannot be left out, since the loss or the set is written "
            "for all the rows, and takes no weights. Use ones that suit any number of rows."
        ) from error
