"""The duality gap, computed from the data and not taken on a solver's word.

Any vector u gives a lower bound once it has been projected off the free columns, and shrunk into
the dual balls of the loss and the penalty. A poor u only gives a poor bound, never a false one.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.design import ROUNDING, design_of
from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import FLAT, add_up

GAP_FLOOR = 1e-4
"""The gap is relative to the objective, or to this share of the null model's loss if that is
larger. Otherwise rounding would keep an exact fit from ever being certified."""


@dataclass(frozen=True, eq=False)
class Multipliers:
    """A solver's guess at the dual: `u` for the residuals, and the prices of boxes and bounds."""

    u: Array
    widths: Array | None = None
    pressure: Array | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """The best point and the best lower bound found so far.

    With `constraints` there is no bound. `vouched` then says whether the solver claims success.
    """

    point: Point
    objective: float
    solver: str
    bound: float | None = 0.0
    dual: Array | None = None
    vouched: bool = False

    def gap(self, model: Model) -> float | None:
        if self.bound is None:
            return None
        scale = gap_scale(model, self.objective)
        # A bound above the objective is rounding, and says as much about accuracy as one below.
        return abs(self.objective - self.bound) / scale if 0 < scale < np.inf else scale

    def is_within(self, model: Model, tol: float) -> bool:
        gap = self.gap(model)
        return self.vouched if gap is None else gap <= tol

    def merged(self, newer: "Result") -> "Result":
        """The better point and the better bound of the two."""
        if self.bound is None or newer.bound is None:
            return self if self.vouched and not newer.vouched else newer
        primal = self if self.objective < newer.objective else newer
        dual = self if self.bound > newer.bound else newer
        return replace(primal, bound=dual.bound, dual=dual.dual)


def gap_scale(model: Model, objective: float) -> float:
    return floored(objective, model.null_loss, model.loss.degree)


def floored(objective: float, null_loss: float, degree: int) -> float:
    """What a gap is relative to. For a squared loss the floor applies to the square roots."""
    return max(objective, GAP_FLOOR * objective ** (1 - 1 / degree) * null_loss ** (1 / degree))


def certify(model: Model, point: Point, guess: Multipliers, solver: str, tol: float) -> Result:
    """The objective at `point`, and the bound that `guess` proves."""
    residuals = model.residuals(point)
    loss = model.rule.value(residuals, point.coef)
    result = Result(
        point,
        loss + norm_ops.value(model.penalty, point.coef),
        solver,
        0.0,
        np.zeros(len(residuals)),
    )
    if not np.isfinite(guess.u).all() or not np.isfinite(result.objective):
        return result
    bound = _Bound(model, point, guess, residuals)
    result = result.merged(replace(result, bound=bound.value, dual=bound.dual))
    if not result.is_within(model, tol) and (repaired := bound.repaired()) is not None:
        bound = _Bound(model, point, replace(guess, u=repaired), residuals)
        result = result.merged(replace(result, bound=bound.value, dual=bound.dual))
    return result


class _Bound:
    """The lower bound that one dual vector gives."""

    def __init__(self, model: Model, point: Point, guess: Multipliers, residuals: Array) -> None:
        self._model, self._coef = model, point.coef
        borne = None if guess.pressure is None else self._bearable(guess.pressure)
        u, g, self._held = self._projected(guess.u, borne)
        minorant = model.rule.minorant(u, guess.widths, residuals, point.coef)
        self._u, g = minorant.scale * u, minorant.scale * g
        self._norm = add_up([minorant.norm, model.penalty], model.n_features)
        pressure = self._pressure(g, None if borne is None else minorant.scale * borne, self._norm)
        self._correlations = g
        self._rest = np.where(model.free, 0, _beyond_rounding(g - pressure, self._u, model))
        self._excess = norm_ops.dual_value(self._norm, self._rest) - 1 if self._rest.any() else -1.0
        shrink = minorant.kept / (minorant.kept + max(self._excess, 0))
        ends = np.where(
            pressure > 0, model.region.upper, np.where(pressure < 0, model.region.lower, 0)
        )
        self.dual = shrink * self._u
        self.value = float(
            shrink * (model.y @ self._u + minorant.gain - pressure @ ends) - minorant.cost
        )

    def _pushes_on_bound(self, g: Array) -> Array:
        region = self._model.region
        return ((self._coef >= region.upper) & (g >= 0)) | ((self._coef <= region.lower) & (g <= 0))

    def _projected(self, u: Array, borne: Array | None) -> tuple[Array, Array, Array]:
        """u made orthogonal to all that is free, Xᵀu, and the free features that a bound holds."""
        model, design, region = self._model, self._model.design, self._model.region
        if model.fit_intercept:
            u = u - model.layout.counts * (u.sum() / model.layout.n_samples)
        held = model.free & ((self._coef >= region.upper) | (self._coef <= region.lower))
        while True:
            projected = _off_free_directions(
                model, u, model.free & ~held & (design.spread > 0), borne
            )
            if model.free.all() and not held.any():
                return projected, np.zeros(model.n_features), held
            g = design.transposed_dot(projected)
            if not (let_go := held & ~self._pushes_on_bound(g)).any():
                return projected, g, held
            held = held & ~let_go

    def _pressure(self, g: Array, given: Array | None, norm: Norm) -> Array:
        """The part of Xᵀu that the bounds bear, so that the norm need not."""
        region, coef = self._model.region, self._coef
        if not region.is_bounded.any():
            return np.zeros(len(g))
        if given is None:
            given = g - norm_ops.subgradient(norm, coef)
            given = np.where(self._pushes_on_bound(given), given, 0)
        at_no_cost = (coef == 0) & self._pushes_on_bound(g) & norm.is_absolute
        return np.where(self._held | at_no_cost, g, self._bearable(given))

    def _bearable(self, pressure: Array) -> Array:
        """`pressure` on penalized features, where there is a bound on its side to bear it."""
        model = self._model
        has_bound = np.isfinite(np.where(pressure > 0, model.region.upper, model.region.lower))
        return np.where(has_bound & ~model.free, pressure, 0)

    def repaired(self) -> Array | None:
        """u, moved so as to violate no constraint.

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
        span = Span(model.design, chosen, model.layout.weights)
        return span.corrected(self._u, (self._correlations - surplus)[chosen])


def _off_free_directions(model: Model, u: Array, free: Array, pressure: Array | None) -> Array:
    """Make Xᵀu, less the bounds' `pressure`, vanish along all that the norms leave free."""
    design, weights = model.design, model.layout.weights
    flat = norm_ops.flat(model.structure, model.n_features)
    if flat.size:
        images = np.c_[design.columns(np.flatnonzero(free)).toarray(), *map(design.dot, flat.T)]
        # A direction that X maps to nothing but rounding constrains nothing.
        sizes = np.r_[design.spread[free], design.spread @ np.abs(flat)]
        design = design_of(images, weights, centered=False)
        chosen = np.flatnonzero(design.spread > FLAT * sizes)
        target = np.r_[
            np.zeros(free.sum()), np.zeros(flat.shape[1]) if pressure is None else pressure @ flat
        ]
        return Span(design, chosen, weights).corrected(u, target[chosen]) if chosen.size else u
    return Span.of(design, np.flatnonzero(free), weights).corrected(u) if free.any() else u


def _beyond_rounding(g: Array, u: Array, model: Model) -> Array:
    layout = model.layout
    lengths = model.design.magnitudes
    noise = ROUNDING * lengths * np.sqrt(layout.n_samples * (u @ (u / layout.counts)))
    return np.copysign(np.maximum(np.abs(g) - noise, 0), g)
