"""The mean of max(τr, (τ − 1)r)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import probability
from robustreg._support.types import Array
from robustreg.errors import NoExactCounterpartError
from robustreg.losses import _pivots
from robustreg.losses._bound import BoundLoss
from robustreg.losses._loss import Loss
from robustreg.losses._row import RowLoss
from robustreg.losses.rules._quantile import QuantileRule
from robustreg.losses.rules._quantile_gain import Gain
from robustreg.norms import L2, Linf, Norm
from robustreg.sets import NormCoupled, UncertaintySet
from robustreg.sets.effects import Effect


class Quantile(Loss):
    """The mean pinball loss, Σ ρ(rᵢ)/n with ρ(r) = max(τr, (τ − 1)r), as in scikit-learn.

    Parameters
    ----------
    tau : float
        The quantile to fit, strictly between 0 and 1. The median is 0.5.

    References
    ----------
    Koenker and Bassett (1978). Regression quantiles. Econometrica 46, 33–50.

    Examples
    --------
    >>> Quantile(0.75)([4, -4])
    2.0
    """

    def __init__(self, tau: float) -> None:
        self.tau = probability(tau, "Quantile: tau")

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        # With cp.maximum instead, HiGHS reports feasible problems as infeasible.
        return cp.abs(r) / 2 + (self.tau - 0.5) * r

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundQuantile(self, layout)


class BoundQuantile(RowLoss):
    is_homogeneous = is_piecewise_linear = knows_best_constant = True

    def __init__(self, declared: Quantile, layout: Layout | None) -> None:
        super().__init__(declared, layout)
        self.tau = self.quantile = declared.tau

    def row_values(self, r: Array) -> Array:
        return np.maximum(self.tau * r, (self.tau - 1) * r)

    def row_slopes(self, r: Array) -> Array:
        return self.tau - (r < 0)

    def row_conjugates(self, slopes: Array) -> Array:
        return np.zeros_like(slopes)

    @property
    def slope_range(self) -> tuple[float, float]:
        return self.tau - 1, self.tau

    @property
    def lines(self) -> list[tuple[Array | float, float]]:
        return [(self.tau - 1, 0.0), (self.tau, 0.0)]

    def formula(self, r: Formula) -> Formula:
        latex = r"\operatorname{mean}\rho_{<tau>}(<r>)"
        return formula("mean ρ_<tau>(<r>)", latex, tau=self.tau, r=r)

    def rule(self, effects: Sequence[Effect]) -> QuantileRule:
        return QuantileRule(self, effects)

    @property
    def slopes(self) -> tuple[Array, Array]:
        return (self.tau - 1) * self.layout.shares, self.tau * self.layout.shares

    def center(self, y: Array) -> float:
        return sample_quantile(y, self.tau, self.layout.weights)

    @property
    def pivot(self) -> _pivots.Pivot:
        return partial(_pivots.signs, self.tau, 1 / self.layout.n_samples)

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        tau, layout = self.tau, self.layout
        if not fit_intercept and tau != 0.5:
            raise NoExactCounterpartError(
                f"as_robust: under {self!r} a set acts as a penalty only if the intercept is free. "
                "Use fit_intercept=True."
            )
        # Fractional weights leave only the box rule exact.
        ball = L2() if layout.has_whole_weights or tau == 0.5 else Linf()
        gain = Gain.of(ball, tau, layout)((1 - tau) * layout.n_samples)
        return NormCoupled(penalty.dual(), layout.n_samples / gain, norm=ball)


def sample_quantile(y: Array, tau: float, weights: Array | None) -> float:
    if weights is not None:
        return float(np.quantile(y, tau, method="inverted_cdf", weights=weights))
    at = int(np.ceil(tau * len(y))) - 1
    return float(np.partition(y, at)[at])
