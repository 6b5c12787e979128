"""R(x) = Σ wⱼ|xⱼ|, and the dual of the plain ℓ1 norm, max |xⱼ|."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import ClassVar

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import COEF, VECTOR, Formula, formula, symbol
from robustreg._support.arguments import PerFeature, per_feature, times
from robustreg._support.types import Array, Form, PerFeatureLike
from robustreg.norms._groups import infinite_part
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm
from robustreg.norms._topk import LargestEntries


class L1(AbsoluteNorm):
    """The weighted ℓ1 norm, Σ wⱼ|xⱼ|. Its atoms are single features, so it favours sparsity.

    Parameters
    ----------
    weights : float, array_like of shape (n_features,) or mapping, optional
        A number, one for each feature, or a mapping from column names. A weight of zero leaves
        that feature free, and an infinite one forces it to zero. By default all are 1.

    References
    ----------
    Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society B 58(1).
    Zou (2006). The adaptive lasso and its oracle properties. JASA 101(476).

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
        label = "L1: weights"
        self.weights = None if weights is None else per_feature(weights, label, infinite=True)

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
        is_factor = isinstance(self._weights, float) and 0 < self._weights < np.inf
        return (self._weights, L1()) if is_factor and not self._has_own_methods else (1.0, self)

    def _times(self, factor: float) -> Norm:
        if factor in (0, 1) or self._has_own_methods:
            return super()._times(factor)
        return L1(times(factor, self._weights))

    def _vanished(self) -> Norm:
        return L1(infinite_part(self._weights))

    def _form(self, x: cp.Expression) -> Form:
        penalized, pinned = np.flatnonzero(np.full(x.size, self._finite)), self._pinned(x.size)
        if len(penalized) == x.size:
            return cp.norm1(x if self._exponent else cp.multiply(self._weights, x)), []
        zeros = [x[np.flatnonzero(pinned)] == 0] if pinned.any() else []
        if len(penalized) == 0:
            return cp.Constant(0.0), zeros
        return cp.norm1(cp.multiply(self._weights[penalized], x[penalized])), zeros

    @cached_property
    def _finite(self) -> PerFeature:
        """The weights with 0 in place of infinity. It is `_weights` itself if none is infinite."""
        is_infinite = np.isinf(self._weights)
        return np.where(is_infinite, 0, self._weights) if is_infinite.any() else self._weights

    def _value(self, x: Array) -> float:
        if self._finite is not self._weights and x[self._pinned(len(x))].any():
            return np.inf
        return float((self._finite * np.abs(x)).sum())

    def _subgradient(self, x: Array) -> Array:
        return self._finite * np.sign(x)

    def _dual_value(self, g: Array) -> float:
        return float((np.abs(g) / self._divisors).max())

    def _atom(self, g: Array) -> Array:
        is_best = np.arange(len(g)) == np.argmax(np.abs(g) / self._divisors)
        return is_best * np.sign(g) / self._divisors

    def _free(self, size: int) -> Array:
        return np.full(size, self._weights == 0)

    def _pinned(self, size: int) -> Array:
        return np.full(size, self._weights == np.inf)

    def _euclidean_radius(self, size: int) -> float:
        return float(np.max(1 / self._divisors))

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return not of_atoms or isinstance(self._weights, float)

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        is_uniform = np.min(self._weights) == np.max(self._weights)
        return float(np.max(1 / self._divisors)) if is_uniform else None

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


class Linf(LargestEntries):
    """The ℓ∞ norm, max |xⱼ|.

    Examples
    --------
    >>> Linf()([1, -4, 2])
    4.0
    """

    p: ClassVar[float] = np.inf
    k = 1.0
    weights = None
    _exponent = np.inf

    def dual(self) -> Norm:
        return L1()

    def _form(self, x: cp.Expression) -> Form:
        return cp.norm_inf(x), []

    def _value(self, x: Array) -> float:
        return float(np.abs(x).max())

    def _euclidean_radius(self, size: int) -> float:
        return float(np.sqrt(size))

    def _formula(self, x: Formula) -> Formula:
        return formula("‖<x>‖∞", r"\lVert <x>\rVert_\infty", x=x)
