"""Drawing the bootstrap's resamples, and fitting them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustreg._data.design import design_of
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.levels import Levels, Reweighted, are_sparse, completed
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._input.sample import Sample

_CANCELLED = 1e-3
"""A variance below this share of the mean square has lost digits, and is computed again."""

_FEWEST, _MOST, _ENTRIES = 25, 250, 4e6
"""A task of the simplex method has resamples for about this many entries of X, within limits."""


class ResampleFits(NamedTuple):
    """A row for each resample. `coefs` and `intercepts` then have an axis for the outputs."""

    coefs: Array
    intercepts: Array
    is_accurate: Array
    is_constant: Array

    @classmethod
    def joined(cls, parts: list["ResampleFits"]) -> "ResampleFits":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Refits:
    """A task keeps nothing, so any worker can take it, and it gives the same result on each.

    Attributes
    ----------
    members
        The unit that each row is drawn with, numbered from 0; −1 for a row of weight zero.
    fits
        Each output's fit on the whole sample.
    """

    plan: Plan
    sample: Sample
    members: Array
    fits: list[Fit]

    def task_size(self) -> int:
        if self._levels() is None:
            return 1
        entries = len(self.fits) * len(self.members) * self.sample.features.size
        return int(np.clip(_ENTRIES // entries, _FEWEST, _MOST))

    def singly(self, seeds: list[int]) -> ResampleFits:
        """Fit each resample as a sample of its own."""
        parts, plan = [], self.plan
        for copies in self._copies(seeds):
            resample = self._resample(copies)
            try:
                fits = plan.fit(plan.fitters(resample))
            except SpecificationError as error:  # Such as a rare class that was not drawn.
                message = f"bootstrap: a resample cannot be fitted. {error}"
                raise SpecificationError(message) from error
            coefs, intercepts = [fit.coef for fit in fits], [fit.intercept for fit in fits]
            is_accurate = all(fit.is_accurate for fit in fits)
            parts.append((coefs, intercepts, is_accurate, self.is_constant(resample)))
        return ResampleFits(*map(np.array, zip(*parts, strict=True)))

    def together(self, seeds: list[int]) -> ResampleFits:
        """Fit the resamples as weights on the one sample, each from the fit before."""
        levels = self._levels()
        if levels is None or (solver := levels.reweighted(self.fits)) is None:
            return self.singly(seeds)
        sample, size = self.sample, solver.batch_size
        is_centered = self.plan.recipes[0].fit_intercept
        X = design_of(sample.X, sample.weights, is_centered).toarray()
        batches = (self._copies(seeds[at : at + size]) for at in range(0, len(seeds), size))
        return ResampleFits.joined([self._batch(solver, X, copies) for copies in batches])

    def is_constant(self, sample: Sample) -> Array:
        return sample.spread(self.plan.recipes[0].fit_intercept) == 0

    def _levels(self) -> Levels | None:
        plan, recipe = self.plan, self.plan.recipes[0]
        if plan.noncrossing or not are_sparse(self.fits):
            return None
        if recipe.standardize and not recipe.fit_intercept:  # Its units are not `_spreads`.
            return None
        return Levels.of(plan.fitters(self.sample), plan.strengths)

    def _batch(self, solver: Reweighted, X: Array, copies: Array) -> ResampleFits:
        plan, weights = self.plan, copies * self.sample.counts
        spreads = self._spreads(X, copies, weights)
        coefs, intercepts, gaps = solver.fit(weights, spreads)
        is_accurate = gaps <= plan.recipes[0].settings.tol
        for at, output in np.argwhere(~is_accurate).tolist():
            fitter = Fitter(plan.recipes[output], self._resample(copies[at]))
            near = Fit(coefs[at, output], intercepts[at, output], gaps[at, output], False)
            fit = completed(fitter, plan.strengths[output], near)
            coefs[at, output], intercepts[at, output] = fit.coef, fit.intercept
            is_accurate[at, output] = fit.is_accurate
        return ResampleFits(coefs, intercepts, np.asarray(is_accurate.all(axis=1)), spreads == 0)

    def _spreads(self, X: Array, copies: Array, weights: Array) -> Array:
        """`Sample.spread` of each resample. X is the whole sample's, centred if the fit is."""
        is_centered, totals = self.plan.recipes[0].fit_intercept, weights.sum(axis=1)[:, None]
        squares = weights @ X**2 / totals
        variances = squares - is_centered * (weights @ X / totals) ** 2
        spreads = np.sqrt(variances.clip(0))
        for at in np.flatnonzero((variances < _CANCELLED * squares).any(axis=1)).tolist():
            spreads[at] = self._resample(copies[at]).spread(is_centered)
        return spreads

    def _copies(self, seeds: list[int]) -> Array:
        """How often each resample draws each row."""
        n_units = int(self.members.max()) + 1
        drawn = np.zeros((len(seeds), n_units + 1), np.int64)  # The last is for the unit −1.
        for row, seed in zip(drawn, seeds, strict=True):
            units = np.random.default_rng(seed).integers(n_units, size=n_units)
            row[:] = np.bincount(units, minlength=n_units + 1)
        return drawn.take(self.members, axis=1)

    def _resample(self, copies: Array) -> Sample:
        sample = self.sample
        if self.plan.recipes[0].uncertainty is None:
            # Weights do what repeated rows do, with a third fewer rows. Not every set takes them.
            return replace(sample, weights=copies * sample.counts).take(np.flatnonzero(copies))
        return sample.take(np.repeat(np.arange(len(copies)), copies))
