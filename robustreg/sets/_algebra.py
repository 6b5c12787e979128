"""Sets that are made from other sets: sums, multiples and intersections."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property, reduce
from operator import and_, mul
from typing import Any, Self

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import Norm
from robustreg.sets import _conic_defaults as defaults
from robustreg.sets._columns import ColumnSet
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets.effects import Effect, Piece
from robustreg.sets.noise import Noise


class SetSum(KnownSet):
    """The sums of one disturbance from each of the terms. Their balls add."""

    def __init__(self, *sets: UncertaintySet) -> None:
        self.terms = tuple(term for summand in sets for term in summand._summands())

    def __repr__(self) -> str:
        return " + ".join(
            term._operand() if isinstance(term, Intersection) else repr(term) for term in self.terms
        )

    def _operand(self) -> str:
        return f"({self!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return sum, (self.terms,)

    def _key(self) -> Hashable:
        return SetSum, frozenset(Counter(self.terms).items())

    def _summands(self) -> tuple[UncertaintySet, ...]:
        return self.terms

    def _bind(self, layout: Layout) -> UncertaintySet:
        return SetSum(*(term._bind(layout) for term in self.terms))

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        return SetSum(*(term._totals(n_samples) for term in self.terms))

    def _times(self, factor: float) -> UncertaintySet:
        return SetSum(*(term._times(factor) for term in self.terms))

    def _effects(self, layout: Layout | None) -> list[Effect]:
        return [effect for term in self.terms for effect in term._effects(layout)]

    def _noise(self, layout: Layout) -> list[Noise] | None:
        terms = [term._noise(layout) for term in self.terms]
        return None if None in terms else [noise for term in terms for noise in term or ()]

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        parts = [(cp.Variable(delta.shape), cp.Variable(response.shape)) for _ in self.terms]
        constraints = [delta == sum(p[0] for p in parts), response == sum(p[1] for p in parts)]
        for term, part in zip(self.terms, parts, strict=True):
            constraints += term._define(*part, layout)
        return constraints

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        return defaults.distance(self, delta, response, layout)  # The split must be searched for.

    def _statement(self) -> Formula:
        return _joined("+", "+", self.terms)


class _Multiple(UncertaintySet):
    """`factor` times a set that has no radius to multiply."""

    def __init__(self, factor: float, region: UncertaintySet) -> None:
        self.factor = factor
        self.region = region

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.region._operand()}"

    def _operand(self) -> str:
        return f"({self!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return mul, (self.factor, self.region)

    @property
    def _source(self) -> str:
        return self.region._source

    def _times(self, factor: float) -> UncertaintySet:
        return self.region._times(factor * self.factor)

    def _totals(self, n_samples: float | None) -> UncertaintySet:
        return self.region._totals(n_samples)._times(self.factor)

    def _noise(self, layout: Layout) -> list[Noise] | None:
        terms = self.region._noise(layout) if self.factor else []
        return terms and [noise.times(self.factor) for noise in terms]

    def _statement(self) -> Formula:
        return formula("{<set>}", r"\{<set>\}", set=self.region._statement()).times(self.factor)


class ScaledSet(_Multiple):
    def _bind(self, layout: Layout) -> UncertaintySet:
        return ScaledSet(self.factor, self.region._bind(layout))

    def _effects(self, layout: Layout | None) -> list[Effect]:
        return [effect.times(self.factor) for effect in self.region._effects(layout)]

    def _define(
        self, delta: cp.Expression, response: cp.Expression, layout: Layout
    ) -> list[cp.Constraint]:
        if self.factor == 0:
            return [delta == 0, response == 0]
        return self.region._define(delta / self.factor, response / self.factor, layout)

    def _excess(self, delta: Array, response: Array, layout: Layout) -> float:
        if self.factor == 0:
            return np.inf if delta.any() or response.any() else 0.0
        return self.region._excess(delta / self.factor, response / self.factor, layout)

    def _realize(self, pieces: list[Piece], coef: Array, layout: Layout) -> list[Piece]:
        return super()._realize(pieces, coef, layout) if self.factor else []


class ScaledColumns(_Multiple, ColumnSet):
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
                raise SpecificationError(
                    f"&: {region!r} is not a column set, so it cannot be intersected. Use "
                    "FeatureWise, NormCoupled, Polytope, Cardinality or ConvexCoupled."
                )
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
        return _joined("∩", r"\cap", self.terms)


def _joined(text: str, latex: str, sets: tuple[UncertaintySet, ...]) -> Formula:
    braced = [formula("{<set>}", r"\{<set>\}", set=region._statement()) for region in sets]
    return reduce(lambda a, b: formula(f"<a> {text} <b>", f"<a> {latex} <b>", a=a, b=b), braced)
