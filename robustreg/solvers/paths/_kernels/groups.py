"""The group Lasso on a Gram matrix: ½xᵀGx − cᵀx + λ·Σ w_g‖x_g‖₂, for consecutive groups.

Each strength starts from an extrapolation of the fits before. Exact block coordinate descent with
Anderson's acceleration runs for as long as two Newton steps would take, and then Newton's method
takes over on the nonzero groups. So a well-conditioned problem is never factored, and an
ill-conditioned one still converges. Under the square-root loss, λ is μ·√RSS at the current x.

References
----------
Qin, Scheinberg and Goldfarb (2013). Efficient block-coordinate descent algorithms for the group
Lasso. Mathematical Programming Computation 5(2).
"""

from typing import NamedTuple

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.solvers.paths._kernels.anderson import MEMORY, mix
from robustreg.solvers.paths._kernels.basics import (
    WORK,
    add,
    backward,
    compiled,
    copy,
    dot,
    extend,
    forward,
    row_of,
)

_MOST_ROUNDS = 60

_ROUGH = 1e-3
"""The accuracy at which the groups that are left out are first looked at again."""

_ALWAYS_NEWTON, _NEVER_NEWTON = 32, 1500
"""With fewer entries than the first, a factorization costs less than a few sweeps. With more than
the second, it would keep Ctrl-C waiting."""

_EXACT_FIT = 1e-8
"""Below this share of yy, the square-root loss is too near its kink for these methods."""


class Groups(NamedTuple):
    """A problem in which each group's own block of `gram` is diagonal."""

    gram: Array
    c: Array
    starts: Array
    weights: Array


@compiled
def _sweep(part: Groups, count: int, x: Array, strength: float, change: Array) -> float:
    """Minimize over each group in turn. The result is the largest change of a gradient, over λw."""
    gram, size, largest = part.gram, part.starts[count], 0.0
    for group in range(count):
        first, last, limit = (
            part.starts[group],
            part.starts[group + 1],
            strength * part.weights[group],
        )
        pull = length = steepest = moved = 0.0
        for j in range(first, last):
            change[j] = part.c[j] - dot(gram[j], x, size) + gram[j, j] * x[j]
            pull, length = pull + change[j] ** 2, length + x[j] ** 2
            steepest = max(steepest, gram[j, j])
        least = (np.sqrt(pull) - limit) / steepest
        length = max(np.sqrt(length), least) if least > 0 else 0.0
        # The new length t solves Σ (vⱼ/(dⱼt + λw))² = 1, and that sum^(−1/2) is nearly linear.
        for _ in range(50 if least > 0 else 0):
            total = slope = 0.0
            for j in range(first, last):
                inverse = 1 / (gram[j, j] * length + limit)
                term = (change[j] * inverse) ** 2
                total, slope = total + term, slope + term * gram[j, j] * inverse
            step = total * (np.sqrt(total) - 1) / slope
            length = max(length + step, least)
            if abs(step) <= 1e-7 * length:
                break
        for j in range(first, last):
            new = change[j] * length / (gram[j, j] * length + limit)
            moved += (gram[j, j] * (new - x[j])) ** 2
            change[j], x[j] = np.sqrt(gram[j, j]) * (new - x[j]), new
        largest = max(largest, np.sqrt(moved) / limit)
    return largest


@compiled
def _gradient(part: Groups, size: int, yy: float, x: Array, g: Array) -> float:
    """Set g to c − Gx, and return RSS."""
    for j in range(size):
        g[j] = part.c[j] - dot(part.gram[j], x, size)
    return max(yy - dot(x, part.c, size) - dot(x, g, size), _EXACT_FIT * yy / 2)


@compiled
def _newton(part: Groups, count: int, yy: float, x: Array, mu: float, is_root: bool) -> None:
    """One damped step on the nonzero groups. A group that would pass the origin stops there."""
    starts, size = part.starts, part.starts[count]
    g, step, move, live = np.empty(size), np.empty(size), np.empty(size), np.empty(size, np.int64)
    rss, factor, n_live = _gradient(part, size, yy, x, g), np.empty(size * (size + 1) // 2), 0
    strength, flattening = (mu * np.sqrt(rss), 1 / rss) if is_root else (mu, 0.0)
    for group in range(count):
        first, width = starts[group], starts[group + 1] - starts[group]
        square = dot(x[first:], x[first:], width)
        for j in range(first, first + (width if square > 0 else 0)):
            bend = strength * part.weights[group] / np.sqrt(square)
            row, live[n_live], step[n_live] = row_of(factor, n_live), j, g[j] - bend * x[j]
            for i in range(n_live + 1):
                row[i] = part.gram[j, live[i]] - flattening * g[j] * g[live[i]]
            for i in range(j - first + 1):
                row[n_live - i] += bend * ((i == 0) - x[j] * x[j - i] / square)
            extend(factor, n_live)
            n_live += 1
    forward(factor, step, np.int64(0), n_live)
    backward(factor, step, n_live)
    share = 1.0
    for _ in range(60):
        for j in range(size):
            move[j] = 0.0
        for i in range(n_live):
            move[live[i]] = share * step[i]
        rise, penalty, crossing = 0.0, 0.0, 0.0
        for group in range(count):
            first, width = starts[group], starts[group + 1] - starts[group]
            own, moved = x[first:], move[first:]
            square, along = dot(own, own, width), dot(own, moved, width)
            if square + along < ROUNDING * square:
                crossing = max(crossing, -along / square)
                for j in range(width):
                    moved[j] = -own[j]
                penalty -= part.weights[group] * np.sqrt(square)
            elif square > 0:
                growth = 2 * along + dot(moved, moved, width)
                penalty += (
                    part.weights[group] * growth / (np.sqrt(square + growth) + np.sqrt(square))
                )
        for j in range(size):
            rise += move[j] * (dot(part.gram[j], move, size) / 2 - g[j])
        if is_root:
            rise *= 2 / (np.sqrt(max(rss + 2 * rise, 0.0)) + np.sqrt(rss))
        if rise + mu * penalty <= 0:
            add(x, 1.0, move, size)
            return
        share /= crossing if crossing > 1 + ROUNDING else 2.0


@compiled
def _descend(
    part: Groups, count: int, yy: float, x: Array, mu: float, is_root: bool, tol: float
) -> float:
    """Work towards `tol` on the first `count` groups. The result is the work done."""
    size = part.starts[count]
    images, changes = np.empty((MEMORY, size)), np.empty((MEMORY, size))
    products, change, g = np.empty((MEMORY, MEMORY)), np.empty(size), np.empty(size)
    sweeps, stored, before = 1 if size <= _ALWAYS_NEWTON else min(size // 3, 200), 0, np.inf
    for done in range(1, sweeps + 1):
        strength = mu * np.sqrt(_gradient(part, size, yy, x, g)) if is_root else mu
        if _sweep(part, count, x, strength, change) <= tol and sweeps > 1:
            return float(done * size * size)
        if done < sweeps:
            now = dot(change, change, size)
            stored = stored if now < before else 0
            mix(images, changes, products, stored, x[:size], change)
            stored, before = stored + 1, now
    if size <= _NEVER_NEWTON:
        _newton(part, count, yy, x, mu, is_root)
    return float(2 * sweeps * size * size)


@compiled
def _take(whole: Groups, group: int, part: Groups, count: int, sources: Array) -> None:
    """Make `group` the next group of `part`. `sources` maps its entries to those of the whole."""
    size = part.starts[count]
    for j in range(whole.starts[group], whole.starts[group + 1]):
        sources[size], part.c[size] = j, whole.c[j]
        for i in range(size + 1):
            part.gram[size, i] = part.gram[i, size] = whole.gram[j, sources[i]]
        size += 1
    part.starts[count + 1], part.weights[count] = size, whole.weights[group]


@compiled
def solve(
    whole: Groups,
    part: Groups,
    yy: float,
    x: Array,
    strengths: Array,
    is_root: bool,
    tol: float,
    out: Array,
    first: int,
) -> int:
    """Write the minimizers into the rows of `out` from `first` on, and return the next row to do.

    `part` is room for the groups that are in use. −1 − row means that the fit became exact there.
    """
    width, n_groups, count, work = len(x), len(whole.weights), np.int64(0), 0.0
    g, z, sources = np.empty(width), np.empty(width), np.empty(width, np.int64)
    is_taken, part.starts[0] = np.empty(n_groups, np.int64), 0
    for group in range(n_groups):
        is_taken[group] = 0
    for at in range(first, len(strengths)):
        mu, size = strengths[at], part.starts[count]
        if at >= first + 3:  # Lagrange's parabola through the last three fits.
            a, b, c = strengths[at - 1], strengths[at - 2], strengths[at - 3]
            of_b, of_c = (
                (mu - a) * (mu - c) / (b - a) / (b - c),
                (mu - a) * (mu - b) / (c - a) / (c - b),
            )
            for j in range(width if abs(of_b) < 10 else 0):
                if x[j] != 0 and out[at - 3, j] != 0:
                    x[j] += of_b * (out[at - 2, j] - x[j]) + of_c * (out[at - 3, j] - x[j])
                elif x[j] != 0:
                    x[j] += (mu - a) / (b - a) * (out[at - 2, j] - x[j])
        for attempt in range(_MOST_ROUNDS):
            copy(g, whole.c, width)
            terms, worst = np.sqrt(yy), 0.0
            for j in range(width):
                if x[j] != 0:
                    add(g, -x[j], whole.gram[j], width)
                    terms += abs(x[j]) * np.sqrt(whole.gram[j, j])
            rss = yy - dot(x, whole.c, width) - dot(x, g, width)
            if is_root and not rss > _EXACT_FIT * yy:
                return -1 - at
            for group in range(n_groups):
                start, end = whole.starts[group], whole.starts[group + 1]
                limit = mu * (np.sqrt(rss) if is_root else 1.0) * whole.weights[group]
                length, miss, trace = np.sqrt(dot(x[start:], x[start:], end - start)), 0.0, 0.0
                for j in range(start, end):
                    miss += (g[j] - (limit * x[j] / length if length > 0 else 0.0)) ** 2
                    trace += whole.gram[j, j]
                miss = (np.sqrt(miss) - ROUNDING * terms * np.sqrt(trace)) / limit - (length == 0)
                worst = max(worst, miss)
                if (miss > tol or length > 0) and not is_taken[group]:
                    _take(whole, group, part, count, sources)
                    is_taken[group], count = 1, count + 1
            if worst <= tol:
                break
            if work > WORK:
                return at
            size = part.starts[count]
            for i in range(size):
                z[i] = x[sources[i]]
            wanted = max(tol / 2, _ROUGH) if attempt == 0 and worst > _ROUGH else tol / 2
            work += size * width + _descend(part, count, yy, z, mu, is_root, wanted)
            for i in range(size):
                x[sources[i]] = z[i]
        copy(out[at], x, width)
    return len(strengths)
