"""R(x) = the gauge of the hull of the unit vectors with at most k nonzero entries."""

from __future__ import annotations

from bisect import bisect_left
from math import sqrt

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import whole_number
from robustreg._support.types import EPSILON, TINY, Array, Form
from robustreg.norms._jacobian import Factor
from robustreg.norms._l2 import L2, shrink
from robustreg.norms._norm import AbsoluteNorm, Norm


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
        self._ascending, self._k, self._radius = np.sort(sizes), min(k, len(sizes)), radius
        # Summing from the small end keeps entries that the largest would round away.
        self._tails = np.append(0, self._ascending.cumsum())[::-1]
        # The searches read single entries, which lists give several times faster than arrays.
        largest = self._ascending[::-1][: self._k]
        self._largest: list[float] = largest.tolist()
        self._first_tails: list[float] = self._tails[: self._k].tolist()
        self._squares_before: list[float] = [0.0, *(largest**2).cumsum().tolist()]

    def levels(self) -> tuple[float, float]:
        """The floor and the top."""
        k, length = self._k, sqrt(self._squares_before[-1])
        if length <= self._radius:
            return self._largest[0] or 1.0, self._largest[0] or 1.0
        ratio = self._radius / length
        runner_up = self._ascending[-k - 1] if k < len(self._ascending) else 0.0
        if runner_up <= ratio * self._largest[-1]:  # Then the k largest only shrink.
            top = min(filter(None, self._largest))
            return ratio * top, top
        floor = self._largest[-1]
        if self._excess(floor) > 0:
            floor = brentq(self._excess, 0, floor, xtol=TINY, rtol=4 * EPSILON)
        return floor, self._top(floor)[0]

    def _top(self, floor: float) -> tuple[float, int]:
        """The top, and the number of entries above it. The others share the places that remain."""
        k, tails, largest = self._k, self._first_tails, self._largest
        above = max(k, len(self._ascending) - int(self._ascending.searchsorted(floor, "right")))
        below = float(self._tails[above])

        def top(n_high: int) -> float:
            return floor + (tails[n_high] - below - floor * (above - n_high)) / (k - n_high)

        n_high = bisect_left(range(k - 1), True, key=lambda at: largest[at] <= top(at))
        return max(top(n_high), floor), n_high

    def _excess(self, floor: float) -> float:
        top, n_high = self._top(floor)
        high = (floor / top) ** 2 * self._squares_before[n_high]
        return sqrt(high + (self._k - n_high) * floor**2) - self._radius


def _magnitudes(v: Array) -> Array:
    """|v|, without entries so small that a ratio of two of them would have no digits."""
    sizes = np.abs(v)
    sizes[sizes < TINY / EPSILON**2] = 0
    return sizes


def _lowered(v: Array, sizes: Array, floor: float, top: float) -> Array:
    """v minus its projection."""
    return np.copysign(np.minimum(sizes * (1 - floor / top), np.maximum(sizes - floor, 0)), v)
