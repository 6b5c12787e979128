"""Where the explorer's scale slider should end."""

import warnings

from robustreg.errors import ConvergenceWarning
from robustreg.problem import Problem, model_of
from robustreg.solvers import Critical


def rough_critical_scale(problem: Problem) -> float:
    """The critical scale that the null model alone implies.

    It is usually exact, and errs high with tied residuals or constraints. The search that would
    refine it takes many full solves and has no time limit: too much to pay for the end of a slider.
    """
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _Unrefined(model_of(problem)).scale


class _Unrefined(Critical):
    def _climb(self, estimate: float) -> float:
        return estimate

    def _bisect(self, estimate: float) -> float:
        return estimate
