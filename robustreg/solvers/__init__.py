"""Solving a model, and certifying the answer."""

from robustreg.solvers._certificate import Result, floored
from robustreg.solvers._conic import ENTRIES
from robustreg.solvers._critical import Critical
from robustreg.solvers._diagnosis import advice, not_unique
from robustreg.solvers._outliers import typical
from robustreg.solvers._separation import refuse_separable, separating_direction
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver

__all__ = [
    "ENTRIES",
    "Critical",
    "Result",
    "Settings",
    "Solver",
    "advice",
    "floored",
    "not_unique",
    "refuse_separable",
    "separating_direction",
    "typical",
]
