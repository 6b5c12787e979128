"""A conic program in which each row of the data has unknowns of its own, and its Newton system.

Those unknowns are eliminated row by row. What is left is a weighted Gram matrix with the order of
the shared unknowns, so a step takes time linear in the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from robustreg._data.design import ROUNDING, dense, weighted_gram
from robustreg._support.cholesky import Cholesky
from robustreg._support.types import Array, Matrix
from robustreg.solvers.interior._cones import Product
from robustreg.solvers.interior._rows import RowLines

_SHORT = 8
"""A constraint with up to this many entries adds its products to the matrix one by one."""


@dataclass(frozen=True, eq=False)
class Program:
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
    cones: Product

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

    def limits_gram(self, weights: Array, spikes: Array) -> Array:
        """limitsᵀ·(diag(weights) + the outer squares of each cone's `spikes`)·limits."""
        (rows, places, products), (long, block), (entries, cells, values) = self._patterns
        order = len(self.costs)
        gram = np.bincount(places, products * weights[rows], order**2).astype(float, copy=False)
        count = self.n_shared_curved
        images = np.bincount(cells, values * spikes[entries], count * order).reshape(count, order)
        gram = gram.reshape(order, order)
        if count or len(long):
            gram += np.vstack([block, images]).T @ np.vstack([weights[long, None] * block, images])
        return gram

    @cached_property
    def _patterns(self) -> tuple[tuple[Array, ...], ...]:
        limits, order = self.limits, len(self.costs)
        counts = np.diff(limits.indptr)
        rows, columns = np.repeat(np.arange(len(counts)), counts), limits.indices.astype(int)
        partners = np.where(counts > _SHORT, 0, counts)[rows]
        left = np.repeat(np.arange(len(rows)), partners)
        right = (
            limits.indptr[rows[left]] + np.arange(len(left)) - (partners.cumsum() - partners)[left]
        )
        pairs = columns[left] * order + columns[right], limits.data[left] * limits.data[right]
        long = np.flatnonzero(counts > _SHORT)

        lengths = self.cones.lengths[: self.n_shared_curved]
        entries = rows - (self.cones.n_linear - self.lines.n_limits * len(self.y))
        curved = (entries >= 0) & (entries < lengths.sum())
        owners = np.repeat(np.arange(len(lengths)), lengths)[entries[curved]]
        spiked = entries[curved], owners * order + columns[curved], limits.data[curved]
        return (rows[left], *pairs), (long, limits[long].toarray()), spiked


@dataclass(frozen=True, eq=False)
class Step:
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

    def __init__(self, program: Program, diagonal: Array, spikes: Array, deadline: float) -> None:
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

        matrix, (x, t) = program.limits_gram(shared, spikes), program.parts
        on_r, on_w = slopes[-2:]
        matrix[x, x] += program.fitted_gram(_sums(weights * on_r, on_r))
        if t.stop > t.start:
            weighted, widening = weights * on_w, program.widening
            cross = dense(program.fitted.T @ (_sums(weighted, on_r)[:, None] * widening))
            matrix[x, t] -= cross
            matrix[t, x] -= cross.T
            matrix[t, t] += weighted_gram(widening, _sums(weighted, on_w))

        self._spike = None
        if program.lines.length_cost:  # The body's cone couples all the rows, with rank one.
            image, length = np.zeros(len(diagonal)), program.cones.lengths[-1]
            image[-length:] = spikes[-length:]
            own, spike = self._reduced(image, 0.0)
            self._spike = own, spike, (damping := 1 + np.vdot(own, own / self._pivots))
            matrix += np.outer(spike, spike / damping)
        self._factorize(matrix)

    def _factorize(self, matrix: Array) -> None:
        """Adding the equalities' squares changes no step, and makes the matrix definite."""
        equalities = self._program.equalities
        self._stiffness = len(self._program.y)
        if len(equalities):
            matrix += self._stiffness * self._program.equality_gram
        self._factor = Cholesky(matrix, deadline=self._deadline)
        if len(equalities):
            half = solve_triangular(self._factor.upper, equalities.T, "T", check_finite=False)
            self._complement = Cholesky(half.T @ half)

    def solve(self, multipliers: Array, prices: Array, shortfall: Array) -> Step:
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
        return Step(shared, moves[:-2], program.joined(by_row, program.limits @ shared), prices)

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
