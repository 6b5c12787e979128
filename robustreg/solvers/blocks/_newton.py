"""A smooth loss, by proximal Newton steps (Lee, Sun and Saunders, 2014) from the fit of a sample.

Each step's model is a small problem for the solver in memory, and that problem's certificate
becomes one for all the rows in the following pass.

Huber's scale is one more unknown. So is the width of a box under the logistic loss, which a
Lagrange multiplier ties to the coefficients. A fit that needs no certificate may also have a
piecewise-linear loss, whose scale is the width over which its kinks are smoothed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from robustreg._data.blocks import SUMMED
from robustreg._data.design import ROUNDING
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Point
from robustreg.solvers._certificate import gap_scale
from robustreg.solvers.blocks._fit import LEAST_TOL, MOST_PASSES, BlockCritical, BlockFit
from robustreg.solvers.blocks._frame import BlockResult, State, between
from robustreg.solvers.blocks._passes import Asking, answer
from robustreg.solvers.blocks._probe import LENGTHS, Findings, Linearized, Probe
from robustreg.solvers.blocks._proof import proof
from robustreg.solvers.blocks._quadratic import Quadratic
from robustreg.solvers.blocks._search import SampledLine, best_length, interpolated, reflected
from robustreg.solvers.blocks._setting import Setting, box_width
from robustreg.solvers.blocks._smooth import TAPER, has_fitted_scale

NARROWING = 30
"""No step divides a scale by more than this."""

_SHARP = 100
"""If the objective is over this many times Huber's scale, a step that gains too little for a solver
to see can still change the dual vector much."""

_SETTLED = 0.05
"""A fit that needs no certificate ends at a step that gains this share of what chance would."""

_SLACK_COST = 1e-4
"""The multiplier of a box is sought until its error costs this share of the step's gain."""


class Step(NamedTuple):
    """A step to the minimum of a quadratic model, or as near to it as the rare levels may go.

    `gain` is dᵀHd/2 for the whole step d.
    """

    point: Point
    scale_step: float
    gain: float
    dual: Callable[[], Linearized | None]


class NewtonFit(BlockFit):
    def __init__(self, setting: Setting, scale: float, after: BlockFit | None = None) -> None:
        super().__init__(setting, scale, after)
        self._is_kinked = self._model.loss.pieces is not None
        self._is_boxed = bool(self._model.rule.effects)
        self._infeasibility = 0.0  # That of the latest step's end.
        self._end: tuple[Point, float, Findings] | None = None

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        last = point, scale = self._handed or self._first(start)
        dual, at_last, has_failed = None, None, False
        is_constrained = self._model.region.constraints is not None
        for _ in range(self._passes, MOST_PASSES):
            found = yield from self._probed(point, scale, last, dual)
            if self._ends(found.loss):
                self._end = point, scale, found
                break
            if (shorter := self._backtracked(last, point, scale, found, at_last)) is not None:
                other = None if has_failed else self._recovered((point, scale), found)
                if other and at_last and self._rises(last, other, at_last):
                    other = None  # By convexity it is worse than `last`, and so is the way to it.
                (point, scale), dual, has_failed = other or shorter, None, True
                continue
            step = self._step(point, scale, found)
            self._is_settled = step.gain <= self._setting.inner.tol * self._bulk
            last, at_last, point, dual = (point, scale), found, step.point, step.dual()
            scale = self._next_scale(scale, step)
            factor, has_failed = 1 if has_failed else self._stretch(last[0], found), False
            if factor > 1:
                point, dual = Point(factor * point.coef, factor * point.level), None
            elif is_constrained and self._rises(last, (point, scale), found):
                last, at_last = (point, scale), None
            else:
                point, scale = self._checked(last, (point, scale), found)
        return self.best

    def critical(self) -> Asking[BlockCritical | None]:
        yield from ()  # The last pass found the gradient.
        if self._end is None:
            return None
        price = -self._end[2].descent[1] if self._is_boxed else None
        damping = self._damping(*self._end)
        local = Quadratic(self._setting, *self._end, damping, price=price).model
        return BlockCritical(local, self.best, self._setting.settings.deadline)

    def approach(self) -> Asking[tuple[BlockResult, bool]]:
        """A fit that is well within the sampling error of the optimum, and whether it got there.

        No rows are collected and nothing is proved, so very many such fits can share a pass. Kinks
        stay smoothed, over the share (m/n)^0.4 of the rows.
        """
        setting, (point, scale) = self._setting, self._first(None)
        chance, last = (1 + len(point.coef)) / setting.data.survey.n_rows, (point, scale)
        width = setting.width(point, chance**0.4) if self._is_kinked else 0.0
        for _ in range(MOST_PASSES // 2):
            found = yield from self._probed(point, scale, last, None)
            if (shorter := self._backtracked(last, point, scale, found)) is not None:
                point, scale = shorter
                continue
            step = self._step(point, scale, found)
            if self._is_kinked:
                moved = setting.distance(point, step.point)
                after, is_narrow = max(min(scale, moved), scale / NARROWING, width), scale <= width
            else:
                after, is_narrow = self._next_scale(scale, step), True
            if is_narrow and step.gain <= _SETTLED * chance * min(found.loss, self._bulk):
                return replace(self.best, point=step.point, scale=after), True
            last, point, scale = (point, after if self._is_kinked else scale), step.point, after
        return self.best, False

    def _first(self, start: Point | None) -> State:
        """The first point, and a scale that suits the sample's residuals there."""
        setting, found = self._setting, self._setting.sample_fit(self._factor)
        point, self._infeasibility = self._first_point(found, start), found.infeasibility
        if self._is_kinked:
            return point, setting.first_width(point)
        if not has_fitted_scale(self._model.loss):
            return point, box_width(self._model, point)
        return point, setting.huber_scale(point)

    def _probed(
        self, point: Point, scale: float, last: State, dual: Linearized | None
    ) -> Asking[Findings]:
        """One pass, which may improve `best`."""
        setting = self._setting
        columns = setting.frame, setting.basis, setting.levels
        probe = Probe(*columns, point, scale, last, dual, setting.zero(point), self._taper(scale))
        found = yield from self._ask(probe)
        self._keep(point, found.loss, found.n_interpolated, self._infeasibility, scale)
        if dual is not None:
            self._check(dual, point, scale, found)
        return found

    def _taper(self, scale: float) -> float:
        return TAPER

    def _ask(self, probe: Probe) -> Asking[Findings]:
        return answer(probe)

    def _check(self, dual: Linearized, point: Point, scale: float, found: Findings) -> bool:
        """Keep the bound of `dual`, and return whether it has one."""
        penalty, objective = self._model.penalty, self.best.objective
        if proved := proof(self._setting, penalty, dual, (point, scale), found, objective):
            self._prove(*proved)
        return proved is not None

    def _backtracked(
        self,
        last: State,
        point: Point,
        scale: float,
        found: Findings,
        at_last: Findings | None = None,
    ) -> State | None:
        """The best of the shorter steps from `last`, if the whole one raised the objective."""
        values = found.along + [self._penalty(between(last[0], point, t)) for t in LENGTHS]
        if values[0] <= values[-1] * (1 + SUMMED * ROUNDING):
            return None
        is_short = self._is_kinked and self._setting.distance(last[0], point) <= scale
        if is_short and values.argmin() == len(values) - 1:
            return None  # The step suited a wider smoothing, and no part of it suits this one.
        end = point, scale
        if at_last and (loss := interpolated(found.along, *self._along(at_last, last, end))):
            return self._best_between(last, end, loss)
        return self._partway(last, end, LENGTHS[np.argmin(values[:-1])])

    def _recovered(self, failed: State, found: Findings) -> State | None:
        """A better place to try than any on the step that led to `failed`, if one is known."""
        return None

    def _rises(self, start: State, end: State, found: Findings) -> bool:
        """Whether the step goes uphill. It must, if its start misses a constraint by a little."""
        slope = self._along(found, start, end)[0]
        return slope + self._penalty(end[0]) > self._penalty(start[0])

    def _checked(self, start: State, end: State, found: Findings) -> State:
        """The step's end, or less of it if the sample shows that the quadratic model fails there.

        The sample gives only the change in the slope. The slope itself is that of all the rows.
        """
        line = SampledLine(self._setting.sampled_rows, start, end)
        slope, curvature = self._along(found, start, end)
        is_possible = slope + curvature / 2 >= -found.loss
        if is_possible and abs(2 * line.excess(1) - line.curvature) <= min(curvature, abs(slope)):
            return end
        return self._best_between(
            start, end, lambda t: reflected(t * slope + line.excess(t), found.loss)
        )

    def _best_between(self, start: State, end: State, loss: Callable[[float], float]) -> State:
        """`loss` is a function of the share of the step."""
        t = best_length(lambda t: loss(t) + self._penalty(between(start[0], end[0], t)), longest=1)
        return self._partway(start, end, t)

    def _partway(self, start: State, end: State, t: float) -> State:
        point, scale = between(start[0], end[0], t), start[1] + t * (end[1] - start[1])
        return point, box_width(self._model, point) if self._is_boxed else scale

    def _step(self, point: Point, scale: float, found: Findings) -> Step:
        damping = self._damping(point, scale, found)
        solved = cache(partial(self._solved, point, scale, found, damping))
        if self._is_boxed:
            return self._at_best_price(solved, scale, found)
        step, lowest = solved(), self._narrowest(scale) - scale
        # Where most rows can be fitted exactly, Huber's scale goes to zero, and must not pass it.
        return step if step.scale_step >= lowest else solved(scale_step=lowest)

    def _narrowest(self, scale: float) -> float:
        """The least scale after a step.

        A negligible one is held, so that the steps can settle which dual entries are at a bound.
        """
        return min(scale, max(scale / NARROWING, self._negligible_scale))

    def _at_best_price(self, solved: Callable[..., Step], scale: float, found: Findings) -> Step:
        """The step whose scale is the box's width.

        The slack between them grows with the price, at least as fast as 1 over the scale's
        curvature. Where a coefficient has little curvature, it grows very much faster.
        """
        curvature, near = found.hessian[1, 1], -float(found.descent[1])

        def slack(price: float) -> float:
            """Zero if it costs too little to matter, which ends the search."""
            step = solved(price=price)
            miss = scale + step.scale_step - box_width(self._model, step.point)
            return miss * (curvature * miss**2 > _SLACK_COST * step.gain + EPSILON * found.loss)

        far = max(near - 2 * slack(near) * curvature, near / NARROWING)
        if slack(near) * slack(far) >= 0:
            return solved(price=far)
        # The next pass judges the step, so a search that does not converge is no error.
        return solved(price=brentq(slack, near, far, xtol=EPSILON * min(near, far), disp=False))

    def _damping(self, point: Point, scale: float, found: Findings) -> Array | None:
        """That of `Quadratic`."""
        return None

    def _solved(
        self, point: Point, scale: float, found: Findings, damping: Array | None, **given: Any
    ) -> Step:
        found = replace(found, loss=min(found.loss, self._bulk))
        posed = partial(Quadratic, self._setting, point, scale, found, damping, **given)
        is_sharp, quadratic = self._is_sharp(scale), posed()
        whole = quadratic.model.scaled(self._factor)
        result = self._solve(quadratic.model, Point(point.coef), to_rounding=is_sharp)
        self._infeasibility, coef = result.infeasibility, result.point.coef
        zoom = None
        if is_sharp:
            size = np.clip(gap_scale(quadratic.model, result.objective), scale, self.best.objective)
            zoom = np.sqrt(size / scale)  # More would overstate the penalty's own curvature.
        elif self._is_boxed and quadratic.step(coef)[2] <= LEAST_TOL * result.objective:
            # The price inflates the model's objective, which hides a step that the dual needs.
            zoom = np.sqrt(max(result.objective / (self.best.objective or np.inf), 1))
        if zoom is not None:  # Iterative refinement.
            quadratic = posed(magnified=(coef, zoom))
            result = self._solve(quadratic.model, Point(coef), to_rounding=True)
            coef = between(Point(coef), result.point, 1 / zoom).coef
        gain = quadratic.step(coef)[2]
        if self._model.region.constraints is None:
            # A rare level whose rows have no curvature would move without end.
            root = self._setting.whitened[1]
            limited = self._setting.levels.limited(coef, point.coef, found.radius_sums, root)
            # The other coefficients may need the whole of a level's step, or they go uphill.
            if whole.objective(Point(limited)) <= whole.objective(Point(point.coef)):
                coef = limited
        return Step(*quadratic.step(coef)[:2], gain, lambda: quadratic.dual(result))

    def _is_sharp(self, scale: float) -> bool:
        return has_fitted_scale(self._model.loss) and self.best.objective > _SHARP * scale

    def _stretch(self, point: Point, found: Findings) -> float:
        """A factor by which to multiply the step's end."""
        return 1.0

    def _along(self, found: Findings, start: State, end: State) -> tuple[float, float]:
        """The slope and the curvature that a pass found, in the direction from `start` to `end`."""
        setting, coef = self._setting, end[0].coef - start[0].coef
        level = end[0].level - start[0].level + setting.level_shifts @ coef
        ray = np.r_[level, end[1] - start[1], setting.coordinates.of_columns @ coef]
        return -float(found.descent @ ray), float(ray @ found.hessian @ ray)

    def _next_scale(self, scale: float, step: Step) -> float:
        return box_width(self._model, step.point) if self._is_boxed else scale + step.scale_step
