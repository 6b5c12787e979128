"""The pinball loss with a weighted ℓ1 penalty, a linear program, by the Frisch-Newton method.

wⱼ|xⱼ| is the pinball loss of one more row, whose residual is −xⱼ. So the dual asks for a point of
one box with Aᵀu + s = 0, and the penalty only adds a diagonal to the normal equations.
"""

import numpy as np

from robustreg._base.types import Array
from robustreg.solvers.native import _vertex
from robustreg.solvers.native._barrier import Barrier
from robustreg.solvers.native._block import Block, Pinball
from robustreg.solvers.native._method import Budget, Fit, Kernel
from robustreg.solvers.native._linear import Saddle

_NEAR_VERTEX = 1e-5
"""From this error on, the iterate usually shows which rows and features the solution uses."""


class InteriorPoint(Kernel):
    def __init__(self, block: Block, start: Fit, budget: Budget, spread: float) -> None:
        """`spread` is how far the residuals at `start` may be from their final values."""
        super().__init__(block, start, budget)
        loss, weights = block.loss, block.penalty.l1_weights
        assert isinstance(loss, Pinball) and weights is not None
        self._x, self._weights = start.x, weights
        low, high = np.concatenate([loss.low, -weights]), np.concatenate([loss.high, weights])
        self._r = self._residuals(start.x)
        self._barrier = Barrier(low, high, self._r, spread)

    def _residuals(self, x: Array) -> Array:
        return np.concatenate([self.block.y - self.block.A @ x, -x[self.block.penalty.n_free :]])

    def _step(self, target: float) -> Fit:
        block, barrier, n = self.block, self._barrier, len(self.block.y)
        n_free, theta, u = block.penalty.n_free, barrier.theta, barrier.u
        self.budget.used += 1
        E = np.concatenate([np.zeros(n_free), 1 / theta[n:]])
        system, imbalance = Saddle(block.A, theta[:n], E), block.A.T @ u[:n]
        imbalance[n_free:] += u[n:]

        def newton(b: Array) -> tuple[Array, Array]:
            c = -imbalance
            c[n_free:] -= E[n_free:] * b[n:]
            du, dx = system.solve(b[:n], c)
            return np.concatenate([du, E[n_free:] * (b[n:] - dx[n_free:])]), dx

        aim = barrier.corrected_target(newton(self._r)[0])
        du, dx = newton(self._r - barrier.pull(aim))
        self._x = self._x + barrier.step(du, aim) * dx
        self._r = self._residuals(self._x)
        return self._assess(target)

    def _assess(self, target: float) -> Fit:
        block, barrier, n = self.block, self._barrier, len(self.block.y)
        n_free, u = block.penalty.n_free, barrier.u
        scale = block.scale(self._x, self._r[:n])
        error = barrier.complementarity / scale
        if error > 10 * max(target, _NEAR_VERTEX):
            return Fit(self._x, u[:n], error)
        g = block.A.T @ u[:n]
        error += (np.abs(g[n_free:]) / self._weights - 1).max(initial=0)
        error += np.abs(g[:n_free]).max(initial=0) / np.abs(u[:n]).max() / n
        # Where the residual is small and the dual vector has room, the residual is to be zero.
        width = barrier.high - barrier.low
        tightness = barrier.room.min(axis=0) / width / barrier.parts.sum(axis=0)
        is_tight = tightness * np.abs(self._r).mean() > 1
        if error < _NEAR_VERTEX and (vertex := _vertex.simple(block, tightness)) is not None:
            return vertex
        if target > _NEAR_VERTEX:
            return Fit(np.where(np.r_[np.zeros(n_free, bool), is_tight[n:]], 0, self._x), u[:n], error)
        if error > target:
            return Fit(self._x, u[:n], error)
        x = _vertex.degenerate(block, self._x, is_tight)
        return Fit(x, u[:n], error + max(block.scale(x) / scale - 1, 0))
