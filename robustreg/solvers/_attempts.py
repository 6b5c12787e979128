"""What each conic solver is asked for, attempt by attempt."""

from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg.errors import SolverError, SpecificationError
from robustreg.solvers._settings import Settings

_TIME_OPTION = {
    "clarabel": "time_limit",
    "scs": "time_limit_secs",
    "highs": "time_limit",
    "osqp": "time_limit",
}

_MARGINS = (1e-3, 1e-4, 1e-2, 1e-1, 1e-3)
"""What each attempt asks for, as a share of `tol`. A solver's own measure is not the gap."""

_CLARABEL_TACTICS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.9, "static_regularization_constant": 1e-10},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
    {"max_step_fraction": 0.95},
    {"static_regularization_constant": 1e-12},
)
"""Clarabel stalls on some problems, power cones above all, and seldom under all of these."""

_USABLE = 1e-2
"""A point where Clarabel stalls within this is still a good origin for the next attempt."""

_SIMPLICIAL = 200
"""Up to a dense block of about this order, QDLDL is faster than a supernodal factorization."""

N_ATTEMPTS = len(_MARGINS)

TIMED_OUT = "out of time"


def check_time_limit(name: str, settings: Settings) -> None:
    if settings.deadline < np.inf and name not in _TIME_OPTION:
        raise SpecificationError(
            f"time_limit cannot be passed on to {name}. Use that solver's own option."
        )


def run(
    problem: cp.Problem, name: str, settings: Settings, attempt: int, order: float = np.inf
) -> str:
    """Solve `problem`, and return CVXPY's status. The user's options override the attempt's.

    `order` is that of the dense block which X leaves in the factor.
    """
    wanted, options = settings.tol * _MARGINS[attempt], {}
    if name == "clarabel":
        options = conic.clarabel_tolerances(wanted, _USABLE) | _CLARABEL_TACTICS[attempt]
        options |= {"accept_unknown": True}
        if order <= _SIMPLICIAL:
            options |= {"direct_solve_method": "qdldl"}
    elif name in ("scs", "osqp"):
        options = dict.fromkeys(("eps_abs", "eps_rel"), settings.tol / 100)
    if settings.deadline < np.inf:
        options[_TIME_OPTION[name]] = max(settings.seconds_left, 1e-3)
    own = dict(settings.options)
    try:
        return conic.run(
            problem,
            name.upper(),
            verbose=settings.verbose,
            deadline=settings.deadline,
            **options | own,
        )
    except TimeoutError:
        return TIMED_OUT
    except cp.SolverError as error:
        raise SolverError(
            f"{name} cannot solve this problem. Use solver='auto'. CVXPY says: {error}"
        ) from error
    except (TypeError, ValueError, OverflowError) as error:
        if not own:
            raise
        raise SpecificationError(
            f"{name} refused the options {own}. Check them against its manual. It says: {error}"
        ) from error
