"""X with its column means taken out, without a second copy unless accuracy demands one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._base.types import EPSILON, Array, Matrix

ROUNDING = 4 * EPSILON
"""The relative error that a few operations leave in an entry of X, or in an inner product."""

_MILD_OFFSET = 10.0
"""A mean of up to this many standard deviations costs one digit if it is subtracted late."""

_FEW_COLUMNS = 0.1
"""Below this share of the columns, picking them out is faster than multiplying by zeros."""

_BLOCK_ENTRIES = 100_000
"""A block of this many doubles stays in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Design:
    """The matrix `stored − pending`, where `pending` is a row that is subtracted from every row.

    Attributes
    ----------
    means
        All that was or will be subtracted from the user's columns.
    spread
        The weighted root mean square of each column of the result; 0 for a constant column.
    remembered
        Factorizations that several solves of the same data can share.
    """

    stored: Matrix
    pending: Array
    means: Array
    spread: Array
    remembered: dict[Any, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, X: Matrix, weights: Array | None, centered: bool) -> "Design":
        n_rows, n_columns = X.shape
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        squares = _mean_squares(X, None if weights is None else shares)
        if not centered:
            return cls(X, np.zeros(n_columns), np.zeros(n_columns), np.sqrt(squares))
        means = shares @ X
        far = means**2 > _MILD_OFFSET**2 * (squares - means**2)
        if not far.any():
            return cls(X, means, means, np.sqrt(squares - means**2))
        # A far column's heaviest entry is subtracted first. That is exact where it matters: it
        # leaves a constant column zero, and keeps every digit of one that varies little.
        first = np.where(far, dense(X[[int(shares.argmax())]])[0], 0.0)
        if sp.issparse(X):
            X = sp.csc_array(X - sp.csc_array(np.ones((n_rows, 1))) @ sp.csc_array(first[None]))
        else:
            X = X - first
        pending = shares @ X
        variances = _mean_squares(X, None if weights is None else shares) - pending**2
        spread = np.sqrt(variances.clip(0))
        # Shares that sum to one, say, vary only by rounding. That is no feature to be fitted.
        varies = spread > ROUNDING * np.abs(first)
        if (spread[~varies] > 0).any():
            X = sp.csc_array(X * varies) if sp.issparse(X) else X * varies
        return cls(X, pending * varies, first + pending, spread * varies)

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def is_sparse(self) -> bool:
        return bool(sp.issparse(self.stored))

    def dot(self, coef: Array) -> Array:
        used = np.flatnonzero(coef)
        if len(used) < _FEW_COLUMNS * len(coef):
            return self.stored[:, used] @ coef[used] - self.pending[used] @ coef[used]
        return self.stored @ coef - self.pending @ coef

    def transposed_dot(self, vector: Array) -> Array:
        return vector @ self.stored - vector.sum() * self.pending

    def columns(self, chosen: Array) -> "Design":
        is_all = np.array_equal(chosen, np.arange(self.shape[1]))
        stored = self.stored if is_all else self.stored[:, chosen]
        return Design(stored, self.pending[chosen], self.means[chosen], self.spread[chosen])

    def toarray(self) -> Array:
        return dense(self.stored) - self.pending

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ·diag(weights)·X."""
        sums = (np.ones(self.shape[0]) if weights is None else weights) @ self.stored
        total = self.shape[0] if weights is None else weights.sum()
        cross = np.outer(self.pending, sums - total / 2 * self.pending)
        return weighted_gram(self.stored, weights) - cross - cross.T

    @property
    def units(self) -> Array:
        """`spread`, with 1 for constant columns, so that it can be divided by."""
        return np.where(self.spread > 0, self.spread, 1.0)


def weighted_gram(X: Matrix, weights: Array | None) -> Array:
    """Xᵀ·diag(weights)·X, for weights of 0 or more, without a full copy of X."""
    if weights is None:
        return dense(X.T @ X)
    if sp.issparse(X):
        return (X.T @ (sp.diags_array(weights) @ X)).toarray()
    roots, gram = np.sqrt(weights), 0
    rows = max(_BLOCK_ENTRIES // max(X.shape[1], 1), 4 * X.shape[1])
    for start in range(0, len(X), rows):
        block = X[start : start + rows] * roots[start : start + rows, None]
        gram = gram + block.T @ block
    return np.asarray(gram)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _mean_squares(X: Matrix, shares: Array | None) -> Array:
    if sp.issparse(X):
        return X.power(2).mean(axis=0) if shares is None else shares @ X.power(2)
    if shares is None:
        return np.einsum("ij,ij->j", X, X) / len(X)
    return np.einsum("i,ij,ij->j", shares, X, X)
