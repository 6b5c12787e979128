"""The state that each kernel keeps between calls, as the working set grows."""

from collections.abc import Iterable

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers._settings import Settings
from robustreg.solvers.paths._gram import Gram
from robustreg.solvers.paths._penalty import Penalty

_MOST_CALLS = 100
"""A scale that takes more calls of a kernel than this is left to the ordinary solver."""

_MARGIN = 0.25
"""The groups' conditions of optimality are met to this share of `tol`."""


class LassoStepper:
    """Solves the Lasso on the members of `gram`."""

    def __init__(self, gram: Gram, penalty: Penalty, is_root: bool, settings: Settings) -> None:
        from robustreg.solvers.paths._kernels import lasso

        assert penalty.sides is not None
        self._gram, self._sides, self._is_root = gram, penalty.sides, is_root
        self._settings, self._kernel = settings, lasso.solve
        self._face = lasso.Face.empty(len(gram.matrix))
        self._x, self._weights = np.zeros(0), np.zeros((2, 0))

    def extend(self, groups: Array, start: Array) -> None:
        """Take in the groups whose columns `gram` has just gained, at the values `start`."""
        self._weights = np.ascontiguousarray(np.hstack([self._weights, self._sides[:, groups]]))
        self._x = np.concatenate([self._x, start])

    def solve(self, strengths: Array) -> tuple[Array, Array | None]:
        """The minimizers at the first few strengths, and the rays of those that fit y exactly."""
        gram, (out, rays) = self._gram, np.zeros((2, len(strengths), len(self._x)))
        problem = self._face, gram.matrix, gram.c[gram.columns], gram.yy, self._weights, self._x
        done = idle = 0
        while done < len(strengths) and idle < _MOST_CALLS and self._settings.seconds_left > 0:
            more = self._kernel(*problem, strengths[done:], self._is_root, out[done:], rays[done:])
            done, idle = done + more, 0 if more else idle + 1
        return out[:done], rays[:done] if self._is_root and rays.any() else None


class GroupStepper:
    """Solves the group Lasso on the members of `gram`, each group in its own eigenvectors."""

    def __init__(self, gram: Gram, penalty: Penalty, is_root: bool, settings: Settings) -> None:
        from robustreg.solvers.paths._kernels import groups

        self._gram, self._penalty, self._is_root = gram, penalty, is_root
        self._settings, self._kernels = settings, groups
        self._rotated, self._room = np.empty_like(gram.matrix), np.empty(gram.matrix.size)
        self._groups, self._x, self._c = np.zeros(0, int), np.zeros(0), np.zeros(0)
        self._bases: dict[int, tuple[Array, Array]] = {}

    def extend(self, groups: Array, start: Array) -> None:
        gram, old, sizes = self._gram, len(self._x), self._penalty.sizes[groups]
        size, firsts, bases = len(gram.columns), sizes.cumsum() - sizes, []
        new = gram.matrix[old:size, :size].copy()
        for width in set(sizes.tolist()):
            at = firsts[sizes == width, None] + np.arange(width)
            vectors = np.linalg.eigh(new[at[:, :, None], old + at[:, None]])[1]
            bases.append((at, vectors))
            before = self._bases.get(width, (at[:0], vectors[:0]))
            self._bases[width] = np.vstack([before[0], old + at]), np.vstack([before[1], vectors])
        new = _turned(_turned(new, bases).T, self._bases.values())
        self._rotated[:size, old:size], self._rotated[old:size, :old] = new, new[:old].T
        diagonal = np.arange(old, size)
        self._rotated[diagonal, diagonal] = np.abs(self._rotated[diagonal, diagonal])
        c, x = _turned(np.array([gram.c[gram.columns[old:]], start]).T, bases).T
        self._c, self._x = np.concatenate([self._c, c]), np.concatenate([self._x, x])
        self._groups = np.concatenate([self._groups, groups])

    def solve(self, strengths: Array) -> tuple[Array, None]:
        penalty, size, kernels = self._penalty, len(self._x), self._kernels
        starts = np.concatenate([[0], penalty.sizes[self._groups].cumsum()])
        weights, room = penalty.weights[self._groups], self._room[: size * size].reshape(size, size)
        whole = kernels.Groups(self._rotated, self._c, starts, weights)
        part = kernels.Groups(room, np.empty(size), starts.copy(), weights.copy())
        problem = whole, part, self._gram.yy, self._x, strengths, self._is_root
        out, done, idle = np.zeros((len(strengths), size)), 0, 0
        while 0 <= done < len(out) and idle < _MOST_CALLS and self._settings.seconds_left > 0:
            reached = kernels.solve(*problem, _MARGIN * self._settings.tol, out, done)
            done, idle = reached, 0 if reached > done else idle + 1
        back = [(at, vectors.swapaxes(1, 2)) for at, vectors in self._bases.values()]
        return _turned(out[: done if done >= 0 else -1 - done].T, back).T, None


def _turned(matrix: Array, bases: Iterable[tuple[Array, Array]]) -> Array:
    """Vᵀ·matrix, where V is block diagonal: stacks of blocks, each with the rows that it covers."""
    turned = np.empty(matrix.shape)
    for at, vectors in bases:
        turned[at] = vectors.swapaxes(1, 2) @ matrix[at]
    return turned
