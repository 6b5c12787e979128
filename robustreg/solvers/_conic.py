"""The conic route: CVXPY with Clarabel, SCS or any other solver that it knows.

Each attempt starts from the best point so far, and so sees what error is left magnified.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.limits import Limit
from robustreg.compiler import Model, Point
from robustreg.errors import InfeasibleError, SolverError
from robustreg.solvers import _attempts
from robustreg.solvers._certificate import GAP_FLOOR, Result, certify
from robustreg.solvers._program import ConicProgram, is_compressible, nearest_feasible
from robustreg.solvers._rounding import has_near_zeros, rounded
from robustreg.solvers._settings import Settings

_SMALLER = "Use a problem that the native solver takes, or less data"
ENTRIES = Limit(5_000_000, "stored entries of X in a conic solver", _SMALLER)
# Even a sparse X usually fills in, to a dense factor of the order of its shorter side.
SHORTER_SIDE = Limit(5_000, "rows and as many columns in a conic solver", _SMALLER)

_LEAST_SQUARE = 1e-16
"""A squared loss this small, as a share of the null model's, is within `tol` of rounding."""


class ConicSolver:
    """Solves one model, at any number of scales, with one compilation."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._name = "clarabel" if settings.solver == "auto" else settings.solver
        self._shared: ConicProgram | None = None
        _attempts.check_time_limit(self._name, settings)

    def solve(self, scale: float, origin: Point) -> Result:
        design, order = self._model.design, min(self._model.design.shape)
        ENTRIES.check(
            order**2 if is_compressible(self._model) else design.n_entries, "This problem"
        )
        SHORTER_SIDE.check(order, "This problem")
        model, settings = self._model.scaled(scale), self._settings
        if model.region.constraints is not None or model.objective(origin) == np.inf:
            origin = feasible(model, origin)
        if model.objective(origin) == 0 or settings.seconds_left <= 0:
            return Result(origin, model.objective(origin), self._name, 0.0, np.zeros(len(model.y)))
        program, best = self._first_program(scale, origin), None
        floor = _least_unit(model, origin)
        for attempt in range(_attempts.N_ATTEMPTS):
            if attempt:
                usable = best is not None and best.objective < np.inf
                center = best.point if best and usable else origin
                program = ConicProgram(model, center, floor, whiten_all=attempt % 2 == 1)
            status = _attempts.run(program.problem, self._name, settings, attempt, order)
            if status in (*conic.SOLVED, cp.USER_LIMIT) and (point := program.point()) is not None:
                found = self._certified(model, program, point)
                is_enough = found.is_within(model, settings.tol)
                best = found if best is None or is_enough else best.merged(found)
                settings.report(
                    f"{self._name}: {status}, objective {best.objective:.10g}, "
                    f"gap {best.gap(model)}"
                )
                # Where rounding cost too much, a second and finer solve lets it through.
                is_rough = attempt == 0 and has_near_zeros(model, found.point, program.resolution)
                if best.is_within(model, settings.tol) and not is_rough:
                    break
            if settings.seconds_left <= 0 or (settings.options and status != cp.OPTIMAL):
                break  # A limit that the user set is not spent several times over.
        if best is None and settings.seconds_left <= 0:
            return Result(origin, model.objective(origin), self._name)
        if best is None or best.objective == np.inf:
            raise SolverError(
                f"{self._name} ended with status {status!r}, and left no usable point. Try "
                "another solver, or pass verbose=True to see why."
            )
        return best

    def _first_program(self, scale: float, origin: Point) -> ConicProgram:
        if scale == 0:  # The set is gone altogether, even if it is unbounded.
            return ConicProgram(self._model.scaled(0), origin)
        if self._shared is None:
            self._shared = ConicProgram(self._model, origin)
        self._shared.scale.value = scale
        return self._shared

    def _certified(self, model: Model, program: ConicProgram, point: Point) -> Result:
        settings = self._settings
        try:
            guess = program.multipliers()
            point = rounded(model, point, program.resolution, settings.tol, guess.rows)
            return certify(model, point, guess, self._name, settings.tol, settings.deadline)
        except SolverError:  # A dual norm or a multiplier is missing. Zero is still a bound.
            point = feasible(model, rounded(model, point, program.resolution, settings.tol))
            return Result(point, model.objective(point), self._name, 0.0, np.zeros(len(model.y)))


def feasible(model: Model, point: Point) -> Point:
    """The nearest point that is allowed, and has a finite objective."""
    if (coef := nearest_feasible(model, point.coef)) is None:
        raise InfeasibleError(
            "The problem is infeasible: no coefficients meet the bounds and constraints while "
            "keeping the objective finite. Loosen them."
        )
    return replace(point, coef=coef)


def _least_unit(model: Model, origin: Point) -> float:
    """The least that errors are ever relative to. An exact fit has no size of its own."""
    if not model.null_loss:  # Then nothing but the origin says what counts as small.
        return GAP_FLOOR * model.objective(origin)
    return model.null_loss * (_LEAST_SQUARE if model.loss.degree == 2 else GAP_FLOOR)
