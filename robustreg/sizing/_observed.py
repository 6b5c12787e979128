"""A `Covariance` set from repeated readings of the same samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.tables import check_aligned, index_of, read_table
from robustreg._support.matrices import dense
from robustreg._support.text import brief, count, listing
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.sets import Covariance


def from_pairs(X_train: Any, X_deployed: Any) -> Covariance:
    """The second moment of the differences between two readings of the same samples.

    The differences are not centred, so a constant bias between the two readings is included.

    Parameters
    ----------
    X_train : array-like or data frame of shape (n_pairs, n_features)
        Some samples, read in the way that the training data was.
    X_deployed : array-like or data frame of shape (n_pairs, n_features)
        The same samples in the same order, read in the way that they will be at prediction time.
        The columns of two frames are matched by name.

    Returns
    -------
    Covariance
        Its factor is the differences divided by √n_pairs, under the columns' names.

    Examples
    --------
    >>> from_pairs([[1, 5]], [[3, 4]])
    Covariance(factor=[[2.0, -1.0]], observed=True)
    """
    first, second, columns = paired(X_train, X_deployed, "X_deployed", "from_pairs")
    return _covariance(second - first, columns)


def from_replicates(X: Any, ids: Any) -> Covariance:
    """The covariance of the error in one reading, pooled over samples that were read repeatedly.

    A bias that all the readings share cannot be seen, and is not included.

    Parameters
    ----------
    X : array-like or data frame of shape (n_readings, n_features)
        The readings.
    ids : array-like of shape (n_readings,)
        Which sample each reading is of. Samples that were read only once are left out.

    Returns
    -------
    Covariance
        The unbiased pooled estimate. Its factor has a Helmert contrast for each reading of a
        sample after the first. They are uncorrelated, and each has the covariance of one reading.

    Examples
    --------
    >>> round(from_replicates([[1], [2], [3], [9]], ["a", "a", "a", "b"]).reach(1)([1]), 9)
    1.0
    """
    table = read_table(X, "from_replicates: X")
    groups = _groups(ids, table.rows)
    order = np.argsort(groups, kind="stable")
    first = np.searchsorted(groups[order], groups[order])
    earlier = np.arange(len(order)) - first
    if not earlier.any():
        raise SpecificationError(
            f"from_replicates: ids has no replicates: all {len(order)} are different. Give two or "
            "more readings of some sample the same id."
        )
    readings = dense(table.values)[order]
    readings = readings - readings[first]  # Large readings would drown their errors in the sums.
    before = np.cumsum(readings, axis=0) - readings
    later, j = earlier > 0, earlier[earlier > 0, None]
    means = (before - before[first])[later] / j
    return _covariance(np.sqrt(j / (j + 1)) * (readings[later] - means), table.columns)


def paired(X_train: Any, other: Any, name: str, who: str) -> tuple[Array, Array, Axis]:
    """Two tables of the same samples with their columns in one order, and those columns."""
    first, second = read_table(X_train, "X_train"), read_table(other, name)
    if first.rows.size != second.rows.size:
        raise SpecificationError(
            f"{who}: X_train has {count(first.rows.size, 'row')} but {name} has "
            f"{second.rows.size}. Give only the samples that were read both ways, in one order."
        )
    check_aligned(second.rows.names, name, first.rows.names, "X_train")
    columns = second.columns if first.columns.names is None else first.columns
    order = _matching(first.columns, second.columns, who)
    return dense(first.values), dense(second.values)[:, order], columns


def _matching(first: Axis, second: Axis, who: str) -> list[int]:
    """Where each column of the first table is in the second."""
    if first.names is None or second.names is None:
        if first.size != second.size:
            raise SpecificationError(
                f"{who}: {first.owner} has {count(first.size, 'column')} but {second.owner} has "
                f"{second.size}. Give the same columns."
            )
        return list(range(first.size))
    if unmatched := set(first.names) ^ set(second.names):
        raise SpecificationError(
            f"{who}: only one of {first.owner} and {second.owner} has the columns "
            f"{listing([name for name in (*first.names, *second.names) if name in unmatched])}. "
            "Give both the same columns."
        )
    return list(second.positions(first.names, who))


def _groups(ids: Any, rows: Axis) -> Array:
    """A number for each row, which rows of the same sample share."""
    label = "from_replicates: ids"
    if isinstance(ids, str) or not hasattr(ids, "__len__") or getattr(ids, "ndim", 1) != 1:
        raise SpecificationError(f"{label} is {brief(ids)}. Give one id for each row of X.")
    Axis(rows.size, None, "X", "row").expect(len(ids), label)
    check_aligned(index_of(ids), "ids", rows.names, "X")
    numbers: dict[Any, int] = {}
    for row, key in enumerate(ids):
        is_same = key == key  # NaN and pandas' NA are not equal to themselves.
        if key is None or not (isinstance(is_same, bool | np.bool_) and is_same):
            raise SpecificationError(f"{label} has a missing value in row {row}. Drop that row.")
        numbers.setdefault(key, len(numbers))
    return np.array([numbers[key] for key in ids])


def _covariance(errors: Array, columns: Axis) -> Covariance:
    factor: Any = errors / np.sqrt(len(errors))
    if columns.names is not None:
        factor = dict(zip(columns.names, factor.T, strict=True))
    return Covariance(factor=factor, observed=True)
