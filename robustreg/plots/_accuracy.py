"""How many samples a classifier still gets right under attack."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from robustreg._data.data import Layout
from robustreg._support.arguments import numbers
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import norm_ops
from robustreg.plots._canvas import IN_LEGEND, canvas, ink, legend, short_names
from robustreg.plots._fits import fits_on, set_of
from robustreg.problem import Problem, data_of, statement_of
from robustreg.sets import set_ops
from robustreg.sets.effects import Effect, Shift, Transport


def accuracy(
    problem: Problem, fits: Any, scales: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The least accuracy that any disturbance in the set can force, as the set grows.

    The attack is on the count of errors, not on the loss, and the curve is exact. A sample that
    is moved onto the boundary counts as an error.

    Parameters
    ----------
    problem : Problem
        The rows to judge on, with a margin loss and a set. Use held-out rows. In a sum of sets,
        all the terms but boxes (such as `EntryWise`) must spend their budgets in the same way.
    fits : Solution, estimator, Pipeline, dict or Comparison
        A linear classifier, or several by name. A pipeline must be linear in the problem's columns.
    scales : array-like of shape (n_scales,), optional
        The multiples of the set. By default they run from 0 to 2.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Their first `lines` hold the curves, in the order of `fits`.

    Examples
    --------
    >>> import robustreg as rr
    >>> from matplotlib.figure import Figure
    >>> X, y = [[-3], [-1], [1], [3]], ["low", "low", "top", "top"]
    >>> problem = rr.Problem(X, y, loss=rr.Hinge(), uncertainty=rr.EntryWise(0.5))
    >>> ax = rr.plots.accuracy(problem, problem.solve(), [0, 4, 8], ax=Figure().subplots())
    >>> ax.lines[0].get_ydata()
    array([1. , 0.5, 0. ])
    """
    set_of(problem, "accuracy")
    if problem.classes is None:
        raise SpecificationError(
            f"accuracy: the problem's loss is {brief(problem.loss)}, which does not classify. "
            "Give it Hinge() or Logistic(), or plot its loss with attack()."
        )
    named, layout = fits_on(problem, fits, "accuracy"), data_of(problem).layout
    multiples = np.linspace(0, 2, 101) if scales is None else numbers(scales, "scales", at_least=0)
    multiples, region = np.sort(multiples), statement_of(problem).uncertainty
    assert region is not None
    effects = [effect.plain() for effect in set_ops.effects(region, layout)]
    curves = [_curve(effects, layout, *fit, multiples) for fit in named.values()]
    ax = canvas(ax)
    lines = ax.plot(multiples, np.transpose(curves), marker="o" if len(multiples) == 1 else "")
    if multiples[0] <= 1 <= multiples[-1]:
        ax.axvline(1, color=ink(), linewidth=0.8, linestyle=":")
    if list(named) != [""]:
        legend(ax, lines, short_names(named, IN_LEGEND))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="size of the attack, as a multiple of the set", ylabel="worst-case accuracy")
    return ax


def _curve(
    effects: list[Effect], layout: Layout, coef: Array, intercept: float, multiples: Array
) -> list[float]:
    margins = layout.signs * (layout.X @ coef + intercept)
    boxes: Array | float = 0.0
    budgets: dict[tuple[str, float | None], float] = defaultdict(float)
    for effect in effects:
        size, order = effect.size(coef), norm_ops.exponent(effect.norm)
        if isinstance(effect, Shift):
            budgets["shift", np.inf] += float(size) / layout.n_samples ** (1 / (order or np.inf))
        elif effect.is_box:
            boxes = boxes + size
        else:
            budgets["mass" if isinstance(effect, Transport) else "rows", order] += float(size)
    (kind, order), budget = next(iter(budgets.items()), (("rows", 1.0), 0.0))
    if len(budgets) > 1 or order is None:
        raise SpecificationError(
            "accuracy: the set's terms spend their budgets in different ways, or by a norm that is "
            "not ℓp, so the attack with the most errors is not known. Plot one term at a time."
        )
    splits = kind == "mass" or not layout.has_whole_weights

    def errors(multiple: float) -> float:
        left, spent = (margins - multiple * boxes, multiple * budget) if multiple else (margins, 0)
        if kind == "shift":
            return _most_by_shift(left, layout.signs, layout.counts, spent)
        return _most_within_budget(left, layout.counts, spent, order, splits)

    return [1 - errors(multiple) / layout.n_samples for multiple in multiples]


def _most_within_budget(
    margins: Array, counts: Array, budget: float, order: float, splits: bool
) -> float:
    """The most errors from moves whose ℓq norm is at most `budget`: the nearest rows go first."""
    if budget == 0:
        return counts[margins <= 0].sum()
    ranks = np.argsort(margins)
    counts, costs = counts[ranks], (margins[ranks].clip(0) / budget) ** order
    spent = np.r_[0, np.cumsum(counts * costs)]
    whole = np.searchsorted(spent, 1, side="right") - 1
    part = 0 if whole == len(counts) else (1 - spent[whole]) / costs[whole]
    return counts[:whole].sum() + (part if splits else np.floor(part))


def _most_by_shift(margins: Array, signs: Array, counts: Array, limit: float) -> float:
    """The most errors from adding one number, of size at most `limit`, to every prediction."""
    shifts = np.r_[-limit, limit, np.clip(-signs * margins, -limit, limit)]
    errors = np.zeros(len(shifts))
    for sign in (-1, 1):
        ranks = np.flatnonzero(signs == sign)[np.argsort(margins[signs == sign])]
        beaten = np.searchsorted(margins[ranks], -sign * shifts, side="right")
        errors += np.r_[0, np.cumsum(counts[ranks])][beaten]
    return errors.max()
