"""Any norm of the residuals."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.losses._bound import BoundLoss
from robustreg.losses._quantile import sample_quantile
from robustreg.losses.rules._norm import NormRule
from robustreg.norms import Norm, norm_ops
from robustreg.sets import NormCoupled, UncertaintySet
from robustreg.sets.effects import Effect


class NormLoss(BoundLoss):
    """`factor` times `norm`, which has no scalar factor of its own."""

    def __init__(self, declared: Norm, layout: Layout | None) -> None:
        super().__init__(declared, layout)
        self._factor, self.norm = norm_ops.split(declared)
        if layout is not None:
            if layout.is_weighted and norm_ops.exponent(self.norm) in (None, np.inf):
                raise SpecificationError(
                    f"sample_weight cannot be used with the loss {self!r}. Use Quantile, "
                    "SquaredError or an ℓp norm with finite p, or repeat the rows."
                )
            self.norm = norm_ops.bind_to_rows(self.norm, layout, "loss")
        self.exponent = norm_ops.exponent(self.norm)

    @property
    def factor(self) -> float:
        return self._factor

    @property
    def weighted_norm(self) -> Norm:
        return norm_ops.weighted(self.norm, self.layout.weights)

    def value(self, r: Array) -> float:
        return self.factor * norm_ops.value(self.weighted_norm, r)

    def subgradient(self, r: Array) -> Array:
        return self.factor * norm_ops.subgradient(self.weighted_norm, r)

    def form(self, r: cp.Expression) -> Form:
        expression, constraints = norm_ops.form(self.weighted_norm, r)
        return self.factor * expression, constraints

    def formula(self, r: Formula) -> Formula:
        return norm_ops.formula(self.norm, r).times(self.factor)

    def rule(self, effects: Sequence[Effect]) -> NormRule:
        return NormRule(self, effects)

    @property
    def slopes(self) -> tuple[Array, Array] | None:
        if (weights := norm_ops.l1_weights(self.norm, self.layout.n_rows)) is None:
            return None
        high = self.factor * weights * self.layout.counts
        return -high, high

    @property
    def knows_best_constant(self) -> bool:
        return self.exponent in (1, 2)

    def center(self, y: Array) -> float:
        if self.exponent == 1:
            return sample_quantile(y, 0.5, self.layout.weights)
        return super().center(y)

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        factor, norm = norm_ops.split(self.declared)
        return NormCoupled(penalty.dual(), 1.0, norm=norm_ops.times(norm, factor))
