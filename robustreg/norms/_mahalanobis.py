"""R(x) = √(xᵀMx)."""

from functools import cached_property

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import brentq

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix, matrix_values
from robustreg._support.text import brief
from robustreg._support.types import EPSILON, TINY, Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms._norm import KnownNorm, Norm

_ASYMMETRY = 1e-8
"""How far from symmetric a matrix may be through rounding alone, relative to its diagonal."""


class Mahalanobis(KnownNorm):
    """The norm √(xᵀMx) of a symmetric positive definite matrix M.

    Parameters
    ----------
    matrix
        M. A data frame, whose rows follow its columns, is matched to the features by name.

    Examples
    --------
    >>> Mahalanobis([[4, 0], [0, 1]])([2, 3])
    5.0
    """

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = labelled_matrix(matrix, "Mahalanobis: matrix")
        if not _is_positive_definite(matrix_values(self.matrix)):
            raise SpecificationError(
                f"Mahalanobis: matrix, {brief(self.matrix)}, is not symmetric and positive "
                "definite. Give one that is, or use CustomNorm(lambda x: cp.norm(A @ x))."
            )

    @property
    def is_absolute(self) -> bool:
        return bool(np.count_nonzero(matrix_values(self.matrix)) == len(self.matrix))

    @cached_property
    def _root(self) -> Array:
        """The upper triangular U with M = UᵀU."""
        return cholesky(self.matrix)

    def _bind(self, axis: Axis) -> Norm:
        matrix = axis.arrange(self.matrix, "Mahalanobis: matrix")
        if matrix is self.matrix:
            return self
        rows = np.argsort(axis.positions(self.matrix, "Mahalanobis: matrix"))
        return Mahalanobis(matrix[rows])

    def _form(self, x: cp.Expression) -> Form:
        return cp.norm2(self._root @ x), []

    def _value(self, x: Array) -> float:
        return float(np.linalg.norm(self._root @ x))

    def _subgradient(self, x: Array) -> Array:
        return self.matrix @ x / (self._value(x) or 1.0)

    def _dual_value(self, g: Array) -> float:
        return float(np.linalg.norm(solve_triangular(self._root, g, trans="T")))

    def _atom(self, g: Array) -> Array:
        return cho_solve((self._root, False), g) / (self._dual_value(g) or 1.0)

    def _free(self, size: int) -> Array:
        return np.zeros(size, bool)

    def _flat(self, size: int) -> Array:
        return np.zeros((size, 0))

    def _euclidean_radius(self, size: int) -> float:
        return float(1 / np.linalg.norm(self._root, -2))

    def _euclidean_gain(self, size: int) -> float:
        return float(np.linalg.norm(self._root, 2))

    def _prox(self, v: Array, step: float) -> Array:
        """In M's eigenbasis the prox is v·s/(s + step·λ), where s is its own norm."""
        _, roots, basis = np.linalg.svd(self._root)
        rotated = basis @ v

        def excess(size: float) -> float:
            return float(np.linalg.norm(roots * rotated / (size + step * roots**2)) - 1)

        if excess(0) <= 0:
            return np.zeros(len(v))
        size = brentq(excess, 0, 2 * self._value(v), xtol=TINY, rtol=4 * EPSILON)
        return basis.T @ (rotated * size / (size + step * roots**2))

    def _formula(self, x: Formula) -> Formula:
        latex = r"\lVert <x>\rVert_{<M>}"
        return formula("‖<x>‖_<M>", latex, x=x, M=symbol("M", self.matrix))


def _is_positive_definite(matrix: Array) -> bool:
    if matrix.shape[0] != matrix.shape[1] or (np.diag(matrix) <= 0).any():
        return False
    roots = np.sqrt(np.diag(matrix))
    correlation = matrix / roots / roots[:, None]
    is_symmetric = np.abs(correlation - correlation.T).max() <= _ASYMMETRY
    return bool(is_symmetric and np.linalg.eigvalsh(correlation)[0] > len(matrix) * EPSILON)
