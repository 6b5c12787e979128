"""A smooth loss on more rows than unknowns, by the proximal Newton method.

Each step minimizes a quadratic model of the loss plus the whole penalty. With no penalty this is
iteratively reweighted least squares. Where the loss turns out not to be smooth, as Huber's is not
once its scale vanishes, the next method takes over.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".
"""

import numpy as np

from robustreg._support.cholesky import SMALL
from robustreg._support.types import EPSILON, Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import Rescaled
from robustreg.solvers.native._method import Budget, Choose, Iterate, Stepwise
from robustreg.solvers.native._reductions.quadratic import QuadraticModel
from robustreg.solvers.native._traits import Trait

_RIDGE, _LEAST_RIDGE = 1e-4, 1e-12
"""The Hessian's diagonal is raised by the first share times the error, plus the second."""

_FORCING = 0.03
"""A model is minimized to this share of the present error."""

_STEPS_FOR_MODEL = 100

_STILL_GOOD = 0.1
"""A Hessian is used again if its last step left at most this share of the error."""

_NEAR = 0.5
"""Above this error only the Hessian's diagonal part is used. A loss that is a norm has no curvature
along the residuals, and the full Hessian would overshoot."""

_ARMIJO, _SHORTEST = 1e-2, 1e-6
"""A step must gain the first share of what its slope promises, and is halved down to the second."""


class ProximalNewton(Stepwise):
    needs, is_complete = Trait.HESSIAN | Trait.PENALTY_PROX, False
    _PATIENCE = 4

    @staticmethod
    def pays(block: Block) -> bool:
        n_rows, n_unknowns = block.A.shape
        most = max(SMALL, block.A.design.n_entries**0.5)  # The Hessian is a dense array.
        return bool(0 < n_unknowns <= min(n_rows, most))

    def __init__(self, block: Block, start: Iterate, budget: Budget, choose: Choose) -> None:
        super().__init__(block, start, budget)
        assert isinstance(block.loss, Rescaled)
        self._loss, self._choose = block.loss, choose
        self._model: QuadraticModel | None = None
        self._move_to(start.x, block.y - block.A @ start.x, self._cheapest[0])

    def _step(self, target: float) -> tuple[Iterate, float]:
        block, x, error = self.block, self._x, self._error
        self.budget.used += 1
        self._model = self._model or self._new_model()
        accuracy = max(_FORCING * min(error, 1.0), target / 10)
        budget = Budget(_STEPS_FOR_MODEL, self.budget.deadline)
        goal = self._model.minimizer(x, self._descent, accuracy, budget, self._choose)
        moved, length, point = block.A @ (goal - x), 1.0, goal
        promised = self._u @ moved + block.penalty(x) - block.penalty(goal)
        ceiling = self._objective * (1 + 100 * EPSILON)  # The last steps gain less than rounding.
        while (objective := block.objective(point, self._r - length * moved)) > (
            ceiling - _ARMIJO * length * promised
        ):
            if (length := length / 2) < _SHORTEST:
                raise ArithmeticError("The quadratic model does not describe the loss.")
            point = x + length * (goal - x)
        self._move_to(point, self._r - length * moved, objective)
        if self._error > _STILL_GOOD * error:
            self._model = None
        # Only a full step lands on the penalty's zeros, so no other may be the answer.
        error = self._error if length == 1 else max(self._error, 2 * target)
        return Iterate(point, self._u, error), objective

    def _move_to(self, x: Array, r: Array, objective: float) -> None:
        """The error at x is how far a proximal gradient step would move it."""
        block, penalty, step = self.block, self.block.penalty, 1 / self.block.curvature
        self._x, self._r, self._objective, self._u = x, r, objective, self._loss.gradient(r)
        self._descent = self._u @ block.A
        v = x + step * self._descent
        violation = penalty.violation(penalty.prox(v, step), x, v, step, self._u)
        self._error = block.error(objective, 0.0, violation)

    def _new_model(self) -> QuadraticModel:
        A, (diagonal, vector) = self.block.A, self._loss.hessian(self._r)
        if not diagonal.any():
            raise ArithmeticError("The loss has no curvature here.")
        hessian = A.gram(diagonal)
        if vector is not None and self._error < _NEAR:
            along = vector @ A
            hessian -= np.outer(along, along)
        ridge = _RIDGE * min(self._error, 1.0) + _LEAST_RIDGE
        return QuadraticModel(self.block, hessian, diagonal.sum(), ridge)
