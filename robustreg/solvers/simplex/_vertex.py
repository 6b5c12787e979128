"""What the kernels read, and what they carry from fit to fit. `_kernels` numbers the rows."""

from typing import NamedTuple

import numpy as np

from robustreg._support.types import Array

ACTIVE = -1
"""The place of an unknown that has no unit row in the basis."""

BAND, STEPS, AGE = range(3)
"""The counters: rows wanted in the next band, steps of this fit, and updates of the inverse."""

_JITTER = 1e-9
"""The pivots see y moved at random by this share, so that tied rows cannot make them cycle
(Charnes, 1952). It is far above rounding, and seldom changes which basis is optimal."""

_TILT = 1e-5
"""The pivots see each row's τ lowered at random, by this share of one row in all. Of several
optimal vertices they then end at the same one from any start. Stopping at the nearest would draw
every resample towards the fit before it."""


class Rows(NamedTuple):
    """The data rows, as the columns of A, with y in units of its typical size."""

    A: Array
    y: Array
    lengths: Array
    jitter: Array
    tilts: Array

    @classmethod
    def of(cls, A: Array, y: Array) -> "Rows":
        lengths = np.sqrt(np.einsum("ji,ji->i", A, A))
        lengths = np.concatenate([np.where(lengths > 0, lengths, 1.0), np.ones(len(A))])
        jitter, tilts = np.random.default_rng(0).random((2, len(y))) + 0.5
        return cls(A, y, lengths, _JITTER * (jitter - 1) * (1 + np.abs(y)), _TILT / len(y) * tilts)


class Basis(NamedTuple):
    """The row at each place, the place of each unknown's unit row, and the inverse."""

    rows: Array
    places: Array
    inverse: Array


class Vertex(NamedTuple):
    """A basis and its point x, the rows' sides now and at the last fit, and their targets."""

    basis: Basis
    x: Array
    sides: Array
    before: Array
    targets: Array
    jittered: Array
    counters: Array

    @classmethod
    def at(cls, rows: Rows, x: Array, n_free: int) -> "Vertex":
        """Any point as a vertex of unit rows. The first `n_free` unknowns have no penalty."""
        (p, n), unknowns = rows.A.shape, np.arange(len(x), dtype=np.int64)
        is_held = (x != 0) | (unknowns < n_free)
        basis = Basis(n + unknowns + p * is_held, unknowns, np.empty((p, p)))
        sides = np.ones(n + 2 * p)
        sides[basis.rows] = 0
        targets = np.concatenate([rows.y, np.zeros(p), x])
        jittered = np.concatenate([rows.y + rows.jitter, np.zeros(p), x])
        counters = np.array([n, 0, 0], np.int64)
        return cls(
            basis, x.copy(), sides, np.sign(rows.y - x @ rows.A), targets, jittered, counters
        )
