"""The linear algebra of norms that are composed with a matrix, or are zero along a subspace."""

from robustreg.norms._linear.flat import FLAT, Flat, NullFlat, SpannedFlat, Visible, common_flat
from robustreg.norms._linear.linear_map import LinearMap, selection
from robustreg.norms._linear.row_space import RowSpace
from robustreg.norms._linear.svd import left_singular, wide_svd

__all__ = [
    "FLAT",
    "Flat",
    "LinearMap",
    "NullFlat",
    "RowSpace",
    "SpannedFlat",
    "Visible",
    "common_flat",
    "left_singular",
    "selection",
    "wide_svd",
]
