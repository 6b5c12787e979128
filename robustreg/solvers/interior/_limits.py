"""The conic constraints that involve no row of the data: norms, bounds and the user's own."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._conic import conic
from robustreg._support.types import Array, Matrix
from robustreg.norms import Norm, norm_ops

ZERO, LINEAR, CURVED = range(3)


class UnsuitedError(Exception):
    """The model is better left to a general conic solver. The message says for what."""


@dataclass
class Limits:
    """Affine functions of the unknowns, each in a cone, collected a block at a time.

    Attributes
    ----------
    lengths
        Those of the second-order cones, whose entries have the kind `CURVED`.
    """

    n_unknowns: int
    lengths: list[int] = field(default_factory=list)
    _entries: list[tuple[Array, Array, Array]] = field(default_factory=list)
    _offsets: list[Array] = field(default_factory=list)
    _kinds: list[Array] = field(default_factory=list)
    _n_rows: int = 0

    def unknowns(self, count: int) -> Array:
        """The positions of some new unknowns."""
        self.n_unknowns += count
        return np.arange(self.n_unknowns - count, self.n_unknowns)

    def add(self, kinds: Array | int, offset: Array, *entries: tuple) -> Array:
        """Add rows, given as (rows, unknowns, values), and return their numbers."""
        for rows, unknowns, values in entries:
            parts = np.broadcast_arrays(self._n_rows + rows, unknowns, values)
            self._entries.append(tuple(part.ravel() for part in parts))  # type: ignore[arg-type]
        self._offsets.append(offset)
        self._kinds.append(np.broadcast_to(kinds, len(offset)))
        self._n_rows += len(offset)
        return np.arange(self._n_rows - len(offset), self._n_rows)

    def add_conic(
        self,
        matrix: Matrix,
        offset: Array,
        n_equalities: int,
        n_linear: int,
        lengths: list[int],
        unknowns: Array,
    ) -> Array:
        """Add  offset − matrix·unknowns ∈ cones,  as CVXPY states it for Clarabel."""
        counts = n_equalities, n_linear, sum(lengths)
        if sum(counts) < len(offset):
            raise UnsuitedError("exponential, power or semidefinite cones")
        self.lengths += lengths
        entries = sp.coo_array(matrix)
        kinds = np.repeat([ZERO, LINEAR, CURVED], counts)
        return self.add(kinds, offset, (entries.row, unknowns[entries.col], -entries.data))

    def add_length(self, head: int, matrix: Matrix) -> None:
        """‖matrix·x‖₂ ≤ head, where x is the first unknowns."""
        entries, length = sp.coo_array(matrix), matrix.shape[0] + 1
        self.lengths.append(length)
        self.add(
            CURVED, np.zeros(length), (0, head, 1.0), (1 + entries.row, entries.col, entries.data)
        )

    def add_norm(self, head: int, norm: Norm, basis: Matrix) -> None:
        """norm(basis·x) ≤ head, where x is the first unknowns, from the norm's CVXPY form."""
        size = basis.shape[1]
        own = cp.Variable(size + 1)
        value, definitions = norm_ops.form(norm, basis @ own[:size])
        # CVXPY orders its columns as it likes. The objective marks the ones that are known here.
        marked = cp.Minimize(np.arange(1.0, size + 2) @ own)
        problem = cp.Problem(marked, [value <= own[size], *definitions])
        data = conic.problem_data(problem, cp.CLARABEL)[0]
        marks = data["c"].astype(int)
        dims, table = data["dims"], sp.hstack([data["A"], data["b"][:, None]], format="csr")
        table, n_equalities, is_left = _substituted(table, dims.zero, marks == 0)
        unknowns = np.r_[0, np.arange(size), head][marks]
        unknowns[is_left] = self.unknowns(int(np.count_nonzero(is_left)))
        counts = n_equalities, dims.nonneg, dims.soc
        self.add_conic(table[:, :-1], table[:, [-1]].toarray().ravel(), *counts, unknowns)

    def assembled(self) -> tuple[sp.csr_array, Array, Array, Array]:
        """The matrix, offsets and kinds, sorted by kind, and the place of each numbered row."""
        kinds = np.concatenate([np.zeros(0, int), *self._kinds])
        order = np.argsort(kinds, kind="stable")
        places, nothing = np.argsort(order), (np.zeros(0, int),) * 3
        rows, unknowns, values = map(np.concatenate, zip(nothing, *self._entries, strict=True))
        shape = len(kinds), self.n_unknowns
        matrix = sp.csr_array((values, (places[rows], unknowns)), shape, dtype=float)
        matrix.eliminate_zeros()
        return matrix, np.concatenate([[], *self._offsets])[order], kinds[order], places


def _substituted(
    table: sp.csr_array, n_equalities: int, is_auxiliary: Array
) -> tuple[sp.csr_array, int, Array]:
    """Solve equalities for auxiliary unknowns that are in no other one, and substitute them.

    The equalities are the first rows, and the offsets the last column. Returns the new table, how
    many equalities it has, and a mask of the auxiliary unknowns that are still in it.
    """
    is_left = np.append(is_auxiliary, False)
    table.eliminate_zeros()
    while n_equalities:
        entries = table[:n_equalities].tocoo()
        is_alone = is_left & (np.bincount(entries.col, minlength=len(is_left)) == 1)
        candidates = np.flatnonzero(is_alone[entries.col])
        rows, first = np.unique(entries.row[candidates], return_index=True)
        if not len(rows):
            break
        columns, pivots = entries.col[candidates[first]], entries.data[candidates[first]]
        is_left[columns] = False
        rest = table[np.delete(np.arange(table.shape[0]), rows)]
        table = sp.csr_array(rest - (rest[:, columns] / pivots) @ table[rows])
        table.data[np.isin(table.indices, columns)] = 0
        table.eliminate_zeros()
        n_equalities -= len(rows)
    return table, n_equalities, is_left[:-1]
