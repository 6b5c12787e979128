"""Row models: the residual r(u) with which the loss answers a dual vector in one subproblem."""

from typing import NamedTuple

import numpy as np

from robustreg._support.types import EPSILON, Array
from robustreg.solvers.native._losses import Euclidean, GeneralLoss

_ANCHOR = 1e-2
"""Over ρ, the pull of the previous u. It keeps Newton's system definite at a kink of the loss."""


class RowAnswer(NamedTuple):
    """r(u), whose Jacobian is diag(theta) + vector·vectorᵀ, and the loss's next proximal centre."""

    residual: Array
    theta: Array
    vector: Array | None
    center: Array


class AffineRows:
    """r(u) = offset + theta·(u − origin): a squared loss with a weight for each row.

    With a `vector` v, the matrix vvᵀ is added to diag(theta).
    """

    def __init__(self, offset: Array, theta: Array, origin: Array, vector: Array | None = None):
        self.offset, self.theta, self.origin, self._vector = offset, theta, origin, vector

    @property
    def rounding(self) -> Array:
        """How far the residuals move along `vector` if u changes in its last digit."""
        if self._vector is None:
            return np.zeros(len(self.origin))
        return EPSILON * np.abs(self._vector) * (np.abs(self._vector) @ np.abs(self.origin))

    def __call__(self, u: Array) -> RowAnswer:
        residual = self.offset + self.theta * (u - self.origin)
        if self._vector is not None:
            residual += self._vector * (self._vector @ (u - self.origin))
        return RowAnswer(residual, self.theta, self._vector, residual)


class ProximalRows:
    """r(u) = prox of ρ·loss at (center + ρu), plus a small multiple of u − origin.

    This serves every loss that has a prox.
    """

    def __init__(self, loss: Euclidean | GeneralLoss, center: Array, rho: float, origin: Array):
        self._loss, self._center, self._rho, self._origin = loss, center, rho, origin

    def __call__(self, u: Array) -> RowAnswer:
        rho, anchor = self._rho, _ANCHOR / self._rho
        point, diagonal, vector = self._loss.prox(self._center + rho * u, rho)
        vector = None if vector is None else np.sqrt(rho) * vector
        return RowAnswer(
            point + anchor * (u - self._origin), anchor + rho * diagonal, vector, point
        )

    def slack(self, r: Array, u: Array, point: Array) -> float:
        """About the Fenchel-Young gap of r and u, where `point` is the prox for u.

        The prox gives an exact subgradient at `point`, so the loss's conjugate is not needed.
        """
        loss = self._loss
        if isinstance(loss, Euclidean):
            return loss.slack(r, u)
        shift, value = (self._center - point) / self._rho, loss(r)
        bregman = value - loss(point) - (u + shift) @ (r - point)
        return float(abs(bregman) + value * np.abs(shift).max() / (np.abs(u).max() or 1.0))
