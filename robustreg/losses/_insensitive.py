"""The mean of (|r| − ε)₊."""

from __future__ import annotations

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import number
from robustreg._support.types import Array
from robustreg.losses._bound import BoundLoss
from robustreg.losses._loss import Loss
from robustreg.losses._quantile import sample_quantile
from robustreg.losses._row import RowLoss
from robustreg.losses.rules import Rule
from robustreg.losses.rules._hinge import HingeRule
from robustreg.sets.effects import Effect


class EpsilonInsensitive(Loss):
    """The mean of (|r| − ε)₊, the loss of support vector regression.

    The worst loss is exact over every ℓq ball and box, and over their sums.

    Parameters
    ----------
    epsilon : float
        Residuals up to this size cost nothing. It is in the units of y, and at least 0.

    References
    ----------
    Smola and Schölkopf (2004). A tutorial on support vector regression. Statistics and Computing
    14, 199–222.

    Examples
    --------
    >>> EpsilonInsensitive(1)([0.5, -4])
    1.5
    """

    def __init__(self, epsilon: float) -> None:
        self.epsilon = number(epsilon, "EpsilonInsensitive: epsilon", at_least=0)

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return cp.pos(cp.abs(r) - self.epsilon)

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundInsensitive(self, layout)


class BoundInsensitive(RowLoss):
    has_prox = is_piecewise_linear = True
    slope_range = -1.0, 1.0

    @property
    def epsilon(self) -> float:
        return self.declared.epsilon

    def row_values(self, r: Array) -> Array:
        return np.maximum(np.abs(r) - self.epsilon, 0)

    def row_slopes(self, r: Array) -> Array:
        return np.sign(r) * (np.abs(r) > self.epsilon)

    def row_conjugates(self, slopes: Array) -> Array:
        return self.epsilon * np.abs(slopes)

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        excess = np.abs(v) - self.epsilon
        is_at_kink = (excess >= 0) & (excess <= steps)
        return v - np.sign(v) * np.clip(excess, 0, steps), 1.0 - is_at_kink

    def formula(self, r: Formula) -> Formula:
        latex = r"\operatorname{mean}(\lvert <r>\rvert-<e>)_+"
        return formula("mean (|<r>| − <e>)₊", latex, r=r, e=self.epsilon)

    @property
    def lines(self) -> list[tuple[Array | float, float]]:
        return [(-1.0, -self.epsilon), (0.0, 0.0), (1.0, -self.epsilon)]

    @property
    def pieces(self) -> list[tuple[float, Array, Array]]:
        shares = self.layout.shares
        return [(self.epsilon, 0 * shares, shares), (-self.epsilon, -shares, 0 * shares)]

    def rule(self, effects: Sequence[Effect]) -> Rule:
        return HingeRule(self, effects, self.epsilon) if effects else super().rule(effects)

    def center(self, y: Array) -> float:
        """The loss is half of |r − ε| + |r + ε|, less ε, so a median of y ± ε is best."""
        weights = None if self.layout.weights is None else np.tile(self.layout.weights, 2)
        ends = np.r_[y - self.epsilon, y + self.epsilon]
        return (sample_quantile(ends, 0.5, weights) - sample_quantile(-ends, 0.5, weights)) / 2

    def residual_size(self, value: float) -> float:
        return value + self.epsilon

    def in_units(self, size: float) -> RowLoss:
        return BoundInsensitive(EpsilonInsensitive(self.epsilon / size), self.layout)
