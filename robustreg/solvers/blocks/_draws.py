"""The importance sample that a pass draws of the pieces, by their distances from their kinks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.blocks._band import JUST_BELOW, Pieces
from robustreg.solvers.blocks._cells import Placed
from robustreg.solvers.blocks._located import Located

TIED_BANDS, MOST_BANDS = 3, 5
"""At most this many bands' worth are drawn of the ties, and of the other pieces."""

_FOCUSED = 2
"""About this many more bands' worth are drawn where a slow fit is expected to end."""

MOST_WANTED = 10
"""A piece stays certain to be drawn under a cutoff of no less than 1 over this."""

FIRST_SEED = 2**33
"""Lower seeds draw the folds."""

TOO_FEW = 10
"""The nearest this many rows of a sample say little about how densely the rows lie."""


@dataclass(frozen=True, eq=False)
class Draws:
    """The pieces whose `uniforms` are below `cutoff` times their `wanted` chances.

    A wanted chance may be above 1. The cutoff falls from 1 if there are too many, as in priority
    sampling (Duffield, Lund and Thorup, 2007). `shares` has each slope as a share of the way from
    low to high, which for a tie is the guess of `Cells`.
    """

    pieces: Pieces
    uniforms: Array
    wanted: Array
    shares: Array
    cutoff: float = 1.0

    @classmethod
    def merged(cls, parts: Sequence["Draws"], most: int) -> tuple["Draws", Pieces]:
        """At most this many draws, and the pieces that had to be left out."""
        names = "uniforms", "wanted", "shares"
        uniforms, wanted, shares = (np.hstack([getattr(p, name) for p in parts]) for name in names)
        cutoff = min(part.cutoff for part in parts)
        if len(wanted) > most:
            cutoff = min(cutoff, JUST_BELOW * np.partition(uniforms / wanted, most)[most])
        every, is_kept = Pieces.joined([part.pieces for part in parts]), uniforms < cutoff * wanted
        kept = every if is_kept.all() else every[is_kept]
        draws = cls(kept, uniforms[is_kept], wanted[is_kept], shares[is_kept], cutoff)
        return draws, every[~is_kept]

    @property
    def chances(self) -> Array:
        return (self.cutoff * self.wanted).clip(max=1)

    @property
    def surplus(self) -> Array:
        """The factor by which each wanted chance exceeds 1, or else 1."""
        return (self.cutoff * self.wanted).clip(min=1)

    @property
    def shares_of_weight(self) -> Array:
        """Each row's own, in the draws of a `Resampler`."""
        return self.pieces.slopes[:, 1]

    @property
    def represented(self) -> Array:
        """The share of all the weight that each of those rows stands for."""
        return self.shares_of_weight / self.chances

    def changes(self) -> Pieces:
        """The pieces less their tangents, and over their chances."""
        weights = np.ptp(self.pieces.slopes, axis=1) / self.chances
        return replace(self.pieces, slopes=np.c_[-self.shares, 1 - self.shares] * weights[:, None])


@dataclass(frozen=True, eq=False)
class Sampler:
    """The rule that gives each piece its chance.

    Attributes
    ----------
    shells, rates
        Distances, and the chance of an average row up to each of them and beyond the last.
    unit, tie_chance, steep_chance
        The mass of an average row, its chance if it is tied, and its least if it `is_steep`.
    """

    shells: Array
    rates: Array
    unit: float
    tie_chance: float
    steep_chance: float

    @classmethod
    def fitted(
        cls,
        sample: Located,
        masses: Array,
        ties: Placed,
        n_rows: int,
        size: int,
        focus: float | None,
    ) -> "Sampler":
        """For a band of this `size`, from a sample of the rows and its `Located.masses`.

        A piece that has k nearer ones gets a chance of about `size` over 2k. More are drawn within
        the distance `focus`, if that is given. If few pieces are on the steep side of their kinks,
        as under an extreme quantile, they hold the fit however far they are. Up to a band's worth
        of them is then drawn.
        """
        n_unknowns, is_tied = 1 + len(sample.rows.units), sample.is_tied
        masses = discounted(masses, n_unknowns)
        unit, stands_for = masses.sum() / n_rows, n_rows / len(sample.residuals)
        sizes, owners = np.unique(sample.sizes[~is_tied], return_inverse=True)
        ranks = np.bincount(owners, masses[~is_tied]).cumsum() / unit
        shells, rates = _shells(sizes, ranks, n_rows, size, focus)
        # A vertex passes through a row for each unknown, and those stand for no others.
        needs = np.sort(masses[is_tied] * ties.doubts / unit)[:-n_unknowns]
        tie_chance = TIED_BANDS * size / (needs.sum() + stands_for)
        # The rows that a sample's fit passes through are as likely to be on either side.
        steep = (masses[sample.is_steep].sum() + masses[is_tied].sum() / 2) / unit + stands_for
        unevenness = max(1 - steep / (n_rows / 2), 0)
        return cls(shells, rates, unit, tie_chance, unevenness * size / steep)

    def chances(self, here: Located, masses: Array, ties: Placed) -> Array:
        chances = self.rates[np.searchsorted(self.shells, here.sizes)]
        chances = np.maximum(chances, self.steep_chance * here.is_steep)
        chances[here.is_tied] = self.tie_chance * ties.doubts
        return (chances * masses / self.unit).clip(max=MOST_WANTED)


def discounted(masses: Array, n_unknowns: int) -> Array:
    """The masses, with the largest few reduced so that they do not crowd out the others.

    The heavier they are the more a sample has favoured them, and the fewer others they stand for.
    """
    limit = np.sort(masses, axis=None)[-n_unknowns:][0]
    return masses.clip(max=limit) * np.sqrt(limit / masses.clip(min=limit))


def _shells(
    sizes: Array, ranks: Array, n_rows: int, size: int, focus: float | None
) -> tuple[Array, Array]:
    """`ranks` estimates how many of all the rows are within each of a sample's `sizes`."""
    known = slice(min(TOO_FEW, len(sizes) // 4), None)
    sizes, ranks = np.r_[0, sizes[known]], np.r_[0, ranks[known]]
    middles = size / 2 * 2 ** np.arange(np.log2(1 + 2 * n_rows / size) + 2)
    rates = size / 2 / middles
    if focus is not None:
        within = max(np.interp(focus, sizes, ranks), size)
        rates += _FOCUSED * size / within / (1 + (middles / within) ** 2)
    return JUST_BELOW * np.interp(np.sqrt(2) * middles[:-1], ranks, sizes), rates
