"""Solving with a positive semidefinite matrix, dense or sparse."""

import time
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import cg, splu

from robustreg._support.types import Array, Matrix

SMALL = 400
"""Up to this order, a dense factorization costs less than the overhead of a sparse one."""

_JITTERS = (0.0, 1e-14, 1e-11, 1e-8, 1e-5)
"""Shares by which a diagonal is raised, in turn, if rounding has cost a matrix its definiteness."""

_DENSE = 0.02
"""With this share of nonzero entries the factor fills in, and dense arithmetic is faster."""

_LARGE = 2000
"""If more columns than this lie outside the longest diagonal block, iteration is tried first."""

_RESIDUAL, _MOST_ITERATIONS = 1e-11, 400
"""Where conjugate gradients stop, and where they give up."""

_PANEL = 256
"""Under a deadline, the clock is read after this many columns of a large dense factor."""

_WORTH_ELIMINATING = 0.1
"""The least share of the columns that a diagonal block must have."""


class Factorization(Protocol):
    def solve(self, b: Array) -> Array: ...


def factorize(
    matrix: Matrix, added: Array | float = 0.0, deadline: float = np.inf
) -> Factorization:
    """Factor a positive semidefinite matrix + diag(`added`). A dense one may be overwritten.

    A singular matrix has its diagonal raised a little, so `solve` finds a solution if there is one.
    A large dense factorization raises `TimeoutError` once `time.monotonic` passes `deadline`.
    """
    if not sp.issparse(matrix):
        return Cholesky(matrix, added, deadline=deadline)
    matrix = sp.csr_array(matrix.T if matrix.format == "csc" else matrix)
    if (order := matrix.shape[0]) > _LARGE and matrix.nnz < _DENSE * order**2:
        block = _longest_diagonal_block(matrix)
        if order - (block.stop - block.start) > _LARGE:
            return _ConjugateGradients(matrix, added, deadline)
    return _direct(matrix, added, deadline)


def _direct(matrix: sp.csr_array, added: Array | float, deadline: float) -> Factorization:
    diagonal = matrix.diagonal() + added
    for jitter in _JITTERS[1:]:
        try:
            return _sparse(matrix, added + jitter * diagonal + jitter**2 * diagonal.max(), deadline)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("The matrix is not positive semidefinite.")


class Cholesky:
    """The factorization `upper`ᵀ·`upper` of a dense matrix, which may be overwritten."""

    def __init__(
        self,
        matrix: Array,
        added: Array | float = 0.0,
        jitters: tuple[float, ...] = _JITTERS,
        deadline: float = np.inf,
    ) -> None:
        diagonal = matrix.diagonal() + added
        for jitter in jitters:
            raised = diagonal * (1 + jitter) + jitter**2 * diagonal.max() if jitter else diagonal
            matrix.flat[:: len(matrix) + 1] = raised
            try:
                self.upper = _lower_factor(matrix.T, deadline).T
                return
            except np.linalg.LinAlgError:
                if jitter == jitters[-1]:
                    raise

    def solve(self, b: Array) -> Array:
        return dtrsv(self.upper, dtrsv(self.upper, b, trans=1), overwrite_x=True) if len(b) else b


def _lower_factor(matrix: Array, deadline: float) -> Array:
    """The Cholesky factor. Under a deadline a large one is made by panels, from the left.

    NumPy's and SciPy's BLAS keep separate threads, which fight if both are woken. So NumPy
    factors, and SciPy only does the substitutions with vectors, which use one thread.
    """
    if len(matrix) <= _LARGE or deadline == np.inf:
        return np.linalg.cholesky(matrix)
    lower = np.zeros(matrix.shape)
    for start in range(0, len(matrix), _PANEL):
        if time.monotonic() > deadline:
            raise TimeoutError
        own = slice(start, start + _PANEL)
        panel = matrix[start:, own] - lower[start:, :start] @ lower[own, :start].T
        lower[own, own] = corner = np.linalg.cholesky(panel[:_PANEL])
        # Reversed, the corner is upper triangular, so `solve` exchanges no rows.
        below = np.linalg.solve(corner[::-1, ::-1], panel[_PANEL:].T[::-1])
        lower[own.stop :, own] = below[::-1].T
    return lower


class _ConjugateGradients:
    """Iteration on the matrix with a unit diagonal, for where a factor might fill in.

    If that is slow, as it is late in an interior-point method, the matrix is factored after all.
    """

    def __init__(self, matrix: sp.csr_array, added: Array | float, deadline: float) -> None:
        self._given, diagonal = (matrix, added, deadline), matrix.diagonal() + added
        self._scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        scaling, raised = sp.diags_array(self._scales), added + _JITTERS[1] * diagonal
        self._scaled = scaling @ (matrix + sp.diags_array(raised)) @ scaling
        self._factors: Factorization | None = None

    def solve(self, b: Array) -> Array:
        if self._factors is None:
            x, failed = cg(self._scaled, self._scales * b, rtol=_RESIDUAL, maxiter=_MOST_ITERATIONS)
            if not failed:
                return self._scales * x
            self._factors = _direct(*self._given)
        return self._factors.solve(b)


class _Schur:
    """Block elimination of a diagonal block, such as the dummies of one factor give."""

    def __init__(self, matrix: sp.csr_array, added: Array, block: slice, deadline: float) -> None:
        self._block, self._pivots = block, (matrix.diagonal() + added)[block]
        if not (self._pivots > 0).all():
            raise np.linalg.LinAlgError
        self._rest = np.r_[: block.start, block.stop : matrix.shape[0]]
        self._coupling = matrix[block][:, self._rest]
        update = self._coupling.T.tocsr() @ (sp.diags_array(1 / self._pivots) @ self._coupling)
        complement = matrix[self._rest][:, self._rest] - update
        self._complement = _sparse(complement, added[self._rest], deadline)

    def solve(self, b: Array) -> Array:
        x, partial = np.empty(len(b)), b[self._block] / self._pivots
        x[self._rest] = self._complement.solve(b[self._rest] - self._coupling.T @ partial)
        x[self._block] = partial - (self._coupling @ x[self._rest]) / self._pivots
        return x


def _sparse(matrix: sp.csr_array, added: Array, deadline: float) -> Factorization:
    order = matrix.shape[0]
    if order > SMALL:
        block = _longest_diagonal_block(matrix)
        if block.stop - block.start > _WORTH_ELIMINATING * order:
            return _Schur(matrix, added, block, deadline)
    if order <= SMALL or matrix.nnz > _DENSE * order**2:
        return Cholesky(matrix.toarray(), added, (0.0,), deadline)
    whole = sp.csc_array(matrix + sp.diags_array(added))
    try:
        factors = splu(whole, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError as error:  # SuperLU's way to report a zero pivot.
        raise np.linalg.LinAlgError from error
    if not (factors.U.diagonal() > 0).all():
        raise np.linalg.LinAlgError
    return factors


def _longest_diagonal_block(matrix: sp.csr_array) -> slice:
    """The longest run of consecutive columns that have no entry in each other's rows."""
    positions = np.arange(matrix.shape[0], dtype=matrix.indices.dtype)
    counts, nearest_before = np.diff(matrix.indptr), np.full(len(positions), -1)
    # The product with a mask is several times faster than `np.where`.
    before = (matrix.indices + 1) * (matrix.indices < np.repeat(positions, counts)) - 1
    nearest_before[counts > 0] = np.maximum.reduceat(before, matrix.indptr[:-1][counts > 0])
    starts = np.maximum.accumulate(nearest_before) + 1
    last = int(np.argmax(positions - starts))
    return slice(int(starts[last]), last + 1)
