"""A loss that is the mean, over the rows, of a convex function ℓ of one residual."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from robustreg._data.data import Layout
from robustreg._render.formula import Formula
from robustreg._support.types import EPSILON, Array, Form
from robustreg.losses._bound import BoundLoss, Derivatives
from robustreg.losses.rules._plain import PlainRule
from robustreg.losses.rules._row import RowRule
from robustreg.sets.effects import Effect

if TYPE_CHECKING:
    from robustreg.losses.rules import Rule

_MOST_DOUBLINGS = 60


class RowLoss(BoundLoss):
    """Σ sharesᵢ·ℓᵢ(rᵢ), with ℓᵢ ≥ 0. Only under a margin loss does ℓ differ by row.

    The methods named `row_...` describe ℓ, without the weights. Their arrays have the rows along
    the last axis.

    Attributes
    ----------
    is_homogeneous
        Whether `degree` holds exactly, so that the loss has no units of its own.
    """

    is_separable = True
    is_homogeneous: bool = False

    def row_values(self, r: Array) -> Array:
        raise NotImplementedError

    def row_slopes(self, r: Array) -> Array:
        raise NotImplementedError

    def row_curvatures(self, r: Array) -> Array:
        """ℓ″, under `has_hessian`. ℓ′ must then be continuous."""
        raise NotImplementedError

    def row_conjugates(self, slopes: Array) -> Array:
        """ℓ* at `slopes` within `slope_range`, or a tight upper bound on it."""
        raise NotImplementedError

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        """The r that minimize steps·ℓ(r) + (r − v)²/2, and their derivatives in v."""
        raise NotImplementedError

    def row_form(self, r: cp.Expression) -> cp.Expression:
        if self.margin:
            r = 1 - cp.multiply(self.layout.signs, r)
        return self.declared.to_cvxpy(r)

    def scaled_form(self, r: cp.Expression, size: float) -> cp.Expression:
        """ℓ(size·r), for entries of r that are about 1."""
        return self.row_form(size * r)

    @property
    def row_unit(self) -> float:
        """The size of ℓ at residuals of about 1, if that can be far from 1."""
        return 1.0

    @property
    def slope_range(self) -> tuple[Array | float, Array | float]:
        """The least and the largest slope of ℓ."""
        return -np.inf, np.inf

    @property
    def sides(self) -> Array:
        """The directions in which ℓ can rise: one row of signs if it is monotone, else two."""
        signs, ones = self.slope_signs, np.ones(self.layout.n_rows)
        return signs[None] if signs.all() else np.array([ones, -ones])

    @property
    def slope_signs(self) -> Array:
        low, high = self.slope_range
        return np.where(high == 0, -1.0, low == 0) * np.ones(self.layout.n_rows)

    def part(self, rows: Array) -> tuple[BoundLoss, float]:
        counts = self.layout.counts
        return self.on(self.layout.part(rows)), float(counts[rows].sum() / counts.sum())

    @property
    def falls_with_margin(self) -> bool:
        """Whether this is a margin loss that never rises with the margin."""
        return self.margin

    @property
    def lipschitz(self) -> float:
        """The largest size of a slope of ℓ. It may be infinite."""
        return float(max(np.max(np.abs(end)) for end in self.slope_range))

    @property
    def is_lipschitz(self) -> bool:
        return self.lipschitz < np.inf

    @property
    def lines(self) -> Sequence[tuple[Array | float, float]]:
        """Under `is_piecewise_linear`, the (a, c) for which ℓ(r) is the largest a·r + c."""
        raise NotImplementedError

    def value(self, r: Array) -> float:
        return float(np.average(self.row_values(r), weights=self.layout.weights))

    def subgradient(self, r: Array) -> Array:
        return self.layout.shares * self.row_slopes(r)

    def form(self, r: cp.Expression) -> Form:
        return self.layout.shares @ self.row_form(r), []

    def conjugate(self, u: Array) -> float:
        shares = self.layout.shares
        return float(shares @ self.row_conjugates(np.clip(u / shares, *self.slope_range)))

    def prox(self, v: Array, step: float) -> tuple[Array, Array, None]:
        return *self.row_prox(v, step * self.layout.shares), None

    def hessian(self, r: Array) -> tuple[Array, None]:
        return self.layout.shares * self.row_curvatures(r), None

    def derivatives(self, r: Array) -> Derivatives | None:
        return Derivatives(self.row_slopes(r), self.row_curvatures(r)) if self.has_hessian else None

    def rule(self, effects: Sequence[Effect]) -> "Rule":
        return (RowRule if effects else PlainRule)(self, effects)

    @property
    def dual_bounds(self) -> tuple[Array, Array] | None:
        low, high = self.slope_range
        if np.isinf(low).all() and np.isinf(high).all():
            return None
        return low * self.layout.shares, high * self.layout.shares

    @property
    def is_smooth(self) -> bool:
        return self.has_hessian

    @property
    def knows_best_constant(self) -> bool:
        return self.has_hessian

    def center(self, y: Array) -> float:
        """Where the slopes sum to zero."""
        mean = super().center(y)

        def slope(shift: float) -> float:
            return float(self.subgradient(y - mean - shift).sum())

        if not (at_mean := slope(0)):
            return mean
        end = np.copysign(np.ptp(y) or 1.0, at_mean)
        for _ in range(_MOST_DOUBLINGS):
            if np.sign(slope(end)) != np.sign(at_mean):
                return mean + brentq(slope, 0, end, xtol=EPSILON * abs(end), maxiter=500)
            end *= 2
        return mean  # The loss falls for ever in one direction.

    def in_units(self, size: float) -> "RowLoss":
        return self if self.is_homogeneous or size == 1 else Rescaled(self, size)


class Rescaled(RowLoss):
    """r ↦ ℓ(size·r)/size, for a loss that is not homogeneous."""

    def __init__(self, loss: RowLoss, size: float) -> None:
        super().__init__(loss.declared, loss.layout)
        self._loss, self._size = loss, size
        self.has_prox, self.has_hessian = loss.has_prox, loss.has_hessian

    def on(self, layout: Layout) -> "Rescaled":
        return Rescaled(self._loss.on(layout), self._size)

    def row_values(self, r: Array) -> Array:
        return self._loss.row_values(self._size * r) / self._size

    def row_slopes(self, r: Array) -> Array:
        return self._loss.row_slopes(self._size * r)

    def row_curvatures(self, r: Array) -> Array:
        return self._size * self._loss.row_curvatures(self._size * r)

    def row_conjugates(self, slopes: Array) -> Array:
        return self._loss.row_conjugates(slopes) / self._size

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        r, derivatives = self._loss.row_prox(self._size * v, self._size * steps)
        return r / self._size, derivatives

    def row_form(self, r: cp.Expression) -> cp.Expression:
        return self._loss.scaled_form(r, self._size) / self._size

    def formula(self, r: Formula) -> Formula:
        return self._loss.formula(r)

    @property
    def row_unit(self) -> float:
        return float(self.row_values(np.outer([-1, 1], np.ones(self.layout.n_rows))).mean()) or 1.0

    @property
    def slope_range(self) -> tuple[Array | float, Array | float]:
        return self._loss.slope_range

    def residual_size(self, value: float) -> float:
        return self._loss.residual_size(self._size * value) / self._size
