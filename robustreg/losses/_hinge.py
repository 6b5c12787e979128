"""The mean of (1 − y·z)₊."""

from __future__ import annotations

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array
from robustreg.losses._bound import BoundLoss
from robustreg.losses._loss import Loss
from robustreg.losses._quantile import sample_quantile
from robustreg.losses._row import RowLoss
from robustreg.losses.rules import Rule
from robustreg.losses.rules._hinge import HingeRule
from robustreg.sets.effects import Effect


class Hinge(Loss):
    """The mean hinge loss (1 − y·z)₊ of a support vector machine, for predictions z.

    y holds two labels of any kind, and the later one in sorted order is +1. The worst loss is
    exact over every ℓq ball and box, and over their sums.

    References
    ----------
    Xu, Caramanis and Mannor (2009). Robustness and regularization of support vector machines.
    Journal of Machine Learning Research 10, 1485–1510.

    Examples
    --------
    >>> Hinge()([2, -1])  # The margins y·z.
    1.0
    """

    margin = True

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return cp.pos(1 - r)

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundHinge(self, layout)


class BoundHinge(RowLoss):
    """In the residuals it is (y·r)₊."""

    is_homogeneous = is_piecewise_linear = knows_best_constant = has_prox = True
    lipschitz = 1.0

    def row_values(self, r: Array) -> Array:
        return np.maximum(self.layout.signs * r, 0)

    def row_slopes(self, r: Array) -> Array:
        return self.layout.signs * (self.layout.signs * r > 0)

    def row_conjugates(self, slopes: Array) -> Array:
        return np.zeros_like(slopes)

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        low, high = self.slope_range
        r = v - np.clip(v, steps * low, steps * high)
        return r, (r != 0).astype(float)

    def formula(self, r: Formula) -> Formula:
        return formula("mean (1 − <r>)₊", r"\operatorname{mean}(1-<r>)_+", r=r.grouped())

    @property
    def slope_range(self) -> tuple[Array, Array]:
        return np.minimum(self.layout.signs, 0.0), np.maximum(self.layout.signs, 0.0)

    @property
    def lines(self) -> list[tuple[Array | float, float]]:
        return [(0.0, 0.0), (self.layout.signs, 0.0)]

    @property
    def slopes(self) -> tuple[Array, Array] | None:
        return self.dual_bounds

    def rule(self, effects: Sequence[Effect]) -> Rule:
        return HingeRule(self, effects, 0.0) if effects else super().rule(effects)

    def center(self, y: Array) -> float:
        positive = self.layout.shares @ (self.layout.signs > 0)
        return sample_quantile(y, float(np.clip(positive, 1e-300, 1)), self.layout.weights)

    def residual_size(self, value: float) -> float:
        return max(2 * value, 1.0)  # Margins stay of order 1 however small the loss is.
