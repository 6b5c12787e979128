"""The rows nearest to a kink of the loss, with all the others folded into two.

By Jensen's inequality the folded loss is never above the true one, so its lower bound holds for
the whole problem. The two are equal where no folded row has changed sign (Portnoy and Koenker,
1997). Equal rows are merged, so a band can hold any number of rows of discrete columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.data import Layout
from robustreg._data.design import design_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses import loss_ops
from robustreg.losses.loss_ops import BoundLoss
from robustreg.losses.pinballs import Pinballs

_BAND_ENTRIES, _FEWEST_ROWS = 500_000, 15
"""A band has this many entries, but no fewer than this many rows for each column."""

_LARGE_ENTRIES, ENOUGH_ROWS = 32_000_000, 60
"""A slow fit's band has this many rows for each column, as far as these entries allow."""

JUST_BELOW = 1 - 1e-9
"""A limit on distances is this share of a row's own, so that rounding cannot part equal rows."""


def band_size(n_columns: int, *, is_slow: bool = False) -> int:
    """The most pieces in a band."""
    usual = max(_BAND_ENTRIES // max(n_columns, 20), _FEWEST_ROWS * n_columns)
    large = min(ENOUGH_ROWS * n_columns, _LARGE_ENTRIES // n_columns)
    return max(usual, large) if is_slow else usual


@dataclass(frozen=True, eq=False)
class Pieces:
    """Terms max(low·r, high·r) of a loss.

    Attributes
    ----------
    rows
        [X, y − kink] for each.
    slopes
        Low and high, in two columns.
    distances
        r over the row's leverage, at the point of the pass that found them. It is 0 for a tie.
    """

    rows: Array
    slopes: Array
    distances: Array

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        names = "rows", "slopes", "distances"
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @classmethod
    def folded(cls, sums: Array) -> "Pieces":
        """One-sided pieces, from sums of slope·[X, y − kink, 1] that are not zero."""
        masses = sums[:, -1]
        slopes = np.c_[masses.clip(max=0), masses.clip(min=0)]
        return cls(sums[:, :-1] / masses[:, None], slopes, np.copysign(np.inf, masses))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Pieces":
        return Pieces(self.rows[chosen], self.slopes[chosen], self.distances[chosen])

    def residuals(self, point: Point) -> Array:
        return self.rows @ np.r_[-point.coef, 1] - point.level

    def losses(self, point: Point) -> Array:
        return (self.slopes.T * self.residuals(point)).max(axis=0)

    def sides(self) -> Array:
        """The sum of slope·[X, y − kink, 1] over the pieces above their kinks, and those below."""
        sides = self.slopes.T[::-1] * [self.distances >= 0, self.distances < 0]
        return np.c_[sides @ self.rows, sides.sum(axis=1)]

    def model(self, model: Model, weights: Array | None = None) -> Model:
        """`model` with this loss, or with its own on these rows if they have weights.

        The intercept of the result is `model`'s level.
        """
        layout = Layout(model.layout.features, Axis(len(self)), weights=weights)
        if weights is None:
            loss: BoundLoss = Pinballs(layout, *self.slopes.T)
        else:
            loss = loss_ops.bind(model.loss.declared, layout)
        X, y = self.rows[:, :-1], self.rows[:, -1]
        design = design_of(X, weights, model.fit_intercept, rounded_at=model.design.rounded_at)
        return model.on_rows(design, y, loss.rule([]))


@dataclass(frozen=True, eq=False)
class Band:
    """The distinct pieces within a distance of `radius`, which shrinks as the band fills.

    Attributes
    ----------
    keys
        For each piece a number that equal ones share, in ascending order.
    counts
        How many equal pieces each stands for.
    folded
        The `sides` of the other pieces.
    """

    pieces: Pieces
    keys: Array
    counts: Array
    folded: Array
    radius: float

    @classmethod
    def of(cls, near: Pieces, folded: Array, radius: float, size: int) -> "Band":
        return cls.merged([cls(near, keys_of(near.rows), np.ones(len(near)), folded, radius)], size)

    @classmethod
    def merged(cls, parts: Sequence["Band"], size: int) -> "Band":
        """The band of at most `size` pieces."""
        every, hashes = Pieces.joined([p.pieces for p in parts]), np.hstack([p.keys for p in parts])
        keys, first, owners = np.unique(hashes, return_index=True, return_inverse=True)
        slopes = np.column_stack([np.bincount(owners, side, len(keys)) for side in every.slopes.T])
        distances, radius = np.abs(every.distances[first]), min(part.radius for part in parts)
        if len(keys) > size:
            radius = min(radius, JUST_BELOW * np.partition(distances, size)[size])
        is_near = distances < radius
        folded = sum((part.folded for part in parts), every[~is_near[owners]].sides())
        kept = replace(every[first[is_near]], slopes=slopes[is_near])
        counts = np.bincount(owners, np.hstack([part.counts for part in parts]), len(keys))
        return cls(kept, keys[is_near], counts[is_near], folded, radius)


def keys_of(rows: Array) -> Array:
    """A hash of each row's bits."""
    bits = np.ascontiguousarray(rows).view(np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | 1
    mixed = (bits ^ bits >> 32) * factors
    mixed = (mixed ^ mixed >> 29) * factors  # Round numbers leave the first product's low bits 0.
    return (mixed ^ mixed >> 32).sum(axis=1)
