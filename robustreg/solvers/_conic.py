"""The conic route: CVXPY with Clarabel, SCS or any other solver that it knows."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._base import conic
from robustreg._base.limits import Limit
from robustreg._base.types import Array
from robustreg.compiler._model import Model, Point
from robustreg.errors import InfeasibleError, SolverError, SpecificationError
from robustreg.solvers._certificate import Result, certify, gap_scale
from robustreg.solvers._program import Program
from robustreg.solvers._settings import Settings

ENTRIES = Limit(
    10_000_000,
    "nonzero entries of X in a conic solver",
    "Use a problem that the native solver takes, or less data",
)

_TIME_OPTION = {
    "clarabel": "time_limit",
    "scs": "time_limit_secs",
    "highs": "time_limit",
    "osqp": "time_limit",
}

_MARGINS = (1e-3, 1e-4, 1e-2)
"""What a solver is asked for in each attempt, as a share of `tol`. Its measure is not the gap."""

_CLARABEL_TACTICS: tuple[dict[str, Any], ...] = (
    {},
    {"max_step_fraction": 0.9, "static_regularization_constant": 1e-10},
    {"max_step_fraction": 0.8, "equilibrate_enable": False},
)
"""Clarabel stalls on some problems, power cones above all, and seldom under all of these."""

_ROUNDINGS = (1e-5, 1e-7, 1e-9, 0.0)
"""Interior points are never quite zero. The coarsest rounding that costs nothing is applied."""

_FREE_OF_COST = 0.05
"""Rounding may raise the objective by this share of `tol`."""

_MUCH_SMALLER = 1e-3
"""With no gap to tell, an objective this far below the origin's is solved again from there."""


class ConicSolver:
    """Solves one model, at any number of scales, with one compilation."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._name = "clarabel" if settings.solver == "auto" else settings.solver
        self._program: Program | None = None
        if settings.deadline < np.inf and self._name not in _TIME_OPTION:
            raise SpecificationError(
                f"time_limit cannot be passed on to {self._name}. Use that solver's own option."
            )

    def solve(self, scale: float, origin: Point) -> Result:
        ENTRIES.check(self._model.design.stored.size, "This problem")
        model, tol = self._model.scaled(scale), self._settings.tol
        if self._program is None or scale == 0:  # At zero the set is gone, even if unbounded.
            program = Program(self._model if scale else model, origin)
            self._program = program if scale else self._program
        else:
            program = self._program
        program.scale.value, best, status = scale, None, ""
        for attempt in range(len(_MARGINS)):
            status = self._run(program, attempt, is_checked=model.region.constraints is None)
            _refuse_infeasible(model, status, is_final=best is None)
            if status in (*conic.SOLVED, cp.USER_LIMIT) and (point := program.point()) is not None:
                found = self._assess(model, program, point, status)
                best = found if best is None else best.merged(found)
                self._settings.report(
                    f"{self._name}: {status}, objective {best.objective:.10g}, "
                    f"gap {best.gap(model)}"
                )
                is_coarse = (
                    best.bound is None
                    and attempt == 0
                    and best.objective < _MUCH_SMALLER * model.objective(origin)
                )
                if best.is_within(model, tol) and not is_coarse:
                    break
            if status == cp.USER_LIMIT and (
                self._settings.options or self._settings.seconds_left <= 0
            ):
                break
            if self._settings.seconds_left <= 0:
                break
            usable = best is not None and best.objective < np.inf
            program = Program(model, best.point if best and usable else origin)
        if best is None:
            raise SolverError(
                f"{self._name} failed with status {status!r}, and left no point. Try another "
                "solver, or pass verbose=True to see why."
            )
        return best

    def _run(self, program: Program, attempt: int, is_checked: bool) -> str:
        settings, name = self._settings, self._name
        # A solver that must vouch for its result is asked for less and less, down to `tol`.
        wanted = settings.tol * (_MARGINS[attempt] if is_checked else 10.0 ** (attempt - 2))
        options: dict[str, Any] = {}
        if name == "clarabel":
            options = conic.clarabel_tolerances(wanted, 1e-2) | _CLARABEL_TACTICS[attempt]
            options["accept_unknown"] = True
        elif name == "scs":
            options = {
                "eps_abs": 10 * wanted if is_checked else wanted,
                "eps_rel": 10 * wanted if is_checked else wanted,
            }
        if settings.deadline < np.inf:
            options[_TIME_OPTION[name]] = max(settings.seconds_left, 1e-3)
        try:
            return conic.run(
                program.problem,
                name.upper(),
                verbose=settings.verbose,
                **options | dict(settings.options),
            )
        except cp.SolverError as error:
            raise SolverError(f"{name} cannot solve this problem: {error}") from error
        except (TypeError, ValueError) as error:
            if not settings.options:
                raise
            raise SpecificationError(
                f"{name} refused the options {dict(settings.options)}: {error} "
                "Check them against that solver's manual."
            ) from error

    def _assess(self, model: Model, program: Program, point: Point, status: str) -> Result:
        point = _tidy(model, point, program.resolution, self._settings.tol)
        if model.region.constraints is not None:
            objective = model.objective(point)
            return Result(
                point,
                objective,
                self._name,
                None,
                vouched=status == cp.OPTIMAL and objective < np.inf,
            )
        return certify(model, point, program.multipliers(), self._name, self._settings.tol)


def _refuse_infeasible(model: Model, status: str, is_final: bool) -> None:
    region = model.region
    could_be = (
        region.constraints is not None or (region.lower > 0).any() or (region.upper < 0).any()
    )
    if status == cp.INFEASIBLE and could_be and is_final:
        raise InfeasibleError(
            "The problem is infeasible: no coefficients meet the bounds and constraints while "
            "keeping the objective finite. Loosen them."
        )


def _tidy(model: Model, point: Point, resolution: Array, tol: float) -> Point:
    """Put coefficients that are all but zero, or all but on a bound, exactly there."""
    region = model.region
    coef = np.where(model.structure._pinned(model.n_features), 0, point.coef).clip(
        region.lower, region.upper
    )
    objective = model.objective(replace(point, coef=coef))
    allowed = objective + _FREE_OF_COST * tol * gap_scale(model, objective)
    finest = _ROUNDINGS[-2]
    for rounding in _ROUNDINGS if region.constraints is None else _ROUNDINGS[-2:]:
        rounded = coef
        for target in (region.lower, region.upper, np.clip(0, region.lower, region.upper)):
            # Nothing draws a free coefficient to zero, so a small one is more likely real.
            reach = np.where(model.free & ~region.is_bounded, min(rounding, finest), rounding)
            rounded = np.where(np.abs(coef - target) <= reach * resolution, target, rounded)
        if (rounded == coef).all() or model.objective(replace(point, coef=rounded)) <= allowed:
            break
    return replace(point, coef=rounded + 0.0)
