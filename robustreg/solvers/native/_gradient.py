"""The ℓ2 and squared losses on well-conditioned columns, by accelerated proximal gradient steps.

Such a step costs a tenth of Newton's, and crosses any number of the prox's kinks at once. So these
go first, for as long as they converge quickly, and Newton's method takes over from there.
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block, Euclidean
from robustreg.solvers.native._method import Budget, Fit, Kernel
from robustreg.solvers.native._proximal import Proximal

_BATCH = 10
"""This many gradient steps count as one Newton step, and share one look at the error."""

_QUICK = 0.6
"""A batch is quick if it leaves at most this share of the error."""

_VANISHING = 1e-5
"""The steps shrink with the ℓ2 loss. Below this share of y they stand still wherever they are."""

_POWER_STEPS = 6


class Gradient(Kernel):
    _PATIENCE = 3

    def __init__(self, block: Block, start: Fit, budget: Budget) -> None:
        super().__init__(block, start, budget)
        self._x, self._fitted = start.x, block.A @ start.x
        self._ahead, self._fitted_ahead, self._pace = self._x, self._fitted, 1.0
        self._lipschitz = _largest_curvature(block)

    def _step(self, target: float) -> Fit:
        block, loss = self.block, self.block.loss
        assert isinstance(loss, Euclidean)
        self.budget.used += 1
        for _ in range(_BATCH):
            ahead, r = self._ahead, block.y - self._fitted_ahead
            # The ℓ2 loss lies below a squared loss that touches it at r.
            scale = 1.0 if loss.radius is None else np.sqrt(r @ r) / loss.radius
            v = ahead + (r @ block.A) / self._lipschitz
            x = block.penalty.prox(v, scale / self._lipschitz)
            self._accelerate(x, block.A @ x)
        if loss.radius is not None and loss(r) < _VANISHING * block.null_loss:
            return Fit(x, self._best.u)
        residuals, u = block.y - self._fitted, r / scale
        violation = block.penalty.violation(x, ahead, v, scale / self._lipschitz, u)
        error = block.error(block.objective(x, residuals), loss.slack(residuals, u), violation)
        return Fit(x, u, error)

    def _accelerate(self, x: Array, fitted: Array) -> None:
        """Nesterov's momentum, which starts afresh whenever it points uphill."""
        change = x - self._x
        pace = 1.0 if (self._ahead - x) @ change > 0 else self._pace
        self._pace = 0.5 + np.sqrt(0.25 + pace**2)
        momentum = (pace - 1) / self._pace
        self._ahead, self._fitted_ahead = (
            x + momentum * change,
            fitted + momentum * (fitted - self._fitted),
        )
        self._x, self._fitted = x, fitted

    def _is_progress(self, fit: Fit, objective: float) -> bool:
        return fit.error < _QUICK * self._best.error


class Smooth:
    """Gradient steps, and then Newton's."""

    def __init__(self, block: Block, start: Fit, budget: Budget, curvature: float) -> None:
        self._method: Kernel = Gradient(block, start, budget)
        self._curvature, self._start = curvature, start

    @property
    def has_stalled(self) -> bool:
        method = self._method
        return method.budget.is_spent if isinstance(method, Gradient) else method.has_stalled

    def advance(self, target: float) -> Fit:
        fit, method = self._method.advance(target), self._method
        if fit.error <= target or method.budget.is_spent or not isinstance(method, Gradient):
            return fit
        start = min(fit, self._start, key=lambda point: method.block.objective(point.x))
        self._method = Proximal(method.block, start, method.budget, self._curvature)
        return self._method.advance(target)


def _largest_curvature(block: Block) -> float:
    """About ‖A‖², by power iteration. If that is too low, Newton's method soon takes over."""
    direction, size = np.random.default_rng(0).standard_normal(block.A.shape[1]), 0.0
    for _ in range(_POWER_STEPS):
        direction = (block.A @ (direction / (size or 1.0))) @ block.A
        size = float(np.linalg.norm(direction))
    return 1.1 * size or 1.0
