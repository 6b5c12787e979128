"""The change of variables z = Dx, which turns S(Dx) into S(z) (Tibshirani and Taylor, 2011)."""

from dataclasses import dataclass

import numpy as np

from robustreg._data.axis import Positions
from robustreg._support.types import Array
from robustreg.norms._l1 import L1
from robustreg.norms._linear import RowSpace
from robustreg.norms._norm import Norm


@dataclass(frozen=True, eq=False)
class Substitution:
    """Coordinates z in which a composed norm is `norm`(z).

    Every x is `preimage`(z), plus free features and flat directions. D must have full row rank,
    unless S is the ℓ2 norm. In that case z has one entry for each dimension of D's row space.
    """

    norm: Norm
    rows: RowSpace

    @classmethod
    def of(cls, norm: Norm, size: int) -> "Substitution | None":
        if (found := norm._composition(size)) is None:
            return None
        outer, D = found
        if outer._split()[1]._exponent == 2:
            return cls(outer, D.row_space) if D.used.any() else None
        lifted = outer._lift(D.shape[0])
        has_jacobian = (outer if lifted is None else lifted[1])._has_jacobian
        if has_jacobian and 0 < D.shape[0] <= D.used.sum() and D.row_space.is_onto:
            return cls(outer, D.row_space)
        return None

    @property
    def size(self) -> int:
        return self.rows.rank

    @property
    def pivots(self) -> Array:
        """The features at which a preimage is not zero."""
        return self.rows.pivots

    def norm_among(self, size: int) -> Norm:
        """`norm` of the first entries of a vector of length `size`, with the others free."""
        if size == self.size:
            return self.norm
        if (weights := self.norm._l1_weights(self.size)) is not None:
            return L1(np.pad(weights, (0, size - self.size)))
        return self.norm._on(Positions(range(self.size)), size)

    def coordinates(self, x: Array) -> Array:
        return self._reordered(self.rows.whitened(self.rows.basis @ x))

    def preimage(self, z: Array) -> Array:
        return self.rows.preimage(self._in_basis(z))

    def completed(self, x: Array, z: Array) -> Array:
        """An x that nearly has the coordinates z, moved so that z's zeros are exact in Dx."""
        return self.rows.completed(x, self._in_basis(z))

    def columns(self, at_pivots: Array) -> Array:
        """The matrix that maps z to X·preimage(z), from the columns of X at the pivots."""
        return self._reordered(self.rows.whitened(self.rows.multipliers(at_pivots.T), True)).T

    def _in_basis(self, z: Array) -> Array:
        return z[self.rows.rows] if self.rows.is_onto else self.rows.whitened(z, inverse=True)

    def _reordered(self, z: Array) -> Array:
        """From the order of the basis to that of D's rows."""
        return z[np.argsort(self.rows.rows)] if self.rows.is_onto else z
