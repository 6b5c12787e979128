"""The group Lasso ½‖y − Ax‖² + λ·Σ w_g‖x_g‖₂, for consecutive groups of orthogonal columns.

Each strength starts from an extrapolation of the fits before. Exact block coordinate descent with
Anderson's acceleration runs for about as long as a Newton step would take, and then Newton's method
takes over on the nonzero groups. So a well-conditioned problem is never factored, and an
ill-conditioned one still converges. Under the square-root loss, λ is μ·‖y − Ax‖ at the current x.

The duality gap is of first order in the errors of the groups' lengths, but of second order in those
of their directions. So the descent stops at √tol, and the lengths alone are then made exact.

References
----------
Qin, Scheinberg and Goldfarb (2013). Efficient block-coordinate descent algorithms for the group
Lasso. Mathematical Programming Computation 5(2).
"""

from typing import NamedTuple, cast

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

_ZERO = cast(int, np.int64(0))
"""For a literal 0, Numba would compile a second version of any function that receives it."""

_MOST_ROUNDS = 60

_NEAR = 0.95
"""An unused group takes part in a descent if its gradient is above this share of its limit."""

_ALWAYS_NEWTON, _NEVER_NEWTON = 32, 1500
"""With fewer entries than the first, a factorization costs less than a few sweeps. With more than
the second, it would keep Ctrl-C waiting."""

_EXACT_FIT = 1e-8
"""Below this share of ‖y‖², the square-root loss is too near its kink for these methods."""


class Groups(NamedTuple):
    """A problem. `columns` has those of A in rows, and `squares` their squared norms."""

    columns: Array
    squares: Array
    y: Array
    starts: Array
    weights: Array
    is_root: bool


@compiled
def _strength(problem: Groups, r: Array, mu: float) -> float:
    return mu * np.sqrt(dot(r, r, len(r))) if problem.is_root else mu


@compiled
def _sweep(problem: Groups, live: Array, x: Array, r: Array, mu: float, change: Array) -> float:
    """Minimize over each group in turn. The result is the largest change of a gradient, over λw."""
    columns, squares, starts = problem.columns, problem.squares, problem.starts
    strength, largest = _strength(problem, r, mu), 0.0
    for group in live:
        first, last, limit = starts[group], starts[group + 1], strength * problem.weights[group]
        pull = length = steepest = moved = 0.0
        for j in range(first, last):
            change[j] = dot(columns[j], r, len(r)) + squares[j] * x[j]
            pull, length = pull + change[j] ** 2, length + x[j] ** 2
            steepest = max(steepest, squares[j])
        least = (np.sqrt(pull) - limit) / steepest
        length = max(np.sqrt(length), least) if least > 0 else 0.0
        # The new length t solves Σ (vⱼ/(dⱼt + λw))² = 1, and that sum^(−1/2) is nearly linear.
        for _ in range(50 if least > 0 else 0):
            total = slope = 0.0
            for j in range(first, last):
                inverse = 1 / (squares[j] * length + limit)
                term = (change[j] * inverse) ** 2
                total, slope = total + term, slope + term * squares[j] * inverse
            step = total * (np.sqrt(total) - 1) / slope
            length = max(length + step, least)
            if abs(step) <= 1e-5 * length:
                break
        for j in range(first, last):
            new = change[j] * length / (squares[j] * length + limit)
            if new != x[j]:
                add(r, x[j] - new, columns[j], len(r))
            moved += (squares[j] * (new - x[j])) ** 2
            change[j], x[j] = np.sqrt(squares[j]) * (new - x[j]), new
        largest = max(largest, np.sqrt(moved) / limit)
    return largest


@compiled
def _stretch(problem: Groups, live: Array, x: Array, r: Array, mu: float, tol: float) -> None:
    """Newton's step in the lengths of the nonzero groups, by scaled conjugate gradients."""
    starts, n, strength, count = problem.starts, len(r), _strength(problem, r, mu), _ZERO
    images, v, owners = np.zeros((len(live), n)), np.empty(n), np.empty(len(live), np.int64)
    lengths, limits, g = np.empty(len(live)), np.empty(len(live)), np.empty(len(live))
    for group in live:
        first, width, image = starts[group], starts[group + 1] - starts[group], images[count]
        square = dot(x[first:], x[first:], width)
        if square > 0:
            owners[count], lengths[count] = group, 0.0
            for j in range(first, first + width):
                lengths[count] += problem.squares[j] * x[j] ** 2
            lengths[count] = np.sqrt(lengths[count])
            for j in range(first, first + width):
                add(image, x[j] / lengths[count], problem.columns[j], n)
            limits[count] = strength * problem.weights[group] * np.sqrt(square) / lengths[count]
            g[count] = dot(image, r, n) - limits[count]
            count += 1
    step, direction, before = np.zeros(count), np.zeros(count), np.inf
    for _ in range(min(2 * count, 200)):
        now, worst = dot(g, g, count), 0.0
        for i in range(count):
            worst = max(worst, abs(g[i]) / limits[i])
        if worst <= tol:
            break
        for i in range(n):
            v[i] = 0.0
        for i in range(count):
            direction[i] = g[i] + now / before * direction[i]
            add(v, direction[i], images[i], n)
        if problem.is_root:  # That loss has no curvature along r.
            add(v, -dot(v, r, n) / dot(r, r, n), r, n)
        share, before = now / dot(v, v, n), now
        add(step, share, direction, count)
        for i in range(count):
            g[i] -= share * dot(images[i], v, n)
    share = 1.0
    for i in range(count):
        if not abs(step[i]) < np.inf:
            return
        share = min(share, lengths[i] / abs(step[i]))
    for i in range(count):
        for j in range(starts[owners[i]], starts[owners[i] + 1]):
            x[j] *= max(1 + share * step[i] / lengths[i], 0.0)


@compiled
def _newton(problem: Groups, live: Array, x: Array, r: Array, mu: float) -> None:
    """One damped step on the nonzero groups. A group that would pass the origin stops there."""
    columns, starts, n, size = problem.columns, problem.starts, len(r), _ZERO
    for group in live:
        size += starts[group + 1] - starts[group]
    g, step, places = np.empty(size), np.empty(size), np.empty(size, np.int64)
    factor, move, v = np.empty(size * (size + 1) // 2), np.zeros(len(x)), np.empty(n)
    rss, strength, size = dot(r, r, n), _strength(problem, r, mu), _ZERO
    flattening = 1 / rss if problem.is_root else 0.0
    for group in live:
        first, width = starts[group], starts[group + 1] - starts[group]
        square = dot(x[first:], x[first:], width)
        for j in range(first, first + (width if square > 0 else 0)):
            bend = strength * problem.weights[group] / np.sqrt(square)
            row, places[size], g[size] = row_of(factor, size), j, dot(columns[j], r, n)
            step[size] = g[size] - bend * x[j]
            for i in range(size + 1):
                row[i] = dot(columns[j], columns[places[i]], n) - flattening * g[size] * g[i]
            for i in range(j - first + 1):
                row[size - i] += bend * ((i == 0) - x[j] * x[j - i] / square)
            extend(factor, size)
            size += 1
    forward(factor, step, _ZERO, size)
    backward(factor, step, size)
    share = 1.0
    for _ in range(60):
        for i in range(size):
            move[places[i]] = share * step[i]
        penalty = crossing = 0.0
        for group in live:
            first, width = starts[group], starts[group + 1] - starts[group]
            own, moved, weight = x[first:], move[first:], problem.weights[group]
            square, along = dot(own, own, width), dot(own, moved, width)
            if square + along < ROUNDING * square:
                crossing = max(crossing, -along / square)
                for j in range(width):
                    moved[j] = -own[j]
                penalty -= weight * np.sqrt(square)
            elif square > 0:
                growth = 2 * along + dot(moved, moved, width)
                penalty += weight * growth / (np.sqrt(square + growth) + np.sqrt(square))
        for i in range(n):
            v[i] = 0.0
        for i in range(size):
            add(v, move[places[i]], columns[places[i]], n)
        rise = dot(v, v, n) / 2 - dot(v, r, n)
        if problem.is_root:
            rise *= 2 / (np.sqrt(max(rss + 2 * rise, 0.0)) + np.sqrt(rss))
        if rise + mu * penalty <= 0:
            add(x, 1.0, move, len(x))
            return
        share /= crossing if crossing > 1 + ROUNDING else 2.0


@compiled
def _descend(
    problem: Groups, live: Array, state: Array, mu: float, rough: float, tol: float
) -> float:
    """Work towards `tol` on the `live` groups, and return the work done. `state` is x, then r."""
    width, size = len(problem.squares), _ZERO
    for group in live:
        size += problem.starts[group + 1] - problem.starts[group]
    x, r, change = state[:width], state[width:], np.zeros(width)
    images, changes = np.empty((MEMORY, len(state))), np.empty((MEMORY, width))
    products, stored, before = np.empty((MEMORY, MEMORY)), _ZERO, np.inf
    sweeps = 1 if size <= _ALWAYS_NEWTON else min(size // 2, 200)
    for done in range(1, sweeps + 1):
        if _sweep(problem, live, x, r, mu, change) <= rough and sweeps > 1:
            _stretch(problem, live, x, r, mu, tol)
            return 2.0 * done * size * len(r)
        if done < sweeps:
            now = dot(change, change, width)
            stored = stored if now < before else 0
            mix(images, changes, products, stored, state, change)
            stored, before = stored + 1, now
    if size <= _NEVER_NEWTON:
        _newton(problem, live, x, r, mu)
    return 4.0 * sweeps * size * len(r)


@compiled
def _check(problem: Groups, x: Array, r: Array, mu: float, live: Array) -> tuple[float, int]:
    """Set r. Return the most that a group adds to the gap, and how many were put into `live`."""
    columns, n, worst, count = problem.columns, len(r), 0.0, _ZERO
    copy(r, problem.y, n)
    terms = np.sqrt(dot(r, r, n))
    for j in range(len(x)):
        if x[j] != 0:
            add(r, -x[j], columns[j], n)
            terms += abs(x[j]) * np.sqrt(problem.squares[j])
    strength = _strength(problem, r, mu)
    for group in range(len(live)):
        pull = length = along = trace = 0.0
        for j in range(problem.starts[group], problem.starts[group + 1]):
            g = dot(columns[j], r, n)
            pull, length, along = pull + g * g, length + x[j] ** 2, along + g * x[j]
            trace += problem.squares[j]
        limit = strength * problem.weights[group]
        miss = max(np.sqrt(pull) - limit, limit - along / np.sqrt(length) if length > 0 else 0.0)
        worst = max(worst, (miss - ROUNDING * terms * np.sqrt(trace)) / limit)
        if length > 0 or np.sqrt(pull) > _NEAR * limit:
            live[count], count = group, count + 1
    return worst, count


@compiled
def _extrapolate(x: Array, strengths: Array, out: Array, at: int) -> None:
    """Lagrange's parabola through the last three fits, of which x is the last."""
    mu, a, b, c = strengths[at], strengths[at - 1], strengths[at - 2], strengths[at - 3]
    of_b, of_c = (mu - a) * (mu - c) / (b - a) / (b - c), (mu - a) * (mu - b) / (c - a) / (c - b)
    for j in range(len(x) if abs(of_b) < 10 else 0):
        if x[j] != 0 and out[at - 3, j] != 0:
            x[j] += of_b * (out[at - 2, j] - x[j]) + of_c * (out[at - 3, j] - x[j])
        elif x[j] != 0:
            x[j] += (mu - a) / (b - a) * (out[at - 2, j] - x[j])


@compiled
def solve(
    problem: Groups,
    start: Array,
    strengths: Array,
    tol: float,
    out: Array,
    first: int,
    is_new: bool,
) -> int:
    """Write the minimizers into the rows of `out` from `first` on, and return the next row to do.

    `start` is the fit before if that row `is_new`, and else where the last call left it off. The
    result −1 − row means that the fit became exact there.
    """
    width, y, work = len(start), problem.y, 0.0
    state, live = np.empty(width + len(y)), np.empty(len(problem.weights), np.int64)
    x, r, least = state[:width], state[width:], _EXACT_FIT * dot(y, y, len(y))
    copy(x, start, width)
    for at in range(first, len(strengths)):
        if at >= 3 and (is_new or at > first):
            _extrapolate(x, strengths, out, at)
        rough = np.sqrt(tol)
        for _ in range(_MOST_ROUNDS):
            worst, count = _check(problem, x, r, strengths[at], live)
            if problem.is_root and not dot(r, r, len(r)) > least:
                return -1 - at
            if worst <= tol:
                break
            if work > WORK:
                copy(start, x, width)
                return at
            work += width * len(r) + _descend(
                problem, live[:count], state, strengths[at], rough, tol / 4
            )
            rough /= 2
        copy(out[at], x, width)
    return len(strengths)
