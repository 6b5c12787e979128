"""The value of a norm, a subgradient, and its unit ball."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from robustreg._base.declaration import Declaration
from robustreg._conic import conic
from robustreg._conic.body import Body
from robustreg._support.types import Array, Form

T = TypeVar("T")


class Values(Declaration):
    @property
    def is_absolute(self) -> bool:
        """Whether R(x) depends on |x| alone."""
        return False

    @property
    def _exponent(self) -> float | None:
        """p, if this is the plain ℓp norm."""
        return None

    def _l1_weights(self, size: int) -> Array | None:
        """The weights, if this is a weighted ℓ1 norm."""
        return None

    def _form(self, x: cp.Expression) -> Form:
        raise NotImplementedError

    def _value(self, x: Array) -> float:
        length = np.abs(x).max() or 1.0
        expression, constraints = self._form(cp.Constant(x / length))
        if constraints or expression.variables():
            return self._ball(len(x)).gauge(x)[0]
        return length * conic.value_of(expression).item()

    def _subgradient(self, x: Array) -> Array:
        """A g with gᵀx = R(x) and R*(g) ≤ 1."""
        return self._ball(len(x)).gauge(x)[1]

    def _ball(self, size: int) -> Body:
        return self._once(_unit_ball, size)

    def _once(self, compute: Callable[[Any, int], T], size: int) -> T:
        """`compute(self, size)`, remembered."""
        if (compute, size) not in self._remembered:
            self._remembered[compute, size] = compute(self, size)
        return self._remembered[compute, size]

    @cached_property
    def _remembered(self) -> dict[Any, Any]:
        return {}


def _unit_ball(norm: Values, size: int) -> Body:
    def constraints(x: cp.Variable) -> list[cp.Constraint]:
        expression, definitions = norm._form(x)
        return [expression <= 1, *definitions]

    return Body(constraints, size, f"the unit ball of {norm!r}")
