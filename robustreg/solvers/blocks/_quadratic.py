"""The quadratic model of a loss that one pass has found, as a small problem in memory."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from robustreg._data.axis import Axis
from robustreg._data.blocks import SUMMED
from robustreg._data.data import Layout
from robustreg._data.design import ROUNDING, design_of
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Point
from robustreg.losses import SquaredError, loss_ops
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers.blocks._probe import Expansion, Linearized
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import has_fitted_scale

_RIDGE = 1e-6
"""This share of the typical curvature is added in every direction, for those that have none."""

_INFLATION = 1e4
"""Rows with wide margins of either sign have no curvature, but may have a slope. A step is damped
so that no slope promises more than this many losses. A larger model would lose digits."""

_NEGLIGIBLE = 1e-5
"""A dual vector is not corrected along a direction with less than this share of its damping. The
correction would be so long that its rounding spoiled the other directions."""


class Quadratic:
    """The level and the scale are eliminated, which leaves a squared loss on a few rows.

    The k unknowns that are eliminated come first, and then the whitened coefficients. In those
    coordinates the model is −bᵀd + dᵀLLᵀd/2 for a step d, where LLᵀ is the Hessian H, damped.

    Parameters
    ----------
    damping
        A matrix to add to the Hessian, in place of the ridge. The basis is then only rescaled.
    price
        Under a box, the Lagrange multiplier that ties the scale to the box's width. The model gains
        price·(width(coef) − scale).
    scale_step
        The step of the scale, if that is given and not an unknown.
    magnified
        Coefficients and a factor. `model` keeps its slope there, but has its curvature divided by
        the factor. So the way from there to its minimum is that many times as long.

    Attributes
    ----------
    model
        The squared loss, with the penalty at scale 1.
    """

    def __init__(
        self,
        setting: Setting,
        point: Point,
        scale: float,
        found: Expansion,
        damping: Array | None = None,
        *,
        price: float | None = None,
        scale_step: float | None = None,
        magnified: tuple[Array, float] | None = None,
    ) -> None:
        self._setting, self._point, self._scale, self._price = setting, point, scale, price
        model, coordinates, self._taper = setting.model, setting.coordinates, found.taper
        T, B = coordinates.of_white, setting.whitened[1]
        if damping is not None:
            spreads = coordinates.spreads
            T, B = np.diag(1 / spreads), spreads[:, None] * coordinates.of_columns
        self._T, self._B = T, B
        self._fits_scale = has_fitted_scale(model.loss) and scale_step is None
        is_unknown = price is not None or self._fits_scale
        self._leading = np.eye(2)[:, [model.fit_intercept, is_unknown]]
        self._k, self._given = self._leading.shape[1], np.array([0, scale_step or 0.0])
        descent, k = found.descent - found.hessian[:, :2] @ self._given, self._k
        if price is not None:
            descent[1] += price
            reaches = [effect.priced(price)[0] for effect in model.rule.effects]
            model = replace(model, penalty=norm_ops.add_up([model.penalty, *reaches], B.shape[1]))
        change = setting.change(model.fit_intercept, is_unknown, T)
        self._H, self._b = change.T @ found.hessian @ change, descent @ change
        typical = found.hessian[0, 0] or found.loss / (scale or 1.0) ** 2 or 1.0
        if damping is None:
            damped = self._H + _RIDGE * typical * np.eye(len(self._b))
        else:
            damped = self._H + change.T @ damping @ change
        self._reference = L = _factored(damped, typical)
        if damping is not None:  # Not in `_reference`, since a dual vector must match the slopes.
            damped += np.diag((found.descent @ change) ** 2) / _INFLATION / (found.loss or 1.0)
            L = _factored(damped, typical)
        z = solve_triangular(L, self._b, lower=True)
        self._L, self._z = L, z
        # One more row, of zeros, makes the model's value the loss's, so that its gap means as much.
        root, (about, zoom) = np.sqrt(len(z) - k + 1), magnified or (point.coef, 1.0)
        self._root = root / np.sqrt(zoom)
        self._M = M = self._root * np.r_[L[k:, k:].T @ B, np.zeros((1, len(about)))]
        left = np.sqrt(zoom) * (z[k:] - B @ (about - point.coef) @ L[k:, k:])
        y = M @ about + root * np.r_[left, np.sqrt(2 * found.loss)]
        loss = loss_ops.bind(SquaredError(), Layout(model.layout.features, Axis(len(y))))
        rounded_at = np.sqrt(typical) * self._root * setting.data.rounded_at
        design = design_of(M, None, False, rounded_at=rounded_at)
        self.model = replace(model.on_rows(design, y, loss.rule([])), fit_intercept=False)

    def step(self, coef: Array) -> tuple[Point, float, float]:
        """The best point with these coefficients, the step of the scale, and dᵀLLᵀd/2."""
        L, k = self._L, self._k
        moved = self._B @ (coef - self._point.coef)
        rest = np.linalg.solve(L[:k, :k].T, self._z[:k] - L[k:, :k].T @ moved)
        level_step, scale_step = self._leading @ rest + self._given
        level_step -= self._setting.level_shifts @ (coef - self._point.coef)
        length = np.linalg.norm(np.r_[rest, moved] @ L)
        return Point(coef, self._point.level + level_step), scale_step, float(length**2 / 2)

    def dual(self, result: Result) -> Linearized | None:
        """A dual vector for all the rows, whose products with X are those of `result`'s."""
        if (v := result.dual) is None:
            return None
        setting, k, y = self._setting, self._k, self.model.y
        wanted = np.r_[np.zeros(k), self._root * self._L[k:, k:] @ v[:-1]]
        step = self._undamped(self._b - wanted)
        if self._fits_scale:
            # Huber's Σu²/share must not exceed 1, and its linearization lacks up to dᵀHd/scale.
            # Leaving room for that costs less than shrinking u, by far if the scale is small.
            wanted[k - 1] = -step @ self._H @ step / self._scale
            step = self._undamped(self._b - wanted)
        # If H is singular, any miss must be left to the coefficients, whose penalty can cover it.
        step[:k] += np.linalg.lstsq(self._H[:k, :k], (self._b - wanted - self._H @ step)[:k])[0]
        level_step, scale_step = self._leading @ step[:k] + self._given
        along = Point(setting.basis.coef(self._T @ step[k:]), level_step)
        offset = result.bound * (1 - ROUNDING) - (y @ v - len(y) * (v @ v) / 2)
        at = setting.frame, self._point, self._scale
        return Linearized(*at, along, scale_step, v @ self._M, offset, self._price, self._taper)

    def _undamped(self, products: Array) -> Array:
        """H⁻¹·products, but for directions whose curvature is negligible beside their damping.

        Under a box, a direction is also left out if it moves the level or the scale by more than
        `SUMMED`. A move of t multiplies the rounding in Σu by t, and the pass would then refuse u.
        """
        axes = self._inverse_root
        lengths = products @ axes
        if self._price is not None:
            lengths[np.abs(lengths * axes[: self._k]).max(axis=0) > SUMMED] = 0
        return axes @ lengths

    @cached_property
    def _inverse_root(self) -> Array:
        inverse = solve_triangular(self._reference, np.eye(len(self._b)), lower=True)
        curvatures, axes = np.linalg.eigh(inverse @ self._H @ inverse.T)
        is_kept = curvatures > _NEGLIGIBLE * curvatures.max(initial=0)
        return inverse.T @ axes[:, is_kept] / np.sqrt(curvatures[is_kept])


def _factored(hessian: Array, typical: float) -> Array:
    """Cholesky's factor, after the diagonal is raised by as small a share as its rounding needs.

    This follows algorithm 3.3 of Nocedal and Wright (2006).
    """
    sizes, share = np.where(hessian.diagonal() > 0, hessian.diagonal(), typical), EPSILON
    while share < 1:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(hessian + np.diag(share * sizes))
        share *= 100
    return np.diag(np.sqrt(sizes))
