"""The mean of log(1 + exp(−y·z))."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy.special import expit

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import EPSILON, TINY, Array
from robustreg.losses._bound import BoundLoss, Derivatives
from robustreg.losses._loss import Loss
from robustreg.losses._row import RowLoss

_MOST_STEPS = 800
"""Far from its root, Newton's method gains about 1 a step, and exp(−750) is zero."""


class Logistic(Loss):
    """The mean logistic loss log(1 + exp(−y·z)), for predictions z of the log-odds.

    y holds two labels of any kind, and the later one in sorted order is +1. The worst loss is
    exact over boxes (`EntryWise`, `RowWise`), which is adversarial training, and over ℓ1 balls.

    References
    ----------
    Goodfellow, Shlens and Szegedy (2015). Explaining and harnessing adversarial examples,
    section 5. International Conference on Learning Representations.

    Examples
    --------
    >>> round(Logistic()([0, 0]), 4)  # The margins y·z.
    0.6931
    """

    margin = True

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return cp.logistic(-r)

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundLogistic(self, layout)


class BoundLogistic(RowLoss):
    """In the residuals it is log(1 + exp(t)), with t = y·r − 1."""

    has_prox = has_hessian = falls_for_ever = True
    lipschitz = 1.0

    def row_values(self, r: Array) -> Array:
        t = self.layout.signs * r - 1
        return np.maximum(t, 0) + np.log1p(np.exp(-np.abs(t)))  # Faster than np.logaddexp.

    def row_slopes(self, r: Array) -> Array:
        with np.errstate(over="ignore"):  # NumPy's exp is several times as fast as expit.
            return self.layout.signs / (1 + np.exp(1 - self.layout.signs * r))

    def row_curvatures(self, r: Array) -> Array:
        odds = np.exp(-np.abs(self.layout.signs * r - 1))
        return odds / (1 + odds) ** 2

    def row_conjugates(self, slopes: Array) -> Array:
        p = np.abs(slopes)  # TINY makes 0·log 0 zero, and changes nothing else.
        return p + p * np.log(p + TINY) + (1 - p) * np.log(1 - p + TINY)

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        """Newton's method on t + steps·expit(t) = target.

        A positive root is reflected to a negative one. The left side is convex for t ≤ 0, so
        from any t between the root and 0 the iteration falls to the root.
        """
        target = self.layout.signs * v - 1
        side = np.where(target > steps / 2, -1.0, 1.0)
        target = np.where(side < 0, steps - target, target)
        t = np.minimum(target, 0)
        for _ in range(_MOST_STEPS):
            p = expit(t)
            derivative = 1 + steps * p * (1 - p)
            change = (t + steps * p - target) / derivative
            t = t - change
            if change.max() ** 2 <= EPSILON:  # The error left is at most half of this square.
                break
        return self.layout.signs * (side * t + 1), 1 / derivative

    def derivatives(self, r: Array) -> Derivatives:
        return Derivatives(self.row_slopes(r), self.row_curvatures(r), is_likelihood=True)

    def formula(self, r: Formula) -> Formula:
        latex = r"\operatorname{mean}\log\bigl(1+e^{-<r>}\bigr)"
        return formula("mean log(1 + exp(−<r>))", latex, r=r.grouped())

    @property
    def slope_range(self) -> tuple[Array, Array]:
        return np.minimum(self.layout.signs, 0.0), np.maximum(self.layout.signs, 0.0)

    def residual_size(self, value: float) -> float:
        return 1.0  # Log-odds have no units.
