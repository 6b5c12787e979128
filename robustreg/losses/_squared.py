"""‖r‖₂²/2n."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array, Form
from robustreg.errors import NoExactCounterpartError
from robustreg.losses._loss import BoundLoss, Loss
from robustreg.losses._norm import NormLoss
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

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundSquaredError(self, layout)


class BoundSquaredError(BoundLoss):
    degree, exponent, knows_best_constant = 2, 2.0, True

    def value(self, r: Array) -> float:
        return float(np.average(r**2, weights=self.layout.weights) / 2)

    def subgradient(self, r: Array) -> Array:
        return r * self.layout.shares

    def form(self, r: cp.Expression) -> Form:
        return cp.sum_squares(cp.multiply(np.sqrt(self.layout.shares / 2), r)), []

    def formula(self, r: Formula) -> Formula:
        return formula("‖<r>‖₂²/2n", r"\frac{1}{2n}\lVert <r>\rVert_2^2", r=r)

    def rule(self, effects: Sequence[Effect]) -> SquaredRule:
        return SquaredRule(self, NormLoss(L2(), self._layout).rule(effects))

    @property
    def factor(self) -> float:
        return 1 / (2 * self.layout.n_samples)

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        raise NoExactCounterpartError(
            f"as_robust: under {self!r} the matching set depends on the solution: radii c act as "
            "the Lasso with α = c‖r‖₂/n. Use loss=L2() for an exact equivalence."
        )
