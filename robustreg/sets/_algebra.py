"""Sets that are made from other sets: sums and multiples."""

from collections import Counter
from collections.abc import Hashable
from functools import reduce
from operator import mul
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.types import Array
from robustreg.sets import _conic_defaults as defaults
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets.effects import Effect
from robustreg.sets.noise import Noise
from robustreg.sets.piece import Piece


class SetSum(KnownSet):
    """The sums of one disturbance from each of the terms. Their balls add."""

    def __init__(self, *sets: UncertaintySet) -> None:
        self.terms = tuple(term for summand in sets for term in summand._summands())

    def __repr__(self) -> str:
        return " + ".join(term._as_summand() for term in self.terms)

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
        return joined("+", "+", self.terms)


class SetMultiple(UncertaintySet):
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


class ScaledSet(SetMultiple):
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


def joined(text: str, latex: str, sets: tuple[UncertaintySet, ...]) -> Formula:
    braced = [formula("{<set>}", r"\{<set>\}", set=region._statement()) for region in sets]
    return reduce(lambda a, b: formula(f"<a> {text} <b>", f"<a> {latex} <b>", a=a, b=b), braced)
