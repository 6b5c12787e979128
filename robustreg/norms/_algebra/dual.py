"""R*(g) = max gᵀa over R(a) ≤ 1."""

from operator import methodcaller
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.types import EPSILON, Array, Form
from robustreg.norms._norm import KnownNorm, Norm


class Dual(KnownNorm):
    """The dual of a norm that has no named dual. It swaps each of the norm's roles."""

    def __init__(self, norm: Norm) -> None:
        self.norm = norm

    def __repr__(self) -> str:
        return f"{self.norm._operand()}.dual()"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("dual"), (self.norm,)

    @property
    def is_absolute(self) -> bool:
        return self.norm.is_absolute

    def dual(self) -> Norm:
        return self.norm

    def _bind(self, axis: Axis) -> Norm:
        return self.norm._bound(axis).dual()

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._ball(x.size).support_form(x)

    def _value(self, x: Array) -> float:
        return self.norm._dual_value(x) if self.norm._is_bounded_along(x) else np.inf

    def _subgradient(self, x: Array) -> Array:
        return self.norm._atom(x)

    def _dual_value(self, g: Array) -> float:
        return self.norm._value(g)

    def _atom(self, g: Array) -> Array:
        return self.norm._subgradient(g)

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return self.norm._has_extreme_length(p, not of_atoms)

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        return self.norm._extreme_atom_length(size, p)

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        return self.norm._extreme_subgradient_length(size, p)

    def _free(self, size: int) -> Array:
        return self.norm._pinned(size) if self.is_absolute else super()._free(size)

    def _pinned(self, size: int) -> Array:
        return self.norm._free(size)

    def _barred(self, size: int) -> Array:
        return self.norm._flat(size).basis

    def _prox(self, v: Array, step: float) -> Array:
        """By Moreau's identity, v minus its projection onto {R ≤ step}, which is a prox of R."""
        norm = self.norm
        if not norm._has_jacobian or norm._pinned(len(v)).any():
            return super()._prox(v, step)
        if norm._value(v) <= step:
            return np.zeros(len(v))
        held = norm._flat(len(v)).removed_from(np.where(norm._free(len(v)), 0, v))
        enough = 2 * norm._dual_value(held)

        def excess(strength: float) -> float:
            return norm._value(norm._prox(v, strength) if strength else v) - step

        least = EPSILON * enough
        return v - norm._prox(
            v, max(brentq(excess, 0, enough, xtol=least, rtol=4 * EPSILON), least)
        )

    def _formula(self, x: Formula) -> Formula:
        return formula("<R>*(<x>)", r"{<R>}^*(<x>)", R=symbol("R", self.norm), x=x)
