"""Quantile fits that the simplex method does in one go: many levels, or many resamples."""

from collections.abc import Iterator

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.recipe import Fit
from robustreg.losses import loss_ops
from robustreg.solvers import simplex

_MANY = 10
"""Fewer levels than this are not worth loading compiled code for."""

_LARGE, _MANY_IF_LARGE = 200_000, 30
"""With more entries of X than this, it takes closer levels to beat separate fits."""

_LARGEST_INVERSE = 15_000
"""Past this product of the columns and those in use, a resample is fitted sooner from scratch."""


def fit_levels_together(fitters: list[Fitter], strengths: list[float]) -> list[Fit] | None:
    """Each output's own fit, if they are enough `Levels` for that to be the faster way."""
    n_rows, n_columns = fitters[0].sample.X.shape
    if len(fitters) < (_MANY if n_rows * n_columns <= _LARGE else _MANY_IF_LARGE):
        return None
    return None if (levels := Levels.of(fitters, strengths)) is None else levels.fit()


def are_sparse(fits: list[Fit]) -> bool:
    """Whether the fits use so few features that their resamples are best done in one go."""
    return all(np.count_nonzero(fit.coef) * len(fit.coef) <= _LARGEST_INVERSE for fit in fits)


class Levels:
    """The fitters of one plan, whose recipes differ only in the level of a quantile loss."""

    def __init__(self, fitters: list[Fitter], strengths: list[float], taus: Array) -> None:
        self._fitters, self._strengths, self._taus = fitters, np.array(strengths, float), taus
        self._first, self._settings = fitters[0], fitters[0].recipe.settings

    @classmethod
    def of(cls, fitters: list[Fitter], strengths: list[float]) -> "Levels | None":
        """None unless each fit is one solve of a model that the simplex method accepts."""
        recipe = fitters[0].recipe
        taus = [loss_ops.bind(fitter.recipe.loss).quantile for fitter in fitters]
        has_errors = recipe.uncertainty is not None or recipe.noise is not None
        if None in taus or has_errors or recipe.is_partly_fixed or recipe.debias:
            return None
        found = cls(fitters, strengths, np.array(taus))
        models = [model for model, _, _ in found._groups()]
        return found if all(simplex.accepts(model, recipe.settings) for model in models) else None

    def fit(self) -> list[Fit]:
        """A fit for each level, going from the lowest to the highest."""
        first, settings, fits = self._first, self._settings, {}
        for fitter in self._fitters[1:]:  # They share one copy of the data, and its factorizations.
            fitter.problem = first.problem.replace(loss=fitter.recipe.loss)
        for model, chosen, scales in self._groups():
            outputs = iter(chosen.tolist())
            for batch in simplex.along_path(model, scales, settings, None, self._taus[chosen]):
                coefs, intercepts = _unscaled(first, batch)
                for at, gap in enumerate(batch.gaps.tolist()):
                    fit = Fit(coefs[at], float(intercepts[at]), gap, gap <= settings.tol)
                    fits[next(outputs)] = fit
        return [
            completed(fitter, float(self._strengths[at]), fits.get(at))
            for at, fitter in enumerate(self._fitters)
        ]

    def reweighted(self, starts: list[Fit]) -> "Reweighted | None":
        """The means to fit other weights, given each level's fit under the sample's own."""
        solvers, first = {}, self._first
        for model, chosen, scales in self._groups():
            if (program := simplex.LinearProgram.of(model)) is None:
                return None
            for at, scale in zip(chosen.tolist(), scales.tolist(), strict=True):
                start = model.point(starts[at].coef * first.units, starts[at].intercept)
                solvers[at] = simplex.Simplex(program, self._settings, start), scale, self._taus[at]
        return Reweighted(first, [solvers[at] for at in sorted(solvers)])

    def _groups(self) -> Iterator[tuple[Model, Array, Array]]:
        """The model with no penalty and the one with it, each with its outputs and their scales."""
        order, model = np.argsort(self._taus), self._first.model
        is_plain = self._strengths[order] == 0
        if is_plain.any():
            yield model.scaled(0), order[is_plain], np.ones(is_plain.sum())
        if not is_plain.all():
            yield model, order[~is_plain], self._strengths[order[~is_plain]]


class Reweighted:
    """For each level a solver, which goes from one set of weights to the next, its scale and τ."""

    def __init__(self, fitter: Fitter, solvers: list[tuple[simplex.Simplex, float, float]]) -> None:
        self._fitter, self._solvers = fitter, solvers
        self.batch_size = solvers[0][0].batch_size

    def fit(self, weights: Array, spreads: Array) -> tuple[Array, Array, Array]:
        """Coefficients, intercepts and gaps, with an axis for the weights and one for the levels.

        `spreads` has the columns' standard deviations under each row of `weights`.
        """
        fitter, kept, found = self._fitter, self._fitter.model.layout.kept, []
        shares = (weights if kept is None else weights[:, kept]) / weights.sum(axis=1)[:, None]
        # A column that has stopped varying stays at zero under any positive price.
        factors = np.where(fitter.recipe.standardize & (spreads > 0), spreads / fitter.units, 1)
        for solver, scale, tau in self._solvers:
            batch = solver.fit(scale * factors, np.full(len(shares), tau), shares)
            found.append((*_unscaled(fitter, batch), batch.gaps))
        coefs, intercepts, gaps = (np.stack(part, axis=1) for part in zip(*found, strict=True))
        return coefs, intercepts, gaps


def completed(fitter: Fitter, strength: float, near: Fit | None) -> Fit:
    """`near` if it is certified, and otherwise the ordinary solver's fit from there."""
    if near is None:
        return fitter.fit(strength)
    if near.is_accurate:
        return near
    return fitter.fit(strength, fitter.model.point(near.coef * fitter.units, near.intercept))


def _unscaled(fitter: Fitter, batch: simplex.Batch) -> tuple[Array, Array]:
    model = fitter.model
    intercepts = model.y_center + batch.levels - batch.coefs @ model.design.means
    return batch.coefs / fitter.units, intercepts
