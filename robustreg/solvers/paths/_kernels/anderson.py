"""Anderson's acceleration of a fixed-point iteration x ← f(x).

References
----------
Walker and Ni (2011). Anderson acceleration for fixed-point iterations. SIAM Journal on Numerical
Analysis 49(4).
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.paths._kernels.basics import (
    add,
    backward,
    compiled,
    copy,
    dot,
    extend,
    forward,
    row_of,
)

MEMORY = 8

_RIDGE = 1e-10


@compiled
def mix(
    images: Array, changes: Array, products: Array, count: int, x: Array, change: Array
) -> None:
    """Store x = f(previous) and its change, then replace x by the best mean of those stored.

    That is the affine combination whose changes cancel most. `count` were stored before, in the
    `MEMORY` rows of `images` and `changes`, and `products` has the changes' inner products.
    """
    size, slot, known = len(x), count % MEMORY, min(count + 1, MEMORY)
    copy(images[slot], x, size)
    copy(changes[slot], change, len(change))
    for i in range(known):
        products[slot, i] = products[i, slot] = dot(changes[i], change, len(change))
    factor, shares, total = np.empty(MEMORY * MEMORY), np.empty(MEMORY), 0.0
    for i in range(known):
        row, shares[i] = row_of(factor, i), 1.0
        copy(row, products[i], i + 1)
        row[i] *= 1 + _RIDGE
        extend(factor, i)
    forward(factor, shares, np.int64(0), known)
    backward(factor, shares, known)
    for i in range(known):
        total += shares[i]
    if 0 < total < np.inf:
        for j in range(size):
            x[j] = 0.0
        for i in range(known):
            add(x, shares[i] / total, images[i], size)
