"""The ellipsoid {Fᵀa : ‖a‖₂ ≤ 1}, which may be flat.

Ranks are decided after each feature is divided by its own spread, so they do not depend on units.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from robustreg._support.types import EPSILON, Array
from robustreg.errors import SpecificationError
from robustreg.sets._conic_defaults import MEMBERSHIP

_ROUNDING = 1e-6
"""How far a correlation matrix may be from symmetric and semidefinite through rounding, relative
to its largest eigenvalue. It allows for a matrix that was computed in single precision."""


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """F = U·diag(lengths)·axes·diag(spreads), for some U with orthonormal columns.

    Attributes
    ----------
    spreads
        Each feature's root-mean-square error. It is 0 for an exact feature.
    axes
        Orthonormal rows, one for each dimension of the ellipsoid.
    lengths
        The positive half-length along each axis.
    """

    spreads: Array
    axes: Array
    lengths: Array

    @classmethod
    def of(cls, factor: Array) -> "Ellipsoid":
        spreads = np.linalg.norm(factor, axis=0)
        _, lengths, axes = np.linalg.svd(_divided(factor, spreads), full_matrices=False)
        kept = lengths > max(factor.shape) * EPSILON * lengths[0]
        return cls(spreads, axes[kept], lengths[kept])

    def gauge(self, rows: Array) -> float:
        """The least t with rowsᵀ·rows ⪯ t²·FᵀF. It is infinite if the rows leave F's span."""
        scaled = _divided(rows, self.spreads)
        along = scaled @ self.axes.T
        is_outside = np.linalg.norm(scaled - along @ self.axes) > MEMBERSHIP * np.linalg.norm(along)
        if is_outside or rows[:, self.spreads == 0].any():
            return np.inf
        return float(np.linalg.norm(along / self.lengths, 2)) if along.size else 0.0

    def form(self, rows: cp.Expression) -> list[cp.Constraint]:
        """rowsᵀ·rows ⪯ FᵀF, as CVXPY constraints."""
        if not len(self.lengths):
            return [rows == 0]
        mixture = cp.Variable((rows.shape[0], len(self.lengths)))
        size = cp.norm2(cp.vec(mixture, order="C")) if 1 in mixture.shape else cp.sigma_max(mixture)
        inverse = 1 / np.where(self.spreads > 0, self.spreads, 1)
        spanned = mixture @ (self.lengths[:, None] * self.axes * (self.spreads > 0))
        return [cp.multiply(rows, inverse[None]) == spanned, size <= 1]


def square_root(matrix: Array, label: str) -> Array:
    """An F with FᵀF = `matrix` and as few rows as it can have, or one row of zeros."""
    variances = np.diag(matrix)
    if variances.min() < 0 or matrix[variances == 0].any() or matrix[:, variances == 0].any():
        at = np.argmin(np.where(matrix.any(axis=0) | matrix.any(axis=1), variances, np.inf))
        raise SpecificationError(
            f"{label} is not positive semidefinite: diagonal entry {at} is {variances[at]:g}. "
            "Give a positive variance there, or a row and a column of zeros."
        )
    spreads = np.sqrt(variances)
    if not spreads.any():
        return spreads[None]
    if np.count_nonzero(matrix) == np.count_nonzero(spreads):
        return np.diag(spreads)[spreads > 0]
    correlation = _divided(_divided(matrix, spreads).T, spreads)
    if np.abs(correlation - correlation.T).max() > _ROUNDING:
        raise SpecificationError(
            f"{label} is not symmetric. Give a covariance matrix, or pass this one as factor=."
        )
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if values[0] < -_ROUNDING * values[-1]:
        raise SpecificationError(
            f"{label} is not positive semidefinite: its correlation matrix has the eigenvalue "
            f"{values[0]:.3g}. Give a covariance matrix with all its digits, or a factor of one."
        )
    # A negative eigenvalue shows how large the rounding is, so positive ones that small go too.
    kept = values > max(len(values) * EPSILON * values[-1], -values[0])
    return (np.sqrt(values[kept]) * vectors[:, kept]).T[::-1] * spreads


def _divided(rows: Array, spreads: Array) -> Array:
    return rows / np.where(spreads > 0, spreads, np.inf)
