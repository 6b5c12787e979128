"""X·coef + intercept for new rows, which stays lazy if they are."""

from functools import partial
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks import is_blocked, is_lazy
from robustreg._data.tables import read_table
from robustreg._support.types import Array

_MAPPED_ROWS = 20_000


def predictions(X: Any, features: Axis, coef: Array, intercept: Array | float) -> Any:
    """`coef` is a vector, or has a column for each fit. A Dask collection gives a Dask array."""
    if not is_blocked(X):
        return read_table(X, like=features).values @ coef + intercept
    predict, empty = partial(_of_block, features, coef, intercept), np.zeros((0, *coef.shape[1:]))
    if not is_lazy(X):
        starts = range(0, len(X), _MAPPED_ROWS)
        return np.concatenate([predict(X[start : start + _MAPPED_ROWS]) for start in starts])
    if hasattr(X, "columns"):
        return X.map_partitions(predict, meta=empty)
    features.expect(X.shape[-1] if X.ndim == 2 else 1, "X: each row")
    shape = {"drop_axis": 1} if coef.ndim == 1 else {"chunks": (X.chunks[0], coef.shape[1:])}
    return X.rechunk({1: -1}).map_blocks(predict, meta=empty, dtype=float, **shape)


def _of_block(features: Axis, coef: Array, intercept: Array | float, X: Any) -> Array:
    return predictions(X, features, coef, intercept) if len(X) else np.zeros((0, *coef.shape[1:]))
