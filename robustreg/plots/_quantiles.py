"""Fitted quantiles along one feature."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robustreg._data.design import dense
from robustreg._data.tables import read_column, read_table
from robustreg._render.cards import feature_label
from robustreg._support.arguments import probability
from robustreg.errors import SpecificationError
from robustreg.plots._canvas import VERBATIM, canvas, ink
from robustreg.plots._fits import read_fits


def quantile_fan(
    fits: Any, X: Any, y: Any = None, *, feature: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Fitted quantiles along one feature, with the other features at their means.

    Parameters
    ----------
    fits
        An estimator that was fitted to several quantiles, or a dict from each τ to its fit.
    X, y
        The data. If y is given, its points are drawn too, as they are.
    feature
        The name or position of the feature. It may be left out if there is only one.
    """
    named = read_fits(fits, "quantile_fan")
    if list(named) == [""]:
        raise SpecificationError(
            "quantile_fan: fits is a single fit. Give a dict from each τ to its fit, or an "
            "estimator that was fitted to a list of quantiles."
        )
    by_level = {probability(tau, "quantile_fan: a key of fits"): fit for tau, fit in named.items()}
    levels = sorted(by_level)
    features = by_level[levels[0]].features
    table = read_table(X, like=features)
    features = table.columns if features.names is None else features
    if feature is None and features.size > 1:
        raise SpecificationError(
            f"quantile_fan: feature is None, but X has {features.size} columns. Name one."
        )
    at = 0 if feature is None else features.position(feature, "quantile_fan: feature")
    readings = dense(table.values[:, [at]]).ravel()
    response = None if y is None else read_column(y, "y", table.rows)
    ends = np.tile(table.values.mean(axis=0), (2, 1))
    ends[:, at] = readings.min(), readings.max()
    lines = [
        ends @ by_level[tau].coef_for(features, "quantile_fan: a fit") + by_level[tau].intercept
        for tau in levels
    ]
    ax = canvas(ax)
    if response is not None:
        ax.scatter(readings, response, s=8, color=ink(), alpha=0.45, linewidths=0)
    for low, high in zip(lines[: len(lines) // 2], reversed(lines), strict=False):
        ax.fill_between(ends[:, at], low, high, color="C0", alpha=0.15, linewidth=0)
    for tau, line in zip(levels, lines, strict=True):
        ax.plot(ends[:, at], line, color="C0", linewidth=2 if tau == 0.5 else 1)
        end = ends[1, at], line[1]
        ax.annotate(
            f"τ = {tau:g}", end, (4, 0), textcoords="offset points", va="center", size="small"
        )
    ax.set_xlabel(feature_label(features.names, at), **VERBATIM)
    ax.set_ylabel("y" if features.size == 1 else "y (lines: other features at their means)")
    return ax
