"""Constraint generation: solve without the bounds and constraints, and add those that are broken.

A relaxation's lower bound holds for the whole problem. So a constraint that is slack costs neither
accuracy nor the certificate, however far away it lies.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._data.span import span_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point, Region
from robustreg.solvers._certificate import Result


class Route(Protocol):
    def solve(self, scale: float, start: Point | None) -> Result: ...


class ConstraintGeneration:
    """Solves a model on the routes that `route_for` gives. What it has added, it keeps."""

    def __init__(self, model: Model, route_for: Callable[[Model], Route]) -> None:
        self._model, self._route_for, region = model, route_for, model.region
        self._coef = cp.Variable(model.n_features)
        self._constraints = region.stated_constraints(self._coef)
        self._is_kept = np.array([self._always_binds(c) for c in self._constraints], bool)
        # A sign is usually active, and costs no digits unless its column must be whitened.
        self._has_side = np.array([region.lower >= 0, region.upper <= 0]) & ~_to_whiten(model)
        self._route = route_for(self._relaxed())

    def solve(self, scale: float, start: Point | None) -> Result:
        region = self._model.region
        while True:
            found = self._route.solve(scale, start)
            self._coef.value = coef = found.point.coef
            pairs = zip(self._is_kept, self._constraints, strict=True)
            is_broken = np.array([not (kept or conic.holds(c)) for kept, c in pairs], bool)
            is_crossed = np.array([coef < region.lower, coef > region.upper]) & ~self._has_side
            if not (is_broken.any() or is_crossed.any()):
                return found
            self._is_kept, self._has_side = self._is_kept | is_broken, self._has_side | is_crossed
            self._route = self._route_for(self._relaxed())

    def _always_binds(self, constraint: cp.Constraint) -> bool:
        """An equality does. So may one with variables of its own, which cannot be evaluated."""
        is_own = any(variable is not self._coef for variable in constraint.variables())
        return is_own or isinstance(constraint, cp.constraints.Equality | cp.Zero)

    def _relaxed(self) -> Model:
        region, kept = self._model.region, np.flatnonzero(self._is_kept)

        def constraints(coef: cp.Expression) -> list[cp.Constraint]:
            stated = region.stated_constraints(coef)
            return [stated[at] for at in kept]

        lower, upper = np.where(self._has_side, [region.lower, region.upper], [[-np.inf], [np.inf]])
        return replace(self._model, region=Region(lower, upper, constraints if kept.size else None))


def _to_whiten(model: Model) -> Array:
    """A mask of the free features, if they are independent but ill-conditioned."""
    free = np.flatnonzero(model.free & (model.design.spread > 0))
    if not model.region.is_bounded[free].any() or len(free) >= model.layout.n_rows:
        return np.zeros(model.n_features, bool)
    span = span_of(model.design, free, model.layout.weights)
    return model.free & (not span.is_well_conditioned and not span.dependent.any())
