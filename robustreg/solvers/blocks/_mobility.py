"""How far each row's residual may still move, beside the other rows'.

The fit is uncertain along directions in which few rows are near a kink: a rare level, or one whose
y is spread widely. Rows are ranked by their residuals over their mobilities, so that each direction
gets its part of a band. The mobility is the extent of a Dikin ellipsoid, which the near rows shape.
Its weights fall faster than a barrier's. Those would overstate the curvature along a ray from a
point where very many rows tie, since no such row changes sides on that ray.
"""

from dataclasses import dataclass

import numpy as np

from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._frame import Rows
from robustreg.solvers.blocks._setting import Setting

_ROUNDS = 5

_ALIKE = 3
"""Leverages cost a pass far less. They serve if the mobilities follow them to within this ratio."""

_LEAST = 1e-6
"""No mobility is taken to be below this share of another."""


@dataclass(frozen=True, eq=False)
class Mobility:
    """The length of [X, 1]·factor, or the leverage if there is no factor."""

    factor: Array | None = None

    @classmethod
    def fitted(cls, pieces: Pieces, point: Point, setting: Setting, size: int) -> "Mobility":
        """For a band of this `size`, from pieces that stand for the loss near `point`."""
        r, T = np.abs(pieces.residuals(point)), setting.whitened[0]
        is_used = (r > setting.tie_width(point)) & np.isfinite(pieces.distances)
        if is_used.sum() <= len(T) or not T.size:
            return cls()
        X, r, jumps = pieces.rows[:, :-1], r[is_used], np.ptp(pieces.slopes[is_used], axis=1)
        squares = np.einsum("ij,ij,j->i", X, X, setting.frame.units**-2.0)
        sizes = leverages = np.sqrt(1 + squares[is_used])
        white = (X @ np.c_[T, np.zeros(len(T))])[is_used]
        white[:, -1] = setting.model.fit_intercept
        if not white.any():  # The fit can move none of these rows.
            return cls()
        n_near = min(size, len(r)) // 2
        for _ in range(_ROUNDS):
            widths = sizes * np.partition(r / sizes, n_near)[n_near]
            curvatures = jumps * (widths / (r**2 + widths**2)) ** 2
            values, axes = np.linalg.eigh(weighted_gram(white, curvatures))
            root = axes / np.sqrt((values / values[-1]).clip(_LEAST**2))
            sizes = _lengths(white @ root) + _LEAST * leverages
            low, high = np.quantile(sizes / leverages, [0.01, 0.999])
            if high <= _ALIKE**0.5 * low:
                break
        if high <= _ALIKE * low:
            return cls()
        return cls(np.r_[T @ root[:-1], root[-1:] * setting.model.fit_intercept])

    def of(self, rows: Rows) -> Array:
        if self.factor is None:
            return rows.leverages
        moves = rows.X @ self.factor[:-1]
        moves += self.factor[-1]
        return _lengths(moves) + _LEAST * rows.leverages


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
