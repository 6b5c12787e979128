"""Sets that limit only the sizes of the columns of Δ, with their multiples and intersections."""

from collections.abc import Hashable
from functools import cached_property, reduce
from operator import and_
from typing import Any, Self

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import flag, instance
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.norms.norm_ops import weighted
from robustreg.sets._algebra import SetMultiple, joined
from robustreg.sets._set import KnownSet, UncertaintySet, no_intersection
from robustreg.sets._size_support import SizeSupport
from robustreg.sets.effects import Effect, Reach, root_of_n, sample_factor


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

    def _weighted_norm(self, layout: Layout) -> Norm:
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

    def __and__(self, other: UncertaintySet) -> UncertaintySet:
        return Intersection(self, other) if isinstance(other, UncertaintySet) else NotImplemented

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
        return ScaledColumns(factor, self)

    def _effects(self, layout: Layout | None) -> list[Effect]:
        reach = self._reach
        if layout is not None:
            reach = norm_ops.bind(reach, Axis(layout.features.size))
        return [Reach(norm=self._row_norm(layout), reach=reach, per_sample=self.per_sample)]

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        z, measure = cp.Variable(delta.shape[1], nonneg=True), self._weighted_norm(layout)
        constraints = [*self._allowed(z), response == 0]
        for column in range(delta.shape[1]):
            size, definitions = norm_ops.form(measure, delta[:, column])
            constraints += [size <= z[column], *definitions]
        return constraints

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        sizes = np.array([*map(self._weighted_norm(layout)._value, delta.T)])
        return np.inf if response.any() else self._gauge(sizes) - 1

    def _statement(self) -> Formula:
        return self._condition(self._size_formula(formula("δⱼ", r"\delta_j")))


class ScaledColumns(SetMultiple, ColumnSet):
    """A multiple of a column set, which is a column set again and so can be intersected."""

    region: ColumnSet

    @property
    def norm(self) -> Norm:  # type: ignore[override]
        return self.region.norm

    @property
    def per_sample(self) -> bool:  # type: ignore[override]
        return self.region.per_sample

    def _resolve(self, features: Axis) -> Self:
        return self._with(region=self.region._resolve(features))

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        return self.region._allowed(z / self.factor) if self.factor else [z == 0]

    def _gauge(self, sizes: Array) -> float:
        if self.factor == 0:
            return np.inf if sizes.any() else 0.0
        return self.region._gauge(sizes / self.factor)

    @cached_property
    def _reach(self) -> Norm:
        return self.factor * self.region._reach


class Intersection(ColumnSet):
    """The disturbances that every one of several column sets allows."""

    _source = "the infimal convolution of the sets' reaches; Xu, Caramanis and Mannor, Theorem 4"

    def __init__(self, *sets: UncertaintySet) -> None:
        terms: list[ColumnSet] = []
        for region in sets:
            if not isinstance(region, ColumnSet):
                raise no_intersection(region)
            terms += region.terms if isinstance(region, Intersection) else [region]
        if len({term.norm for term in terms}) > 1:
            raise SpecificationError(
                f"&: the sets measure columns by {' and '.join(repr(t.norm) for t in terms)}. "
                "Give them the same norm."
            )
        self.terms: tuple[ColumnSet, ...] = tuple(terms)
        self.norm = terms[0].norm
        self.per_sample = all(term.per_sample for term in terms)

    def __repr__(self) -> str:
        return " & ".join(map(repr, self.terms))

    def _operand(self) -> str:
        return f"({self!r})"

    _as_summand = _operand

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce, (and_, self.terms)

    def _key(self) -> Hashable:
        return Intersection, frozenset(self.terms)

    def _resolve(self, features: Axis) -> "Intersection":
        return Intersection(*(term._resolve(features) for term in self.terms))

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        return Intersection(*(term._totals(n_samples) for term in self.terms))

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        return [constraint for term in self.terms for constraint in term._allowed(z)]

    def _gauge(self, sizes: Array) -> float:
        return max(term._gauge(sizes) for term in self.terms)

    def _statement(self) -> Formula:
        return joined("∩", r"\cap", self.terms)
