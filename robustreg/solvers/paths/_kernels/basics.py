"""The decorator, and the vector and triangular operations that the kernels share.

A Cholesky factor L is packed by rows: row i starts at i(i + 1)/2.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from robustreg._support.types import Array

WORK = 5e8
"""The multiplications after which a kernel returns to Python: about a tenth of a second."""

LEAST_PIVOT = 1e-14
"""A squared pivot is raised to this share of its diagonal entry, if its column is dependent."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile at the first call, release the GIL, and cache on disk if any place is writable."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return numba.njit(cache=True, **options)(function)  # type: ignore[call-overload]
    except RuntimeError:
        return numba.njit(**options)(function)  # type: ignore[call-overload]


@compiled
def dot(a: Array, b: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@compiled
def add(out: Array, factor: float, a: Array, size: int) -> None:
    for i in range(size):
        out[i] += factor * a[i]


@compiled
def copy(out: Array, a: Array, size: int) -> None:
    for i in range(size):
        out[i] = a[i]


@compiled
def row_of(factor: Array, i: int) -> Array:
    return factor[i * (i + 1) // 2 :]


@compiled
def forward(factor: Array, x: Array, first: int, size: int) -> None:
    """Replace x by L⁻¹x, of which the entries before `first` are in place already."""
    for i in range(first, size):
        row = row_of(factor, i)
        x[i] = (x[i] - dot(row, x, i)) / row[i]


@compiled
def backward(factor: Array, x: Array, size: int) -> None:
    """Replace x by L⁻ᵀx."""
    for i in range(size - 1, -1, -1):
        row = row_of(factor, i)
        x[i] /= row[i]
        add(x, -x[i], row, i)


@compiled
def extend(factor: Array, size: int) -> float:
    """Turn row `size`, which holds the matrix's own row, into the factor's.

    The result is the squared sine of the angle between that column and those before it.
    """
    row = row_of(factor, size)
    forward(factor, row, np.int64(0), size)
    sine = max(1 - dot(row, row, size) / row[size], LEAST_PIVOT)
    row[size] = np.sqrt(sine * row[size])
    return sine


@compiled
def delete(factor: Array, at: int, size: int) -> None:
    """Take a row and column out of the factored matrix, by Givens rotations."""
    cosines, sines = np.empty(size), np.empty(size)
    for i in range(at, size - 1):
        old, new = row_of(factor, i + 1), row_of(factor, i)
        copy(new, old, at)
        carried = old[at]
        for j in range(at, i):
            new[j] = cosines[j] * carried + sines[j] * old[j + 1]
            carried = cosines[j] * old[j + 1] - sines[j] * carried
        length = np.sqrt(carried * carried + old[i + 1] * old[i + 1])
        cosines[i], sines[i] = carried / length, old[i + 1] / length
        new[i] = length
