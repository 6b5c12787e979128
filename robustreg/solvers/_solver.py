"""Solving a model: simplify it, choose a route, and bring the answer back."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import InfeasibleError, SolverError, SpecificationError
from robustreg.norms import norm_ops
from robustreg.solvers import _offset, _outliers, interior, native
from robustreg.solvers._certificate import Result, certify, gap_scale
from robustreg.solvers._composed import Substituted
from robustreg.solvers._conic import ConicSolver, feasible
from robustreg.solvers._far_rows import RowGeneration, far_rows
from robustreg.solvers._hidden import FillCheck
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._relaxation import ConstraintGeneration, Route
from robustreg.solvers._settings import Settings

_MARGIN = 0.4
"""A reduced model is solved to this share of `tol`, since squaring doubles a relative gap."""

_NEARLY_SOLVED = 1e-6
"""A point within this gap shows whether y was clipped too tightly, even if it misses `tol`."""

_SHARPER = 1e-3
"""An interior point that follows the proximal solver aims at this share of `tol`. That shows the
zeros that a faint penalty makes."""


class Solver:
    """Solves one model with its set and penalty at any scale, keeping what the solves can share."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        reduced = model.reduction.model
        inner = settings if reduced is model else replace(settings, tol=_MARGIN * settings.tol)
        self._reduced, route_for = reduced, lambda rows: FillCheck(rows, _Clipping(rows, inner))
        groups = far_rows(reduced)
        self._route = (
            RowGeneration(reduced, groups, inner, route_for) if groups else route_for(reduced)
        )

    def solve(self, scale: float = 1.0, start: Point | None = None) -> Result:
        """Solve from `start`, or else from where the previous solve ended."""
        if scale == 0 and self._reduced is not self.model:  # With no set, there is no way back.
            return Solver(self.model.scaled(0), self.settings).solve(start=start)
        return restored(self.model.scaled(scale), self._route.solve(scale, start))


class _Clipping:
    """Solves with the outliers of y pulled in, and ever less so until that changes nothing."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings, self._whole = model, settings, _route(model, settings)
        self._clipped = [
            (version, _route(version, settings)) for version in _outliers.clipped_models(model)
        ]

    def solve(self, scale: float, start: Point | None) -> Result:
        whole, tol = self._model, self._settings.tol
        for clipped, route in self._clipped:
            found = route.solve(scale, start)
            unclipped = _unclipped(found, clipped.scaled(scale), whole.scaled(scale))
            is_exact = _outliers.is_exact(whole, clipped, found.point)
            is_too_tight = not is_exact and found.is_within(clipped, _NEARLY_SOLVED)
            if is_too_tight and self._settings.seconds_left > 0:
                continue
            if not found.is_within(clipped, tol):
                return unclipped  # With the outliers back, any point would look optimal.
            if is_exact and unclipped.is_within(whole, tol):
                return unclipped
        return self._whole.solve(scale, start)


def restored(model: Model, found: Result) -> Result:
    """The result for `model`, from one for its reduction."""
    if (reduction := model.reduction).model is model:
        return found
    point = reduction.point(found.point)
    objective = model.objective(point)
    if found.dual is None:
        return replace(found, point=point, objective=objective)
    bound, dual = reduction.bound(found.bound, found.dual)
    # The route's objective may have more digits, so its gap is kept if it is the wider one.
    route_gap = reduction.bound(found.objective, found.dual)[0] - bound
    if route_gap > abs(objective - bound):
        bound = objective - route_gap
    return replace(found, point=point, objective=objective, bound=bound, dual=dual)


def _unclipped(found: Result, clipped: Model, whole: Model) -> Result:
    """The result with y restored. The dual constraints do not involve y, so the dual still holds.

    The gap is kept at least as wide as it was, since the outliers would only dilute it.
    """
    objective, gap = whole.objective(found.point), found.gap(clipped)
    bound = 0.0 if found.dual is None else found.bound + float(found.dual @ (whole.y - clipped.y))
    bound = min(bound, objective - (gap - found.infeasibility) * gap_scale(whole, objective))
    return replace(found, objective=objective, bound=bound)


def _route(model: Model, settings: Settings) -> Route:
    whole = _SolverChain(model, settings)  # It refuses a solver that cannot take the constraints.
    if model.region.constraints is None and not model.region.is_bounded.any():
        return whole
    return ConstraintGeneration(model, lambda relaxed: _SolverChain(relaxed, settings))


class _SolverChain:
    """The proximal solver, else the interior-point one, and a conic one if those fall short."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        is_own = settings.solver in ("auto", "native")
        self._substituted = Substituted.of(model) if is_own else None
        posed = model if self._substituted is None else self._substituted.model
        self._native = _offset if _offset.applies(model) else native
        self._missing = self._native.missing(posed, settings) if is_own else None
        self._is_proximal = is_own and self._missing is None
        self._is_interior = is_own and not self._is_proximal
        if self._is_interior and (missing := interior.missing(model, settings)) is not None:
            self._give_up(missing)
        self._last: tuple[Point | None, Array | None] = None, None

    @cached_property
    def _conic(self) -> ConicSolver:
        return ConicSolver(self.model, self.settings)

    def solve(self, scale: float, start: Point | None) -> Result:
        model, settings = self.model.scaled(scale), self.settings
        origin = _origin(model)
        if not self._is_proximal and (fitted := self._fitted_already(model, origin)):
            return fitted
        if (found := self._natively(model, scale, start)) is None:
            if start is not None:
                inside = replace(
                    start, coef=start.coef.clip(model.region.lower, model.region.upper)
                )
                origin = min(origin, inside, key=model.objective)
            return self._conic.solve(scale, origin)
        for name, route in self._later_routes(model, scale, found):
            if settings.should_stop(found.gap(model)):
                break
            settings.report(f"The gap is still open. Going on with {name}.")
            # If a route fails or refuses the size, what was found is still worth returning.
            with suppress(SolverError, SpecificationError, interior.UnsuitedError):
                other = route()
                found = other if other.is_within(model, settings.tol) else found.merged(other)
        self._last = found.point, found.dual
        return found

    def _later_routes(
        self, model: Model, scale: float, first: Result
    ) -> Iterator[tuple[str, Callable[[], Result]]]:
        """What may follow the first native solver, with the name of each."""
        if self._is_proximal and interior.missing(model, self.settings) is None:
            yield "an interior point", partial(self._after_proximal, model, first)
        if self.settings.solver == "auto":
            yield "Clarabel", partial(self._conic.solve, scale, _origin(model))

    def _after_proximal(self, model: Model, first: Result) -> Result:
        """An interior point, if its system is small enough for "auto".

        The proximal point has exact zeros, so it is kept if the new bound proves it.
        """
        settings = replace(self.settings, solver="auto")
        found = _inside(model, settings, first.point, _SHARPER)
        proved = first.merged(replace(found, objective=np.inf))
        return proved if proved.is_within(model, settings.tol) else found

    def _natively(self, model: Model, scale: float, start: Point | None) -> Result | None:
        warm = self._last if start is None else (start, None)
        if self._is_interior:
            try:
                return _inside(model, self.settings, warm[0])
            except interior.UnsuitedError as reason:
                self._give_up(str(reason))
        if not self._is_proximal:
            return None
        if self._substituted is not None:
            return self._substituted.solve(scale, self.settings, start)
        return self._native.solve(model, self.settings, *warm)

    def _give_up(self, missing: str) -> None:
        if self.settings.solver == "native":
            also = (
                "" if missing == self._missing else f" Nor can its interior point take {missing}."
            )
            raise SpecificationError(
                f"solver='native' cannot take {self._missing}.{also} Use solver='auto'."
            )
        self._is_interior = False

    def _fitted_already(self, model: Model, origin: Point) -> Result | None:
        """For a constant y there is nothing to solve, and no scale to solve it on."""
        if model.null_loss > 0 or model.region.constraints is not None:
            return None
        name, tol = self.settings.solver.replace("auto", "clarabel"), self.settings.tol
        found = certify(model, origin, Multipliers(np.zeros(len(model.y))), name, tol)
        return found if found.is_within(model, tol) else None


def _inside(model: Model, settings: Settings, start: Point | None, aim: float = 1.0) -> Result:
    """An interior point meets the constraints only at its end, and only if they can be met."""
    found = interior.solve(model, settings, start, aim)
    if found.infeasibility <= settings.tol and found.objective < np.inf:
        return found
    point = feasible(model, found.point)
    return replace(found, point=point, objective=model.objective(point), infeasibility=0.0)


def _origin(model: Model) -> Point:
    """The coefficients nearest to zero that the bounds allow."""
    coef = np.clip(np.zeros(model.n_features), model.region.lower, model.region.upper)
    if coef.any() and coef[norm_ops.pinned(model.structure, model.n_features)].any():
        raise InfeasibleError(
            "The problem is infeasible: the bounds keep a coefficient from zero, but any other "
            "value makes its penalty or its worst loss infinite. Loosen the bounds."
        )
    return Point(coef)
