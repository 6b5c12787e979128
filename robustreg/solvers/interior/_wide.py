"""The Newton system of a program with more unknowns than rows, solved in the order of the rows.

The matrix is B + WᵀW. B comes from the constraints that have few entries, and falls into a small
block for each feature or group, with a border. W has the data's rows and the long constraints.
Blocks are eliminated by the Sherman–Morrison–Woodbury formula. It loses its digits on a block that
is small beside its part of WᵀW, as those of the nonzero coefficients become. So each step moves
such blocks to the border, which is factored densely.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.sparse.csgraph import connected_components

from robustreg._support.cholesky import Cholesky
from robustreg._support.types import EPSILON, TINY, Array

_LOCAL = 48
"""The most entries of a constraint in B, unknowns of a block, and constraints on one of those."""

_LEVERAGE = 1e7
"""A block's part of WᵀW may be this many times the block. Rounding grows by the same factor."""

_MOST_MOVED = 1000
"""At most this many blocks go to the border, or two for each row of W. Only columns that depend on
each other can ask for more."""


class Blocks:
    """Which constraints make B, and which unknowns make each of its blocks.

    Parameters
    ----------
    limits
        A row for each constraint. The last are second-order cones of the given `lengths`.

    Attributes
    ----------
    border
        The unknowns that are in no block.
    owners
        The number of each unknown's block.
    n_long
        How many rows the constraints add to W.
    """

    def __init__(self, limits: sp.csr_array, lengths: Array) -> None:
        (n_rows, order), counts = limits.shape, np.diff(limits.indptr)
        first = n_rows - int(lengths.sum())
        heads = first + lengths.cumsum() - lengths
        cones = np.repeat(np.arange(len(lengths)), lengths)
        is_small = (np.bincount(cones, counts[first:], len(lengths)) <= _LOCAL) & (lengths > 1)
        self._is_short = counts <= _LOCAL
        self._is_short[heads] = True  # A head's weight is negative, so it has no root for W.
        self._long = limits[~self._is_short].toarray()
        self.n_long = len(self._long) + int(np.count_nonzero(~is_small))

        # A cone's spike is a combination of its rows. That of a small cone is one more short row.
        curved = limits[first:].tocoo()
        numbers = np.where(is_small, is_small.cumsum(), is_small.sum() + (~is_small).cumsum()) - 1
        cells, at = np.unique(numbers[cones[curved.row]] * order + curved.col, return_inverse=True)
        self._spiking = sp.csr_array((curved.data, (at, curved.row)), (len(cells), len(cones)))
        n_small, short = int(is_small.sum()), limits[self._is_short]
        near, far = np.split(cells, [np.searchsorted(cells, n_small * order)])
        self._far, self._far_shape = far - n_small * order, (len(lengths) - n_small, order)
        small = sp.csr_array((np.ones(len(near)), divmod(near, order)), (n_small, order))
        ties, self._short = sp.vstack([short, small], "csr"), short.data
        self._n_small, self._pairs = n_small, pairs_in_rows(ties)
        _, left, right = self._pairs
        self._cells, self._places = np.unique(
            ties.indices[left].astype(int) * order + ties.indices[right], return_inverse=True
        )
        self._pattern = sp.csr_array(
            (np.ones(len(self._cells)), divmod(self._cells, order)), (order, order)
        )

        degrees = np.bincount(ties.indices, minlength=order)
        is_local = (degrees > 0) & (degrees <= _LOCAL)
        is_local[limits[heads[~is_small]].indices] = False
        self._divide(is_local)

    def _divide(self, is_local: Array) -> None:
        """Find the blocks, and where B and its inverse root store their entries."""
        order, mask = len(is_local), sp.diags_array(1.0 * is_local)
        self.owners = connected_components(mask @ self._pattern @ mask, directed=False)[1]
        sizes = np.bincount(self.owners)[self.owners]
        sizes = np.where(is_local & (sizes <= _LOCAL), sizes, 0)
        self.border = np.flatnonzero(sizes == 0)
        ordered = np.lexsort((-np.arange(order), self.owners))
        self._sources, triangles = [], [np.zeros(0, int)]
        for size in np.unique(sizes[sizes > 0]):
            members = ordered[sizes[ordered] == size].reshape(-1, size).T
            cells = members[:, None] * order + members
            at = np.searchsorted(self._cells, cells)
            self._sources.append(np.where(self._cells[at] == cells, at, -1))
            triangles.append(cells[np.tri(size, dtype=bool)].ravel())
        cells = np.concatenate(triangles)
        self._sorting = np.argsort(cells)
        self._root = sp.csr_array((np.ones(len(cells)), divmod(cells, order)), (order, order))

    def parts(self, weights: Array, spikes: Array) -> tuple[sp.csr_array, Array]:
        """B, and the constraints' rows of W."""
        (rows, left, right), images = self._pairs, self._spiking @ spikes
        n_near = len(images) - len(self._far)
        entries = np.r_[self._short, images[:n_near]]
        factors = np.r_[weights[self._is_short], np.ones(self._n_small)]
        values = np.bincount(self._places, factors[rows] * entries[left] * entries[right])
        far = np.zeros(self._far_shape)
        far.flat[self._far] = images[n_near:]
        long = np.sqrt(weights[~self._is_short, None]) * self._long
        return _filled(self._pattern, values), np.vstack([long, far])

    def inverse_root(self, B: sp.csr_array) -> sp.csr_array:
        """The upper triangular R with R·B·Rᵀ = I on the blocks. It is zero on the border."""
        entries = np.append(B.data, 0)
        values = [
            _inverse_factors(entries[sources])[np.tri(len(sources), dtype=bool)].ravel()
            for sources in self._sources
        ]
        return _filled(self._root, np.concatenate([[], *values])[self._sorting])


def pairs_in_rows(matrix: sp.csr_array, most: float = np.inf) -> tuple[Array, Array, Array]:
    """The row and the two places of each pair of entries in a row of at most `most` entries."""
    counts = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    partners = np.where(counts > most, 0, counts)[rows]
    left = np.repeat(np.arange(len(rows)), partners)
    right = matrix.indptr[rows[left]] + np.arange(len(left)) - (partners.cumsum() - partners)[left]
    return rows[left], left, right


def _filled(pattern: sp.csr_array, values: Array) -> sp.csr_array:
    return sp.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


def _inverse_factors(blocks: Array) -> Array:
    """L⁻¹ for each LLᵀ along the last axis. A pivot that rounding has erased is raised."""
    size = len(blocks)
    least = size * EPSILON * np.einsum("iik->ik", blocks) + TINY**0.25
    inverse = np.eye(size)[:, :, None] * np.ones(blocks.shape[-1])
    for at in range(size):
        root, later = np.sqrt(np.maximum(blocks[at, at], least[at])), slice(at + 1, None)
        column = blocks[later, at] / root
        inverse[at] /= root
        inverse[later] -= column[:, None] * inverse[at]
        blocks[later, later] -= column[:, None] * column
    return inverse


class WideFactor:
    """A factorization of B + WᵀW.

    With Z = RWᵀ on the blocks and C = RB between them and the border, the border's matrix gains
    VᵀS⁻¹V − CᵀC, where S = I + ZᵀZ and V = W − ZᵀC.

    Parameters
    ----------
    data
        Columns of Wᵀ that are zero past the first unknowns, without those zeros.
    others
        The other rows of W.
    """

    def __init__(
        self, blocks: Blocks, B: sp.csr_array, data: Array, others: Array, deadline: float
    ) -> None:
        R, (n_first, n_data), fixed = blocks.inverse_root(B), data.shape, blocks.border
        Z, Y = R[:n_first, :n_first] @ data, R @ others.T
        leverages = np.einsum("ij,ij->i", Y, Y)
        leverages[:n_first] += np.einsum("ij,ij->i", Z, Z)
        leverages = np.bincount(blocks.owners, leverages)
        most = max(_MOST_MOVED, 2 * (n_data + len(others)))
        limit = max(_LEVERAGE, np.sort(leverages)[-most:][0] if most < len(leverages) else 0)
        is_moved = (leverages > limit)[blocks.owners]
        Z[is_moved[:n_first]], Y[is_moved], R.data[is_moved[R.indices]] = 0, 0, 0
        self._R, self._transposed, self._Z, self._Y = R, R.T, Z, Y
        self._border = border = np.r_[fixed, np.flatnonzero(is_moved)]
        rows = B[border]
        self._C = C = R @ rows[: len(fixed)].toarray().T

        cross = Y[:n_first].T @ Z
        S = np.block([[Z.T @ Z, cross.T], [cross, Y.T @ Y]])
        self._upper = Cholesky(S, 1.0, deadline=deadline).upper
        V = np.vstack([np.zeros((n_data, len(border))), others[:, border]])
        V[:n_data, border < n_first] = data[border[border < n_first]].T
        V[:, : len(fixed)] -= self._down(C)
        self._V = solve_triangular(self._upper, V, "T", check_finite=False)
        matrix = rows[:, border].toarray() + self._V.T @ self._V
        matrix[: len(fixed), : len(fixed)] -= C.T @ C
        self._dense = Cholesky(matrix, deadline=deadline)

    def solve(self, b: Array) -> Array:
        (n_first, n_data), n_fixed, y = self._Z.shape, self._C.shape[1], self._R @ b
        half = solve_triangular(self._upper, self._down(y), "T", check_finite=False)
        right = b[self._border] - half @ self._V
        right[:n_fixed] -= y @ self._C
        on_border = self._dense.solve(right)
        images = solve_triangular(self._upper, half + self._V @ on_border, check_finite=False)
        y -= self._C @ on_border[:n_fixed] + self._Y @ images[n_data:]
        y[:n_first] -= self._Z @ images[:n_data]
        x = self._transposed @ y
        x[self._border] = on_border
        return x

    def _down(self, y: Array) -> Array:
        """Zᵀy, for all the rows of W."""
        return np.concatenate([self._Z.T @ y[: len(self._Z)], self._Y.T @ y])
