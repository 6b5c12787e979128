"""R(x) = √(Σ xⱼ²)."""

from __future__ import annotations

from typing import ClassVar

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array, Form
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm

_MIXED_UNITS = 1e3
"""Past this ratio of column scales, equal scales are worth the slower prox of a weighted norm."""


class L2(AbsoluteNorm):
    """The Euclidean norm, √(Σ xⱼ²). It is the default loss, and the default size of a column.

    Examples
    --------
    >>> L2()([3, 4])
    5.0
    """

    p: ClassVar[float] = 2.0
    _exponent = 2.0
    _has_jacobian = True

    def dual(self) -> Norm:
        return self

    def _form(self, x: cp.Expression) -> Form:
        return cp.norm2(x), []

    def _value(self, x: Array) -> float:
        return float(np.sqrt(x @ x))

    def _subgradient(self, x: Array) -> Array:
        return x / (self._value(x) or 1.0)

    def _dual_value(self, g: Array) -> float:
        return self._value(g)

    def _atom(self, g: Array) -> Array:
        return self._subgradient(g)

    def _euclidean_radius(self, size: int) -> float:
        return 1.0

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        return shrink(v, Factor.diagonal(np.arange(len(v))), step)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self

    def _units(self, spread: Array) -> Array:
        return spread if spread.max() > _MIXED_UNITS * spread.min() else super()._units(spread)

    def _rescale(self, units: Array) -> Norm:
        if not np.ptp(units):
            return super()._rescale(units)
        return self.of(sp.diags_array(1 / units))._bind(Axis(len(units)))

    def _formula(self, x: Formula) -> Formula:
        return formula("‖<x>‖₂", r"\lVert <x>\rVert_2", x=x)


def shrink(v: Array, inner: Factor, step: float) -> tuple[Array, Factor]:
    """Shorten `v` by `step`. It came out of another norm's prox, whose Jacobian is `inner`.

    The Jacobian of any norm's prox maps its output to itself, so the chain rule leaves only a
    multiple of `inner` and one more column.
    """
    length = np.sqrt(v @ v)
    if length <= step:
        return np.zeros(len(v)), Factor.column(np.zeros(len(v)))
    lost = step / length
    along = Factor.column(np.sqrt(lost) / length * v)
    return (1 - lost) * v, inner.times(np.sqrt(1 - lost)).beside(along)
