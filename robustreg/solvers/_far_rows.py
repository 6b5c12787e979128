"""Row generation: solve without the rows that lie far out in X, and add those that have a loss.

A code such as 10⁹ sets its column's mean and spread, which then suit none of the other rows. Under
a margin loss the coded rows may still have no loss at all. No row's loss is negative, so a lower
bound without them holds for the whole problem.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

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
    """The far rows of each column whose spread they inflate, if all of them can have no loss."""
    design, can_vanish = model.design, model.loss.is_one_sided
    if model.rule.effects or not can_vanish.any():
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
    return [rows for rows in found if rows.size and can_vanish[rows].all()]


class RowGeneration:
    """Solves a model on the routes that `route_for` gives. Each of the `groups` returns as one."""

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
        found, is_harmless = self._without_far_rows(scale, start)
        enough = max(settings.tol, settings.good_enough)
        if is_harmless and (settings.options or found.is_within(model, enough)):
            return found
        last = self._whole.solve(scale, start)
        return last if last.is_within(model, settings.tol) else found.merged(last)

    def _without_far_rows(self, scale: float, start: Point | None) -> tuple[Result, bool]:
        """The last result with any rows left out, and whether those have next to no loss."""
        model, groups, rest = self._model.scaled(scale), self._groups, self._first
        while True:
            found = rest.solve(scale, start)
            r, size = model.residuals(found.point), gap_scale(model, found.objective)
            found = replace(found, objective=found.objective + _loss_of(model, rest.left_out, r))
            allowed = _HARMLESS * self._settings.tol * size / len(groups)
            harmless = [rows for rows in groups if _loss_of(model, rows, r) <= allowed]
            if len(harmless) in (0, len(groups)) or self._settings.seconds_left <= 0:
                return found, len(harmless) == len(groups)
            groups, rest = harmless, _Remainder(self._model, harmless, self._route_for)


class _Remainder:
    """The model without some rows, centred and scaled for those that remain."""

    def __init__(
        self, whole: Model, groups: list[Array], route_for: Callable[[Model], Route]
    ) -> None:
        self._whole, self.left_out = whole, np.unique(np.concatenate(groups))
        self._kept = kept = np.delete(np.arange(len(whole.y)), self.left_out)
        loss, self._share = whole.loss.part(kept)
        design = whole.design.recentered(kept, loss.layout.weights)
        model = whole.on_rows(design, whole.y[kept], loss.rule([]), whole.y_center)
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


def _moved(point: Point, source: Model, target: Model) -> Point:
    return target.point(point.coef, source.intercept(point))


def _loss_of(model: Model, rows: Array, r: Array) -> float:
    loss, share = model.loss.part(rows)
    return share * loss.value(r[rows])
