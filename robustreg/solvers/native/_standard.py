"""A model in the kernels' units, from which blocks on any working set can be cut."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from robustreg._base.design import Design
from robustreg._base.span import Span
from robustreg._base.types import Array, Matrix
from robustreg.compiler._model import Model, Point
from robustreg.losses import _NormLoss
from robustreg.norms import L1, Norm
from robustreg.solvers._certificate import GAP_FLOOR
from robustreg.solvers.native._block import Block, Euclidean, Penalty, Pinball
from robustreg.solvers.native._linear import beside


@dataclass(frozen=True, eq=False)
class Columns:
    """The matrix rows·[1, design/units], which is never formed if it is tall.

    A sparse design is not centred here, since the column of ones can stand in for its means.
    """

    design: Design
    units: Array
    n_ones: int
    rows: Array | None

    __array_ufunc__ = None  # Makes NumPy hand `vector @ columns` over to `__rmatmul__`.

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape[0], self.n_ones + len(self.units)

    def __matmul__(self, x: Array) -> Array:
        fitted = self.design.dot(x[self.n_ones :] / self.units) + x[: self.n_ones].sum()
        return fitted if self.rows is None else self.rows * fitted

    def __rmatmul__(self, u: Array) -> Array:
        u = u if self.rows is None else self.rows * u
        return np.concatenate([[u.sum()] * self.n_ones, self.design.transposed_dot(u) / self.units])

    def take(self, rows: Array | slice = slice(None)) -> Matrix:
        """The chosen rows, as a matrix."""
        stored = self.design.stored if isinstance(rows, slice) else self.design.stored[rows]
        ones = np.ones((stored.shape[0], self.n_ones))
        scales = 1.0 if self.rows is None else self.rows[rows, None]
        if sp.issparse(stored):
            matrix = beside(ones, stored @ sp.diags_array(1 / self.units))
            return matrix if self.rows is None else sp.csc_array(matrix * scales)
        matrix = beside(ones, stored)
        matrix -= np.concatenate([np.zeros(self.n_ones), self.design.pending])
        matrix *= np.concatenate([np.ones(self.n_ones), 1 / self.units]) * scales
        return matrix

    def row_lengths(self) -> Array:
        """Roughly the root mean square of each row: how fast its residual moves with x."""
        stored, shares = self.design.stored, 1 / self.units**2
        if sp.issparse(stored):
            squares = stored.power(2) @ shares
        else:
            squares = np.einsum("ij,ij,j->i", stored, stored, shares)
            squares += self.design.pending**2 @ shares - 2 * (
                stored @ (shares * self.design.pending)
            )
        return np.sqrt((squares.clip(0) + 1) / (squares.mean() + 1))

    def gram(self) -> Array:
        gram = np.zeros((self.shape[1],) * 2)
        own = self.design.gram(None if self.rows is None else self.rows**2)
        gram[self.n_ones :, self.n_ones :] = own / self.units / self.units[:, None]
        if self.n_ones:
            gram[0] = gram[:, 0] = (
                np.ones(self.shape[0]) if self.rows is None else self.rows
            ) @ self
        return gram


class Standard:
    """The unknowns are the intercept and the free features, and then the penalized *entries*.

    An entry is a feature, or one copy of it if the norm splits features over overlapping groups.

    Attributes
    ----------
    penalty
        The penalty on all the entries.
    required
        A mask of the entries that every working set must hold.
    """

    def __init__(self, model: Model) -> None:
        self._model, design, region = model, model.design, model.region
        self._resting = np.clip(np.zeros(model.n_features), region.lower, region.upper)
        self._size = float(np.abs(model.y).mean()) or 1.0
        self.loss, self._rows, self._dual_unit = _standard_loss(model, self._size)
        self.y = model.y / self._size if self._rows is None else self._rows * model.y / self._size

        is_loose = model.free & ~region.is_bounded
        self._free = np.flatnonzero(is_loose & (design.spread > 0))
        self._whitening = _whitening(model, self._free)
        width = len(self._free) if self._whitening is None else self._whitening.shape[1]
        self.n_free = model.fit_intercept + width

        sources, norm = model.penalty._lift(model.n_features) or (
            np.arange(model.n_features),
            model.penalty,
        )
        kept = np.flatnonzero((~is_loose & (design.spread > 0))[sources])
        self._sources = sources[kept]
        norm = _restricted(norm, kept, len(sources))
        self._units = norm._units(design.spread[self._sources]) if len(kept) else np.zeros(0)
        norm = norm._rescale(self._units * self._dual_unit) if len(kept) else norm
        ends = [
            end[self._sources] * self._units / self._size for end in (region.lower, region.upper)
        ]
        bounds = (ends[0], ends[1]) if region.is_bounded.any() else None
        self.penalty = Penalty(norm, 0, len(kept), bounds)
        self.required = (model.free | (self._resting != 0))[self._sources]

    def block(self, chosen: Array) -> Block:
        """The problem in which only the `chosen` entries may be nonzero."""
        model, whole = self._model, self.penalty
        features = np.concatenate([self._free, self._sources[chosen]])
        design = model.design.columns(features)
        units = np.concatenate([design.spread[: len(self._free)], self._units[chosen]])
        if self._whitening is not None:
            raw = design.toarray()
            whitened = np.c_[raw[:, : len(self._free)] @ self._whitening, raw[:, len(self._free) :]]
            units = np.concatenate([np.ones(self._whitening.shape[1]), self._units[chosen]])
            design = Design(whitened, 0 * units, 0 * units, units)
        elif design.is_sparse:
            design = Design(design.stored, 0 * design.pending, design.means, design.spread)
        bounds = (
            None if whole.bounds is None else (whole.bounds[0][chosen], whole.bounds[1][chosen])
        )
        penalty = Penalty(
            _restricted(whole.norm, chosen, whole.size), self.n_free, len(chosen), bounds
        )
        columns = Columns(design, units, int(model.fit_intercept), self._rows)
        return Block(columns, self.y, self.loss, penalty, GAP_FLOOR * self.loss(self.y))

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
        model, x = self._model, self._size * x
        coef = np.where(model.design.spread > 0, 0, self._resting)
        free = x[int(model.fit_intercept) : self.n_free]
        coef[self._free] = (
            free / model.design.spread[self._free]
            if self._whitening is None
            else self._whitening @ free
        )
        coef += np.bincount(self._sources, x[self.n_free :] / self._units, len(coef))
        if self.penalty.bounds is not None:  # Scaling back must not move a value off its bound.
            for end, scaled in zip(
                (model.region.lower, model.region.upper), self.penalty.bounds, strict=True
            ):
                held = self._sources[(x[self.n_free :] == self._size * scaled) & (scaled != 0)]
                coef[held] = end[held]
            coef = coef.clip(model.region.lower, model.region.upper)
        return Point(
            coef + 0.0, float(x[0] + self._uncentred(coef)) if model.fit_intercept else 0.0
        )

    def unknowns(self, point: Point) -> Array:
        """The reverse of `point`. Copies of a feature share its coefficient equally."""
        model = self._model
        coef = point.coef.clip(model.region.lower, model.region.upper)
        free = coef[self._free] * model.design.spread[self._free]
        if self._whitening is not None:
            free = np.linalg.lstsq(self._whitening * model.design.spread[self._free, None], free)[0]
        entries = (
            coef[self._sources]
            * self._units
            / np.bincount(self._sources, minlength=1)[self._sources]
        )
        level = [point.level - self._uncentred(coef)] * model.fit_intercept
        return np.concatenate([level, free, entries]) / self._size

    def _uncentred(self, coef: Array) -> float:
        design = self._model.design
        return float(design.pending @ coef) if design.is_sparse and self._whitening is None else 0.0


def _standard_loss(model: Model, size: float) -> tuple[Pinball | Euclidean, Array | None, float]:
    """The kernels' loss, the factor of each row, and the model's value of one dual unit."""
    layout, loss = model.layout, model.loss
    if (slopes := loss._slopes(layout)) is not None:
        unit = float((slopes[1] - slopes[0]).mean())
        return Pinball(slopes[0] / unit, slopes[1] / unit), None, unit
    n, mean_weight = layout.n_rows, layout.n_samples / layout.n_rows
    rows = None if layout.weights is None else np.sqrt(layout.weights / mean_weight)
    if isinstance(loss, _NormLoss):
        return Euclidean(n**0.5), rows, loss.factor * (mean_weight / n) ** 0.5
    return Euclidean(None), rows, size / n


def _whitening(model: Model, free: Array) -> Array | None:
    """A change of basis for the free features, if they are too collinear to be used as they are."""
    if len(free) < 2:
        return None
    span = Span.of(model.design, free, model.layout.weights)
    return None if span.is_well_conditioned else span.whitening


def _restricted(norm: Norm, chosen: Array, size: int) -> Norm:
    return norm if len(chosen) == size else norm._restrict(chosen, size) if len(chosen) else L1(0)
