"""A pinball or Huber loss with any penalty: an interior point for the loss, Newton for the penalty.

Near the central path such a loss looks like a squared loss with a weight for each row. Each
step fits that, with the penalty kept whole, and then moves as far as the interior allows. The
targets are Mehrotra's, and the fit is one step of a semismooth Newton augmented Lagrangian method.
"""

import numpy as np

from robustreg.solvers.native._block import Block
from robustreg.solvers.native._kernels.barrier import Barrier, EllipsoidBarrier
from robustreg.solvers.native._kernels.newton import Newton
from robustreg.solvers.native._losses import GeneralLoss, Pinball
from robustreg.solvers.native._method import Budget, Iterate, Kernel
from robustreg.solvers.native._traits import Trait

_FIRST_SIGMA = 10.0
"""The first proximal step, over the number of samples."""

_INEXACTNESS = 0.1
"""A subproblem's mismatch may cost this share of the complementarity."""

_LEAD = 0.01
"""Complementarity may fall to this share of the dual error. Any lower, and the iterate is pinned
to the wrong rows while the coefficients still have far to move."""

_EASY = 3
"""After at most this many Newton steps, the proximal step may grow fast."""


class BarrierNewton(Kernel):
    needs = Trait.DUAL_BOX | Trait.PENALTY_PROX
    _patience = 30

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        super().__init__(block, start, budget)
        assert isinstance(block.loss, Pinball | GeneralLoss)
        self._loss, low, high = block.loss, block.loss.low, block.loss.high
        self._r = block.y - block.A @ start.x
        arguments = low, high, self._r, self._spread(start)
        d = self._loss.ellipsoid
        self._barrier = Barrier(*arguments) if d is None else EllipsoidBarrier(*arguments, d)
        self._x, self._guess = start.x, start.u
        self._sigma, self._damping, self._least = _FIRST_SIGMA / (high - low).sum(), 0.0, 0.0

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, barrier, rows = self.block, self._barrier, self._barrier.row_model()
        u = rows.origin
        newton = Newton(block, self._x, self._sigma, rows, self._guess, self.budget, self._damping)
        aim = barrier.corrected_target(newton.u + newton.direction() - u, self._least)
        newton.shift_model(barrier.pull(aim))
        room, allowed = barrier.margin, _INEXACTNESS * barrier.complementarity
        allowed += float(rows.rounding @ room)
        is_solved = newton.run(lambda: float(np.abs(newton.mismatch) @ room) <= allowed)
        self._damping, objective = newton.next_damping, block.objective(newton.x, newton.residuals)
        if not is_solved:  # A step towards a point that solves nothing can undo all progress.
            self._sigma /= 4
            return Iterate(newton.x, u), objective
        barrier.take(move := barrier.move(newton.u - u, aim))
        dx, moved = newton.x - self._x, self._r - newton.residuals
        self._x, self._r = self._x + move.primal * dx, self._r - move.primal * moved
        self._guess = newton.u

        inside, dual = barrier.feasible(newton.u), newton.dual_error()
        self._least = max(_LEAD * min(dual, 1) * objective, target / 10 * block.scale(objective))
        # Whether the proximal term limits the step more than the rows' curvature does.
        is_held_back = dx @ dx / self._sigma > moved @ (moved / rows.theta)
        if is_held_back or dual * objective > barrier.complementarity:
            self._sigma *= 5 if newton.steps <= _EASY else 1.4
        barrier.unpin(move, self._r, block.scale(block.objective(self._x, self._r)))
        outside = np.abs(inside - newton.u).sum() / (np.abs(inside).sum() or 1.0)
        error = block.error(objective, self._loss.slack(newton.residuals, inside), dual + outside)
        return Iterate(newton.x, inside, error), objective
