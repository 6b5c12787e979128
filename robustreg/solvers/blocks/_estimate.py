"""A small problem that is right on average about a piecewise-linear loss, and so says where to go.

Unlike a `FoldedMinorant` it holds however far from the point of the pass, but it proves nothing.
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers._certificate import Result
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._located import beyond_kinks
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._sieve import Sifted

_CLEARANCE, _REACH = 10, 50
"""The folded rows are moved this many mean residuals from their kinks, and the trust region's
radius is at least this many."""

_WIDENING, _HARMLESS = 30, 1e-8
"""A trust region grows this much if it costs the whole objective, and not if it costs less than
this share."""

_CHANGED = 1e-4
"""A solver leaves a slope that has not changed within this share of its jump."""

_SHORTEST, _RIDGE = 0.3, 1e-9
"""A secant spans at least this share of the typical move, and its unit columns have this ridge."""


class Estimate:
    """The loss with its exact slope at the point, and a sample's estimate of how that changes.

    The pieces in the band are exact, and so are the ties if they were held. The trust region around
    `start` has a radius of at least `reach`.
    """

    def __init__(
        self, found: Sifted, start: Point, setting: Setting, mean_residual: float, reach: float
    ) -> None:
        self._start, self._reach = start, reach + _REACH * mean_residual
        draws, sums = found.drawn, found.band.folded
        is_used = np.abs(draws.pieces.distances) >= found.band.radius
        drawn, chances = draws.changes()[is_used], draws.chances[is_used]
        if not found.holds_ties:
            drawn, sums = Pieces.joined([drawn, found.drawn_ties.changes()]), sums + found.guessed
            chances = np.r_[chances, found.drawn_ties.chances]
        linear = Pieces.folded(sums[sums[:, -1] != 0])
        linear.rows[:, -1] += np.copysign(_CLEARANCE * mean_residual, linear.distances)
        exact = Pieces.joined([found.band.pieces, found.ties.pieces])
        drawn, added = found.strata.calibrated(drawn, exact, setting.levels)
        walls = _walls(start, self._reach, setting)
        self.pieces = Pieces.joined([drawn, added, walls, exact, linear])
        counts = len(added) + len(walls), len(exact), len(linear)
        self._chances = np.r_[chances, np.repeat([0, 1, 0], counts)]
        self._drawn = self.pieces[: len(chances) + counts[0]]
        self._walls = slice(len(self._drawn) - len(walls), len(self._drawn))
        self.model = self.pieces.model(setting.model)

    @property
    def own_jumps(self) -> Array:
        """Each piece's jump without its sampling weight, or 0 if it is not a row of the data."""
        return np.ptp(self.pieces.slopes, axis=1) * self._chances

    def loss(self, point: Point) -> float:
        """The estimate, up to a constant."""
        return float(self.pieces.losses(point).sum())

    def unfolded(self, point: Point) -> float:
        """What the sampled pieces add on the way to `point`, which a `FoldedMinorant` lacks."""
        return float((self._drawn.losses(point) - self._drawn.losses(self._start)).sum())

    def crossed(self, point: Point) -> float:
        """The sum of the jumps of the pieces, but not the ties, that change sides on the way."""
        is_crossed = self.pieces.residuals(point) * np.sign(self.pieces.distances) < 0
        return float(np.ptp(self.pieces.slopes, axis=1) @ is_crossed)

    def excess(self, point: Point) -> float:
        """The sum of `Located.excesses` that a pass at `point` should find."""
        r, earlier = self.pieces.residuals(point), self.pieces.residuals(self._start)
        return float(np.ptp(self.pieces.slopes, axis=1) @ beyond_kinks(r, earlier))

    def next_reach(self, least: Result, objective: float, least_growth: float) -> float:
        """A wider radius if the trust region held the minimum back, or else 0.

        It grows most if that cost much of the `objective`, as with separable classes.
        """
        if least.dual is None:
            return 0.0
        is_reached = np.abs(self.pieces[self._walls].residuals(least.point)) < self._reach / 2
        cost = np.abs(least.dual[self._walls]) @ is_reached * self._reach / (objective or 1.0)
        growth = max(_WIDENING * min(cost, 1), least_growth)
        return self._reach * growth if cost > _HARMLESS else 0.0

    def noise(self, least: Result) -> float:
        """About how much sampling error lowers the minimum `least`.

        The pieces whose slopes change on the way give a secant Hessian. Leaving out a drawn one
        would cost its part of the gain times its leverage there (Rahnama Rad and Maleki, 2020).
        """
        pieces, (low, high) = self.pieces, self.pieces.slopes.T
        if least.dual is None:
            return 0.0
        changes = np.abs(least.dual - (pieces.distances > 0) * high - (pieces.distances < 0) * low)
        moves = np.abs(pieces.residuals(least.point) - pieces.residuals(self._start))
        is_used = (changes > _CHANGED * (high - low)) & np.isfinite(pieces.distances) & (moves > 0)
        if not is_used.any():
            return 0.0
        changes, moves = changes[is_used], moves[is_used]
        curvatures = changes / moves.clip(min=_SHORTEST * np.sqrt(np.mean(moves**2)))
        columns = pieces.rows[is_used]
        columns[:, -1] = self.model.fit_intercept
        columns[:, :-1] *= least.point.coef != 0
        gains = changes * moves * (1 - self._chances[is_used])
        return float(gains @ _leverages(columns, curvatures) / 2)


def _walls(start: Point, reach: float, setting: Setting) -> Pieces:
    """Pieces that are zero until the fit has moved by `reach` along one whitened coordinate.

    Without them a few rows that the sample lacks can make the estimate fall for ever, along a
    column that separates some rows of one class.
    """
    X = np.r_[setting.whitened[1], np.zeros((1, len(start.coef)))]
    X, sides = np.r_[X, X], np.repeat([1.0, -1.0], len(X))
    slopes = setting.total_jump * np.c_[-1.0 * (sides > 0), sides < 0]
    return Pieces(np.c_[X, X @ start.coef + start.level + reach * sides], slopes, np.inf * sides)


def _leverages(columns: Array, weights: Array) -> Array:
    """The diagonal of a weighted regression's hat matrix. `columns` is overwritten."""
    columns *= np.sqrt(weights)[:, None]
    columns /= np.where(columns.any(axis=0), np.linalg.norm(columns, axis=0), 1)
    inverse = np.linalg.inv(columns.T @ columns + _RIDGE * np.eye(columns.shape[1]))
    return np.einsum("ij,ij->i", columns @ inverse, columns)
