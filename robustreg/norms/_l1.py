"""R(x) = Σ wⱼ|xⱼ|."""

from collections.abc import Hashable
from typing import ClassVar

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import COEF, VECTOR, Formula, formula, symbol
from robustreg._support.arguments import PerFeature, per_feature, times
from robustreg._support.types import Array, Form, PerFeatureLike
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm
from robustreg.norms._topk import Linf


class L1(AbsoluteNorm):
    """The weighted ℓ1 norm, Σ wⱼ|xⱼ|. Its atoms are single features, so it favours sparsity.

    Parameters
    ----------
    weights
        A number, one for each feature, or a mapping from column names. A weight of zero leaves
        that feature free. By default all are 1.

    Examples
    --------
    >>> L1([1, 2, 0])([3, -1, 10])
    5.0
    >>> L1().prox([3, -0.5])
    array([2., 0.])
    """

    p: ClassVar[float] = 1.0
    _has_jacobian = True

    def __init__(self, weights: PerFeatureLike | None = None) -> None:
        self.weights = None if weights is None else per_feature(weights, "L1: weights")

    def dual(self) -> Norm:
        factor, plain = self._split()
        return Linf()._times(1 / factor) if plain._exponent else super().dual()

    @property
    def _exponent(self) -> float | None:
        return 1.0 if isinstance(self._weights, float) and self._weights == 1 else None

    @property
    def _weights(self) -> PerFeature:
        return 1.0 if self.weights is None else self.weights

    def _key(self) -> Hashable:
        return (L1, self._weights) if isinstance(self._weights, float) else super()._key()

    def _bind(self, axis: Axis) -> Norm:
        resolved = axis.resolve(self.weights, "L1: weights")
        return self if resolved is self.weights else L1(resolved)

    def _split(self) -> tuple[float, Norm]:
        is_factor = isinstance(self._weights, float) and self._weights > 0
        return (self._weights, L1()) if is_factor else (1.0, self)

    def _times(self, factor: float) -> Norm:
        return self if factor == 1 else L1(times(factor, self._weights))

    def _form(self, x: cp.Expression) -> Form:
        penalized = np.flatnonzero(~self._free(x.size))
        if len(penalized) == x.size:
            return cp.norm1(x if self._exponent else cp.multiply(self._weights, x)), []
        if len(penalized) == 0:
            return cp.Constant(0.0), []
        return cp.norm1(cp.multiply(self._weights[penalized], x[penalized])), []

    def _value(self, x: Array) -> float:
        return float((self._weights * np.abs(x)).sum())

    def _subgradient(self, x: Array) -> Array:
        return self._weights * np.sign(x)

    def _dual_value(self, g: Array) -> float:
        return float((np.abs(g) / self._divisors).max())

    def _atom(self, g: Array) -> Array:
        is_best = np.arange(len(g)) == np.argmax(np.abs(g) / self._divisors)
        return is_best * np.sign(g) / self._divisors

    def _free(self, size: int) -> Array:
        return np.full(size, self._weights == 0)

    def _euclidean_radius(self, size: int) -> float:
        return float(np.max(1 / self._divisors))

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        return None if np.ptp(self._weights) else float(np.max(1 / self._divisors))

    def _prox(self, v: Array, step: float) -> Array:
        return np.copysign(np.maximum(np.abs(v) - step * self._weights, 0), v)

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        excess = np.abs(v) - step * self._weights
        return np.copysign(np.maximum(excess, 0), v), Factor.diagonal(np.flatnonzero(excess >= 0))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self if isinstance(self._weights, float) else L1(self._weights[chosen])

    def _units(self, spread: Array) -> Array:
        return spread

    def _rescale(self, units: Array) -> Norm:
        return L1(self._weights / units)

    def _l1_weights(self, size: int) -> Array:
        return np.full(size, self._weights)

    @property
    def _divisors(self) -> Array:
        return np.where(self._weights > 0, self._weights, np.inf)

    def _formula(self, x: Formula) -> Formula:
        if isinstance(self._weights, float):
            return formula("‖<x>‖₁", r"\lVert <x>\rVert_1", x=x).times(self._weights)
        weights = symbol("c", self.weights)
        if x in (COEF, VECTOR):
            return formula("Σ <c>ⱼ|<x>ⱼ|", r"\sum_j <c>_j\lvert <x>_j\rvert", c=weights, x=x)
        return formula("‖<c>∘<x>‖₁", r"\lVert <c>\circ <x>\rVert_1", c=weights, x=x.grouped())
