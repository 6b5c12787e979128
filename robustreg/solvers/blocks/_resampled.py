"""Newton steps that the minimum of a drawn and calibrated sample can replace."""

from functools import partial

import numpy as np

from robustreg.compiler import Point
from robustreg.solvers._separation import may_be_separable
from robustreg.solvers.blocks._calibration import calibrated
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._frame import Rows, State
from robustreg.solvers.blocks._newton import NewtonFit, Step
from robustreg.solvers.blocks._passes import Asking, Together
from robustreg.solvers.blocks._probe import Findings, Probe
from robustreg.solvers.blocks._resampler import Resampler
from robustreg.solvers.blocks._search import SampledLine
from robustreg.solvers.blocks._separable import nearly_separates

_FAST = 30
"""While Newton's method works, each step gains this many times less than the one before."""

_QUADRATIC = 0.1
"""A step is taken as it is if the curvature over its length is within this share of the model's."""

_WHOLLY = 1e-3
"""A sample whose least loss is below this share of the current one is wholly separable."""


class ResampledFit(NewtonFit):
    """For Huber's loss, and the logistic loss without a box.

    Draws cost memory and time. They begin after a handover, or once more than `_tolerated` passes
    have led to steps that gained too little or were shortened.
    """

    _tolerated = 2  # A wide logistic fit starts far away, but then needs no help.
    _poor: frozenset[int] = frozenset()
    _last_gain, _boost = np.inf, 1.0
    _may_draw = True
    _drawn: Draws | None = None

    def _ask(self, probe: Probe) -> Asking[Findings]:
        self._drawn = None
        if not (self._may_draw and (len(self._poor) > self._tolerated or self._handed)):
            return (yield probe)
        state = probe.point, probe.scale
        resampler = Resampler.of(self._setting, state, self._boost, self._passes)
        found, drawn = yield Together([probe, resampler])
        self._drawn, self._boost = drawn, resampler.next_boost(drawn)
        return found

    def _step(self, point: Point, scale: float, found: Findings) -> Step:
        step = super()._step(point, scale, found)
        if _FAST * step.gain > self._last_gain:
            self._poor |= {self._passes}
        self._last_gain = step.gain
        return step

    def _partway(self, start: State, end: State, t: float) -> State:
        if t < 1:
            self._poor |= {self._passes}
        return super()._partway(start, end, t)

    def _stretch(self, point: Point, found: Findings) -> float:
        return super()._stretch(point, found) if self._drawn is None else 1.0

    def _checked(self, start: State, end: State, found: Findings) -> State:
        """The step's end, or the minimum of the calibrated draws if that is better."""
        drawn, self._drawn = self._drawn, None
        if drawn is None or nearly_separates(found.margins):
            return super()._checked(start, end, found)
        rows, model = calibrated(self._setting, drawn, start, found)
        line = SampledLine(rows, start, end)
        if abs(2 * line.excess(1) - line.curvature) <= _QUADRATIC * line.curvature:
            return end
        least = self._minimum(model, start[0], self._factor, is_rough=True)
        other = self._state_at(least.point, rows, start)
        change = partial(self._change, rows, found, start)
        # A leap along a separating direction would close the gap, and hide the lack of a minimum.
        own = model.point(least.point.coef, least.point.level)
        is_separable = may_be_separable(model.scaled(self._factor), own)
        # If only some of its rows are, later samples will be the same, and as slow to solve.
        self._may_draw = not is_separable or least.objective < _WHOLLY * found.loss
        if is_separable or change(end) <= change(other):
            return super()._checked(start, end, found)
        self._is_settled &= -change(other) <= self._setting.inner.tol * self._bulk
        self._infeasibility = least.infeasibility
        return other

    def _state_at(self, least: Point, rows: Rows, start: State) -> State:
        """Where to go from `start`, if `least` is the minimum on these rows."""
        return least, start[1]

    def _change(self, rows: Rows, found: Findings, start: State, end: State) -> float:
        """About how much higher the objective is at `end`."""
        slope, excess = self._along(found, start, end)[0], SampledLine(rows, start, end).excess(1)
        return slope + excess + self._penalty(end[0]) - self._penalty(start[0])
