"""R(x) = (Σ |xⱼ|ᵖ)^(1/p)."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import number
from robustreg._support.types import Array, Form
from robustreg.norms._l1 import L1, Linf
from robustreg.norms._l2 import L2
from robustreg.norms._norm import AbsoluteNorm, Norm


class Lp(AbsoluteNorm):
    """The ℓp norm, (Σ |xⱼ|ᵖ)^(1/p), for any p ≥ 1.

    Parameters
    ----------
    p : float
        From 1 to infinity.

    Examples
    --------
    >>> Lp(3).dual()
    Lp(1.5)
    >>> Lp(2)
    L2()
    """

    def __new__(cls, p: float) -> Any:
        named = {1.0: L1, 2.0: L2, np.inf: Linf}.get(number(p, "Lp: p", at_least=1, infinite=True))
        return named() if named else super().__new__(cls)

    def __init__(self, p: float) -> None:
        self.p = float(p)

    def dual(self) -> Norm:
        return Lp(conjugate(self.p))

    @property
    def _exponent(self) -> float:
        return self.p

    def _form(self, x: cp.Expression) -> Form:
        # By default CVXPY rounds p to a fraction, which changes the norm and fails near 1.
        return cp.pnorm(x, self.p, approx=False), []  # type: ignore[arg-type]

    def _value(self, x: Array) -> float:
        largest = np.abs(x).max() or 1.0  # Large powers would overflow.
        return float(largest * np.linalg.norm(x / largest, self.p))

    def _subgradient(self, x: Array) -> Array:
        return np.sign(x) * (np.abs(x) / (self._value(x) or 1.0)) ** (self.p - 1)

    def _dual_value(self, g: Array) -> float:
        return self.dual()._value(g)

    def _atom(self, g: Array) -> Array:
        return self.dual()._subgradient(g)

    def _euclidean_radius(self, size: int) -> float:
        return float(size ** max(0, 1 / 2 - 1 / self.p))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self

    def _formula(self, x: Formula) -> Formula:
        return formula("‖<x>‖_<p>", r"\lVert <x>\rVert_{<p>}", x=x, p=self.p)


def conjugate(p: float) -> float:
    """The exponent q with 1/p + 1/q = 1."""
    return np.inf if p == 1 else 1.0 if p == np.inf else p / (p - 1)
