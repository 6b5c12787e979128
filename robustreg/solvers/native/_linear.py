"""The one linear system behind every Newton step, solved in whichever dimension is smaller."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dtrsv

from robustreg._data.design import dense, weighted_gram
from robustreg._support.types import Array, Matrix

_JITTERS = (0.0, 1e-14, 1e-11, 1e-8, 1e-5)
"""Shares by which a diagonal is raised, in turn, if rounding has cost a matrix its definiteness."""

_WIDE = 1.2
"""With this many columns for each row, eliminating the columns is the cheaper way."""


class Cholesky:
    """The factorization of a positive definite matrix, which is overwritten."""

    def __init__(self, matrix: Array) -> None:
        diagonal = matrix.diagonal().copy()
        for jitter in _JITTERS:
            if jitter:
                np.fill_diagonal(matrix, diagonal * (1 + jitter) + jitter**2 * diagonal.max())
            try:
                # NumPy's and SciPy's BLAS keep separate threads, which fight if both are woken.
                # So NumPy factors, and SciPy only does the substitutions, which use one thread.
                self.upper = np.linalg.cholesky(matrix.T).T
                return
            except np.linalg.LinAlgError:
                if jitter == _JITTERS[-1]:
                    raise

    def solve(self, b: Array) -> Array:
        return dtrsv(self.upper, dtrsv(self.upper, b, trans=1), overwrite_x=True) if len(b) else b


class Saddle:
    """The system  Θu + Zw = b,  Zᵀu − Ew = c,  for positive diagonal Θ and E ≥ 0.

    If `gram` = ZᵀΘ⁻¹Z is given, the system is solved through it whatever the shape of Z.
    """

    def __init__(self, Z: Matrix, theta: Array, E: Array, gram: Array | None = None) -> None:
        self._Z, self._theta = Z, theta
        self._by_rows = gram is None and Z.shape[1] > _WIDE * Z.shape[0]
        if self._by_rows:
            # A free column has E = 0. A little damping there is corrected by the next step.
            self._E = np.where(E > 0, E, 0.1 * E[E > 0].min(initial=1e-6))
            matrix, diagonal = weighted_gram(Z.T, 1 / self._E), theta
        else:
            matrix, diagonal = weighted_gram(Z, 1 / theta) if gram is None else gram, E
        matrix.flat[:: len(matrix) + 1] += diagonal
        self._factor = Cholesky(matrix)

    def solve(self, b: Array, c: Array | float = 0.0) -> tuple[Array, Array]:
        Z = self._Z
        if not self._by_rows:
            w = self._factor.solve(Z.T @ (b / self._theta) - c)
            return (b - Z @ w) / self._theta, w
        u = self._factor.solve(b + Z @ (c / self._E))
        w = (Z.T @ u - c) / self._E
        # Dividing by a tiny E magnifies the rounding in u. One refinement takes that out of w.
        rest = self._factor.solve(b - Z @ w - self._theta * u)
        return u + rest, w + (Z.T @ rest) / self._E


def beside(left: Matrix, right: Matrix) -> Matrix:
    """Two sets of columns side by side, sparse if the second is."""
    if sp.issparse(right):
        return sp.hstack([sp.csc_array(left), right], format="csc")
    joined = np.empty((len(right), left.shape[1] + right.shape[1]), order="F")
    joined[:, : left.shape[1]], joined[:, left.shape[1] :] = dense(left), right
    return joined
