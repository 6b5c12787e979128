"""Predictions for new rows, which stay lazy if the rows are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from robustreg._data.axis import Axis
from robustreg._data.blocks import is_blocked, is_lazy
from robustreg._data.tables import read_table
from robustreg._support.types import Array
from robustreg.errors import SpecificationError

_MAPPED_ENTRIES = 2_000_000


def predictions(X: Any, features: Axis, coef: Array, intercept: Array | float) -> Any:
    """X·coef + intercept, where `coef` is a vector or has a column for each fit."""
    if is_blocked(X):
        return by_block(partial(predictions, features=features, coef=coef, intercept=intercept), X)
    return read_table(X, like=features).values @ coef + intercept


def by_block(predict: Callable[[Any], Array], X: Any) -> Any:
    """`predict` on each block of rows. A Dask collection gives a Dask array.

    It is tried on a row of zeros at once, which checks the columns and gives the result's type.
    """
    if not is_lazy(X):
        step = max(_MAPPED_ENTRIES // X.shape[1], 1)
        return np.concatenate(
            [predict(np.asarray(X[at : at + step])) for at in range(0, len(X), step)]
        )
    if X.ndim != 2:
        raise SpecificationError(f"X has {X.ndim} dimensions. Give a table of two.")
    zeros = np.zeros((1, X.shape[1]))
    if hasattr(X, "columns"):
        from pandas import DataFrame

        empty = predict(DataFrame(zeros, columns=X.columns))[:0]
        by_name = partial(_in_order, predict, list(X.columns))
        return X.map_partitions(partial(_of_block, by_name, empty), meta=empty)
    empty = predict(zeros)[:0]
    layout = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    task = partial(_of_block, predict, empty)
    return X.rechunk({1: -1}).map_blocks(task, meta=empty, dtype=empty.dtype, **layout)


def _in_order(predict: Callable[[Any], Array], names: list[Any], X: Any) -> Array:
    """A partition may have its columns in another order than its frame says."""
    return predict(X[names])


def _of_block(predict: Callable[[Any], Array], empty: Array, X: Any) -> Array:
    return predict(X) if X.shape[0] else empty
