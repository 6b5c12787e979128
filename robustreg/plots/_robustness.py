"""What the adversary does, and what it costs to be ready for it."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from robustreg._support.arguments import instance, numbers
from robustreg._support.text import listing
from robustreg._support.types import Array
from robustreg.compiler import Perturbation, parts_of
from robustreg.plots._canvas import (
    IN_LEGEND,
    VERBATIM,
    canvas,
    feature_names,
    ink,
    legend,
    short_names,
)
from robustreg.plots._fits import fits_on, set_of
from robustreg.problem import Problem
from robustreg.solution import Solution

_MOST_COLUMNS = 20

_MOST_CELLS = 150
"""A strip has no more cells than this, so that each is wider than a pixel."""


def disturbance(worst: Solution | Perturbation, *, ax: Axes | None = None) -> Axes:
    """The worst-case disturbance as a heat map, with a strip for each column of X.

    Columns have their own units, so each strip is coloured relative to its own largest error, which
    is written beside it. Of more than 150 rows, a cell shows the largest error among several.

    Parameters
    ----------
    worst : Solution or Perturbation
        A perturbation, or a solution, whose worst case is then shown. Of more than 20 columns,
        the 20 most disturbed are drawn. If y is disturbed, it gets a strip too.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    instance(worst, (Solution, Perturbation), "worst", "a Solution or a Perturbation")
    worst = worst.worst_case() if isinstance(worst, Solution) else worst
    n_rows, n_columns = worst.shape

    def column(at: int) -> np.ndarray:
        return worst.response - worst.shift(np.eye(1, n_columns, at)[0])

    shown = list(range(n_columns))
    if n_columns > _MOST_COLUMNS:
        moved = [piece.right.any(axis=0) for part in parts_of(worst) for piece in part]
        disturbed = np.flatnonzero(np.any(moved, axis=0)).tolist() or shown[:_MOST_COLUMNS]
        disturbed.sort(key=lambda at: -np.linalg.norm(column(at)))
        shown = sorted(disturbed[:_MOST_COLUMNS])
    strips = list(zip(feature_names(worst.feature_names, shown), map(column, shown), strict=True))
    strips += [("y", worst.response)] if worst.response.any() else []
    labels, values = zip(*strips, strict=True)
    ax = canvas(ax, (6.0, 2.2 + 0.22 * len(strips)))
    largest = np.abs(values).max(axis=1)
    cells, edges = _pooled(np.array(values) / np.where(largest, largest, 1)[:, None])
    mesh = ax.pcolormesh(
        edges - 0.5, np.arange(len(strips) + 1) - 0.5, cells, cmap="RdBu_r", vmin=-1, vmax=1
    )
    ax.set_ylim(len(strips) - 0.5, -0.5)
    sizes = ax.secondary_yaxis("right")
    sizes.set_yticks(range(len(strips)), [f"{size:.4g}" for size in largest])
    sizes.set_ylabel("largest error")
    ax.figure.colorbar(
        mesh, ax=ax, label="error ÷ largest", ticks=[-1, 0, 1], location="bottom", shrink=0.5
    )
    ax.set_yticks(range(len(labels)), labels, **VERBATIM)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(lambda at, _: str(worst.rows[int(at)]) if 0 <= at < n_rows else "")
    part = "" if len(shown) == n_columns else f", {len(shown)} of {n_columns} columns"
    ax.set_xlabel("row")
    ax.set_title(f"Worst case (loss {worst.loss:.4g}{part})", fontsize="medium")
    return ax


def price_of_robustness(
    problem: Problem, scales: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The loss on the data as it is against the worst loss, for fits that guard more and more.

    Each point is the fit for a multiple of the problem's set, judged under the set itself. A
    penalty shapes every fit but is in neither loss, so the robust fit need not then be the lowest.

    Parameters
    ----------
    problem : Problem
        A problem that has a set.
    scales : array-like of shape (n_scales,), optional
        The multiples. By default they run from 0, which ignores the set, to 1.5.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    uncertainty = set_of(problem, "price_of_robustness")
    multiples = np.sort(_scales(scales, np.arange(16) / 10))
    attacked = problem.replace(penalty=None)
    judges = attacked.replace(uncertainty=None), attacked
    fits = [problem.replace(uncertainty=c * uncertainty if c else None).solve() for c in multiples]
    losses = np.array([[j.objective(fit.coef, fit.intercept) for j in judges] for fit in fits])
    ax = canvas(ax)
    ax.plot(*losses.T, marker=".")
    if (unlimited := multiples[np.isinf(losses[:, 1])]).size:
        ax.set_title(
            f"Not drawn: the worst loss is infinite at {listing(unlimited)} × the set",
            fontsize="medium",
        )
    for at in sorted({0, len(fits) - 1, *np.flatnonzero(multiples == 1).tolist()}):
        name = {0: "no guard", 1: "the robust fit"}.get(
            multiples[at], f"{multiples[at]:g} × the set"
        )
        ax.plot(*losses[at], "o", color="C1" if multiples[at] == 1 else ink())
        # The curve is lowest near the robust fit, so there is room under it.
        offset, side = ((0, -15), "center") if multiples[at] == 1 else ((6, 6), "left")
        ax.annotate(name, losses[at], xytext=offset, textcoords="offset points", ha=side)
    ax.margins(0.24, 0.14)
    ax.set(xlabel="loss on the data as it is", ylabel=_worst_label(problem))
    return ax


def attack(
    problem: Problem, fits: Any, scales: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The worst loss of each fit as the problem's set grows.

    Parameters
    ----------
    problem : Problem
        The data, the loss and the set that the fits are judged under.
    fits : Solution, estimator, Pipeline, dict or Comparison
        A linear fit, or several by name. A pipeline must be linear in the problem's columns.
    scales : array-like of shape (n_scales,), optional
        The multiples of the set. By default they run from 0 to 2.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    uncertainty, named = set_of(problem, "attack"), fits_on(problem, fits, "attack")
    multiples = np.sort(_scales(scales, np.arange(21) / 10))
    judges = [
        problem.replace(penalty=None, uncertainty=c * uncertainty if c else None) for c in multiples
    ]
    ax = canvas(ax)
    lines, labels = [], []
    for name, fit in zip(short_names(named, IN_LEGEND), named.values(), strict=True):
        losses = np.array([judge.objective(*fit) for judge in judges])
        is_finite = np.isfinite(losses)
        lines += ax.plot(multiples, losses, marker="o" if is_finite.sum() == 1 else "")
        labels.append(name if is_finite.all() else f"{name} (infinite under attack)".lstrip())
    if multiples[0] <= 1 <= multiples[-1]:
        ax.axvline(1, color=ink(), linewidth=0.8, linestyle=":")
    if labels != [""]:
        legend(ax, lines, labels)
    ax.set(xlabel="size of the attack, as a multiple of the set", ylabel=_worst_label(problem))
    return ax


def _pooled(strips: Array) -> tuple[Array, Array]:
    """The entry of largest size in each run of rows, and the edges of the runs."""
    n_rows = strips.shape[1]
    starts = np.arange(0, n_rows, -(-n_rows // _MOST_CELLS))
    high, low = (extreme.reduceat(strips, starts, axis=1) for extreme in (np.maximum, np.minimum))
    return np.where(high >= -low, high, low), np.append(starts, n_rows)


def _scales(scales: ArrayLike | None, default: np.ndarray) -> np.ndarray:
    return default if scales is None else numbers(scales, "scales", at_least=0)


def _worst_label(problem: Problem) -> str:
    return "worst-case loss" if problem.compile().exact else "upper bound on the worst-case loss"
