"""Draws of a loss's gradient at the true coefficients, where its law needs no knowledge of y."""

from collections.abc import Callable

import numpy as np

from robustreg._data.data import Layout
from robustreg._support.types import Array

Projection = Callable[[Array], Array]
"""Takes, out of each row of its argument, all that is fitted at no cost."""

Pivot = Callable[[np.random.Generator, int, Layout, Projection], Array]
"""Draws some number of gradients, one in each row of its result."""


def signs(
    tau: float,
    scale: float,
    rng: np.random.Generator,
    size: int,
    layout: Layout,
    project: Projection,
) -> Array:
    """`scale` times τ − 1[U ≤ τ], summed over the copies of each row."""
    u = tau - (rng.random((size, layout.n_rows)) < tau)
    if layout.weights is not None:
        # A fraction of a copy adds that fraction of a copy's variance.
        copies, fraction = np.divmod(layout.weights, 1)
        u = np.sqrt(fraction) * u + tau * copies - rng.binomial(copies.astype(int), tau, u.shape)
    return scale * project(u)


def directions(
    scale: float, rng: np.random.Generator, size: int, layout: Layout, project: Projection
) -> Array:
    """`scale` times g/‖g‖₂, summed over the copies of each row."""
    g = project(np.sqrt(layout.counts) * rng.standard_normal((size, layout.n_rows)))
    squares, copies = g**2 @ (1 / layout.counts), layout.n_samples - layout.n_rows
    # What tells the copies of a row apart adds to the length, but not to their sum.
    if copies > 0:
        squares += rng.chisquare(copies, size)
    else:
        squares *= layout.n_samples / layout.n_rows
    return scale * g / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
