"""Solving Dx = z and Dᵀw = g for a matrix D of any shape and rank.

Both go through one square, nonsingular block of D. For differences along a chain or a graph that
block is triangular. It is then found from the pattern of D, and substitution copies a value
exactly wherever a difference is zero. Otherwise pivoted QR finds it (Businger and Golub, 1965).
"""

import heapq
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lu_factor, lu_solve, qr
from scipy.sparse.linalg import splu

from robustreg._data.design import ROUNDING
from robustreg._support.matrices import dense
from robustreg._support.types import EPSILON, Array, Matrix

_SHORT_ROW = 10
"""A matrix whose typical row has more entries than this is not searched for a triangle."""


class RowSpace:
    """A basis T of D's rows, and for each of them a pivot: a feature that is solved for.

    A row counts as dependent only if it is so to within rounding, once the rows and the columns
    have been scaled to equal size.

    Attributes
    ----------
    rows, pivots
        The positions of T's rows in D, and of their pivots.
    others
        The features that D depends on and that are no pivots. Each gives one null direction.
    is_triangular
        Whether T was found from the pattern of D, so that solving with it is sparse substitution.
    is_whole
        Whether T is triangular, with whole numbers once each row is divided by its pivot.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._column_sizes = _largest(matrix, axis=0)
        self._used = np.flatnonzero(self._column_sizes)
        counts = (matrix != 0).sum(axis=1)
        if self._used.size and np.median(counts[counts > 0]) <= _SHORT_ROW:
            self._factorize(*_triangle(sp.csr_array(matrix)), is_triangular=True)
            if self._is_stable_and_complete(counts):
                return
        self._factorize(*self._pivoted_qr(), is_triangular=False)

    @property
    def rank(self) -> int:
        return len(self.rows)

    @property
    def is_onto(self) -> bool:
        """Whether D has full row rank, so that Dx can be any vector."""
        return self.rank == self.matrix.shape[0]

    def preimage(self, z: Array) -> Array:
        """The x with Tx = z that is zero off the pivots. z may have several columns."""
        x = np.zeros((self.matrix.shape[1], *z.shape[1:]))
        x[self.pivots] = self._solve((z.T / self._scales).T, transposed=False)
        return x

    def multipliers(self, at_pivots: Array) -> Array:
        """The w for which Tᵀw has these entries at the pivots. There may be several columns."""
        return (self._solve(at_pivots, transposed=True).T / self._scales).T

    def least_squares(self, g: Array) -> Array:
        """The w with Tᵀw = g, for a g that is in the row space up to rounding.

        Solving at the pivots leaves all the error, amplified, in the other equations. One step of
        iterative refinement spreads it over all of them.
        """
        w = self.multipliers(g[self.pivots])
        if len(self.others) > self.rank:  # Then there is no long chain to amplify it.
            return w
        residual = (g - w.astype(np.longdouble) @ self.basis).astype(float)
        residual -= self.null_basis @ (residual @ self.null_basis)
        return w + self.multipliers(residual[self.pivots])

    def completed(self, x: Array, z: Array) -> Array:
        """`x`, which nearly solves Tx = z, with its pivots solved for again.

        If T holds whole numbers, x and z are first rounded to a grid on which their sums are
        exact. Then Tx is exactly zero wherever z is, for differences of any order. First
        differences need no grid, since there substitution only copies.
        """
        x, z = x.copy(), z / self._scales
        has_sums = self.is_whole and np.diff(self._scaled.indptr).max() > 2
        if has_sums and (largest := np.abs(x[self._used]).max()) > 0:
            grid = np.spacing(largest * abs(self._scaled).sum(axis=1).max())
            x[self.others], z = np.round(x[self.others] / grid) * grid, np.round(z / grid) * grid
        x[self.pivots] = 0
        x[self.pivots] = self._solve(z - self._scaled @ x, transposed=False)
        return x

    @cached_property
    def null_basis(self) -> Array:
        """Orthonormal columns that span the null space of D, apart from its zero columns."""
        return np.linalg.qr(self.null_directions())[0]

    def null_directions(self) -> Array:
        """A basis of the same space. If T holds whole numbers, it maps them to exactly zero."""
        directions = np.zeros((self.matrix.shape[1], len(self.others)))
        directions[self.others, np.arange(len(self.others))] = 1
        directions[self.pivots] = -self._solve(dense(self._scaled[:, self.others]), False)
        if self.is_whole and 1 < len(self.others) <= _SHORT_ROW:  # They may be nearly parallel.
            zeros = np.zeros(self.rank)
            return np.array([self.completed(x, zeros) for x in np.linalg.qr(directions)[0].T]).T
        return directions

    def whitened(self, z: Array, inverse: bool = False) -> Array:
        """Wz for the symmetric W with ‖Dx‖₂ = ‖W·Tx‖₂, or W⁻¹z. z may have several columns."""
        if self.is_onto or not self.rank:
            return z
        axes, lengths = self._dependent_axes
        along = axes @ z
        rescaled = axes.T @ (along.T * lengths ** (-1 if inverse else 1)).T
        return rescaled if len(axes) == self.rank else rescaled + (z - axes.T @ along)

    def compressed(self) -> Array:
        """A matrix E of full row rank with ‖Ex‖₂ = ‖Dx‖₂."""
        return self.whitened(dense(self.basis))

    @cached_property
    def _dependent_axes(self) -> tuple[Array, Array]:
        """The other rows of D are GT, so W² = I + GᵀG. These are its axes and their lengths."""
        dependent = self.matrix[np.delete(np.arange(self.matrix.shape[0]), self.rows)]
        G = self.multipliers(dense(dependent[:, self.pivots]).T).T
        _, singular, axes = np.linalg.svd(G, full_matrices=False)
        return axes, np.hypot(1, singular)

    def _factorize(self, rows: Array, pivots: Array, is_triangular: bool) -> None:
        self.rows, self.pivots, self.others = rows, pivots, np.setdiff1d(self._used, pivots)
        self.basis = self.matrix[rows]
        if is_triangular:
            self._scaled = sp.csr_array(self.basis, copy=True)
            self._scales = self._scaled[:, pivots].diagonal()
            self._scaled.data /= np.repeat(self._scales, np.diff(self._scaled.indptr))
            self._factor = splu(self._scaled[:, pivots].tocsc(), "NATURAL", diag_pivot_thresh=0)
        else:
            self._scales = _largest(self.basis[:, pivots] / self._column_sizes[pivots], axis=1)
            self._scaled = dense(self.basis) / self._scales[:, None]
            self._factor = lu_factor(self._scaled[:, pivots])
        self.is_triangular = is_triangular
        self.is_whole = is_triangular and not (self._scaled.data % 1).any()

    def __reduce__(self) -> tuple[type, tuple[Matrix]]:
        return RowSpace, (self.matrix,)  # SuperLU's factors cannot be pickled or copied.

    def _solve(self, b: Array, transposed: bool) -> Array:
        if not b.size:
            return b
        if self.is_triangular and self._scaled.nnz == self.rank:  # Then it is the identity.
            return b
        if self.is_triangular:
            return self._factor.solve(b, "T" if transposed else "N")
        return lu_solve(self._factor, b, trans=int(transposed), check_finite=False)

    def _is_stable_and_complete(self, counts: Array) -> bool:
        """Whether substitution grows at most like a polynomial, and T spans the other rows."""
        rng, sizes = np.random.default_rng(0), self._column_sizes
        probe = self._solve(rng.standard_normal(self.rank) / sizes[self.pivots], False)
        growth = np.abs(sizes[self.pivots] * probe).max()
        longest = min(counts[self.rows].max(), _SHORT_ROW)
        if not growth <= _SHORT_ROW * float(self.rank) ** (longest - 1):
            return False
        x = np.zeros(len(sizes))
        x[self.others] = rng.standard_normal(len(self.others)) / sizes[self.others]
        x[self.pivots] = -self._solve(self._scaled @ x, False)
        return self.is_onto or bool(
            (np.abs(self.matrix @ x) <= ROUNDING * counts * (abs(self.matrix) @ np.abs(x))).all()
        )

    def _pivoted_qr(self) -> tuple[Array, Array]:
        if not self._used.size:
            return self._used, self._used
        scaled = dense(self.matrix[:, self._used]) / self._column_sizes[self._used]
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
        scaled /= np.where(lengths > 0, lengths, 1)
        triangle, order = qr(scaled.T, mode="r", pivoting=True)
        rounding = ROUNDING * np.sqrt(max(scaled.shape)) + EPSILON * min(scaled.shape)
        rows = np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > rounding)])
        if len(rows) == len(self._used):
            return rows, self._used
        return rows, self._used[qr(scaled[rows], mode="r", pivoting=True)[1][: len(rows)]]


def _largest(matrix: Matrix, axis: int) -> Array:
    if matrix.shape[axis]:
        return dense(abs(matrix).max(axis=axis)).ravel()
    return np.zeros(matrix.shape[1 - axis])


def _triangle(matrix: sp.csr_array) -> tuple[Array, Array]:
    """Rows and pivots such that no row involves the pivot of a later one.

    The row with the fewest features not yet seen is taken next. For the differences along the
    edges of a graph, this grows a spanning tree.
    """
    by_column = matrix.tocsc()
    if max(np.diff(matrix.indptr).max(), np.diff(by_column.indptr).max()) == 1:
        return np.flatnonzero(np.diff(matrix.indptr)), matrix.indices
    features_of = [part.tolist() for part in np.split(matrix.indices, matrix.indptr[1:-1])]
    rows_of = [part.tolist() for part in np.split(by_column.indices, by_column.indptr[1:-1])]
    n_unseen, is_seen = list(map(len, features_of)), [False] * len(rows_of)
    # Of rows with equally few, the shortest goes first.
    waiting = sorted((n, n, row) for row, n in enumerate(n_unseen))
    rows, pivots = [], []
    while waiting:
        row = heapq.heappop(waiting)[2]
        if not n_unseen[row]:
            continue
        unseen = [feature for feature in features_of[row] if not is_seen[feature]]
        rows.append(row)
        pivots.append(min(unseen, key=lambda feature: len(rows_of[feature])))
        for feature in unseen:
            is_seen[feature] = True
            for other in rows_of[feature]:
                n_unseen[other] -= 1
                if 0 < n_unseen[other] <= _SHORT_ROW:
                    heapq.heappush(waiting, (n_unseen[other], len(features_of[other]), other))
    return np.array(rows), np.array(pivots)
