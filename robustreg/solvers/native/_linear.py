"""The one linear system behind every Newton step, solved in whichever dimension is cheaper."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dormqr

from robustreg._support.cholesky import SMALL, factorize
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array, Matrix

_WIDE = 1.2
"""With this many columns for each row, eliminating the columns is the cheaper way."""

_SPARSE_PRODUCT = 0.05
"""Unless Z is so sparse that ZᵀZ has less than this share of the entries of a dense ZZᵀ."""


class Saddle:
    """The system  Θu + Zw = b,  Zᵀu − Ew = c,  for positive diagonal Θ and E ≥ 0.

    If `gram` = ZᵀΘ⁻¹Z is given, the system is solved through it whatever the shape of Z.
    """

    def __init__(
        self,
        Z: Matrix,
        theta: Array,
        E: Array,
        gram: Matrix | None = None,
        deadline: float = np.inf,
    ) -> None:
        self._Z, self._theta = Z, theta
        self._by_rows = gram is None and _is_cheaper_by_rows(Z)
        if self._by_rows:
            # A free column has E = 0. A little damping there is corrected by the next step.
            self._E = np.where(E > 0, E, 0.1 * E[E > 0].min(initial=1e-6))
            matrix, diagonal = weighted_gram(Z.T, 1 / self._E), theta
        else:
            matrix, diagonal = normal_matrix(Z, 1 / theta) if gram is None else gram, E
        self._factor = factorize(matrix, diagonal, deadline)

    def solve(self, b: Array, c: Array | float = 0.0) -> tuple[Array, Array]:
        Z = self._Z
        if not self._by_rows:
            w = self._factor.solve(Z.T.dot(b / self._theta) - c)
            return (b - Z.dot(w)) / self._theta, w
        u = self._factor.solve(b + Z @ (c / self._E))
        w = (Z.T @ u - c) / self._E
        # Dividing by a tiny E magnifies the rounding in u. One refinement takes that out of w.
        rest = self._factor.solve(b - Z @ w - self._theta * u)
        return u + rest, w + (Z.T @ rest) / self._E


class StiffSaddle:
    """The system of `Saddle` for a dense Z, by a QR factorization with the largest rows first.

    It costs a few times as much, but a few rows do not hide all the others, as they can in the
    normal equations (Cox and Higham, 1998). The system must be nonsingular.
    """

    def __init__(self, Z: Array, theta: Array, E: Array) -> None:
        self._roots = theta**-0.5
        rows = np.r_[Z * self._roots[:, None], np.diag(np.sqrt(E))]
        self._order = np.argsort(-np.abs(rows).max(axis=1))
        rows = np.asfortranarray(rows[self._order])
        self._reflections, self._R = qr(rows, overwrite_a=True, mode="raw", check_finite=False)

    def solve(self, b: Array, c: Array) -> tuple[Array, Array]:
        rotated = self._times_q(np.r_[self._roots * b, np.zeros(len(c))][self._order], "T")
        fixed = solve_triangular(self._R, c, trans="T", check_finite=False)
        w = solve_triangular(self._R, rotated[: len(c)] - fixed, check_finite=False)
        scaled = np.empty(len(rotated))
        scaled[self._order] = self._times_q(np.r_[fixed, rotated[len(c) :]], "N")
        return self._roots * scaled[: len(b)], w

    def _times_q(self, v: Array, trans: str) -> Array:
        return dormqr("L", trans, *self._reflections, v[:, None], lwork=1)[0][:, 0]


class Product:
    """The matrix left·right, for products with vectors only."""

    def __init__(self, left: Array, right: Array) -> None:
        self._left, self._right = left, right

    def dot(self, vector: Array) -> Array:
        return self._left.dot(self._right.dot(vector))

    @property
    def T(self) -> "Product":
        return Product(self._right.T, self._left.T)


def _is_cheaper_by_rows(Z: Matrix) -> bool:
    n_rows, n_columns = Z.shape
    if n_columns <= _WIDE * n_rows:
        return False
    return not (is_large_and_sparse(Z) and Z.nnz**2 < _SPARSE_PRODUCT * n_rows**3)


def is_large_and_sparse(Z: Matrix) -> bool:
    """Whether a dense square array of Z's columns is to be avoided."""
    return Z.shape[1] > SMALL and sp.issparse(Z)


def normal_matrix(Z: Matrix, weights: Array) -> Matrix:
    """Zᵀ·diag(weights)·Z, which is sparse if Z `is_large_and_sparse`."""
    if not is_large_and_sparse(Z):
        return weighted_gram(Z, weights)
    return Z.T @ (sp.diags_array(weights) @ Z)
