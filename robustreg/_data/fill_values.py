"""Noticing a value such as 1e20 that stands for a missing one.

A certificate allows each column an error in proportion to its length. Beside a fill value, that
error is as large as the column's other entries.
"""

import numpy as np

from robustreg._data.axis import Axis
from robustreg._support.matrices import dense, mean_squares
from robustreg._support.text import listing
from robustreg._support.types import Array, Matrix
from robustreg._support.warn import warn

_SWAMPING = 1e12
"""A column this many times longer than its typical entry leaves that entry about three digits. It
must be this long in its own units too, or traces of rounding beside ordinary values would count."""


def warn_of_fill_values(X: Matrix, columns: Axis, squares: Array | None = None) -> None:
    """`squares` has the columns' mean squares, if they are known."""
    lengths, largest = np.sqrt(mean_squares(X) if squares is None else squares), {}
    for at in np.flatnonzero(lengths > _SWAMPING).tolist():
        values = np.unique(dense(X[:, [at]]))  # A fill value counts once, in any number of rows.
        sizes = np.abs(values[values != 0])
        if lengths[at] > _SWAMPING * np.quantile(sizes, 0.5, method="lower"):
            largest[columns.name(at)] = max(values, key=abs)
    if largest:
        warn(
            f"X has values such as {max(largest.values(), key=abs):g} in the columns "
            f"{listing(list(largest))}. Rounding then hides their other values from the fit, and "
            "from its gap. If they stand for missing values, drop or fill those. Otherwise "
            "transform the columns."
        )
