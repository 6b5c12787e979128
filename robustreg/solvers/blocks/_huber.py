"""Huber's loss, whose scale is zero where a fit passes through about half of the weight.

The loss is then ε times the mean absolute residual, and has no curvature for Newton's method. So a
fit goes by whichever method suits its scale, and turns to the other if the sample was wrong.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers._certificate import Result
from robustreg.solvers.blocks._band import Pieces
from robustreg.solvers.blocks._estimate import Estimate
from robustreg.solvers.blocks._favored import NearMisses
from robustreg.solvers.blocks._fit import BlockCritical, BlockFit, bulk_of
from robustreg.solvers.blocks._frame import BlockResult, Rows, State
from robustreg.solvers.blocks._histogram import scale_of
from robustreg.solvers.blocks._kinked import Folded, KinkedFit
from robustreg.solvers.blocks._minorant import FoldedMinorant
from robustreg.solvers.blocks._passes import Asking, Beside
from robustreg.solvers.blocks._probe import Findings, Linearized
from robustreg.solvers.blocks._resampled import ResampledFit
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._sieve import Sieve, Sifted
from robustreg.solvers.blocks._smooth import TAPER, best_scale

_SUSPECT = 1e-2
"""If the sample's scale is below this share of its loss, that of all the rows may be zero."""

_COLLAPSED = 1e-2
"""A scale that falls to this share of the sample's is probably on its way to zero."""

_AGREED = 2
"""Two scales agree if they are within this factor."""

_HELD_TAPER = 0.03
"""At a negligible scale the steps only seek a feasible dual vector, which this `TAPER` gives
sooner. At any other scale it would slow them."""

_AMPLIFIED = 100
"""A point that just misses very many ties can have a scale of this many times its error."""

_MOST_GROWTH = 1e4
"""The draws may multiply the scale by this. A longer step would take many passes to take back."""

_CONFIRMING = 2
"""A settled fit is proved within this many passes, unless its scale is hidden among the ties."""


class HuberFit:
    def __init__(self, setting: Setting, scale: float) -> None:
        self._setting, self._factor = setting, scale
        self._fits: list[BlockFit] = [_AtPositiveScale(setting, scale)]  # Those that still count.

    @property
    def result(self) -> BlockResult:
        results = [fit.result for fit in self._fits]
        proof = max(results, key=lambda result: result.bound)
        best = min(results, key=lambda result: result.objective)
        return replace(best, bound=proof.bound, dual_of=proof.dual_of)

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        if self._has_no_scale():
            self._fits = []
            yield from self._from_zero_scale(start)
        else:
            yield from self._from_positive_scale(start)
        return self.result

    def critical(self) -> Asking[BlockCritical | None]:
        return min(self._fits, key=lambda fit: fit.best.objective).critical()

    def _from_positive_scale(self, start: Point | None) -> Asking[None]:
        """A scale that seems to vanish may only be small, so both methods then share the passes."""
        (first,) = self._fits
        newton = Beside(first.run(start))
        yield from Beside.until(lambda: first.handover is not None, newton)
        if first.handover is not None:
            other = Beside(self._from_zero_scale(None, first))
            yield from Beside.until(lambda: any(f.is_proved for f in self._fits), newton, other)
            self._fits = [fit for fit in self._fits if fit.is_proved] or self._fits

    def _from_zero_scale(self, start: Point | None, after: BlockFit | None = None) -> Asking[None]:
        others, median = self._fits, _AtZeroScale(self._setting, self._factor, after)
        self._fits = [*others, median]
        yield from median.run(start)
        if median.handover is not None:
            newton = _AtPositiveScale(self._setting, self._factor, after=median)
            self._fits = [*others, newton]
            yield from newton.run()

    def _has_no_scale(self) -> bool:
        sample, point = self._setting.sample, self._setting.sample_fit(self._factor).point
        bulk = bulk_of(sample, sample.residuals(point))
        if not bulk:  # The sample is fitted exactly. So are all the rows, if y is constant.
            return self._setting.model.null_loss > 0
        return self._setting.sample_scale(self._factor) < _SUSPECT * bulk


@dataclass(frozen=True, eq=False)
class _Curved:
    """The rows that a pass found in the curved part of the loss, as its Hessian shows them."""

    setting: Setting
    point: Point
    scale: float
    hessian: Array

    def fit(self) -> Point:
        """Their least squares fit."""
        change = self.setting.change(self.setting.model.fit_intercept, False)
        products = self.scale * change.T @ self.hessian  # Of the whitened columns with all others.
        step = change @ np.linalg.lstsq(products @ change, self.scale * products[:, 1])[0]
        coef = self.point.coef + self.setting.basis.coef(step[2:])
        return Point(coef, self.point.level + step[0])


class _AtPositiveScale(ResampledFit):
    """Unless it was handed the fit, it offers a tested point once the scale seems to vanish."""

    _PATIENCE_IF_WIDE = 1  # It is the draws' minimum that shows a vanishing scale.
    _newton_scale = np.inf  # That at the end of the latest step.
    _has_vanished = False  # Whether the latest pass had a scale that was zero, or on its way there.
    _curved: _Curved | None = None

    def critical(self) -> Asking[BlockCritical | None]:
        """At a zero scale the gradient is one of many dual vectors, and may be far too large."""
        return None if self._has_vanished else (yield from super().critical())

    @cached_property
    def _collapsed(self) -> float:
        return _COLLAPSED * self._setting.sample_scale(self._factor)

    def _probed(
        self, point: Point, scale: float, last: State, dual: Linearized | None
    ) -> Asking[Findings]:
        found = yield from super()._probed(point, scale, last, dual)
        self._curved = _Curved(self._setting, point, scale, found.hessian)
        self._has_vanished = self._is_held(scale) or _AGREED * scale < last[1]
        return found

    def _taper(self, scale: float) -> float:
        return _HELD_TAPER if self._is_held(scale) else TAPER

    def _favored(self, rows: Rows, counts: Array, state: State) -> NearMisses:
        vertex = state[0] if self._curved is None else self._curved.fit()
        return NearMisses.of(vertex, state[1], rows)

    def _checked(self, start: State, end: State, found: Findings) -> State:
        self._newton_scale = end[1]
        if start[1] < self._collapsed:
            self._hand_over(start)
        checked = super()._checked(start, end, found)
        # The draws only estimate the share of ties, and so may hold a small scale back.
        is_growing = self._widest(start[1]) > _AGREED * start[1] and self._is_sharp(start[1])
        return end if is_growing and checked[1] < min(end[1], _AGREED * start[1]) else checked

    def _state_at(self, least: Point, rows: Rows, start: State) -> State:
        """Near zero the scale depends on the exact share of ties, which draws only estimate.

        So their minimum is passed over if Newton's step, from all the rows, speaks against it.
        """
        scale = best_scale(rows.loss, rows.residuals(least), self._setting.least_width(least))
        lowest = self._narrowest(start[1])
        if scale < self._collapsed:
            self._hand_over(start)
        if scale > _AGREED * self._widest(start[1]) and not self._is_held(start[1]):
            return start
        if scale > _MOST_GROWTH * start[1] and not self._is_held(start[1]):
            return self._partway(start, (least, scale), _MOST_GROWTH * start[1] / scale)
        if scale >= lowest:
            return least, scale
        if not self._is_falling(start):
            return start
        return self._partway(start, (least, scale), (start[1] - lowest) / (start[1] - scale))

    def _widest(self, scale: float) -> float:
        """The most that Newton's step from this scale allows the best one to be.

        Until more rows enter its curved part, the least loss at a scale σ is a + b/σ + c·σ. The
        step shows where that has its minimum, although it goes only part of the way.
        """
        left = 1 - 2 * max(self._newton_scale / scale - 1, 0)
        return scale / np.sqrt(left) if left > 0 else np.inf

    def _is_held(self, scale: float) -> bool:
        return scale < _AGREED * self._negligible_scale < np.inf

    def _is_falling(self, start: State) -> bool:
        """Whether Newton's step lowers the scale about as far as it may."""
        return self._newton_scale < _AGREED * self._narrowest(start[1])

    def _hand_over(self, start: State) -> None:
        if not self._handed and not self.handover and self._is_falling(start):
            self.handover = start


class _AtZeroScale(KinkedFit):
    """It hands over if too few rows tie, or if nothing shows that the ties hold the fit.

    The minorant's cells may be too coarse for that. At a negligible scale, Newton's method has the
    Gram matrix of all the ties.
    """

    _n_settled = 0  # The passes after which the estimate had nothing to gain.

    def _handover(
        self, sieve: Sieve, found: Sifted, estimate: Estimate, end: Point, folded: Folded | None
    ) -> State | None:
        setting, is_settled = self._setting, self._is_settled
        scale = scale_of(found.histogram, sieve.tie_width, setting.total_jump / 2)
        of_minorant = 0.0 if folded is None else self._scale_of(*folded)
        # The estimate is of the absolute residuals, whose minimum is Huber's only at a zero scale.
        self._is_settled = is_settled and not scale and not of_minorant
        # A scale that is not larger than the point's error may be on its way to zero.
        error, at_end = setting.distance(sieve.plan.point, end), setting.huber_scale(end)
        if self._has_many_ties(estimate.pieces, end):
            error *= _AMPLIFIED
        elif not scale and at_end > sieve.tie_width:
            return end, at_end  # Ties that do not hold the median's fit do not hold Huber's.
        elif is_settled:
            error = 0.0
        is_positive = min(scale, at_end) > max(error, sieve.tie_width)
        self._n_settled += is_settled
        # It waits until the vertex is exact, since Newton's method has no curvature to find it by.
        if is_positive or (is_settled and (of_minorant or self._n_settled > _CONFIRMING)):
            return end, max(scale, self._negligible_scale)
        return None

    def _scale_of(self, minorant: FoldedMinorant, found: Result) -> float:
        point = found.point
        r, least = minorant.pieces.residuals(point), self._setting.least_width(point)
        scale = best_scale(minorant.model.loss, r, least)
        return scale if scale > self._setting.zero(point) else 0.0

    def _has_many_ties(self, pieces: Pieces, point: Point) -> bool:
        """The scale is zero if 1 − 1/ε² of the weight ties. Whether over half of that does."""
        epsilon = self._setting.total_jump / 2
        share = np.ptp(pieces.slopes, axis=1) @ self._tied(pieces, point) / (2 * epsilon)
        return bool(share > (1 - 1 / epsilon**2) / 2)
