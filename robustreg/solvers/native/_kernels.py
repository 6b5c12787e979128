"""Which kernel solves a block whose matrix has been formed."""

from robustreg.solvers.native._block import Block, Pinball
from robustreg.solvers.native._gradient import Smooth
from robustreg.solvers.native._hybrid import Hybrid
from robustreg.solvers.native._interior import InteriorPoint
from robustreg.solvers.native._method import Budget, Fit, Method


def kernel(block: Block, start: Fit, budget: Budget, spread: float) -> Method:
    """`spread` is how far the residuals at `start` may be from their final values."""
    if not isinstance(block.loss, Pinball):
        return Smooth(block, start, budget, len(block.y))
    is_linear = block.penalty.l1_weights is not None and block.penalty.bounds is None
    return (InteriorPoint if is_linear else Hybrid)(block, start, budget, spread)
