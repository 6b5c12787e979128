"""The Gram matrix of a growing set of columns, once the free columns are projected out."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from robustreg._data.span import Span
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model
from robustreg.solvers.paths._columns import cross
from robustreg.solvers.paths._screening import MOST_COLUMNS


class Gram:
    """Inner products under the rows' shares. They are computed when they are first asked for.

    Attributes
    ----------
    columns, room
        The members, and how many there may be.
    is_tall
        Whether `rows` is kept. It gives any fit's correlations without a pass over X.
    level, y, yy, c
        The best constant; y without it and without the free columns' fit; its square; and its
        products with every column.
    """

    def __init__(self, model: Model, free: Array, span: Span | None, n_penalized: int) -> None:
        design, shares = model.design, model.layout.shares
        self._model, self._free, self._span = model, free, span
        self.level = float(shares @ model.y) if model.fit_intercept else 0.0
        self.y = model.y - self.level
        if span is not None:
            self._basis = basis = design.columns(free).toarray() @ span.whitening
            self._loadings = design.transposed_dot(shares * basis.T)
            self._fitted = (shares * self.y) @ basis
            self.y = self.y - basis @ self._fitted
        weighted = shares * self.y
        self.yy, self.c = float(weighted @ self.y), design.transposed_dot(weighted)
        self.room, width = min(n_penalized, MOST_COLUMNS), model.n_features
        self.is_tall = width**2 <= design.n_entries and width <= MOST_COLUMNS
        self.columns, self._done = np.zeros(0, int), 0
        self._matrix = np.empty((self.room, self.room))
        self._rows = np.empty((self.room if self.is_tall else 0, width))

    def extend(self, new: Array) -> None:
        self.columns = np.concatenate([self.columns, new])

    def matrix(self) -> Array:
        """Room whose leading block is the members' Gram matrix."""
        self._catch_up()
        return self._matrix

    def rows(self) -> Array:
        """The members' products with every column, if X `is_tall`."""
        self._catch_up()
        return self._rows[: self._done]

    def is_wide(self, n_members: int) -> bool:
        """Whether so many members take less room than their Gram matrix."""
        return len(self.y) <= n_members

    def root(self, first: int) -> tuple[Array, Array]:
        """Short vectors with the inner products of the members from `first` on, in rows, and of y.

        They are the columns themselves if those are wide, and else a pivoted Cholesky factor.
        """
        design, columns, size = self._model.design, self.columns, len(self.columns)
        if self.is_wide(size):
            roots = np.sqrt(self._model.layout.shares)
            vectors = design.columns(columns[first:]).toarray().T
            if self._span is not None:
                vectors -= self._loadings[:, columns[first:]].T @ self._basis.T
            return vectors * roots, self.y * roots
        whole = np.empty((size + 1, size + 1))
        whole[:size, :size], whole[size, size] = self.matrix()[:size, :size], self.yy
        whole[size, :size] = whole[:size, size] = self.c[columns]
        units = np.append(design.units[columns], np.sqrt(self.yy) or 1.0)
        factor, order, rank, _ = dpstrf(whole / units / units[:, None], EPSILON, lower=True)
        vectors = np.tril(factor)[order.argsort(), :rank] * units[:, None]
        return vectors[first:size], vectors[size].copy()

    def _catch_up(self) -> None:
        design, layout, columns = self._model.design, self._model.layout, self.columns
        old, size, new = self._done, len(columns), columns[self._done :]
        if old == size:
            return
        if not old and (not self.is_tall or 2 * size > design.shape[1]):
            whole = design if self.is_tall else design.columns(new)
            block = whole.gram(layout.weights) / layout.n_samples
            block = block[new] if self.is_tall else block
        else:
            right = design if self.is_tall else design.columns(columns)
            block = cross(design.columns(new), right, layout.shares)
        if self._span is not None:
            others = self._loadings if self.is_tall else self._loadings[:, columns]
            block -= self._loadings[:, new].T @ others
        if self.is_tall:
            self._rows[old:size], block = block, block[:, columns]
        self._matrix[old:size, :size], self._matrix[:old, old:size] = block, block[:, :old].T
        self._done = size

    def coefs(self, x: Array, of_y: float = 1.0) -> Array:
        """All coefficients for each row of the members'. The free ones are fitted to of_y·y."""
        coefs = np.zeros((len(x), self._model.n_features))
        coefs[:, self.columns] = x
        if self._span is not None:
            rest = of_y * self._fitted - x @ self._loadings[:, self.columns].T
            coefs[:, self._free] = rest @ self._span.whitening.T
        return coefs
