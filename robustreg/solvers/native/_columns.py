"""A block's matrix as an operator, so that tall data is never copied."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from robustreg._data.design import Design
from robustreg._support.types import Array, Matrix
from robustreg.solvers.native._linear import beside


@dataclass(frozen=True, eq=False)
class Columns:
    """The matrix rows·[1, design/units], which is never formed if it is tall.

    A sparse design is not centred here, since the column of ones can stand in for its means.
    """

    design: Design
    units: Array
    n_ones: int
    rows: Array | None

    __array_ufunc__ = None  # Makes NumPy hand `vector @ columns` over to `__rmatmul__`.

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape[0], self.n_ones + len(self.units)

    def __matmul__(self, x: Array) -> Array:
        fitted = self.design.dot(x[self.n_ones :] / self.units) + x[: self.n_ones].sum()
        return fitted if self.rows is None else self.rows * fitted

    def __rmatmul__(self, u: Array) -> Array:
        u = u if self.rows is None else self.rows * u
        return np.concatenate([[u.sum()] * self.n_ones, self.design.transposed_dot(u) / self.units])

    def take(self, rows: Array | slice = slice(None)) -> Matrix:
        """The chosen rows, as a matrix."""
        design = self.design if isinstance(rows, slice) else self.design.rows(rows)
        scales = 1.0 if self.rows is None else self.rows[rows, None]
        if design.is_sparse:
            ones = np.ones((design.shape[0], self.n_ones))
            matrix = beside(ones, design.matrix() @ sp.diags_array(1 / self.units))
            return matrix if self.rows is None else sp.csc_array(matrix * scales)
        matrix = np.empty((design.shape[0], self.shape[1]), order="F")
        matrix[:, : self.n_ones] = 1
        design.toarray(out=matrix[:, self.n_ones :])
        matrix *= np.concatenate([np.ones(self.n_ones), 1 / self.units]) * scales
        return matrix

    def row_lengths(self) -> Array:
        """Roughly the root mean square of each row: how fast its residual moves with x."""
        squares = self.design.row_squares(1 / self.units**2)
        return np.sqrt((squares.clip(0) + 1) / (squares.mean() + 1))

    def gram(self) -> Array:
        gram = np.zeros((self.shape[1],) * 2)
        own = self.design.gram(None if self.rows is None else self.rows**2)
        gram[self.n_ones :, self.n_ones :] = own / self.units / self.units[:, None]
        if self.n_ones:
            gram[0] = gram[:, 0] = (
                np.ones(self.shape[0]) if self.rows is None else self.rows
            ) @ self
        return gram
