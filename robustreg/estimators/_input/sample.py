"""The rows that an estimator is fitted on, in a form that is cheap to subset and to send."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from robustreg._data import labels
from robustreg._data.axis import Axis
from robustreg._data.data import Data
from robustreg._data.design import design_of
from robustreg._data.tables import Table, index_of, read_table
from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix
from robustreg._support.warn import warn
from robustreg.errors import SpecificationError


@dataclass(frozen=True, eq=False)
class Sample:
    """X, y and the weights, once they have been checked. Classes are numbered from 0 in y."""

    X: Matrix
    y: Array
    weights: Array | None
    features: Axis
    rows: Axis

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any) -> "Sample":
        table = X if isinstance(X, Table) else read_table(X)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(table.rows.size, sample_weight)
        data = Data.read(
            table,
            by_position(y, "y", table.rows),
            by_position(sample_weight, "sample_weight", table.rows),
        )
        return cls(table.values, data.y, data.weights, table.columns, table.rows)

    @property
    def table(self) -> Table:
        return Table(self.X, self.features, self.rows)

    def table_in(self, units: Array) -> Table:
        """The table with its columns divided by `units`."""
        if (units == 1).all():
            return self.table
        return replace(self.table, values=self.X @ sp.diags_array(1 / units, format="csc"))

    @property
    def counts(self) -> Array:
        """How many samples each row stands for."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    def take(self, rows: Array) -> "Sample":
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            rows=Axis(len(rows), None, "X", "row"),
        )

    def merged(self) -> "Sample":
        """Equal rows as one row with their total weight, in an order that the values decide."""
        rows, totals = sp.csr_array(self.X), dict[tuple[float, bytes, bytes], list[Any]]()
        for at in np.flatnonzero(self.counts).tolist():
            cells = slice(*rows.indptr[at : at + 2])
            key = self.y[at], rows.indices[cells].tobytes(), rows.data[cells].tobytes()
            totals.setdefault(key, [at, 0.0])[1] += self.counts[at]
        first, weights = map(np.array, zip(*(totals[key] for key in sorted(totals)), strict=True))
        return replace(self.take(first), weights=weights)

    def followed_by(self, other: "Sample") -> "Sample":
        """The rows of both, stored as this sample's are."""
        if sp.issparse(self.X):
            X = sp.vstack([self.X, sp.csc_array(other.X)], format="csc")
        else:
            X = np.vstack([self.X, dense(other.X)])
        is_weighted = self.weights is not None or other.weights is not None
        weights = np.r_[self.counts, other.counts] if is_weighted else None
        rows = Axis(X.shape[0], None, "X", "row")
        return replace(self, X=X, y=np.r_[self.y, other.y], weights=weights, rows=rows)

    def spread(self, centered: bool = True) -> Array:
        """Each column's standard deviation, or its root mean square if it is not `centered`."""
        return design_of(self.X, self.weights, centered).spread

    def units(self) -> Array:
        """The standard deviations. A constant column has none, so its size stands in."""
        units = self.spread()
        if not units.all():
            units = np.where(units > 0, units, self.spread(centered=False))
        return np.where(units > 0, units, 1.0)


def by_position(source: Any, name: str, rows: Axis) -> Any:
    """`source` without its pandas index, since scikit-learn's tools reset and shuffle those."""
    if (index := index_of(source)) is None:
        return source
    if rows.names is None or len(index) != rows.size:
        return source.reset_index(drop=True)
    if not index.equals(rows.names) and set(index) == set(rows.names):
        warn(
            f"The index of {name} is a reordering of X's, but rows are paired by position, as in "
            f"scikit-learn. To pair them by label, pass {name}.loc[X.index]."
        )
    return source.set_axis(rows.names)


def read_labels(source: Any, name: str, rows: Axis) -> Array:
    """Turn a label for each row into numbers from 0, in the labels' sorted order."""
    return distinct_labels(source, name, rows)[1]


def distinct_labels(
    source: Any, name: str, rows: Axis, *, column: bool = False
) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them. A `column` may have shape (n, 1)."""
    if not column and len(shape := np.shape(source)) != 1:
        raise SpecificationError(f"{name} has shape {shape}. Give one label for each row.")
    return labels.distinct_labels(by_position(source, name, rows), rows, name)
