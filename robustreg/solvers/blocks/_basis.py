"""The columns whose Hessian a pass forms.

A Gram matrix loses the short directions of ill-conditioned columns, so those are replaced by
mixtures. The others stay as they are. Mixing a column whose spread comes from far rows would lose
its curvature, which comes from the near ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from robustreg._support.types import Array

_INDEPENDENT = 1e-2
"""A column is kept if the columns kept before it leave this share of its spread unexplained."""


@dataclass(frozen=True, eq=False)
class Basis:
    """X's `kept` columns, and then X·`mixtures`."""

    kept: Array
    mixtures: Array

    def applied(self, X: Array) -> Array:
        """For rows of X, or for their sum."""
        if len(self.kept) == X.shape[-1]:
            return X
        return np.concatenate([X[..., self.kept], X @ self.mixtures], axis=-1)

    def coef(self, step: Array) -> Array:
        """Coefficients of X that move the fit as these of the basis do."""
        coef = self.mixtures @ step[len(self.kept) :]
        coef[self.kept] += step[: len(self.kept)]
        return coef


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A basis, and its relations to the centred X and to whitened columns.

    Attributes
    ----------
    spreads
        Those of the basis's columns.
    of_columns, of_white
        The basis times these gives X, and the whitened columns.
    """

    basis: Basis
    spreads: Array
    of_columns: Array
    of_white: Array

    @classmethod
    def of(cls, T: Array, B: Array, spread: Array, is_well_conditioned: bool) -> "Coordinates":
        """X·T is white, and X·T·B is X. The columns are chosen by QR with pivoting."""
        kept = np.flatnonzero(spread > 0)
        if is_well_conditioned:
            return cls(Basis(kept, T[:, :0]), spread[kept], np.eye(len(T))[kept], T[kept])
        axes, triangle, order = qr(B[:, kept] / spread[kept], pivoting=True)
        n_kept = int((np.abs(triangle.diagonal()) > _INDEPENDENT).sum())
        kept, rest = np.sort(kept[order[:n_kept]]), axes[:, n_kept:]
        in_white = np.c_[B[:, kept], rest]
        of_columns = np.linalg.solve(in_white, B)
        of_columns[:, kept] = np.eye(len(B), n_kept)
        spreads = np.r_[spread[kept], np.ones(rest.shape[1])]
        return cls(Basis(kept, T @ rest), spreads, of_columns, np.linalg.inv(in_white))
