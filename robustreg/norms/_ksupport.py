"""R(x) = the gauge of the hull of the unit vectors with at most k nonzero entries."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from math import sqrt

import cvxpy as cp
import numpy as np

from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import whole_number
from robustreg._support.types import EPSILON, TINY, Array, Form
from robustreg.norms._jacobian import Factor
from robustreg.norms._l2 import L2, shrink
from robustreg.norms._norm import AbsoluteNorm, Norm

_MOST_STEPS = 200
"""Newton's method takes about three. Bisection alone would take these."""


class KSupport(AbsoluteNorm):
    """The k-support norm, whose atoms are the unit vectors with at most k nonzero entries.

    It runs from ℓ1 at k = 1 to ℓ2 at k = m. Its dual is the ℓ2 norm of the k largest entries.

    Parameters
    ----------
    k : int
        The number of nonzero entries in an atom. At least 1.

    References
    ----------
    Argyriou, Foygel and Srebro (2012). Sparse prediction with the k-support norm. NeurIPS 25.

    Examples
    --------
    >>> KSupport(2)([3, 0, 4])
    5.0
    """

    _has_jacobian = True

    def __init__(self, k: int) -> None:
        self.k = whole_number(k, "KSupport: k")

    def _form(self, x: cp.Expression) -> Form:
        # R(x)² is the least Σ xⱼ²/θⱼ over 0 ≤ θ ≤ 1 with Σθ ≤ k. Here shares = θ·R(x).
        value, shares, terms = cp.Variable(), cp.Variable(x.size), cp.Variable(x.size)
        return value, [
            cp.SOC(shares + terms, cp.vstack([2 * x, shares - terms]), axis=0),
            shares <= value,
            cp.sum(shares) <= min(self.k, x.size) * value,
            cp.sum(terms) <= value,
        ]

    def _value(self, x: Array) -> float:
        return float(self._subgradient(x) @ x)

    def _subgradient(self, x: Array) -> Array:
        """The largest entries keep their size, and the rest share the places that are left."""
        k, descending = min(self.k, len(x)), np.sort(np.abs(x))[::-1]
        shared = (descending[::-1].cumsum()[::-1][:k] / (k - np.arange(k))).min()
        length = np.linalg.norm(np.maximum(descending[:k], shared))
        return np.sign(x) * np.maximum(np.abs(x), shared) / (length or 1.0)

    def _atom(self, g: Array) -> Array:
        largest, atom = np.argsort(-np.abs(g))[: self.k], np.zeros(len(g))
        atom[largest] = L2()._atom(g[largest])
        return atom

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        return self.k == 1 or (of_atoms and p == 2)

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        return 1.0 if self.k >= size and p == 2 else super()._extreme_subgradient_length(size, p)

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        return 1.0 if p == 2 or self.k == 1 else None

    def _prox(self, v: Array, step: float) -> Array:
        sizes = _magnitudes(v)
        return _lowered(v, sizes, *_Projection(sizes, self.k, step).levels())

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        sizes = _magnitudes(v)
        floor, top = _Projection(sizes, self.k, step).levels()
        x = _lowered(v, sizes, floor, top)
        if np.count_nonzero(x) <= self.k:  # These stand alone, and shrink as a group.
            return shrink(np.where(x, v, 0), Factor.diagonal(x.nonzero()[0]), step)
        return x, self._jacobian(v, sizes, floor, top)

    def _jacobian(self, v: Array, sizes: Array, floor: float, top: float) -> Factor:
        """Differentiate the projection at a fixed ratio, then keep it on the dual sphere."""
        ratio = floor / top
        used = np.flatnonzero(sizes > floor)
        is_high, signs = sizes[used] > top, np.sign(v[used])
        n_high = int(is_high.sum())
        n_middle, places = max(len(used) - n_high, 1), max(self.k - n_high, 0)
        pooling = n_middle / (n_middle + (1 / ratio - 1) * places)
        normal = np.where(is_high, ratio * v[used], signs * floor * places / n_middle)
        moved, along = np.where(is_high, ratio, pooling) * normal, np.zeros(len(v))
        along[used] = moved / np.sqrt(normal @ moved)
        deflation = np.where(is_high, 0, signs) * np.sqrt((1 - np.sqrt(1 - pooling)) / n_middle)
        scales = np.where(is_high, np.sqrt(1 - ratio), 1.0)
        own = Factor(used, np.arange(len(used)), scales, len(used), (deflation[:, None],))
        return own.beside(Factor.column(along))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self

    def _l1_weights(self, size: int) -> Array | None:
        return np.ones(size) if self.k == 1 else None

    def _formula(self, x: Formula) -> Formula:
        latex = r"\lVert <x>\rVert^{\mathrm{sp}}_{<k>}"
        return formula("‖<x>‖_sp(<k>)", latex, x=x, k=self.k)


class _Projection:
    """The projection of a vector with entries of these `sizes` onto the dual ball of `radius`.

    It multiplies the entries above some `top` by floor/top, lowers those between `floor` and `top`
    to `floor`, and keeps the rest. Each floor determines its top, in a few steps on running sums.
    """

    def __init__(self, sizes: Array, k: int, radius: float) -> None:
        ascending, self._k, self._radius = np.sort(sizes), min(k, len(sizes)), float(radius)
        # The searches read single entries, which views give several times faster than arrays.
        # Summing from the small end keeps entries that the largest would round away.
        self._ascending: Sequence[float] = ascending.data
        self._sums: Sequence[float] = ascending.cumsum().data
        self._largest: list[float] = ascending[::-1][: self._k].tolist()
        self._squares_before = [0.0, *accumulate(size * size for size in self._largest)]

    def levels(self) -> tuple[float, float]:
        """The floor and the top, by Newton's method inside a bracket."""
        k, length = self._k, sqrt(self._squares_before[-1])
        if length <= self._radius:
            return self._largest[0] or 1.0, self._largest[0] or 1.0
        ratio = self._radius / length
        runner_up = self._ascending[-k - 1] if k < len(self._ascending) else 0.0
        if runner_up <= ratio * self._largest[-1]:  # Then the k largest only shrink.
            top = min(filter(None, self._largest))
            return ratio * top, top
        if not self._radius:
            return 0.0, self._largest[0]
        low, high = 0.0, min(self._largest[-1], self._radius / sqrt(k))
        floor = high
        for _ in range(_MOST_STEPS):
            top, length, slope = self._at(floor)
            low, high = (low, floor) if length > self._radius else (floor, high)
            step = (length - self._radius) / slope
            if min(abs(step), high - low) <= 2 * EPSILON * floor:
                break
            floor = floor - step if low < floor - step < high else (low + high) / 2
        return floor, top

    def _at(self, floor: float) -> tuple[float, float, float]:
        """The top for this floor, the projection's dual norm, and the slope of that in the floor.

        The entries that are not above the top share the places that remain.
        """
        k, sums, largest, size = self._k, self._sums, self._largest, len(self._sums)
        above = max(k, size - bisect_right(self._ascending, floor))
        below = sums[size - above - 1] if above < size else 0.0

        def top_for(n_high: int) -> float:
            return floor + (sums[-1 - n_high] - below - floor * (above - n_high)) / (k - n_high)

        n_high = bisect_left(range(k - 1), True, key=lambda at: largest[at] <= top_for(at))
        top, places = max(top_for(n_high), floor), k - n_high
        high = self._squares_before[n_high] / top / top
        factor = sqrt(high + places)
        return top, floor * factor, factor + high * floor / top * (above - k) / places / factor


def _magnitudes(v: Array) -> Array:
    """|v|, without entries so small that a ratio of two of them would have no digits."""
    sizes = np.abs(v)
    sizes[sizes < TINY / EPSILON**2] = 0
    return sizes


def _lowered(v: Array, sizes: Array, floor: float, top: float) -> Array:
    """v minus its projection."""
    return np.copysign(np.minimum(sizes * (1 - floor / top), np.maximum(sizes - floor, 0)), v)
