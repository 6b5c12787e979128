"""The pinball loss with a weighted ℓ1 penalty, a linear program, by the Frisch-Newton method.

wⱼ|xⱼ| is the pinball loss of one more row, whose residual is −xⱼ. So the dual asks for a point of
one box with Aᵀu + s = 0, and the penalty only adds a diagonal to the normal equations.

Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise".
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._kernels import vertex
from robustreg.solvers.native._kernels.barrier import Barrier, Move
from robustreg.solvers.native._linear import Saddle, StiffSaddle, normal_matrix
from robustreg.solvers.native._losses import Pinball
from robustreg.solvers.native._method import Budget, Iterate, Kernel
from robustreg.solvers.native._traits import Trait

_NEAR_VERTEX = 5e-5
"""From this error on, the iterate usually shows which rows and features the solution uses."""

_OFF_VERTEX = 100
"""A solution that is not a vertex counts as missing the target by this factor, so that it is the
answer only if no vertex comes nearer."""

_STIFF = 1e-10
"""Once a step's rounding adds more to the imbalance than both the gap and this share of ‖u‖₁, the
normal equations would keep the gap open. That happens beside a few very heavy rows."""


class FrischNewton(Kernel):
    needs = Trait.PIECEWISE_LINEAR | Trait.WEIGHTED_L1

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        super().__init__(block, start, budget)
        loss, weights = block.loss, block.penalty.l1_weights
        assert isinstance(loss, Pinball) and weights is not None
        self._x, self._weights, self._has_drifted = start.x, weights, False
        self._is_stiff = False
        low, high = np.concatenate([loss.low, -weights]), np.concatenate([loss.high, weights])
        self._extended, self._r = Pinball(low, high), self._residuals(start.x)
        self._barrier = Barrier(low, high, self._r, self._spread(start))

    def _residuals(self, x: Array) -> Array:
        block = self.block
        return np.concatenate([block.y - block.A.dot(x), -x[block.penalty.n_free :]])

    def _imbalance(self) -> Array:
        """Aᵀu + s."""
        n, u = len(self.block.y), self._barrier.u
        imbalance = self.block.A.T.dot(u[:n])
        imbalance[self.block.penalty.n_free :] += u[n:]
        return imbalance

    def _system(self, theta: Array, E: Array) -> Saddle | StiffSaddle:
        A = self.block.A
        if self._is_stiff and isinstance(A, np.ndarray) and len(A) > A.shape[1]:
            return StiffSaddle(A, theta, E)
        gram = normal_matrix(A, 1 / theta) if self._has_drifted else None
        return Saddle(A, theta, E, gram, self.budget.deadline)

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, barrier, n = self.block, self._barrier, len(self.block.y)
        n_free, theta = block.penalty.n_free, barrier.theta
        self.budget.used += 1
        E = np.concatenate([np.zeros(n_free), 1 / theta[n:]])
        system, imbalance, penalized = self._system(theta[:n], E), self._imbalance(), E[n_free:]

        def newton(b: Array) -> tuple[Array, Array]:
            c = -imbalance
            c[n_free:] -= penalized * b[n:]
            du, dx = system.solve(b[:n], c)
            return np.concatenate([du, penalized * (b[n:] - dx[n_free:])]), dx

        def towards(aim: Array) -> tuple[Move, Array]:
            du, dx = newton(self._r - barrier.pull(aim))
            return barrier.move(du, aim), dx

        move, dx = towards(barrier.corrected_target(newton(self._r)[0]))
        if move.is_short:
            other, its_dx = towards(barrier.centred_target(move))
            if other.primal + other.dual > move.primal + move.dual:
                move, dx = other, its_dx
        barrier.take(move)
        self._x = self._x + move.primal * dx
        self._r = self._residuals(self._x)
        objective = self._extended(self._r)
        found, scale = self._assess(target, objective), block.scale(objective)
        remaining, size = self._imbalance(), np.abs(barrier.u).sum()
        rounding = np.abs(remaining - (1 - move.dual) * imbalance).max()
        gap = barrier.complementarity / scale
        self._is_stiff |= rounding > max(gap, _STIFF) * size
        # A new start helps only if the imbalance exceeds the gap, which then understates the error.
        if np.abs(remaining).max() > gap * size:
            barrier.unpin(move, self._r, scale)
        return found, objective if found.x is self._x else block.objective(found.x)

    def _assess(self, target: float, objective: float) -> Iterate:
        block, barrier, n = self.block, self._barrier, len(self.block.y)
        n_free, u = block.penalty.n_free, barrier.u[:n]
        error = block.error(objective, barrier.complementarity, 0.0)
        if error > max(target, _NEAR_VERTEX):
            return Iterate(self._x, u, error)
        g = np.abs(block.A.T @ u)
        violation = (g[n_free:] / self._weights - 1).max(initial=0)
        violation += g[:n_free].max(initial=0) / (np.abs(u).sum() or 1.0)
        slack = max(barrier.complementarity, self._extended.slack(self._r, barrier.u))
        # With ties, a wide system that is solved by rows loses x. By columns it keeps it.
        self._has_drifted |= slack > 2 * barrier.complementarity
        error = block.error(objective, slack, violation)
        # A residual is heading for zero if it is small beside the room that its dual has left.
        room = barrier.margin / (barrier.high - barrier.low)
        tightness = room / barrier.parts.sum(axis=0) * block.scale(objective) / n
        if error < _NEAR_VERTEX and (corner := vertex.simple(block, tightness)) is not None:
            return corner
        if target > _NEAR_VERTEX:  # Good enough to choose features by.
            is_zero = np.concatenate([np.zeros(n_free, bool), tightness[n:] > 1])
            return Iterate(np.where(is_zero, 0, self._x), u, error)
        if error > target:
            return Iterate(self._x, u, error)
        x = vertex.degenerate(block, self._x, tightness > 1, self.budget)
        worse = (block.objective(x) - objective) / block.scale(objective)
        if worse > _OFF_VERTEX * target:
            return Iterate(self._x, u, _OFF_VERTEX * target)
        return Iterate(x, u, error + max(worse, 0))
