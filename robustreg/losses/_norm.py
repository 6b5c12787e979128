"""Any norm of the residuals."""

from collections.abc import Sequence
from functools import partial

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.losses import _pivots
from robustreg.losses._bound import BoundLoss
from robustreg.losses._quantile import sample_quantile
from robustreg.losses.rules._norm import NormRule
from robustreg.norms import Norm, norm_ops
from robustreg.sets import NormCoupled, UncertaintySet
from robustreg.sets.effects import Effect


class NormLike(BoundLoss):
    """A loss that is a norm of the residuals. This is what `NormRule` asks of it.

    Attributes
    ----------
    norm
        The `Norm` that it is a multiple of, if it is one.
    """

    norm: Norm | None = None

    @property
    def is_absolute(self) -> bool:
        raise NotImplementedError

    def dual_value(self, u: Array) -> float:
        raise NotImplementedError

    def has_extremes_of_one_length(self, q: float) -> bool:
        """Whether all extreme subgradients are equally long in the norm dual to ℓq."""
        raise NotImplementedError

    def extreme_subgradient(self, r: Array) -> Array:
        raise NotImplementedError

    def stretch(self, ball: Norm) -> float:
        """The largest loss in the unit ball of `ball`, or a bound on it."""
        raise NotImplementedError

    def stretch_formula(self, ball: Norm) -> Formula:
        """`stretch`, without data."""
        return formula("κ", r"\kappa")

    def conjugate(self, u: Array) -> float:
        return 0.0

    def shrinkage(self, u: Array) -> float:
        return 1 / max(1.0, self.dual_value(u))

    def rule(self, effects: Sequence[Effect]) -> NormRule:
        return NormRule(self, effects)


class NormLoss(NormLike):
    """`factor` times `norm`, which has no scalar factor of its own."""

    norm: Norm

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

    @property
    def is_absolute(self) -> bool:
        return self.norm.is_absolute

    def dual_value(self, u: Array) -> float:
        return norm_ops.dual_value(self.weighted_norm, u) / self.factor

    def has_extremes_of_one_length(self, q: float) -> bool:
        if not self.has_data:
            return norm_ops.has_extreme_length(self.norm, norm_ops.conjugate(q))
        return self._extreme_length(q) is not None

    def _extreme_length(self, q: float) -> float | None:
        return norm_ops.extreme_length(self.norm, self.layout.n_rows, norm_ops.conjugate(q))

    def extreme_subgradient(self, r: Array) -> Array:
        return norm_ops.extreme_subgradient(self.norm, r)

    def stretch(self, ball: Norm) -> float:
        layout, p, q = self.layout, self.exponent, norm_ops.exponent(ball)
        if p is not None and q is not None:
            count = layout.n_samples if p < q else min(1.0, layout.counts.min())
            return self.factor * count ** (1 / p - 1 / q)
        if q is not None and (length := self._extreme_length(q)) is not None:
            return self.factor * length
        gain = self._extreme_length(2) or norm_ops.euclidean_gain(self.norm, layout.n_rows)
        return self.factor * gain * norm_ops.euclidean_radius(ball, layout.n_rows)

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

    @property
    def pivot(self) -> _pivots.Pivot | None:
        if self.exponent == 1:
            return partial(_pivots.signs, 0.5, 2 * self.factor)
        return partial(_pivots.directions, self.factor) if self.exponent == 2 else None

    @property
    def euclidean_factor(self) -> float | None:
        return self.factor if self.exponent == 2 else None

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        factor, norm = norm_ops.split(self.declared)
        return NormCoupled(penalty.dual(), 1.0, norm=norm_ops.times(norm, factor))
