"""R(x) = the sum of the k largest wⱼ|xⱼ|."""

from __future__ import annotations

from bisect import bisect_left

import cvxpy as cp
import numpy as np

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import PerFeature, number, per_feature, times
from robustreg._support.types import Array, Form, PerFeatureLike
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm, Norm


class LargestEntries(AbsoluteNorm):
    """The dual ball is {g : |gⱼ| ≤ wⱼ, Σ |gⱼ|/wⱼ ≤ k}, which gives the atoms and the prox."""

    k: float
    weights: PerFeature
    _has_jacobian = True

    @property
    def _weights(self) -> PerFeature:
        return 1.0 if self.weights is None else self.weights

    @property
    def _divisors(self) -> Array:
        return np.where(self._weights > 0, self._weights, np.inf)

    def _value(self, x: Array) -> float:
        return float(self._subgradient(x) @ x)

    def _subgradient(self, x: Array) -> Array:
        shares = np.empty(len(x))
        shares[np.argsort(-self._weights * np.abs(x))] = (self.k - np.arange(len(x))).clip(0, 1)
        return shares * self._weights * np.sign(x)

    def _atom(self, g: Array) -> Array:
        sizes = np.abs(g) / self._divisors
        stands_out = sizes.max() * self.k > sizes.sum()
        shares = np.arange(len(g)) == sizes.argmax() if stands_out else 1 / self.k
        return shares * np.sign(g) / self._divisors

    def _free(self, size: int) -> Array:
        return np.full(size, self._weights == 0)

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return not of_atoms and isinstance(self._weights, float)

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        if self.k < size and np.ptp(self._weights):
            return None
        return float(np.linalg.norm(self._subgradient(np.ones(size)), p))

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        weights, inverse = step * self._weights, np.full(len(v), 1 / (step * self._divisors))
        magnitudes = np.abs(v)

        def shares(level: float) -> Array:
            """The projection onto the dual ball, over w, if the k-th largest wⱼ|xⱼ| is `level`."""
            return np.minimum(np.maximum((magnitudes - level * inverse) * inverse, 0), 1)

        if shares(0).sum() <= self.k:
            excess = magnitudes - weights
            return np.copysign(excess.clip(0), v), Factor.diagonal(np.flatnonzero(excess >= 0))
        # The total share falls piecewise linearly with the level. Find the piece where it is k.
        enters, fills = weights * magnitudes, weights * (magnitudes - weights)
        knots = np.sort(np.concatenate([[0], enters, fills[fills > 0]]))
        at = bisect_left(knots, True, hi=len(knots) - 1, key=lambda k: shares(k).sum() <= self.k)
        middle = (knots[at - 1] + knots[at]) / 2
        tied = (enters > middle) & (fills < middle)
        slope = np.where(tied, inverse, 0)
        level = middle + (shares(middle).sum() - self.k) / (slope @ slope or np.inf)
        x = np.where(tied, level * inverse, magnitudes - np.where(fills >= middle, weights, 0))
        together = Factor.column(np.sign(v) * slope / (np.linalg.norm(slope) or 1))
        return np.copysign(x, v), Factor.diagonal(np.flatnonzero(~tied)).beside(together)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self if isinstance(self._weights, float) else TopK(self.k, self._weights[chosen])

    def _units(self, spread: Array) -> Array:
        return spread

    def _rescale(self, units: Array) -> Norm:
        return TopK(self.k, self._weights / units)


class TopK(LargestEntries):
    """The sum of the k largest wⱼ|xⱼ|. It is the reach of a `Cardinality` set.

    Parameters
    ----------
    k : float
        How many entries count. With k = 2.5, half of the third largest counts.
    weights : float, array_like of shape (n_features,) or mapping, optional
        A number, one for each feature, or a mapping from column names. By default all are 1.

    Examples
    --------
    >>> TopK(2.5)([1, -4, 2, 3])
    8.0
    """

    def __init__(self, k: float, weights: PerFeatureLike | None = None) -> None:
        self.k = number(k, "TopK: k", above=0)
        self.weights = None if weights is None else per_feature(weights, "TopK: weights")

    def _bind(self, axis: Axis) -> Norm:
        resolved = axis.resolve(self.weights, "TopK: weights")
        return self if resolved is self.weights else TopK(self.k, resolved)

    def _times(self, factor: float) -> Norm:
        if factor == 1 or self._has_own_methods:
            return super()._times(factor)
        return TopK(self.k, times(factor, self._weights))

    def _form(self, x: cp.Expression) -> Form:
        # CVXPY's sum_largest is wrong for k > m, and fails for a fractional k.
        level, sizes = cp.Variable(nonneg=True), cp.abs(cp.multiply(self._weights, x))
        return min(self.k, x.size) * level + cp.sum(cp.pos(sizes - level)), []

    def _l1_weights(self, size: int) -> Array | None:
        return np.full(size, self._weights) if self.k >= size else None

    def _formula(self, x: Formula) -> Formula:
        templates = "top_<k>(<x>)", r"\operatorname{top}_{<k>}(<x>)"
        size = formula("|<x>|", r"\lvert <x>\rvert", x=x)
        if isinstance(self._weights, float):
            return formula(*templates, k=self.k, x=size).times(self._weights)
        weighted = formula("<c>∘<x>", r"<c>\circ <x>", c=symbol("c", self.weights), x=size)
        return formula(*templates, k=self.k, x=weighted)
