"""Tall data with the pinball loss: rows whose sign is sure are folded into two.

This is the idea of Portnoy and Koenker (1997). Their first guess comes from a subsample. Here it
comes from Newton's method on a smoothed loss, which lands so near the solution that a band of some
fifteen rows for each unknown is enough, however many rows there are.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from robustreg._base.design import dense, weighted_gram
from robustreg._base.types import Array
from robustreg.solvers.native._block import Block, Euclidean, Pinball
from robustreg.solvers.native._method import Budget, Fit, Method
from robustreg.solvers.native._kernels import kernel
from robustreg.solvers.native._linear import Cholesky
from robustreg.solvers.native._proximal import Proximal

_BAND_PER_UNKNOWN = 15
_LEAST_BAND = 400
_HESSIAN_BANDS = 4
"""A wide band is thinned to this many final bands' worth of rows to estimate the curvature."""

LOG=False
_NARROWING = 3
_MOST_SMOOTHED_STEPS = 40


def band_size(shape: tuple[int, int]) -> int:
    return max(_BAND_PER_UNKNOWN * shape[1], _LEAST_BAND, shape[0] // 200)


class Folded:
    def __init__(self, block: Block, start: Fit, budget: Budget) -> None:
        self.block, self.budget = block, budget
        assert isinstance(block.loss, Pinball)
        self._loss, self._weights = block.loss, block.loss.high - block.loss.low
        self._reach = block.A.row_lengths()
        self._size = band_size(block.A.shape)
        self._guess, self._r, self._width = self._smoothed(start.x)
        self._is_kept = self._nearest(self._r, self._size)
        self._inner = self._fold()

    @property
    def has_stalled(self) -> bool:
        return self._inner.has_stalled

    def advance(self, target: float) -> Fit:
        block = self.block
        while True:
            # The folded rows add a constant that dwarfs the band, and would hide its error.
            fit = self._inner.advance(target * self._is_kept.mean())
            r = block.y - block.A @ fit.x
            crossed = ~self._is_kept & np.where(self._r > 0, r < 0, r > 0)
            if not crossed.any() or self.budget.is_spent:
                break
            if crossed.sum() > self._size / 2:  # The band was too narrow to hold the fit in place.
                self._size *= _NARROWING
                self._is_kept |= self._nearest(self._r, self._size)
                crossed &= self._nearest(np.where(crossed, self._r, np.inf), self._size // _NARROWING)
            self._is_kept |= crossed
            self._inner = self._fold()
        u = self._weights * np.where(self._r > 0, *(fit.u[-2:] / self._totals))
        u[self._is_kept] = fit.u[:-2]
        return replace(fit, u=u)

    def _nearest(self, r: Array, count: int) -> Array:
        """A mask of the rows that the least change of x would fit exactly."""
        distances = np.abs(r) / self._reach
        return distances <= np.partition(distances, min(count, len(r) - 1))[min(count, len(r) - 1)]

    def _fold(self) -> Method:
        block, kept = self.block, np.flatnonzero(self._is_kept)
        sides = [self._weights * (side & ~self._is_kept) for side in (self._r > 0, self._r <= 0)]
        self._totals = np.array([side.sum() or 1.0 for side in sides])
        means = np.array([side @ block.A for side in sides]) / self._totals[:, None]
        band = block.A.take(kept)
        A = sp.vstack([band, means], format="csc") if sp.issparse(band) else np.asfortranarray(np.vstack([band, means]))
        y = np.append(block.y[kept], np.array([side @ block.y for side in sides]) / self._totals)
        tau = self._loss.high[0] / self._weights[0]
        loss = Pinball(np.append(self._loss.low[kept], (tau - 1) * self._totals), np.append(self._loss.high[kept], tau * self._totals))
        u = np.append(self._smoothed_dual(self._r, self._width)[kept], [loss.high[-2], loss.low[-1]])
        spread = np.abs(self._r[kept]).mean() / 4 or self._width
        return kernel(replace(block, A=A, y=y, loss=loss), Fit(self._guess, u), self.budget, spread)

    def _smoothed_dual(self, r: Array, width: float) -> Array:
        """The slope of the loss, made linear across the band |r| ≤ width·reach."""
        return self._loss.low + self._weights * (r / (2 * width * self._reach) + 0.5).clip(0, 1)

    def _smoothed(self, x: Array) -> tuple[Array, Array, float]:
        """Minimize the smoothed loss roughly, narrowing the band whenever the fit has settled."""
        block, n = self.block, len(self.block.y)
        r, count = block.y - block.A @ x, n // 2
        width = max(_quantile(np.abs(r) / self._reach, count), _THINNEST)
        for _ in range(_MOST_SMOOTHED_STEPS):
            if self.budget.is_spent:
                break
            dx = self._newton_direction(x, r, width)
            moved = block.A @ dx
            length = self._step_length(x, dx, r, moved, width)
            x, r = x + length * dx, r - length * moved
            distances = np.abs(r) / self._reach
            change = np.sqrt(np.mean((moved / self._reach) ** 2))
            final = max(_quantile(distances, self._size), _THINNEST)
            if LOG: print("   smooth width %.1e final %.1e change %.1e len %.2f" % (width, final, change, length))
            if width <= 1.5 * final and change < 0.3 * final:
                break
            width = max(min(width, max(width / _NARROWING, length * change)), final)
        return x, r, width

    def _newton_direction(self, x: Array, r: Array, width: float) -> Array:
        block = self.block
        band = np.flatnonzero(np.abs(r) <= width * self._reach)
        thinning = 1 + len(band) // (_HESSIAN_BANDS * self._size)
        rows = band[::thinning]
        curvatures = thinning * self._weights[rows] / (2 * width * self._reach[rows])
        hessian = weighted_gram(block.A.take(rows), curvatures)
        typical = max(curvatures.sum(), 1.0)
        hessian.flat[:: len(hessian) + 1] += 1e-4 * typical  # For columns that the band misses.
        factor, descent = Cholesky(hessian), self._smoothed_dual(r, width) @ block.A
        step = factor.solve(descent)
        if not block.penalty.size:
            return step
        # The quadratic model is a squared loss on the Cholesky factor's rows.
        model = replace(block, A=factor.upper, y=factor.upper @ (x + step), loss=Euclidean(None), floor=0.0)
        fit = Proximal(model, Fit(x, factor.upper @ step), self.budget, typical).advance(1e-3 * min(width, 1.0))
        return fit.x - x

    def _step_length(self, x: Array, dx: Array, r: Array, moved: Array, width: float) -> float:
        """Halve the step until the smoothed objective is no longer rising steeply at its end."""
        penalty = self.block.penalty
        rise = penalty(x + dx) - penalty(x)
        first, length = rise - self._smoothed_dual(r, width) @ moved, 1.0
        while length > 1e-3 and rise - self._smoothed_dual(r - length * moved, width) @ moved > -0.5 * first:
            length /= 2
        return length


_THINNEST = 1e-9


def _quantile(values: Array, count: int) -> float:
    """About the `count`-th smallest of `values`, from an evenly spaced sample of them."""
    thinning = 1 + count // 200
    return float(np.partition(values[::thinning], count // thinning)[count // thinning])


def is_tall(block: Block) -> bool:
    return bool(block.A.shape[0] > 4 * band_size(block.A.shape) and block.A.shape[1])
