"""Any loss and penalty with a prox, by a semismooth Newton augmented Lagrangian method.

Each step is one of the proximal method of multipliers, and Newton's method solves it.

Rockafellar (1976), "Augmented Lagrangians and applications of the proximal point algorithm in
convex programming". Li, Sun and Toh (2018), "A highly efficient semismooth Newton augmented
Lagrangian method for solving Lasso problems".
"""

from functools import partial

import numpy as np

from robustreg.solvers.native._block import Block
from robustreg.solvers.native._kernels.newton import Newton
from robustreg.solvers.native._kernels.rows import AffineRows, ProximalRows
from robustreg.solvers.native._losses import Pinball, Squared
from robustreg.solvers.native._method import Budget, Iterate, Kernel
from robustreg.solvers.native._traits import Trait

_FIRST_RHO = 10.0

_INEXACTNESS = 0.1
"""A subproblem's mismatch may be this share of its step, over √ρ."""

_EASY, _HARD = 4, 10
"""The proximal step ρ grows fast after at most the first number of Newton steps, and not at all
after the second."""


class AugmentedLagrangian(Kernel):
    needs = Trait.LOSS_PROX | Trait.PENALTY_PROX

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        super().__init__(block, start, budget)
        self._x, self._u, self._r = start.x, start.u, block.y - block.A @ start.x
        self._rho, self._damping = _FIRST_RHO, 0.0

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, loss, rho = self.block, self.block.loss, self._rho
        assert not isinstance(loss, Pinball)
        rows = (
            AffineRows(self._u, np.ones(len(self._u)), self._u)  # Exact, with no proximal term.
            if isinstance(loss, Squared)
            else ProximalRows(loss, self._r, rho, self._u)
        )
        sigma = rho / block.curvature
        newton = Newton(block, self._x, sigma, rows, self._u, self.budget, self._damping)
        if newton.run(partial(self._is_solved, newton, target)):
            self._x = newton.x
            self._r = newton.residuals if isinstance(loss, Squared) else newton.response.center
            self._rho *= 8 if newton.steps <= _EASY else 2 if newton.steps < _HARD else 1
        else:
            self._rho /= 4
        self._u, self._damping = newton.u, newton.next_damping
        return self._latest

    def _is_solved(self, newton: Newton, target: float) -> bool:
        block, r, u = self.block, newton.residuals, newton.u
        slack = (
            newton.rows.slack(r, u, newton.response.center)
            if isinstance(newton.rows, ProximalRows)
            else Squared().slack(r, u)
        )
        objective = block.objective(newton.x, r)
        error = block.error(objective, slack, newton.dual_error())
        self._latest = Iterate(newton.x, u, error), objective
        dx, dr, mismatch = newton.x - self._x, r - self._r, newton.mismatch
        moved = block.curvature * (dx @ dx) + dr @ dr
        return error <= target or self._rho * (mismatch @ mismatch) <= _INEXACTNESS**2 * moved
