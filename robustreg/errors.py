"""What the library raises, and what it warns of."""

__all__ = [
    "ConvergenceWarning",
    "EmptyFitWarning",
    "InfeasibleError",
    "NoExactCounterpartError",
    "SolverError",
    "SpecificationError",
]


class SpecificationError(ValueError):
    """An argument cannot be used. The message names it, its value and the remedy."""


class NoExactCounterpartError(SpecificationError):
    """No known convex problem is exactly equivalent to the one that was stated."""


class InfeasibleError(RuntimeError):
    """No coefficients meet the bounds and constraints."""


class SolverError(RuntimeError):
    """A solver failed and left no point to report."""


class ConvergenceWarning(UserWarning):
    """A solution is returned, but it could not be certified to the tolerance asked for."""


class EmptyFitWarning(UserWarning):
    """An estimator's set or penalty is so large that no feature is in use."""
