"""The columns that mark rare levels of factors, or are otherwise constant but for a few rows.

Each such coefficient rests on its own few rows. So its errors do not average out with the others',
and a fit among hundreds of levels is as slow as the slowest of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import iqr

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._frame import Rows

_APART = 2
"""The rows of a level are over this many standard deviations from its column's mean, if they are
under a fifth of all the rows."""


@dataclass(frozen=True, eq=False)
class Levels:
    """The positions of the columns, and their standard deviations."""

    columns: Array
    units: Array

    @classmethod
    def seen_in(cls, sample: Rows) -> "Levels":
        """The columns whose interquartile range is zero."""
        columns = np.flatnonzero(iqr(sample.X, axis=0) == 0)
        return cls(columns, sample.units[columns])

    def of(self, X: Array) -> Array:
        """For each centred row its rarest level, counted from 1, or 0 if it has none."""
        sizes = np.abs(X[:, self.columns]) / self.units
        return np.c_[np.full(len(X), _APART), sizes].argmax(axis=1)

    def placed(self, point: Point, like: Point) -> Point:
        """`point`, with the levels' coefficients of `like`."""
        coef = point.coef.copy()
        coef[self.columns] = like.coef[self.columns]
        return replace(point, coef=coef)

    def reach_sums(self, X: Array, reaches: Array, weights: Array) -> Array:
        """Two sums for each level, whose ratio is the harmonic mean of its rows' reach over x."""
        rows = np.flatnonzero(weights)
        sizes = np.abs(X[np.ix_(rows, self.columns)]) / self.units
        squares = sizes * sizes
        cubes = weights[rows] / reaches[rows] @ (squares * sizes)
        return np.array([weights[rows] @ squares, cubes * self.units])

    def limited(self, coef: Array, start: Array, sums: Array, root: Array) -> Array:
        """`coef`, with no level further from `start` than the harmonic mean that `sums` give.

        A step d moves the fit by ‖root·d‖. Large steps that cancel there are left as they are.
        """
        reach, is_known = np.full(len(coef), np.inf), sums[1] > 0
        reach[self.columns[is_known]] = sums[0, is_known] / sums[1, is_known]
        limited = coef.clip(start - reach, start + reach)
        before, after = (np.sum((root @ (end - start)) ** 2) for end in (coef, limited))
        if_apart = np.sum((root * (coef - limited)) ** 2)
        return limited if before - after > if_apart / 2 else coef
