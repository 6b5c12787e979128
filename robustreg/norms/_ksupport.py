"""R(x) = the gauge of the hull of the unit vectors with at most k nonzero entries."""

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from robustreg._base.arguments import whole_number
from robustreg._base.formula import Formula, formula
from robustreg._base.types import EPSILON, Array, Form
from robustreg.norms._jacobian import Factor
from robustreg.norms._l2 import L2, shrink
from robustreg.norms._norm import AbsoluteNorm, Norm


class KSupport(AbsoluteNorm):
    """The k-support norm, whose atoms are the unit vectors with at most k nonzero entries.

    It runs from ℓ1 at k = 1 to ℓ2 at k = m. Its dual is the ℓ2 norm of the k largest entries.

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

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        """v minus its projection onto the dual ball.

        That projection multiplies the entries above some `top` by floor/top, lowers those between
        `floor` and `top` to `floor`, and keeps the rest. Each floor determines its top.
        """
        k, sizes = self.k, np.abs(v)
        ascending = np.sort(sizes)
        largest = ascending[::-1][:k]
        if np.count_nonzero(v) <= k or largest @ largest <= step**2:
            length = step if np.count_nonzero(v) <= k else np.inf
            return shrink(v, Factor.diagonal(np.flatnonzero(v)), length)
        sums, ranks = np.append(0, ascending[::-1].cumsum()), np.arange(k)

        def top_for(floor: float) -> float:
            above = max(k, len(v) - int(np.searchsorted(ascending, floor, side="right")))
            return floor + ((sums[above] - sums[:k] - floor * (above - ranks)) / (k - ranks)).min()

        def excess(floor: float) -> float:
            projected = np.maximum(largest * (floor / top_for(floor)), floor)
            return float(np.sqrt(projected @ projected) - step)

        floor = largest[-1]
        if excess(floor) > 0:
            floor = brentq(excess, 0, floor, xtol=np.finfo(float).tiny, rtol=4 * EPSILON)
        if floor >= ascending[-k - 1]:  # The k largest stand alone, and shrink as a group.
            chosen = np.argsort(-sizes)[:k]
            return shrink(v * np.isin(np.arange(len(v)), chosen), Factor.diagonal(chosen), step)
        top = top_for(floor)
        x = np.copysign(np.minimum(sizes * (1 - floor / top), (sizes - floor).clip(0)), v)
        return x, self._jacobian(v, floor, top)

    def _jacobian(self, v: Array, floor: float, top: float) -> Factor:
        """Differentiate the projection at a fixed ratio, then keep it on the dual sphere."""
        sizes, ratio = np.abs(v), floor / top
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
        own = Factor(used, np.arange(len(used)), scales, len(used), deflation)
        return own.beside(Factor.column(along))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return self

    def _l1_weights(self, size: int) -> Array | None:
        return np.ones(size) if self.k == 1 else None

    def _formula(self, x: Formula) -> Formula:
        latex = r"\lVert <x>\rVert^{\mathrm{sp}}_{<k>}"
        return formula("‖<x>‖_sp(<k>)", latex, x=x, k=self.k)
