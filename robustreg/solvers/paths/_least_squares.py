"""Paths under the squared and the ℓ2 loss, with their certificates.

Under the rows' shares the losses are κ‖r‖²/2 and κ‖r‖. Any v that is orthogonal to the intercept
and the free columns gives the dual vector u = t·κ·shares∘v, once t is so small that Xᵀu lies in
the penalty's dual ball and, under the ℓ2 loss, t‖v‖ ≤ 1. Its value is κt(⟨y, v⟩ − t‖v‖²/2), or
κt⟨y, v⟩. So a point needs only ‖r‖², ‖v‖², ⟨y, v⟩ and Xᵀv, and v is usually r.
"""

from typing import NamedTuple

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._data.span import Span
from robustreg._support.types import EPSILON, Array
from robustreg.compiler import Model, Point
from robustreg.solvers._settings import Settings
from robustreg.solvers.paths._columns import images
from robustreg.solvers.paths._fits import Fits, certified
from robustreg.solvers.paths._gram import Gram
from robustreg.solvers.paths._penalty import GroupPenalty
from robustreg.solvers.paths._steppers import GroupStepper, LassoStepper

_FEW_COLUMNS = 128
"""Up to this many columns, one Gram matrix of them all costs less than choosing among them."""

_PATH_COST = 30
"""A path on k columns takes about as long as admitting columns from an X of 30k² entries."""

_MOST_SHORTFALL = 0.01
"""The largest share by which a fit aims below its scale, to leave room for rounding."""

_MOST_ENTRIES = 4_000_000
"""The most residuals that are held at once."""


class _InnerProducts(NamedTuple):
    """What a certificate needs. The first three may be off by `error`, the pulls by `slack`."""

    rr: Array
    vv: Array
    yv: Array
    pulls: Array
    error: Array | float = 0.0
    slack: Array | float = 0.0


class LeastSquares:
    """A `PathMethod` for a loss that depends on the ℓ2 norm of the residuals alone."""

    def __init__(
        self,
        model: Model,
        penalty: GroupPenalty,
        span: Span | None,
        settings: Settings,
        start: Point | None,
    ) -> None:
        self._model, self._penalty, self._span, self._tol = model, penalty, span, settings.tol
        loss, n = model.loss, model.layout.n_samples
        self._is_root = loss.degree == 1
        self._unit = loss.factor * (n**0.5 if self._is_root else 2 * n)
        self._gram = gram = Gram(model, penalty.free, span, len(penalty.features))
        kind = GroupStepper if penalty.sides is None else LassoStepper
        self._stepper = kind(gram, penalty, self._is_root, settings)
        self._trusts_gram = gram.is_tall and span is None
        self._start = np.zeros(model.n_features) if start is None else start.coef
        self.is_member = np.zeros(len(penalty.weights), bool)
        if len(penalty.features) <= _FEW_COLUMNS:
            self.admit(np.arange(len(penalty.weights)))
        elif start is not None and not self.admit(
            np.flatnonzero(penalty.lengths(start.coef[None]))
        ):
            self._start = np.zeros(model.n_features)

    @property
    def is_cheap(self) -> bool:
        size = len(self._gram.columns)
        return self._trusts_gram and _PATH_COST * size**2 < self._model.design.n_entries

    def pulls(self) -> Array:
        gram = self._gram
        if self._start.any():
            found = self._from_rows(gram.coefs(self._start[gram.columns][None]), None)
            square, pulls = found.vv[0], found.pulls[0]
        else:
            square, pulls = gram.yy, self._penalty.pulls(gram.c[None])[0]
        return self._unit * pulls / (np.sqrt(square) if self._is_root else 1)

    def admit(self, groups: Array) -> bool:
        groups = groups[~self.is_member[groups]]
        columns = self._penalty.columns(groups)
        if len(self._gram.columns) + len(columns) > self._gram.room:
            return False
        if groups.size:
            self._gram.extend(columns)
            self._stepper.extend(groups, self._start[columns])
            self.is_member[groups] = True
        return True

    def fit(self, scales: Array) -> tuple[Fits, Array] | None:
        if self._trusts_gram:
            x, rays = self._stepper.solve(scales / self._unit)
            if len(x) and rays is None:
                scales, coefs = scales[: len(x)], self._gram.coefs(x)
                quick = self._certified(scales, coefs, None, self._from_gram(x, coefs))
                if not self._is_unexplained(scales, *quick).any():
                    return quick
            self._trusts_gram = False
        scales = scales[: max(_MOST_ENTRIES // max(self._model.design.shape), 1)]
        if (found := self._aiming(scales, scales)) is None:
            return None
        fits, scales = found[0], scales[: len(found[0])]
        if not (is_short := self._is_unexplained(scales, *found)).any():
            return found
        # Under a faint penalty, rounding in Xᵀv shrinks the whole dual vector. The fit at a scale
        # that is lower by a share δ has room for it, and adds only δ times the penalty to the gap.
        room = self._tol / 2 * fits.objectives / (scales * self._penalty.values(fits.coefs))
        return self._aiming(scales, scales * (1 - is_short * np.fmin(room, _MOST_SHORTFALL)))

    def _aiming(self, scales: Array, targets: Array) -> tuple[Fits, Array] | None:
        """The minimizers at the first few `targets`, certified at `scales` by a pass over X."""
        x, rays = self._stepper.solve(targets / self._unit)
        if not len(x):
            return None
        coefs, rays = self._gram.coefs(x), None if rays is None else self._gram.coefs(rays, 0.0)
        return self._certified(scales[: len(x)], coefs, rays, self._from_rows(coefs, rays))

    def _is_unexplained(self, scales: Array, fits: Fits, pulls: Array) -> Array:
        """Which gaps are too wide, although no group outside the working set would enter."""
        is_wanting = (pulls[:, ~self.is_member] > scales[:, None]).any(axis=1)
        return ~is_wanting & (fits.gaps > self._tol)

    def _from_gram(self, x: Array, coefs: Array) -> _InnerProducts:
        """With no pass over X. Cancellation costs more digits here, and the errors allow for it.

        A sum of n terms is taken to be off by √n roundings (Higham and Mary, 2019).
        """
        gram, magnitudes = self._gram, self._model.design.magnitudes
        products = gram.c - x @ gram.rows()
        yv = gram.yy - coefs @ gram.c
        rr = np.maximum(yv - np.einsum("ij,ij->i", coefs, products), 0)
        terms = np.sqrt(gram.yy) + abs(gram.level) + np.abs(coefs) @ magnitudes
        rounding = (ROUNDING + EPSILON * np.sqrt(len(gram.y))) * terms
        slack = rounding * self._penalty.most_pull(magnitudes)
        return _InnerProducts(rr, rr, yv, self._penalty.pulls(products), rounding * terms, slack)

    def _from_rows(self, coefs: Array, rays: Array | None) -> _InnerProducts:
        model, shares = self._model, self._model.layout.shares
        rr, u = _directions(model, self._span, coefs, self._gram.level, rays)
        pulls = self._penalty.pulls(model.design.transposed_dot(u))
        return _InnerProducts(rr, (u * u) @ (1 / shares), u @ model.y, pulls)

    def _certified(
        self, scales: Array, coefs: Array, rays: Array | None, found: _InnerProducts
    ) -> tuple[Fits, Array]:
        model, span, unit, level = self._model, self._span, self._unit, self._gram.level
        length = np.sqrt(found.vv + found.error)
        longest = 1 / length if self._is_root else np.ones(len(scales))
        t = np.minimum(longest, scales / (unit * (found.pulls.max(axis=1) + found.slack)))
        if self._is_root:
            losses, values = np.sqrt(found.rr), t * found.yv
            rounding = losses - np.sqrt(np.maximum(found.rr - found.error, 0)) + t * found.error
        else:
            losses = found.rr / 2
            values = t * (found.yv - t * found.vv / 2)
            rounding = 2 * found.error
        rounding = rounding + ROUNDING * (np.abs(coefs) @ model.design.magnitudes) * t * length

        def dual_of(at: int) -> Array:
            ray = None if rays is None else rays[[at]]
            return unit * t[at] * _directions(model, span, coefs[[at]], level, ray)[1][0]

        objectives = unit * losses + scales * self._penalty.values(coefs)
        levels = np.full(len(scales), level)
        fits = certified(model, coefs, levels, objectives, unit * values, unit * rounding, dual_of)
        if rays is not None:  # An exact fit's dual is not held by the loss, but by its own groups.
            inside = scales / (unit * found.pulls[:, self.is_member].max(axis=1))
            longest = np.where(rays.any(axis=1), inside, longest)
        return fits, found.pulls * (unit * longest)[:, None]


def _directions(
    model: Model, span: Span | None, coefs: Array, level: float, rays: Array | None
) -> tuple[Array, Array]:
    """‖r‖² and shares∘v for each fit. v is r, or X·ray where there is a ray, once projected."""
    shares = model.layout.shares
    v = (model.y - level) - images(model.design, coefs)
    rr = (v * v) @ shares
    if rays is not None:
        is_exact = rays.any(axis=1)
        v[is_exact] = images(model.design, rays[is_exact])
    if model.fit_intercept:
        v -= (v @ shares)[:, None]
    u = v * shares
    return rr, u if span is None else np.array([span.corrected(row) for row in u])
