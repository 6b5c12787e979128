"""Huber's loss with its scale fitted too: min over o of ‖r − o‖₂/√n + ε‖o‖₁/n.

It is a norm. Its subgradients are shares·a, with the scores a = clip(r/σ, −ε, ε), and σ is the
scale at which their mean square is 1.
"""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import number
from robustreg._support.types import EPSILON, Array, Form
from robustreg.losses._bound import BoundLoss, Derivatives
from robustreg.losses._loss import Loss
from robustreg.losses._norm import NormLike
from robustreg.losses._quantile import sample_quantile
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets import NormCoupled, UncertaintySet
from robustreg.sets.effects import power_of_n


class Huber(Loss):
    """Huber's loss, with the scale of the residuals fitted too, so that it has no units.

    The value is the least ‖r − o‖₂/√n + ε‖o‖₁/n over the outliers' parts o. With no outliers that
    is the root mean squared error. The fit is that of scikit-learn's `HuberRegressor(alpha=0)`.
    The worst loss is exact over ℓ2 balls, where it is the loss plus a penalty, and over boxes.

    Parameters
    ----------
    epsilon : float, default 1.35
        A residual beyond this many scales is an outlier. At 1 or less every residual is one, and
        the loss is ε times the mean absolute error.

    References
    ----------
    Huber and Ronchetti (2009). Robust Statistics, on concomitant scale estimates. Wiley.

    Owen (2007). A robust hybrid of lasso and ridge regression. Contemporary Mathematics 443.

    Examples
    --------
    >>> Huber()([3, -3])
    3.0
    """

    def __init__(self, epsilon: float = 1.35) -> None:
        self.epsilon = number(epsilon, "Huber: epsilon", above=0)

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return BoundHuber(self, layout)


class BoundHuber(NormLike):
    has_prox = has_hessian = is_lipschitz = is_absolute = True

    @property
    def epsilon(self) -> float:
        return self.declared.epsilon

    def scale(self, r: Array) -> float:
        """σ, by Newton's method in 1/σ², which ends once no further residual is clipped."""
        shares, limit, sizes = self.layout.shares, self.epsilon, np.abs(r)
        is_clipped = np.full(len(r), limit <= 1)
        while True:
            inside, room = sizes * ~is_clipped, 1 - limit**2 * (shares @ is_clipped)
            if not (largest := inside.max()) or room <= 0:
                return 0.0
            scale = float(largest * np.sqrt(shares @ (inside / largest) ** 2 / room))
            if not (beyond := inside > limit * scale).any():
                return scale
            is_clipped |= beyond

    def scores(self, r: Array) -> Array:
        if scale := self.scale(r):
            return np.clip(r, -self.epsilon * scale, self.epsilon * scale) / scale
        return self.epsilon * np.sign(r)

    def value(self, r: Array) -> float:
        return float(self.subgradient(r) @ r) if np.isfinite(r).all() else np.inf

    def subgradient(self, r: Array) -> Array:
        return self.layout.shares * self.scores(r)

    def form(self, r: cp.Expression) -> Form:
        shares, outlying = self.layout.shares, cp.Variable(r.size)
        inlying = cp.norm2(cp.multiply(np.sqrt(shares), r - outlying))
        return inlying + self.epsilon * shares @ cp.abs(outlying), []

    def formula(self, r: Formula) -> Formula:
        return formula("Huber_<e>(<r>)", r"\operatorname{Huber}_{<e>}(<r>)", e=self.epsilon, r=r)

    def dual_value(self, u: Array) -> float:
        scores = u / self.layout.shares
        return float(max(np.sqrt(u @ scores), np.abs(scores).max() / self.epsilon))

    def has_extremes_of_one_length(self, q: float) -> bool:
        return q == 2 or self.epsilon <= 1

    def extreme_subgradient(self, r: Array) -> Array:
        """At a scale of zero, the rows that are fitted exactly make up the mean square."""
        shares, scores = self.layout.shares, self.scores(r)
        if not self.scale(r) and not r.all():
            needed = max(1 - shares @ scores**2, 0) / (shares @ (r == 0))
            scores[r == 0] = min(np.sqrt(needed), self.epsilon)
        return shares * scores

    def stretch(self, ball: Norm) -> float:
        if (q := norm_ops.exponent(ball)) is None:
            return self.stretch(L2()) * norm_ops.euclidean_radius(ball, self.layout.n_rows)
        return self._score_size(q) * self.layout.n_samples ** (-1 / q)

    def stretch_formula(self, ball: Norm) -> Formula:
        if (q := norm_ops.exponent(ball)) is None:
            return super().stretch_formula(ball)
        return formula("(<a>/<n>)", r"\frac{<a>}{<n>}", a=self._score_size(q), n=power_of_n(1 / q))

    def _score_size(self, q: float) -> float:
        """The largest power mean of the scores, for the exponent that is dual to q."""
        return min(self.epsilon, self.epsilon ** max(0, 2 / q - 1))

    def prox(self, v: Array, step: float) -> tuple[Array, Array, Array | None]:
        """The result has the scores clip(v/(step·shares + σ), −ε, ε), where σ is its scale."""
        shares, limit = self.layout.shares, self.epsilon
        steps = step * shares

        def scores(scale: float) -> Array:
            return np.clip(v / (steps + scale), -limit, limit)

        def excess(scale: float) -> float:
            return float(shares @ scores(scale) ** 2 - 1)

        if self.layout.weights is None:
            scale = max(self.scale(v) - steps[0], 0)
        elif limit <= 1 or excess(0) <= 0:
            scale = 0
        else:
            scale = brentq(excess, 0, 2 * np.abs(v).max(), xtol=EPSILON * steps.min(), maxiter=500)
        a = scores(scale)
        is_clipped = np.abs(a) == limit
        r = np.where(is_clipped, v - steps * a, scale * a)
        diagonal = np.where(is_clipped, 1, scale / (steps + scale))
        pull = np.where(is_clipped, 0, shares * a / (steps + scale))
        return r, diagonal, pull * np.sqrt(step / (pull @ a)) if scale and pull.any() else None

    def hessian(self, r: Array) -> tuple[Array, Array | None]:
        if not (scale := self.scale(r)):
            return np.zeros(len(r)), None
        diagonal = self.layout.shares * (np.abs(r) <= self.epsilon * scale) / scale
        return diagonal, diagonal * r / np.sqrt(diagonal @ r**2)

    def derivatives(self, r: Array) -> Derivatives | None:
        if not self.has_gradient(r):
            return None
        scale, scores = self.scale(r), self.scores(r)
        is_inside = np.abs(r) <= self.epsilon * scale
        return Derivatives(scores, is_inside / scale, scale=(r / scale, (1 - scores**2) / 2))

    @property
    def dual_bounds(self) -> tuple[Array, Array]:
        return -self.epsilon * self.layout.shares, self.epsilon * self.layout.shares

    @property
    def dual_ellipsoid(self) -> Array:
        return self.layout.shares

    @property
    def slopes(self) -> tuple[Array, Array] | None:
        return self.dual_bounds if self.epsilon <= 1 else None

    def has_gradient(self, r: Array) -> bool:
        return self.scale(r) > np.sqrt(EPSILON) * np.median(np.abs(r))

    def equivalent_set(self, penalty: Norm, fit_intercept: bool) -> UncertaintySet:
        return NormCoupled(penalty.dual(), 1 / self.stretch(L2()))

    def center(self, y: Array) -> float:
        return sample_quantile(y, 0.5, self.layout.weights)
