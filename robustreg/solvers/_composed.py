"""A penalty S(D·coef) on the native solver, by the change of variables z = D·coef.

The generalized lasso becomes a lasso in z, beside free columns for what D maps to zero
(Tibshirani and Taylor, 2011). Only the point and the dual vector come back from there. The
duality gap is computed on the user's own model, so an ill-conditioned D cannot falsify it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robustreg._data.design import ROUNDING, design_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point, Region
from robustreg.norms import norm_ops
from robustreg.solvers import native
from robustreg.solvers._certificate import Result, certify
from robustreg.solvers._lower_bound import Multipliers
from robustreg.solvers._settings import Settings

_MOST_ENTRIES = 20_000_000
"""The new design is dense. A sparse X may fill in to this many entries."""

_MARGINS = (0.5, 1e-2)
"""The shares of `tol` that the new model is solved to, in turn, since the way back rounds."""


class Substituted:
    """A model in the unknowns z, then the free features, then the flat directions.

    Attributes
    ----------
    model
        The new model, at scale 1. Its penalty is a norm of z alone.
    """

    def __init__(self, model: Model, substitution: norm_ops.Substitution) -> None:
        self._original, design = model, model.design
        self._free = np.flatnonzero(model.free & (design.spread > 0))
        self._flat = norm_ops.visible_flat(model.penalty, design)
        penalized = substitution.columns(design.columns(substitution.pivots).toarray())
        self._substitution, penalized = substitution.narrowed(penalized)
        # For differences these are truncated powers, which are mostly polynomials, which are free.
        images = self._flat.images
        self._overlap = self._along_flat(penalized)
        if images.size:
            rounding = ROUNDING * len(penalized) * np.linalg.norm(penalized, axis=0)
            penalized -= images @ self._overlap
            penalized *= np.linalg.norm(penalized, axis=0) > rounding
        columns = np.hstack([penalized, design.columns(self._free).toarray(), images])
        endless = np.full(columns.shape[1], np.inf)
        self.model = replace(
            model,
            design=design_of(columns, model.layout.weights, centered=False),
            penalty=self._substitution.norm_among(columns.shape[1]),
            region=Region(-endless, endless, None),
        )
        self._last: tuple[Point | None, Array | None] = None, None

    @classmethod
    def of(cls, model: Model) -> "Substituted | None":
        """The substituted model, if the penalty is composed and nothing else stands in the way."""
        design, region = model.design, model.region
        if model.rule.effects or region.constraints is not None or region.is_bounded.any():
            return None
        if design.shape[0] * design.shape[1] > max(design.n_entries, _MOST_ENTRIES):
            return None
        substitution = norm_ops.substitution(model.penalty, model.n_features)
        return None if substitution is None else cls(model, substitution)

    def solve(self, scale: float, settings: Settings, start: Point | None) -> Result:
        """Solve from `start`, or else from where the previous solve ended."""
        original, model, best = self._original.scaled(scale), self.model.scaled(scale), None
        if start is not None:
            self._last = self._unknowns(start), None
        for margin in _MARGINS:
            inner = replace(settings, tol=margin * settings.tol)
            found = native.solve(model, inner, *self._last)
            self._last = found.point, found.dual
            guess = Multipliers(np.zeros(len(model.y)) if found.dual is None else found.dual)
            for point in self._points(found.point):
                new = certify(original, point, guess, found.solver, settings.tol, settings.deadline)
                best = new if best is None else best.merged(new)
                if best.is_within(original, settings.tol):
                    return best
            if not found.is_within(model, inner.tol):
                break
        assert best is not None
        return best

    def _points(self, point: Point) -> Iterator[Point]:
        """The original's point: first with exact zeros in D·coef, and then as it was computed.

        Exact zeros in high differences of many coefficients can cost more than `tol`.
        """
        substitution = self._substitution
        z, free, flat = np.split(point.coef, np.cumsum([substitution.size, len(self._free)]))
        coef = substitution.preimage(z) + self._flat.directions @ (flat - self._overlap @ z)
        coef[self._free] = free
        yield Point(substitution.completed(coef, z) + 0.0, point.level)
        yield Point(coef + 0.0, point.level)

    def _unknowns(self, point: Point) -> Point:
        """The reverse of `_points`, as far as the predictions and the penalty can tell."""
        z = self._substitution.coordinates(point.coef)
        rest = point.coef - self._substitution.preimage(z)
        rest[self._free] = 0
        flat = self._along_flat(self._original.design.dot(rest)) + self._overlap @ z
        return Point(np.r_[z, point.coef[self._free], flat], point.level)

    def _along_flat(self, predictions: Array) -> Array:
        """The least-squares coefficients on the images of the flat directions."""
        lengths = np.linalg.norm(self._flat.images, axis=0)
        unit = self._flat.images / lengths
        return (np.linalg.solve(unit.T @ unit, unit.T @ predictions).T / lengths).T
