"""A sequence of fits, each from the vertex of the one before.

Only rows near the fit can change sides, so the pivots see a band of them. If a row outside it
turns out to have crossed, or a step would leave the band, they go on with a wider one.

Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise". Chernozhukov,
Fernández-Val and Melly (2022), "Fast algorithms for the quantile regression process", take the band
from the fit before.
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.paths._kernels.basics import WORK, compiled
from robustreg.solvers.simplex._kernels.basis import (
    add_row,
    inner,
    interpolate,
    invert,
    times_inverse,
)
from robustreg.solvers.simplex._kernels.pivots import (
    OPTIMAL,
    PAUSED,
    TOO_FAR,
    descend,
    least,
    subtract_product,
)
from robustreg.solvers.simplex._vertex import ACTIVE, AGE, BAND, STEPS, Rows, Vertex

_NOISE = 1e-13
"""A residual below this share of its terms stays on the side where the pivots left it."""

_PER_CROSSING, _PER_UNKNOWN = 6, 12
"""The rows of a band: for each that changed sides in the last fit, and each active unknown."""

_WIDE = 2000
"""A band of fewer rows than this is not worth narrowing in the course of a fit."""

_SAMPLED = 48
"""A band's width is estimated from a sample of the rows, of which this many lie in it."""

_LIFETIME = 100
"""The inverse is computed afresh after this many updates, and four more for each active unknown."""

_PATIENCE = 200
"""A fit is given up after this many steps for each unknown. Most take fewer than ten."""


@inner
def _update_sides(rows: Rows, vertex: Vertex, low: Array, high: Array, r: Array) -> int:
    """Compute all residuals, and count the rows of any weight that were on the wrong side."""
    p, n = rows.A.shape
    sides, size, wrong = vertex.sides, 0.0, 0
    interpolate(rows.A, vertex.basis, vertex.jittered, vertex.x)
    targets, lengths = vertex.jittered, rows.lengths
    for i in range(n + p):
        r[i] = targets[i]
    subtract_product(rows.A, vertex.x, r)
    for j in range(p):
        size += vertex.x[j] ** 2
    noise = _NOISE * np.sqrt(size)
    for i in range(n + p):
        if sides[i] * r[i] < -noise * lengths[i]:
            sides[i] = -sides[i]
            wrong += high[i] > low[i]
    return wrong


@inner
def _crossed(before: Array, sides: Array) -> int:
    count = 0
    for i in range(len(before)):
        count += before[i] * sides[i] < 0
    return count


@inner
def _gradient(A: Array, sides: Array, low: Array, high: Array, u: Array, g: Array) -> None:
    """Write the slopes outside the basis to u, and Σ uᵢ·aᵢ to g."""
    p, n = A.shape
    for i in range(len(u)):
        u[i] = high[i] * (sides[i] > 0) + low[i] * (sides[i] < 0)
    for j in range(p):
        total = 0.0
        for i in range(n):
            total += u[i] * A[j, i]
        g[j] = total + u[n + j]


@inner
def _band(rows: Rows, sides: Array, weights: Array, r: Array, size: int, out: Array) -> int:
    """List about `size` data rows that are nearest to the fit, and the penalty's. Count them."""
    p, n = rows.A.shape
    lengths, radius = rows.lengths, np.inf
    if 2 * size < n:
        stride = max(size // _SAMPLED, 1)
        count = n // stride
        keys, items, ones = np.empty(count), np.empty(count, np.int64), np.empty(count)
        for at in range(count):
            keys[at], items[at], ones[at] = abs(r[at * stride]) / lengths[at * stride], at, 1.0
        radius = keys[least(keys, items, count, ones, size / stride)]
    count = 0
    for i in range(n):
        out[count] = i
        count += (sides[i] == 0) | ((weights[i] > 0) & (abs(r[i]) <= radius * lengths[i]))
    for j in range(p):
        out[count + j] = n + j
    return count + p


@inner
def _set_slopes(
    weights: Array, tau: float, tilts: Array, share: float, prices: Array, low: Array, high: Array
) -> None:
    n = len(weights)
    for i in range(n):
        high[i] = weights[i] * (tau - share * tilts[i])
        low[i] = high[i] - weights[i]
    for j in range(len(prices)):
        low[n + j], high[n + j] = -prices[j], prices[j]
        low[n + len(prices) + j] = high[n + len(prices) + j] = 0.0


@inner
def _multipliers(A: Array, vertex: Vertex, u: Array, g: Array) -> None:
    """Complete u on the basis so that Σ uᵢ·aᵢ = 0, with one step of iterative refinement."""
    pulls = np.empty(len(g))
    for _ in range(2):
        times_inverse(vertex.basis, g, pulls)
        for q in range(len(g)):
            u[vertex.basis.rows[q]] -= pulls[q]
            add_row(A, vertex.basis.rows[q], -pulls[q], g)


@compiled
def solve(
    rows: Rows,
    vertex: Vertex,
    weights: Array,
    taus: Array,
    prices: Array,
    first: int,
    xs: Array,
    slopes: Array,
) -> tuple[int, bool]:
    """Do the fits from `first` on, for about `WORK`. Return the next, and whether it is stuck.

    Each fit has a level in `taus` and a row of `prices`. `weights` has a row for each, or one for
    all. Its unknowns go to `xs`, and the multipliers over the weights to `slopes`.
    """
    A, basis, sides, counters = rows.A, vertex.basis, vertex.sides, vertex.counters
    p, n = A.shape
    work = 0.0
    low, high, u = np.empty(n + 2 * p), np.empty(n + 2 * p), np.empty(n + 2 * p)
    r, band, g = np.empty(n + p), np.empty(n + p, np.int64), np.empty(p)
    for fit in range(first, len(taus)):
        w, tau = weights[fit % len(weights)], taus[fit]
        _set_slopes(w, tau, rows.tilts, min(tau, 1 - tau), prices[fit], low, high)
        ending, steps = PAUSED, int(fit == first)
        while True:
            wrong = _update_sides(rows, vertex, low, high, r) if steps else 0
            if ending == OPTIMAL and not wrong:
                break
            if work > WORK or counters[STEPS] > _PATIENCE * p:
                return fit, counters[STEPS] > _PATIENCE * p
            active = 1
            for j in range(p):
                active += basis.places[j] == ACTIVE
            _gradient(A, sides, low, high, u, g)
            wanted, lifetime = counters[BAND] + _PER_UNKNOWN * active, _LIFETIME + 4 * active
            size = _band(rows, sides, w, r, wanted, band)
            cost, is_whole = (size + 4.0 * p) * (active + 16), 2 * wanted >= n
            most = min(lifetime, 1 + int(WORK / cost))
            if size > max(n // 8, 4 * _PER_UNKNOWN * active, _WIDE):
                most = min(most, 4 + active // 2)  # The steps soon shrink, and the band with them.
            ending, steps = descend(
                A, basis, band[:size], low, high, r, sides, g, most, size if is_whole else size // 4
            )
            if ending == TOO_FAR and is_whole:
                return fit, True
            counters[BAND] = 2 * wanted
            if ending == PAUSED:
                counters[BAND] = _PER_CROSSING * _crossed(r[:n], sides)
            work += steps * cost + 4.0 * n * (p + 16)
            counters[STEPS] += steps + 1
            counters[AGE] += steps
            if counters[AGE] >= lifetime:
                invert(A, basis)
                counters[AGE] = 0

        counters[BAND], counters[STEPS] = _PER_CROSSING * _crossed(vertex.before, sides), 0
        for i in range(n):
            vertex.before[i] = sides[i]
        # The basis is kept, and the jitter and the tilts are dropped.
        for j in range(p):
            xs[fit, j] = vertex.x[j]
        interpolate(A, basis, vertex.targets, xs[fit])
        _set_slopes(w, tau, rows.tilts, 0.0, prices[fit], low, high)
        _gradient(A, sides, low, high, u, g)
        _multipliers(A, vertex, u, g)
        for i in range(n):
            slopes[fit, i] = u[i] / w[i] if w[i] > 0 else 0.0
    return len(taus), False
