"""Cross-validation: all folds walk down one grid together, until nothing better is in sight."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from tqdm import tqdm

from robustreg._support.parallel import run_all
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._curve import CrossValidation, GridEdgeWarning
from robustreg.estimators._fitter import Fitter
from robustreg.estimators._folds import Split
from robustreg.estimators._notes import warn
from robustreg.estimators._recipe import Recipe
from robustreg.estimators._sample import Sample
from robustreg.estimators._walk import (
    BALANCED,
    LEVEL,
    Leg,
    imbalance_of,
    is_falling,
    reason_to_stop,
    walk_fold,
)
from robustreg.problem import model_of

MIN_RATIO = 1e-4
"""The default of `min_ratio`. Only with it does a grid go further, when the curve asks for that."""

_FURTHEST = 1e-16
"""No grid extends below this share of its start, where a penalty is lost in rounding."""

_STRIDE = 3
"""Scales between two looks at the curve. On wide data it is 1, since the solves past the minimum
are then by far the dearest."""

_ABOVE_CRITICAL = 1 + 1e-4
"""The grid starts a little above the critical scale, where other fits may tie with the null one."""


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

    @property
    def is_cut_short(self) -> bool:
        """Whether the classes became separable while the held-out loss was at its least."""
        curve = self.curve
        return curve is not None and curve.stopped == "separated" and curve.best == curve.scales[-1]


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
        walk = partial(walk_fold, recipe, self.sample, self.is_deployed, at_worst, len(folds))

        def legs_over(scales: Array, starts: list[Point | None]) -> list[Leg]:
            tasks = zip(range(len(folds)), folds, starts, strict=True)
            return run_all(partial(walk, scales), tasks, n_jobs=self.n_jobs)

        scales, planned = self._scales(fitter)
        imbalance = imbalance_of(model)
        # Columns in small units enter that much later, after the curve has long been level.
        end = max(scales[planned - 1] / imbalance, scales[-1])
        beyond = max(end * MIN_RATIO, scales[-1])
        is_wide = model.n_features > len(fitter.sample.y) / 2
        stride = 1 if is_wide else _STRIDE
        starts: list[Point | None] = [None] * len(folds)

        @cache
        def far_end() -> float:
            """Nearly equal columns enter together, long after the curve first turns."""
            if is_wide:
                return np.inf
            legs = legs_over(np.unique([beyond, end])[::-1], [None] * len(folds))
            means = np.mean([leg.losses for leg in legs], axis=0)
            return float(means[: min(leg.n_solvable for leg in legs)].min(initial=np.inf))

        losses: list[tuple[float, ...]] = []
        sizes, misses, stopped = [], 0, None
        with tqdm(total=planned, desc=label, disable=not self.progress) as bar:
            while (done := len(losses)) < len(scales):
                upto = min(done + stride, planned) if done < planned else done + 1
                legs = legs_over(scales[done:upto], starts)
                starts = [leg.end for leg in legs]
                solvable = done + min(leg.n_solvable for leg in legs)
                losses += zip(*(leg.losses for leg in legs), strict=True)
                sizes += np.mean([leg.sizes for leg in legs], axis=0).tolist()
                misses += sum(leg.misses for leg in legs)
                kept = slice(max(solvable, 1))
                arrays = scales[kept], np.array(losses[kept]), np.array(sizes[kept])
                curve = CrossValidation(self.parameter, recipe.loss, *arrays, self.select, None)
                bar.total = max(planned, upto)
                bar.update(upto - done)
                may_stop = isinstance(self.grid, int) and upto < len(scales)
                reason = reason_to_stop(curve, legs, model, imbalance) if may_stop else None
                reason = "separated" if solvable < upto else reason
                is_past_end = may_stop and upto >= planned and scales[upto - 1] <= BALANCED * end
                if reason in ("interpolated", "separated") or (
                    (reason or (is_past_end and not is_falling(curve)))
                    and (scales[upto - 1] < beyond or (1 - LEVEL) * curve.mean.min() <= far_end())
                ):
                    stopped = reason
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
        if is_falling(curve):
            return (
                f"{opening} smallest tried, and the held-out loss is still falling. Lower "
                "min_ratio, or put the columns on one scale."
            )
        return None
