"""Huber's loss at a positive scale, by Newton steps that a drawn sample can replace."""

from functools import partial

import numpy as np

from robustreg.compiler import Point
from robustreg.solvers.blocks._calibration import calibrated
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._frame import Rows, State
from robustreg.solvers.blocks._newton import NARROWING, NewtonFit, Step
from robustreg.solvers.blocks._passes import Asking, Together
from robustreg.solvers.blocks._probe import Findings, Probe
from robustreg.solvers.blocks._resampler import Resampler
from robustreg.solvers.blocks._search import SampledLine
from robustreg.solvers.blocks._smooth import best_scale

_COLLAPSED = 1e-2
"""A scale that falls to this share of the sample's is probably on its way to zero."""

_FAST = 30
"""While Newton's method works, each step gains this many times less than the one before."""

_QUADRATIC = 0.1
"""A step is taken as it is if the curvature over its length is within this share of the model's."""


class ResampledFit(NewtonFit):
    """Draws cost memory and time, so they begin only once the steps have proved poor."""

    _is_hard, _last_gain = False, np.inf
    _drawn: Draws | None = None

    def _ask(self, probe: Probe) -> Asking[Findings]:
        self._drawn = None
        if self._handed is None and not self._is_hard:
            return (yield probe)
        resampler = Resampler.of(self._setting, (probe.point, probe.scale), self._passes)
        found, self._drawn = yield Together([probe, resampler])
        return found

    def _step(self, point: Point, scale: float, found: Findings) -> Step:
        step = super()._step(point, scale, found)
        self._is_hard |= _FAST * step.gain > self._last_gain
        self._last_gain = step.gain
        return step

    def _partway(self, start: State, end: State, t: float) -> State:
        self._is_hard |= t < 1
        return super()._partway(start, end, t)

    def _shortened(self, start: State, end: State, found: Findings) -> State:
        """The step's end, or the minimum of the calibrated draws if that is better."""
        if self._hands_over(start, start[1]):
            return start
        if self._drawn is None:
            return super()._shortened(start, end, found)
        rows, model = calibrated(self._setting, self._drawn, start, found)
        line, self._drawn = SampledLine(rows, start, end), None
        if abs(2 * line.excess(1) - line.curvature) <= _QUADRATIC * line.curvature:
            return end
        least = self._minimum(model, start[0], self._factor)
        point, lowest = least.point, start[1] / NARROWING
        scale = best_scale(rows.loss, rows.residuals(point), self._setting.least_width(point))
        if self._hands_over(start, scale):
            return start
        other = point, scale
        if scale < lowest:
            other = self._partway(start, other, (start[1] - lowest) / (start[1] - scale))
        change = partial(self._change, rows, found, start)
        if change(end) <= change(other):
            return super()._shortened(start, end, found)
        gain = self._penalty(start[0]) - change(other)
        self._is_settled &= gain <= self._setting.inner.tol * self._bulk
        self._infeasibility = least.infeasibility
        return other

    def _hands_over(self, start: State, scale: float) -> bool:
        """Whether `scale` seems to be on its way to zero. The other method then takes `start`."""
        if not self._handed and scale < _COLLAPSED * self._setting.sample_scale(self._factor):
            self.handover = start
        return self.handover is not None

    def _change(self, rows: Rows, found: Findings, start: State, end: State) -> float:
        """About the objective at `end`, less the loss at `start`."""
        slope = self._along(found, start, end)[0]
        return slope + SampledLine(rows, start, end).excess(1) + self._penalty(end[0])
