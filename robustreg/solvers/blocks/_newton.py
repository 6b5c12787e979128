"""Any other loss, by proximal Newton steps (Lee, Sun and Saunders, 2014) from the fit of a sample.

A piecewise-linear loss is smoothed over a width that narrows, until a band of rows settles it. Each
step's model is a small problem for the solver in memory, and that problem's certificate becomes
one for all the rows in the following pass. The band and the sample together are a second model,
whose minimum is a vertex. That replaces a step that would overshoot, and finds a fit at which very
many rows tie. The steps then only serve to prove it.

Huber's scale is one more unknown. So is the width of a box under the logistic loss, which a
Lagrange multiplier ties to the coefficients.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from robustreg._data.blocks import SUMMED
from robustreg._data.design import ROUNDING
from robustreg._support.types import EPSILON
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result
from robustreg.solvers._outliers import interpolation_level, typical
from robustreg.solvers._separation import separating_direction
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import Band, FoldedDual, band_size
from robustreg.solvers.blocks._frame import BlockResult, between
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._probe import LENGTHS, Findings, Linearized, Probe
from robustreg.solvers.blocks._quadratic import Quadratic
from robustreg.solvers.blocks._separable import refuse_if_separated
from robustreg.solvers.blocks._setting import Setting, box_width
from robustreg.solvers.blocks._smooth import Concomitant, has_fitted_scale

_MOST_PASSES = 30

_WIDEST = 0.2
"""No smoothing takes in more than this share of the rows."""

_NARROWING = 30

_SETTLED = 0.05
"""A fit that needs no certificate ends at a step that gains this share of what chance would."""


_FAR, _MOST_REFINEMENTS = 100, 6
"""Residuals beyond this many typical ones only inflate a robust loss. Once the gap is closed, this
many further passes may close it relative to the loss without them."""

_PRICE_TOL = 1e-3
"""The multiplier of a box is found to this share of the distance that it might have moved."""


class _Step(NamedTuple):
    """The minimum of a quadratic model. `gain` is dᵀHd/2 for the step d that leads there."""

    point: Point
    scale_step: float
    gain: float
    dual: Callable[[], Linearized | None]


class NewtonFit:
    """One fit. `best` is what has been found and proved so far.

    Attributes
    ----------
    local
        The latest model in memory, at scale 1. It has the loss's gradient at the latest point.
    is_local_exact
        Whether the fit has ended, and `local` has all the loss's subgradients at its optimum. It
        lacks some if more rows tie than a band holds.
    """

    def __init__(self, setting: Setting, scale: float) -> None:
        self._setting, self._factor = setting, scale
        self._model, self.local = setting.model.scaled(scale), setting.sample
        self._is_kinked = self._model.loss.pieces is not None
        self._has_scale = has_fitted_scale(self._model.loss)
        self._bulk = np.inf  # Safely above the loss, unless gross outliers inflate that.
        self.is_local_exact = False
        self._vertex: Point | None = None  # The next pass finds its loss too.
        self._is_boxed = bool(self._model.rule.effects)
        self._guess = Point(np.clip(0, self._model.region.lower, self._model.region.upper))
        self.best = BlockResult(self._guess, np.inf, "native")

    @property
    def result(self) -> BlockResult:
        """`best`. Before any pass has ended, its objective is that of the sample."""
        if self.best.objective < np.inf:
            return self.best
        objective = self._setting.sample.scaled(self._factor).objective(self._guess)
        return replace(self.best, objective=objective)

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        """Passes until the gap is closed."""
        setting, model = self._setting, self._model
        point, scale, dual = *self._first(start), None
        last, refinements = (point, scale), 0
        for done in range(_MOST_PASSES):
            radius = setting.radius(point) if self._is_kinked else None
            found = yield self._probe(point, scale, last, dual, radius)
            refuse_if_separated(model, point, last[0], found.margins)
            self._note(point, scale, found, dual)
            has_new_ties = self._note_vertex(found) and self._is_tied
            folded = None if found.band is None else self._fold(point, found.band)
            setting.settings.report(
                f"blocks: objective {self.best.objective:.10g}, gap {self.best.gap(model):.1e}"
            )
            refinements += self.best.is_within(model, setting.settings.tol)
            if refinements > _MOST_REFINEMENTS or (refinements and self._is_refined(found)):
                self.is_local_exact = folded is None or found.band.radius > max(
                    self._least, setting.distance(point, folded)
                )
                if not self._is_kinked:
                    price = -found.descent[1] if self._is_boxed else None
                    self.local = Quadratic(setting, point, scale, found, price=price).model
                break
            if folded is not None and setting.distance(point, folded) < found.band.radius / 2:
                point, dual = folded, None
                last = point, scale
            elif has_new_ties:
                point, scale, dual = self.best.point, max(scale / _NARROWING, self._least), None
                last = point, scale
            elif (shorter := self._backtracked(last, point, scale, found)) is not None:
                (point, scale), dual = shorter, None
            else:
                step = self._step(point, scale, found)
                after = self._next_scale(scale, point, step, found)
                if self._is_tied and (dual is None or found.shrink < 1):
                    after = scale  # The dual vector settles only at a fixed scale.
                dual = step.dual()
                if self._is_kinked and after < scale:
                    # Tied rows stay within the smoothing only if the fit follows its narrowing.
                    step = self._solved(point, scale, found, scale_step=after - scale)
                end = step.point
                if found.band is not None:
                    both = found.band.extended(setting.sampled_rows, point).model(setting.model)[0]
                    overshoots = not self._is_tied and self._rises(both, point, end)
                    if overshoots or done:  # Most fits are near enough after their first step.
                        self._vertex = self._minimum(both, point)
                    if overshoots and self._vertex is not None:
                        end, dual, self._vertex = self._vertex, None, None
                last, point, scale = (point, after if self._is_kinked else scale), end, after
        return self.best

    def approach(self) -> Asking[tuple[BlockResult, bool]]:
        """A fit that is well within the sampling error of the optimum, and whether it got there.

        No band is collected and nothing is proved, so very many such fits can share a pass. Kinks
        stay smoothed, over the share (m/n)^0.4 of the rows.
        """
        setting, (point, scale) = self._setting, self._first(None)
        chance, last = (1 + len(point.coef)) / setting.data.survey.n_rows, (point, scale)
        width = self._width(point, chance**0.4) if self._is_kinked else 0.0
        for _ in range(_MOST_PASSES // 2):
            found = yield self._probe(point, scale, last, None, None)
            refuse_if_separated(self._model, point, last[0], found.margins)
            self._note(point, scale, found, None)
            if (shorter := self._backtracked(last, point, scale, found)) is not None:
                point, scale = shorter
                continue
            step = self._step(point, scale, found)
            if self._is_kinked:
                moved = setting.distance(point, step.point)
                after, is_narrow = max(min(scale, moved), scale / _NARROWING, width), scale <= width
            else:
                after, is_narrow = self._next_scale(scale, point, step, found), True
            if is_narrow and step.gain <= _SETTLED * chance * min(found.loss, self._bulk):
                return replace(self.best, point=step.point, scale=after), True
            last, point, scale = (point, after if self._is_kinked else scale), step.point, after
        return self.best, False

    def _first(self, start: Point | None) -> tuple[Point, float]:
        """The sample's fit, unless `start` is given, and a scale that suits its residuals."""
        setting, sample = self._setting, self._setting.sample
        found = setting.sample_fit(self._factor)
        own = found.point
        if start is not None and sample.region.constraints is None:
            # A start may be better on all the rows than the sample's fit, yet a little worse there.
            coef = start.coef.clip(sample.region.lower, sample.region.upper)
            rest = sample.residuals(Point(coef))
            given = Point(coef, sample.loss.center(rest) if sample.fit_intercept else 0.0)
            slack = 1 + 4 * (1 + len(coef)) / len(rest)
            if sample.scaled(self._factor).objective(given) <= slack * found.objective:
                own = given
        if separating_direction(sample.scaled(self._factor), own) is not None:
            own = self._guess
        point, r = Point(own.coef, sample.intercept(own)), sample.residuals(own)
        self.best, self._guess = BlockResult(point, np.inf, found.solver), own
        self._least = interpolation_level(sample, own) / 100 or 1.0
        if sample.loss.is_lipschitz and not sample.loss.margin:
            far = _FAR * max(typical(np.abs(r)), typical(np.abs(sample.y)))
            self._bulk = 2 * sample.loss.value(r.clip(-far, far)) or np.inf
        if self._is_kinked:  # Any wider than the sample's error, the smoothing would add a bias.
            return point, self._width(point, np.sqrt((1 + len(own.coef)) / len(r)))
        if not self._has_scale:
            return point, box_width(self._model, point)
        terms, ends = Concomitant(sample.loss), np.log([self._least, self._least + np.abs(r).max()])
        best = minimize_scalar(lambda t: terms.value(r, np.exp(t)), bounds=ends)
        return point, float(np.exp(best.x))

    def _is_refined(self, found: Findings) -> bool:
        best, tol = self.best, self._setting.settings.tol
        allowed = tol * (self._bulk + self._penalty(best.point)) + 4 * EPSILON * best.objective
        return found.loss <= self._bulk or best.objective - best.bound <= allowed

    def _width(self, point: Point, share: float) -> float:
        distances = self._setting.distances(point)
        return max(float(np.quantile(distances, min(share, _WIDEST))), self._least)

    def _probe(
        self,
        point: Point,
        scale: float,
        last: tuple[Point, float],
        dual: Linearized | None,
        radius: float | None,
    ) -> Probe:
        setting, (T, _, is_applied) = self._setting, self._setting.whitened
        zero, basis = interpolation_level(setting.sample, point), T if is_applied else None
        return Probe(setting.frame, basis, point, scale, last, dual, radius, zero, self._vertex)

    def _backtracked(
        self, last: tuple[Point, float], point: Point, scale: float, found: Findings
    ) -> tuple[Point, float] | None:
        """The best of the shorter steps from `last`, if the whole one raised the objective."""
        values = found.along + [self._penalty(between(last[0], point, t)) for t in LENGTHS]
        if values[0] <= values[-1] * (1 + SUMMED * ROUNDING):
            return None
        is_short = self._is_kinked and self._setting.distance(last[0], point) <= scale
        if is_short and values.argmin() == len(values) - 1:
            return None  # The step suited a wider smoothing, and no part of it suits this one.
        t = LENGTHS[np.argmin(values[:-1])]
        shorter, scale = between(last[0], point, t), last[1] + t * (scale - last[1])
        return shorter, box_width(self._model, shorter) if self._is_boxed else scale

    def _solved(self, point: Point, scale: float, found: Findings, **given: float) -> _Step:
        found = replace(found, loss=min(found.loss, self._bulk))
        quadratic = Quadratic(self._setting, point, scale, found, **given)
        # Among ties a step moves the dual vector, but gains so little that a start would be kept.
        result = self._solve(quadratic.model, None if self._is_tied else Point(point.coef))
        return _Step(*quadratic.step(result.point.coef), lambda: quadratic.dual(result))

    def _step(self, point: Point, scale: float, found: Findings) -> _Step:
        solved = cache(partial(self._solved, point, scale, found))

        def slack(price: float) -> float:
            step = solved(price=price)
            return scale + step.scale_step - box_width(self._model, step.point)

        if self._is_boxed:  # The slack grows with the price, at least as fast as 1/hessian[1, 1].
            near = -float(found.descent[1])
            far = max(near - 2 * slack(near) * found.hessian[1, 1], near / _NARROWING)
            if slack(near) * slack(far) >= 0:
                return solved(price=far)
            return solved(price=brentq(slack, near, far, xtol=_PRICE_TOL * abs(far - near)))
        step, lowest = solved(), scale / _NARROWING - scale
        # Where most rows can be fitted exactly, Huber's scale goes to zero, and must not pass it.
        return step if step.scale_step >= lowest else solved(scale_step=lowest)

    def _penalty(self, point: Point) -> float:
        return norm_ops.value(self._model.penalty, point.coef)

    def _note(self, point: Point, scale: float, found: Findings, dual: Linearized | None) -> None:
        """Keep the point if it is the best, and the bound that `dual` has turned out to give."""
        # A constant y is fitted without error, and Huber's loss at any scale would overstate that.
        is_exact = found.n_interpolated == self._setting.data.survey.n_rows and not point.coef.any()
        loss = 0.0 if is_exact and not self._model.null_loss else found.loss
        if (objective := loss + self._penalty(point)) <= self.best.objective:
            best = replace(self.best, point=point, objective=objective, scale=scale)
            self.best = replace(best, n_interpolated=found.n_interpolated)
        if dual is not None:
            (value, total, size, squares), products = found.dual[:4], found.dual[4:]
            misses = np.abs(np.r_[total * self._model.fit_intercept, products - dual.products])
            of_box = 0.0 if dual.price is None else abs(size - dual.price)
            allowed = ROUNDING * size * np.r_[SUMMED, SUMMED, self._setting.data.rounded_at]
            if (np.r_[of_box, misses] <= allowed).all():
                shrink = min(found.shrink, 1 / np.sqrt(max(squares, 1)))
                value += dual.offset - misses @ np.abs(np.r_[point.level, point.coef])
                value -= of_box * scale
                self._prove(shrink * value, replace(dual, shrink=shrink))

    @property
    def _is_tied(self) -> bool:
        """Whether the best point interpolates more rows than a band holds."""
        return self._is_kinked and self.best.n_interpolated > band_size(self._model.n_features)

    def _note_vertex(self, found: Findings) -> bool:
        """Keep the vertex if it is a new best point, and say whether it is."""
        (loss, n_interpolated), vertex, self._vertex = found.rival, self._vertex, None
        if vertex is None or self._setting.distance(vertex, self.best.point) <= self._least:
            return False
        if (objective := loss + self._penalty(vertex)) >= self.best.objective:
            return False
        best = replace(self.best, point=vertex, objective=objective)
        self.best = replace(best, n_interpolated=int(n_interpolated))
        return True

    def _rises(self, local: Model, start: Point, end: Point) -> bool:
        objective = local.scaled(self._factor).objective
        before, after = (objective(local.point(p.coef, p.level)) for p in (start, end))
        return after > before

    def _minimum(self, local: Model, start: Point) -> Point | None:
        """None unless it is certified, since another point might break the constraints."""
        solver = Solver(local, self._setting.inner)
        found = solver.solve(self._factor, local.point(start.coef, start.level))
        if not found.is_within(local.scaled(self._factor), self._setting.settings.tol / 2):
            return None
        return Point(found.point.coef, local.intercept(found.point))

    def _prove(self, bound: float, dual_of: Linearized | FoldedDual) -> None:
        if bound > self.best.bound and self._setting.has_clear_rank:
            self.best = replace(self.best, bound=bound, dual_of=dual_of)

    def _solve(self, local: Model, start: Point | None) -> Result:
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
        return Point(found.point.coef, local.intercept(found.point))

    def _next_scale(self, scale: float, point: Point, step: _Step, found: Findings) -> float:
        if self._is_boxed:
            return box_width(self._model, step.point)
        if found.band is None:
            return scale + step.scale_step
        if found.band.radius <= self._least:  # More rows are tied than a band can hold.
            return self._least
        wanted = max(self._setting.distance(point, step.point), min(found.band.radius, scale) / 2)
        return max(min(scale, wanted), scale / _NARROWING)
