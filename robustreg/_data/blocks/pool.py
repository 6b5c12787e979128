"""Memory that the slabs of a block use in turn."""

import weakref

import numpy as np

from robustreg._support.types import Array


class Pool:
    """Hands out memory again once no array refers to it.

    Dask's workers return freed memory to the system at once. Faulting it back in for each slab
    would take longer than the arithmetic.
    """

    def __init__(self) -> None:
        self._free: list[Array] = []

    def empty_like(self, X: Array, extra_columns: int = 0) -> Array:
        shape = len(X), X.shape[1] + extra_columns
        size = shape[0] * shape[1]
        fits = self._free and len(self._free[-1]) >= size
        memory = self._free.pop() if fits else np.empty(size)
        lent = np.frombuffer(memory.data, count=size)  # Every view of this keeps it alive.
        weakref.finalize(lent, self._free.append, memory)
        return lent.reshape(shape, order="F" if is_by_column(X) else "C")


def is_by_column(X: Array) -> bool:
    return X.strides[0] < X.strides[1]
