"""The importance sample that a pass draws of the pieces, by their distances from their kinks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.blocks._band import JUST_BELOW, Pieces
from robustreg.solvers.blocks._cells import Placed
from robustreg.solvers.blocks._located import Located

_PER_SHELL = 0.5
"""A row that has k nearer ones is drawn with a chance of this many bands' worth over k."""

_TIED_BANDS = 2
"""This many bands' worth of the ties are drawn."""

TOO_FEW = 10
"""The nearest this many rows of a sample say little about how densely the rows lie."""


@dataclass(frozen=True, eq=False)
class Draws:
    """Some pieces, the chance that each had, and its slope as a share of the way from low to high.

    A tie's slope is the one that `Cells` guesses.
    """

    pieces: Pieces
    chances: Array
    shares: Array

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> "Draws":
        chances, shares = (np.hstack([getattr(p, n) for p in parts]) for n in ("chances", "shares"))
        return cls(Pieces.joined([part.pieces for part in parts]), chances, shares)

    def changes(self) -> Pieces:
        """The pieces less their tangents, and over their chances."""
        weights = np.ptp(self.pieces.slopes, axis=1) / self.chances
        return replace(self.pieces, slopes=np.c_[-self.shares, 1 - self.shares] * weights[:, None])


@dataclass(frozen=True, eq=False)
class Sampler:
    """The rule that gives each piece its chance.

    Attributes
    ----------
    shells
        The distances at which the chance of being drawn halves.
    unit, tie_chance
        The mass of an average row, and its chance if it is tied.
    """

    shells: Array
    unit: float
    tie_chance: float

    @classmethod
    def fitted(
        cls, sample: Located, masses: Array, ties: Placed, n_rows: int, size: int
    ) -> "Sampler":
        """For a band of this `size`, from a sample of the rows and its `Located.masses`."""
        n_unknowns, is_tied = 1 + len(sample.rows.units), sample.is_tied
        # Too few rows to settle the fit must not crowd out the others, however heavy they are.
        masses = masses.clip(max=np.sort(masses, axis=None)[-n_unknowns:][0])
        unit, stands_for = masses.sum() / n_rows, n_rows / len(sample.residuals)
        sizes, owners = np.unique(sample.sizes[~is_tied], return_inverse=True)
        shells = _shells(sizes, np.bincount(owners, masses[~is_tied]).cumsum() / unit, size, n_rows)
        # A vertex passes through a row for each unknown, and those stand for no others.
        needs = np.sort(masses[is_tied] * ties.doubts / unit)[:-n_unknowns]
        return cls(shells, unit, _TIED_BANDS * size / (needs.sum() + stands_for))

    def chances(self, here: Located, masses: Array, ties: Placed) -> Array:
        chances = (0.5 ** np.arange(len(self.shells) + 1))[np.searchsorted(self.shells, here.sizes)]
        chances[here.is_tied] = self.tie_chance * ties.doubts
        return (chances * masses / self.unit).clip(max=1)


def _shells(sizes: Array, ranks: Array, band: int, n_rows: int) -> Array:
    """`ranks` estimates how many of all the rows are within each of a sample's `sizes`."""
    known, first = slice(min(TOO_FEW, len(sizes) // 4), None), _PER_SHELL * band
    wanted = first * 2 ** np.arange(0.5, np.log2(1 + n_rows / first) + 1)
    return JUST_BELOW * np.interp(wanted, np.r_[0, ranks[known]], np.r_[0, sizes[known]])
