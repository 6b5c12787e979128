"""S(Dx): what follows from the norm S and the matrix D."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._conic import conic
from robustreg._support.matrices import dense
from robustreg._support.types import EPSILON, Array, Form, Matrix
from robustreg.norms._euclidean import DualNewton
from robustreg.norms._jacobian import Factor
from robustreg.norms._l1 import L1
from robustreg.norms._linear import Flat, LinearMap, NullFlat, selection
from robustreg.norms._norm import KnownNorm, Norm
from robustreg.norms._topk import TopK
from robustreg.norms._weighted_l2 import shrink_weighted

_HELD = 1e-12
"""Where a weight is infinite, an entry of Dx this small next to its terms is a rounded zero."""


class LinearImage(KnownNorm):
    """The mathematics of S(Dx). A subclass gives S as `_outer`, and D as `_map`."""

    @property
    def _outer(self) -> Norm:
        raise NotImplementedError

    @cached_property
    def _map(self) -> LinearMap:
        raise NotImplementedError

    @property
    def is_absolute(self) -> bool:
        return self._outer.is_absolute and self._map.is_diagonal

    @property
    def _is_euclidean(self) -> bool:
        return self._outer._exponent == 2

    @cached_property
    def _core(self) -> tuple[Norm, LinearMap]:
        """S and D, without the rows of D that are zero or that S ignores."""
        outer, size = self._outer, self._map.shape[0]
        needed = ~outer._free(size) & ((self._map.row_counts > 0) | (not outer.is_absolute))
        rows = np.flatnonzero(needed)
        if len(rows) == size:
            return outer, self._map
        return outer._restrict(rows, size) if rows.size else L1(0), self._map.rows(rows)

    def _composition(self, size: int) -> tuple[Norm, LinearMap]:
        return self._core

    def _on(self, positions: Any, size: int) -> Norm:
        return composed(self._outer, self._map.matrix @ selection(np.array(positions), size))

    def _vanished(self) -> Norm:
        outer = self._outer._vanished()
        return outer if outer == L1(0) else composed(outer, self._map)

    def _form(self, x: cp.Expression) -> Form:
        return self._outer._form(self._map.matrix @ x)

    def _image(self, x: Array) -> Array:
        D = self._map.matrix
        image, held = D @ x, self._outer._pinned(D.shape[0])
        if self._is_euclidean:  # No vector of doubles lies nearer to the null space than this.
            rounding = EPSILON * (self._map.column_lengths @ np.abs(x))
            return image if image @ image > rounding**2 else 0 * image
        if held.any():
            image[held & (np.abs(image) <= _HELD * (abs(D) @ np.abs(x)).max())] = 0
        return image

    def _value(self, x: Array) -> float:
        return self._outer._value(self._image(x))

    def _subgradient(self, x: Array) -> Array:
        return self._outer._subgradient(self._image(x)) @ self._map.matrix

    @property
    def _is_invertible(self) -> bool:
        """Whether z = Dx can take the place of x, with S or the ℓ2 norm as the norm of z."""
        outer, D = self._core
        return (self._is_euclidean or D.row_space.is_onto) and not outer._flat(D.shape[0]).dimension

    def _multipliers(self, g: Array) -> Array:
        """The w with gᵀx = wᵀz for that z."""
        rows = self._core[1].row_space
        w = rows.least_squares(g)
        return rows.whitened(w, inverse=True) if self._is_euclidean else w[np.argsort(rows.rows)]

    def _dual_value(self, g: Array) -> float:
        """The least S*(w) with Dᵀw = g."""
        outer, D = self._core
        if not D.used.any() or not g.any():
            return 0.0
        if self._is_invertible:
            return outer._dual_value(self._multipliers(g))
        if outer._flat(D.shape[0]).dimension:
            return super()._dual_value(g)
        return _least_dual_value(outer, D, g)

    def _atom(self, g: Array) -> Array:
        outer, D = self._core
        if not D.used.any():
            return np.zeros(len(g))
        if not self._is_invertible:
            return super()._atom(g)
        rows, z = D.row_space, outer._atom(self._multipliers(g))
        z = rows.whitened(z, inverse=True) if self._is_euclidean else z[rows.rows]
        return self._flat(len(g)).removed_from(rows.preimage(z))

    def _euclidean_gain(self, size: int) -> float:
        D = self._map
        gain = D.column_lengths.max() if D.is_diagonal else np.linalg.norm(dense(D.matrix), 2)
        return self._outer._euclidean_gain(D.shape[0]) * float(gain)

    def _free(self, size: int) -> Array:
        return ~self._core[1].used

    def _flat(self, size: int) -> Flat:
        return self._null_space

    @cached_property
    def _null_space(self) -> Flat:
        outer, D = self._core
        inner = outer._flat(D.shape[0])
        if self.is_absolute or not D.used.any():
            return Flat(D.shape[1])
        return super()._flat(D.shape[1]) if inner.dimension else NullFlat(D.row_space)

    def _pinned(self, size: int) -> Array:
        held = self._outer._pinned(self._map.shape[0]) & (self._map.row_counts == 1)
        return self._map.rows(np.flatnonzero(held)).used

    def _barred(self, size: int) -> Array:
        D, n_rows = self._map.matrix, self._map.shape[0]
        held = self._outer._pinned(n_rows) & (self._map.row_counts > 1)
        barred = np.c_[dense(D[np.flatnonzero(held)]).T, D.T @ self._outer._barred(n_rows)]
        return barred[:, barred.any(axis=0)]

    @property
    def _has_jacobian(self) -> bool:
        return self._is_euclidean

    @property
    def _can_restrict(self) -> bool:
        return True

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        if self._map.is_diagonal:
            return shrink_weighted(v, step * self._map.column_lengths)
        return DualNewton(L1(0), self._map.matrix).prox_factor(v, step)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        D = LinearMap(self._map.matrix[:, chosen])
        if self._is_euclidean and D.used.any():
            D = D.rows(np.flatnonzero(D.row_counts))
            if D.shape[0] > len(chosen) and not D.is_diagonal:
                D = LinearMap(np.linalg.qr(dense(D.matrix), "r"))
        return composed(self._outer, D)

    def _units(self, spread: Array) -> Array:
        return spread

    def _rescale(self, units: Array) -> Norm:
        return composed(self._outer, self._map.matrix * (1 / units))


def composed(outer: Norm, matrix: Matrix | LinearMap) -> Norm:
    """The bound norm outer(matrix @ x), as plain as it can be written."""
    D = matrix if isinstance(matrix, LinearMap) else LinearMap(matrix)
    factor, plain = outer._split()
    if isinstance(plain, LinearImage):
        return composed(plain._outer, plain._map.matrix @ D.matrix)._times(factor)
    weights = outer._l1_weights(D.shape[0])
    if not D.used.any() or outer == L1(0):
        return L1(0)
    if D.is_diagonal and weights is not None:
        return L1(weights @ sp.csr_array(abs(D.matrix)))
    return plain.of(D)._times(factor)


def _least_dual_value(outer: Norm, D: LinearMap, g: Array) -> float:
    """S*(w) for a conic solver's w, corrected to solve Dᵀw = g. So it is never too small."""
    rows, w = D.row_space, cp.Variable(D.shape[0])
    weights = outer._l1_weights(D.shape[0])
    # In these units the entries of w, and the optimum, are of order one.
    units = np.ones(D.shape[0]) if weights is None else np.where(weights < np.inf, weights, 1)
    equations = sp.csr_array(D.matrix[:, rows.pivots].T * units)
    sizes = dense(abs(equations).max(axis=1)).ravel()
    target = g[rows.pivots] / sizes
    if not (length := np.abs(target).max()):
        return 0.0
    dual = outer.dual() if weights is None else TopK(1, weights < np.inf)
    expression, constraints = dual._form(w)
    balance = sp.diags_array(1 / sizes) @ equations @ w == target / length
    conic.minimum(expression, [*constraints, balance], f"the dual of {outer!r}.of(matrix)")
    found = length * units * conic.value_of(w)
    found[rows.rows] += rows.least_squares(g - found @ D.matrix)
    return outer._dual_value(found)
