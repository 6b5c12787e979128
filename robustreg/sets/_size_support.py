"""The reach of any set that limits only the sizes of the columns, by conic duality."""

from __future__ import annotations

from operator import methodcaller
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from robustreg._conic.body import NEGLIGIBLE, Body
from robustreg._data.axis import Axis
from robustreg._render.formula import Formula
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms import L1, Norm, norm_ops
from robustreg.norms.norm_ops import AbsoluteNorm

if TYPE_CHECKING:
    from robustreg.sets._columns import ColumnSet

_PART_OF_RAY = 1e-3
"""A ray is found only roughly. Smaller components are left for the next ray to confirm."""


class SizeSupport(AbsoluteNorm):
    """h(x) = max |x|ᵀz over the sizes z that a column set allows, by conic duality.

    A feature whose size must be zero is free. One whose size is unbounded must have a zero
    coefficient, since the adversary could otherwise do unlimited harm.
    """

    def __init__(self, columns: ColumnSet) -> None:
        self.columns = columns

    def __repr__(self) -> str:
        return f"{self.columns._operand()}.reach()"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("reach"), (self.columns,)

    def _bind(self, axis: Axis) -> Norm:
        resolved = self.columns._resolve(axis)
        bound = self if resolved == self.columns else type(self)(resolved)
        return L1(0) if norm_ops.free(bound, axis.size).all() else bound

    def _sizes(self, size: int) -> Body:
        return self._once(_sizes_body, size)

    def _form(self, x: cp.Expression) -> Form:
        body, above = self._sizes(x.size), cp.Variable(x.size)
        expression, constraints = body.support_form(above / body.units)
        return expression, [cp.abs(cp.multiply(body.units, x)) <= above, *constraints]

    def _value(self, x: Array) -> float:
        return np.inf if x[self._pinned(len(x))].any() else float(self._subgradient(x) @ x)

    def _subgradient(self, x: Array) -> Array:
        x = np.where(self._free(len(x)) | self._pinned(len(x)), 0, x)
        return np.sign(x) * self._sizes(len(x)).farthest(np.abs(x)).point.clip(0) if x.any() else x

    def _gauge(self, sizes: Array) -> float:
        return np.inf if sizes[self._free(len(sizes))].any() else self._dual_value(sizes)

    def _dual_value(self, g: Array) -> float:
        return self._sizes(len(g)).gauge(np.where(self._pinned(len(g)), 0, np.abs(g)))[0]

    def _atom(self, g: Array) -> Array:
        g = np.where(self._pinned(len(g)), 0, g)
        return np.sign(g) * self._sizes(len(g)).gauge(np.abs(g))[1]

    def _free(self, size: int) -> Array:
        return self._once(_extents, size)[0]

    def _pinned(self, size: int) -> Array:
        return self._once(_extents, size)[1]

    def _formula(self, x: Formula) -> Formula:
        return self.columns._reach_formula(x)


def _sizes_body(support: SizeSupport, size: int) -> Body:
    columns = support.columns
    body = Body(lambda z: [z >= 0, *columns._allowed(z)], size, repr(columns))
    if body.is_empty():
        raise SpecificationError(
            f"uncertainty: {columns!r} is empty: no column sizes z ≥ 0 meet its constraints. "
            "Loosen them."
        )
    return body


def _extents(support: SizeSupport, size: int) -> tuple[Array, Array]:
    """Masks of the features whose size must be zero, and of those whose size is unbounded."""
    body = support._sizes(size)
    unbounded = np.zeros(size, bool)
    while (farthest := body.farthest(~unbounded / body.units)).is_ray:
        ray = np.where(unbounded, 0, farthest.point / body.units)
        unbounded |= ray >= _PART_OF_RAY * ray.max()
    positive = unbounded.copy()
    while (found := ~positive & (farthest.point / body.units > NEGLIGIBLE)).any():
        positive |= found
        if not positive.all():
            farthest = body.farthest(~positive / body.units)
    return ~positive, unbounded
