"""The state that each kernel keeps between calls, as the working set grows."""

from collections.abc import Iterable

import numpy as np

from robustreg._support.types import Array
from robustreg.solvers._settings import Settings
from robustreg.solvers.paths._gram import Gram
from robustreg.solvers.paths._penalty import GroupPenalty

_MOST_CALLS = 100
"""A scale that takes more calls of a kernel than this is left to the ordinary solver."""

_MARGIN = 0.25
"""The groups' conditions of optimality are met to this share of `tol`."""


class LassoStepper:
    """Solves the Lasso on the members of `gram`."""

    def __init__(
        self, gram: Gram, penalty: GroupPenalty, is_root: bool, settings: Settings
    ) -> None:
        from robustreg.solvers.paths._kernels import lasso

        assert penalty.sides is not None
        self._gram, self._sides, self._is_root = gram, penalty.sides, is_root
        self._settings, self._kernel = settings, lasso.solve
        self._face = lasso.Face.empty(gram.room)
        self._x, self._weights = np.zeros(0), np.zeros((2, 0))

    def extend(self, groups: Array, start: Array) -> None:
        """Take in the groups whose columns `gram` has just gained, at the values `start`."""
        self._weights = np.ascontiguousarray(np.hstack([self._weights, self._sides[:, groups]]))
        self._x = np.concatenate([self._x, start])

    def solve(self, strengths: Array) -> tuple[Array, Array | None]:
        """The minimizers at the first few strengths, and the rays of those that fit y exactly."""
        gram, (out, rays) = self._gram, np.zeros((2, len(strengths), len(self._x)))
        problem = self._face, gram.matrix(), gram.c[gram.columns], gram.yy, self._weights, self._x
        done = idle = 0
        while done < len(strengths) and idle < _MOST_CALLS and self._settings.seconds_left > 0:
            more = self._kernel(*problem, strengths[done:], self._is_root, out[done:], rays[done:])
            done, idle = done + more, 0 if more else idle + 1
        return out[:done], rays[:done] if self._is_root and rays.any() else None


class GroupStepper:
    """Solves the group Lasso on the members of `gram`, each group in its own eigenvectors.

    The latest fits and their strengths are kept, for the kernel to extrapolate from.
    """

    def __init__(
        self, gram: Gram, penalty: GroupPenalty, is_root: bool, settings: Settings
    ) -> None:
        from robustreg.solvers.paths._kernels import groups

        self._gram, self._penalty, self._is_root = gram, penalty, is_root
        self._settings, self._kernels = settings, groups
        self._groups, self._x = np.zeros(0, int), np.zeros(0)
        self._strengths, self._past = np.zeros(0), np.zeros((0, 0))
        self._bases: list[tuple[Array, Array]] = []
        self._columns = np.zeros((0, 0))

    def extend(self, groups: Array, start: Array) -> None:
        """Take in the groups whose columns `gram` has just gained, at the values `start`."""
        old, sizes = len(self._x), self._penalty.sizes[groups]
        keeps_old = self._gram.is_wide(old)
        root, y = self._gram.root(old if keeps_old else 0)
        new, firsts, bases = root[len(root) - len(start) :], sizes.cumsum() - sizes, []
        for width in set(sizes.tolist()):
            blocks = new[at := firsts[sizes == width, None] + np.arange(width)]
            bases.append((at, np.linalg.eigh(blocks @ blocks.swapaxes(1, 2))[1]))
        before = self._columns if keeps_old else _turned(root[:old], self._bases)
        self._columns = columns = np.vstack([before, _turned(new, bases)])
        self._bases += [(old + at, vectors) for at, vectors in bases]
        self._x = np.concatenate([self._x, _turned(start[:, None], bases)[:, 0]])
        self._past = np.hstack([self._past, np.zeros((len(self._past), len(start)))])
        self._groups = np.concatenate([self._groups, groups])
        starts = np.concatenate([[0], self._penalty.sizes[self._groups].cumsum()])
        squares, weights = np.einsum("ij,ij->i", columns, columns), self._penalty.weights
        self._problem = self._kernels.Groups(
            columns, squares, y, starts, weights[self._groups], self._is_root
        )

    def solve(self, strengths: Array) -> tuple[Array, None]:
        """The minimizers at the first few strengths."""
        kept = np.flatnonzero(self._strengths > strengths[0])[-3:]
        strengths = np.concatenate([self._strengths[kept], strengths])
        out, tol = np.zeros((len(strengths), len(self._x))), _MARGIN * self._settings.tol
        out[: len(kept)], done, idle = self._past[kept], len(kept), 0
        x = out[done - 1].copy() if done else self._x.copy()
        while 0 <= done < len(out) and idle < _MOST_CALLS and self._settings.seconds_left > 0:
            reached = self._kernels.solve(self._problem, x, strengths, tol, out, done, not idle)
            done, idle = reached, 1 if reached > done else idle + 1
        done = done if done >= 0 else -1 - done
        self._strengths, self._past = strengths[:done], out[:done]
        back = [(at, vectors.swapaxes(1, 2)) for at, vectors in self._bases]
        return _turned(out[len(kept) : done].T, back).T, None


def _turned(matrix: Array, bases: Iterable[tuple[Array, Array]]) -> Array:
    """Vᵀ·matrix, where V is block diagonal: stacks of blocks, each with the rows that it covers."""
    turned = np.empty(matrix.shape)
    for at, vectors in bases:
        turned[at] = vectors.swapaxes(1, 2) @ matrix[at]
    return turned
