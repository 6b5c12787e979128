"""Line searches that need no pass.

Newton's step has the curvature of all the rows, so its direction is good, but its length is poor
where the curvature changes fast. A sample's estimate of the loss is right at any distance, but its
minimum has an error in each of many directions. Along one line that error is small.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._support.types import Array
from robustreg.compiler import Point, Region
from robustreg.solvers.blocks._frame import Rows, State, between
from robustreg.solvers.blocks._probe import LENGTHS
from robustreg.solvers.blocks._smooth import terms_for

_SHORTEST, LONGEST, _ACCURACY = 1e-12, 50.0, 0.005
"""The range of a search in multiples of the step, and the share to which it finds the length."""

_NEARLY_CONVEX = 1e-2
"""Rows that leave the curved part may lower a secant by this share of the steepest one."""


def best_length(value: Callable[[float], float], longest: float = LONGEST) -> float:
    """The positive length of least value. It is exactly 1 unless another is better."""
    ends, options = np.log([_SHORTEST, longest]), {"xatol": _ACCURACY}
    found = minimize_scalar(lambda log: value(np.exp(log)), bounds=ends, options=options)
    return float(np.exp(found.x)) if found.fun < value(1.0) else 1.0


def reflected(change: float, loss: float) -> float:
    """An estimated change in `loss`, which turns back where it would leave less than zero."""
    return max(change, -2 * loss - change)


def searched(value: Callable[[Point], float], start: Point, end: Point, region: Region) -> Point:
    """The point of least value on the ray from `start` through `end`, clipped to the bounds."""

    def at(length: float) -> Point:
        point = between(start, end, length)
        return Point(point.coef.clip(region.lower, region.upper), point.level)

    return at(best_length(lambda length: value(at(length))))


def matched(point: Point, like: Point, chosen: Array) -> Point:
    """`point`, with the `chosen` coefficients of `like`."""
    return Point(np.where(chosen, like.coef, point.coef), point.level)


def shrunk(least: Point, prior: Point, gain: float, noise: float) -> Point:
    """An estimate's minimum, moved towards `prior` by the share of its gain that is noise.

    This is the estimator of James and Stein (1961).
    """
    return prior if gain <= noise else between(least, prior, noise / gain)


def interpolated(along: Array, slope: float, curvature: float) -> Callable[[float], float] | None:
    """A smooth loss between its values at the `LENGTHS` of a step, if rows enter its curved part.

    A row of high leverage passes through that part within a tiny share of the step, and must stop
    there to be seen by the next Hessian. It adds a kink to the quadratic that the `slope` and
    `curvature` at the start give, which lies where the secants on its two sides meet.
    """
    excess = along - along[-1] - slope * LENGTHS - curvature * LENGTHS**2 / 2
    secants = np.diff(excess) / np.diff(LENGTHS)
    if (np.diff(secants) > _NEARLY_CONVEX * np.abs(secants).max()).any():
        return None

    def loss(t: float) -> float:
        is_beside = (t >= LENGTHS[:-1]) | (t <= LENGTHS[1:])
        is_beside[0] = True  # No secant lies beyond the step's end.
        lines = excess[:-1] + secants * (t - LENGTHS[:-1])
        return slope * t + curvature * t**2 / 2 + float(lines[is_beside].max())

    return loss


class SampledLine:
    """A smooth loss on some rows along a step, and its `curvature` at the start."""

    def __init__(self, rows: Rows, start: State, end: State) -> None:
        self._terms, self._r, self._scale = terms_for(rows), rows.residuals(start[0]), start[1]
        self._moved, self._scale_step = self._r - rows.residuals(end[0]), end[1] - start[1]
        # Rows that stay where the loss is linear add only rounding, which grows with their size.
        far = 2 * (np.abs(self._moved) + self._terms.linear_beyond(max(start[1], end[1])))
        self._r = self._r.clip(-far, far)
        u, curvatures = (v.sum(axis=0) for v in self._terms.derivatives(self._r, self._scale))
        self._descent = u @ self._moved + self._terms.scale_descent(u) * self._scale_step
        of_scale = self._scale_step * self._terms.scale_column(self._r, self._scale)
        self.curvature = float(curvatures @ (self._moved + of_scale) ** 2)
        self._first = self._value(0.0)

    def excess(self, length: float, scale: float | None = None) -> float:
        """How far the loss is above its tangent, after this share of the step.

        `scale` replaces the one that lies on the line.
        """
        return self._value(length, scale) - self._first + length * self._descent

    def _value(self, length: float, scale: float | None = None) -> float:
        scale = self._scale + length * self._scale_step if scale is None else scale
        return self._terms.value(self._r - length * self._moved, scale)
