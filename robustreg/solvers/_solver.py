"""Solving a model: simplify it, choose a route, and bring the answer back."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from robustreg.compiler._model import Model, Point
from robustreg.errors import InfeasibleError, SolverError, SpecificationError
from robustreg.solvers import _conic, _outliers, native
from robustreg.solvers._certificate import Multipliers, Result, certify
from robustreg.solvers._settings import Settings

_MARGIN = 0.4
"""A reduced model is solved to this share of `tol`, since squaring doubles a relative gap."""


class Solver:
    """Solves one model with its set and penalty at any scale, keeping what the solves can share."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        reduced = model.reduction.model
        inner = settings if reduced is model else replace(settings, tol=_MARGIN * settings.tol)
        self._routes = [
            _Route(version, inner) for version in (*_outliers.clipped_models(reduced), reduced)
        ]
        self._last: Result | None = None

    def solve(self, scale: float = 1.0, start: Point | None = None) -> Result:
        """Solve from `start`, or else from where the previous solve ended."""
        model = self.model.scaled(scale)
        reduction = model.reduction
        if start is not None:
            self._last = Result(start, np.inf, "")
        *clipped, whole = self._routes
        for route in clipped:
            found = route.solve(scale, self._last)
            if _outliers.is_exact(whole.model, route.model, found.point):
                found = self._unclipped(found, route.model.scaled(scale), whole.model.scaled(scale))
                if (
                    found.is_within(whole.model, whole.settings.tol)
                    or self.settings.seconds_left <= 0
                ):
                    break
        else:
            found = whole.solve(scale, self._last)
        self._last = found
        if reduction.model is model:
            return found
        point = reduction.point(found.point)
        found = replace(found, point=point, objective=model.objective(point))
        if found.bound is None or found.dual is None:
            return found
        bound, dual = reduction.bound(found.bound, found.dual)
        return replace(found, bound=bound, dual=dual)

    def _unclipped(self, found: Result, clipped: Model, whole: Model) -> Result:
        """The dual constraints do not involve y, so the same dual vector gives a bound."""
        objective = whole.objective(found.point)
        if found.bound is None or found.dual is None:
            return replace(found, objective=objective)
        tight = found.is_within(clipped, self._routes[0].settings.tol)
        bound = found.bound + (found.dual @ (whole.y - clipped.y) if tight else 0.0)
        return replace(found, objective=objective, bound=float(bound))


class _Route:
    """The native solver where it applies, and the conic one where it does not or falls short."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self._is_native = settings.solver in ("auto", "native")
        if self._is_native and (missing := native.missing(model, settings)) is not None:
            if settings.solver == "native":
                raise SpecificationError(
                    f"solver='native' cannot take {missing}. Use solver='auto'."
                )
            self._is_native = False

    @cached_property
    def _conic(self) -> _conic.ConicSolver:
        return _conic.ConicSolver(self.model, self.settings)

    def solve(self, scale: float, previous: Result | None) -> Result:
        model, settings, region = self.model.scaled(scale), self.settings, self.model.region
        origin = Point(np.clip(np.zeros(model.n_features), region.lower, region.upper))
        if origin.coef[model.structure._pinned(model.n_features)].any():
            raise InfeasibleError(
                "The problem is infeasible: the bounds keep a coefficient from zero, but any other "
                "value makes its penalty or its worst loss infinite. Loosen the bounds."
            )
        if region.constraints is None and model.null_loss == 0 and not origin.coef.any():
            name = "native" if self._is_native else settings.solver.replace("auto", "clarabel")
            found = certify(model, origin, Multipliers(np.zeros(len(model.y))), name, settings.tol)
            if found.is_within(model, settings.tol):
                return found
        if not self._is_native:
            if (
                previous is not None and previous.dual is None
            ):  # Only a user gives a start without one.
                start = replace(
                    previous.point, coef=previous.point.coef.clip(region.lower, region.upper)
                )
                origin = min(origin, start, key=model.objective)
            return self._conic.solve(scale, origin)
        found = native.solve(model, settings, previous)
        is_stopped = settings.seconds_left <= 0 or settings.options
        if found.is_within(model, settings.tol) or settings.solver == "native" or is_stopped:
            return found
        if not _conic.ENTRIES.allows(model.design.stored.size):
            return found
        settings.report("The native solver did not close the gap. Going on with Clarabel.")
        try:
            return found.merged(self._conic.solve(scale, origin))
        except (SolverError, SpecificationError):  # What was found is still worth returning.
            return found
