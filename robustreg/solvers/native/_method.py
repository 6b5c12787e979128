"""What the kernels share: they can be run to some accuracy, and then on to a better one."""

import time
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block

_PROGRESS = 0.05
"""Progress takes this share of the error off the error, or off the objective."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A primal and a dual point of a block, and an estimate of their relative duality gap.

    The estimate only steers the iteration. The certificate has the last word.
    """

    x: Array
    u: Array
    error: float = np.inf


@dataclass
class Budget:
    """The Newton steps and the time that a whole solve may use."""

    steps: int
    deadline: float
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used >= self.steps or time.monotonic() > self.deadline


class Method(Protocol):
    @property
    def has_stalled(self) -> bool: ...

    def advance(self, target: float) -> Fit:
        """Iterate until the error is at most `target`, or no more can be done."""


class Kernel:
    """A method that works on a block whose matrix has been formed, one step at a time."""

    _PATIENCE = 20
    """After this many steps without progress, rounding has the upper hand."""

    def __init__(self, block: Block, start: Fit, budget: Budget) -> None:
        self.block, self.budget = block, budget
        self._best, self._lowest, self._idle = Fit(start.x, start.u), np.inf, 0
        self._cheapest = block.objective(start.x), start.x

    @property
    def has_stalled(self) -> bool:
        return self._idle >= self._PATIENCE or self.budget.is_spent

    def advance(self, target: float) -> Fit:
        while self._best.error > target and not self.has_stalled:
            try:
                with np.errstate(over="raise", invalid="raise", divide="raise"):
                    fit = self._step(target)
            except (ArithmeticError, np.linalg.LinAlgError):
                self._idle = self._PATIENCE  # The certificate will judge the best point so far.
                break
            objective = self.block.objective(fit.x)
            self._cheapest = (objective, fit.x) if objective < self._cheapest[0] else self._cheapest
            self._idle = 0 if self._is_progress(fit, objective) else self._idle + 1
            self._best = fit if fit.error <= self._best.error else self._best
        was_stopped = self._best.error > target and self.budget.is_spent
        return replace(self._best, x=self._cheapest[1]) if was_stopped else self._best

    def _is_progress(self, fit: Fit, objective: float) -> bool:
        error = min(self._best.error, 1.0)
        is_lower = objective < self._lowest * (1 - _PROGRESS * error)
        self._lowest = objective if is_lower else self._lowest
        return is_lower or fit.error < (1 - _PROGRESS) * error

    def _step(self, target: float) -> Fit:
        raise NotImplementedError
