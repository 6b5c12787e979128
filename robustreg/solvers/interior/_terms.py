"""The parts of a model that depend on the coefficients other than through the residuals."""

from dataclasses import dataclass

import numpy as np

from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model
from robustreg.losses.rules import Widened
from robustreg.norms import Norm, norm_ops
from robustreg.sets.effects import Reach, Relative


@dataclass(frozen=True, eq=False)
class Widths:
    """The rows' widths are  least + Σ profile·reach(coef) + readings·|coef|.

    Attributes
    ----------
    reaches
        Each norm with its profile, which has a factor for each row.
    penalties
        The norms that are added to the loss.
    is_squared
        Whether the loss and the first of those are added up to F, and then count as F²/2n.
    """

    least: float
    reaches: list[tuple[Norm, Array]]
    readings: Matrix | None
    penalties: list[Norm]
    is_squared: bool

    @classmethod
    def of(cls, model: Model, widened: Widened, is_squared: bool) -> "Widths":
        size, ones = model.n_features, np.ones(model.layout.n_rows)
        least, reaches, readings = 0.0, [], None
        for box in widened.boxes:
            if isinstance(box, Reach):
                reaches.append((box.reach, ones if box.profile is None else box.profile))
            elif isinstance(box, Relative):
                more = box.readings * np.broadcast_to(box.fractions, size)
                more = more if isinstance(more, np.ndarray) else more.tocsc()
                readings = more if readings is None else readings + more
            else:
                least += float(box.size(np.zeros(size)))
        reaches = [pair for pair in reaches if not norm_ops.free(pair[0], size).all()]
        penalties = (
            [widened.norm] if is_squared or not norm_ops.free(widened.norm, size).all() else []
        )
        penalties += [] if norm_ops.free(model.penalty, size).all() else [model.penalty]
        return cls(least, reaches, readings, penalties, is_squared)

    @property
    def norms(self) -> list[Norm]:
        return [*(norm for norm, _ in self.reaches), *self.penalties]

    @property
    def is_euclidean(self) -> bool:
        """Whether a rotation of the coefficients changes nothing."""
        return self.readings is None and None not in map(euclidean_multiple, self.norms)

    def effects(self, model: Model, residual_per_loss: float) -> Array:
        """About how large a residual costs as much as these terms do for a unit of each feature."""
        shares = model.layout.shares
        effects = np.zeros(model.n_features) if self.readings is None else shares @ self.readings
        factors = [float(shares @ profile) for _, profile in self.reaches]
        factors += [residual_per_loss] * len(self.penalties)
        if self.is_squared:
            factors[len(self.reaches)] = model.layout.n_samples**-0.5
        for norm, factor in zip(self.norms, factors, strict=True):
            effects = effects + factor * _slopes(norm, model)
        return effects


def euclidean_multiple(norm: Norm) -> float | None:
    """c, if the norm is c·‖·‖₂."""
    factor, plain = norm_ops.split(norm)
    return factor if norm_ops.exponent(plain) == 2 else None


def _slopes(norm: Norm, model: Model) -> Array | float:
    """About the norm of each unit vector, or 0 where that would take a conic solve to find."""
    size = model.n_features
    if (weights := norm_ops.l1_weights(norm, size)) is not None:
        return weights
    factor, plain = norm_ops.split(norm)
    if norm_ops.exponent(plain) is not None:
        return factor
    if not (norm.is_absolute and norm_ops.has_jacobian(norm)):
        return 0.0
    is_pinned = norm_ops.pinned(norm, size)
    return norm_ops.subgradient(norm, np.where(is_pinned, 0, 1 / model.design.units))
