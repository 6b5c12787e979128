"""A conic program in which each row of the data has unknowns of its own, and its Newton system.

Those unknowns are eliminated row by row. What is left is a weighted Gram matrix with the order of
the shared unknowns, so a step takes time linear in the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._data.design import ROUNDING
from robustreg._support.cholesky import Cholesky, Factorization
from robustreg._support.matrices import dense, weighted_gram
from robustreg._support.types import EPSILON, Array, Matrix
from robustreg.solvers.interior._cones import Cones
from robustreg.solvers.interior._rows import RowLines
from robustreg.solvers.interior._wide import Blocks, WideFactor, pairs_in_rows

_SHORT = 8
"""A constraint with up to this many entries adds its products to the matrix one by one."""

_OVERHEAD = 4e7
"""The sparse products of a wide factorization take as long as this many dense operations."""

_MOST_ENTRIES = 50_000_000
"""A wide factorization holds the data's rows as a dense array of at most this size."""


@dataclass(frozen=True, eq=False)
class BarrierProblem:
    """min  costs·v + the cost of `lines`,  with  limits·v + offsets  in the cones.

    The residuals are y − fitted·v and the widths are least + widening·v, where the two matrices
    take consecutive parts of v. The *image* of a point lists the lines that are limits, then
    `limits·v + offsets`, then the body. `cones` covers all of it but a smooth loss's body.
    """

    lines: RowLines
    y: Array
    fitted: Matrix
    least: Array | float
    widening: Matrix
    costs: Array
    limits: sp.csr_array
    offsets: Array
    equalities: Array
    targets: Array
    cones: Cones

    def origin(self) -> Array:
        """The image of zero."""
        on_r, on_w = self.lines.slopes[-2:]
        return self.joined(self.lines.offsets + on_r * self.y + on_w * self.least, self.offsets)

    def joined(self, by_row: Array, shared: Array) -> Array:
        at = self.lines.n_limits
        return np.concatenate([by_row[:at].ravel(), shared, by_row[at:].ravel()])

    def parted(self, image: Array) -> tuple[Array, Array]:
        """The reverse of `joined`."""
        start = self.lines.n_limits * len(self.y)
        stop = start + len(self.offsets)
        by_row = np.concatenate([image[:start], image[stop:]])
        return by_row.reshape(-1, len(self.y)), image[start:stop]

    @property
    def n_shared_curved(self) -> int:
        """How many second-order cones there are, apart from the body's, which is the last."""
        return len(self.cones.lengths) - bool(self.lines.length_cost)

    @cached_property
    def parts(self) -> tuple[slice, slice]:
        """The parts of v that `fitted` and `widening` take."""
        middle = self.fitted.shape[1]
        return slice(middle), slice(middle, middle + self.widening.shape[1])

    @cached_property
    def transposed(self) -> sp.csr_array:
        return sp.csr_array(self.limits.T)

    @cached_property
    def equality_gram(self) -> Array:
        return self.equalities.T @ self.equalities

    @cached_property
    def blocks(self) -> Blocks | None:
        """The blocks of a wide factorization, if that is the cheaper one."""
        order, rank = len(self.costs), self._rank
        if order**3 / 3 <= _OVERHEAD + self._wide_work(rank) or order * rank > _MOST_ENTRIES:
            return None
        # Of the body's cone, `limits` has only the head.
        lengths = np.r_[
            self.cones.lengths[: self.n_shared_curved], [1] * bool(self.lines.length_cost)
        ]
        blocks = Blocks(self.limits, lengths.astype(int))
        work = self._wide_work(rank + blocks.n_long + len(blocks.border))
        return blocks if work < order**3 / 3 else None

    @property
    def order(self) -> int:
        """That of the dense matrices which a step factors."""
        if self.blocks is None:
            return len(self.costs) + len(self.targets)
        return self._rank + self.blocks.n_long + len(self.blocks.border)

    @property
    def _rank(self) -> int:
        """The most that the data and the equalities add to the rank of the Newton system."""
        return len(self.y) + min(self.widening.shape) + len(self.targets)

    def _wide_work(self, rank: int) -> float:
        """Its operations, beyond those of the Gram matrix that it spares."""
        width = self.parts[1].stop
        return rank**2 * (width + 3.0 * rank) - len(self.y) * width**2

    def fitted_gram(self, weights: Array) -> Array:
        """Under the ℓ2 and squared losses with no box, every step has the same one but for size."""
        first, gram = self._first_gram or (weights, None)
        if gram is None:
            self._first_gram.extend([weights, gram := weighted_gram(self.fitted, weights)])
        ratio = weights[0] / first[0]
        is_same = (np.abs(weights - ratio * first) <= ROUNDING * weights).all()
        return ratio * gram if is_same else weighted_gram(self.fitted, weights)

    @cached_property
    def _first_gram(self) -> list[Array]:
        return []

    def limits_gram(self, weights: Array, spikes: Array, more: Array) -> Array:
        """limitsᵀ·(diag(weights) + each cone's `spikes`, squared)·limits + moreᵀ·more."""
        (rows, places, products), (long, block), (entries, cells, values) = self._patterns
        order = len(self.costs)
        gram = np.bincount(places, products * weights[rows], order**2).astype(float, copy=False)
        count = self.n_shared_curved
        images = np.bincount(cells, values * spikes[entries], count * order).reshape(count, order)
        gram = gram.reshape(order, order)
        if count or len(long) or len(more):
            weighted = np.vstack([weights[long, None] * block, images, more])
            gram += np.vstack([block, images, more]).T @ weighted
        return gram

    @cached_property
    def _patterns(self) -> tuple[tuple[Array, ...], ...]:
        limits, order = self.limits, len(self.costs)
        counts = np.diff(limits.indptr)
        rows, columns = np.repeat(np.arange(len(counts)), counts), limits.indices.astype(int)
        shared, left, right = pairs_in_rows(limits, _SHORT)
        pairs = columns[left] * order + columns[right], limits.data[left] * limits.data[right]
        long = np.flatnonzero(counts > _SHORT)

        lengths = self.cones.lengths[: self.n_shared_curved]
        entries = rows - (self.cones.n_linear - self.lines.n_limits * len(self.y))
        curved = (entries >= 0) & (entries < lengths.sum())
        owners = np.repeat(np.arange(len(lengths)), lengths)[entries[curved]]
        spiked = entries[curved], owners * order + columns[curved], limits.data[curved]
        return (shared, *pairs), (long, limits[long].toarray()), spiked


@dataclass(frozen=True, eq=False)
class Direction:
    """A change of v, of the rows' own unknowns, of the image, and of the equalities' prices."""

    shared: Array
    own: Array
    image: Array
    prices: Array


class NewtonSystem:
    """Gᵀ·W·G for the map G to the image, where W is diagonal plus a spike for each curved cone.

    Each row's lines are orthogonalized under W by modified Gram–Schmidt. Unlike a Schur complement
    that subtracts, it keeps its digits when one line's weight is far above the others'.
    """

    def __init__(
        self, program: BarrierProblem, diagonal: Array, spikes: Array, deadline: float
    ) -> None:
        self._program, self._deadline = program, deadline
        weights, shared = program.parted(diagonal)
        slopes, n_own = list(program.lines.slopes), len(program.lines.costs)
        self._pivots, self._multiples = np.empty((n_own, len(program.y))), []
        for at in range(n_own):
            weighted = weights * slopes[at]
            self._pivots[at] = _sums(weighted, slopes[at])
            multiples = [_sums(weighted, later) / self._pivots[at] for later in slopes[at + 1 :]]
            for later, multiple in enumerate(multiples, at + 1):
                slopes[later] = slopes[later] - multiple * slopes[at]
            self._multiples.append(np.array(multiples))

        self._spike, self._stiffness, rows = None, len(program.y), np.zeros((0, len(program.costs)))
        if program.lines.length_cost:  # The body's cone couples all the rows, with rank one.
            image, length = np.zeros(len(diagonal)), program.cones.lengths[-1]
            image[-length:] = spikes[-length:]
            own, spike = self._reduced(image, 0.0)
            self._spike = own, spike, (damping := 1 + np.vdot(own, own / self._pivots))
            rows = spike[None] / np.sqrt(damping)
        factorize = self._dense if program.blocks is None else self._wide
        self._factor: Factorization = factorize(
            weights, slopes[-2], slopes[-1], shared, spikes, rows
        )
        if len(equalities := program.equalities):
            solved = np.array([self._factor.solve(row) for row in equalities])
            self._complement = Cholesky(solved @ equalities.T)

    def _dense(
        self, weights: Array, on_r: Array, on_w: Array, shared: Array, spikes: Array, rows: Array
    ) -> Cholesky:
        """Adding the equalities' squares changes no step, and makes the matrix definite."""
        program, (x, t) = self._program, self._program.parts
        matrix = program.limits_gram(shared, spikes, rows)
        matrix[x, x] += program.fitted_gram(_sums(weights * on_r, on_r))
        if t.stop > t.start:
            weighted, widening = weights * on_w, program.widening
            cross = dense(program.fitted.T @ (_sums(weighted, on_r)[:, None] * widening))
            matrix[x, t] -= cross
            matrix[t, x] -= cross.T
            matrix[t, t] += weighted_gram(widening, _sums(weighted, on_w))
        if len(program.equalities):
            matrix += self._stiffness * program.equality_gram
        return Cholesky(matrix, deadline=self._deadline)

    def _wide(
        self, weights: Array, on_r: Array, on_w: Array, shared: Array, spikes: Array, rows: Array
    ) -> WideFactor:
        """The same matrix. A row of the data adds one square, and another if it has two ends."""
        program, (x, t) = self._program, self._program.parts
        assert program.blocks is not None
        first, widening = _sums(weights * on_r, on_r), dense(program.widening)
        ratios = _sums(weights * on_r, on_w) / np.where(first > 0, first, 1)
        rest = on_w - ratios * on_r
        second = _sums(weights * rest, rest)
        has_second = second > EPSILON**2 * first
        ends = np.sqrt(second[has_second, None]) * widening[has_second]
        if len(ends) > ends.shape[1]:
            ends = np.linalg.qr(ends).R
        data = np.zeros((t.stop, len(first) + len(ends)))
        np.multiply(dense(program.fitted).T, np.sqrt(first), out=data[x, : len(first)])
        data[t] = np.c_[widening.T * (-ratios * np.sqrt(first)), ends.T]
        if program.lines.length_cost:  # The body's spike is among the `rows`.
            spikes = np.append(spikes[: -program.cones.lengths[-1]], 0)
        B, long = program.blocks.parts(shared, spikes)
        others = np.vstack([long, rows, np.sqrt(self._stiffness) * program.equalities])
        return WideFactor(program.blocks, B, data, others, self._deadline)

    def solve(self, multipliers: Array, prices: Array, shortfall: Array) -> Direction:
        """The step at which multipliers − W·(the image's change) meet the dual equations.

        It also makes up the equalities' `shortfall`.
        """
        program, equalities = self._program, self._program.equalities
        own, right = self._reduced(multipliers, program.lines.costs)
        right -= program.costs
        if self._spike is not None:
            spike_own, spike, damping = self._spike
            overlap = np.vdot(spike_own, own / self._pivots)
            right -= spike * (overlap / damping)
        if len(equalities):
            right += (prices + self._stiffness * shortfall) @ equalities
            prices = self._complement.solve(shortfall - equalities @ self._factor.solve(right))
            right += prices @ equalities
        shared, (x, t) = self._factor.solve(right), program.parts
        if self._spike is not None:
            own = own - spike_own * ((spike @ shared + overlap) / damping)
        moves = np.empty((len(own) + 2, len(program.y)))
        moves[-2], moves[-1] = program.fitted @ -shared[x], program.widening @ shared[t]
        for at in reversed(range(len(own))):
            moves[at] = own[at] / self._pivots[at] - _sums(self._multiples[at], moves[at + 1 :])
        by_row = np.einsum("jkn,jn->kn", program.lines.slopes, moves)
        return Direction(
            shared, moves[:-2], program.joined(by_row, program.limits @ shared), prices
        )

    def _reduced(self, multipliers: Array, costs: Array | float) -> tuple[Array, Array]:
        """Gᵀ·multipliers less the rows' costs, after elimination: the rows' part and v's."""
        program, (x, t) = self._program, self._program.parts
        by_row, shared = program.parted(multipliers)
        sums = np.einsum("jkn,kn->jn", program.lines.slopes, by_row)
        sums[:-2] -= costs
        for at, multiples in enumerate(self._multiples):
            sums[at + 1 :] -= multiples * sums[at]
        right = program.transposed @ shared
        right[x] -= sums[-2] @ program.fitted
        right[t] += sums[-1] @ program.widening
        return sums[:-2], right


def _sums(a: Array, b: Array) -> Array:
    return np.einsum("kn,kn->n", a, b)
