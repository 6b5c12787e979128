"""Making a dual vector orthogonal to every direction in which the coefficients are free."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._conic.membership import ConicRows
from robustreg._data.compensated import compensated_product
from robustreg._data.design import ROUNDING, design_of
from robustreg._data.span import MOST_FACTORED, Span, SparseSpan, span_of
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.types import Array, Matrix
from robustreg.compiler import Model
from robustreg.norms import norm_ops

_MOST_ROUNDS = 8

_NEGLIGIBLE = 1e-14
"""A multiplier that must keep its sign is set to zero below this share of the typical one."""


def projected(
    model: Model, u: Array, rows: ConicRows | None, free: Array, pressure: Array, deadline: float
) -> tuple[Array, ConicRows | None] | None:
    """Multipliers near the given ones, at which the Lagrangian is flat in all that is free.

    That is the intercept, the `free` features, the norms' null space and the constraints' own
    variables. `pressure` has the bounds' multipliers. None means that none were found.
    """
    design, layout, bounds = model.design, model.layout, model.loss.dual_bounds
    chosen = np.flatnonzero(free & (design.spread > 0))
    span = span_of(design, chosen, layout.weights) if chosen.size else None
    is_clear = span is None or span.has_clear_rank
    if not is_span_enough(model, rows):
        flat, images = flat_directions(model)
        ends = bounds if _is_one_sided(model) else None
        system = _System(model, rows, np.flatnonzero(free), flat, images, ends)
        return system.solve(u, pressure @ flat, is_clear, deadline)
    if model.fit_intercept:
        u = u - layout.counts * (u.sum() / layout.n_samples)
    found = u if span is None else span.corrected(u, deadline=deadline) if is_clear else None
    return None if found is None else (found, None)


def is_span_enough(model: Model, rows: ConicRows | None) -> bool:
    """Whether u need only be projected off columns of the design, by the design's own products."""
    return rows is None and not _is_one_sided(model) and not flat_directions(model)[0].size


def _is_one_sided(model: Model) -> bool:
    bounds = model.loss.dual_bounds
    return bounds is not None and not (bounds[0].all() and bounds[1].all())


def flat_directions(model: Model) -> tuple[Array, Array]:
    """Directions in which the norms are zero, other than free features, and their images under X.

    Without bounds or constraints only those that X sees matter, which are at most as many as rows.
    """
    design, region = model.design, model.region
    visible = norm_ops.visible_flat(model.structure, design)
    if region.constraints is None and not region.is_bounded.any():
        return visible.directions, visible.images
    unseen = norm_ops.unseen_flat(model.structure, design)
    images = np.pad(visible.images, ((0, 0), (0, unseen.shape[1])))
    return np.c_[visible.directions, unseen], images


class _System:
    """The equations Mᵀz = target, where z is u followed by the constraints' multipliers.

    A multiplier that must stay in a cone moves in proportion to its size, as in affine scaling
    (Dikin, 1967). One that leaves its cone all the same is put back, and the step is repeated.
    """

    def __init__(
        self,
        model: Model,
        rows: ConicRows | None,
        free: Array,
        flat: Array,
        images: Array,
        bounds: tuple[Array, Array] | None,
    ) -> None:
        design, n_rows = model.design, model.layout.n_rows
        self._rows, self._counts, self._bounds = rows, model.layout.counts, bounds
        ones = np.ones((n_rows, int(model.fit_intercept)))
        blocks = [[images, ones, design.columns(free).matrix()]]
        offsets = [
            design.rounded_at @ np.abs(flat),
            np.zeros(ones.shape[1]),
            design.rounded_at[free],
        ]
        if rows is not None:
            blocks[0].append(sp.csc_array((n_rows, rows.auxiliary.shape[1])))
            beneath = sp.csc_array((len(rows.offset), ones.shape[1]))
            blocks.append([-(rows.own @ flat), beneath, -rows.own[:, free], -rows.auxiliary])
            offsets.append(np.zeros(rows.auxiliary.shape[1]))
        self._offsets = np.concatenate(offsets)
        self._matrix = _assembled(blocks, design.is_sparse)

    def solve(
        self, u: Array, along_flat: Array, is_clear: bool, deadline: float
    ) -> tuple[Array, ConicRows | None] | None:
        rows, n_rows = self._rows, len(u)
        target = np.r_[along_flat, np.zeros(len(self._offsets) - len(along_flat))]
        z = self._admitted(u if rows is None else np.r_[u, rows.multipliers])
        for attempt in range(_MOST_ROUNDS):
            moved = self._corrected(z, target, is_clear, deadline)
            if moved is None:
                return None
            z = self._admitted(moved)
            if not self._misses(z, target).any():
                return z[:n_rows], None if rows is None else rows.with_multipliers(z[n_rows:])
            if rows is not None:  # On a curved boundary, the next step needs room.
                curved = n_rows + np.flatnonzero(rows.cones.is_curved)
                z[curved] += 4**attempt * (z - moved)[curved]
        return None

    def _corrected(self, z: Array, target: Array, is_clear: bool, deadline: float) -> Array | None:
        n_rows = len(self._counts)
        typical = np.abs(z[:n_rows]).mean() or np.abs(z).mean()
        alike = typical * self._counts / self._counts.mean()
        weights = alike if self._bounds is None else np.abs(z[:n_rows])
        if self._rows is not None:
            cones = self._rows.cones
            sizes = cones.sizes(z[n_rows:])
            weights = np.r_[weights, np.maximum(sizes, typical * cones.is_equality)]
        kept, moved = np.flatnonzero(weights > _NEGLIGIBLE * typical), np.zeros(len(z))
        moved[kept] = z[kept]
        if not kept.size or not len(target):
            return moved
        design = design_of(self._matrix[kept], weights[kept], centered=False)
        if not (chosen := np.flatnonzero(design.spread > 0)).size:
            return moved
        offsets = self._offsets[chosen] * np.sqrt(weights[:n_rows].sum() / weights.sum())
        kind = SparseSpan if design.is_sparse and len(chosen) > MOST_FACTORED else Span
        span = kind(design, chosen, weights[kept], offsets)
        if not (is_clear or span.has_clear_rank):
            return None
        if (corrected := span.corrected(z[kept], target[chosen], deadline)) is None:
            return None
        moved[kept] = corrected
        if (misses := self._misses(moved, target)[chosen]).any():  # Iterative refinement.
            step = span.corrected(np.zeros(len(kept)), -misses, deadline)
            moved[kept] += 0.0 if step is None else step
        return moved

    def _admitted(self, z: Array) -> Array:
        """z, with each multiplier moved into its cone."""
        u, rest = np.split(z, [len(self._counts)])
        if self._bounds is not None:
            u = np.where(np.where(u > 0, self._bounds[1], self._bounds[0]) == 0, 0, u)
        return u if self._rows is None else np.r_[u, self._rows.cones.entered(rest, dual=True)]

    def _misses(self, z: Array, target: Array) -> Array:
        """Mᵀz − target, with zeros for the equations that hold to rounding.

        The errors in a long run of equal terms add up, as with sorted labels. So a sum that may
        miss for that reason is computed again, with more digits.
        """
        misses, rounding = z @ self._matrix - target, ROUNDING * self._lengths * np.linalg.norm(z)
        for at in np.flatnonzero((rounding < abs(misses)) & (abs(misses) < len(z) * rounding)):
            column = sp.csc_array(self._matrix[:, [at]])
            misses[at] = compensated_product(column.data[None], z[column.indices])[0] - target[at]
        return np.where(abs(misses) <= rounding, 0, misses)

    @cached_property
    def _lengths(self) -> Array:
        """Those of M's columns, before any centring."""
        squares = self._matrix.shape[0] * mean_squares(self._matrix)
        return np.sqrt(squares + len(self._counts) * self._offsets**2)


def _assembled(blocks: list[list[Matrix]], is_sparse: bool) -> Matrix:
    """The matrix of the blocks. It is dense, unless X is sparse or it is large and mostly empty."""
    n_rows, n_columns = sum(row[0].shape[0] for row in blocks), sum(b.shape[1] for b in blocks[0])
    n_stored = sum(block.size for row in blocks for block in row)  # A sparse size omits the zeros.
    if is_sparse or (n_columns > MOST_FACTORED and 2 * n_stored < n_rows * n_columns):
        return sp.block_array([list(map(sp.csc_array, row)) for row in blocks], format="csc")
    return np.block([list(map(dense, row)) for row in blocks])
