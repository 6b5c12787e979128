"""A piecewise-linear loss, by passes that each bring more of the rows near the fit into a band.

A pass gives an `Estimate` of the loss. Its minimum is a vertex, so it finds a fit at which very
many rows tie and crosses a gap in y. Where few rows tie, it is combined with Newton's step.
Once the minimum moves no row outside the band across its kink, a `FoldedMinorant` proves it.
"""

from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers._certificate import Result
from robustreg.solvers._critical import Critical
from robustreg.solvers.blocks._band import Pieces, band_size
from robustreg.solvers.blocks._cells import Cells, is_degenerate
from robustreg.solvers.blocks._estimate import Estimate
from robustreg.solvers.blocks._fit import MOST_PASSES, BlockCritical, BlockFit
from robustreg.solvers.blocks._frame import BlockResult, State
from robustreg.solvers.blocks._located import Located
from robustreg.solvers.blocks._minorant import FoldedMinorant, exact_at
from robustreg.solvers.blocks._mobility import Mobility
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._probe import Expansion
from robustreg.solvers.blocks._quadratic import Quadratic
from robustreg.solvers.blocks._search import matched, searched, shrunk
from robustreg.solvers.blocks._sieve import PassPlan, Sieve, Sifted

_USUAL_PASSES = 4
"""A fit that needs more is slow. Until then a small band lets more fits share a pass."""

_CRITICAL_TOL, _MOST_CRITICAL_PASSES = 1e-3, 6
"""Among ties the critical scale is proved from above, until it seems to be within this share."""

_NEARLY, _UNEVEN = 1e-3, 10
"""A piece nearly ties within this share of a step, and a cluster is this many times too dense."""

Folded: TypeAlias = tuple[FoldedMinorant, Result]
"""A minorant, and its minimum."""


class KinkedFit(BlockFit):
    _end: PassPlan | None = None
    _reach = 0.0  # The least radius of an estimate's trust region.
    _growth = 2.0  # The least factor on that radius. It rises while the radius stays too small.

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        setting, plan = self._setting, self._first(start)
        for done in range(self._passes, MOST_PASSES):
            sieve = Sieve.of(setting, plan, done)
            found, least = (yield sieve), setting.least_width(plan.point)
            self._keep(plan.point, found.loss, found.n_interpolated, plan.infeasibility, least)
            if not self._is_closed(found.loss):
                # A fit that may be stopped should have a bound to show, however poor.
                may_stop = done == MOST_PASSES - 1 or setting.settings.deadline < np.inf
                plan = self._next(sieve, found, may_stop)
            if self._ends(found.loss):
                self._end, self.handover = sieve.plan, None
            if self._end or self.handover:
                break
            del found  # Or its rows would be held throughout the next pass.
        return self.best

    def critical(self) -> Asking[BlockCritical | None]:
        """A minorant's critical scale is exact if it holds the ties, and too high if it folds them.

        The estimate's fit just below its own critical scale then shows how the cells should lie.
        """
        if self._end is None:
            return None
        setting, null, deadline = self._setting, self.best.point, self._setting.settings.deadline
        plan = replace(self._end, point=null)
        for done in range(_MOST_CRITICAL_PASSES):
            sieve = Sieve.of(setting, plan, MOST_PASSES + done)
            found = yield sieve
            minorant = FoldedMinorant(sieve, found, setting.model)
            critical = BlockCritical(minorant.model, self.best, deadline)
            if not found.holds_ties and critical.scale:
                estimate = self._estimate(sieve, found)
                scale = Critical(estimate.model, deadline).scale
                if not done or critical.scale > (1 + _CRITICAL_TOL) * scale:
                    better = self._minimum(estimate.model, null, (1 - _CRITICAL_TOL) * scale)
                    plan = replace(plan, size=band_size(len(null.coef), is_slow=True))
                    cells = self._cells(estimate.pieces, replace(better, point=null), plan)
                    plan = replace(plan, cells=cells)
                    continue
            proof = self._minimum(minorant.model, null, critical.scale)
            if proof.dual is not None and setting.has_clear_rank(self._factor):
                dual_of = minorant.dual(proof.dual)
                critical.null = replace(critical.null, bound=proof.bound, dual_of=dual_of)
            return critical
        return None

    def _first(self, start: Point | None) -> PassPlan:
        setting = self._setting
        found = setting.sample_fit(self._factor, is_exact=True)
        vertex = Point(found.point.coef, setting.sample.intercept(found.point))
        sample = Located(setting.sampled_rows, vertex, setting.tie_width(vertex), Mobility())
        u = np.where(sample.distances > 0, sample.terms.high, sample.terms.low)
        if found.dual is not None:
            u += found.dual - u.sum(axis=0)
        tied, size = sample.pieces(sample.is_tied), band_size(len(vertex.coef))
        cells = Cells.fitted(tied, u[sample.is_tied], setting.frame.units, size)
        may_move = not is_degenerate(len(tied), len(vertex.coef))
        point = self._handed[0] if self._handed else self._first_point(found, start, may_move)
        self._reach = float(np.linalg.norm(setting.whitened[1] @ point.coef))
        mobility = Mobility.fitted(sample.pieces(np.ones(u.shape, bool)), point, setting, size)
        return PassPlan(point, found.infeasibility, None, size, cells, mobility)

    def _next(self, sieve: Sieve, found: Sifted, needs_bound: bool) -> PassPlan:
        """The plan of the next pass. The bound is raised if this pass may have settled it."""
        setting, point, estimate = self._setting, sieve.plan.point, self._estimate(sieve, found)
        value = partial(self._value, estimate)
        # If a settled point was not proved, the band needs a step that gains too little to see.
        least = self._minimum(estimate.model, point, self._factor, to_rounding=self._is_settled)
        allowed = setting.settings.tol * (min(found.loss, self._bulk) + self._penalty(point))
        is_near, gain = estimate.unfolded(least.point) <= allowed, value(point) - value(least.point)
        self._is_settled = is_near and gain <= allowed
        reach = estimate.next_reach(least, self._bulk_objective, self._growth)
        self._reach, self._growth = max(self._reach, reach), 4 * self._growth if reach else 2
        chosen, folded = least, None
        if is_near or needs_bound:
            folded = self._raise_bound(FoldedMinorant(sieve, found, setting.model), least.point)
        if is_near and self._model.loss.slopes and (known := exact_at(least.point, sieve, found)):
            self._keep(least.point, *known, least.infeasibility)
        may_blend = not is_near and found.holds_ties
        if may_blend and not self._is_degenerate(estimate, point, least.point):
            chosen = self._combined(sieve, found, estimate, least)
        folded = folded if is_near else None
        if folded and value(folded[1].point) < value(least.point) - allowed / 2:
            chosen = folded[1]  # The estimate's walls can keep a solver from its minimum.
        self.handover = self._handover(sieve, found, estimate, chosen.point, folded)
        # A pass that only confirms the point needs neither a large band nor many draws.
        expected = found.loss + self._penalty(point) - gain
        is_proved = is_near and expected <= self.best.bound + allowed
        done = 0 if is_proved and found.holds_ties else self._passes + 1
        return self._plan(sieve.plan, estimate, least, chosen, done)

    def _plan(
        self, last: PassPlan, estimate: Estimate, least: Result, chosen: Result, done: int
    ) -> PassPlan:
        """For a pass at `chosen`. Its band and its draws grow with the passes `done`."""
        setting, point, before = self._setting, chosen.point, last.point
        # After a step across more than a band of kinks, the large band comes one pass earlier.
        crossed = self._in_rows(estimate.crossed(point))
        size = band_size(len(point.coef), is_slow=done + (crossed > last.size) >= _USUAL_PASSES)
        cells = self._cells(estimate.pieces, replace(least, point=point), replace(last, size=size))
        mobility = Mobility.fitted(estimate.pieces, least.point, setting, size)
        gain = self._value(estimate, before) - self._value(estimate, point)
        # A step from ties can gain little, although half of them cross their kinks.
        excess = max(gain, estimate.excess(point)) if gain > 0 else 0.0
        is_dense, infeasibility = done >= _USUAL_PASSES / 2, chosen.infeasibility
        return PassPlan(point, infeasibility, before, size, cells, mobility, is_dense, excess)

    def _value(self, estimate: Estimate, point: Point) -> float:
        return estimate.loss(point) + self._penalty(point)

    def _is_degenerate(self, estimate: Estimate, start: Point, end: Point) -> bool:
        """Whether the ties at a step's end are so many, or so heavy, that it must not be moved.

        Pieces also count if they tie on the scale of the step, and far outnumber those that an even
        density of residuals would put so near.
        """
        sizes, step = np.abs(estimate.pieces.residuals(end)), self._setting.distance(start, end)
        near = np.sum(sizes <= _NEARLY * step) - _UNEVEN * _NEARLY * np.sum(sizes <= step)
        is_tied, n_columns = self._tied(estimate.pieces, end), len(end.coef)
        # Just off their kinks, heavy pieces would be taken for a crowd that fills the next band.
        is_heavy = self._in_rows(estimate.own_jumps[is_tied].sum()) > band_size(n_columns)
        return is_heavy or is_degenerate(max(int(is_tied.sum()), int(near)), n_columns)

    def _in_rows(self, jump: float) -> float:
        """The number of average rows whose jumps have this sum."""
        return float(jump / self._setting.total_jump * self._setting.data.survey.n_rows)

    def _combined(self, sieve: Sieve, found: Sifted, estimate: Estimate, least: Result) -> Result:
        """A point that has the best of Newton's step and of the estimate's minimum, `least`."""
        value, newton = partial(self._value, estimate), self._newton(sieve, found)
        region, prior = self._model.region, newton.point
        if region.constraints is None:
            # Where the two agree, as at zeros, the searches must not bring older points back in.
            placed = partial(matched, like=least.point, chosen=prior.coef == least.point.coef)
            # The second search is that of parallel tangents (Shah, Buehler and Kempthorne, 1964).
            for start in filter(None, (sieve.plan.point, sieve.plan.before)):
                prior = searched(value, placed(start), prior, region)
        # Sampling error cannot be worth more than the whole loss, however far out a drawn row is.
        noise = min(estimate.noise(least), found.loss, self._bulk)
        point = shrunk(least.point, prior, value(prior) - value(least.point), noise)
        return replace(max(least, newton, key=lambda result: result.infeasibility), point=point)

    def _raise_bound(self, minorant: FoldedMinorant, start: Point) -> Folded:
        found = self._minimum(minorant.model, start, self._factor)
        if found.dual is not None:
            self._prove(found.bound, minorant.dual(found.dual), found.rounding)
        return minorant, found

    def _handover(
        self, sieve: Sieve, found: Sifted, estimate: Estimate, end: Point, folded: Folded | None
    ) -> State | None:
        """A start for Newton's method, if that suits the loss better. The step goes to `end`."""
        return None

    def _newton(self, sieve: Sieve, found: Sifted) -> Result:
        point, sums = sieve.plan.point, found.slopes()
        products = sieve.basis.applied(sums[:-2])
        loss, descent = min(found.loss, self._bulk), np.r_[sums[-1], 0, products]
        expansion = Expansion(loss, descent, found.hessian)
        quadratic = Quadratic(self._setting, point, sieve.width, expansion, scale_step=0.0)
        step = self._solve(quadratic.model, Point(point.coef))
        return replace(step, point=quadratic.step(step.point.coef)[0])

    def _estimate(self, sieve: Sieve, found: Sifted) -> Estimate:
        mean_residual = min(found.loss, self._bulk) / self._setting.total_jump
        return Estimate(found, sieve.plan.point, self._setting, mean_residual, self._reach)

    def _cells(self, pieces: Pieces, found: Result, plan: PassPlan) -> Cells:
        if found.dual is None:
            return plan.cells
        is_tied, units = self._tied(pieces, found.point), self._setting.frame.units
        return Cells.fitted(pieces[is_tied], found.dual[is_tied], units, plan.size)

    def _tied(self, pieces: Pieces, point: Point) -> Array:
        return np.abs(pieces.residuals(point)) <= self._setting.tie_width(point)
