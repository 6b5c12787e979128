"""R(x_S), for a list S of features."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from operator import methodcaller
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis, Positions, feature_list
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.text import show
from robustreg._support.types import Array, Form
from robustreg.norms._algebra.wrapper import Wrapper
from robustreg.norms._jacobian import Factor
from robustreg.norms._l1 import L1
from robustreg.norms._linear import Flat
from robustreg.norms._norm import Norm


class On(Wrapper):
    """A norm of some of the features, which leaves the others free."""

    def __init__(self, norm: Norm, features: Iterable[Hashable]) -> None:
        self.norm = norm
        self.features = feature_list(features, "on: features")

    def __repr__(self) -> str:
        return f"{self.norm._operand()}.on({show(self.features)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("on", self.features), (self.norm,)

    @cached_property
    def _at(self) -> Array:
        return np.array(self.features)

    def _placed(self, inner: Array, size: int, elsewhere: Array | float = 0.0) -> Array:
        result = np.full((size, *inner.shape[1:]), elsewhere, inner.dtype)
        result[self._at] = inner
        return result

    def _bind(self, axis: Axis) -> Norm:
        positions = axis.positions(self.features, "on: features")
        inner = self.norm._bound(axis.subset(positions, "the list given to .on()"))
        return inner._on(positions, axis.size)

    def _vanished(self) -> Norm:
        inner = self.norm._vanished()
        return inner if inner == L1(0) else On(inner, self.features)

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._form(x[self._at])

    def _value(self, x: Array) -> float:
        return self.norm._value(x[self._at])

    def _subgradient(self, x: Array) -> Array:
        return self._placed(self.norm._subgradient(x[self._at]), len(x))

    def _dual_value(self, g: Array) -> float:
        return self.norm._dual_value(g[self._at])

    def _atom(self, g: Array) -> Array:
        return self._placed(self.norm._atom(g[self._at]), len(g))

    def _prox(self, v: Array, step: float) -> Array:
        inner = v[self._at]
        return self._placed(self.norm._prox(inner, step), len(v), v) if inner.any() else v

    def _free(self, size: int) -> Array:
        return self._placed(self.norm._free(len(self._at)), size, True)

    def _flat(self, size: int) -> Flat:
        return self._once(On._moved_flat, size)

    def _moved_flat(self, size: int) -> Flat:
        return self.norm._flat(len(self._at)).moved_to(self._at, size)

    def _pinned(self, size: int) -> Array:
        return self._placed(self.norm._pinned(len(self._at)), size, False)

    def _barred(self, size: int) -> Array:
        return self._placed(self.norm._barred(len(self._at)), size)

    def _formula(self, x: Formula) -> Formula:
        part = formula("<x>[<S>]", r"{<x>}_{<S>}", x=x.grouped(), S=symbol("S", self.features))
        return self.norm._formula(part)

    @property
    def _can_restrict(self) -> bool:
        return self.norm._can_restrict

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        inner, factor = self.norm._prox_factor(v[self._at], step)
        others = Factor.diagonal(np.delete(np.arange(len(v)), self._at))
        return self._placed(inner, len(v), v), factor.moved_to(self._at).beside(others)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        inner = np.flatnonzero(np.isin(self._at, chosen))
        if len(inner) == 0:
            return L1(0)
        positions = Positions(np.searchsorted(chosen, self._at[inner]).tolist())
        return On(self.norm._restrict(inner, len(self._at)), positions)

    def _units(self, spread: Array) -> Array:
        return self._placed(self.norm._units(spread[self._at]), len(spread), spread)

    def _rescale(self, units: Array) -> Norm:
        return On(self.norm._rescale(units[self._at]), self.features)

    def _l1_weights(self, size: int) -> Array | None:
        weights = self.norm._l1_weights(len(self._at))
        return None if weights is None else self._placed(weights, size)

    def _lift(self, size: int) -> tuple[Array, Norm] | None:
        if (lifted := self.norm._lift(len(self._at))) is None:
            return None
        features, norm = lifted
        sources = np.r_[self._at[features], np.delete(np.arange(size), self._at)]
        return sources, On(norm, Positions(range(len(features))))
