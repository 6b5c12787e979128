"""Several quantiles, fitted under the constraint that they are in order on every training row.

The sum of the objectives is minimized by a conic solver. The unknowns are steps from the separate
fits, in units in which every quantity is of order one, and over the features that turn out to
matter, since on wide data most never leave zero.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._base import conic
from robustreg._base.types import Array
from robustreg.compiler._model import Model, Point
from robustreg.compiler._statement import Region
from robustreg.errors import SolverError
from robustreg.estimators._recipe import Fit, Fitter
from robustreg.losses import Quantile
from robustreg.solvers._conic import ENTRIES
from robustreg.solvers._outliers import typical
from robustreg.solvers._settings import Settings

_TOUCHING = 1e-10
"""Fits that cross by less than this share of y's typical deviation only touch."""

_FAR = 1e3
"""Residuals are pulled in to this many typical deviations: exact, if they keep their signs."""

_VANISHED = 1e-7
"""A coefficient that moves the fit by less than this share of y's deviation is zero."""

_PULL = 1 - 1e-6
"""A feature is let in if this share of its correlation with the dual outweighs its penalty."""

_FEW = 20
"""A round lets in this many features for each quantile, or as many as it has if that is more."""


def uncrossed(fitters: list[Fitter], alphas: list[float]) -> list[Fit]:
    """The joint fit, for fitters that differ only in their quantile."""
    fits = _joined(fitters, list(map(Fitter.penalized, fitters, alphas)), alphas, is_refit=False)
    if not fitters[0].recipe.debias:
        return fits
    refits = _joined(fitters, fits, [0.0] * len(fits), is_refit=True)
    is_accurate = all(fit.is_accurate for fit in [*fits, *refits])
    return [replace(refit, is_accurate=is_accurate) for refit in refits]


def _joined(
    fitters: list[Fitter], fits: list[Fit], alphas: list[float], is_refit: bool
) -> list[Fit]:
    models = [fitter.model.scaled(alpha) for fitter, alpha in zip(fitters, alphas, strict=True)]
    if is_refit:
        kept = list(map(Fitter.kept, fitters, fits))
        models, fits = list(map(_confined, models, kept)), list(map(Fitter.refit, fitters, kept))
    order = np.argsort([cast(Quantile, model.loss).tau for model in models])
    units = fitters[0].units
    levels = [
        _Level.of(models[at], models[at].point(fits[at].coef * units, fits[at].intercept))
        for at in order
    ]
    size = typical(np.abs(models[order[len(order) // 2]].y)) or 1.0
    if max(_overlaps(levels)) <= _TOUCHING * size:
        return fits
    levels, is_accurate = _solve(levels, size, fitters[0].recipe.settings)
    # The solver meets its constraints only to a tolerance. Intercepts can take up the rest.
    lifts = np.r_[0, np.maximum(_overlaps(levels), 0).cumsum()] * models[0].fit_intercept
    joint = [
        Fit(fitters[0].unscaled(level.point.coef), level.intercept + lift, None, is_accurate)
        for level, lift in zip(levels, lifts.tolist(), strict=True)
    ]
    return [joint[at] for at in np.argsort(order)]


def _confined(model: Model, kept: Array) -> Model:
    is_kept, region = np.isin(np.arange(model.n_features), kept), model.region
    ends = np.where(is_kept, region.lower, 0), np.where(is_kept, region.upper, 0)
    return replace(model, region=Region(*ends, None))


@dataclass(frozen=True, eq=False)
class _Level:
    """One quantile: its model, its current fit, and a mask of the features that may move."""

    model: Model
    point: Point
    working: Array

    @classmethod
    def of(cls, model: Model, point: Point) -> "_Level":
        # Only a norm with a quick prox can say which of the other features want to move.
        working = model.free | (not model.penalty._has_jacobian)
        return cls(model, point, (working & _can_move(model)) | (point.coef != 0))

    @property
    def intercept(self) -> float:
        return self.model.intercept(self.point)

    def widened(self, u: Array) -> "_Level":
        """With more features, if the dual vector `u` shows that the fit is not optimal without."""
        model, coef = self.model, self.point.coef
        if not (outside := _can_move(model) & ~self.working).any():
            return self
        g, region = _PULL * model.design.transposed_dot(u), model.region
        g[(coef == 0) & np.where(g > 0, region.upper <= 0, region.lower >= 0)] = 0
        # An optimal fit is a fixed point of the proximal step, whatever its length. A short one
        # keeps the features at a bound, which g pushes past it, from outranking the others.
        step = _VANISHED * (typical(np.abs(coef)) or 1.0) / (np.abs(g).max() or 1.0)
        wanted = np.abs(model.penalty._prox(coef + step * g, step)) * outside / model.design.units
        best = np.argsort(-wanted)[: min(np.count_nonzero(wanted), max(_FEW, self.working.sum()))]
        return replace(self, working=self.working | np.isin(np.arange(len(g)), best))


def _can_move(model: Model) -> Array:
    return (model.region.lower < 0) | (model.region.upper > 0)


def _overlaps(levels: list[_Level]) -> list[float]:
    """How far each quantile's fit rises above the next one's, at worst."""
    return [float(-_headroom(low, high).min()) for low, high in pairwise(levels)]


def _headroom(low: _Level, high: _Level) -> Array:
    """The higher quantile's fit minus the lower one's, on each row."""
    shift = (high.model.y_center - low.model.y_center) + (high.point.level - low.point.level)
    return low.model.design.dot(high.point.coef - low.point.coef) + shift


def _solve(levels: list[_Level], size: float, settings: Settings) -> tuple[list[_Level], bool]:
    far = _FAR
    while True:
        steps = [_Step(level, size, far) for level in levels]
        ENTRIES.check(sum(step.entries for step in steps), "noncrossing")
        constraints = [constraint for step in steps for constraint in step.constraints]
        for low, high in pairwise(steps):
            constraints.append(low.moved - high.moved <= _headroom(low.level, high.level) / size)
        problem = cp.Problem(cp.Minimize(sum(step.objective for step in steps)), constraints)
        status = _run(problem, settings)
        if any(step.has_reached_far for step in steps):
            far *= _FAR
            continue
        levels = [step.outcome() for step in steps]
        if all(
            np.array_equal(a.working, b.level.working) for a, b in zip(levels, steps, strict=True)
        ):
            return levels, status == cp.OPTIMAL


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


class _Step:
    """One quantile's part of the conic program. `moved` is the change of its fit, over `size`."""

    def __init__(self, level: _Level, size: float, far: float) -> None:
        model, region, n_rows = level.model, level.model.region, level.model.layout.n_rows
        self.level, self._size = level, size
        # A program needs a variable, so with no feature at work the first is included.
        self._chosen = chosen = np.flatnonzero(level.working) if level.working.any() else np.r_[0]
        self._design = design = model.design.columns(chosen)
        self._step, self._shift, self.moved = (
            cp.Variable(len(chosen)),
            cp.Variable(),
            cp.Variable(n_rows),
        )
        # A sparse matrix is never centred. Its means go into the shift instead.
        stored = design.stored if design.is_sparse else design.toarray()
        fitted = stored @ sp.diags_array(1 / design.units) @ self._step
        self.entries = stored.size
        self._balance = self.moved == fitted + (self._shift if model.fit_intercept else 0)

        start = level.point.coef[chosen] * design.units / size
        coef, penalty = cp.multiply(1 / design.units, start + self._step), model.penalty
        if penalty._has_jacobian:
            penalty = penalty._restrict(chosen, model.n_features)
        else:
            coef = sp.eye_array(model.n_features, format="csc")[:, chosen] @ coef
        cost, definitions = penalty._form(coef)
        lower, upper = np.array([region.lower, region.upper])[:, chosen] * design.units / size
        self.constraints = [
            self._balance,
            *definitions,
            *Region(lower, upper, None).form(start + self._step),
        ]

        residuals = model.residuals(level.point) / size
        self._pulled_in = np.where(np.abs(residuals) > far, np.sign(residuals) / far, 0)
        loss = model.loss._form(residuals.clip(-far, far) - self.moved, model.layout.weights)[0]
        self.objective = n_rows * (loss + cost)

    @property
    def has_reached_far(self) -> bool:
        """Whether the fit has gone halfway to a residual that was pulled in."""
        return bool((self._pulled_in * self.moved.value > 0.5).any())

    def outcome(self) -> _Level:
        model, design, size = self.level.model, self._design, self._size
        origin, chosen = self.level.point, self._chosen
        change, coef = size * np.asarray(self._step.value) / design.units, origin.coef.copy()
        moved = origin.coef[chosen] + change
        moved[np.abs(moved) * design.units <= _VANISHED * size] = 0
        coef[chosen] = moved.clip(model.region.lower[chosen], model.region.upper[chosen])
        shift = size * np.asarray(self._shift.value).item() if model.fit_intercept else 0.0
        shift += design.pending @ change if design.is_sparse else 0.0
        level = replace(self.level, point=Point(coef, origin.level + shift))
        return level.widened(self._balance.dual_value / model.layout.n_rows)
