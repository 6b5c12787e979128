"""Two small problems that stand for a piecewise-linear loss near the point of a pass.

One is never above the loss, and so gives the certificate. The other is right on average, however
far from the point, and so says where to go next.
"""

from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers.blocks._band import Band, Pieces, keys_of
from robustreg.solvers.blocks._levels import RareLevels
from robustreg.solvers.blocks._sieve import Sieve, Sifted

_CLEARANCE = 10
"""An estimate's folded rows are moved this many mean residuals from their kinks."""


class FoldedMinorant:
    """The band, the two sides, and the ties: all of them, or those drawn and the others' cells.

    Huber's loss stays Huber's in `model`. It is convex, so folding cannot raise it either.
    """

    def __init__(self, sieve: Sieve, found: Sifted, model: Model) -> None:
        self._sieve = replace(sieve, radius=found.band.radius)
        ties, self._sums, drawn = found.ties, found.band.folded, found.drawn.pieces
        if not found.holds_ties:
            ties = Band.of(drawn[drawn.distances == 0], ties.folded, np.inf, len(drawn))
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
        return FoldedDual(self._sieve, keys[order], of_keys, of_sums)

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
    of_keys
        For each piece that was kept, a share of its largest slope or less a share of its least.
    of_sums
        For each side, and each cell if there are any, the share of its one slope.
    """

    sieve: Sieve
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
            is_kept = np.where(here.is_tied, self.sieve.drawn(here, placed, slab)[0], is_kept)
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


class Estimate:
    """The loss with its exact slope at the point, and a sample's estimate of how that changes.

    The pieces in the band are exact, and so are the ties if they were held.
    """

    def __init__(
        self, found: Sifted, levels: RareLevels, mean_residual: float, model: Model
    ) -> None:
        sizes, sums = np.abs(found.drawn.pieces.distances), found.band.folded
        is_used = np.where(sizes > 0, sizes >= found.band.radius, not found.holds_ties)
        sums = sums if found.holds_ties else sums + found.guessed
        linear = Pieces.folded(sums[sums[:, -1] != 0])
        linear.rows[:, -1] += np.copysign(_CLEARANCE * mean_residual, linear.distances)
        exact = Pieces.joined([found.band.pieces, found.ties.pieces])
        drawn, added = found.strata.calibrated(found.drawn.changes()[is_used], exact, levels)
        self.pieces = Pieces.joined([drawn, added, exact, linear])
        self._chances = np.r_[found.drawn.chances[is_used], np.zeros(len(added))]
        self._drawn = self.pieces[: len(self._chances)]
        self.model = self.pieces.model(model)

    def loss(self, point: Point) -> float:
        """The estimate, up to a constant."""
        return float(self.pieces.losses(point).sum())

    def unfolded(self, point: Point) -> float:
        """What the sampled pieces add at `point`, which a `FoldedMinorant` lacks."""
        return float(self._drawn.losses(point).sum())

    def noise(self, point: Point) -> float:
        """About how much sampling error lowers the minimum, if that is at `point`."""
        r, sides = self.pieces.residuals(point), np.sign(self.pieces.distances)
        has_crossed = (r * sides <= 0) & np.isfinite(self.pieces.distances)
        excess = (np.ptp(self.pieces.slopes, axis=1) * np.abs(r))[has_crossed].sum()
        variance = self._drawn.losses(point) ** 2 @ (1 - self._chances)
        return (1 + len(point.coef)) * variance / (excess or 1.0)
