"""A model in the kernels' units, from which blocks on any working set can be cut."""

import numpy as np

from robustreg._data.design import design_of
from robustreg._data.span import Span, span_of
from robustreg._support.matrices import beside
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.norms import L1, Norm, norm_ops
from robustreg.solvers.native._block import Block, Penalty
from robustreg.solvers.native._columns import Columns, RowMap
from robustreg.solvers.native._losses import Euclidean, GeneralLoss, Pinball, Squared, StandardLoss
from robustreg.solvers.native._traits import Trait, traits_of

_MOST_FILL = 1_000_000
"""Whitening fills in the free columns of a sparse X. It may add this many entries, or double X."""

_THIN = 8
"""With at most this many entries a row, the vectors of a step cost more than its matrix."""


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
    is_thin
        Whether X is tall and has only a few entries in each row, as one-hot factors have.
    """

    def __init__(self, model: Model) -> None:
        self._model, design, region = model, model.design, model.region
        self._resting = np.clip(np.zeros(model.n_features), region.lower, region.upper)
        self.size = float(np.abs(model.y).mean()) or 1.0
        self.loss, self.y, self._rows, self._dual_unit = _standard_loss(model, self.size)
        self._null_loss = self.loss(self.y)

        lifted = norm_ops.lift(model.penalty, model.n_features)
        sources, norm = lifted or (np.arange(model.n_features), model.penalty)
        can_restrict = norm_ops.can_restrict(norm)
        is_loose = model.free & ~region.is_bounded
        self._free = np.flatnonzero(is_loose & (design.spread > 0))
        self._whitening = _whitening(model, self._free)
        width = len(self._free) if self._whitening is None else self._whitening.shape[1]
        self.n_free = model.fit_intercept + width

        # A constant column is best left at zero, unless the norm ties it to other columns.
        is_idle = (design.spread == 0) & norm.is_absolute & can_restrict
        is_pinned = norm_ops.pinned(norm, len(sources))
        kept = np.flatnonzero((~is_loose & ~is_idle)[sources] & ~is_pinned)
        self._resting = np.where(is_idle, self._resting, 0)
        self._sources = sources[kept]
        norm = _restricted(norm, kept, len(sources))
        spread = _with_typical_for_zero(design.spread[self._sources])
        self._units = norm_ops.units(norm, spread) if len(kept) else spread
        norm = norm_ops.rescale(norm, self._units * self._dual_unit) if len(kept) else norm
        limits = np.array([region.lower, region.upper]) if region.is_bounded.any() else None
        bounds = None if limits is None else limits[:, self._sources] * self._units / self.size
        self.penalty = Penalty(norm, 0, len(kept), bounds)
        self.required = (model.free | (region.lower > 0) | (region.upper < 0))[self._sources]
        self.is_thin = len(kept) <= design.shape[0] and design.n_entries <= _THIN * design.shape[0]
        self.required |= not can_restrict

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
            design = design_of(beside([free, rest.matrix()]), None, centered=False)
        bounds = None if whole.bounds is None else whole.bounds[:, chosen]
        norm = _restricted(whole.norm, chosen, whole.size)
        penalty = Penalty(norm, self.n_free, len(chosen), bounds)
        columns = Columns(design, units, int(model.fit_intercept), self._rows)
        return Block(columns, self.y, self.loss, penalty, self._null_loss, len(self.y))

    def correlations(self, u: Array) -> Array:
        """Aᵀu for every entry."""
        g = self._model.design.transposed_dot(self._rows.transposed(u))
        return g[self._sources] / self._units

    def dual(self, u: Array) -> Array:
        return self._dual_unit * self._rows.transposed(u)

    def standard_dual(self, dual: Array) -> Array:
        """The reverse of `dual`. Each kink of a row gets the part that its slopes allow."""
        u = dual / self._dual_unit
        if isinstance(self.loss, Pinball):
            return self._rows(u).clip(self.loss.low, self.loss.high)
        return u if self._rows.scales is None else u / self._rows.scales

    def point(self, x: Array) -> Point:
        """The model's point for the free unknowns and all the entries."""
        model, region, spread = self._model, self._model.region, self._model.design.spread
        free, entries = self.size * x[int(model.fit_intercept) : self.n_free], x[self.n_free :]
        coef = self._resting + np.bincount(
            self._sources, self.size * entries / self._units, len(spread)
        )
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
            basis = self._whitening * spread[:, None]
            free = np.linalg.lstsq(basis, free)[0] if free.any() else np.zeros(basis.shape[1])
        copies = np.bincount(self._sources, minlength=1)[self._sources]
        level = [point.level - self._uncentred(coef)] if model.fit_intercept else []
        return np.concatenate([level, free, coef[self._sources] * self._units / copies]) / self.size

    def _uncentred(self, coef: Array) -> float:
        """The part of the intercept that makes up for the means left in a sparse block."""
        design = self._model.design
        if not design.is_sparse:
            return 0.0
        centred = self._free[:0] if self._whitening is None else self._free
        return float(np.delete(design.offset * coef, centred).sum())


def _standard_loss(model: Model, size: float) -> tuple[StandardLoss, Array, RowMap, float]:
    """The kernels' loss and y, the map to their rows, and the model's value of one dual unit."""
    layout, loss, n = model.layout, model.loss, model.layout.n_rows
    if (pieces := loss.pieces) is not None:
        low, high = (np.concatenate([piece[side] for piece in pieces]) for side in (1, 2))
        y, unit = (
            np.concatenate([model.y - piece[0] for piece in pieces]),
            float(np.mean(high - low)),
        )
        return Pinball(low / unit, high / unit), y / size, RowMap(copies=len(pieces)), unit
    if Trait.EUCLIDEAN not in traits_of(loss):
        unit = model.null_loss / (size * n) or 1 / n
        return GeneralLoss(loss, size, unit), model.y / size, RowMap(), unit
    mean_weight = layout.n_samples / n
    rows = RowMap(None if layout.weights is None else np.sqrt(layout.weights / mean_weight))
    if loss.degree == 1:
        return Euclidean(n**0.5), rows(model.y / size), rows, loss.factor * (mean_weight / n) ** 0.5
    return Squared(), rows(model.y / size), rows, 2 * loss.factor * mean_weight * size


def _with_typical_for_zero(spread: Array) -> Array:
    if spread.all():
        return spread
    return np.where(spread > 0, spread, np.median(spread[spread > 0]) if spread.any() else 1.0)


def _whitening(model: Model, free: Array) -> Array | None:
    """A change of basis for the free features, if they are too collinear to be used as they are."""
    design = model.design
    if len(free) < 2:
        return None
    if design.is_sparse and design.shape[0] * len(free) > max(_MOST_FILL, design.n_entries):
        return None
    span = span_of(design, free, model.layout.weights)
    return span.whitening if isinstance(span, Span) and not span.is_well_conditioned else None


def _restricted(norm: Norm, chosen: Array, size: int) -> Norm:
    return (
        norm
        if len(chosen) == size
        else norm_ops.restrict(norm, chosen, size)
        if len(chosen)
        else L1(0)
    )
