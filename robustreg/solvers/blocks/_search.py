"""Choosing the point of the next pass from Newton's step and the minimum of an `Estimate`.

Newton's step has the curvature of all the rows, so its direction is good, but its length is poor
where the curvature changes fast. The estimate is right at any distance, but its minimum has a
sample's error in each of many directions. Along one line that error is small.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg.compiler import Point, Region
from robustreg.solvers.blocks._frame import between

_FURTHEST, _ACCURACY = 50, 0.005
"""A search may lengthen or shorten a step by this factor, and finds the length to this share."""


def searched(value: Callable[[Point], float], start: Point, end: Point, region: Region) -> Point:
    """The point of least value on the ray from `start` through `end`, clipped to the bounds."""

    def at(log_length: float) -> Point:
        point = between(start, end, np.exp(log_length))
        return Point(point.coef.clip(region.lower, region.upper), point.level)

    ends = -np.log(_FURTHEST), np.log(_FURTHEST)
    found = minimize_scalar(lambda t: value(at(t)), bounds=ends, options={"xatol": _ACCURACY})
    return at(found.x) if found.fun < value(end) else end


def shrunk(least: Point, prior: Point, gain: float, noise: float) -> Point:
    """The estimate's minimum, moved towards `prior` by the share of its gain that is noise.

    This is the estimator of James and Stein (1961).
    """
    return prior if gain <= noise else between(least, prior, noise / gain)
