"""The change of variables z = Dx, which turns S(Dx) into S(z) (Tibshirani and Taylor, 2011)."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Positions
from robustreg._data.design import ROUNDING
from robustreg._support.matrices import dense
from robustreg._support.types import TINY, Array
from robustreg.norms._algebra import Sum, add_up
from robustreg.norms._algebra.image import composed
from robustreg.norms._l1 import L1
from robustreg.norms._l2 import L2
from robustreg.norms._linear import LinearMap, RowSpace, wide_svd
from robustreg.norms._norm import Norm


@dataclass(frozen=True, eq=False)
class Substitution:
    """Coordinates z in which a composed norm is a norm of z alone.

    Every x is `preimage`(z), plus free features and flat directions. D must have full row rank,
    unless S is the ℓ2 norm. In that case z has one entry for each dimension of D's row space.

    Attributes
    ----------
    outer, rows
        S, and the row space of D.
    beside
        Further terms ‖Fz‖₂. There are any only if S is the ℓ2 norm and D is diagonal.
    axes
        Orthonormal rows. If there are any, z is confined to their span and measured along them.
    """

    outer: Norm
    rows: RowSpace
    beside: tuple[Array, ...] = ()
    axes: Array | None = None

    @classmethod
    def of(cls, norm: Norm, size: int) -> "Substitution | None":
        if (ridge := cls._of_euclidean_sum(norm, size)) is not None:
            return ridge
        if (found := norm._composition(size)) is None:
            return None
        outer, D = found
        if _is_euclidean(outer):
            return cls(outer, D.row_space) if D.used.any() else None
        lifted = outer._lift(D.shape[0])
        has_jacobian = (outer if lifted is None else lifted[1])._has_jacobian
        if has_jacobian and 0 < D.shape[0] <= D.used.sum() and D.row_space.is_onto:
            return cls(outer, D.row_space)
        return None

    @classmethod
    def _of_euclidean_sum(cls, norm: Norm, size: int) -> "Substitution | None":
        """For terms ‖Fx‖₂ beside one weighted ℓ2 norm of all the features that they involve."""
        if not isinstance(norm, Sum) or not (stages := norm._stages).ellipsoids:
            return None
        diagonals = [*stages.diagonal, *[np.full(size, stages.euclidean)] * bool(stages.euclidean)]
        if stages.sparse or stages.others or len(diagonals) != 1:
            return None
        if not np.array_equal(diagonals[0] == 0, norm._free(size)):
            return None
        plain = cls(
            L2(), LinearMap(sp.diags_array(diagonals[0])).rows(diagonals[0].nonzero()[0]).row_space
        )
        beside = [plain.columns(dense(F[:, plain.pivots])) for _, F in stages.ellipsoids]
        return replace(plain, beside=tuple(beside))

    def narrowed(self, columns: Array) -> "tuple[Substitution, Array]":
        """The substitution with as few coordinates as a design with these `columns` needs.

        A part of z that neither the design nor the terms beside it see would only lengthen z.
        So under the ℓ2 norm it is zero, which is the representer theorem.
        """
        seen = np.vstack([columns, *self.beside])
        if not _is_euclidean(self.outer) or 2 * len(seen) > self.size or not seen.any():
            return self, columns
        seen /= np.maximum(np.linalg.norm(seen, axis=1, keepdims=True), TINY)
        axes = wide_svd(seen, ROUNDING * len(seen))[2]
        beside = tuple(F @ axes.T for F in self.beside)
        return replace(self, beside=beside, axes=axes), columns @ axes.T

    @property
    def size(self) -> int:
        return self.rows.rank if self.axes is None else len(self.axes)

    @property
    def pivots(self) -> Array:
        """The features at which a preimage is not zero."""
        return self.rows.pivots

    def norm_among(self, size: int) -> Norm:
        """The norm of z, when z is the first entries of a vector of length `size`."""
        norm = add_up([self.outer, *(composed(L2(), F) for F in self.beside)])
        if size == self.size:
            return norm
        if (weights := norm._l1_weights(self.size)) is not None:
            return L1(np.pad(weights, (0, size - self.size)))
        return norm._on(Positions(range(self.size)), size)

    def coordinates(self, x: Array) -> Array:
        z = self._reordered(self.rows.whitened(self.rows.basis @ x))
        return z if self.axes is None else self.axes @ z

    def preimage(self, z: Array) -> Array:
        return self.rows.preimage(self._in_basis(z))

    def completed(self, x: Array, z: Array) -> Array:
        """An x that nearly has the coordinates z, moved so that z's zeros are exact in Dx."""
        if _is_euclidean(self.outer) and z.any():
            return x
        return self.rows.completed(x, self._in_basis(z))

    def columns(self, at_pivots: Array) -> Array:
        """The matrix that maps z to X·preimage(z), from X's columns at the pivots."""
        n_rows, rank = at_pivots.shape
        if n_rows > 2 * rank and not self.rows.is_triangular:  # A product beats a solve per row.
            return at_pivots @ self.columns(np.eye(rank))
        return self._reordered(self.rows.whitened(self.rows.multipliers(at_pivots.T), True)).T

    def _in_basis(self, z: Array) -> Array:
        z = z if self.axes is None else z @ self.axes
        return z[self.rows.rows] if self.rows.is_onto else self.rows.whitened(z, inverse=True)

    def _reordered(self, z: Array) -> Array:
        """From the order of the basis to that of D's rows."""
        return z[np.argsort(self.rows.rows)] if self.rows.is_onto else z


def _is_euclidean(norm: Norm) -> bool:
    return norm._split()[1]._exponent == 2
