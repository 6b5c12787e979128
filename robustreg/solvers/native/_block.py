"""The small, well-scaled problem that the numerical kernels solve."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustreg._support.types import Array, Matrix
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import Factor
from robustreg.solvers._certificate import floored
from robustreg.solvers.native._columns import Columns
from robustreg.solvers.native._losses import StandardLoss
from robustreg.solvers.native._traits import NONE, Trait

_LEAST_PRICE = 1e-3
"""As a share of ‖u‖₂, the usual size of Aᵀu's entries. Rounding would swamp a violation that is
measured against less, and the certificate repairs so small a one at no cost."""


@dataclass(frozen=True, eq=False)
class Penalty:
    """`norm` of the `size` unknowns that follow the first `n_free`. They keep within `bounds`.

    The rows of `bounds` are the lower and the upper ends. Signs are for absolute norms, and
    other bounds for weighted ℓ1 norms only.
    """

    norm: Norm
    n_free: int
    size: int
    bounds: Array | None = None

    @cached_property
    def l1_weights(self) -> Array | None:
        return norm_ops.l1_weights(self.norm, self.size) if self.size else np.zeros(0)

    @property
    def traits(self) -> Trait:
        has_prox = not self.size or norm_ops.has_jacobian(self.norm)
        is_l1 = self.l1_weights is not None and self.bounds is None
        return (Trait.PENALTY_PROX if has_prox else NONE) | (Trait.WEIGHTED_L1 if is_l1 else NONE)

    def __call__(self, x: Array) -> float:
        return norm_ops.value(self.norm, x[self.n_free :]) if self.size else 0.0

    def violation(self, x: Array, center: Array, v: Array, sigma: float, u: Array) -> float:
        """By what share u violates the dual constraint, if x is the prox at v = center + σAᵀu.

        The prox makes (v − x)/σ an exact subgradient at x, and Aᵀu is (x − center)/σ more.
        """
        price = max(np.abs(v - x).max() / sigma, self._mean_price, _LEAST_PRICE * np.sqrt(u @ u))
        return float(np.abs(x - center).max() / sigma / (price or 1.0))

    @cached_property
    def _mean_price(self) -> float:
        return self(np.ones(self.n_free + self.size)) / max(self.size, 1)

    def allowed(self, v: Array) -> Array:
        """v, without the entries whose sign the bounds forbid."""
        if self.bounds is None:
            return v
        return np.where(np.where(v > 0, self.bounds[1] == 0, self.bounds[0] == 0), 0, v)

    def clipped(self, x: Array) -> Array:
        """The nearest point within the bounds."""
        if self.bounds is None:
            return x
        return np.concatenate([x[: self.n_free], x[self.n_free :].clip(*self.bounds)])

    def prox(self, v: Array, step: float) -> Array:
        if not self.size:
            return v
        x = norm_ops.prox(self.norm, self.allowed(v[self.n_free :]), step)
        x = x if self.bounds is None else x.clip(*self.bounds)
        return np.concatenate([v[: self.n_free], x])

    def prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        """The prox, and a factor of its Jacobian in the penalized unknowns."""
        if not self.size:
            return v, Factor.diagonal(np.zeros(0, int))
        given = v[self.n_free :]
        allowed = self.allowed(given)
        x, factor = norm_ops.prox_factor(self.norm, allowed, step)
        if self.bounds is not None:
            inside = x.clip(*self.bounds)
            x, factor = inside, factor.within((inside == x) & (allowed == given))
        return np.concatenate([v[: self.n_free], x]), factor


@dataclass(frozen=True, eq=False)
class Block:
    """min  loss(y − Ax) + penalty(x),  where the entries of A and y are of order one.

    Attributes
    ----------
    A
        A matrix, or `Columns` for as long as no method has needed the matrix itself.
    null_loss
        The loss at x = 0 of the problem that this block stands for.
    curvature
        The typical squared length of a column of A.
    """

    A: Matrix
    y: Array
    loss: StandardLoss
    penalty: Penalty
    null_loss: float
    curvature: float

    @property
    def traits(self) -> Trait:
        return self.loss.traits | self.penalty.traits

    @property
    def is_formed(self) -> bool:
        return not isinstance(self.A, Columns)

    def formed(self) -> "Block":
        return self if self.is_formed else replace(self, A=self.A.matrix())

    def objective(self, x: Array, r: Array | None = None) -> float:
        return self.loss(self.y - self.A @ x if r is None else r) + self.penalty(x)

    def scale(self, objective: float) -> float:
        """What errors are relative to."""
        return floored(objective, self.null_loss, self.loss.degree) or 1.0

    def error(self, objective: float, slack: float, violation: float) -> float:
        """The relative gap, from the loss's slack and the share by which u is infeasible.

        Zero is a lower bound too, and the only useful one for an exact fit.
        """
        return min(slack + violation * objective, objective) / self.scale(objective)
