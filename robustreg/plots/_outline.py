"""The boundary of a convex shape in the plane, from its gauge."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._support.types import Array
from robustreg.norms import Norm, norm_ops
from robustreg.plots._plane import Plane

_FLAT = 2e-4
"""An edge is split until the boundary is this close to it, relative to the shape's size."""

_FAR = 100.0
"""An unbounded shape is cut off this many times its size away, well outside the view."""

_MOST_SPLITS = 12

# Exact zeros matter, since a shape may be no more than a segment of an axis.
QUADRANT = np.array([[1.0, 0], [1, 1], [0, 1]])
_PLANE = np.array([*QUADRANT, [-1, 1], *-QUADRANT, [1, -1], [1, 0]])


def ball_outline(norm: Norm, plane: Plane) -> tuple[Array, Array]:
    """The boundary of the unit ball of `norm` in `plane`, and its extent."""

    def gauge(pair: Array) -> float:
        return norm_ops.value(norm, plane.embed(pair))

    if norm.is_absolute:
        return trace(gauge, _PLANE)
    # A slanted ball can reach far beyond the points where it crosses the axes.
    if plane.features.size == 2 and not norm_ops.flat(norm, 2).size:
        widths = [norm_ops.dual_value(norm, plane.embed(e)) for e in np.eye(2)]
    else:
        widths = [_half_width(gauge, *axes) for axes in (np.eye(2), np.eye(2)[::-1])]
    return trace(gauge, _PLANE, np.array(widths))


def _half_width(gauge: Callable[[Array], float], along: Array, across: Array) -> float:
    """How far the ball extends along one axis, or infinity if it has no end or no area."""
    first, second = gauge(along), gauge(across)
    if not (0 < first < np.inf and 0 < second < np.inf):
        return np.inf
    # By the triangle inequality, the least value lies within these bounds.
    least = minimize_scalar(lambda t: gauge(along / first + t * across / second), bounds=(-2, 2))
    return 1 / (first * least.fun) if least.fun > 1 / _FAR else np.inf


def trace(
    gauge: Callable[[Array], float], corners: Array, half_widths: Array | None = None
) -> tuple[Array, Array]:
    """The boundary of {x : gauge(x) ≤ 1} in the directions between `corners`, and its extent.

    Each value may take a conic solve, so only the edges that are not yet flat are split.
    Without `half_widths`, the shape is taken to be widest on the axes.
    """
    along_axes = np.array([gauge(direction) for direction in np.eye(2)])
    is_proper = (along_axes > 0) & np.isfinite(along_axes)
    units = 1 / np.where(is_proper, along_axes, max(along_axes[is_proper], default=1.0))
    if half_widths is not None:
        units = np.where((half_widths > 0) & np.isfinite(half_widths), half_widths, units)

    def boundary(direction: Array) -> Array:
        return direction / max(gauge(direction * units), 1 / _FAR)

    def edge(a: Array, b: Array, start: Array, end: Array, splits: int) -> list[Array]:
        between = (a + b) / 2
        middle, chord = boundary(between), end - start
        twice_area = abs(chord[0] * (middle - start)[1] - chord[1] * (middle - start)[0])
        if splits == _MOST_SPLITS or twice_area <= _FLAT * np.hypot(*chord):
            return [middle, end]
        return [
            *edge(a, between, start, middle, splits + 1),
            *edge(between, b, middle, end, splits + 1),
        ]

    points = [boundary(corners[0])]
    for a, b in pairwise(corners):
        points += edge(a, b, points[-1], boundary(b), 0)
    widths = np.abs(points).max(axis=0)
    extent = units * np.where(widths > _FAR / 4, 2, np.maximum(widths, 1))
    return np.array(points) * units, common_scale(extent)


def common_scale(extent: Array) -> Array:
    """A common scale shows the true shape, unless it would flatten one feature to a line."""
    return np.full(2, extent.max()) if extent.max() < 5 * extent.min() else extent
