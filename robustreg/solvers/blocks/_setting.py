"""What all the fits of one model share: its sample, and what that says of widths and starts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robustreg._data.blocks import Slab
from robustreg._data.design import design_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.solvers._certificate import Result, gap_scale
from robustreg.solvers._outliers import interpolation_level
from robustreg.solvers._separation import may_be_separable
from robustreg.solvers._settings import Settings
from robustreg.solvers._solver import Solver
from robustreg.solvers.blocks._columns import Columns
from robustreg.solvers.blocks._frame import Frame, Rows, Sketch
from robustreg.solvers.blocks._levels import RareLevels
from robustreg.solvers.blocks._smooth import Rounded, best_scale

_SAMPLE_TOL = 1e-5
"""The sample's own optimum is further than this from that of all the rows."""

_ENOUGH_STEPS = 60
"""Where classes barely overlap, more Newton steps only serve the certificate."""

_TIED_SHARE = 0.25
"""Folding the tied rows may cost this share of the tolerance."""

_NEIGHBORS = 10
"""So many rows give the density of the residuals at a kink."""

_HEAVY = 30
"""A column has heavy tails if its standard deviation is over this many interquartile ranges."""

WIDEST = 0.2
"""No smoothing takes in more than this share of the rows."""


def box_width(model: Model, point: Point) -> float:
    """What the boxes that a reduction has left take from each margin."""
    return float(sum(effect.size(point.coef) for effect in model.rule.effects))


@dataclass(frozen=True, eq=False)
class Setting(Columns):
    """What the fits of one model share, whatever their scales."""

    settings: Settings
    _sample_solvers: dict[bool, Solver] = field(default_factory=dict)
    _sample_fits: dict[tuple[float, bool], Result] = field(default_factory=dict)
    _doubts: dict[float, bool] = field(default_factory=dict)

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.model)

    @cached_property
    def sample(self) -> Model:
        """The model on the sample, with weights that sum to those of all the rows."""
        return self.model_on(self.sampled_rows)

    def overlapping_sample(self) -> Model:
        """`sample`, changed so that its classes are not separable.

        Each row is added with the other label and half its leverage for weight (Firth, 1993).
        """
        slab, squares = self._drawn, self._drawn.weights * self.sampled_rows.leverages**2
        added = squares * (1 + self.model.n_features) / (2 * len(squares))
        weights = np.r_[slab.weights, added] / (1 + added.sum() / slab.weights.sum())
        both = Slab(np.r_[slab.X, slab.X], np.r_[slab.y, -slab.y], weights, slab.position, {})
        return self.model_on(self.frame.centered(both))

    def finite_fit(self, scale: float) -> Point:
        """The fit to `overlapping_sample`, as a point of `sample`."""
        model = self.overlapping_sample()
        found = Solver(model, replace(self.rough, tol=_SAMPLE_TOL)).solve(scale).point
        return self.sample.point(found.coef, model.intercept(found))

    @cached_property
    def sampled_rows(self) -> Rows:
        return self.frame.centered(self._drawn)

    @cached_property
    def levels(self) -> RareLevels:
        """The columns whose interquartile range in the sample is zero."""
        columns = np.flatnonzero(self._ranges == 0)
        others = Sketch.of(self.whitening(self._ranges > 0)) if columns.size else self.sketch
        return RareLevels(columns, self.frame.units[columns], others)

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch.of(self.whitened[0])

    @cached_property
    def has_heavy_tails(self) -> bool:
        """Whether a few rows set the spread of some column, other than that of a rare level."""
        return bool(((self._ranges > 0) & (self.frame.units > _HEAVY * self._ranges)).any())

    @cached_property
    def _ranges(self) -> Array:
        """The columns' interquartile ranges in the sample."""
        return np.ptp(np.quantile(self.sampled_rows.X, [0.25, 0.75], axis=0), axis=0)

    def sample_fit(self, scale: float, *, is_exact: bool = False) -> Result:
        """Only an exact fit shows which rows it passes through."""
        if is_exact not in self._sample_solvers:
            tol = self.inner.tol if is_exact else _SAMPLE_TOL
            settings = replace(self.rough, tol=tol)
            self._sample_solvers[is_exact] = Solver(self.sample, settings)
        if (scale, is_exact) not in self._sample_fits:
            self._sample_fits[scale, is_exact] = self._sample_solvers[is_exact].solve(scale)
        return self._sample_fits[scale, is_exact]

    def may_be_separable(self, scale: float) -> bool:
        """False if the sample's fit proves that the sample has a minimizer."""
        if self.model.loss.falls_for_ever and scale not in self._doubts:
            own = self.sample.scaled(scale), self.sample_fit(scale).point
            self._doubts[scale] = may_be_separable(*own)
        return self._doubts.get(scale, False)

    def zero(self, point: Point) -> float:
        """The size below which a residual counts as zero. The sample's y may be constant."""
        return interpolation_level(self.sample, point) or interpolation_level(self.model, point)

    def tie_width(self, point: Point) -> float:
        """The distance from a kink within which a row is tied.

        That is `zero`, unless the rows so near are spread enough for folding them to open the gap.
        The sample may have none of them, so the density of its next nearest rows counts too.
        """
        rows, zero = self.sampled_rows, self.zero(point)
        terms, r = Rounded(rows), rows.residuals(point)
        sizes, jumps = np.abs(r - terms.kinks), terms.high - terms.low
        allowed = _TIED_SHARE * self.settings.tol * gap_scale(self.model, terms.exact(r, 0.0))
        at_stake, beyond = (jumps * sizes)[sizes <= zero].sum(), sizes > zero
        if beyond.sum() > _NEIGHBORS:
            nearest = np.argpartition(sizes[beyond], _NEIGHBORS)[:_NEIGHBORS]
            density = jumps[beyond][nearest].sum() / sizes[beyond][nearest].max()
            at_stake = max(at_stake, density * zero**2 / 2)
        return zero if at_stake <= allowed else allowed / self.total_jump

    def least_width(self, point: Point) -> float:
        return self.zero(point) / 100 or 1.0

    def huber_scale(self, point: Point) -> float:
        """The scale that suits the sample's residuals."""
        r = self.sampled_rows.residuals(point)
        return best_scale(self.sample.loss, r, self.least_width(point))

    def sample_scale(self, factor: float) -> float:
        """Huber's scale at the sample's own fit, which is centred as `sample` is."""
        point = self.sample_fit(factor).point
        return best_scale(self.sample.loss, self.sample.residuals(point), self.least_width(point))

    def width(self, point: Point, share: float) -> float:
        """The distance from a kink, over its leverage, that this share of the sample is within."""
        rows = self.sampled_rows
        distances = np.abs(rows.residuals(point) - Rounded(rows).kinks).min(axis=0) / rows.leverages
        return max(float(np.quantile(distances, min(share, WIDEST))), self.least_width(point))

    def first_width(self, point: Point) -> float:
        """About the error of the sample's fit. A wider smoothing would add a bias."""
        return self.width(point, np.sqrt((1 + len(point.coef)) / len(self.sample.y)))

    @cached_property
    def total_jump(self) -> float:
        """By how much the slope in the level changes over all the kinks."""
        terms = Rounded(self.sampled_rows)
        return float((terms.high - terms.low).sum())

    def distance(self, one: Point, other: Point) -> float:
        """The root mean square by which the residuals of two points differ."""
        moved = self.whitened[1] @ (one.coef - other.coef)
        return float(np.hypot(np.linalg.norm(moved), one.level - other.level))

    def model_on(self, rows: Rows) -> Model:
        model, weights = self.model, rows.loss.layout.weights
        design = design_of(rows.X, weights, model.fit_intercept, rounded_at=model.design.means)
        center = rows.loss.center(rows.y) if model.fit_intercept else 0.0
        rule = rows.loss.rule(model.rule.effects)
        return model.on_rows(design, rows.y - center, rule, center)

    @cached_property
    def _drawn(self) -> Slab:
        slab = self.data.sample
        return replace(slab, weights=slab.weights * (self.frame.n_samples / slab.weights.sum()))

    @cached_property
    def inner(self) -> Settings:
        """Those of the problems in memory. A loose solution would leave a fit unable to go on."""
        tol = min(self.settings.tol, Settings.tol)
        return replace(self.settings, tol=tol / 100, good_enough=tol / 2, verbose=False)

    @cached_property
    def rough(self) -> Settings:
        """`inner`, for a fit whose certificate is not used. It takes one route, and few steps."""
        inner, model = replace(self.inner, good_enough=np.inf), self.model
        if model.rule.effects or model.region.constraints is not None:
            return inner  # An interior point that is stopped early is far from the minimum.
        is_limited = model.loss.falls_for_ever and inner.solver == "auto" and not inner.options
        return replace(inner, options=(("max_iter", _ENOUGH_STEPS),)) if is_limited else inner
