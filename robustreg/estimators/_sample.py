"""The rows that an estimator is fitted on, in a form that is cheap to subset and to send."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from robustreg._data.axis import Axis
from robustreg._data.data import Data
from robustreg._data.design import design_of
from robustreg._data.tables import Table, read_column
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError


@dataclass(frozen=True, eq=False)
class Sample:
    """X, y and the weights, once they have been checked."""

    X: Matrix
    y: Array
    weights: Array | None
    features: Axis
    rows: Axis

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any) -> "Sample":
        data = Data.read(X, y, sample_weight)
        return cls(data.table.values, data.y, data.weights, data.table.columns, data.table.rows)

    @property
    def table(self) -> Table:
        return Table(self.X, self.features, self.rows)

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

    def spread(self, centered: bool = True) -> Array:
        """Each column's standard deviation, or its root mean square if it is not `centered`."""
        return design_of(self.X, self.weights, centered).spread

    def units(self) -> Array:
        """The standard deviations. A constant column has none, so its size stands in."""
        units = self.spread()
        if not units.all():
            units = np.where(units > 0, units, self.spread(centered=False))
        return np.where(units > 0, units, 1.0)


def read_labels(source: Any, name: str, rows: Axis) -> Array:
    """Turn a label for each row into numbers from 0, in the labels' sorted order."""
    labels = np.asarray(source)
    if labels.ndim != 1:
        raise SpecificationError(f"{name} has shape {labels.shape}. Give one label for each row.")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        is_complete = all(label is not None and label == label for label in distinct)
    except TypeError:  # Missing values cannot be sorted among text.
        is_complete = False
    if not is_complete:
        raise SpecificationError(
            f"{name} has missing labels, or labels of several types. Give every row one of a kind."
        )
    # Reading the codes as a column checks their number, and the index of a pandas Series.
    coded = type(source)(codes, source.index) if is_pandas_like_series(source) else codes
    return read_column(coded, name, rows).astype(int)
