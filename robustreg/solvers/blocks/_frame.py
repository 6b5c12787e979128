"""The coordinates that a pass works in, and what a fit in blocks returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks import Slab
from robustreg._data.blocks.data import PartLayout
from robustreg._data.blocks.survey import SKETCHED
from robustreg._data.compensated import compensated_product
from robustreg._support.types import Array
from robustreg.compiler import Model, Point
from robustreg.losses import loss_ops
from robustreg.losses.loss_ops import BoundLoss
from robustreg.solvers._certificate import Result

State: TypeAlias = tuple[Point, float]
"""A point, and the scale of the smooth form of the loss."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockResult(Result):
    """`dual_of` gives the dual vector's entries for a slab, so `dual` is None.

    `scale` is Huber's scale at the point.
    """

    n_interpolated: int = 0
    dual_of: Callable[[Slab], Array] | None = None
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Frame:
    """All that a worker needs of a model: its centring, and its loss as the user declared it."""

    declared: Any
    means: Array
    units: Array
    y_center: float
    n_samples: float

    @classmethod
    def of(cls, model: Model) -> "Frame":
        design, n = model.design, model.layout.n_samples
        return cls(model.loss.declared, design.means, design.units, model.y_center, n)

    def centered(self, slab: Slab) -> "Rows":
        return slab.seen_by(self._centered)

    def rows(self, X: Array, y: Array, weights: Array) -> "Rows":
        """From X and y that are centred."""
        axis, features = Axis(len(y)), Axis(len(self.means))
        signs = np.sign(y + self.y_center)  # Only the losses of margins use them.
        layout = PartLayout(features, axis, None, weights, None, signs, self.n_samples)
        return Rows(X, y, loss_ops.bind(self.declared, layout), self.units)

    def _centered(self, slab: Slab) -> "Rows":
        X = np.subtract(slab.X, self.means, out=slab.pool.empty_like(slab.X))
        return self.rows(X, slab.y - self.y_center, slab.weights)


@dataclass(frozen=True, eq=False)
class Rows:
    """A slab in a model's coordinates. The shares in `loss` are shares of the whole data."""

    X: Array
    y: Array
    loss: BoundLoss
    units: Array

    def moved(self, point: Point) -> Array:
        return self.X @ point.coef + point.level

    def residuals(self, point: Point) -> Array:
        return self.y - self.moved(point)

    def margins(self, point: Point, width: float = 0.0) -> Array:
        return margins_of(self.loss, self.residuals(point), width)

    @cached_property
    def leverages(self) -> Array:
        """About how fast each residual moves with the fit. The typical row has 1."""
        squares = np.einsum("ij,ij,j->i", self.X, self.X, self.units**-2.0)
        return np.sqrt((1 + squares) / (1 + len(self.units)))


@dataclass(frozen=True, eq=False)
class Sketch:
    """A few random combinations of `rank` whitened columns (Drineas and others, 2012).

    Unlike `Rows.leverages`, it sees the rows that break a relation between columns.
    """

    combinations: Array
    rank: int

    @classmethod
    def of(cls, whitening: Array) -> "Sketch":
        normals = np.random.default_rng(0).normal(size=(whitening.shape[1], SKETCHED))
        return cls(whitening @ normals / np.sqrt(SKETCHED), len(normals))

    def squared_leverages(self, X: Array) -> Array:
        """Their mean over all the centred rows is about 1."""
        moves = X @ self.combinations
        return (1 + np.einsum("ij,ij->i", moves, moves)) / (1 + self.rank)


def margins_of(loss: BoundLoss, r: Array, width: float = 0.0) -> Array:
    """Under a margin loss, after a box has taken its `width`."""
    return 1 - loss.layout.signs * r - width


def intercept_error(model: Model, point: Point) -> float:
    """What rounding the reported intercept adds to the level. It grows with the data's offsets."""
    terms = np.r_[model.intercept(point), -model.y_center, -point.level, model.design.means]
    return float(compensated_product(terms[None], np.r_[1.0, 1.0, 1.0, point.coef])[0])


def between(start: Point, end: Point, share: float) -> Point:
    """A coefficient that is the same at both ends, as on a bound, is not changed by rounding."""
    coef = np.where(start.coef == end.coef, end.coef, (1 - share) * start.coef + share * end.coef)
    return replace(end, coef=coef, level=(1 - share) * start.level + share * end.level)
