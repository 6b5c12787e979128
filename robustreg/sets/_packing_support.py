"""The reach of a polytope Tz ≤ s in which no entry of T or s is negative."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array, Form
from robustreg.sets._size_support import SizeSupport

if TYPE_CHECKING:
    from robustreg.sets._polytope import Polytope


class Packing:
    """The sizes z ≥ 0 with Tz ≤ s, restated as `loads`·(z/units) ≤ 1 for the `limited` features.

    A feature's unit is the largest size that it can have, so each column of `loads` peaks at 1.
    """

    def __init__(self, T: Array, s: Array) -> None:
        self.free: Array = np.any(T[s == 0], axis=0)
        self.pinned: Array = ~np.any(T, axis=0)
        self.limited = np.flatnonzero(~self.free & ~self.pinned)
        shares = T[s > 0][:, self.limited] / s[s > 0, None]
        self.units = 1 / shares.max(axis=0, initial=0)
        self.loads = (shares * self.units)[shares.any(axis=1)]

    @cached_property
    def budgets(self) -> Array:
        """The rows of `loads` that involve several features. The units imply the others."""
        return self.loads[np.count_nonzero(self.loads, axis=1) > 1]

    def filled(self, gains: Array) -> Array:
        """The z that maximizes gainsᵀz under one budget at most: a continuous knapsack."""
        costs, taken = self.budgets.sum(axis=0), np.ones(len(self.limited))
        paid = np.flatnonzero(costs)
        order = paid[np.argsort(-(gains[self.limited] * self.units)[paid] / costs[paid])]
        spent = np.r_[0, costs[order].cumsum()][:-1]
        taken[order] = ((1 - spent) / costs[order]).clip(0, 1)
        return self.among_all(taken * self.units)

    def among_all(self, values: Array) -> Array:
        """A vector with these values at the limited features, and zeros elsewhere."""
        whole = np.zeros(len(self.free))
        whole[self.limited] = values
        return whole


class PackingSupport(SizeSupport):
    """Such a set holds all smaller sizes as it stands, so most questions need no solver."""

    def _packing(self, size: int) -> Packing:
        return self._once(_packing_of, size)

    def _form(self, x: cp.Expression) -> Form:
        packing = self._packing(x.size)
        zeros = [x[np.flatnonzero(packing.pinned)] == 0] if packing.pinned.any() else []
        if not packing.limited.size:
            return cp.Constant(0.0), zeros
        prices = cp.Variable(len(packing.loads))
        cover = sp.csr_array(packing.loads.T) @ prices
        scaled = cp.multiply(packing.units, x[packing.limited])
        return cp.sum(prices), [scaled <= cover, -scaled <= cover, prices >= 0, *zeros]

    def _subgradient(self, x: Array) -> Array:
        packing = self._packing(len(x))
        if len(packing.budgets) > 1:
            return super()._subgradient(x)
        return np.sign(x) * packing.filled(np.abs(x))

    def _dual_value(self, g: Array) -> float:
        packing = self._packing(len(g))
        return float((packing.loads @ (np.abs(g[packing.limited]) / packing.units)).max(initial=0))

    def _atom(self, g: Array) -> Array:
        packing = self._packing(len(g))
        if not packing.limited.size:
            return np.zeros(len(g))
        tightest = np.argmax(packing.loads @ (np.abs(g[packing.limited]) / packing.units))
        return np.sign(g) * packing.among_all(packing.loads[tightest] / packing.units)

    def _free(self, size: int) -> Array:
        return self._packing(size).free

    def _pinned(self, size: int) -> Array:
        return self._packing(size).pinned


def _packing_of(support: PackingSupport, size: int) -> Packing:
    return Packing(*cast("Polytope", support.columns)._limits())
