"""Where the pieces of a piecewise-linear loss are, relative to their kinks."""

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._frame import Rows
from robustreg.solvers.blocks._levels import RareLevels
from robustreg.solvers.blocks._mobility import Mobility
from robustreg.solvers.blocks._smooth import Rounded
from robustreg.solvers.blocks._strata import Strata, grouped, stratum_numbers


def beyond_kinks(r: Array, earlier: Array) -> Array:
    """How far each residual has gone past zero since it was `earlier`."""
    return np.abs(r) * (r * earlier < 0)


class Located:
    """Some rows at a point. The arrays have a row for each piece of the loss."""

    def __init__(self, rows: Rows, point: Point, tie_width: float, mobility: Mobility) -> None:
        self.rows, self.terms, self.residuals = rows, Rounded(rows), rows.residuals(point)
        r = self.residuals - self.terms.kinks
        self.is_tied = np.abs(r) <= tie_width
        self.mobilities = mobility.of(rows)
        self.distances = np.where(self.is_tied, 0, r / self.mobilities)
        self.sizes, self.jumps = np.abs(self.distances), self.terms.high - self.terms.low

    @property
    def is_steep(self) -> Array:
        """Whether each piece is on the side of its kink that has the steeper slope."""
        return self.distances * (self.terms.high + self.terms.low) > 0

    def masses(self, levels: RareLevels) -> Array:
        """Of pieces at one distance, a sample draws each in proportion to this.

        Mobilities already bring the rare levels nearer. Favouring them again starves the rest.
        """
        return self.jumps * levels.other_leverages(self.rows)

    def excesses(self, before: Point) -> Array:
        """How far each piece's loss is above its tangent at `before`. A tie has 0."""
        r, earlier = (v - self.terms.kinks for v in (self.residuals, self.rows.residuals(before)))
        return self.jumps * beyond_kinks(r, earlier) * ~self.is_tied

    def strata(self, levels: RareLevels) -> Strata:
        numbers = stratum_numbers(levels.of(self.rows.X), self.distances).ravel()
        inside = np.flatnonzero(numbers)
        jumps, sizes = self.jumps.flat[inside], self.sizes.flat[inside]
        numbers, masses, at = grouped(numbers[inside], jumps, sizes)
        return Strata(numbers, masses, self._at(np.unravel_index(inside[at], self.sizes.shape)))

    def pieces(self, chosen: Array) -> Pieces:
        return self._at(np.nonzero(chosen))

    def _at(self, at: tuple[Array, ...]) -> Pieces:
        terms = self.terms
        rows = np.c_[self.rows.X[at[1]], self.rows.y[at[1]] - terms.kinks[at[0], 0]]
        return Pieces(rows, np.c_[terms.low[at], terms.high[at]], self.distances[at])

    def sides(self, radius: float) -> Array:
        """`Pieces.sides` for those at a distance of `radius` or more."""
        terms, y = self.terms, self.rows.y - self.terms.kinks
        is_above, is_below = self.distances >= radius, self.distances <= -radius
        sides = np.array([terms.high * is_above, terms.low * is_below])
        products = sides.sum(axis=1) @ self.rows.X
        return np.c_[products, (sides * y).sum(axis=(1, 2)), sides.sum(axis=(1, 2))]
