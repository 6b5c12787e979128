"""Refitting an estimator on resampled rows or clusters."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from robustreg._support.arguments import flag, instance, probability, whole_number
from robustreg._support.parallel import job_count, run_all
from robustreg._support.random import generator
from robustreg._support.text import count
from robustreg._support.types import Array
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._regressor import Plan, Regressor
from robustreg.estimators._resamples import Bootstrap
from robustreg.estimators._sample import Sample, read_labels
from robustreg.estimators._search import takes_groups


def bootstrap(
    estimator: Regressor,
    X: Any,
    y: Any,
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
    estimator
        A `RobustRegressor` or a `StructuredQuantileRegressor`. It is not changed.
    X, y, sample_weight
        As for `fit`. A row is drawn as a whole, with its weight.
    n_resamples
        How many times to refit.
    clusters
        A label for each row. Whole clusters are then drawn, and kept together in cross-validation.
    confidence
        The level of the percentile intervals.
    seed
        Anything that `numpy.random.default_rng` takes. Results do not depend on `n_jobs`.
    n_jobs
        How many fits run at a time. With None, an enclosing `joblib.parallel_config` decides.
    progress
        Whether to show a progress bar.

    Examples
    --------
    >>> import robustreg as rr
    >>> data, median = rr.datasets.engel(), rr.estimators.StructuredQuantileRegressor(alpha=0)
    >>> result = bootstrap(median, data.X, data.y, n_resamples=20)
    >>> result.coef.round(2), result.coefs.shape
    (array([0.56]), (20, 1))
    """
    kinds = "a RobustRegressor or a StructuredQuantileRegressor, with X already transformed"
    if isinstance(instance(estimator, Regressor, "bootstrap: estimator", kinds).cv, Iterator):
        raise SpecificationError(
            "bootstrap: the estimator's cv is a generator, which cannot be copied. "
            "Give the splitter itself, or a list of splits."
        )
    model = clone(estimator)
    n_resamples = whole_number(n_resamples, "bootstrap: n_resamples", at_least=2)
    confidence = probability(confidence, "bootstrap: confidence")
    n_jobs, progress = job_count(n_jobs), flag(progress, "bootstrap: progress")
    # With a seed for each resample, it makes no difference who fits it, or when.
    seeds = generator(seed, "bootstrap").integers(2**63, size=n_resamples).tolist()
    sample = model._read(X, y, sample_weight)
    labels = None if clusters is None else read_labels(clusters, "clusters", sample.rows)
    members = _members(sample, labels)
    stated = model._plan(sample)
    stated.recipes[0].refuse_if_tied_to_rows("the bootstrap")
    plan = model._fit(
        sample, labels if "cv" in stated.strengths and takes_groups(model.cv) else None
    )

    refit = partial(_refit, plan, sample, members)
    outcomes = run_all(refit, seeds, n_jobs=n_jobs, progress=progress, label="bootstrap")
    coefs, intercepts, is_accurate, is_constant = map(np.array, zip(*outcomes, strict=True))
    if not is_accurate.all():
        warnings.warn(
            f"{np.count_nonzero(~is_accurate)} of {n_resamples} bootstrap fits are not certified "
            f"to tol={model.tol:g}. Raise tol, or try another solver.",
            ConvergenceWarning,
            stacklevel=2,
        )
    is_penalized = [
        strength > 0 and not fitter.model.free.all()
        for fitter, strength in zip(plan.fitters(sample), plan.strengths, strict=True)
    ]
    return Bootstrap(
        coef=model.coef_,
        intercept=model.intercept_,
        coefs=coefs.reshape(n_resamples, *model.coef_.shape),
        intercepts=intercepts.reshape(n_resamples, *np.shape(model.intercept_)),
        confidence=confidence,
        feature_names=model._feature_names,
        quantiles=model.quantile_ if model.coef_.ndim == 2 else None,
        n_clusters=None if labels is None else int(members.max()) + 1,
        is_penalized=any(is_penalized),
        constant_frequency=np.where(_is_constant(plan, sample), 0, is_constant.mean(axis=0)),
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


def _refit(plan: Plan, sample: Sample, members: Array, seed: int) -> tuple[Any, ...]:
    n_units = members.max() + 1
    drawn = np.bincount(
        np.random.default_rng(seed).integers(n_units, size=n_units), minlength=n_units
    )
    copies = np.where(members < 0, 0, drawn[members])
    if plan.recipes[0].uncertainty is None:
        # Weights do what repeated rows do, with a third fewer rows. Not every set can take them.
        resample = replace(sample, weights=copies * sample.counts).take(np.flatnonzero(copies))
    else:
        resample = sample.take(np.repeat(np.arange(len(copies)), copies))
    fits = plan.fit(plan.fitters(resample))
    return (
        [fit.coef for fit in fits],
        [fit.intercept for fit in fits],
        all(fit.is_accurate for fit in fits),
        _is_constant(plan, resample),
    )


def _is_constant(plan: Plan, sample: Sample) -> Array:
    return sample.spread(plan.recipes[0].fit_intercept) == 0
