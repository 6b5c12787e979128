"""One fold's walk down a few scales, and the rules by which all the folds stop."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.estimators._curve import CrossValidation, _stderr
from robustreg.estimators._fitter import Fitter
from robustreg.estimators._folds import Split
from robustreg.estimators._recipe import Recipe
from robustreg.estimators._sample import Sample
from robustreg.estimators._scoring import Scorer
from robustreg.norms import norm_ops
from robustreg.solvers import separating_direction

_PROBED = 16
"""How many columns of the smallest spread, and of the largest, a penalty is evaluated on."""

_INTERPOLATING = 1e-3
"""A training loss below this share of the null model's leaves a smaller scale nothing to fit."""

_MOSTLY_IN = 0.8
"""With this share of the features in use, few are left that could bring the loss down again."""

_CROWDED = 0.4
"""A sparse fit with this many features for each row is near interpolation: a rise will last."""

BALANCED = 1.5
"""Columns whose spreads differ by less than this factor are as good as on one scale."""

LEVEL = 1e-4
"""A curve that falls by less than this share in a step has levelled off."""


@dataclass(frozen=True, eq=False)
class Leg:
    """One fold's walk over a few scales.

    `end` is where its next leg starts from. The first `n_solvable` scales have a minimizer.
    """

    losses: list[float]
    sizes: list[int]
    n_rows: int
    misses: int
    interpolates: bool
    n_solvable: int
    end: Point


def walk_fold(
    recipe: Recipe,
    sample: Sample,
    is_deployed: bool,
    at_worst: bool,
    n_folds: int,
    scales: Array,
    task: tuple[int, Split, Point | None],
) -> Leg:
    """A task keeps nothing, so any worker can take it, and it gives the same result on each."""
    (fold, (train, test), start), noise = task, None
    if recipe.noise is not None and not is_deployed:
        seen, noise = recipe.noise.split(fold, n_folds)
        recipe = replace(recipe, noise=seen)
    fitter = Fitter(recipe, sample.take(train))
    score = Scorer(recipe, sample.take(test), noise, at_worst)
    fits, n_solvable = [], 0
    for at, scale in enumerate(scales.tolist()):
        fits.append(fitter.fit(scale, None if at else start))
        assert fitter.ended is not None
        n_solvable += n_solvable == at and separating_direction(*fitter.ended) is None
    assert fitter.last is not None
    model, end = fitter.model, fitter.last.point
    training_loss = model.loss.value(model.residuals(end))
    return Leg(
        losses=list(map(score, fits)),
        sizes=[int(np.count_nonzero(fit.coef)) for fit in fits],
        n_rows=model.layout.n_rows,
        misses=sum(not fit.is_accurate for fit in fits),
        interpolates=training_loss <= _INTERPOLATING**model.loss.degree * model.null_loss,
        n_solvable=n_solvable,
        end=end,
    )


def is_falling(curve: CrossValidation) -> bool:
    return len(curve.scales) > 1 and bool(curve.mean[-1] < (1 - LEVEL) * curve.mean[-2])


def imbalance_of(model: Model) -> float:
    """How many times more one column is penalized than another, relative to their spreads."""
    size, spread = model.n_features, model.design.spread
    columns = np.flatnonzero(~model.free & (spread > 0))
    if (weights := norm_ops.l1_weights(model.structure, size)) is not None:
        weights = weights[columns]
    else:
        columns = columns[np.argsort(spread[columns])]
        columns = np.union1d(columns[:_PROBED], columns[-_PROBED:])
        weights = np.array(
            [norm_ops.value(model.structure, np.eye(1, size, j)[0]) for j in columns.tolist()]
        )
    relative = (weights / spread[columns])[np.isfinite(weights)]
    return float(relative.max() / relative.min()) if relative.size else 1.0


def reason_to_stop(
    curve: CrossValidation, legs: list[Leg], model: Model, imbalance: float
) -> str | None:
    if all(leg.interpolates for leg in legs) and not model.loss.falls_for_ever:
        return "interpolated"
    if len(legs) < 2 or curve.scales[-1] * imbalance > BALANCED * curve.best:
        return None
    best, mean = curve._best_at, curve.mean
    rise = mean[-2:].min() - mean[best]
    is_large = rise > curve.stderr[best]
    # Folds differ far more than scales do, so on tall data only the paired difference shows a rise.
    is_consistent = rise > 2 * _stderr(curve.losses[-1] - curve.losses[best])
    is_mostly_in = curve.n_nonzero[-1] >= _MOSTLY_IN * model.n_features
    load = np.mean([leg.sizes[-1] / leg.n_rows for leg in legs])
    is_crowded = _CROWDED < load < 1 and not is_mostly_in and 0 < best < len(mean) - 1
    return "turned" if is_large or (is_consistent and is_mostly_in) or is_crowded else None
