"""Noticing a value such as 1e20 that stands for a missing one.

A certificate allows each column an error in proportion to its length. Beside a fill value, that
error is as large as the differences between the column's other entries.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._data.design import ROUNDING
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
class Swamped:
    """The entries that a column's length hides: a centre, and the range of distances from it."""

    center: float
    least: float
    most: float


def warn_of_fill_values(
    X: Matrix, columns: Axis, weights: Array | None = None, squares: Array | None = None
) -> None:
    """Rows without weight do not count. `squares` has the columns' mean squares, if known."""
    X = X if weights is None or weights.all() else X[np.flatnonzero(weights)]
    lengths = np.sqrt(mean_squares(X) if squares is None else squares)
    suspects = _suspects(X, lengths, np.flatnonzero(lengths > LONG))
    if found := [at for at in suspects if _has_fill(dense(X[:, [at]]), lengths[at])]:
        largest = max(X[:, found].min(), X[:, found].max(), key=abs)
        warn(
            f"X has values such as {largest:g} in {count(len(found), 'column')}: "
            f"{listing(list(map(columns.name, found)))}. Rounding hides the smaller entries there, "
            "so a fit may treat them as equal, and its gap may be unreliable. If the large values "
            "stand for missing ones, drop or fill them."
        )


def swamped(X: Matrix, lengths: Array, chosen: Array) -> dict[int, Swamped]:
    """The chosen columns that hide entries, whether or not their large values stand apart.

    `lengths` has all columns' root mean squares. Entries that are both small and rare are taken
    for traces of rounding, such as differencing leaves.
    """
    found = {at: _swamped(dense(X[:, [at]]), lengths[at]) for at in _suspects(X, lengths, chosen)}
    return {at: hidden for at, hidden in found.items() if hidden}


def gross_limit(y: Array) -> float:
    """A deviation that only gross values of y exceed, or ∞ if it has none.

    It is at least `LONG`, since the smaller deviations in a short y may be traces of rounding.
    """
    if (largest := np.abs(y).max()) <= LONG:
        return np.inf
    gaps = np.diff(np.unique(_few(y)))
    if len(gaps) > 2 and _GROSS * gaps.min() > largest:
        return np.inf
    deviations = _deviations(y)
    limit = max(_GROSS * deviations[0], LONG)
    return limit if limit < deviations[-1] and _has_jump(deviations) else np.inf


def _few(rows: Matrix) -> Matrix:
    return rows[:: 1 + rows.shape[0] // _LOOKED_AT]


def _suspects(X: Matrix, lengths: Array, chosen: Array) -> list[int]:
    """The columns that seem to have a tiny difference between entries, or a tiny entry."""
    if not chosen.size:
        return []
    few = dense(_few(X)[:, chosen])
    gaps, lengths = np.diff(np.sort(few, axis=0), axis=0), lengths[chosen]
    has_tiny = np.asarray(((gaps > 0) & (_SWAMPING * gaps < lengths)).any(axis=0))
    if (unseen := np.flatnonzero((np.count_nonzero(gaps, axis=0) <= 2) & (lengths > LONG))).size:
        entries = sp.coo_array(X[:, chosen[unseen]])
        sizes, owners = np.abs(entries.data), unseen[entries.col]
        has_tiny[owners[(sizes > 0) & (_SWAMPING * sizes < lengths[owners])]] = True
    return chosen[has_tiny].tolist()


def _swamped(column: Array, length: float) -> Swamped | None:
    """The centre is the median of the distinct values that lie too near the next one."""
    values = np.unique(column)
    gaps, lower = np.diff(values), values[:-1]
    crowded = lower[(gaps > ROUNDING * np.abs(lower)) & (_SWAMPING * gaps < length)]
    if not crowded.size:
        return None
    center = crowded[len(crowded) // 2]
    sizes = np.abs(values - center)
    hidden = sizes[(sizes > ROUNDING * abs(center)) & (_SWAMPING * sizes < length)]
    is_real = 4 * len(hidden) >= len(values) - 1 or LONG * hidden.max() > 1
    return Swamped(center, hidden.min(), hidden.max()) if is_real else None


def _has_fill(column: Array, length: float) -> bool:
    deviations = _deviations(column)
    return _SWAMPING * deviations[0] < length and _has_jump(deviations)


def _deviations(column: Array) -> Array:
    """The sorted deviations of the distinct values from a centre, less the lowest quarter.

    The centre is a quarter of the way out from zero, so that fill values may be the majority.
    """
    values = np.union1d(column, 0)
    quarter = (len(values) - 1) // 4
    center = values[np.argpartition(np.abs(values), quarter)[quarter]]
    deviations = np.sort(np.abs(values - center), kind="stable")  # It merges the two runs.
    deviations = deviations[_SWAMPING * deviations > abs(center)]  # Not the centre's own rounding.
    return deviations[(len(deviations) - 1) // 4 :]


def _has_jump(deviations: Array) -> bool:
    return bool((deviations[1:] > _APART * deviations[:-1]).any())
