"""A first guess for tall quantile regression, by Newton's method on a smoothed pinball loss.

The loss is made quadratic on the band |rᵢ| ≤ width·lengthsᵢ. Only rows in the band have curvature,
so a step costs two products with A and little more. The band narrows whenever the fit has settled.
"""

from dataclasses import replace

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import Pinball
from robustreg.solvers.native._method import Budget, Choose
from robustreg.solvers.native._reductions.quadratic import QuadraticModel

_NARROWING = 3
_MOST_STEPS = 20

_STRATUM = 10
"""Very tall data is first fitted on one row in this many."""

_SAMPLED_BANDS = 4
"""A wide band is thinned to this many final bands' worth of rows to estimate the curvature."""

_SETTLED = 0.3
"""The fit is final when a step moves the residuals by less than this share of the band."""

_THINNEST = 0.1
"""With ties, any number of residuals can be exactly zero. The band then keeps this share of the
width that evenly spread residuals would give it, and so holds them all."""

_EXACT = 1e-7
"""Where the data is fitted exactly, the band stops at this width, with every row inside it."""

_STEPS_FOR_MODEL = 20
"""A rough minimum of the quadratic model is as good a direction as an exact one."""

_THROWN = 8
"""A row is influential if a step would move it this many times further than the band and than the
average row. It is then among the few that settle some direction, as a rare category's rows are."""

_RIDGE = 1e-4
"""Each column's curvature is raised by this share (Marquardt, 1963), or gets it of the typical one
if it has none. A heavy-tailed column has far less than the typical curvature in the band."""


class Smoothed:
    """Fit `block` until about `n_rows` rows are left in the band.

    Attributes
    ----------
    x, r
        The fit and its residuals.
    lengths
        How fast each row's residual moves with x. Rows of high leverage get a wider band.
    is_influential
        A mask of the rows whose leverage only showed in the steps.
    """

    x: Array

    def __init__(self, block: Block, x: Array, n_rows: int, budget: Budget, choose: Choose) -> None:
        assert isinstance(block.loss, Pinball)
        self._block, self._n_rows, self._budget, self._choose = block, n_rows, budget, choose
        self._weights = block.loss.high - block.loss.low
        self._middle = (block.loss.high + block.loss.low) / 2
        first = min(2 * _STRATUM * n_rows, len(block.y) // 2)
        if first < len(block.y) // 2:  # Wider bands need only a sample of the rows.
            x = Smoothed(_sample(block), x, n_rows, budget, choose).x
        self.x, self.r, self.lengths = x, block.y - block.A @ x, block.A.row_lengths()
        self.is_influential = np.zeros(len(self.r), bool)
        self.width = self._width_for(first)
        for _ in range(_MOST_STEPS):
            if budget.is_spent:
                break
            change, length = self._step()
            final = self._width_for(n_rows)
            if self.width <= 1.5 * final and change < _SETTLED * final:
                break
            self.width = max(min(self.width, max(self.width / _NARROWING, length * change)), final)

    def slopes(self, r: Array) -> Array:
        """The derivative of the smoothed loss."""
        slopes = r / self.lengths
        slopes.clip(-self.width, self.width, out=slopes)
        slopes *= self._weights
        slopes *= 0.5 / self.width
        return np.add(slopes, self._middle, out=slopes)

    def _width_for(self, n_rows: int) -> float:
        """The width of a band of about `n_rows` rows, from an evenly spaced sample of them."""
        thinning = 1 + n_rows // 200
        distances, at = np.abs(self.r[::thinning]) / self.lengths[::thinning], n_rows // thinning
        even = distances.mean() * n_rows / len(self.r)
        return float(max(np.partition(distances, at)[at], _THINNEST * even, _EXACT))

    def _step(self) -> tuple[float, float]:
        """Step. Return how far a full step would move the residuals, and the share taken."""
        self._budget.used += 1
        slopes, penalty = self.slopes(self.r), self._block.penalty
        dx, moved = self._direction(slopes)
        if self._finds_influential(moves := np.abs(moved / self.lengths)):
            dx, moved = self._direction(slopes)
            moves = moved / self.lengths
        rise, length = penalty(self.x + dx) - penalty(self.x), 1.0
        steep = 0.5 * (slopes @ moved - rise)
        r = self.r - moved
        while length > 1e-6 and rise - self.slopes(r) @ moved > steep:
            length /= 2
            r = self.r - length * moved
        self.x, self.r = self.x + length * dx, r
        return float(np.sqrt(moves @ moves / len(r))), length

    def _finds_influential(self, moves: Array) -> bool:
        thrown = np.flatnonzero(moves > _THROWN * max(self.width, moves.mean()))
        thrown = thrown[~self.is_influential[thrown]]
        self.is_influential[thrown[:: 1 + len(thrown) // self._n_rows]] = True
        return bool(thrown.size)

    def _direction(self, slopes: Array) -> tuple[Array, Array]:
        """The step in x, and in the fitted values."""
        block, half_widths = self._block, self.width * self.lengths
        in_band, influential = np.abs(self.r) <= half_widths, np.flatnonzero(self.is_influential)
        band = np.flatnonzero(in_band & ~self.is_influential)
        thinning = 1 + len(band) // (_SAMPLED_BANDS * self._n_rows)
        rows = np.r_[influential, band[::thinning]]
        curvatures = self._weights[rows] / (2 * half_widths[rows])
        curvatures[len(influential) :] *= thinning
        # Outside the band, an influential row gets the curvature that leads it to its kink.
        outside = rows[~in_band[rows]]
        curvatures[~in_band[rows]] = (slopes[outside] / self.r[outside]).clip(min=0)
        hessian, typical = block.A[rows].gram(curvatures), max(curvatures.sum(), 1.0)
        own = np.where(hessian.diagonal() > ROUNDING * typical, hessian.diagonal(), typical)
        model = QuadraticModel(block, hessian, typical, _RIDGE * own)
        budget = Budget(_STEPS_FOR_MODEL, self._budget.deadline)
        accuracy = 1e-2 * min(self.width, 1.0)
        dx = model.minimizer(self.x, slopes @ block.A, accuracy, budget, self._choose) - self.x
        return dx, block.A @ dx


def _sample(block: Block) -> Block:
    """One random row from each run of `_STRATUM`, with the weight of them all."""
    assert isinstance(block.loss, Pinball)
    rows = np.arange(0, len(block.y) - _STRATUM + 1, _STRATUM)
    rows += np.random.default_rng(0).integers(_STRATUM, size=len(rows))
    loss = Pinball(_STRATUM * block.loss.low[rows], _STRATUM * block.loss.high[rows])
    return replace(block, A=block.A[rows], y=block.y[rows], loss=loss)
