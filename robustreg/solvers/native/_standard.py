"""A model in the kernels' units, from which blocks on any working set can be cut."""

import numpy as np

from robustreg._data.design import design_of
from robustreg._data.span import Span
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import L1, Norm, norm_ops
from robustreg.solvers.native._block import Block, Euclidean, Penalty, Pinball
from robustreg.solvers.native._columns import Columns
from robustreg.solvers.native._linear import beside

_MOST_FILL = 1_000_000
"""Whitening fills in the free columns of a sparse X. It may add this many entries, or double X."""


class Standard:
    """The unknowns are the intercept and the free features, and then the penalized *entries*.

    An entry is a feature, or one copy of it if the norm splits features over overlapping groups.

    Attributes
    ----------
    size
        The unit of y.
    penalty
        The penalty on all the entries.
    required
        A mask of the entries that every working set must hold.
    """

    def __init__(self, model: Model) -> None:
        self._model, design, region = model, model.design, model.region
        self._resting = np.clip(np.zeros(model.n_features), region.lower, region.upper)
        self.size = float(np.abs(model.y).mean()) or 1.0
        self.loss, self._rows, self._dual_unit = _standard_loss(model, self.size)
        self.y = model.y / self.size if self._rows is None else self._rows * model.y / self.size

        is_loose = model.free & ~region.is_bounded
        self._free = np.flatnonzero(is_loose & (design.spread > 0))
        self._whitening = _whitening(model, self._free)
        width = len(self._free) if self._whitening is None else self._whitening.shape[1]
        self.n_free = model.fit_intercept + width

        lifted = norm_ops.lift(model.penalty, model.n_features)
        sources, norm = lifted or (np.arange(model.n_features), model.penalty)
        kept = np.flatnonzero((~is_loose & (design.spread > 0))[sources])
        self._sources = sources[kept]
        norm = _restricted(norm, kept, len(sources))
        self._units = (
            norm_ops.units(norm, design.spread[self._sources]) if len(kept) else np.zeros(0)
        )
        norm = norm_ops.rescale(norm, self._units * self._dual_unit) if len(kept) else norm
        limits = np.array([region.lower, region.upper]) if region.is_bounded.any() else None
        bounds = None if limits is None else limits[:, self._sources] * self._units / self.size
        self.penalty = Penalty(norm, 0, len(kept), bounds)
        self.required = (model.free | (self._resting != 0))[self._sources]

    def block(self, chosen: Array) -> Block:
        """The problem in which only the `chosen` entries may be nonzero."""
        model, whole = self._model, self.penalty
        features = np.concatenate([self._free, self._sources[chosen]])
        design = model.design.columns(features)
        units = np.concatenate([design.spread[: len(self._free)], self._units[chosen]])
        design = design.uncentered()
        if self._whitening is not None:
            free = model.design.columns(self._free).toarray() @ self._whitening
            rest = design.columns(len(self._free) + np.arange(len(chosen)))
            units = np.concatenate([np.ones(free.shape[1]), self._units[chosen]])
            design = design_of(beside(free, rest.matrix()), None, centered=False)
        bounds = None if whole.bounds is None else whole.bounds[:, chosen]
        norm = _restricted(whole.norm, chosen, whole.size)
        penalty = Penalty(norm, self.n_free, len(chosen), bounds)
        columns = Columns(design, units, int(model.fit_intercept), self._rows)
        return Block(columns, self.y, self.loss, penalty, self.loss(self.y))

    def correlations(self, u: Array) -> Array:
        """Aᵀu for every entry."""
        g = self._model.design.transposed_dot(u if self._rows is None else self._rows * u)
        return g[self._sources] / self._units

    def dual(self, u: Array) -> Array:
        return self._dual_unit * (u if self._rows is None else self._rows * u)

    def standard_dual(self, dual: Array) -> Array:
        return dual / self._dual_unit if self._rows is None else dual / self._dual_unit / self._rows

    def point(self, x: Array) -> Point:
        """The model's point for the free unknowns and all the entries."""
        model, region, spread = self._model, self._model.region, self._model.design.spread
        free, entries = self.size * x[int(model.fit_intercept) : self.n_free], x[self.n_free :]
        coef = np.where(spread > 0, 0, self._resting)
        coef += np.bincount(self._sources, self.size * entries / self._units, len(coef))
        basis = self._whitening
        coef[self._free] = free / spread[self._free] if basis is None else basis @ free
        if self.penalty.bounds is not None:  # Scaling back must not move a value off its bound.
            for end, scaled in zip((region.lower, region.upper), self.penalty.bounds, strict=True):
                held = self._sources[(entries == scaled) & (scaled != 0)]
                coef[held] = end[held]
            coef = coef.clip(region.lower, region.upper)
        level = self.size * x[0] + self._uncentred(coef) if model.fit_intercept else 0.0
        return Point(coef + 0.0, float(level))

    def unknowns(self, point: Point) -> Array:
        """The reverse of `point`. Copies of a feature share its coefficient equally."""
        model, spread = self._model, self._model.design.spread[self._free]
        coef = point.coef.clip(model.region.lower, model.region.upper)
        free = coef[self._free] * spread
        if self._whitening is not None:
            free = np.linalg.lstsq(self._whitening * spread[:, None], free)[0]
        copies = np.bincount(self._sources, minlength=1)[self._sources]
        level = [point.level - self._uncentred(coef)] if model.fit_intercept else []
        return np.concatenate([level, free, coef[self._sources] * self._units / copies]) / self.size

    def _uncentred(self, coef: Array) -> float:
        """What the intercept bears of the means that a sparse block leaves in its columns."""
        design = self._model.design
        if not design.is_sparse:
            return 0.0
        centred = self._free[:0] if self._whitening is None else self._free
        return float(np.delete(design.offset * coef, centred).sum())


def _standard_loss(model: Model, size: float) -> tuple[Pinball | Euclidean, Array | None, float]:
    """The kernels' loss, the factor of each row, and the model's value of one dual unit."""
    layout, loss = model.layout, model.loss
    if (slopes := loss.slopes) is not None:
        unit = float((slopes[1] - slopes[0]).mean())
        return Pinball(slopes[0] / unit, slopes[1] / unit), None, unit
    n, mean_weight = layout.n_rows, layout.n_samples / layout.n_rows
    rows = None if layout.weights is None else np.sqrt(layout.weights / mean_weight)
    if loss.degree == 1:
        return Euclidean(n**0.5), rows, loss.factor * (mean_weight / n) ** 0.5
    return Euclidean(None), rows, size / n


def _whitening(model: Model, free: Array) -> Array | None:
    """A change of basis for the free features, if they are too collinear to be used as they are."""
    design = model.design
    if len(free) < 2:
        return None
    if design.is_sparse and design.shape[0] * len(free) > max(_MOST_FILL, design.n_entries):
        return None
    span = Span.of(design, free, model.layout.weights)
    return None if span.is_well_conditioned else span.whitening


def _restricted(norm: Norm, chosen: Array, size: int) -> Norm:
    return (
        norm
        if len(chosen) == size
        else norm_ops.restrict(norm, chosen, size)
        if len(chosen)
        else L1(0)
    )
