"""A product of a matrix and a vector that keeps its digits when the terms cancel.

References
----------
Dekker (1971). A floating-point technique for extending the available precision. Numerische
Mathematik 18.
Rump, Ogita and Oishi (2008). Accurate floating-point summation, part I. SIAM Journal on Scientific
Computing 31(1).
"""

import numpy as np

from robustreg._support.types import Array

_SPLITTER = 2.0**27 + 1


def compensated_product(A: Array, x: Array) -> Array:
    """A·x, about as if it were computed in twice the precision and then rounded."""
    (a_high, a_low), (x_high, x_low), terms = _halves(A), _halves(x), A * x
    errors = a_low * x_low - (terms - a_high * x_high - a_low * x_high - a_high * x_low)
    # On the grid of a power of two that is above every partial sum, the terms add up exactly.
    top = np.abs(terms).max(axis=1, keepdims=True, initial=0) * (len(x) + 2)
    grid = np.ldexp(1.0, np.frexp(top)[1])
    coarse = (terms + grid) - grid
    return coarse.sum(axis=1) + (terms - coarse + errors).sum(axis=1)


def _halves(values: Array) -> tuple[Array, Array]:
    """Two parts of at most 26 bits each, so that products of parts are exact."""
    scaled = _SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high
