"""Operations on matrices that may be dense or sparse."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array, Matrix

_BLOCK_ENTRIES = 100_000
"""A block of this many doubles stays in the processor's cache."""


def weighted_gram(X: Matrix, weights: Array | None) -> Array:
    """Xᵀ·diag(weights)·X, for weights of 0 or more, without a full copy of X."""
    if weights is None:
        return dense(X.T @ X)
    if sp.issparse(X):
        return (X.T @ (sp.diags_array(weights) @ X)).toarray()
    roots = np.sqrt(weights)[:, None]
    rows = max(_BLOCK_ENTRIES // max(X.shape[1], 1), 4 * X.shape[1])
    space = X[:rows] * roots[:rows]
    gram = space.T @ space
    for start in range(rows, len(X), rows):
        part = slice(start, start + rows)
        block = np.multiply(X[part], roots[part], out=space[: len(X) - start])
        gram += block.T @ block
    return gram


def mean_squares(X: Matrix, shares: Array | None = None) -> Array:
    """Σᵢ sharesᵢ·Xᵢⱼ² for each column j. The shares are equal unless they are given."""
    if sp.issparse(X):
        return X.power(2).mean(axis=0) if shares is None else shares @ X.power(2)
    if shares is not None:
        return np.einsum("i,ij,ij->j", shares, X, X)
    sums = np.vecdot(X.T, X.T) if X.flags.f_contiguous else np.einsum("ij,ij->j", X, X)
    return sums / len(X)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """The matrices one above the other, sparse if any of them is."""
    if any(map(sp.issparse, matrices)):
        return sp.vstack(list(map(sp.csr_array, matrices)), format="csr")
    return np.vstack(matrices)


def beside(matrices: Sequence[Matrix]) -> Matrix:
    """The matrices side by side, sparse if any of them is."""
    if any(map(sp.issparse, matrices)):
        return sp.hstack(list(map(sp.csr_array, matrices)), format="csr")
    return np.hstack(matrices)


def typical(sizes: Array) -> float:
    """The median of the sizes that are not zero. Ties at the centre say nothing of the scale."""
    positive = sizes[sizes > 0]
    middle = (len(positive) - 1) // 2
    return float(np.partition(positive, middle)[middle]) if positive.size else 0.0
