"""A smooth loss on more rows than unknowns, by the proximal Newton method.

Each step minimizes a quadratic model of the loss plus the whole penalty. With no penalty this is
iteratively reweighted least squares. Where the loss turns out not to be smooth, as Huber's is not
once its scale vanishes, the next method takes over.

The logistic loss is always smooth, but rows with wide margins have no curvature to hold a step
back. A short step then brings on a damping, in the manner of Levenberg and Marquardt.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".
"""

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._support.cholesky import SMALL
from robustreg._support.types import EPSILON, Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import GeneralLoss
from robustreg.solvers.native._method import Budget, Choose, Iterate, Stepwise
from robustreg.solvers.native._reductions.quadratic import QuadraticModel
from robustreg.solvers.native._traits import Trait

_RIDGE, _LEAST_RIDGE = 1e-4, 1e-12
"""The Hessian's diagonal is raised by the first share at most. That falls with the error and after
each full step, down to the second."""

_FORCING = 0.03
"""A model is minimized to this share of the error, or to its square if Hessians are exact."""

_STEPS_FOR_MODEL = 100

_COSTLY, _STILL_GOOD = 1e7, 0.5
"""A Hessian that takes more products than the first is updated, and not computed anew, for as long
as each step leaves at most the second share of the error."""

_SPARSE_COST = 1e4
"""A sparse Newton step costs as much as a dense factorization whose order, cubed, is this many
times the number of stored entries."""

_NEAR = 0.5
"""Above this error only the Hessian's diagonal part is used. A loss that is a norm has no curvature
along the residuals, and the full Hessian would overshoot."""

_ARMIJO, _SHORTEST = 1e-2, 1e-6
"""A step must gain the first share of what its slope promises, and is halved down to the second."""

_BLOCKED, _RELAXING = 0.1, 10
"""The damping rises after a step shorter than the first. A full step divides it by the second."""

_DAMPED_PATIENCE = 16
"""A damping takes some steps to relax."""


class ProximalNewton(Stepwise):
    needs, is_complete = Trait.HESSIAN | Trait.PENALTY_PROX, False
    _patience = 4

    @staticmethod
    def pays(block: Block) -> bool:
        n_rows, n_unknowns = block.A.shape
        most = max(SMALL, block.A.design.n_entries**0.5)  # The Hessian is a dense array.
        if not block.penalty.size:  # Then the model takes only its factorization.
            most = max(most, (_SPARSE_COST * block.A.design.n_entries) ** (1 / 3))
        return bool(0 < n_unknowns <= min(n_rows, most))

    def __init__(self, block: Block, start: Iterate, budget: Budget, choose: Choose) -> None:
        super().__init__(block, start, budget)
        assert isinstance(block.loss, GeneralLoss)
        self._loss, self._choose = block.loss, choose
        self._hessian: Array | None = None
        self._ridge, self._least_violation = _RIDGE, np.inf
        self._damping, self._may_damp = 0.0, block.loss.loss.falls_for_ever
        self._is_costly = len(block.y) * len(start.x) ** 2 > _COSTLY
        self._move_to(start.x, block.y - block.A @ start.x, self._cheapest[0])

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, x, error = self.block, self._x, self._error
        self.budget.used += 1
        hessian = self._exact_hessian() if self._hessian is None else self._hessian
        descent, violation = self._descent, self._violation
        ridge = min(self._ridge, _RIDGE * error) + _LEAST_RIDGE
        # Some norms leave the columns in unlike units, so each gets a ridge of its own size.
        diagonal, typical = hessian.diagonal(), hessian.diagonal().mean()
        scales = np.where(diagonal > 0, diagonal, typical)
        model = QuadraticModel(block, hessian.copy(), typical, ridge * scales)
        forcing = _FORCING if self._is_costly else min(_FORCING, error)
        accuracy = max(forcing * min(error, 1.0), target / 10)
        budget = Budget(_STEPS_FOR_MODEL, self.budget.deadline)
        goal = model.minimizer(x, descent, accuracy, budget, self._choose)
        moved = block.A @ (goal - x)
        length, objective = self._searched(goal, moved)
        point = goal if length == 1 else x + length * (goal - x)
        if length < _BLOCKED and self._may_damp:
            # This much more would have made the step about as short.
            curvature = (goal - x) @ hessian @ (goal - x) + ridge * scales @ (goal - x) ** 2
            self._damping += curvature / length / (self._barrier() @ moved**2)
            self._patience = _DAMPED_PATIENCE
        elif length == 1:
            self._damping /= _RELAXING
        self._move_to(point, self._r - length * moved, objective)
        self._ridge = self._ridge / 100 if length == 1 else _RIDGE
        is_good = self._is_costly and self._violation <= _STILL_GOOD * violation
        self._hessian = _updated(hessian, point - x, descent - self._descent) if is_good else None
        # Only a full step lands on the penalty's zeros, so no other may be the answer.
        error = self._error if length == 1 else max(self._error, 2 * target)
        return Iterate(point, self._u, error), objective

    def _searched(self, goal: Array, moved: Array) -> tuple[float, float]:
        """The share of the step to take, and the objective there.

        Halving alone would stop short of a row of high leverage that blocks the step. The minimum
        lies where that row has curvature, so the next Hessian knows of it.
        """
        block, x = self.block, self._x

        def value(t: float) -> float:
            return block.objective(goal if t == 1 else x + t * (goal - x), self._r - t * moved)

        length, promised = 1.0, self._u @ moved + block.penalty(x) - block.penalty(goal)
        ceiling = self._objective * (1 + 100 * EPSILON)  # The last steps gain less than rounding.
        while (objective := value(length)) > ceiling - _ARMIJO * length * promised:
            if (length := length / 2) < (EPSILON if self._may_damp else _SHORTEST):
                raise ArithmeticError("The quadratic model does not describe the loss.")
        if length == 1:
            return length, objective
        least = minimize_scalar(value, bounds=(0, 2 * length), options={"xatol": length / 100})
        return (float(least.x), float(least.fun)) if least.fun < objective else (length, objective)

    def _is_progress(self, found: Iterate, objective: float) -> bool:
        """The error is capped at 1. With many free columns the violation starts far above."""
        is_nearer = self._violation < _STILL_GOOD * self._least_violation
        self._least_violation = self._violation if is_nearer else self._least_violation
        return super()._is_progress(found, objective) or is_nearer

    def _move_to(self, x: Array, r: Array, objective: float) -> None:
        """The error at x is how far a proximal gradient step would move it."""
        block, penalty, step = self.block, self.block.penalty, 1 / self.block.curvature
        self._x, self._r, self._objective, self._u = x, r, objective, self._loss.gradient(r)
        self._descent = self._u @ block.A
        v = x + step * self._descent
        self._violation = penalty.violation(penalty.prox(v, step), x, v, step, self._u)
        self._error = block.error(objective, 0.0, self._violation)

    def _barrier(self) -> Array:
        """Curvatures that limit each margin's change relative to its size."""
        return self._loss.loss.layout.shares / (1 + np.abs(self._loss.size * self._r)) ** 2

    def _exact_hessian(self) -> Array:
        A, (diagonal, vector) = self.block.A, self._loss.hessian(self._r)
        if self._damping:
            diagonal = diagonal + self._damping * self._barrier()
        hessian = A.gram(diagonal)
        if vector is not None and self._error < _NEAR:
            along = vector @ A
            hessian -= np.outer(along, along)
        if hessian.trace() <= 0:
            raise ArithmeticError("The loss has no curvature here.")
        return hessian


def _updated(hessian: Array, step: Array, change: Array) -> Array | None:
    """The BFGS update for a `change` in the gradient, after Oren and Luenberger's scaling."""
    predicted = hessian @ step
    expected, seen = step @ predicted, step @ change
    if min(expected, seen) <= 0:
        return None
    rest = hessian - np.outer(predicted, predicted / expected)
    return seen / expected * rest + np.outer(change, change / seen)
