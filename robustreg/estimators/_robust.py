"""Robust regression as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from robustreg._support.types import Array
from robustreg.compiler import compile
from robustreg.errors import NoExactCounterpartError, SpecificationError
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._regressor import Regressor
from robustreg.estimators._robust_base import RobustEstimator
from robustreg.losses import Loss, loss_ops
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets import EntryWise, FeatureWise, UncertaintySet


class RobustRegressor(RobustEstimator, Regressor):
    """A linear model that allows for errors in the features.

    With `goal="worst"` it minimizes the worst loss that `scale * uncertainty` allows, plus
    `alpha * penalty(coef)`. With `goal="average"` it aims at the least expected loss, when the set
    describes the typical noise at prediction time.

    Parameters
    ----------
    uncertainty : UncertaintySet, optional
        How X may be wrong. By default each column may be wrong by its own spread, per sample, so
        that `scale` is the errors' share of the spread and units do not matter.
    loss : Norm or Loss, default L2()
        Any loss of `Problem` but those for classes.
    scale : float, "auto", "cv" or "pivotal", default "auto"
        The multiplier of the set. "auto" is 1 for a given set under `goal="worst"`, and else "cv".
    fit_intercept : bool, default True
        Whether to fit an intercept.
    bounds : tuple, optional
        The pair `(lower, upper)` of bounds on the coefficients, as for `Problem`.
    allow_bound : bool, default False
        Whether an upper bound may stand in where the loss and set have no exact counterpart.
    debias : bool, default False
        Whether to refit, with no set or penalty, on the features that were selected.
    cv : int, splitter, list of splits or array-like of shape (n_samples,), optional
        A number of shuffled folds, a splitter, the splits, or each row's fold number. By default
        there are five folds, or leave-one-out where that has a closed form.
    grid : int or array-like, default 40
        How many strengths to plan for, from the critical one down. The search may stop early. A
        sequence gives the values themselves (of `alpha`, if that is chosen), and all are tried.
    min_ratio : float, default 1e-4
        The grid's smallest value over its largest. At the default, the grid extends until the
        held-out loss stops falling.
    select : "best" or "one_se", default "best"
        The least held-out loss, or the strongest fit within one standard error of it.
    solver : str, default "auto"
        As for `Problem.solve`.
    tol : float, default 1e-8
        The relative duality gap to reach.
    n_jobs : int, optional
        How many folds run at a time. With None, an enclosing `joblib.parallel_config` decides.
    random_state : int, Generator, RandomState or None, default 0
        The seed for shuffling folds and for "pivotal".
    verbose : bool or int, default False
        Whether cross-validation shows a progress bar.
    penalty : Norm, optional
        A norm of the coefficients. Without one, `goal="average"` adds ridge shrinkage.
    alpha : float or "cv", default "cv"
        The multiplier of the penalty, or of that shrinkage.
    constraints : callable, optional
        A function of the CVXPY vector `coef` that returns a list of convex constraints.
    goal : "worst" or "average", default "worst"
        Whether the set is a limit on the errors, or their typical size.
    standardize : bool, "auto" or "noise", default "auto"
        Whether the penalty sees columns of unit variance. With "auto", a given penalty does if
        `alpha` is chosen and the norm is absolute; a number for `alpha` is in X's units, as in
        `Problem`. "noise", for `goal="average"`, penalizes each column by the size of its errors;
        without a penalty, "auto" may choose it. The set, bounds and `coef_` always keep X's units.
    formula : str, optional
        Such as "y ~ np.log(x) + site". X is then a data frame, and y may be left out.
    context : mapping, optional
        The formula's own functions and constants. By default they are looked up where `fit` is
        called.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    scale_ : float
        The multiplier of the set, on the full data.
    uncertainty_ : UncertaintySet
        The set times `scale_`.
    alpha_ : float or None
        The multiplier of the penalty or shrinkage, or None if there is neither.
    standardize_ : bool or "noise"
        What "auto" came to. With `scale_` and `alpha_`, it gives the same fit again with no search.
    shrinkage_ : ndarray of shape (n_features,) or None
        For a ridge fit under noise of second moment M, the d for which `coef_` is
        (XᵀX/n + scale_²·M + diag(d))⁻¹Xᵀy/n on centred data. Otherwise None.
    cv_curve_ : CrossValidation or None
        The held-out losses. If both strengths were chosen, it is the curve through the best pair.
    gap_ : float
        The fit's relative duality gap.
    notes_ : tuple of str
        What the final fit warned of, such as coefficients that are not unique.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a data frame.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7).

    Bishop (1995), Training with noise is equivalent to Tikhonov regularization, Neural
    Computation 7(1).

    Examples
    --------
    >>> import robustreg as rr
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [1.0, 3.0, 5.0, 7.5]
    >>> RobustRegressor(rr.FeatureWise(0.9)).fit(X, y).coef_.round(2)
    array([2.1, 0. ])
    """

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
        penalty: Norm | None = None,
        alpha: float | str = "cv",
        constraints: Callable[..., Any] | None = None,
        goal: str = "worst",
        standardize: bool | str = "auto",
        formula: str | None = None,
        context: Mapping[str, Any] | None = None,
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
        self.penalty = penalty
        self.alpha = alpha
        self.constraints = constraints
        self.goal = goal
        self.standardize = standardize
        self.formula = formula
        self.context = context

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A fit from before there were penalties had none."""
        lacking = {"alpha_": None, "shrinkage_": None, "standardize_": False}
        super().__setstate__({**lacking, **state} if "coef_" in state else state)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², or under a quantile loss the share of the pinball loss that is explained, D².

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The response. A formula can supply it.
        sample_weight : float or array-like of shape (n_samples,), optional
            The rows' weights.

        Returns
        -------
        float
            The score, which is at most 1.
        """
        return self._score(X, y, sample_weight, loss_ops.bind(self._loss).quantile)

    @property
    def _loss(self) -> Any:
        return L2() if self.loss is None else self.loss

    def _plan(self, sample: Sample) -> Plan:
        if loss_ops.bind(self._loss).margin:
            raise SpecificationError(
                f"loss is {self.loss!r}, which is for classes. Use RobustClassifier."
            )
        recipe, strength = self._planned(sample, self._loss)
        return Plan([recipe], [strength])

    def _default_set(self, sample: Sample, radii: Array) -> UncertaintySet:
        """Errors of the given sizes, measured so that the counterpart is exact."""
        norm = norm_ops.split(self._loss)[1] if isinstance(self._loss, Norm) else L2()
        columns = FeatureWise(radii, norm, per_sample=norm_ops.exponent(norm) is not None)
        try:
            compile(loss=self._loss, uncertainty=columns)
        except NoExactCounterpartError:
            return EntryWise(radii)
        return columns

    def _store(self, plan: Plan, fits: list[Fit], curves: list[CrossValidation | None]) -> None:
        (recipe,), (fit,), (self.cv_curve_,) = plan.recipes, fits, curves
        self.scale_, self.alpha_ = self._strengths(recipe, plan.strengths[0])
        self.standardize_ = recipe.standardization
        self.shrinkage_ = self.alpha_ * recipe.units**2 if recipe.is_ridge else None  # type: ignore[operator]
        self.coef_, self.intercept_, self.gap_ = fit.coef, fit.intercept, fit.gap
