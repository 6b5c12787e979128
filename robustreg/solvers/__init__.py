"""Solving a model, and certifying the answer."""

from robustreg.solvers import simplex
from robustreg.solvers._certificate import Result, floored
from robustreg.solvers._critical import Critical
from robustreg.solvers._diagnosis import advice, not_unique
from robustreg.solvers._outliers import interpolation_level
from robustreg.solvers._separation import SeparatedError, refuse_separable, separating_direction
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks import BlockResult, BlockSolver, why_not_in_blocks

__all__ = [
    "BlockResult",
    "BlockSolver",
    "Critical",
    "Result",
    "SeparatedError",
    "Settings",
    "Solver",
    "advice",
    "floored",
    "interpolation_level",
    "not_unique",
    "refuse_separable",
    "separating_direction",
    "simplex",
    "why_not_in_blocks",
]
