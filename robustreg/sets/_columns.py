"""Sets that limit only the sizes of the columns of Δ, and the reach of any such set."""

from functools import cached_property
from operator import methodcaller
from typing import Any, Self

import cvxpy as cp
import numpy as np

from robustreg._conic.body import NEGLIGIBLE, Body
from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import flag, instance
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms import L1, Norm, norm_ops
from robustreg.norms.norm_ops import AbsoluteNorm, weighted
from robustreg.sets._set import KnownSet, UncertaintySet, _algebra
from robustreg.sets.effects import Effect, Reach, root_of_n, sample_factor

_PART_OF_RAY = 1e-3
"""A ray is found only roughly. Smaller components are left for the next ray to confirm."""


class MeasuredSet(KnownSet):
    """A set whose disturbances are measured over the rows by `norm`, in total or per sample."""

    norm: Norm
    per_sample: bool

    def _measure_by(self, norm: Any, per_sample: Any) -> None:
        who = type(self).__name__
        self.norm = instance(norm, Norm, f"{who}: norm", "a norm such as L2()")
        self.per_sample = flag(per_sample, f"{who}: per_sample")
        if self.per_sample and norm_ops.exponent(norm_ops.split(self.norm)[1]) is None:
            raise SpecificationError(
                f"{who}: per_sample=True needs an ℓp norm, but norm is {norm!r}. Give a total."
            )

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        if not self.per_sample:
            return self
        return self._with(per_sample=False)._times(sample_factor(self.norm, n_samples))

    def _row_norm(self, layout: Layout | None) -> Norm:
        if layout is None:
            return self.norm
        return norm_ops.bind_to_rows(self.norm, layout, f"{type(self).__name__}: norm")

    def _ruler(self, layout: Layout) -> Norm:
        """The norm that measures a disturbance of the layout's rows, weights included."""
        factor, plain = norm_ops.split(self._row_norm(layout))
        return norm_ops.times(weighted(plain, layout.weights), factor)

    def _size_formula(self, disturbance: Formula) -> Formula:
        size, root = norm_ops.formula(self.norm, disturbance), root_of_n(self.norm)
        if not self.per_sample or root == 1:
            return size
        return formula("<size>/<root>", size=size.grouped(), root=root)


class ColumnSet(MeasuredSet):
    """The Δ whose vector z of column sizes is allowed. The reach is max |x|ᵀz over allowed z.

    A subclass states the allowed z. It overrides `_reach` and `_gauge` if it has closed forms.
    """

    def _resolve(self, features: Axis) -> Self:
        """The same set with names turned into positions, once it is known to fit."""
        raise NotImplementedError

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        """Constraints on the sizes z ≥ 0. If they allow z, they allow all smaller sizes."""
        raise NotImplementedError

    def _condition(self, size: Formula) -> Formula:
        """The definition, given the formula of the size of column j."""
        raise NotImplementedError

    def _reach_formula(self, x: Formula) -> Formula:
        latex = r"\max_{z\in <Z>}\lvert <x>\rvert^\top z"
        return formula("max_{z∈<Z>} |<x>|ᵀz", latex, x=x, Z=symbol("Z", self))

    @cached_property
    def _reach(self) -> Norm:
        return SizeSupport(self)

    def _gauge(self, sizes: Array) -> float:
        """The least t such that `sizes` is allowed in t times the set."""
        return SizeSupport(self)._gauge(sizes)

    def _bind(self, layout: Layout) -> UncertaintySet:
        self._row_norm(layout)
        return self._resolve(layout.features)._totals(layout.n_samples)

    def _times(self, factor: float) -> UncertaintySet:
        return _algebra().ScaledColumns(factor, self)

    def _effects(self, layout: Layout | None) -> list[Effect]:
        reach = (
            self._reach
            if layout is None
            else norm_ops.bind(self._reach, Axis(layout.features.size))
        )
        return [Reach(norm=self._row_norm(layout), reach=reach, per_sample=self.per_sample)]

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        z, ruler = cp.Variable(delta.shape[1], nonneg=True), self._ruler(layout)
        constraints = [*self._allowed(z), response == 0]
        for column in range(delta.shape[1]):
            size, definitions = norm_ops.form(ruler, delta[:, column])
            constraints += [size <= z[column], *definitions]
        return constraints

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        sizes = np.array([*map(self._ruler(layout)._value, delta.T)])
        return np.inf if response.any() else self._gauge(sizes) - 1

    def _statement(self) -> Formula:
        return self._condition(self._size_formula(formula("δⱼ", r"\delta_j")))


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
        bound = self if resolved == self.columns else SizeSupport(resolved)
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
