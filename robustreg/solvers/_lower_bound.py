"""Lower bounds on the optimum, from a solver's multipliers.

Any vector u gives a lower bound once it has been projected off the free columns, and shrunk into
the dual balls of the loss and the penalty. A poor u only gives a poor bound, never a false one.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robustreg._conic.membership import ConicRows
from robustreg._data.design import ROUNDING
from robustreg._data.span import span_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import add_up
from robustreg.solvers._dual_projection import projected
from robustreg.solvers._tilt import tilted

_MOST_TILTS = 6

_GRACE_SECONDS = 0.3
"""A projection may go on for this long after the deadline, so that a stopped solve has a gap."""


@dataclass(frozen=True, eq=False)
class Multipliers:
    """A solver's guess at the dual: for the residuals, boxes, bounds and constraints."""

    u: Array
    widths: Array | None = None
    pressure: Array | None = None
    rows: ConicRows | None = None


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
        self.needs_tilt, self._shrink = False, 1.0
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
        self._shrink = shrink if minorant.gain else 1.0  # A linear objective is its own chord.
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
        if not 0 < self._shrink < 1:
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
