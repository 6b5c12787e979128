"""The ℓ2 and squared losses on well-conditioned columns, by FISTA with adaptive restarts.

A step costs a tenth of Newton's, and crosses any number of the prox's kinks at once. So these go
first, for as long as they converge quickly.

Beck and Teboulle (2009), "A fast iterative shrinkage-thresholding algorithm for linear inverse
problems". O'Donoghue and Candès (2015), "Adaptive restart for accelerated gradient schemes".
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import Euclidean, Squared
from robustreg.solvers.native._method import Budget, Iterate, Kernel
from robustreg.solvers.native._traits import Trait

_BATCH = 10
"""This many gradient steps count as one Newton step, and share one look at the error."""

_QUICK = 0.6
"""A batch is quick if it leaves at most this share of the error."""

_VANISHING = 1e-5
"""The steps shrink with the ℓ2 loss. Below this share of y they stand still wherever they are."""

_POWER_STEPS = 6


class Fista(Kernel):
    needs, is_complete = Trait.EUCLIDEAN | Trait.PENALTY_PROX, False
    _patience = 3

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        super().__init__(block, start, budget)
        self._x, self._ahead, self._pace = start.x, start.x, 1.0
        self._lipschitz = _largest_curvature(block)

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, loss = self.block, self.block.loss
        assert isinstance(loss, Euclidean | Squared)
        self.budget.used += 1
        A, transposed = block.A, block.A.T
        for _ in range(_BATCH):
            ahead, r = self._ahead, block.y - A.dot(self._ahead)
            scale, v = loss.scale(r), ahead + transposed.dot(r) / self._lipschitz
            x = block.penalty.prox(v, scale / self._lipschitz)
            self._accelerate(x)
        residuals = block.y - block.A @ x
        objective = block.objective(x, residuals)
        if loss.degree == 1 and loss(r) < _VANISHING * block.null_loss:
            return Iterate(x, self._best.u), objective
        u = r / scale
        violation = block.penalty.violation(x, ahead, v, scale / self._lipschitz, u)
        return Iterate(x, u, block.error(objective, loss.slack(residuals, u), violation)), objective

    def _accelerate(self, x: Array) -> None:
        """Nesterov's momentum, which restarts whenever it points uphill."""
        change = x - self._x
        pace = 1.0 if change.dot(self._ahead - x) > 0 else self._pace
        self._pace = 0.5 + (0.25 + pace**2) ** 0.5
        self._x, self._ahead = x, x + (pace - 1) / self._pace * change

    def _is_progress(self, found: Iterate, objective: float) -> bool:
        return found.error < _QUICK * self._best.error


def _largest_curvature(block: Block) -> float:
    """About ‖A‖², by power iteration. If that is too low, Newton's method soon takes over."""
    direction, size = np.random.default_rng(0).standard_normal(block.A.shape[1]), 0.0
    for _ in range(_POWER_STEPS):
        direction = block.A.dot(direction / (size or 1.0)) @ block.A
        size = float(direction.dot(direction)) ** 0.5
    return 1.1 * size or 1.0
