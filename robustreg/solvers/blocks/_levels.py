"""The columns that mark rare levels of factors, or are otherwise constant but for a few rows.

Each such coefficient rests on its own few rows. So its errors do not average out with the others',
and a fit among hundreds of levels is as slow as the slowest of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks.survey import OUTLYING
from robustreg._support.types import Array
from robustreg.solvers.blocks._frame import Rows, Sketch

_APART = 2
"""The rows of a level are over this many standard deviations from its column's mean, if they are
under a fifth of all the rows."""


@dataclass(frozen=True, eq=False)
class RareLevels:
    """The positions of the columns, their standard deviations, and a sketch of the others."""

    columns: Array
    units: Array
    others: Sketch

    def of(self, X: Array) -> Array:
        """For each centred row its rarest level, counted from 1, or 0 if it has none."""
        sizes = np.abs(X[:, self.columns]) / self.units
        return np.c_[np.full(len(X), _APART), sizes].argmax(axis=1)

    def other_leverages(self, rows: Rows) -> Array:
        """`Rows.leverages` in the other columns, raised for the rows that are outliers there.

        Those count by their squared leverage, as in the survey, so that they are surely drawn.
        """
        outlying = self.others.squared_leverages(rows.X) / OUTLYING
        if self.columns.size:
            X, units = np.delete(rows.X, self.columns, axis=1), np.delete(rows.units, self.columns)
            rows = replace(rows, X=X, units=units)
        return np.maximum(rows.leverages, outlying)

    def radius_sums(self, X: Array, radii: Array, weights: Array) -> Array:
        """Two sums for each column, whose ratio is the radius of its coefficient's trust region.

        That is the harmonic mean of the rows' `radii` over |x|. It is weighted by x², so that the
        rows outside the level hardly count.
        """
        rows = np.flatnonzero(weights)
        sizes = np.abs(X[np.ix_(rows, self.columns)]) / self.units
        squares = sizes * sizes
        cubes = weights[rows] / radii[rows] @ (squares * sizes)
        return np.array([weights[rows] @ squares, cubes * self.units])

    def limited(self, coef: Array, start: Array, sums: Array, root: Array) -> Array:
        """`coef`, within the trust regions around `start` that `radius_sums` gave.

        A step d moves the fit by ‖root·d‖. Large steps that cancel there are left as they are.
        """
        radius, is_known = np.full(len(coef), np.inf), sums[1] > 0
        radius[self.columns[is_known]] = sums[0, is_known] / sums[1, is_known]
        limited = coef.clip(start - radius, start + radius)
        before, after = (np.sum((root @ (end - start)) ** 2) for end in (coef, limited))
        if_apart = np.sum((root * (coef - limited)) ** 2)
        return limited if before - after > if_apart / 2 else coef
