"""R(x) + S(x) + …."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, total
from robustreg._support.types import EPSILON, Array, Form
from robustreg.norms._jacobian import Factor
from robustreg.norms._l1 import L1
from robustreg.norms._l2 import shrink
from robustreg.norms._norm import KnownNorm, Norm

_MOST_STEPS = 100


class Sum(KnownNorm):
    """A sum of norms.

    Its prox is known when the terms are weighted ℓ1 norms, ℓ2 norms and at most one other
    absolute norm. It is then the three proxes in a row: ℓ1, the other, ℓ2. Each of them only
    enlarges the subdifferential of those before it, which is what makes that exact.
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
        return add_up([term._bind(axis) for term in self.terms], axis.size)

    def _with_terms(self, groups: Any) -> Norm:
        return Sum(*(term._with_terms(groups) for term in self.terms))

    def _times(self, factor: float) -> Norm:
        return self if factor == 1 else Sum(*(term._times(factor) for term in self.terms))

    def _form(self, x: cp.Expression) -> Form:
        expressions, constraints = zip(*(term._form(x) for term in self.terms), strict=True)
        return sum(expressions[1:], expressions[0]), [c for some in constraints for c in some]

    def _value(self, x: Array) -> float:
        return sum(term._value(x) for term in self.terms)

    def _subgradient(self, x: Array) -> Array:
        return np.sum([term._subgradient(x) for term in self.terms], axis=0)

    def _atom(self, g: Array) -> Array:
        """Dinkelbach's iteration: the prox of g at strength t gains more than t, if any can."""
        if not self._has_jacobian or not g.any():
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

    def _flat(self, size: int) -> Array:
        if any(not term._flat(size).size and not term._free(size).any() for term in self.terms):
            return np.zeros((size, 0))
        return super()._flat(size)

    def _pinned(self, size: int) -> Array:
        return np.any([term._pinned(size) for term in self.terms], axis=0)

    def _barred(self, size: int) -> Array:
        return np.hstack([term._barred(size) for term in self.terms])

    def _formula(self, x: Formula) -> Formula:
        return total(term._formula(x) for term in self.terms)

    @cached_property
    def _stages(self) -> tuple[list[L1], list[Norm], float]:
        """The ℓ1 terms, the other terms, and the total weight of the ℓ2 terms."""
        rest = [term for term in self.terms if not isinstance(term, L1)]
        euclidean = [term._split()[0] for term in rest if term._split()[1]._exponent == 2]
        others = [term for term in rest if term._split()[1]._exponent != 2]
        return [term for term in self.terms if isinstance(term, L1)], others, sum(euclidean)

    @property
    def _has_jacobian(self) -> bool:
        others = self._stages[1]
        return len(others) <= 1 and all(term._has_jacobian for term in others)

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        sparse, others, euclidean = self._stages
        excess = np.abs(v) - step * sum(term._weights for term in sparse)
        x = np.copysign(np.maximum(excess, 0), v)
        factor = Factor.diagonal(np.flatnonzero(excess >= 0))
        for term in others:
            x, factor = term._prox_factor(x, step)
            factor = factor.within(excess >= 0)
        return shrink(x, factor, step * euclidean) if euclidean else (x, factor)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return Sum(*(term._restrict(chosen, size) for term in self.terms))

    def _units(self, spread: Array) -> Array:
        _, others, euclidean = self._stages
        return others[0]._units(spread) if others and not euclidean else super()._units(spread)

    def _rescale(self, units: Array) -> Norm:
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
