"""A penalty that is a weighted sum over disjoint groups, evaluated at many points at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustreg._support.types import Array
from robustreg.compiler import Model
from robustreg.norms import GroupL2, norm_ops


@dataclass(frozen=True, eq=False)
class GroupPenalty:
    """Σ w_g‖x_g‖₂. A column that is in neither `features` nor `free` stays at zero.

    Attributes
    ----------
    features, starts
        The penalized columns group by group, and where each group starts and the last one ends.
    weights
        One for each group, positive and finite.
    sides
        If all groups are single, the weights of positive and of negative coefficients, in two
        rows. A sign that the bounds forbid has an infinite one. Otherwise None.
    free
        The columns with no penalty and no bounds.
    """

    features: Array
    starts: Array
    weights: Array
    sides: Array | None
    free: Array

    @classmethod
    def of(cls, model: Model) -> "GroupPenalty | None":
        """The penalty, if it is weighted ℓ1 with at most sign bounds, or groups with no bounds."""
        region, varies = model.region, model.design.spread > 0
        is_bounded = region.is_bounded
        if region.constraints is not None or (is_bounded & model.free).any():
            return None
        free = np.flatnonzero(model.free & varies)
        if (weights := norm_ops.l1_weights(model.penalty, model.n_features)) is not None:
            ends = np.array([region.upper, region.lower])
            if ends[np.isfinite(ends)].any():
                return None
            sides = np.where(ends == 0, np.inf, weights)
            kept = np.flatnonzero(varies & (weights > 0) & (sides.min(axis=0) < np.inf))
            return cls(kept, np.arange(len(kept) + 1), weights[kept], sides[:, kept], free)
        factor, norm = norm_ops.split(model.penalty)
        if type(norm) is not GroupL2 or is_bounded.any():  # A subclass may be another function.
            return None
        members = norm_ops.members(norm)
        kept = np.flatnonzero(
            varies[members.features] & (members.finite_weights > 0)[members.owners]
        )
        kept = kept[np.argsort(members.owners[kept], kind="stable")]
        sizes = np.bincount(members.owners[kept], minlength=len(members.weights))
        starts = np.concatenate([[0], sizes[sizes > 0].cumsum()])
        return cls(members.features[kept], starts, factor * members.weights[sizes > 0], None, free)

    @cached_property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def columns(self, groups: Array) -> Array:
        """The columns of some groups, in their order."""
        if self.sides is not None:
            return self.features[groups]
        sizes = self.sizes[groups]
        shifts = self.starts[groups] - (sizes.cumsum() - sizes)
        return self.features[np.arange(sizes.sum()) + shifts.repeat(sizes)]

    def lengths(self, coefs: Array) -> Array:
        """‖x_g‖₂, with a row for each row of `coefs`."""
        entries = coefs.take(self.features, axis=1)
        if self.sides is not None:
            return np.abs(entries, out=entries)
        return np.sqrt(np.add.reduceat(entries * entries, self.starts[:-1], axis=1))

    def values(self, coefs: Array) -> Array:
        return self.lengths(coefs) @ self.weights

    def pulls(self, products: Array) -> Array:
        """For each row Xᵀu and each group, the least scale at which its dual constraint holds."""
        if self.sides is None or self._is_symmetric:
            return self.lengths(products) / self.weights
        entries = products.take(self.features, axis=1)
        return np.maximum(entries / self.sides[0], -entries / self.sides[1])

    def most_pull(self, sizes: Array) -> float:
        """The largest pull of products whose entries are at most `sizes` in absolute value."""
        return float((self.lengths(sizes[None])[0] / self.weights).max())

    @cached_property
    def _is_symmetric(self) -> bool:
        return bool(self.sides is not None and self.sides.max() < np.inf)
