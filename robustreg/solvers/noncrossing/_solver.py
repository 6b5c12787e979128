"""From the separate fits to the joint one: relaxations on growing working sets, and the gap."""

from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np

from robustreg._support.matrices import typical
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError, SpecificationError
from robustreg.solvers import _attempts, _outliers
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._rounding import fused, made_finite, snapped
from robustreg.solvers._settings import Settings
from robustreg.solvers.noncrossing import _conic, _interior
from robustreg.solvers.noncrossing._certificate import lower_bound, objective, overlaps, scale
from robustreg.solvers.noncrossing._relaxation import Answer, Relaxation
from robustreg.solvers.noncrossing._working_set import JointWorkingSet, can_leave_out

_TOUCHING = 1e-10
"""Separate fits that cross by less than this share of y's typical deviation only touch."""

_MARGIN = 1e-4
"""The interior point aims for this share of `tol`, which tells zeros from small coefficients."""

_ROUNDINGS = (1e-5, 1e-7, 1e-9)
"""A coefficient may be put on zero, or on a bound, if that moves the fit by this share of the mean
loss. The coarsest one that costs nothing is applied."""

_FREE_OF_COST = 0.1
"""Rounding may add this share of `tol` to the gap."""


@dataclass(frozen=True, eq=False)
class Joint:
    """A point for each model, and the relative gap of the sum of their objectives."""

    points: list[Point]
    gap: float


def solve(models: list[Model], separate: list[Point], settings: Settings) -> Joint | None:
    """The best fits that are in order, or None if each model's own best fit, `separate`, is.

    The models have the same data and no uncertainty set, and each has a quantile loss of its own.
    """
    order = np.argsort([cast(float, model.loss.quantile) for model in models])
    middle = models[order[len(order) // 2]]
    shifts = [models[at].y_center - middle.y_center for at in order]
    shared = [replace(models[at], y=middle.y, y_center=middle.y_center) for at in order]
    shared = [replace(model, design=middle.design) for model in shared]
    points = [_raised(separate[at], shift) for at, shift in zip(order, shifts, strict=True)]
    if overlaps(shared, points).max() <= _TOUCHING * typical(np.abs(middle.y)):
        return None
    found = _despite_outliers(shared, points, settings)
    return Joint([_raised(found.points[k], -shifts[k]) for k in np.argsort(order)], found.gap)


def _raised(point: Point, shift: float) -> Point:
    return Point(point.coef, point.level + shift)


@dataclass(frozen=True, eq=False)
class _Found:
    points: list[Point]
    guesses: list[Multipliers]
    gap: float


def _despite_outliers(models: list[Model], points: list[Point], settings: Settings) -> _Found:
    """Solve with far values of y pulled in, which would otherwise dilute the relative gap."""
    for clipped in _outliers.clipped_models(models[0]):

        def is_exact(points: list[Point], clipped: Model = clipped) -> bool:
            return all(_outliers.is_exact(models[0], clipped, point) for point in points)

        if is_exact(points):
            found = _search([replace(model, y=clipped.y) for model in models], points, settings)
            if is_exact(found.points):
                return replace(found, gap=max(found.gap, _gap(models, found.points, found.guesses)))
    return _search(models, points, settings)


def _search(models: list[Model], points: list[Point], settings: Settings) -> _Found:
    """Try the interior point, where it applies, and then the conic solver with each tactic."""
    working = JointWorkingSet.around(models, points, overlaps(models, points))
    best: _Found | None = None
    attempts = [
        *([None] if settings.solver in ("auto", "native") else []),
        *([] if settings.solver == "native" else range(_attempts.N_ATTEMPTS)),
    ]

    def flaws(found: _Found) -> tuple[bool, bool]:
        is_open = found.gap > settings.tol
        return is_open, is_open or bool(_near_zeros(models, found.points).any())

    for attempt in attempts:
        try:
            found, working = _attempt(models, points, working, settings, attempt)
        except SolverError:
            if best is None and attempt == attempts[-1]:
                raise
            continue
        best = min(best or found, found, key=lambda found: (*flaws(found), found.gap))
        settings.report(f"noncrossing: gap {best.gap:.2g}")
        # Where rounding to zero cost too much, a solve without those features lets it through.
        if not any(flaws(best)) or settings.seconds_left <= 0:
            break
        points = best.points
        if best.gap <= settings.tol and can_leave_out(models[0]):
            is_zero = _near_zeros(models, points)
            points = [Point(p.coef * ~z, p.level) for p, z in zip(points, is_zero, strict=True)]
            working = replace(working, features=working.features & ~is_zero)
    assert best is not None
    return best


def _near_zeros(models: list[Model], points: list[Point]) -> Array:
    """A mask of the penalized coefficients that are more likely a solver's zero than real."""
    sizes = np.abs([p.coef * m.design.units * ~m.free for m, p in zip(models, points, strict=True)])
    least = _ROUNDINGS[1] * scale(models, points) / len(models)
    return np.asarray((sizes > 0) & (sizes < least))


def _attempt(
    models: list[Model],
    origins: list[Point],
    working: JointWorkingSet,
    settings: Settings,
    attempt: int | None,
) -> tuple[_Found, JointWorkingSet]:
    """Solve relaxations until one's solution breaks nothing that it left out."""
    crossings = overlaps(models, origins)
    size = scale(models, origins) / len(models) or float(np.abs(crossings).max()) or 1.0
    while True:
        relaxation = Relaxation(models, origins, crossings, size, working)
        answers, forces = _solved(relaxation, settings, attempt)
        working = relaxation.working
        points = [level.point(a.x) for level, a in zip(relaxation.levels, answers, strict=True)]
        guesses, slack = relaxation.multipliers(answers, forces), _MARGIN * settings.tol * size
        duals = [guess.u for guess in guesses]
        grown = working.grown(models, points, duals, overlaps(models, points) - slack)
        is_last = grown.size == working.size or settings.seconds_left <= 0
        points = _rounded(models, points, size, settings.tol)
        gap = _gap(models, points, guesses)
        if is_last or gap <= settings.tol:
            return _Found(points, guesses, gap), grown
        working = grown


def _solved(
    relaxation: Relaxation, settings: Settings, attempt: int | None
) -> tuple[list[Answer], list[Array]]:
    """`attempt` is the number of a conic solver's tactic, or None to prefer the interior point."""
    if attempt is None and _interior.takes(relaxation):
        return _interior.solve(relaxation, settings, _MARGIN * settings.tol)
    if settings.solver == "native":
        raise SpecificationError(
            "solver is 'native', but noncrossing needs a conic solver for constraints, for any "
            "penalty other than L1, and for thousands of sparse features. Use solver='auto'."
        )
    return _conic.solve(relaxation, settings, attempt or 0)


def _gap(models: list[Model], points: list[Point], guesses: list[Multipliers]) -> float:
    """A point that breaks the constraints can lie below the optimum, so that counts too."""
    whole, pairs = scale(models, points), zip(points, guesses, strict=True)
    broken = sum(g.rows.infeasibility(point.coef, whole) for point, g in pairs if g.rows)
    return _distance(models, points, lower_bound(models, points, guesses)) + broken


def _distance(models: list[Model], points: list[Point], value: float) -> float:
    """How far the objective is from `value`, in relative terms. Any crossing counts against it."""
    crossing = len(models) * overlaps(models, points).max(initial=0)
    error, whole = abs(objective(models, points) - value) + crossing, scale(models, points)
    return float(error / whole) if 0 < whole < np.inf else np.inf if error else 0.0


def _rounded(models: list[Model], points: list[Point], size: float, tol: float) -> list[Point]:
    """The points in order, with what is all but zero, or all but on a bound, exactly there."""

    def at(fuse: bool, rounding: float) -> list[Point]:
        pairs = zip(models, points, strict=True)
        moved = [Point(_snapped(m, p.coef, size, fuse, rounding), p.level) for m, p in pairs]
        # A solver meets its constraints only to a tolerance. Intercepts can take up the rest.
        lifts = overlaps(models, moved).max(axis=1).clip(0).cumsum() * models[0].fit_intercept
        return list(map(_raised, moved, [0.0, *lifts.tolist()]))

    plain = at(False, 0.0)
    value = objective(models, plain)
    allowed = _distance(models, plain, value) + _FREE_OF_COST * tol
    # The objective does not tell whether rounding breaks a constraint, so only the finest is safe.
    roundings = _ROUNDINGS if models[0].region.constraints is None else _ROUNDINGS[-1:]
    for fuse, rounding in product((True, False), roundings):
        rounded = at(fuse, rounding)
        if _distance(models, rounded, min(value, objective(models, rounded))) <= allowed:
            return rounded
    return plain


def _snapped(model: Model, coef: Array, size: float, fuse: bool, rounding: float) -> Array:
    region, resolution = model.region, size / model.design.units
    coef, radius = coef.clip(region.lower, region.upper), rounding * resolution
    if not fuse or (moved := fused(model, coef, radius)) is None:
        moved = snapped(model, coef, radius)
    return made_finite(model, moved, resolution) + 0.0
