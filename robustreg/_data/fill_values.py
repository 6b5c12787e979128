"""Noticing a value such as 1e20 that stands for a missing one.

A certificate allows each column an error in proportion to its length. Beside a fill value, that
error is as large as the differences between the column's other entries.
"""

from dataclasses import dataclass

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

LONG = 100
"""In a shorter column, such tiny differences are usually traces of rounding."""

_GROSS = 1e7
"""A value of y is gross beyond this many small deviations. With a lower limit, rounding would
keep exact fits to heavy-tailed data from being certified."""

_LOOKED_AT = 50
"""So many evenly spaced rows clear most columns, which then need not be sorted."""


@dataclass(frozen=True)
class Fill:
    """A column's largest entry, and a centre and a deviation of the entries that it hides."""

    value: float
    center: float
    deviation: float


def warn_of_fill_values(
    X: Matrix, columns: Axis, weights: Array | None = None, squares: Array | None = None
) -> None:
    """Rows without weight do not count. `squares` has the columns' mean squares, if known."""
    X = X if weights is None or weights.all() else X[np.flatnonzero(weights)]
    lengths = np.sqrt(mean_squares(X) if squares is None else squares)
    if found := fills(X, lengths, np.flatnonzero(lengths > LONG)):
        largest = max((fill.value for fill in found.values()), key=abs)
        warn(
            f"X has values such as {largest:g} in {count(len(found), 'column')}: "
            f"{listing(list(map(columns.name, found)))}. Rounding hides the smaller entries there, "
            "so a fit may treat them as equal, and its gap may be unreliable. If the large values "
            "stand for missing ones, drop or fill them."
        )


def fills(X: Matrix, lengths: Array, chosen: Array) -> dict[int, Fill]:
    """The chosen columns that have fill values. `lengths` has all columns' root mean squares."""
    suspects = _suspects(X, lengths, chosen).tolist() if chosen.size else []
    found = {at: _fill(dense(X[:, [at]]), lengths[at]) for at in suspects}
    return {at: fill for at, fill in found.items() if fill}


def gross_limit(y: Array) -> float:
    """A deviation that only gross values of y exceed, or ∞ if it has none.

    It is at least `LONG`, since the smaller deviations in a short y may be traces of rounding.
    """
    if (largest := np.abs(y).max()) <= LONG:
        return np.inf
    gaps = np.diff(np.unique(y[:: 1 + len(y) // _LOOKED_AT]))
    if len(gaps) > 2 and _GROSS * gaps.min() > largest:
        return np.inf
    deviations = _deviations(y)[1]
    limit = max(_GROSS * deviations[0], LONG)
    return limit if limit < deviations[-1] and _has_jump(deviations) else np.inf


def _suspects(X: Matrix, lengths: Array, chosen: Array) -> Array:
    """The columns that seem to have a tiny difference between entries, or a tiny entry."""
    few = dense(X[:: 1 + X.shape[0] // _LOOKED_AT][:, chosen])
    gaps, lengths = np.diff(np.sort(few, axis=0), axis=0), lengths[chosen]
    has_tiny = np.asarray(((gaps > 0) & (_SWAMPING * gaps < lengths)).any(axis=0))
    if (unseen := np.flatnonzero((np.count_nonzero(gaps, axis=0) <= 2) & (lengths > LONG))).size:
        entries = sp.coo_array(X[:, chosen[unseen]])
        sizes, owners = np.abs(entries.data), unseen[entries.col]
        has_tiny[owners[(sizes > 0) & (_SWAMPING * sizes < lengths[owners])]] = True
    return chosen[has_tiny]


def _fill(column: Array, length: float) -> Fill | None:
    center, rest = _deviations(column)
    if _SWAMPING * rest[0] < length and _has_jump(rest):
        return Fill(max(column.min(), column.max(), key=abs), center, rest[0])
    return None


def _deviations(column: Array) -> tuple[float, Array]:
    """A centre, and the sorted deviations of the distinct values from it, less the lowest quarter.

    The centre is a quarter of the way out from zero, so that fill values may be the majority.
    """
    values = np.union1d(column, 0)
    quarter = (len(values) - 1) // 4
    center = values[np.argpartition(np.abs(values), quarter)[quarter]]
    deviations = np.sort(np.abs(values - center), kind="stable")  # It merges the two runs.
    deviations = deviations[_SWAMPING * deviations > abs(center)]  # Not the centre's own rounding.
    return center, deviations[(len(deviations) - 1) // 4 :]


def _has_jump(deviations: Array) -> bool:
    return bool((deviations[1:] > _APART * deviations[:-1]).any())
