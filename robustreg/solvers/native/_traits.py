"""What a method can need of a loss and a penalty. Whatever is not declared counts as absent."""

from enum import Flag, auto

from robustreg.losses.loss_ops import BoundLoss


class Trait(Flag):
    PIECEWISE_LINEAR = auto()
    """The loss is a sum over the rows of terms with one kink each."""
    DUAL_BOX = auto()
    """The loss is the largest uᵀr over a box, which may be cut by an ellipsoid."""
    EUCLIDEAN = auto()
    """The loss depends on the residuals through their ℓ2 norm alone."""
    LOSS_PROX = auto()
    """The loss has a prox with a Jacobian."""
    HESSIAN = auto()
    """The loss has a gradient and a generalized Hessian."""
    PENALTY_PROX = auto()
    """The penalty, within its bounds, has a prox with a Jacobian."""
    WEIGHTED_L1 = auto()
    """The penalty is a weighted ℓ1 norm, and there are no bounds."""


NONE = Trait(0)

IN_WORDS = {
    Trait.PIECEWISE_LINEAR: "linear pieces",
    Trait.DUAL_BOX: "linear pieces",
    Trait.EUCLIDEAN: "invariance under rotations",
    Trait.LOSS_PROX: "prox with a Jacobian",
    Trait.HESSIAN: "Hessian",
    Trait.PENALTY_PROX: "prox with a Jacobian",
    Trait.WEIGHTED_L1: "ℓ1 weights",
}

OF_PENALTIES = Trait.PENALTY_PROX | Trait.WEIGHTED_L1


def traits_of(loss: BoundLoss) -> Trait:
    if loss.pieces is not None:
        return Trait.PIECEWISE_LINEAR | Trait.DUAL_BOX
    if loss.exponent == 2:
        return Trait.EUCLIDEAN | Trait.LOSS_PROX
    return (
        (Trait.LOSS_PROX if loss.has_prox else NONE)
        | (Trait.HESSIAN if loss.has_hessian else NONE)
        | (NONE if loss.dual_ellipsoid is None else Trait.DUAL_BOX)
    )
