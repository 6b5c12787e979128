"""Cross-validation: all folds walk down one grid together, until nothing better is in sight."""

import warnings
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from tqdm import tqdm

from robustreg._support.arguments import whole_number
from robustreg._support.parallel import run_all
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._curve import CrossValidation, GridEdgeWarning, _stderr
from robustreg.estimators._recipe import Fitter, Recipe
from robustreg.estimators._sample import Sample
from robustreg.norms import norm_ops

Split = tuple[Array, Array]

_FOLDS = 5

_STRIDE = 3
"""Scales between two looks at the curve. On wide data it is 1, since the solves past the minimum
are then by far the dearest."""

_ABOVE_CRITICAL = 1 + 1e-4
"""The grid starts a little above the critical scale, where other fits may tie with the null one."""

_INTERPOLATING = 1e-3
"""A training loss below this share of the null model's leaves a smaller scale nothing to fit."""

_MOSTLY_IN = 0.8
"""With this share of the features in use, few are left that could bring the loss down again."""

_CROWDED = 0.4
"""A sparse fit with this many features for each row is near interpolation: a rise will last."""

_BALANCED = 1.5
"""Columns whose spreads differ by less than this factor are as good as on one scale."""

_LEVEL = 1e-4
"""A curve that falls by less than this share in a step has levelled off."""


def takes_groups(cv: Any) -> bool:
    """Whether the argument `cv` can keep the rows of a group together."""
    if cv is None or isinstance(cv, Integral):
        return True
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def splits_of(cv: Any, sample: Sample, groups: Array | None, seed: int) -> list[Split]:
    """The training and held-out rows of each fold."""
    if groups is not None and not takes_groups(cv):
        raise SpecificationError(
            f"groups is given, but cv is {brief(cv)}, which would ignore it. Give a number of "
            "folds, or a splitter such as GroupKFold."
        )
    if cv is None or isinstance(cv, Integral):
        kind = KFold if groups is None else GroupKFold
        cv = kind(
            _FOLDS if cv is None else whole_number(cv, "cv", at_least=2),
            shuffle=True,
            random_state=seed,
        )
    positions, counts = np.arange(len(sample.y)), sample.counts
    splits = [
        (positions[train], positions[test])
        for train, test in check_cv(cv).split(sample.X, sample.y, groups)
        if len(train) and len(test) and counts[train].any() and counts[test].any()
    ]
    if not splits:
        raise SpecificationError(
            f"cv is {brief(cv)}, which gives no fold with weight in both its training and its "
            "held-out rows. Give other folds. (A generator is empty after its first use.)"
        )
    return splits


@dataclass(frozen=True, eq=False)
class _Leg:
    """One fold's walk over a few scales. `end` is where its next leg starts from."""

    losses: list[float]
    sizes: list[int]
    n_rows: int
    misses: int
    interpolates: bool
    end: Point


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """The settings of a cross-validation. `grid` is a number of scales, or a list of them."""

    parameter: str
    splits: list[Split]
    grid: int | Array
    min_ratio: float
    select: str
    n_jobs: int | None
    progress: bool

    def run(self, fitter: Fitter, sample: Sample) -> CrossValidation:
        recipe = fitter.recipe
        recipe.refuse_if_tied_to_rows("cross-validation")
        scales, label = self._scales(fitter), f"{self.parameter} for {recipe.loss!r}"
        is_wide = sample.features.size > len(sample.y) / 2
        stride = 1 if is_wide else _STRIDE
        # Nearly equal columns enter together, long after the curve first turns. On tall data it is
        # cheap to look at the far end of the grid for such a second fall.
        far_end = cache(lambda: np.inf if is_wide else self._mean_loss(recipe, sample, scales[-1:]))
        starts: list[Point | None] = [None] * len(self.splits)
        losses: list[tuple[float, ...]] = []
        sizes, misses, stopped = [], 0, None
        with tqdm(total=len(scales), desc=label, disable=not self.progress) as bar:
            for done in range(0, len(scales), stride):
                walk = partial(_walk, recipe, sample, scales[done : done + stride])
                legs = run_all(walk, zip(self.splits, starts, strict=True), n_jobs=self.n_jobs)
                starts = [leg.end for leg in legs]
                losses += zip(*(leg.losses for leg in legs), strict=True)
                sizes += np.mean([leg.sizes for leg in legs], axis=0).tolist()
                misses += sum(leg.misses for leg in legs)
                arrays = scales[: len(losses)], np.array(losses), np.array(sizes)
                curve = CrossValidation(self.parameter, recipe.loss, *arrays, self.select, None)
                bar.update(len(losses) - done)
                may_stop = isinstance(self.grid, int) and len(losses) < len(scales)
                reason = _reason_to_stop(curve, legs, fitter.model) if may_stop else None
                if reason == "interpolated" or (reason and curve.mean.min() <= far_end()):
                    stopped = reason
                    break
        curve = replace(curve, stopped=stopped)
        if misses:
            warnings.warn(
                f"{misses} of {curve.losses.size} fits in cross-validation are not certified to "
                f"tol={recipe.settings.tol:g}. Raise tol, or try another solver.",
                ConvergenceWarning,
                stacklevel=4,
            )
        if (message := self._at_edge(curve)) is not None:
            warnings.warn(message, GridEdgeWarning, stacklevel=4)
        return curve

    def _mean_loss(self, recipe: Recipe, sample: Sample, scales: Array) -> float:
        tasks = [(split, None) for split in self.splits]
        legs = run_all(partial(_walk, recipe, sample, scales), tasks, n_jobs=self.n_jobs)
        return float(np.mean([leg.losses for leg in legs]))

    def _scales(self, fitter: Fitter) -> Array:
        if not isinstance(self.grid, int):
            return np.unique(self.grid)[::-1]
        if fitter.model.free.all():
            raise SpecificationError(
                f"{self.parameter} is to be cross-validated, but no feature is penalized, so every "
                f"value gives the same coefficients. Give a number for {self.parameter}."
            )
        critical = fitter.critical_scale()
        if critical == 0:  # Every positive scale gives the null model.
            return np.ones(1)
        return _ABOVE_CRITICAL * critical * np.geomspace(1, self.min_ratio, self.grid)

    def _at_edge(self, curve: CrossValidation) -> str | None:
        is_automatic, at = isinstance(self.grid, int), curve._best_at
        opening = f"For {curve.loss!r}, the best {self.parameter}, {curve.best:.4g}, is the"
        if at == 0 and is_automatic:
            return (
                f"{opening} largest tried, at which no penalized feature is used. None of the "
                f"values down to {curve.scales[-1]:.4g} improved the held-out loss."
            )
        if at == 0:
            return f"{opening} largest in grid. Add larger values."
        if at < len(curve.scales) - 1 or curve.stopped or curve.best == 0:
            return None
        if not is_automatic:
            return f"{opening} smallest in grid. Add smaller values."
        if curve.mean[-1] < (1 - _LEVEL) * curve.mean[-2]:
            return (
                f"{opening} smallest tried, and the held-out loss is still falling. Lower "
                "min_ratio, or put the columns on one scale."
            )
        return None


def _walk(recipe: Recipe, sample: Sample, scales: Array, task: tuple[Split, Point | None]) -> _Leg:
    """A task keeps nothing, so any worker can take it, and it gives the same result on each."""
    (train, test), start = task
    fitter, held_out = Fitter(recipe, sample.take(train)), sample.take(test)
    fits = [fitter.fit(scale, None if at else start) for at, scale in enumerate(scales.tolist())]
    assert fitter.last is not None
    model, end = fitter.model, fitter.last.point
    training_loss = model.loss.value(model.residuals(end))
    return _Leg(
        losses=[recipe.plain_loss(fit, held_out) for fit in fits],
        sizes=[int(np.count_nonzero(fit.coef)) for fit in fits],
        n_rows=model.layout.n_rows,
        misses=sum(not fit.is_accurate for fit in fits),
        interpolates=training_loss <= _INTERPOLATING**model.loss.degree * model.null_loss,
        end=end,
    )


def _imbalance(model: Model) -> float:
    """How many times harder the penalty presses on one column than on another, for its spread.

    Columns in small units enter the fit that much further down the grid, and may be what matters.
    """
    weights, spread = norm_ops.l1_weights(model.structure, model.n_features), model.design.spread
    held = ~model.free & (spread > 0)
    pressures = (1 if weights is None else weights[held]) / spread[held]
    return float(pressures.max() / pressures.min()) if held.any() else 1.0


def _reason_to_stop(curve: CrossValidation, legs: list[_Leg], model: Model) -> str | None:
    if all(leg.interpolates for leg in legs):
        return "interpolated"
    if len(legs) < 2 or curve.scales[-1] * _imbalance(model) > _BALANCED * curve.best:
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
