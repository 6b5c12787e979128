"""c·R(x)."""

from collections.abc import Hashable
from operator import mul
from typing import Any

import cvxpy as cp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula
from robustreg._support.arguments import number
from robustreg._support.types import Array, Form
from robustreg.norms._algebra.on import On
from robustreg.norms._algebra.wrapper import Multiple
from robustreg.norms._jacobian import Factor
from robustreg.norms._linear import LinearMap
from robustreg.norms._norm import Norm


class Scaled(Multiple):
    """A norm times a number. Binding removes a factor of zero."""

    def __init__(self, factor: float, norm: Norm) -> None:
        factor = number(factor, f"The factor of {type(norm).__name__}", at_least=0)
        inner, plain = (norm.factor, norm.norm) if isinstance(norm, Scaled) else (1.0, norm)
        self.factor: float = factor * inner
        self.norm: Norm = plain

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.norm._operand()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return mul, (self.factor, self.norm)

    def _operand(self) -> str:
        return f"({self!r})"

    def _key(self) -> Hashable:
        folded = self.norm._times(self.factor)
        return super()._key() if isinstance(folded, Scaled) else folded._key()

    def dual(self) -> Norm:
        return self.norm.dual()._times(1 / self.factor) if self.factor else super().dual()

    def _bind(self, axis: Axis) -> Norm:
        return self.norm._bound(axis)._times(self.factor)

    def _split(self) -> tuple[float, Norm]:
        inner, plain = self.norm._split()
        return (self.factor * inner, plain) if self.factor else (1.0, self._vanished())

    def _on(self, positions: Any, size: int) -> Norm:
        placed = self.norm._on(positions, size)
        return (
            super()._on(positions, size) if isinstance(placed, On) else placed._times(self.factor)
        )

    def _composition(self, size: int) -> tuple[Norm, LinearMap] | None:
        found = self.norm._composition(size)
        return None if found is None else (found[0]._times(self.factor), found[1])

    def _euclidean_gain(self, size: int) -> float:
        return self.factor * self.norm._euclidean_gain(size)

    def _form(self, x: cp.Expression) -> Form:
        # Inside the norm, the factor also scales any variables that the form introduces.
        return self.norm._form(self.factor * x)

    def _value(self, x: Array) -> float:
        return self.factor * self.norm._value(x)

    def _subgradient(self, x: Array) -> Array:
        return self.factor * self.norm._subgradient(x)

    def _dual_value(self, g: Array) -> float:
        return self.norm._dual_value(g) / self.factor

    def _atom(self, g: Array) -> Array:
        return self.norm._atom(g) / self.factor

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return self.norm._has_extreme_length(p, of_atoms)

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        length = self.norm._extreme_subgradient_length(size, p)
        return None if length is None else length * self.factor

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        length = self.norm._extreme_atom_length(size, p)
        return None if length is None else length / self.factor

    def _prox(self, v: Array, step: float) -> Array:
        return self.norm._prox(v, step * self.factor)

    def _formula(self, x: Formula) -> Formula:
        return self.norm._formula(x).times(self.factor)

    @property
    def _can_restrict(self) -> bool:
        return self.norm._can_restrict

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        return self.norm._prox_factor(v, step * self.factor)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self.norm._restrict(chosen, size)._times(self.factor)

    def _units(self, spread: Array) -> Array:
        return self.norm._units(spread)

    def _rescale(self, units: Array) -> Norm:
        return self.norm._rescale(units)._times(self.factor)

    def _l1_weights(self, size: int) -> Array | None:
        weights = self.norm._l1_weights(size)
        return None if weights is None else self.factor * weights

    def _lift(self, size: int) -> tuple[Array, Norm] | None:
        lifted = self.norm._lift(size)
        return None if lifted is None else (lifted[0], lifted[1]._times(self.factor))
