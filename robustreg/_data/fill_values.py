"""Noticing a value such as 1e20 that stands for a missing one.

A certificate allows each column an error in proportion to its length. Beside a fill value, that
error is as large as the differences between the column's other entries.
"""

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.text import count, listing
from robustreg._support.types import Array, Matrix
from robustreg._support.warn import warn

_SWAMPING = 1e12
"""A column this many times longer than a difference leaves that difference about three digits."""

_APART = 1e6
"""A fill value is this many times further out than the next entry. A decay has no such jump."""

_SHORTEST = 100
"""In a shorter column, such tiny differences are taken for traces of rounding."""

_LOOKED_AT = 50
"""So many evenly spaced rows clear most columns, which then need not be sorted."""


def warn_of_fill_values(
    X: Matrix, columns: Axis, weights: Array | None = None, squares: Array | None = None
) -> None:
    """Rows without weight do not count. `squares` has the columns' mean squares, if known."""
    X = X if weights is None or weights.all() else X[np.flatnonzero(weights)]
    lengths = np.sqrt(mean_squares(X) if squares is None else squares)
    found = {at: _fill_value(dense(X[:, [at]]), lengths[at]) for at in _suspects(X, lengths)}
    if filled := [columns.name(at) for at, value in found.items() if value]:
        warn(
            f"X has values such as {max(found.values(), key=abs):g} in "
            f"{count(len(filled), 'column')}: {listing(filled)}. Rounding hides the smaller "
            'entries there, so a fit may treat them as equal and still be "optimal". If the large '
            "values stand for missing ones, drop or fill them."
        )


def _suspects(X: Matrix, lengths: Array) -> Array:
    """The long columns that seem to have a tiny difference between entries, or a tiny entry."""
    if not (long := np.flatnonzero(lengths > _SHORTEST)).size:
        return long
    few = dense(X[:: 1 + X.shape[0] // _LOOKED_AT][:, long])
    gaps = np.diff(np.sort(few, axis=0), axis=0)
    has_tiny = np.asarray(((gaps > 0) & (_SWAMPING * gaps < lengths[long])).any(axis=0))
    if (unseen := np.flatnonzero(np.count_nonzero(gaps, axis=0) <= 2)).size:
        entries = sp.coo_array(X[:, long[unseen]])
        sizes, owners = np.abs(entries.data), unseen[entries.col]
        has_tiny[owners[(sizes > 0) & (_SWAMPING * sizes < lengths[long][owners])]] = True
    return long[has_tiny]


def _fill_value(column: Array, length: float) -> float:
    """The largest entry if it swamps the quarter of the distinct values nearest zero, or else 0."""
    values = np.union1d(column, 0)
    center = values[np.argsort(np.abs(values))[(len(values) - 1) // 4]]
    deviations = np.sort(np.abs(values - center))
    deviations = deviations[_SWAMPING * deviations > abs(center)]  # Not the centre's own rounding.
    rest = deviations[(len(deviations) - 1) // 4 :]
    if _SWAMPING * rest[0] < length and (rest[1:] > _APART * rest[:-1]).any():
        return float(max(values[0], values[-1], key=abs))
    return 0.0
