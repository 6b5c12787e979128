"""Choosing the method for data in blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robustreg._data.blocks import BlockData, Slab
from robustreg._data.design import ROUNDING
from robustreg.compiler import Model, Point
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.sets.effects import Reach, Shift
from robustreg.solvers._certificate import Result, gap_scale
from robustreg.solvers._critical import Critical
from robustreg.solvers._hidden import hidden_columns
from robustreg.solvers._separation import SeparatedError
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._euclidean import checked
from robustreg.solvers.blocks._expectile import ExpectileFit
from robustreg.solvers.blocks._fit import BlockCritical, BlockFit
from robustreg.solvers.blocks._frame import BlockResult, Frame, intercept_error
from robustreg.solvers.blocks._huber import HuberFit
from robustreg.solvers.blocks._kinked import KinkedFit
from robustreg.solvers.blocks._logistic import LogisticFit
from robustreg.solvers.blocks._newton import NewtonFit
from robustreg.solvers.blocks._passes import Asking, Question, Sums, answer, share_passes
from robustreg.solvers.blocks._setting import Setting, box_width
from robustreg.solvers.blocks._smooth import has_fitted_scale, terms_for

_BEYOND = 100.0
"""The null model is sought at this multiple of the latest estimate of the critical scale."""

_MOST_TRIES = 4

_BRACKETED, _FLAT = 64, 1e-10
"""How many of Huber's scales a pass tries, and the change in the loss at which that ends."""


def why_not_in_blocks(model: Model) -> str | None:
    """What keeps the model from being solved in a few passes, or None if nothing does."""
    loss, rule = model.loss, model.reduction.model.rule
    if loss.exponent == 2:
        # A common shift acts through the mean residual, whatever ball it lies in.
        is_round = all(type(e) is Shift or norm_ops.exponent(e.norm) == 2 for e in rule.effects)
        return None if is_round and not model.rule.inexact() else "this set under this loss"
    if loss.pieces is None and not loss.has_hessian:
        return f"the loss {loss!r}"
    takes_boxes = loss.margin and loss.pieces is None
    is_taken = all(takes_boxes and type(e) is Reach and e.is_box for e in rule.effects)
    return None if is_taken and not model.rule.inexact() else "this set under this loss"


class BlockSolver:
    """Solves a model, whose own rows are only the summary of `data`."""

    def __init__(
        self,
        model: Model,
        data: BlockData,
        settings: Settings,
        on_pass: Callable[[], Any] = lambda: None,
    ) -> None:
        self.model, self._data, self._settings, self._on_pass = model, data, settings, on_pass
        self._is_euclidean = model.loss.exponent == 2

    def solve(self, scales: Sequence[float], start: Point | None = None) -> list[BlockResult]:
        """The fits at the given scales, which share their passes. `start` is for the first."""
        if self._is_euclidean:
            found = [self._on_summary(s, None if at else start) for at, s in enumerate(scales)]
            (results,) = self._run([checked(list(map(self.model.scaled, scales)), found)])
            return results or [BlockResult(one.point, one.objective, one.solver) for one in found]
        fits = [self._fit(scale) for scale in scales]
        self._run([fit.run(None if at else start) for at, fit in enumerate(fits)])
        return self._all_reported(scales, [fit.result for fit in fits])

    def trace(self, scales: Sequence[float], critical: Critical | None) -> list[BlockResult]:
        """`solve`, where the first scale may be `critical`'s, at which the null fit is chosen."""
        if not isinstance(critical, BlockCritical):
            nudge = 1 if critical is None else 1 + self._settings.tol / 10
            return self.solve([nudge * scales[0], *scales[1:]])
        (null,) = self._all_reported(scales[:1], [critical.null])
        if null.is_within(self.model, self._settings.tol):
            return [null, *self.solve(scales[1:])]
        first, *rest = self.solve(scales)
        return [replace(null, bound=first.bound, dual_of=first.dual_of), *rest]

    def fit(self, scale: float = 1.0) -> Asking[BlockResult]:
        """One certified fit, which can share its passes with any other computation."""
        if self._is_euclidean:
            return (yield from checked([self.model.scaled(scale)], [self._on_summary(scale)]))[0]
        found = yield from self._fit(scale).run()
        return (yield from self._reported(scale, found))

    def approach(self, scale: float = 1.0) -> Asking[tuple[BlockResult, bool]]:
        """A fit of the model's reduction with no certificate, and whether it has settled."""
        if self._is_euclidean:
            found = self._on_summary(scale)
            return BlockResult(found.point, found.objective, found.solver), True
        kind = LogisticFit if self._setting.model.loss.falls_for_ever else NewtonFit
        return (yield from kind(self._setting, scale).approach())

    def restored(self, scale: float, found: BlockResult) -> BlockResult:
        """A result of the model's reduction, as one of the model."""
        reduction = self.model.scaled(scale).reduction
        objective, bound = (
            reduction.bound(v, np.ones(1))[0] for v in (found.objective, found.bound)
        )
        if hidden_columns(reduction.model):
            found, bound = replace(found, dual_of=None), 0.0
        return replace(found, point=reduction.point(found.point), objective=objective, bound=bound)

    def loss_at(self, points: Sequence[Point], scale: float) -> Question:
        """The question for the loss at each point. Huber's is taken at the given scale."""
        return self._losses(points, 0.0 if self.model.loss.margin else scale)

    def worst_loss(self, found: BlockResult) -> Asking[float]:
        """The objective at a result of `approach`."""
        plain, point = self._setting.model, found.point
        (loss,) = yield self._losses(
            [point], box_width(plain, point) if plain.loss.margin else found.scale
        )
        return self._objective_from(loss, point)

    def critical(self) -> Critical:
        """That of a model in memory which agrees with the whole problem at the null fit."""
        deadline = self._settings.deadline
        if self._is_euclidean:
            return Critical(self.model, deadline)
        try:
            estimate = Critical(self._setting.sample, deadline)
        except SeparatedError:  # The fit shows whether all the rows are.
            estimate = Critical(self._setting.overlapping_sample(), deadline)
        scale = (estimate.scale or 1.0) * _BEYOND
        for _ in range(_MOST_TRIES):
            fit = self._fit(scale)
            self._run([fit.run()])
            if (found := self._run([fit.critical()])[0]) is None:
                break
            if found.scale < scale:
                return found
            scale = _BEYOND * (found.scale if found.scale < np.inf else scale)
        estimate.is_complete = False
        return estimate

    def objective(self, point: Point) -> float:
        model, plain = self.model, self._setting.model
        if self._is_euclidean:
            return model.objective(point)
        if model.reduction.point(point).level != point.level:
            raise SpecificationError(
                "objective: under this loss and set, the worst loss of arbitrary coefficients "
                "needs all the residuals in order. Load the data into memory."
            )
        if has_fitted_scale(plain.loss):
            return self._objective_from(self._least_over_scales(point), point)
        return self._run([self.worst_loss(BlockResult(point, np.inf, "native"))])[0]

    def _fit(self, scale: float) -> BlockFit | HuberFit:
        loss = self._setting.model.loss
        if has_fitted_scale(loss):
            return HuberFit(self._setting, scale)
        if loss.falls_for_ever:
            return LogisticFit(self._setting, scale)
        if loss.pieces is not None:
            return KinkedFit(self._setting, scale)
        # A loss of each residual that is homogeneous of degree 2 is an expectile.
        return (ExpectileFit if loss.degree == 2 else NewtonFit)(self._setting, scale)

    def _reported(self, scale: float, found: BlockResult) -> Asking[BlockResult]:
        """`restored`, with a gap that includes what rounding the intercept costs."""
        if error := self._intercept_error(scale, found):
            rounded = replace(found.point, level=found.point.level + error)
            before, after = yield self._losses([found.point, rounded], found.scale)
            found = replace(found, bound=found.bound - max(after - before, 0))
        return self.restored(scale, found)

    def _all_reported(
        self, scales: Sequence[float], found: Sequence[BlockResult]
    ) -> list[BlockResult]:
        """A cost that there was no time to measure leaves no bound."""
        results = self._run(list(map(self._reported, scales, found)))
        return [
            result
            or self.restored(s, replace(one, bound=0.0) if self._intercept_error(s, one) else one)
            for s, one, result in zip(scales, found, results, strict=True)
        ]

    def _intercept_error(self, scale: float, found: BlockResult) -> float:
        """0 unless it can matter, which takes offsets of about a million times the residuals."""
        setting, error = (
            self._setting,
            intercept_error(self.model, self.restored(scale, found).point),
        )
        size = setting.sample.loss.residual_size(gap_scale(setting.model, found.objective))
        return error if abs(error) > setting.inner.tol * size else 0.0

    def _losses(self, points: Sequence[Point], scale: float) -> Question:
        return Sums(partial(_losses, self._setting.frame, points, scale))

    def _objective_from(self, loss: float, point: Point) -> float:
        value = loss + norm_ops.value(self._setting.model.penalty, point.coef)
        return self.model.reduction.bound(value, np.ones(1))[0]

    def _least_over_scales(self, point: Point) -> float:
        """Huber's loss, which is convex in its scale. Each pass narrows a bracket around that."""
        ends = self.model.residuals(point)  # The summary has the residuals' mean square.
        largest = 2 * np.sqrt(self.model.layout.shares @ ends**2) or 1.0
        low, high = ROUNDING * largest, largest
        while True:
            scales = np.geomspace(low, high, _BRACKETED)
            found = self._run([answer(self.loss_at([point], scale)) for scale in scales])
            values = np.ravel(found)
            at = int(values.argmin().clip(1, _BRACKETED - 2))
            low, high = scales[at - 1], scales[at + 1]
            if np.ptp(values[at - 1 : at + 2]) <= _FLAT * values.min() or high < low * (1 + _FLAT):
                return float(values.min())

    def _on_summary(self, scale: float, start: Point | None = None) -> Result:
        found = self._summary_solver.solve(scale, start)
        is_clear = self._setting.has_clear_rank(scale)
        return found if is_clear else replace(found, bound=0.0, dual=None)

    @cached_property
    def _summary_solver(self) -> Solver:
        return Solver(self.model, replace(self._settings, tol=self._settings.tol / 2))

    @cached_property
    def _setting(self) -> Setting:
        return Setting(self.model.reduction.model, self._data, self._settings)

    def _run(self, askings: Sequence[Asking[Any]]) -> list[Any]:
        return share_passes(self._data, askings, self._settings.deadline, self._on_pass)


def _losses(frame: Frame, points: Sequence[Point], scale: float, slab: Slab) -> list[float]:
    rows = frame.centered(slab)
    terms = terms_for(rows)
    return [terms.exact(rows.residuals(point), scale) for point in points]
