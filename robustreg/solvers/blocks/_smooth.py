"""Each row's term of a loss as a smooth function of its residual, for Newton's method.

`scale` is Huber's scale, the width over which a kink is rounded off, or what a box takes from each
margin.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize_scalar

from robustreg._support.types import Array
from robustreg.losses.loss_ops import BoundLoss, Derivatives
from robustreg.solvers.blocks._frame import Rows, margins_of

_FALLING = 8
"""A row's chance of crossing zero is taken to fall with this power of its distance."""

_CURVED = 2
"""The logistic loss has most of its curvature within this margin of zero."""

TAPER = 1e-3
"""Huber's curvature falls to zero over this last share of a slope's range. So a step that moves no
residual by this share of the scale cannot take a linearized slope out of range."""


class Terms(Protocol):
    def exact(self, r: Array, scale: float) -> float:
        """The loss itself. For Huber's it is an upper bound, which is tight at the best scale."""

    def value(self, r: Array, scale: float) -> float: ...

    def derivatives(self, r: Array, scale: float) -> tuple[Array, Array]:
        """Slopes and curvatures, with a row for each piece of the loss."""

    def conjugate(self, u: Array) -> tuple[float, float]:
        """The conjugate at u, and the largest factor up to 1 that brings u within its bounds."""

    def scale_column(self, r: Array, scale: float) -> Array:
        """The feature whose coefficient the scale acts as in the Hessian, if it is an unknown."""
        return np.zeros(len(r))

    def scale_descent(self, u: Array) -> float:
        """Minus the derivative in the scale, where the slopes are u."""
        return 0.0

    def linear_beyond(self, scale: float) -> Array | float:
        """A size of each residual beyond which its term is linear."""
        return np.inf

    def reweighted(self, r: Array, scale: float) -> Array:
        """Positive weights that fall off, slowly, away from the curved part of the loss."""
        return np.full(len(r), 1 / len(r))

    def trust_radii(self, r: Array, curvatures: Array) -> tuple[Array, Array]:
        """About how far each residual can move before its curvature changes, and its weight.

        The weight is zero unless the row may have too little curvature to hold a step back.
        """
        return np.full(len(r), np.inf), np.zeros(len(r))


def terms_for(rows: Rows, taper: float = TAPER) -> Terms:
    if rows.loss.pieces is not None:
        return Rounded(rows)
    if rows.loss.margin:
        return Boxed(rows.loss)
    return Concomitant(rows.loss, taper) if has_fitted_scale(rows.loss) else Plain(rows.loss)


def row_derivatives(loss: BoundLoss, r: Array, scale: float) -> Derivatives | None:
    """`loss.derivatives` for some of the rows, when all of them have set Huber's `scale`."""
    if not has_fitted_scale(loss):
        return loss.derivatives(r)
    terms = Concomitant(loss)
    slopes, tapered = terms.derivatives(r, scale)
    scores, curvatures = slopes[0] / terms.shares, (tapered[0] > 0) / scale
    return Derivatives(scores, curvatures, scale=(r / scale, (1 - scores**2) / 2))


def has_fitted_scale(loss: BoundLoss) -> bool:
    return loss.pieces is None and loss.dual_ellipsoid is not None


def best_scale(loss: BoundLoss, r: Array, least: float) -> float:
    """Huber's scale for these residuals, to a few digits and no less than `least`."""
    terms, ends = Concomitant(loss), np.log([least, least + np.abs(r).max()])
    return float(np.exp(minimize_scalar(lambda t: terms.value(r, np.exp(t)), bounds=ends).x))


class Plain(Terms):
    """A mean of smooth terms."""

    def __init__(self, loss: BoundLoss) -> None:
        self._loss = loss

    def exact(self, r: Array, scale: float) -> float:
        return self._loss.value(r) * self._loss.layout.shares.sum()

    def value(self, r: Array, scale: float) -> float:
        return self.exact(r, scale)

    def derivatives(self, r: Array, scale: float) -> tuple[Array, Array]:
        return self._loss.subgradient(r)[None], self._loss.hessian(r)[0][None]

    def conjugate(self, u: Array) -> tuple[float, float]:
        return self._loss.conjugate(u[0]), self._loss.shrinkage(u[0])

    def reweighted(self, r: Array, scale: float) -> Array:
        """The curvature, or that across zero times the chance of getting there."""
        here, across = (self._loss.hessian(side)[0] for side in (r, -r))
        return np.maximum(here, across * (scale / (scale + np.abs(r))) ** _FALLING)


class Boxed(Plain):
    """A smooth loss of the margins, each of which is lowered by the scale."""

    def exact(self, r: Array, scale: float) -> float:
        return super().exact(r + scale * self._loss.layout.signs, scale)

    def derivatives(self, r: Array, scale: float) -> tuple[Array, Array]:
        return super().derivatives(r + scale * self._loss.layout.signs, scale)

    def scale_column(self, r: Array, scale: float) -> Array:
        return -self._loss.layout.signs

    def scale_descent(self, u: Array) -> float:
        return -float(u @ self._loss.layout.signs)

    def reweighted(self, r: Array, scale: float) -> Array:
        """A misclassified row counts fully, since it has a slope."""
        return self._loss.layout.shares / margins_of(self._loss, r, scale).clip(min=_CURVED) ** 2

    def trust_radii(self, r: Array, curvatures: Array) -> tuple[Array, Array]:
        return _CURVED + np.abs(margins_of(self._loss, r)), self._loss.layout.shares


class Rounded(Terms):
    """A piecewise-linear loss whose kinks are quadratic within scale·leverage of them.

    Huber's loss is one at a scale of zero.
    """

    def __init__(self, rows: Rows) -> None:
        pieces: Sequence[Any] = rows.loss.pieces or [(0.0, *(rows.loss.dual_bounds or ()))]
        kinks, self.low, self.high = map(np.array, zip(*pieces, strict=True))
        self.kinks, self.leverages = kinks[:, None], rows.leverages

    def exact(self, r: Array, scale: float) -> float:
        return float(np.maximum(self.low * (r - self.kinks), self.high * (r - self.kinks)).sum())

    def value(self, r: Array, scale: float) -> float:
        width = scale * self.leverages
        inside = np.maximum(width - np.abs(r - self.kinks), 0)
        return self.exact(r, scale) + float(
            ((self.high - self.low) * inside**2 / (4 * width)).sum()
        )

    def derivatives(self, r: Array, scale: float) -> tuple[Array, Array]:
        width, jumps = scale * self.leverages, self.high - self.low
        position = (r - self.kinks) / (2 * width) + 0.5
        is_inside = (position > 0) & (position < 1)
        return self.low + jumps * position.clip(0, 1), is_inside * jumps / (2 * width)

    def conjugate(self, u: Array) -> tuple[float, float]:
        return float((u * self.kinks).sum()), _within(u, self.low, self.high)


class Concomitant(Terms):
    """Huber's loss at a given scale σ: the largest u·r − σ(u²/share − share)/2 over bounded u."""

    def __init__(self, loss: BoundLoss, taper: float = TAPER) -> None:
        assert loss.dual_ellipsoid is not None and loss.dual_bounds is not None
        self._taper = taper
        self.shares, (self._low, self._high) = loss.dual_ellipsoid, loss.dual_bounds

    def exact(self, r: Array, scale: float) -> float:
        return self.value(r, scale)

    def value(self, r: Array, scale: float) -> float:
        u = self.derivatives(r, scale)[0][0]
        return float(u @ r + scale * (self.shares.sum() - u @ (u / self.shares)) / 2)

    def derivatives(self, r: Array, scale: float) -> tuple[Array, Array]:
        u = (self.shares * r / scale).clip(self._low, self._high)
        room = (1 - np.abs(u) / self._high) / self._taper
        return u[None], (room.clip(max=1) * self.shares / scale)[None]

    def conjugate(self, u: Array) -> tuple[float, float]:
        return 0.0, _within(u, self._low, self._high)

    def scale_column(self, r: Array, scale: float) -> Array:
        return r / scale

    def scale_descent(self, u: Array) -> float:
        return float(u @ (u / self.shares) - self.shares.sum()) / 2

    def linear_beyond(self, scale: float) -> Array | float:
        return scale * self._high / self.shares

    def reweighted(self, r: Array, scale: float) -> Array:
        """Those of reweighted least squares."""
        return self.shares / np.maximum(np.abs(r), self.linear_beyond(scale))

    def trust_radii(self, r: Array, curvatures: Array) -> tuple[Array, Array]:
        return np.abs(r), self.shares * (curvatures == 0)


def _within(u: Array, low: Array, high: Array) -> float:
    ends, sizes = np.where(u > 0, high, -low), np.abs(u)
    return float(np.min(ends[sizes > ends] / sizes[sizes > ends], initial=1.0))
