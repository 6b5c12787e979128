"""Coefficients as bars in HTML, which redraw far faster than a matplotlib figure."""

import numpy as np

from robustreg._render.cards import feature_label, html_text
from robustreg.solution import Solution

_MOST_BARS = 15


def coefficient_bars(solution: Solution, full_length: float) -> str:
    """A bar for each feature, or for the largest of many. `full_length` fills half the width."""
    coef, rest = solution.coef, ""
    shown = np.arange(len(coef))
    if len(coef) > _MOST_BARS:
        shown = np.sort(np.argsort(-np.abs(coef))[: min(_MOST_BARS, len(solution.support))])
    if (hidden := len(solution.support) - np.count_nonzero(coef[shown])) > 0:
        rest = f'<div style="grid-column:1/4;opacity:.7">… and {hidden} smaller</div>'
    rows = [_row("intercept", solution.intercept, "")]
    rows += [
        _row(feature_label(solution.feature_names, at), coef[at], _bar(coef[at], full_length))
        for at in shown.tolist()
    ]
    grid = "display:grid;grid-template-columns:fit-content(16em) 7em minmax(6em,24em);gap:0 1em"
    return f'<div class="robustreg-bars" style="{grid};line-height:1.6">{"".join(rows)}{rest}</div>'


def _row(name: str, value: float, bar: str) -> str:
    return (
        f'<div style="overflow-wrap:anywhere">{html_text(name)}</div>'
        f'<div style="text-align:right">{value + 0.0:.5g}</div><div>{bar}</div>'
    )


def _bar(value: float, full_length: float) -> str:
    width = 50 * abs(value) / full_length if value else 0.0
    start, colour = (50.0, "#3b8fd4") if value > 0 else (50 - width, "#e07b39")
    return (
        '<svg width="100%" height="100%" style="display:block;height:1.6em">'
        f'<rect x="{start:.1f}%" width="{width:.1f}%" y="20%" height="60%" fill="{colour}"/>'
        '<line x1="50%" x2="50%" y2="100%" stroke="currentColor" opacity=".5"/></svg>'
    )
