"""Any other loss, by proximal Newton steps (Lee, Sun and Saunders, 2014) from the fit of a sample.

A piecewise-linear loss is smoothed over a width that narrows, until a band of rows settles it. Each
step's model is a small problem for the solver in memory, and that problem's certificate becomes
one for all the rows in the following pass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._data.axis import Axis
from robustreg._data.blocks import SUMMED, BlockData
from robustreg._data.data import Layout
from robustreg._data.design import ROUNDING, design_of
from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses import SquaredError, loss_ops
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers._outliers import interpolation_level
from robustreg.solvers._separation import separating_direction
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import Band, FoldedDual, band_size
from robustreg.solvers.blocks._frame import BlockResult, Frame, between
from robustreg.solvers.blocks._passes import Fit
from robustreg.solvers.blocks._probe import LENGTHS, Findings, Linearized, Probe
from robustreg.solvers.blocks._smooth import Concomitant, Rounded, has_fitted_scale

_MOST_PASSES = 30

_FIRST_BAND = 0.2
"""The first smoothing takes in this share of the rows."""

_SAMPLE_TOL = 1e-5
"""The sample's own optimum is further than this from that of all the rows."""

_NARROWING = 30

_RIDGE = 1e-6
"""This share of the typical curvature is added in every direction, for those that have none."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What the fits of one model share, whatever their scales."""

    model: Model
    data: BlockData
    settings: Settings

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.model)

    @cached_property
    def sample(self) -> Model:
        """The model on the sample, with weights that sum to those of all the rows."""
        slab, model = self.data.sample, self.model
        weights = slab.weights * (self.frame.n_samples / slab.weights.sum())
        rows = self.frame.centered(replace(slab, weights=weights))
        design = design_of(rows.X, weights, model.fit_intercept, rounded_at=model.design.means)
        center = rows.loss.center(rows.y) if model.fit_intercept else 0.0
        return replace(
            model, design=design, y=rows.y - center, y_center=center, rule=rows.loss.rule([])
        )

    @cached_property
    def sample_solver(self) -> Solver:
        return Solver(self.sample, replace(self.inner, tol=_SAMPLE_TOL, good_enough=np.inf))

    @cached_property
    def inner(self) -> Settings:
        tol = self.settings.tol
        return replace(self.settings, tol=tol / 100, good_enough=tol / 2, verbose=False)

    @cached_property
    def whitened(self) -> tuple[Array, Array, bool]:
        """T and B for which X·T is white and X·T·B is X. And whether passes must apply T."""
        design, weights = self.model.design, self.model.layout.weights
        chosen, T = np.flatnonzero(design.spread > 0), np.zeros((design.shape[1], 0))
        if not chosen.size:
            return T, T.T, False
        span = Span(design, chosen, weights)
        T = np.zeros((design.shape[1], span.whitening.shape[1]))
        T[chosen], X = span.whitening, design.toarray()
        return T, (self.model.layout.shares * (X @ T).T) @ X, not span.is_well_conditioned

    @cached_property
    def has_clear_rank(self) -> bool:
        design = self.model.design
        free = np.flatnonzero(self.model.free & (design.spread > 0))
        return not free.size or Span(design, free, self.model.layout.weights).has_clear_rank


class NewtonFit:
    """One fit. `best` is what has been found and proved so far.

    Attributes
    ----------
    local
        The latest model in memory, at scale 1. It has the loss's gradient at the latest point.
    """

    def __init__(
        self, setting: Setting, scale: float, record: Callable[[BlockResult], None]
    ) -> None:
        self._setting, self._factor, self._record = setting, scale, record
        self._model, self.local = setting.model.scaled(scale), setting.sample
        self._is_kinked = self._model.loss.pieces is not None
        self._has_scale = has_fitted_scale(self._model.loss)

    def run(self, start: Point | None = None) -> Fit:
        setting, model = self._setting, self._model
        point, scale, dual = *self._first(start), None
        last, (T, _, is_applied) = (point, scale), setting.whitened
        for _ in range(_MOST_PASSES):
            zero, basis = interpolation_level(setting.sample, point), T if is_applied else None
            found = yield Probe(
                setting.frame, basis, point, scale, last, dual, self._radius(point), zero
            )
            self._note(point, found, dual)
            folded = None if found.band is None else self._fold(point, found.band)
            setting.settings.report(
                f"blocks: objective {self.best.objective:.10g}, gap {self.best.gap(model):.1e}"
            )
            if self.best.is_within(model, setting.settings.tol):
                if not self._is_kinked:
                    self._step(point, scale, found)
                return
            values = found.along + [self._penalty(between(last[0], point, t)) for t in LENGTHS]
            if folded is not None and self._distance(point, folded) < found.band.radius / 2:
                point, dual = folded, None
                last = point, scale
            elif values[0] > values[-1] * (1 + SUMMED * ROUNDING):
                t = LENGTHS[np.argmin(values[:-1])]
                point, scale, dual = (
                    between(last[0], point, t),
                    last[1] + t * (scale - last[1]),
                    None,
                )
            else:
                following, scale_step, dual = self._step(point, scale, found)
                if dual is not None and not dual.step.coef.any() and last[0] is point:
                    return
                before, scale = scale, self._next_scale(scale, scale_step, point, following, found)
                last, point = (point, before if self._has_scale else scale), following

    def _first(self, start: Point | None) -> tuple[Point, float]:
        """The sample's fit, and a scale that suits its residuals."""
        setting, sample = self._setting, self._setting.sample
        found = setting.sample_solver.solve(self._factor)
        own = found.point if start is None else sample.point(start.coef, start.level)
        if separating_direction(sample.scaled(self._factor), own) is not None:
            own = Point(np.clip(0, sample.region.lower, sample.region.upper))
        point, r = Point(own.coef, sample.intercept(own)), sample.residuals(own)
        self.best = BlockResult(point, np.inf, found.solver)
        self._record(replace(self.best, objective=sample.scaled(self._factor).objective(own)))
        self._least = interpolation_level(sample, own) / 100 or 1.0
        if self._is_kinked:
            return point, max(float(np.quantile(self._distances(point), _FIRST_BAND)), self._least)
        if not self._has_scale:
            return point, 1.0
        terms, ends = Concomitant(sample.loss), np.log([self._least, self._least + np.abs(r).max()])
        return point, float(
            np.exp(minimize_scalar(lambda t: terms.value(r, np.exp(t)), bounds=ends).x)
        )

    def _distances(self, point: Point) -> Array:
        rows = self._setting.frame.centered(self._setting.data.sample)
        terms = Rounded(rows)
        return (np.abs(rows.residuals(point) - terms.kinks) / terms.leverages).min(axis=0)

    def _radius(self, point: Point) -> float:
        """A distance within which, to judge by the sample, a few bands' worth of rows lie."""
        if not self._is_kinked:
            return 0.0
        distances, size = np.unique(self._distances(point)), self._model.n_features
        n_sampled = len(self._setting.data.sample.y)
        at = size + 10 + 2 * band_size(size) * n_sampled // self._setting.data.survey.n_rows
        return float(distances[at]) if 2 * max(at, n_sampled / 4) < len(distances) else np.inf

    def _penalty(self, point: Point) -> float:
        return norm_ops.value(self._model.penalty, point.coef)

    def _distance(self, one: Point, other: Point) -> float:
        """The root mean square by which the residuals of two points differ."""
        moved = self._setting.whitened[1] @ (one.coef - other.coef)
        return float(np.hypot(np.linalg.norm(moved), one.level - other.level))

    def _note(self, point: Point, found: Findings, dual: Linearized | None) -> None:
        """Keep the point if it is the best, and the bound that `dual` has turned out to give."""
        if (objective := found.loss + self._penalty(point)) <= self.best.objective:
            self.best = replace(
                self.best, point=point, objective=objective, n_interpolated=found.n_interpolated
            )
        if dual is not None:
            (value, total, size, squares), products = found.dual[:4], found.dual[4:]
            misses = np.abs(np.r_[total * self._model.fit_intercept, products - dual.products])
            if (misses <= ROUNDING * size * np.r_[SUMMED, self._setting.data.rounded_at]).all():
                shrink = min(found.shrink, 1 / np.sqrt(max(squares, 1)))
                value += dual.offset - misses @ np.abs(np.r_[point.level, point.coef])
                self._prove(shrink * value, replace(dual, shrink=shrink))
        self._record(self.best)

    def _prove(self, bound: float, dual_of: Linearized | FoldedDual) -> None:
        if bound > self.best.bound and self._setting.has_clear_rank:
            self.best = replace(self.best, bound=bound, dual_of=dual_of)

    def _solve(self, local: Model, start: Point) -> Result:
        self.local = local
        found = Solver(local, self._setting.inner).solve(self._factor, start)
        self.best = replace(self.best, infeasibility=found.infeasibility)
        return found

    def _fold(self, point: Point, band: Band) -> Point:
        local, sides = band.model(self._setting.model)
        found = self._solve(local, local.point(point.coef, point.level))
        if found.dual is not None:
            self._prove(
                found.bound, FoldedDual.of(self._setting.frame, point, band, sides, found.dual)
            )
            self._record(self.best)
        return Point(found.point.coef, local.intercept(found.point))

    def _step(
        self, point: Point, scale: float, found: Findings
    ) -> tuple[Point, float, Linearized | None]:
        """The minimizer of the quadratic model, the step of Huber's scale, and the dual to test.

        The level and the scale are eliminated. What is left is a squared loss on the rows of a
        Cholesky factor.
        """
        setting, (T, B, is_applied) = self._setting, self._setting.whitened
        leading = np.eye(2)[:, [self._model.fit_intercept, self._has_scale]]
        change = np.block(
            [
                [leading, np.zeros((2, T.shape[1]))],
                [
                    np.zeros((len(found.descent) - 2, leading.shape[1])),
                    np.eye(T.shape[1]) if is_applied else T,
                ],
            ]
        )
        H, b, k = change.T @ found.hessian @ change, found.descent @ change, leading.shape[1]
        typical = found.hessian[0, 0] or found.loss / scale**2
        L = np.linalg.cholesky(H + _RIDGE * typical * np.eye(len(H)))
        z, root = np.linalg.solve(L, b), np.sqrt(len(H) - k + 1)
        M = root * np.r_[L[k:, k:].T @ B, np.zeros((1, len(point.coef)))]
        y = M @ point.coef + root * np.r_[z[k:], np.sqrt(2 * found.loss)]
        loss = loss_ops.bind(SquaredError(), Layout(self._model.layout.features, Axis(len(y))))
        design = design_of(
            M, None, False, rounded_at=np.sqrt(typical) * root * setting.data.rounded_at
        )
        local = replace(
            setting.model, design=design, y=y, y_center=0.0, rule=loss.rule([]), fit_intercept=False
        )
        result = self._solve(local, Point(point.coef))
        coef = result.point.coef
        rest = np.linalg.solve(L[:k, :k].T, z[:k] - L[k:, :k].T @ (B @ (coef - point.coef)))
        level_step, scale_step = leading @ rest
        following = Point(coef, point.level + level_step)
        if (v := result.dual) is None:
            return following, scale_step, None
        wanted = np.r_[np.zeros(k), root * L[k:, k:] @ v[:-1]]
        step = np.linalg.lstsq(H, b - wanted)[0]
        level_step, of_scale = leading @ step[:k]
        offset = result.bound - (y @ v - len(y) * (v @ v) / 2)
        dual = Linearized(
            setting.frame, point, scale, Point(T @ step[k:], level_step), of_scale, v @ M, offset
        )
        return following, scale_step, dual

    def _next_scale(
        self, scale: float, step: float, point: Point, following: Point, found: Findings
    ) -> float:
        if found.band is None:
            return max(scale + step, scale / _NARROWING)
        if found.band.radius <= self._least:  # More rows are tied than a band can hold.
            return self._least
        wanted = max(self._distance(point, following), min(found.band.radius, scale) / 2)
        return max(min(scale, wanted), scale / _NARROWING)
