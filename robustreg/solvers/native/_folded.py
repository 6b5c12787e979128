"""Tall data with the pinball loss: the rows whose sign is sure are folded into two.

The idea is Portnoy and Koenker's (1997). Their first guess comes from a subsample. A smoothed fit
lands so much nearer that some fifteen rows for each unknown are enough, for any penalty.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from robustreg._support.types import Array
from robustreg.solvers.native._block import Block, Pinball
from robustreg.solvers.native._kernels import kernel
from robustreg.solvers.native._method import Budget, Fit, Method
from robustreg.solvers.native._smoothed import Smoothed

_WIDENING = 3

_LEAST_SPREAD = 1e-3
"""However good the guess, an interior point needs this share of the objective as room to move."""

_FIRST_LOOK = 1e-4
"""The signs are first checked at this error, so that a band that is too narrow costs little."""


def _band_size(block: Block) -> int:
    n_rows, n_unknowns = block.A.shape
    return max(15 * n_unknowns, 400, n_rows // 200)


def is_tall(block: Block) -> bool:
    return bool(block.A.shape[1] and block.A.shape[0] > 4 * _band_size(block))


class Folded:
    """The folded loss is never above the true one, and equal to it where no folded row has
    changed sign. So a solution at which none has is the true solution."""

    def __init__(self, block: Block, start: Fit, budget: Budget) -> None:
        assert isinstance(block.loss, Pinball)
        self._block, self._loss, self._budget = block, block.loss, budget
        self._weights, self._size = block.loss.high - block.loss.low, _band_size(block)
        self._guess = Smoothed(block, start.x, self._size, budget)
        self._objective = block.scale(block.objective(self._guess.x, self._guess.r))
        self._is_above = self._guess.r > 0
        self._distances = np.abs(self._guess.r) / self._guess.reach
        self._is_kept = _least(self._distances, self._size) | (self._distances <= self._guess.width)
        self._inner = self._fold()

    @property
    def has_stalled(self) -> bool:
        return self._inner.has_stalled

    def advance(self, target: float) -> Fit:
        stage = max(target, _FIRST_LOOK)
        while True:
            # The folded rows add a constant that dwarfs the band's loss, and would hide its error.
            fit = self._inner.advance(stage * self._is_kept.mean())
            r = self._block.y - self._block.A @ fit.x
            crossed = ~self._is_kept & np.where(self._is_above, r < 0, r > 0)
            if self._budget.is_spent:
                fit = replace(fit, x=min(fit.x, self._guess.x, key=self._block.objective))
                break
            if crossed.any():
                self._unfold(crossed)
                stage = max(target, _FIRST_LOOK)
            elif stage == target:
                break
            else:
                stage = target
        u = self._weights * np.where(self._is_above, *(fit.u[-2:] / self._totals))
        u[self._is_kept] = fit.u[:-2]
        return replace(fit, u=u)

    def _unfold(self, crossed: Array) -> None:
        if crossed.sum() > self._size / 2:  # The band was too narrow to hold the fit in place.
            crossed &= _least(np.where(crossed, self._distances, np.inf), self._size // 2)
            self._size *= _WIDENING
        self._is_kept |= crossed | _least(self._distances, self._size)
        self._inner = self._fold()

    def _fold(self) -> Method:
        block, loss, guess, kept = (
            self._block,
            self._loss,
            self._guess,
            np.flatnonzero(self._is_kept),
        )
        sides = [
            self._weights * (side & ~self._is_kept) for side in (self._is_above, ~self._is_above)
        ]
        self._totals = np.array([side.sum() or 1.0 for side in sides])
        means = np.array([side @ block.A for side in sides]) / self._totals[:, None]
        band = block.A.take(kept)
        A = (
            sp.vstack([band, means], "csc")
            if sp.issparse(band)
            else np.asfortranarray(np.r_[band, means])
        )
        y = np.append(block.y[kept], np.array([side @ block.y for side in sides]) / self._totals)
        shares = self._totals / self._weights[0]
        folded = Pinball(
            np.append(loss.low[kept], loss.low[0] * shares),
            np.append(loss.high[kept], loss.high[0] * shares),
        )
        u = np.append(guess.slopes(guess.r)[kept], [folded.high[-2], folded.low[-1]])
        spread = max(
            np.abs(guess.r[kept]).mean() / 4, _LEAST_SPREAD * self._objective / len(block.y)
        )
        return kernel(replace(block, A=A, y=y, loss=folded), Fit(guess.x, u), self._budget, spread)


def _least(values: Array, count: int) -> Array:
    """A mask of the `count` least values, and of any that tie with them."""
    at = min(count, len(values) - 1)
    return values <= np.partition(values, at)[at]
