"""φ(k): what a unit ball adds to n times the pinball loss if k residuals are pushed upwards."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._support.limits import Limit
from robustreg._support.types import Array, Form
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import conjugate

COUNTS = Limit(
    1_000_000,
    "constraints (one for each sample, counting weights)",
    "Fit an intercept, which needs none of them, or use smaller weights",
)

_FINE_STEPS = 2**50
"""With fractional weights k is a real number, which is searched for on a grid this fine."""


@dataclass(frozen=True)
class Gain:
    """φ(k) = factor·(k·τᵖ + (n − k)(1 − τ)ᵖ)^(1/p), where p is the ball's dual exponent.

    If k counts whole samples, φ is interpolated linearly between whole numbers.
    """

    tau: float
    n: float
    p: float
    is_counted: bool
    factor: float

    @classmethod
    def of(cls, ball: Norm, tau: float, layout: Layout) -> "Gain":
        """A ball that is not ℓq is enclosed in a multiple of the ℓ2 ball."""
        q = norm_ops.exponent(ball)
        factor = norm_ops.euclidean_radius(ball, layout.n_rows) if q is None else 1.0
        return cls(tau, layout.n_samples, conjugate(q or 2), layout.has_whole_weights, factor)

    @property
    def is_linear(self) -> bool:
        return self.p == 1 or self.tau == 0.5 or (self.p == np.inf and not self.is_counted)

    def __call__(self, k: float) -> float:
        if not self.is_counted:
            return float(self.smooth(k))
        below = min(np.floor(k), self.n - 1)
        return float(self.smooth(below) + (k - below) * self.slope(below))

    def slope(self, k: float) -> float:
        """The slope to the right of k."""
        if self.is_linear:
            return float(self.smooth(self.n) - self.smooth(0)) / self.n
        if self.is_counted:
            below = min(np.floor(k), self.n - 1)
            return float(self.smooth(below + 1) - self.smooth(below))
        up, down = self._powers()
        if not (mean := k * up + (self.n - k) * down):
            return np.copysign(np.inf, up - down)
        return float(self.smooth(k) / self.p * (up - down) / mean)

    def smooth(self, k: Array | float) -> Array:
        tau, k = self.tau, np.clip(k, 0, self.n)
        if self.p == np.inf:
            up, down = (k > 0, k < self.n) if self.is_counted else (np.ones_like(k), 1)
            return self.factor * np.maximum(tau * up, (1 - tau) * down)
        with np.errstate(divide="ignore"):  # In logarithms, since τᵖ underflows for q near 1.
            up = np.log(k) + self.p * np.log(tau)
            down = np.log(self.n - k) + self.p * np.log1p(-tau)
        return self.factor * np.exp(np.logaddexp(up, down) / self.p)

    def _powers(self) -> Array:
        """τᵖ and (1 − τ)ᵖ, over the larger of the two."""
        slopes = np.array([self.tau, 1 - self.tau])
        return (slopes / slopes.max()) ** self.p

    def tangent_form(self, size: cp.Expression) -> Form:
        """The values at k = 0 and k = n of any line that lies above size·φ(k)."""
        if self.is_linear:
            return size * self.smooth(np.array([0, self.n])), []
        # size·s^(1/p) ≤ a·s + b for all s ≥ 0 exactly when (a, b, size) is in a power cone.
        a, b, share = cp.Variable(), cp.Variable(), 1 / self.p
        peak = float(self.smooth(np.array([0, self.n])).max())
        cone = cp.PowCone3D(a / share, b / (1 - share), size, share)
        return peak * (a * self._powers()[::-1] + b), [cone]


def raised_copies(r: Array, sizes: Array, gains: Sequence[Gain], layout: Layout) -> Array:
    """How much of each row's weight the adversary pushes upwards."""
    order = np.argsort(-r)
    ends = layout.counts[order].cumsum()
    steps = int(layout.n_samples) if layout.has_whole_weights else _FINE_STEPS
    width = layout.n_samples / steps

    def is_enough(step: int) -> bool:
        """Whether the objective, which is concave in k, has stopped rising."""
        k = step * width
        following = r[order[np.searchsorted(ends[:-1], k, side="right")]]
        rises = (h * gain.slope(k) for h, gain in zip(sizes, gains, strict=True) if h)
        return bool(following + sum(rises) <= 0)

    k, raised = width * bisect_left(range(steps), True, key=is_enough), np.empty(len(r))
    raised[order] = (k - ends + layout.counts[order]).clip(0, layout.counts[order])
    return raised


def envelope_form(
    t: cp.Expression, sizes: Sequence[cp.Expression], gains: Sequence[Gain], limit: Limit
) -> Form:
    """max over k of ((k − k₀)·t + Σ size·φ(k)) / n."""
    tau, n = gains[0].tau, gains[0].n
    if gains[0].is_counted and not all(gain.is_linear for gain in gains):
        limit.check(n, "The exact rule in CVXPY")
        k = np.arange(n + 1)
        terms, constraints = [h * gain.smooth(k) for h, gain in zip(sizes, gains, strict=True)], []
    else:
        k = np.array([0, n])
        forms = [gain.tangent_form(h) for h, gain in zip(sizes, gains, strict=True)]
        terms, constraints = [line for line, _ in forms], [c for _, cone in forms for c in cone]
    return cp.max((k / n - (1 - tau)) * t + sum(terms) / n), constraints
