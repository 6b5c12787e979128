"""Several quantiles, fitted under the constraint that they are in order on every training row.

The sum of the objectives is minimized by a conic solver, starting from the separate fits. It sees
only the features and rows that turn out to matter: on wide data most features never leave zero, and
on tall data most rows never come near a fit, nor the fits near each other.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.types import Array
from robustreg.compiler import Model, Region
from robustreg.errors import SolverError
from robustreg.estimators._level import Level, Step
from robustreg.estimators._recipe import Fit, Fitter
from robustreg.solvers import ENTRIES, Settings, typical

_TOUCHING = 1e-10
"""Fits that cross by less than this share of y's typical deviation only touch."""

_FAR = 1e3
"""Residuals are pulled in to this many typical deviations: exact, if they keep their signs."""

_ROWS_PER_UNKNOWN = 3
"""A quantile starts with this many of its nearest rows for each unknown, and for ten more."""


def uncrossed(fitters: list[Fitter], alphas: list[float]) -> list[Fit]:
    """The joint fit, for fitters that differ only in their quantile."""
    models = [fitter.model.scaled(alpha) for fitter, alpha in zip(fitters, alphas, strict=True)]
    fits = _joined(fitters[0], models, list(map(Fitter.penalized, fitters, alphas)))
    if not fitters[0].recipe.debias:
        return fits
    kept = list(map(Fitter.kept, fitters, fits))
    plain = list(map(_confined, models, kept))
    refits = _joined(fitters[0], plain, list(map(Fitter.refit, fitters, kept)))
    is_accurate = all(fit.is_accurate for fit in [*fits, *refits])
    return [replace(refit, is_accurate=is_accurate) for refit in refits]


def _confined(model: Model, kept: Array) -> Model:
    """The model with no penalty, and with only the `kept` features."""
    is_kept, region = np.isin(np.arange(model.n_features), kept), model.region
    ends = np.where(is_kept, region.lower, 0), np.where(is_kept, region.upper, 0)
    return replace(model.scaled(0), region=Region(*ends, None))


def _joined(fitter: Fitter, models: list[Model], fits: list[Fit]) -> list[Fit]:
    """From each model's own best fit, their best fits together."""
    order = np.argsort([cast(float, model.loss.quantile) for model in models])
    levels = [
        Level.of(models[at], models[at].point(fits[at].coef * fitter.units, fits[at].intercept))
        for at in order
    ]
    size = typical(np.abs(models[order[len(order) // 2]].y)) or 1.0
    if _overlaps(levels).max() <= _TOUCHING * size:
        return fits
    levels, is_accurate = _solve(levels, size, fitter.recipe.settings)
    # The solver meets its constraints only to a tolerance. Intercepts can take up the rest.
    lifts = np.r_[0, _overlaps(levels).max(axis=1).clip(0).cumsum()] * models[0].fit_intercept
    joint = [
        Fit(fitter.unscaled(level.point.coef), level.intercept + lift, None, is_accurate)
        for level, lift in zip(levels, lifts.tolist(), strict=True)
    ]
    return [joint[at] for at in np.argsort(order)]


def _overlaps(levels: list[Level]) -> Array:
    """How far each quantile's fit rises above the next one's, on each row."""
    return np.array([low.excess_over(high) for low, high in pairwise(levels)])


def _solve(levels: list[Level], size: float, settings: Settings) -> tuple[list[Level], bool]:
    """Solve relaxations until one's solution breaks nothing that it left out."""
    rows, far = np.zeros(len(levels[0].separate), bool), _FAR
    for level in levels:
        nearest = np.argsort(np.abs(level.separate))
        rows[nearest[: _ROWS_PER_UNKNOWN * (level.working.sum() + 10)]] = True
    rows = _with_violators(rows, levels, size)
    while True:
        steps = [Step(level, rows, size, far) for level in levels]
        ENTRIES.check(sum(step.entries for step in steps), "noncrossing")
        constraints = [constraint for step in steps for constraint in step.constraints]
        for (low, high), overlap in zip(pairwise(steps), _overlaps(levels), strict=True):
            constraints.append(overlap[rows] / size + low.moved <= high.moved)
        problem = cp.Problem(cp.Minimize(sum(step.objective for step in steps)), constraints)
        status = _run(problem, settings)
        if any(step.has_reached_far for step in steps):
            far *= _FAR
            continue
        before = rows.sum() + sum(level.working.sum() for level in levels)
        levels = [step.outcome() for step in steps]
        rows = _with_violators(rows, levels, size)
        if rows.sum() + sum(level.working.sum() for level in levels) == before:
            return levels, status == cp.OPTIMAL


def _with_violators(rows: Array, levels: list[Level], size: float) -> Array:
    """With the worst of the other rows on which fits cross, or a residual has changed its sign."""
    rows, most = rows.copy(), rows.sum() // 2 + 1
    overlaps = _overlaps(levels).max(axis=0)
    crossed = np.flatnonzero(~rows & (overlaps > _TOUCHING * size))
    rows[crossed[np.argsort(-overlaps[crossed])[:most]]] = True
    for level in levels:
        is_flipped = (level.model.residuals(level.point) < 0) != (level.separate < 0)
        flipped = np.flatnonzero(~rows & is_flipped)
        rows[flipped[np.argsort(np.abs(level.separate[flipped]))[:most]]] = True
    return rows


def _run(problem: cp.Problem, settings: Settings) -> str:
    name = "clarabel" if settings.solver == "auto" else settings.solver
    # The finer tolerance separates zeros from small coefficients. The coarser one is the promise.
    for wanted in (settings.tol / 1e3, settings.tol):
        options: dict[str, dict[str, Any]] = {
            "clarabel": conic.clarabel_tolerances(wanted, 1e-4),
            "scs": {"eps_abs": wanted, "eps_rel": wanted},
        }
        try:
            status = conic.run(problem, name.upper(), **options.get(name, {}))
        except cp.SolverError as error:
            raise SolverError(f"{name} cannot solve the noncrossing fit: {error}") from error
        if status == cp.OPTIMAL:
            break
    if status not in conic.SOLVED:
        raise SolverError(
            f"{name} ended the noncrossing fit with status {status!r}. Try another solver."
        )
    return status
