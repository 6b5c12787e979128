"""Tall data with the pinball loss: the rows whose sign is sure are folded into a few.

The idea is Portnoy and Koenker's (1997). Their first guess comes from a subsample. A smoothed fit
lands so much nearer that some fifteen rows for each unknown are enough, for any penalty.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._data.design import ROUNDING
from robustreg._support.cholesky import SMALL
from robustreg._support.types import Array
from robustreg.solvers.native._block import Block
from robustreg.solvers.native._losses import Pinball
from robustreg.solvers.native._method import Budget, Choose, Iterate, Method, Running
from robustreg.solvers.native._reductions.smoothed import Smoothed
from robustreg.solvers.native._traits import Trait

_WIDENING = 3

_NOT_WORTH_IT = 0.2
"""Once a band of this share of the rows has failed, all are kept."""

_LEAST_SPREAD = 1e-3
"""However good the guess, an interior point needs this share of the objective as room to move."""

_HARMLESS = 1e-3
"""With ties, rows cross by rounding. They stay folded if they cost this share of the target."""

_FIRST_LOOK = 1e-4
"""The signs are first checked at this error, so that a band that is too narrow costs little."""


def _band_size(block: Block) -> int:
    n_rows, n_unknowns = block.A.shape
    return max(15 * n_unknowns, 400, n_rows // 200)


class Folded(Method):
    """The folded loss is never above the true one, and equal to it where no folded row has
    changed sign. So a solution at which none has is the true solution."""

    needs = Trait.PIECEWISE_LINEAR | Trait.PENALTY_PROX

    @staticmethod
    def pays(block: Block) -> bool:
        (n_rows, n_unknowns), design = block.A.shape, block.A.design
        # The folded rows are dense, and so is the smoothed fit's Hessian.
        is_narrow = n_unknowns <= SMALL or not design.is_sparse
        return bool(n_unknowns and n_rows > 4 * _band_size(block) and is_narrow)

    def __init__(self, block: Block, start: Iterate, budget: Budget, choose: Choose) -> None:
        super().__init__(block, budget)
        assert isinstance(block.loss, Pinball)
        self._loss, self._choose, self._size = block.loss, choose, _band_size(block)
        self._weights = block.loss.high - block.loss.low
        self._guess = Smoothed(block, start.x, self._size, budget, choose)
        self._objective = block.scale(block.objective(self._guess.x, self._guess.r))
        self._is_above = self._guess.r > 0
        self._distances = np.abs(self._guess.r) / self._guess.lengths
        self._is_kept = _least(self._distances, self._size) | (self._distances <= self._guess.width)
        self._is_kept |= self._guess.is_influential
        self._inner = self._fold()

    @property
    def has_stalled(self) -> bool:
        return self._inner.has_stalled

    def advance(self, target: float) -> Iterate:
        stage = max(target, _FIRST_LOOK)
        while True:
            # The folded rows add a constant that dwarfs the band's loss, and would hide its error.
            fit = self._inner.advance(stage if stage == target else stage * self._is_kept.mean())
            r = self.block.y - self.block.A @ fit.x
            crossed = ~self._is_kept & np.where(self._is_above, r < 0, r > 0)
            hidden = self._weights[crossed] @ np.abs(r[crossed])  # The most that folding hides.
            hidden /= self.block.scale(self.block.objective(fit.x, r)) if hidden else 1
            if self.budget.is_spent:
                fit = replace(fit, x=min(fit.x, self._guess.x, key=self.block.objective))
                break
            if hidden > stage * _HARMLESS:
                self._unfold(crossed)
                stage = max(target, _FIRST_LOOK)
            elif stage == target:
                break
            else:
                stage = target
        u = np.zeros(len(r))
        for rows, share in zip(
            self._folds, fit.u[self._is_kept.sum() :] / self._totals, strict=True
        ):
            u += share * self._weights * rows
        u[self._is_kept] = fit.u[: self._is_kept.sum()]
        return replace(fit, u=u)

    def _unfold(self, crossed: Array) -> None:
        if crossed.sum() > self._size / 2:  # The band was too narrow to hold the fit in place.
            crossed &= _least(np.where(crossed, self._distances, np.inf), self._size // 2)
            self._size *= _WIDENING
        self._is_kept |= crossed | _least(self._distances, self._size)
        self._is_kept |= self._is_kept.mean() > _NOT_WORTH_IT
        self._inner = self._fold()

    def _fold(self) -> Running:
        """Rows are folded together if they are on one side, and their slopes are in one ratio."""
        block, loss, guess, weights = self.block, self._loss, self._guess, self._weights
        kept, sides = np.flatnonzero(self._is_kept), (self._is_above, ~self._is_above)
        folds = (kind & side & ~self._is_kept for kind in self._kinds for side in sides)
        self._folds = [rows for rows in folds if rows.any()]
        totals, means, y = (
            np.zeros((len(self._folds), *more)) for more in ([], [len(guess.x)], [])
        )
        for at, rows in enumerate(self._folds):
            totals[at] = (shares := weights * rows).sum()
            means[at], y[at] = shares @ block.A / totals[at], shares @ block.y / totals[at]
        band, self._totals = block.A[kept].matrix(), totals
        A = (
            sp.vstack([band, means], "csc")
            if sp.issparse(band)
            else np.asfortranarray(np.r_[band, means])
        )
        first = np.array([rows.argmax() for rows in self._folds], int)
        low, high = (ends[first] * totals / weights[first] for ends in (loss.low, loss.high))
        folded = Pinball(np.append(loss.low[kept], low), np.append(loss.high[kept], high))
        u = np.append(guess.slopes(guess.r)[kept], np.where(self._is_above[first], high, low))
        spread = max(
            np.abs(guess.r[kept]).mean() / 4, _LEAST_SPREAD * self._objective / len(block.y)
        )
        small = replace(block, A=A, y=np.append(block.y[kept], y), loss=folded)
        return self._choose(small, Iterate(guess.x, u, spread=spread), self.budget)

    @cached_property
    def _kinds(self) -> list[Array]:
        """A mask of the rows for each ratio of slopes: one for a quantile, two for the hinge."""
        ratios, left, kinds = self._loss.high / self._weights, np.ones(len(self._weights), bool), []
        while left.any():
            kinds.append(left & (np.abs(ratios - ratios[left.argmax()]) <= ROUNDING))
            left = left & ~kinds[-1]
        return kinds


def _least(values: Array, count: int) -> Array:
    """A mask of the `count` least values, and of any that tie with them."""
    at = min(count, len(values) - 1)
    return values <= np.partition(values, at)[at]
