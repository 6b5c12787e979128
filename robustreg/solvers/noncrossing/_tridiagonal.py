"""The Cholesky factorization of a block tridiagonal matrix."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv

from robustreg._support.types import Array

_JITTERS = (1e-15, 1e-13, 1e-10, 1e-7)
"""Shares by which the diagonal is raised, in turn, until a block is positive definite."""


class BlockCholesky:
    """L·Lᵀ for the positive semidefinite matrix with these blocks on and below its diagonal."""

    def __init__(self, diagonal: list[Array], below: list[Array]) -> None:
        self._roots = [_cholesky(diagonal[0], diagonal[0].diagonal())]
        self._couplings: list[Array] = []
        for block, beside in zip(diagonal[1:], below, strict=True):
            coupling = dtrsm(1.0, self._roots[-1].T, beside.T, trans_a=1).T
            self._couplings.append(coupling)
            self._roots.append(_cholesky(block - coupling @ coupling.T, block.diagonal()))
        self._ends = np.cumsum([len(block) for block in diagonal])[:-1]

    def solve(self, b: Array) -> Array:
        parts = np.split(b, self._ends)
        for k, root in enumerate(self._roots):
            rest = parts[k] - self._couplings[k - 1] @ parts[k - 1] if k else parts[k]
            parts[k] = dtrsv(root.T, rest, trans=1)
        for k, root in reversed(list(enumerate(self._roots))):
            is_last = k == len(self._couplings)
            rest = parts[k] if is_last else parts[k] - parts[k + 1] @ self._couplings[k]
            parts[k] = dtrsv(root.T, rest)
        return np.concatenate(parts)


def _cholesky(block: Array, sizes: Array) -> Array:
    """`sizes` is the diagonal before any cancellation, which is what rounding is relative to."""
    sizes = np.where(sizes > 0, sizes, 1 / _JITTERS[0])  # An unknown that does nothing stays put.
    for jitter in _JITTERS[:-1]:
        try:
            return np.linalg.cholesky(block + np.diag(jitter * sizes))
        except np.linalg.LinAlgError:
            continue
    return np.linalg.cholesky(block + np.diag(_JITTERS[-1] * sizes))
