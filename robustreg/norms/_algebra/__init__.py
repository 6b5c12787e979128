"""Norms that are made from other norms."""

from robustreg.norms._algebra.composed import Composed
from robustreg.norms._algebra.dual import Dual
from robustreg.norms._algebra.image import LinearImage
from robustreg.norms._algebra.on import On
from robustreg.norms._algebra.padded import Padded
from robustreg.norms._algebra.scaled import Scaled
from robustreg.norms._algebra.stretched import weighted
from robustreg.norms._algebra.sum import Sum, add_up
from robustreg.norms._algebra.users_prox import UsersProx

__all__ = [
    "Composed",
    "Dual",
    "LinearImage",
    "On",
    "Padded",
    "Scaled",
    "Sum",
    "UsersProx",
    "add_up",
    "weighted",
]
