"""The semidefinite program of Xu, Caramanis and Mannor's Theorem 2, and its bisection."""

from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.limits import Limit
from robustreg.errors import SolverError
from robustreg.sizing._moments import SpectralMoments

_CLOSED_FORM = 'Use method="spectral", which gives the same number in closed form'
SDP_ROWS = Limit(70, "components in a moment SDP", _CLOSED_FORM)
BISECTED_ROWS = Limit(35, "components in a bisected moment SDP", _CLOSED_FORM)

_BISECTION_TOLERANCE = 1e-7
"""The relative width at which the bisection stops. The solvers resolve little more."""

SOLVERS: dict[str, dict[str, Any]] = {
    "clarabel": conic.clarabel_tolerances(1e-10, conic.COARSEST_TOLERANCE),
    "scs": {"eps_abs": 1e-9, "eps_rel": 1e-9},
}


def program(moments: SpectralMoments, radius: float) -> cp.Problem:
    """The SDP, in the coordinates z in which v = mean + cov^½ z.

    There the moment matrix Ω is the identity. That keeps the program well scaled in any units,
    and strictly feasible when the covariance is singular.
    """
    unit = max(radius, np.sqrt(moments.mean_square)) or 1.0
    deviations = np.repeat(np.sqrt(moments.variances), moments.repeats) / unit
    lift = np.c_[np.diag(deviations), np.repeat(moments.means, moments.repeats) / unit]
    corner = np.diag(np.r_[np.zeros(moments.size), 1.0])
    excess = lift.T @ lift - (radius / unit) ** 2 * corner  # ‖v‖² − radius², as a form in (z, 1).
    excess /= np.abs(excess).max() or 1.0
    majorant = cp.Variable(corner.shape, PSD=True, name="M")
    multiplier = cp.Variable(nonneg=True, name="t")
    return cp.Problem(cp.Minimize(cp.trace(majorant)), [majorant - corner >> multiplier * excess])


def solved_bound(moments: SpectralMoments, radius: float, solver: str) -> float:
    problem = program(moments, radius)
    status = conic.run(problem, solver.upper(), **SOLVERS[solver])
    # A stalled Clarabel has met the reduced tolerances. A stalled SCS may be anywhere.
    if status not in (conic.SOLVED if solver == "clarabel" else (cp.OPTIMAL,)):
        raise SolverError(
            f"{solver} could not solve the moment SDP: it ended with status {status!r}. "
            f"{_CLOSED_FORM}."
        )
    return float(np.clip(conic.optimum(problem), 0, 1))


def bisected_radius(moments: SpectralMoments, risk: float, solver: str) -> float:
    """Bisect between the root mean square, where the bound is 1, and Markov's radius."""
    low = np.sqrt(moments.mean_square)
    high = low / np.sqrt(risk)
    while high - low > _BISECTION_TOLERANCE * high:
        middle = np.sqrt(low) * np.sqrt(high)
        if solved_bound(moments, middle, solver) <= risk:
            high = middle
        else:
            low = middle
    return float(high)
