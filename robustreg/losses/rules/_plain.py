"""Any loss with no set: its minorant is the Fenchel–Young inequality."""

import cvxpy as cp
import numpy as np

from robustreg._support.types import Array
from robustreg.losses.rules._rule import Attack, Lowered, Minorant, Penalized, Rule
from robustreg.norms import L1
from robustreg.sets.effects import Effect


class PlainRule(Rule):
    def inexact(self) -> list[Effect]:
        return []

    def value(self, r: Array, coef: Array) -> float:
        return self.loss.value(r)

    def lower(self, r: cp.Expression, coef: cp.Expression, one: cp.Expression | float) -> Lowered:
        return Lowered(*self.loss.form(r))

    def attack(self, r: Array, coef: Array) -> Attack:
        return Attack(np.arange(len(r)), self.layout.weights, [])

    def minorant(self, u: Array, widths: Array | None, r: Array, coef: Array) -> Minorant:
        scale = self.loss.shrinkage(u)
        return Minorant(scale, L1(0), -self.loss.conjugate(scale * u))

    def penalized(self, fit_intercept: bool) -> Penalized:
        return Penalized(L1(0), 0.0)
