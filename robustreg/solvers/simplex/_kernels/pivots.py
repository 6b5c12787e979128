"""The simplex method on a band of rows. The other rows keep their side, so they are linear.

Each step frees the row of the basis whose edge is steepest, and follows that edge past any number
of kinks to the lowest point on it.

Barrodale and Roberts (1973), "An improved algorithm for discrete l1 linear approximation".
"""

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers.simplex._kernels.basis import add_row, exchange, inner, times_inverse
from robustreg.solvers.simplex._vertex import ACTIVE, Basis

OPTIMAL, TOO_FAR, PAUSED = range(3)

_FEASIBLE = 1e-11
"""A multiplier may pass its slopes by this much. Those of an average row are 1 apart."""

_LEAST_RATE = 1e-10
"""A residual that moves less than this along an edge of length 1 is taken to stand still."""


@inner
def sift(keys: Array, items: Array, at: int, size: int) -> None:
    """Move an entry down a binary heap that has its least key on top."""
    key, item = keys[at], items[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if not keys[child] < key:
            break
        keys[at], items[at] = keys[child], items[child]
        at = child
    keys[at], items[at] = key, item


@inner
def least(keys: Array, items: Array, size: int, gains: Array, needed: float) -> int:
    """Move the least keys to the end until their items' gains reach `needed`. Return the last."""
    for at in range(size // 2 - 1, -1, -1):
        sift(keys, items, at, size)
    while size > 0 and needed > 0:
        size -= 1
        needed -= gains[items[0]]
        keys[0], keys[size] = keys[size], keys[0]
        items[0], items[size] = items[size], items[0]
        sift(keys, items, np.int64(0), size)
    return size


@inner
def subtract_product(A: Array, x: Array, r: Array) -> None:
    """Subtract from r the data rows' products with x, and then x itself for the penalty's rows."""
    p, n = A.shape
    for j in range(p):
        factor = x[j]
        if factor != 0:
            r[n + j] -= factor
            for i in range(n):
                r[i] -= factor * A[j, i]


@inner
def _steepest(basis: Basis, n: int, pulls: Array, low: Array, high: Array, squares: Array) -> int:
    """The place whose multiplier −pull is furthest outside its slopes, for its edge's length."""
    inverse, rows, places, p = basis.inverse, basis.rows, basis.places, len(pulls)
    for q in range(p):
        squares[q] = rows[q] >= n
    for j in range(p):
        if places[j] == ACTIVE:
            for q in range(p):
                squares[q] += inverse[j, q] * inverse[j, q]
    place, best = -1, 0.0
    for q in range(p):
        excess = max(-pulls[q] - high[rows[q]], low[rows[q]] + pulls[q])
        if excess > _FEASIBLE and excess * excess > best * squares[q]:
            place, best = q, excess * excess / squares[q]
    return place


@inner
def _cutoff(times: Array, gains: Array, needed: float, guess: float) -> float:
    """A step that passes enough kinks to end the descent. Only those then need sorting."""
    growth = 2.0
    while guess < np.inf:
        gained = 0.0
        for i in range(len(times)):
            gained += gains[i] if times[i] <= guess else 0.0
        if gained >= needed:
            break
        guess, growth = guess * growth, 2 * growth
    return guess


@inner
def descend(
    A: Array,
    basis: Basis,
    band: Array,
    low: Array,
    high: Array,
    residuals: Array,
    sides: Array,
    g: Array,
    most_steps: int,
    most_passed: int,
) -> tuple[int, int]:
    """Pivot, and return why that ended and after how many steps.

    `band` lists data rows in order, with those of the basis, and then the penalty's rows. `sides`
    is 0 in the basis, and elsewhere the residual's sign. g is Σ slopeᵢ·aᵢ outside the basis.
    An edge goes too far if it falls for ever, or past more than `most_passed` kinks.
    """
    p, n = A.shape
    size, rows, places = len(band), basis.rows, basis.places
    block = A
    if size - p < n:
        block = np.empty((p, size - p))
        for j in range(p):
            for at in range(size - p):
                block[j, at] = A[j, band[at]]
    r, signs, widths = np.empty(size), np.empty(size), np.empty(size)
    in_band = np.empty(p, np.int64)  # Where the row at each place of the basis is, if anywhere.
    for q in range(p):
        in_band[q] = -1
    for at in range(size):
        i = band[at]
        r[at], signs[at], widths[at] = residuals[i], sides[i], high[i] - low[i]
        if sides[i] == 0:
            for q in range(p):
                if rows[q] == i:
                    in_band[q] = at
    rates, times, gains = np.empty(size), np.empty(size), np.empty(size)
    keys, items = np.empty(size), np.empty(size, np.int64)
    pulls, squares, edge, w = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    distance = 1e-3

    for step in range(most_steps):
        times_inverse(basis, g, pulls)
        place = _steepest(basis, n, pulls, low, high, squares)
        if place < 0:
            return OPTIMAL, step
        leaving, length = rows[place], np.sqrt(squares[place])
        side = 1.0 if -pulls[place] > high[leaving] else -1.0
        slope = high[leaving] if side > 0 else low[leaving]
        needed = abs(slope + pulls[place])
        for j in range(p):
            entry = basis.inverse[j, place] if places[j] == ACTIVE else 1.0 * (places[j] == place)
            edge[j] = -side * entry

        for at in range(size):
            rates[at] = 0.0
        subtract_product(block, edge, rates)
        total = 0.0
        for at in range(size):
            closing = -signs[at] * rates[at]
            gain = widths[at] * closing if closing > _LEAST_RATE * length else 0.0
            times[at] = max(signs[at] * r[at], 0.0) / closing if gain > 0 else np.inf
            gains[at] = gain
            total += gain
        if not total > needed:
            return TOO_FAR, step
        cutoff, count = _cutoff(times, gains, needed, distance / length), np.int64(0)
        for at in range(size):
            if times[at] <= cutoff and gains[at] > 0:
                keys[count], items[count] = times[at], at
                count += 1
        last = least(keys, items, count, gains, needed)
        if count - last > most_passed:
            return TOO_FAR, step
        time, stop = keys[last], items[last]
        distance = max(2 * time * length, distance / 4, 1e-12)

        for at in range(size):
            r[at] += time * rates[at]
        for passed in range(last + 1, count):
            at = items[passed]
            signs[at] = sides[band[at]] = -signs[at]
            add_row(block, at, signs[at] * widths[at], g)
        add_row(A, leaving, slope, g)
        sides[leaving] = side
        if in_band[place] >= 0:
            r[in_band[place]], signs[in_band[place]] = side * time, side
        entering = band[stop]
        add_row(block, stop, -(high[entering] if signs[stop] > 0 else low[entering]), g)
        signs[stop] = sides[entering] = 0.0
        in_band[place] = stop
        for j in range(p):
            edge[j] = 0.0
        add_row(block, stop, 1.0, edge)
        times_inverse(basis, edge, w)
        exchange(basis, n, place, entering, w)
    return PAUSED, most_steps
