"""What reductions and kernels share: they run to some accuracy, and then on to a better one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._traits import Trait

_PROGRESS = 0.05
"""Progress takes this share of the error off the error, or off the objective."""

_WORTH_A_LOOK = 30
"""A step that fails within this factor of the target has met rounding. The estimate is cautious, so
the certificate gets to see the best point before any more are tried."""

_COLD, _WARM = 0.5, 0.2
"""How far inside the box an interior point starts, as a share of the objective for each row."""


@dataclass(frozen=True, eq=False)
class Iterate:
    """A primal and a dual point of a block.

    Attributes
    ----------
    error
        An estimate of the relative duality gap. It only steers the iteration; the certificate
        computes the true one.
    spread
        At the start of an interior-point method, how far the residuals may yet have to move, if
        that is known.
    is_cold
        Whether this is a start that owes nothing to an earlier solve.
    """

    x: Array
    u: Array
    error: float = np.inf
    spread: float | None = None
    is_cold: bool = False


@dataclass
class Budget:
    """The Newton steps and the time that a whole solve may use."""

    steps: int
    deadline: float
    used: int = 0

    @property
    def is_spent(self) -> bool:
        return self.used >= self.steps or time.monotonic() > self.deadline


class Running(Protocol):
    @property
    def has_stalled(self) -> bool: ...

    def advance(self, target: float) -> Iterate:
        """Iterate until the error is at most `target`, or until that has become hard."""


Choose = Callable[[Block, Iterate, Budget], Running]
"""How a reduction gets a method for the smaller block that it makes."""


class Method:
    """The base of reductions and kernels. It refuses a block that lacks what the method needs.

    Attributes
    ----------
    needs
        The traits without which the method would be wrong.
    is_complete
        False for a method that stops once it slows down, and leaves the rest to the next.
    """

    needs: ClassVar[Trait]
    is_complete: ClassVar[bool] = True

    def __init__(self, block: Block, budget: Budget) -> None:
        if lacking := self.needs & ~block.traits:
            raise TypeError(f"{type(self).__name__} needs {lacking.name}, which the block lacks.")
        self.block, self.budget = block, budget


class Stepwise(Method):
    """A method that takes one step at a time, and keeps the best iterate."""

    _patience = 20
    """After this many steps without progress, the method has stalled."""

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        super().__init__(block, budget)
        self._best, self._lowest, self._idle = Iterate(start.x, start.u), np.inf, 0
        self._cheapest = block.objective(start.x), start.x
        self._best_objective = self._cheapest[0]

    @property
    def has_stalled(self) -> bool:
        return self._idle >= self._patience or self.budget.is_spent

    def advance(self, target: float) -> Iterate:
        while self._best.error > target and not self.has_stalled:
            try:
                with np.errstate(over="raise", invalid="raise", divide="raise"):
                    found, objective = self._step(target)
            except (ArithmeticError, np.linalg.LinAlgError, TimeoutError):
                self._idle = self._patience  # The certificate will judge the best point so far.
                break
            if objective < self._cheapest[0]:
                self._cheapest = objective, found.x
            self._best = self._corrected(self._best, self._best_objective)
            is_progress = self._is_progress(self._corrected(found, objective), objective)
            self._idle = 0 if is_progress else self._idle + 1
            if found.error <= self._best.error:
                self._best, self._best_objective = found, objective
            if found.error == np.inf and self._best.error <= _WORTH_A_LOOK * target:
                break
        was_stopped = self._best.error > target and self.budget.is_spent
        return replace(self._best, x=self._cheapest[1]) if was_stopped else self._best

    def _corrected(self, iterate: Iterate, objective: float) -> Iterate:
        """The iterate, with an error of at least its objective's excess over the lowest one seen.

        An estimate is too low where a column lets x move much further than its unit. An incomplete
        method keeps its estimate, since with a larger one it would crawl and not hand over.
        """
        excess = (objective - self._cheapest[0]) / self.block.scale(objective)
        is_refuted = self.is_complete and excess > iterate.error
        return replace(iterate, error=excess) if is_refuted else iterate

    def _is_progress(self, found: Iterate, objective: float) -> bool:
        error = min(self._best.error, 1.0)
        # One lucky estimate must not keep a method crawling that could hand over.
        left = error if self.is_complete else min(found.error, 1.0)
        is_lower = objective < self._lowest * (1 - _PROGRESS * left)
        self._lowest = objective if is_lower else self._lowest
        return is_lower or found.error < (1 - _PROGRESS) * error

    def _step(self, target: float) -> tuple[Iterate, float]:
        """The next iterate, and its objective."""
        raise NotImplementedError


class Kernel(Stepwise):
    """A stepwise method that works on the matrix itself."""

    def _spread(self, start: Iterate) -> float:
        per_row = self.block.scale(self._cheapest[0]) / len(self.block.y)
        return start.spread or per_row * (_COLD if start.is_cold else _WARM)
