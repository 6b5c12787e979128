"""One quantile's part in a joint fit."""

from dataclasses import dataclass, replace
from typing import cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array
from robustreg.compiler import Model, Point, Region
from robustreg.norms import norm_ops
from robustreg.solvers import typical

_VANISHED = 1e-7
"""A coefficient that moves the fit by less than this share of y's deviation is zero."""

_PULL = 1 - 1e-6
"""A feature is let in if this share of its correlation with the dual outweighs its penalty."""

_FEW = 20
"""A round lets in this many features for each quantile, or as many as it has if that is more."""


@dataclass(frozen=True, eq=False)
class Level:
    """A quantile's model and its current fit.

    Attributes
    ----------
    working
        A mask of the features that may move.
    separate
        The residuals of the fit that the quantile has on its own.
    """

    model: Model
    point: Point
    working: Array
    separate: Array

    @classmethod
    def of(cls, model: Model, point: Point) -> "Level":
        # Only a norm with a quick prox can say which of the other features want to move.
        working = (model.free | (not norm_ops.has_jacobian(model.penalty))) & _can_move(model)
        return cls(model, point, working | (point.coef != 0), model.residuals(point))

    @property
    def intercept(self) -> float:
        return self.model.intercept(self.point)

    def excess_over(self, other: "Level") -> Array:
        """This fit minus the other, on each row."""
        shift = (self.model.y_center - other.model.y_center) + (
            self.point.level - other.point.level
        )
        return self.model.design.dot(self.point.coef - other.point.coef) + shift

    def widened(self, u: Array) -> "Level":
        """With more features, if the dual vector `u` shows that the fit is not optimal without."""
        model, coef = self.model, self.point.coef
        if not (outside := _can_move(model) & ~self.working).any():
            return self
        g, region = _PULL * model.design.transposed_dot(u), model.region
        g[(coef == 0) & np.where(g > 0, region.upper <= 0, region.lower >= 0)] = 0
        # An optimal fit is a fixed point of the proximal step, whatever its length. A short one
        # keeps the features at a bound, which g pushes past it, from outranking the others.
        step = _VANISHED * (typical(np.abs(coef)) or 1.0) / (np.abs(g).max() or 1.0)
        wanted = (
            np.abs(norm_ops.prox(model.penalty, coef + step * g, step))
            * outside
            / model.design.units
        )
        best = np.argsort(-wanted)[: min(np.count_nonzero(wanted), max(_FEW, self.working.sum()))]
        return replace(self, working=self.working | np.isin(np.arange(len(g)), best))


def _can_move(model: Model) -> Array:
    return (model.region.lower < 0) | (model.region.upper > 0)


class Step:
    """A change of the fit, in CVXPY, in units in which every quantity is of order one.

    `moved` is its effect on the chosen `rows`, over `size`. The other rows are taken to stay on
    their side of the separate fit, so their loss is linear. Residuals are clipped at `far`.
    """

    def __init__(self, level: Level, rows: Array, size: float, far: float) -> None:
        model, self._level, self._rows, self._size = level.model, level, rows, size
        # A program needs a variable, so with no feature at work the first is included.
        self._chosen = np.flatnonzero(level.working) if level.working.any() else np.r_[0]
        self._design = design = model.design.columns(self._chosen)
        self._step = cp.Variable(len(self._chosen))
        self._shift = cp.Variable() if model.fit_intercept else cp.Constant(0.0)
        self.moved = cp.Variable(int(rows.sum()))

        # A sparse matrix is never centred. Its means go into the shift instead.
        self._means = design.offset
        stored = design.rows(rows).matrix()
        self.entries = stored.size
        fitted = stored @ sp.diags_array(1 / design.units) @ self._step + self._shift
        self._balance = self.moved == fitted

        low, high = cast(tuple[Array, Array], model.loss.slopes)
        self._slopes = np.where(rows, 0, np.where(level.separate < 0, low, high))
        pull = design.transposed_dot(self._slopes) + self._slopes.sum() * self._means
        outer_gain = (pull / design.units) @ self._step + self._slopes.sum() * self._shift
        residuals = model.residuals(level.point)[rows] / size
        self._pulled_in = np.where(np.abs(residuals) > far, np.sign(residuals) / far, 0)
        counts = model.layout.counts[rows]
        kept = replace(model.layout, weights=counts, kept=np.flatnonzero(rows))
        loss = model.loss.on(kept).form(residuals.clip(-far, far) - self.moved)[0]

        cost, constraints = self._penalty()
        self.constraints = [self._balance, *constraints]
        self.objective = len(rows) * (
            counts.sum() / model.layout.n_samples * loss - outer_gain + cost
        )

    def _penalty(self) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The penalty, with its own constraints and the bounds."""
        model, chosen, units = self._level.model, self._chosen, self._design.units
        scaled = self._level.point.coef[chosen] * units / self._size + self._step
        coef, penalty = cp.multiply(1 / units, scaled), model.penalty
        if norm_ops.has_jacobian(penalty):
            penalty = norm_ops.restrict(penalty, chosen, model.n_features)
        else:
            coef = sp.eye_array(model.n_features, format="csc")[:, chosen] @ coef
        cost, definitions = norm_ops.form(penalty, coef)
        lower, upper = (
            np.array([model.region.lower, model.region.upper])[:, chosen] * units / self._size
        )
        return cost, [*definitions, *Region(lower, upper, None).form(scaled)]

    @property
    def has_reached_far(self) -> bool:
        """Whether the fit has gone halfway to a residual that was clipped."""
        return bool((self._pulled_in * self.moved.value > 0.5).any())

    def outcome(self) -> Level:
        """The level after the solve."""
        model, origin, chosen = self._level.model, self._level.point, self._chosen
        change, coef = (
            self._size * np.asarray(self._step.value) / self._design.units,
            origin.coef.copy(),
        )
        moved = origin.coef[chosen] + change
        moved[np.abs(moved) * self._design.units <= _VANISHED * self._size] = 0
        coef[chosen] = moved.clip(model.region.lower[chosen], model.region.upper[chosen])
        shift = self._size * np.asarray(self._shift.value).item() + self._means @ change
        u = self._slopes.copy()
        u[self._rows] = self._balance.dual_value / len(u)
        return replace(self._level, point=Point(coef, origin.level + float(shift))).widened(u)
