"""Penalized quantile regression as a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robustreg._support.arguments import flag, instance, numbers, probability
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._recipe import Fit, Recipe
from robustreg.estimators._regressor import Plan, Regressor
from robustreg.estimators._sample import Sample
from robustreg.losses import Quantile
from robustreg.norms import L1, Norm

_SAME_LEVEL = 1e-9
"""Levels this close are one, as are 0.1 and (1 − 0.8)/2."""


class StructuredQuantileRegressor(Regressor):
    """Minimize mean ρ_τ(y − X coef − intercept) + alpha·penalty(coef), for one or more levels τ.

    Parameters
    ----------
    quantile
        A level strictly between 0 and 1, or a list of them.
    penalty
        Any norm. By default it is `L1()`, and `alpha` is then scikit-learn's.
    alpha
        A number, "cv" or "pivotal". With a list of quantiles, it can be a list too.
    noncrossing
        Whether to fit the quantiles jointly, so that they are in order on every training row.
    standardize
        Whether the penalty sees columns of unit variance. `coef_` and `bounds` keep X's units.
    debias
        Whether to refit, with no penalty, on the features that were selected.
    fit_intercept, bounds, cv, grid, min_ratio, select, solver, tol, n_jobs, random_state, verbose
        As for `RobustRegressor`.

    Attributes
    ----------
    coef_, intercept_
        The fit. With a list of quantiles, this and what follows has an entry (or row) for each.
    quantile_, alpha_
        The level and the strength that were used.
    cv_curve_
        The `CrossValidation`, or None if there was none.
    gap_
        The relative duality gap. It is NaN for a joint fit, which rests on the conic solver's word.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [-1, 0, 1, 0, 2, 4]
    >>> model = StructuredQuantileRegressor([0.1, 0.5, 0.9], alpha=0).fit(X, y)
    >>> model.coef_.round(6).ravel(), model.predict_interval([[2]]).round(6)
    (array([1., 2., 3.]), array([[1., 7.]]))
    """

    _strength_name = "alpha"

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        penalty: Norm | None = None,
        alpha: Any = "cv",
        fit_intercept: bool = True,
        noncrossing: bool = False,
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

    def predict_interval(self, X: Any, coverage: float | None = None) -> Array:
        """The low and the high end of an interval for y, in a row for each row of X.

        The ends are the fitted quantiles (1 ∓ `coverage`)/2, or by default the outermost two.
        Where they cross on a new row, they are swapped.
        """
        check_is_fitted(self)
        levels = np.atleast_1d(self.quantile_)
        if coverage is None:
            wanted = [levels.min(), levels.max()] if len(levels) > 1 else [0.05, 0.95]
        else:
            tail = (1 - probability(coverage, "coverage")) / 2
            wanted = [tail, 1 - tail]
        distances = np.abs(levels[:, None] - wanted)
        if distances.min(axis=0).max() > _SAME_LEVEL:
            raise SpecificationError(
                f"predict_interval needs two quantiles, but the model has {listing(levels)}. "
                f"Fit it with quantile=[{wanted[0]:g}, {wanted[1]:g}]."
            )
        return np.sort(self.predict(X)[:, distances.argmin(axis=0)], axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of a constant's pinball loss that is explained; the mean over quantiles."""
        check_is_fitted(self)
        return self._score(X, y, sample_weight, self.quantile_)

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
        is_joint = flag(self.noncrossing, "noncrossing") and len(levels) > 1
        if is_joint and shared["settings"].solver == "native":
            raise SpecificationError(
                "solver is 'native', but noncrossing needs a conic solver. Use solver='auto'."
            )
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
        self.cv_curve_ = curves[0] if is_single or not any(curves) else curves
        self.gap_ = gathered([fit.gap for fit in fits])
        self.intercept_ = gathered([fit.intercept for fit in fits])
        self.coef_ = gathered([fit.coef for fit in fits])
