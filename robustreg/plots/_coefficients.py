"""Coefficients: of one fit or several, along a path, and as cross-validation chose them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from robustreg._support.arguments import instance
from robustreg._support.text import brief, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.path import Path
from robustreg.plots._canvas import (
    IN_LEGEND,
    VERBATIM,
    canvas,
    feature_names,
    ink,
    legend,
    short_names,
)
from robustreg.plots._fits import last_step, read_fits

_MOST_BARS = 25
_MOST_NAMED_LINES = 10

_BESIDE_BARS = 13
"""A legend with a longer name goes above the bars, since the features' names take room too."""

_SHORTEST_BAR = 0.01
"""A bar shorter than this share of the longest has its value written beside it."""


def coefficients(fits: Any, *, ax: Axes | None = None) -> Axes:
    """A bar for each coefficient, with its interval if the fit has one.

    Of more than 25 features, only those in use get a bar. If those are too many as well, or have
    no names, the coefficients are drawn as stems over their positions.

    Parameters
    ----------
    fits : Solution, estimator, Pipeline, Bootstrap, Inference, dict or Comparison
        A fit, or several by name. A `Bootstrap` or an `Inference` gets error bars. A pipeline
        shows the coefficients of its last step.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    named = read_fits(fits, "coefficients")
    features = next(iter(named.values())).features
    orders = [(fit, fit.order_for(features, "coefficients: a fit")) for fit in named.values()]
    coefs = np.array([fit.coef[order] for fit, order in orders])
    intervals = [None if fit.interval is None else fit.interval[order] for fit, order in orders]
    used = np.flatnonzero(coefs.any(axis=0))
    shown = (
        np.arange(features.size) if features.size <= _MOST_BARS or features.names is None else used
    )
    if 0 < len(shown) <= _MOST_BARS:
        ax = canvas(ax, (6.0, 1.5 + len(shown) * (0.14 + 0.08 * len(coefs))))
        intervals = [None if ends is None else ends[shown] for ends in intervals]
        handles = _bars(ax, coefs[:, shown], intervals, feature_names(features.names, shown))
        axis: Any = ax.xaxis
        zeros = features.size - len(shown)
        ax.set_xlabel(f"coefficient (the other {zeros} are zero)" if zeros else "coefficient")
    else:
        ax = canvas(ax)
        handles, axis = _stems(ax, coefs, intervals), ax.yaxis
    if levels := sorted({fit.confidence for fit in named.values() if fit.confidence}):
        shares = listing(levels, lambda level: f"{100 * level:g}%")
        axis.set_label_text(f"{axis.get_label_text()}, with {shares} intervals")
    if list(named) != [""]:
        labels = short_names(named)
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2}
        legend(ax, handles, labels, **(above if max(map(len, labels)) > _BESIDE_BARS else beside))
    return ax


def path(path: Path, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the scale. The ten that grow largest are named.

    Parameters
    ----------
    path : Path
        The result of `Problem.path`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    instance(path, Path, "path", "the result of Problem.path()")
    order, heights = np.argsort(path.scales), np.abs(path.coefs).max(axis=0)
    scales, coefs = path.scales[order], path.coefs[order]
    used = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)]
    named, rest = used[:_MOST_NAMED_LINES], used[_MOST_NAMED_LINES:]
    ax, marker = canvas(ax, (6.8, 3.6)), "o" if len(scales) == 1 else ""
    ax.axhline(0, color=ink(), linewidth=0.6)
    if len(rest):
        ax.plot(scales, coefs[:, rest], color=ink(), alpha=0.25, linewidth=0.7, marker=marker)
    if len(named):
        labels = feature_names(path.feature_names, named)
        lines = ax.plot(scales, coefs[:, named], marker=marker)
        legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    _logarithmic(ax, scales)
    ax.set(xlabel="scale of the set and the penalty", ylabel="coefficient")
    return ax


def cross_validation(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out loss against the scale, with a band of one standard error.

    Parameters
    ----------
    fitted : estimator, Pipeline or CrossValidation
        An estimator that was fitted with cross-validation, or its `cv_curve_`. For several
        quantiles or classes there is a curve for each.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    estimator = last_step(fitted)[0]
    found = getattr(estimator, "cv_curve_", fitted)
    curves = found if isinstance(found, list) else [found]
    if not curves or not all(hasattr(curve, "one_se") for curve in curves):
        raise SpecificationError(
            f"cross_validation: fitted is {brief(fitted)}, which has no cross-validation curve. "
            'Give an estimator that was fitted with scale="cv" or alpha="cv".'
        )
    ax, lines = canvas(ax), []
    for curve in curves:
        (line,) = ax.plot(curve.scales, curve.mean)
        band = curve.mean - curve.stderr, curve.mean + curve.stderr
        ax.fill_between(curve.scales, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        marks = [
            ax.plot(scale, curve.mean[curve.scales == scale][0], style, color=ink(), mfc=fill)[0]
            for scale, style, fill in [(curve.best, "o", ink()), (curve.one_se, "D", "none")]
        ]
        lines.append(line)
    classes = getattr(estimator, "classes_", ())
    names = classes if len(classes) == len(curves) else [repr(curve.loss) for curve in curves]
    labels = [*short_names(names, IN_LEGEND), "best", "one standard error"]
    legend(ax, [*lines, *marks], labels)
    _logarithmic(ax, np.concatenate([curve.scales for curve in curves]))
    ax.set(xlabel=curves[0].parameter, ylabel="held-out loss per sample")
    return ax


def _bars(ax: Axes, coefs: Array, intervals: list[Array | None], labels: list[str]) -> list[Any]:
    height, centers = 0.8 / len(coefs), np.arange(len(labels))
    bars = []
    for at, (coef, ends) in enumerate(zip(coefs, intervals, strict=True)):
        places = centers - 0.4 + (at + 0.5) * height
        bars.append(ax.barh(places, coef, height))
        if ends is not None:  # Not `xerr`: a percentile interval need not contain the estimate.
            ax.hlines(places, *ends.T, color=ink(), linewidth=1.2)
    ax.use_sticky_edges = False
    # In mixed units a bar can be too short to see, and must not pass for an exact zero.
    for coef, drawn in zip(coefs, bars, strict=True):
        is_hidden = (coef != 0) & (np.abs(coef) < _SHORTEST_BAR * np.abs(coefs).max())
        values = [
            f"{value:.3g}" if hidden else "" for value, hidden in zip(coef, is_hidden, strict=True)
        ]
        ax.bar_label(drawn, values, padding=3, fontsize="x-small")
    ax.axvline(0, color=ink(), linewidth=0.8)
    ax.set_yticks(centers, labels, **VERBATIM)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return bars


def _stems(ax: Axes, coefs: Array, intervals: list[Array | None]) -> list[Any]:
    ax.plot([0, coefs.shape[1] - 1], [0, 0], color=ink(), linewidth=0.8)
    dots = []
    for at, (coef, ends) in enumerate(zip(coefs, intervals, strict=True)):
        used = np.flatnonzero(coef)
        if ends is not None:
            ax.vlines(np.arange(len(coef)), *ends.T, color=f"C{at}", linewidth=3, alpha=0.25)
        ax.vlines(used, 0, coef[used], color=f"C{at}", linewidth=0.8, alpha=0.6)
        dots += ax.plot(used, coef[used], ".", color=f"C{at}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="position of the feature", ylabel="coefficient")
    return dots


def _logarithmic(ax: Axes, scales: Array) -> None:
    """A logarithmic axis, with room for a scale of zero if there is one."""
    if scales.all():
        ax.set_xscale("log")
        is_narrow = scales.max() <= 300 * scales.min()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif scales.any():
        ax.set_xscale("symlog", linthresh=scales[scales > 0].min(), linscale=0.4)
        ax.set_xlim(left=0)
