"""Row generation: solve without the rows that lie far out in X, and add those that have a loss.

A code such as 10⁹ sets its column's mean and spread, which then suit none of the other rows. Under
a margin loss the coded rows may still have no loss at all. No row's loss is negative, so a lower
bound without them holds for the whole problem.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result, gap_scale
from robustreg.solvers._outliers import FAR
from robustreg.solvers._relaxation import Route
from robustreg.solvers._settings import Settings

_LOOKED_AT = 51
"""So many evenly spaced rows give each column's centre and typical deviation."""

_HARMLESS = 0.1
"""The rows that are left out may have a loss of this share of the tolerance."""


def far_rows(model: Model) -> list[Array]:
    """The far rows of each column whose spread they inflate, if their losses are all one-sided.

    The list is empty if those rows are not a minority.
    """
    design, is_one_sided = model.design, model.loss.slope_signs != 0
    if not (is_one_sided.any() and all(effect.is_uniform_box for effect in model.rule.effects)):
        return []
    few = design.rows(np.linspace(0, len(model.y) - 1, _LOOKED_AT).astype(int)).toarray()
    centers = np.median(few, axis=0)
    sizes = np.sort(np.abs(few - centers), axis=0)
    # As in `typical`, ties at the centre say nothing of the scale.
    middle = (np.count_nonzero(sizes == 0, axis=0) + _LOOKED_AT - 1) // 2
    limits = FAR * sizes[middle, np.arange(model.n_features)]
    found = (
        np.flatnonzero(np.abs(design.columns(at).toarray() - centers[at]) > limits[at])
        for at in np.argwhere((limits > 0) & (design.spread > limits))
    )
    groups = [rows for rows in found if rows.size and is_one_sided[rows].all()]
    return groups if groups and 2 * len(_union(groups)) < len(model.y) else []


class RowGeneration:
    """Solves a model on the routes that `route_for` gives. A group's rows come back together."""

    def __init__(
        self,
        model: Model,
        groups: list[Array],
        settings: Settings,
        route_for: Callable[[Model], Route],
    ) -> None:
        self._model, self._groups, self._settings = model, groups, settings
        self._whole, self._route_for = route_for(model), route_for

    @cached_property
    def _first(self) -> "_Remainder":
        """It is kept, so that each solve of a path starts from the last."""
        return _Remainder(self._model, self._groups, self._route_for)

    def solve(self, scale: float, start: Point | None) -> Result:
        model, settings = self._model.scaled(scale), self._settings
        groups, rest = self._groups, self._first
        while True:
            found = rest.solve(scale, start)
            allowed = _HARMLESS * settings.tol * gap_scale(model, found.objective) / len(groups)
            terms = _Terms(model, found.point)
            harmless = [rows for rows in groups if terms.at_most(rows) <= allowed]
            found = terms.added_to(found, rest.left_out)
            if len(harmless) == len(groups) and settings.should_stop(found.gap(model)):
                return found
            if not 0 < len(harmless) < len(groups) or settings.seconds_left <= 0:
                return found.merged(self._whole.solve(scale, start))
            groups, rest = harmless, _Remainder(self._model, harmless, self._route_for)


class _Remainder:
    """The model without some rows, centred and scaled for those that remain."""

    def __init__(
        self, whole: Model, groups: list[Array], route_for: Callable[[Model], Route]
    ) -> None:
        self._whole, self.left_out = whole, _union(groups)
        self._kept = kept = np.delete(np.arange(len(whole.y)), self.left_out)
        loss, self._share = whole.loss.part(kept)
        design = whole.design.recentered(kept, loss.layout.weights)
        model = whole.on_rows(design, whole.y[kept], loss.rule(whole.rule.effects), whole.y_center)
        self._model = replace(model, penalty=norm_ops.times(whole.penalty, 1 / self._share))
        self._route = route_for(self._model)

    def solve(self, scale: float, start: Point | None) -> Result:
        """A result for the whole model, whose objective lacks the rows that are left out."""
        whole, model, share = self._whole, self._model.scaled(scale), self._share
        found = self._route.solve(scale, start and _moved(start, whole, model))
        point, dual = _moved(found.point, model, whole), np.zeros(len(whole.y))
        dual[self._kept] = 0.0 if found.dual is None else share * found.dual
        # The whole model's means round the intercept more coarsely, and the objective must show it.
        objective = share * model.objective(_moved(point, whole, model))
        bound, rounding = share * found.bound, share * found.rounding
        return replace(
            found, point=point, objective=objective, bound=bound, dual=dual, rounding=rounding
        )


class _Terms:
    """What some of a model's one-sided rows add to its objective at a point."""

    def __init__(self, model: Model, point: Point) -> None:
        self._model, self._coef, self._residuals = model, point.coef, model.residuals(point)

    def at_most(self, rows: Array) -> float:
        """An upper bound. Where two codes in a row cancel, its residual is mostly rounding."""
        design = self._model.design
        sizes = abs(design.rows(rows).matrix()) @ np.abs(self._coef)
        return self._sum(rows, ROUNDING * (sizes + design.magnitudes @ np.abs(self._coef)))

    def added_to(self, found: Result, rows: Array) -> Result:
        value = self._sum(rows, 0.0)
        doubt = self.at_most(rows) - value
        objective, rounding = found.objective + value, found.rounding + doubt
        return replace(found, objective=objective, bound=found.bound - doubt, rounding=rounding)

    def _sum(self, rows: Array, errors: Array | float) -> float:
        loss, share = self._model.loss.part(rows)
        residuals = self._residuals[rows] + loss.slope_signs * errors
        return share * loss.rule(self._model.rule.effects).value(residuals, self._coef)


def _union(groups: list[Array]) -> Array:
    return np.unique(np.concatenate(groups))


def _moved(point: Point, source: Model, target: Model) -> Point:
    return target.point(point.coef, source.intercept(point))
