"""Cross-validation on data in blocks, with all the folds and strengths in the same passes.

This is for losses that the moments do not determine. A fold's rows are reweighted to the total
weight of all the rows, so every fold has the same set, penalty, sample and starting points.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from robustreg._data.blocks import View
from robustreg._support.types import Array
from robustreg._support.warn import warn
from robustreg.compiler import Point
from robustreg.errors import ConvergenceWarning, SpecificationError
from robustreg.estimators._blocks.fitter import BlockFitter
from robustreg.estimators._blocks.sample import BlockSample
from robustreg.estimators._curve import CrossValidation
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.noise import SHIFTS, NoiseModel
from robustreg.estimators._selection.search import Choice, Search
from robustreg.estimators._selection.walk import is_falling
from robustreg.norms import Norm
from robustreg.solvers import SeparatedError
from robustreg.solvers.blocks import Asking, answer, share_passes, through

_SPENT = 1e-4
"""A training loss within this share of the null model's from the least has nothing left to gain."""


@dataclass(frozen=True, eq=False)
class _Fold:
    """`noise` is what the held-out rows are scored under."""

    fitter: BlockFitter
    training: View
    held_out: View
    noise: NoiseModel | None

    def scored(self, strength: float, at_worst: bool) -> Asking[tuple[float, int, bool]]:
        """The held-out loss, the number of features in use, and whether the fit settled.

        The loss is infinite if the training rows are separable at this strength.
        """
        try:
            return (yield from self._scored(strength, at_worst))
        except SeparatedError:
            return np.inf, 0, True

    def _scored(self, strength: float, at_worst: bool) -> Asking[tuple[float, int, bool]]:
        fitter, recipe = self.fitter, self.fitter.recipe
        solver, scale = fitter.solver_at(strength)
        found, is_settled = yield from through(self.training, solver.approach(scale))
        if fitter.debiases(strength):
            solver, scale = fitter.refitter(fitter.fit_of(found, solver)), 1.0
            found, is_refitted = yield from through(self.training, solver.approach())
            is_settled &= is_refitted
        if at_worst:
            asking = fitter.solver_at(0.0)[0].worst_loss(found)
            loss = yield from through(self.held_out, asking)
        else:
            point = solver.restored(scale, found).point
            errors = [0.0] if self.noise is None else SHIFTS * self._size(point)
            points = [Point(point.coef, point.level + error) for error in errors]
            question = solver.loss_at(points, found.scale)
            loss = np.mean((yield from through(self.held_out, answer(question))))
        is_total = isinstance(recipe.loss, Norm)
        per_sample = loss / fitter.sample.size if is_total else loss
        return float(per_sample), int(np.count_nonzero(found.point.coef)), is_settled

    def _size(self, point: Point) -> float:
        assert self.noise is not None
        return self.noise.size(point.coef / self.fitter.units)


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockSearch(Search):
    """The grid starts at the critical strength of the rows that stand in."""

    sample: BlockSample

    def run(self, fitter: Fitter, *, at_worst: bool = False) -> Choice:
        fitter = BlockFitter(recipe := fitter.recipe, self.sample)
        folds = list(self._live_folds(fitter))
        if not folds:
            raise SpecificationError(
                "cv gives no fold whose training rows have both classes. Give more rows, or a "
                f"number for {self.parameter}."
            )
        try:
            scales, planned = self._scales(fitter.in_memory)
            upto = _worth_trying(fitter.in_memory, scales, planned)
        except SeparatedError:  # All the rows need not be.
            scales, planned = self._scales(fitter)
            upto = planned
        scores = np.empty((0, len(folds), 3))
        label = f"{self.parameter} for {recipe.loss!r}"
        with tqdm(desc=label, unit=" passes", disable=not self.progress) as bar:
            while batch := scales[len(scores) : upto].tolist():
                # Fits to one fold come together, so that they share its copy of each slab.
                askings = [fold.scored(scale, at_worst) for fold in folds for scale in batch]
                found = share_passes(self.sample.blocks, askings, on_pass=bar.update)
                scores = np.r_[scores, np.reshape(found, (len(folds), -1, 3)).swapaxes(0, 1)]
                # A fit may settle before its fold is seen to be separable, so all of them count.
                penalized = scores[scales[: len(scores)] > 0, :, 0]
                kept = self._comparable(np.isfinite(penalized).all(axis=0).tolist())
                folds, scores = [folds[at] for at in kept], scores[:, kept]
                solvable = int(np.isfinite(scores).all(axis=(1, 2)).cumprod().sum())
                losses, sizes, settled = np.moveaxis(scores[: max(solvable, 1)], 2, 0)
                arrays = scales[: len(losses)], losses, sizes.mean(axis=1)
                stopped = "separated" if solvable < len(scores) else None
                curve = CrossValidation(self.parameter, recipe.loss, *arrays, self.select, stopped)
                upto += max(planned // 2, 2) * (stopped is None and is_falling(curve))
        return Choice.of(recipe, curve, int(np.count_nonzero(settled == 0)))

    def report(self, choice: Choice) -> None:
        if choice.n_inaccurate:
            warn(
                f"{choice.n_inaccurate} fits in cross-validation had not settled at their last "
                "pass, so their held-out losses may be too high. Give a number for "
                f"{self.parameter}.",
                ConvergenceWarning,
            )
        super().report(replace(choice, n_inaccurate=0))

    def _live_folds(self, fitter: BlockFitter) -> Iterator[_Fold]:
        """Those with held-out rows, and with training rows of both classes."""
        view, recipe = fitter.data.view, fitter.recipe
        totals: dict[bool, Array] = defaultdict(lambda: np.zeros(view.folds.size))
        for (fold, code), moments in fitter.data.survey.strata.items():
            totals[code == view.positive][fold] += moments.weight
        weights = np.sum(list(totals.values()), axis=0)
        for fold in np.flatnonzero(weights).tolist():
            is_out = np.arange(len(weights)) == fold
            if all(side[~is_out].any() for side in totals.values()):
                own, noise = fitter, recipe.noise
                if noise is not None and noise.observed:
                    seen, noise = noise.split(fold, len(weights))
                    own = BlockFitter(replace(recipe, noise=seen), self.sample)
                training, held_out = (
                    replace(view, fold_factors=side * weights.sum() / (side @ weights))
                    for side in (~is_out, is_out)
                )
                yield _Fold(own, training, held_out, noise)


def _worth_trying(fitter: Fitter, scales: Array, planned: int) -> int:
    """How many scales the sample needs to reach its least loss. Small columns enter late."""
    if planned == len(scales):
        return planned
    model = fitter.model
    enough = fitter.least_loss() + _SPENT * model.null_loss
    for upto in range(planned, len(scales), max(planned // 4, 1)):
        fitter.penalized(scales[upto - 1])
        assert fitter.last is not None
        if model.loss.value(model.residuals(fitter.last)) <= enough:
            return upto
    return len(scales)
