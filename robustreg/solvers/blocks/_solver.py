"""Choosing the method for data in blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robustreg._data.blocks import BlockData, Slab
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.solvers._critical import Critical
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks import _passes
from robustreg.solvers.blocks._band import band_size
from robustreg.solvers.blocks._euclidean import checked
from robustreg.solvers.blocks._frame import BlockResult, Frame
from robustreg.solvers.blocks._newton import NewtonFit, Setting

_BEYOND = 100.0
"""The null model is sought at this multiple of the sample's critical scale, and then further."""

_MOST_TRIES = 4


def why_not_in_blocks(model: Model) -> str | None:
    """What keeps the model from being solved in a few passes, or None if nothing does."""
    loss, rule = model.loss, model.reduction.model.rule
    if loss.exponent == 2:
        is_round = all(norm_ops.exponent(effect.norm) == 2 for effect in rule.effects)
        return None if is_round and not model.rule.inexact() else "this set under this loss"
    if loss.pieces is None and not loss.has_hessian:
        return f"the loss {loss!r}"
    return "this set under this loss" if rule.effects or model.rule.inexact() else None


class BlockSolver:
    """Solves a model, whose own rows are only the summary of `data`."""

    def __init__(
        self,
        model: Model,
        data: BlockData,
        settings: Settings,
        on_pass: Callable[[], Any] = lambda: None,
    ) -> None:
        self._model, self._data, self._settings, self._on_pass = model, data, settings, on_pass
        self._is_euclidean = model.loss.exponent == 2

    def solve(self, scales: Sequence[float], start: Point | None = None) -> list[BlockResult]:
        """The fits at the given scales, which share their passes. `start` is for the first."""
        models, results = [self._model.scaled(scale) for scale in scales], {}
        if self._is_euclidean:
            solver = Solver(self._model, replace(self._settings, tol=self._settings.tol / 2))
            found = [solver.solve(scale, None if at else start) for at, scale in enumerate(scales)]
            results = {
                at: BlockResult(one.point, one.objective, one.solver)
                for at, one in enumerate(found)
            }
            self._run([checked(models, found, results.__setitem__)])
            return list(results.values())
        fits = [
            NewtonFit(self._setting, scale, partial(results.__setitem__, at))
            for at, scale in enumerate(scales)
        ]
        self._run([fit.run(None if at else start) for at, fit in enumerate(fits)])
        origin = Point(np.clip(0, self._model.region.lower, self._model.region.upper))
        unstarted = BlockResult(origin, self._setting.sample.objective(origin), "native")
        return [_restored(model, results.get(at, unstarted)) for at, model in enumerate(models)]

    def critical(self) -> Critical:
        """That of a model in memory which agrees with the whole problem at the null fit."""
        deadline = self._settings.deadline
        if self._is_euclidean:
            return Critical(self._model, deadline)
        sample = self._setting.sample
        estimate = Critical(sample, deadline)
        for power in range(1, _MOST_TRIES + 1):
            scale = (estimate.scale or 1.0) * _BEYOND**power
            fit = NewtonFit(self._setting, scale, lambda result: None)
            self._run([fit.run()])
            if self._settings.seconds_left <= 0:
                break
            if (found := Critical(fit.local, deadline)).scale < scale:
                found.is_complete &= fit.best.is_within(sample, self._settings.tol)
                return found
        estimate.is_complete = False
        return estimate

    def objective(self, point: Point) -> float:
        model, plain = self._model, self._setting.model
        if self._is_euclidean:
            return model.objective(point)
        if model.reduction.point(point).level != point.level:
            raise SpecificationError(
                "objective: under this loss and set, the worst loss of arbitrary coefficients "
                "needs all the residuals in order. Load the data into memory."
            )
        r = self._data.run(partial(_weighted_residuals, Frame.of(model), point), np.hstack)
        layout = replace(
            model.layout,
            weights=r[1],
            labels=r[2],
            rows=replace(model.layout.rows, size=r.shape[1]),
        )
        value = plain.loss.on(layout).value(r[0]) + norm_ops.value(plain.penalty, point.coef)
        return model.reduction.bound(value, np.ones(1))[0]

    @cached_property
    def _setting(self) -> Setting:
        return Setting(self._model.reduction.model, self._data, self._settings)

    def _run(self, fits: Sequence[_passes.Fit]) -> None:
        size = self._model.n_features + 2
        rows = size + (0 if self._model.loss.pieces is None else band_size(size))
        _passes.run(self._data, fits, rows * size, self._settings, self._on_pass)


def _restored(model: Model, found: BlockResult) -> BlockResult:
    """A result of the model's reduction, as one of the model."""
    reduction = model.reduction
    objective, bound = (reduction.bound(v, np.ones(1))[0] for v in (found.objective, found.bound))
    return replace(found, point=reduction.point(found.point), objective=objective, bound=bound)


def _weighted_residuals(frame: Frame, point: Point, slab: Slab) -> Any:
    return np.array([frame.centered(slab).residuals(point), slab.weights, slab.y])
