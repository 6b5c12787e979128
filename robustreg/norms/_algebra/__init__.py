"""Norms that are made from other norms."""

from robustreg.norms._algebra.composed import Composed
from robustreg.norms._algebra.dual import Dual
from robustreg.norms._algebra.on import On
from robustreg.norms._algebra.scaled import Scaled
from robustreg.norms._algebra.stretched import Stretched, weighted
from robustreg.norms._algebra.sum import Sum, add_up

__all__ = ["Composed", "Dual", "On", "Scaled", "Stretched", "Sum", "add_up", "weighted"]
