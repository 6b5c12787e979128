"""The directions, other than single free features, along which a norm is zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, qr

from robustreg._data.design import ROUNDING, Design
from robustreg._data.span import Span
from robustreg._support.matrices import dense, stacked
from robustreg._support.types import Array, Matrix
from robustreg.norms._linear.linear_map import LinearMap, selection
from robustreg.norms._linear.row_space import RowSpace
from robustreg.norms._linear.svd import wide_svd

FLAT = 1e-7
"""Conic solves find flat directions to about this accuracy. A smaller cosine counts as zero."""


@dataclass(frozen=True, eq=False)
class Visible:
    """Flat directions, one in each column, and their images under X, which are orthogonal.

    The images span all that X makes of any flat direction. So there are at most as many as rows.
    """

    directions: Array
    images: Array


class Flat:
    """A subspace of vectors of length `size`. In this base class it is only the origin."""

    dimension = 0

    def __init__(self, size: int) -> None:
        self.size = size

    @property
    def basis(self) -> Array:
        """Orthonormal columns. On wide data they can be thousands, so prefer `visible`."""
        return np.zeros((self.size, 0))

    @property
    def support(self) -> Array:
        """A mask that holds every feature that some flat direction moves."""
        return np.asarray(self.basis.any(axis=1))

    def removed_from(self, g: Array) -> Array:
        """The part of `g` that is orthogonal to the subspace."""
        return g - self.basis @ (g @ self.basis)

    def exactly(self, x: Array) -> Array:
        """A vector of the subspace, with its rounding errors removed where that can be done."""
        return x

    def moved_to(self, positions: Array, size: int) -> "Flat":
        """The subspace within a longer vector, in which feature j is at `positions[j]`."""
        return Flat(size)

    def visible(self, design: Design) -> Visible:
        """The directions that change the predictions. They are kept with the design."""
        if not self.dimension:
            return Visible(self.basis, np.zeros((design.shape[0], 0)))
        known = design.remembered.get(Visible)
        if known is None or known[0] is not self:
            known = design.remembered[Visible] = self, self._visible(design)
        return known[1]

    def unseen(self, design: Design) -> Array:
        """Directions that X maps to zero, and that span the subspace with the visible ones."""
        return self._beside(self.visible(design).directions, design.units[:, None])

    def _beside(self, seen: Array, units: Array) -> Array:
        """The rest of the subspace, orthogonal to `seen` once features are in their `units`."""
        if seen.shape[1] == self.dimension:
            return seen[:, :0]
        whole = np.linalg.qr(self.basis * units)[0]
        rotation = np.linalg.qr(whole.T @ (seen * units), "complete")[0]
        return whole @ rotation[:, seen.shape[1] :] / units

    def _visible(self, design: Design) -> Visible:
        raise NotImplementedError


class SpannedFlat(Flat):
    """The span of some orthonormal columns, which are known only to within `FLAT`."""

    def __init__(self, basis: Array) -> None:
        self._basis, (self.size, self.dimension) = basis, basis.shape

    @property
    def basis(self) -> Array:
        return self._basis

    def moved_to(self, positions: Array, size: int) -> Flat:
        return SpannedFlat(selection(positions, size).T @ self._basis)

    def _visible(self, design: Design) -> Visible:
        """The error in a direction can hide a short image, so that is measured on the columns."""
        visible, units = _visible_among(self._basis, design, FLAT), design.units[:, None]
        rest = self._beside(visible.directions, units)
        # A short column's part can be large in the coefficients, though small in the image.
        parts = np.maximum(np.abs(rest * units), np.abs(rest) / np.linalg.norm(rest, axis=0))
        is_moved = (parts > FLAT).any(axis=1)
        if not (chosen := np.flatnonzero(is_moved & (design.spread > 0))).size:
            return visible
        rest[~is_moved] = 0
        rest[chosen] = Span(design, chosen, None).shortened(rest[chosen])
        return _visible_among(np.c_[visible.directions, rest], design, ROUNDING * self.size)


class NullFlat(Flat):
    """The null space of a matrix, without its zero columns. It is exact up to rounding.

    The vectors that it maps to zero need not be listed, which for 15 rows and 5,000 columns would
    take a 5,000 × 4,985 array.
    """

    def __init__(self, rows: RowSpace) -> None:
        self.rows, self.size, self.dimension = rows, rows.matrix.shape[1], len(rows.others)
        self._features = np.union1d(rows.pivots, rows.others)

    @property
    def basis(self) -> Array:
        return self.rows.null_basis

    @cached_property
    def support(self) -> Array:
        generic = np.zeros(self.size)
        generic[self.rows.others] = np.random.default_rng(0).standard_normal(self.dimension)
        return self.rows.completed(generic, np.zeros(self.rows.rank)) != 0

    def removed_from(self, g: Array) -> Array:
        if self.dimension <= self.rows.rank:
            return super().removed_from(g)
        across, kept = self._across(1.0), g.copy()
        kept[self._features] = across @ (g[self._features] @ across)
        return kept

    def exactly(self, x: Array) -> Array:
        return self.rows.completed(x, np.zeros(self.rows.rank)) if self.rows.is_whole else x

    def moved_to(self, positions: Array, size: int) -> Flat:
        return NullFlat(LinearMap(self.rows.matrix @ selection(positions, size)).row_space)

    def _across(self, units: Array | float) -> Array:
        """An orthonormal basis of the rows, when each feature is multiplied by its unit."""
        return qr((dense(self.rows.basis[:, self._features]) / units).T, mode="economic")[0]

    def _visible(self, design: Design) -> Visible:
        accuracy = ROUNDING * len(self._features)
        if self.dimension <= max(self.rows.rank, design.shape[0]):
            directions = self.rows.null_directions()
            accuracy = min(accuracy + self._error(directions, design.units[:, None]), FLAT)
            return _visible_among(directions, design, accuracy)
        columns = design.columns(self._features)
        across, projected = self._across(columns.units), columns.toarray()
        projected /= columns.units
        projected -= (projected @ across) @ across.T
        noise = np.sqrt(len(projected)) * (accuracy + _rounding(columns).max())
        left, lengths, right = wide_svd(projected, float(noise))
        right -= (right @ across) @ across.T
        directions = np.zeros((self.size, len(lengths)))
        directions[self._features] = (right / columns.units).T
        return Visible(directions, left * lengths)

    def _error(self, directions: Array, units: Array) -> float:
        """An estimate of the error in an orthonormal basis that is made from `directions`."""
        rows, scaled = self.rows, directions * units
        basis, triangle = np.linalg.qr(scaled / np.linalg.norm(scaled, axis=0))
        error = ROUNDING * float(np.linalg.cond(triangle))
        if rows.is_whole:  # Then the directions themselves are exact.
            return error
        sizes = abs(rows.basis) @ np.abs(basis / units).max(axis=1)
        signs = np.random.default_rng(0).standard_normal(rows.rank)
        return error + float(np.linalg.norm(units[:, 0] * rows.preimage(ROUNDING * signs * sizes)))


def common_flat(parts: Sequence[tuple[Array, Flat]]) -> Flat:
    """The flat directions of a sum of norms, from each term's free mask and flat directions."""
    size = len(parts[0][0])
    can_move = np.all([free | flat.support for free, flat in parts], axis=0)
    features = np.flatnonzero(can_move & ~np.all([free for free, _ in parts], axis=0))
    if not features.size:
        return Flat(size)
    exact = [flat.rows.basis[:, features] for _, flat in parts if isinstance(flat, NullFlat)]
    rough = [(free, flat) for free, flat in parts if isinstance(flat, SpannedFlat)]
    rows: Matrix = stacked([sp.csr_array((0, len(features))), *exact])
    if not rough:
        return NullFlat(LinearMap(rows @ selection(features, size)).row_space)
    # Each of these rows has length 1, or measures how far a vector is from one term's subspace.
    lengths = np.sqrt((rows * rows).sum(axis=1))
    distances = [np.diag(~free) - flat.basis @ flat.basis.T for free, flat in rough]
    normals = dense(rows)[lengths > 0] / lengths[lengths > 0, None]
    rows = np.vstack([normals, *(d[:, features] for d in distances)])
    basis = selection(features, size).T @ null_space(
        rows, FLAT / max(float(np.linalg.norm(rows, 2)), FLAT)
    )
    return SpannedFlat(basis) if basis.size else Flat(size)


def _visible_among(directions: Array, design: Design, accuracy: float) -> Visible:
    units = design.units[:, None]
    directions = np.linalg.qr(directions * units)[0] / units
    images = np.column_stack([design.dot(direction) for direction in directions.T])
    # The rounding in the means grows with the rows. It adds a constant, which is centred away.
    varying = images - design.is_centered * images.mean(axis=0)
    _, lengths, right = np.linalg.svd(varying, full_matrices=False)
    rounding = np.linalg.norm((_rounding(design)[:, None] * directions * units) @ right.T, axis=0)
    seen = right[lengths > np.sqrt(len(images)) * (accuracy + rounding)].T
    left, lengths, right = np.linalg.svd(images @ seen, full_matrices=False)
    return Visible(directions @ seen @ right.T, left * lengths)


def _rounding(design: Design) -> Array:
    """The rounding error in each column's entries, in the column's own unit."""
    return ROUNDING * (design.spread > 0) * np.hypot(design.spread, design.means) / design.units
