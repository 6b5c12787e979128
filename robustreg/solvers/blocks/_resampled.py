"""Newton steps that the minimum of a drawn and calibrated sample can replace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from robustreg._data.blocks import SUMMED
from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.errors import SolverError
from robustreg.solvers._certificate import Result
from robustreg.solvers.blocks._calibration import calibrated, drawn_rows
from robustreg.solvers.blocks._draws import FIRST_SEED, Draws
from robustreg.solvers.blocks._favored import Favored
from robustreg.solvers.blocks._fit import BlockFit
from robustreg.solvers.blocks._frame import BlockResult, Rows, State, between
from robustreg.solvers.blocks._newton import NewtonFit, Step
from robustreg.solvers.blocks._passes import Asking, Together
from robustreg.solvers.blocks._probe import Findings, Probe
from robustreg.solvers.blocks._resampler import Resampler
from robustreg.solvers.blocks._search import SampledLine, best_length, reflected
from robustreg.solvers.blocks._setting import Setting, box_width

_FAST = 30
"""While Newton's method works, each step gains this many times less than the one before."""

_WIDE = 700
"""Beyond this many columns, the draws take gigabytes."""

_BLOCKED = 0.25
"""A step that is cut to less than this share has met rows that its model lacks."""

_QUADRATIC = 0.1
"""A step is taken as it is if the curvature over its length is within this share of the model's."""


@dataclass
class Onset:
    """When the draws begin, which cost memory and time.

    That is once `patience` passes have led to steps that gained too little or were shortened. So 0
    means at once, and infinity never.
    """

    patience: float
    _poor: set[int] = field(default_factory=set)

    @property
    def is_due(self) -> bool:
        return len(self._poor) >= self.patience

    def count(self, pass_number: int) -> None:
        """The step from this pass was poor."""
        self._poor.add(pass_number)

    def hasten(self, pass_number: int) -> None:
        """The quadratic model of this pass was far off. That of the first often is."""
        if pass_number > 1 and self.patience < np.inf:
            self.patience = 0


class ResampledFit(NewtonFit):
    """What Huber's loss, expectiles and the logistic loss share."""

    _PATIENCE_IF_WIDE = 3  # Such a fit starts far away, but then seldom needs help.
    _last_gain = np.inf
    _drawn: Draws | None = None

    def __init__(self, setting: Setting, scale: float, after: BlockFit | None = None) -> None:
        super().__init__(setting, scale, after)
        patience = self._PATIENCE_IF_WIDE if self._model.n_features > _WIDE else 1
        self._onset = Onset(0 if self._handed else patience)

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        found = yield from super().run(start)
        self._drawn = None  # A path keeps its fits until the last has ended.
        return found

    def approach(self) -> Asking[tuple[BlockResult, bool]]:
        self._onset = Onset(np.inf)
        return super().approach()

    def _ask(self, probe: Probe) -> Asking[Findings]:
        if not self._onset.is_due:
            return (yield probe)
        found, self._drawn = yield Together([probe, self._resampler((probe.point, probe.scale))])
        return found

    def _resampler(self, state: State) -> Resampler:
        """It is fitted to the last draws, which are then let go."""
        setting, drawn, self._drawn = self._setting, self._drawn, None
        if drawn is None:
            rows, surplus = setting.sampled_rows, np.ones(1)
            counts = setting.data.survey.n_rows * rows.loss.layout.shares
        else:
            rows, surplus = drawn_rows(setting, drawn, drawn.represented), drawn.surplus
            counts = 1 / drawn.chances
        around, favored = self._drawn_around(rows, state), self._favored(rows, counts, state)
        return Resampler.of(setting, rows, counts, surplus, around, favored, self._seed)

    def _drawn_around(self, rows: Rows, state: State) -> State:
        """Where `Terms.reweighted` sets the chances. `rows` stand for all."""
        return state

    def _favored(self, rows: Rows, counts: Array, state: State) -> Favored | None:
        """Those of a pass at `state`. `rows` stand for all, each for its count."""
        return None

    @property
    def _seed(self) -> int:
        """That of the draws in the present pass."""
        return FIRST_SEED + self._passes

    def _step(self, point: Point, scale: float, found: Findings) -> Step:
        step = super()._step(point, scale, found)
        if _FAST * step.gain > self._last_gain:
            self._onset.count(self._passes)
        self._last_gain = step.gain
        return step

    def _partway(self, start: State, end: State, t: float) -> State:
        if t < 1:
            self._onset.count(self._passes)
        if t < _BLOCKED:
            self._onset.hasten(self._passes)
        return super()._partway(start, end, t)

    def _checked(self, start: State, end: State, found: Findings) -> State:
        """The best point on the way to the step's end, or to the calibrated draws' minimum."""
        if (drawn := self._drawn) is None:
            return super()._checked(start, end, found)
        rows, model = calibrated(self._setting, drawn, start, found)
        line = SampledLine(rows, start, end)
        is_quadratic = abs(2 * line.excess(1) - line.curvature) <= _QUADRATIC * line.curvature
        if is_quadratic and not self._falls_short(rows, start, end):
            return end
        searched = partial(self._searched, rows, drawn, found, start)
        t, change = searched(end, line, 1)
        if (least := self._least_of(model, start[0])) is None:
            return self._partway(start, end, t)
        other = self._state_at(least.point, rows, start)
        other_t, other_change = searched(other, SampledLine(rows, start, other), 0)
        if change <= other_change + self._rounding:
            return self._partway(start, end, t)
        self._is_settled &= -other_change <= self._setting.inner.tol * self._bulk
        self._infeasibility = max(self._infeasibility, least.infeasibility)
        return self._partway(start, other, other_t)

    def _least_of(self, local: Model, near: Point) -> Result | None:
        """None if the solver fails, since another step is at hand."""
        try:
            return self._minimum(local, self._start_for(local, near), self._factor, is_rough=True)
        except SolverError:
            return None

    def _searched(
        self,
        rows: Rows,
        drawn: Draws,
        found: Findings,
        start: State,
        end: State,
        line: SampledLine,
        known: float,
    ) -> tuple[float, float]:
        """The best share of a step, and about how much it adds to the objective.

        Up to the share `known`, the step comes from all the rows, so none is unseen.
        """
        unseen = self._unseen_loss(rows, drawn, start, end)
        slope, allowed = self._along(found, start, end)[0], unseen(known)

        def value(t: float) -> float:
            point = between(start[0], end[0], t)
            width = box_width(self._model, point) if self._is_boxed else None
            change = reflected(t * slope + line.excess(t, width), found.loss)
            return change + self._penalty(point) + (t > known) * max(unseen(t) - allowed, 0)

        t = best_length(value, longest=self._longest)
        t = t if value(t) < value(1) - self._rounding else 1.0
        return t, value(t) - value(0)

    @property
    def _rounding(self) -> float:
        """A change in the objective that is too small to see. The dual vector may still need it."""
        return SUMMED * ROUNDING * min(self.best.objective, self._bulk)

    @property
    def _longest(self) -> float:
        """The most multiples of a step that a search tries."""
        return 1.0

    def _falls_short(self, rows: Rows, start: State, end: State) -> bool:
        """Whether these rows ask for more than a step gives, although its model holds."""
        return False

    def _start_for(self, local: Model, point: Point) -> Point:
        """Where the search for the minimum of `local` begins."""
        return point

    def _state_at(self, least: Point, rows: Rows, start: State) -> State:
        """Where to go from `start`, if `least` is the minimum on these rows."""
        return least, box_width(self._model, least)

    def _unseen_loss(
        self, rows: Rows, drawn: Draws, start: State, end: State
    ) -> Callable[[float], float]:
        """What the rows that were not drawn may add, by the share of a step."""
        return lambda t: 0.0
