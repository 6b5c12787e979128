"""What one pass finds out for Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.solvers.blocks._basis import Basis
from robustreg.solvers.blocks._frame import Frame, Rows, State
from robustreg.solvers.blocks._levels import RareLevels
from robustreg.solvers.blocks._smooth import TAPER, Concomitant, terms_for

LENGTHS = np.r_[1, 0.5, 4.0 ** -np.arange(1, 6), 0]
"""The shares of a step at which the loss is evaluated."""

_LOSSLESS = 1e-17
"""A row whose logistic loss has a smaller slope has no loss but for rounding."""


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
    taper: float
    shrink: float = 1.0

    def entries_and_intact(self, rows: Rows) -> tuple[Array, float]:
        """The entries for some rows, and `Findings.intact` for them."""
        terms, r = terms_for(rows, self.taper), rows.residuals(self.point)
        slopes, curvatures = terms.derivatives(r, self.scale)
        of_scale = self.scale_step * terms.scale_column(r, self.scale)
        u = slopes - curvatures * (rows.moved(self.step) + of_scale)
        if not rows.loss.falls_for_ever:
            return u, 1.0
        # One wrong sign, however small, would leave no bound. A zero may miss by just rounding.
        u *= u * rows.loss.layout.signs > 0
        has_loss = np.abs(slopes) > _LOSSLESS * rows.loss.layout.shares
        return u, float(np.min(u[has_loss] / slopes[has_loss], initial=1))

    def __call__(self, slab: Slab) -> Array:
        rows = self.frame.centered(slab)
        return self.shrink * self.entries_and_intact(rows)[0].sum(axis=0)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss at a point, minus the gradient of its smooth form, and that form's Hessian.

    The unknowns are the level, the scale and the coordinates of the basis. Under Huber's loss the
    Hessian has this `taper`.
    """

    loss: float
    descent: Array
    hessian: Array
    taper: float = field(default=TAPER, kw_only=True)


@dataclass(frozen=True, eq=False)
class Findings(Expansion):
    """Sums over rows.

    Attributes
    ----------
    along
        The smooth form at the `LENGTHS` of the step that led to the point.
    dual
        For the linearized dual vector u: yᵀu − conjugate(u), Σu, Σ|u|, Σu²/share, and then Xᵀu.
    radius_sums
        `RareLevels.radius_sums` of `Terms.trust_radii`.
    shrink
        The factor that brings u within its bounds.
    intact
        Under the logistic loss, the least share of its slope that u leaves a row that has a loss.
    """

    n_interpolated: int
    along: Array
    dual: Array
    radius_sums: Array
    shrink: float
    intact: float


@dataclass(frozen=True, eq=False)
class Probe:
    """The question for the `Findings` at a point, which a step from `last` has led to."""

    frame: Frame
    basis: Basis
    levels: RareLevels
    point: Point
    scale: float
    last: State
    dual: Linearized | None
    zero: float
    taper: float

    @property
    def entries(self) -> int:
        return (len(self.point.coef) + 2) ** 2

    def __call__(self, slab: Slab) -> Findings:
        rows = self.frame.centered(slab)
        terms, r = terms_for(rows, self.taper), rows.residuals(self.point)
        before, scale_before = rows.residuals(self.last[0]), self.last[1]
        along = [
            terms.value(before + t * (r - before), scale_before + t * (self.scale - scale_before))
            for t in LENGTHS
        ]
        u, curvatures = (values.sum(axis=0) for values in terms.derivatives(r, self.scale))
        dual, shrink, intact = np.zeros(4 + rows.X.shape[1]), 1.0, 1.0
        if self.dual is not None:
            entries, intact = self.dual.entries_and_intact(rows)
            (conjugate, shrink), v = terms.conjugate(entries), entries.sum(axis=0)
            squares = v @ (v / terms.shares) if isinstance(terms, Concomitant) else 0.0
            dual = np.r_[rows.y @ v - conjugate, v.sum(), np.abs(v).sum(), squares, v @ rows.X]
        return Findings(
            terms.exact(r, self.scale),
            np.r_[u.sum(), terms.scale_descent(u), self.basis.applied(u @ rows.X)],
            hessian_of(rows, curvatures, terms.scale_column(r, self.scale), self.basis),
            int(np.count_nonzero(np.abs(r) <= self.zero)),
            np.array(along),
            dual,
            self.levels.radius_sums(rows.X, *terms.trust_radii(r, curvatures)),
            shrink,
            intact,
            taper=self.taper,
        )

    def merged(self, answers: Sequence[Findings]) -> Findings:
        names = "loss", "descent", "hessian", "n_interpolated", "along", "dual", "radius_sums"
        sums: dict[str, Any] = {name: sum(getattr(a, name) for a in answers) for name in names}
        shrink, intact = np.min([(answer.shrink, answer.intact) for answer in answers], axis=0)
        return Findings(**sums, shrink=shrink, intact=intact, taper=self.taper)


def hessian_of(rows: Rows, curvatures: Array, scale_column: Array, basis: Basis) -> Array:
    """The Gram matrix of [1, scale_column, the basis], with the curvatures for weights."""
    curved = np.flatnonzero(curvatures)
    X = basis.applied(rows.X if len(curved) == len(curvatures) else rows.X[curved])
    leading, curvatures = np.c_[np.ones(len(curved)), scale_column[curved]], curvatures[curved]
    border = curvatures * leading.T
    inner = weighted_gram(X, curvatures) if len(curved) else np.zeros((X.shape[1],) * 2)
    cross = border @ X
    return np.block([[border @ leading, cross], [cross.T, inner]])
