"""What other packages may ask of an uncertainty set.

These are functions, so that an `UncertaintySet` shows its users only what is promised to them.
Those that take a layout are for sets that were bound to it.
"""

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula
from robustreg._support.arguments import PerFeature
from robustreg._support.types import Array, Matrix
from robustreg.norms import Norm
from robustreg.sets._algebra import ScaledSet as ScaledSet
from robustreg.sets._columns import ColumnSet as ColumnSet
from robustreg.sets._columns import MeasuredSet
from robustreg.sets._conic_defaults import MEMBERSHIP as MEMBERSHIP
from robustreg.sets._conic_defaults import body as body
from robustreg.sets._covariance import Covariance
from robustreg.sets._row_wise import RowWise
from robustreg.sets._set import KnownSet, UncertaintySet
from robustreg.sets._set import exceeding as exceeding
from robustreg.sets._size_support import SizeSupport as SizeSupport
from robustreg.sets.effects import Effect
from robustreg.sets.noise import Noise as Noise
from robustreg.sets.piece import Piece

# For the compiler.


def bind(region: UncertaintySet, layout: Layout) -> UncertaintySet:
    """The same set with names resolved and sizes as totals, once it is known to fit."""
    return region._bind(layout)


def totals(region: UncertaintySet, n_samples: float | None) -> UncertaintySet:
    """The same set, with sizes per sample turned into totals over the rows."""
    return region._totals(n_samples)


def summands(region: UncertaintySet) -> tuple[UncertaintySet, ...]:
    return region._summands()


def effects(region: UncertaintySet, layout: Layout | None) -> list[Effect]:
    """The balls that the set adds to the residuals. Without a layout they are only for show."""
    return region._effects(layout)


def realize(
    region: UncertaintySet,
    pieces: list[Piece],
    coef: Array,
    layout: Layout,
    rows: Array | None = None,
) -> list[Piece]:
    """A member of the set that moves the residuals as `pieces` do, or as nearly as any can.

    `rows` says which row each row of the pieces is a part of, if a transport has split some.
    """
    if rows is None or layout.is_weighted or len(rows) == layout.n_rows:
        return region._realize(pieces, coef, layout)
    whole = [piece.at(np.unique(rows, return_index=True)[1]) for piece in pieces]
    found = region._realize(whole, coef, layout)
    return pieces if found is whole else [piece.at(rows) for piece in found]


def moves_response(region: UncertaintySet) -> bool:
    return region._moves_response


def statement(region: UncertaintySet) -> Formula:
    return region._statement()


def source(region: UncertaintySet) -> str:
    """The result that gives the set's balls."""
    return region._source


# For estimators.


def noise(region: UncertaintySet, layout: Layout) -> list[Noise] | None:
    """The set read as typical noise: uncorrelated sources, whose second moments add.

    Each limit on a reading's error is taken as its root mean square. The result is None if the set
    does not say how large each feature's error typically is. `region` need not be bound.
    """
    return region._bind(layout)._noise(layout)


# For verification, which reads the definitions and never the balls.


def excess(region: UncertaintySet, delta: Array, response: Array, layout: Layout) -> float:
    """By what fraction a disturbance exceeds the definition; at most 0 for a member."""
    return region._excess(delta, response, layout)


def has_gauge(region: UncertaintySet) -> bool:
    """Whether 1 + `excess` is the least multiple of the set that holds a disturbance."""
    return isinstance(region, KnownSet) and len(summands(region)) == 1


def weighted_norm(region: MeasuredSet, layout: Layout) -> Norm:
    """The norm that measures a disturbance of the layout's rows, weights included."""
    return region._weighted_norm(layout)


def root(region: Covariance) -> Matrix:
    """An F with FᵀF = M."""
    return region._root


def allowed(region: ColumnSet, z: cp.Expression) -> list[cp.Constraint]:
    return region._allowed(z)


def gauge(region: ColumnSet, sizes: Array) -> float:
    return region._gauge(sizes)


def mean(region: RowWise, layout: Layout) -> Norm:
    return region._mean(layout)


def radii(region: RowWise, layout: Layout | None) -> PerFeature:
    return region._radii(layout)
