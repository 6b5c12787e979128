"""Cross-validation: all folds walk down one grid together, until nothing better is in sight."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from tqdm import tqdm

from robustreg._support.parallel import run_all
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._curve import CrossValidation, GridEdgeWarning, _stderr
from robustreg.estimators._fitter import Fitter
from robustreg.estimators._folds import Split
from robustreg.estimators._folds import takes_groups as takes_groups
from robustreg.estimators._notes import warn
from robustreg.estimators._recipe import Recipe
from robustreg.estimators._sample import Sample
from robustreg.estimators._scoring import Scorer
from robustreg.norms import norm_ops
from robustreg.problem import model_of

MIN_RATIO = 1e-4
"""The default of `min_ratio`. Only with it does a grid go further, when the curve asks for that."""

_FURTHEST = 1e-16
"""No grid extends below this share of its start, where a penalty is lost in rounding."""

_PROBED = 16
"""How many columns of the smallest spread, and of the largest, a penalty is evaluated on."""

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


@dataclass(frozen=True, eq=False)
class _Leg:
    """One fold's walk over a few scales. `end` is where its next leg starts from."""

    losses: list[float]
    sizes: list[int]
    n_rows: int
    misses: int
    interpolates: bool
    end: Point


@dataclass(frozen=True, eq=False)
class Choice:
    """A recipe and its strength, with the curve that chose them and how many fits fell short."""

    recipe: Recipe
    strength: float
    curve: CrossValidation | None = None
    misses: int = 0

    @property
    def loss(self) -> float:
        assert self.curve is not None
        return float(self.curve.mean.min())


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    """The settings of a cross-validation.

    Attributes
    ----------
    sample, splits
        The rows, and each fold's positions in them.
    grid
        A number of scales, or a list of them.
    is_deployed
        Whether the held-out rows come from deployment, and so have their errors already.
    is_default
        Whether the folds are the default ones, for which leave-one-out may stand in.
    """

    parameter: str
    sample: Sample
    splits: list[Split]
    grid: int | Array
    min_ratio: float
    select: str
    n_jobs: int | None
    progress: bool
    is_deployed: bool = False
    is_default: bool = False

    def run(self, fitter: Fitter, *, at_worst: bool = False) -> Choice:
        """The best strength. Folds are scored by their worst loss over the set if `at_worst`."""
        recipe, model = fitter.recipe, model_of(fitter.varied)
        recipe.refuse_if_tied_to_rows("cross-validation")
        folds, label = self._folds(recipe), f"{self.parameter} for {recipe.loss!r}"
        walk = partial(_walk, recipe, self.sample, self.is_deployed, at_worst, len(folds))

        def legs_over(scales: Array, starts: list[Point | None]) -> list[_Leg]:
            tasks = zip(range(len(folds)), folds, starts, strict=True)
            return run_all(partial(walk, scales), tasks, n_jobs=self.n_jobs)

        scales, planned = self._scales(fitter)
        imbalance = _imbalance(model)
        # Columns in small units enter that much later, after the curve has long been level.
        end = max(scales[planned - 1] / imbalance, scales[-1])
        is_wide = model.n_features > len(fitter.sample.y) / 2
        stride = 1 if is_wide else _STRIDE
        starts: list[Point | None] = [None] * len(folds)

        @cache
        def far_end() -> float:
            """Nearly equal columns enter together, long after the curve first turns."""
            legs = [] if is_wide else legs_over(np.array([end]), [None] * len(folds))
            return float(np.mean([leg.losses for leg in legs])) if legs else np.inf

        losses: list[tuple[float, ...]] = []
        sizes, misses, stopped = [], 0, None
        with tqdm(total=planned, desc=label, disable=not self.progress) as bar:
            while (done := len(losses)) < len(scales):
                upto = min(done + stride, planned) if done < planned else done + 1
                legs = legs_over(scales[done:upto], starts)
                starts = [leg.end for leg in legs]
                losses += zip(*(leg.losses for leg in legs), strict=True)
                sizes += np.mean([leg.sizes for leg in legs], axis=0).tolist()
                misses += sum(leg.misses for leg in legs)
                arrays = scales[:upto], np.array(losses), np.array(sizes)
                curve = CrossValidation(self.parameter, recipe.loss, *arrays, self.select, None)
                bar.total = max(planned, upto)
                bar.update(upto - done)
                may_stop = isinstance(self.grid, int) and upto < len(scales)
                reason = _reason_to_stop(curve, legs, model, imbalance) if may_stop else None
                if reason == "interpolated" or (reason and curve.mean.min() <= far_end()):
                    stopped = reason
                    break
                if (
                    upto >= planned
                    and not _is_falling(curve)
                    and curve.scales[-1] <= _BALANCED * end
                ):
                    break
        curve = replace(curve, stopped=stopped)
        if recipe.is_partly_fixed:
            return Choice(recipe.at(curve.chosen), 1.0, curve, misses)
        return Choice(recipe, curve.chosen, curve, misses)

    def report(self, choice: Choice) -> None:
        """Warn of what makes a choice doubtful."""
        assert choice.curve is not None
        if choice.misses:
            warn(
                f"{choice.misses} of {choice.curve.losses.size} fits in cross-validation are not "
                f"certified to tol={choice.recipe.settings.tol:g}. Raise tol, or try another "
                "solver.",
                ConvergenceWarning,
            )
        if (message := self._at_edge(choice.curve)) is not None:
            warn(message, GridEdgeWarning)

    def _folds(self, recipe: Recipe) -> list[Split]:
        """The splits that can be fitted. Under a margin loss that takes rows of both classes."""
        if recipe.positive is None:
            return self.splits
        signs, is_live = recipe.response(self.sample), self.sample.counts > 0
        folds = [split for split in self.splits if np.ptp(signs[split[0]][is_live[split[0]]])]
        if not folds:
            raise SpecificationError(
                "cv gives no fold whose training rows have both classes. Give stratified folds, "
                f"more rows, or a number for {self.parameter}."
            )
        return folds

    def _scales(self, fitter: Fitter) -> tuple[Array, int]:
        """All the scales that may be tried, and how many of them are planned."""
        if not isinstance(self.grid, int):
            return (scales := np.unique(self.grid)[::-1]), len(scales)
        if model_of(fitter.varied).free.all():
            raise SpecificationError(
                f"{self.parameter} is to be cross-validated, but no feature is penalized, so every "
                f"value gives the same coefficients. Give a number for {self.parameter}."
            )
        largest = fitter.largest_strength()
        if largest == 0:  # Every positive scale gives the null model.
            return np.ones(1), 1
        step = np.log(self.min_ratio) / (self.grid - 1)
        size = 1 + round(np.log(_FURTHEST) / step) if self.min_ratio == MIN_RATIO else self.grid
        return _ABOVE_CRITICAL * largest * np.exp(step * np.arange(size)), self.grid

    def _at_edge(self, curve: CrossValidation) -> str | None:
        is_automatic, at = isinstance(self.grid, int), curve._best_at
        opening = f"For {curve.loss!r}, the best {curve.parameter}, {curve.best:.4g}, is the"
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
        if _is_falling(curve):
            return (
                f"{opening} smallest tried, and the held-out loss is still falling. Lower "
                "min_ratio, or put the columns on one scale."
            )
        return None


def _walk(
    recipe: Recipe,
    sample: Sample,
    is_deployed: bool,
    at_worst: bool,
    n_folds: int,
    scales: Array,
    task: tuple[int, Split, Point | None],
) -> _Leg:
    """A task keeps nothing, so any worker can take it, and it gives the same result on each."""
    (fold, (train, test), start), noise = task, None
    if recipe.noise is not None and not is_deployed:
        seen, noise = recipe.noise.split(fold, n_folds)
        recipe = replace(recipe, noise=seen)
    fitter = Fitter(recipe, sample.take(train))
    score = Scorer(recipe, sample.take(test), noise, at_worst)
    fits = [fitter.fit(scale, None if at else start) for at, scale in enumerate(scales.tolist())]
    assert fitter.last is not None
    model, end = fitter.model, fitter.last.point
    training_loss = model.loss.value(model.residuals(end))
    return _Leg(
        losses=list(map(score, fits)),
        sizes=[int(np.count_nonzero(fit.coef)) for fit in fits],
        n_rows=model.layout.n_rows,
        misses=sum(not fit.is_accurate for fit in fits),
        interpolates=training_loss <= _INTERPOLATING**model.loss.degree * model.null_loss,
        end=end,
    )


def _is_falling(curve: CrossValidation) -> bool:
    return len(curve.scales) > 1 and bool(curve.mean[-1] < (1 - _LEVEL) * curve.mean[-2])


def _imbalance(model: Model) -> float:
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


def _reason_to_stop(
    curve: CrossValidation, legs: list[_Leg], model: Model, imbalance: float
) -> str | None:
    if all(leg.interpolates for leg in legs):
        return "interpolated"
    if len(legs) < 2 or curve.scales[-1] * imbalance > _BALANCED * curve.best:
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
