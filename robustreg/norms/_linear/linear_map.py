"""A matrix that a norm is composed with, and all that is worked out about it once."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix
from robustreg.norms._linear.row_space import RowSpace

_SPARSE = 0.05
"""With less than this share of its entries nonzero, a matrix is faster in sparse form."""


class LinearMap:
    """A matrix, stored as its entries suggest. Two are equal if their entries are."""

    def __init__(self, matrix: Matrix) -> None:
        self.shape: tuple[int, int] = matrix.shape
        n_entries = matrix.count_nonzero() if sp.issparse(matrix) else np.count_nonzero(matrix)
        self.matrix: Matrix
        if n_entries < _SPARSE * self.shape[0] * self.shape[1]:
            entries = sp.csr_array(matrix, copy=True)
            entries.sum_duplicates()
            entries.eliminate_zeros()
            self.matrix = entries
        else:
            self.matrix = dense(matrix)

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, LinearMap):
            return self is other
        return hash(self) == hash(other) and not (self.matrix != other.matrix).sum()

    def __hash__(self) -> int:
        return self._digest

    @cached_property
    def _digest(self) -> int:
        entries = self.matrix.data if sp.issparse(self.matrix) else self.matrix + 0.0
        return hash((self.shape, entries.tobytes()))

    @cached_property
    def row_counts(self) -> Array:
        """The number of nonzero entries in each row."""
        return (self.matrix != 0).sum(axis=1)

    @cached_property
    def is_diagonal(self) -> bool:
        """Whether no row mixes features, so that DᵀD is diagonal."""
        return bool((self.row_counts <= 1).all())

    @cached_property
    def column_lengths(self) -> Array:
        return np.sqrt((self.matrix * self.matrix).sum(axis=0))

    @cached_property
    def used(self) -> Array:
        """A mask of the columns that are not zero."""
        return (self.matrix != 0).sum(axis=0) > 0

    @cached_property
    def row_space(self) -> RowSpace:
        return RowSpace(self.matrix)

    def rows(self, chosen: Array) -> "LinearMap":
        return self if len(chosen) == self.shape[0] else LinearMap(self.matrix[chosen])


def selection(chosen: Array, size: int) -> Matrix:
    """The matrix S with S @ x = x[chosen]."""
    return sp.eye_array(size, format="csr")[chosen]
