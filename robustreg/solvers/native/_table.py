"""The one table that chooses how a block is solved."""

from collections.abc import Callable
from typing import Any

from robustreg.solvers.native._block import Block
from robustreg.solvers.native._kernels.augmented_lagrangian import AugmentedLagrangian
from robustreg.solvers.native._kernels.barrier_newton import BarrierNewton
from robustreg.solvers.native._kernels.fista import Fista
from robustreg.solvers.native._kernels.frisch_newton import FrischNewton
from robustreg.solvers.native._method import Budget, Iterate, Kernel, Running
from robustreg.solvers.native._reductions.compressed import Compressed
from robustreg.solvers.native._reductions.folded import Folded
from robustreg.solvers.native._reductions.proximal_newton import ProximalNewton
from robustreg.solvers.native._traits import Trait

TABLE: dict[Any, Callable[[Block], bool] | None] = {
    Folded: Folded.pays,
    Compressed: Compressed.pays,
    ProximalNewton: ProximalNewton.pays,
    FrischNewton: None,
    BarrierNewton: None,
    Fista: None,
    AugmentedLagrangian: None,
}
"""A block goes to the first method whose `needs` it meets. A reduction must also pay on the block's
shape, and is not tried on a block that another has made."""


def shortfalls(traits: Trait) -> list[Trait]:
    """What each complete kernel needs beyond `traits`. If one needs nothing, there is a method."""
    kernels = (method for method, pays in TABLE.items() if pays is None and method.is_complete)
    return [kernel.needs & ~traits for kernel in kernels]


def methods_for(block: Block) -> list[Any]:
    """The methods to run in turn: those that apply, up to the first complete one."""
    found, traits = [], block.traits
    for method, pays in TABLE.items():
        if method.needs in traits and (pays is None or (not block.is_formed and pays(block))):
            found.append(method)
            if method.is_complete:
                return found
    raise TypeError(f"No kernel takes a block that has only {traits.name}.")


class Relay:
    """The methods for a block. Each starts from the best point of the one that stalled."""

    def __init__(self, block: Block, start: Iterate, budget: Budget) -> None:
        self._block, self._start, self._budget = block, start, budget
        self._waiting = methods_for(block)
        self._running = self._next(start)

    @property
    def has_stalled(self) -> bool:
        return self._budget.is_spent if self._waiting else self._running.has_stalled

    def advance(self, target: float) -> Iterate:
        found = self._running.advance(target)
        while found.error > target and self._waiting and self._has_given_up:
            start = min(found, self._start, key=lambda point: self._block.objective(point.x))
            self._running = self._next(start)
            found = self._running.advance(target)
        return found

    @property
    def _has_given_up(self) -> bool:
        return self._running.has_stalled and not self._budget.is_spent

    def _next(self, start: Iterate) -> Running:
        method = self._waiting.pop(0)
        if not issubclass(method, Kernel):
            return method(self._block, start, self._budget, Relay)
        self._block = self._block.formed()
        return method(self._block, start, self._budget)
