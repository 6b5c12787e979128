"""One fold's walk down a few scales, and the rule by which all the folds stop.

A smaller scale is taken to lower the held-out loss by no more than it lowers the training loss. So
the search is over once the held-out loss has stopped falling, and all that is left to gain on the
training rows would not bring it below its best. That waits for columns in small units, and for
nearly equal ones, however late they enter.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._input.folds import Split
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._selection.scoring import Scorer, per_sample
from robustreg.solvers import separating_direction

_EXACT, _INTERPOLATING = 1e-8, 1e-3
"""Residuals below the first share of the null model's leave a smaller scale nothing to fit. The
second is enough if the fit has features to pass through its rows, but not if one dominates y."""

_SATURATED = 0.4
"""A sparse fit with this many features for each row can only gain by fitting the noise."""

_LEVEL = 1e-4
"""Held-out losses that differ by less than this share count as level."""


@dataclass(frozen=True, eq=False)
class Leg:
    """One fold's walk over a few scales.

    Attributes
    ----------
    n_solvable
        How many of the first scales have a minimizer.
    end
        The last fit, from which the next leg starts.
    training_loss, least_loss
        The training loss per sample of that fit, and at scale 0 if that was asked for.
    """

    losses: list[float]
    sizes: list[int]
    n_inaccurate: int
    n_solvable: int
    end: Point
    training_loss: float
    least_loss: float | None
    interpolates: bool
    is_saturated: bool


def walk_fold(
    recipe: Recipe,
    sample: Sample,
    is_deployed: bool,
    at_worst: bool,
    n_folds: int,
    scales: Array,
    with_least: bool,
    task: tuple[int, Split, Point | None],
) -> Leg:
    """A task keeps nothing, so any worker can take it, and it gives the same result on each."""
    (fold, (train, test), start), noise = task, None
    if recipe.noise is not None and not is_deployed:
        seen, noise = recipe.noise.split(fold, n_folds)
        recipe = replace(recipe, noise=seen)
    fitter = Fitter(recipe, sample.take(train))
    score, model = Scorer(recipe, sample.take(test), noise, at_worst), fitter.model
    fits, n_solvable, may_separate = [], 0, model.loss.falls_for_ever
    for at, fit in enumerate(fitter.along(scales, start)):
        fits.append(fit)
        ended = fitter.ended if may_separate and n_solvable == at else None
        n_solvable += n_solvable == at and (ended is None or separating_direction(*ended) is None)
    end, least = fitter.last, per_sample(model.loss, fitter.least_loss()) if with_least else None
    assert end is not None
    loss, sizes = model.loss.value(model.residuals(end)), [np.count_nonzero(f.coef) for f in fits]
    share = _INTERPOLATING if sizes[-1] > _SATURATED * len(train) else _EXACT
    is_exact = loss <= share**model.loss.degree * model.null_loss
    return Leg(
        losses=list(map(score, fits)),
        sizes=list(map(int, sizes)),
        n_inaccurate=sum(not fit.is_accurate for fit in fits),
        n_solvable=n_solvable,
        end=end,
        training_loss=per_sample(model.loss, loss),
        least_loss=least,
        interpolates=is_exact and not may_separate,
        is_saturated=bool(_SATURATED * len(train) < sizes[-1] < len(train) < 2 * model.n_features),
    )


def is_falling(curve: CrossValidation) -> bool:
    return len(curve.scales) > 1 and bool(curve.mean[-1] < (1 - _LEVEL) * curve.mean[-2])


def has_turned(curve: CrossValidation) -> bool:
    return bool((1 - _LEVEL) * curve.mean[-1] > curve.mean.min())


def is_over(curve: CrossValidation, legs: list[Leg], least_losses: list[float]) -> bool:
    """Whether no smaller scale is expected to do better than the best so far."""
    pairs = zip(legs, least_losses, strict=True)
    to_gain = np.mean(
        [0 if leg.is_saturated else abs(leg.training_loss - low) for leg, low in pairs]
    )
    return not is_falling(curve) and curve.mean[-1] - to_gain >= (1 - _LEVEL) * curve.mean.min()
