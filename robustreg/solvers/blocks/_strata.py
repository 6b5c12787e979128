"""Making a sample of the pieces right for each rare level, by post-stratification.

A level's coefficient rests on the few sampled rows that it has. If they weigh too little, the
estimated loss falls for ever in that direction, and among hundreds of levels that happens in every
pass. So a pass also sums the weight in each stratum: the rows of one level that are on one side of
the kink, and within a factor of two in their distances from it (Holt and Smith, 1979).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._levels import RareLevels

_SHELLS = 4096
"""More than the exponents that a double can have."""

_ROUNDED = 1e-9
"""A mass that is left is only rounding if it is below this share of its stratum's."""


@dataclass(frozen=True, eq=False)
class Strata:
    """For each stratum: its number, the sum of its pieces' jumps, and its furthest piece."""

    numbers: Array
    masses: Array
    furthest: Pieces

    @classmethod
    def merged(cls, parts: Sequence["Strata"]) -> "Strata":
        pieces = Pieces.joined([part.furthest for part in parts])
        numbers, masses = (np.hstack([getattr(p, n) for p in parts]) for n in ("numbers", "masses"))
        numbers, masses, at = grouped(numbers, masses, np.abs(pieces.distances))
        return cls(numbers, masses, pieces[at])

    def calibrated(self, drawn: Pieces, exact: Pieces, levels: RareLevels) -> tuple[Pieces, Pieces]:
        """`drawn`, weighted to have the mass in each stratum that the `exact` pieces leave.

        And a piece for each stratum in which none was drawn.
        """
        owners, seen = self._masses(drawn, levels)
        left = (self.masses - self._masses(exact, levels)[1]).clip(0)
        factors = np.r_[1.0, left / np.where(seen > 0, seen, 1)][owners]
        is_missed = (seen == 0) & (left > _ROUNDED * self.masses) & (self.furthest.distances != 0)
        added = self.furthest[is_missed]
        slopes = np.c_[-1.0 * (added.distances > 0), added.distances < 0] * left[is_missed, None]
        return replace(drawn, slopes=drawn.slopes * factors[:, None]), replace(added, slopes=slopes)

    def _masses(self, pieces: Pieces, levels: RareLevels) -> tuple[Array, Array]:
        numbers = stratum_numbers(levels.of(pieces.rows), pieces.distances)
        owners = np.searchsorted(np.r_[0, self.numbers], numbers)
        return owners, np.bincount(owners, np.ptp(pieces.slopes, axis=1), 1 + len(self.numbers))[1:]


def stratum_numbers(levels: Array, distances: Array) -> Array:
    """A positive number for each stratum, and 0 for the pieces that are in no level."""
    # The digits are the level, the side (−1, 0 or 1) and the distance's binary exponent.
    sides, shells = np.sign(distances).astype(int), np.frexp(distances)[1]
    return (levels > 0) * (_SHELLS * (3 * levels + sides) + shells)


def grouped(numbers: Array, masses: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The distinct numbers, the sum of the masses of each, and the place of its largest size."""
    order = np.argsort(-sizes)
    distinct, first, owners = np.unique(numbers[order], return_index=True, return_inverse=True)
    return distinct, np.bincount(owners, masses[order], len(distinct)), order[first]
