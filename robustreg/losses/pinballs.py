"""Σ max(lowᵢ·rᵢ, highᵢ·rᵢ) with any slopes: what is left of a piecewise-linear loss by folding."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array, Form
from robustreg.losses._bound import BoundLoss
from robustreg.losses.rules._plain import PlainRule
from robustreg.sets.effects import Effect


class Pinballs(BoundLoss):
    def __init__(self, layout: Layout, low: Array, high: Array) -> None:
        super().__init__("a piecewise-linear loss", layout)
        self._low, self._high = low, high

    @property
    def slopes(self) -> tuple[Array, Array]:
        return self._low, self._high

    @property
    def slope_signs(self) -> Array:
        return np.where(self._high == 0, -1.0, self._low == 0)

    def part(self, rows: Array) -> tuple[BoundLoss, float]:
        return Pinballs(self.layout.part(rows), self._low[rows], self._high[rows]), 1.0

    def value(self, r: Array) -> float:
        return float(self.subgradient(r) @ r)

    def subgradient(self, r: Array) -> Array:
        return np.where(r < 0, self._low, self._high)

    def form(self, r: cp.Expression) -> Form:
        return (self._high - self._low) / 2 @ cp.abs(r) + (self._high + self._low) / 2 @ r, []

    def conjugate(self, u: Array) -> float:
        return 0.0

    def rule(self, effects: Sequence[Effect]) -> PlainRule:
        return PlainRule(self, effects)
