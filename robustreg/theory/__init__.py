"""The theorems of the two papers, as tools that work on any problem, and their experiments."""

from robustreg.theory._convexity import Convexity, restricted_convexity
from robustreg.theory._distribution import (
    Distribution,
    consistent_radius,
    kernel_density,
    worst_case_distribution,
)
from robustreg.theory._error_set import ErrorSet
from robustreg.theory._experiments import Study, phase_transition, robustness
from robustreg.theory._instability import Instability, instability
from robustreg.theory._irrelevance import Irrelevance, why_zero
from robustreg.theory._orthogonality import Screening, provably_zero
from robustreg.theory._rates import Rates, recovery_rates
from robustreg.theory._stability import Stability, leave_one_out

__all__ = [
    "Convexity",
    "Distribution",
    "ErrorSet",
    "Instability",
    "Irrelevance",
    "Rates",
    "Screening",
    "Stability",
    "Study",
    "consistent_radius",
    "instability",
    "kernel_density",
    "leave_one_out",
    "phase_transition",
    "provably_zero",
    "recovery_rates",
    "restricted_convexity",
    "robustness",
    "why_zero",
    "worst_case_distribution",
]
