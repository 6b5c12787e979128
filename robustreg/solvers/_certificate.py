"""The duality gap, computed from the data and not taken on a solver's word.

Any vector u gives a lower bound once it has been projected off the free columns, and shrunk into
the dual balls of the loss and the penalty. A poor u only gives a poor bound, never a false one.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robustreg._conic.membership import ConicRows
from robustreg._data.compensated import compensated_product
from robustreg._data.design import ROUNDING
from robustreg._data.span import span_of
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.solvers._dual_projection import is_span_enough, projected
from robustreg.solvers._tilt import tilted

_MOST_TILTS = 6

_GRACE_SECONDS = 0.3
"""A projection may go on for this long after the deadline, so that a stopped solve has a gap."""

GAP_FLOOR = 1e-4
"""The gap is relative to the objective, or to this share of the null model's loss if that is
larger. Otherwise rounding would keep an exact fit from ever being certified."""


@dataclass(frozen=True, eq=False)
class Multipliers:
    """A solver's guess at the dual: for the residuals, boxes, bounds and constraints."""

    u: Array
    widths: Array | None = None
    pressure: Array | None = None
    rows: ConicRows | None = None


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
        scale = gap_scale(model, self.objective)
        # A bound above the objective is rounding, and says as much about accuracy as one below.
        distance = abs(self.objective - self.bound) / scale if 0 < scale < np.inf else scale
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
    return floored(objective, model.null_loss, model.loss.degree)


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


def lower_bounds(
    model: Model, point: Point, guess: Multipliers, residuals: Array, deadline: float = np.inf
) -> Iterator[tuple[float, Array]]:
    """Lower bounds with their dual vectors: from `guess`, and then from repairs of it."""
    if not np.isfinite(guess.u).all():
        return
    bound = _Bound(model, point, guess, residuals, deadline)
    yield bound.value, bound.dual
    if (shrunk := bound.shrunk()) is not None and time.monotonic() <= deadline:
        inside = _Bound(model, point, shrunk, residuals, deadline)
        yield inside.value, inside.dual
    for attempt in range(_MOST_TILTS if bound.needs_tilt else 1):
        if time.monotonic() > deadline:
            return
        moved = bound.tilted(4**attempt) if bound.needs_tilt else bound.repaired()
        if moved is None:
            return
        bound = _Bound(model, point, moved, residuals, deadline)
        yield bound.value, bound.dual


class _Bound:
    """The lower bound that one set of multipliers gives."""

    def __init__(
        self,
        model: Model,
        point: Point,
        guess: Multipliers,
        residuals: Array,
        deadline: float = np.inf,
    ) -> None:
        self._model, self._coef, self._deadline = model, point.coef, deadline + _GRACE_SECONDS
        self.needs_tilt = self._is_on_chord = False
        given = None if guess.pressure is None else self._at_bounds(guess.pressure)
        if (found := self._projected(guess, given)) is None:
            self._excess, self.value, self.dual = 0.0, -np.inf, np.zeros(len(residuals))
            return
        self._guess, self._products, self._held = found
        u, rows = self._guess.u, self._guess.rows
        normal, limit = (0.0, 0.0) if rows is None else rows.cut()
        minorant = model.rule.minorant(u, guess.widths, residuals, point.coef)
        self._scale, g = minorant.scale, minorant.scale * (self._products - normal)
        self._norm = model.penalty
        if model.rule.effects:
            self._norm = add_up([minorant.norm, model.penalty], model.n_features)
        pressure = self._pressure(g, None if given is None else self._scale * given, self._norm)
        u = self._scale * u
        self._rest = self._beyond_rounding(np.where(model.free, 0, g - pressure), u)
        self._excess = norm_ops.dual_value(self._norm, self._rest) - 1 if self._rest.any() else -1.0
        shrink = minorant.kept / (minorant.kept + self._excess) if self._excess > 0 else 1.0
        self.needs_tilt = minorant.kept == 0 and 0 < self._excess < np.inf
        self._shrink, self._is_on_chord = shrink, 0 < shrink < 1 and minorant.gain != 0
        ends = np.where(
            pressure > 0, model.region.upper, np.where(pressure < 0, model.region.lower, 0)
        )
        linear = model.y @ u + minorant.gain - pressure @ ends - self._scale * limit
        self.value, self.dual = float(shrink * linear - minorant.cost), shrink * u

    def _beyond_rounding(self, g: Array, u: Array) -> Array:
        """`g` without what may be rounding.

        Columns whose penalty is below that rounding are in effect free, so their rank must be
        clear. If it is not, the rounding counts against the bound.
        """
        model, design, layout = self._model, self._model.design, self._model.layout
        noise = ROUNDING * design.magnitudes * np.sqrt(layout.n_samples * (u @ (u / layout.counts)))
        is_level = (np.abs(g) < 2 * noise) & (design.spread > 0) & ~self._held
        doubt = np.where(is_level & ~model.free, noise, 0)
        if (
            doubt.any()
            and norm_ops.dual_of_errors(self._norm, doubt) > 1
            and not span_of(design, np.flatnonzero(is_level), layout.weights).has_clear_rank
        ):
            return np.copysign(np.abs(g) + doubt, g)
        return np.copysign(np.maximum(np.abs(g) - noise, 0), g)

    def _pushes_on_bound(self, g: Array) -> Array:
        region = self._model.region
        return ((self._coef >= region.upper) & (g >= 0)) | ((self._coef <= region.lower) & (g <= 0))

    def _projected(
        self, guess: Multipliers, pressure: Array | None
    ) -> tuple[Multipliers, Array, Array] | None:
        """The projected multipliers, Xᵀu, and a mask of the free features that a bound holds."""
        model, region = self._model, self._model.region
        pressure = np.zeros(model.n_features) if pressure is None else pressure
        held = model.free & ((self._coef >= region.upper) | (self._coef <= region.lower))
        while True:
            free = model.free & ~held
            found = projected(model, guess.u, guess.rows, free, pressure, self._deadline)
            if found is None:
                return None
            u, rows = found
            products = np.zeros(len(free)) if free.all() else model.design.transposed_dot(u)
            g = products if rows is None else products - rows.cut()[0]
            if not (released := held & ~self._pushes_on_bound(g)).any():
                return replace(guess, u=u, rows=rows), products, held
            held = held & ~released

    def _pressure(self, g: Array, given: Array | None, norm: Norm) -> Array:
        """The multipliers of the bounds: the part of Xᵀu that the norm need not cover."""
        region, coef = self._model.region, self._coef
        if not region.is_bounded.any():
            return np.zeros(len(g))
        if given is None:
            given = g - norm_ops.subgradient(norm, coef)
            given = np.where(self._pushes_on_bound(given), given, 0)
        at_no_cost = (coef == 0) & self._pushes_on_bound(g) & norm.is_absolute
        return np.where(self._held | at_no_cost, g, self._at_bounds(given))

    def _at_bounds(self, pressure: Array) -> Array:
        """`pressure` on penalized features, where there is a bound on its side."""
        model = self._model
        has_bound = np.isfinite(np.where(pressure > 0, model.region.upper, model.region.lower))
        return np.where(has_bound & ~model.free, pressure, 0)

    def shrunk(self) -> Multipliers | None:
        """The multipliers, shrunk into the dual ball, if they may prove more than `value`.

        The dual objective is concave, and `value` lies on its chord to zero. So shrinking by 1%
        lowers `value` by 1% of the objective, but the dual objective only by 1% of the penalty.
        """
        if not self._is_on_chord:
            return None
        guess, rows, by = self._guess, self._guess.rows, self._shrink
        rows = None if rows is None else rows.with_multipliers(by * rows.multipliers)
        widths, pressure = (None if v is None else by * v for v in (guess.widths, guess.pressure))
        return Multipliers(by * guess.u, widths, pressure, rows)

    def tilted(self, factor: float) -> Multipliers | None:
        """The multipliers, with u moved `factor` times as far inside as it now is outside."""
        share, u = min(factor * self._excess, 0.5), self._scale * self._guess.u
        moved = tilted(self._model, u, self._coef, self._norm, self._rest, share, self._deadline)
        return None if moved is None else replace(self._guess, u=moved / self._scale)

    def repaired(self) -> Multipliers | None:
        """The multipliers, with u moved so as to violate no dual constraint.

        Shrinking is wasteful if a feature with a tiny weight is what forces it. Moving that
        feature's correlation alone is not.
        """
        model = self._model
        if self._excess <= 0 or not norm_ops.has_jacobian(self._norm):
            return None
        surplus = np.where(model.free, 0, norm_ops.prox(self._norm, self._rest, 1.0))
        tight = (surplus != 0) | (self._coef != 0) | (model.free & ~self._held)
        chosen = np.flatnonzero(tight & (model.design.spread > 0))
        if not 0 < len(chosen) <= model.layout.n_rows:
            return None
        target = self._products - surplus / self._scale
        if self._guess.rows is not None:
            target = np.where(model.free & ~self._held, self._guess.rows.cut()[0], target)
        span = span_of(model.design, chosen, model.layout.weights)
        u = span.corrected(self._guess.u, target[chosen], self._deadline)
        return None if u is None else replace(self._guess, u=u)
