"""The rows nearest to a kink of the loss, with all the others folded into two.

By Jensen's inequality the folded loss is never above the true one, so its lower bound holds for
the whole problem. The two are equal where no folded row has changed sign (Portnoy and Koenker,
1997). Equal rows are merged, so a band can hold any number of ties among discrete columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks import Slab
from robustreg._data.data import Layout
from robustreg._data.design import design_of
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses.pinballs import Pinballs
from robustreg.solvers.blocks._frame import Frame, Rows
from robustreg.solvers.blocks._smooth import Rounded

_BAND_ENTRIES = 500_000


def band_size(n_columns: int) -> int:
    return max(_BAND_ENTRIES // max(n_columns, 20), 15 * n_columns)


@dataclass(frozen=True, eq=False)
class Band:
    """Every row whose residual is nearer to a kink than `radius` times its leverage.

    Attributes
    ----------
    rows
        [X, y − kink] for each of them.
    slopes
        The least and the largest slope of each, in two columns.
    distances, keys
        The signed distance of each, and a number that equal rows share.
    folded
        The sum of slope·[X, y − kink, 1] over the other rows: those above, and those below.
    """

    rows: Array
    slopes: Array
    distances: Array
    keys: Array
    folded: Array
    radius: float

    @classmethod
    def of(cls, rows: Rows, terms: Rounded, r: Array, radius: float) -> "Band":
        distances, y = (r - terms.kinks) / terms.leverages, rows.y - terms.kinks
        is_near = np.abs(distances) < radius
        sides = np.array([terms.high * (distances >= 0), terms.low * (distances < 0)]) * ~is_near
        folded = np.c_[
            sides.sum(axis=1) @ rows.X, (sides * y).sum(axis=(1, 2)), sides.sum(axis=(1, 2))
        ]
        near = np.c_[rows.X[np.nonzero(is_near)[1]], y[is_near]]
        slopes = np.c_[terms.low[is_near], terms.high[is_near]]
        return cls.merged([cls(near, slopes, distances[is_near], _keys(near), folded, radius)])

    @classmethod
    def merged(cls, parts: Sequence["Band"]) -> "Band":
        rows, slopes, distances, keys = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "slopes", "distances", "keys")
        )
        keys, first, owners = np.unique(keys, return_index=True, return_inverse=True)
        slopes = np.column_stack([np.bincount(owners, side, len(keys)) for side in slopes.T])
        distances, size = distances[first], band_size(rows.shape[1] - 1)
        radius = min(part.radius for part in parts)
        if len(keys) > size:
            radius = min(radius, np.partition(np.abs(distances), size)[size])
        is_near = np.abs(distances) < radius
        sides = np.zeros((2, len(rows)))
        sides[:, first] = (
            np.array([slopes[:, 1] * (distances >= 0), slopes[:, 0] * (distances < 0)]) * ~is_near
        )
        folded = sum((part.folded for part in parts), np.c_[sides @ rows, sides.sum(axis=1)])
        return cls(
            rows[first[is_near]], slopes[is_near], distances[is_near], keys[is_near], folded, radius
        )

    def extended(self, sample: Rows, point: Point) -> "Band":
        """With an estimate, from a sample, of what the folded rows add by changing sign.

        The band was collected at `point`. Near there the loss stays exact, and further away it is
        about right, but it is no lower bound.
        """
        terms = Rounded(sample)
        distances = (sample.residuals(point) - terms.kinks) / terms.leverages
        is_far = np.abs(distances) >= self.radius
        rows = np.c_[sample.X[np.nonzero(is_far)[1]], (sample.y - terms.kinks)[is_far]]
        jumps, is_above = (terms.high - terms.low)[is_far], distances[is_far] >= 0
        slopes = np.c_[-jumps * is_above, jumps * ~is_above]
        return replace(self, rows=np.r_[self.rows, rows], slopes=np.r_[self.slopes, slopes])

    def model(self, model: Model) -> tuple[Model, Array]:
        """The folded problem, whose intercept is `model`'s level, and the sides that it has."""
        masses = self.folded[:, -1]
        sides = np.flatnonzero(masses)
        rows = np.r_[self.rows, self.folded[sides, :-1] / masses[sides, None]]
        low, high = np.r_[self.slopes, np.c_[masses.clip(max=0), masses.clip(min=0)][sides]].T
        loss = Pinballs(Layout(model.layout.features, Axis(len(rows))), low, high)
        design = design_of(
            rows[:, :-1], None, model.fit_intercept, rounded_at=model.design.rounded_at
        )
        return replace(model, design=design, y=rows[:, -1], y_center=0.0, rule=loss.rule([])), sides


@dataclass(frozen=True, eq=False)
class FoldedDual:
    """A dual vector of a folded problem, shared out among the rows that it stands for."""

    frame: Frame
    point: Point
    radius: float
    keys: Array
    shares: Array

    @classmethod
    def of(cls, frame: Frame, point: Point, band: Band, sides: Array, dual: Array) -> "FoldedDual":
        """Each entry is kept as a share of its largest slope, or less a share of its least."""
        u, of_sides = dual[: len(band.keys)], np.zeros(2)
        ends = np.where(u > 0, band.slopes[:, 1], -band.slopes[:, 0])
        of_sides[sides] = dual[len(u) :] / np.abs(band.folded[sides, -1])
        shares = np.r_[u / np.where(ends > 0, ends, 1), of_sides]
        return cls(frame, point, band.radius, band.keys, shares)

    def __call__(self, slab: Slab) -> Array:
        rows = self.frame.centered(slab)
        terms = Rounded(rows)
        distances = (rows.residuals(self.point) - terms.kinks) / terms.leverages
        is_near, at = np.abs(distances) < self.radius, np.where(distances < 0, -1, -2)
        near = np.c_[rows.X[np.nonzero(is_near)[1]], (rows.y - terms.kinks)[is_near]]
        at[is_near] = np.searchsorted(self.keys, _keys(near))
        shares = self.shares[at]
        return (shares * np.where(shares > 0, terms.high, -terms.low)).sum(axis=0)


def _keys(rows: Array) -> Array:
    """A hash of each row's bits."""
    bits = np.ascontiguousarray(rows).view(np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | 1
    mixed = (bits ^ bits >> 32) * factors
    return (mixed ^ mixed >> 29).sum(axis=1)
