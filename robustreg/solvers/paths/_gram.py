"""The Gram matrix of a growing set of columns, once the free columns are projected out."""

import numpy as np

from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.solvers.paths._columns import cross
from robustreg.solvers.paths._screening import MOST_COLUMNS


class Gram:
    """Inner products under the rows' shares.

    Attributes
    ----------
    columns, matrix
        The members, and room whose leading block is their Gram matrix.
    rows
        If X is tall, room whose leading rows are the members' products with every column. They
        give any fit's correlations without a pass over X. Otherwise None.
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
            basis = design.columns(free).toarray() @ span.whitening
            self._loadings = design.transposed_dot(shares * basis.T)
            self._fitted = (shares * self.y) @ basis
            self.y = self.y - basis @ self._fitted
        weighted = shares * self.y
        self.yy, self.c = float(weighted @ self.y), design.transposed_dot(weighted)
        room, width = min(n_penalized, MOST_COLUMNS), model.n_features
        self.columns, self.matrix = np.zeros(0, int), np.empty((room, room))
        is_tall = width**2 <= design.n_entries and width <= MOST_COLUMNS
        self.rows = np.empty((room, width)) if is_tall else None

    def extend(self, new: Array) -> None:
        design, layout, old = self._model.design, self._model.layout, len(self.columns)
        self.columns = columns = np.concatenate([self.columns, new])
        size, others = len(columns), columns if self.rows is None else slice(None)
        if not old and (self.rows is None or 2 * len(new) > design.shape[1]):
            whole = design.columns(new) if self.rows is None else design
            block = whole.gram(layout.weights) / layout.n_samples
            block = block if self.rows is None else block[new]
        else:
            right = design.columns(columns) if self.rows is None else design
            block = cross(design.columns(new), right, layout.shares)
        if self._span is not None:
            block -= self._loadings[:, new].T @ self._loadings[:, others]
        if self.rows is not None:
            self.rows[old:size], block = block, block[:, columns]
        self.matrix[old:size, :size], self.matrix[:old, old:size] = block, block[:, :old].T

    def coefs(self, x: Array, of_y: float = 1.0) -> Array:
        """All coefficients for each row of the members'. The free ones are fitted to of_y·y."""
        coefs = np.zeros((len(x), self._model.n_features))
        coefs[:, self.columns] = x
        if self._span is not None:
            rest = of_y * self._fitted - x @ self._loadings[:, self.columns].T
            coefs[:, self._free] = rest @ self._span.whitening.T
        return coefs
