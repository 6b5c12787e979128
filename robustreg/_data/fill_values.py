"""Noticing a value such as 1e20 that stands for a missing one.

A certificate allows each column an error in proportion to its length. Beside a fill value, that
error is as large as the differences between the column's other entries.
"""

import numpy as np

from robustreg._data.axis import Axis
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.text import count, listing
from robustreg._support.types import Array, Matrix
from robustreg._support.warn import warn

_SWAMPING = 1e12
"""A column this many times longer than a difference leaves that difference about three digits."""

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
    if not (long := np.flatnonzero(lengths > _SHORTEST)).size:
        return
    few = dense(X[:: 1 + X.shape[0] // _LOOKED_AT][:, long])
    gaps = np.diff(np.sort(few, axis=0), axis=0)
    is_wide = _SWAMPING * gaps > lengths[long]
    is_clear = (is_wide == (gaps > 0)).all(axis=0) & (is_wide.sum(axis=0) > 2)
    found = {at: _fill_value(dense(X[:, [at]]), lengths[at]) for at in long[~is_clear]}
    if filled := [columns.name(at) for at, value in found.items() if value]:
        warn(
            f"X has values such as {max(found.values(), key=abs):g} in "
            f"{count(len(filled), 'column')}: {listing(filled)}. Rounding hides the other entries "
            'there, so a fit may ignore them and still be "optimal". If such values stand for '
            "missing ones, drop or fill them. Otherwise transform them."
        )


def _fill_value(column: Array, length: float) -> float:
    """The largest entry if it swamps over a quarter of the distinct values, and else 0."""
    values = np.unique(column)
    center = values[np.argsort(np.abs(values))[(len(values) - 1) // 4]]
    deviations = np.abs(values - center)
    deviations = deviations[_SWAMPING * deviations > abs(center)]  # Not the centre's own rounding.
    if deviations.size and _SWAMPING * np.quantile(deviations, 0.25, method="lower") < length:
        return float(max(values[0], values[-1], key=abs))
    return 0.0
