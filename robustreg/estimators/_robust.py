"""Robust regression as a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from robustreg._support.arguments import flag, instance
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._recipe import Fit, Recipe
from robustreg.estimators._regressor import Plan, Regressor
from robustreg.estimators._sample import Sample
from robustreg.losses import Loss, loss_ops
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets import FeatureWise, UncertaintySet


class RobustRegressor(Regressor):
    """Minimize, over coef, the worst loss that `scale * uncertainty` allows.

    Parameters
    ----------
    uncertainty
        The set of disturbances of X. By default each column may be wrong by its own spread, per
        sample, so that `scale` is the errors' share of the spread and units do not matter.
    loss
        A norm, `Quantile(tau)` or `SquaredError()`. By default it is `L2()`.
    scale
        A number, "cv" or "pivotal". "auto" is 1 for a given set, and "cv" for the default one.
    fit_intercept, bounds, allow_bound
        As for `Problem`.
    debias
        Whether to refit, with no set, on the features that were selected.
    cv
        A number of shuffled folds (5 by default), a scikit-learn splitter, or a list of splits.
    grid, min_ratio
        Cross-validation tries up to `grid` values, from the critical one down to `min_ratio` times
        it, and may stop early. If `grid` is a sequence, it tries just those values, all of them.
    select
        "best" for the least held-out loss, or "one_se" for the strongest fit that is within one
        standard error of it.
    solver, tol
        As for `Problem.solve`.
    n_jobs
        How many folds run at a time. With None, an enclosing `joblib.parallel_config` decides.
    random_state
        The seed for shuffling folds and for "pivotal".
    verbose
        Whether cross-validation shows a progress bar.

    Attributes
    ----------
    coef_, intercept_
        The fit.
    scale_, uncertainty_
        The scale that was used, and the set multiplied by it. Both refer to the full data.
    cv_curve_
        The `CrossValidation`, or None if there was none.
    gap_
        The fit's relative duality gap.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [1.0, 3.0, 5.0, 7.5]
    >>> RobustRegressor(rr.FeatureWise(0.9)).fit(X, y).coef_.round(2)
    array([2.1, 0. ])
    """

    _strength_name = "scale"

    def __init__(
        self,
        uncertainty: UncertaintySet | None = None,
        *,
        loss: Norm | Loss | None = None,
        scale: float | str = "auto",
        fit_intercept: bool = True,
        bounds: tuple[Any, Any] | None = None,
        allow_bound: bool = False,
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
        self.uncertainty = uncertainty
        self.loss = loss
        self.scale = scale
        self.fit_intercept = fit_intercept
        self.bounds = bounds
        self.allow_bound = allow_bound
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

    @property
    def uncertainty_(self) -> UncertaintySet:
        check_is_fitted(self)
        return self.scale_ * self._unscaled

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or under a quantile loss the share of the pinball loss that is explained, D²."""
        level = None if self.loss is None else loss_ops.bind(self.loss).quantile
        return self._score(X, y, sample_weight, level)

    def _plan(self, sample: Sample) -> Plan:
        loss, uncertainty, scale = (
            L2() if self.loss is None else self.loss,
            self.uncertainty,
            self.scale,
        )
        loss_ops.bind(loss)
        if isinstance(scale, str) and scale == "auto":
            scale = "cv" if uncertainty is None else 1.0
        shared = self._shared(sample)
        if uncertainty is None:
            uncertainty = _by_spread(sample, loss, shared["fit_intercept"])
        instance(uncertainty, UncertaintySet, "uncertainty", "a set such as FeatureWise(0.1)")
        allow_bound = flag(self.allow_bound, "allow_bound")
        recipe = Recipe(loss=loss, uncertainty=uncertainty, allow_bound=allow_bound, **shared)
        return Plan([recipe], [self._strength(scale)])

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        (fit,), (self.scale_,), (self.cv_curve_,) = fits, plan.strengths, curves
        self._unscaled = plan.recipes[0].uncertainty
        self.coef_, self.intercept_, self.gap_ = fit.coef, fit.intercept, fit.gap


def _by_spread(sample: Sample, loss: Any, fit_intercept: bool) -> FeatureWise:
    """Radii equal to the columns' spread, measured so that the counterpart is exact."""
    norm = norm_ops.split(loss)[1] if isinstance(loss, Norm) else L2()
    spread = sample.spread(fit_intercept)
    radii = np.where(spread > 0, spread, 1.0)  # A radius of 0 would set a column free.
    return FeatureWise(radii, norm, per_sample=norm_ops.exponent(norm) is not None)
