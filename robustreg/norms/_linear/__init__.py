"""The linear algebra of norms that are composed with a matrix, or are zero along a subspace."""

from robustreg.norms._linear.flat import FLAT, Flat, NullFlat, SpannedFlat, Visible, common_flat
from robustreg.norms._linear.linear_map import LinearMap, selection, stacked
from robustreg.norms._linear.row_space import RowSpace

__all__ = [
    "FLAT",
    "Flat",
    "LinearMap",
    "NullFlat",
    "RowSpace",
    "SpannedFlat",
    "Visible",
    "common_flat",
    "selection",
    "stacked",
]
