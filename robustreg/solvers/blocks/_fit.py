"""What every iterative fit in blocks does: start from a sample, keep its best, and know its end."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import ROUNDING
from robustreg._support.matrices import typical
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers._certificate import Result, gap_scale
from robustreg.solvers._critical import Critical
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._frame import BlockResult, State
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._search import shrunk
from robustreg.solvers.blocks._setting import Setting

MOST_PASSES = 30

_STALLED = 5
"""A fit ends once so many passes have neither halved the gap nor lowered the objective by `tol`.
If it has no bound, its last two points must also be within `tol` of its best."""

_FAR, _MOST_REFINEMENTS = 100, 6
"""Residuals beyond this many typical ones only inflate a robust loss. Once the gap is closed, this
many further passes may close it relative to the loss without them."""

_BESIDE_ROUNDING = 0.1
"""Closing a part of the gap that is this share of the rounding in it is not worth a pass."""

LEAST_TOL = 1e-14
"""Rounding keeps a solver from any smaller gap."""

_NOISY = 10
"""A robust fit's error depends on the residuals whose sizes are below this many times their 1/3
quantile."""


class BlockCritical(Critical):
    """That of a model in memory which agrees with all the rows at their `null` fit.

    Any bound that `null` has holds at the critical scale.
    """

    def __init__(self, local: Model, null: BlockResult, deadline: float) -> None:
        super().__init__(local, deadline)
        self.null = replace(null, bound=0.0, dual_of=None)


class BlockFit:
    """One fit at one scale of the penalty. It may go on `after` one that has handed over.

    Attributes
    ----------
    best
        What has been found and proved so far.
    is_proved
        Whether the latest pass closed the gap, which ends the passes.
    handover
        A point and Huber's scale, if the other method seems to suit that scale.
    """

    def __init__(self, setting: Setting, scale: float, after: "BlockFit | None" = None) -> None:
        self._setting, self._factor, self._model = setting, scale, setting.model.scaled(scale)
        self._bulk = np.inf  # Safely above the loss, unless gross outliers inflate that.
        self._is_settled = False  # Whether a model without the outliers sees nothing to gain.
        # After each pass, the objective and its gap to `_own_bound`. An earlier fit's bound would
        # hide this one's progress.
        self._history: list[tuple[float, float]] = []
        self._own_bound = self._allowance = 0.0  # The bound, and what rounding took from it.
        self._last_two = np.inf, np.inf  # The objectives at the latest points, best or not.
        self._refinements = self._passes_before = 0
        self._guess = Point(np.clip(0, self._model.region.lower, self._model.region.upper))
        self.best = BlockResult(self._guess, np.inf, "native")
        self.is_proved = False
        self.handover: State | None = None
        self._handed = None if after is None else after.handover
        if after is not None:
            self.best, self._bulk, self._passes_before = after.best, after._bulk, after._passes

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        """Passes until the gap is closed."""
        raise NotImplementedError

    def critical(self) -> Asking[BlockCritical | None]:
        """The critical scale, once `run` has found the null fit. None if that is in doubt."""
        raise NotImplementedError

    @property
    def result(self) -> BlockResult:
        """`best`. Before any pass has ended, its objective is that of the sample."""
        if self.best.objective < np.inf:
            return self.best
        objective = self._setting.sample.scaled(self._factor).objective(self._guess)
        return replace(self.best, objective=objective)

    @property
    def _passes(self) -> int:
        """Not counting the survey, which was made before the fit."""
        return self._passes_before + len(self._history)

    @property
    def _bulk_objective(self) -> float:
        """The best objective, without what gross outliers add to it."""
        return min(self.best.objective, self._bulk + self._penalty(self.best.point))

    @property
    def _negligible_scale(self) -> float:
        """Huber's scale adds at most half of itself to the loss. This one is too small to count."""
        return self._setting.inner.good_enough * self._bulk_objective

    def _first_point(self, found: Result, start: Point | None, may_move: bool = True) -> Point:
        """The sample's fit `found`, steadied if it `may_move`, unless `start` is about as good."""
        sample, own = self._setting.sample, found.point
        if start is not None and sample.region.constraints is None:
            # A start may be better on all the rows than the sample's fit, yet a little worse there.
            given = _centered(sample, start.coef)
            slack = 1 + 4 * (1 + len(own.coef)) / len(sample.y)
            if sample.scaled(self._factor).objective(given) <= slack * found.objective:
                own = given
        if self._setting.may_be_separable(self._factor):
            own = self._setting.finite_fit(self._factor)
        if sample.loss.is_lipschitz and not sample.loss.margin:
            self._bulk = 2 * bulk_of(sample, sample.residuals(own)) or np.inf
        if may_move and sample.region.constraints is None:
            own = self._steadied(own)
        point = Point(own.coef, sample.intercept(own))
        self.best, self._guess = BlockResult(point, np.inf, found.solver), own
        return point

    def _steadied(self, own: Point) -> Point:
        """A fit to the sample, shrunk towards a multiple of the least squares fit to all the rows.

        With few rows a column most of its departure from that is noise. The two are parallel for
        Gaussian columns and any one link (Li and Duan, 1989).
        """
        sample, B = self._setting.sample.scaled(self._factor), self._setting.whitened[1]
        direction = self._setting.least_squares * (own.coef != 0)
        multiple = np.linalg.lstsq((B @ direction)[:, None], B @ own.coef)[0]
        prior = _centered(sample, multiple * direction)
        r, n_unknowns = sample.residuals(own), 1 + np.count_nonzero(own.coef)
        limit = np.inf if sample.loss.margin else _NOISY * np.quantile(np.abs(r), 1 / 3)
        noise = sample.loss.value(r.clip(-limit, limit)) * n_unknowns / len(r)
        return shrunk(own, prior, sample.objective(prior) - sample.objective(own), noise)

    def _penalty(self, point: Point) -> float:
        return norm_ops.value(self._model.penalty, point.coef)

    def _solve(self, local: Model, start: Point, *, to_rounding: bool = False) -> Result:
        """The minimum of a quadratic model, to the inner tolerance or else as far as it goes.

        A direction with no curvature inflates the model, so the tolerance is reduced by as much.
        """
        inner, value = self._setting.inner, local.scaled(self._factor).objective(start)
        share = min(self.best.objective / value, 1) if value else 1
        tol = max(0 if to_rounding else share * inner.tol, min(LEAST_TOL, inner.tol))
        return Solver(local, replace(inner, tol=tol)).solve(self._factor, start)

    def _minimum(
        self,
        local: Model,
        start: Point,
        scale: float,
        *,
        is_rough: bool = False,
        to_rounding: bool = False,
    ) -> Result:
        """That of a model whose intercept is this one's level. If rough, by one route only."""
        inner = self._setting.inner
        if to_rounding:
            inner = replace(inner, tol=min(LEAST_TOL, inner.tol))
        solver = Solver(local, self._setting.rough if is_rough else inner)
        found = solver.solve(scale, local.point(start.coef, start.level))
        return replace(found, point=Point(found.point.coef, local.intercept(found.point)))

    def _keep(
        self, point: Point, loss: float, n_interpolated: int, infeasibility: float, scale: float = 1
    ) -> None:
        """Keep the point if it is the best."""
        # A constant y is fitted without error, and Huber's loss at any scale would overstate that.
        is_exact = n_interpolated == self._setting.data.survey.n_rows and not point.coef.any()
        objective = (0.0 if is_exact and not self._model.null_loss else loss) + self._penalty(point)
        self._last_two = self._last_two[1], objective
        if objective <= self.best.objective * (1 + ROUNDING):  # A later point is nearer the end.
            best = replace(self.best, point=point, objective=objective, scale=scale)
            self.best = replace(best, n_interpolated=n_interpolated, infeasibility=infeasibility)

    def _prove(self, bound: float, dual_of: Callable[[Slab], Array], rounding: float = 0.0) -> None:
        if bound <= self._own_bound or not self._setting.has_clear_rank(self._factor):
            return
        self._own_bound, self._allowance = bound, rounding
        if bound > self.best.bound:
            self.best = replace(self.best, bound=bound, dual_of=dual_of)

    def _is_closed(self, loss: float) -> bool:
        """Whether the gap is closed, also relative to the loss without its gross outliers."""
        best, tol = self.best, self._setting.settings.tol
        allowed = tol * (self._bulk + self._penalty(best.point)) - ROUNDING * best.objective
        is_refined = loss <= self._bulk or abs(best.objective - best.bound) <= allowed
        return best.is_within(self._model, tol) and (is_refined or self._is_settled)

    def _ends(self, loss: float) -> bool:
        """Report a pass, and say whether it is the last."""
        best, model, settings = self.best, self._model, self._setting.settings
        settings.report(f"blocks: objective {best.objective:.10g}, gap {best.gap(model):.1e}")
        self._history.append((best.objective, replace(best, bound=self._own_bound).gap(model)))
        self._refinements += best.is_within(model, settings.tol)
        is_stuck = self._is_at_rounding() or self._has_stalled()
        self.is_proved = self._refinements > _MOST_REFINEMENTS or self._is_closed(loss)
        return self.is_proved or is_stuck

    def _is_at_rounding(self) -> bool:
        """Whether rounding alone keeps the gap open.

        Its share may yet fall by half, unless the last pass has left the gap about as it was.
        """
        best = self.best
        allowed = self._setting.settings.tol * gap_scale(self._model, best.objective)
        rest = best.objective - best.bound - self._allowance
        if not self._is_settled or rest > max(allowed, _BESIDE_ROUNDING * self._allowance):
            return False
        is_confirmed = len(self._history) > 1 and self._history[-2][1] < 2 * self._history[-1][1]
        return self._allowance > (1 if is_confirmed else 2) * allowed

    def _has_stalled(self) -> bool:
        if len(self._history) <= _STALLED:
            return False
        (earlier, earlier_gap), (objective, gap) = self._history[-1 - _STALLED], self._history[-1]
        if not self._own_bound:  # Then it may not have come near enough to seek one.
            earlier = max(earlier, *self._last_two)
        tol = self._setting.settings.tol
        is_level = earlier - objective <= max(
            tol * min(objective, self._bulk), ROUNDING * objective
        )
        return is_level and gap > max(earlier_gap / 2, tol)


def bulk_of(model: Model, r: Array) -> float:
    """The loss at these residuals, without what gross outliers add to it."""
    far = _FAR * max(typical(np.abs(r)), typical(np.abs(model.y)))
    return model.loss.value(r.clip(-far, far))


def _centered(model: Model, coef: Array) -> Point:
    """The nearest coefficients within the bounds, with a level that suits them."""
    coef = coef.clip(model.region.lower, model.region.upper)
    rest = model.residuals(Point(coef))
    return Point(coef, model.loss.center(rest) if model.fit_intercept else 0.0)
