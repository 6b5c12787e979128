"""A regression problem: data, with a statement of how it may be wrong."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._blocked import Blocked, compiled_in_blocks
from robustreg._compiled import Compiled
from robustreg._data.axis import Axis
from robustreg._data.blocks import BlockData, is_blocked
from robustreg._data.data import Data
from robustreg._data.fill_values import warn_of_fill_values
from robustreg._data.tables import Table, index_of
from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import number, per_feature
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array, Matrix, PerFeatureLike
from robustreg.compiler import (
    Counterpart,
    Model,
    Perturbation,
    Point,
    Statement,
    problem_card,
)
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.losses import Loss
from robustreg.norms import L2, Norm
from robustreg.path import MIN_RATIO, N_SCALES, Path, trace
from robustreg.sets import UncertaintySet
from robustreg.solution import Solution, solution_of
from robustreg.solvers import BlockSolver, Settings

_DATA = ("X", "y", "sample_weight")
_DECLARATIONS = (
    "loss",
    "uncertainty",
    "penalty",
    "fit_intercept",
    "bounds",
    "constraints",
    "allow_bound",
)


class Problem(Displayed):
    """Minimize, over coef, the worst loss that `uncertainty` allows, plus `penalty(coef)`.

    The data is copied, unless it is a Dask collection or a large `numpy.memmap`. Those are read in
    blocks: once here, and a few more times for each solve.

    A problem never changes: `replace` makes another. Each argument is
    available as an attribute.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n, m)
        The features, with a row for each sample: an array, a list of rows, a SciPy sparse matrix,
        or a pandas or polars frame, whose column names can then be used in the declarations.
    y : array-like of shape (n,)
        The response. Under a margin loss it holds two labels of any kind.
    loss : Norm or Loss
        A norm of the residuals, or a loss such as `Quantile(tau)`, `Huber()` or `Logistic()`.
    uncertainty : UncertaintySet, optional
        The set of disturbances that may have been added to X (or to y).
    penalty : Norm, optional
        A norm of the coefficients, which expresses the structure expected of them.
    fit_intercept : bool
        Whether to fit an intercept. It is never disturbed or penalized.
    sample_weight : array-like of shape (n,), optional
        A row of weight 3 counts as three rows, in the loss and in the size of a disturbance.
    bounds : tuple, optional
        A pair `(lower, upper)`. Each is None, a number, one for each feature, or a mapping.
    constraints : callable, optional
        A function of the CVXPY vector `coef` that returns a list of convex constraints.
    allow_bound : bool
        Whether a safe upper bound may stand in where there is no exact counterpart.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [1.0, 3.0, 5.0, 7.5]
    >>> solution = rr.Problem(X, y, uncertainty=rr.FeatureWise(0.9)).solve()
    >>> solution.status, solution.support
    ('optimal', array([0]))
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: Norm | Loss = L2(),
        uncertainty: UncertaintySet | None = None,
        penalty: Norm | None = None,
        fit_intercept: bool = True,
        sample_weight: ArrayLike | None = None,
        bounds: tuple[Any, Any] | None = None,
        constraints: Callable[[cp.Expression], Any] | None = None,
        allow_bound: bool = False,
    ) -> None:
        declared = Statement.read(loss, uncertainty, penalty, fit_intercept, allow_bound)
        margin = declared.loss.margin
        if isinstance(X, Data | BlockData) and margin != X.margin:
            X = X.table if isinstance(X, Data) else X.X
        if isinstance(X, BlockData) or is_blocked(X):
            blocks = X if isinstance(X, BlockData) else BlockData(X, y, sample_weight, margin)
            self._compiled = compiled_in_blocks(declared, blocks, bounds, constraints)
            if blocks is not X and isinstance(self._compiled, Blocked):
                warn_of_fill_values(blocks.sample.X, blocks.features)
        else:
            data = X if isinstance(X, Data) else Data.read(X, y, sample_weight, margin=margin)
            self._compiled = Compiled(declared.bind(data, bounds, constraints))
        self.loss, self.uncertainty, self.penalty = loss, uncertainty, penalty
        self.fit_intercept, self.allow_bound = declared.fit_intercept, declared.allow_bound
        self.bounds, self.constraints = copy.deepcopy(bounds), constraints

    @property
    def X(self) -> Matrix:
        """The features, as a read-only array or a sparse array. Data in blocks is as given."""
        return self._compiled.given["X"]

    @property
    def y(self) -> Array:
        """The response, of shape (n,). Under a margin loss it is ±1, unless it is in blocks."""
        return self._compiled.source.y

    @property
    def classes(self) -> Array | None:
        """Under a margin loss, the labels that stand for −1 and +1. Otherwise None."""
        return self._data.classes

    @property
    def sample_weight(self) -> Array | None:
        """The weights, of shape (n,), or None."""
        return self._compiled.source.weights

    @property
    def feature_names(self) -> tuple[Hashable, ...] | None:
        """The names of X's columns, if it was a data frame."""
        return self._compiled.feature_names

    def compile(self) -> Counterpart:
        """The equivalent regularized problem, with its derivation.

        Returns
        -------
        Counterpart
        """
        return self._compiled.counterpart

    def solve(
        self,
        solver: str = "auto",
        *,
        tol: float = 1e-8,
        time_limit: float | None = None,
        warm_start: Solution | PerFeatureLike | None = None,
        verbose: bool = False,
        **options: Any,
    ) -> Solution:
        """Find the best coefficients, and a certificate that they are.

        Parameters
        ----------
        solver : str
            "native", "clarabel", "scs" or any other solver that CVXPY has installed. "auto" takes
            the native solver where it applies, and Clarabel if that does not close the gap.
        tol : float
            The relative duality gap at which a solution is "optimal".
        time_limit : float, optional
            Seconds, after which the best point so far is returned.
        warm_start : Solution, array-like of shape (m,) or mapping, optional
            A solution or coefficients to start from. The conic solvers cannot resume, so for them
            it only becomes the origin of the coordinates.
        verbose : bool
            Whether to print progress.
        **options
            The solver's own settings. The native solver has `max_iter`.

        Returns
        -------
        Solution
        """
        settings = Settings.read(solver, tol, time_limit, verbose, options)
        start = None if warm_start is None else self._start(warm_start)
        found = self._compiled.solve(settings, start)
        return solution_of(self._compiled, found, settings.tol, settings.seconds_left <= 0)

    def critical_scale(self, *, time_limit: float | None = None) -> float:
        """The least multiplier of the set and penalty at which all penalized coefficients vanish.

        It is 0 if no penalized feature can improve the fit. Where there is no such multiplier, as
        when a bound keeps a coefficient from zero, a `SpecificationError` says why.

        Parameters
        ----------
        time_limit : float, optional
            Seconds, after which an estimate is returned with a `ConvergenceWarning`.

        Returns
        -------
        float

        Examples
        --------
        >>> import robustreg as rr
        >>> problem = rr.Problem([[-1], [1]], [0, 6], loss=rr.SquaredError(), penalty=rr.L1())
        >>> problem.critical_scale()
        3.0
        """
        found = self._compiled.critical(Settings.read("auto", 1e-8, time_limit, False, {}).deadline)
        if not found.is_complete:
            reason = "had only a sample of the rows" if time_limit is None else "ran out of time"
            message = f"critical_scale {reason}, so the result is only an estimate."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return found.scale

    def path(
        self,
        scales: ArrayLike | None = None,
        *,
        n_scales: int = N_SCALES,
        min_ratio: float = MIN_RATIO,
        solver: str = "auto",
        tol: float = 1e-8,
        time_limit: float | None = None,
        verbose: bool = False,
        progress: bool = False,
        **options: Any,
    ) -> Path:
        """Solve with the set and the penalty both multiplied by each of many scales.

        Parameters
        ----------
        scales : array-like of shape (s,), optional
            The multipliers, in any order.
        n_scales : int
            Without `scales`, how many there are, in equal ratios from the critical scale down.
        min_ratio : float
            The last of those scales, as a share of the first.
        solver : str
            As for `solve`.
        tol : float
            The relative duality gap that each point must reach.
        time_limit : float, optional
            Seconds for the critical scale and all the solves together.
        verbose : bool
            Whether to print each solve's progress.
        progress : bool
            Whether to show a progress bar.
        **options
            The solver's own settings.

        Returns
        -------
        Path
        """
        settings = Settings.read(solver, tol, time_limit, verbose, options)
        return trace(self._compiled, scales, n_scales, min_ratio, settings, progress)

    def objective(self, coef: PerFeatureLike, intercept: float = 0.0) -> float:
        """The worst loss (or its bound) plus the penalty, for anyone's coefficients.

        Parameters
        ----------
        coef : array-like of shape (m,) or mapping
            The coefficients, by position or by name.
        intercept : float
            The intercept that goes with them.

        Returns
        -------
        float
            Bounds and constraints are not checked.
        """
        return self._compiled.objective(self._point(coef, intercept))

    def worst_case(self, coef: PerFeatureLike, intercept: float = 0.0) -> Perturbation:
        """The disturbance in the set that does the most harm to the given coefficients.

        Parameters
        ----------
        coef : array-like of shape (m,) or mapping
            The coefficients, by position or by name.
        intercept : float
            The intercept that goes with them.

        Returns
        -------
        Perturbation
        """
        return self._compiled.worst_case(self._point(coef, intercept))

    def as_robust(self) -> Problem:
        """The problem with a set in place of the penalty, and the same optimal value and `coef`.

        Returns
        -------
        Problem
        """
        if self.penalty is None:
            return self
        added = self._compiled.statement.equivalent_set()
        return self.replace(
            penalty=None,
            uncertainty=added if self.uncertainty is None else self.uncertainty + added,
        )

    def replace(self, **changes: Any) -> Problem:
        """A copy with other arguments. Unchanged data is shared, so this is cheap.

        Parameters
        ----------
        **changes
            Any arguments of `Problem`.

        Returns
        -------
        Problem
        """
        if unknown := [name for name in changes if name not in (*_DATA, *_DECLARATIONS)]:
            raise SpecificationError(
                f"replace: {brief(unknown[0])} is not an argument of Problem. "
                f"Use one of {listing((*_DATA, *_DECLARATIONS))}."
            )
        if "X" in changes:
            self._check_same_rows(changes)
        kept = {**self._compiled.given, **{name: getattr(self, name) for name in _DECLARATIONS}}
        if not changes.keys() & _DATA:
            kept["X"] = self._compiled.source
        elif not isinstance(self._compiled, Blocked):
            kept["X"] = self._data.table
        return Problem(**kept | changes)

    def _check_same_rows(self, changes: dict[str, Any]) -> None:
        """Refuse a new X whose pandas index says that it does not go with the y that is kept."""
        old, new = self._data.table.rows.names, index_of(changes["X"])
        kept = [
            n for n in ("y", "sample_weight") if n not in changes and getattr(self, n) is not None
        ]
        if kept and old is not None and new is not None and not new.equals(old):
            raise SpecificationError(
                f"replace: the new X has another pandas index than the old one, so {kept[0]} may "
                f"no longer match its rows. Give {kept[0]} too."
            )

    def _card(self) -> Card:
        card, compiled = problem_card(self._compiled.statement), self._compiled
        if not isinstance(compiled, Blocked):
            return card
        facts = {
            k: v for k, v in card.facts.items() if k != "weights" or self.sample_weight is not None
        }
        size = count(compiled.n_rows, "row"), count(len(compiled.model.free), "column")
        return replace(card, title="Problem on {} and {}, in blocks".format(*size), facts=facts)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"A Problem never changes. Use replace({name}=...).")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        names = {"feature_names": self.feature_names, "row_names": self._data.table.rows.names}
        return {
            "format": 2,
            **names,
            **{name: getattr(self, name) for name in _DECLARATIONS},
            **self._compiled.given,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        X = state["X"]
        if not is_blocked(X):
            rows = Axis(X.shape[0], state["row_names"], "X", "row")
            X = Table(X, Axis(X.shape[1], state["feature_names"]), rows)
        others = {name: state[name] for name in ("y", "sample_weight", *_DECLARATIONS)}
        Problem.__init__(self, X, **others)

    @property
    def _data(self) -> Data:
        return self._compiled.data

    @property
    def _model(self) -> Model:
        return self._compiled.model

    def _coefficients(self, coef: Any, label: str = "coef") -> Array:
        features = self._data.table.columns
        return np.full(
            features.size, features.resolve(per_feature(coef, label, at_least=None), label)
        )

    def _point(self, coef: Any, intercept: Any) -> Point:
        return self._model.point(self._coefficients(coef), number(intercept, "intercept"))

    def _start(self, start: Any) -> Point:
        if isinstance(start, Solution):
            names = start.feature_names
            by_name = names is not None and self.feature_names is not None
            start = dict(zip(names, start.coef, strict=True)) if names and by_name else start.coef
        model, coef = self._model, self._coefficients(start, "warm_start")
        rest = model.residuals(Point(coef))
        return Point(coef, model.loss.center(rest) if model.fit_intercept else 0.0)


def block_solver_of(problem: Problem, settings: Settings) -> BlockSolver:
    compiled = problem._compiled
    assert isinstance(compiled, Blocked)
    return BlockSolver(compiled.model, compiled.blocks, settings)


# What other packages may ask of a problem. All of it needs the rows in memory.


def _whole(problem: Problem) -> Compiled:
    return problem._compiled.in_memory("this function")


def statement_of(problem: Problem) -> Statement:
    return _whole(problem).statement


def data_of(problem: Problem) -> Data:
    return _whole(problem).data


def model_of(problem: Problem) -> Model:
    return _whole(problem).model


def point_of(problem: Problem, coef: Any, intercept: Any) -> Point:
    return model_of(problem).point(problem._coefficients(coef), number(intercept, "intercept"))


def coefficients_for(problem: Problem, coef: Any, label: str) -> Array:
    return problem._coefficients(coef, label)
