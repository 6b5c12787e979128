"""A block's matrix as an operator, so that tall data is never copied."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from robustreg._data.design import Design
from robustreg._support.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class RowMap:
    """The linear map from the rows of the data to those of a block.

    A Euclidean loss folds its weights into `scales`. A piecewise-linear loss has one of the
    `copies` of every row for each of its kinks.
    """

    scales: Array | None = None
    copies: int = 1

    def __call__(self, values: Array) -> Array:
        values = values if self.scales is None else self.scales * values
        return values if self.copies == 1 else np.tile(values, self.copies)

    def transposed(self, u: Array) -> Array:
        u = u if self.copies == 1 else u.reshape(self.copies, -1).sum(axis=0)
        return u if self.scales is None else self.scales * u


@dataclass(frozen=True, eq=False)
class Columns:
    """The matrix rows([1, design/units]), which is never formed if it is tall.

    A sparse design is not centred here, since the column of ones can stand in for its means.
    """

    design: Design
    units: Array
    n_ones: int
    rows: RowMap

    __array_ufunc__ = None  # Makes NumPy hand `vector @ columns` over to `__rmatmul__`.

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.copies * self.design.shape[0], self.n_ones + len(self.units)

    def __matmul__(self, x: Array) -> Array:
        return self.rows(self.design.dot(x[self.n_ones :] / self.units) + x[: self.n_ones].sum())

    def __rmatmul__(self, u: Array) -> Array:
        u = self.rows.transposed(u)
        return np.concatenate([[u.sum()] * self.n_ones, self.design.transposed_dot(u) / self.units])

    def __getitem__(self, rows: Array) -> "Columns":
        sources, scales = rows % self.design.shape[0], self.rows.scales
        chosen = RowMap(None if scales is None else scales[sources])
        return replace(self, design=self.design.rows(sources), rows=chosen)

    def matrix(self) -> Matrix:
        if self.rows.copies > 1:
            return self[np.arange(self.shape[0])].matrix()
        design, scales = self.design, self.rows.scales
        if design.is_sparse:
            ones = sp.csc_array(np.ones((design.shape[0], self.n_ones)))
            matrix = sp.hstack([ones, design.matrix() @ sp.diags_array(1 / self.units)], "csc")
            return matrix if scales is None else sp.csc_array(matrix * scales[:, None])
        matrix = np.empty((design.shape[0], self.shape[1]), order="F")
        matrix[:, : self.n_ones] = 1
        design.toarray(out=matrix[:, self.n_ones :])
        matrix[:, self.n_ones :] *= 1 / self.units
        return matrix if scales is None else np.multiply(matrix, scales[:, None], out=matrix)

    def row_lengths(self) -> Array:
        """Roughly the root mean square of each row: how fast its residual moves with x."""
        squares = self.design.row_squares(1 / self.units**2)
        return self.rows(np.sqrt((squares.clip(0) + 1) / (squares.mean() + 1)))

    def gram(self, weights: Array | None = None) -> Array:
        """Aᵀ·diag(weights)·A."""
        ones = self.rows(np.ones(self.design.shape[0]))
        weighted = ones if weights is None else weights * ones
        is_plain = weights is None and self.rows.scales is None and self.rows.copies == 1
        own = self.design.gram(None if is_plain else self.rows.transposed(weighted))
        gram = np.zeros((self.shape[1],) * 2)
        gram[self.n_ones :, self.n_ones :] = own / self.units / self.units[:, None]
        if self.n_ones:
            gram[0] = gram[:, 0] = weighted @ self
        return gram
