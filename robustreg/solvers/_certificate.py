"""The duality gap, computed from the data and not taken on a solver's word."""

import time
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.compensated import compensated_product
from robustreg._data.design import ROUNDING
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.solvers._dual_projection import is_span_enough
from robustreg.solvers._lower_bound import Multipliers, lower_bounds

GAP_FLOOR = 1e-4
"""The gap is relative to the objective, or to this share of the null model's loss if that is
larger. Otherwise rounding would keep an exact fit from ever being certified."""


@dataclass(frozen=True, eq=False)
class Result:
    """The best point and the best lower bound found so far.

    `infeasibility` is the relative amount by which the point breaks the constraints. It counts
    towards the gap, since such a point can lie below the optimum. `rounding` is how far `objective`
    may be from the point's exact one. `bound` has been lowered by it already.
    """

    point: Point
    objective: float
    solver: str
    bound: float = 0.0
    dual: Array | None = None
    infeasibility: float = 0.0
    rounding: float = 0.0

    def gap(self, model: Model) -> float:
        objective = max(self.objective, model.least_resolved)
        scale = gap_scale(model, objective)
        # A bound above the objective is rounding, and says as much about accuracy as one below.
        distance = abs(objective - self.bound) / scale if 0 < scale < np.inf else scale
        return distance + self.infeasibility

    def is_within(self, model: Model, tol: float) -> bool:
        return self.gap(model) <= tol

    def merged(self, newer: "Result") -> "Result":
        """The better point and the better bound of the two."""
        dual = self if self.bound > newer.bound else newer

        def merit(result: Result) -> float:
            if not result.infeasibility:
                return result.objective + result.rounding
            return (
                dual.bound + abs(result.objective - dual.bound) + result.infeasibility * dual.bound
            )

        primal = self if merit(self) < merit(newer) else newer
        if primal is dual:
            return primal
        # Rounding must not bring one result's objective down to the other's bound.
        bound = min(dual.bound, 2 * primal.objective - dual.bound) - primal.rounding
        return primal if bound < primal.bound else replace(primal, bound=bound, dual=dual.dual)


def gap_scale(model: Model, objective: float) -> float:
    return floored(objective, model.floor_loss, model.loss.degree)


def floored(objective: float, null_loss: float, degree: float) -> float:
    """What a gap is relative to. For a squared loss the floor applies to the square roots."""
    return max(objective, GAP_FLOOR * objective ** (1 - 1 / degree) * null_loss ** (1 / degree))


def certify(
    model: Model,
    point: Point,
    guess: Multipliers,
    solver: str,
    tol: float,
    deadline: float = np.inf,
) -> Result:
    """The objective at `point`, and the bound that `guess` proves.

    Where it is the allowance for rounding that keeps the gap open, the rounding is measured.
    """
    result = _certified(model, point, guess, solver, tol, deadline)
    is_mostly_rounding = 2 * result.rounding > result.objective - result.bound
    if result.is_within(model, tol) or not is_mostly_rounding or time.monotonic() > deadline:
        return result
    if not is_span_enough(model, guess.rows) or (design := model.design.compensated()) is None:
        return result
    found = _certified(replace(model, design=design), point, guess, solver, tol, deadline)
    rounding = abs(result.objective - found.objective)
    bound = result.objective - (found.objective - found.bound) - rounding
    measured = replace(result, bound=bound, dual=found.dual, rounding=rounding + found.rounding)
    return measured if bound > result.bound else result


def intercept_cost(model: Model, point: Point) -> float:
    """What the objective gains because the reported intercept is rounded.

    That happens at the size of the columns' means, which may be far above what X·coef adds up.
    """
    design, coef = model.design, point.coef
    if (EPSILON * np.abs(design.means) - ROUNDING * design.magnitudes) @ np.abs(coef) <= 0:
        return 0.0
    terms = np.r_[model.intercept(point), -model.y_center, -point.level, design.means]
    error = compensated_product(terms[None], np.r_[1.0, 1.0, 1.0, coef])[0]
    error, residuals = error - design.means_error @ coef, model.residuals(point)
    return max(model.objective(point, residuals - error) - model.objective(point, residuals), 0.0)


def _certified(
    model: Model, point: Point, guess: Multipliers, solver: str, tol: float, deadline: float
) -> Result:
    residuals = model.residuals(point)
    objective = model.objective(point, residuals)
    result = Result(point, objective, solver, 0.0, np.zeros(len(residuals)))
    if not np.isfinite(objective):
        return result
    if guess.rows is not None:
        excess = guess.rows.infeasibility(point.coef, gap_scale(model, objective))
        result = replace(result, infeasibility=excess)
    cost = intercept_cost(model, point)
    for value, dual in lower_bounds(model, point, guess, residuals, deadline):
        # Both values are uncertain by the rounding in X·coef, which cancellation makes large.
        rounding = ROUNDING * (model.design.magnitudes @ np.abs(point.coef)) * np.linalg.norm(dual)
        bound = float(objective - abs(objective - value) - rounding - cost)
        if bound >= result.bound:
            result = replace(result, bound=bound, dual=dual, rounding=float(rounding + cost))
        if result.is_within(model, tol):
            break
    return result
