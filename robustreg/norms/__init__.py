"""Norms: the structure expected of the coefficients, and the measures of size."""

from robustreg.norms._atomic import Atomic
from robustreg.norms._custom import CustomNorm
from robustreg.norms._group import GroupL2
from robustreg.norms._ksupport import KSupport
from robustreg.norms._l1 import L1, Linf
from robustreg.norms._l2 import L2
from robustreg.norms._latent_group import LatentGroupL2
from robustreg.norms._lp import Lp
from robustreg.norms._mahalanobis import Mahalanobis
from robustreg.norms._norm import Norm
from robustreg.norms._owl import OWL
from robustreg.norms._topk import TopK

__all__ = [
    "L1",
    "L2",
    "OWL",
    "Atomic",
    "CustomNorm",
    "GroupL2",
    "KSupport",
    "LatentGroupL2",
    "Linf",
    "Lp",
    "Mahalanobis",
    "Norm",
    "TopK",
]
