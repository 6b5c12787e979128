"""The pinball loss with any penalty: an interior point for the loss, and Newton for the penalty.

Near the central path the pinball loss looks like a squared loss with a weight for each row. Each
step fits that, with the penalty kept whole, and then moves as far as the interior allows.
"""

import numpy as np

from robustreg.solvers.native._barrier import Barrier
from robustreg.solvers.native._block import Block, Pinball
from robustreg.solvers.native._method import Budget, Fit, Kernel
from robustreg.solvers.native._newton import Affine, Newton

_FIRST_SIGMA = 10.0
"""The first proximal step, over the number of samples."""

_INEXACTNESS = 0.1
"""A subproblem's mismatch may cost this share of the complementarity."""

_LEAD = 0.01
"""Complementarity may fall to this share of the dual error. Any lower, and the iterate is pinned
to the wrong rows before the penalty has had its say."""

_EASY, _MOST_STEPS = 3, 25


class Hybrid(Kernel):
    _PATIENCE = 30

    def __init__(self, block: Block, start: Fit, budget: Budget, spread: float) -> None:
        super().__init__(block, start, budget)
        assert isinstance(block.loss, Pinball)
        low, high = block.loss.low, block.loss.high
        self._barrier = Barrier(low, high, block.y - block.A @ start.x, spread)
        self._x, self._guess = start.x, start.u
        self._sigma, self._damping, self._least = _FIRST_SIGMA / (high - low).sum(), 0.0, 0.0

    def _step(self, target: float) -> Fit:
        block, barrier, u = self.block, self._barrier, self._barrier.u
        rows = Affine(np.zeros(len(u)), barrier.theta, u)
        newton = Newton(block, self._x, self._sigma, rows, self._guess, self.budget)
        newton.damping = self._damping
        aim = barrier.corrected_target(newton.u + newton.direction() - u, self._least)
        newton.shift_model(barrier.pull(aim))
        steps, is_solved = 0, False
        while not is_solved and steps < _MOST_STEPS and not self.budget.is_spent:
            newton.step()
            cost = np.abs(newton.mismatch) @ barrier.room.min(axis=0)
            steps, is_solved = steps + 1, cost <= _INEXACTNESS * barrier.complementarity
        self._damping = newton.peak_damping / 4
        if not is_solved:  # A step towards a point that solves nothing can undo all progress.
            self._sigma /= 4
            return Fit(newton.x, u)
        length = barrier.step(newton.u - u, aim)
        self._x, self._guess = self._x + length * (newton.x - self._x), newton.u

        r, inside, dual = (
            newton.residuals,
            newton.u.clip(barrier.low, barrier.high),
            newton.dual_error(),
        )
        objective = block.objective(newton.x, r)
        self._least = max(_LEAD * min(dual, 1) * objective, target / 10 * block.scale(objective))
        if dual * objective > barrier.complementarity:
            self._sigma *= 5 if steps <= _EASY else 1.4
        outside = np.abs(inside - newton.u).sum() / (np.abs(inside).sum() or 1.0)
        error = block.error(objective, block.loss.slack(r, inside), dual + outside)
        return Fit(newton.x, inside, error)
