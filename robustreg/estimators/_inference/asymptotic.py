"""Standard errors from formulas, for fits that no set, penalty or constraint has shaped."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robustreg._support.arguments import flag, probability
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.compiler import Model
from robustreg.errors import SpecificationError
from robustreg.estimators._blocks.fit import plan_for_blocks, read_blocks
from robustreg.estimators._blocks.fitter import BlockFitter
from robustreg.estimators._blocks.sample import BlockSample
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._inference.block_covariance import CovarianceInBlocks
from robustreg.estimators._inference.covariance import (
    CovarianceEstimator,
    CovarianceInMemory,
)
from robustreg.estimators._inference.estimates import Inference, InferenceWarning
from robustreg.estimators._inference.sandwich import Sampling
from robustreg.estimators._input.sample import Sample, read_labels
from robustreg.estimators._pipelines import HELD_FIXED, fit_earlier_steps
from robustreg.estimators._report import report
from robustreg.estimators._selection.search import Choice
from robustreg.losses import loss_ops
from robustreg.problem import Problem, model_of
from robustreg.solvers import not_unique

_OF_QUANTILES = {"sandwich": "Hendricks–Koenker sandwich", "kernel": "Powell's kernel sandwich"}
_OF_OTHERS = {"sandwich": "Huber–White sandwich", "hc3": "HC3 sandwich", "classical": "classical"}

_ONE_UNIT = (
    "Each row is one observation, whatever its weight. If the weights count independent "
    "observations, pass frequency_weights=True."
)


def inference(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    method: str = "sandwich",
    clusters: Any = None,
    confidence: float = 0.95,
    sample_weight: Any = None,
    frequency_weights: bool = False,
) -> Inference:
    """Fit a copy of an unpenalized estimator, with standard errors, intervals and tests.

    The covariance is H⁻¹JH⁻¹, where H is the loss's Hessian and J the variance of its gradient.
    It holds in large samples, also when the spread of y varies with X. Under a quantile loss, H
    needs the density of y at the fit in each row, estimated with the Hall–Sheather bandwidth.

    Parameters
    ----------
    estimator : estimator of this package, or Pipeline that ends in one
        With `alpha=0` or `scale=0`, and a quantile, ℓ1, squared, ℓ2, Huber, expectile or logistic
        loss. It is not changed. A Pipeline's earlier steps are fitted once, and taken as given.
    X : array-like, sparse matrix or data frame of shape (n, m)
        A Dask collection or a memory map is read in blocks, which rules out `clusters`.
    y : array-like of shape (n,), optional with a formula
    method : str, default "sandwich"
        For quantiles, "sandwich" is Hendricks and Koenker's estimate (quantreg's "nid") and
        "kernel" is Powell's ("ker"). For other losses, "sandwich" is HC1, or HC0 under the logistic
        loss; "hc3" is safer in small samples; and "classical" takes least squares to have one
        variance, or the logistic model to be true.
    clusters : array-like of shape (n,), optional
        A label for each row. Rows with one label may then depend on each other in any way.
    confidence : float, default 0.95
        The level of the intervals.
    sample_weight : array-like of shape (n,), optional
        The weights of the fit, which is the same as `fit` gives. For the standard errors, a row is
        one observation whatever its weight, as in `bootstrap`, quantreg and statsmodels' WLS.
    frequency_weights : bool, default False
        Whether a row of weight 3 is instead three independent observations, as if repeated.

    Returns
    -------
    Inference

    Raises
    ------
    SpecificationError
        If the fit is penalized, robust or constrained, or the data cannot give standard errors.

    Warns
    -----
    InferenceWarning
        For small samples, few clusters, rare levels, extreme quantiles, ties and crossing fits.
        Under a smooth loss, also if `tol` leaves the fit too coarse for its standard errors.

    References
    ----------
    Hendricks and Koenker (1992), Hierarchical spline models for conditional quantiles and the
    demand for electricity, JASA 87.

    Powell (1991), Estimation of monotonic regression models under quantile restrictions, in
    Nonparametric and Semiparametric Methods in Econometrics.

    MacKinnon and White (1985), Some heteroskedasticity-consistent covariance matrix estimators
    with improved finite sample properties, Journal of Econometrics 29.

    Parente and Santos Silva (2016), Quantile regression with clustered data, Journal of
    Econometric Methods 5.

    Examples
    --------
    >>> import robustreg as rr
    >>> data, median = rr.datasets.engel(), rr.estimators.StructuredQuantileRegressor(alpha=0)
    >>> result = inference(median, data.X, data.y)
    >>> result.coef.round(4), result.stderr.round(4)
    (array([0.5602]), array([0.0283]))
    """
    confidence = probability(confidence, "inference: confidence")
    are_counts = flag(frequency_weights, "inference: frequency_weights")
    if are_counts and sample_weight is None:
        raise SpecificationError("inference: frequency_weights is True. Give sample_weight too.")
    unwrapped = fit_earlier_steps(estimator, X, y, "inference")
    model = unwrapped.estimator
    trial = plan_for_blocks(model, unwrapped.X, clusters=clusters)
    if trial is None:
        sample = model._read(unwrapped.X, y, sample_weight)
    else:
        _refuse_unless_plain(model, trial)
        _describe(method, _levels(trial)[0] is not None, False)
        sample = read_blocks(model, trial, unwrapped.X, y, sample_weight, 0)
    plan = model._plan(sample)
    _refuse_unless_plain(model, plan)
    recipe, levels, names = plan.recipes[0], _levels(plan), unwrapped.names(sample.features.names)
    described = _describe(method, levels[0] is not None, clusters is not None)
    if isinstance(sample, BlockSample):
        covariance, matrix = _in_blocks(model, plan, sample, names, method, are_counts)
        is_weighted = not are_counts and sample.is_weighted
    else:
        sampling = _sampling(sample, clusters, are_counts)
        covariance, matrix = _in_memory(model, plan, sample, names, method, sampling)
        is_weighted = not are_counts and not np.isin(sample.counts, (0, 1)).all()
    for message in covariance.warnings:
        warn(message, InferenceWarning)

    general = [_ONE_UNIT] * is_weighted + [HELD_FIXED] * (unwrapped.steps is not None)
    is_several = np.ndim(getattr(model, "quantile_", 0)) == 1
    return Inference(
        coef=model.coef_ if is_several else model.coef_.ravel(),
        intercept=model.intercept_ if is_several else np.asarray(model.intercept_).item(),
        covariance=(matrix + matrix.T) / 2,
        df=covariance.df,
        confidence=confidence,
        method=described,
        feature_names=names,
        term_names=None if sample.features.terms is None else tuple(sample.features.terms),
        quantiles=model.quantile_ if is_several else None,
        n_samples=covariance.n_samples,
        n_clusters=covariance.n_clusters,
        loss=f"quantiles {listing(levels)}" if is_several else repr(recipe.loss),
        notes=(*covariance.warnings, *covariance.notes, *general),
    )


def _in_memory(
    model: Any, plan: Plan, sample: Sample, names: Any, method: str, sampling: Sampling
) -> tuple[CovarianceEstimator, Array]:
    """Fit the model, and estimate the covariance."""
    recipe, levels = plan.recipes[0], _levels(plan)
    problem = Problem(
        replace(sample.table, columns=replace(sample.features, names=names)),
        recipe.response(sample),
        loss=recipe.loss,
        fit_intercept=recipe.fit_intercept,
        sample_weight=sample.weights,
    )
    _refuse_unless_determined(plain := model_of(problem), sampling.n_samples)
    covariance = CovarianceInMemory(problem, recipe.settings, sampling, names)
    model._fit(sample, None)
    points = list(map(plain.point, np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)))
    if levels[0] is None:
        return covariance, covariance.of_smooth_loss(points[0], method)
    return covariance, covariance.of_quantiles(np.array(levels), points, method)


def _in_blocks(
    model: Any, plan: Plan, sample: BlockSample, names: Any, method: str, are_counts: bool
) -> tuple[CovarianceEstimator, Array]:
    plain = [recipe.plain for recipe in plan.recipes]
    fitters, levels = [BlockFitter(recipe, sample) for recipe in plain], _levels(plan)
    n_samples = sample.size if are_counts else fitters[0].data.survey.n_rows
    _refuse_unless_determined(fitters[0].model, n_samples)
    covariance = CovarianceInBlocks(fitters, are_counts, names)
    if levels[0] is None:
        matrix = covariance.of_smooth_loss(method)
    else:
        matrix = covariance.of_quantiles(np.array(levels), method)
    report([*fitters], [Choice(recipe, 0.0) for recipe in plain], covariance.fits, "scale")
    model._store(plan, covariance.fits, [None] * len(fitters))
    return covariance, matrix


def _levels(plan: Plan) -> list[float | None]:
    """The quantile that each loss fits, if it fits one. The ℓ1 norm fits the median."""
    losses = [loss_ops.bind(recipe.loss) for recipe in plan.recipes]
    return [0.5 if loss.exponent == 1 else loss.quantile for loss in losses]


def _refuse_unless_determined(plain: Model, n_samples: float) -> None:
    if n_samples <= (n_parameters := plain.n_features + plain.fit_intercept):
        raise SpecificationError(
            f"inference: the data has {n_samples:g} observations for "
            f"{count(n_parameters, 'parameter')}, which leaves none to measure the noise with. "
            "Give more rows or fewer features."
        )
    if (dependence := not_unique(plain)) is not None:
        raise SpecificationError(f"inference: there are no standard errors. {dependence}")


def _refuse_unless_plain(model: Any, plan: Plan) -> None:
    """The formulas hold only where the gradient of the loss alone is zero."""
    is_used = np.any(list(map(Recipe.multipliers, plan.recipes, plan.strengths)), axis=0)
    if names := [name for name, used in zip(("scale", "alpha"), is_used, strict=True) if used]:
        given = " and ".join(f"{name} is {brief(getattr(model, name))}" for name in names)
        raise SpecificationError(
            f"inference: {given}, so the fit is {'robust' if is_used[0] else 'penalized'}. It is "
            "biased towards zero, and intervals around it would miss the true coefficients. Set "
            f"{'=0 and '.join(names)}=0, or use bootstrap to see how this fit varies."
        )
    if plan.recipes[0].positive is not None and len(plan.recipes) > 1:
        raise SpecificationError(
            f"inference: y has {len(plan.recipes)} classes, and fits of each against the rest are "
            "not one likelihood. Give a y of two classes, such as y == label, or use bootstrap."
        )
    for name in ("bounds", "constraints"):
        if getattr(model, name) is not None:
            raise SpecificationError(
                f"inference: the estimator has {name}, and estimates at or near a limit are not "
                f"normally distributed. Set {name}=None, or use bootstrap."
            )
    if plan.noncrossing:
        raise SpecificationError(
            "inference: noncrossing is True, which constrains the coefficients. Use "
            "noncrossing='sort', which orders only the predictions, or use bootstrap."
        )


def _describe(method: Any, is_quantile: bool, is_clustered: bool) -> str:
    known = _OF_QUANTILES if is_quantile else _OF_OTHERS
    if not isinstance(method, str) or method not in known:
        raise SpecificationError(
            f"inference: method is {brief(method)}. Under this loss, give one of {listing(known)}."
        )
    if is_clustered and method in ("hc3", "classical"):
        raise SpecificationError(
            f"inference: method is {method!r}, which takes the rows to be independent. With "
            "clusters, use method='sandwich'."
        )
    return known[method] + ", clustered" * is_clustered


def _sampling(sample: Sample, clusters: Any, are_counts: bool) -> Sampling:
    is_live, members = sample.counts > 0, None
    if clusters is not None:
        labels = read_labels(clusters, "clusters", sample.rows)[is_live]
        distinct, members = np.unique(labels, return_inverse=True)
        if len(distinct) < 2:
            raise SpecificationError("inference: the data has 1 cluster. Give many more.")
    weights = sample.counts[is_live]
    return Sampling(weights if are_counts else weights / weights.mean(), are_counts, members)
