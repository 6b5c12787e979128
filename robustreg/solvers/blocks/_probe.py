"""What one pass finds out for Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import weighted_gram
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._band import Band, band_size
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._smooth import Concomitant, Rounded, Terms, terms_for

LENGTHS = np.r_[1, 0.5, 4.0 ** -np.arange(1, 6), 0]
"""The shares of a step at which the loss is evaluated."""


@dataclass(frozen=True, eq=False)
class Linearized:
    """The dual vector that is the loss's gradient at `point`, linearized along `step`.

    The step is the one that makes Xᵀu equal `products`, which a model in memory proved feasible:
    the penalty is at least `offset` + coefᵀ·products for all allowed coefficients. Under a box, the
    penalty includes `price` times the box's width, and Σ|u| must equal that price.
    """

    frame: Frame
    point: Point
    scale: float
    step: Point
    scale_step: float
    products: Array
    offset: float
    price: float | None
    shrink: float = 1.0

    def entries(self, rows: Rows, terms: Terms) -> Array:
        r = rows.residuals(self.point)
        slopes, curvatures = terms.derivatives(r, self.scale)
        of_scale = self.scale_step * terms.scale_column(r, self.scale)
        return slopes - curvatures * (rows.moved(self.step) + of_scale)

    def __call__(self, slab: Slab) -> Array:
        rows = self.frame.centered(slab)
        return self.shrink * self.entries(rows, terms_for(rows)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Findings:
    """Sums over rows. The unknowns are the level, the scale and the coordinates of the basis.

    Attributes
    ----------
    loss, along
        The loss at the point, and its smooth form at the `LENGTHS` of the step that led there.
    rival
        The loss at the probe's other point, and how many rows that interpolates.
    descent, hessian
        Minus the gradient of the smooth form, and its Hessian.
    dual
        For the linearized dual vector u: yᵀu − conjugate(u), Σu, Σ|u|, Σu²/share, and then Xᵀu.
    shrink
        The factor that brings u within its bounds.
    margins
        Under a margin loss: the least worst margin, and the least and minus the most that the step
        added to a margin.
    """

    loss: float
    n_interpolated: int
    rival: Array
    along: Array
    descent: Array
    hessian: Array
    dual: Array
    shrink: float
    margins: Array
    band: Band | None


@dataclass(frozen=True, eq=False)
class Probe:
    """`basis` whitens ill-conditioned columns. A band is collected within any `radius`."""

    frame: Frame
    basis: Array | None
    point: Point
    scale: float
    last: tuple[Point, float]
    dual: Linearized | None
    radius: float | None
    zero: float
    rival: Point | None = None

    @property
    def entries(self) -> int:
        size = len(self.point.coef) + 2
        return size * (size + (0 if self.radius is None else band_size(size)))

    def __call__(self, slab: Slab) -> Findings:
        rows = self.frame.centered(slab)
        terms, r = terms_for(rows), rows.residuals(self.point)
        before, scale_before = rows.residuals(self.last[0]), self.last[1]
        along = [
            terms.value(before + t * (r - before), scale_before + t * (self.scale - scale_before))
            for t in LENGTHS
        ]
        dual, shrink = np.zeros(4 + rows.X.shape[1]), 1.0
        if self.dual is not None:
            entries = self.dual.entries(rows, terms)
            (conjugate, shrink), u = terms.conjugate(entries), entries.sum(axis=0)
            squares = u @ (u / terms.shares) if isinstance(terms, Concomitant) else 0.0
            dual = np.r_[rows.y @ u - conjugate, u.sum(), np.abs(u).sum(), squares, u @ rows.X]
        band, margins = None, np.zeros(3)
        if self.radius is not None and isinstance(terms, Rounded):
            band = Band.of(rows, terms, r, self.radius)
        if rows.loss.falls_for_ever:
            gains, least = slab.y * (before - r), (1 - slab.y * r).min() - self.scale
            margins = np.array([least, gains.min(), -gains.max()])
        rival = np.zeros(2)
        if self.rival is not None:
            other = rows.residuals(self.rival)
            rival[:] = terms.exact(other, self.scale), np.count_nonzero(np.abs(other) <= self.zero)
        return Findings(
            terms.exact(r, self.scale),
            int(np.count_nonzero(np.abs(r) <= self.zero)),
            rival,
            np.array(along),
            *self._derivatives(rows, terms, r),
            dual,
            shrink,
            margins,
            band,
        )

    def merged(self, answers: Sequence[Findings]) -> Findings:
        names = (field.name for field in fields(Findings)[:-3])
        sums: dict[str, Any] = {name: sum(getattr(a, name) for a in answers) for name in names}
        bands = [answer.band for answer in answers if answer.band is not None]
        shrink = min(answer.shrink for answer in answers)
        margins = np.min([answer.margins for answer in answers], axis=0)
        band = Band.merged(bands) if bands else None
        return Findings(**sums, shrink=shrink, margins=margins, band=band)

    def _derivatives(self, rows: Rows, terms: Terms, r: Array) -> tuple[Array, Array]:
        u, curvatures = (values.sum(axis=0) for values in terms.derivatives(r, self.scale))
        of_scale, products = terms.scale_descent(u), u @ rows.X
        curved = np.flatnonzero(curvatures)
        X = rows.X if len(curved) == len(r) else rows.X[curved]
        if self.basis is not None:
            X, products = X @ self.basis, products @ self.basis
        leading, curvatures = (
            np.c_[np.ones(len(curved)), terms.scale_column(r, self.scale)[curved]],
            curvatures[curved],
        )
        border = curvatures * leading.T
        inner = weighted_gram(X, curvatures) if len(curved) else np.zeros((X.shape[1],) * 2)
        cross = border @ X
        hessian = np.block([[border @ leading, cross], [cross.T, inner]])
        return np.r_[u.sum(), of_scale, products], hessian
