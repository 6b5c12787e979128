"""Refitting an estimator on resampled rows or clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustreg._support.arguments import flag, probability, whole_number
from robustreg._support.parallel import job_count, run_all
from robustreg._support.random import seeds_for
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._blocks.fit import refuse_blocks
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._inference.refits import Refits, ResampleFits
from robustreg.estimators._input.folds import takes_groups
from robustreg.estimators._input.sample import Sample, read_labels
from robustreg.estimators._pipelines import HELD_FIXED, fit_earlier_steps
from robustreg.estimators._resamples import Bootstrap


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_resamples: int = 1000,
    clusters: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    seed: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Bootstrap:
    """Refit on rows drawn with replacement, for standard errors, intervals and selection rates.

    A copy of the estimator is first fitted on all the data. The strength that it chooses is then
    held fixed, as is a set's size per sample. Intervals around penalized coefficients are biased
    towards zero: they show how the fit varies, and need not cover the true coefficients.

    Parameters
    ----------
    estimator : estimator of this package, or Pipeline that ends in one
        It is not changed. A Pipeline's earlier steps are fitted once, and taken as given.
    X : array-like, sparse matrix or data frame of shape (n, m)
    y : array-like of shape (n,), optional with a formula
    n_resamples : int, default 1000
        How many times to refit.
    clusters : array-like of shape (n,), optional
        A label for each row. Whole clusters are then drawn, and kept together in cross-validation.
    sample_weight : array-like of shape (n,), optional
        The weights of the fit. A row is drawn as a whole, with its weight.
    confidence : float, default 0.95
        The level of the percentile intervals.
    seed : int, Generator or None, default 0
        Anything that `numpy.random.default_rng` takes. Results do not depend on `n_jobs`.
    n_jobs : int, optional
        How many fits run at a time. With None, an enclosing `joblib.parallel_config` decides.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Bootstrap

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapters 6 and 13.

    Examples
    --------
    >>> import robustreg as rr
    >>> data, median = rr.datasets.engel(), rr.estimators.StructuredQuantileRegressor(alpha=0)
    >>> result = bootstrap(median, data.X, data.y, n_resamples=20)
    >>> result.coef.round(2), result.coefs.shape
    (array([0.56]), (20, 1))
    """
    n_resamples = whole_number(n_resamples, "bootstrap: n_resamples", at_least=2)
    confidence = probability(confidence, "bootstrap: confidence")
    n_jobs, progress = job_count(n_jobs), flag(progress, "bootstrap: progress")
    seeds = seeds_for(seed, n_resamples, "bootstrap")
    refuse_blocks(X, "bootstrap", "Use inference, or a sample of the rows.")
    unwrapped = fit_earlier_steps(estimator, X, y, "bootstrap")
    model = unwrapped.estimator
    sample = model._read(unwrapped.X, y, sample_weight)
    labels = None if clusters is None else read_labels(clusters, "clusters", sample.rows)
    members = _members(sample, labels)
    stated = model._plan(sample)
    stated.recipes[0].refuse_if_tied_to_rows("the bootstrap")
    plan = model._fit(
        sample, labels if "cv" in stated.strengths and takes_groups(model.cv) else None
    )

    whole = zip(np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_), strict=True)
    refits = Refits(plan, sample, members, [Fit(*one, np.nan, False) for one in whole])
    size = refits.task_size()
    outcomes = run_all(
        refits.singly if size == 1 else refits.together,
        (seeds[at : at + size] for at in range(0, n_resamples, size)),
        n_jobs=n_jobs,
        progress=progress,
        label="bootstrap" if size == 1 else f"bootstrap, {min(size, n_resamples)} at a time",
    )
    coefs, intercepts, is_accurate, is_constant = ResampleFits.joined(outcomes)
    if not is_accurate.all():
        warn(
            f"{np.count_nonzero(~is_accurate)} of {n_resamples} bootstrap fits are not certified "
            f"to tol={model.tol:g}. Raise tol, or try another solver.",
            ConvergenceWarning,
        )
    is_penalized = any(
        any(one.recipe.multipliers(strength)) and (one.recipe.is_ridge or not one.model.free.all())
        for one, strength in zip(plan.fitters(sample), plan.strengths, strict=True)
    )
    positives = [recipe.positive for recipe in plan.recipes if recipe.positive is not None]
    return Bootstrap(
        coef=model.coef_,
        intercept=model.intercept_,
        coefs=coefs.reshape(n_resamples, *model.coef_.shape),
        intercepts=intercepts.reshape(n_resamples, *np.shape(model.intercept_)),
        confidence=confidence,
        feature_names=unwrapped.names(sample.features.names),
        quantiles=getattr(model, "quantile_", None) if model.coef_.ndim == 2 else None,
        n_clusters=None if labels is None else int(members.max()) + 1,
        is_penalized=is_penalized,
        constant_frequency=np.where(refits.is_constant(sample), 0, is_constant.mean(axis=0)),
        classes=model.classes_[positives] if positives else None,
        notes=(*model.notes_, *[HELD_FIXED] * (unwrapped.steps is not None)),
        fit_intercept=plan.recipes[0].fit_intercept,
    )


def _members(sample: Sample, labels: Array | None) -> Array:
    """The unit that each row is drawn with, numbered from 0; −1 for a row of weight zero."""
    is_live, members = sample.counts > 0, np.full(len(sample.y), -1)
    units = np.arange(len(members)) if labels is None else labels
    distinct, members[is_live] = np.unique(units[is_live], return_inverse=True)
    if len(distinct) < 2:
        what = count(len(distinct), "row" if labels is None else "cluster")
        raise SpecificationError(f"bootstrap: the data has {what}, so it cannot vary. Give more.")
    return members
