"""What a user should hear about a finished fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from robustreg._support.warn import warn
from robustreg.errors import ConvergenceWarning, EmptyFitWarning, SolverError, SpecificationError
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.recipe import Fit
from robustreg.estimators._selection.search import Choice
from robustreg.sets import FeatureWise
from robustreg.solvers import refuse_separable

_INTERPOLATED = 1e-6
"""Residuals below this share of y's spread are zero."""

_GUARANTEE = (
    " If the radii came from sizing.feature_wise(std=), they allow for very heavy tails unless "
    "subgaussian=True. The set for goal='average' is FeatureWise(std, per_sample=True)."
)


def report(
    fitters: list[Fitter], choices: list[Choice], fits: list[Fit], name: str
) -> tuple[str, ...]:
    """Warn of each thing once, and return the messages. `name` is that of the strength."""
    notes: dict[str, type[Warning]] = {}
    for fitter, choice, fit in zip(fitters, choices, fits, strict=True):
        if fitter.ended is not None:
            refuse_separable(*fitter.ended)
        found = [
            (_inaccurate(fitter, choice, fit), ConvergenceWarning),
            (_empty(fitter, choice, fit, name), EmptyFitWarning),
            (_undetermined(fitter, choice, fit), UserWarning),
        ]
        notes |= {note: category for note, category in found if note}
    for note, category in notes.items():
        warn(note, category)
    return tuple(notes)


def _inaccurate(fitter: Fitter, choice: Choice, fit: Fit) -> str | None:
    if fit.is_accurate:
        return None
    recipe = fitter.recipe
    return (
        f"The fit of {recipe.loss!r} stopped at a gap of {fit.gap:.1e}, and tol is "
        f"{recipe.settings.tol:g}. {fitter.advice(choice.strength, fit)}"
    )


def _empty(fitter: Fitter, choice: Choice, fit: Fit, name: str) -> str | None:
    """A strength that was given or sized, and not chosen on held-out rows, can be too large."""
    recipe = fitter.recipe
    if recipe.is_ridge or recipe.constraints is not None or fit.coef[~fitter.model.free].any():
        return None
    if choice.curve is not None:
        if recipe.noise is not None or recipe.scale is None:
            return None
        # What was chosen is not to blame, but what was given beside it may be.
        chosen: dict[str, Any] = {choice.curve.parameter: 0.0}
        fitter = Fitter(replace(recipe, **chosen), fitter.sample)
    if choice.strength == 0 or fitter.model.free.all():
        return None
    try:
        critical = fitter.critical_scale()
    except (SpecificationError, SolverError):
        return None
    if not 0 < critical <= choice.strength:
        return None
    used = "no penalized feature" if fit.coef.any() else "no feature"
    excess = choice.strength / critical
    fact = f"by a factor of {excess:.3g}, so the fit of {recipe.loss!r} uses {used}"
    if fitter.problem.uncertainty is None and recipe.alpha is None:
        return f"{name} is too large {fact}. Give less than {critical:.3g}, or {name}='cv'."
    fixed = fitter.recipe.at(critical)
    if fitter.problem.uncertainty is None:
        return f"alpha is too large {fact}. Give less than {fixed.alpha:.3g}, or alpha='cv'."
    both = fitter.problem.penalty is not None
    has_totals = isinstance(recipe.uncertainty, FeatureWise) and not recipe.uncertainty.per_sample
    return (
        f"{'The set and the penalty are' if both else 'The set is'} too large {fact}: in the worst "
        "case none helps. If the set describes typical noise, use goal='average'. Otherwise use "
        f"scale='cv', or a scale below {fixed.scale:.3g}"
        + (f" with an alpha below {fixed.alpha:.3g}." if both else ".")
        + _GUARANTEE * has_totals
    )


def _undetermined(fitter: Fitter, choice: Choice, fit: Fit) -> str | None:
    note = _overparameterized(fitter, fit) or fitter.not_unique(choice.strength, fit)
    recipe, sample = fitter.recipe, fitter.sample
    is_given = choice.curve is None and recipe.uncertainty is not None and recipe.penalty is None
    is_unshrunk = recipe.is_ridge and recipe.alpha == 0
    is_tall = len(fit.coef) < len(sample.y)
    if note or not (is_given or is_unshrunk) or is_tall or recipe.positive is not None:
        return note
    if np.abs(recipe.residuals(fit, sample)).max() >= _INTERPOLATED * sample.y.std():
        return None
    return (
        f"The fit passes through all {len(sample.y)} rows, since the set does not limit enough "
        "coefficients. Unless y is free of noise, "
        + ("use alpha='cv'." if is_unshrunk else "add a penalty or use goal='average'.")
    )


def _overparameterized(fitter: Fitter, fit: Fit) -> str | None:
    recipe, n_rows = fitter.recipe, np.count_nonzero(fitter.sample.counts)
    if not recipe.debias or (kept := np.count_nonzero(fit.coef)) + recipe.fit_intercept <= n_rows:
        return None
    return (
        f"debias refitted {kept} features on {n_rows} rows, so the coefficients are one of "
        "many that fit equally well. Use a stronger or a sparser penalty, or debias=False."
    )
