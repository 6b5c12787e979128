"""Sets and unit balls for two features."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._support.arguments import instance
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import Norm, norm_ops
from robustreg.plots._canvas import VERBATIM, canvas, feature_names, ink
from robustreg.plots._fits import set_of
from robustreg.plots._outline import QUADRANT, ball_outline, common_scale, trace
from robustreg.plots._plane import Plane, plane_of
from robustreg.problem import Problem, data_of
from robustreg.sets import UncertaintySet, set_ops
from robustreg.sets.set_ops import ColumnSet

_BESIDE_PREFIX = 14
"""A longer name gets a line of its own in an axis label."""


def column_sizes(
    uncertainty: UncertaintySet | Problem,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The pairs of column sizes (‖δ₁‖, ‖δ₂‖) that a column set allows.

    Parameters
    ----------
    uncertainty : UncertaintySet or Problem
        A column set or a sum of such sets, or a problem that has one. Sizes are per sample if the
        set's own are.
    features : pair of hashables, optional
        The names or positions of the two features to draw. It may be left out if there are only
        two, and the declaration names none.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    region, columns = _declared(uncertainty, "uncertainty")
    if not _limits_columns(region):
        raise SpecificationError(
            f"uncertainty is {brief(region)}, which does not limit columns by their sizes. "
            "Give a column set such as FeatureWise, or use set_and_ball."
        )
    reach, plane, unit = _norm_in_plane(region, features, columns)
    size = plane.features.size
    exact, unlimited = norm_ops.free(reach, size), norm_ops.pinned(reach, size)

    def gauge(pair: Array) -> float:
        sizes = plane.embed(pair)
        if sizes[exact].any():
            return np.inf
        sizes[unlimited] = 0
        return norm_ops.dual_value(reach, sizes) if sizes.any() else 0

    outline, extent = trace(gauge, QUADRANT)
    ax = canvas(ax, (3.6, 3.6))
    _draw(ax, np.vstack([[0, 0], outline]), "C1", np.outer(extent, [-0.04, 1.2]))
    _label(ax, "error in", plane, f"Allowed errors{unit}")
    return ax


def unit_ball(
    norm: Norm | UncertaintySet | Problem,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The pairs of coefficients at which a norm, or a set's reach, is at most 1.

    The coefficients of any other features are zero. A corner on an axis is what makes a fit sparse.

    Parameters
    ----------
    norm : Norm, UncertaintySet or Problem
        A norm, a set, or a problem that has a set. The reach of a set that is sized per sample is
        drawn per sample too.
    features : pair of hashables, optional
        The names or positions of the two features to draw. It may be left out if there are only
        two, and the declaration names none.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    declared, columns = (norm, None) if isinstance(norm, Norm) else _declared(norm, "norm")
    bound, plane, unit = _norm_in_plane(declared, features, columns)
    outline, extent = ball_outline(bound, plane)
    ax = canvas(ax, (3.6, 3.6))
    _draw(ax, outline, "C0", np.outer(extent, [-1.2, 1.2]))
    _label(ax, "coef of", plane, f"Regularizer ≤ 1{unit}")
    return ax


def set_and_ball(
    uncertainty: UncertaintySet | Problem,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The errors that a set allows two features, beside the `unit_ball` of its reach.

    Each shape is the polar of the other. For a column set the first is `column_sizes`. For any
    other set it is the errors that may be added to every row at once.

    Parameters
    ----------
    uncertainty : UncertaintySet or Problem
        A set, or a problem that has one.
    features : pair of hashables, optional
        The names or positions of the two features to draw. It may be left out if there are only
        two, and the declaration names none.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. The two panels are its `child_axes`.

    Examples
    --------
    >>> import robustreg as rr
    >>> from matplotlib.figure import Figure
    >>> noise = rr.FeatureWise({"air_flow": 1, "water_temp": 2, "acid": 3})
    >>> ax = rr.plots.set_and_ball(noise, features=["acid", "air_flow"], ax=Figure().subplots())
    >>> [panel.get_title() for panel in ax.child_axes]
    ['Allowed errors', 'Regularizer ≤ 1']
    """
    region = _declared(uncertainty, "uncertainty")[0]
    ax = canvas(ax, (6.4, 3.2))
    ax.set_axis_off()
    left, right = (ax.inset_axes((start, 0.0, 0.4, 0.94)) for start in (0.0, 0.6))
    errors = column_sizes if _limits_columns(region) else _common_errors
    errors(uncertainty, features=features, ax=left)
    unit_ball(uncertainty, features=features, ax=right)
    return ax


def _common_errors(uncertainty: Any, *, features: Any, ax: Axes) -> Axes:
    """The polar of the reach's unit ball, whose boundary consists of the reach's subgradients."""
    region, columns = _declared(uncertainty, "uncertainty")
    reach, plane, _ = _norm_in_plane(region, features, columns)
    points = ball_outline(reach, plane)[0]
    outline = np.array([norm_ops.subgradient(reach, plane.embed(x))[plane.pair] for x in points])
    widths = np.abs(outline).max(axis=0)
    extent = common_scale(np.where(widths > 0, widths, widths.max() or 1))
    _draw(ax, outline, "C1", np.outer(extent, [-1.2, 1.2]))
    _label(ax, "error in", plane, "Allowed errors in a row")
    return ax


def _declared(source: Any, label: str) -> tuple[UncertaintySet, Axis | None]:
    """A set, and the columns that it is for if they are known."""
    if isinstance(source, Problem):
        return set_of(source, label), data_of(source).table.columns
    expected = "a set such as FeatureWise([1, 2]), or a Problem"
    return instance(source, UncertaintySet, label, "a norm, " * (label == "norm") + expected), None


def _limits_columns(region: UncertaintySet) -> bool:
    return all(isinstance(term, ColumnSet) for term in set_ops.summands(region))


def _norm_in_plane(
    declared: Norm | UncertaintySet, features: Any, columns: Axis | None
) -> tuple[Norm, Plane, str]:
    """A norm or a set's reach, bound to all its features; the two to draw; and the unit's name."""
    if isinstance(declared, Norm):
        plane = plane_of(partial(norm_ops.bind, declared), features, columns)
        return norm_ops.bind(declared, plane.features), plane, ""
    # A box is the same in total as per sample, so it goes with either.
    kinds = {e.per_sample for e in set_ops.effects(declared, None) if not e.is_box}
    if len(kinds) > 1:
        raise SpecificationError(
            f"uncertainty is {brief(declared)}, which mixes totals with sizes per sample, so "
            "its shape depends on the number of rows. Give them all in one way."
        )

    def on_one_row(axis: Axis) -> UncertaintySet:
        return set_ops.bind(declared, Layout(axis, Axis(1, None, "the plot", "row")))

    plane = plane_of(on_one_row, features, columns)
    # On a single row, a size per sample is the total.
    reach = norm_ops.bind(on_one_row(plane.features).reach(n_samples=1), Axis(plane.features.size))
    return reach, plane, ", per sample" if True in kinds else ""


def _draw(ax: Axes, outline: Array, colour: str, limits: Array) -> None:
    for line in (ax.axhline, ax.axvline):
        line(0, color=ink(), linewidth=0.6, alpha=0.4)
    ax.fill(*outline.T, facecolor=to_rgba(colour, 0.3), edgecolor=colour, linewidth=2, zorder=3)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlim=limits[0], ylim=limits[1], box_aspect=1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _label(ax: Axes, prefix: str, plane: Plane, title: str) -> None:
    names = feature_names(plane.features.names, plane.pair)
    space = "\n" if max(map(len, names)) > _BESIDE_PREFIX else " "
    ax.set_xlabel(prefix + space + names[0], **VERBATIM)
    ax.set_ylabel(prefix + space + names[1], **VERBATIM)
    ax.set_title(title, fontsize="medium")
