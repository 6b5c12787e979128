"""A search for the disturbance that does the most harm, knowing only the set's definition.

The loss is convex, so its subgradient u at the disturbed residuals, handed to the set's oracle,
gives a disturbance that is no less harmful. That ascent can stop at a local maximum, so it is
started from several places. Whatever it finds is a member of the set, and so is real evidence.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss
from robustreg.sets.effects import Piece
from robustreg.verification._oracles import Oracle, Push

_STALLED = 1e-11
"""An ascent ends when a step adds less than this fraction to the loss."""

_MOST_STEPS = 200
_TRIAL_STEPS = 2
"""Where steps are conic solves, a start gets this many before the best one is carried on."""

_FEW_COUNTS = 4
"""A range of counts this short is scanned and not split."""


@dataclass(frozen=True, eq=False)
class Attack:
    """One push from each term of the set, applied to `rows`, and the residuals that result."""

    rows: Layout
    pushes: list[Push]
    moved: Array
    loss: float

    def parts(self) -> list[list[Piece]]:
        return [push.pieces() for push in self.pushes]


class Adversary:
    """Attacks one vector of coefficients. Its methods raise `Unlimited` if no attack is worst."""

    def __init__(self, loss: BoundLoss, oracles: list[Oracle], layout: Layout, coef: Array) -> None:
        self._loss, self._oracles, self._layout = loss, oracles, layout
        self._pushers = [oracle.against(coef) for oracle in oracles]
        self._is_cheap = all(oracle.is_structured for oracle in oracles)

    def attack(self, residuals: Array, rng: np.random.Generator | None = None) -> Attack:
        """The worst attack found on `residuals`, one for each of the user's rows.

        With `rng` the search also starts from random places.
        """
        if not self._oracles:
            return self._push(residuals, np.zeros(self._layout.n_rows), self._layout)
        steps = _MOST_STEPS // 10 if self._is_cheap else _TRIAL_STEPS
        tried = (self._ascend(residuals, start, steps) for start in self._starts(residuals, rng))
        return self._ascend(residuals, max(tried, key=lambda attack: attack.loss), _MOST_STEPS)

    def _push(self, residuals: Array, u: Array, rows: Layout) -> Attack:
        pushes = [pusher(u, rows) for pusher in self._pushers]
        moved = sum((push.shift for push in pushes), rows.keep(residuals))
        return Attack(rows, pushes, moved, self._loss.on(rows).value(moved))

    def _ascend(self, residuals: Array, attack: Attack, steps: int) -> Attack:
        for _ in range(steps):
            u = self._loss.on(attack.rows).subgradient(attack.moved)
            following = self._push(residuals, u, attack.rows)
            if not following.loss > attack.loss * (1 + _STALLED):
                break
            attack = following
        return attack

    def _starts(self, residuals: Array, rng: np.random.Generator | None) -> Iterator[Attack]:
        slopes = self._loss.slopes
        rows = _with_single_copies(self._layout) if slopes is None else self._layout
        r = rows.keep(residuals)

        def towards(target: Array) -> Attack:
            return self._push(residuals, self._loss.on(rows).subgradient(target), rows)

        signs = np.where(r < 0, -1.0, 1.0)
        if slopes is None:
            for tilt in self._tilts(signs * rows.counts, rows):
                yield towards(r + tilt if (r + tilt).any() else signs)
        else:
            low, high = slopes
            for up, down in zip(self._tilts(high, rows), self._tilts(low, rows), strict=True):
                yield self._best_split(residuals, r + (high * up - low * down) / (high - low))
        if rng is not None:
            # A set that is not a ball of the loss may do best by staking all on one row.
            for row in np.argsort(rows.counts - np.abs(r) / (np.abs(r).max() or 1))[:1]:
                yield self._push(residuals, np.eye(1, len(r), row)[0] * signs, rows)
            for _ in range(8 if self._is_cheap else 2):
                noise = rng.standard_normal(len(r)) * (np.abs(r).mean() or 1)
                yield towards(r + rng.choice([1.0, 10.0]) * noise)

    def _tilts(self, u: Array, rows: Layout) -> Iterator[Array]:
        """Guesses at how far each row can be pushed along u: by the boxes, and by all the terms."""
        pairs = list(zip(self._pushers, self._oracles, strict=True))
        boxes = sum((push(u, rows).shift for push, oracle in pairs if oracle.is_box), 0 * u)
        yield boxes
        if not self._is_cheap:
            yield sum((push(u, rows).shift for push, oracle in pairs if not oracle.is_box), boxes)

    def _best_split(self, residuals: Array, merits: Array) -> Attack:
        """For a piecewise-linear loss: push the k rows of most merit up, and the others down.

        An ascent never changes k, so k is searched for. Under a set that treats the rows alike,
        uᵀ(disturbed residuals) is concave in k.
        """
        layout, order = self._layout, np.argsort(-merits)
        counts, ends = layout.counts[order], layout.counts[order].cumsum()
        whole, raised = layout.has_whole_weights, np.empty(len(order))
        low, high = (slope / layout.counts for slope in self._loss.slopes or ())

        def split(k: int) -> tuple[float, Attack]:
            raised[order] = (
                (k - ends + counts).clip(0, counts)
                if whole
                else counts * (np.arange(len(ends)) < k)
            )
            rows, at, is_rest = _divided(layout, raised)
            u = rows.counts * np.where(is_rest, low[at], high[at])
            attack = self._push(residuals, u, rows)
            return float(u @ attack.moved), attack

        most = round(layout.n_samples) if whole else layout.n_rows
        return split(_peak(lambda k: split(k)[0], most))[1]


def _peak(function: Callable[[int], float], most: int) -> int:
    """Where a concave function of 0, 1, …, `most` is largest."""
    function, low, high = cache(function), 0, most
    while high - low > _FEW_COUNTS:
        left, right = low + (high - low) * 2 // 5, high - (high - low) * 2 // 5
        low, high = (left, high) if function(left) < function(right) else (low, right)
    return max(range(low, high + 1), key=function)


def _divided(layout: Layout, first: Array) -> tuple[Layout, Array, Array]:
    """The rows, with each weight divided into `first` and the rest, and empty shares dropped.

    Also, for each share, the position of its row and whether it is the rest.
    """
    if layout.weights is None:
        return layout, np.arange(layout.n_rows), first == 0
    shares = np.c_[first, layout.weights - first]
    at, is_rest = np.nonzero(shares)
    kept = at if layout.kept is None else layout.kept[at]
    return replace(layout, X=None, weights=shares[at, is_rest], kept=kept), at, is_rest


def _with_single_copies(layout: Layout) -> Layout:
    """The rows with one copy of each set apart, since a set may do most by disturbing it alone."""
    return _divided(layout, np.ones(layout.n_rows))[0] if layout.has_whole_weights else layout
