"""The errors that a set describes, over all the features."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from robustreg._data.data import make_layout
from robustreg._data.design import design_of
from robustreg._data.tables import read_table
from robustreg._support.arguments import flag, instance, whole_number
from robustreg._support.matrices import dense
from robustreg._support.text import brief
from robustreg._support.types import EPSILON, Array
from robustreg.errors import SpecificationError
from robustreg.plots._canvas import VERBATIM, canvas, feature_names, ink, legend
from robustreg.sets import UncertaintySet, set_ops

_MOST_BARS = 25
"""More features than this are drawn as curves, as for a spectrum."""

_MOST_TICKS = 6


def learned_set(
    uncertainty: UncertaintySet,
    X: Any,
    *,
    n_patterns: int = 2,
    relative: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The root-mean-square error of each feature, and the patterns in which errors occur together.

    The patterns are the leading eigenvectors of the errors' second moment, each as long as the
    root of its eigenvalue. A fit can cancel a pattern that has a large share, by contrasting
    features. The sign of a pattern means nothing.

    Parameters
    ----------
    uncertainty : UncertaintySet
        A `Covariance`, as from `sizing.from_pairs` or `sizing.from_replicates`, or another set
        that says how large each feature's error typically is.
    X : array-like or data frame of shape (n_samples, n_features)
        The training features, which give the columns' names, order and spread.
    n_patterns : int, default 2
        The most patterns to draw. Uncorrelated errors have none.
    relative : bool, default True
        Whether to divide each feature's error by its standard deviation in X, so that units do
        not matter. A constant feature is then left blank.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    instance(uncertainty, UncertaintySet, "learned_set: uncertainty", "a set such as Covariance")
    n_patterns = whole_number(n_patterns, "learned_set: n_patterns", at_least=0)
    relative, table = flag(relative, "learned_set: relative"), read_table(X)
    sources = set_ops.noise(uncertainty, make_layout(table.columns, table.rows, table.values, None))
    if not sources:
        raise SpecificationError(
            f"learned_set: uncertainty is {brief(uncertainty)}, which does not say how large each "
            "feature's error typically is. Give a Covariance, or use set_and_ball."
        )
    size = table.columns.size
    units = design_of(table.values, None, True).spread if relative else np.ones(size)
    per_unit = sp.diags_array(1 / np.where(units > 0, units, np.inf))
    factor = sp.vstack([sp.csr_array(source.factor) for source in sources]) @ per_unit
    sizes = np.where(units > 0, np.sqrt((factor**2).sum(axis=0)), np.nan)
    is_correlated = (factor != 0).sum(axis=1).max() > 1
    patterns = _patterns(dense(factor), n_patterns) if is_correlated else np.empty((0, size))
    shares = (patterns**2).sum(axis=1) / np.nansum(sizes**2)
    patterns[:, units == 0] = np.nan

    ax = canvas(ax, (6.8, 1.6 + 0.26 * size if size <= _MOST_BARS else 3.6))
    draw = _as_bars if size <= _MOST_BARS else _as_curves
    handles = draw(ax, sizes, patterns, table.columns.names)
    label = "error ÷ the feature's standard deviation" if relative else "error"
    (ax.set_xlabel if size <= _MOST_BARS else ax.set_ylabel)(label)
    named = [f"pattern {at} ({share:.0%})" for at, share in enumerate(shares, 1)]
    legend(ax, handles, ["± root mean square", *named], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _patterns(factor: Array, most: int) -> Array:
    _, lengths, directions = np.linalg.svd(factor, full_matrices=False)
    is_real = lengths > max(factor.shape) * EPSILON * lengths[0]
    patterns = (lengths[:, None] * directions)[is_real][:most]
    return patterns * np.where(patterns.max(axis=1) < -patterns.min(axis=1), -1, 1)[:, None]


def _as_bars(ax: Axes, sizes: Array, patterns: Array, names: Any) -> list[Any]:
    places = np.arange(len(sizes))
    ax.use_sticky_edges = False
    band = ax.barh(places, 2 * sizes, left=-sizes, color=ink(), alpha=0.15)
    marks = [ax.plot(pattern, places, "o")[0] for pattern in patterns]
    ax.axvline(0, color=ink(), linewidth=0.6)
    ax.set_yticks(places, feature_names(names, places), **VERBATIM)
    ax.set_ylim(len(sizes) - 0.5, -0.5)
    return [band, *marks]


def _as_curves(ax: Axes, sizes: Array, patterns: Array, names: Any) -> list[Any]:
    places = np.arange(len(sizes))
    band = ax.fill_between(places, -sizes, sizes, color=ink(), alpha=0.15, linewidth=0)
    lines = [ax.plot(places, pattern, linewidth=1.2)[0] for pattern in patterns]
    ax.axhline(0, color=ink(), linewidth=0.6)
    if names is None:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("position of the feature")
    else:
        ticks = np.linspace(0, len(sizes) - 1, _MOST_TICKS).round()
        ax.set_xticks(ticks, feature_names(names, ticks), rotation=30, ha="right", **VERBATIM)
    return [band, *lines]
