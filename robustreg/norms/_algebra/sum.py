"""R(x) + S(x) + …."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, total
from robustreg._support.types import EPSILON, Array, Form, Matrix
from robustreg.norms._algebra.image import LinearImage, composed
from robustreg.norms._algebra.stacking import stack
from robustreg.norms._euclidean import DualNewton
from robustreg.norms._group import GroupL2
from robustreg.norms._jacobian import Factor
from robustreg.norms._l1 import L1
from robustreg.norms._l2 import shrink
from robustreg.norms._linear import Flat, LinearMap, common_flat
from robustreg.norms._norm import KnownNorm, Norm
from robustreg.norms._weighted_l2 import shrink_weighted

_MOST_STEPS = 100


@dataclass(frozen=True)
class _Stages:
    """The terms of a sum, sorted by how their proxes combine."""

    sparse: list[L1]
    euclidean: float
    diagonal: list[Array]
    ellipsoids: list[tuple[Norm, Matrix]]
    others: list[Norm]

    @classmethod
    def of(cls, terms: Iterable[Norm]) -> "_Stages":
        sparse, euclidean, diagonal, ellipsoids, others = [], 0.0, [], [], []
        for term in terms:
            factor, plain = term._split()
            if isinstance(term, L1):
                sparse.append(term)
            elif plain._exponent == 2:
                euclidean += factor
            elif not (isinstance(plain, LinearImage) and plain._is_euclidean):
                others.append(term)
            elif plain._map.is_diagonal:
                diagonal.append(factor * plain._map.column_lengths)
            else:
                ellipsoids.append((term, factor * plain._map.matrix))
        return cls(sparse, euclidean, diagonal, ellipsoids, others)


class Sum(KnownNorm):
    """A sum of norms.

    Its prox is known when the terms are weighted ℓ1 norms, ℓ2 norms and at most one other
    absolute norm. It is then the three proxes in a row: ℓ1, the other, ℓ2. Each of them only
    enlarges the subdifferential of those before it, which is what makes that exact (Yu, 2013).
    A weighted ℓ2 norm and a group norm together count as one other. Terms ‖Fx‖₂ may be added to
    any of this, at the cost of an inner iteration.
    """

    def __init__(self, *norms: Norm) -> None:
        self.terms: tuple[Norm, ...] = tuple(
            term for norm in norms for term in (norm.terms if isinstance(norm, Sum) else [norm])
        )

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    def __reduce__(self) -> tuple[Any, ...]:
        return sum, (self.terms,)

    def _operand(self) -> str:
        return f"({self!r})"

    def _key(self) -> Hashable:
        return Sum, frozenset(Counter(self.terms).items())

    @property
    def is_absolute(self) -> bool:
        return all(term.is_absolute for term in self.terms)

    def _bind(self, axis: Axis) -> Norm:
        return add_up([term._bound(axis) for term in self.terms], axis.size)

    def _times(self, factor: float) -> Norm:
        return self if factor == 1 else Sum(*(term._times(factor) for term in self.terms))

    def _vanished(self) -> Norm:
        return add_up(term._vanished() for term in self.terms)

    def _on(self, positions: Any, size: int) -> Norm:
        if not any(isinstance(term._split()[1], LinearImage) for term in self.terms):
            return super()._on(positions, size)
        return add_up([term._on(positions, size) for term in self.terms], size)

    def _form(self, x: cp.Expression) -> Form:
        expressions, constraints = zip(*(term._form(x) for term in self.terms), strict=True)
        return sum(expressions[1:], expressions[0]), [c for some in constraints for c in some]

    def _value(self, x: Array) -> float:
        return sum(term._value(x) for term in self.terms)

    def _subgradient(self, x: Array) -> Array:
        return np.sum([term._subgradient(x) for term in self.terms], axis=0)

    def _dual_value(self, g: Array) -> float:
        if self._has_dual_newton(len(g)):
            units, balanced = self._once(_balanced, len(g))
            return balanced._newton.dual_bound(g / units)
        if (merged := self._once(_merged, len(g))) is not None:
            return merged._dual_value(g)
        return super()._dual_value(g)

    def _atom(self, g: Array) -> Array:
        """Dinkelbach's iteration: the prox of g at strength t gains more than t, if any can."""
        if (merged := self._once(_merged, len(g))) is not None:
            return merged._atom(g)
        g = np.where(self._pinned(len(g)), 0, g)
        if not self._has_jacobian or self._has_users_prox or not g.any():
            return super()._atom(g)
        atom = g / self._value(g)
        for _ in range(_MOST_STEPS):
            gain = float(g @ atom)
            candidate = self._prox(g, gain)
            size = self._value(candidate)
            if size == 0 or g @ candidate <= gain * size * (1 + 4 * EPSILON):
                break
            atom = candidate / size
        return atom

    def _free(self, size: int) -> Array:
        return np.all([term._free(size) for term in self.terms], axis=0)

    def _flat(self, size: int) -> Flat:
        return self._once(_flat, size)

    def _pinned(self, size: int) -> Array:
        return np.any([term._pinned(size) for term in self.terms], axis=0)

    def _barred(self, size: int) -> Array:
        return np.hstack([term._barred(size) for term in self.terms])

    def _formula(self, x: Formula) -> Formula:
        return total(term._formula(x) for term in self.terms)

    def _composition(self, size: int) -> tuple[Norm, LinearMap] | None:
        merged = self._once(_merged, size)
        return None if merged is None else merged._composition(size)

    @cached_property
    def _stages(self) -> _Stages:
        return _Stages.of(self.terms)

    @cached_property
    def _newton(self) -> DualNewton:
        """The iteration for the last term ‖Fx‖₂, beside all the others."""
        last, F = self._stages.ellipsoids[-1]
        at = self.terms.index(last)
        return DualNewton(add_up(self.terms[:at] + self.terms[at + 1 :]), F)

    def _absolute_part(self, x: Array, g: Array, step: float) -> tuple[Norm, Array]:
        if not self._stages.ellipsoids or not self._newton.rest.is_absolute:
            return self, g
        rest = self._newton.rest
        assert isinstance(rest, Norm)
        return rest, g - self._newton.subgradient(x + step * g, step)

    def _has_dual_newton(self, size: int) -> bool:
        if not (self._stages.ellipsoids and self._has_jacobian) or self._has_users_prox:
            return False
        return not self._newton.rest._flat(size).dimension

    @property
    def _has_jacobian(self) -> bool:
        stages = self._stages
        if stages.ellipsoids:
            return self._newton.rest._has_jacobian
        if stages.diagonal:
            are_groups = [isinstance(term._split()[1], GroupL2) for term in stages.others]
            return len(stages.diagonal) == 1 and are_groups in ([], [True])
        return len(stages.others) <= 1 and all(
            term._has_jacobian and (term.is_absolute or not stages.sparse) for term in stages.others
        )

    @property
    def _has_users_prox(self) -> bool:
        return any(term._has_users_prox for term in self.terms)

    @property
    def _can_restrict(self) -> bool:
        return all(term._can_restrict for term in self.terms)

    def _prox(self, v: Array, step: float) -> Array:
        if self._stages.ellipsoids and self._has_jacobian:
            return self._newton.prox(v, step)
        return super()._prox(v, step)

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        stages = self._stages
        if stages.ellipsoids:
            return self._newton.prox_factor(v, step)
        excess = np.abs(v) - step * sum(term._weights for term in stages.sparse)
        x, kept = np.copysign(np.maximum(excess, 0), v), excess >= 0
        if stages.diagonal or stages.others:
            x, factor = self._middle_stage(x, step)
            factor = factor if kept.all() else factor.within(kept)
        else:
            factor = Factor.diagonal(np.flatnonzero(kept))
        return shrink(x, factor, step * stages.euclidean) if stages.euclidean else (x, factor)

    def _middle_stage(self, v: Array, step: float) -> tuple[Array, Factor]:
        stages = self._stages
        if not stages.diagonal:
            return stages.others[0]._prox_factor(v, step)
        if not stages.others:
            return shrink_weighted(v, step * stages.diagonal[0])
        factor, groups = stages.others[0]._split()
        assert isinstance(groups, GroupL2)
        owners, weights = groups._by_feature(len(v))
        return shrink_weighted(v, step * stages.diagonal[0], owners, step * factor * weights)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return Sum(*(term._restrict(chosen, size) for term in self.terms))

    def _units(self, spread: Array) -> Array:
        stages = self._stages
        if stages.euclidean or len(stages.others) > 1:
            return super()._units(spread)
        return stages.others[0]._units(spread) if stages.others else spread

    def _rescale(self, units: Array) -> "Sum":
        return Sum(*(term._rescale(units) for term in self.terms))


def add_up(norms: Iterable[Norm], size: int | None = None) -> Norm:
    """The sum of `norms`, with multiples of one norm merged. The empty sum is `L1(0)`.

    With the `size` that they are bound to, all weighted ℓ1 norms are merged too.
    """
    terms = Sum(*norms).terms
    if len(terms) == 1:
        return terms[0]
    factors: dict[Norm, float] = {}
    for term in terms:
        factor, plain = term._split()
        factors[plain] = factors.get(plain, 0) + factor
    merged = [plain._times(factor) for plain, factor in factors.items() if plain != L1(0)]
    if size is not None:
        weights = [term._l1_weights(size) for term in merged]
        sparse = [w for w in weights if w is not None]
        others = [term for term, w in zip(merged, weights, strict=True) if w is None]
        if len(sparse) > 1 or (sparse and others and not any(isinstance(t, L1) for t in merged)):
            merged = [L1(np.sum(sparse, axis=0)), *others]
    return Sum(*merged) if len(merged) > 1 else merged[0] if merged else L1(0)


def _balanced(norm: Sum, size: int) -> tuple[Array, Sum]:
    """Units in which all the features cost about the same, and the norm in those units."""
    rest, F = norm._newton.rest, norm._stages.ellipsoids[-1][1]
    costs = np.abs(rest._subgradient(1.0 * ~norm._pinned(size))) + np.sqrt((F * F).sum(axis=0))
    units = norm._units(np.where(costs > 0, costs, costs.max()))
    return units, norm._rescale(units)


def _flat(norm: Sum, size: int) -> Flat:
    is_held = [term.is_absolute and not term._free(size).any() for term in norm.terms]
    if norm.is_absolute or any(is_held):
        return Flat(size)
    return common_flat([(term._free(size), term._flat(size)) for term in norm.terms])


def _merged(norm: Sum, size: int) -> Norm | None:
    """The sum as one norm of one matrix, which stacks those of the terms, where that is of use."""
    if norm.is_absolute or (norm._has_dual_newton(size) and not norm._flat(size).dimension):
        return None
    if (found := stack(norm.terms, size)) is None:
        return None
    outers, matrix = found
    merged = composed(add_up(outers, matrix.shape[0]), matrix)
    return merged if isinstance(merged._split()[1], LinearImage) else None
