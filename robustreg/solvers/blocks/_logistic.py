"""The logistic loss, which has no minimizer if the classes are separable.

If they nearly are, or a level of a factor nearly is, a few rows have all of the curvature. Newton's
steps are then short, and drawn rows lead the fit.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.solvers._certificate import gap_scale
from robustreg.solvers._separation import refuse_one_class
from robustreg.solvers.blocks._calibration import calibrated
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._favored import NarrowMargins
from robustreg.solvers.blocks._frame import BlockResult, Rows, State, between
from robustreg.solvers.blocks._newton import Step
from robustreg.solvers.blocks._passes import Asking, Beside
from robustreg.solvers.blocks._probe import Findings, Linearized, Probe, hessian_of
from robustreg.solvers.blocks._resampled import Onset, ResampledFit
from robustreg.solvers.blocks._resampler import draws_size
from robustreg.solvers.blocks._search import LONGEST, SampledLine, best_length, matched
from robustreg.solvers.blocks._separable import Witnesses, overlaps
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import terms_for
from robustreg.solvers.blocks._sparse_columns import HAS_LOSS, SparseColumns
from robustreg.solvers.blocks._subset import Subset

_NARROW = 100
"""Up to this many columns, the search costs little."""

_TO_PROVE_OVERLAP = 6
"""Newton's steps have this many passes to prove overlap, unless the data is narrow."""

_INTACT, _FLAT = 0.5, 1e-6
"""A dual vector proves overlap if it leaves each row the first share of its slope, and if every
direction has a curvature of the second share of the loss (Stiemke's lemma)."""

_DAMPING = 1e-6
"""A row at a margin of z adds this, or the loss if that is less, over z² to its curvature."""

_LEFT_OUT = 0.1
"""The rows that were not drawn have no loss if it is below this share of the tolerance."""

_FAR = 0.25
"""A step that promises this share of the objective starts too far away for its quadratic model."""

_MOST_STRETCH = 8
"""The model of `_stretch` is trusted up to this multiple of the point."""


class LogisticFit(ResampledFit):
    """Unless a dual vector proves that the classes overlap, a search decides that.

    It shares the passes of a slow fit, and otherwise follows them.
    """

    _last_step: tuple[Point, Findings, Step]
    _witnesses: Witnesses | None = None  # Some of the latest draws, for the search to begin with.
    _visited: tuple[State, ...] = ()  # Those at which rows were drawn.
    _subset_gain = 0.0  # What the minimum of the latest `Subset` gains, if that was sought.

    def __init__(self, setting: Setting, scale: float) -> None:
        super().__init__(setting, scale)
        refuse_one_class(setting.sample)  # It has a row of every class that has a weight.
        self._search, self._has_overlap = Beside(self._overlaps()), False
        self._until_search = 1 if self._model.n_features <= _NARROW else _TO_PROVE_OVERLAP

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        setting, tol = self._setting, self._setting.settings.tol
        if setting.has_heavy_tails:
            # Unless the sample's own fit can be the start, Newton's first steps would be lost.
            self._onset = Onset(0 if setting.may_be_separable(self._factor) else 1)
        found = yield from super().run(start)
        if not self._has_overlap:
            # The gap also closes on the way to infinity, so the bound waits for the search.
            self.best = replace(found, bound=0.0, dual_of=None)
            is_decided = yield from self._search.finished()
            if is_decided and self._is_boxed and self.best.is_within(self._model, tol):
                # Under a box the search trusts its own fits, and this one has no loss left.
                is_decided = yield from overlaps(setting, self._factor, found.point)
            if is_decided:
                self.best = found
        self._witnesses = None
        return self.best

    def approach(self) -> Asking[tuple[BlockResult, bool]]:
        """The passes may see only a fold, and test no dual vector. The sample stands in for it."""

        def search() -> Asking[bool]:
            return (yield from overlaps(self._setting, self._factor, self._last_step[0]))

        self._search, self._until_search = Beside(search()), _TO_PROVE_OVERLAP
        found, is_settled = yield from super().approach()
        (start, at_start, step), rows = self._last_step, self._setting.sampled_rows
        gains = rows.loss.layout.signs * (rows.moved(step.point) - rows.moved(start))
        is_in_doubt = self._model.free.any() and (gains.max() > _INTACT or self._is_flat(at_start))
        if is_in_doubt or not is_settled:
            is_settled &= yield from self._search.finished()
        return found, is_settled

    def _overlaps(self) -> Asking[bool]:
        """As a generator, it takes the witnesses that there are when it begins."""
        return (yield from overlaps(self._setting, self._factor, known=self._witnesses))

    def _favored(self, rows: Rows, counts: Array, state: State) -> NarrowMargins:
        self._visited += (state,)
        return NarrowMargins.of(self._visited, rows, counts, draws_size(self._model.n_features))

    def _probed(
        self, point: Point, scale: float, last: State, dual: Linearized | None
    ) -> Asking[Findings]:
        found = yield from super()._probed(point, scale, last, dual)
        is_near = self._last_gain <= np.sqrt(self._setting.settings.tol) * self.best.objective
        self._subset_gain = 0.0
        if (drawn := self._drawn) is not None:
            if not self._has_overlap and not self._search.has_begun:
                self._witnesses = Witnesses.of(self._setting.frame, drawn)
            if is_near and not self._is_closed(found.loss):
                self._prove_on(Subset(self._setting, drawn, self._seed), (point, scale), found)
        return found

    def _prove_on(self, subset: Subset, state: State, found: Findings) -> None:
        """Keep the subset's bound, if it can be tight."""
        allowed = self._setting.settings.tol * gap_scale(self._model, self.best.objective)
        if found.loss - subset.loss(state) > _LEFT_OUT * allowed:
            return
        with suppress(SolverError):  # The next pass still tests Newton's dual vector.
            least = self._minimum(subset.model(), state[0], self._factor)
            objective = found.loss + self._penalty(state[0])
            self._subset_gain = objective - subset.share * least.objective
            if least.dual is not None:
                self._prove(subset.share * least.bound, subset.dual(least.dual))

    def _ask(self, probe: Probe) -> Asking[Findings]:
        asking, self._until_search = super()._ask(probe), self._until_search - 1
        is_due = self._until_search < 0 and not self._has_overlap
        return self._search.during(asking) if is_due else asking

    def _step(self, point: Point, scale: float, found: Findings) -> Step:
        step = super()._step(point, scale, found)
        self._last_step = point, found, step
        if step.gain > _FAR * (found.loss + self._penalty(point)):
            self._onset.hasten(self._passes)
        return step

    def _check(self, dual: Linearized, point: Point, scale: float, found: Findings) -> bool:
        is_feasible = super()._check(dual, point, scale, found)
        if is_feasible and found.intact > _INTACT and not self._has_overlap:
            self._has_overlap = not self._is_flat(self._last_step[1])
        return is_feasible

    def _is_flat(self, found: Findings) -> bool:
        change = self._setting.change(self._model.fit_intercept, False)
        curvatures = np.linalg.eigvalsh(change.T @ found.hessian @ change)
        return bool((curvatures <= _FLAT * found.loss).any())

    def _damping(self, point: Point, scale: float, found: Findings) -> Array:
        """It limits the change in each margin relative to its size, as a barrier's Hessian does.

        A ridge would be relative to the columns' spreads, which a few far outliers can set.
        """
        rows = self._setting.sampled_rows
        terms, r = terms_for(rows), rows.residuals(point)
        weights = min(_DAMPING, found.loss) * terms.reweighted(r, scale)
        return hessian_of(rows, weights, terms.scale_column(r, scale), self._setting.basis)

    def _checked(self, start: State, end: State, found: Findings) -> State:
        setting, drawn, model = self._setting, self._drawn, self._model
        is_coupled = self._is_boxed or model.region.constraints is not None
        if drawn is None or is_coupled or not setting.levels.columns.size:
            return super()._checked(start, end, found)
        columns = SparseColumns(setting, drawn)
        is_idle = model.free & columns.has_no_loss(start[0])
        point, width = super()._checked(start, (matched(end[0], start[0], is_idle), end[1]), found)
        return columns.balanced(point, model.penalty, start[0], found), width

    def _recovered(self, failed: State, found: Findings) -> State | None:
        """The minimum of the draws at the failed point, which hold the rows that spoiled it."""
        if (drawn := self._drawn) is None:
            return None
        rows, model = calibrated(self._setting, drawn, failed, found)
        if (minimum := self._least_of(model, failed[0])) is None:
            return None
        end = self._state_at(minimum.point, rows, failed)
        line = SampledLine(rows, failed, end)
        t, change = self._searched(rows, drawn, found, failed, end, line, 0)
        if found.loss + self._penalty(failed[0]) + change >= self.best.objective:
            return None
        self._infeasibility = max(self._infeasibility, minimum.infeasibility)
        return self._partway(failed, end, t)

    def _falls_short(self, rows: Rows, start: State, end: State) -> bool:
        """A step that takes much of a row's slope may be in the tail of the loss.

        One that gains far less than the subset's minimum is held back by its damping.
        """
        if self._subset_gain > 2 * self._last_gain + self._rounding:
            return True
        first, last = rows.margins(*start), rows.margins(*end)
        return bool(((first < HAS_LOSS) & (last > first + _INTACT)).any())

    def _start_for(self, local: Model, point: Point) -> Point:
        """The best multiple of it, up to 1. One that is far too large has no curvature."""
        zero = Point(np.zeros(len(point.coef)), -self._setting.frame.y_center)

        def value(t: float) -> float:
            scaled = between(zero, point, t)
            return local.scaled(self._factor).objective(local.point(scaled.coef, scaled.level))

        return between(zero, point, best_length(value, longest=1))

    @property
    def _longest(self) -> float:
        """Newton's step adds only about 1 to a margin that should grow without limit."""
        region = self._model.region
        is_limited = region.constraints is not None or region.is_bounded.any()
        return 1.0 if is_limited else LONGEST

    def _unseen_loss(
        self, rows: Rows, drawn: Draws, start: State, end: State
    ) -> Callable[[float], float]:
        """A fit can turn until a row for each unknown stops it, so it overstates their margins.

        The rows that those stand for are then likely to be about as far on the wrong side.
        """
        layout, n_unknowns = rows.loss.layout, 1 + len(start[0].coef)
        first, last = rows.margins(*start), rows.margins(*end)
        weights = layout.shares * (1 - drawn.chances)

        def loss(t: float) -> float:
            margins = first + t * (last - first)
            least = np.argpartition(margins, min(n_unknowns, len(margins)) - 1)[:n_unknowns]
            return float(weights[least] @ (margins[least] - 1).clip(min=0))

        return loss

    def _stretch(self, point: Point, found: Findings) -> float:
        """How many times as large a fit to nearly separable classes should be, or else 1.

        At s times the point the loss is about C/s + D·s, where D comes from the misclassified rows.
        A Newton step can only reach s = 1.5.
        """
        region, origin = self._model.region, Point(np.zeros(len(point.coef)))
        is_cone = region.constraints is None and all(
            (np.isinf(ends) | (ends == 0)).all() for ends in (region.lower, region.upper)
        )
        slope, curvature = self._along(found, (origin, 0.0), (point, 0.0))
        if self._drawn is not None or self._is_boxed or not is_cone or curvature <= 0:
            return 1.0
        C = curvature / 2
        D = max(slope + self._penalty(point) + C, C / _MOST_STRETCH**2)
        return max(float(np.sqrt(C / D)) / 1.5, 1.0)
