"""Iterative scaling for the rare levels of a logistic fit (Collins, Schapire and Singer, 2002).

If all of a level's rows have wide margins, its loss after a step d is about A·exp(−d) + B·exp(d).
The minimum is at log(A/B)/2, but Newton's step is never longer than 1. A column whose entries
differ much in size is no level, and is left to Newton's method.
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import norm_ops
from robustreg.solvers.blocks._frame import Rows, between
from robustreg.solvers.blocks._search import best_length
from robustreg.solvers.blocks._smooth import terms_for

_LONG = 0.3
"""Newton's method makes a shorter step well, and has all the rows to make it from."""

_WIDE = 2
"""Beyond this margin, the logistic loss is within 7% of an exponential."""

_ZERO = 1e-8
"""Centring leaves the rows outside a level far nearer to zero than this share of the spread."""

_TINY = np.finfo(float).tiny


def with_scaled_levels(
    model: Model, rows: Rows, columns: Array, point: Point, steps: Array
) -> Point:
    """`point`, with those of the `columns` moved that `rows` show to be far from their minima.

    Newton's `steps`, from all the rows, must be long too. Otherwise it may be sampling error.
    """
    terms, r = terms_for(rows), rows.residuals(point)
    u, margins = terms.derivatives(r, 0.0)[0][0], 1 - rows.loss.layout.signs * r
    coef, prices = point.coef.copy(), norm_ops.subgradient(model.penalty, point.coef)
    for at in columns:
        sizes = np.abs(rows.X[:, at])
        own = np.flatnonzero(sizes > _ZERO * rows.units[at])
        is_level = own.size and np.ptp(sizes[own]) < sizes[own].min()
        is_moving = abs(steps[at]) * sizes.max() > _LONG
        if is_level and is_moving and (least := margins[own].min()) > _WIDE:
            coef[at] += _step(rows.X[own, at], u[own], prices[at], least)
    if np.array_equal(coef, point.coef):
        return point
    end = Point(coef.clip(model.region.lower, model.region.upper), point.level)

    def value(t: float) -> float:
        moved = between(point, end, t)
        return terms.exact(rows.residuals(moved), 0.0) + norm_ops.value(model.penalty, moved.coef)

    return between(point, end, best_length(value, longest=1))


def _step(x: Array, u: Array, price: float, radius: float) -> float:
    """That of one column x, whose penalty has the slope `price`.

    The rows that would stop a step beyond `radius` may not have been drawn.
    """
    pulls, size = np.r_[x * u, -price], np.abs(x).max()
    A, B = pulls[pulls > 0].sum(), -pulls[pulls < 0].sum()
    d = (np.log(A + _TINY) - np.log(B + _TINY)) / 2
    return float(np.clip(d, -radius, radius) / size) if abs(d) > _LONG else 0.0
