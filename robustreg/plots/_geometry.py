"""Sets and unit balls for two features."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from robustreg._data.axis import Axis, feature_list
from robustreg._data.data import Layout
from robustreg._render.cards import feature_label
from robustreg._support.arguments import instance
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.plots._canvas import VERBATIM, canvas, ink
from robustreg.sets import UncertaintySet, set_ops
from robustreg.sets.set_ops import ColumnSet

_FLAT = 2e-4
"""An edge is split until the boundary is this close to it, relative to the shape's size."""

_FAR = 100.0
"""An unbounded shape is cut off this many times its size away, well outside the view."""

_MOST_SPLITS = 12

# Exact zeros matter, since a shape may be no more than a segment of an axis.
_QUADRANT = np.array([[1.0, 0], [1, 1], [0, 1]])
_PLANE = np.array([*_QUADRANT, [-1, 1], *-_QUADRANT, [1, -1], [1, 0]])


def column_sizes(
    uncertainty: UncertaintySet,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The pairs of column sizes (‖δ₁‖, ‖δ₂‖) that a column set allows.

    Parameters
    ----------
    uncertainty
        A column set on two features, or a sum of such sets. Sizes are per sample if its own are.
    features
        The names of the two features. A set that refers to names needs them.
    """
    axis = _two(features)
    instance(uncertainty, UncertaintySet, "uncertainty", "a set such as FeatureWise([1, 2])")
    if not all(isinstance(term, ColumnSet) for term in set_ops.summands(uncertainty)):
        raise SpecificationError(
            f"uncertainty is {brief(uncertainty)}, which does not limit columns by their sizes. "
            "Give a column set such as FeatureWise, or draw its unit_ball."
        )
    reach, unit = _reach(uncertainty, axis)
    exact, unlimited = norm_ops.free(reach, 2), norm_ops.pinned(reach, 2)

    def gauge(sizes: Array) -> float:
        limited = np.where(unlimited, 0, sizes)
        return (
            np.inf
            if sizes[exact].any()
            else norm_ops.dual_value(reach, limited)
            if limited.any()
            else 0
        )

    outline, extent = _outline(gauge, _QUADRANT)
    ax = canvas(ax, (3.6, 3.6))
    _draw(ax, np.vstack([[0, 0], outline]), "C1")
    ax.set(xlim=np.array([-0.04, 1.2]) * extent[0], ylim=np.array([-0.04, 1.2]) * extent[1])
    _label(ax, "error in {}" + unit, axis, "Allowed errors")
    return ax


def unit_ball(
    norm: Norm | UncertaintySet,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The coefficients at which a norm of two features, or a set's reach, is at most 1.

    A corner on an axis is what makes a fit sparse. `features` is as for `column_sizes`. The reach
    of a set that is sized per sample is drawn per sample too.
    """
    axis = _two(features)
    instance(norm, (Norm, UncertaintySet), "norm", "a norm such as L1(), or a set")
    bound, unit = (norm_ops.bind(norm, axis), "") if isinstance(norm, Norm) else _reach(norm, axis)
    # A slanted ball can reach far beyond the points where it crosses the axes.
    is_slanted = not bound.is_absolute and not norm_ops.flat(bound, 2).size
    widths = np.array([norm_ops.dual_value(bound, e) for e in np.eye(2)]) if is_slanted else None
    outline, extent = _outline(partial(norm_ops.value, bound), _PLANE, widths)
    ax = canvas(ax, (3.6, 3.6))
    _draw(ax, outline, "C0")
    ax.set(xlim=np.array([-1.2, 1.2]) * extent[0], ylim=np.array([-1.2, 1.2]) * extent[1])
    _label(ax, "coef of {}", axis, f"Regularizer ≤ 1{unit}")
    return ax


def set_and_ball(
    uncertainty: UncertaintySet,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """`column_sizes` beside `unit_ball`. Each shape is the polar of the other.

    The two panels are the `child_axes` of the result.

    Examples
    --------
    >>> import robustreg as rr
    >>> from matplotlib.figure import Figure
    >>> ax = rr.plots.set_and_ball(rr.FeatureWise([1, 2]), ax=Figure().subplots())
    >>> [panel.get_title() for panel in ax.child_axes]
    ['Allowed errors', 'Regularizer ≤ 1']
    """
    ax = canvas(ax, (6.4, 3.2))
    ax.set_axis_off()
    left, right = (ax.inset_axes((start, 0.0, 0.42, 0.94)) for start in (0.0, 0.58))
    column_sizes(uncertainty, features=features, ax=left)
    unit_ball(uncertainty, features=features, ax=right)
    return ax


def _two(features: Sequence[Hashable] | None) -> Axis:
    names = None if features is None else feature_list(features, "features")
    if names is not None and (len(names) != 2 or names[0] == names[1]):
        raise SpecificationError(f"features is {brief(features)}. Give two different names.")
    return Axis(2, names, "the plot (see its argument `features`)", "feature")


def _reach(uncertainty: UncertaintySet, features: Axis) -> tuple[Norm, str]:
    """The reach on a single row, where a size per sample is the total, and the unit's name."""
    kinds = {effect.per_sample for effect in set_ops.effects(uncertainty, None)}
    if len(kinds) > 1:
        raise SpecificationError(
            f"uncertainty is {brief(uncertainty)}, which mixes totals with sizes per sample, so "
            "its shape depends on the number of rows. Give them all in one way."
        )
    bound = set_ops.bind(uncertainty, Layout(features, Axis(1, None, "the plot", "row")))
    return norm_ops.bind(bound.reach(n_samples=1), Axis(2)), ", per sample" if True in kinds else ""


def _outline(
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
    # A common scale shows the true shape, unless it would flatten one feature to a line.
    shared = np.full(2, extent.max()) if extent.max() < 5 * extent.min() else extent
    return np.array(points) * units, shared


def _draw(ax: Axes, outline: Array, colour: str) -> None:
    for line in (ax.axhline, ax.axvline):
        line(0, color=ink(), linewidth=0.6, alpha=0.4)
    ax.fill(*outline.T, facecolor=to_rgba(colour, 0.3), edgecolor=colour, linewidth=2, zorder=3)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_box_aspect(1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _label(ax: Axes, template: str, features: Axis, title: str) -> None:
    ax.set_xlabel(template.format(feature_label(features.names, 0)), **VERBATIM)
    ax.set_ylabel(template.format(feature_label(features.names, 1)), **VERBATIM)
    ax.set_title(title, fontsize="medium")
