"""The inverse of the basis, which is the matrix of the p rows that have no residual.

If the basis has a unit row for xⱼ, row j of the inverse is a unit row too, and is not stored. So
with k other unknowns, which are called active, each operation here takes k·p steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from robustreg._support.types import Array
from robustreg.solvers.simplex._vertex import ACTIVE, Basis


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only kernels call. With no wrapper for Python, it compiles sooner."""
    return register_jitable(error_model="numpy", fastmath={"reassoc", "contract"})(function)


@inner
def times_inverse(basis: Basis, v: Array, out: Array) -> None:
    """Write vᵀB⁻¹ to `out`."""
    inverse, places, p = basis.inverse, basis.places, len(v)
    for q in range(p):
        out[q] = 0.0
    for j in range(p):
        if places[j] != ACTIVE:
            out[places[j]] += v[j]
        elif v[j] != 0:
            factor = v[j]
            for q in range(p):
                out[q] += factor * inverse[j, q]


@inner
def add_row(A: Array, i: int, factor: float, out: Array) -> None:
    p, n = A.shape
    if i >= n:
        out[(i - n) % p] += factor
    else:
        for j in range(p):
            out[j] += factor * A[j, i]


@inner
def exchange(basis: Basis, n: int, place: int, entering: int, w: Array) -> None:
    """Put the row `entering`, for which aᵀB⁻¹ is w, at `place` (Gauss-Jordan elimination)."""
    inverse, places, p = basis.inverse, basis.places, len(w)
    if basis.rows[place] >= n:
        j = (basis.rows[place] - n) % p
        places[j] = ACTIVE
        for q in range(p):
            inverse[j, q] = q == place
    if entering >= n:
        places[entering - n] = place
    basis.rows[place] = entering
    for j in range(p):
        if places[j] == ACTIVE:
            factor = inverse[j, place] / w[place]
            for q in range(p):
                inverse[j, q] -= factor * w[q]
            inverse[j, place] = factor


@inner
def invert(A: Array, basis: Basis) -> None:
    """Compute the inverse afresh, with partial pivoting, to be rid of the updates' rounding."""
    p, n = A.shape
    rows, places = basis.rows, basis.places
    before, is_open, a, w = np.empty(p, np.int64), np.empty(p), np.empty(p), np.empty(p)
    for q in range(p):
        before[q] = rows[q]
    for j in range(p):
        is_open[j] = places[j] == ACTIVE
        rows[j] = n + p + j if is_open[j] else before[places[j]]
        places[j] = j
    for i in before:
        if i < n:
            for j in range(p):
                a[j] = A[j, i]
            times_inverse(basis, a, w)
            place = -1
            for q in range(p):
                if is_open[q] and (place < 0 or abs(w[q]) > abs(w[place])):
                    place = q
            is_open[place] = False
            exchange(basis, n, place, i, w)


@inner
def interpolate(A: Array, basis: Basis, targets: Array, x: Array) -> None:
    """Move x to where the basis has no residuals, with one step of iterative refinement."""
    p, n = A.shape
    rows, places, inverse = basis
    misses = np.empty(p)
    for j in range(p):
        if places[j] != ACTIVE:
            x[j] = targets[rows[places[j]]]
    for _ in range(2):
        for q in range(p):
            row = rows[q]
            misses[q] = 0.0
            if row < n:
                misses[q] = targets[row]
                for j in range(p):
                    if x[j] != 0:
                        misses[q] -= A[j, row] * x[j]
        for j in range(p):
            if places[j] == ACTIVE:
                change = 0.0
                for q in range(p):
                    change += inverse[j, q] * misses[q]
                x[j] += change
