"""R(x) = √(xᵀMx)."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky, solve_triangular

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import labelled_matrix, matrix_values
from robustreg._support.text import brief
from robustreg._support.types import EPSILON, Array
from robustreg.errors import SpecificationError
from robustreg.norms._algebra import LinearImage
from robustreg.norms._l2 import L2
from robustreg.norms._linear import Flat, LinearMap
from robustreg.norms._norm import Norm

_ASYMMETRY = 1e-8
"""How far from symmetric a matrix may be through rounding alone, relative to its diagonal."""


class Mahalanobis(LinearImage):
    """The norm √(xᵀMx) of a symmetric positive definite matrix M.

    Parameters
    ----------
    matrix : array_like or data frame of shape (n_features, n_features)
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
                "definite. Give one that is, or use L2().of(F) for a singular FᵀF."
            )

    @property
    def is_absolute(self) -> bool:
        return bool(np.count_nonzero(matrix_values(self.matrix)) == len(self.matrix))

    @property
    def _outer(self) -> Norm:
        return L2()

    @cached_property
    def _root(self) -> Array:
        """The upper triangular U with M = UᵀU."""
        return cholesky(self.matrix)

    @cached_property
    def _map(self) -> LinearMap:
        return LinearMap(self._root)

    def _bind(self, axis: Axis) -> Norm:
        matrix = axis.arrange(self.matrix, "Mahalanobis: matrix")
        if matrix is self.matrix:
            return self
        rows = np.argsort(axis.positions(self.matrix, "Mahalanobis: matrix"))
        return Mahalanobis(matrix[rows])

    def _dual_value(self, g: Array) -> float:
        return float(np.linalg.norm(solve_triangular(self._root, g, trans="T")))

    def _atom(self, g: Array) -> Array:
        return cho_solve((self._root, False), g) / (self._dual_value(g) or 1.0)

    def _flat(self, size: int) -> Flat:
        return Flat(size)

    def _euclidean_radius(self, size: int) -> float:
        return float(1 / np.linalg.norm(self._root, -2))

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
