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
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._cells import Cells
from robustreg.solvers.blocks._fit import MOST_PASSES, Fit
from robustreg.solvers.blocks._folding import Estimate, Minorant
from robustreg.solvers.blocks._frame import BlockResult
from robustreg.solvers.blocks._mobility import Mobility
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._probe import Expansion
from robustreg.solvers.blocks._quadratic import Quadratic
from robustreg.solvers.blocks._sieve import Located, Sieve, Sifted

_DOUBT = 2
"""A point is worse than an estimate's minimum if it loses this many times the estimate's noise."""


class KinkedFit(Fit):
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
                excess = found.loss + self._penalty(point) - self.best.objective
                if found.holds_ties and excess <= setting.settings.tol * self.best.objective:
                    self.local = Minorant(sieve, found).pieces.model(setting.model)
                break
        return self.best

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
        estimate = Estimate(found, loss / setting.total_jump)
        least = self._minimum(estimate.pieces, sieve.point)
        cells = self._cells(estimate.pieces, least, sieve.cells)
        mobility = Mobility.fitted(estimate.pieces, least.point, setting)
        objective = loss + self._penalty(sieve.point)
        is_near = estimate.unfolded(least.point) <= setting.settings.tol * objective
        if is_near or needs_bound:
            minorant = Minorant(sieve, found)
            if (bound := self._minimum(minorant.pieces, least.point)).dual is not None:
                self._prove(bound.bound, minorant.dual(bound.dual))
        if is_near or not found.holds_ties:
            return least, cells, mobility
        newton = self._newton(sieve, found, loss)
        values = [
            estimate.pieces.losses(p).sum() + self._penalty(p) for p in (newton.point, least.point)
        ]
        is_worse = values[0] - values[1] > _DOUBT * estimate.noise(least.point)
        return least if is_worse else newton, cells, mobility

    def _minimum(self, pieces: Pieces, start: Point) -> Result:
        local = pieces.model(self._setting.model)
        found = self._solve(local, local.point(start.coef, start.level))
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
