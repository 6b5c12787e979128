"""Coordinate descent for the sparse columns of a logistic fit whose rows all have wide margins.

A level's loss after a step d is then about A·exp(−d) + B·exp(d). The minimum is at log(A/B)/2, as
in iterative scaling (Collins, Schapire and Singer, 2002), but Newton's step is never longer than 1.
It is far shorter if the column's entries differ in size.
"""

import numpy as np
from scipy.optimize import brentq

from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.norms import Norm, norm_ops
from robustreg.solvers.blocks._calibration import drawn_rows
from robustreg.solvers.blocks._draws import Draws
from robustreg.solvers.blocks._frame import between
from robustreg.solvers.blocks._probe import Expansion
from robustreg.solvers.blocks._search import best_length
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import terms_for

HAS_LOSS = 20
"""A row with a wider margin has a loss of about 1e-9 or less."""

_SIGNIFICANT = 3
"""The draws are trusted with a slope that is this many times their error in it."""

_LONG = 0.3
"""Newton's method makes a shorter step well, and has all the rows to make it from."""

_WIDE = 2
"""Beyond this margin, the logistic loss is within 7% of an exponential."""

_ZERO = 1e-8
"""Centring leaves the rows outside a level far nearer to zero than this share of the spread."""

_TINY = np.finfo(float).tiny


class SparseColumns:
    """The drawn rows, and for each sparse column those of them in which it is not zero."""

    def __init__(self, setting: Setting, drawn: Draws) -> None:
        self._setting, self._chances = setting, drawn.chances
        self._rows = rows = drawn_rows(setting, drawn, drawn.represented)
        self._owned = {
            at: own
            for at in setting.levels.columns
            if (own := np.flatnonzero(np.abs(rows.X[:, at]) > _ZERO * rows.units[at])).size
        }

    def has_no_loss(self, point: Point) -> Array:
        """A mask of the columns whose rows have no loss. Newton's step there is noise."""
        margins, mask = self._rows.margins(point), np.zeros(len(point.coef), bool)
        for at, own in self._owned.items():
            mask[at] = margins[own].min() > HAS_LOSS
        return mask

    def balanced(self, point: Point, penalty: Norm, start: Point, found: Expansion) -> Point:
        """`point`, with those columns moved that the draws show to be far from their minima.

        The draws must have about the slope in the column that a pass `found` at `start`. Even a
        column with no loss is moved, since a dual vector needs its slopes to cancel.
        """
        rows, region = self._rows, self._setting.model.region
        terms, layout, margins = terms_for(rows), rows.loss.layout, rows.margins(point)
        coef, prices = point.coef.copy(), norm_ops.subgradient(penalty, point.coef)
        slopes = found.descent[2:] @ self._setting.coordinates.of_columns
        errors = rows.loss.subgradient(rows.residuals(start)) @ rows.X - slopes
        is_trusted = _SIGNIFICANT * np.abs(errors) < np.abs(slopes - prices)
        for at, own in self._owned.items():
            if is_trusted[at] and (z := margins[own]).min() > _WIDE:
                x = layout.signs[own] * rows.X[own, at]
                # Beyond the reach of a row that was drawn by chance, others may stop the step.
                reaches = z / np.abs(x)
                radius = reaches[self._chances[own] < 1].min(initial=reaches.max())
                coef[at] += _step(x, z - np.log(layout.shares[own]), prices[at], radius)
        if np.array_equal(coef, point.coef):
            return point
        end = Point(coef.clip(region.lower, region.upper), point.level)

        def value(t: float) -> float:
            moved = between(point, end, t)
            return terms.exact(rows.residuals(moved), 0.0) + norm_ops.value(penalty, moved.coef)

        return between(point, end, best_length(value, longest=1))


def _step(x: Array, z: Array, price: float, radius: float) -> float:
    """The d within `radius` that minimizes Σ exp(−z − x·d) + price·d, or zero if it is short."""
    pulls, rates = np.r_[x, -price], np.r_[x, 0]
    logs = np.log(np.abs(pulls) + _TINY) - np.r_[z, 0]

    def log_ratio(d: float) -> float:
        """Of the slopes that pull d up to those that pull it down."""
        sizes = logs - rates * d
        return np.logaddexp.reduce(sizes[pulls >= 0]) - np.logaddexp.reduce(sizes[pulls <= 0])

    if abs(first := log_ratio(0.0)) <= 2 * _LONG:
        return 0.0
    end = float(np.copysign(radius, first))
    return end if first * log_ratio(end) > 0 else brentq(log_ratio, 0, end, xtol=_ZERO * radius)
