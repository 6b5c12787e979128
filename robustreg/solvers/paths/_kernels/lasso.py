"""The Lasso on a Gram matrix, by an active-set method that updates one Cholesky factor.

It minimizes ½xᵀGx − cᵀx + λ·Σ max(upⱼ·xⱼ, −downⱼ·xⱼ). An infinite weight forbids that sign. On a
*face*, where the nonzero entries and their signs s are fixed, the minimizer is G⁻¹(c − λ·s∘w). The
method moves towards it, drops an entry that reaches zero on the way, and on arrival adds entries
whose gradients exceed their weights. A dependent column gets a tiny pivot, so the next move is
along the dependence and exchanges it for another. Nearby strengths share most of a face.

With RSS = yy − 2cᵀx + xᵀGx, the square-root Lasso at μ is the Lasso at λ = μ·√RSS. On a face
RSS is a + bλ², which gives λ in closed form.

References
----------
Osborne, Presnell and Turlach (2000). A new approach to variable selection in least squares
problems. IMA Journal of Numerical Analysis 20(3).
"""

from typing import NamedTuple

import numpy as np

from robustreg._data.design import ROUNDING
from robustreg._support.types import Array
from robustreg.solvers.paths._kernels.basics import (
    WORK,
    add,
    backward,
    compiled,
    copy,
    delete,
    dot,
    extend,
    forward,
    row_of,
)

_DEPENDENT = 1e-8
"""Below this squared sine, a pivot is computed again once another column has left."""

_EXACT_FIT = 16 * ROUNDING
"""A sum of squares below this share of the squared terms that cancel in it counts as zero."""

_NO_EFFECT = 1e-11
"""An entry of an exact fit that moves it by less than this share of y is rounding."""


class Face(NamedTuple):
    """The nonzero entries in the order of the factor, with L⁻¹c and L⁻¹(s∘w).

    `size` and `strength` have one entry each: their number, and the latest λ.
    """

    size: Array
    strength: Array
    order: Array
    signs: Array
    factor: Array
    fitted: Array
    pulled: Array

    @classmethod
    def empty(cls, room: int) -> "Face":
        size, order = np.zeros(1, np.int64), np.empty(room, np.int64)
        factor = np.empty(room * (room + 1) // 2)
        return cls(size, np.zeros(1), order, np.empty(room), factor, np.empty(room), np.empty(room))


@compiled
def _project(face: Face, c: Array, weights: Array, first: int) -> None:
    size = face.size[0]
    for i in range(first, size):
        j = face.order[i]
        face.fitted[i] = c[j]
        face.pulled[i] = weights[0, j] if face.signs[i] > 0 else -weights[1, j]
    forward(face.factor, face.fitted, first, size)
    forward(face.factor, face.pulled, first, size)


@compiled
def _append(face: Face, gram: Array, c: Array, weights: Array, j: int, sign: float) -> float:
    size = face.size[0]
    face.order[size], face.signs[size], face.size[0] = j, sign, size + 1
    row = row_of(face.factor, size)
    for i in range(size + 1):
        row[i] = gram[j, face.order[i]]
    sine = extend(face.factor, size)
    _project(face, c, weights, size)
    return sine


@compiled
def _move(face: Face, gram: Array, c: Array, weights: Array, x: Array, strength: float) -> bool:
    """Move x towards the face's minimizer. If it does not arrive, an entry has been dropped."""
    size, order, signs = face.size[0], face.order, face.signs
    target, step, blocking = np.empty(size), 1.0, -1
    for i in range(size):
        target[i] = face.fitted[i] - strength * face.pulled[i]
    backward(face.factor, target, size)
    for i in range(size):
        if signs[i] * target[i] < 0 and x[order[i]] / (x[order[i]] - target[i]) <= step:
            step, blocking = x[order[i]] / (x[order[i]] - target[i]), i
    for i in range(size):
        moved = target[i] if blocking < 0 else x[order[i]] + step * (target[i] - x[order[i]])
        x[order[i]] = moved if signs[i] * moved > 0 and i != blocking else 0.0
    if blocking < 0:
        return True
    last = order[size - 1]
    was_dependent = row_of(face.factor, size - 1)[size - 1] ** 2 < _DEPENDENT * gram[last, last]
    delete(face.factor, blocking, size)
    for i in range(blocking, size - 1):
        order[i], signs[i] = order[i + 1], signs[i + 1]
    face.size[0] = size - 1
    _project(face, c, weights, blocking)
    if was_dependent and blocking < size - 1:
        face.size[0] = size - 2
        _append(face, gram, c, weights, last, signs[size - 2])
    return False


@compiled
def _enter(
    face: Face, gram: Array, c: Array, weights: Array, x: Array, strength: float, noise: float
) -> int:
    """Add the entries that most exceed their weights, for as long as each still helps."""
    width, before = len(x), face.size[0]
    g, excess = np.empty(width), np.empty(width)
    copy(g, c, width)
    for i in range(before):
        add(g, -x[face.order[i]], gram[face.order[i]], width)
    for j in range(width):
        excess[j] = max(g[j] - strength * weights[0, j], -g[j] - strength * weights[1, j])
        if excess[j] > 0:
            excess[j] = excess[j] / np.sqrt(gram[j, j]) - noise if gram[j, j] > 0 else 0.0
    for i in range(before):
        excess[face.order[i]] = 0.0
    while True:
        best, most, size = 0, 0.0, face.size[0]
        for j in range(width):
            if excess[j] > most:
                best, most = j, excess[j]
        if most == 0:
            break
        excess[best], sign = 0.0, 1.0 if g[best] > 0 else -1.0
        sine = _append(face, gram, c, weights, best, sign)
        helps = sign * (face.fitted[size] - strength * face.pulled[size]) > 0
        if not helps or (sine < _DEPENDENT and size > before):
            face.size[0] = size
            if size > before:
                break
        elif sine < _DEPENDENT:
            break
    return face.size[0] - before


@compiled
def _root(face: Face, yy: float, mu: float) -> float:
    """The λ for which λ = μ·√RSS on this face."""
    rest = max(yy - dot(face.fitted, face.fitted, face.size[0]), 0.0)
    room = 1 - mu * mu * dot(face.pulled, face.pulled, face.size[0])
    return mu * np.sqrt(rest / room) if room > 0 else np.inf


@compiled
def _exact_fit(face: Face, gram: Array, least: float, out: Array, ray: Array) -> bool:
    """Whether the face lasts down to λ = 0. If so, its minimizer at λ is out − λ·ray."""
    size = face.size[0]
    end, slope = np.empty(size), np.empty(size)
    copy(end, face.fitted, size)
    copy(slope, face.pulled, size)
    backward(face.factor, end, size)
    backward(face.factor, slope, size)
    for i in range(size):
        if abs(end[i]) * np.sqrt(gram[face.order[i], face.order[i]]) <= least:
            end[i] = 0.0
        elif end[i] * face.signs[i] < 0:
            return False
    for i in range(size):
        out[face.order[i]], ray[face.order[i]] = end[i], slope[i]
    return True


@compiled
def solve(
    face: Face,
    gram: Array,
    c: Array,
    yy: float,
    weights: Array,
    x: Array,
    strengths: Array,
    is_root: bool,
    out: Array,
    rays: Array,
) -> int:
    """Write the minimizers into the rows of `out`, from x on, and return how many were done.

    `weights` has the rows up and down. An empty face is first filled from x. Where the square-root
    Lasso fits y exactly, its dual vector is along X·ray, and that row of `rays` is set.
    """
    width, work = len(x), 0.0
    _project(face, c, weights, np.int64(0))
    if face.size[0] == 0:
        for j in range(width):
            if x[j] != 0:
                _append(face, gram, c, weights, j, 1.0 if x[j] > 0 else -1.0)
    for at in range(len(strengths)):
        mu = strengths[at]
        strength, low, high, is_exact = mu, 0.0, np.inf, False
        if is_root:
            last = face.strength[0] if face.strength[0] > 0 else mu * np.sqrt(yy)
            strength = min(max(_root(face, yy, mu), last / 2), last)
        for _ in range(100 + 20 * width):
            size, terms = face.size[0], np.sqrt(yy)
            if work > WORK:
                return at
            work += (size + 10) * (size + width)
            face.strength[0] = strength
            if not _move(face, gram, c, weights, x, strength):
                continue
            for i in range(size):
                terms += abs(x[face.order[i]]) * np.sqrt(gram[face.order[i], face.order[i]])
            entered = _enter(face, gram, c, weights, x, strength, ROUNDING * terms)
            if entered > 0:
                work += entered * size * size
                continue
            root = _root(face, yy, mu) if is_root else strength
            if root == strength:
                break
            if (
                root < strength
                and yy - dot(face.fitted, face.fitted, size) <= _EXACT_FIT * terms**2
            ):
                is_exact = _exact_fit(face, gram, _NO_EFFECT * np.sqrt(yy), out[at], rays[at])
            low, high = (low, strength) if root < strength else (strength, high)
            if is_exact or high - low <= ROUNDING * low:
                break
            strength = min(max(root, strength / 2), 2 * strength)
            if not low < strength < high:
                strength = (low + high) / 2
        if not is_exact:
            copy(out[at], x, width)
    return len(strengths)


@compiled
def violation(
    weights: Array, sizes: Array, x: Array, g: Array, strength: float, total: float
) -> float:
    """The largest violation of optimality by the negative gradient g, relative to its weight.

    An entry of g is a sum of terms whose sizes add up to `total` times its entry of `sizes`. A free
    entry goes by the least weight.
    """
    least, of_free, worst = total, 0.0, 0.0
    for j in range(len(x)):
        up, down = g[j] - strength * weights[0, j], -g[j] - strength * weights[1, j]
        miss = abs(up) if x[j] > 0 else abs(down) if x[j] < 0 else max(up, down)
        miss -= ROUNDING * total * sizes[j]
        limit = strength * min(weights[0, j], weights[1, j])
        if limit > 0:
            least, worst = min(least, limit / sizes[j]), max(worst, miss / limit)
        else:
            of_free = max(of_free, miss)
    return max(worst, of_free / least) if total > 0 else np.inf
