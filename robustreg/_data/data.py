"""A regression's data, once it has been read and checked."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.design import Design, design_of
from robustreg._data.fill_values import warn_of_fill_values
from robustreg._data.labels import read_labels
from robustreg._data.tables import (
    Table,
    check_aligned,
    index_of,
    read_column,
    read_table,
    read_with_squares,
)
from robustreg._support.types import Array, Matrix
from robustreg.errors import SpecificationError


@dataclass(frozen=True, eq=False)
class Layout:
    """All that a declaration may need to know of the data.

    Rows of weight zero are no rows at all, so they are left out of `X` and `weights`. `rows`
    describes the table as the user gave it, and `kept` says which of its rows remain. Under
    a margin loss, `labels` has the ±1 of each of the user's rows.
    """

    features: Axis
    rows: Axis
    X: Matrix | None = None
    weights: Array | None = None
    kept: Array | None = None
    labels: Array | None = None

    is_summary: ClassVar[bool] = False
    """Whether the rows only stand for data that is in blocks."""

    @property
    def n_rows(self) -> int:
        return self.rows.size if self.kept is None else len(self.kept)

    @property
    def signs(self) -> Array:
        """The labels of the rows that remain."""
        assert self.labels is not None
        return self.keep(self.labels)

    @cached_property
    def counts(self) -> Array:
        """How many samples each row stands for."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the samples."""
        return self.counts / self.n_samples

    @cached_property
    def n_samples(self) -> float:
        """The n of every formula: the sum of the weights."""
        return float(self.n_rows if self.weights is None else self.weights.sum())

    @cached_property
    def has_whole_weights(self) -> bool:
        return self.weights is None or bool((self.weights == np.round(self.weights)).all())

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or self.kept is not None

    @property
    def as_given(self) -> "Layout":
        """That of the user's own rows, or of a sample of them."""
        return self

    def part(self, chosen: Array) -> "Layout":
        """That of some of the rows that remain."""
        X = None if self.X is None else self.X[chosen]
        weights = None if self.weights is None else self.weights[chosen]
        kept = self.keep(np.arange(self.rows.size))[chosen]
        return Layout(self.features, self.rows, X, weights, kept, self.labels)

    def keep(self, values: Matrix) -> Matrix:
        """From one value for each of the user's rows, those of the rows that remain."""
        return values if self.kept is None else values[self.kept]

    def restore(self, values: Array) -> Array:
        """The reverse of `keep`, with zeros for the rows that were left out."""
        if self.kept is None:
            return values
        full = np.zeros(self.rows.size)
        full[self.kept] = values
        return full


@dataclass(frozen=True, eq=False)
class Data:
    """X, y and the weights, with every row that the user gave.

    If y held labels, it is ±1 here, and `classes` has the two labels. `squares` has the mean square
    of each column, if no row is weighted and they were found in reading X.
    """

    table: Table
    y: Array
    weights: Array | None
    layout: Layout
    classes: Array | None = None
    squares: Array | None = None
    _designs: dict[bool, Design] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, *, margin: bool = False) -> "Data":
        """`X` may be a `Table` that was read before."""
        table, squares = X, None
        if not isinstance(X, Table):
            is_plain = sample_weight is None
            table, squares = read_with_squares(X) if is_plain else (read_table(X), None)
        weights = read_weights(sample_weight, table.rows)
        layout = make_layout(table.columns, table.rows, table.values, weights)
        if table is not X:
            warn_of_fill_values(layout.X, table.columns, squares=squares)
        if margin:
            signs, classes = read_labels(y, table.rows)
            data = cls(table, signs, weights, replace(layout, labels=signs), classes, squares)
        else:
            data = cls(table, read_column(y, "y", table.rows), weights, layout, squares=squares)
        check_aligned(index_of(sample_weight), "sample_weight", index_of(y), "y")
        for values in (table.values, data.y, data.weights):
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
        return data

    @property
    def margin(self) -> bool:
        return self.classes is not None

    @property
    def given_y(self) -> Array:
        """y as the user gave it."""
        return self.y if self.classes is None else self.classes[(self.y > 0).astype(int)]

    def design(self, centered: bool) -> Design:
        """The kept rows of X as the solvers use them. It is computed once."""
        if centered not in self._designs:
            X, weights = self.layout.X, self.layout.weights
            self._designs[centered] = design_of(
                X, weights, centered, is_given=True, squares=self.squares
            )
        return self._designs[centered]


def read_weights(sample_weight: Any, rows: Axis) -> Array | None:
    if sample_weight is None:
        return None
    weights = read_column(sample_weight, "sample_weight", rows)
    if weights.min() < 0:
        raise SpecificationError(
            f"sample_weight is {weights.min():g} in row {weights.argmin()}. "
            "Give weights of 0 or more."
        )
    if not weights.any():
        raise SpecificationError("sample_weight is zero for every row. Give some row a weight.")
    return weights


def make_layout(features: Axis, rows: Axis, X: Matrix | None, weights: Array | None) -> Layout:
    if weights is None or weights.all():
        uniform = weights is None or (weights == 1).all()
        return Layout(features, rows, X, None if uniform else weights)
    kept = np.flatnonzero(weights)
    return Layout(features, rows, None if X is None else X[kept], weights[kept], kept)
