"""Fitted quantiles along one feature."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes

from robustreg._data.axis import Axis
from robustreg._data.tables import index_of, read_column, read_table
from robustreg._support.arguments import probability
from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.plots._canvas import VERBATIM, canvas, feature_names, ink
from robustreg.plots._fits import LinearModel, by_name, has_transform, read_fits

_POINTS = 200
"""A curve is drawn through this many points."""

_MOST_LEVELS = 20
"""A feature with no more values than this may be a factor, which has none in between."""

Curves = tuple[Axis, int, Array, Array, Array]
"""X's columns, the feature's position, its readings, a grid of it, and each fit on that grid."""


def quantile_fan(
    fits: Any, X: Any, y: Any = None, *, feature: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Fitted quantiles along one feature, with the other features at their means.

    Through a pipeline or a formula the quantiles may be curves. There a column of integers is
    held at its median, and one of categories at its most common level.

    Parameters
    ----------
    fits : estimator, Pipeline or dict
        An estimator that was fitted to several quantiles, or a dict from each τ to its fit.
    X : array-like or data frame of shape (n_samples, n_features)
        The features, as the fits take them.
    y : array-like of shape (n_samples,), optional
        The response. If it is given, the points are drawn too, as they are.
    feature : hashable, optional
        The name or position of the feature. It may be left out if there is only one.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    models, given = read_fits(fits, "quantile_fan"), by_name(fits, "quantile_fan").values()
    if list(models) == [""]:
        raise SpecificationError(
            "quantile_fan: fits is a single fit. Give a dict from each τ to its fit, or an "
            "estimator that was fitted to a list of quantiles."
        )
    levels = np.array([probability(tau, "quantile_fan: a key of fits") for tau in models])
    is_curved = any(has_transform(f) or getattr(f, "noncrossing", None) == "sort" for f in given)
    columns, at, readings, grid, lines = (
        _curves([*given], X, feature) if is_curved else _lines([*models.values()], X, feature)
    )
    response = (
        None if y is None else read_column(y, "y", Axis(len(readings), index_of(X), "X", "row"))
    )
    levels, lines = np.sort(levels), lines[np.argsort(levels)]
    ax = canvas(ax)
    if response is not None:
        ax.scatter(readings, response, s=8, color=ink(), alpha=0.45, linewidths=0)
    for low, high in zip(lines[: len(lines) // 2], lines[::-1], strict=False):
        ax.fill_between(grid, low, high, color="C0", alpha=0.15, linewidth=0)
    for tau, line in zip(levels, lines, strict=True):
        ax.plot(grid, line, color="C0", linewidth=2 if tau == 0.5 else 1)
        end = grid[-1], line[-1]
        ax.annotate(
            f"τ = {tau:g}", end, (4, 0), textcoords="offset points", va="center", size="small"
        )
    ax.set_xlabel(feature_names(columns.names, [at], longest=60)[0], **VERBATIM)
    others = "held at typical values" if is_curved else "at their means"
    ax.set_ylabel("y" if columns.size == 1 else f"y (other features {others})")
    return ax


def _lines(models: list[LinearModel], X: Any, feature: Hashable | None) -> Curves:
    table = read_table(X, like=models[0].features)
    columns = table.columns if models[0].names is None else models[0].features
    at = _position(columns, feature)
    readings = dense(table.values[:, [at]]).ravel()
    ends = np.tile(table.values.mean(axis=0), (2, 1))
    ends[:, at] = readings.min(), readings.max()
    lines = [ends @ m.coef_for(columns, "quantile_fan: a fit") + m.intercept for m in models]
    return columns, at, readings, ends[:, at], np.array(lines)


def _curves(fits: list[Any], X: Any, feature: Hashable | None) -> Curves:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = Axis(len(frame.columns), frame.columns)
        at = _position(columns, feature)
        varied = frame.get_column(frame.columns[at])
        label = f"quantile_fan: feature {varied.name!r}"
        readings = read_column(varied.to_native(), label, Axis(len(frame)))
        grid = _grid(readings)
        held = [_typical(column, len(grid)) for column in frame.iter_columns()]
        held[at] = nw.new_series(varied.name, grid, backend=frame.implementation)
        if len(grid) <= _MOST_LEVELS:
            held[at] = held[at].cast(varied.dtype)
        probes = frame[[0] * len(grid)].with_columns(held).to_native()
    else:
        table = read_table(X)
        columns, at = table.columns, _position(table.columns, feature)
        readings = dense(table.values[:, [at]]).ravel()
        grid = _grid(readings)
        probes = np.tile(table.values.mean(axis=0), (len(grid), 1))
        probes[:, at] = grid
    lines = np.column_stack([fit.predict(probes) for fit in fits]).T
    return columns, at, readings, grid, lines


def _grid(readings: Array) -> Array:
    levels = np.unique(readings)
    return levels if len(levels) <= _MOST_LEVELS else np.linspace(levels[0], levels[-1], _POINTS)


def _typical(column: Any, length: int) -> Any:
    """One value of a column's own type, `length` times."""
    known = column.drop_nulls()
    if not len(known):
        return column[[0] * length]
    if column.dtype.is_float():
        return known[[0] * length] * 0 + known.mean()
    if column.dtype.is_integer():
        return known.sort()[[len(known) // 2] * length]
    return known.mode().sort()[[0] * length]


def _position(columns: Axis, feature: Hashable | None) -> int:
    if feature is None and columns.size > 1:
        raise SpecificationError(
            f"quantile_fan: feature is None, but X has {columns.size} columns. Name one."
        )
    return 0 if feature is None else columns.position(feature, "quantile_fan: feature")
