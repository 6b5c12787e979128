"""The duality gap of a joint fit.

Predictions are in order just when each row's residuals have r₁ ≥ r₂ ≥ …. On that cone the row's
total loss is linear between the vectors (1, …, 1, 0, …, 0) and (0, …, 0, −1, …, −1). So Σₖ vₖrₖ is
below the loss on the whole cone if it is below at those vectors, which is to say if

    v₁ + … + vₖ ≤ high₁ + … + highₖ   and   vₖ + … + v_K ≥ lowₖ + … + low_K   for every k,

where low and high are the slopes of the losses. Each vₖ passes the usual test against its own
level's penalty, and then all shrink together until these inequalities hold. The multipliers of the
order constraints are not needed: vₖ is the loss's slope less their net force on level k.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.losses.rules import Minorant, Rule
from robustreg.norms import L1
from robustreg.solvers._certificate import gap_scale, intercept_cost
from robustreg.solvers._hidden import hidden_columns
from robustreg.solvers._lower_bound import Multipliers, lower_bounds


def overlaps(models: list[Model], points: list[Point]) -> Array:
    """How far each level's fit rises above the next one's, on each row. The models share y."""
    dot = models[0].design.dot
    return np.array([dot(a.coef - b.coef) + (a.level - b.level) for a, b in pairwise(points)])


def objective(models: list[Model], points: list[Point]) -> float:
    return sum(map(Model.objective, models, points))


def scale(models: list[Model], points: list[Point]) -> float:
    """What the gap is relative to."""
    return sum(gap_scale(m, m.objective(point)) for m, point in zip(models, points, strict=True))


def lower_bound(models: list[Model], points: list[Point], guesses: list[Multipliers]) -> float:
    """The bound on the sum of the objectives that `guesses` prove."""
    if not all(np.isfinite(guess.u).all() for guess in guesses) or hidden_columns(models[0]):
        return 0.0
    low, high = np.moveaxis(np.array([model.loss.slopes for model in models]), 1, 0)
    sizes = np.abs([point.coef for point in points]) @ models[0].design.magnitudes

    def proved(bounds: list[tuple[float, Array]]) -> float:
        v = np.array([dual for _, dual in bounds])
        upwards = v.cumsum(axis=0) / high.cumsum(axis=0)
        downwards = v[::-1].cumsum(axis=0) / low[::-1].cumsum(axis=0)
        value = sum(value for value, _ in bounds) / max(1, upwards.max(), downwards.max())
        # The objective is uncertain by the rounding in X·coef, which cancellation makes large.
        return float(value - ROUNDING * sizes @ np.linalg.norm(v, axis=1))

    try:
        found = list(map(_linear_bounds, models, points, guesses))
    except SolverError:  # A dual norm could not be evaluated. Zero is still a bound.
        return 0.0
    best = max(proved([bounds[at] for bounds in found]) for at in (0, -1))
    return max(0.0, best - sum(map(intercept_cost, models, points)))


def _linear_bounds(model: Model, point: Point, guess: Multipliers) -> list[tuple[float, Array]]:
    """Pairs of a number b and a vector v near the guess, with vᵀr + penalty ≥ b for every fit."""
    linear = replace(model, rule=_AnySlope(model.loss, []))
    return list(lower_bounds(linear, point, guess, model.residuals(point)))


class _AnySlope(Rule):
    """Lets every dual vector through, since the losses' slopes are tested on all levels at once."""

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        return Minorant(1.0, L1(0), 0.0)
