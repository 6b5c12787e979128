"""The losses as the kernels see them: residuals and slopes are of order one in every row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss
from robustreg.solvers.native._traits import Trait, traits_of


@dataclass(frozen=True, eq=False)
class Pinball:
    """Σ max(lowᵢ·rᵢ, highᵢ·rᵢ), with low ≤ 0 ≤ high. Its dual vectors fill the box [low, high]."""

    low: Array
    high: Array
    degree = 1
    ellipsoid = None
    traits = Trait.PIECEWISE_LINEAR | Trait.DUAL_BOX

    def __call__(self, r: Array) -> float:
        return float(self.high.dot(np.maximum(r, 0)) + self.low.dot(np.minimum(r, 0)))

    def slack(self, r: Array, u: Array) -> float:
        """How far u is from being a subgradient at r: the Fenchel-Young gap."""
        return float(np.maximum((self.high - u) * r, (self.low - u) * r).sum())


@dataclass(frozen=True, eq=False)
class Squared:
    """‖r‖₂²/2."""

    degree = 2
    traits = Trait.EUCLIDEAN | Trait.LOSS_PROX

    def __call__(self, r: Array) -> float:
        return float(r @ r / 2)

    def scale(self, r: Array) -> float:
        """The s for which ‖·‖₂²/2s, plus a constant, lies above the loss and touches it at r."""
        return 1.0

    def slack(self, r: Array, u: Array) -> float:
        return self(r - u)


@dataclass(frozen=True, eq=False)
class Euclidean:
    """radius·‖r‖₂."""

    radius: float
    degree = 1
    traits = Trait.EUCLIDEAN | Trait.LOSS_PROX

    def __call__(self, r: Array) -> float:
        return float(self.radius * np.sqrt(r @ r))

    def scale(self, r: Array) -> float:
        return np.sqrt(r @ r) / self.radius

    def slack(self, r: Array, u: Array) -> float:
        overshoot = max(np.sqrt(u @ u) / self.radius - 1, 0)
        return abs(self(r) - float(u @ r)) + overshoot * self(r)

    def prox(self, v: Array, step: float) -> tuple[Array, Array, Array | None]:
        """The prox, and a diagonal D and perhaps a vector w such that its Jacobian is D + wwᵀ."""
        if (length := np.sqrt(v @ v)) <= step * self.radius:
            return np.zeros(len(v)), np.zeros(len(v)), None
        lost = step * self.radius / length
        return v * (1 - lost), np.full(len(v), 1 - lost), v * (np.sqrt(lost) / length)


@dataclass(frozen=True, eq=False)
class GeneralLoss:
    """Any other loss, as r ↦ loss(size·r)/(size·dual_unit)."""

    loss: BoundLoss
    size: float
    dual_unit: float

    @property
    def degree(self) -> float:
        return self.loss.degree

    @cached_property
    def traits(self) -> Trait:
        return traits_of(self.loss)

    def __call__(self, r: Array) -> float:
        return self.loss.value(self.size * r) / (self.size * self.dual_unit)

    def gradient(self, r: Array) -> Array:
        return self.loss.subgradient(self.size * r) / self.dual_unit

    def hessian(self, r: Array) -> tuple[Array, Array | None]:
        """A diagonal D and perhaps a vector w such that the Hessian is D − wwᵀ."""
        (diagonal, vector), factor = self.loss.hessian(self.size * r), self.size / self.dual_unit
        return factor * diagonal, None if vector is None else np.sqrt(factor) * vector

    def prox(self, v: Array, step: float) -> tuple[Array, Array, Array | None]:
        point, diagonal, vector = self.loss.prox(self.size * v, step * self.size / self.dual_unit)
        return point / self.size, diagonal, vector

    # The rest is for a loss with the trait DUAL_BOX.

    @property
    def low(self) -> Array:
        return self._box[0]

    @property
    def high(self) -> Array:
        return self._box[1]

    @property
    def ellipsoid(self) -> Array:
        return np.asarray(self.loss.dual_ellipsoid) / self.dual_unit**2

    def slack(self, r: Array, u: Array) -> float:
        return abs(self(r) - float(u @ r))

    @cached_property
    def _box(self) -> Array:
        return np.array(self.loss.dual_bounds) / self.dual_unit


StandardLoss = Pinball | Squared | Euclidean | GeneralLoss
