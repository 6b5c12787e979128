"""Each coefficient against the quantile, with its confidence band."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from robustreg._data.axis import Axis, feature_list
from robustreg._render.cards import feature_label
from robustreg._support.text import brief, count
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.plots._canvas import VERBATIM, ink

_MOST_PANELS, _PANELS_ACROSS = 24, 4

_TITLE_WIDTH = 28
"""A longer name is broken into lines, so that it stays over its own panel."""


def quantile_process(
    result: Any, *, features: Any = None, reference: Any = None, ax: Any = None
) -> Array:
    """Each coefficient against the quantile τ, in a panel of its own, with its pointwise band.

    A flat line means that the feature shifts the whole distribution of y. A sloping one means that
    it also changes the spread.

    Parameters
    ----------
    result : Inference or Bootstrap
        Of an estimator with a list of quantiles.
    features : str, int, list of them, or None
        The columns, or terms of a formula, to draw. By default, all of up to 24.
    reference : Inference or Bootstrap, optional
        Of a single fit to the same columns, such as least squares. Its estimate is drawn as a
        dashed line, and its interval as dotted ones.
    ax : matplotlib Axes, or a sequence with one for each panel, optional
        By default, there is a new figure.

    Returns
    -------
    ndarray of Axes, of shape (panels,)

    References
    ----------
    Koenker and Hallock (2001), Quantile regression, Journal of Economic Perspectives 15.
    """
    if getattr(result, "quantiles", None) is None or not hasattr(result, "interval"):
        raise SpecificationError(
            f"quantile_process: result is {_kind(result)}. Give what inference or bootstrap "
            "returns for an estimator with a list of quantiles."
        )
    terms = getattr(result, "term_names", None)
    columns = Axis(result.coef.shape[1], result.feature_names, terms=terms)
    shown = _positions(columns, features)
    lines = None if reference is None else _reference_lines(reference, columns, shown)
    axes, order = _panels(ax, len(shown)), np.argsort(result.quantiles)
    levels, bands = result.quantiles[order], result.interval[order]
    for panel, at in zip(axes, shown, strict=True):
        panel.fill_between(levels, *bands[:, at].T, color="C0", alpha=0.25, linewidth=0)
        panel.plot(levels, result.coef[order, at], ".-", color="C0")
        if lines is not None:
            for height, style in zip(lines[at], ("--", ":", ":"), strict=True):
                panel.axhline(height, color="C1", linestyle=style, linewidth=1)
        if np.prod(panel.get_ylim()) < 0:
            panel.axhline(0, color=ink(), linewidth=0.6)
        name = feature_label(columns.names, at)
        title = "\n".join(name[i : i + _TITLE_WIDTH] for i in range(0, len(name), _TITLE_WIDTH))
        panel.set_title(title, fontsize="medium", **VERBATIM)
        panel.set_xlabel("quantile τ")
    axes[0].set_ylabel(f"coefficient, {100 * result.confidence:g}% band")
    return axes


def _kind(value: Any) -> str:
    return f"the {type(value).__name__} of one fit" if hasattr(value, "interval") else brief(value)


def _positions(columns: Axis, features: Any) -> list[int]:
    label = "quantile_process: features"
    if features is not None:
        keys = feature_list([features] if np.isscalar(features) else features, label)
        return list(columns.positions(keys, label))
    if columns.size > _MOST_PANELS:
        raise SpecificationError(
            f"{label} is None, but there are {columns.size} columns. Name those to draw."
        )
    return list(range(columns.size))


def _reference_lines(reference: Any, columns: Axis, shown: list[int]) -> dict[int, list[float]]:
    """The estimate and the two ends, for each column that is shown."""
    label = "quantile_process: reference"
    if not hasattr(reference, "interval") or reference.coef.ndim != 1:
        raise SpecificationError(f"{label} must be the Inference or Bootstrap of a single fit.")
    own = Axis(len(reference.coef), reference.feature_names, "the reference")
    if columns.names is None or own.names is None:
        columns.expect(own.size, label)
        found = shown
    else:
        found = [own.position(columns.name(at), "quantile_process") for at in shown]
    pairs = zip(shown, found, strict=True)
    return {at: [reference.coef[its], *reference.interval[its]] for at, its in pairs}


def _panels(ax: Any, size: int) -> Array:
    if ax is not None:
        axes = np.ravel(np.array(ax, object))
        if len(axes) != size or not all(isinstance(one, Axes) for one in axes):
            raise SpecificationError(
                f"quantile_process: ax is {brief(ax)}, but there are {count(size, 'panel')}. Give "
                "a matplotlib Axes for each, or None."
            )
        return axes
    down = -(-size // _PANELS_ACROSS)
    across = -(-size // down)
    figure = plt.figure(figsize=(0.6 + 2.6 * across, 0.3 + 2.2 * down), layout="constrained")
    axes = np.array([figure.add_subplot(down, across, at + 1) for at in range(size)], object)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes
