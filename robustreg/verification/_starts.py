"""Where the adversary's ascent starts. Each start is a vector u, and the rows that it is on.

For every loss and set with an exact rule, the ascent from one of these reaches the maximum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss, RowLoss
from robustreg.verification._oracles import Oracle, Pusher
from robustreg.verification._rows import divided, with_single_copies

Start = tuple[Array, Layout]

_FEW_COUNTS = 4
"""A range of counts this short is scanned and not split."""

_TIE_BREAK = 1e-9
"""Noise of this relative size turns a subgradient at a kink into an extreme one."""

_SIGN_ONLY = 1e-100
"""An entry of u this small tells a box which way to go, and draws nothing from a shared budget."""

_RECALLED = 2
"""So many of the members that were found for other fits are tried as starts."""


@dataclass(frozen=True, eq=False)
class Starts:
    """The starts against `residuals`, of which there is one for each of the user's rows."""

    loss: BoundLoss
    terms: list[tuple[Oracle, Pusher]]
    layout: Layout
    residuals: Array

    def planned(self, coef: Array) -> Iterator[Start]:
        """The starts that the shape of the loss suggests."""
        if (lines := _lines(self.loss)) is not None:
            for with_balls in (False,) if self._is_cheap else (False, True):
                yield self._best_count(*lines, with_balls)
        else:
            yield from self._along_residuals()
            if self.loss.is_separable:
                yield from self._by_gain()
        r = self.layout.keep(self.residuals)
        moved = [r + shift for oracle, _ in self.terms for shift in oracle.recalled(coef)]
        for target in sorted(moved, key=self.loss.value)[-_RECALLED:]:
            yield self.loss.subgradient(target), self.layout

    def random(self, rng: np.random.Generator) -> Iterator[Start]:
        """Starts without end, from near the undisturbed residuals to anywhere."""
        rows = with_single_copies(self.layout)
        r, loss = rows.keep(self.residuals), self.loss.on(rows)
        # A set that is not a ball of the loss may do best by staking all on one row.
        row = int(np.argmin(rows.counts - np.abs(r) / (np.abs(r).max() or 1)))
        yield np.eye(1, len(r), row)[0] * np.where(r < 0, -1.0, 1.0), rows
        while True:
            for size in (10.0, 1.0):
                noise = rng.standard_normal(len(r)) * (np.abs(r).mean() or 1)
                yield loss.subgradient(r + size * noise), rows
            yield rng.standard_normal(len(r)) * rows.counts, rows

    @property
    def _is_cheap(self) -> bool:
        return all(oracle.is_structured for oracle, _ in self.terms)

    def _shift(self, u: Array, rows: Layout, *, boxes: bool, balls: bool) -> Array:
        """How far the boxes, the other terms, or both, move the residuals along u."""
        pushers = (push for oracle, push in self.terms if (boxes if oracle.is_box else balls))
        return sum((push(u, rows).shift for push in pushers), np.zeros(len(u)))

    def _along_residuals(self) -> Iterator[Start]:
        """Make the residuals larger as they are, which is worst if the ball suits the loss."""
        rows = with_single_copies(self.layout)
        r, loss = rows.keep(self.residuals), self.loss.on(rows)
        signs = np.where(r < 0, -1.0, 1.0)
        for with_balls in (False,) if self._is_cheap else (False, True):
            moved = r + self._shift(signs * rows.counts, rows, boxes=True, balls=with_balls)
            noise = signs * np.linspace(2, 1, len(r)) * (np.abs(moved).max() or 1)
            yield loss.subgradient(moved + _TIE_BREAK * noise), rows

    def _by_gain(self) -> Iterator[Start]:
        """Send each row to the worse end of its box, and spend the rest on those that gain most.

        A row's gain depends on how far it goes, so the rest is spread over 1, 4, 16, … rows.
        """
        rows = with_single_copies(self.layout)
        r, loss, n = rows.keep(self.residuals), cast(RowLoss, self.loss.on(rows)), rows.n_rows
        sides = np.array([[1.0], [-1.0]])
        ends = r + np.array(
            [self._shift(s * rows.counts, rows, boxes=True, balls=False) for s in sides]
        )
        values = loss.row_values(ends)
        resting = _SIGN_ONLY * sides[values.argmax(axis=0), 0]
        if all(oracle.is_box for oracle, _ in self.terms):
            yield np.sign(resting), rows
            return
        lightest = np.argsort(rows.counts, kind="stable")
        for count in 4 ** np.arange(int(np.log(n) / np.log(4)) + 1 if self._is_cheap else 1):
            probe = np.isin(np.arange(n), lightest[:count]) * rows.counts
            step = np.abs(self._shift(probe, rows, boxes=False, balls=True)).max()
            reached = loss.row_values(ends + sides * step)
            side, gains = sides[reached.argmax(axis=0), 0], reached.max(axis=0) - values.max(axis=0)
            # Of rows that gain alike, single copies come first.
            gains = np.where(gains > 0, gains * (1 + _TIE_BREAK / rows.counts.clip(1)), 0)
            # A set that limits how many rows move picks them itself.
            picks = self._shift(side * gains * rows.counts, rows, boxes=False, balls=True) != 0
            for chosen in (picks, np.isin(np.arange(n), np.argsort(-gains)[:count])):
                yield np.where(chosen, side, resting) * rows.counts, rows

    def _best_count(self, slopes: Array, constants: Array, with_balls: bool) -> Start:
        """For a piecewise-linear loss: put k rows on their steepest lines, and the rest on others.

        An ascent never changes k, so k is searched for. Under a set that treats the rows alike, the
        loss along those lines is concave in k.
        """
        layout, every = self.layout, np.arange(self.layout.n_rows)
        r, counts = layout.keep(self.residuals), layout.counts
        shifts = [self._shift(a * counts, layout, boxes=True, balls=with_balls) for a in slopes]
        heights = slopes * (r + np.array(shifts)) + constants
        is_steep = np.abs(slopes) == np.abs(slopes).max(axis=0)
        is_flat = ~is_steep | is_steep.all(axis=0)
        best = np.array(
            [np.where(is_it, heights, -np.inf).argmax(0) for is_it in (is_steep, is_flat)]
        )
        order = np.argsort(heights[best[1], every] - heights[best[0], every])
        ends, whole = counts[order].cumsum(), layout.has_whole_weights

        def split(k: int) -> tuple[float, Start]:
            steep = np.empty(len(r))
            steep[order] = k - ends + counts[order] if whole else np.where(every < k, np.inf, 0)
            steep = steep.clip(0, counts)
            rows, at, part = divided(layout, np.c_[steep, counts - steep])
            line = best[part, at], at
            u = rows.counts * slopes[line]
            moved = r[at] + self._shift(u, rows, boxes=True, balls=True)
            return float(u @ moved + rows.counts @ constants[line]), (u, rows)

        most = round(layout.n_samples) if whole else layout.n_rows
        return split(_peak(lambda k: split(k)[0], most))[1]


def _lines(loss: BoundLoss) -> tuple[Array, Array] | None:
    """a and c, with a row for each line, if each sample's loss is the largest a·r + c."""
    layout = loss.layout
    if loss.is_piecewise_linear:
        parts = zip(*cast(RowLoss, loss).lines, strict=True)
        a, c = (np.array([np.broadcast_to(v, layout.n_rows) for v in part]) for part in parts)
        return a, c
    if (slopes := loss.slopes) is None:
        return None
    return np.array(slopes) / layout.counts, np.zeros((2, layout.n_rows))


def _peak(function: Callable[[int], float], most: int) -> int:
    """Where a concave function of 0, 1, …, `most` is largest."""
    function, low, high = cache(function), 0, most
    while high - low > _FEW_COUNTS:
        left, right = low + (high - low) * 2 // 5, high - (high - low) * 2 // 5
        low, high = (left, high) if function(left) < function(right) else (low, right)
    return max(range(low, high + 1), key=function)
