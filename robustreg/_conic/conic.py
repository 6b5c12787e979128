"""The few ways in which the library talks to CVXPY."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._conic import backends
from robustreg._conic.cones import Cones
from robustreg._support.text import brief
from robustreg._support.types import Array, Form
from robustreg.errors import SolverError, SpecificationError

FINEST_TOLERANCE = 1e-12
"""What Clarabel is asked for when its result feeds a certificate. It stops where it stalls."""

COARSEST_TOLERANCE = 1e-7
"""What a stalled auxiliary solve must have reached for its result to be used."""

SOLVED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)

# CVXPY keeps process-wide flags while it compiles, so only one thread may do that at a time.
_compiling = threading.RLock()


def clarabel_tolerances(wanted: float, accepted: float) -> dict[str, Any]:
    """Settings that aim for `wanted`, and count a stall within `accepted` as nearly solved."""
    names = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    return dict.fromkeys(names, wanted) | {f"reduced_{name}": accepted for name in names}


def problem_data(problem: cp.Problem, solver: str, **options: Any) -> tuple[Any, Any, Any]:
    """`problem.get_problem_data`, made safe for threads."""
    with _compiling:
        return problem.get_problem_data(solver, solver_opts=options)


def run(
    problem: cp.Problem,
    solver: str,
    *,
    verbose: bool = False,
    deadline: float = np.inf,
    **options: Any,
) -> str:
    """Solve `problem`, and return the status where CVXPY would warn or raise.

    Work that goes on past `deadline`, on the clock of `time.monotonic`, raises `TimeoutError`.
    """
    data, chain, inverse = backends.within(
        deadline, partial(problem_data, problem, solver, **options)
    )
    if solver == cp.CLARABEL:
        parts = data.get("P"), data["c"], data["A"], data["b"], Cones(data["dims"]).for_clarabel()
        options.pop("accept_unknown", None)  # It is CVXPY's, and is in `inverse` already.
        raw = backends.run_clarabel(*parts, options | {"verbose": verbose}, deadline)
    elif solver == cp.SCS:
        matrices = {name: data[name] for name in ("P", "A", "b", "c") if name in data}
        settings = chain.solver.parse_solver_options(options) | {"verbose": verbose}
        raw = backends.run_scs(matrices, Cones(data["dims"]).for_scs(), settings, deadline)
    else:
        solve = partial(chain.solve_via_data, problem, data, False, verbose, dict(options))
        raw = backends.run_other(solver, solve, deadline)
    solution = chain.invert(raw, inverse)
    if solution.status != cp.SOLVER_ERROR:
        with np.errstate(all="ignore"):  # Unpacking evaluates the objective, at any point.
            problem.unpack(solution)
    return str(solution.status)


def minimum(objective: cp.Expression, constraints: list[cp.Constraint], what: str) -> float:
    """Solve a small auxiliary problem as accurately as Clarabel can. Infeasible gives infinity."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    if not problem.variables():
        return value_of(objective).item() if all(c.value() for c in constraints) else np.inf
    for wanted in (FINEST_TOLERANCE, COARSEST_TOLERANCE / 10):
        status = run(problem, cp.CLARABEL, **clarabel_tolerances(wanted, COARSEST_TOLERANCE))
        if status in (*SOLVED, cp.INFEASIBLE, cp.UNBOUNDED):
            return optimum(problem)
    raise SolverError(f"Clarabel could not compute {what}: it ended with status {status!r}.")


def optimum(problem: cp.Problem) -> float:
    """The objective that the solver reported, which is infinite if there is no solution."""
    return float(np.asarray(problem.value))


def value_of(expression: cp.Expression) -> Array:
    """The value of an expression that is constant or has been solved for."""
    return np.asarray(expression.value, float)


def multiplier_of(constraint: cp.Constraint) -> Array:
    """The dual value of a solved constraint, in its shape. It is NaN if the solver gave none."""
    value = np.nan if constraint.dual_value is None else constraint.dual_value
    return np.broadcast_to(value, constraint.shape).astype(float)


def holds(constraint: cp.Constraint) -> bool:
    """Whether the values of its variables meet `constraint`, within its functions' domains."""
    domain = [condition for side in constraint.args for condition in side.domain]
    with np.errstate(all="ignore"):
        return all(np.max(condition.violation()) == 0 for condition in (*domain, constraint))


def _called(function: Callable[..., Any], label: str, *arguments: Any) -> Any:
    """Call a user's function, and say whose it was if it raises."""
    try:
        return function(*arguments)
    except SpecificationError:
        raise
    except Exception as error:
        shapes = " and ".join(str(a.shape) for a in arguments if isinstance(a, cp.Expression))
        raise SpecificationError(
            f"{label} raised {type(error).__name__}: {error}. It is called with CVXPY "
            f"expressions (here of shape {shapes}), so build its result from CVXPY's functions."
        ) from error


def users_constraints(
    function: Callable[..., Any], label: str, given: cp.Expression, *more: Any
) -> list[cp.Constraint]:
    """What a user's function of `given` returns, which must be convex constraints."""
    return _checked_constraints(_called(function, label, given, *more), label, given)


def _checked_constraints(result: Any, label: str, given: cp.Expression) -> list[cp.Constraint]:
    constraints = list(result) if isinstance(result, list | tuple) else [result]
    for constraint in constraints:
        if not isinstance(constraint, cp.Constraint):
            raise SpecificationError(
                f"{label} returned {brief(constraint)}. Return a list of CVXPY constraints."
            )
        _check_convex(constraint, constraint.is_dcp(), label, given)
    return constraints


def users_form(function: Callable[..., Any], label: str, given: cp.Expression, *more: Any) -> Form:
    """What a user's function of `given` returns: a convex scalar, and perhaps constraints."""
    result = _called(function, label, given, *more)
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    expression, constraints = result if is_pair else (result, [])
    if not isinstance(expression, cp.Expression) or expression.size != 1:
        raise SpecificationError(
            f"{label} returned {brief(expression)}. Return a scalar CVXPY expression, "
            "or a pair of one and a list of constraints."
        )
    _check_convex(expression, expression.is_convex(), label, given)
    return cp.sum(expression), _checked_constraints(constraints, label, given)


def _check_convex(item: Any, is_convex: bool, label: str, given: cp.Expression) -> None:
    whole = any(v.attributes["integer"] or v.attributes["boolean"] for v in item.variables())
    if whole or isinstance(item, cp.FiniteSet) or not is_convex:
        raise SpecificationError(
            f"{label} returned {brief(str(item))}, which is not convex by CVXPY's rules. "
            "Rewrite it by the rules of disciplined convex programming, on continuous variables."
        )
    for parameter in item.parameters():
        if parameter.id not in {own.id for own in given.parameters()}:
            raise SpecificationError(
                f"{label} uses the CVXPY Parameter {parameter.name()}. Use its value instead."
            )
