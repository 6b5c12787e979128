"""‖r‖₂²/2n."""

from __future__ import annotations

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array, Form
from robustreg.errors import NoExactCounterpartError
from robustreg.losses._bound import BoundLoss
from robustreg.losses._loss import Loss
from robustreg.losses._norm import NormLoss
from robustreg.losses._row import RowLoss
from robustreg.losses.rules import Rule
from robustreg.losses.rules._squared import SquaredRule
from robustreg.norms import L2, Norm
from robustreg.sets import UncertaintySet
from robustreg.sets.effects import Effect


class SquaredError(Loss):
    """Half the mean squared error, ‖r‖₂²/2n, as in scikit-learn's Lasso.

    Examples
    --------
    >>> SquaredError()([3, 1])
    2.5
    """

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return cp.square(r) / 2

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundSquaredError(self, layout)


class BoundSquaredError(RowLoss):
    degree, exponent = 2, 2.0
    is_homogeneous = has_hessian = True

    def row_values(self, r: Array) -> Array:
        return r**2 / 2

    def row_slopes(self, r: Array) -> Array:
        return r

    def row_curvatures(self, r: Array) -> Array:
        return np.ones_like(r)

    def row_conjugates(self, slopes: Array) -> Array:
        return slopes**2 / 2

    def center(self, y: Array) -> float:
        return BoundLoss.center(self, y)

    def form(self, r: cp.Expression) -> Form:
        return cp.sum_squares(cp.multiply(np.sqrt(self.layout.shares / 2), r)), []

    def formula(self, r: Formula) -> Formula:
        return formula("‖<r>‖₂²/2n", r"\frac{1}{2n}\lVert <r>\rVert_2^2", r=r)

    def rule(self, effects: Sequence[Effect]) -> Rule:
        squared = SquaredRule(self, NormLoss(L2(), self._layout).rule(effects))
        if squared.inexact() and not (by_row := super().rule(effects)).inexact():
            return by_row
        return squared

    @property
    def factor(self) -> float:
        return 1 / (2 * self.layout.n_samples)

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        raise NoExactCounterpartError(
            f"as_robust: under {self!r} the matching set depends on the solution: radii c act as "
            "the Lasso with α = c‖r‖₂/n. Use loss=L2() for an exact equivalence."
        )
