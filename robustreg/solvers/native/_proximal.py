"""The ℓ2 and squared losses with any penalty, by the proximal method of multipliers."""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block, Euclidean
from robustreg.solvers.native._method import Budget, Fit, Kernel
from robustreg.solvers.native._newton import Affine, Newton

_FIRST_RHO = 10.0

_ANCHOR = 1e-2
"""Over ρ, the pull of the previous u. It keeps Newton's system definite at a zero residual."""

_INEXACTNESS = 0.1
"""A subproblem's mismatch may be this share of its step, over √ρ."""

_EASY, _HARD, _MOST_STEPS = 4, 10, 25


class Shrinking(Affine):
    """The ℓ2 loss's model: r(u) = prox of ρ·loss at (offset + ρu), plus theta·(u − origin)."""

    def __init__(self, offset: Array, rho: float, radius: float, origin: Array) -> None:
        super().__init__(offset, np.full(len(origin), _ANCHOR / rho), origin)
        self._rho, self._reach = rho, rho * radius

    def shrunk(self, u: Array) -> Array:
        v = self.offset + self._rho * u
        return v * (1 - self._reach / max(float(v @ v) ** 0.5, self._reach))

    def residual(self, u: Array) -> Array:
        return self.shrunk(u) + self.theta * (u - self.origin)

    def jacobian(self, u: Array) -> tuple[Array, Array | None]:
        v = self.offset + self._rho * u
        if (length := np.sqrt(v @ v)) <= self._reach:
            return self.theta, None
        lost = self._reach / length
        return self.theta + self._rho * (1 - lost), v * (np.sqrt(self._rho * lost) / length)


class Proximal(Kernel):
    def __init__(self, block: Block, start: Fit, budget: Budget, curvature: float) -> None:
        """`curvature` is the typical squared length of a column."""
        super().__init__(block, start, budget)
        self._x, self._u, self._r = start.x, start.u, block.y - block.A @ start.x
        self._curvature, self._rho, self._damping = curvature, _FIRST_RHO, 0.0

    def _step(self, target: float) -> Fit:
        block, loss, rho = self.block, self.block.loss, self._rho
        assert isinstance(loss, Euclidean)
        if loss.radius is None:
            rows = Affine(self._u, np.ones(len(self._u)), self._u)
        else:
            rows = Shrinking(self._r, rho, loss.radius, self._u)
        newton = Newton(block, self._x, rho / self._curvature, rows, self._u, self.budget)
        newton.damping, steps, is_solved = self._damping, 0, False
        while steps == 0 or not (is_solved or steps == _MOST_STEPS or self.budget.is_spent):
            newton.step()
            r, mismatch, dx = newton.residuals, newton.mismatch, newton.x - self._x
            error = block.error(
                block.objective(newton.x, r), loss.slack(r, newton.u), newton.dual_error()
            )
            moved = self._curvature * (dx @ dx) + (r - self._r) @ (r - self._r)
            is_solved = error <= target or rho * (mismatch @ mismatch) <= _INEXACTNESS**2 * moved
            steps += 1
        if is_solved:
            self._x, self._r = newton.x, rows.shrunk(newton.u) if isinstance(rows, Shrinking) else r
        self._u, self._damping = newton.u, newton.peak_damping / 4
        self._rho *= 1 / 4 if not is_solved else 8 if steps <= _EASY else 2 if steps < _HARD else 1
        return Fit(newton.x, newton.u, error)
