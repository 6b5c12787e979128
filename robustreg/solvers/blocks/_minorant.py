"""A small problem that is never above a piecewise-linear loss, and so gives the certificate."""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers.blocks._band import Band, Pieces, keys_of
from robustreg.solvers.blocks._sieve import Sieve, Sifted


class FoldedMinorant:
    """The band, the two sides, and the ties: all of them, or those drawn and the others' cells.

    Huber's loss stays Huber's in `model`. It is convex, so folding cannot raise it either.
    """

    def __init__(self, sieve: Sieve, found: Sifted, model: Model) -> None:
        self._sieve = replace(sieve, radius=found.band.radius)
        ties, self._sums, self._cutoff = found.ties, found.band.folded, found.drawn_ties.cutoff
        if not found.holds_ties:
            drawn = found.drawn_ties.pieces
            ties = Band.of(drawn, ties.folded, np.inf, len(drawn))
            self._sums = np.r_[self._sums, found.cells]
        self._keys = np.r_[found.band.keys, ties.keys]
        self._is_used = self._sums[:, -1] != 0
        folded = Pieces.folded(self._sums[self._is_used])
        self.pieces = Pieces.joined([found.band.pieces, ties.pieces, folded])
        self.model = self.pieces.model(model, None if model.loss.pieces else self._weights(model))

    def dual(self, u: Array) -> "FoldedDual":
        keys, (low, high), of_sums = self._keys, self.pieces.slopes.T, np.zeros(len(self._sums))
        ends, order = np.where(u > 0, high, -low), keys.argsort()
        of_keys = (u / np.where(ends > 0, ends, 1))[order]
        of_sums[self._is_used] = u[len(keys) :] / self._sums[self._is_used, -1]
        return FoldedDual(self._sieve, self._cutoff, keys[order], of_keys, of_sums)

    def _weights(self, model: Model) -> Array:
        """A cell is there twice, each time with half of its rows' jumps. A side is there once."""
        jumps = np.ptp(self.pieces.slopes, axis=1)
        jumps[len(self._keys) :][: self._is_used[:2].sum()] *= 2
        return jumps * (model.layout.n_samples / jumps.sum())


@dataclass(frozen=True, eq=False)
class FoldedDual:
    """A dual vector of a `FoldedMinorant`, shared out among the rows that it stands for.

    Attributes
    ----------
    cutoff
        That of the drawn ties.
    of_keys
        For each piece that was kept, a share of its largest slope or less a share of its least.
    of_sums
        For each side, and each cell if there are any, the share of its one slope.
    """

    sieve: Sieve
    cutoff: float
    keys: Array
    of_keys: Array
    of_sums: Array

    def __call__(self, slab: Slab) -> Array:
        here, of_cells = self.sieve.located(slab), self.of_sums[2:].reshape(2, -1)
        low, high = here.terms.low, here.terms.high
        u = np.where(here.distances > 0, self.of_sums[0] * high, self.of_sums[1] * low)
        is_kept = here.sizes < self.sieve.radius
        if of_cells.size:
            tied = here.pieces(here.is_tied)
            placed = self.sieve.plan.cells.placed(tied)
            u[here.is_tied] = (placed.members @ of_cells[::-1].T * tied.slopes).sum(axis=1)
            uniforms, chances = self.sieve.lots(here, placed, slab)
            is_kept = np.where(here.is_tied, uniforms < self.cutoff * chances, is_kept)
        shares = self.of_keys[np.searchsorted(self.keys, keys_of(here.pieces(is_kept).rows))]
        u[is_kept] = shares * np.where(shares > 0, high[is_kept], -low[is_kept])
        return u.sum(axis=0)


def exact_at(point: Point, sieve: Sieve, found: Sifted) -> tuple[float, int] | None:
    """The loss at another point, and how many rows it interpolates, if no pass is needed for them.

    By the Cauchy–Schwarz inequality, no residual moves by more than its leverage times `reach`. If
    that is within the band's radius, the folded rows all keep their signs. The kinks must be at 0.
    """
    start, band, ties = sieve.plan.point, found.band, found.ties
    step = np.r_[point.coef - start.coef, point.level - start.level]
    reach = np.sqrt(len(step)) * (np.linalg.norm(step * np.r_[sieve.frame.units, 1]) + sieve.zero)
    if not found.holds_ties or sieve.plan.mobility.factor is not None or reach >= band.radius:
        return None
    near = Pieces.joined([band.pieces, ties.pieces])
    change = (near.losses(point) - near.losses(start)).sum()
    change -= np.delete(band.folded.sum(axis=0), -2) @ step
    counts = np.r_[band.counts, ties.counts][np.abs(near.residuals(point)) <= sieve.zero]
    return float(found.loss + change), int(counts.sum())
