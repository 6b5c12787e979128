"""Dividing the weight of a row, so that its parts can be disturbed differently."""

from dataclasses import replace

import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array


def divided(layout: Layout, weights: Array) -> tuple[Layout, Array, Array]:
    """A row for each nonzero entry of `weights`, which has a column for each part of a row.

    Also, for each new row, the position of the old one and the number of the part.
    """
    at, part = np.nonzero(weights)
    if len(at) == layout.n_rows:
        return layout, at, part
    kept = at if layout.kept is None else layout.kept[at]
    return replace(layout, X=None, weights=weights[at, part], kept=kept), at, part


def with_single_copies(layout: Layout) -> Layout:
    """The rows with one copy of each set apart, since a set may do most by disturbing it alone."""
    if not layout.has_whole_weights:
        return layout
    return divided(layout, np.c_[np.ones(layout.n_rows), layout.counts - 1])[0]
