"""Cross-validation: all folds walk down one grid together, until nothing better is in sight."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tqdm import tqdm

from robustreg._support.parallel import run_all
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.compiler import Point
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._curve import CrossValidation, GridEdgeWarning
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.recipe import Recipe
from robustreg.estimators._input.folds import Split
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._selection.walk import has_turned, is_falling, is_over, walk_fold
from robustreg.problem import model_of

MIN_RATIO = 1e-4
"""The default of `min_ratio`. Only with it does a grid go further, when the curve asks for that."""

_FURTHEST = 1e-16
"""No grid extends below this share of its start, where a penalty is lost in rounding."""

_FEW_FEATURES = 128
"""With no more features than this, a whole path in batches costs about as much as its set-up."""

_STRIDE_BEYOND = 5
"""Past the planned grid, fits soon become ill-conditioned, so no more are made in one go."""

_ABOVE_CRITICAL = 1 + 1e-4
"""The grid starts a little above the critical scale, where other fits may tie with the null one."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A recipe and its strength, with the curve that chose them and how many fits fell short."""

    recipe: Recipe
    strength: float
    curve: CrossValidation | None = None
    n_inaccurate: int = 0

    @classmethod
    def of(cls, recipe: Recipe, curve: CrossValidation, n_inaccurate: int) -> "Choice":
        if recipe.is_partly_fixed:
            return cls(recipe.at(curve.chosen), 1.0, curve, n_inaccurate)
        return cls(recipe, curve.chosen, curve, n_inaccurate)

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
        recipe = fitter.recipe
        recipe.refuse_if_tied_to_rows("cross-validation")
        folds, label = self._folds(recipe), f"{self.parameter} for {recipe.loss!r}"
        walk = partial(walk_fold, recipe, self.sample, self.is_deployed, at_worst, len(folds))
        (scales, planned), may_stop = self._scales(fitter), isinstance(self.grid, int)
        is_wide = fitter.model.n_features > len(fitter.sample.y) / 2
        stride = _stride(fitter, is_wide, planned)
        starts: list[Point | None] = [None] * len(folds)
        numbers = list(range(len(folds)))
        curve: CrossValidation
        losses: list[tuple[float, ...]] = []
        sizes, n_inaccurate, stopped, least = [], 0, None, None
        with tqdm(total=planned, desc=label, disable=not self.progress) as bar:
            while (done := len(losses)) < len(scales):
                stride = stride if done < planned else min(stride, _STRIDE_BEYOND)
                upto = min(done + stride, planned if done < planned else len(scales))
                # On wide data the least training loss is dear to find, and nearly always zero.
                with_least = may_stop and least is None and (not is_wide or done >= planned)
                tasks = [(at, folds[at], start) for at, start in zip(numbers, starts, strict=True)]
                step = partial(walk, scales[done:upto], with_least)
                legs = run_all(step, tasks, n_jobs=self.n_jobs)
                if done >= planned and any(leg.n_inaccurate for leg in legs):
                    break  # Rounding has taken over.
                if not done:
                    numbers = self._comparable([leg.n_solvable > 0 for leg in legs])
                    legs = [legs[at] for at in numbers]
                starts = [leg.end for leg in legs]
                least = [leg.least_loss or 0.0 for leg in legs] if with_least else least
                solvable = done + min(leg.n_solvable for leg in legs)
                losses += zip(*(leg.losses for leg in legs), strict=True)
                sizes += np.mean([leg.sizes for leg in legs], axis=0).tolist()
                n_inaccurate += sum(leg.n_inaccurate for leg in legs)
                kept = slice(max(solvable, 1))
                arrays = scales[kept], np.array(losses[kept]), np.array(sizes[kept])
                curve = CrossValidation(self.parameter, recipe.loss, *arrays, self.select, None)
                bar.total = max(planned, upto)
                bar.update(upto - done)
                if solvable < upto:
                    stopped = "separated"
                elif not may_stop or upto == len(scales):
                    continue
                elif all(leg.interpolates for leg in legs):
                    stopped = "interpolated"
                elif is_over(curve, legs, least or [0.0] * len(legs)):
                    if upto >= planned:
                        break
                    stopped = "turned" if has_turned(curve) else None
                if stopped:
                    break
        return Choice.of(recipe, replace(curve, stopped=stopped), n_inaccurate)

    def report(self, choice: Choice) -> None:
        """Warn of what makes a choice doubtful."""
        assert choice.curve is not None
        if choice.n_inaccurate:
            warn(
                f"{choice.n_inaccurate} of {choice.curve.losses.size} fits in cross-validation are "
                f"not certified to tol={choice.recipe.settings.tol:g}. Raise tol, or try another "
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

    def _comparable(self, is_solvable: list[bool]) -> list[int]:
        """The folds to go on with, given which of them have a fit at a positive strength.

        One that unpenalized columns separate has none at any `alpha`, and would end the search.
        """
        is_left_out = self.parameter == "alpha" and any(is_solvable)
        return [at for at, has_fit in enumerate(is_solvable) if has_fit or not is_left_out]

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
        if curve.stopped == "separated" and len(curve.scales) == 1:
            return (
                f"{opening} only one tried, because the training rows of some folds are separable. "
                f"Penalize every column, or give a number for {curve.parameter}."
            )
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


def _stride(fitter: Fitter, is_wide: bool, planned: int) -> int:
    """The scales between two looks at the curve. Each look sets every fold up again.

    On wide data the fits past the minimum are by far the dearest, so it is looked at more often.
    """
    if not fitter.is_batched:
        return 1 if is_wide else 3
    if is_wide:
        return 4
    return planned if fitter.model.n_features <= _FEW_FEATURES else 10
