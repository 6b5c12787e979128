"""A piecewise-linear loss, by passes that each bring more of the rows near the fit into a band.

A pass gives an `Estimate` of the loss. Its minimum is the next point, which is a vertex, so it
finds a fit at which very many rows tie and crosses a gap in y. Newton's step uses the curvature of
all the rows, and is taken instead wherever the estimate cannot tell that it is worse. Once the
minimum moves no row outside the band across its kink, a `Minorant` proves it.
"""

from dataclasses import replace

import numpy as np

from robustreg.compiler import Point
from robustreg.solvers._certificate import Result
from robustreg.solvers._critical import Critical
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._cells import Cells
from robustreg.solvers.blocks._fit import MOST_PASSES, BlockCritical, Fit
from robustreg.solvers.blocks._folding import Estimate, Minorant
from robustreg.solvers.blocks._frame import BlockResult
from robustreg.solvers.blocks._mobility import Mobility
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._probe import Expansion
from robustreg.solvers.blocks._quadratic import Quadratic
from robustreg.solvers.blocks._sieve import Located, Sieve, Sifted

_DOUBT = 2
"""A point is worse than an estimate's minimum if it loses this many times the estimate's noise."""


_CRITICAL_TOL, _MOST_CRITICAL_PASSES = 1e-3, 6
"""Among ties the critical scale is proved from above, until it seems to be within this share."""


class KinkedFit(Fit):
    _end: tuple[Sieve, Sifted] | None = None

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        setting = self._setting
        trial, cells, mobility = self._first(start)
        point = trial.point
        for done in range(MOST_PASSES):
            before, point = point, trial.point
            sieve = Sieve.at(setting, point, before, cells, mobility, done)
            found = yield sieve
            self._keep(point, found.loss, found.n_interpolated, trial.infeasibility)
            if not self._is_closed(found.loss):
                # A fit that may be stopped should have a bound to show, however poor.
                may_stop = done == MOST_PASSES - 1 or setting.settings.deadline < np.inf
                trial, cells, mobility = self._next(sieve, found, may_stop)
            if self._ends(found.loss):
                self._end = sieve, found
                break
        return self.best

    def critical(self) -> Asking[BlockCritical | None]:
        """A minorant's critical scale is exact if it holds the ties, and too high if it folds them.

        A better fit just below that scale then shows how the cells should lie.
        """
        if self._end is None:
            return None
        setting, null, (sieve, found) = self._setting, self.best.point, self._end
        cells, deadline = sieve.cells, setting.settings.deadline
        for done in range(_MOST_CRITICAL_PASSES):
            if done or setting.distance(sieve.point, null) > sieve.zero:
                sieve = Sieve.at(setting, null, null, cells, sieve.mobility, MOST_PASSES + done)
                found = yield sieve
            minorant = Minorant(sieve, found)
            critical = BlockCritical(minorant.pieces.model(setting.model), self.best, deadline)
            if not found.holds_ties and critical.scale:
                pieces = self._estimate(found).pieces
                scale = Critical(pieces.model(setting.model), deadline).scale
                if not done or critical.scale > (1 + _CRITICAL_TOL) * scale:
                    better = self._minimum(pieces, null, (1 - _CRITICAL_TOL) * scale)
                    cells = self._cells(pieces, replace(better, point=null), cells)
                    continue
            proof = self._minimum(minorant.pieces, null, critical.scale)
            if proof.dual is not None and setting.has_clear_rank:
                dual_of = minorant.dual(proof.dual)
                critical.null = replace(critical.null, bound=proof.bound, dual_of=dual_of)
            return critical
        return None

    def _estimate(self, found: Sifted) -> Estimate:
        return Estimate(found, min(found.loss, self._bulk) / self._setting.total_jump)

    def _first(self, start: Point | None) -> tuple[Result, Cells, Mobility]:
        setting = self._setting
        found = setting.sample_fit(self._factor, is_exact=True)
        vertex = Point(found.point.coef, setting.sample.intercept(found.point))
        sample = Located(setting.sampled_rows, vertex, setting.zero(vertex), Mobility())
        u = np.where(sample.distances > 0, sample.terms.high, sample.terms.low)
        if found.dual is not None:
            u += found.dual - u.sum(axis=0)
        cells = Cells.fitted(sample.pieces(sample.is_tied), u[sample.is_tied], setting.frame.units)
        point = self._first_point(found, start)
        every = sample.pieces(np.ones(u.shape, bool))
        return replace(found, point=point), cells, Mobility.fitted(every, point, setting)

    def _next(
        self, sieve: Sieve, found: Sifted, needs_bound: bool
    ) -> tuple[Result, Cells, Mobility]:
        """The next point and its cells. The bound is raised if this pass may have settled it."""
        setting, loss = self._setting, min(found.loss, self._bulk)
        estimate = self._estimate(found)
        least = self._minimum(estimate.pieces, sieve.point, self._factor)
        cells = self._cells(estimate.pieces, least, sieve.cells)
        mobility = Mobility.fitted(estimate.pieces, least.point, setting)
        objective = loss + self._penalty(sieve.point)
        is_near = estimate.unfolded(least.point) <= setting.settings.tol * objective
        if is_near or needs_bound:
            minorant = Minorant(sieve, found)
            if (
                bound := self._minimum(minorant.pieces, least.point, self._factor)
            ).dual is not None:
                self._prove(bound.bound, minorant.dual(bound.dual))
        if is_near or not found.holds_ties:
            return least, cells, mobility
        newton = self._newton(sieve, found, loss)
        values = [
            estimate.pieces.losses(p).sum() + self._penalty(p) for p in (newton.point, least.point)
        ]
        is_worse = values[0] - values[1] > _DOUBT * estimate.noise(least.point)
        return least if is_worse else newton, cells, mobility

    def _minimum(self, pieces: Pieces, start: Point, scale: float) -> Result:
        local = pieces.model(self._setting.model)
        found = Solver(local, self._setting.inner).solve(
            scale, local.point(start.coef, start.level)
        )
        return replace(found, point=Point(found.point.coef, local.intercept(found.point)))

    def _cells(self, pieces: Pieces, found: Result, otherwise: Cells) -> Cells:
        if found.dual is None:
            return otherwise
        is_tied = np.abs(pieces.residuals(found.point)) <= self._setting.zero(found.point)
        return Cells.fitted(pieces[is_tied], found.dual[is_tied], self._setting.frame.units)

    def _newton(self, sieve: Sieve, found: Sifted, loss: float) -> Result:
        sums = (found.band.folded + found.band.pieces.sides() + found.guessed).sum(axis=0)
        products = sums[:-2] if sieve.basis is None else sums[:-2] @ sieve.basis
        expansion = Expansion(loss, np.r_[sums[-1], 0, products], found.hessian)
        quadratic = Quadratic(self._setting, sieve.point, sieve.width, expansion)
        step = self._solve(quadratic.model, Point(sieve.point.coef))
        return replace(step, point=quadratic.step(step.point.coef)[0])
