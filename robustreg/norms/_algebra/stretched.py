"""R(d∘x), for positive d."""

import cvxpy as cp
import numpy as np

from robustreg._support.types import Array, Form
from robustreg.norms._norm import AbsoluteNorm, Norm


class Stretched(AbsoluteNorm):
    """An ℓp norm of residuals whose rows have weights. It is made after binding."""

    def __init__(self, norm: Norm, lengths: Array) -> None:
        self.norm = norm
        self.lengths = lengths

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._form(cp.multiply(self.lengths, x))

    def _value(self, x: Array) -> float:
        return self.norm._value(self.lengths * x)

    def _subgradient(self, x: Array) -> Array:
        return self.lengths * self.norm._subgradient(self.lengths * x)

    def _dual_value(self, g: Array) -> float:
        return self.norm._dual_value(g / self.lengths)

    def _atom(self, g: Array) -> Array:
        return self.norm._atom(g / self.lengths) / self.lengths


def weighted(norm: Norm, weights: Array | None) -> Norm:
    """A plain ℓp norm of residuals in which row i counts `weights[i]` times."""
    if weights is None or norm._exponent in (None, np.inf):
        return norm
    return Stretched(norm, weights ** (1 / norm._exponent))
