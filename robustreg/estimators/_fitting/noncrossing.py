"""Several quantiles, fitted together so that they are in order on every training row."""

from dataclasses import replace

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.estimators._fitting.fitter import Fitter, confined
from robustreg.estimators._fitting.levels import fit_levels_together
from robustreg.estimators._fitting.recipe import Fit
from robustreg.solvers import noncrossing


def uncrossed(fitters: list[Fitter], alphas: list[float]) -> list[Fit]:
    """The joint fit, for fitters that differ only in their quantile."""
    separate = fit_levels_together(fitters, alphas) or list(map(Fitter.penalized, fitters, alphas))
    models = [fitter.model.scaled(alpha) for fitter, alpha in zip(fitters, alphas, strict=True)]
    fits = _joined(fitters[0], models, separate)
    if not fitters[0].recipe.debias:
        return fits
    kept = list(map(Fitter.kept, fitters, fits))
    plain = list(map(_unpenalized, models, kept))
    refits = _joined(fitters[0], plain, list(map(Fitter.refit, fitters, kept)))
    is_accurate = all(fit.is_accurate for fit in [*fits, *refits])
    return [replace(refit, is_accurate=is_accurate) for refit in refits]


def _unpenalized(model: Model, kept: Array) -> Model:
    """The model with no penalty, and with only the `kept` features."""
    is_kept = np.isin(np.arange(model.n_features), kept)
    return replace(model.scaled(0), region=confined(model.region, is_kept))


def _joined(fitter: Fitter, models: list[Model], fits: list[Fit]) -> list[Fit]:
    """From each model's own best fit, their best fits together. All get the gap of the sum."""
    settings, pairs = fitter.recipe.settings, zip(models, fits, strict=True)
    separate = [model.point(fit.coef * fitter.units, fit.intercept) for model, fit in pairs]
    if (joint := noncrossing.solve(models, separate, settings)) is None:
        return fits
    is_accurate = joint.gap <= settings.tol
    return [
        Fit(fitter.unscaled(point.coef), model.intercept(point), joint.gap, is_accurate)
        for model, point in zip(models, joint.points, strict=True)
    ]
