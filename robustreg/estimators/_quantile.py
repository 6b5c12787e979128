"""Penalized quantile regression as a scikit-learn estimator."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robustreg._data.tables import Table
from robustreg._support.arguments import flag, instance, numbers, probability
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.errors import SpecificationError
from robustreg.estimators._blocks.fit import refuse_blocks
from robustreg.estimators._blocks.predict import blockwise
from robustreg.estimators._conformal import shortage, widened
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Fit, Recipe
from robustreg.estimators._inference.estimates import InferenceWarning
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._regressor import Regressor
from robustreg.losses import Quantile
from robustreg.norms import L1, Norm

_SAME_LEVEL = 1e-9
"""Levels this close are one, as are 0.1 and (1 − 0.8)/2."""


class StructuredQuantileRegressor(Regressor):
    """Minimize mean ρ_τ(y − X coef − intercept) + alpha·penalty(coef), for one or more levels τ.

    Parameters
    ----------
    quantile : float or list of q floats, default 0.5
        Levels strictly between 0 and 1.
    penalty : Norm, optional
        By default it is `L1()`, and `alpha` is then scikit-learn's.
    alpha : float, "cv" or "pivotal", or a list of q of them, default "cv"
        The strength of the penalty. 0 gives ordinary quantile regression.
    noncrossing : bool or "sort", default False
        True fits the quantiles jointly, so that they are in order on every training row. "sort"
        fits them separately and sorts each row's predictions, so they are in order on any row.
    standardize : bool, default False
        Whether the penalty sees columns of unit variance. `coef_` and `bounds` keep X's units.
    debias : bool, default False
        Whether to refit, with no penalty, on the features that were selected.
    fit_intercept, bounds, cv, grid, min_ratio, select, solver, tol, n_jobs, random_state, verbose
        As for `RobustRegressor`.
    constraints : callable, optional
        A function of the CVXPY vector `coef` that returns a list of convex constraints. They hold
        for each quantile, in X's units.
    formula : str, optional
        Such as "y ~ np.log(x) + site". X is then a data frame, and y may be left out.
    context : mapping, optional
        The formula's own functions and constants. By default they are looked up where `fit` is
        called.

    Attributes
    ----------
    coef_ : ndarray of shape (m,) or (q, m)
    intercept_ : float or ndarray of shape (q,)
        The fit. With a list of quantiles, this and what follows has an entry (or row) for each.
    quantile_, alpha_ : float or ndarray of shape (q,)
        The level and the strength that were used.
    cv_curve_ : CrossValidation, list of them, or None
        None if there was no cross-validation.
    gap_ : float or ndarray of shape (q,)
        The relative duality gap. For a joint fit, each entry is that of the sum of the objectives.
    notes_ : tuple of str
        What the fit warned of, such as coefficients that are not unique.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        As everywhere in scikit-learn.

    References
    ----------
    Koenker and Bassett (1978), Regression quantiles, Econometrica 46.

    Bondell, Reich and Wang (2010), Noncrossing quantile regression curve estimation, Biometrika 97.

    Chernozhukov, Fernández-Val and Galichon (2010), Quantile and probability curves without
    crossing, Econometrica 78.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [-1, 0, 1, 0, 2, 4]
    >>> model = StructuredQuantileRegressor([0.1, 0.5, 0.9], alpha=0).fit(X, y)
    >>> model.coef_.round(6).ravel(), model.predict_interval([[2]]).round(6)
    (array([1., 2., 3.]), array([[1., 7.]]))
    """

    _strength_name = "alpha"
    _sorts: bool = False
    _y_checksum: int | None = None
    _held_out: Array | None = None
    """y minus the prediction of each quantile, in a row for each calibration row."""

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        penalty: Norm | None = None,
        alpha: Any = "cv",
        fit_intercept: bool = True,
        noncrossing: bool | str = False,
        standardize: bool = False,
        bounds: tuple[Any, Any] | None = None,
        debias: bool = False,
        cv: Any = None,
        grid: Any = 40,
        min_ratio: float = 1e-4,
        select: str = "best",
        solver: str = "auto",
        tol: float = 1e-8,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | int = False,
        constraints: Callable[..., Any] | None = None,
        formula: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.quantile = quantile
        self.penalty = penalty
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.noncrossing = noncrossing
        self.standardize = standardize
        self.bounds = bounds
        self.debias = debias
        self.cv = cv
        self.grid = grid
        self.min_ratio = min_ratio
        self.select = select
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.constraints = constraints
        self.formula = formula
        self.context = context

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Give `predict_interval` the split-conformal guarantee, from rows that the fit never saw.

        If these rows and a new one are exchangeable, the new y falls in its interval with at least
        the stated probability, whatever the model. That is an average over rows and over
        calibrations. It does not hold for each x, nor when the data drifts. Calibrating again
        replaces the rows, and fitting again discards them. `predict` does not change.

        Parameters
        ----------
        X : array-like or data frame of shape (n, m)
        y : array-like of shape (n,), optional with a formula
            A coverage of c needs at least c/(1 − c) rows.

        Returns
        -------
        StructuredQuantileRegressor
            The estimator itself.

        References
        ----------
        Romano, Patterson and Candès (2019), Conformalized quantile regression, NeurIPS 32.
        """
        refuse_blocks(X, "calibrate", "Use a sample of the held-out rows: a few thousand suffice.")
        table = self._table(X)
        if (y := self._response(X, y)) is None:
            raise SpecificationError("calibrate: y is None. Give the responses of these rows.")
        y = Sample.read(table, y, None).y
        message = shortage(len(y), self._default_coverage())
        if _checksum(y) == self._y_checksum:
            message = (
                "calibrate was given the y that the model was fitted on, so the intervals will "
                "cover less than they say. Give rows that were held out."
            )
        if message is not None:
            warn(message, InferenceWarning)
        self._held_out = y[:, None] - self._predict(table).reshape(len(y), -1)
        return self

    @blockwise
    def predict_interval(self, X: Any, coverage: float | None = None) -> Array:
        """An interval for y in each row of X.

        The ends are the fitted quantiles (1 ∓ `coverage`)/2, swapped where they cross. They tend to
        cover less than that. After `calibrate`, the nearest fitted quantiles are moved outwards or
        inwards until the coverage is guaranteed, so any coverage can be asked for.

        Parameters
        ----------
        X : array-like or data frame of shape (n, m)
        coverage : float, optional
            By default, the distance between the outermost two quantiles, which are then the ends.
            With a single quantile it is 0.9.

        Returns
        -------
        ndarray of shape (n, 2)
            The low and the high end.
        """
        check_is_fitted(self)
        levels = np.atleast_1d(self.quantile_)
        share = self._default_coverage() if coverage is None else probability(coverage, "coverage")
        is_outermost = coverage is None and len(levels) > 1
        wanted = (
            [levels.min(), levels.max()] if is_outermost else [(1 - share) / 2, (1 + share) / 2]
        )
        distances = np.abs(levels[:, None] - wanted)
        if self._held_out is None and distances.min(axis=0).max() > _SAME_LEVEL:
            raise SpecificationError(
                f"predict_interval needs two quantiles, but the model has {listing(levels)}. "
                f"Fit it with quantile=[{wanted[0]:g}, {wanted[1]:g}], or calibrate it."
            )
        pair = distances.argmin(axis=0)
        ends = np.sort(self.predict(X).reshape(-1, len(levels))[:, pair], axis=1)
        return ends if self._held_out is None else widened(ends, self._held_out[:, pair], share)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """D², the share of a constant's pinball loss that is explained.

        Parameters
        ----------
        X : array-like or data frame of shape (n, m)
        y : array-like of shape (n,), optional with a formula
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        float
            The mean over the quantiles. It is at most 1.
        """
        check_is_fitted(self)
        return self._score(X, y, sample_weight, self.quantile_)

    def _default_coverage(self) -> float:
        return float(np.ptp(self.quantile_)) or 0.9

    def _predict(self, table: Table) -> Array:
        predictions = super()._predict(table)
        if self._sorts:
            predictions[:, np.argsort(self.quantile_)] = np.sort(predictions, axis=1)
        return predictions

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        sample = super()._read(X, y, sample_weight)
        self._held_out, self._y_checksum = None, _checksum(sample.y)
        return sample

    def _plan(self, sample: Sample) -> Plan:
        levels, shared = self._levels(), self._shared(sample)
        penalty = L1() if self.penalty is None else self.penalty
        shared["penalty"] = instance(penalty, Norm, "penalty", "a norm such as L1()")
        shared["standardize"] = flag(self.standardize, "standardize")
        alphas = [self.alpha] * len(levels) if np.ndim(self.alpha) == 0 else list(self.alpha)
        if len(alphas) != len(levels):
            raise SpecificationError(
                f"alpha has {count(len(alphas), 'entry', 'entries')} but quantile has "
                f"{len(levels)}. Give one for each quantile, or a single value."
            )
        is_sorted = isinstance(self.noncrossing, str) and self.noncrossing == "sort"
        if not is_sorted and not isinstance(self.noncrossing, bool | np.bool_):
            raise SpecificationError(
                f"noncrossing is {brief(self.noncrossing)}. Give True, False or 'sort'."
            )
        is_joint = not is_sorted and bool(self.noncrossing) and len(levels) > 1
        recipes = [Recipe(loss=Quantile(level), **shared) for level in levels]
        return Plan(recipes, list(map(self._strength, alphas)), is_joint)

    def _levels(self) -> list[float]:
        if np.ndim(self.quantile) == 0:
            return [probability(self.quantile, "quantile")]
        given = numbers(self.quantile, "quantile")
        if (np.diff(np.sort(given)) <= _SAME_LEVEL).any():
            raise SpecificationError(f"quantile is {brief(given)}. Give each level once.")
        return [probability(level, f"quantile[{at}]") for at, level in enumerate(given)]

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        is_single = np.ndim(self.quantile) == 0

        def gathered(values: list[Any]) -> Any:
            return values[0] if is_single else np.array(values, float)

        self.quantile_, self.alpha_ = gathered(self._levels()), gathered(plan.strengths)
        self._sorts = self.noncrossing == "sort" and not is_single
        self.cv_curve_ = curves[0] if is_single or not any(curves) else curves
        self.gap_ = gathered([fit.gap for fit in fits])
        self.intercept_ = gathered([fit.intercept for fit in fits])
        self.coef_ = gathered([fit.coef for fit in fits])


def _checksum(y: Array) -> int:
    return zlib.crc32(np.sort(y).tobytes())
