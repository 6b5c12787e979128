"""One problem, solved with its set and penalty at many scales."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from robustreg._compiled import Compiled
from robustreg._data.axis import Axis
from robustreg._data.predictions import predictions
from robustreg._notes import BOUND
from robustreg._render.cards import Card, Displayed, feature_label, summary_of
from robustreg._support.arguments import flag, numbers, probability, whole_number
from robustreg._support.extras import needs
from robustreg._support.text import count, listing
from robustreg._support.types import Array
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.solution import Solution, solution_of
from robustreg.solvers import Critical, Settings, advice
from robustreg.solvers.paths import Fits

if TYPE_CHECKING:
    from pandas import DataFrame

N_SCALES, MIN_RATIO = 50, 1e-2

_ROWS_SHOWN = 12

_PUBLIC = ("scales", "coefs", "intercepts", "objectives", "gaps", "feature_names")


class Path(Displayed):
    """The solutions of a problem whose set and penalty are multiplied by each of `scales`.

    Get one from `Problem.path`. `path[i]` is the `Solution` at `scales[i]`.

    Attributes
    ----------
    scales : ndarray of shape (s,)
        The multipliers, in the order in which they were given.
    coefs : ndarray of shape (s, m)
        The coefficients, with a row for each scale.
    intercepts : ndarray of shape (s,)
        The intercept at each scale.
    objectives : ndarray of shape (s,)
        The worst loss plus the penalty at each scale.
    gaps : ndarray of shape (s,)
        The relative duality gap at each scale.
    exact : bool
        False if the objectives are only upper bounds on the worst loss.
    feature_names : tuple or None
        The names of X's columns.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0], [4, 0]], [1.0, 3.0, 6.0, 7.0, 9.5]
    >>> path = rr.Problem(X, y, uncertainty=rr.FeatureWise(1.0)).path(n_scales=3)
    >>> path.n_nonzero, path[1].status
    (array([0, 2, 2]), 'optimal')
    """

    def __init__(self, compiled: Compiled, scales: Array, fits: Fits, tol: float) -> None:
        self.scales = scales
        self.coefs = fits.coefs
        self.intercepts = fits.intercepts(compiled.model)
        self.objectives, self.gaps = fits.objectives, fits.gaps
        self.feature_names: tuple[Hashable, ...] | None = compiled.feature_names
        self.exact: bool = compiled.counterpart.exact
        self._compiled, self._fits, self._tol = compiled, fits, tol
        self._solutions: dict[int, Solution] = {}

    @property
    def n_nonzero(self) -> Array:
        """How many coefficients are not zero at each scale, of shape (s,)."""
        return np.count_nonzero(self.coefs, axis=1)

    def predict(self, X: Any) -> Array:
        """Predictions, with a row for each row of X and a column for each scale.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (k, m)
            A frame's columns are matched by name. A Dask collection gives a Dask array.

        Returns
        -------
        ndarray of shape (k, s)
        """
        features = Axis(self.coefs.shape[1], self.feature_names)
        return predictions(X, features, self.coefs.T, self.intercepts)

    def to_frame(self) -> DataFrame:
        """The path as a long table, with a row for each scale and term. It needs pandas.

        Returns
        -------
        pandas.DataFrame of shape (s·(m + 1), 6)
            The columns are "scale", "term", "coef", "objective", "gap" and "exact".
        """
        with needs("notebook", "to_frame"):
            from pandas import DataFrame
        names = (feature_label(self.feature_names, at) for at in range(self.coefs.shape[1]))
        terms = ["intercept", *names]
        return DataFrame(
            {
                "scale": self.scales.repeat(len(terms)),
                "term": terms * len(self),
                "coef": np.c_[self.intercepts, self.coefs].ravel(),
                "objective": self.objectives.repeat(len(terms)),
                "gap": self.gaps.repeat(len(terms)),
                "exact": self.exact,
            }
        )

    def summary(self, max_rows: int | None = _ROWS_SHOWN) -> str:
        """The objective and the features that enter, at evenly spaced positions along the path.

        Parameters
        ----------
        max_rows : int or None
            How many scales to show. None shows all of them.

        Returns
        -------
        str
            In Jupyter it shows as a formatted table.
        """
        size = len(self) if max_rows is None else whole_number(max_rows, "summary: max_rows")
        return summary_of(self._card(size), None)

    def __len__(self) -> int:
        return len(self.scales)

    def __iter__(self) -> Iterator[Solution]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: int) -> Solution:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"The index is {index}, but the path has {count(len(self), 'scale')}.")
        at = index % len(self)
        if at not in self._solutions:  # Restating the problem can take longer than solving it.
            scaled = self._compiled.scaled(float(self.scales[at]))
            self._solutions[at] = solution_of(scaled, self._fits[at], self._tol)
        return self._solutions[at]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _PUBLIC}
        return {"format": 1, **state, "solutions": list(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _PUBLIC})
        self._solutions = dict(enumerate(state["solutions"]))
        self.exact = all(solution.exact for solution in state["solutions"])

    def _card(self, size: int = _ROWS_SHOWN) -> Card:
        order = np.argsort(-self.scales, kind="stable")
        shown = order[np.unique(np.linspace(0, len(self) - 1, size).round().astype(int))]
        rows, before = [], np.zeros(self.coefs.shape[1], bool)
        for at in shown:
            used = self.coefs[at] != 0
            entered = np.flatnonzero(used & ~before).tolist()
            new = [feature_label(self.feature_names, j) for j in entered]
            rows.append((at, self.scales[at], self.objectives[at], used.sum(), listing(new, str)))
            before = used
        notes = [f"{len(shown)} of the scales are shown."] if len(shown) < len(self) else []
        objective = "objective" if self.exact else "objective (an upper bound)"
        return Card(
            f"Path over {count(len(self), 'scale')}",
            {} if np.isnan(self.gaps).all() else {"largest gap": f"{np.nanmax(self.gaps):.1e}"},
            ("index", "scale", objective, "nonzero", "new since the row above"),
            rows,
            notes if self.exact else [BOUND, *notes],
        )


def trace(
    compiled: Compiled,
    scales: Any,
    n_scales: Any,
    min_ratio: Any,
    settings: Settings,
    progress: Any,
) -> Path:
    """Solve from the largest scale to the smallest, each time from the solution before."""
    model, progress = compiled.model, flag(progress, "progress")
    grid, critical = _grid(compiled, scales, n_scales, min_ratio, settings.deadline)
    negated, rows = np.unique(-grid, return_inverse=True)
    found = compiled.trace((0.0 - negated).tolist(), settings, critical, progress)
    fits = (found if isinstance(found, Fits) else Fits.of(model, found)).take(rows)
    if missed := np.flatnonzero(~(fits.gaps <= settings.tol)).tolist():
        remedy = advice(model.scaled(float(grid[missed[-1]])), fits.coefs[missed[-1]])
        warnings.warn(
            f"The path is not certified to tol={settings.tol:g} at the indices {listing(missed)}; "
            f"see its gaps. {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif critical is not None and not critical.is_complete:
        warnings.warn(
            "path: the critical scale is only an estimate, so the first fit may not be the null "
            "model. Check it, or give the scales.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return Path(compiled, grid, fits, settings.tol)


def _grid(
    compiled: Compiled, scales: Any, n_scales: Any, min_ratio: Any, deadline: float
) -> tuple[Array, Critical | None]:
    """The scales, and the critical scale if they start from it."""
    size, ratio = whole_number(n_scales, "n_scales"), probability(min_ratio, "min_ratio")
    if compiled.declared.uncertainty is None and compiled.declared.penalty is None:
        raise SpecificationError(
            "path: uncertainty and penalty are both None, so there is nothing to scale. Give one."
        )
    if scales is not None:
        if (size, ratio) != (N_SCALES, MIN_RATIO):
            raise SpecificationError(
                f"path: scales is given, so n_scales={size} and min_ratio={ratio:g} would have no "
                "effect. Give either the scales, or those two."
            )
        return numbers(scales, "scales", at_least=0), None
    if (critical := compiled.critical(deadline)).scale == 0:
        raise SpecificationError(
            "path: the critical scale is 0, because no penalized feature improves the fit (is y "
            "constant, or mostly tied?). Every scale gives the same solution, so use solve()."
        )
    return critical.scale * ratio ** (np.arange(size) / max(size - 1, 1)), critical
