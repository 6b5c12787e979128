"""The min-max problem, solved as it stands by scenario generation (Kelley's cutting planes).

The loss on one disturbed data set is convex in the fit, and is nowhere above the worst loss. So
each scenario that the adversary finds gives a tangent plane that lies below the min-max objective.
The least value of the highest plane is a lower bound, and the best fit so far gives an upper one.
The next fit lies part of the way from the best one to the planes' minimizer. Going the whole way
would take many more rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.limits import Limit
from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.compiler import Perturbation, parts_of
from robustreg.errors import SolverError
from robustreg.norms import norm_ops
from robustreg.verification._subject import TOLERANCE, Candidate, Subject

DIRECT_FEATURES = Limit(50, "features", "Verify a smaller problem too")
DIRECT_ROWS = Limit(5_000, "rows", "Verify a smaller problem too")
DIRECT_SEARCHED_ENTRIES = Limit(
    200, "variables (rows × columns) in each of many conic solves", "Verify on fewer rows"
)

_GAP = TOLERANCE / 2
"""The two bounds must come this near, which leaves half of the tolerance for all else."""

_TRUST_RADIUS = 10.0
"""The lower bound is taken over steps that change the objective by up to about this many times
its value. A convex function that cannot fall within them can hardly fall beyond them."""

_MOST_ROUNDS = 400


@dataclass(frozen=True, eq=False)
class DirectSolution:
    """The best fit found, its objective under the scenarios, and whether that is their least.

    The objective is a lower bound on the min-max value if `is_certain`. It is an upper bound only
    if the adversary found the worst case for that fit.
    """

    fit: Candidate
    value: float
    is_certain: bool
    n_scenarios: int


def solve_directly(
    subject: Subject,
    start: Candidate,
    second_opinion: Callable[[Candidate, float], Perturbation | None] = lambda fit, value: None,
) -> DirectSolution:
    """Minimize the worst loss plus the penalty. `start` affects only how long that takes.

    Before a fit is accepted with some value, `second_opinion` may give a worse scenario for it.
    """
    who, layout = "A direct min-max solve", subject.layout
    DIRECT_FEATURES.check(subject.n_features, who)
    DIRECT_ROWS.check(layout.n_rows, who)
    if not all(oracle.is_structured for oracle in subject.oracles):
        DIRECT_SEARCHED_ENTRIES.check(layout.n_rows * subject.n_features, who)
    planes = _Planes(subject, start)
    best = np.r_[np.where(subject.pinned, 0, start.coef), 0.0]
    planes.add(best)
    aimed_fall, is_certain = 0.0, False  # The fall in the objective that the next step aims for.
    for _ in range(_MOST_ROUNDS if np.isfinite(planes.objective(best)) else 0):
        value = planes.objective(best)
        scale = subject.scale(planes.fit(best), value)
        lowest, lower = planes.lowest(best, scale)
        if max(lower, 0) >= value - _GAP * scale:
            if (scenario := second_opinion(planes.fit(best), value)) is not None:
                planes.add(best, scenario)
            if is_certain := planes.objective(best) <= value + _GAP * scale / 10:
                break
            best = min(planes.points, key=planes.objective)
            continue
        aimed_fall = min(max(aimed_fall, _GAP * scale / 4), (value - lower) / 2)
        following = best + aimed_fall / (value - lower) * (lowest - best)
        planes.add(following)
        gain = planes.objective(best) - planes.objective(following)
        aimed_fall *= 4 if gain > aimed_fall / 2 else 1 if gain > 0 else 0.7
        best = following if gain > 0 else best
    return DirectSolution(
        planes.fit(best), planes.objective(best), bool(is_certain), len(planes.heights)
    )


class _Planes:
    """Tangent planes of the worst loss.

    A point holds the coefficients, and then the move of the fitted mean away from the start's.
    """

    def __init__(self, subject: Subject, start: Candidate) -> None:
        self._subject, self._start, self._residuals = subject, start, subject.residuals(start)
        self._X = dense(subject.X) - subject.design.means
        self._is_free = np.r_[~subject.pinned, subject.fit_intercept]
        self.points, self.slopes = np.zeros((2, 0, subject.n_features + 1))
        self.heights = np.zeros(0)

    def fit(self, point: Array) -> Candidate:
        moved = point[-1] - self._subject.design.means @ (point[:-1] - self._start.coef)
        return Candidate(point[:-1], float(self._start.intercept + moved))

    def add(self, point: Array, scenario: Perturbation | None = None) -> None:
        """The tangent at `point` under `scenario`, or else under the adversary's attack."""
        subject, coef = self._subject, point[:-1]
        residuals = self._residuals - self._X @ (coef - self._start.coef) - point[-1]
        if scenario is None:
            scenario = subject.perturbation(subject.adversary(coef).attack(residuals))
        rows, counted = subject.rows_of(scenario)
        moved = (residuals[scenario.rows] + scenario.shift(coef))[counted]
        loss = subject.loss.on(rows)
        pieces = (piece.toarray() for part in parts_of(scenario) for piece in part)
        disturbed, u = sum(pieces, self._X[scenario.rows])[counted], loss.subgradient(moved)
        self.points = np.vstack([self.points, point])
        self.slopes = np.vstack([self.slopes, -np.r_[u @ disturbed, u.sum()]])
        self.heights = np.r_[self.heights, loss.value(moved)]

    def objective(self, point: Array) -> float:
        """The highest plane, which at a point that has been added is the worst loss known."""
        return float(
            self._heights_at(point).max() + norm_ops.value(self._subject.penalty, point[:-1])
        )

    def lowest(self, center: Array, scale: float) -> tuple[Array, float]:
        """The minimizer of the planes plus the penalty around `center`, and their least value."""
        subject, units = self._subject, self._units(scale)
        step, worst, used = cp.Variable(len(center)), cp.Variable(), units * self._is_free
        coef = center[:-1] + cp.multiply(used[:-1], step[:-1])
        penalty, definitions = norm_ops.form(subject.penalty, coef / scale)
        constraints = [
            self._heights_at(center) / scale + (self.slopes * used / scale) @ step <= worst,
            cp.norm2(step) <= _TRUST_RADIUS,
            *definitions,
            *subject.bounds(coef, units[:-1]),
            *subject.constraints(coef),
        ]
        lower = conic.minimum(worst + penalty, constraints, "the least loss over the scenarios")
        if lower == np.inf:
            raise SolverError("Clarabel found no feasible fit near the claim's minimizer.")
        return center + used * step.value, scale * lower

    def _heights_at(self, point: Array) -> Array:
        return self.heights + ((point - self.points) * self.slopes).sum(axis=1)

    def _units(self, scale: float) -> Array:
        """For each unknown, a change that alters the objective by about `scale`."""
        subject = self._subject
        units = subject.loss.residual_size(scale) / np.r_[subject.column_units, 1]
        prices = np.abs(self.slopes).max(axis=0)
        if subject.penalty.is_absolute:
            prices[:-1] += norm_ops.subgradient(subject.penalty, (units * self._is_free)[:-1])
        return units / np.maximum(1, prices * units / scale)
