"""What all the Newton fits of one model share: its sample, and its whitened columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robustreg._data.blocks import BlockData, Slab
from robustreg._data.design import design_of
from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._certificate import Result
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._band import band_size
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._smooth import Rounded

_SAMPLE_TOL = 1e-5
"""The sample's own optimum is further than this from that of all the rows."""


def box_width(model: Model, point: Point) -> float:
    """What the boxes that a reduction has left take from each margin."""
    return float(sum(effect.size(point.coef) for effect in model.rule.effects))


@dataclass(frozen=True, eq=False)
class Setting:
    """What the fits of one model share, whatever their scales."""

    model: Model
    data: BlockData
    settings: Settings
    _sample_fits: dict[float, Result] = field(default_factory=dict)

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.model)

    @cached_property
    def sample(self) -> Model:
        """The model on the sample, with weights that sum to those of all the rows."""
        model, rows, weights = self.model, self.sampled_rows, self._drawn.weights
        design = design_of(rows.X, weights, model.fit_intercept, rounded_at=model.design.means)
        center = rows.loss.center(rows.y) if model.fit_intercept else 0.0
        rule = rows.loss.rule(model.rule.effects)
        return replace(model, design=design, y=rows.y - center, y_center=center, rule=rule)

    @cached_property
    def sampled_rows(self) -> Rows:
        return self.frame.centered(self._drawn)

    def sample_fit(self, scale: float) -> Result:
        if scale not in self._sample_fits:
            self._sample_fits[scale] = self._sample_solver.solve(scale)
        return self._sample_fits[scale]

    def distances(self, point: Point) -> Array:
        """How far each row of the sample is from a kink of the loss, over its leverage."""
        rows = self.sampled_rows
        terms = Rounded(rows)
        return (np.abs(rows.residuals(point) - terms.kinks) / terms.leverages).min(axis=0)

    def radius(self, point: Point) -> float:
        """A distance within which, to judge by the sample, a few bands' worth of rows lie."""
        distances, size = np.unique(self.distances(point)), self.model.n_features
        n_sampled = len(self._drawn.y)
        at = size + 10 + 2 * band_size(size) * n_sampled // self.data.survey.n_rows
        return float(distances[at]) if 2 * max(at, n_sampled / 4) < len(distances) else np.inf

    def distance(self, one: Point, other: Point) -> float:
        """The root mean square by which the residuals of two points differ."""
        moved = self.whitened[1] @ (one.coef - other.coef)
        return float(np.hypot(np.linalg.norm(moved), one.level - other.level))

    @cached_property
    def _drawn(self) -> Slab:
        slab = self.data.sample
        return replace(slab, weights=slab.weights * (self.frame.n_samples / slab.weights.sum()))

    @cached_property
    def _sample_solver(self) -> Solver:
        return Solver(self.sample, replace(self.inner, tol=_SAMPLE_TOL, good_enough=np.inf))

    @cached_property
    def inner(self) -> Settings:
        tol = self.settings.tol
        return replace(self.settings, tol=tol / 100, good_enough=tol / 2, verbose=False)

    @cached_property
    def whitened(self) -> tuple[Array, Array, bool]:
        """T and B for which X·T is white and X·T·B is X. And whether passes must apply T."""
        design, weights = self.model.design, self.model.layout.weights
        chosen, T = np.flatnonzero(design.spread > 0), np.zeros((design.shape[1], 0))
        if not chosen.size:
            return T, T.T, False
        span = Span(design, chosen, weights)
        T = np.zeros((design.shape[1], span.whitening.shape[1]))
        T[chosen], X = span.whitening, design.toarray()
        white = X @ T  # Only nearly so, and the certificate needs B to rounding.
        left = self.model.layout.shares * white.T
        return T, np.linalg.solve(left @ white, left @ X), not span.is_well_conditioned

    @cached_property
    def has_clear_rank(self) -> bool:
        design = self.model.design
        free = np.flatnonzero(self.model.free & (design.spread > 0))
        return not free.size or Span(design, free, self.model.layout.weights).has_clear_rank
